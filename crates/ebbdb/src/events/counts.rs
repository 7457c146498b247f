//! A family's counters. No two threads count in the same cache line, so a read makes no shared write.

use std::cell::Cell;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use ebbdb_sst::BlockReads;
use parking_lot::Mutex;

use super::Amounts;

/// A family makes its shards in groups, as threads come to it.
const GROUP_SLOTS: usize = 8;
const GROUPS: usize = 32;
/// A thread has one of these to itself. Threads beyond them, and those that are ending, share the last group.
const OWN_SLOTS: usize = (GROUPS - 1) * GROUP_SLOTS;
const NO_SLOT: usize = usize::MAX;

static IS_TAKEN: Mutex<[bool; OWN_SLOTS]> = Mutex::new([false; OWN_SLOTS]);

// The `thread_local` crate would do, but it aborts if a cursor is dropped by the destructor of a user's thread-local.
thread_local! {
    static SLOT: Cell<usize> = const { Cell::new(NO_SLOT) };
    static LEASE: Lease = const { Lease };
}

/// Frees the thread's slot when it ends. The next thread counts on from there.
struct Lease;

impl Drop for Lease {
    fn drop(&mut self) {
        if let Some(is_taken) = IS_TAKEN.lock().get_mut(SLOT.replace(OWN_SLOTS)) {
            *is_taken = false;
        }
    }
}

#[cold]
fn take_slot() -> usize {
    static SHARERS: AtomicU64 = AtomicU64::new(0);
    let own = LEASE.try_with(|_| {
        let mut is_taken = IS_TAKEN.lock();
        is_taken.iter().position(|is_taken| !is_taken).inspect(|&slot| is_taken[slot] = true)
    });
    SLOT.set(own.ok().flatten().unwrap_or_else(|| OWN_SLOTS + SHARERS.fetch_add(1, Relaxed) as usize % GROUP_SLOTS));
    SLOT.get()
}

/// What reads count.
#[derive(Clone, Copy)]
pub(crate) enum Reads {
    Gets,
    Seeks,
    FilterSkips,
    FilterFalsePositives,
    TableSearches,
    CacheHits,
    CacheMisses,
    CacheBypasses,
}

#[derive(Default)]
#[repr(align(64))]
struct Shard([AtomicU64; 8]);

/// The calling thread's counters for one family.
#[derive(Clone, Copy)]
pub(crate) struct ReadTally<'a> {
    shard: &'a Shard,
    is_shared: bool,
}

impl ReadTally<'_> {
    #[inline]
    pub(crate) fn add(self, what: Reads, count: u64) {
        let counter = &self.shard.0[what as usize];
        if self.is_shared {
            counter.fetch_add(count, Relaxed);
        } else {
            add_alone(counter, count);
        }
    }

    #[inline]
    pub(crate) fn add_blocks(self, blocks: BlockReads) {
        self.add(Reads::CacheHits, blocks.hits);
        self.add(Reads::CacheMisses, blocks.misses);
        self.add(Reads::CacheBypasses, blocks.bypasses);
    }
}

/// For a counter that one thread writes at a time.
#[inline]
fn add_alone(counter: &AtomicU64, count: u64) {
    counter.store(counter.load(Relaxed) + count, Relaxed);
}

#[derive(Default)]
#[repr(align(64))]
struct Writes {
    count: AtomicU64,
    bytes: AtomicU64,
}

/// The work of reads that would be less if the family had fewer runs.
#[derive(Clone, Copy, Default)]
pub(crate) struct ReadTotals {
    /// The filters that gets have asked.
    pub(crate) probes: u64,
    pub(crate) seeks: u64,
}

/// What has been done with a family since the database was opened.
#[derive(Default)]
pub(crate) struct FamilyCounts {
    reads: [OnceLock<Box<[Shard; GROUP_SLOTS]>>; GROUPS],
    writes: Writes,
    background: Mutex<Amounts>,
}

impl FamilyCounts {
    #[inline]
    pub(crate) fn reads(&self) -> ReadTally<'_> {
        let slot = Some(SLOT.get()).filter(|&slot| slot != NO_SLOT).unwrap_or_else(take_slot);
        let group = self.reads[slot / GROUP_SLOTS].get_or_init(Box::default);
        ReadTally { shard: &group[slot % GROUP_SLOTS], is_shared: slot >= OWN_SLOTS }
    }

    /// The caller holds the commit lock.
    #[inline]
    pub(crate) fn add_write(&self, bytes: usize) {
        add_alone(&self.writes.count, 1);
        add_alone(&self.writes.bytes, bytes as u64);
    }

    pub(crate) fn read_totals(&self) -> ReadTotals {
        let probes = self.sum_of(Reads::FilterSkips) + self.sum_of(Reads::TableSearches);
        ReadTotals { probes, seeks: self.sum_of(Reads::Seeks) }
    }

    fn sum_of(&self, what: Reads) -> u64 {
        let shards = self.reads.iter().filter_map(OnceLock::get).flat_map(|group| group.iter());
        shards.map(|shard| shard.0[what as usize].load(Relaxed)).sum()
    }

    /// For what happens seldom.
    pub(crate) fn update(&self, change: impl FnOnce(&mut Amounts)) {
        change(&mut self.background.lock());
    }

    /// The counters. The gauges are zero.
    pub(crate) fn sum(&self) -> Amounts {
        let sum = |what| self.sum_of(what);
        Amounts {
            gets: sum(Reads::Gets),
            seeks: sum(Reads::Seeks),
            filter_skips: sum(Reads::FilterSkips),
            filter_false_positives: sum(Reads::FilterFalsePositives),
            table_searches: sum(Reads::TableSearches),
            cache_hits: sum(Reads::CacheHits),
            cache_misses: sum(Reads::CacheMisses),
            cache_bypasses: sum(Reads::CacheBypasses),
            writes: self.writes.count.load(Relaxed),
            written_bytes: self.writes.bytes.load(Relaxed),
            ..*self.background.lock()
        }
    }
}
