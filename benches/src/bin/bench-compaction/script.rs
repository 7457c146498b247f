//! A workload written out in full, with its answers, so that every engine does exactly the same.

use std::path::Path;
use std::time::Duration;

use anyhow::Result;
use ebbdb_bench::data::{Digest, Entries, Lookups};
use ebbdb_bench::disk::{dir_bytes, scratch_dir};
use ebbdb_bench::engine::{Ebb, Engine, Settings};

pub enum Action {
    Put,
    Get(Option<Digest>),
    /// Seeks from the key, expects the entry after it to have this digest, and deletes that entry.
    Pop(Digest),
}

/// The operations between two flushes.
#[derive(Default)]
pub struct Step {
    /// Each action, with the logical time in milliseconds to move to before it, if that has changed.
    pub actions: Vec<(Option<u64>, Action)>,
    /// The key of each action, with the value of a put.
    pub operands: Entries,
    /// Timed apart from the actions. Most steps have none.
    pub missing_gets: Lookups,
    pub live_entries_after: usize,
}

pub struct Script {
    pub ttl: Option<Duration>,
    pub steps: Vec<Step>,
    /// With a TTL, these steps last exactly one.
    pub warm_up_steps: usize,
    pub end_millis: u64,
    /// Live, deleted and expired keys, as they should read after the last step.
    pub audit: Lookups,
    /// The entries that are live after the last step, oldest first, and when each was written.
    pub survivors: Entries,
    pub survivor_millis: Vec<u64>,
}

impl Script {
    pub fn steady_steps(&self) -> &[Step] {
        &self.steps[self.warm_up_steps..]
    }

    /// The keys and values that a steady step writes, before compression.
    pub fn flush_bytes(&self) -> usize {
        let step = &self.steady_steps()[0];
        let written =
            step.actions.iter().zip(step.operands.iter()).filter(|((_, action), _)| !matches!(action, Action::Get(_)));
        written.map(|(_, (key, value))| key.len() + value.len()).sum()
    }

    /// What a live entry takes when fully compacted. ebbdb supplies it, because it is in every build.
    pub fn compacted_entry_bytes(&self, settings: &Settings, parent: &Path) -> Result<f64> {
        let dir = scratch_dir(parent)?;
        let engine = Ebb::create(dir.path(), settings)?;
        for ((key, value), &millis) in self.survivors.iter().zip(&self.survivor_millis) {
            if self.ttl.is_some() {
                engine.advance_time(millis)?;
            }
            engine.put(key, value)?;
        }
        engine.flush()?;
        engine.compact()?;
        engine.close()?;
        Ok(dir_bytes(dir.path()) as f64 / self.survivors.len() as f64)
    }
}
