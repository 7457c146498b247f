//! The contract of everything that can be read in key order.

use crate::{Cover, Edge, EdgeRef, InternalEntry, KeyOrder, Result, SeqNo, Span, wide_head_of};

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

    /// Whether a cursor moving this way crossed `edge` before it came to `key`.
    #[inline]
    pub fn has_passed(self, key: &[u8], edge: EdgeRef<'_>, order: &KeyOrder) -> bool {
        order.is_after(key, edge) == (self == Self::Forward)
    }

    /// The edge that a cursor moving this way comes to later.
    #[inline]
    pub fn further<'a>(self, left: EdgeRef<'a>, right: EdgeRef<'a>, order: &KeyOrder) -> EdgeRef<'a> {
        if order.compare_edges(left, right).is_lt() == (self == Self::Forward) { right } else { left }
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
    /// Starts the cache misses of a seek, so that those of several cursors overlap. The next call must be that seek.
    fn prepare_seek(&mut self, _edge: EdgeRef<'_>, _direction: Direction) {}

    /// Goes to the newest version of the first key beyond `edge` in `direction`.
    fn seek(&mut self, edge: EdgeRef<'_>, direction: Direction) -> Result<bool>;

    /// Goes to the newest version of the next key. `direction` is that of the last seek.
    fn step(&mut self, direction: Direction) -> Result<bool>;

    /// Reads the current version, if a seek or a step has left that because the value is large. Until this has been
    /// called, only the key is known.
    #[inline]
    fn load(&mut self) -> Result<()> {
        Ok(())
    }

    /// Goes to the next older version of this key, or stays and returns `false`.
    fn older(&mut self) -> Result<bool>;

    /// Passes the versions of this key that are newer than `seq`, without looking at each. Returns `false` if no other
    /// is left, and is then at any of them.
    fn skip_newer(&mut self, seq: SeqNo) -> Result<bool>;

    /// The current key.
    fn key(&self) -> &[u8];

    /// The [`wide_head_of`] the current key.
    #[inline]
    fn wide_head(&self) -> u128 {
        wide_head_of(self.key())
    }

    /// The current version.
    fn version(&self) -> InternalEntry<'_>;

    /// Whether there are range tombstones beside the keys.
    fn has_range_deletes(&self) -> bool;

    /// The newest range tombstone over `key` that a reader at `seq` sees. The cursor's position does not matter.
    fn cover(&self, key: &[u8], reader: SeqNo) -> Cover;
}
