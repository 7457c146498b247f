//! How bytes and entries are written as text, and read back.

pub mod hex;
pub mod jsonl;
pub mod ldb;
mod options;
pub mod text;
mod time;

use std::borrow::Cow;

use anyhow::Result;
use clap::ValueEnum;
use ebbdb::{Stamp, Timestamp};

pub use self::options::Options;

/// A format of `load` and `dump`.
#[derive(Clone, Copy, Default, PartialEq, Eq, ValueEnum)]
pub enum Format {
    /// JSON Lines: {"key": …, "value": …}
    #[default]
    Jsonl,
    /// RocksDB's `ldb dump --hex`: 0xKEY ==> 0xVALUE
    Ldb,
}

impl Format {
    /// What a line says, if anything.
    #[inline]
    pub fn parse(self, line: &[u8]) -> Result<Option<Record<'_>>> {
        // Files that were joined have byte-order marks in the middle too.
        let line = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line).trim_ascii_end();
        match self {
            _ if line.is_empty() => Ok(None),
            Self::Jsonl => jsonl::parse(line).map(Some),
            Self::Ldb => Ok(ldb::parse(line.trim_ascii_start())?.map(Record::Entry)),
        }
    }
}

/// One line of a dump.
pub enum Record<'a> {
    Entry(Entry<'a>),
    /// Creates a family with these options, unless it exists.
    Family {
        name: Option<Cow<'a, str>>,
        options: Options,
    },
    /// The database runs on event time, which has come this far.
    EventTime(Timestamp),
}

#[derive(Debug, PartialEq, Eq)]
pub struct Entry<'a> {
    /// `None` leaves it to the command line.
    pub family: Option<Cow<'a, str>>,
    pub key: Cow<'a, [u8]>,
    pub value: Cow<'a, [u8]>,
    pub stamp: Stamp,
}
