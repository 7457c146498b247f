//! The options of single calls.

use std::ops::Bound;
use std::time::Duration;

use ebbdb::Durability;

use crate::error::Result;
use crate::{DBAccess, Error, IterateBounds, ReadTier, SnapshotWithThreadMode};

/// The options of a read or an iterator.
pub struct ReadOptions {
    pub(crate) snapshot: Option<ebbdb::Snapshot>,
    pub(crate) lower_bound: Option<Vec<u8>>,
    pub(crate) upper_bound: Option<Vec<u8>>,
    pub(crate) timestamp: Option<Vec<u8>>,
    pub(crate) keeps_to_prefix: bool,
    pub(crate) is_tailing: bool,
    is_tier_refused: bool,
    has_start_timestamp: bool,
    ignores_range_deletes: bool,
}

pub(crate) static DEFAULT_READ: ReadOptions = ReadOptions::new();

impl Default for ReadOptions {
    #[inline]
    fn default() -> Self {
        Self::new()
    }
}

impl ReadOptions {
    const fn new() -> Self {
        Self {
            snapshot: None,
            lower_bound: None,
            upper_bound: None,
            timestamp: None,
            keeps_to_prefix: false,
            is_tailing: false,
            is_tier_refused: false,
            has_start_timestamp: false,
            ignores_range_deletes: false,
        }
    }

    /// Reads as of `snapshot`, which stays pinned while these options live.
    pub fn set_snapshot<D: DBAccess>(&mut self, snapshot: &SnapshotWithThreadMode<D>) {
        self.snapshot = snapshot.native.clone();
    }

    /// Iterators see no key before `key`.
    pub fn set_iterate_lower_bound<K: Into<Vec<u8>>>(&mut self, key: K) {
        self.lower_bound = Some(key.into());
    }

    /// Iterators see only keys before `key`.
    pub fn set_iterate_upper_bound<K: Into<Vec<u8>>>(&mut self, key: K) {
        self.upper_bound = Some(key.into());
    }

    /// Sets or clears both bounds.
    pub fn set_iterate_range(&mut self, range: impl IterateBounds) {
        (self.lower_bound, self.upper_bound) = range.into_bounds();
    }

    /// Iterators end where the prefix of their last seek does, if the family has a prefix extractor.
    pub fn set_prefix_same_as_start(&mut self, v: bool) {
        self.keeps_to_prefix = v;
    }

    /// Iterators see writes that are made after them, at each move.
    pub fn set_tailing(&mut self, v: bool) {
        self.is_tailing = v;
    }

    /// `Persisted` and `Memtable` are **refused by the read**.
    pub fn set_read_tier(&mut self, tier: ReadTier) {
        self.is_tier_refused = matches!(tier, ReadTier::Persisted | ReadTier::Memtable);
    }

    /// Reads each key's newest version at or before `ts`. A family with timestamps needs this, and no other takes it.
    pub fn set_timestamp<S: Into<Vec<u8>>>(&mut self, ts: S) {
        self.timestamp = Some(ts.into());
    }

    /// **Refused by the read.**
    pub fn set_iter_start_ts<S: Into<Vec<u8>>>(&mut self, _ts: S) {
        self.has_start_timestamp = true;
    }

    /// `true` is **refused by the read**.
    #[deprecated = "RocksDB has deprecated it"]
    pub fn set_ignore_range_deletions(&mut self, v: bool) {
        self.ignores_range_deletes = v;
    }

    pub(crate) fn within_prefix() -> Self {
        Self { keeps_to_prefix: true, ..Self::new() }
    }

    /// What a get takes of these, with a snapshot.
    pub(crate) fn as_of(&self, snapshot: ebbdb::Snapshot) -> Self {
        Self {
            snapshot: Some(snapshot),
            timestamp: self.timestamp.clone(),
            lower_bound: None,
            upper_bound: None,
            ..*self
        }
    }

    /// Whether it needs nothing of a family but a get or a cursor.
    #[inline]
    pub(crate) fn is_plain(&self) -> bool {
        self.timestamp.is_none() & !self.is_tier_refused & !self.has_start_timestamp & !self.ignores_range_deletes
    }

