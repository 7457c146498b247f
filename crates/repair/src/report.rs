//! What a repair tells its caller.

use std::fmt;
use std::ops::{Bound, Range};
use std::path::PathBuf;
use std::time::Duration;

use ebbdb_base::{Bytes, Edge, Span};
use ebbdb_wal::TornTail;

/// Messages show this much of a key.
const KEY_BYTES_SHOWN: usize = 64;

/// What a repair saved, lost and had to guess.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Repaired {
    /// The families of the new database, in the order of their creation.
    pub families: Vec<String>,
    /// The versions saved from tables, live or not.
    pub entries: u64,
    /// The commits saved from logs.
    pub commits: u64,
    /// Every damaged or missing part of a file.
    pub damage: Vec<Damage>,
    /// What the files did not settle.
    pub guesses: Vec<Guess>,
    /// The ends of logs that are not whole and are not known to have been synced, as a crash leaves them.
    pub torn_tails: Vec<TornTail>,
    /// Tables and logs that were left out, as leftovers of a crash or another database's.
    pub unused_files: Vec<PathBuf>,
}

impl Repaired {
    /// Whether nothing was lost and nothing guessed, so that the new database holds just what the old one did.
    pub fn is_lossless(&self) -> bool {
        self.guesses.is_empty() && self.damage.iter().all(|damage| damage.loss == Loss::Nothing)
    }
}

/// A damaged or missing part of a file, and what it cost.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Damage {
    /// The file.
    pub path: PathBuf,
    /// The offsets that could not be read, or `None` if the file is missing.
    pub bytes: Option<Range<u64>>,
    /// What was there.
    pub loss: Loss,
}

/// What was in damaged bytes.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Loss {
    /// Nothing that could not be rebuilt.
    Nothing,
    /// Versions of keys. Any key in the range may be missing, or may lack merge operands.
    Keys {
        /// Their family.
        family: String,
        /// Where they were.
        range: KeyBounds,
        /// Whether older data lies under them, so that an old value or a deleted key may show in their place.
        may_uncover_older: bool,
    },
    /// A table's range deletes, if it had any. Keys that they deleted may be back.
    RangeDeletes {
        /// Their family.
        family: String,
        /// Where they could have been.
        range: KeyBounds,
    },
    /// Logged commits, to any keys of any families, which show what they held before. Later commits are kept.
    Commits {
        /// The sequence number of the last write saved before them.
        after: u64,
        /// That of the first write saved after them, if there is one.
        before: Option<u64>,
    },
    /// Some or all of the manifest's record of the families and their tables.
    Catalog,
}

/// A range of keys, in their family's order.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct KeyBounds {
    /// Where it starts.
    pub start: Bound<Bytes>,
    /// Where it ends.
    pub end: Bound<Bytes>,
}

/// Something that a repair decided without proof.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Guess {
    /// The manifest is damaged, missing or out of date, so the tables' own records decided which of them count and in
    /// what order. A missing file goes unnoticed, and one that outlived its use may bring back an old value, a deleted
    /// key, a merge operand or a dropped family. A table that a restore clipped to a range counts whole.
    Shape,
    /// Tables disagree on which id a family has, as they can after a rescaling restore. They went to their families by
    /// name, but the logs have only ids, so logged writes may be in the wrong family.
    FamilyIds,
    /// A family's options are the last known ones. Under a TTL that was since raised, entries expire early.
    Options {
        /// The family.
        family: String,
        /// The TTL that it was given.
        ttl: Option<Duration>,
    },
    /// Nothing names a family that a log writes to. It got a made-up name, and default options.
    Family {
        /// The name.
        family: String,
    },
    /// Nothing says which family a table is of. Its entries went to a family of their own.
    Stray {
        /// The table.
        path: PathBuf,
        /// The family's made-up name.
        family: String,
    },
    /// A bulk load counts as finished, and as committed when it began.
    Load {
        /// One of its tables.
        path: PathBuf,
    },
    /// Nothing says where the database's time comes from, so the builder's choice was taken.
    TimeSource,
}

impl From<Span> for KeyBounds {
    fn from(span: Span) -> Self {
        let start = match span.start {
            Edge::Before(key) => Bound::Included(key),
            Edge::After(key) => Bound::Excluded(key),
            Edge::Min | Edge::Max => Bound::Unbounded,
        };
        let end = match span.end {
            Edge::Before(key) => Bound::Excluded(key),
            Edge::After(key) => Bound::Included(key),
            Edge::Min | Edge::Max => Bound::Unbounded,
        };
        Self { start, end }
    }
}

impl fmt::Display for KeyBounds {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let side = |bound: &Bound<Bytes>, [included, excluded, unbounded]: [&str; 3]| {
            let (word, key) = match bound {
                Bound::Included(key) => (included, key),
                Bound::Excluded(key) => (excluded, key),
                Bound::Unbounded => return unbounded.to_owned(),
            };
            let more = if key.len() > KEY_BYTES_SHOWN { "..." } else { "" };
            format!("{word} \"{}\"{more}", key[..key.len().min(KEY_BYTES_SHOWN)].escape_ascii())
        };
        let start = side(&self.start, ["from", "after", "from the start"]);
        write!(f, "{start} {}", side(&self.end, ["through", "and before", "to the end"]))
    }
}

impl fmt::Display for Damage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { path, bytes, loss } = self;
        match bytes {
            None => write!(f, "{} is missing: {loss}", path.display()),
            Some(bytes) if bytes.is_empty() => write!(f, "{} ends at offset {}: {loss}", path.display(), bytes.start),
            Some(bytes) => write!(f, "{} is damaged at offsets {bytes:?}: {loss}", path.display()),
        }
    }
}

impl fmt::Display for Loss {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Nothing => write!(f, "lost nothing"),
            Self::Keys { family, range, may_uncover_older } => {
                let risk = if *may_uncover_older { "; older values and deleted keys may show there" } else { "" };
                write!(f, "lost keys of {family:?} {range}{risk}")
            }
            Self::RangeDeletes { family, range } => {
                write!(f, "lost any range deletes of {family:?} {range}; deleted keys may show there")
            }
            Self::Commits { after, before } => {
                let before = before.map(|before| format!(" and before write {before}")).unwrap_or_default();
                write!(f, "lost the commits after write {after}{before}; their keys show what they held before")
            }
            Self::Catalog => write!(f, "lost the record of families and tables"),
        }
    }
}

impl fmt::Display for Guess {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Shape => write!(
                f,
                "the tables' own records decided which count and in what order: a missing file goes unnoticed, and a \
                 leftover one may bring back old values, deleted keys, merge operands or a dropped family; a table \
                 that a restore clipped to a range counts whole"
            ),
            Self::FamilyIds => {
                write!(f, "tables disagree on the families' ids, so logged writes may be in the wrong one")
            }
            Self::Options { family, ttl: None } => write!(f, "{family:?} has its last known options, with no TTL"),
            Self::Options { family, ttl: Some(ttl) } => {
                write!(f, "{family:?} has its last known options, with a TTL of {ttl:?}")
            }
            Self::Family { family } => {
                write!(f, "a family known only from the logs is now {family:?}, with default options")
            }
            Self::Stray { path, family } => {
                write!(f, "{} is of no known family; its entries are in {family:?}", path.display())
            }
            Self::Load { path } => {
                write!(f, "{} is of a bulk load, which counts as committed when it began", path.display())
            }
            Self::TimeSource => write!(f, "nothing says whether the database ran on event time"),
        }
    }
}
