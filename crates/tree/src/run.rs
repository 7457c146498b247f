//! A sorted run of open tables.

use std::ops::Range;
use std::sync::Arc;

use ebbdb_base::{Cover, Edge, EdgeRef, Error, Heads, KeyOrder, Result, SeqNo, Span, head_of};
use ebbdb_manifest::{RunId, RunRecord, Tier};

use crate::Slice;

/// Slices in key order, of which at most one holds any key.
pub struct Run {
    slices: Vec<Slice>,
    /// Of the keys at which all slices but the last end.
    ends: Heads,
    /// The first eight bytes of where each slice starts and ends, which place most keys with no look at a slice. Empty
    /// if they tell no keys apart.
    outlines: Box<[(u64, u64)]>,
    order: KeyOrder,
    has_range_deletes: bool,
    bytes: u64,
    pub(crate) record: Arc<RunRecord>,
}

impl Run {
    /// Checks DISJOINT: no slice is empty, and each ends at or before the start of the next. Reads depend on it,
    /// since they look in one table of a run.
    pub(crate) fn new(record: Arc<RunRecord>, slices: Vec<Slice>, order: &KeyOrder) -> Result<Self> {
        let empty = slices.iter().find(|slice| slice.span().is_empty(order));
        let overlapping = slices.windows(2).find(|pair| order.precedes(&pair[1].span().start, &pair[0].span().end));
        if let Some(slice) = empty.or(overlapping.map(|pair| &pair[1])) {
            let message = format!("the table is out of order in its run, by the comparator {order:?}");
            return Err(Error::corruption(message).in_file(slice.table().path()));
        }
        let end_key = |at: usize| slices[at].span().end.borrowed().key().unwrap_or_default();
        Ok(Self {
            ends: Heads::new(order, slices.len() - 1, end_key),
            outlines: outlines(&slices, order),
            order: order.clone(),
            has_range_deletes: slices.iter().any(|slice| !slice.summary().range_deletes.is_empty()),
            bytes: slices.iter().map(Slice::bytes).fold(0, u64::saturating_add),
            slices,
            record,
        })
    }

    /// Its id.
    pub fn id(&self) -> RunId {
        self.record.id
    }

    /// Its role in the leveled style.
    pub fn tier(&self) -> Tier {
        self.record.tier
    }

    /// Its slices, of which there is at least one.
    #[inline]
    pub fn slices(&self) -> &[Slice] {
        &self.slices
    }

    /// The order of its keys.
    #[inline]
    pub fn order(&self) -> &KeyOrder {
        &self.order
    }

    /// About how much disk its visible keys take.
    pub fn bytes(&self) -> u64 {
        self.bytes
    }

    /// Whether any of its tables has range tombstones.
    #[inline]
    pub fn has_range_deletes(&self) -> bool {
        self.has_range_deletes
    }

    /// The position of the first slice that ends after `edge`, or else of the last.
    #[inline]
    pub(crate) fn position_of(&self, edge: EdgeRef<'_>) -> usize {
        let Some(key) = edge.key() else { return if edge == Edge::Min { 0 } else { self.slices.len() - 1 } };
        self.ends
            .partition_point(key, |at| self.order.compare_edges(self.slices[at].span().end.borrowed(), edge).is_le())
    }

    /// The only slice that can hold `key`. Its span may not: that is checked only where it is likely to matter.
    #[inline(always)]
    pub fn slice_near(&self, key: &[u8]) -> Option<&Slice> {
        let head = head_of(key);
        let at = self.outlines.partition_point(|&(_, end)| end < head);
        match self.outlines.get(at) {
            Some(&(start, end)) if start < head && head < end => Some(&self.slices[at]),
            Some(&(start, _)) if head < start => None,
            _ => self.slice_near_whole_key(key),
        }
    }

    fn slice_near_whole_key(&self, key: &[u8]) -> Option<&Slice> {
        let at = self.position_of(Edge::Before(key));
        let slice = &self.slices[at];
        let needs_check = at == 0 || at + 1 == self.slices.len() || slice.is_clipped();
        (!needs_check || slice.span().contains(key, &self.order)).then_some(slice)
    }

    /// The positions of the slices that overlap `span`, or the empty range where one for it would go.
    pub fn positions_in(&self, span: &Span) -> Range<usize> {
        let start = self.slices.partition_point(|slice| !self.order.precedes(&span.start, &slice.span().end));
        start..start + self.slices[start..].partition_point(|slice| self.order.precedes(&slice.span().start, &span.end))
    }

    /// `false` if the run lies wholly to one side of `span`.
    #[inline]
    pub fn reaches_into(&self, span: &Span) -> bool {
        let (first, last) = (self.slices[0].span(), self.slices[self.slices.len() - 1].span());
        self.order.precedes(&span.start, &last.end) && self.order.precedes(&first.start, &span.end)
    }

    /// The slices that overlap `span`.
    pub fn slices_in(&self, span: &Span) -> &[Slice] {
        &self.slices[self.positions_in(span)]
    }

    /// The newest range tombstone over `key` that `reader` sees.
    pub fn cover(&self, key: &[u8], reader: SeqNo) -> Cover {
        let at = self.position_of(Edge::Before(key));
        let slice = &self.slices[at];
        let uncovered =
            |start: &Edge, end: &Edge| Cover { seq: SeqNo(0), span: Span { start: start.clone(), end: end.clone() } };
        let Span { start, end } = slice.span();
        if self.order.is_after(key, end.borrowed()) {
            return uncovered(end, &Edge::Max);
        }
        if !self.order.is_after(key, start.borrowed()) {
            return uncovered(at.checked_sub(1).map_or(&Edge::Min, |before| &self.slices[before].span().end), start);
        }
        let Some((deletes, reader)) = slice.table().range_deletes().zip(slice.stored_reader(reader)) else {
            return uncovered(start, end);
        };
        let cover = deletes.cover(key, reader);
        let span = cover.span.intersection(slice.span(), &self.order).unwrap_or(cover.span);
        Cover { seq: slice.tombstone_seq(cover.seq), span }
    }
}

fn outlines(slices: &[Slice], order: &KeyOrder) -> Box<[(u64, u64)]> {
    let head = |edge: &Edge| edge.borrowed().key().map_or(if *edge == Edge::Min { 0 } else { u64::MAX }, head_of);
    let outlines: Box<[_]> = slices.iter().map(|slice| (head(&slice.span().start), head(&slice.span().end))).collect();
    let telling = outlines.iter().filter(|(start, end)| start < end).count();
    if order.is_bytewise() && 2 * telling > slices.len() { outlines } else { Box::default() }
}
