//! The figures of a database and its families, from counters and metadata alone.

use std::ops::Deref;
use std::path::PathBuf;
use std::time::Duration;

use ebbdb_base::{DiskSpace, Result, Stall, Timestamp};
use ebbdb_checkpoint::Figures;
use ebbdb_compaction::{backlog, effective_style, pick, usage};
use ebbdb_manifest::{Style, Tier, TimeSource};

use super::Amounts;
use super::amounts::ratio;
use crate::background::moment;
use crate::engine::{Engine, FamilyState};
use crate::{MemoryUse, Resources};

/// Every figure of a database. See [`Db::stats`](crate::Db::stats).
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Stats {
    /// Its directory.
    pub path: PathBuf,
    /// The time by which its entries expire.
    pub time: Timestamp,
    /// Whether that is event time.
    pub has_event_time: bool,
    /// Whether a failure has stopped its writes.
    pub is_stopped: bool,
    /// The sum over its families. The counts include those of families that were dropped.
    pub total: Amounts,
    /// Its families, in the order of their creation.
    pub families: Vec<FamilyStats>,
    /// Who holds the memory of its [`Resources`], which other databases may share.
    pub memory: MemoryUse,
    /// What has been written by the work that their I/O limit covers.
    pub io_bytes: u64,
    /// That limit, in bytes a second.
    pub io_limit_bytes_per_second: Option<u64>,
    /// How its writers have been held, for each cause.
    pub stalls: Vec<StallStats>,
    /// The room on its file system, if that says.
    pub disk: Option<DiskSpace>,
    /// Tables that compaction has replaced, and that a cursor or a checkpoint keeps on the disk.
    pub held_bytes: u64,
    /// How many snapshots are open.
    pub snapshots: u64,
    /// How long the oldest of them has been.
    pub oldest_snapshot_age: Option<Duration>,
    /// What its [`Checkpointer`](crate::checkpoint::Checkpointer)s have done.
    pub checkpoints: CheckpointStats,
}

/// What a family holds, and what has been done with it. Its [`Amounts`] read as its own fields.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct FamilyStats {
    /// Its name.
    pub name: String,
    /// The figures that add up over families.
    pub amounts: Amounts,
    /// Its sorted runs, newest first.
    pub runs: Vec<RunStats>,
    /// How far its compaction is behind: writers slow down above 0, and wait at 1.
    pub backlog: f64,
    /// The style in force, whether chosen or not.
    pub style: Style,
    /// Its TTL.
    pub ttl: Option<Duration>,
    /// The name of its key order.
    pub comparator: String,
    /// The name of its merge operator.
    pub merge_operator: Option<String>,
}

/// One sorted run of tables.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct RunStats {
    /// How many tables it has.
    pub tables: usize,
    /// About how much disk they take.
    pub bytes: u64,
    /// Whether the leveled style has made it a level.
    pub is_level: bool,
}

/// The stalls of one cause since the database was opened.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct StallStats {
    /// The cause.
    pub cause: Stall,
    /// How often a writer was slowed, stopped or refused.
    pub count: u64,
    /// For how long, summed over all writers.
    pub duration: Duration,
}

/// The checkpoints since the database was opened.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct CheckpointStats {
    /// How many were stored.
    pub stored: u64,
    /// How many failed, leaving out those that were aborted.
    pub failed: u64,
    /// The size of the files that the stored ones brought.
    pub uploaded_bytes: u64,
    /// The size of the files that they found in the store.
    pub reused_bytes: u64,
    /// The sum of their times from the barrier to the store.
    pub upload_time: Duration,
    /// The last that was stored.
    pub last: Option<Figures>,
}

impl CheckpointStats {
    /// The share of the last checkpoint that was in the store already.
    pub fn reuse_ratio(&self) -> Option<f64> {
        self.last.and_then(|last| ratio(last.full_bytes - last.new_bytes, last.full_bytes))
    }
}

