//! Keeps commands from changing what belongs to a job with keyed state.
//!
//! Such a job rebuilds its database from its latest checkpoint at each start, and can resume only from a checkpoint that
//! it took itself.

use std::path::{self, Path, PathBuf};

use anyhow::{Result, bail};
use ebbdb::checkpoint::CheckpointStore;
use ebbdb_state::directory::{CHECKPOINTS, DATABASE, LOCK, is_backends_checkpoint};

/// Refuses a path that is a job's directory, or is in its database or its store.
pub fn check_outside(path: &Path) -> Result<()> {
    // A job's database may be a link to another disk, and a link elsewhere may lead into a job.
    for spelling in path::absolute(path).into_iter().chain(resolved(path)) {
        let Some(job) = spelling.ancestors().find(|dir| dir.join(LOCK).is_file()) else { continue };
        let within = spelling.strip_prefix(job)?;
        if within.components().any(|part| part == path::Component::ParentDir) {
            continue;
        }
        if within == Path::new(DATABASE) {
            bail!(
                "{}: nothing was changed: a job with keyed state rebuilds this database from its own checkpoints at \
                 each start. Change entries or a TTL in the job, and drop a state with its `remove_state`. To repair or \
                 restore it, start the job. For a copy to work on, run `ebb checkpoint restore` on the job's store",
                path.display()
            );
        }
        if within.as_os_str().is_empty() || within.starts_with(DATABASE) || within.starts_with(CHECKPOINTS) {
            bail!(
                "{}: nothing was changed: this belongs to a job with keyed state; choose a place outside {}",
                path.display(),
                job.display()
            );
        }
    }
    Ok(())
}

/// Where `path` leads, though its last parts may not exist yet.
fn resolved(path: &Path) -> Option<PathBuf> {
    let path = path::absolute(path).ok()?;
    path.ancestors().find_map(|start| Some(start.canonicalize().ok()?.join(path.strip_prefix(start).ok()?)))
}

/// Refuses a store that holds a job's checkpoints, wherever it is, and gives `remedy`.
pub fn check_store_unowned(store: &CheckpointStore, remedy: &str) -> Result<()> {
    // A damaged checkpoint must not keep a plain database from storing a new one.
    let mut manifests = store.list()?.into_iter().rev().filter_map(|listed| store.manifest(listed.id).ok());
    if manifests.any(|manifest| is_backends_checkpoint(&manifest.metadata)) {
        bail!(
            "{}: nothing was changed: only the job with keyed state that took these checkpoints may write here; {remedy}",
            store.place().display()
        );
    }
    Ok(())
}
