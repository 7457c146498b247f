//! Keeps decompressed blocks that are read again and again.
//!
//! The kernel already caches the files, so this saves only the checksum and the decompression. A lookup that misses
//! and an insertion cost about as much as those, so a block gets here only by being read several times in a short
//! while, and blocks that have not been are not even looked up. But while all the tables with large blocks would fit,
//! those blocks are kept from their first read.
//!
//! Blocks are packed into segments, and the oldest segment goes whole. Unlike many small allocations, that really gives
//! memory back when write buffers need it. A popular block that goes is back with its next read.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicU16, AtomicU64, AtomicUsize, Ordering::Relaxed};

use ebbdb_base::MemoryAccount;
use ebbdb_base::platform::{HUGE_PAGE_BYTES, Pages};
use foldhash::HashMap;
use parking_lot::RwLock;

use crate::block::PADDING;

const SHARDS: usize = 8;
const SEGMENTS_PER_SHARD: usize = 16;
const SEGMENT_BYTES_MIN: usize = 4 << 10;
/// What a block costs beside its bytes: its place in a map that is between a quarter and all full, and in a list.
const ENTRY_OVERHEAD_BYTES: usize = 112;
const BYTES_PER_SIGHTING: usize = 2048;
const CHEAP_SIGHTINGS_MAX: usize = 8192;
const COUNT_MASK: u16 = 0b11;

/// A block of an open table.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct BlockKey {
    pub(crate) table: u64,
    pub(crate) block: u64,
}

impl BlockKey {
    #[inline]
    fn mixed(self) -> u64 {
        (self.table.wrapping_mul(0xD6E8_FEB8_6659_FD93) ^ self.block).wrapping_mul(0x9E37_79B9_7F4A_7C15)
    }
}

/// A cache of blocks, which any number of databases can share.
pub struct BlockCache {
    shards: [RwLock<Shard>; SHARDS],
    capacity: AtomicUsize,
    tables: AtomicU64,
    /// What the open tables with large blocks would take here.
    pub(crate) demand: MemoryAccount,
    /// The filters of open tables that are not on the heap yet. It is kept here because one cache serves one budget.
    pub(crate) filter_claims: MemoryAccount,
    /// A fingerprint of a block that was read lately, above a count of how often.
    sightings: Box<[AtomicU16]>,
}

/// Aligned so that the locks of two shards are not in one cache line.
#[derive(Default)]
#[repr(align(128))]
struct Shard {
    places: HashMap<BlockKey, Place>,
    /// Oldest first.
    segments: VecDeque<Segment>,
    /// The number of the oldest.
    first_segment: usize,
    bytes: usize,
}

#[derive(Clone, Copy)]
struct Place {
    segment: usize,
    start: u32,
    len: u32,
}

struct Segment {
    pages: Pages,
    filled: usize,
    blocks: Vec<BlockKey>,
}

impl Shard {
    fn shrink_to(&mut self, capacity: usize) {
        while self.bytes > capacity
            && let Some(oldest) = self.segments.pop_front()
        {
            oldest.blocks.iter().for_each(|block| _ = self.places.remove(block));
            self.first_segment += 1;
            self.bytes -= oldest.pages.bytes().len() + oldest.blocks.len() * ENTRY_OVERHEAD_BYTES;
        }
        if self.places.capacity() > 3 * self.places.len() {
            self.places.shrink_to_fit();
        }
    }
}

impl BlockCache {
    /// A cache that holds at most `bytes`.
    pub fn new(bytes: usize) -> Self {
        let slots = (bytes / BYTES_PER_SIGHTING).clamp(64, 1 << 22);
        Self {
            shards: Default::default(),
            capacity: AtomicUsize::new(bytes),
            tables: AtomicU64::new(0),
            demand: MemoryAccount::default(),
            filter_claims: MemoryAccount::default(),
            sightings: (0..slots).map(|_| AtomicU16::new(0)).collect(),
        }
    }

    /// A number for the keys of a table that is being opened. It depends on nothing else in the process, so that a
    /// simulation replays.
    pub(crate) fn next_table(&self) -> u64 {
        self.tables.fetch_add(1, Relaxed)
    }

    /// The bytes that it holds now.
    pub fn used(&self) -> usize {
        self.shards.iter().map(|shard| shard.read().bytes).sum()
    }

    /// The most that it may hold.
    pub fn capacity(&self) -> usize {
        self.capacity.load(Relaxed)
    }

    /// Changes that, freeing at once what is over.
    pub fn set_capacity(&self, bytes: usize) {
        if self.capacity.swap(bytes, Relaxed) > bytes {
            let overfull = self.shards.iter().filter(|shard| shard.read().bytes > bytes / SHARDS);
            overfull.for_each(|shard| shard.write().shrink_to(bytes / SHARDS));
        }
    }

