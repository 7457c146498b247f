//! The contract of everything that can be read in key order.

use crate::{Edge, EdgeRef, Result, Span, Version};

/// Which way a cursor moves.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    /// Towards larger keys.
    Forward,
    /// Towards smaller keys.
    Backward,
}

impl Direction {
    /// The edge that a cursor moving this way crosses as it leaves `key`.
    #[inline]
    pub fn past(self, key: &[u8]) -> EdgeRef<'_> {
        match self {
            Self::Forward => Edge::After(key),
            Self::Backward => Edge::Before(key),
        }
    }

    /// The edge at which a cursor moving this way leaves `span`.
    #[inline]
    pub fn exit(self, span: &Span) -> &Edge {
        match self {
            Self::Forward => &span.end,
            Self::Backward => &span.start,
        }
    }

    /// The other way.
    #[inline]
    #[must_use]
    pub fn reversed(self) -> Self {
        match self {
            Self::Forward => Self::Backward,
            Self::Backward => Self::Forward,
        }
    }
}

/// Walks over keys in either direction, and at each key over its versions from newest to oldest.
///
/// Each move says whether it arrived, so that a failure cannot pass for the end. After `false` from `seek` or `step`,
/// or any error, only `seek` may be called.
pub trait Cursor {
    /// Goes to the newest version of the first key beyond `edge` in `direction`.
    fn seek(&mut self, edge: EdgeRef<'_>, direction: Direction) -> Result<bool>;

    /// Goes to the newest version of the next key. `direction` is that of the last seek.
    fn step(&mut self, direction: Direction) -> Result<bool>;

    /// Goes to the next older version of this key, or stays and returns `false`.
    fn older(&mut self) -> Result<bool>;

    /// The current key.
    fn key(&self) -> &[u8];

    /// The current version.
    fn version(&self) -> Version<'_>;
}
