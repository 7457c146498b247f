//! Figures about a database and its families, from counters and metadata alone.

use std::time::Duration;

use ebbdb_base::{Result, SeqNo};
use ebbdb_compaction::expired_bytes;

use crate::{Db, Family, FamilyStats, Stats};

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
        Stats::of(self.engine())
    }
}

impl Family {
    /// Its part of [`Db::stats`].
    pub fn stats(&self) -> Result<FamilyStats> {
        FamilyStats::of(self.db.engine(), &self.state)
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
