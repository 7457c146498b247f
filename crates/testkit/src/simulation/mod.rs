//! Runs a workload with a crash at every file operation that changes anything, and then again under injected faults.

mod crashes;
mod faults;
mod full_disk;
mod tally;

use std::fmt;

pub(crate) use self::crashes::{Camera, Exposure};
pub(crate) use self::faults::FaultInjector;
pub use self::tally::Tally;
use crate::history::History;
use crate::runner::check_recovery;
use crate::workload::{Case, Op, Setup};
use crate::{Outcome, Rng, Runner, SyncSite, Violation, World, guarded};

/// Lengths of workloads. Most are short, because a recovery costs more as the database grows.
const OP_COUNTS: [usize; 6] = [15, 30, 30, 60, 60, 150];
/// Longer ones get one kind of crash at each file operation, which leaves time for more workloads.
const OPS_CRASHED_EVERY_WAY_MAX: usize = 30;
/// How many times a workload is run under faults, or fewer if that takes over so many file operations.
const FAULTY_RUNS: u64 = 24;
const FILE_OPS_MAX: u64 = 100_000;
/// One recovered database in so many is written to, and crashed again.
const RESUMED_ONE_IN: usize = 100;
const RESUMED_OPS: usize = 8;
const CRASHES_IN_A_CHAIN_MAX: usize = 3;
/// One seed in so many also deletes on a full disk.
const SEEDS_PER_FULL_DISK: u64 = 4;

/// All that decides a simulation: the same one always does the same.
///
/// ```
/// let tally = ebbdb_testkit::Simulation::new(7).run()?;
/// assert!(tally.crash_points() > 0);
/// # Ok::<(), ebbdb_testkit::Violation>(())
/// ```
#[derive(Clone, Debug)]
pub struct Simulation {
    /// Decides what crashes lose, and where faults strike.
    pub seed: u64,
    /// The workload.
    pub case: Case,
    /// A sync that is to do nothing, to show that the simulation notices.
    pub omitted_sync: Option<SyncSite>,
}

impl Simulation {
    /// The simulation that `seed` names.
    pub fn new(seed: u64) -> Self {
        let len = *Rng::new(seed).branch(0).pick(&OP_COUNTS);
        Self { seed, case: Case::from_seed(seed, len), omitted_sync: None }
    }

    /// Runs it. A hang or a panic is a violation too.
    pub fn run(&self) -> Result<Tally, Violation> {
        self.run_guarded(Self::run_workload).and_then(|tally| self.add_full_disk(tally))
    }

    fn run_guarded(&self, run: fn(&Self) -> Result<Tally, Violation>) -> Result<Tally, Violation> {
        let simulation = self.clone();
        guarded(move || run(&simulation))
    }

    /// As [`run`](Self::run), but a violation comes with the seed and the least workload that shows it.
    pub fn run_and_explain(&self) -> Result<Tally, Violation> {
        let tally = self.run_guarded(Self::run_workload).map_err(|mut violation| {
            let is_hang = violation == Violation::hang();
            let case = self.case.clone().shrunk(|case| {
                let smaller = || Self { case: case.clone(), ..*self };
                !is_hang && smaller().run_guarded(Self::run_workload).map_err(|found| violation = found).is_err()
            });
            violation.during(Self { case, ..*self })
        })?;
        self.add_full_disk(tally)
    }

    fn run_workload(&self) -> Result<Tally, Violation> {
        let (mut tally, mut file_ops) = (Tally::default(), 0);
        for run in 0..=FAULTY_RUNS {
            let (life, history) = (self.life(run, run > 0), History::new(self.case.setup.has_event_time));
            let world = life.world.clone();
            let ran = life.live(self.case.setup.clone(), history, &self.case.ops, &mut tally);
            ran.map_err(|violation| violation.during(format_args!("run {run}")))?;
            tally.sync_sites.extend(world.fs.sync_sites());
            file_ops += world.fs.op_count();
            if file_ops > FILE_OPS_MAX && run > 0 {
                break;
            }
        }
        Ok(tally)
    }

