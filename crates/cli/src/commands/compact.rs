//! `ebb compact`

use anyhow::Result;
use clap::Args;
use ebbdb::DbBuilder;
use indicatif::HumanBytes;

use crate::arguments::{Families, OptionsFile};
use crate::database::{disk_bytes, write_and_close};
use crate::output::Output;
use crate::progress;

/// Merge each family into one sorted run that holds nothing dead
#[derive(Args)]
pub struct Compact {
    #[command(flatten)]
    target: Families,
    #[command(flatten)]
    options: OptionsFile,
}

impl Compact {
    pub fn run(self, out: &mut Output) -> Result<()> {
        self.options.change(&self.target.db, |builder| self.run_with(builder, out))
    }

    fn run_with(&self, builder: DbBuilder, out: &mut Output) -> Result<()> {
        let (before, after) = write_and_close(builder.open(&self.target.db)?, |db| {
            let families = self.target.chosen(db)?;
            // What a crash left in the log counts towards the size before.
            db.flush()?;
            let before = disk_bytes(&families)?;
            families.iter().try_for_each(|family| family.compact_range(.., progress::reporter("compacting")))?;
            Ok((before, disk_bytes(&families)?))
        })?;
        out.report(format_args!("compacted {} to {}", HumanBytes(before), HumanBytes(after)));
        Ok(())
    }
}
