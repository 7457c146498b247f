//! `ebb checkpoint create`

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Read};
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use clap::Args;
use ebbdb::DbBuilder;
use ebbdb::checkpoint::{CheckpointStore, CheckpointerOptions, METADATA_BYTES_MAX};
use indicatif::HumanBytes;

use super::open_existing;
use crate::arguments::OptionsFile;
use crate::database::write_and_close;
use crate::output::Output;
use crate::units::{count, elapsed};
use crate::{job, progress};

/// Store a checkpoint, uploading only what is new. This takes the store over, and fences any job that writes to it
///
/// A live job that checkpoints into the same store fails from then on, until it takes the store back. Give each
/// database a store of its own. The database is opened for writing, so no job may have it open.
#[derive(Args)]
pub struct Create {
    /// The database's directory
    db: PathBuf,
    /// The store, which is created if need be: a directory, or an address such as s3://bucket/prefix
    store: PathBuf,
    /// Keep this many checkpoints, and remove the older ones [default: 3, or as many as the store has if that is more]
    #[arg(long, value_name = "COUNT")]
    retain: Option<NonZeroUsize>,
    /// Text to keep with the checkpoint, such as the source's offsets
    #[arg(long, value_name = "TEXT", allow_negative_numbers = true)]
    metadata: Option<OsString>,
    /// Take the metadata from a file of up to 16 MiB, or with - from standard input
    #[arg(long, value_name = "FILE", conflicts_with = "metadata")]
    metadata_file: Option<PathBuf>,
    /// A store that the database was restored from, whose files then need no upload. May be repeated
    #[arg(long, value_name = "STORE")]
    inherit_from: Vec<PathBuf>,
    #[command(flatten)]
    options: OptionsFile,
}

impl Create {
    pub fn run(self, out: &mut Output) -> Result<()> {
        self.options.change(&self.db, |builder| self.run_with(builder, out))
    }

    fn run_with(&self, builder: DbBuilder, out: &mut Output) -> Result<()> {
        // Whatever can be refused is refused before the takeover, which fences a job for good.
        let metadata = match (&self.metadata_file, self.metadata.clone()) {
            (Some(path), _) => read_metadata(path)?,
            (None, text) => text.unwrap_or_default().into_encoded_bytes(),
        };
        job::check_outside(&self.store)?;
        let store = CheckpointStore::open(&self.store)?;
        let is_database = self.store.join("CURRENT").is_file();
        ensure!(!is_database, "{}: this is a database, not a checkpoint store", self.store.display());
        job::check_store_unowned(&store, "give this database a store of its own")?;
        let mut options = CheckpointerOptions::default();
        for ancestor in &self.inherit_from {
            options = options.inherit_from(&open_existing(ancestor)?);
        }
        let before = store.list()?;
        // One run without the option must not undo an earlier run's longer history.
        let kept = before.iter().filter(|listed| listed.is_complete).count();
        let retain = self.retain.map_or(kept.max(CheckpointerOptions::RETAINED_BY_DEFAULT), NonZeroUsize::get);

        write_and_close(builder.open(&self.db)?, |db| {
            let checkpointer = db.checkpointer(&store, options.retain(retain))?;
            let manifest = checkpointer.begin(metadata)?.wait_reporting(progress::reporter("uploading"))?;
            let figures = manifest.figures();
            out.report(format_args!(
                "checkpoint {}: uploaded {} of {} ({} of {}) in {}, after a pause of {}",
                manifest.id,
                HumanBytes(figures.new_bytes),
                HumanBytes(figures.full_bytes),
                figures.new_files,
                count(figures.files as u64, "file", "files"),
                elapsed(figures.upload_time),
                elapsed(figures.pause),
            ));
            Ok(checkpointer.close()?)
        })?;
        let after = store.list()?;
        for retired in before.iter().filter(|old| after.iter().all(|listed| listed.id != old.id)) {
            out.report(format_args!("retired checkpoint {}", retired.id));
        }
        Ok(())
    }
}

fn read_metadata(path: &Path) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    let mut read = || {
        let source: Box<dyn Read> = if path == "-" { Box::new(io::stdin()) } else { Box::new(File::open(path)?) };
        source.take(METADATA_BYTES_MAX as u64 + 1).read_to_end(&mut bytes)
    };
    read().with_context(|| format!("cannot read the metadata in {}", path.display()))?;
    ensure!(bytes.len() <= METADATA_BYTES_MAX, "the metadata is over the limit of {} MiB", METADATA_BYTES_MAX >> 20);
    Ok(bytes)
}
