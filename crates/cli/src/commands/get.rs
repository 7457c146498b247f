//! `ebb get`

use std::ffi::OsString;
use std::fmt;
use std::io::{self, IsTerminal};

use anyhow::{Context, Result};
use clap::Args;

use crate::arguments::{OneFamily, Spelling};
use crate::format::text;
use crate::output::Output;

/// Print the value of a key and a newline; on a terminal, with escapes for what cannot be shown
#[derive(Args)]
pub struct Get {
    #[command(flatten)]
    target: OneFamily,
    /// The key. One that begins with a dash, and is no number, goes after `--`
    #[arg(allow_negative_numbers = true)]
    key: OsString,
    #[command(flatten)]
    spelling: Spelling,
    /// Print exactly the value's bytes, with no newline, even with --hex
    #[arg(long)]
    raw: bool,
}

/// An answer more than a failure, so it has its own exit code.
#[derive(Debug)]
pub struct NoSuchKey {
    family: String,
}

impl fmt::Display for NoSuchKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "no such key in the family {:?}", self.family)
    }
}

impl Get {
    pub fn run(self, out: &mut Output) -> Result<()> {
        let key = self.spelling.read("key", &self.key)?;
        let value = self.target.open_read_only()?.get(key)?.context(NoSuchKey { family: self.target.family })?;
        if self.raw {
            out.bytes(&value);
            Ok(())
        } else if self.spelling.hex {
            out.line(|line| self.spelling.write(line, &value))
        } else if io::stdout().is_terminal() {
            value.split(|&byte| byte == b'\n').try_for_each(|part| out.line(|line| text::write_escaped(line, part)))
        } else {
            out.line(|line| line.extend_from_slice(&value))
        }
    }
}
