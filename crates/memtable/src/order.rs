//! Keys in order: a skiplist of sorted chunks, which one thread at a time changes while any number read.
//!
//! A chunk has the keys from its edge in the skiplist up to the next chunk's. A split adds the right part first and then
//! shrinks the left, so each key is always in some chunk, and for a moment in two.

use std::ops::Bound::{Excluded, Included};

use crossbeam_epoch::{self as epoch, Guard};
use crossbeam_skiplist::SkipList;
use ebbdb_base::{Direction, Edge, EdgeRef, KeyOrder, Span};

use crate::arena::{Arena, Handle};
use crate::chunk::{Chunk, ChunkCell};
use crate::sorted_edge::SortedEdge;

/// Under the model checker chunks are tiny, so that a few keys split them.
pub(crate) const CHUNK_KEYS_MAX: usize = if cfg!(test) { 4 } else { 128 };
/// A split leaves room in each part.
const SPLIT_KEYS_MAX: usize = CHUNK_KEYS_MAX * 3 / 4;

type Entry<'g> = crossbeam_skiplist::base::Entry<'g, 'g, SortedEdge, ChunkCell>;

pub(crate) struct OrderIndex {
    /// The first chunk is at `Edge::Min`, and is never removed.
    chunks: SkipList<SortedEdge, ChunkCell>,
    order: KeyOrder,
}

/// Where a read starts.
#[derive(Clone, Copy)]
pub(crate) struct Start<'a> {
    pub(crate) edge: EdgeRef<'a>,
    /// The key that a cursor has just left by that edge. It usually ends its chunk, which then needs no search.
    pub(crate) passed: Option<Handle>,
}

impl OrderIndex {
    pub(crate) fn new(order: KeyOrder) -> Self {
        let index = Self { chunks: SkipList::new(epoch::default_collector().clone()), order };
        index.add_chunk(Edge::Min, Chunk::default(), &epoch::pin());
        index
    }

    /// Lends `take` the keys beyond `start` in the nearest chunk that has any. They are in ascending order either way.
    #[inline]
    pub(crate) fn read<T>(
        &self,
        start: Start<'_>,
        direction: Direction,
        arena: &Arena,
        take: impl FnOnce(&[Handle]) -> T,
    ) -> T {
        let guard = &epoch::pin();
        match direction {
            Direction::Forward => self.read_after(start, arena, guard, take),
            Direction::Backward => self.read_before(start.edge, arena, guard, take),
        }
    }

    #[inline]
    fn read_after<T>(&self, start: Start<'_>, arena: &Arena, guard: &Guard, take: impl FnOnce(&[Handle]) -> T) -> T {
        let mut entry = self.entry_at(start.edge, guard);
        loop {
            let chunk = entry.value().get(guard);
            let position = if start.passed.is_some() && chunk.nodes.last().copied() == start.passed {
                chunk.nodes.len()
            } else if self.order.compare_edges(start.edge, entry.key().edge()).is_le() {
                0
            } else {
                chunk.count_before(start.edge, arena, &self.order)
            };
            if position < chunk.nodes.len() || !entry.move_next() {
                return take(&chunk.nodes[position..]);
            }
        }
    }

    fn read_before<T>(&self, edge: EdgeRef<'_>, arena: &Arena, guard: &Guard, take: impl FnOnce(&[Handle]) -> T) -> T {
        let mut limit = &SortedEdge::new(edge, &self.order);
        while let Some(entry) = self.chunks.upper_bound(Excluded(limit), guard) {
            let chunk = entry.value().get(guard);
            // If the chunk has been split since it was found, the nearest keys are in its right part.
            if entry.next().is_some_and(|next| next.key() < limit) {
                continue;
            }
            let last = chunk.nodes.last().map(|&last| arena.node(last).key());
            let position = if last.is_some_and(|last| self.order.is_after(last, limit.edge())) {
                chunk.count_before(limit.edge(), arena, &self.order)
            } else {
                chunk.nodes.len()
            };
            if position > 0 {
                return take(&chunk.nodes[..position]);
            }
            limit = entry.key();
        }
        take(&[])
    }

