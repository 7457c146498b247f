//! `ebb checkpoint list` and `ebb checkpoint show`

use std::io::{self, IsTerminal};

use anyhow::{Context, Result};
use clap::Args;
use ebbdb::ErrorKind;
use indicatif::HumanBytes;

use super::{ExistingStore, describe};
use crate::format::text;
use crate::output::{Output, note};
use crate::units::elapsed;

/// List the checkpoints that a store keeps, oldest first, with what each cost
#[derive(Args)]
pub struct List {
    #[command(flatten)]
    source: ExistingStore,
    /// Print a line of JSON for each
    #[arg(long)]
    json: bool,
}

impl List {
    pub fn run(self, out: &mut Output) -> Result<()> {
        let store = self.source.open()?;
        if !self.json {
            out.report(row(["id", "state", "taken", "new", "full", "files", "pause", "upload", "metadata"]));
        }
        let mut damage = None;
        for listed in store.list()? {
            let manifest = match store.manifest(listed.id) {
                // A live job has retired it since.
                Err(error) if error.kind() == ErrorKind::NotFound => continue,
                // The others are what the user needs most now.
                Err(error) if error.kind() == ErrorKind::Corruption => {
                    let error = anyhow::Error::new(error).context(format!("checkpoint {} is damaged", listed.id));
                    damage.replace(error).inspect(|earlier| note(format_args!("{earlier:#}")));
                    continue;
                }
                manifest => manifest?,
            };
            let figures = manifest.figures();
            out.report(if self.json {
                text::json_without_controls(&describe::json(&manifest, listed.is_complete))
            } else {
                row([
                    &manifest.id.to_string(),
                    describe::state(listed.is_complete),
                    &describe::time(manifest.taken_at()),
                    &HumanBytes(figures.new_bytes).to_string(),
                    &HumanBytes(figures.full_bytes).to_string(),
                    &figures.files.to_string(),
                    &elapsed(figures.pause),
                    &elapsed(figures.upload_time),
                    &describe::metadata_preview(&manifest.metadata),
                ])
            });
        }
        damage.map_or(Ok(()), Err)
    }
}

fn row([id, state, taken, new, full, files, pause, upload, metadata]: [&str; 9]) -> String {
    let row = format!("{id:>6}  {state:<8}  {taken:<20} {new:>11} {full:>11} {files:>6} {pause:>8} {upload:>8}");
    if metadata.is_empty() { row } else { format!("{row}  {metadata}") }
}

/// Show one checkpoint: its figures, its metadata, its families and its files
#[derive(Args)]
pub struct Show {
    #[command(flatten)]
    source: ExistingStore,
    /// This checkpoint [default: the latest complete one]
    #[arg(long)]
    id: Option<u64>,
    /// Print its figures and its whole manifest as JSON
    #[arg(long)]
    json: bool,
    /// Print only its metadata: exactly its bytes, or on a terminal with escapes
    #[arg(long, conflicts_with = "json")]
    metadata: bool,
}

impl Show {
    pub fn run(self, out: &mut Output) -> Result<()> {
        let store = self.source.open()?;
        let none = || format!("{}: there is no complete checkpoint here", store.place().display());
        let manifest = match self.id {
            Some(id) => store.manifest(id)?,
            None => store.latest()?.with_context(none)?,
        };
        let is_complete = !store.list()?.iter().any(|listed| listed.id == manifest.id && !listed.is_complete);
        if self.json {
            let mut json = describe::json(&manifest, is_complete);
            json["manifest"] = serde_json::from_slice(&manifest.to_json())?;
            out.report(text::json_without_controls(&json));
        } else if self.metadata && io::stdout().is_terminal() {
            out.report(text::escaped(&manifest.metadata));
        } else if self.metadata {
            out.bytes(&manifest.metadata);
        } else {
            describe::in_full(&manifest, is_complete, out);
        }
        Ok(())
    }
}
