//! What surrounds every call: judging its error, and recording what it did and promised.

use std::sync::Arc;

use ebbdb::{Db, Error, ErrorKind};

use super::reads::contents;
use super::{Halt, Runner, Step};
use crate::Failure;
use crate::history::{Event, Promise, Route};
use crate::model::{Change, Times};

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

    /// Any other may also fail once a fault that is no shortage has stopped the database, or while the disk that
    /// refused earlier work is still full.
    pub(super) fn judge_write<T>(&self, start: Start, result: ebbdb::Result<T>) -> Step<T> {
        if let Err(error) = &result {
            self.last_error.replace(Some(error.clone()));
        }
        match &result {
            Err(error) if self.has_litter() && error.kind() == ErrorKind::Stopped && is_device_error(error) => {
                self.is_stopped.set(true);
                return Err(Halt::Failed);
            }
            Err(error)
                if self.has_litter() && error.kind() == ErrorKind::NoSpace && self.world.fs.capacity().is_some() =>
            {
                return Err(Halt::Failed);
            }
            Err(error) if error.is_passing() && self.monotonic() < self.retries_by => return Err(Halt::Failed),
            _ => {}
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
        let times = advance.map_or(self.model.times, Times::at);
        let mut event = Event { change: Arc::new(change), route, times, is_doubtful: false };
        let verdict = self.judge_write(start, result);
        if verdict.is_ok() {
            self.model.apply(&event.change, times).expect("the runner creates a family before it uses one");
            self.history.note(ops.clone(), event);
            self.history.promise(ops, promise, &self.model);
            return self.follow_time();
        }
        let found = self.world.fs.without_faults(|| contents(self.db())).map_err(|error| unexcused(&error))?;
        let mut changed = self.model.clone();
        changed.apply(&event.change, times);
        let [is_absent, is_present] =
            [&self.model, &changed].map(|model| model.times == found.times && model.explains(&found));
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
}

fn is_device_error(error: &Error) -> bool {
    error.to_string().contains(&std::io::Error::from(Failure::Io).to_string())
}

pub(super) fn unexcused(error: &Error) -> Halt {
    Halt::Wrong(format!("nothing excuses the error {error:?}"))
}
