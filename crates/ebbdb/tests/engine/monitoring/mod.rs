//! Figures, events and findings.

mod events;
mod findings;
mod healthy;
mod stats;

use std::ops::Range;
use std::time::Duration;

use ebbdb::checkpoint::CheckpointStore;
use ebbdb::testing::Tuning;
use ebbdb::{Db, DbBuilder, Family, Result};
use ebbdb_testkit::World;

use crate::support::{key, noise, run_background};

/// As `stepped`, with room for the megabytes from which findings are made.
fn roomy(world: &World) -> DbBuilder {
    Db::builder().env(world.env()).tuning(Tuning { has_threads: false, ..Tuning::for_memory(16 << 20).unwrap() })
}

/// Writes and flushes entries of a kilobyte.
fn write(family: &Family, numbers: Range<usize>) -> Result<()> {
    numbers.into_iter().try_for_each(|number| family.put(key(number), noise(number, 1000)))?;
    family.db().flush()
}

fn pass(world: &World, db: &Db, time: Duration) {
    world.clock.advance(time);
    run_background(db);
}

fn store_in(world: &World) -> Result<CheckpointStore> {
    CheckpointStore::in_directory("/store", world.env())
}

/// Makes each write to a file whose path has `part` take `time`.
fn slow_down(world: &World, part: &'static str, time: Duration) {
    let is_slow = crate::support::ops_on(ebbdb_testkit::OpKind::Append, part);
    world.before_each_op(move |world, op| world.clock.advance(if is_slow(op) { time } else { Duration::ZERO }));
}
