//! `ebb checkpoint local` and `ebb checkpoint savepoint`

use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use ebbdb::Db;
use indicatif::HumanBytes;

use crate::arguments::OptionsFile;
use crate::database::{self, disk_bytes, write_and_close};
use crate::output::Output;
use crate::{job, progress};

/// A database, and where its copy goes.
#[derive(Args)]
pub struct Target {
    /// The database's directory
    db: PathBuf,
    /// Where to put the copy: an empty directory, or one to create
    dir: PathBuf,
    #[command(flatten)]
    options: OptionsFile,
}

impl Target {
    pub fn link(self, out: &mut Output) -> Result<()> {
        self.copy("local checkpoint", out, |db| db.checkpoint_to(&self.dir))
    }

    pub fn compact(self, out: &mut Output) -> Result<()> {
        self.copy("savepoint", out, |db| db.savepoint_to(&self.dir, progress::reporter("writing")))
    }

    fn copy(&self, kind: &str, out: &mut Output, write: impl FnOnce(&Db) -> ebbdb::Result<()>) -> Result<()> {
        let bytes = self.options.change(&self.db, |builder| {
            job::check_outside(&self.dir)?;
            write_and_close(builder.open(&self.db)?, |db| Ok(write(db)?))?;
            disk_bytes(&database::builder().open_read_only(&self.dir)?.families())
        })?;
        out.report(format_args!("made a {kind} of {}", HumanBytes(bytes)));
        Ok(())
    }
}
