//! What a database counts, and what it says about itself: figures, events, and findings about its health.
//!
//! [`Db::stats`](crate::Db::stats) gives the figures, a [listener](crate::DbBuilder::listener) hears the events, and
//! [`Db::health`](crate::Db::health) gives the findings.

mod amounts;
mod counts;
mod events;
mod exports;
mod listener;

mod recorder;
mod stats;

pub use self::amounts::Amounts;
pub(crate) use self::counts::{FamilyCounts, ReadTally, Reads};
pub use self::events::Event;
pub use self::exports::prometheus_text;
pub(crate) use self::listener::Listener;
pub(crate) use self::recorder::{Effort, Monitor};
pub use self::stats::{CheckpointStats, FamilyStats, RunStats, Stats};
