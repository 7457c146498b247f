//! `ebb checkpoint`

mod copy;
mod create;
mod describe;
mod inspect;
mod restore;
mod upkeep;

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use clap::{Args, Subcommand};
use ebbdb::checkpoint::CheckpointStore;

use crate::output::Output;

/// Take, restore, inspect and tidy checkpoints
#[derive(Subcommand)]
pub enum Checkpoint {
    Create(create::Create),
    Restore(restore::Restore),
    List(inspect::List),
    Show(inspect::Show),
    Verify(upkeep::Verify),
    Gc(upkeep::Gc),
    /// Make a directory of hard links that opens as a database; across devices, of copies
    Local(copy::Target),
    /// Write a compacted copy that shares no file with the database, and holds nothing deleted or expired
    Savepoint(copy::Target),
}

impl Checkpoint {
    pub fn run(self, out: &mut Output) -> Result<()> {
        match self {
            Self::Create(create) => create.run(out),
            Self::Restore(restore) => restore.run(out),
            Self::List(list) => list.run(out),
            Self::Show(show) => show.run(out),
            Self::Verify(verify) => verify.run(out),
            Self::Gc(gc) => gc.run(out),
            Self::Local(target) => target.link(out),
            Self::Savepoint(target) => target.compact(out),
        }
    }
}

/// A store that has been written to.
#[derive(Args)]
struct ExistingStore {
    /// The store: a directory, or an address such as s3://bucket/prefix
    store: PathBuf,
}

impl ExistingStore {
    fn open(&self) -> Result<CheckpointStore> {
        open_existing(&self.store)
    }
}

/// To the library, a mistyped address is a store that is still empty.
pub fn open_existing(address: &Path) -> Result<CheckpointStore> {
    let store = CheckpointStore::open(address)?;
    ensure!(store.exists()?, "{}: there is no checkpoint store here", store.place().display());
    Ok(store)
}
