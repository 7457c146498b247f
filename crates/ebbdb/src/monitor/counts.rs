//! A family's counters. No two threads count in the same cache line, so a read makes no shared write.

use std::cell::Cell;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use ebbdb_sst::BlockReads;
use parking_lot::Mutex;

use super::Amounts;

/// A family makes its shards in groups, as threads come to it.
const GROUP_LANES: usize = 8;
const GROUPS: usize = 32;
/// A thread has one of these to itself. Threads beyond them, and those that are ending, share the last group.
const OWN_LANES: usize = (GROUPS - 1) * GROUP_LANES;
const NO_LANE: usize = usize::MAX;

static IS_TAKEN: Mutex<[bool; OWN_LANES]> = Mutex::new([false; OWN_LANES]);

// The `thread_local` crate would do, but it aborts if a cursor is dropped by the destructor of a user's thread-local.
thread_local! {
    static LANE: Cell<usize> = const { Cell::new(NO_LANE) };
    static LEASE: Lease = const { Lease };
}

/// Frees the thread's lane when it ends. The next thread counts on from there.
struct Lease;

impl Drop for Lease {
    fn drop(&mut self) {
        if let Some(is_taken) = IS_TAKEN.lock().get_mut(LANE.replace(OWN_LANES)) {
            *is_taken = false;
        }
    }
}

#[cold]
fn take_lane() -> usize {
    static SHARERS: AtomicU64 = AtomicU64::new(0);
    let own = LEASE.try_with(|_| {
        let mut is_taken = IS_TAKEN.lock();
        is_taken.iter().position(|is_taken| !is_taken).inspect(|&lane| is_taken[lane] = true)
    });
    LANE.set(own.ok().flatten().unwrap_or_else(|| OWN_LANES + SHARERS.fetch_add(1, Relaxed) as usize % GROUP_LANES));
    LANE.get()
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

/// What has been done with a family since the database was opened.
#[derive(Default)]
pub(crate) struct FamilyCounts {
    reads: [OnceLock<Box<[Shard; GROUP_LANES]>>; GROUPS],
    writes: Writes,
    background: Mutex<Amounts>,
}

impl FamilyCounts {
    #[inline]
    pub(crate) fn reads(&self) -> ReadTally<'_> {
        let lane = Some(LANE.get()).filter(|&lane| lane != NO_LANE).unwrap_or_else(take_lane);
        let group = self.reads[lane / GROUP_LANES].get_or_init(Box::default);
        ReadTally { shard: &group[lane % GROUP_LANES], is_shared: lane >= OWN_LANES }
    }

    /// The caller holds the commit lock.
    #[inline]
    pub(crate) fn add_write(&self, bytes: usize) {
        add_alone(&self.writes.count, 1);
        add_alone(&self.writes.bytes, bytes as u64);
    }

    pub(crate) fn flushed_bytes(&self) -> u64 {
        self.background.lock().flushed_bytes
    }

    /// For what happens seldom.
    pub(crate) fn update(&self, change: impl FnOnce(&mut Amounts)) {
        change(&mut self.background.lock());
    }

    /// The counters. The gauges are zero.
    pub(crate) fn sum(&self) -> Amounts {
        let shards = || self.reads.iter().filter_map(OnceLock::get).flat_map(|group| group.iter());
        let sum = |what: Reads| shards().map(|shard| shard.0[what as usize].load(Relaxed)).sum();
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
