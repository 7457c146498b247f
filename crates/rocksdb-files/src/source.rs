//! Finding the files of a RocksDB database.

use std::path::{Path, PathBuf};

use ebbdb::env::{Env, ReadFile};
use ebbdb::{Error, ErrorKind, Result};
use ebbdb_base::IoContext;

use crate::files::{CURRENT, number_in, open_if_present, read_start};
use crate::import::{CONVERSION_MARK, ORIGINALS_FOLDER};
use crate::manifest::Manifest;
use crate::options::{OptionsFile, unescape};

/// RocksDB writes about 8 KiB for each family.
const OPTIONS_BYTES_MAX: usize = 128 << 20;

/// What a directory holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Contents {
    /// A RocksDB database.
    RocksDb,
    /// A conversion that was cut short in its last step. [`Import::in_place`](crate::Import::in_place) finishes it.
    UnfinishedConversion,
    /// Anything else: an ebbdb database, other files, or nothing.
    Other,
}

/// Where a RocksDB database is.
#[derive(Clone, Debug)]
#[must_use]
pub struct Source {
    pub(crate) env: Env,
    pub(crate) dir: PathBuf,
    wal_dir: Option<PathBuf>,
    table_dirs: Vec<PathBuf>,
}

/// A family of a [`Source`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct SourceFamily {
    /// Its name, with `\xNN` for each byte that is not UTF-8.
    pub name: String,
    /// The name of its comparator.
    pub comparator: String,
}

/// A write-ahead log.
pub(crate) struct LogFile {
    pub(crate) number: u64,
    pub(crate) path: PathBuf,
    pub(crate) bytes: u64,
}

impl Source {
    /// The database, checkpoint or restored backup in `dir`.
    pub fn new(dir: impl Into<PathBuf>) -> Self {
        Self { env: Env::default(), dir: dir.into(), wal_dir: None, table_dirs: Vec::new() }
    }

    /// Says where the logs are, for a database with a `wal_dir`. The path in its OPTIONS file is never followed: in a
    /// copy, that leads to the original's logs.
    pub fn wal_dir(self, dir: impl Into<PathBuf>) -> Self {
        Self { wal_dir: Some(dir.into()), ..self }
    }

    /// Adds a place to look for tables and blob files, for a database with `db_paths` or `cf_paths`.
    pub fn table_dir(mut self, dir: impl Into<PathBuf>) -> Self {
        self.table_dirs.push(dir.into());
        self
    }

    /// Replaces the file system and the clock, for the source and for what is made of it.
    pub fn env(self, env: Env) -> Self {
        Self { env, ..self }
    }

    /// Whether the directory is RocksDB's.
    pub fn contents(&self) -> Result<Contents> {
        Ok(self.current()?.0)
    }

    /// The families, in the order of their creation.
    pub fn families(&self) -> Result<Vec<SourceFamily>> {
        let families = self.manifest()?.families.into_values();
        Ok(families.map(|family| SourceFamily { name: family.name, comparator: family.comparator }).collect())
    }

    /// The latest OPTIONS file, if there is one.
    #[doc(hidden)]
    pub fn options(&self) -> Result<Option<OptionsFile>> {
        let mut latest = None;
        for dir in self.homes()? {
            let names = self.env.names_in(&dir)?;
            let files = names.iter().filter_map(|name| Some((number_in(name, "OPTIONS-", "")?, dir.join(name))));
            latest = latest.max(files.max());
        }
        let Some((_, path)) = latest else { return Ok(None) };
        match read_start(&self.env, &path, OPTIONS_BYTES_MAX)? {
            Some(bytes) if bytes.len() == OPTIONS_BYTES_MAX => {
                Err(Error::corruption("the file is too long to be RocksDB's options").in_file(&path))
            }
            bytes => Ok(bytes.map(|bytes| OptionsFile::parse(&bytes))),
        }
    }

    /// What `CURRENT` says, and the line with which RocksDB names its MANIFEST.
    pub(crate) fn current(&self) -> Result<(Contents, String)> {
        let bytes = read_start(&self.env, &self.dir.join(CURRENT), 256)?.unwrap_or_default();
        let line = String::from_utf8_lossy(&bytes);
        Ok(match line.strip_prefix(CONVERSION_MARK) {
            Some(line) => (Contents::UnfinishedConversion, line.to_owned()),
            None if line.starts_with("MANIFEST-") => (Contents::RocksDb, line.into_owned()),
            None => (Contents::Other, String::new()),
        })
    }

