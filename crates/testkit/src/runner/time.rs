//! Moves the clock, and checks how the database's time follows it.

use std::time::Duration;

use ebbdb_base::Clock;

use super::{Runner, Step, ensure, ensure_same};
use crate::World;
use crate::model::{PROBATION, Times};
use crate::workload::Millis;

pub(crate) fn wall(world: &World) -> Millis {
    world.clock.wall().as_millis() as Millis
}

/// What the runner knows of the clock since the database was opened. Its times are by the monotonic clock.
#[derive(Default)]
pub(super) struct ClockWatch {
    last_seen: Millis,
    /// Since when the wall clock has been far ahead of the trusted time.
    far_behind_since: Option<Millis>,
    /// Set during a call by which the user vouches for the clock.
    pub is_vouched_for: bool,
}

impl Runner {
    pub(super) fn monotonic(&self) -> Millis {
        self.world.clock.monotonic().as_millis() as Millis
    }

    /// Starts from the times that an open has given.
    pub(super) fn watch_clock(&mut self) -> Step {
        self.clock = ClockWatch { last_seen: self.monotonic(), ..ClockWatch::default() };
        self.follow_time()
    }

    /// Checks the database's time, and takes it up.
    pub(super) fn follow_time(&mut self) -> Step {
        let found = Times::of(self.db());
        if self.setup.has_event_time {
            return ensure_same("event time", found, self.model.times);
        }
        let (wall, monotonic) = (wall(&self.world), self.monotonic());
        let since = std::mem::replace(&mut self.clock.last_seen, monotonic);
        let before = self.model.times.after(monotonic - since);
        if before.is_far_behind(wall) {
            self.clock.far_behind_since.get_or_insert(since);
        }
        let has_lasted = self.clock.far_behind_since.is_some_and(|since| monotonic >= since + PROBATION);
        ensure(before.may_become(found, wall, has_lasted || self.clock.is_vouched_for), || {
            format!("the time went from {before:?} to {found:?}, with the wall clock at {wall}")
        })?;
        if found.trusted != before.trusted {
            self.clock.far_behind_since = None;
        }
        self.model.times = found;
        // A later run may find that a step has lasted which this one only doubted.
        self.history.latest = self.history.latest.max(Times { now: found.now.max(wall + found.lead), ..found });
        Ok(())
    }

    /// As [`follow_time`](Self::follow_time), between a call and its [conclusion](Self::conclude).
    pub(super) fn follow_system_time(&mut self) -> Step {
        if self.setup.has_event_time { Ok(()) } else { self.follow_time() }
    }

    /// Once background work has had its turn, the database has followed the clock, or says that it doubts it.
    pub(super) fn check_clock_is_noticed(&self) -> Step {
        let (times, wall) = (self.model.times, wall(&self.world));
        let is_doubted = times.is_far_behind(wall) && self.db().doubted_clock_step().is_some();
        let is_followed = times.follows(wall) && times.trusted == times.now;
        ensure(self.setup.has_event_time || is_doubted || is_followed, || {
            format!("a step of the clock to {wall} went unnoticed at {times:?}")
        })
    }

    pub(super) fn wait(&mut self, millis: Millis) -> Step {
        self.world.clock.advance(Duration::from_millis(millis));
        self.follow_time()
    }

    pub(super) fn step_clock(&mut self, millis: i64) -> Step {
        self.world.clock.step_wall(millis);
        self.follow_time()
    }
}
