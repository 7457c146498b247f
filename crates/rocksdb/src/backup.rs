//! Incremental backups. Their directory is one of ebbdb's checkpoint stores, which `ebb checkpoint` can read too.
//!
//! ```
//! # use ebbdb_rocksdb as rocksdb;
//! use rocksdb::backup::{BackupEngine, BackupEngineOptions, RestoreOptions};
//! use rocksdb::{DB, Env};
//!
//! # let dir = tempfile::tempdir().unwrap();
//! # let [path, backups, restored] = ["db", "backups", "restored"].map(|name| dir.path().join(name));
//! let db = DB::open_default(path)?;
//! db.put("u/17", "Ines")?;
//! let mut engine = BackupEngine::open(&BackupEngineOptions::new(backups)?, &Env::new()?)?;
//! engine.create_new_backup(&db)?;
//!
//! engine.restore_from_latest_backup(&restored, &restored, &RestoreOptions::default())?;
//! assert_eq!(DB::open_default(&restored)?.get("u/17")?.unwrap(), b"Ines");
//! # Ok::<(), rocksdb::Error>(())
//! ```

use std::path::{Path, PathBuf};

use ebbdb::checkpoint::{CheckpointStore, CheckpointerOptions, Restore};

use crate::db::directory::locked;
use crate::db::{DBInner, Source};
use crate::error::Result;
use crate::options::StoredOptions;
use crate::{DBCommon, Env, Error, ThreadMode};

/// One backup.
pub struct BackupEngineInfo {
    /// When it was made, in seconds since 1970.
    pub timestamp: i64,
    /// Its number. Later ones have higher numbers.
    pub backup_id: u32,
    /// The size of its tables, some of which it may share with other backups.
    pub size: u64,
    /// How many tables it has.
    pub num_files: u32,
}

/// Where backups are kept.
pub struct BackupEngineOptions {
    dir: PathBuf,
    is_synced: bool,
}

impl BackupEngineOptions {
    /// Backups in `backup_dir`, whose file system needs hard links.
    pub fn new<P: AsRef<Path>>(backup_dir: P) -> Result<Self, Error> {
        Ok(Self { dir: backup_dir.as_ref().to_owned(), is_synced: true })
    }

    /// A tuning hint that ebbdb does not need. It has no effect.
    pub fn set_max_background_operations(&mut self, _max_background_operations: i32) {}

    /// A hint: backups are always synced.
    pub fn set_sync(&mut self, sync: bool) {
        self.is_synced = sync;
    }

    /// What was set, or `true`.
    pub fn get_sync(&mut self) -> bool {
        self.is_synced
    }
}

/// The options of a restore.
#[derive(Default)]
pub struct RestoreOptions {
    keeps_logs: bool,
}

impl RestoreOptions {
    /// With `true`, the restore is **refused** if the target holds a database: its logs cannot be replayed on a backup.
    pub fn set_keep_log_files(&mut self, keep_log_files: bool) {
        self.keeps_logs = keep_log_files;
    }
}

/// Makes, lists, checks and restores the backups in one directory.
pub struct BackupEngine {
    store: CheckpointStore,
    env: ebbdb::env::Env,
}

impl BackupEngine {
    /// Opens the directory, creating it if need be. One that holds RocksDB's own backups is refused.
    pub fn open(opts: &BackupEngineOptions, env: &Env) -> Result<Self, Error> {
        let env = env.native.clone();
        if !env.names_in(&opts.dir.join("meta"))?.is_empty() {
            return Err(Error::unsupported(format_args!(
                "{}: these backups are RocksDB's; restore one with RocksDB, and keep new ones in another directory",
                opts.dir.display()
            )));
        }
        env.create_dirs(&opts.dir)?;
        let store = CheckpointStore::in_directory(&opts.dir, env.clone())?;
        store.list()?;
        Ok(Self { store, env })
    }

