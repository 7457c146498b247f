//! Says what is wrong with a database. The figures are gathered first, and each rule is a pure function of them.

mod checkpoints;
mod growth;
mod space;
mod vitals;
mod work;

use std::fmt;

use ebbdb_base::Result;
use ebbdb_checkpoint::CheckpointStore;

use self::vitals::Vitals;
use crate::api::Db;

/// Less waste or growth than this is never worth a finding.
const NOTABLE_BYTES: u64 = 1 << 20;

/// Something that is wrong, or soon will be. It displays as one line.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Finding {
    /// What it is.
    pub trouble: Trouble,
    /// The family that it is in, unless it is the whole database's.
    pub family: Option<String>,
    /// The figures that show it.
    pub evidence: String,
    /// What to do.
    pub remedy: String,
}

/// The kinds of [`Finding`], the most pressing first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Trouble {
    /// A failure has stopped writes.
    Stopped,
    /// The disk refuses writes.
    DiskFull,
    /// The last checkpoint failed.
    CheckpointFailed,
    /// The disk has too little room for compaction to be sure of going on.
    LowDisk,
    /// At the present growth, the disk is full within two weeks.
    DiskFilling,
    /// The store has no checkpoint of recent data.
    StaleCheckpoint,
    /// More memory is held than the budget allows.
    OverBudget,
    /// A family's merge operator was not supplied.
    MissingMergeOperator,
    /// Writes go on, and event time does not.
    EventTimeStopped,
    /// The system's clock is ahead of the database's, or behind it.
    ClockStep,
    /// An old snapshot keeps dead data on the disk.
    OldSnapshot,
    /// Replaced tables have been kept on the disk for long.
    HeldTables,
    /// Over 20% of a family has expired and is overdue for removal.
    ExpiredBytes,
    /// A family that never expires grows steadily.
    GrowthWithoutTtl,
    /// Compaction is so far behind that writers are slowed.
    CompactionBacklog,
    /// Writers have been held for much of the time.
    WriteStalls,
    /// Checkpoints upload most of the state each time.
    LowCheckpointReuse,
    /// Checkpoints take much longer than they did.
    SlowerCheckpoints,
    /// Most blocks that reads want from the cache are not there.
    PoorCacheHitRate,
    /// The options name a family that does not exist.
    UnusedOptions,
}

impl Trouble {
    /// Whether writes or checkpoints are failing now.
    pub fn is_critical(self) -> bool {
        self <= Self::CheckpointFailed
    }

    fn found(self, evidence: String, remedy: impl Into<String>) -> Finding {
        Finding { trouble: self, family: None, evidence, remedy: remedy.into() }
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}", self.trouble)?;
        self.family.iter().try_for_each(|family| write!(f, " in {family:?}"))?;
        write!(f, ": {}. {}.", self.evidence, self.remedy)
    }
}

impl Db {
    /// What is wrong with the database, the most pressing first. A healthy one has no findings.
    ///
    /// It reads only metadata. On a read-only database it also reports what a live writer has noted.
    ///
    /// ```
    /// # let dir = tempfile::tempdir().unwrap();
    /// # let db = ebbdb::Db::builder().open_or_create(dir.path())?;
    /// for finding in db.health()? {
    ///     eprintln!("{:?}: {}\n  {}", finding.trouble, finding.evidence, finding.remedy);
    /// }
    /// # Ok::<(), ebbdb::Error>(())
    /// ```
    pub fn health(&self) -> Result<Vec<Finding>> {
        Ok(diagnose(&Vitals::of(self)?))
    }

    /// As [`health`](Self::health), and judges the checkpoints in `store` too.
    pub fn health_with(&self, store: &CheckpointStore) -> Result<Vec<Finding>> {
        Ok(diagnose(&Vitals::of(self)?.with_store(store)?))
    }
}

fn diagnose(vitals: &Vitals) -> Vec<Finding> {
    let of_database = [
        work::stopped,
        work::over_budget,
        work::clock_step,
        work::write_stalls,
        work::poor_cache_hit_rate,
        space::short_of_disk,
        space::old_snapshot,
        space::held_tables,
        growth::disk_filling,
        growth::event_time_stopped,
        checkpoints::failed,
        checkpoints::stale,
        checkpoints::low_reuse,
        checkpoints::slower,
    ];
    let of_family = [work::compaction_backlog, work::missing_merge_operator, space::expired_bytes, growth::without_ttl];
    let mut findings: Vec<_> = of_database.into_iter().filter_map(|rule| rule(vitals)).collect();
    for family in &vitals.families {
        let found = of_family.into_iter().filter_map(|rule| rule(vitals, family));
        findings.extend(found.map(|finding| Finding { family: Some(family.stats.name.clone()), ..finding }));
    }
    findings.extend(work::unused_options(vitals));
    findings.sort_by_key(|finding| finding.trouble);
    findings
}

fn percent(part: u64, whole: u64) -> String {
    format!("{:.0}%", 100.0 * part as f64 / whole.max(1) as f64)
}
