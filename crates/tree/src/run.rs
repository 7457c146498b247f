//! A sorted run of open tables.

use std::ops::Range;
use std::sync::Arc;

use ebbdb_base::{AbbreviatedKeys, Cover, Edge, EdgeRef, Error, KeyOrder, Result, SeqNo, Span, head_of};
use ebbdb_manifest::{RunId, RunRecord, Tier};

use crate::VirtualTable;

/// Virtual tables in key order, of which at most one holds any key.
pub struct Run {
    virtual_tables: Vec<VirtualTable>,
    /// The keys at which the tables end, all but the last table's, abbreviated for searching.
    ends: AbbreviatedKeys,
    /// The first eight bytes of each table's start and end, by which most keys are placed without touching a table.
    /// This is empty if those bytes are too alike, or if the order is not bytewise.
    outlines: Box<[(u64, u64)]>,
    order: KeyOrder,
    has_range_deletes: bool,
    bytes: u64,
    pub(crate) record: Arc<RunRecord>,
}

impl Run {
    /// Checks DISJOINT: no virtual table is empty, and each ends at or before the start of the next. Reads depend on it,
    /// since they look in one table of a run.
    pub(crate) fn new(record: Arc<RunRecord>, virtual_tables: Vec<VirtualTable>, order: &KeyOrder) -> Result<Self> {
        let empty = virtual_tables.iter().find(|virtual_table| virtual_table.span().is_empty(order));
        let overlapping =
            virtual_tables.windows(2).find(|pair| order.precedes(&pair[1].span().start, &pair[0].span().end));
        if let Some(virtual_table) = empty.or(overlapping.map(|pair| &pair[1])) {
            let message = format!("the table is out of order in its run, by the comparator {order:?}");
            return Err(Error::corruption(message).in_file(virtual_table.table().path()));
        }
        let end_key = |at: usize| virtual_tables[at].span().end.borrowed().key().unwrap_or_default();
        Ok(Self {
            ends: AbbreviatedKeys::new(order, virtual_tables.len() - 1, end_key),
            outlines: outlines(&virtual_tables, order),
            order: order.clone(),
            has_range_deletes: virtual_tables
                .iter()
                .any(|virtual_table| !virtual_table.properties().range_deletes.is_empty()),
            bytes: virtual_tables.iter().map(VirtualTable::bytes).fold(0, u64::saturating_add),
            virtual_tables,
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

    /// Its virtual tables, of which there is at least one.
    #[inline]
    pub fn virtual_tables(&self) -> &[VirtualTable] {
        &self.virtual_tables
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

    /// The position of the first virtual table that ends after `edge`, or else of the last.
    #[inline]
    pub(crate) fn position_of(&self, edge: EdgeRef<'_>) -> usize {
        let Some(key) = edge.key() else { return if edge == Edge::Min { 0 } else { self.virtual_tables.len() - 1 } };
        self.ends.partition_point(key, |at| {
            self.order.compare_edges(self.virtual_tables[at].span().end.borrowed(), edge).is_le()
        })
    }

    /// The only table that can hold `key`. The key may lie outside its span, but never in a part that is clipped away.
    #[inline(always)]
    pub fn table_near(&self, key: &[u8]) -> Option<&VirtualTable> {
        let head = head_of(key);
        let at = self.outlines.partition_point(|&(_, end)| end < head);
        match self.outlines.get(at) {
            Some(&(start, end)) if start < head && head < end => Some(&self.virtual_tables[at]),
            Some(&(start, _)) if head < start => None,
            _ => self.table_near_whole_key(key),
        }
    }

    fn table_near_whole_key(&self, key: &[u8]) -> Option<&VirtualTable> {
        let at = self.position_of(Edge::Before(key));
        let virtual_table = &self.virtual_tables[at];
        let needs_check = at == 0 || at + 1 == self.virtual_tables.len() || virtual_table.is_clipped();
        (!needs_check || virtual_table.span().contains(key, &self.order)).then_some(virtual_table)
    }

    /// The positions of the virtual tables that overlap `span`, or the empty range where one for it would go.
    pub fn positions_in(&self, span: &Span) -> Range<usize> {
        let start = self
            .virtual_tables
            .partition_point(|virtual_table| !self.order.precedes(&span.start, &virtual_table.span().end));
        start
            ..start
                + self.virtual_tables[start..]
                    .partition_point(|virtual_table| self.order.precedes(&virtual_table.span().start, &span.end))
    }

    /// `false` if the run lies wholly to one side of `span`.
    #[inline]
    pub fn reaches_into(&self, span: &Span) -> bool {
        let (first, last) = (self.virtual_tables[0].span(), self.virtual_tables[self.virtual_tables.len() - 1].span());
        self.order.precedes(&span.start, &last.end) && self.order.precedes(&first.start, &span.end)
    }

    /// The virtual tables that overlap `span`.
    pub fn virtual_tables_in(&self, span: &Span) -> &[VirtualTable] {
        &self.virtual_tables[self.positions_in(span)]
    }

    /// The newest range tombstone over `key` that `reader` sees.
    pub fn cover(&self, key: &[u8], reader: SeqNo) -> Cover {
        let at = self.position_of(Edge::Before(key));
        let virtual_table = &self.virtual_tables[at];
        let uncovered =
            |start: &Edge, end: &Edge| Cover { seq: SeqNo(0), span: Span { start: start.clone(), end: end.clone() } };
        let Span { start, end } = virtual_table.span();
        if self.order.is_after(key, end.borrowed()) {
            return uncovered(end, &Edge::Max);
        }
        if !self.order.is_after(key, start.borrowed()) {
            return uncovered(
                at.checked_sub(1).map_or(&Edge::Min, |before| &self.virtual_tables[before].span().end),
                start,
            );
        }
        let Some((deletes, reader)) = virtual_table.table().range_deletes().zip(virtual_table.stored_reader(reader))
        else {
            return uncovered(start, end);
        };
        let cover = deletes.cover(key, reader);
        let span = cover.span.intersection(virtual_table.span(), &self.order).unwrap_or(cover.span);
        Cover { seq: virtual_table.tombstone_seq(cover.seq), span }
    }
}

fn outlines(virtual_tables: &[VirtualTable], order: &KeyOrder) -> Box<[(u64, u64)]> {
    let head = |edge: &Edge| edge.borrowed().key().map_or(if *edge == Edge::Min { 0 } else { u64::MAX }, head_of);
    let outlines: Box<[_]> = virtual_tables
        .iter()
        .map(|virtual_table| (head(&virtual_table.span().start), head(&virtual_table.span().end)))
        .collect();
    let telling = outlines.iter().filter(|(start, end)| start < end).count();
    if order.is_bytewise() && 2 * telling > virtual_tables.len() { outlines } else { Box::default() }
}
