//! `ebb put`

use std::ffi::OsString;
use std::io::{self, Read};

use anyhow::{Context, Result};
use clap::Args;
use ebbdb::{FamilyOptions, VALUE_BYTES_MAX};

use crate::arguments::{Expiry, OneFamily, OptionsFile, Spelling};
use crate::database::{check_fits, family_to_write, write_and_close};

/// Set the value of a key, creating the database and the family if need be
#[derive(Args)]
pub struct Put {
    #[command(flatten)]
    target: OneFamily,
    /// The key. A key or a value that begins with a dash, and is no number, goes after `--`
    #[arg(allow_negative_numbers = true)]
    key: OsString,
    /// The value, or - for all of standard input
    #[arg(allow_negative_numbers = true)]
    value: OsString,
    #[command(flatten)]
    spelling: Spelling,
    #[command(flatten)]
    expiry: Expiry,
    #[command(flatten)]
    options: OptionsFile,
}

impl Put {
    pub fn run(self) -> Result<()> {
        let (key, value) = (self.spelling.read("key", &self.key)?, self.read_value()?);
        check_fits(&key, &value)?;
        self.options.change(&self.target.db, |builder| {
            write_and_close(builder.open_or_create(&self.target.db)?, |db| {
                let family = family_to_write(db, &self.target.family, FamilyOptions::default(), self.expiry.ttl)?;
                Ok(match self.expiry.lifetime {
                    Some(lifetime) => family.put_for(key, value, lifetime),
                    None => family.put(key, value),
                }?)
            })
        })
    }

    fn read_value(&self) -> Result<Vec<u8>> {
        if self.value != "-" {
            return self.spelling.read("value", &self.value);
        }
        // Past the longest value and a line ending, so that endless input is refused and none is cut short.
        let limit = (VALUE_BYTES_MAX as u64 + 4) * if self.spelling.hex { 2 } else { 1 };
        let mut value = Vec::new();
        io::stdin().take(limit).read_to_end(&mut value).context("cannot read standard input")?;
        self.spelling.decode("value", value)
    }
}
