//! Counts what the engine's parts report, and passes it on as events.

use std::collections::{BTreeMap, VecDeque};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use ebbdb_base::{Clock, Error, Stall};
use ebbdb_checkpoint::Figures;
use ebbdb_compaction::Trigger;
use parking_lot::Mutex;

use super::{Event, FamilyCounts, Listener, ratio};

pub(crate) const RECENT_CHECKPOINTS: usize = 16;
/// Writers that are being slowed pause thousands of times a second.
const STALL_EVENT_INTERVAL: Duration = Duration::from_secs(1);

/// The stalls of one cause since the database was opened.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct StallStats {
    /// The cause.
    pub cause: Stall,
    /// How often a writer was slowed, stopped or refused.
    pub count: u64,
    /// For how long, summed over all writers.
    pub duration: Duration,
}

/// The checkpoints since the database was opened.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct CheckpointStats {
    /// How many were stored.
    pub stored: u64,
    /// How many failed, leaving out those that were aborted.
    pub failed: u64,
    /// The size of the files that the stored ones brought.
    pub uploaded_bytes: u64,
    /// The size of the files that they found in the store.
    pub reused_bytes: u64,
    /// The sum of their times from the barrier to the store.
    pub upload_time: Duration,
    /// The last that was stored.
    pub last: Option<Figures>,
}

impl CheckpointStats {
    /// The share of the last checkpoint that was in the store already.
    pub fn reuse_ratio(&self) -> Option<f64> {
        self.last.and_then(|last| ratio(last.full_bytes - last.new_bytes, last.full_bytes))
    }
}

/// Its locks come after all others, so it can be told of anything at any time.
pub(crate) struct Recorder {
    path: Arc<Path>,
    clock: Arc<dyn Clock>,
    listener: Option<Listener>,
    state: Mutex<RecorderState>,
}

/// Times are by the monotonic clock.
#[derive(Default)]
struct RecorderState {
    checkpoints: CheckpointStats,
    /// Oldest first.
    recent_checkpoints: VecDeque<Figures>,
    /// Why the last checkpoint failed, if it did.
    checkpoint_failure: Option<Error>,
    /// When and how the disk last refused a write, unless it has taken a table since.
    full_disk: Option<(Duration, Error)>,
    has_stopped: bool,
    /// How often and for how long writers were held, for each cause.
    stalls: [(u64, Duration); Stall::ALL.len()],
    /// The stalls since their last event, and when the next may be.
    unreported_stalls: BTreeMap<Stall, Duration>,
    next_stall_event: Duration,
}

/// What a compaction has done so far.
#[derive(Clone, Copy, Default)]
pub(crate) struct CompactionStats {
    pub(crate) input_bytes: u64,
    pub(crate) written_bytes: u64,
    pub(crate) duration: Duration,
}

impl Recorder {
    pub(crate) fn new(path: PathBuf, clock: Arc<dyn Clock>, listener: Option<Listener>) -> Self {
        Self { path: path.into(), clock, listener, state: Mutex::default() }
    }

    pub(crate) fn emit(&self, event: Event) {
        event.trace(&self.path);
        self.listener.as_ref().inspect(|listener| listener.send(self.path.clone(), event));
    }

    /// Gives the listener time to hear of all that has happened.
    pub(crate) fn wait_for_listener(&self) {
        self.listener.as_ref().inspect(|listener| listener.wait_until_delivered());
    }

    pub(crate) fn stopped(&self, error: &Error) {
        if !std::mem::replace(&mut self.state.lock().has_stopped, true) {
            self.emit(Event::Stopped { error: error.clone() });
        }
    }

    pub(crate) fn found_disk_full(&self, error: &Error) {
        let now = self.clock.monotonic();
        if self.state.lock().full_disk.replace((now, error.clone())).is_none() {
            self.emit(Event::DiskFull { error: error.clone() });
        }
    }

