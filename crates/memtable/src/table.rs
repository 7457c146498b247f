//! The memtable and its writer.

use std::fmt;
use std::iter::successors;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering::Relaxed};

use ebbdb_base::{
    Charge, Direction, Edge, InternalEntry, KeyHash, KeyOrder, Kind, MemoryAccount, RangeDelete, SeqNo, Span,
};

use crate::arena::{Arena, ArenaWriter, Handle, Node};
use crate::hash_index::HashIndex;
use crate::lazy_order::{AllKeys, UncoveredKeys};
use crate::order::{OrderIndex, Start};
use crate::shortcuts;
use crate::sync::Published;
use crate::tombstones::Tombstones;

/// What a range tombstone costs beside its two keys, of which there are two copies.
const RANGE_DELETE_BYTES: usize = 600;

/// The recent writes to one family. Readers see every version, and leave out those that are too new for them.
pub struct Memtable {
    pub(crate) order: KeyOrder,
    pub(crate) arena: Arc<Arena>,
    by_hash: HashIndex,
    pub(crate) all_keys: AllKeys,
    pub(crate) uncovered_keys: UncoveredKeys,
    covered_keys_walked: AtomicU64,
    pub(crate) newest_key: AtomicU32,
    pub(crate) newest_write: AtomicU32,
    pub(crate) tombstones: Tombstones,
    write_count: AtomicU32,
    delete_count: AtomicU32,
    pub(crate) charge: Charge,
}

impl fmt::Debug for Memtable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Memtable").field("writes", &self.write_count()).field("bytes", &self.bytes()).finish()
    }
}

/// The versions of one key, newest first.
pub struct Versions<'a> {
    arena: &'a Arena,
    next: Option<Node<'a>>,
}

impl Versions<'_> {
    /// Passes those that are newer than `seq`, without looking at each.
    #[inline]
    pub fn skip_newer(&mut self, seq: SeqNo) {
        self.next = self.next.and_then(|node| shortcuts::skip_newer(node, seq, |older| self.arena.node(older)));
    }
}

impl<'a> Iterator for Versions<'a> {
    type Item = InternalEntry<'a>;

    #[inline]
    fn next(&mut self) -> Option<InternalEntry<'a>> {
        let node = self.next?;
        self.next = node.older().map(|older| self.arena.node(older));
        Some(node.version())
    }
}

impl Memtable {
    /// The order of its keys.
    pub fn order(&self) -> &KeyOrder {
        &self.order
    }

    /// Starts loading what [`versions`](Self::versions) reads first.
    #[inline]
    pub fn prefetch(&self, hash: KeyHash) {
        self.by_hash.prefetch(hash);
    }

    /// The versions of `key`, newest first.
    #[inline]
    pub fn versions(&self, key: &[u8], hash: KeyHash) -> Versions<'_> {
        let first =
            if self.order.is_hashable() { self.by_hash.find(&self.arena, key, hash).ok() } else { self.search(key) };
        Versions { arena: &self.arena, next: first.map(|first| self.arena.node(self.arena.node(first).newest())) }
    }

    /// Every write but range deletes, newest first.
    pub fn writes(&self) -> impl Iterator<Item = (&[u8], InternalEntry<'_>)> {
        successors(Handle::from_bits(self.newest_write.observe()), |&node| self.arena.node(node).previous_write())
            .map(|node| (self.arena.node(self.arena.first_of(node)).key(), self.arena.node(node).version()))
    }

    /// The number of the newest range tombstone over `key` that `reader` sees, or zero.
    #[inline]
    pub fn covering_seq(&self, key: &[u8], reader: SeqNo) -> SeqNo {
        self.tombstones.covering_seq(key, reader)
    }

    /// The range tombstones that overlap `span`, oldest first.
    pub fn range_deletes_in(&self, span: &Span) -> Vec<RangeDelete> {
        let all = (0..self.tombstones.count()).map(|position| self.tombstones.get(position));
        all.filter(|delete| delete.span.overlaps(span, &self.order)).cloned().collect()
    }

    /// Says that a cursor has had to pass so many keys under range tombstones.
    pub fn note_covered_keys(&self, count: usize) {
        if self.tombstones.count() > 0 {
            self.covered_keys_walked.fetch_add(count as u64, Relaxed);
        }
    }

    /// Whether passing such keys has cost about as much as an order without them would.
    #[inline]
    pub(crate) fn has_many_covered_keys(&self) -> bool {
        self.covered_keys_walked.load(Relaxed) > u64::from(self.write_count()) || self.uncovered_keys.is_in_use()
    }

    /// The memory that it holds.
    #[inline]
    pub fn bytes(&self) -> usize {
        self.charge.bytes()
    }

    /// How many writes to single keys it holds.
    pub fn write_count(&self) -> u32 {
        self.write_count.load(Relaxed)
    }

    /// How many of those are deletes.
    pub fn delete_count(&self) -> u32 {
        self.delete_count.load(Relaxed)
    }

    /// Whether it holds a range tombstone.
    pub fn has_range_deletes(&self) -> bool {
        self.tombstones.count() > 0
    }

    /// Up to `parts` spans, in order, that cover every key and have about as many each.
    pub fn split(&self, parts: usize) -> Vec<Span> {
        let cuts = self.order_all_keys().cuts(parts);
        let starts = [Edge::Min].into_iter().chain(cuts.clone());
        starts.zip(cuts.into_iter().chain([Edge::Max])).map(|(start, end)| Span { start, end }).collect()
    }

    /// The order of every key that the caller could know of.
    #[inline]
    pub(crate) fn order_all_keys(&self) -> &OrderIndex {
        // Otherwise the writer keeps it up to date, and holds the lock for that.
        if self.order.is_hashable() {
            self.all_keys.catch_up(self);
        }
        self.all_keys.index(self)
    }

    /// Finds a key where hashing cannot.
    fn search(&self, key: &[u8]) -> Option<Handle> {
        let start = Start { edge: Edge::Before(key), passed: None };
        let found =
            self.all_keys.index(self).read(start, Direction::Forward, &self.arena, |keys| keys.first().copied());
        found.filter(|&found| self.order.compare(self.arena.node(found).key(), key).is_eq())
    }
}

