//! `ebb delete`

use std::ffi::OsString;

use anyhow::Result;
use clap::Args;

use crate::arguments::{OneFamily, OptionsFile, Spelling};
use crate::database::write_and_close;

/// Remove a key, if it is there
#[derive(Args)]
pub struct Delete {
    #[command(flatten)]
    target: OneFamily,
    /// The key
    #[arg(allow_hyphen_values = true)]
    key: OsString,
    #[command(flatten)]
    spelling: Spelling,
    #[command(flatten)]
    options: OptionsFile,
}

impl Delete {
    pub fn run(self) -> Result<()> {
        let key = self.spelling.read("key", &self.key)?;
        let db = self.options.builder(&self.target.db)?.open(&self.target.db)?;
        write_and_close(db, |db| Ok(db.existing_family(&self.target.family)?.delete(key)?))
    }
}