    #[inline]
    pub(crate) fn has_room_for_all(&self) -> bool {
        self.demand.used() <= self.capacity()
    }

    /// Counts a read of the block, and says whether it belongs in the cache. Races only lose a count.
    ///
    /// A block that `is_cheap` to load gains from the cache only while it stays in the processor's too, so it must
    /// come back sooner.
    #[inline]
    pub(crate) fn is_popular(&self, key: BlockKey, is_cheap: bool) -> bool {
        let slots = if is_cheap { self.sightings.len().min(CHEAP_SIGHTINGS_MAX) } else { self.sightings.len() };
        let hash = key.mixed();
        let slot = &self.sightings[(((hash >> 32) * slots as u64) >> 32) as usize];
        let fingerprint = (hash >> 16) as u16 & !COUNT_MASK;
        let seen = slot.load(Relaxed);
        let (is_ours, count) = (seen & !COUNT_MASK == fingerprint, seen & COUNT_MASK);
        match (is_ours, count) {
            (true, COUNT_MASK) => {}
            (true, _) => slot.store(seen + 1, Relaxed),
            (false, 0) => slot.store(fingerprint, Relaxed),
            (false, _) => slot.store(seen - 1, Relaxed),
        }
        is_ours && count >= 2
    }

    #[inline]
    fn shard(&self, key: BlockKey) -> &RwLock<Shard> {
        &self.shards[(key.mixed() >> 32) as usize % SHARDS]
    }

    /// Copies the block to the front of `out`, with `PADDING` bytes to spare, and returns its length.
    #[inline]
    pub(crate) fn get(&self, key: BlockKey, out: &mut Vec<u8>) -> Option<usize> {
        let shard = self.shard(key).read();
        let Place { segment, start, len } = *shard.places.get(&key)?;
        let block = &shard.segments[segment - shard.first_segment].pages.bytes()[start as usize..][..len as usize];
        if out.len() < block.len() + PADDING {
            out.resize(block.len() + PADDING, 0);
        }
        out[..block.len()].copy_from_slice(block);
        Some(block.len())
    }

    pub(crate) fn insert(&self, key: BlockKey, block: &[u8]) {
        let shard = &mut *self.shard(key).write();
        let capacity = self.capacity() / SHARDS;
        // A segment that is smaller than a huge page takes memory only as it fills. Huge pages are faster to read, so
        // they are used once the cache is large and nothing will be evicted.
        let is_lasting = shard.bytes >= HUGE_PAGE_BYTES / 2 && self.demand.used() > 0 && self.has_room_for_all();
        let most = if is_lasting { HUGE_PAGE_BYTES } else { HUGE_PAGE_BYTES / 2 };
        let segment_bytes = (capacity / SEGMENTS_PER_SHARD).next_power_of_two().clamp(SEGMENT_BYTES_MIN, most);
        if segment_bytes > capacity || block.len() > segment_bytes / 2 || shard.places.contains_key(&key) {
            return;
        }
        if shard.segments.back().is_none_or(|last| last.filled + block.len() > last.pages.bytes().len()) {
            shard.shrink_to(capacity - segment_bytes);
            shard.segments.push_back(Segment { pages: Pages::zeroed(segment_bytes), filled: 0, blocks: Vec::new() });
            shard.bytes += segment_bytes;
        }
        let number = shard.first_segment + shard.segments.len() - 1;
        let Some(last) = shard.segments.back_mut() else { return };
        last.pages.bytes_mut()[last.filled..][..block.len()].copy_from_slice(block);
        shard.places.insert(key, Place { segment: number, start: last.filled as u32, len: block.len() as u32 });
        last.filled += block.len();
        last.blocks.push(key);
        shard.bytes += ENTRY_OVERHEAD_BYTES;
        shard.shrink_to(capacity);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_keeps_the_newest_blocks_within_a_capacity_that_changes() {
        let cache = BlockCache::new(4 << 20);
        let (key, block) = (|block| BlockKey { table: 7, block }, |number: u64| number.to_le_bytes().repeat(100));
        let held = |numbers: std::ops::Range<u64>| {
            let mut out = Vec::new();
            let found = numbers
                .filter_map(|number| cache.get(key(number), &mut out).map(|len| assert_eq!(out[..len], block(number))));
            found.count()
        };
        (0..20_000).for_each(|number| cache.insert(key(number), &block(number)));
        assert!((3 << 20..=4 << 20).contains(&cache.used()), "{}", cache.used());
        assert_eq!((held(0..10_000), held(18_000..20_000)), (0, 2_000));

        cache.set_capacity(1 << 20);
        assert!(cache.used() <= 1 << 20);
        assert_eq!((held(0..18_000), held(19_700..20_000)), (0, 300));
        cache.set_capacity(0);
        cache.insert(key(0), &block(0));
        assert_eq!((cache.used(), held(0..20_000)), (0, 0));
    }
}
