//! Runs real threads against a model, on a real file system. `make stress` runs it for longer.
//!
//! Each round opens the database, sets every kind of actor to work, and closes it under them. `STRESS_SECONDS` gives
//! the length, and `STRESS_SEED` the commits. The order of the threads is the system's, so a run does not replay.

#![allow(clippy::disallowed_methods, reason = "it runs in real time, on real files")]

mod admin;
mod checkpoints;
mod model;
mod readers;
mod round;
mod writers;

use std::sync::Arc;
use std::time::{Duration, Instant};

use ebbdb_testkit::{Violation, guarded};

use self::round::Run;

/// Everything that the actors count. A run goes on until each has happened.
const KINDS: [&str; 16] = [
    "calls cut off by a close",
    "changes of options",
    "checkpoints restored from a store",
    "commits, logged",
    "commits, synced",
    "commits, unlogged",
    "compactions",
    "cursors compared",
    "families dropped",
    "families found after reopening",
    "flushes",
    "local checkpoints",
    "savepoints",
    "snapshots compared",
    "transactions committed",
    "transactions in conflict",
];
/// How much longer than asked a run may take for that, on a busy machine.
const OVERTIME_MAX: Duration = Duration::from_secs(120);

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |text| text.parse().unwrap_or_else(|_| panic!("{name} takes a number")))
}

#[test]
fn threads_agree_with_the_model() -> Result<(), Violation> {
    let (started, length) = (Instant::now(), Duration::from_secs(setting("STRESS_SECONDS", 3)));
    let dir = tempfile::tempdir()?;
    let run = Arc::new(Run::new(dir.path(), setting("STRESS_SEED", 0)));
    let missing = || KINDS.into_iter().filter(|kind| !run.counts.lock().contains_key(kind)).collect::<Vec<_>>();
    let mut rounds = 0;
    while started.elapsed() < length || !missing().is_empty() {
        assert!(started.elapsed() < length + OVERTIME_MAX, "these never happened: {:?}", missing());
        let run = run.clone();
        guarded(move || Ok(run.play(rounds)?))?;
        rounds += 1;
    }
    println!("{rounds} rounds passed in {} s", started.elapsed().as_secs());
    run.counts.lock().iter().for_each(|(kind, count)| println!("{count:10} {kind}"));
    Ok(())
}
