//! Slows writers before they must stop, and counts both.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use ebbdb_base::Stall;

use crate::engine::Engine;

/// Writers are paced after each so many bytes, which keeps the clock off the path of most commits.
const PACED_BYTES: usize = 32 << 10;
/// A shorter sleep would overshoot by more than its length.
const PAUSE_MIN: Duration = Duration::from_micros(100);
const PAUSE_MAX: Duration = Duration::from_secs(1);
/// Half way to a stop for compaction, writers are held to this rate. It falls towards zero from there.
const HALF_WAY_BYTES_PER_SECOND: f64 = 48e6;

/// How often and for how long writers were held, by cause.
#[derive(Default)]
pub(crate) struct StallCounts([[AtomicU64; 2]; Stall::ALL.len()]);

impl StallCounts {
    pub(super) fn add(&self, engine: &Engine, cause: Stall, length: Duration) {
        engine.monitor.stalled(cause, length);
        let [count, micros] = &self.0[cause as usize];
        count.fetch_add(1, Relaxed);
        micros.fetch_add(length.as_micros() as u64, Relaxed);
    }

    pub(crate) fn get(&self, cause: Stall) -> (u64, Duration) {
        let [count, micros] = &self.0[cause as usize];
        (count.load(Relaxed), Duration::from_micros(micros.load(Relaxed)))
    }
}

/// One schedule for all of a database's writers, so that more threads do not mean less delay.
#[derive(Default)]
pub(super) struct Pacer {
    unpaced_bytes: usize,
    /// When the bytes paced so far are due, by the monotonic clock, and what for.
    due: Duration,
    cause: Option<Stall>,
}

impl Pacer {
    /// Takes note of a commit, and says how long its writer should pause, and why.
    #[inline]
    pub(super) fn after(&mut self, bytes: usize, engine: &Engine) -> Option<(Stall, Duration)> {
        self.unpaced_bytes += bytes;
        if self.unpaced_bytes < PACED_BYTES || !engine.tuning.has_threads {
            return None;
        }
        let bytes = std::mem::take(&mut self.unpaced_bytes);
        let resources = &engine.resources;
        let for_flush = resources
            .is_short_of_room()
            .then(|| spread_over(resources.buffers.time_to_flush(), bytes, resources.room()));
        let delays = [
            (Stall::WriteBuffers, for_flush.unwrap_or_default()),
            (Stall::Compaction, for_backlog(engine.compactor.backlog(), bytes)),
        ];
        let (cause, delay) =
            delays.into_iter().max_by_key(|&(_, delay)| delay).filter(|(_, delay)| !delay.is_zero())?;

        // The time that the writing itself took counts towards the delay.
        let (now, delay) = (engine.env().clock.monotonic(), delay.min(PAUSE_MAX));
        (self.due, self.cause) = ((self.due + delay).max(now), Some(cause));
        self.pause(now)
    }

    /// How long a writer that does not pause must stay away, and why.
    pub(super) fn pause(&self, now: Duration) -> Option<(Stall, Duration)> {
        Some((self.cause?, self.due.checked_sub(now).filter(|&pause| pause >= PAUSE_MIN)?))
    }
}

/// The time that `bytes` should take, so that `room` lasts for `time`.
fn spread_over(time: Duration, bytes: usize, room: usize) -> Duration {
    time.mul_f64(bytes as f64 / (bytes + room) as f64)
}

fn for_backlog(backlog: f64, bytes: usize) -> Duration {
    let backlog = backlog.min(0.97);
    Duration::from_secs_f64(bytes as f64 / HALF_WAY_BYTES_PER_SECOND * backlog / (1.0 - backlog))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_delay_for_a_backlog_rises_from_nothing_without_a_jump() {
        let delays: Vec<_> = (0..16).map(|sixteenths| for_backlog(f64::from(sixteenths) / 16.0, 1 << 20)).collect();
        assert_eq!(delays[0], Duration::ZERO);
        assert!(delays[1..].windows(2).all(|pair| pair[0] < pair[1] && pair[1] < pair[0] * 3), "{delays:?}");
    }

    #[test]
    fn paced_writes_use_up_the_room_just_as_the_flush_ends() {
        let (mut left, mut room) = (Duration::from_secs(2), 32 << 20);
        while room > 0 {
            room -= PACED_BYTES;
            let delay = spread_over(left, PACED_BYTES, room);
            assert!(delay < Duration::from_millis(3), "{delay:?}");
            left -= delay;
        }
        assert!(left < Duration::from_millis(1), "{left:?}");
    }
}
