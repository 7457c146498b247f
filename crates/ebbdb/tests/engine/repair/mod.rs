//! Repair: what it saves, that it owns up to all that it does not, and that it is safe to run.

mod history;
mod manifest;
mod safety;
mod salvage;

use std::path::{Path, PathBuf};

use ebbdb::{Db, Repaired, Result};
use ebbdb_testkit::{Crash, World};

use self::history::builder;
use crate::support::DIR;

const TARGET: &str = "/saved";

fn in_source(name: &str) -> PathBuf {
    Path::new(DIR).join(name)
}

fn source_files(world: &World) -> Vec<(PathBuf, Vec<u8>)> {
    let paths = world.fs.files().into_iter().filter(|path| path.starts_with(DIR));
    paths.map(|path| (path.clone(), world.fs.read(path).unwrap())).collect()
}

/// Repairs, cuts the power, and opens the result. The source must be unchanged, and the result sound.
fn repaired(world: &World) -> Result<(Repaired, Db)> {
    let before = source_files(world);
    let mut last = None;
    let report = builder(world).repair(DIR, TARGET, |progress| last = Some(progress))?;
    assert!(last.is_none_or(|last| last.done_bytes == last.total_bytes), "{last:?}");
    assert!(source_files(world) == before, "the source has changed");
    let db = builder(&world.fork(Crash::PowerCut(ebbdb_testkit::Survival::Nothing))).open(TARGET)?;
    db.verify(|_| {})?;
    Ok((report, db))
}
