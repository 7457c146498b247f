//! `ebb repair`

use std::fmt;
use std::path::PathBuf;

use anyhow::{Result, ensure};
use clap::Args;
use ebbdb::TornTail;

use crate::output::Output;
use crate::units::count;
use crate::{database, job, progress};

/// Save what can be read of a damaged database as a new one, and list what was lost
#[derive(Args)]
pub struct Repair {
    /// The damaged database's directory, which is never changed
    source: PathBuf,
    /// Where to write the new database: an empty directory, or one to create
    target: PathBuf,
    /// Take the database to run on event time, if neither a manifest nor a table is left to say
    #[arg(long)]
    event_time: bool,
}

/// The repair made a database, which may differ from the source.
#[derive(Debug)]
pub struct Lossy;

impl fmt::Display for Lossy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(
            "the new database is ready, but something was lost or guessed: read the report before relying on it",
        )
    }
}

impl Repair {
    pub fn run(self, out: &mut Output) -> Result<()> {
        job::check_outside(&self.source).and(job::check_outside(&self.target))?;
        let builder = if self.event_time { database::builder().event_time() } else { database::builder() };
        let report = builder.repair(&self.source, &self.target, progress::reporter("repairing"))?;
        report.damage.iter().for_each(|damage| out.report(format_args!("damage: {damage}")));
        report.guesses.iter().for_each(|guess| out.report(format_args!("guess: {guess}")));
        for TornTail { path, offset, bytes } in &report.torn_tails {
            out.report(format_args!(
                "left out: {bytes} bytes of an unfinished write, {} at offset {offset}",
                path.display()
            ));
        }
        report
            .unused_files
            .iter()
            .for_each(|path| out.report(format_args!("left out: {}, not in use", path.display())));
        out.report(format_args!(
            "saved {} from tables and {} from logs, in {}, to {}",
            count(report.entries, "version", "versions"),
            count(report.commits, "commit", "commits"),
            count(report.families.len() as u64, "family", "families"),
            self.target.display(),
        ));
        ensure!(report.is_lossless(), Lossy);
        Ok(())
    }
}
