//! Compactions that a user asks for. They run on the caller's thread.

use std::sync::Arc;

use ebbdb_base::{Result, Span};
use ebbdb_compaction::{Moment, Plan, Trigger, rescue};
use ebbdb_manifest::Tree;

use super::compactor::{Compactor, Task, moment};
use super::{Lane, catching_panics};
use crate::Progress;
use crate::engine::{Engine, FamilyState};

impl Compactor {
    /// Merges `span` of all the family's runs.
    pub(crate) fn compact(
        &self,
        engine: &Engine,
        family: &Arc<FamilyState>,
        span: &Span,
        report: &mut dyn FnMut(Progress),
    ) -> Result<()> {
        let plan = |tree: &Tree, _: &Moment<'_>| {
            (!span.is_empty(&tree.order)).then(|| Plan::merge(tree, 0..tree.runs.len(), span, Trigger::Manual))
        };
        self.run_alone(engine, family, plan, report).map(|_| ())
    }

    /// Removes all that has expired, in the order that needs the least room.
    pub(crate) fn reclaim(
        &self,
        engine: &Engine,
        family: &Arc<FamilyState>,
        report: &mut dyn FnMut(Progress),
    ) -> Result<()> {
        // What expires meanwhile is left, so that this ends.
        let expiry = engine.readers().oldest(family.view()?.tree.ttl());
        let remaining = || family.view().map(|view| ebbdb_compaction::expired_bytes(&view.tree, &expiry.expiry) as u64);
        let total_bytes = remaining()?;
        let plan = |tree: &Tree, moment: &Moment<'_>| rescue(tree, &Moment { oldest: expiry, ..*moment });
        while self.run_alone(engine, family, plan, &mut |_| {})? {
            report(Progress { done_bytes: total_bytes.saturating_sub(remaining()?), total_bytes });
        }
        Ok(())
    }

    /// Runs the plan that `choose` gives once no job holds any of the family's runs. Says whether it gave one.
    fn run_alone(
        &self,
        engine: &Engine,
        family: &Arc<FamilyState>,
        choose: impl Fn(&Tree, &Moment<'_>) -> Option<Plan>,
        report: &mut dyn FnMut(Progress),
    ) -> Result<bool> {
        self.state.lock().watch(family).waiting += 1;
        let claim = || catching_panics("compaction's pick", || self.try_claim(engine, family, &choose));
        let claimed = engine.wait_for(|| claim().transpose());
        let mut state = self.state.lock();
        // `close` may have cleared the count meanwhile.
        let watch = state.watch(family);
        watch.waiting = watch.waiting.saturating_sub(1);
        state.queue(family);
        drop(state);
        engine.wake(Lane::Compaction);
        let Some(task) = claimed? else { return Ok(false) };

        let mut claim = Claim { engine, task };
        let total_bytes = claim.task.remaining_bytes();
        while self.step_here(engine, &mut claim.task)? {
            report(Progress { done_bytes: total_bytes.saturating_sub(claim.task.remaining_bytes()), total_bytes });
        }
        family.view().map(|_| true)
    }

    /// `None` while a job is in the way.
    fn try_claim(
        &self,
        engine: &Engine,
        family: &Arc<FamilyState>,
        choose: impl Fn(&Tree, &Moment<'_>) -> Option<Plan>,
    ) -> Result<Option<Option<Task>>> {
        engine.status.check_writable()?;
        let readers = engine.readers();
        let mut state = self.state.lock();
        // A job can be given up between any two steps.
        while let Some(at) = state.parked.iter().position(|task| task.family.id == family.id) {
            state.parked.remove(at).inspect(|task| state.release(task));
        }
        let watch = state.watch(family);
        if !watch.busy.is_empty() {
            return Ok(None);
        }
        let view = family.view()?;
        let plan = choose(&view.tree, &moment(engine, &view, &readers, &[]));
        watch.busy.extend(plan.iter().flat_map(|plan| &plan.runs));
        Ok(Some(plan.map(|plan| Task::new(family, &view, plan))))
    }

    fn step_here(&self, engine: &Engine, task: &mut Task) -> Result<bool> {
        let mut state = self.state.lock();
        engine.status.check_writable()?;
        state.running += 1;
        drop(state);
        let stepped = task.step(engine).map_err(|error| engine.fail(error));
        self.state.lock().running -= 1;
        engine.wake(Lane::Compaction);
        engine.signal.notify();
        stepped
    }
}

/// Frees a manual job's runs however it ends, a panic in the caller's progress report included.
struct Claim<'a> {
    engine: &'a Engine,
    task: Task,
}

impl Drop for Claim<'_> {
    fn drop(&mut self) {
        self.engine.compactor.state.lock().release(&self.task);
        self.engine.wake(Lane::Compaction);
        self.engine.signal.notify();
    }
}
