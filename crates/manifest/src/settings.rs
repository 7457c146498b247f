//! The options that are stored with a family.

use std::time::Duration;

/// How a family's tables are merged.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Style {
    /// A few runs, each several times the size of the one above. The least disk and the fastest scans.
    Leveled,
    /// Runs are merged whole, with others of their size, or in an expiring family with others of their time, so that
    /// expired tables are dropped unread. The fewest bytes written.
    Universal,
    /// The oldest runs are dropped, **live entries and all**, to keep within a size or an age.
    Fifo {
        /// The most bytes of tables to keep.
        max_bytes: Option<u64>,
        /// How long to keep data after it is flushed, by the system's clock.
        max_age: Option<Duration>,
    },
}

impl Style {
    /// As a file of options spells it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Leveled => "leveled",
            Self::Universal => "universal",
            Self::Fifo { .. } => "fifo",
        }
    }
}

/// A family's options, apart from its comparator and its TTL.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Settings {
    /// The name of its merge operator.
    pub merge_operator: Option<String>,
    /// `None` lets the engine choose.
    pub style: Option<Style>,
    /// Up to how much longer than the TTL an entry lives.
    pub jitter: Option<Duration>,
    /// How long a table may go without being compacted. `None` lets the engine choose.
    pub compaction_period: Option<Duration>,
}
