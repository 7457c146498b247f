//! What is done to a database's directory without opening it.

use std::path::{Path, PathBuf};

use ebbdb::{Db, DbBuilder};
use parking_lot::Mutex;

use crate::comparator::Bytewise;
use crate::error::Result;
use crate::options::StoredOptions;
use crate::{DEFAULT_COLUMN_FAMILY_NAME, Error, ErrorKind, Options, files};

pub(crate) const LOCK: &str = "LOCK";

static OPEN_HERE: Mutex<Vec<PathBuf>> = Mutex::new(Vec::new());

/// Notes that this process has a directory locked, since RocksDB has other words for that, which programs look for.
pub(super) struct OpenHere(PathBuf);

impl OpenHere {
    pub(super) fn new(path: &Path) -> Self {
        OPEN_HERE.lock().push(path.to_owned());
        Self(path.to_owned())
    }
}

impl Drop for OpenHere {
    fn drop(&mut self) {
        let mut open = OPEN_HERE.lock();
        open.iter().position(|path| *path == self.0).map(|at| open.swap_remove(at));
    }
}

/// Gives the refusal of a second writer RocksDB's words.
pub(crate) fn locked(error: ebbdb::Error, dir: &Path) -> Error {
    if error.kind() != ebbdb::ErrorKind::Locked {
        return error.into();
    }
    let lock = dir.join(LOCK);
    let detail = if OPEN_HERE.lock().iter().any(|open| Some(open.as_path()) == error.path()) {
        format!("lock hold by current process: {}: No locks available", lock.display())
    } else {
        format!("While lock file: {}: Resource temporarily unavailable", lock.display())
    };
    Error::new(ErrorKind::IOError, detail)
}

pub(super) fn no_database(dir: &Path) -> Error {
    let (cause, path) = ("No such file or directory", dir.join("CURRENT"));
    let detail = format_args!("{cause}: While opening a file for sequentially reading: {}: {cause}", path.display());
    Error::new(ErrorKind::IOError, detail)
}

pub(super) fn builder(options: &Options) -> DbBuilder {
    let comparator = options.family.comparator.clone();
    let builder = Db::builder().env(options.database.native_env()).comparator(Bytewise);
    ebbdb::compat::with_comparators_by_family(builder, move |_| Some(comparator.clone()?))
}

pub(crate) fn list_families(options: &Options, dir: &Path) -> Result<Vec<String>> {
    if let Some(source) = files::rocksdb_in(&options.database.native_env(), dir)? {
        return Ok(source.families()?.into_iter().map(|family| family.name).collect());
    }
    let stored = match ebbdb::compat::stored_families(&builder(options), dir) {
        Err(error) if error.kind() == ebbdb::ErrorKind::NotFound => return Err(no_database(dir)),
        stored => stored?,
    };
    let others = stored.into_iter().map(|family| family.name).filter(|name| name != DEFAULT_COLUMN_FAMILY_NAME);
    Ok([DEFAULT_COLUMN_FAMILY_NAME.to_owned()].into_iter().chain(others).collect())
}

pub(crate) fn destroy(options: &Options, dir: &Path) -> Result<()> {
    let env = options.database.native_env();
    if let Some(source) = files::rocksdb_in(&env, dir)? {
        files::destroy(source).map_err(|error| locked(error, dir))?;
    }
    builder(options).destroy(dir).map_err(|error| locked(error, dir))?;
    StoredOptions::remove(&env, dir)?;
    // It stays if it holds anything else.
    _ = env.fs.remove_dir(dir);
    Ok(())
}
