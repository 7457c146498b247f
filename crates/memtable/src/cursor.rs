//! Reads a memtable in key order while it is being written.

use std::sync::Arc;

use ebbdb_base::{Cover, Cursor, Direction, EdgeRef, Result, SeqNo, Version};

use crate::Memtable;
use crate::arena::{Handle, Position};
use crate::order::{Gap, OrderIndex};

/// Few after a seek, which may want just one, and more as a scan goes on.
const FETCH_KEYS_MIN: usize = 4;
const FETCH_KEYS_MAX: usize = 32;

/// A cursor over a [`Memtable`]. It sees at least the keys that were written before its last seek.
///
/// It copies a few keys at a time out of the order, so it holds no lock between calls.
#[derive(Debug)]
pub struct MemtableCursor {
    table: Arc<Memtable>,
    position: Position,
    fetched: Fetched,
}

#[derive(Debug, Default)]
struct Fetched {
    keys: [Option<Handle>; FETCH_KEYS_MAX],
    next: usize,
    len: usize,
    /// Just past the last of the keys.
    gap: Gap,
}

impl Fetched {
    fn fill(&mut self, table: &Memtable, by_order: &OrderIndex, count: usize, direction: Direction) {
        (self.next, self.len) = (0, count);
        for slot in &mut self.keys[..count] {
            *slot = by_order.cross(&mut self.gap, direction);
            let Some(first) = *slot else { break };
            table.arena.node(first).prefetch(3);
        }
    }
}

impl MemtableCursor {
    /// A cursor that is nowhere yet.
    pub fn new(table: Arc<Memtable>) -> Self {
        Self { position: Position::new(table.arena.clone()), table, fetched: Fetched::default() }
    }

    #[inline]
    fn take_fetched(&mut self) -> bool {
        let Some(first) = self.fetched.keys[self.fetched.next] else { return false };
        self.fetched.next += 1;
        self.position.go_to(first);
        true
    }

    fn fetch_more(&mut self, direction: Direction) {
        let table = &*self.table;
        let by_order = table.by_order.read();
        if !by_order.is_current(&self.fetched.gap) {
            self.fetched.gap = by_order.gap_at(direction.past(self.position.key()), &table.arena, &table.order);
        }
        self.fetched.fill(table, &by_order, (self.fetched.len * 2).clamp(FETCH_KEYS_MIN, FETCH_KEYS_MAX), direction);
    }
}

impl Cursor for MemtableCursor {
    fn seek(&mut self, edge: EdgeRef<'_>, direction: Direction) -> Result<bool> {
        let table = &*self.table;
        let mut by_order = table.by_order.read();
        if by_order.newest() != table.newest_key() {
            drop(by_order);
            table.catch_up();
            by_order = table.by_order.read();
        }
        self.fetched.gap = by_order.seek(edge, &table.arena, &table.order);
        self.fetched.fill(table, &by_order, FETCH_KEYS_MIN, direction);
        drop(by_order);
        Ok(self.take_fetched())
    }

    #[inline]
    fn step(&mut self, direction: Direction) -> Result<bool> {
        if self.fetched.next == self.fetched.len {
            self.fetch_more(direction);
        }
        Ok(self.take_fetched())
    }

    #[inline]
    fn older(&mut self) -> Result<bool> {
        Ok(self.position.go_older())
    }

    #[inline]
    fn key(&self) -> &[u8] {
        self.position.key()
    }

    #[inline(always)]
    fn version(&self) -> Version<'_> {
        self.position.version()
    }

    fn has_range_deletes(&self) -> bool {
        self.table.has_range_deletes()
    }

    fn cover(&self, key: &[u8], reader: SeqNo) -> Cover {
        self.table.with_range_deletes(|deletes| deletes.cover(key, reader)).unwrap_or(Cover::NONE)
    }
}
