//! `ebb checkpoint restore`

use std::ffi::OsString;
use std::ops::Bound::{Excluded, Included, Unbounded};
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use clap::Args;
use ebbdb::checkpoint::Restore as Plan;
use indicatif::HumanBytes;

use super::{ExistingStore, describe, open_existing};
use crate::arguments::{Keys, OptionsFile, Spelling};
use crate::output::{Output, note};
use crate::units::count;
use crate::{job, progress};

/// Make a database of a checkpoint, checking every file. If it is cut short, run it again and it goes on
#[derive(Args)]
pub struct Restore {
    #[command(flatten)]
    source: ExistingStore,
    /// Where to put the database: an empty directory, or one to create
    db: PathBuf,
    /// This checkpoint, in each of the stores [default: the latest complete one]
    #[arg(long)]
    id: Option<u64>,
    /// Replace a database that is there, reusing its files. What it has gained since the checkpoint is lost
    #[arg(long)]
    replace: bool,
    /// Take files from this local database where it has them, instead of fetching them. May be repeated
    #[arg(long, value_name = "DIR")]
    reuse_from: Vec<PathBuf>,
    /// First take the stores over, which fences any job that still writes to them [default: leave them untouched]
    #[arg(long)]
    take_over: bool,
    /// Add the checkpoint of another store, which holds other keys. May be repeated
    #[arg(long, value_name = "STORE")]
    and: Vec<PathBuf>,
    /// Only this key and those after it, in every family
    #[arg(long, value_name = "KEY", allow_negative_numbers = true)]
    from: Option<OsString>,
    /// Only keys before this one, in every family
    #[arg(long, value_name = "KEY", allow_negative_numbers = true)]
    to: Option<OsString>,
    #[command(flatten)]
    spelling: Spelling,
    #[command(flatten)]
    options: OptionsFile,
}

impl Restore {
    pub fn run(self, out: &mut Output) -> Result<()> {
        job::check_outside(&self.db)?;
        let restored =
            self.options.for_new_database()?.restore(&self.db, &self.plan()?, progress::reporter("restoring"))?;
        for manifest in &restored.checkpoints {
            let metadata = describe::metadata_preview(&manifest.metadata);
            let metadata = if metadata.is_empty() { metadata } else { format!(", with the metadata {metadata}") };
            let taken = describe::time(manifest.taken_at());
            out.report(format_args!("restored checkpoint {} of {taken}{metadata}", manifest.id));
        }
        out.report(format_args!(
            "fetched {} and reused {}, in {}",
            HumanBytes(restored.fetched_bytes),
            HumanBytes(restored.reused_bytes),
            count(restored.files as u64, "file", "files"),
        ));
        Ok(())
    }

    fn plan(&self) -> Result<Plan> {
        let mut plan = self.checkpoint_in(&self.source.store)?;
        for address in &self.and {
            plan = plan.and(self.checkpoint_in(address)?);
        }
        for dir in &self.reuse_from {
            // After a failover to another machine it is not there, and the same command must still work.
            if !dir.is_dir() {
                note(format_args!("{}: there is no such directory to reuse files from", dir.display()));
                continue;
            }
            plan = plan.reuse_from(dir);
        }
        let plan = if self.replace { plan.replace() } else { plan };
        let plan = if self.take_over { plan.take_over() } else { plan };
        Ok(plan.range(self.keys()?))
    }

    fn checkpoint_in(&self, address: &Path) -> Result<Plan> {
        let store = open_existing(address)?;
        if self.take_over {
            job::check_store_unowned(&store, "restore a copy without --take-over")?;
        }
        let Some(id) = self.id else { return Ok(Plan::latest(&store)) };
        // A mistyped id must fail before it has fenced anything.
        store.manifest(id)?;
        Ok(Plan::id(&store, id))
    }

    fn keys(&self) -> Result<Keys> {
        let read = |what, key| self.spelling.read_optional(what, key);
        let (from, to) = (read("--from", &self.from)?, read("--to", &self.to)?);
        // An unset variable in a script would otherwise replace a database with an empty one.
        let is_empty = to.as_deref().is_some_and(|to| to <= from.as_deref().unwrap_or_default());
        ensure!(!is_empty, "the range holds no key: --to must be after --from, and not empty");
        Ok((from.map_or(Unbounded, Included), to.map_or(Unbounded, Excluded)))
    }
}
