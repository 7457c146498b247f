//! Some neighbouring keys in order.
//!
//! A chunk is changed by putting a copy in its place, which no reader waits for. The exception is a cursor that adds a
//! single key, as one does at each step of a loop that reads its own writes. A copy would double the cost of that step,
//! so it locks the chunk briefly. The memtable's writer never takes that lock.
#![allow(unsafe_code, reason = "readers follow a pointer in place of taking a lock")]

use std::ops::Deref;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};

use crossbeam_epoch::{Atomic, Guard, Owned};
use ebbdb_base::{AbbreviatedKeys, Edge, EdgeRef, KeyOrder, partition_point};

use crate::arena::{Arena, Handle};
use crate::sync::{RwLock, switch};

#[derive(Debug, Default)]
pub(crate) struct Chunk {
    /// The keys' first nodes.
    pub(crate) nodes: Vec<Handle>,
    /// The first search makes these. A flush only walks, and so never pays for them.
    heads: OnceLock<AbbreviatedKeys>,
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
            let heads = AbbreviatedKeys::new(order, self.nodes.len(), key_at);
            self.heads.get_or_init(|| heads)
        });
        heads.partition_point(key, is_before)
    }

    /// A copy with the keys of `fresh`, which are in order. Those that it has already are left out.
    pub(crate) fn merged(&self, fresh: &[Handle], arena: &Arena, order: &KeyOrder) -> Self {
        if self.nodes.is_empty() {
            return Self::new(fresh.to_vec());
        }
        let (mut merged, mut copied) = (Vec::with_capacity(self.nodes.len() + fresh.len()), 0);
        for &node in fresh {
            if let Some(position) = self.vacancy_for(node, arena, order) {
                merged.extend_from_slice(&self.nodes[copied..position.max(copied)]);
                merged.push(node);
                copied = position.max(copied);
            }
        }
        merged.extend_from_slice(&self.nodes[copied..]);
        Self::new(merged)
    }

    /// Where the key of `node` belongs, unless it is there already.
    #[inline]
    pub(crate) fn vacancy_for(&self, node: Handle, arena: &Arena, order: &KeyOrder) -> Option<usize> {
        let position = self.count_before(Edge::Before(arena.node(node).key()), arena, order);
        (self.nodes.get(position) != Some(&node)).then_some(position)
    }
}

/// Holds a chunk that one thread replaces while others read it.
#[derive(Debug)]
pub(crate) struct ChunkCell(Atomic<RwLock<Chunk>>);

impl ChunkCell {
    pub(crate) fn new(chunk: Chunk) -> Self {
        Self(Atomic::new(RwLock::new(chunk)))
    }

    #[inline]
    pub(crate) fn get<'g>(&'g self, guard: &'g Guard) -> impl Deref<Target = Chunk> + use<'g> {
        self.current(guard).read()
    }

    pub(crate) fn insert_in_place(&self, position: usize, node: Handle, key: &[u8], guard: &Guard) {
        let mut chunk = self.current(guard).write();
        chunk.nodes.insert(position, node);
        if chunk.heads.get_mut().is_some_and(|heads| !heads.insert(position, key)) {
            chunk.heads.take();
        }
    }

    #[inline]
    fn current<'g>(&'g self, guard: &'g Guard) -> &'g RwLock<Chunk> {
        switch();
        // SAFETY: the pointer is never null. A replaced chunk outlives every guard that could have seen it, since the
        // crate pins only the default collector, and the last chunk lives as long as `self`.
        unsafe { self.0.load(Acquire, guard).deref() }
    }

    pub(crate) fn replace(&self, chunk: Chunk, guard: &Guard) {
        switch();
        // SAFETY: the swap makes the old chunk unreachable for any thread that pins later, and gives it to us alone.
        unsafe { guard.defer_destroy(self.0.swap(Owned::new(RwLock::new(chunk)), AcqRel, guard)) };
        switch();
    }
}

impl Drop for ChunkCell {
    fn drop(&mut self) {
        // SAFETY: nobody borrows `self` any more, and so nobody borrows its chunk.
        drop(unsafe { self.0.load(Relaxed, crossbeam_epoch::unprotected()).into_owned() });
    }
}
