//! Runs a workload as a job that checkpoints, fails over and is rescaled.
//!
//! Each job has a machine of its own. They share a store with each other and with a collector of garbage, and any of
//! them may be paused before any call to it. Before each call that changes it, the store is crashed and judged.

mod bucket;
mod host;
mod job;
mod ledger;
mod moment;
mod remote;
mod rescaling;
mod restoring;
mod scene;
mod stage;
mod tally;
mod writer;

use std::sync::Arc;

use ebbdb::{Error, ErrorKind};

use self::job::Job;
use self::scene::Scene;
pub use self::tally::CheckpointTally;
use crate::workload::Case;
use crate::{Rng, SyncSite, Violation, World, guarded};

const OP_COUNTS: [usize; 4] = [40, 80, 150, 300];
/// Before each of its rounds, the collector lets up to this many chances to run go by.
const COLLECTOR_PAUSES_MAX: usize = 400;
const COLLECTOR_ROUNDS: usize = 12;

/// All that decides a simulation of checkpoints: the same one always does the same.
///
/// ```
/// let tally = ebbdb_testkit::CheckpointSimulation::new(7).run()?;
/// assert!(tally.points() > 0);
/// # Ok::<(), ebbdb_testkit::Violation>(())
/// ```
#[derive(Clone, Debug)]
pub struct CheckpointSimulation {
    /// Decides when checkpoints are taken, who runs when, what crashes lose and where faults strike.
    pub seed: u64,
    /// The workload.
    pub case: Case,
    /// A sync that is to do nothing, to show that the simulation notices.
    pub omitted_sync: Option<SyncSite>,
}

impl CheckpointSimulation {
    /// The simulation that `seed` names.
    pub fn new(seed: u64) -> Self {
        let len = *Rng::new(seed).branch(0).pick(&OP_COUNTS);
        Self { seed, case: Case::from_seed(seed, len), omitted_sync: None }
    }

    /// Runs it. A violation comes with the seed, and with what led up to it.
    pub fn run(&self) -> Result<CheckpointTally, Violation> {
        let (simulation, rng) = (self.clone(), Rng::new(self.seed));
        let mut tally = guarded(move || {
            let scene = Scene::new(simulation, rng.branch(1));
            let (for_job, for_collector) = (scene.clone(), scene.clone());
            scene.stage.enter(move || Job::run(for_job, None, 0));
            scene.stage.enter(move || collect_garbage(&for_collector));
            scene.play()
        })
        .map_err(|found| found.during(format_args!("{:?}\ncheckpoint seed {}", self.case.setup, self.seed)))?;
        tally += self.rescale()?;
        Ok(tally)
    }

    /// Runs only its rescaling. A violation comes with the seed and the least workload that shows it.
    pub fn rescale(&self) -> Result<CheckpointTally, Violation> {
        let run = |case: &Case| {
            let (case, rng) = (case.clone(), Rng::new(self.seed).branch(2));
            guarded(move || rescaling::rescale(&case, rng))
        };
        run(&self.case).map_err(|mut violation| {
            let is_hang = violation == Violation::hang();
            let case =
                self.case.clone().shrunk(|case| !is_hang && run(case).map_err(|found| violation = found).is_err());
            violation.during(format_args!("{case}rescaling in checkpoint seed {}", self.seed))
        })
    }
}

fn collect_garbage(scene: &Arc<Scene>) -> Result<(), Violation> {
    for _ in 0..COLLECTOR_ROUNDS {
        (0..scene.rng().below(COLLECTOR_PAUSES_MAX)).for_each(|_| scene.stage.pause());
        let store_faults = scene.store_faults();
        match scene.remote.store().collect_garbage() {
            Err(error) if scene.excuses(&error, store_faults) => {}
            collected => scene.say(format_args!("collector: {:?}", collected?)),
        }
    }
    Ok(())
}

fn require(holds: bool, complaint: impl FnOnce() -> String) -> Result<(), Violation> {
    if holds { Ok(()) } else { Err(Violation(complaint())) }
}

/// Whether a fault that has struck `world` accounts for `error`.
fn is_local_fault(world: &World, error: &Error) -> bool {
    world.fs.faults_fired() > 0 && matches!(error.kind(), ErrorKind::Io | ErrorKind::NoSpace | ErrorKind::Stopped)
}

impl From<Error> for Violation {
    fn from(error: Error) -> Self {
        Self(format!("nothing excuses the error {error:?}"))
    }
}

impl From<std::io::Error> for Violation {
    fn from(error: std::io::Error) -> Self {
        Self(format!("nothing excuses the error {error:?}"))
    }
}
