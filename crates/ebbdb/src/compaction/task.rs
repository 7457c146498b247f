//! Does one step of a compaction, and installs it.

use std::sync::Arc;

use ebbdb_base::Result;
use ebbdb_compaction::{FilterFactory, Job, Parallelism, Plan};
use ebbdb_executor::catching_panics;

use super::Compactor;
use crate::events::CompactionStats;
use crate::family::{FamilyState, SuperVersion};
use crate::versions::Install;

pub(super) struct Task {
    pub(super) family: Arc<FamilyState>,
    pub(super) job: Job,
    /// Takes the place of the user's filter.
    pub(super) filter: Option<Arc<FilterFactory>>,
    stats: CompactionStats,
}

impl Task {
    pub(super) fn new(family: &Arc<FamilyState>, view: &SuperVersion, plan: Plan) -> Self {
        let stats = CompactionStats { input_bytes: plan.input_bytes(&view.tree), ..CompactionStats::default() };
        Self { family: family.clone(), job: Job::new(plan), filter: None, stats }
    }

    /// About how many bytes the job has yet to read.
    pub(super) fn remaining_bytes(&self) -> u64 {
        self.family.view().map_or(0, |view| self.job.plan().bytes_to_read(&view.tree))
    }
}

impl Compactor {
    /// Says whether there was a step to do. On a full disk, a job that frees space works in the reserve's room.
    pub(super) fn step(&self, task: &mut Task, is_disk_full: bool) -> Result<bool> {
        let (started, method) = (self.context.monotonic(), task.job.plan().method);
        let needs_loan = is_disk_full && method.frees_space() && !method.only_drops();
        let _loan = needs_loan.then(|| self.files.reserve.lend_table_room());
        let written = catching_panics("compaction", || self.rewrite_and_install(task, is_disk_full))?;
        let took = self.context.monotonic().saturating_sub(started);
        task.stats.duration += took;
        match written {
            Some(0) => {}
            Some(bytes) => {
                task.stats.written_bytes += bytes;
                task.family.counts.update(|counts| counts.compacted_bytes += bytes);
                self.cost.note(bytes, took);
            }
            None if task.stats.input_bytes == 0 || task.family.view().is_err() => {}
            None => {
                let FamilyState { name, counts, .. } = &*task.family;
                self.context.recorder.compacted(name, counts, task.job.plan().trigger, task.stats);
            }
        }
        Ok(written.is_some())
    }

    /// Returns the size of the tables that it wrote, or `None` if the job is done.
    fn rewrite_and_install(&self, task: &mut Task, is_disk_full: bool) -> Result<Option<u64>> {
        // The super version comes first: a snapshot that is taken later sees all that is in it.
        let Ok(view) = task.family.view_of_tables() else { return Ok(None) };
        let (context, readers) = (&self.context, self.snapshots.readers());
        // While writers are at rest or held back, the cores are free.
        let has_cores = context.resources.buffers.unflushed() == 0 || self.pressure() > 0.0;
        let parallelism = if has_cores && !is_disk_full { context.full_parallelism() } else { Parallelism::SERIAL };
        let filter = task.filter.as_deref().or(view.filter.as_deref());
        let outcome =
            context.rewriting(&view.tree, view.operator.as_deref(), &readers, &self.dir, parallelism, |rewriting| {
                task.job.step(rewriting, filter, context.timeline.wall.now())
            });
        drop(view);
        let Some(outcome) = outcome? else { return Ok(None) };
        let bytes = outcome.tables.iter().map(|table| table.virtual_table.bytes()).sum();
        if !outcome.edit.changes.is_empty() {
            let frees_space = task.job.plan().method.frees_space() && (is_disk_full || outcome.tables.is_empty());
            let install = Install {
                tables: outcome.tables,
                changes_answers: outcome.changes_answers,
                frees_space,
                ..Install::default()
            };
            self.versions.install(install, |_| outcome.edit)?;
        }
        Ok(Some(bytes))
    }
}