    pub(crate) fn check(&self) -> Result<()> {
        if self.is_tier_refused {
            Err(Error::unsupported("set_read_tier: ebbdb cannot read only what is persisted, or only memtables"))
        } else if self.has_start_timestamp {
            Err(Error::unsupported("set_iter_start_ts: an iterator gives one version of each key"))
        } else if self.ignores_range_deletes {
            Err(Error::unsupported(
                "set_ignore_range_deletions: ebbdb never shows a key that a range delete has removed",
            ))
        } else {
            Ok(())
        }
    }

    #[inline]
    pub(crate) fn range(&self) -> (Bound<&[u8]>, Bound<&[u8]>) {
        let (lower, upper) = (self.lower_bound.as_deref(), self.upper_bound.as_deref());
        (lower.map_or(Bound::Unbounded, Bound::Included), upper.map_or(Bound::Unbounded, Bound::Excluded))
    }
}

/// The options of a write.
#[derive(Default)]
pub struct WriteOptions {
    is_synced: bool,
    is_unlogged: bool,
    pub(crate) skips_missing_families: bool,
    pub(crate) must_not_wait: bool,
}

impl WriteOptions {
    /// The defaults: a write survives a crash of the process.
    #[inline]
    pub fn new() -> Self {
        Self::default()
    }

    /// Makes the write survive a power cut.
    pub fn set_sync(&mut self, sync: bool) {
        self.is_synced = sync;
    }

    /// Skips the log, so that the write survives only once it is flushed, or the database is closed.
    pub fn disable_wal(&mut self, disable: bool) {
        self.is_unlogged = disable;
    }

    /// Leaves out writes to families that do not exist, in place of failing.
    pub fn set_ignore_missing_column_families(&mut self, ignore: bool) {
        self.skips_missing_families = ignore;
    }

    /// Fails with [`Incomplete`](crate::ErrorKind::Incomplete) in place of waiting for a flush or a compaction.
    pub fn set_no_slowdown(&mut self, no_slowdown: bool) {
        self.must_not_wait = no_slowdown;
    }

    #[inline]
    pub(crate) fn is_default(&self) -> bool {
        !(self.is_synced | self.is_unlogged | self.skips_missing_families | self.must_not_wait)
    }

    pub(crate) fn unlogged() -> Self {
        Self { is_unlogged: true, ..Self::default() }
    }

    #[inline]
    pub(crate) fn durability(&self) -> Result<Durability> {
        match (self.is_synced, self.is_unlogged) {
            (false, false) => Ok(Durability::Logged),
            (false, true) => Ok(Durability::Unlogged),
            (true, false) => Ok(Durability::Synced),
            (true, true) => Err(Error::invalid("Sync writes has to enable WAL.")),
        }
    }
}

/// The options of a flush.
#[derive(Default)]
pub struct FlushOptions {
    pub(crate) returns_at_once: bool,
}

impl FlushOptions {
    /// The defaults: the call waits.
    pub fn new() -> Self {
        Self::default()
    }

    /// With `false`, the call only starts the flush.
    pub fn set_wait(&mut self, wait: bool) {
        self.returns_at_once = !wait;
    }
}

/// The options of a manual compaction.
#[derive(Default)]
pub struct CompactOptions {
    pub(crate) history_floor: Option<Vec<u8>>,
}

impl CompactOptions {
    /// First calls [`increase_full_history_ts_low`](crate::DBCommon::increase_full_history_ts_low) with `ts`.
    pub fn set_full_history_ts_low<S: Into<Vec<u8>>>(&mut self, ts: S) {
        self.history_floor = Some(ts.into());
    }
}

/// The options of [`wait_for_compact`](crate::DBCommon::wait_for_compact).
#[derive(Default)]
pub struct WaitForCompactOptions {
    pub(crate) flushes: bool,
    pub(crate) timeout: Option<Duration>,
}

impl WaitForCompactOptions {
    /// Flushes first.
    pub fn set_flush(&mut self, v: bool) {
        self.flushes = v;
    }

    /// Fails with [`TimedOut`](crate::ErrorKind::TimedOut) after this long. Zero is no limit.
    pub fn set_timeout(&mut self, microseconds: u64) {
        self.timeout = (microseconds > 0).then(|| Duration::from_micros(microseconds));
    }
}
