//! Numbers that must not be mistaken for one another.

use std::fmt;
use std::time::Duration;

/// The position of a write in the history of a database.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SeqNo(pub u64);

impl SeqNo {
    /// At or after every write. Files give a sequence number 56 bits.
    pub const MAX: Self = Self((1 << 56) - 1);

    /// The number `count` writes later.
    #[inline]
    #[must_use]
    pub fn plus(self, count: u64) -> Self {
        Self(self.0 + count)
    }
}

/// Identifies a family within its database, and is never reused.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct FamilyId(pub u32);

/// Identifies a database. It is random.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct DbId(pub u128);

/// Identifies a table among all databases and restores. It is random.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct TableId(pub u128);

impl fmt::Display for DbId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:032x}", self.0)
    }
}

impl fmt::Display for TableId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:032x}", self.0)
    }
}

/// Milliseconds since 1970, or since whatever origin an application's event time has.
///
/// Arithmetic saturates at [`ZERO`](Self::ZERO) and [`MAX`](Self::MAX).
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Timestamp(u64);

impl Timestamp {
    /// The earliest time.
    pub const ZERO: Self = Self(0);
    /// The latest time, about two million years from the origin.
    pub const MAX: Self = Self((1 << 56) - 1);

    /// The time `millis` after the origin.
    #[inline]
    pub fn from_millis(millis: u64) -> Self {
        Self(millis.min(Self::MAX.0))
    }

    /// Milliseconds since the origin.
    #[inline]
    pub fn as_millis(self) -> u64 {
        self.0
    }

    /// The time that is `span` later, in whole milliseconds.
    #[inline]
    #[must_use]
    pub fn plus(self, span: Duration) -> Self {
        Self::from_millis(self.0.saturating_add(span.as_millis().try_into().unwrap_or(u64::MAX)))
    }

    /// The time that is `span` earlier, in whole milliseconds.
    #[inline]
    #[must_use]
    pub fn minus(self, span: Duration) -> Self {
        Self(self.0.saturating_sub(span.as_millis().try_into().unwrap_or(u64::MAX)))
    }

    /// How long after `earlier` this is.
    #[inline]
    pub fn since(self, earlier: Self) -> Duration {
        Duration::from_millis(self.0.saturating_sub(earlier.0))
    }
}
