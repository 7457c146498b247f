//! Time that passes only when told to.

use std::sync::Arc;
use std::time::Duration;

use ebbdb_base::Clock;
use parking_lot::Mutex;

/// Far enough from 1970 that the wall clock can step back by decades.
const WALL_START: Duration = Duration::from_secs(1_800_000_000);

/// A clock that tests move. Clones show the same time.
#[derive(Clone, Debug)]
pub struct SimClock(Arc<Mutex<Readings>>);

#[derive(Clone, Copy, Debug)]
struct Readings {
    wall: Duration,
    monotonic: Duration,
}

impl Default for SimClock {
    fn default() -> Self {
        Self(Arc::new(Mutex::new(Readings { wall: WALL_START, monotonic: Duration::ZERO })))
    }
}

impl SimClock {
    /// Lets time pass, on both clocks.
    pub fn advance(&self, duration: Duration) {
        let mut now = self.0.lock();
        now.wall = now.wall.saturating_add(duration);
        now.monotonic = now.monotonic.saturating_add(duration);
    }

    /// Moves only the wall clock: backwards if `millis` is negative, but not past 1970.
    pub fn step_wall(&self, millis: i64) {
        let step = Duration::from_millis(millis.unsigned_abs());
        let mut now = self.0.lock();
        now.wall = if millis < 0 { now.wall.saturating_sub(step) } else { now.wall.saturating_add(step) };
    }

    /// Sets the wall clock to ten years before its start, at which nothing has expired.
    pub fn set_far_back(&self) {
        self.0.lock().wall = WALL_START - Duration::from_hours(10 * 365 * 24);
    }

    /// A clock that starts at this one's time and moves on its own.
    #[must_use]
    pub fn fork(&self) -> Self {
        Self(Arc::new(Mutex::new(*self.0.lock())))
    }
}

impl Clock for SimClock {
    fn wall(&self) -> Duration {
        self.0.lock().wall
    }

    fn monotonic(&self) -> Duration {
        self.0.lock().monotonic
    }

    fn sleep(&self, duration: Duration) {
        self.advance(duration);
    }
}
