//! One version of a key, and the limits on its size.

use crate::{Error, Result, SeqNo, Timestamp};

/// The longest key: 8 MiB.
pub const KEY_BYTES_MAX: usize = 8 << 20;
/// The longest value or merge operand: 1 GiB.
pub const VALUE_BYTES_MAX: usize = 1 << 30;
/// The most bytes in one batch: 3 GiB.
pub const BATCH_BYTES_MAX: usize = 3 << 30;
/// The most writes in one batch.
pub const BATCH_WRITES_MAX: usize = 50_000_000;

/// Refuses a key or a value that is over its limit.
#[inline]
pub fn check_sizes(key: &[u8], value: &[u8]) -> Result<()> {
    if key.len() > KEY_BYTES_MAX {
        return Err(Error::invalid(format!("a key of {} bytes is over the limit of 8 MiB", key.len())));
    }
    if value.len() > VALUE_BYTES_MAX {
        return Err(Error::invalid(format!("a value of {} bytes is over the limit of 1 GiB", value.len())));
    }
    Ok(())
}

/// What a version does to its key.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// Sets the value.
    Put = 0,
    /// Removes the value.
    Delete = 1,
    /// Adds an operand for the family's merge operator.
    Merge = 2,
}

/// The time that an entry carries, which decides when it expires.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Stamp {
    /// No time: the entry was written while its family had no TTL.
    #[default]
    Timeless,
    /// When it was written. The family's TTL runs from then.
    Written(Timestamp),
    /// Its own deadline, which replaces the family's TTL.
    Deadline(Timestamp),
}

impl Stamp {
    /// The same kind of stamp, with its time changed.
    #[doc(hidden)]
    #[inline]
    #[must_use]
    pub fn map_time(self, change: impl FnOnce(Timestamp) -> Timestamp) -> Self {
        match self {
            Self::Timeless => self,
            Self::Written(time) => Self::Written(change(time)),
            Self::Deadline(time) => Self::Deadline(change(time)),
        }
    }

    /// The time, of either kind.
    #[inline]
    pub fn time(self) -> Option<Timestamp> {
        match self {
            Self::Timeless => None,
            Self::Written(time) | Self::Deadline(time) => Some(time),
        }
    }
}

/// One version of a key.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct InternalEntry<'a> {
    /// When in the database's history it was written.
    pub seq: SeqNo,
    /// What it does.
    pub kind: Kind,
    /// When it expires.
    pub stamp: Stamp,
    /// The value or operand; empty for a delete.
    pub value: &'a [u8],
}

impl<'a> InternalEntry<'a> {
    /// The bits of a tag that are set if the version has a time.
    pub const TAG_TIMED: u8 = 0b1100;

    /// A tombstone.
    #[inline]
    pub fn delete(seq: SeqNo) -> Self {
        Self { seq, kind: Kind::Delete, stamp: Stamp::Timeless, value: &[] }
    }

    /// The kind and the sort of stamp in four bits, as memtables, logs and tables store them.
    #[inline]
    pub fn tag(&self) -> u8 {
        let stamp = match self.stamp {
            Stamp::Timeless => 0,
            Stamp::Written(_) => 1,
            Stamp::Deadline(_) => 2,
        };
        self.kind as u8 | stamp << 2
    }

    /// Whether the low four bits of `tag` are ones that [`tag`](Self::tag) can give.
    #[inline]
    pub fn is_valid_tag(tag: u8) -> bool {
        tag & 0b11 != 0b11 && tag & 0b1100 != 0b1100
    }

    /// Rebuilds a version from a valid tag. `time` is ignored if the tag has none.
    #[inline(always)]
    pub fn from_tag(tag: u8, seq: SeqNo, time: Timestamp, value: &'a [u8]) -> Self {
        let kind = match tag & 0b11 {
            0 => Kind::Put,
            1 => Kind::Delete,
            _ => Kind::Merge,
        };
        let stamp = match tag >> 2 & 0b11 {
            0 => Stamp::Timeless,
            1 => Stamp::Written(time),
            _ => Stamp::Deadline(time),
        };
        Self { seq, kind, stamp, value }
    }
}
