//! The figures of a database and its families, from counters and metadata alone.

use std::ops::Deref;
use std::path::PathBuf;
use std::time::Duration;

use ebbdb_base::{DiskSpace, Result, Timestamp};
use ebbdb_compaction::{effective_style, usage};
use ebbdb_manifest::{Style, Tier};

use crate::api::{Db, Family, MemoryUse};
use crate::events::{Amounts, CheckpointStats, StallStats};
use crate::family::FamilyState;
use crate::options::FamilyOptions;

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
    /// Who holds the memory of its [`Resources`](crate::Resources), which other databases may share.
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

impl Deref for FamilyStats {
    type Target = Amounts;

    fn deref(&self) -> &Amounts {
        &self.amounts
    }
}

impl Db {
    /// Every figure, for each family and in total. This reads no data.
    ///
    /// ```
    /// # let dir = tempfile::tempdir().unwrap();
    /// # let db = ebbdb::Db::builder().open_or_create(dir.path())?;
    /// let users = db.family("users", Default::default())?;
    /// users.put("u/17", "Ines")?;
    /// users.get("u/17")?;
    ///
    /// let stats = db.stats()?;
    /// assert_eq!((stats.total.writes, stats.families[0].gets), (1, 1));
    /// assert!(stats.to_prometheus().contains(r#"family="users"} 1"#));
    /// # Ok::<(), ebbdb::Error>(())
    /// ```
    pub fn stats(&self) -> Result<Stats> {
        let (engine, context, resources) = (self.engine(), &self.engine().context, self.resources());
        let (states, mut total) = engine.versions.families.all_and_dropped_counts();
        let mut families = Vec::new();
        for state in states {
            let family = FamilyStats::of(self, &state).ok();
            // One that was dropped meanwhile still has its counts.
            total = total + family.as_ref().map_or_else(|| state.counts.sum(), |family| family.amounts);
            families.extend(family);
        }
        context.status.check_open()?;
        Ok(Stats {
            memory: resources.memory(),
            io_bytes: resources.io_bytes(),
            io_limit_bytes_per_second: resources.io_limit().bytes_per_second(),
            stalls: context.recorder.stalls().into(),
            path: self.path().to_owned(),
            time: self.now(),
            has_event_time: self.has_event_time(),
            is_stopped: context.status.check_failure().is_err(),
            total,
            families,
            disk: context.env().fs.space(self.path()).ok(),
            held_bytes: engine.files.held_bytes(Duration::MAX),
            snapshots: engine.snapshots.count(),
            oldest_snapshot_age: engine.snapshots.oldest_age(),
            checkpoints: context.recorder.checkpoints(),
        })
    }
}

impl Family {
    /// Its part of [`Db::stats`].
    pub fn stats(&self) -> Result<FamilyStats> {
        FamilyStats::of(self.db(), self.state())
    }
}

impl FamilyOptions {
    /// Whether these would make a family lose data sooner than it does: by a first or shorter TTL, or a tighter FIFO.
    #[doc(hidden)]
    pub fn would_destroy_data_of(&self, family: &FamilyStats) -> bool {
        self.would_destroy_data_under(family.ttl, family.style)
    }
}

impl FamilyStats {
    fn of(db: &Db, family: &FamilyState) -> Result<Self> {
        let (engine, (view, read_point)) = (db.engine(), family.present()?);
        let tree = &view.tree;
        let usage = usage(tree, &read_point.expiry);
        let outlook = engine.compactor.outlook(&view, &engine.snapshots.readers());
        let sealed = engine.sealed.memtables_of(family.id);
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
            pending_flushes: sealed.len() as u64,
            pending_flush_bytes: sealed.iter().map(|memtable| memtable.bytes() as u64).sum(),
            pending_compactions: outlook.plan.is_some().into(),
            pending_compaction_bytes: outlook.plan.map_or(0, |plan| plan.bytes_to_read(tree)),
            ..family.counts.sum()
        };
        let runs = tree.runs.iter().map(|run| RunStats {
            tables: run.virtual_tables().len(),
            bytes: run.bytes(),
            is_level: run.tier() == Tier::Level,
        });
        Ok(Self {
            name: family.name.clone(),
            amounts,
            runs: runs.collect(),
            backlog: outlook.backlog.pressure,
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
