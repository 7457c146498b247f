//! The present: the last visible write, and the database's time.

use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::atomic::{AtomicI64, AtomicU64};
use std::time::Duration;

use ebbdb_base::{Clock, SeqNo, Timestamp};
use ebbdb_manifest::TimeSource;
use parking_lot::Mutex;

use crate::monitor::Event;

/// A step forward of the system's clock by more than this may be a mistake, which would wipe expiring data.
const TRUSTED_STEP_MAX: Duration = Duration::from_secs(60);
/// Such a step is taken up once it has lasted this long.
const STEP_PROBATION: Duration = Duration::from_secs(5 * 60);

pub(crate) struct Timeline {
    visible: AtomicU64,
    source: TimeSource,
    event_time: AtomicU64,
    clock: Arc<dyn Clock>,
    /// The system's time is the monotonic clock plus this many microseconds. It only rises, so time never runs back.
    offset: AtomicI64,
    /// A large step that is on probation: its offset, and when it was first seen.
    doubted: Mutex<Option<(i64, Duration)>>,
}

fn micros(duration: Duration) -> i64 {
    duration.as_micros().min(1 << 62) as i64
}

impl Timeline {
    /// Starts at the later of the stored times and the system's.
    pub(crate) fn new(clock: Arc<dyn Clock>, source: TimeSource, seq: SeqNo, time: Timestamp, wall: Timestamp) -> Self {
        let stored = if source == TimeSource::System { wall.max(time) } else { wall };
        let offset = micros(clock.wall().max(stored.since(Timestamp::ZERO))) - micros(clock.monotonic());
        Self {
            visible: AtomicU64::new(seq.0),
            source,
            event_time: AtomicU64::new(time.as_millis()),
            clock,
            offset: AtomicI64::new(offset),
            doubted: Mutex::new(None),
        }
    }

    pub(crate) fn source(&self) -> TimeSource {
        self.source
    }

    /// The last write that readers see.
    #[inline]
    pub(crate) fn visible(&self) -> SeqNo {
        SeqNo(self.visible.load(Acquire))
    }

    #[inline]
    pub(crate) fn publish(&self, seq: SeqNo) {
        self.visible.store(seq.0, Release);
    }

    /// The time by which entries expire.
    #[inline]
    pub(crate) fn now(&self) -> Timestamp {
        match self.source {
            TimeSource::System => self.wall(),
            TimeSource::Event => Timestamp::from_millis(self.event_time.load(Acquire)),
        }
    }

    /// Moves time on to that of a commit, which under the system's time matters only in a recovery.
    pub(crate) fn advance(&self, to: Timestamp) {
        match self.source {
            TimeSource::System if to > self.wall() => {
                self.offset.fetch_max(micros(to.since(Timestamp::ZERO)) - micros(self.clock.monotonic()), Release);
            }
            TimeSource::System => {}
            TimeSource::Event => _ = self.event_time.fetch_max(to.as_millis(), Release),
        }
    }

    /// The system's time, with its mistakes smoothed over.
    #[inline]
    pub(crate) fn wall(&self) -> Timestamp {
        let offset = self.offset.load(Acquire);
        Timestamp::from_millis(micros(self.clock.monotonic()).saturating_add(offset).max(0) as u64 / 1000)
    }

    /// Follows the system's clock if it has stepped forward. Returns any news of a large step.
    pub(super) fn reconcile(&self) -> Option<Event> {
        let (wall, monotonic) = (self.clock.wall(), self.clock.monotonic());
        let observed = micros(wall) - micros(monotonic);
        let mut doubted = self.doubted.lock();
        let step = Duration::from_micros(observed.saturating_sub(self.offset.load(Acquire)).max(0) as u64);
        if step > TRUSTED_STEP_MAX {
            let is_same = |&(offset, _): &(i64, Duration)| offset.abs_diff(observed) <= micros(TRUSTED_STEP_MAX) as u64;
            let Some((_, since)) = doubted.filter(is_same) else {
                *doubted = Some((observed, monotonic));
                return Some(Event::ClockStep { step, is_believed: false });
            };
            if monotonic.saturating_sub(since) < STEP_PROBATION {
                return None;
            }
        }
        *doubted = None;
        self.offset.fetch_max(observed, Release);
        (step > TRUSTED_STEP_MAX).then_some(Event::ClockStep { step, is_believed: true })
    }

    /// How far the system's clock is ahead, while that step is not believed.
    pub(crate) fn doubted_step(&self) -> Option<Duration> {
        let (offset, _) = (*self.doubted.lock())?;
        Some(Duration::from_micros(offset.abs_diff(self.offset.load(Acquire))))
    }
}
