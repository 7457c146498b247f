//! Barriers that a job takes without a store: for its own uploads, local checkpoints and savepoints.

use std::collections::BTreeMap;
use std::path::Path;

use ebbdb::checkpoint::{Barrier, Checkpoint, CheckpointManifest, Restore, TableId};

use super::moment::{Moment, check_no_litter};
use super::scene::Scene;
use super::{is_local_fault, require};
use crate::runner::PATH;
use crate::simulation::{Camera, Exposure};
use crate::{Crash, Rng, Runner, Survival, Violation, World};

const COPY_PATH: &str = "/copies/of/db";
const UPLOADS_PATH: &str = "/";

#[derive(Default)]
pub(super) struct Host {
    barriers: Vec<(Barrier, Moment)>,
    /// It waits to be uploaded, while the job goes on.
    checkpoint: Option<(Checkpoint, Moment)>,
    uploaded: BTreeMap<TableId, Vec<u8>>,
    /// Whether the database keeps flushed tables for this host's next checkpoint.
    pub has_reused: bool,
}

/// `None` for an error that a fault excuses.
fn judge<T>(world: &World, outcome: ebbdb::Result<T>) -> Result<Option<T>, Violation> {
    match outcome {
        Err(error) if is_local_fault(world, &error) => Ok(None),
        outcome => Ok(Some(outcome?)),
    }
}

/// The runner counts the files on the whole disk, so none may stay of a local checkpoint or a savepoint.
pub(super) fn remove_copy(world: &World) {
    world.fs.empty_dir(COPY_PATH);
}

impl Host {
    pub fn is_idle(&self) -> bool {
        self.barriers.is_empty() && self.checkpoint.is_none()
    }

    pub fn let_go(&mut self) {
        (self.barriers, self.checkpoint) = (Vec::new(), None);
    }

    pub fn take_barrier(&mut self, runner: &Runner) -> Result<(), Violation> {
        let (moment, db) = (Moment::of(runner)?, runner.handle().expect("it is open"));
        self.barriers.extend(judge(runner.world(), db.barrier("host"))?.map(|barrier| (barrier, moment)));
        Ok(())
    }

    /// Takes any one of the barriers a step further.
    pub fn step(&mut self, scene: &Scene, runner: &Runner, rng: &mut Rng) -> Result<(), Violation> {
        let world = runner.world();
        if let Some((checkpoint, moment)) = self.checkpoint.take() {
            return self.upload(scene, world, &checkpoint, &moment);
        }
        if self.barriers.is_empty() {
            return Ok(());
        }
        let (barrier, moment) = self.barriers.remove(rng.below(self.barriers.len()));
        let waited = match rng.below(8) {
            0 => return Ok(()),
            1 => return Copying::Links.check(scene, runner, barrier, &moment),
            2 => return Copying::Savepoint.check(scene, runner, barrier, &moment),
            3 => barrier.wait(),
            _ => {
                self.uploaded.retain(|_, _| !rng.one_in(30));
                self.has_reused = true;
                barrier.wait_reusing(|table| self.uploaded.contains_key(&table))
            }
        };
        self.checkpoint = judge(world, waited)?.map(|checkpoint| (checkpoint, moment));
        Ok(())
    }

    fn upload(
        &mut self,
        scene: &Scene,
        from: &World,
        checkpoint: &Checkpoint,
        moment: &Moment,
    ) -> Result<(), Violation> {
        let (manifest, world) = (CheckpointManifest::from_json(&checkpoint.manifest().to_json())?, scene.scratch());
        for file in &manifest.files {
            if file.is_new {
                self.uploaded.insert(file.id, from.fs.read(checkpoint.path_of(file))?);
            }
            let bytes = self.uploaded.get(&file.id).ok_or_else(|| Violation(format!("{file:?} was never stored")))?;
            world.env().fs.create_new(&Path::new(UPLOADS_PATH).join(file.name()))?.append(bytes)?;
        }
        require(manifest.metadata == b"host", || format!("the metadata is {:?}", manifest.metadata))?;
        moment.restore_elsewhere(&world, &Restore::manifest(manifest, UPLOADS_PATH))?;
        scene.count("checkpoints that a host uploaded");
        moment.check(&world.fork(Crash::PowerCut(Survival::Nothing)), PATH).map(drop)
    }
}

#[derive(Clone, Copy, Debug)]
enum Copying {
    Links,
    Savepoint,
}

impl Copying {
    fn make(self, barrier: Barrier) -> ebbdb::Result<()> {
        match self {
            Self::Links => barrier.checkpoint_to(COPY_PATH),
            Self::Savepoint => barrier.savepoint_to(COPY_PATH, |_| {}),
        }
    }

    fn check(self, scene: &Scene, runner: &Runner, barrier: Barrier, moment: &Moment) -> Result<(), Violation> {
        scene.say(format_args!("copying by {self:?}"));
        let world = runner.world();
        let camera = Camera::watch(world, Exposure::OneKind, scene.rng());
        let made = judge(world, self.make(barrier))?;
        for image in camera.take() {
            scene.count("crashes of local checkpoints and savepoints");
            let is_retried = scene.rng().one_in(4);
            self.check_unfinished(&image.world, moment, is_retried).map_err(|found| found.during(&image))?;
        }
        let image = world.fork(Crash::PowerCut(Survival::Nothing));
        image.fs.set_capacity(None);
        if made.is_some() {
            self.check_finished(&image, moment)?;
        } else {
            self.check_unfinished(&image, moment, true)?;
        }
        remove_copy(world);
        Ok(())
    }

    fn check_unfinished(self, world: &World, moment: &Moment, is_retried: bool) -> Result<(), Violation> {
        if moment.check_unfinished(world, COPY_PATH, None)? || !is_retried {
            return Ok(());
        }
        self.make(moment.builder(world).open(PATH)?.barrier([])?)?;
        check_no_litter(world, COPY_PATH, &moment.builder(world).open_read_only(COPY_PATH)?)
    }

    fn check_finished(self, world: &World, moment: &Moment) -> Result<(), Violation> {
        world.clock.set_far_back();
        let db = moment.check(world, COPY_PATH)?;
        check_no_litter(world, COPY_PATH, &db)?;
        let live: usize = moment.model.families.values().map(|family| family.live_items(moment.model.times.now)).sum();
        let live = live + moment.model.prepared.len();
        let stored = db.verify(|_| {})?.entries;
        require(matches!(self, Self::Links) || stored <= live as u64, || {
            format!("a savepoint holds {stored} entries, where {live} are live")
        })
    }
}
