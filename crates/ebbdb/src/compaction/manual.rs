//! Compactions that a caller asks for. They run on the caller's thread.

use std::sync::Arc;

use ebbdb_base::{ErrorKind, Progress, Result, Span};
use ebbdb_compaction::{FilterFactory, PickInput, Plan, expired_bytes, manual, manual_groups, rescue, room_to_rescue};
use ebbdb_executor::{Lane, catching_panics};
use ebbdb_tree::ReadPoint;
use ebbdb_tree::Tree;

use super::{Compactor, Task};
use crate::family::FamilyState;

type Choose<'a> = &'a dyn Fn(&Tree, &PickInput<'_>) -> Option<Plan>;

/// What came of asking for a family's runs.
enum Claim {
    Granted(Task),
    NothingToDo,
}

impl Compactor {
    /// Rewrites `span` of all the family's runs.
    pub(crate) fn compact(
        &self,
        family: &Arc<FamilyState>,
        span: &Span,
        report: &mut dyn FnMut(Progress),
    ) -> Result<()> {
        let tree = family.view()?.tree.clone();
        let planned = |run| (run, manual(&tree, run, span).map_or(0, |plan| plan.bytes_to_read(&tree)));
        let groups: Vec<_> = manual_groups(&tree).into_iter().map(planned).collect();
        drop(tree);
        let total_bytes: u64 = groups.iter().map(|(_, bytes)| bytes).sum();
        let mut later_bytes = total_bytes;
        for (run, bytes) in groups {
            later_bytes -= bytes;
            let mut report = |left: u64| {
                report(Progress { done_bytes: total_bytes.saturating_sub(later_bytes + left), total_bytes })
            };
            self.run_alone(family, &|tree, _| manual(tree, run, span), None, &mut report)?;
        }
        Ok(())
    }

    /// Removes all that has expired, in the order that needs the least room.
    pub(crate) fn reclaim(&self, family: &Arc<FamilyState>, report: &mut dyn FnMut(Progress)) -> Result<()> {
        // What expires meanwhile is left, so that this ends.
        let oldest = self.snapshots.readers().oldest(family.view()?.tree.ttl());
        let remaining = || family.view().map(|view| expired_bytes(&view.tree, &oldest.expiry) as u64);
        let total_bytes = remaining()?;
        while self.run_alone(family, &|tree, input| rescue(tree, &PickInput { oldest, ..*input }), None, &mut |_| {})? {
            report(Progress { done_bytes: total_bytes.saturating_sub(remaining()?), total_bytes });
        }
        Ok(())
    }

    /// The room that the first step of [`reclaim`](Self::reclaim) would need if `oldest` were the oldest reader, or
    /// `None` if it would have nothing to do.
    pub(crate) fn room_to_reclaim(&self, family: &FamilyState, oldest: ReadPoint) -> Result<Option<u64>> {
        let view = family.view()?;
        Ok(room_to_rescue(&view.tree, &PickInput { oldest, ..self.input(&view, &Default::default(), None) }))
    }

    /// Runs the plan that `choose` gives once no job holds any of the family's runs. Says whether it gave one.
    ///
    /// After each step, `report` is given the bytes that are yet to be read.
    pub(crate) fn run_alone(
        &self,
        family: &Arc<FamilyState>,
        choose: Choose<'_>,
        filter: Option<Arc<FilterFactory>>,
        report: &mut dyn FnMut(u64),
    ) -> Result<bool> {
        let mut run = |is_disk_full: bool| {
            let Claim::Granted(task) = self.claim(family, choose)? else { return Ok(false) };
            let mut held = HeldRuns { compactor: self, task };
            held.task.filter = filter.clone();
            while self.step_here(&mut held.task, is_disk_full)? {
                report(held.task.remaining_bytes());
            }
            family.view().map(|_| true)
        };
        run(false).or_else(|error| if error.kind() == ErrorKind::NoSpace { run(true) } else { Err(error) })
    }

    fn claim(&self, family: &Arc<FamilyState>, choose: Choose<'_>) -> Result<Claim> {
        self.state.lock().agenda.track(family).waiting += 1;
        let claim = self
            .context
            .wait_for(|| catching_panics("compaction's pick", || self.try_claim(family, choose)).transpose());
        let mut state = self.state.lock();
        // `close` may have cleared the count meanwhile.
        let tracked = state.agenda.track(family);
        tracked.waiting = tracked.waiting.saturating_sub(1);
        state.agenda.queue([family.id]);
        self.context.background.wake(Lane::Compaction);
        claim
    }

    /// `None` while a job is in the way.
    fn try_claim(&self, family: &Arc<FamilyState>, choose: Choose<'_>) -> Result<Option<Claim>> {
        self.context.status.check_writable()?;
        let readers = self.snapshots.readers();
        let mut state = self.state.lock();
        // A job can be given up between any two steps.
        while let Some(at) = state.parked.iter().position(|task| task.family.id == family.id) {
            state.parked.remove(at).into_iter().for_each(|task| self.release(&mut state, &task));
        }
        let tracked = state.agenda.track(family);
        if !tracked.busy.is_empty() {
            return Ok(None);
        }
        let view = family.view()?;
        let Some(plan) = choose(&view.tree, &self.input(&view, &readers, None)) else {
            return Ok(Some(Claim::NothingToDo));
        };
        tracked.busy.extend(&plan.runs);
        Ok(Some(Claim::Granted(Task::new(family, &view, plan))))
    }

    fn step_here(&self, task: &mut Task, is_disk_full: bool) -> Result<bool> {
        let mut state = self.state.lock();
        self.context.status.check_writable()?;
        state.running += 1;
        drop(state);
        let stepped = self.step(task, is_disk_full).map_err(|error| self.context.fail(error));
        self.state.lock().running -= 1;
        self.context.background.wake(Lane::Compaction);
        self.context.background.notify();
        stepped
    }
}

/// Frees a manual job's runs however it ends, a panic in the caller's progress report included.
struct HeldRuns<'a> {
    compactor: &'a Compactor,
    task: Task,
}

impl Drop for HeldRuns<'_> {
    fn drop(&mut self) {
        self.compactor.release(&mut self.compactor.state.lock(), &self.task);
        self.compactor.context.background.wake(Lane::Compaction);
        self.compactor.context.background.notify();
    }
}
