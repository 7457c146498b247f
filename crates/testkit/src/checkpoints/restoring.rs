//! A restore, with a crash at every file operation that changes anything.

use ebbdb::ErrorKind;
use ebbdb::checkpoint::Restore;

use super::moment::{Moment, check_no_litter};
use super::scene::Scene;
use super::{is_local_fault, require};
use crate::history::History;
use crate::runner::PATH;
use crate::simulation::{Camera, Exposure};
use crate::{Crash, Failure, Fault, Survival, Violation, World};

const TRIES: usize = 6;

/// Restores one of the store's checkpoints on `world`, where `old` says what database there is. Gives the history of
/// the new one, unless the store had none to give.
pub(super) fn restore_from_store(
    scene: &Scene,
    world: &World,
    mut old: Option<History>,
) -> Result<Option<History>, Violation> {
    let (store, mut rng) = (scene.remote.store(), scene.rng());
    let before = scene.remote.fork(Crash::Process);
    *scene.ancestor.lock() = Some(before.clone());
    let listed = before.store().list()?;
    let Some(chosen) = listed.get(rng.below(listed.len() + 1)).or(listed.last()) else { return Ok(None) };
    let moment = scene.ledger().moment_of(chosen, &before.store().manifest(chosen.id)?.metadata)?;
    let mut may_replace = old.is_some();
    for _ in 0..TRIES {
        let restore = Restore::id(&store, chosen.id);
        let restore = if may_replace { restore.replace() } else { restore };
        let (camera, store_faults) = (Camera::watch(world, Exposure::OneKind, scene.rng()), scene.store_faults());
        if scene.has_local_faults {
            let fault = Fault::at(world.fs.op_count() + rng.below(80) as u64, Failure::Io);
            world.fs.inject(if rng.one_in(2) { fault } else { fault.after_effect() });
        }
        let run = |restore| moment.builder(world).restore(PATH, &restore, |_| {});
        let restored = if rng.one_in(2) { scene.taking_over(|| run(restore.take_over())).1 } else { run(restore) };
        world.fs.heal();
        scene.say(format_args!("restoring {} gave {:?}", chosen.id, restored.as_ref().err()));

        let again = Restore::id(&before.store(), chosen.id);
        for image in camera.take() {
            scene.count("crashes of restores");
            let old = old.as_ref().map(|old| old.cut(u64::MAX, image.crash));
            let resumed = rng.one_in(3).then_some(&again);
            check_cut_short(&image.world, &moment, old.as_ref(), resumed).map_err(|found| found.during(&image))?;
        }
        let is_retired = scene.listed()?.iter().all(|listed| listed.id != chosen.id);
        match restored {
            Ok(restored) => {
                scene.count(if restored.reused_bytes > 0 { "restores that reused files" } else { "restores afresh" });
                check_restored(world, &moment)?;
                return Ok(Some(moment.history()));
            }
            Err(error) if error.kind() == ErrorKind::NotFound && is_retired => return Ok(None),
            Err(error) if scene.excuses(&error, store_faults) || is_local_fault(world, &error) => {}
            Err(error) => return Err(error.into()),
        }
        may_replace = moment.check_unfinished(world, PATH, old.as_ref())?;
        old = old.filter(History::has_database);
    }
    Ok(None)
}

fn check_cut_short(
    world: &World,
    moment: &Moment,
    old: Option<&History>,
    resumed: Option<&Restore>,
) -> Result<(), Violation> {
    let opens = moment.check_unfinished(world, PATH, old)?;
    let Some(restore) = resumed.cloned() else { return Ok(()) };
    let files = world.fs.files();
    let restore = if opens || old.is_some() && !files.iter().any(|file| file.ends_with("RESTORING")) {
        restore.replace()
    } else {
        restore
    };
    let restored = moment.builder(world).restore(PATH, &restore, |_| {})?;
    let present = restored.checkpoints[0].files.iter().filter(|file| files.iter().any(|at| at.ends_with(file.name())));
    let present_bytes: u64 = present.map(|file| file.size).sum();
    require(restored.reused_bytes == present_bytes, || {
        format!("a restore went on from {} of the {present_bytes} bytes that it had", restored.reused_bytes)
    })?;
    check_restored(world, moment)
}

/// A restore is durable when it returns.
pub(super) fn check_restored(world: &World, moment: &Moment) -> Result<(), Violation> {
    let image = world.fork(Crash::PowerCut(Survival::Nothing));
    image.clock.set_far_back();
    check_no_litter(&image, PATH, &moment.check(&image, PATH)?)
}
