//! The constants by which compactions are chosen.

use std::time::Duration;

/// Every threshold of the pickers. The default is what databases use, and tests scale it down.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Policy {
    /// Leveled: this many level 0 runs set off a merge.
    pub l0_runs_max: usize,
    /// Leveled: the same during a load, when new keys pour in and nobody reads. A merge then gains nothing, so it
    /// waits for more runs and writes each byte less often.
    pub loading_l0_runs_max: usize,
    /// Leveled: smaller runs are no load. They cost little to merge, and much to keep.
    pub loading_run_bytes_min: u64,
    /// Leveled: a family with a larger share of overwritten and deleted bytes is not being loaded.
    pub loading_dead_share_max: f64,
    /// Leveled: a run whose [read cost](super::PickInput::read_costs) is higher is not part of a load.
    pub loading_read_cost_max: u64,
    /// Leveled: each level is kept this many times the size of the one above.
    pub level_ratio: u64,

    /// Universal: over this many runs, some are merged whatever their sizes.
    pub universal_runs_max: usize,
    /// Universal: this many neighbouring runs of a size are merged.
    pub similar_runs_min: usize,
    /// Universal: over this share of overwritten and deleted bytes, runs are merged to free them.
    pub dead_share_max: f64,
    /// Universal, in an expiring family: as `universal_runs_max`. It leaves room for the newest window's flushes.
    pub expiring_runs_max: usize,
    /// Universal, in an expiring family: as `dead_share_max`. It is lower, because expired entries take disk too.
    pub expiring_dead_share_max: f64,
    /// A lifetime has this many windows. That share of the disk waits for the rest of its window to expire.
    pub windows: u32,

    /// FIFO: over this many runs, some are merged.
    pub fifo_runs_max: usize,
    /// FIFO: a merged run is at most one such part of the family and of its age, so that data goes in small pieces.
    pub fifo_parts: u32,

    /// Over this share of expired bytes in a family, its worst table is rewritten.
    pub expired_share_max: f64,
    /// The same for a table in which nothing more is about to expire, so that waiting gains nothing.
    pub settled_expired_share_max: f64,
    /// A rewrite for tombstones or overwritten versions must remove this share of the entries that it reads.
    pub garbage_share_min: f64,
    /// This many small tables side by side are joined.
    pub small_neighbours_min: usize,
    /// The compaction period of a family that has none set and no TTL.
    pub default_period: Duration,
    /// The least compaction period that is derived from a TTL.
    pub derived_period_min: Duration,

    /// What one more filter costs a get, in bytes of merging. Reads are charged about four times their processor
    /// time, because a merge runs on a spare thread and the reads that it speeds up tend to go on.
    pub probe_cost: u64,
    /// What one more run costs a seek, in the same unit.
    pub seek_cost: u64,

    /// Writers are slowed from this many runs over a style's bound.
    pub excess_runs_tolerated: usize,
    /// They wait at this many more.
    pub slowdown_runs: usize,
}

impl Default for Policy {
    fn default() -> Self {
        Self {
            l0_runs_max: 4,
            loading_l0_runs_max: 16,
            loading_run_bytes_min: 4 << 20,
            loading_dead_share_max: 0.05,
            loading_read_cost_max: 128 << 10,
            level_ratio: 8,
            universal_runs_max: 12,
            similar_runs_min: 4,
            dead_share_max: 0.33,
            expiring_runs_max: 22,
            expiring_dead_share_max: 0.22,
            windows: 8,
            fifo_runs_max: 48,
            fifo_parts: 12,
            expired_share_max: 0.15,
            settled_expired_share_max: 0.04,
            garbage_share_min: 1.0 / 3.0,
            small_neighbours_min: 4,
            default_period: Duration::from_secs(30 * 24 * 3600),
            derived_period_min: Duration::from_secs(10),
            probe_cost: 48,
            seek_cost: 1024,
            excess_runs_tolerated: 8,
            slowdown_runs: 16,
        }
    }
}
