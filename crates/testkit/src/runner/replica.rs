//! A read-only database beside the writer.

use ebbdb::Db;

use super::lifecycle::PATH;
use super::plugins::builder;
use super::reads::contents;
use super::{Halt, Runner, Step, ensure, ensure_same, wall};
use crate::history::Verdict;
use crate::model::{Contents, Model};

pub(super) struct Replica {
    db: Db,
    /// What it holds, if reading has shown that.
    model: Option<Model>,
}

impl Runner {
    pub(super) fn open_read_only(&mut self) -> Step {
        if self.replica.is_some() {
            self.catch_up()?;
            self.replica = None;
        }
        let (start, mutations) = (self.start(), self.world.fs.mutation_count());
        let opened = builder(&self.world, &self.setup.opening, self.setup.has_event_time).open_read_only(PATH);
        let (found, db) = self.judge_read(start, opened.and_then(|db| Ok((contents(&db)?, db))))?;
        ensure_same("counting the changes to files", self.world.fs.mutation_count(), mutations)?;
        let verdict = self.history.identify(&found, wall(&self.world)).map_err(Halt::Wrong)?;
        self.replica = Some(Replica { db, model: verdict.model() });
        Ok(())
    }

    /// A replica shows what a crash of the writer's process would leave: every logged commit, and the unlogged ones up
    /// to some flush. Between its calls it does not change.
    pub(super) fn catch_up(&mut self) -> Step {
        let Some(Replica { db, model }) = &mut self.replica else { return self.open_read_only() };
        let (db, earlier) = (db.clone(), model.take());
        if let Some(model) = earlier {
            let found = self.judge_read(self.start(), contents(&db))?;
            ensure(model.explains(&found), || format!("a replica, later: {}", model.difference(&found)))?;
        }
        let (start, mutations) = (self.start(), self.world.fs.mutation_count());
        let found = self.judge_read(start, db.catch_up().and_then(|()| contents(&db)))?;
        ensure_same("counting the changes to files", self.world.fs.mutation_count(), mutations)?;
        let verdict = self.history.identify_replica(&found).map_err(|why| Halt::Wrong(format!("caught up: {why}")))?;
        self.count_catch_up(&found, &verdict);
        self.replica = Some(Replica { db, model: verdict.model() });
        Ok(())
    }

    fn count_catch_up(&self, found: &Contents, verdict: &Verdict) {
        self.count("catch-ups of replicas");
        if matches!(verdict, Verdict::Is(_)) && !self.model.explains(found) {
            self.count("catch-ups that left out unlogged commits");
        }
    }
}
