//! What surrounds every call: judging its error, following the time, and recording what it did and promised.

use std::sync::Arc;

use ebbdb::{Db, Error, ErrorKind};
use ebbdb_base::Clock;

use super::reads::contents;
use super::{Halt, Runner, Step, ensure, ensure_same};
use crate::World;
use crate::history::{Event, Promise, Route};
use crate::model::Change;
use crate::workload::Millis;

/// A step forward of the wall clock by more than this is not believed at once.
const TRUSTED_STEP_MAX: Millis = 60_000;
const STEP_PROBATION: Millis = 5 * 60_000;

pub(crate) fn wall(world: &World) -> Millis {
    world.clock.wall().as_millis() as Millis
}

/// Where the file system was when a call began.
#[derive(Clone, Copy)]
pub(super) struct Start {
    pub op: u64,
    pub faults: u64,
}

impl Runner {
    pub(super) fn start(&self) -> Start {
        Start { op: self.world.fs.op_count(), faults: self.world.fs.faults_fired() }
    }

    /// A call that changes nothing may fail only for a fault that struck it.
    pub(super) fn judge_read<T>(&self, start: Start, result: ebbdb::Result<T>) -> Step<T> {
        result.map_err(|error| {
            let is_struck = self.world.fs.faults_fired() > start.faults;
            if is_struck && matches!(error.kind(), ErrorKind::Io | ErrorKind::NoSpace) {
                Halt::Failed
            } else {
                unexcused(&error)
            }
        })
    }

    /// Any other may also fail once a fault, other than a full disk, has stopped the database.
    pub(super) fn judge_write<T>(&self, start: Start, result: ebbdb::Result<T>) -> Step<T> {
        let is_excused = |error: &Error| {
            error.kind() == ErrorKind::Stopped
                && self.world.fs.faults_fired() > self.faults_at_open
                && error.io_kind().is_some_and(|cause| cause != std::io::ErrorKind::StorageFull)
        };
        if result.as_ref().is_err_and(is_excused) {
            self.is_stopped.set(true);
            return Err(Halt::Failed);
        }
        self.judge_read(start, result)
    }

    /// Makes a call that changes no answer.
    pub(super) fn call(&mut self, promise: Promise, call: impl FnOnce(&Db) -> ebbdb::Result<()>) -> Step {
        let start = self.start();
        let result = call(self.db());
        self.follow_time()?;
        self.judge_write(start, result)?;
        self.history.promise(start.op..self.world.fs.op_count(), promise, &self.model);
        Ok(())
    }

    /// Takes note of a call that has just returned, and that was to make `change`.
    pub(super) fn conclude(
        &mut self,
        start: Start,
        result: ebbdb::Result<()>,
        change: Change,
        route: Route,
        promise: Promise,
    ) -> Step {
        let ops = start.op..self.world.fs.op_count();
        let advance = if let Change::Commit { advance, .. } = change { advance } else { None };
        let time = self.model.now.max(advance.unwrap_or(0));
        let mut event = Event { change: Arc::new(change), route, time, is_doubtful: false };
        let verdict = self.judge_write(start, result);
        if verdict.is_ok() {
            self.model.apply(&event.change, time).expect("the runner creates a family before it uses one");
            self.history.note(ops.clone(), event);
            self.history.promise(ops, promise, &self.model);
            return self.follow_time();
        }
        let found = self.world.fs.without_faults(|| contents(self.db())).map_err(|error| unexcused(&error))?;
        let mut changed = self.model.clone();
        changed.apply(&event.change, time);
        let [is_absent, is_present] =
            [&self.model, &changed].map(|model| model.now == found.now && model.explains(&found));
        event.is_doubtful = is_absent;
        self.history.note(ops, event);
        match (is_absent, is_present) {
            (false, false) => return Err(Halt::Wrong(format!("after a failure, {}", self.model.difference(&found)))),
            (false, true) => self.model = changed,
            (true, true) if matches!(verdict, Err(Halt::Failed)) && changed.families != self.model.families => {
                return Err(Halt::Undecided);
            }
            (true, _) => {}
        }
        verdict
    }

    /// Checks the database's time, and takes it up. The system's moves by itself only to follow the wall clock forward.
    pub(super) fn follow_time(&mut self) -> Step {
        let now = self.db().now().as_millis();
        if self.setup.has_event_time {
            return ensure_same("event time", now, self.model.now);
        }
        let (before, wall) = (self.model.now, wall(&self.world));
        let monotonic = self.world.clock.monotonic().as_millis() as Millis;
        let is_far_behind = wall > before + TRUSTED_STEP_MAX;
        if is_far_behind {
            self.far_behind_since.get_or_insert(monotonic);
        }
        if now != before {
            let has_lasted = self.far_behind_since.take().is_some_and(|since| monotonic >= since + STEP_PROBATION);
            ensure(now == wall && now > before && (has_lasted || !is_far_behind), || {
                format!("the time went from {before} to {now}, with the wall clock at {wall}")
            })?;
        }
        self.model.now = now;
        self.history.latest_time = self.history.latest_time.max(now);
        Ok(())
    }

    /// As [`follow_time`](Self::follow_time), between a call and its [conclusion](Self::conclude).
    pub(super) fn follow_system_time(&mut self) -> Step {
        if self.setup.has_event_time { Ok(()) } else { self.follow_time() }
    }

    pub(super) fn wait(&mut self, millis: Millis) -> Step {
        self.world.clock.advance(std::time::Duration::from_millis(millis));
        if !self.setup.has_event_time {
            self.model.now += millis;
        }
        self.follow_time()
    }

    pub(super) fn step_clock(&mut self, millis: i64) -> Step {
        self.world.clock.step_wall(millis);
        self.follow_time()
    }
}

pub(super) fn unexcused(error: &Error) -> Halt {
    Halt::Wrong(format!("nothing excuses the error {error:?}"))
}
