//! `ebb scan`

use std::ffi::OsString;
use std::ops::Bound::{Excluded, Included, Unbounded};

use anyhow::Result;
use clap::Args;

use crate::arguments::{OneFamily, Spelling};
use crate::database::{first_key_after, is_reversed};
use crate::output::Output;

/// Print entries in order, one on a line: the key, a tab and the value, with escapes for what cannot be shown
#[derive(Args)]
pub struct Scan {
    #[command(flatten)]
    target: OneFamily,
    /// Only keys that begin with this
    #[arg(long, allow_negative_numbers = true)]
    prefix: Option<OsString>,
    /// Only this key and those after it
    #[arg(long, value_name = "KEY", allow_negative_numbers = true)]
    from: Option<OsString>,
    /// Only keys before this one
    #[arg(long, value_name = "KEY", allow_negative_numbers = true)]
    to: Option<OsString>,
    /// The same keys, from the last to the first
    #[arg(long)]
    reverse: bool,
    /// Stop after this many entries
    #[arg(long, value_name = "COUNT")]
    limit: Option<u64>,
    /// Leave out the values
    #[arg(long)]
    keys_only: bool,
    #[command(flatten)]
    spelling: Spelling,
}

impl Scan {
    pub fn run(self, out: &mut Output) -> Result<()> {
        let read = |what, key| self.spelling.read_optional(what, key);
        let prefix = read("--prefix", &self.prefix)?.unwrap_or_default();
        let (mut start, mut end) = (read("--from", &self.from)?, read("--to", &self.to)?);

        let family = self.target.open_read_only()?;
        if !prefix.is_empty() && !is_reversed(&family)? {
            end = end.into_iter().chain(first_key_after(&prefix)).min();
            start = start.max(Some(prefix.clone()));
        }
        let mut cursor = family.cursor((start.map_or(Unbounded, Included), end.map_or(Unbounded, Excluded)));
        let mut left = self.limit.unwrap_or(u64::MAX);
        while left > 0 {
            let Some((key, value)) = if self.reverse { cursor.previous() } else { cursor.next() }? else { break };
            if !key.starts_with(&prefix) {
                continue;
            }
            left -= 1;
            out.line(|line| {
                self.spelling.write(line, key);
                if !self.keys_only {
                    line.push(b'\t');
                    self.spelling.write(line, value);
                }
            })?;
        }
        Ok(())
    }
}
