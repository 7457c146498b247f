//! What a database says about its files and itself.

use std::ops::Bound;

use super::DBInner;
use super::prelude::*;
use crate::{DBCommon, ErrorKind, ThreadMode, properties};

/// The keys from one up to but not including another.
pub struct Range<'a> {
    start_key: &'a [u8],
    end_key: &'a [u8],
}

impl<'a> Range<'a> {
    /// From `start_key` to just before `end_key`.
    pub fn new(start_key: &'a [u8], end_key: &'a [u8]) -> Self {
        Self { start_key, end_key }
    }
}

/// A family's tables in sum.
#[derive(Clone, Debug)]
pub struct ColumnFamilyMetaData {
    /// Their size in bytes.
    pub size: u64,
    /// The family's name.
    pub name: String,
    /// How many there are.
    pub file_count: usize,
}

/// A table. It is in ebbdb's format, though its name ends in `.sst`.
#[derive(Clone, Debug)]
pub struct LiveFile {
    /// Its family.
    pub column_family_name: String,
    /// A slash, and its name in the database's directory.
    pub name: String,
    /// Its size in bytes.
    pub size: usize,
    /// 0 unless its run is a level. Those are numbered from 1 at the top, with no gaps.
    pub level: i32,
    /// No key in it comes before this, if it has such a bound.
    pub start_key: Option<Vec<u8>>,
    /// No key in it comes after this, if it has such a bound.
    pub end_key: Option<Vec<u8>>,
    /// Its values, operands and deletes.
    pub num_entries: u64,
    /// The deletes among those.
    pub num_deletions: u64,
}

impl Handle {
    fn live_files(&self) -> Result<Vec<LiveFile>, Error> {
        let (tables, runs) = (self.family.tables()?, self.family.stats()?.runs);
        let level_of = |run: usize| match runs.get(run).is_some_and(|run| run.is_level) {
            true => runs[..=run].iter().filter(|run| run.is_level).count() as i32,
            false => 0,
        };
        let key_of = |bound: Bound<ebbdb::Bytes>| match bound {
            Bound::Included(key) | Bound::Excluded(key) => Some(key.to_vec()),
            Bound::Unbounded => None,
        };
        let describe = |table: ebbdb::TableInfo| LiveFile {
            column_family_name: self.family.name().to_owned(),
            name: format!("/{}", table.name),
            size: table.file_bytes as usize,
            level: level_of(table.run),
            start_key: key_of(table.keys.0),
            end_key: key_of(table.keys.1),
            num_entries: table.entries,
            num_deletions: table.deletes,
        };
        let mut names = std::collections::HashSet::new();
        // A compaction under way may have cut a table in two.
        Ok(tables.into_iter().filter(|table| names.insert(table.name.clone())).map(describe).collect())
    }

    fn metadata(&self) -> ColumnFamilyMetaData {
        let (size, tables) = self.family.stats().map_or((0, 0), |stats| (stats.disk_bytes, stats.tables));
        ColumnFamilyMetaData { size, name: self.family.name().to_owned(), file_count: tables as usize }
    }

    fn sizes(&self, ranges: &[Range]) -> Vec<u64> {
        let size_of = |Range { start_key, end_key }: &Range| match &self.history {
            None => self.family.disk_bytes_in(start_key..end_key),
            Some(history) => {
                self.family.disk_bytes_in(history.span(Bound::Included(start_key), Bound::Included(end_key)))
            }
        };
        ranges.iter().map(|range| size_of(range).unwrap_or(0)).collect()
    }
}

impl<T: ThreadMode, D: DBInner> DBCommon<T, D> {
    property_methods!();

    /// As [`property_value`](Self::property_value), for `cf`.
    pub fn property_value_cf(&self, cf: &impl AsColumnFamilyRef, name: impl CStrLike) -> Result<Option<String>, Error> {
        properties::text(&self.core, cf.inner(), name)
    }

    /// As [`property_int_value`](Self::property_int_value), for `cf`.
    pub fn property_int_value_cf(
        &self,
        cf: &impl AsColumnFamilyRef,
        name: impl CStrLike,
    ) -> Result<Option<u64>, Error> {
        properties::number(&self.core, cf.inner(), name)
    }

    /// The tables of every open family.
    pub fn live_files(&self) -> Result<Vec<LiveFile>, Error> {
        let by_family =
            self.core.handles.load().iter().map(|handle| handle.live_files()).collect::<Result<Vec<_>, _>>();
        Ok(by_family?.concat())
    }

    /// The default family's tables in sum.
    pub fn get_column_family_metadata(&self) -> ColumnFamilyMetaData {
        self.core.default.metadata()
    }

    /// A family's tables in sum.
    pub fn get_column_family_metadata_cf(&self, cf: &impl AsColumnFamilyRef) -> ColumnFamilyMetaData {
        cf.inner().metadata()
    }

    /// About how much disk each range takes in the default family. Unflushed writes do not count.
    pub fn get_approximate_sizes(&self, ranges: &[Range]) -> Vec<u64> {
        self.core.default.sizes(ranges)
    }

    /// As [`get_approximate_sizes`](Self::get_approximate_sizes), in `cf`.
    pub fn get_approximate_sizes_cf(&self, cf: &impl AsColumnFamilyRef, ranges: &[Range]) -> Vec<u64> {
        cf.inner().sizes(ranges)
    }

    /// Text that is unique to this database, and that its checkpoints and backups keep.
    pub fn get_db_identity(&self) -> Result<Vec<u8>, Error> {
        let identity = Some(self.core.stored.lock().identity.clone()).filter(|identity| !identity.is_empty());
        let none =
            || Error::new(ErrorKind::NotFound, "the database gets its identity when it is first opened for writing");
        identity.map(String::into_bytes).ok_or_else(none)
    }
}
