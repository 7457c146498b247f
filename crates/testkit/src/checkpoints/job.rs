//! A job that runs the workload and checkpoints it. At some point another takes its place, and it goes on unaware.

use std::sync::Arc;

use ebbdb::{Decision, FamilyOptions, Style};

use super::host::{Host, remove_copy};
use super::moment::Moment;
use super::restoring::restore_from_store;
use super::scene::Scene;
use super::writer::Writer;
use crate::history::History;
use crate::simulation::FaultInjector;
use crate::workload::{Op, Options};
use crate::{Crash, Outcome, Rng, Runner, Survival, Tally, Violation, World};

/// How many operations a job does before it is replaced, and after.
const TERMS: [usize; 5] = [10, 25, 50, 100, 300];
const STALE_TERMS: [usize; 4] = [0, 5, 15, 40];

pub(super) struct Job {
    scene: Arc<Scene>,
    rng: Rng,
    /// Before the runner, so that they let go before it closes the database.
    writer: Option<Writer>,
    host: Host,
    runner: Runner,
    injector: Option<FaultInjector>,
    is_replaced: bool,
    /// Set once the model can no longer tell what the database holds.
    is_undecided: bool,
}

impl Job {
    /// Starts from a checkpoint if there is one, on the machine that an earlier job has left or on a new one.
    pub fn run(scene: Arc<Scene>, left: Option<(World, History)>, first_op: usize) -> Result<(), Violation> {
        let setup = scene.simulation.case.setup.clone();
        let (world, old) = left.map_or_else(|| (scene.machine(), None), |(world, history)| (world, Some(history)));
        let runner = match restore_from_store(&scene, &world, old)? {
            Some(history) => Runner::resume(world, setup, history),
            None => Runner::new(scene.machine(), setup),
        };
        let injector = scene.has_local_faults.then(|| FaultInjector::new(runner.world().fs.clone(), scene.rng()));
        let (rng, host) = (scene.rng(), Host::default());
        Self { scene, rng, writer: None, host, runner, injector, is_replaced: false, is_undecided: false }
            .live(first_op)
    }

    fn live(mut self, first_op: usize) -> Result<(), Violation> {
        let scene = self.scene.clone();
        let ops = &scene.simulation.case.ops;
        let failover = first_op + *self.rng.pick(&TERMS);
        let end = ops.len().min(failover + *self.rng.pick(&STALE_TERMS));
        let ops_per_action = *self.rng.pick(&[1, 2, 2, 5]);
        for at in first_op..=end {
            if at == failover && at < ops.len() && !self.is_undecided {
                self.fail_over(at);
            }
            let Some(op) = ops.get(at).filter(|_| at < end) else { break };
            scene.stage.pause();
            scene.stage.outcome()?;
            if let Some(remedy) = self.injector.as_mut().and_then(|injector| injector.before_op(&self.runner)) {
                self.apply(&remedy)?;
            }
            self.apply(op)?;
            while self.rng.below(ops_per_action + 1) == 0 && self.is_open() {
                self.act()?;
            }
        }
        self.let_go()?;
        [Op::ReadAll, Op::Settle, Op::Reopen(self.runner.setup().opening)].iter().try_for_each(|op| self.apply(op))
    }

    fn is_open(&self) -> bool {
        !self.is_undecided && self.runner.handle().is_some()
    }

    fn fail_over(&mut self, first_op: usize) {
        let crash = *self.rng.pick(&[Crash::Process, Crash::PowerCut(Survival::Seeded(first_op as u64))]);
        let left = self.rng.one_in(2).then(|| {
            let world = self.runner.world().fork(crash);
            world.fs.set_capacity(None);
            remove_copy(&world);
            (world, self.runner.history().cut(u64::MAX, crash))
        });
        let scene = self.scene.clone();
        self.scene.stage.enter(move || Self::run(scene, left, first_op));
        self.is_replaced = true;
    }

    fn apply(&mut self, op: &Op) -> Result<(), Violation> {
        // The job has a checkpointer of its own.
        if self.is_undecided || matches!(op, Op::Upload) {
            return Ok(());
        }
        if matches!(op, Op::Reopen(_) | Op::WrongClock(..)) {
            self.let_go()?;
            self.host.has_reused = false;
        }
        self.runner.has_pins = self.writer.is_some() || self.host.has_reused || !self.host.is_idle();
        if !matches!(op, Op::Wait(0)) {
            self.scene.say(format_args!("{op:?}"));
        }
        let outcome = self.runner.apply(op)?;
        if let Some(injector) = &mut self.injector {
            injector.after_op(outcome, &mut Tally::default());
        }
        self.is_undecided = outcome == Outcome::Undecided;
        Ok(())
    }

    fn let_go(&mut self) -> Result<(), Violation> {
        self.host.let_go();
        self.end_writer()
    }

    fn end_writer(&mut self) -> Result<(), Violation> {
        let Some(writer) = self.writer.take() else { return Ok(()) };
        if self.rng.one_in(3) { writer.abandon() } else { writer.close() }?;
        self.follow_time()
    }

    /// A wait for a flush does background work, which may take up a step of the clock.
    fn follow_time(&mut self) -> Result<(), Violation> {
        if self.is_open() { self.apply(&Op::Wait(0)) } else { Ok(()) }
    }

    fn act(&mut self) -> Result<(), Violation> {
        let Self { scene, rng, runner, host, .. } = self;
        match (rng.below(64), &mut self.writer) {
            (0..4, _) => host.take_barrier(runner)?,
            (4..10, _) => host.step(scene, runner, rng)?,
            (10..16, _) => self.apply(&Op::StepCompaction(3))?,
            (16, _) => self.add_filter()?,
            (_, None) if self.is_replaced => {}
            (_, None) => self.writer = Writer::take_over(scene, runner.world(), runner.handle().expect("it is open"))?,
            (17, _) => self.end_writer()?,
            (18..31, Some(writer)) => writer.begin(Moment::of(runner)?, rng)?,
            (31..40, Some(writer)) => writer.notify(rng),
            (_, Some(writer)) => writer.step()?,
        }
        self.follow_time()
    }

    /// Gives a family a filter that removes some keys. The model allows for that once FIFO has had a limit.
    fn add_filter(&mut self) -> Result<(), Violation> {
        let Some((&number, family)) = self.runner.model().families.iter().find(|(_, family)| family.operator.is_none())
        else {
            return Ok(());
        };
        for style in [Some(Style::Fifo { max_bytes: Some(1 << 40), max_age: None }), family.style()] {
            self.apply(&Op::Configure(number, Options { style: Some(style), ..Options::default() }))?;
        }
        if let Some(db) =
            self.runner.handle().filter(|_| self.is_open() && self.runner.model().families[&number].is_lossy)
        {
            let filter = |_: &[u8], value: &[u8]| match value.first() {
                Some(byte) if byte % 3 == 0 => Decision::Remove,
                _ => Decision::Keep,
            };
            let options = FamilyOptions::default().compaction_filter(move |_| filter);
            db.existing_family(&number.to_string())?.configure(options)?;
        }
        Ok(())
    }
}
