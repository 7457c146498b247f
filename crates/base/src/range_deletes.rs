//! Range tombstones, indexed to say which one covers a key for a given reader.

use std::collections::{BinaryHeap, HashMap};
use std::ops::Range;
use std::sync::{Arc, OnceLock, PoisonError, RwLock};

use crate::{
    Charge, Direction, Edge, EdgeRef, KeyOrder, MemoryAccount, SeqNo, Span, common_prefix_len, head_of, partition_point,
};

/// Fewer tombstones than this are looked at one by one.
const GROUP_LEN_MIN: usize = 8;

/// Deletes every version in `span` that is older than `seq`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RangeDelete {
    /// The keys deleted.
    pub span: Span,
    /// When they were.
    pub seq: SeqNo,
}

impl RangeDelete {
    /// The part of it in `span`.
    pub fn clipped(self, span: &Span, order: &KeyOrder) -> Option<Self> {
        if span.covers(&self.span, order) {
            return (!self.span.is_empty(order)).then_some(self);
        }
        Some(Self { span: self.span.intersection(span, order)?, ..self })
    }
}

/// The newest tombstone that a reader sees over a key.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Cover {
    /// Versions below this number are deleted. Zero deletes nothing.
    pub seq: SeqNo,
    /// Keys around the one asked about for which the answer is the same.
    pub span: Span,
}

impl Cover {
    /// No tombstone anywhere.
    pub const NONE: Self = Self { seq: SeqNo(0), span: Span::ALL };
}

/// Range tombstones, oldest first.
pub trait RangeDeleteList {
    /// Whether newer ones may be added.
    const CAN_GROW: bool;
    /// How many there are.
    fn count(&self) -> usize;
    /// Where the one at `position` starts and ends.
    fn edges(&self, position: usize) -> [EdgeRef<'_>; 2];
    /// Its number.
    fn seq(&self, position: usize) -> SeqNo;
}

/// A list of range tombstones that answers any reader in logarithmic time, however they nest.
///
/// A reader sees some prefix of the list. That is cut into aligned groups whose lengths are powers of two, so that all
/// readers share the same few groups. Each group is flattened into disjoint fragments by the first read that needs it.
#[derive(Debug)]
pub struct RangeDeletes<L> {
    list: L,
    order: KeyOrder,
    /// All of a list that cannot grow, which is what nearly every reader sees.
    whole: OnceLock<Arc<Group>>,
    groups: RwLock<HashMap<Range<usize>, Arc<Group>>>,
    charge: Charge,
}

/// Some neighbouring tombstones of the list, flattened.
#[derive(Debug)]
struct Group {
    /// What the keys of all its edges begin with, or `None` under a custom comparator.
    prefix: Option<Box<[u8]>>,
    fragments: Box<[Fragment]>,
}

/// A number that is never larger for an earlier edge: the four bytes after `prefix`.
#[inline]
fn head_after(prefix: Option<&[u8]>, edge: EdgeRef<'_>) -> u32 {
    let Some(prefix) = prefix else { return 0 };
    let Some(key) = edge.key() else { return if edge == Edge::Min { 0 } else { u32::MAX } };
    match key.strip_prefix(prefix) {
        Some(rest) => (head_of(rest) >> 32) as u32,
        None if key < prefix => 0,
        None => u32::MAX,
    }
}

/// The keys from an edge up to that of the next fragment.
#[derive(Clone, Copy, Debug)]
struct Fragment {
    /// Twice the position of a tombstone for its start, or one more for its end.
    edge: u32,
    /// The position of the newest tombstone over them, or `UNCOVERED`.
    newest: u32,
    /// The [`head_after`] the prefix of its group, which spares a search most of its cache misses.
    head: u32,
}

const UNCOVERED: u32 = u32::MAX;

/// What a search has found: a tombstone's position, and the keys for which it would find the same.
struct Found<'a> {
    newest: Option<usize>,
    /// Only those who ask pay for it.
    span: Option<[EdgeRef<'a>; 2]>,
}

impl<L: RangeDeleteList> RangeDeletes<L> {
    /// Indexes nothing yet. What it indexes later is counted in `memory`.
    pub fn new(list: L, order: KeyOrder, memory: &MemoryAccount) -> Self {
        Self { list, order, whole: OnceLock::new(), groups: RwLock::default(), charge: memory.charge(0) }
    }

