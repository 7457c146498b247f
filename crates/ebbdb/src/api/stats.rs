//! Figures about a family, from its metadata alone.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use ebbdb_base::{Result, SeqNo};
use ebbdb_compaction::{effective_style, expired_bytes, usage};
use ebbdb_manifest::{Style, Tier};

use crate::Family;

/// What a family holds. The figures about disk leave out what has not been flushed.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct FamilyStats {
    /// The size of its tables.
    pub disk_bytes: u64,
    /// About how much of that a full compaction would leave.
    pub live_bytes: u64,
    /// About how much of it has expired.
    pub expired_bytes: u64,
    /// About how many live keys its tables hold.
    pub keys: u64,
    /// The memory that its unflushed writes take.
    pub memtable_bytes: u64,
    /// Its sorted runs, newest first. A seek reads them all.
    pub runs: Vec<RunStats>,
    /// Bytes of tables written by flushes and bulk loads since the database was opened.
    pub flushed_bytes: u64,
    /// Bytes of tables written by compactions since then.
    pub compacted_bytes: u64,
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

impl Family {
    /// What it holds now. This reads no data.
    pub fn stats(&self) -> Result<FamilyStats> {
        let (view, lens) = self.moment()?;
        let tree = &view.tree;
        let usage = usage(tree, &lens.expiry);
        let runs = tree.runs.iter();
        Ok(FamilyStats {
            disk_bytes: usage.disk_bytes,
            live_bytes: usage.live_bytes,
            expired_bytes: usage.expired_bytes,
            keys: usage.keys,
            memtable_bytes: view.memtables.iter().map(|memtable| memtable.bytes() as u64).sum(),
            runs: runs
                .map(|run| RunStats {
                    tables: run.slices().len(),
                    bytes: run.bytes(),
                    is_level: run.tier() == Tier::Level,
                })
                .collect(),
            flushed_bytes: self.state.flushed_bytes.load(Relaxed),
            compacted_bytes: self.state.compacted_bytes.load(Relaxed),
            style: effective_style(tree),
            ttl: tree.ttl().ttl(),
            comparator: tree.record.comparator.clone(),
            merge_operator: tree.settings().merge_operator.clone(),
        })
    }

    /// A forecast: about how many bytes of today's tables will have expired `ahead` from now.
    ///
    /// ```
    /// use std::time::Duration;
    ///
    /// # let dir = tempfile::tempdir().unwrap();
    /// # let db = ebbdb::Db::builder().open_or_create(dir.path())?;
    /// let hour = Duration::from_secs(3600);
    /// let seen = db.family("seen", ebbdb::FamilyOptions::default().ttl(hour))?;
    /// seen.put("event-1", "")?;
    /// db.flush()?;
    /// assert_eq!(seen.expired_bytes_in(hour / 2)?, 0);
    /// assert_eq!(seen.expired_bytes_in(hour)?, seen.stats()?.disk_bytes);
    /// # Ok::<(), ebbdb::Error>(())
    /// ```
    pub fn expired_bytes_in(&self, ahead: Duration) -> Result<u64> {
        let tree = &self.state.view()?.tree;
        Ok(expired_bytes(tree, &tree.ttl().expiry(SeqNo::MAX, self.db.now().plus(ahead))) as u64)
    }

    /// About how many bytes of its tables would have expired if the TTL were changed to `ttl` now.
    pub fn expired_bytes_under(&self, ttl: Duration) -> Result<u64> {
        let tree = &self.state.view()?.tree;
        let (mut history, now) = (tree.ttl().clone(), self.db.now());
        history.changes.push(history.next_change(SeqNo::MAX, now, Some(ttl)));
        Ok(expired_bytes(tree, &history.expiry(SeqNo::MAX, now)) as u64)
    }
}
