//! Slows writers before they must stop.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use ebbdb_base::Stall;
use parking_lot::Mutex;

/// Writers are paced after each so many bytes, which keeps the clock off the path of most commits.
const STEP_BYTES_MAX: usize = 32 << 10;
/// A shorter sleep would overshoot by more than its length.
const PAUSE_MIN: Duration = Duration::from_micros(100);
const PAUSE_MAX: Duration = Duration::from_secs(1);
/// About how often compaction writes each byte. Half way to a stop, writers are held to the rate that this allows.
const WRITE_AMPLIFICATION: f64 = 4.0;

/// One schedule for all of a database's writers, so that more threads do not mean less delay.
pub(super) struct Pacer {
    step_bytes: usize,
    unpaced_bytes: AtomicUsize,
    /// Why writers were last delayed, and until when, by the monotonic clock.
    delayed: Mutex<Option<(Stall, Duration)>>,
}

impl Pacer {
    pub(super) fn new(memtable_bytes: usize) -> Self {
        let step_bytes = STEP_BYTES_MAX.min(memtable_bytes / 8);
        Self { step_bytes, unpaced_bytes: AtomicUsize::new(0), delayed: Mutex::new(None) }
    }

    /// Counts a commit. Once commits add up to a step, returns their size.
    pub(super) fn take_step(&self, bytes: usize) -> Option<usize> {
        let unpaced = self.unpaced_bytes.fetch_add(bytes, Relaxed) + bytes;
        (unpaced >= self.step_bytes).then(|| self.unpaced_bytes.swap(0, Relaxed))
    }

    /// Allots `delay` to one step of bytes, which includes the time spent writing them. Returns the pause that is left.
    pub(super) fn delay(&self, cause: Stall, delay: Duration, now: Duration) -> Option<(Stall, Duration)> {
        let mut delayed = self.delayed.lock();
        let until = delayed.map_or(Duration::ZERO, |(_, until)| until) + delay.min(PAUSE_MAX);
        *delayed = Some((cause, until.max(now)));
        drop(delayed);
        self.pause(now)
    }

    /// How long writers must yet stay away, and why.
    pub(super) fn pause(&self, now: Duration) -> Option<(Stall, Duration)> {
        let (cause, until) = (*self.delayed.lock())?;
        Some((cause, until.checked_sub(now).filter(|&pause| pause >= PAUSE_MIN)?))
    }
}

/// The time that `bytes` should take, so that `room` lasts for `time`.
pub(super) fn spread_over(time: Duration, bytes: usize, room: usize) -> Duration {
    time.mul_f64(bytes as f64 / (bytes + room).max(1) as f64)
}

/// The time that some bytes should take under `pressure`, if compaction has been measured to write them in `merging`.
pub(super) fn for_backlog(pressure: f64, merging: Duration) -> Duration {
    let pressure = pressure.min(0.97);
    merging.mul_f64(WRITE_AMPLIFICATION * pressure / (1.0 - pressure))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_delay_for_a_backlog_rises_from_nothing_without_a_jump() {
        let delay_at = |sixteenths| for_backlog(f64::from(sixteenths) / 16.0, Duration::from_millis(5));
        let delays: Vec<_> = (0..16).map(delay_at).collect();
        assert_eq!(delays[0], Duration::ZERO);
        assert!(delays[1..].windows(2).all(|pair| pair[0] < pair[1] && pair[1] < pair[0] * 3), "{delays:?}");
    }

    #[test]
    fn paced_writes_use_up_the_room_just_as_the_flush_ends() {
        let (mut left, mut room) = (Duration::from_secs(2), 32 << 20);
        while room > 0 {
            room -= STEP_BYTES_MAX;
            let delay = spread_over(left, STEP_BYTES_MAX, room);
            assert!(delay < Duration::from_millis(3), "{delay:?}");
            left -= delay;
        }
        assert!(left < Duration::from_millis(1), "{left:?}");
    }
}