impl Deref for FamilyStats {
    type Target = Amounts;

    fn deref(&self) -> &Amounts {
        &self.amounts
    }
}

impl Stats {
    pub(crate) fn of(engine: &Engine) -> Result<Self> {
        let (states, mut total) = engine.store.families_and_dropped_counts();
        let mut families = Vec::new();
        for state in states {
            let family = FamilyStats::of(engine, &state).ok();
            // One that was dropped meanwhile still has its counts.
            total = total + family.as_ref().map_or_else(|| state.counts.sum(), |family| family.amounts);
            families.extend(family);
        }
        engine.status.check_open()?;
        let (snapshots, oldest_since) = engine.snapshots.census();
        let resources = Resources(engine.resources.clone());
        let stalls = Stall::ALL.map(|cause| {
            let (count, duration) = engine.committer.stalls.get(cause);
            StallStats { cause, count, duration }
        });
        Ok(Self {
            memory: resources.memory(),
            io_bytes: resources.io_bytes(),
            io_limit_bytes_per_second: resources.io_limit().bytes_per_second(),
            stalls: stalls.into(),
            path: engine.dir.path.clone(),
            time: engine.timeline.now(),
            has_event_time: engine.timeline.source() == TimeSource::Event,
            is_stopped: engine.status.check_failure().is_err(),
            total,
            families,
            disk: engine.env().fs.space(&engine.dir.path).ok(),
            held_bytes: engine.store.held_bytes(Duration::MAX),
            snapshots,
            oldest_snapshot_age: oldest_since.map(|since| engine.env().clock.monotonic().saturating_sub(since)),
            checkpoints: engine.monitor.checkpoints(),
        })
    }
}

impl FamilyStats {
    pub(crate) fn of(engine: &Engine, family: &FamilyState) -> Result<Self> {
        let (view, lens) = family.present(engine)?;
        let tree = &view.tree;
        let usage = usage(tree, &lens.expiry);
        let due = pick(tree, &moment(engine, &view, &engine.readers(), &[]));
        let (pending_flushes, pending_flush_bytes) = engine.flusher.sealed_of(family.id);
        let amounts = Amounts {
            disk_bytes: usage.disk_bytes,
            live_bytes: usage.live_bytes,
            expired_bytes: usage.expired_bytes,
            keys: usage.keys,
            tables: tree.distinct_tables().count() as u64,
            sorted_runs: tree.runs.len() as u64,
            memtable_bytes: view.memtables.iter().map(|memtable| memtable.bytes() as u64).sum(),
            memtable_writes: view.memtables.iter().map(|memtable| u64::from(memtable.write_count())).sum(),
            memtable_deletes: view.memtables.iter().map(|memtable| u64::from(memtable.delete_count())).sum(),
            pending_flushes,
            pending_flush_bytes,
            pending_compactions: due.is_some().into(),
            pending_compaction_bytes: due.map_or(0, |plan| plan.bytes_to_read(tree)),
            ..family.counts.sum()
        };
        let runs = tree.runs.iter().map(|run| RunStats {
            tables: run.slices().len(),
            bytes: run.bytes(),
            is_level: run.tier() == Tier::Level,
        });
        Ok(Self {
            name: family.name.clone(),
            amounts,
            runs: runs.collect(),
            backlog: backlog(tree),
            style: effective_style(tree),
            ttl: tree.ttl().ttl(),
            comparator: tree.record.comparator.clone(),
            merge_operator: tree.settings().merge_operator.clone(),
        })
    }

    /// The tables and the bytes of each level, from the top. Level 0 is all the runs that are not levels.
    pub fn levels(&self) -> Vec<(usize, u64)> {
        let mut levels = vec![(0, 0)];
        for run in &self.runs {
            if run.is_level {
                levels.push((run.tables, run.bytes));
            } else {
                levels[0] = (levels[0].0 + run.tables, levels[0].1 + run.bytes);
            }
        }
        levels
    }
}
