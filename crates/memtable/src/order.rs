//! The keys of a memtable in order: sorted leaves under one sorted list of their first keys.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use ebbdb_base::{Direction, Edge, EdgeRef, Heads, KeyOrder};
use smallvec::SmallVec;

use crate::arena::{Arena, Handle};
use crate::sort::sort_keys;

const LEAF_KEYS_MAX: usize = 128;

/// What a key costs here: a head and a handle, in leaves that are not full.
const BYTES_PER_KEY: usize = 16;

/// First nodes, sorted by key.
#[derive(Debug, Default)]
struct Sorted {
    nodes: Vec<Handle>,
    /// Made by the first search. A flush only walks, and so never pays for them.
    heads: std::sync::OnceLock<Heads>,
}

impl Sorted {
    fn new(nodes: Vec<Handle>) -> Self {
        Self { nodes, heads: std::sync::OnceLock::new() }
    }

    /// How many keys lie before `edge`.
    #[inline]
    fn count_before(&self, edge: EdgeRef<'_>, arena: &Arena, order: &KeyOrder) -> usize {
        let Some(key) = edge.key() else { return if edge == Edge::Min { 0 } else { self.nodes.len() } };
        let key_at = |at: usize| arena.node(self.nodes[at]).key();
        let heads = self.heads.get_or_init(|| Heads::new(order, self.nodes.len(), key_at));
        heads.partition_point(key, |at| !order.is_after(key_at(at), edge))
    }

    fn insert(&mut self, position: usize, node: Handle, arena: &Arena, order: &KeyOrder) {
        self.nodes.insert(position, node);
        if let Some(heads) = self.heads.get_mut() {
            heads.insert(order, position, |at| arena.node(self.nodes[at]).key());
        }
    }
}

/// A gap between two keys. It holds only while the number of keys is unchanged.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Gap {
    leaf: usize,
    index: usize,
    key_count: usize,
}

#[derive(Debug, Default)]
pub(crate) struct OrderIndex {
    leaves: Vec<Sorted>,
    /// The first key of every leaf but the first.
    fences: Sorted,
    last_sought: AtomicUsize,
    key_count: usize,
    /// The first node that was written last of those here.
    newest: Option<Handle>,
}

impl OrderIndex {
    pub(crate) fn newest(&self) -> Option<Handle> {
        self.newest
    }

    /// About how much memory it holds. That rises in steps, because the next commit sees to the budget after each.
    pub(crate) fn bytes(&self) -> usize {
        self.key_count.next_multiple_of(LEAF_KEYS_MAX / 2) * BYTES_PER_KEY
    }

    /// Takes in the keys written up to `newest`.
    pub(crate) fn catch_up(&mut self, newest: Option<Handle>, arena: &Arena, order: &KeyOrder) {
        let known = self.newest;
        let writes = std::iter::successors(newest, |&node| arena.node(node).previous_write());
        let mut fresh: SmallVec<[Handle; 16]> =
            writes.take_while(|&node| Some(node) != known).filter(|&node| arena.node(node).is_first()).collect();
        // Sorting a key costs about a quarter of what inserting one does.
        if fresh.len() * 4 > self.key_count {
            fresh.extend(self.leaves.iter().flat_map(|leaf| leaf.nodes.iter().copied()));
            sort_keys(&mut fresh, arena, order);
            self.key_count = fresh.len();
            self.leaves = fresh.chunks(LEAF_KEYS_MAX * 3 / 4).map(|nodes| Sorted::new(nodes.to_vec())).collect();
            self.fences = Sorted::new(self.leaves.iter().skip(1).map(|leaf| leaf.nodes[0]).collect());
        } else {
            // A user's comparator may panic, so its keys go in as they were written, and the next call resumes.
            if order.is_bytewise() && fresh.spilled() {
                sort_keys(&mut fresh, arena, order);
            } else {
                fresh.reverse();
            }
            for node in fresh {
                self.insert(node, arena, order);
                self.newest = Some(node);
            }
        }
        self.newest = newest;
    }

    fn insert(&mut self, node: Handle, arena: &Arena, order: &KeyOrder) {
        let gap = self.gap_at(Edge::Before(arena.node(node).key()), arena, order);
        let leaf = &mut self.leaves[gap.leaf];
        leaf.insert(gap.index, node, arena, order);
        self.key_count += 1;
        if leaf.nodes.len() > LEAF_KEYS_MAX {
            let right = leaf.nodes.split_off(LEAF_KEYS_MAX / 2);
            leaf.heads.take();
            self.fences.insert(gap.leaf, right[0], arena, order);
            self.leaves.insert(gap.leaf + 1, Sorted::new(right));
        }
    }

    #[inline]
    pub(crate) fn gap_at(&self, edge: EdgeRef<'_>, arena: &Arena, order: &KeyOrder) -> Gap {
        let last = self.last_sought.load(Relaxed);
        let is_near = self.fences.heads.get().zip(edge.key()).is_some_and(|(heads, key)| heads.belongs_at(key, last));
        let leaf = if is_near { last } else { self.fences.count_before(edge, arena, order) };
        let index = self.leaves.get(leaf).map_or(0, |keys| keys.count_before(edge, arena, order));
        Gap { leaf, index, key_count: self.key_count }
    }

    /// As [`gap_at`](Self::gap_at). A queue seeks and deletes at one place, so the next search looks there first.
    #[inline]
    pub(crate) fn seek(&self, edge: EdgeRef<'_>, arena: &Arena, order: &KeyOrder) -> Gap {
        let gap = self.gap_at(edge, arena, order);
        self.last_sought.store(gap.leaf, Relaxed);
        gap
    }

    /// The keys that cut it into about `parts` equal parts.
    pub(crate) fn cuts(&self, parts: usize) -> impl Iterator<Item = Handle> {
        let stride = self.leaves.len().div_ceil(parts).max(1);
        self.leaves.iter().step_by(stride).skip(1).map(|leaf| leaf.nodes[0])
    }

    pub(crate) fn is_current(&self, gap: &Gap) -> bool {
        gap.key_count == self.key_count
    }

    /// The key beyond `gap`, which moves past it.
    #[inline]
    pub(crate) fn cross(&self, gap: &mut Gap, direction: Direction) -> Option<Handle> {
        match direction {
            Direction::Forward => {
                if gap.index == self.leaves.get(gap.leaf)?.nodes.len() {
                    self.leaves.get(gap.leaf + 1)?;
                    (gap.leaf, gap.index) = (gap.leaf + 1, 0);
                }
                gap.index += 1;
                Some(self.leaves[gap.leaf].nodes[gap.index - 1])
            }
            Direction::Backward => {
                if gap.index == 0 {
                    gap.leaf = gap.leaf.checked_sub(1)?;
                    gap.index = self.leaves[gap.leaf].nodes.len();
                }
                gap.index -= 1;
                Some(self.leaves[gap.leaf].nodes[gap.index])
            }
        }
    }
}
