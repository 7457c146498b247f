//! What a database counts, and what it says about itself: figures, events, and findings about its health.
//!
//! [`Db::stats`](crate::Db::stats) gives the figures, a [listener](crate::DbBuilder::listener) hears the events, and
//! [`Db::health`](crate::Db::health) gives the findings.

mod exports;
mod health;
#[cfg(feature = "json")]
mod json;
mod stats;

pub use self::exports::prometheus_text;
pub use self::health::{Finding, Trouble};
pub use self::stats::{FamilyStats, RunStats, Stats};
pub use crate::events::{Amounts, CheckpointStats, Event, StallStats};
