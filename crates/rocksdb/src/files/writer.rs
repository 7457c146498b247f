//! Writes SST files, which both this crate and RocksDB ingest.

use std::marker::PhantomData;
use std::path::Path;

use ebbdb_rocksdb_files::{Change, Compression, SstWriter};
use parking_lot::Mutex;

use super::comparator_of;
use crate::error::Result;
use crate::{DBCompressionType, Error, Options};

/// Writes sorted changes to a file in RocksDB's format, for [`ingest_external_file`](crate::DB::ingest_external_file).
///
/// ```
/// # use ebbdb_rocksdb as rocksdb;
/// use rocksdb::{DB, Options, SstFileWriter};
///
/// # let dir = tempfile::tempdir().unwrap();
/// let (options, file) = (Options::default(), dir.path().join("fruit.sst"));
/// let mut writer = SstFileWriter::create(&options);
/// writer.open(&file)?;
/// writer.put("apple", "green")?;
/// writer.finish()?;
///
/// let db = DB::open_default(dir.path().join("db"))?;
/// db.ingest_external_file(vec![file])?;
/// assert_eq!(db.get("apple")?.unwrap(), b"green");
/// # Ok::<(), rocksdb::Error>(())
/// ```
pub struct SstFileWriter<'a> {
    options: Options,
    state: Mutex<WriterState>,
    borrow: PhantomData<&'a Options>,
}

#[derive(Default)]
struct WriterState {
    open: Option<SstWriter>,
    finished_bytes: u64,
}

impl std::panic::UnwindSafe for SstFileWriter<'_> {}
impl std::panic::RefUnwindSafe for SstFileWriter<'_> {}

fn not_open() -> Error {
    Error::invalid("File is not opened")
}

impl<'a> SstFileWriter<'a> {
    /// A writer with the comparator and the compression of `opts`.
    pub fn create(opts: &'a Options) -> Self {
        Self { options: opts.clone(), state: Mutex::default(), borrow: PhantomData }
    }

    /// Starts a file, in place of any at `path`.
    pub fn open<P: AsRef<Path>>(&'a self, path: P) -> Result<(), Error> {
        let compression = match self.options.family.compression {
            None | Some(DBCompressionType::Snappy) => Compression::Snappy,
            Some(DBCompressionType::Lz4 | DBCompressionType::Lz4hc) => Compression::Lz4,
            Some(_) => Compression::None,
        };
        let env = self.options.database.native_env();
        env.remove_if_present(path.as_ref())?;
        let writer = SstWriter::create_in(&env, path.as_ref(), comparator_of(&self.options), compression)?;
        *self.state.lock() = WriterState { open: Some(writer), finished_bytes: 0 };
        Ok(())
    }

    /// Ends and syncs the file, which must have an entry.
    pub fn finish(&mut self) -> Result<(), Error> {
        let state = self.state.get_mut();
        if state.open.as_ref().is_some_and(SstWriter::is_empty) {
            return Err(Error::invalid("Cannot create sst file with no entries"));
        }
        state.finished_bytes = state.open.take().ok_or_else(not_open)?.finish()?;
        Ok(())
    }

    /// The length of the file so far.
    pub fn file_size(&self) -> u64 {
        let state = self.state.lock();
        state.open.as_ref().map_or(state.finished_bytes, SstWriter::file_bytes)
    }

    /// Adds a value. Each key must be after the last.
    pub fn put<K: AsRef<[u8]>, V: AsRef<[u8]>>(&mut self, key: K, value: V) -> Result<(), Error> {
        self.add(key.as_ref(), &[], Change::Put(value.as_ref()))
    }

    /// Adds a value as of the timestamp `ts`.
    pub fn put_with_ts<K, V, S>(&mut self, key: K, ts: S, value: V) -> Result<(), Error>
    where
        K: AsRef<[u8]>,
        V: AsRef<[u8]>,
        S: AsRef<[u8]>,
    {
        self.add(key.as_ref(), ts.as_ref(), Change::Put(value.as_ref()))
    }

    /// Adds a merge operand.
    pub fn merge<K: AsRef<[u8]>, V: AsRef<[u8]>>(&mut self, key: K, value: V) -> Result<(), Error> {
        self.add(key.as_ref(), &[], Change::Merge(value.as_ref()))
    }

    /// Adds the removal of a key.
    pub fn delete<K: AsRef<[u8]>>(&mut self, key: K) -> Result<(), Error> {
        self.add(key.as_ref(), &[], Change::Delete)
    }

    /// Adds the removal of a key as of the timestamp `ts`.
    pub fn delete_with_ts<K: AsRef<[u8]>, S: AsRef<[u8]>>(&mut self, key: K, ts: S) -> Result<(), Error> {
        let change = if ts.as_ref().is_empty() { Change::Delete } else { Change::DeleteAtTimestamp };
        self.add(key.as_ref(), ts.as_ref(), change)
    }

    /// Adds the removal of the database's keys from `begin_key` up to `end_key`. It hides nothing in this file, and may
    /// come in any order.
    pub fn delete_range<K: AsRef<[u8]>>(&mut self, begin_key: K, end_key: K) -> Result<(), Error> {
        Ok(self.open_for(&[])?.delete_range(begin_key.as_ref(), end_key.as_ref())?)
    }

    fn add(&mut self, key: &[u8], timestamp: &[u8], change: Change<'_>) -> Result<()> {
        let writer = self.open_for(timestamp)?;
        let added =
            if timestamp.is_empty() { writer.add(key, change) } else { writer.add(&[key, timestamp].concat(), change) };
        Ok(added?)
    }

    fn open_for(&mut self, timestamp: &[u8]) -> Result<&mut SstWriter> {
        let order = self.options.family.comparator.as_ref().and_then(|comparator| comparator.timestamps.as_ref());
        if timestamp.len() != order.map_or(0, |order| order.size) {
            return Err(Error::invalid("Timestamp size mismatch"));
        }
        self.state.get_mut().open.as_mut().ok_or_else(not_open)
    }
}
