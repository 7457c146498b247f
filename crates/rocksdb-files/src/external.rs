//! The SST files that RocksDB's `SstFileWriter` writes and its `IngestExternalFile` takes.

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use ebbdb::env::{Access, Env};
use ebbdb::{Comparator, Error, Result};
use ebbdb_base::{IoContext, KeyOrder, check_sizes};

use crate::compression::{Compression, capped};
use crate::entry::{Entries, Entry, Tag, kind, refusal};
use crate::stock::comparator_name;
use crate::table::{Table, TableCursor, TableWriter};

/// What a file does to one key.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Change<'a> {
    /// Sets its value.
    Put(&'a [u8]),
    /// Adds a merge operand.
    Merge(&'a [u8]),
    /// Removes it.
    Delete,
    /// Removes it as of the user-defined timestamp in which the key ends.
    DeleteAtTimestamp,
}

/// Checks that keys ascend.
struct Ascent {
    order: KeyOrder,
    last: Option<Vec<u8>>,
}

impl Ascent {
    fn new(comparator: Option<Arc<dyn Comparator>>) -> Self {
        Self { order: comparator.map(KeyOrder::custom).unwrap_or_default(), last: None }
    }

    fn admits(&mut self, key: &[u8]) -> bool {
        let ascends = self.last.as_ref().is_none_or(|last| self.order.compare(last, key).is_lt());
        if ascends {
            key.clone_into(self.last.get_or_insert_default());
        }
        ascends
    }
}

/// Writes a file that RocksDB ingests. One that is not finished is not a valid file.
///
/// ```
/// use ebbdb_rocksdb_files::{Change, Compression, SstReader, SstWriter};
///
/// # let dir = tempfile::tempdir().unwrap();
/// # let path = dir.path().join("fruit.sst");
/// let mut writer = SstWriter::create(&path, None, Compression::Snappy)?;
/// writer.add(b"apple", Change::Put(b"green"))?;
/// writer.add(b"pear", Change::Delete)?;
/// writer.finish()?;
///
/// let mut reader = SstReader::open(&path, None)?;
/// assert_eq!(reader.next()?, Some((&b"apple"[..], Change::Put(b"green"))));
/// # Ok::<(), ebbdb::Error>(())
/// ```
pub struct SstWriter {
    table: TableWriter,
    path: PathBuf,
    ascent: Ascent,
    range_deletes: Entries,
    failure: Option<Error>,
}

impl SstWriter {
    /// Creates the file, which must not exist. Without a `comparator`, keys are ordered by their bytes.
    pub fn create(
        path: impl AsRef<Path>,
        comparator: Option<Arc<dyn Comparator>>,
        compression: Compression,
    ) -> Result<Self> {
        Self::create_in(&Env::default(), path.as_ref(), comparator, compression)
    }

    /// As [`create`](Self::create), on another file system.
    pub fn create_in(
        env: &Env,
        path: &Path,
        comparator: Option<Arc<dyn Comparator>>,
        compression: Compression,
    ) -> Result<Self> {
        let (table, path) = (TableWriter::create(env, path, compression)?, path.to_owned());
        Ok(Self { table, path, ascent: Ascent::new(comparator), range_deletes: Entries::default(), failure: None })
    }

    /// Adds a change. One whose key is not after the last is refused, and changes nothing.
    pub fn add(&mut self, key: &[u8], change: Change<'_>) -> Result<()> {
        self.failure.clone().map_or(Ok(()), Err)?;
        let (kind, value) = match change {
            Change::Put(value) => (kind::VALUE, value),
            Change::Merge(operand) => (kind::MERGE, operand),
            Change::Delete => (kind::DELETE, &[][..]),
            Change::DeleteAtTimestamp => (kind::TIMESTAMPED_DELETE, &[][..]),
        };
        check_sizes(key, value)?;
        if !self.ascent.admits(key) {
            return Err(Error::invalid("keys must be added in strictly ascending order"));
        }
        self.table
            .add(Entry { key, tag: Tag::new(0, kind), value })
            .inspect_err(|error| self.failure = Some(error.clone()))
    }

    /// Removes the keys from `start` up to `end` that the database has, but none of this file's. Ranges may come in any
    /// order, and are held in memory.
    pub fn delete_range(&mut self, start: &[u8], end: &[u8]) -> Result<()> {
        [start, end].into_iter().try_for_each(|key| check_sizes(key, &[]))?;
        match self.ascent.order.compare(start, end) {
            std::cmp::Ordering::Greater => return Err(Error::invalid("the end key comes before the start key")),
            std::cmp::Ordering::Equal => {}
            std::cmp::Ordering::Less => self.range_deletes.push(start, end, Tag::new(0, kind::RANGE_DELETE)),
        }
        Ok(())
    }

    /// Whether nothing has been added. RocksDB takes no such file.
    pub fn is_empty(&self) -> bool {
        self.ascent.last.is_none() && self.range_deletes.is_empty()
    }

    /// About how long the file is so far.
    pub fn file_bytes(&self) -> u64 {
        self.table.file_bytes()
    }

    /// Ends and syncs the file, and returns its length.
    pub fn finish(mut self) -> Result<u64> {
        if self.is_empty() {
            return Err(Error::invalid("an SST file must have at least one entry").in_file(&self.path));
        }
        self.failure.map_or(Ok(()), Err)?;
        self.range_deletes.sort(&self.ascent.order);
        let (file, bytes) = self.table.finish(comparator_name(self.ascent.order.name()), &self.range_deletes)?;
        file.sync().trying("sync", &self.path).map(|()| bytes)
    }
}

/// Reads a file that [`SstWriter`] or RocksDB's `SstFileWriter` wrote.
pub struct SstReader {
    cursor: TableCursor,
    ascent: Ascent,
    range_deletes: Entries,
}

impl SstReader {
    /// Opens a file that is ordered by `comparator`, or without one by its keys' bytes.
    pub fn open(path: impl AsRef<Path>, comparator: Option<Arc<dyn Comparator>>) -> Result<Self> {
        Self::open_in(&Env::default(), path.as_ref(), comparator)
    }

    /// As [`open`](Self::open), on another file system.
    pub fn open_in(env: &Env, path: &Path, comparator: Option<Arc<dyn Comparator>>) -> Result<Self> {
        let mut table = Table::open(env.fs.open(path, Access::Sequential).trying("open", path)?, path)?;
        if table.properties.external_version.is_none() {
            return Err(
                Error::corruption("this table is a database's own, not one written to be ingested").in_file(path)
            );
        }
        let (ascent, mut range_deletes) = (Ascent::new(comparator), Entries::default());
        table.check_comparator(comparator_name(ascent.order.name()))?;
        table.read_range_deletes(|Entry { key, tag, value }| {
            range_deletes.push(key, value, tag);
            capped(range_deletes.bytes() as u64, "a block of range deletes").map(|_| ())
        })?;
        Ok(Self { cursor: table.into_cursor()?, ascent, range_deletes })
    }

    /// The start and the excluded end of each range that the file removes. They hide none of its own changes.
    pub fn range_deletes(&self) -> impl Iterator<Item = (&[u8], &[u8])> {
        self.range_deletes.iter().map(|(start, end, _)| (start, end))
    }

    /// The next key, in order, and what happens to it.
    #[allow(clippy::should_implement_trait, reason = "`Iterator` cannot lend")]
    pub fn next(&mut self) -> Result<Option<(&[u8], Change<'_>)>> {
        self.cursor.advance()?;
        let Some(Entry { key, tag, value }) = self.cursor.entry() else { return Ok(None) };
        let change = match tag.kind() {
            _ if tag.seq() != 0 => Err(Error::corruption("an entry of an external file has a sequence number")),
            _ if !self.ascent.admits(key) => Err(Error::corruption("keys are out of order under the comparator")),
            kind::VALUE => Ok(Change::Put(value)),
            kind::MERGE => Ok(Change::Merge(value)),
            kind::DELETE | kind::SINGLE_DELETE => Ok(Change::Delete),
            kind::TIMESTAMPED_DELETE => Ok(Change::DeleteAtTimestamp),
            other => Err(refusal(other)),
        };
        change.map(|change| Some((key, change))).map_err(|error| self.cursor.locate(error))
    }
}

impl fmt::Debug for SstWriter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("SstWriter").field(&self.path).finish()
    }
}

impl fmt::Debug for SstReader {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("SstReader").field(&self.cursor.path()).finish()
    }
}
