//! A memtable's range tombstones. The writer only appends them, and readers index them.

use std::collections::BTreeMap;
use std::ops::Bound::{Excluded, Unbounded};
use std::sync::OnceLock;
use std::sync::atomic::AtomicU32;

use ebbdb_base::{
    Cover, Edge, EdgeRef, KeyOrder, MemoryAccount, RangeDelete, RangeDeleteList, RangeDeletes, SeqNo, Span,
};

use crate::sorted_edge::SortedEdge;
use crate::sync::{Published, RwLock};

#[derive(Default)]
pub(crate) struct Tombstones {
    count: AtomicU32,
    /// Most memtables never have any.
    indexes: OnceLock<Box<Indexes>>,
}

struct Indexes {
    /// This answers any reader, with several searches.
    history: RangeDeletes<List>,
    /// This answers with one search, unless the tombstone that it finds is too new for the reader.
    surface: RwLock<Surface>,
    order: KeyOrder,
}

struct List(boxcar::Vec<RangeDelete>);

impl RangeDeleteList for List {
    const CAN_GROW: bool = true;

    fn count(&self) -> usize {
        self.0.count()
    }

    fn edges(&self, position: usize) -> [EdgeRef<'_>; 2] {
        let Span { start, end } = &self.0[position].span;
        [start.borrowed(), end.borrowed()]
    }

    fn seq(&self, position: usize) -> SeqNo {
        self.0[position].seq
    }
}

#[derive(Default)]
struct Surface {
    /// From the edge at which some keys start to the number of the newest tombstone over them, or zero.
    fragments: BTreeMap<SortedEdge, SeqNo>,
    applied: usize,
}

impl Surface {
    /// The fragment that has the keys just after `edge`.
    fn fragment_at(&self, edge: &SortedEdge) -> (EdgeRef<'_>, SeqNo) {
        self.fragments.range(..=edge).next_back().map_or((Edge::Min, SeqNo(0)), |(start, &seq)| (start.edge(), seq))
    }

    /// If a user's comparator panics part way, calling this again completes the work.
    fn apply(&mut self, delete: &RangeDelete, order: &KeyOrder) {
        let [start, end] = [&delete.span.start, &delete.span.end].map(|edge| SortedEdge::new(edge.borrowed(), order));
        let after_end = self.fragment_at(&end).1;
        self.fragments.insert(end.clone(), after_end);
        self.fragments.extract_if((Excluded(&start), Excluded(&end)), |_, _| true).for_each(drop);
        self.fragments.insert(start, delete.seq);
        self.applied += 1;
    }
}

impl Tombstones {
    #[inline]
    pub(crate) fn count(&self) -> usize {
        self.count.observe() as usize
    }

    /// Only the memtable's writer calls this.
    pub(crate) fn push(&self, delete: RangeDelete, order: &KeyOrder, memory: &MemoryAccount) {
        let indexes = self.indexes.get_or_init(|| {
            let history = RangeDeletes::new(List(boxcar::Vec::new()), order.clone(), memory);
            Box::new(Indexes { history, surface: RwLock::default(), order: order.clone() })
        });
        self.count.publish(indexes.history.list().0.push(delete) as u32 + 1);
    }

    /// One of the first [`count`](Self::count), which are oldest first.
    pub(crate) fn get(&self, position: usize) -> &RangeDelete {
        &self.indexes.get().expect("a tombstone has been counted").history.list().0[position]
    }

    /// The number of the newest tombstone over `key` that `reader` sees, or zero.
    #[inline]
    pub(crate) fn covering_seq(&self, key: &[u8], reader: SeqNo) -> SeqNo {
        let Some(indexes) = self.indexes.get() else { return SeqNo(0) };
        let newest = self.with_surface(indexes, key, |surface, place| surface.fragment_at(place).1);
        if newest <= reader { newest } else { indexes.history.covering_seq(key, reader) }
    }

    /// As [`covering_seq`](Self::covering_seq), with the span over which the answer holds.
    pub(crate) fn cover(&self, key: &[u8], reader: SeqNo) -> Cover {
        let Some(indexes) = self.indexes.get() else { return Cover::NONE };
        let newest = self.with_surface(indexes, key, |surface, place| {
            let (start, seq) = surface.fragment_at(place);
            let end = || surface.fragments.range((Excluded(place), Unbounded)).next().map(|(end, _)| end.edge());
            let span = || Span { start: start.owned(), end: end().map_or(Edge::Max, EdgeRef::owned) };
            (seq <= reader).then(|| Cover { seq, span: span() })
        });
        newest.unwrap_or_else(|| indexes.history.cover(key, reader))
    }

    /// Lends `read` the surface with every tombstone so far, and the edge before `key`.
    #[inline(never)]
    fn with_surface<T>(&self, indexes: &Indexes, key: &[u8], read: impl FnOnce(&Surface, &SortedEdge) -> T) -> T {
        let (count, place) = (self.count(), SortedEdge::new(Edge::Before(key), &indexes.order));
        let surface = indexes.surface.read();
        if surface.applied >= count {
            return read(&surface, &place);
        }
        drop(surface);
        let mut surface = indexes.surface.write();
        (surface.applied..count).for_each(|position| surface.apply(self.get(position), &indexes.order));
        read(&surface, &place)
    }
}
