//! Opening and closing.

use ebbdb::Db;

use super::calls::unexcused;
use super::plugins::builder;
use super::reads::contents;
use super::{Halt, Runner, Step, Violation, ensure, ensure_same, wall};
use crate::history::{History, Promise, Verdict};
use crate::model::Contents;
use crate::workload::Opening;
use crate::{Crash, Failure, Fault, Survival, World};

/// Two levels deep, so that a parent has to be created too.
pub(crate) const PATH: &str = "/data/db";
const REPAIRED_PATH: &str = "/repaired";

fn open(world: &World, opening: &Opening, history: &History) -> ebbdb::Result<Db> {
    let builder = builder(world, opening, history.has_event_time);
    if history.has_database() { builder.open(PATH) } else { builder.open_or_create(PATH) }
}

fn contents_at_open(db: &Db) -> ebbdb::Result<Contents> {
    let prepared = db.prepared_transactions().iter().filter_map(|transaction| Some(transaction.name()?[0])).collect();
    Ok(Contents { prepared: Some(prepared), ..contents(db)? })
}

/// Checks that what a crash has left opens, and holds what `history` allows.
pub(crate) fn check_recovery(world: &World, opening: &Opening, history: &History) -> Result<(), Violation> {
    let unexcused = |error| Violation(format!("recovery failed with {error:?}"));
    let db = open(world, opening, history).map_err(unexcused)?;
    let found = contents_at_open(&db).map_err(unexcused)?;
    // Nothing looks at this machine again, so spare it the work of a clean close.
    world.fs.inject(Fault::at(0, Failure::Io).until_healed());
    history.check(&found, wall(world)).map_err(Violation)
}

impl Runner {
    /// Whether a fault may have kept the engine from removing a file.
    pub(super) fn has_litter(&self) -> bool {
        self.world.fs.faults_fired() > self.faults_at_open
    }

    pub(super) fn open_if_closed(&mut self) -> Step {
        if self.db.is_some() {
            return Ok(());
        }
        let start = self.start();
        self.faults_at_open = start.faults;
        self.is_stopped.set(false);
        let db = self.judge_write(start, open(&self.world, &self.setup.opening, &self.history))?;
        let db = self.db.insert(db);
        let ops = start.op..self.world.fs.op_count();
        let found = self.world.fs.without_faults(|| contents_at_open(db));
        let found = self.judge_read(self.start(), found)?;
        let verdict = self.history.identify(&found, wall(&self.world)).map_err(Halt::Wrong)?;
        let Verdict::Is(model) = verdict else { return Err(Halt::Undecided) };
        self.history.recovered(ops, model.clone());
        self.model = model;
        self.resume_prepared()?;
        self.watch_clock()
    }

    pub(super) fn reopen(&mut self, opening: &Opening) -> Step {
        self.cursors.clear();
        self.snapshots.clear();
        self.transactions.clear();
        self.prepared_locks.clear();
        self.read_only = None;
        self.setup.opening = *opening;
        let start = self.start();
        let closed = self.db.take().map_or(Ok(()), Db::close);
        ensure_same("counting the handles after a close", self.world.fs.open_handles(), 0)?;
        self.judge_write(start, closed)?;
        let has_litter = self.has_litter();
        if !has_litter {
            self.model.close();
        }
        self.history.promise(start.op..self.world.fs.op_count(), Promise::Everything, &self.model);

        let files = self.world.fs.files();
        let has_log = files.iter().any(|path| path.extension().is_some_and(|end| end == "wal"));
        self.open_if_closed()?;
        ensure(has_litter || !has_log && files == self.world.fs.files(), || {
            format!("a close left {files:?}, of which an open keeps {:?}", self.world.fs.files())
        })
    }

    pub(super) fn repair(&self) -> Step {
        let builder = |world: &World| builder(world, &self.setup.opening, self.setup.has_event_time);
        let crashed = self.world.fork(Crash::Process);
        crashed.fs.set_capacity(None);
        let report = builder(&crashed).repair(PATH, REPAIRED_PATH, |_| {}).map_err(|error| unexcused(&error))?;
        ensure(report.is_lossless(), || format!("a repair found damage: {report:?}"))?;
        let world = crashed.fork(Crash::PowerCut(Survival::Nothing));
        let found = builder(&world).open_read_only(REPAIRED_PATH).and_then(|db| contents(&db));
        self.history.check(&found.map_err(|error| unexcused(&error))?, wall(&world)).map_err(Halt::Wrong)
    }

    pub(super) fn open_read_only(&mut self) -> Step {
        if let Some((db, model)) = self.read_only.take() {
            let found = self.judge_read(self.start(), contents(&db))?;
            ensure(model.explains(&found), || format!("read-only, later: {}", model.difference(&found)))?;
            // Its time has not followed the clock's steps, as that of a new one does.
            if self.setup.has_event_time && !self.world.fs.may_fail() {
                let found = self.judge_read(self.start(), db.catch_up().and_then(|()| contents(&db)))?;
                self.history
                    .check(&found, wall(&self.world))
                    .map_err(|why| Halt::Wrong(format!("caught up: {why}")))?;
            }
        }
        let (start, mutations) = (self.start(), self.world.fs.mutation_count());
        let opened = builder(&self.world, &self.setup.opening, self.setup.has_event_time).open_read_only(PATH);
        let (found, db) = self.judge_read(start, opened.and_then(|db| Ok((contents(&db)?, db))))?;
        ensure_same("counting the changes to files", self.world.fs.mutation_count(), mutations)?;
        if let Verdict::Is(model) = self.history.identify(&found, wall(&self.world)).map_err(Halt::Wrong)? {
            self.read_only = Some((db, model));
        }
        Ok(())
    }
}
