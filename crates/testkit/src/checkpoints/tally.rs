//! Counts what simulations of checkpoints went through.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::ops::AddAssign;

use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::SyncSite;

/// What simulations of checkpoints have passed.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct CheckpointTally {
    /// How often each kind of thing happened.
    pub counts: BTreeMap<&'static str, u64>,
    /// The places in the engine that synced.
    pub sync_sites: BTreeSet<SyncSite>,
    /// A hash of all that was counted, in order.
    pub digest: u64,
}

impl CheckpointTally {
    /// Crashes and faults whose outcome was judged.
    pub fn points(&self) -> u64 {
        let is_point = |what: &str| what.starts_with("crashes") || what.ends_with("faults");
        self.counts.iter().filter(|(what, _)| is_point(what)).map(|(_, count)| count).sum()
    }

    pub(super) fn count(&mut self, what: &'static str, detail: u64) {
        *self.counts.entry(what).or_default() += 1;
        self.digest = xxh3_64_with_seed(what.as_bytes(), self.digest ^ detail);
    }
}

impl AddAssign for CheckpointTally {
    fn add_assign(&mut self, other: Self) {
        other.counts.into_iter().for_each(|(what, count)| *self.counts.entry(what).or_default() += count);
        self.sync_sites.extend(other.sync_sites);
        self.digest = xxh3_64_with_seed(&other.digest.to_le_bytes(), self.digest);
    }
}

impl fmt::Display for CheckpointTally {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let lines: Vec<_> = self.counts.iter().map(|(what, count)| format!("{count} {what}")).collect();
        f.write_str(&lines.join("\n"))
    }
}
