//! The orders of a memtable's keys, which cursors bring up to date so that writers never pay for them.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicU32, AtomicU64};

use ebbdb_base::{KeyOrder, SeqNo};
use smallvec::SmallVec;

use crate::Memtable;
use crate::arena::Handle;
use crate::order::{CHUNK_KEYS_MAX, OrderIndex};
use crate::sort::sort_keys;
use crate::sync::{Published, RwLock};

/// What a key costs in an order: a head, a handle, and its share of a chunk's place in the skiplist.
const BYTES_PER_KEY: usize = 20;

type Nodes = SmallVec<[Handle; 16]>;

/// An index, and how far it has got in the memtable's list of writes.
#[derive(Default)]
struct Follower {
    index: OnceLock<Box<OrderIndex>>,
    /// The index has taken in the writes up to this node.
    through: AtomicU32,
    /// Whoever changes the index holds this. To read it takes no lock.
    upkeep: RwLock<Upkeep>,
}

#[derive(Default)]
struct Upkeep {
    keys: usize,
    charged_keys: usize,
    /// Still set if a user's comparator has panicked in the last change. The next one then does that work again.
    is_unfinished: bool,
}

impl Follower {
    #[inline]
    fn index(&self, order: &KeyOrder) -> &OrderIndex {
        self.index.get().unwrap_or_else(|| {
            let index = Box::new(OrderIndex::new(order.clone()));
            self.index.get_or_init(|| index)
        })
    }

    /// Lets `change` see the writes that are new up to the node that `newest` holds, and add keys to the index.
    fn follow(&self, table: &Memtable, newest: &AtomicU32, change: impl FnOnce(&mut Upkeep, &mut Writes<'_>) -> Nodes) {
        let (index, mut upkeep) = (self.index(&table.order), self.upkeep.write());
        if std::mem::replace(&mut upkeep.is_unfinished, true) {
            index.finish_splits(&table.arena);
        }
        // This is read under the lock, so that it is never behind what another thread has ordered.
        let newest = newest.observe();
        let known = Handle::from_bits(self.through.observe());
        let mut fresh = change(&mut upkeep, &mut Writes { table, next: Handle::from_bits(newest), known });
        sort_keys(&mut fresh, &table.arena, &table.order);
        upkeep.keys += index.insert(&fresh, &table.arena);
        // The charge rises in steps, because the next commit sees to the budget after each.
        if upkeep.keys > upkeep.charged_keys {
            let more = (upkeep.keys - upkeep.charged_keys).next_multiple_of(CHUNK_KEYS_MAX / 2);
            upkeep.charged_keys += more;
            table.charge.grow(more * BYTES_PER_KEY);
        }
        upkeep.is_unfinished = false;
        self.through.publish(newest);
    }
}

/// The nodes that were written after `known`, newest first.
struct Writes<'a> {
    table: &'a Memtable,
    next: Option<Handle>,
    known: Option<Handle>,
}

impl Iterator for Writes<'_> {
    type Item = Handle;

    #[inline]
    fn next(&mut self) -> Option<Handle> {
        let node = self.next.filter(|&node| Some(node) != self.known)?;
        self.next = self.table.arena.node(node).previous_write();
        Some(node)
    }
}

/// Every key.
#[derive(Default)]
pub(crate) struct AllKeys(Follower);

impl AllKeys {
    /// The index as it is.
    #[inline]
    pub(crate) fn index(&self, table: &Memtable) -> &OrderIndex {
        self.0.index(&table.order)
    }

    /// Takes in every key that the caller could know of.
    #[inline]
    pub(crate) fn catch_up(&self, table: &Memtable) {
        if self.0.through.observe() != table.newest_key.observe() {
            let is_new_key = |&node: &Handle| table.arena.node(node).is_first();
            self.0.follow(table, &table.newest_key, |_, writes| writes.filter(is_new_key).collect());
        }
    }
}

/// The keys that no range tombstone of the memtable has deleted since their last write.
///
/// A span that is cleared and refilled again and again has a few of these among ever more that are deleted.
#[derive(Default)]
pub(crate) struct UncoveredKeys {
    follower: Follower,
    /// How many of the tombstones have been applied.
    applied: AtomicU64,
    /// The number of the newest tombstone that has been applied, or is about to be.
    newest_tombstone: AtomicU64,
}

impl UncoveredKeys {
    #[inline]
    pub(crate) fn index(&self, table: &Memtable) -> &OrderIndex {
        self.follower.index(&table.order)
    }

    /// Once made, the index is kept up, since most of its cost has been paid.
    #[inline]
    pub(crate) fn is_in_use(&self) -> bool {
        self.follower.index.get().is_some()
    }

    /// Whether the index has so far kept every key that `reader` may see. Ask after reading it.
    #[inline]
    pub(crate) fn has_served(&self, reader: SeqNo) -> bool {
        self.newest_tombstone.observe() <= reader.0
    }

    pub(crate) fn catch_up(&self, table: &Memtable) {
        let tombstones = &table.tombstones;
        let is_current = self.follower.through.observe() == table.newest_write.observe()
            && self.applied.observe() == tombstones.count() as u64;
        if is_current {
            return;
        }
        self.follower.follow(table, &table.newest_write, |upkeep, writes| {
            // These are counted after the newest write was read, so none that is older than a write comes in later.
            let count = tombstones.count();
            for delete in (self.applied.observe() as usize..count).map(|position| tombstones.get(position)) {
                self.newest_tombstone.publish(delete.seq.0);
                let removed = self.index(table).remove(&delete.span, &table.arena);
                upkeep.keys = upkeep.keys.saturating_sub(removed);
            }

            let mut keys: Nodes = writes.map(|node| table.arena.first_of(node)).collect();
            keys.sort_unstable();
            keys.dedup();
            let reader = SeqNo(self.newest_tombstone.observe());
            keys.retain(|first| {
                let first = table.arena.node(*first);
                table.arena.node(first.newest()).seq() >= tombstones.covering_seq(first.key(), reader)
            });
            self.applied.publish(count as u64);
            keys
        });
    }
}
