//! What a checkpoint must hold, and the judging of a directory against that.

use std::path::Path;
use std::sync::Arc;

use ebbdb::checkpoint::{Restore, Restored};
use ebbdb::{Db, DbBuilder, ErrorKind};

use super::require;
use crate::history::History;
use crate::model::{Model, Mutation, Times};
use crate::runner::{PATH, builder, contents, wall};
use crate::workload::Setup;
use crate::{Crash, Runner, Violation, World};

/// The model at a barrier.
pub(super) struct Moment {
    pub model: Model,
    pub setup: Setup,
}

impl Moment {
    /// The present of a runner whose database is open.
    pub fn of(runner: &Runner) -> Result<Self, Violation> {
        let mut model = runner.model().clone();
        // What FIFO or a filter has removed by now must not come back.
        if model.families.values().any(|family| family.is_lossy) {
            let found = runner.world().fs.without_faults(|| contents(runner.handle().expect("it is open")))?;
            for (family, (_, entries)) in model.families.values_mut().zip(found.families.values()) {
                let keys = family.entries(model.times.now).map(|entry| entry.rank);
                let gone: Vec<_> =
                    keys.filter(|rank| entries.binary_search_by(|at| at.rank.cmp(rank)).is_err()).collect();
                gone.into_iter().for_each(|rank| Arc::make_mut(family).apply(&Mutation::Delete(rank.key)));
            }
        }
        // A step of the clock that is on probation stays out of checkpoints.
        model.times = Times::at(model.times.trusted);
        Ok(Self { model, setup: runner.setup().clone() })
    }

    /// That of a database which holds just this, at no earlier time.
    pub fn history(&self) -> History {
        let mut history = History::new(self.setup.has_event_time);
        history.recovered(0..0, Model { time_floor: self.model.times.now, ..self.model.clone() });
        history.latest = self.model.times;
        history
    }

    pub fn builder(&self, world: &World) -> DbBuilder {
        builder(world, &self.setup.opening, self.setup.has_event_time)
    }

    /// Restores on a new machine, whose clock is so far behind that it expires nothing.
    pub fn restore_elsewhere(&self, world: &World, restore: &Restore) -> Result<Restored, Violation> {
        world.clock.set_far_back();
        Ok(self.builder(world).restore(PATH, restore, |_| {})?)
    }

    /// Checks that `path` holds this, and gives the database.
    pub fn check(&self, world: &World, path: &str) -> Result<Db, Violation> {
        let db = self.builder(world).open_read_only(path)?;
        self.history().check(&contents(&db)?, wall(world)).map_err(Violation)?;
        Ok(db)
    }

    /// Checks what an unfinished attempt to put this in `path` has left, where `old` was. Says whether it opens.
    pub fn check_unfinished(&self, world: &World, path: &str, old: Option<&History>) -> Result<bool, Violation> {
        let world = world.fork(Crash::Process);
        let db = match self.builder(&world).open(path) {
            Err(error) if error.kind() == ErrorKind::InvalidInput && error.to_string().contains("has not finished") => {
                return Ok(false);
            }
            Err(error) if error.kind() == ErrorKind::NotFound && !old.is_some_and(History::has_database) => {
                return Ok(false);
            }
            db => db?,
        };
        let (found, wall) = (contents(&db)?, wall(&world));
        let as_new = self.history().check(&found, wall);
        as_new.or_else(|complaint| old.map_or(Err(complaint), |old| old.check(&found, wall))).map_err(Violation)?;
        db.close()?;
        check_no_litter(&world, path, &self.builder(&world).open_read_only(path)?).map(|()| true)
    }
}

/// Checks that `path` has only the files of `db`, which has no log.
pub(super) fn check_no_litter(world: &World, path: &str, db: &Db) -> Result<(), Violation> {
    let fixtures = ["CLOCK", "CURRENT", "LOCK", "MANIFEST", "RESERVE", "RESERVE.log", "RESERVE.table"];
    let is_fixture = |file: &Path| fixtures.iter().any(|name| file.ends_with(name));
    let files: Vec<_> =
        world.fs.files().into_iter().filter(|file| file.starts_with(path) && !is_fixture(file)).collect();
    let tables = db.verify(|_| {})?.tables;
    require(files.len() as u64 == tables, || format!("a database of {tables} tables has the files {files:?}"))
}