    /// Flushes `db`, and copies the tables that no earlier backup has.
    pub fn create_new_backup<T: ThreadMode, D: DBInner>(&mut self, db: &DBCommon<T, D>) -> Result<(), Error> {
        let core = db.core();
        core.check_writable()?;
        let checkpointer = core.db.checkpointer(&self.store, CheckpointerOptions::default().retain(usize::MAX))?;
        let options = core.stored.lock().encode();
        checkpointer.begin(options)?.wait()?;
        Ok(checkpointer.close()?)
    }

    /// The same as [`create_new_backup`](Self::create_new_backup), which always flushes.
    pub fn create_new_backup_flush<T: ThreadMode, D: DBInner>(
        &mut self,
        db: &DBCommon<T, D>,
        _flush_before_backup: bool,
    ) -> Result<(), Error> {
        self.create_new_backup(db)
    }

    /// Removes all but the latest `num_backups_to_keep`.
    pub fn purge_old_backups(&mut self, num_backups_to_keep: usize) -> Result<(), Error> {
        Ok(ebbdb::compat::retain_latest(&self.store, num_backups_to_keep)?)
    }

    /// As [`restore_from_backup`](Self::restore_from_backup), for the latest.
    pub fn restore_from_latest_backup<D: AsRef<Path>, W: AsRef<Path>>(
        &mut self,
        db_dir: D,
        _wal_dir: W,
        opts: &RestoreOptions,
    ) -> Result<(), Error> {
        self.restore(Restore::latest(&self.store), db_dir.as_ref(), opts)
    }

    /// Makes a database in `db_dir` of a backup, **replacing** any that is there. A backup has no logs to put elsewhere.
    pub fn restore_from_backup<D: AsRef<Path>, W: AsRef<Path>>(
        &mut self,
        db_dir: D,
        _wal_dir: W,
        opts: &RestoreOptions,
        backup_id: u32,
    ) -> Result<(), Error> {
        self.restore(Restore::id(&self.store, backup_id.into()), db_dir.as_ref(), opts)
    }

    fn restore(&self, restore: Restore, dir: &Path, options: &RestoreOptions) -> Result<()> {
        let builder = ebbdb::Db::builder().env(self.env.clone());
        let is_absent = |error: ebbdb::Error| error.kind() == ebbdb::ErrorKind::NotFound;
        if options.keeps_logs && !ebbdb::compat::stored_families(&builder, dir).is_err_and(is_absent) {
            return Err(Error::unsupported("set_keep_log_files: a database's logs cannot be replayed on a backup"));
        }
        let restored = builder.restore(dir, &restore.replace(), |_| {}).map_err(|error| locked(error, dir))?;
        match restored.checkpoints.first().and_then(|checkpoint| StoredOptions::decode(&checkpoint.metadata)) {
            Some(stored) => stored.write(&self.env, dir),
            None => StoredOptions::remove(&self.env, dir),
        }
    }

    /// Reads every file of a backup, and checks its checksum.
    pub fn verify_backup(&self, backup_id: u32) -> Result<(), Error> {
        Ok(self.store.verify(Some(backup_id.into()), |_| {}).map(drop)?)
    }

    /// The backups, oldest first. As in RocksDB, one that cannot be read is left out.
    pub fn get_backup_info(&self) -> Vec<BackupEngineInfo> {
        let warn = |error: &ebbdb::Error| tracing::warn!(target: "ebbdb", %error, "a backup cannot be listed");
        let describe = |id: u64| {
            let manifest = self.store.manifest(id).inspect_err(warn).ok()?;
            Some(BackupEngineInfo {
                timestamp: (manifest.taken_at().as_millis() / 1000) as i64,
                backup_id: id.try_into().ok()?,
                size: manifest.figures().full_bytes,
                num_files: manifest.files.len() as u32,
            })
        };
        self.store
            .list()
            .inspect_err(warn)
            .unwrap_or_default()
            .iter()
            .filter_map(|listed| describe(listed.id))
            .collect()
    }
}
