//! What the program that wrote the fixtures gave the engine: its code, and its time.

use std::sync::Arc;
use std::time::Duration;

use ebbdb::env::{Clock, Env};
use ebbdb::testing::Tuning;
use ebbdb::{Db, DbBuilder, MergeOperator};
use ebbdb_testkit::SimClock;
use ebbdb_testkit::workload::Order;

/// The system's time when the last fixture was written, since 1970.
pub const WRITTEN_AT: Duration = Duration::from_secs(1_800_036_000);

/// Keeps the greatest of the value and the operands.
pub struct Greatest;

impl MergeOperator for Greatest {
    fn name(&self) -> &str {
        "greatest"
    }

    fn merge(&self, _: &[u8], base: Option<&[u8]>, operands: &[&[u8]], out: &mut Vec<u8>) -> Result<(), String> {
        out.extend_from_slice(base.iter().chain(operands).max().ok_or("there is nothing to merge")?);
        Ok(())
    }
}

pub fn clock_at(time: Duration) -> SimClock {
    let clock = SimClock::default();
    clock.step_wall(time.as_millis() as i64 - clock.wall().as_millis() as i64);
    clock
}

/// Real files, on a clock that stands still. Background threads would move it as they sleep.
pub fn builder_on(clock: &SimClock) -> DbBuilder {
    Db::builder()
        .env(Env { clock: Arc::new(clock.clone()), ..Env::default() })
        .tuning(Tuning { has_threads: false, ..Tuning::for_memory(64 << 20).unwrap() })
        .comparator(Order::Reversed)
        .comparator(Order::Caseless)
        .merge_operator(Greatest)
}
