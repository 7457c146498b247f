//! Opening and closing.

use ebbdb::monitor::Event;
use ebbdb::{Db, DbBuilder, Trigger};
use ebbdb_base::Env;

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

fn open(builder: DbBuilder, history: &History) -> ebbdb::Result<Db> {
    if history.has_database() { builder.open(PATH) } else { builder.open_or_create(PATH) }
}

fn contents_at_open(db: &Db) -> ebbdb::Result<Contents> {
    let prepared = db.prepared_transactions().iter().filter_map(|transaction| Some(transaction.name()?[0])).collect();
    Ok(Contents { prepared: Some(prepared), ..contents(db)? })
}

/// Checks that what a crash has left opens, and holds what `history` allows.
pub(crate) fn check_recovery(world: &World, opening: &Opening, history: &History) -> Result<(), Violation> {
    let unexcused = |error| Violation(format!("recovery failed with {error:?}"));
    let db = open(builder(world, opening, history.has_event_time), history).map_err(unexcused)?;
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
        let db = self.judge_write(start, open(self.writer_builder(), &self.history))?;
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
        self.replica = None;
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

    /// The rules of time do the judging: they let no large step destroy anything before it has lasted.
    pub(super) fn open_under_wrong_clock(&mut self, error: i64, stays_open: bool) -> Step {
        let opening = self.setup.opening;
        self.step_clock(error)?;
        self.reopen(&opening)?;
        self.settle()?;
        self.read_all()?;
        let wrong = self.model.times;
        self.step_clock(-error)?;
        if stays_open { self.settle() } else { self.reopen(&opening) }?;
        let count_at = |now| self.model.families.values().map(|family| family.live_items(now)).sum::<usize>();
        if count_at(self.model.times.now) > count_at(wrong.now) {
            self.count("opens under a clock far ahead, whose hidden entries came back");
        }
        if error < 0 && wrong.lead > 0 {
            self.count("opens under a clock far behind");
        }
        self.read_all()
    }

    fn writer_builder(&self) -> DbBuilder {
        let env = Env { clock: self.writer_clock.clone(), ..self.world.env() };
        let builder = builder(&self.world, &self.setup.opening, self.setup.has_event_time).env(env);
        let Some(happenings) = self.happenings.clone() else { return builder };
        builder.listener(move |_, event| {
            if matches!(event, Event::Compaction { trigger: Trigger::Reads, .. }) {
                happenings.lock().push("compactions for reads");
            }
        })
    }
}