    /// The tombstones.
    #[inline]
    pub fn list(&self) -> &L {
        &self.list
    }

    /// The number of the newest tombstone over `key` that is visible at `reader`, or zero.
    pub fn covering_seq(&self, key: &[u8], reader: SeqNo) -> SeqNo {
        self.seq_of(&self.find(Edge::Before(key), reader, false))
    }

    /// As [`covering_seq`](Self::covering_seq), with the span over which the answer holds.
    pub fn cover(&self, key: &[u8], reader: SeqNo) -> Cover {
        let found = self.find(Edge::Before(key), reader, true);
        let span = found.span.map_or(Span::ALL, |[start, end]| Span { start: start.owned(), end: end.owned() });
        Cover { seq: self.seq_of(&found), span }
    }

    /// Whether any tombstone, however new, covers the keys just after `edge`.
    pub fn covers_keys_after(&self, edge: EdgeRef<'_>) -> bool {
        self.find(edge, SeqNo::MAX, false).newest.is_some()
    }

    fn seq_of(&self, found: &Found<'_>) -> SeqNo {
        found.newest.map_or(SeqNo(0), |position| self.list.seq(position))
    }

    fn find(&self, place: EdgeRef<'_>, reader: SeqNo, wants_span: bool) -> Found<'_> {
        let mut found = Found { newest: None, span: wants_span.then_some([Edge::Min, Edge::Max]) };
        let count = self.list.count();
        let sees_all = count.checked_sub(1).is_none_or(|last| self.list.seq(last) <= reader);
        if sees_all && !L::CAN_GROW {
            let whole = self.whole.get_or_init(|| self.flatten(0..count));
            self.search(&whole.fragments, whole.prefix.as_deref(), place, &mut found);
            return found;
        }
        let mut end = if sees_all { count } else { partition_point(0..count, |at| self.list.seq(at) <= reader) };
        while end > 0 && found.newest.is_none() {
            if end.is_multiple_of(GROUP_LEN_MIN) {
                let start = end - (1 << end.trailing_zeros());
                let group = self.group(start..end);
                self.search(&group.fragments, group.prefix.as_deref(), place, &mut found);
                end = start;
            } else {
                end -= 1;
                let (edge, newest) = (2 * end as u32, end as u32);
                let alone =
                    [Fragment { edge, newest, head: 0 }, Fragment { edge: edge + 1, newest: UNCOVERED, head: 0 }];
                if self.has_keys(end) {
                    self.search(&alone, None, place, &mut found);
                }
            }
        }
        found
    }

    /// Narrows `found` to the fragment that has the keys just after `place`.
    fn search<'a>(&'a self, fragments: &[Fragment], prefix: Option<&[u8]>, place: EdgeRef<'_>, found: &mut Found<'a>) {
        let head = head_after(prefix, place);
        let (before, after) = fragments.split_at(fragments.partition_point(|other| {
            other.head.cmp(&head).then_with(|| self.order.compare_edges(self.edge(other.edge), place)).is_le()
        }));
        found.newest = before.last().filter(|own| own.newest != UNCOVERED).map(|own| own.newest as usize);
        let Some([start, end]) = &mut found.span else { return };
        if let Some(own) = before.last() {
            *start = Direction::Forward.further(*start, self.edge(own.edge), &self.order);
        }
        if let Some(next) = after.first() {
            *end = Direction::Backward.further(*end, self.edge(next.edge), &self.order);
        }
    }

    #[inline]
    fn edge(&self, edge: u32) -> EdgeRef<'_> {
        self.list.edges(edge as usize / 2)[edge as usize % 2]
    }

    fn has_keys(&self, position: usize) -> bool {
        let [start, end] = self.list.edges(position);
        self.order.compare_edges(start, end).is_lt()
    }

    fn group(&self, positions: Range<usize>) -> Arc<Group> {
        if let Some(known) = self.groups.read().unwrap_or_else(PoisonError::into_inner).get(&positions) {
            return known.clone();
        }
        let mut groups = self.groups.write().unwrap_or_else(PoisonError::into_inner);
        groups.entry(positions.clone()).or_insert_with(|| self.flatten(positions)).clone()
    }

