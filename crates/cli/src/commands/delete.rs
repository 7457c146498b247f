//! `ebb delete`

use std::ffi::OsString;

use anyhow::Result;
use clap::Args;
use ebbdb::Db;

use crate::arguments::{OneFamily, Spelling};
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
}

impl Delete {
    pub fn run(self) -> Result<()> {
        let key = self.spelling.read("key", &self.key)?;
        let db = Db::builder().open(&self.target.db)?;
        write_and_close(db, |db| Ok(db.existing_family(&self.target.family)?.delete(key)?))
    }
}
