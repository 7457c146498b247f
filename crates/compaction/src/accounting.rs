//! How much of a family is live, from its tables' summaries alone.

use std::ops::Deref;

use ebbdb_base::{Expiry, Stamp, Timestamp};
use ebbdb_manifest::{Run, Slice, Tree};
use ebbdb_sst::KeySketch;

/// A family's disk, by what is in it. All but the total are estimates.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Usage {
    /// The size of its tables.
    pub disk_bytes: u64,
    /// What a full compaction would leave.
    pub live_bytes: u64,
    /// Entries that have expired and are still there.
    pub expired_bytes: u64,
    /// Live keys.
    pub keys: u64,
}

/// Estimates what `tree` holds.
pub fn usage(tree: &Tree, expiry: &Expiry) -> Usage {
    let expired = expired_bytes(tree, expiry);
    let unexpired = 1.0 - expired / (tree.bytes() as f64).max(1.0);
    let census = Census::of(&tree.runs);
    let current = 1.0 - census.dead_share();
    Usage {
        disk_bytes: tree.file_bytes(),
        live_bytes: (tree.bytes() as f64 * unexpired * current) as u64,
        expired_bytes: expired as u64,
        keys: (census.live_keys() * unexpired).round() as u64,
    }
}

/// About how much of `tree`'s disk has expired.
pub fn expired_bytes(tree: &Tree, expiry: &Expiry) -> f64 {
    tree.slices().map(|slice| slice.bytes() as f64 * expired_share(slice, expiry)).sum()
}

/// About what share of a slice has expired.
pub(crate) fn expired_share(slice: &Slice, expiry: &Expiry) -> f64 {
    let (summary, entry) = (slice.summary(), slice.entry());
    let written = summary.written.bytes_before(expiry.horizon.max(entry.expiry_floor));
    let deadlines = summary.deadlines.bytes_before(Timestamp::from_millis(expiry.now.as_millis() + 1));
    let has_timeless_expired = expiry.has_expired(slice.adjust_stamp(Stamp::Timeless), entry.seqs.1);
    let timeless = if has_timeless_expired { summary.timeless_bytes as f64 } else { 0.0 };
    ((written + deadlines + timeless) / (summary.bytes as f64).max(1.0)).min(1.0)
}

/// Counts the keys of some runs, to say how many are dead versions of others.
#[derive(Clone, Default)]
pub(crate) struct Census {
    sketch: KeySketch,
    runs: usize,
    /// These count a key once for each run that has it.
    keys: f64,
    tombstones: f64,
    shadowed: f64,
}

impl Census {
    pub(crate) fn of(runs: &[impl Deref<Target = Run>]) -> Self {
        let mut census = Self::default();
        runs.iter().for_each(|run| census.add(run));
        census
    }

    pub(crate) fn add(&mut self, run: &Run) {
        self.sketch.merge(run.sketch());
        self.runs += 1;
        for slice in run.slices() {
            let summary = slice.summary();
            self.keys += summary.keys as f64 * slice.share();
            self.tombstones += summary.tombstones as f64 * slice.share();
            self.shadowed += summary.shadowed as f64 * slice.share();
        }
    }

    fn live_keys(&self) -> f64 {
        /// An overlap under this may be the sketch's own error.
        const NOISE: f64 = 0.07;
        let distinct = self.sketch.estimate();
        let is_disjoint = self.runs < 2 || distinct >= self.keys * (1.0 - NOISE);
        (if is_disjoint { self.keys } else { distinct } - self.tombstones).max(0.0)
    }

    /// The share of the entries that merging the runs would remove, expiry aside.
    pub(crate) fn dead_share(&self) -> f64 {
        let entries = self.keys + self.shadowed;
        if entries < 1.0 { 0.0 } else { 1.0 - self.live_keys() / entries }
    }
}
