//! Keeps decompressed blocks that are read again and again.
//!
//! The kernel already caches the files, so this saves only the checksum and the decompression. A lookup that misses
//! and an insertion cost about as much as those, so a block gets here only by being read several times in a short
//! while, and blocks that have not been are not even looked up.

use std::sync::Arc;
use std::sync::atomic::{AtomicU16, Ordering::Relaxed};

use quick_cache::Weighter;
use quick_cache::sync::Cache;

/// What a block costs in the cache beside its bytes.
const ENTRY_OVERHEAD_BYTES: u64 = 96;
const BYTES_PER_SIGHTING: usize = 2048;
const CHEAP_SIGHTINGS_MAX: usize = 8192;
const COUNT_MASK: u16 = 0b11;

/// A block of an open table.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct BlockKey {
    pub(crate) table: u64,
    pub(crate) block: u64,
}

#[derive(Clone)]
struct ByBytes;

impl Weighter<BlockKey, Arc<[u8]>> for ByBytes {
    fn weight(&self, _: &BlockKey, block: &Arc<[u8]>) -> u64 {
        block.len() as u64 + ENTRY_OVERHEAD_BYTES
    }
}

/// A cache of blocks, which any number of databases can share.
pub struct BlockCache {
    blocks: Cache<BlockKey, Arc<[u8]>, ByBytes>,
    /// A fingerprint of a block that was read lately, above a count of how often.
    sightings: Box<[AtomicU16]>,
}

impl BlockCache {
    /// A cache that holds at most `bytes`.
    pub fn new(bytes: usize) -> Self {
        let slots = (bytes / BYTES_PER_SIGHTING).clamp(64, 1 << 24);
        Self {
            blocks: Cache::with_weighter(slots, bytes as u64, ByBytes),
            sightings: (0..slots).map(|_| AtomicU16::new(0)).collect(),
        }
    }

    /// The bytes that it holds now.
    pub fn used(&self) -> u64 {
        self.blocks.weight()
    }

    /// Counts a read of the block, and says whether it belongs in the cache. Races only lose a count.
    ///
    /// A block that `is_cheap` to load gains from the cache only while it stays in the processor's too, so it must
    /// come back sooner.
    #[inline]
    pub(crate) fn is_popular(&self, key: BlockKey, is_cheap: bool) -> bool {
        let slots = if is_cheap { self.sightings.len().min(CHEAP_SIGHTINGS_MAX) } else { self.sightings.len() };
        let hash = (key.table.wrapping_mul(0xD6E8_FEB8_6659_FD93) ^ key.block).wrapping_mul(0x9E37_79B9_7F4A_7C15);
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
    pub(crate) fn get(&self, key: BlockKey) -> Option<Arc<[u8]>> {
        self.blocks.get(&key)
    }

    pub(crate) fn insert(&self, key: BlockKey, block: &[u8]) {
        if block.len() as u64 <= self.blocks.shard_capacity() / 8 {
            self.blocks.insert(key, block.into());
        }
    }
}