    pub(crate) fn stalled(&self, cause: Stall, length: Duration) {
        let mut state = self.state.lock();
        let (count, total) = &mut state.stalls[cause as usize];
        (*count, *total) = (*count + 1, *total + length);
        *state.unreported_stalls.entry(cause).or_default() += length;
        drop(state);
        self.report_stalls();
    }

    /// Background work calls this too, for the last stalls of a burst.
    pub(crate) fn report_stalls(&self) {
        let mut state = self.state.lock();
        let now = self.clock.monotonic();
        if !state.unreported_stalls.is_empty() && state.next_stall_event <= now {
            state.next_stall_event = now + STALL_EVENT_INTERVAL;
            let stalls = std::mem::take(&mut state.unreported_stalls);
            drop(state);
            stalls.into_iter().for_each(|(cause, duration)| self.emit(Event::Stall { cause, duration }));
        }
    }

    pub(crate) fn wrote_tables(&self) {
        if self.state.lock().full_disk.take().is_some() {
            self.emit(Event::Resumed);
        }
    }

    pub(crate) fn flushed(
        &self,
        family: &str,
        counts: &FamilyCounts,
        memtable_bytes: u64,
        written_bytes: u64,
        duration: Duration,
    ) {
        counts.update(|counts| {
            counts.flushes += 1;
            counts.flushed_bytes += written_bytes;
        });
        self.emit(Event::Flush { family: family.to_owned(), memtable_bytes, written_bytes, duration });
    }

    pub(crate) fn compacted(&self, family: &str, counts: &FamilyCounts, trigger: Trigger, stats: CompactionStats) {
        let CompactionStats { input_bytes, written_bytes, duration } = stats;
        counts.update(|counts| {
            counts.compactions += 1;
            counts.dropped_bytes += if trigger.only_drops() { input_bytes } else { 0 };
        });
        self.emit(Event::Compaction { family: family.to_owned(), trigger, input_bytes, written_bytes, duration });
    }

    pub(crate) fn checkpoint_stored(&self, id: u64, figures: Figures) {
        let mut state = self.state.lock();
        let sums = &mut state.checkpoints;
        sums.stored += 1;
        sums.uploaded_bytes += figures.new_bytes;
        sums.reused_bytes += figures.full_bytes - figures.new_bytes;
        sums.upload_time += figures.upload_time;
        sums.last = Some(figures);
        if state.recent_checkpoints.len() == RECENT_CHECKPOINTS {
            state.recent_checkpoints.pop_front();
        }
        state.recent_checkpoints.push_back(figures);
        state.checkpoint_failure = None;
        drop(state);
        self.emit(Event::Checkpoint { id, figures });
    }

    pub(crate) fn checkpoint_failed(&self, id: u64, error: &Error) {
        let mut state = self.state.lock();
        state.checkpoints.failed += 1;
        state.checkpoint_failure = Some(error.clone());
        drop(state);
        self.emit(Event::CheckpointFailed { id, error: error.clone() });
    }

    pub(crate) fn stalls(&self) -> [StallStats; Stall::ALL.len()] {
        let stalls = self.state.lock().stalls;
        Stall::ALL.map(|cause| StallStats {
            cause,
            count: stalls[cause as usize].0,
            duration: stalls[cause as usize].1,
        })
    }

    /// Oldest first.
    pub(crate) fn recent_checkpoints(&self) -> Vec<Figures> {
        self.state.lock().recent_checkpoints.iter().copied().collect()
    }

    pub(crate) fn checkpoint_failure(&self) -> Option<Error> {
        self.state.lock().checkpoint_failure.clone()
    }

    /// How the disk last refused a write, if that was within `age` and it has taken no table since.
    pub(crate) fn refused_write(&self, age: Duration) -> Option<Error> {
        let (at, error) = self.state.lock().full_disk.clone()?;
        (self.clock.monotonic().saturating_sub(at) <= age).then_some(error)
    }

    pub(crate) fn checkpoints(&self) -> CheckpointStats {
        self.state.lock().checkpoints
    }
}
