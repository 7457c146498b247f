//! The memtable and its writer.

use std::iter::successors;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use ebbdb_base::{
    Charge, Direction, Edge, KeyHash, KeyOrder, Kind, MemoryAccount, RangeDelete, RangeDeletes, Span, Version,
};

use crate::arena::{Arena, ArenaWriter, Handle};
use crate::hash_index::HashIndex;
use crate::order::OrderIndex;
use crate::sync::{Published, RwLock};

/// What a range tombstone costs beside its two keys.
const RANGE_DELETE_BYTES: usize = 500;

/// The recent writes to one family. Readers see every version, and leave out those that are too new for them.
#[derive(Debug)]
pub struct Memtable {
    pub(crate) order: KeyOrder,
    pub(crate) arena: Arc<Arena>,
    by_hash: HashIndex,
    pub(crate) by_order: RwLock<OrderIndex>,
    newest_key: AtomicU32,
    newest_write: AtomicU32,
    range_deletes: RwLock<Tombstones>,
    range_delete_count: AtomicU32,
    write_count: AtomicU32,
    delete_count: AtomicU32,
    charge: Charge,
}

/// Range tombstones are indexed by the first read that needs them.
#[derive(Debug)]
struct Tombstones {
    indexed: RangeDeletes,
    newer: Vec<RangeDelete>,
}

impl Tombstones {
    fn catch_up(&mut self) {
        std::mem::take(&mut self.newer).into_iter().for_each(|delete| self.indexed.push(delete));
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
    pub fn versions(&self, key: &[u8], hash: KeyHash) -> impl Iterator<Item = Version<'_>> + use<'_> {
        let first =
            if self.order.is_hashable() { self.by_hash.find(&self.arena, key, hash).ok() } else { self.search(key) };
        let mut next = first.map(|first| self.arena.node(first).newest());
        std::iter::from_fn(move || {
            let node = self.arena.node(next?);
            next = node.older();
            Some(node.version())
        })
    }

    /// Every write but range deletes, newest first.
    pub fn writes(&self) -> impl Iterator<Item = (&[u8], Version<'_>)> {
        let newest = Handle::from_bits(self.newest_write.observe()).map(|node| self.arena.node(node));
        successors(newest, |node| node.previous_write().map(|previous| self.arena.node(previous)))
            .map(|node| (self.arena.first_of(node).key(), node.version()))
    }

    /// Whether there are range tombstones.
    #[inline]
    pub fn has_range_deletes(&self) -> bool {
        self.range_delete_count.observe() != 0
    }

    /// Lets `read` look at the range tombstones, if there are any.
    #[inline]
    pub fn with_range_deletes<T>(&self, read: impl FnOnce(&RangeDeletes) -> T) -> Option<T> {
        self.has_range_deletes().then(|| {
            let mut deletes = self.range_deletes.read();
            if !deletes.newer.is_empty() {
                drop(deletes);
                self.range_deletes.write().catch_up();
                deletes = self.range_deletes.read();
            }
            read(&deletes.indexed)
        })
    }

    /// The range tombstones that overlap `span`, oldest first.
    pub fn range_deletes_in(&self, span: &Span) -> Vec<RangeDelete> {
        let deletes = self.range_deletes.read();
        let all = deletes.indexed.iter().chain(&deletes.newer);
        all.filter(|delete| delete.span.overlaps(span, &self.order)).cloned().collect()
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

    /// Up to `parts` spans, in order, that cover every key and have about as many each.
    pub fn split(&self, parts: usize) -> Vec<Span> {
        self.catch_up();
        let cuts: Vec<_> =
            self.by_order.read().cuts(parts).map(|cut| Edge::Before(self.arena.node(cut).key()).owned()).collect();
        let starts = [Edge::Min].into_iter().chain(cuts.clone());
        starts.zip(cuts.into_iter().chain([Edge::Max])).map(|(start, end)| Span { start, end }).collect()
    }

    /// Brings the order up to date with every write that the caller could know of.
    pub(crate) fn catch_up(&self) {
        let mut by_order = self.by_order.write();
        // Read under the lock, so that it is never behind what another thread has ordered.
        let before = by_order.bytes();
        by_order.catch_up(self.newest_key(), &self.arena, &self.order);
        if by_order.bytes() > before {
            self.charge.grow(by_order.bytes() - before);
        }
    }

    #[inline]
    pub(crate) fn newest_key(&self) -> Option<Handle> {
        Handle::from_bits(self.newest_key.observe())
    }

    /// Finds a key where hashing cannot. The writer keeps the order up to date for this.
    fn search(&self, key: &[u8]) -> Option<Handle> {
        let by_order = self.by_order.read();
        let mut gap = by_order.gap_at(Edge::Before(key), &self.arena, &self.order);
        let found = by_order.cross(&mut gap, Direction::Forward)?;
        self.order.compare(self.arena.node(found).key(), key).is_eq().then_some(found)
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
            by_order: RwLock::default(),
            newest_key: AtomicU32::new(0),
            newest_write: AtomicU32::new(0),
            range_deletes: RwLock::new(Tombstones { indexed: RangeDeletes::new(order.clone()), newer: Vec::new() }),
            range_delete_count: AtomicU32::new(0),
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
    pub fn insert(&mut self, key: &[u8], hash: KeyHash, version: &Version<'_>) {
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
                    None => table.catch_up(),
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
        self.table.charge.grow(RANGE_DELETE_BYTES + key_bytes[0] + key_bytes[1]);
        let mut deletes = self.table.range_deletes.write();
        deletes.newer.push(delete);
        // A user's comparator may panic part way, which must stop the writer and not leave a reader half an index.
        if !self.table.order.is_bytewise() {
            deletes.catch_up();
        }
        self.table.range_delete_count.publish((deletes.indexed.iter().len() + deletes.newer.len()) as u32);
    }
}