    /// Where the MANIFEST and the OPTIONS may be.
    fn homes(&self) -> Result<Vec<PathBuf>> {
        let is_moving = self.contents()? == Contents::UnfinishedConversion;
        Ok([self.dir.clone()].into_iter().chain(is_moving.then(|| self.dir.join(ORIGINALS_FOLDER))).collect())
    }

    pub(crate) fn not_rocksdb(&self) -> Error {
        Error::new(ErrorKind::NotFound, "there is no RocksDB database here: no CURRENT file names a MANIFEST")
            .in_file(&self.dir)
    }

    pub(crate) fn manifest(&self) -> Result<Manifest> {
        let (contents, line) = self.current()?;
        if contents == Contents::Other {
            return Err(self.not_rocksdb());
        }
        let name = line.trim_ascii_end();
        if number_in(name, "MANIFEST-", "").is_none() {
            return Err(Error::corruption("the file does not name a MANIFEST").in_file(&self.dir.join(CURRENT)));
        }
        let (file, path) = self.open_among(&self.homes()?, name)?.ok_or_else(|| missing(&self.dir.join(name), ""))?;
        Manifest::read(file, &path)
    }

    fn open_among<'a>(
        &self,
        dirs: impl IntoIterator<Item = &'a PathBuf>,
        name: &str,
    ) -> Result<Option<(Box<dyn ReadFile>, PathBuf)>> {
        for path in dirs.into_iter().map(|dir| dir.join(name)) {
            if let Some(file) = open_if_present(&self.env, &path)? {
                return Ok(Some((file, path)));
            }
        }
        Ok(None)
    }

    /// A table or a blob file, if it is anywhere.
    pub(crate) fn find_numbered(&self, number: u64, extension: &str) -> Result<Option<(Box<dyn ReadFile>, PathBuf)>> {
        self.open_among([&self.dir].into_iter().chain(&self.table_dirs), &format!("{number:06}.{extension}"))
    }

    pub(crate) fn open_numbered(&self, number: u64, extension: &str) -> Result<(Box<dyn ReadFile>, PathBuf)> {
        self.find_numbered(number, extension)?.ok_or_else(|| {
            let hint = "; if the database has `db_paths` or `cf_paths`, give those directories too";
            missing(&self.dir.join(format!("{number:06}.{extension}")), hint)
        })
    }

    /// The logs that recovery would read, oldest first.
    pub(crate) fn logs(&self, manifest: &Manifest, options: Option<&OptionsFile>) -> Result<Vec<LogFile>> {
        let dir = self.wal_dir.as_ref().unwrap_or(&self.dir);
        let mut logs = Vec::new();
        for name in self.env.fs.list(dir).trying("list", dir)? {
            let number = name.to_str().and_then(|name| number_in(name, "", ".log"));
            let Some(number) = number.filter(|&number| number >= manifest.oldest_log_kept) else { continue };
            let path = dir.join(name);
            let bytes = open_if_present(&self.env, &path)?.ok_or_else(|| missing(&path, ""))?.size();
            logs.push(LogFile { number, path, bytes });
        }
        logs.sort_unstable_by_key(|log| log.number);
        let first_needed = manifest.first_unflushed_log();
        if self.wal_dir.is_none()
            && logs.last().is_none_or(|log| log.number < first_needed)
            && let Some(recorded) = options.and_then(|options| options.db.get("wal_dir")).filter(|dir| !dir.is_empty())
        {
            let recorded = String::from_utf8_lossy(&unescape(recorded)).into_owned();
            let message = format!(
                "there is no log here, and the options name the `wal_dir` {recorded:?}: give the directory of the \
                 logs, or this one if there are none"
            );
            return Err(Error::invalid(message).in_file(&self.dir));
        }
        for (&number, &synced_bytes) in manifest.synced_logs.range(first_needed..) {
            if logs.iter().find(|log| log.number == number).map_or(0, |log| log.bytes) < synced_bytes {
                let message = format!("the file is missing or cut short: {synced_bytes} bytes of it were synced");
                return Err(Error::corruption(message).in_file(&dir.join(format!("{number:06}.log"))));
            }
        }
        Ok(logs)
    }
}

pub(crate) fn missing(path: &Path, hint: &str) -> Error {
    Error::corruption(format!("the file is missing{hint}")).in_file(path)
}
