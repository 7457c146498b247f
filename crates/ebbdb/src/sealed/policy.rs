//! Decides when the open memtables are sealed, unless a user asks for that.
//!
//! There are four reasons: their own size, the budget that databases share, a time that was set for them, and idleness.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::Duration;

use ebbdb_base::{SeqNo, Timestamp};
use ebbdb_executor::{Lane, Next, SLEEP_MAX};
use ebbdb_manifest::TimeSource;
use parking_lot::Mutex;

use crate::context::Context;
use crate::resources::SharedResources;

/// An entry that expires is flushed within this share of its lifetime. So an idle log does not hold expired data, and
/// each run of an expiring family covers one window of time.
const LIFETIME_SHARE_UNFLUSHED: u32 = 8;
/// Seals that the passing of time asks for are at least this far apart, however fast event time runs.
const TIMED_SEAL_INTERVAL_MIN: Duration = Duration::from_secs(1);
/// A database that has taken no write for this long gives its memtables' memory back, if they have this much.
const IDLE_TIME: Duration = Duration::from_secs(30);
const IDLE_BYTES_MIN: usize = 256 << 10;
const LOCK_RETRY: Duration = Duration::from_millis(10);

pub(crate) struct SealPolicy {
    context: Arc<Context>,
    /// Set by a thread that wants a seal and found the commit lock taken. The lock's holder then seals.
    is_requested: AtomicBool,
    /// The database's time by which to seal.
    due: AtomicU64,
    timers: Mutex<Timers>,
}

/// The state of timed and idle seals. Its times are by the monotonic clock.
#[derive(Default)]
struct Timers {
    next_timed_seal: Duration,
    last_write: SeqNo,
    last_write_seen: Duration,
}

impl SealPolicy {
    pub(crate) fn new(context: Arc<Context>) -> Self {
        Self { context, is_requested: AtomicBool::new(false), due: AtomicU64::new(u64::MAX), timers: Mutex::default() }
    }

    /// Whether the commit that has just brought the memtables and the log to these sizes should seal.
    #[inline]
    pub(crate) fn seals_after_commit(&self, memtable_bytes: usize, log_bytes: u64) -> bool {
        let limit = self.context.tuning.memtable_bytes;
        // Overwrites of a long key fill the log faster than the memtable.
        let log_limit = (2 * limit).min(self.context.resources.memory.write_buffer_bytes()) as u64;
        memtable_bytes >= limit || log_bytes >= log_limit || self.is_requested.load(Relaxed)
    }

    pub(crate) fn request(&self) {
        self.is_requested.store(true, Relaxed);
    }

    /// Asks for a seal once the database's time is `due`.
    pub(crate) fn seal_by(&self, due: Timestamp) {
        if self.due.load(SeqCst) > due.as_millis() && self.due.fetch_min(due.as_millis(), SeqCst) > due.as_millis() {
            self.context.background.wake(Lane::Flush);
        }
    }

    /// Takes note that an entry which lives for `lifetime` was written at `time`.
    #[inline]
    pub(crate) fn wrote_expiring(&self, time: Timestamp, lifetime: Duration) {
        self.seal_by(time.plus((lifetime / LIFETIME_SHARE_UNFLUSHED).max(TIMED_SEAL_INTERVAL_MIN)));
    }

    /// Starts watching for idleness once the memtables are large enough to matter.
    pub(crate) fn memtables_grew(&self, bytes: Range<usize>) {
        if bytes.start < IDLE_BYTES_MIN && bytes.end >= IDLE_BYTES_MIN {
            self.context.background.wake(Lane::Flush);
        }
    }

    pub(crate) fn event_time_advanced(&self) {
        if self.is_due() && self.timers.lock().next_timed_seal <= self.context.monotonic() {
            self.context.background.wake(Lane::Flush);
        }
    }

    pub(crate) fn is_due(&self) -> bool {
        self.due.load(SeqCst) <= self.context.timeline.now().as_millis()
    }

    /// Clears all requests and the due time, since one seal meets them all.
    pub(crate) fn sealed(&self) {
        self.is_requested.store(false, Relaxed);
        self.due.store(u64::MAX, SeqCst);
    }

    /// For background work: calls `try_seal` if a time has come or the database is idle, and says when to call again.
    pub(crate) fn seal_if_due(&self, open_bytes: usize, try_seal: impl FnOnce() -> bool) -> Next {
        let (timeline, now) = (&self.context.timeline, self.context.monotonic());
        let mut timers = self.timers.lock();
        if timers.last_write != timeline.visible() {
            (timers.last_write, timers.last_write_seen) = (timeline.visible(), now);
        }
        let holds_memory = open_bytes >= IDLE_BYTES_MIN;
        let is_idle = holds_memory && now.saturating_sub(timers.last_write_seen) >= IDLE_TIME;
        if !self.is_due() && !is_idle {
            let due =
                Some(self.due.load(SeqCst)).filter(|&due| due != u64::MAX && timeline.source() == TimeSource::System);
            let until_due = due.map(|due| Timestamp::from_millis(due).since(timeline.now()).min(SLEEP_MAX));
            return until_due.or(holds_memory.then_some(SLEEP_MAX)).map_or(Next::WhenWoken, Next::After);
        }
        if timers.next_timed_seal > now {
            return Next::After(timers.next_timed_seal - now);
        }
        if !try_seal() {
            return Next::After(LOCK_RETRY);
        }
        timers.next_timed_seal = now + TIMED_SEAL_INTERVAL_MIN;
        Next::Now
    }
}

/// Has the database with the largest memtables sealed if the shared write buffers call for that, whoever is writing.
/// So idle databases cannot hold the memory, and writers have room during the flush. Says whether it asked one.
pub(crate) fn seal_for_budget(resources: &SharedResources) -> bool {
    let (open, limit) = (resources.buffers.open.used(), resources.memory.write_buffer_bytes());
    if open < limit / 2 {
        return false;
    }
    let Some(largest) = resources.tenants_that_can_flush().max_by_key(|tenant| tenant.open_bytes()) else {
        return false;
    };
    // One busy database is sealed at half of the budget. Many take turns later, which makes each flush larger.
    let bytes = largest.open_bytes();
    let is_due = bytes >= limit / 1024 && open + bytes.max(limit / 8) >= limit;
    if is_due {
        largest.request_seal();
    }
    is_due
}
