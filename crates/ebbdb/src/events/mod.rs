//! What the engine's parts count and report. It depends on none of them, so any of them can report at any time.

mod amounts;
mod counts;
mod event;
mod listener;
mod recorder;

pub use self::amounts::Amounts;
pub(crate) use self::amounts::{AMOUNTS, Field, MetricKind, RATIOS, ratio};
pub(crate) use self::counts::{FamilyCounts, ReadTally, ReadTotals, Reads};
pub use self::event::Event;
pub(crate) use self::listener::Listener;
pub use self::recorder::{CheckpointStats, StallStats};
pub(crate) use self::recorder::{CompactionStats, RECENT_CHECKPOINTS, Recorder};
