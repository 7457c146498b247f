//! Divides one amount of memory among its owners.
//!
//! Write buffers take up to their share, and open tables what they need of the rest. The cache has whatever is free at
//! the moment, and gives it back as the others grow.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};

use ebbdb_base::{Access, Charge, Env, Error, MemoryAccount, Result};
use ebbdb_sst::{BlockCache, TableDir};
use parking_lot::Mutex;

const MEMORY_BYTES_MIN: usize = 1 << 20;
const WRITE_BUFFER_SHARES: std::ops::RangeInclusive<f64> = 0.05..=0.8;
/// This share is left for what is not counted: the allocator's slack, stacks, and growth between two looks.
const HEADROOM_DIVISOR: usize = 12;
/// The application may reserve this share.
const LENT_DIVISOR: usize = 4;
const MERGE_CACHE_DIVISOR: usize = 16;

pub(crate) struct MemoryBudget {
    bytes: AtomicUsize,
    write_buffer_share: AtomicU64,
    write_buffer_bytes: AtomicUsize,
    cache_bytes_max: usize,
    pub(crate) cache: Arc<BlockCache>,
    /// Memtables: open, sealed, or kept by cursors.
    pub(crate) memtables: MemoryAccount,
    /// The properties blocks of open tables, and those of their filters and indexes that there is room for.
    pub(crate) tables: MemoryAccount,
    /// The buffers of flushes, compactions and uploads.
    pub(crate) working: MemoryAccount,
    /// The results of long chains of merge operands.
    pub(crate) merge_caches: MemoryAccount,
    /// The part of `working` that the application holds.
    lent: Mutex<MemoryAccount>,
}

impl MemoryBudget {
    pub(crate) fn new(bytes: usize, cache_bytes_max: usize) -> Result<Self> {
        check_memory(bytes)?;
        let budget = Self {
            bytes: AtomicUsize::new(bytes),
            write_buffer_share: AtomicU64::new(0.5f64.to_bits()),
            write_buffer_bytes: AtomicUsize::new(0),
            cache_bytes_max,
            cache: Arc::new(BlockCache::new(cache_bytes_max.min(bytes / 2))),
            memtables: MemoryAccount::default(),
            tables: MemoryAccount::default(),
            working: MemoryAccount::default(),
            merge_caches: MemoryAccount::default(),
            lent: Mutex::default(),
        };
        budget.divide();
        Ok(budget)
    }

    pub(crate) fn bytes(&self) -> usize {
        self.bytes.load(Relaxed)
    }

    pub(crate) fn resize(&self, bytes: usize) -> Result<()> {
        check_memory(bytes)?;
        self.bytes.store(bytes, Relaxed);
        self.divide();
        Ok(())
    }

    pub(crate) fn set_write_buffer_share(&self, share: f64) -> Result<()> {
        if !WRITE_BUFFER_SHARES.contains(&share) {
            return Err(Error::invalid(format!("the write buffers' share must be from 0.05 to 0.8, not {share}")));
        }
        self.write_buffer_share.store(share.to_bits(), Relaxed);
        self.divide();
        Ok(())
    }

    /// The most that unflushed writes may take.
    #[inline]
    pub(crate) fn write_buffer_bytes(&self) -> usize {
        self.write_buffer_bytes.load(Relaxed)
    }

    fn divide(&self) {
        let bytes = self.bytes();
        let write_buffers = (bytes as f64 * f64::from_bits(self.write_buffer_share.load(Relaxed))) as usize;
        self.write_buffer_bytes.store(write_buffers, Relaxed);
        self.merge_caches.set_limit(bytes / MERGE_CACHE_DIVISOR);
        self.tables.set_limit(bytes - write_buffers - 2 * (bytes / HEADROOM_DIVISOR));
        self.rebalance();
    }

    /// A directory whose tables take their memory from this budget.
    pub(crate) fn table_dir(&self, env: Env, path: PathBuf, access: Access) -> Arc<TableDir> {
        Arc::new(TableDir { env, path, access, cache: self.cache.clone(), index_memory: self.tables.clone() })
    }

    /// Counts buffers that are about to be allocated.
    pub(crate) fn reserve(&self, bytes: usize) -> Charge {
        let charge = self.working.charge(bytes);
        self.rebalance();
        charge
    }

    /// Makes the memory that memtables have ordered.
    pub(crate) fn fill_page_pool(&self) {
        self.memtables.page_pool().fill_requests(|| self.room_for_page_pool());
        self.rebalance();
    }

    fn room_for_page_pool(&self) -> usize {
        self.write_buffer_bytes().saturating_sub(self.memtables.used())
    }

    /// Counts as much of `bytes` as the application may still have.
    pub(crate) fn lend(&self, bytes: usize) -> [Charge; 2] {
        let lent = self.lent.lock();
        let bytes = bytes.min((self.bytes() / LENT_DIVISOR).saturating_sub(lent.used()));
        [lent.charge(bytes), self.reserve(bytes)]
    }

    /// Gives the cache what the others leave. Call this when one of them has grown or shrunk.
    pub(crate) fn rebalance(&self) {
        let bytes = self.bytes();
        let page_pool = self.memtables.page_pool();
        page_pool.resize(self.write_buffer_bytes() / 8 * 5, self.room_for_page_pool());
        let taken = bytes / HEADROOM_DIVISOR
            + self.memtables.used()
            + page_pool.bytes()
            + self.tables.used()
            + self.merge_caches.used()
            + self.working.used();
        // In steps, so that the cache's locks are not taken for each small change.
        let step = bytes / 64;
        let capacity = (bytes.saturating_sub(taken) / step * step).min(self.cache_bytes_max);
        if capacity != self.cache.capacity() {
            self.cache.set_capacity(capacity);
        }
    }
}

pub(crate) fn check_memory(bytes: usize) -> Result<()> {
    if bytes < MEMORY_BYTES_MIN {
        return Err(Error::invalid(format!("a memory budget of {bytes} bytes is under the least, 1 MiB")));
    }
    Ok(())
}
