//! Some neighbouring keys in order. A chunk never changes: a changed copy takes its place.
#![allow(unsafe_code, reason = "readers follow a pointer in place of taking a lock")]

use std::sync::OnceLock;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};

use crossbeam_epoch::{Atomic, Guard, Owned};
use ebbdb_base::{Edge, EdgeRef, Heads, KeyOrder, partition_point};

use crate::arena::{Arena, Handle};
use crate::sync::switch;

#[derive(Debug, Default)]
pub(crate) struct Chunk {
    /// The keys' first nodes.
    pub(crate) nodes: Vec<Handle>,
    /// The first search makes these. A flush only walks, and so never pays for them.
    heads: OnceLock<Heads>,
}

impl Chunk {
    pub(crate) fn new(nodes: Vec<Handle>) -> Self {
        Self { nodes, heads: OnceLock::new() }
    }

    /// How many keys lie before `edge`.
    #[inline]
    pub(crate) fn count_before(&self, edge: EdgeRef<'_>, arena: &Arena, order: &KeyOrder) -> usize {
        let Some(key) = edge.key() else { return if edge == Edge::Min { 0 } else { self.nodes.len() } };
        let key_at = |at: usize| arena.node(self.nodes[at]).key();
        let is_before = |at| !order.is_after(key_at(at), edge);
        if !order.is_bytewise() {
            return partition_point(0..self.nodes.len(), is_before);
        }
        let heads = self.heads.get().unwrap_or_else(|| {
            // They are made outside the `OnceLock`, so that no thread waits for another's cache misses.
            let heads = Heads::new(order, self.nodes.len(), key_at);
            self.heads.get_or_init(|| heads)
        });
        heads.partition_point(key, is_before)
    }

    /// A copy with the keys of `fresh`, which are in order. Those that it has already are left out.
    pub(crate) fn merged(&self, fresh: &[Handle], arena: &Arena, order: &KeyOrder) -> Self {
        if self.nodes.is_empty() {
            return Self::new(fresh.to_vec());
        }
        let mut merged = Self::new(Vec::with_capacity(self.nodes.len() + fresh.len()));
        let (mut heads, mut copied) = (None, 0);
        for &node in fresh {
            let key = arena.node(node).key();
            let position = self.count_before(Edge::Before(key), arena, order).max(copied);
            merged.nodes.extend_from_slice(&self.nodes[copied..position]);
            copied = position;
            if self.nodes.get(position) != Some(&node) {
                // Making the heads anew touches every key, which a single new one does not repay.
                heads = self.heads.get().filter(|_| fresh.len() == 1).and_then(|old| old.with_inserted(position, key));
                merged.nodes.push(node);
            }
        }
        merged.nodes.extend_from_slice(&self.nodes[copied..]);
        merged.heads = heads.map_or_else(OnceLock::new, OnceLock::from);
        merged
    }
}

/// Holds a chunk that one thread replaces while others read it.
#[derive(Debug)]
pub(crate) struct ChunkCell(Atomic<Chunk>);

impl ChunkCell {
    pub(crate) fn new(chunk: Chunk) -> Self {
        Self(Atomic::new(chunk))
    }

    #[inline]
    pub(crate) fn get<'g>(&'g self, guard: &'g Guard) -> &'g Chunk {
        switch();
        // SAFETY: the pointer is never null. A replaced chunk outlives every guard that could have seen it, since the
        // crate pins only the default collector, and the last chunk lives as long as `self`.
        unsafe { self.0.load(Acquire, guard).deref() }
    }

    pub(crate) fn replace(&self, chunk: Chunk, guard: &Guard) {
        switch();
        // SAFETY: the swap makes the old chunk unreachable for any thread that pins later, and gives it to us alone.
        unsafe { guard.defer_destroy(self.0.swap(Owned::new(chunk), AcqRel, guard)) };
        switch();
    }
}

impl Drop for ChunkCell {
    fn drop(&mut self) {
        // SAFETY: nobody borrows `self` any more, and so nobody borrows its chunk.
        drop(unsafe { self.0.load(Relaxed, crossbeam_epoch::unprotected()).into_owned() });
    }
}
