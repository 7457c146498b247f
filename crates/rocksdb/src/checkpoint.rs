//! Checkpoints: copies of a database, made of hard links, that open as databases of their own.

use std::ffi::OsString;
use std::path::Path;

use ebbdb::env::Env;
use ebbdb::{Db, ErrorKind};

use crate::db::directory::LOCK;
use crate::db::{Core, DBInner, Source};
use crate::error::Result;
use crate::options::StoredOptions;
use crate::{DBCommon, Error, ThreadMode, TransactionDB};

/// Makes checkpoints of a database.
pub struct Checkpoint<'db>(&'db Core);

/// Makes checkpoints of a [`TransactionDB`].
pub struct TransactionDBCheckpoint<'db>(&'db Core);

impl<'db> Checkpoint<'db> {
    /// For `db`, which must be open for writing.
    pub fn new<T: ThreadMode, I: DBInner>(db: &'db DBCommon<T, I>) -> Result<Self, Error> {
        Ok(Self(db.core()))
    }
}

impl<'db> TransactionDBCheckpoint<'db> {
    /// For `db`.
    pub fn new<T: ThreadMode>(db: &'db TransactionDB<T>) -> Result<Self, Error> {
        Ok(Self(db.core()))
    }
}

fn create(core: &Core, dir: &Path) -> Result<()> {
    core.check_writable()?;
    let env = core.settings.native_env();
    if env.fs.list(dir).is_ok_and(|names| !is_free(&names)) {
        return Err(Error::invalid("Directory exists"));
    }
    // RocksDB builds aside and renames. Here the directory does not open until it is whole, and may be a mount point.
    match core.db.checkpoint_to(dir) {
        // These two mean that another caller has taken the directory meanwhile.
        Err(error) if matches!(error.kind(), ErrorKind::Locked | ErrorKind::InvalidInput) => Err(error.into()),
        created => {
            let created = created.map_err(Error::from).and_then(|()| core.stored.lock().write(&env, dir));
            created.inspect_err(|_| _ = remove(&env, dir))
        }
    }
}

/// Whether a directory with these names is a new volume, or holds a checkpoint that was cut short.
fn is_free(names: &[OsString]) -> bool {
    let is_bare = !names.is_empty() && names.iter().all(|name| name == "lost+found" || name == LOCK);
    is_bare || names.iter().any(|name| name == "RESTORING")
}

fn remove(env: &Env, dir: &Path) -> Result<()> {
    Db::builder().env(env.clone()).destroy(dir)?;
    StoredOptions::remove(env, dir)?;
    env.remove_if_present(&dir.join(LOCK))?;
    env.fs.remove_dir(dir).map_err(|error| Error::io("removing", dir, &error))
}

macro_rules! create_methods {
    ($($checkpoint:ty),*) => {$(
        impl $checkpoint {
            /// Flushes, and makes `path`, which must not exist, a database with the present contents of this one. After
            /// a failure it can be called again.
            pub fn create_checkpoint<P: AsRef<Path>>(&self, path: P) -> Result<(), Error> {
                create(self.0, path.as_ref())
            }

            /// The same as [`create_checkpoint`](Self::create_checkpoint): a checkpoint has no log, so it always flushes.
            pub fn create_checkpoint_with_log_size<P: AsRef<Path>>(&self, path: P, _log_size_for_flush: u64) -> Result<(), Error> {
                self.create_checkpoint(path)
            }
        }
    )*};
}

create_methods!(Checkpoint<'_>, TransactionDBCheckpoint<'_>);
