//! `ebb checkpoint verify` and `ebb checkpoint gc`

use anyhow::{Result, ensure};
use clap::Args;
use indicatif::HumanBytes;

use super::ExistingStore;
use crate::output::Output;
use crate::progress;
use crate::units::count;

/// Read every file of every checkpoint, and check it against its manifest; on damage, name the object
#[derive(Args)]
pub struct Verify {
    #[command(flatten)]
    source: ExistingStore,
    /// Only this checkpoint [default: all]
    #[arg(long)]
    id: Option<u64>,
}

impl Verify {
    pub fn run(self, out: &mut Output) -> Result<()> {
        let store = self.source.open()?;
        let kept = store.list()?.len() as u64;
        ensure!(kept > 0, "{}: the store holds no checkpoint", store.place().display());
        let bytes = store.verify(self.id, progress::reporter("verifying"))?;
        let checked = self.id.map_or_else(|| count(kept, "checkpoint", "checkpoints"), |id| format!("checkpoint {id}"));
        out.report(format_args!("ok: {} in {checked}", HumanBytes(bytes)));
        Ok(())
    }
}

/// Remove the objects that earlier writers left and no checkpoint needs. This is safe beside a live job
#[derive(Args)]
pub struct Gc {
    #[command(flatten)]
    target: ExistingStore,
}

impl Gc {
    pub fn run(self, out: &mut Output) -> Result<()> {
        let store = self.target.open()?;
        let collected = progress::during("collecting", || store.collect_garbage())?;
        let objects = |objects: usize| count(objects as u64, "object", "objects");
        out.report(format_args!("removed {}", objects(collected.removed)));
        if collected.left_to_the_writer > 0 {
            let left = objects(collected.left_to_the_writer);
            out.report(format_args!("left {left} that the last writer may still need, until the next takeover"));
        }
        Ok(())
    }
}
