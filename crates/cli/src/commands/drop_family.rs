//! `ebb drop-family`

use std::path::PathBuf;

use anyhow::Result;
use clap::Args;

use crate::arguments::OptionsFile;
use crate::database::write_and_close;

/// Remove a family and all that it holds, even from a disk that is full
#[derive(Args)]
pub struct DropFamily {
    /// The database's directory
    db: PathBuf,
    /// The family
    family: String,
    #[command(flatten)]
    options: OptionsFile,
}

impl DropFamily {
    pub fn run(self) -> Result<()> {
        self.options.change(&self.db, |builder| {
            write_and_close(builder.open(&self.db)?, |db| Ok(db.drop_family(&self.family)?))
        })
    }
}
