//! `ebb scan`

use std::ffi::OsString;

use anyhow::Result;
use clap::Args;

use crate::arguments::{OneFamily, Spelling};
use crate::output::Output;

/// Print entries in order, one on a line: the key, a tab and the value, with escapes for what cannot be shown
#[derive(Args)]
pub struct Scan {
    #[command(flatten)]
    target: OneFamily,
    /// Only keys that begin with this
    #[arg(long, allow_hyphen_values = true)]
    prefix: Option<OsString>,
    /// Only this key and those after it
    #[arg(long, value_name = "KEY", allow_hyphen_values = true)]
    from: Option<OsString>,
    /// Only keys before this one
    #[arg(long, value_name = "KEY", allow_hyphen_values = true)]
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
        let read = |what, key: &Option<OsString>| key.as_ref().map(|key| self.spelling.read(what, key)).transpose();
        let prefix = read("--prefix", &self.prefix)?.unwrap_or_default();
        // Bytes compare as the family's keys do: a database with a comparator of its own does not open here.
        let end = read("--to", &self.to)?.into_iter().chain(first_key_after(&prefix)).min();
        let start = read("--from", &self.from)?.unwrap_or_default().max(prefix);

        let family = self.target.open_read_only()?;
        let mut cursor = match &end {
            Some(end) => family.cursor(&start..end),
            None => family.cursor(&start..),
        };
        for _ in 0..self.limit.unwrap_or(u64::MAX) {
            let Some((key, value)) = if self.reverse { cursor.previous() } else { cursor.next() }? else { break };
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

/// The least key that follows all those that begin with `prefix`, if there is one.
fn first_key_after(prefix: &[u8]) -> Option<Vec<u8>> {
    let last = prefix.iter().rposition(|&byte| byte != u8::MAX)?;
    Some([&prefix[..last], &[prefix[last] + 1]].concat())
}