    /// Adds keys that are in order, but for those that it has. Says how many it added.
    pub(crate) fn insert(&self, mut fresh: &[Handle], arena: &Arena) -> usize {
        let key = |node: Handle| arena.node(node).key();
        let mut added = 0;
        while let Some((&first, rest)) = fresh.split_first() {
            let guard = &epoch::pin();
            let entry = self.entry_at(Edge::Before(key(first)), guard);
            let belongs_here = |next: Entry<'_>| {
                rest.iter().take_while(|&&node| !self.order.is_after(key(node), next.key().edge())).count()
            };
            let next = if rest.is_empty() { None } else { entry.next() };
            let here;
            (here, fresh) = fresh.split_at(1 + next.map_or(rest.len(), belongs_here));
            let old = entry.value().get(guard);
            // Where keys cannot be hashed, this thread is the memtable's writer, for which no cursor may wait.
            if here.len() == 1 && old.nodes.len() < CHUNK_KEYS_MAX && self.order.is_hashable() {
                let vacancy = old.vacancy_for(first, arena, &self.order);
                drop(old);
                if let Some(position) = vacancy {
                    entry.value().insert_in_place(position, first, key(first), guard);
                    added += 1;
                }
                continue;
            }
            let mut merged = old.merged(here, arena, &self.order);
            added += merged.nodes.len() - old.nodes.len();
            drop(old);
            if merged.nodes.len() > CHUNK_KEYS_MAX {
                let part_keys = merged.nodes.len().div_ceil(merged.nodes.len().div_ceil(SPLIT_KEYS_MAX));
                // From the right, so that a new chunk never seems to reach over keys that it lacks.
                for part in merged.nodes[part_keys..].chunks(part_keys).rev() {
                    self.add_chunk(Edge::Before(key(part[0])), Chunk::new(part.to_vec()), guard);
                }
                merged = Chunk::new(merged.nodes[..part_keys].to_vec());
            }
            entry.value().replace(merged, guard);
        }
        added
    }

    /// Removes the keys in `span`, and says how many there were. A reader that races with this may miss any key.
    pub(crate) fn remove(&self, span: &Span, arena: &Arena) -> usize {
        let guard = &epoch::pin();
        let (mut entry, mut removed) = (self.entry_at(span.start.borrowed(), guard), 0);
        loop {
            let chunk = entry.value().get(guard);
            let [start, end] =
                [&span.start, &span.end].map(|edge| chunk.count_before(edge.borrowed(), arena, &self.order));
            let next = entry.next();
            if start < end {
                removed += end - start;
                if end - start == chunk.nodes.len() && entry.key().edge() != Edge::Min {
                    entry.remove();
                } else {
                    entry.value().replace(Chunk::new([&chunk.nodes[..start], &chunk.nodes[end..]].concat()), guard);
                }
            }
            match next.filter(|next| self.order.compare_edges(next.key().edge(), span.end.borrowed()).is_lt()) {
                Some(next) => entry = next,
                None => return removed,
            }
        }
    }

    /// Shrinks any chunk whose split was cut short by a comparator's panic.
    pub(crate) fn finish_splits(&self, arena: &Arena) {
        let guard = &epoch::pin();
        let mut entry = self.entry_at(Edge::Min, guard);
        while let Some(next) = entry.next() {
            let chunk = entry.value().get(guard);
            let own = chunk.count_before(next.key().edge(), arena, &self.order);
            entry.value().replace(Chunk::new(chunk.nodes[..own].to_vec()), guard);
            entry = next;
        }
    }

    /// The edges that cut it into about `parts` equal parts.
    pub(crate) fn cuts(&self, parts: usize) -> Vec<Edge> {
        let guard = &epoch::pin();
        let stride = self.chunks.len().div_ceil(parts).max(1);
        self.chunks.iter(guard).step_by(stride).skip(1).map(|entry| entry.key().edge().owned()).collect()
    }

    /// The chunk for the keys just after `edge`.
    #[inline]
    fn entry_at<'g>(&'g self, edge: EdgeRef<'_>, guard: &'g Guard) -> Entry<'g> {
        let found = self.chunks.upper_bound(Included(&SortedEdge::new(edge, &self.order)), guard);
        found.expect("the first chunk is before every edge")
    }

    fn add_chunk(&self, start: EdgeRef<'_>, chunk: Chunk, guard: &Guard) {
        crate::sync::switch();
        self.chunks.insert(SortedEdge::new(start, &self.order), ChunkCell::new(chunk), guard).release(guard);
    }
}
