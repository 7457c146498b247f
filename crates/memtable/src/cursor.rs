//! Reads a memtable in key order while it is being written.

use std::sync::Arc;

use ebbdb_base::{Cover, Cursor, Direction, EdgeRef, InternalEntry, Result, SeqNo};

use crate::Memtable;
use crate::arena::{Handle, Position};
use crate::order::{CHUNK_KEYS_MAX, OrderIndex, Start};

/// A seek may want only a few keys, so it copies no more than this.
const SEEK_KEYS: usize = 16;
/// How many keys ahead of the cursor their entries are loaded.
const PREFETCHED_KEYS: usize = 4;

/// A cursor over a [`Memtable`]. It sees at least the keys that were written before its last seek.
///
/// It copies the keys of one chunk at a time, and goes on strictly beyond the last of them.
pub struct MemtableCursor {
    table: Arc<Memtable>,
    position: Position,
    fetched: Fetched,
    reader: Option<SeqNo>,
    /// Whether it is reading the order that leaves out range-deleted keys.
    skips_covered_keys: bool,
}

/// Keys in the direction of travel.
struct Fetched {
    keys: [Option<Handle>; CHUNK_KEYS_MAX],
    next: usize,
    len: usize,
}

impl Fetched {
    #[inline]
    fn fill(&mut self, table: &Memtable, index: &OrderIndex, start: Start<'_>, direction: Direction) {
        self.next = 0;
        self.len = index.read(start, direction, &table.arena, |nodes| {
            let count = nodes.len().min(if start.passed.is_some() { CHUNK_KEYS_MAX } else { SEEK_KEYS });
            let slots = self.keys[..count].iter_mut();
            match direction {
                Direction::Forward => slots.zip(nodes).for_each(|(slot, &node)| *slot = Some(node)),
                Direction::Backward => slots.zip(nodes.iter().rev()).for_each(|(slot, &node)| *slot = Some(node)),
            }
            count
        });
        (0..PREFETCHED_KEYS).for_each(|at| self.prefetch(table, at));
    }

    #[inline]
    fn get(&self, at: usize) -> Option<Handle> {
        *self.keys[..self.len].get(at)?
    }

    #[inline]
    fn prefetch(&self, table: &Memtable, at: usize) {
        if let Some(first) = self.get(at) {
            table.arena.node(first).prefetch(3);
        }
    }

    /// Fills itself from the order of uncovered keys. Returns `false` if that may lack keys which `reader` sees.
    fn fill_uncovered(&mut self, table: &Memtable, reader: SeqNo, start: Start<'_>, direction: Direction) -> bool {
        self.fill(table, table.uncovered_keys.index(table), start, direction);
        table.uncovered_keys.has_served(reader)
    }
}

impl MemtableCursor {
    /// A cursor that is nowhere yet.
    pub fn new(table: Arc<Memtable>) -> Self {
        let fetched = Fetched { keys: [None; _], next: 0, len: 0 };
        Self { position: Position::new(table.arena.clone()), table, fetched, reader: None, skips_covered_keys: false }
    }

    /// Lets it leave out keys that the memtable's own range tombstones hide from a reader at `seq`. Seek after this.
    pub fn set_reader(&mut self, seq: SeqNo) {
        self.reader = Some(seq);
    }

    /// The memtable.
    pub fn table(&self) -> &Memtable {
        &self.table
    }

    #[inline]
    fn take_fetched(&mut self) -> bool {
        let Some(first) = self.fetched.get(self.fetched.next) else { return false };
        self.fetched.next += 1;
        self.position.go_to(first);
        true
    }

    #[inline(never)]
    fn fetch_more(&mut self, direction: Direction) {
        let table = &*self.table;
        let passed = self.fetched.get(self.fetched.next.wrapping_sub(1));
        let start = Start { edge: direction.past(self.position.key()), passed };
        if let Some(reader) = self.reader.filter(|_| self.skips_covered_keys) {
            self.skips_covered_keys = self.fetched.fill_uncovered(table, reader, start, direction);
            if self.skips_covered_keys {
                return;
            }
            table.order_all_keys();
        }
        self.fetched.fill(table, table.all_keys.index(table), start, direction);
    }
}

impl Cursor for MemtableCursor {
    fn seek(&mut self, edge: EdgeRef<'_>, direction: Direction) -> Result<bool> {
        let (table, start) = (&*self.table, Start { edge, passed: None });
        self.skips_covered_keys = self.reader.is_some_and(|reader| {
            table.has_many_covered_keys() && table.uncovered_keys.has_served(reader) && {
                table.uncovered_keys.catch_up(table);
                self.fetched.fill_uncovered(table, reader, start, direction)
            }
        });
        if !self.skips_covered_keys {
            self.fetched.fill(table, table.order_all_keys(), start, direction);
        }
        Ok(self.take_fetched())
    }

    #[inline]
    fn step(&mut self, direction: Direction) -> Result<bool> {
        if self.fetched.next == self.fetched.len {
            self.fetch_more(direction);
        }
        self.fetched.prefetch(&self.table, self.fetched.next + PREFETCHED_KEYS - 1);
        Ok(self.take_fetched())
    }

    #[inline]
    fn older(&mut self) -> Result<bool> {
        Ok(self.position.go_older())
    }

    fn skip_newer(&mut self, seq: SeqNo) -> Result<bool> {
        Ok(self.position.skip_newer(seq))
    }

    #[inline]
    fn key(&self) -> &[u8] {
        self.position.key()
    }

    #[inline(always)]
    fn version(&self) -> InternalEntry<'_> {
        self.position.version()
    }

    fn has_range_deletes(&self) -> bool {
        self.table.tombstones.count() > 0
    }

    fn cover(&self, key: &[u8], reader: SeqNo) -> Cover {
        self.table.tombstones.cover(key, reader)
    }
}
