//! The names of the files in a database's directory. Those of tables and of the manifest belong to their crates.

use std::path::{Path, PathBuf};

use ebbdb_base::{Env, Result, Timestamp};

/// It marks the directory as ours. RocksDB looks for the same name, and refuses what it finds in it.
pub const CURRENT: &str = "CURRENT";
pub(crate) const CURRENT_DRAFT: &str = "CURRENT.new";
pub(crate) const LOCK: &str = "LOCK";
/// While it is there, the directory does not open.
pub(crate) const RESTORING: &str = "RESTORING";
/// A new ext4 volume has this directory, and is empty all the same.
pub(crate) const LOST_AND_FOUND: &str = "lost+found";

/// The path of a write-ahead log.
pub fn log_path(dir: &Path, number: u64) -> PathBuf {
    dir.join(format!("{number:06}.wal"))
}

/// The number of the write-ahead log that has this name, if one does.
pub fn log_number_in(name: &str) -> Option<u64> {
    let number = name.strip_suffix(".wal")?.parse().ok()?;
    (log_path(Path::new(""), number) == Path::new(name)).then_some(number)
}

/// A second name of a flushed log, which says until when the log is wanted.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct ArchivedLog {
    /// The number of the log.
    pub number: u64,
    /// The system's time until which it is kept.
    pub until: Timestamp,
}

impl ArchivedLog {
    /// Its path in a database's directory.
    pub fn path_in(&self, dir: &Path) -> PathBuf {
        dir.join(format!("{:06}-{}.kept", self.number, self.until.as_millis()))
    }

    /// Reads a file's name, if it is one of these.
    pub fn named(name: &str) -> Option<Self> {
        let (number, until) = name.strip_suffix(".kept")?.split_once('-')?;
        let log = Self { number: number.parse().ok()?, until: Timestamp::from_millis(until.parse().ok()?) };
        (log.path_in(Path::new("")) == Path::new(name)).then_some(log)
    }

    /// Oldest first.
    pub fn all_in(env: &Env, dir: &Path) -> Result<Vec<Self>> {
        let mut logs: Vec<_> = env.names_in(dir)?.iter().filter_map(|name| Self::named(name)).collect();
        logs.sort_unstable();
        Ok(logs)
    }
}