    fn add_full_disk(&self, mut tally: Tally) -> Result<Tally, Violation> {
        if !self.seed.is_multiple_of(SEEDS_PER_FULL_DISK) {
            return Ok(tally);
        }
        let (life, setup) = (self.life(FAULTY_RUNS + 1, false), self.case.setup.clone());
        let lived = guarded(move || life.live_on_full_disk(&setup, &mut tally).map(|()| tally));
        lived.map_err(|violation| violation.during(format_args!("on a full disk, with seed {}", self.seed)))
    }

    fn life(&self, run: u64, has_faults: bool) -> Life {
        let rng = Rng::new(self.seed).branch(run + 1);
        let world = World::new(rng.branch(0).next_u64());
        if let Some(site) = self.omitted_sync {
            world.fs.omit_syncs(move |op| op.site == Some(site));
        }
        Life { world, rng, crashes: 0, has_faults }
    }
}

impl fmt::Display for Simulation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}seed {}", self.case, self.seed)
    }
}

/// A machine, from its start or from a crash.
struct Life {
    world: World,
    rng: Rng,
    /// How many came before.
    crashes: usize,
    has_faults: bool,
}

impl Life {
    fn live(mut self, setup: Setup, history: History, ops: &[Op], tally: &mut Tally) -> Result<(), Violation> {
        let mut injector = self.has_faults.then(|| FaultInjector::new(self.world.fs.clone(), self.rng.branch(2)));
        let mut runner = Runner::resume(self.world.clone(), setup, history);
        // A listener has a thread, so only the first life has one.
        runner.happenings = (!self.has_faults && self.crashes == 0).then(Default::default);
        let exposure = match self.has_faults {
            true => Exposure::AfterFaults,
            false if self.crashes == 0 && ops.len() <= OPS_CRASHED_EVERY_WAY_MAX => Exposure::EveryKind,
            false => Exposure::OneKind,
        };
        let camera = Camera::watch(&self.world, exposure, self.rng.branch(1));
        let ending = [Op::ReadAll, Op::Reopen(runner.setup().opening)];
        let mut at = 0;
        while let Some(planned) = ops.get(at).or(ending.get(at.saturating_sub(ops.len()))) {
            let remedy = injector.as_mut().and_then(|injector| injector.before_op(&runner));
            let op = remedy.as_ref().unwrap_or(planned);
            let in_context = |violation: Violation| violation.during(format_args!("in operation {at}, {}", brief(op)));
            let outcome = runner.apply(op).map_err(in_context)?;
            if let Some(injector) = &mut injector {
                injector.after_op(outcome, tally);
            }
            if outcome == Outcome::Undecided {
                tally.undecided += 1;
                break;
            }
            self.judge_crashes(&camera, &runner, ops.get(at + 1..).unwrap_or_default(), tally).map_err(in_context)?;
            at += usize::from(remedy.is_none());
        }
        let happenings = runner.happenings.clone();
        // The close waits until the listener has heard everything.
        drop((camera, runner));
        happenings.iter().for_each(|happenings| happenings.lock().iter().for_each(|what| tally.count(what)));
        Ok(())
    }

    /// Recovers from each crash of the last operation. Some of those databases go on with the `next` ones.
    fn judge_crashes(
        &mut self,
        camera: &Camera,
        runner: &Runner,
        next: &[Op],
        tally: &mut Tally,
    ) -> Result<(), Violation> {
        for image in camera.take() {
            let history = runner.history().cut(image.op, image.crash);
            tally.count_crash(&image, self.crashes, runner.styles());
            let judged = if self.crashes + 1 < CRASHES_IN_A_CHAIN_MAX && self.rng.one_in(RESUMED_ONE_IN) {
                tally.resumed += 1;
                let (rng, has_faults) = (Rng::new(self.rng.next_u64()), self.rng.one_in(3));
                let life = Self { world: image.world.clone(), rng, crashes: self.crashes + 1, has_faults };
                life.live(runner.setup().clone(), history, &next[..next.len().min(RESUMED_OPS)], tally)
            } else {
                check_recovery(&image.world, &runner.setup().opening, &history)
            };
            judged.map_err(|violation| violation.during(&image))?;
        }
        Ok(())
    }
}

fn brief(op: &Op) -> String {
    format!("{op:?}").chars().take(60).collect()
}