/// The right to write to a [`Memtable`]. Sequence numbers must rise from one write to the next.
#[derive(Debug)]
pub struct MemtableWriter {
    table: Arc<Memtable>,
    arena: ArenaWriter,
    key_count: usize,
}

impl MemtableWriter {
    /// An empty memtable, with an index sized for `expected_keys`.
    pub fn new(order: KeyOrder, memory: &MemoryAccount, expected_keys: usize) -> Self {
        let arena = ArenaWriter::default();
        let table = Memtable {
            arena: arena.arena().clone(),
            by_hash: HashIndex::default(),
            all_keys: AllKeys::default(),
            uncovered_keys: UncoveredKeys::default(),
            covered_keys_walked: AtomicU64::new(0),
            newest_key: AtomicU32::new(0),
            newest_write: AtomicU32::new(0),
            tombstones: Tombstones::default(),
            write_count: AtomicU32::new(0),
            delete_count: AtomicU32::new(0),
            charge: memory.charge(size_of::<Memtable>()),
            order,
        };
        if table.order.is_hashable() {
            table.by_hash.reserve(expected_keys, &table.charge);
        }
        Self { table: Arc::new(table), arena, key_count: 0 }
    }

    /// The memtable, to share with readers.
    #[inline]
    pub fn table(&self) -> &Arc<Memtable> {
        &self.table
    }

    /// How many distinct keys it holds.
    pub fn key_count(&self) -> usize {
        self.key_count
    }

    /// Adds a version of `key`, whose hash is `hash`.
    #[inline]
    pub fn insert(&mut self, key: &[u8], hash: KeyHash, version: &InternalEntry<'_>) {
        let table = &*self.table;
        let found = if table.order.is_hashable() {
            table.by_hash.reserve(self.key_count + 1, &table.charge);
            table.by_hash.find(&table.arena, key, hash).map_err(Some)
        } else {
            table.search(key).ok_or(None)
        };
        let written = match found {
            Ok(first) => self.arena.add_version(first, version, &table.charge),
            Err(vacancy) => {
                let first = self.arena.add_key(key, version, &table.charge);
                self.key_count += 1;
                table.newest_key.publish(Handle::to_bits(Some(first)));
                match vacancy {
                    Some(vacancy) => table.by_hash.insert(vacancy, hash, first),
                    None => table.all_keys.catch_up(table),
                }
                first
            }
        };
        table.write_count.store(table.write_count() + 1, Relaxed);
        table.delete_count.store(table.delete_count() + u32::from(version.kind == Kind::Delete), Relaxed);
        table.newest_write.publish(Handle::to_bits(Some(written)));
    }

    /// Adds a range tombstone.
    pub fn delete_range(&mut self, delete: RangeDelete) {
        if delete.span.is_empty(&self.table.order) {
            return;
        }
        let key_bytes = [&delete.span.start, &delete.span.end].map(|edge| edge.borrowed().key().map_or(0, <[u8]>::len));
        self.table.charge.grow(RANGE_DELETE_BYTES + 2 * (key_bytes[0] + key_bytes[1]));
        self.table.tombstones.push(delete, &self.table.order, self.table.charge.account());
    }
}
