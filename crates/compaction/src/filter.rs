//! Users' compaction filters.

use crate::Trigger;

/// What a [`CompactionFilter`] makes of a value.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Decision {
    /// Leave it.
    Keep,
    /// Delete the key. No older version shows through.
    Remove,
    /// Replace the value, and keep its time.
    Change(Vec<u8>),
}

/// Sees values as a compaction rewrites them, in key order.
///
/// It is not shown what has expired, merge operands, or anything that an open snapshot can see. Until a compaction
/// reaches a value, reads return it as written. It must not write to the database, because a write may wait for this
/// very compaction.
pub trait CompactionFilter: Send {
    /// Decides the fate of one value.
    fn decide(&mut self, key: &[u8], value: &[u8]) -> Decision;
}

impl<F: FnMut(&[u8], &[u8]) -> Decision + Send> CompactionFilter for F {
    fn decide(&mut self, key: &[u8], value: &[u8]) -> Decision {
        self(key, value)
    }
}

/// The compaction that a filter is made for.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct FilterContext<'a> {
    /// The family's name.
    pub family: &'a str,
    /// Why the compaction runs.
    pub trigger: Trigger,
    /// Whether it takes in every key of every run.
    pub is_full: bool,
}

/// Makes a filter for each compaction.
pub type FilterFactory = dyn Fn(FilterContext<'_>) -> Box<dyn CompactionFilter> + Send + Sync;