    /// Sweeps over the edges in order, with a heap of the tombstones that have started.
    fn flatten(&self, positions: Range<usize>) -> Arc<Group> {
        let ids = positions.clone().filter(|&at| self.has_keys(at)).flat_map(|at| [2 * at as u32, 2 * at as u32 + 1]);
        let mut edges: Vec<_> = ids.map(|id| (self.order.rank(self.edge(id)), id)).collect();
        let compare = |left: &(u128, u32), right: &(u128, u32)| {
            left.0.cmp(&right.0).then_with(|| self.order.compare_edges(self.edge(left.1), self.edge(right.1)))
        };
        edges.sort_by(compare);

        let mut keys = edges.iter().filter_map(|&(_, id)| self.edge(id).key());
        let first = keys.next().filter(|_| self.order.is_bytewise());
        let prefix = first.map(|first| &first[..common_prefix_len(first, keys.next_back().unwrap_or(first))]);
        let (mut started, mut has_ended) = (BinaryHeap::new(), vec![false; positions.len()]);
        let mut fragments: Vec<Fragment> = Vec::new();
        for equal in edges.chunk_by(|left, right| compare(left, right).is_eq()) {
            for &(_, id) in equal {
                if id % 2 == 0 {
                    started.push(id / 2);
                } else {
                    has_ended[id as usize / 2 - positions.start] = true;
                }
            }
            while started.peek().is_some_and(|&newest| has_ended[newest as usize - positions.start]) {
                started.pop();
            }
            let newest = started.peek().copied().unwrap_or(UNCOVERED);
            if fragments.last().is_none_or(|last| last.newest != newest) {
                fragments.push(Fragment { edge: equal[0].1, newest, head: head_after(prefix, self.edge(equal[0].1)) });
            }
        }
        const GROUP_OVERHEAD_BYTES: usize = 96;
        self.charge.grow(size_of_val(&*fragments) + prefix.map_or(0, <[u8]>::len) + GROUP_OVERHEAD_BYTES);
        Arc::new(Group { prefix: prefix.map(Box::from), fragments: fragments.into() })
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;

    fn edge() -> impl Strategy<Value = Edge> {
        (0..10u8, 0..12u8).prop_map(|(side, key)| match side {
            0 => Edge::Min,
            1 => Edge::Max,
            2..6 => Edge::Before(vec![key].into()),
            _ => Edge::After(vec![key].into()),
        })
    }

    /// The tombstones are numbered from 1.
    impl RangeDeleteList for &[Span] {
        const CAN_GROW: bool = false;

        fn count(&self) -> usize {
            self.len()
        }

        fn edges(&self, position: usize) -> [EdgeRef<'_>; 2] {
            [self[position].start.borrowed(), self[position].end.borrowed()]
        }

        fn seq(&self, position: usize) -> SeqNo {
            SeqNo(position as u64 + 1)
        }
    }

    proptest! {
        #[test]
        fn every_reader_sees_the_newest_tombstone_up_to_its_number(spans in vec((edge(), edge()), 0..40)) {
            let order = KeyOrder::default();
            let spans: Vec<_> = spans.into_iter().map(|(start, end)| Span { start, end }).collect();
            let set = RangeDeletes::new(&spans[..], order.clone(), &MemoryAccount::default());
            for reader in 0..=spans.len() {
                let expected = |key| spans[..reader].iter().rposition(|span| span.contains(&[key], &order));
                for key in 0..12u8 {
                    let cover = set.cover(&[key], SeqNo(reader as u64));
                    prop_assert_eq!(cover.seq.0, expected(key).map_or(0, |at| at as u64 + 1));
                    prop_assert_eq!(cover.seq, set.covering_seq(&[key], SeqNo(reader as u64)));
                    prop_assert!(cover.span.contains(&[key], &order));
                    for other in (0..12u8).filter(|other| cover.span.contains(&[*other], &order)) {
                        prop_assert_eq!(expected(other), expected(key));
                    }
                }
            }
        }
    }
}
