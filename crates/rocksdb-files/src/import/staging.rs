//! Puts a new database in place, so that no crash leaves part of one that opens.
//!
//! The database is built in a folder of its directory, and its files are then moved up. Meanwhile `CURRENT` holds a mark
//! that both engines refuse, and the last step replaces it. A conversion sets its mark only once the database is built:
//! before that the directory is still RocksDB's, and after it every step can be done again.

use std::fs::File;
use std::io;
use std::path::{Component, Path, PathBuf};

use ebbdb::env::{DirLock, Env};
use ebbdb::{Error, ErrorKind, Result};
use ebbdb_base::IoContext;

use crate::files::{CURRENT, LOCK, check_empty, draft_of, number_in, publish, read_start};
use crate::lock::exclude_rocksdb;
use crate::source::{Source, missing};

/// The folder of a converted directory that holds RocksDB's files. RocksDB opens it as it would have the directory.
pub const ORIGINALS_FOLDER: &str = "rocksdb-original";
const STAGING_FOLDER: &str = "ebbdb-staging";

/// The engine shows a `CURRENT` that starts with "unfinished" as the reason why it does not open.
const IMPORT_MARK: &str = "unfinished import from RocksDB: run it again\n";
/// RocksDB's own `CURRENT` follows it.
pub(crate) const CONVERSION_MARK: &str = "unfinished conversion from RocksDB: open it for writing with ebbdb-rocksdb\n";

/// For the manifest, and the engine's own reserve.
const SPARE_BYTES: u64 = 16 << 20;

pub(super) struct Staging<'a> {
    env: &'a Env,
    dir: &'a Path,
    folder: PathBuf,
    _locks: (DirLock, Option<File>),
}

impl<'a> Staging<'a> {
    fn lock(env: &'a Env, dir: &'a Path) -> Result<Self> {
        let take_own = || {
            let path = dir.join(LOCK);
            match env.fs.lock(&path) {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
                    Err(Error::new(ErrorKind::Locked, "the directory is in use").in_file(dir))
                }
                lock => lock.trying("lock", &path),
            }
        };
        // First, because to open and close the file would release the lock of a RocksDB in this process.
        let mut excluded = exclude_rocksdb(dir)?;
        if excluded.is_none() {
            // This creates the file.
            drop(take_own()?);
            excluded = exclude_rocksdb(dir)?;
        }
        let locks = match take_own() {
            // On NFS, SMB, macOS and the BSDs the two kinds of lock meet, so the one in the way may be `excluded`. There
            // ebbdb's own keeps RocksDB out too, and the second cannot be had again.
            Err(error) if error.kind() == ErrorKind::Locked && excluded.is_some() => {
                drop(excluded);
                (take_own()?, exclude_rocksdb(dir).ok().flatten())
            }
            own => (own?, excluded),
        };
        Ok(Self { env, dir, folder: dir.join(STAGING_FOLDER), _locks: locks })
    }

    /// Where to build the database.
    pub(super) fn folder(&self) -> &Path {
        &self.folder
    }

    pub(super) fn for_import(source: &'a Source, dir: &'a Path) -> Result<Self> {
        let env = &source.env;
        if dir.as_os_str().is_empty() {
            return Err(Error::invalid("the database's path is empty"));
        }
        if resolved(env, dir)?.starts_with(resolved(env, &source.dir)?) {
            return Err(Error::invalid("the new database must be outside RocksDB's directory").in_file(dir));
        }
        let check = || match read_start(env, &dir.join(CURRENT), 256)? {
            Some(mark) if mark == IMPORT_MARK.as_bytes() => Ok(()),
            _ => {
                // If the engine finds no database, its manifest is that of a creation which was cut short.
                let opened = ebbdb::Db::builder().env(env.clone()).open_read_only(dir);
                let is_unused = opened.is_err_and(|error| error.kind() == ErrorKind::NotFound);
                let leftovers: &[_] = if is_unused { &["MANIFEST", "MANIFEST.new"] } else { &[] };
                check_empty(env, dir, &[&[LOCK, STAGING_FOLDER, &draft_of(CURRENT)], leftovers].concat())
            }
        };
        check()?;
        env.create_dirs(dir)?;
        let staging = Self::lock(env, dir)?;
        check()?;
        publish(env, dir, CURRENT, IMPORT_MARK.as_bytes())?;
        staging.remove_moved_in()?;
        staging.clear().map(|()| staging)
    }

    /// Removes the files that an earlier import had moved up when it stopped.
    fn remove_moved_in(&self) -> Result<()> {
        let is_engines = |name: &&String| {
            name.ends_with(".wal") || (name.ends_with(".sst") && !is_rocksdbs(name)) || *name == "MANIFEST"
        };
        let names = self.env.names_in(self.dir)?;
        names.iter().filter(is_engines).try_for_each(|name| self.env.remove_if_present(&self.dir.join(name)))
    }

    /// Leaves the target of a failed import with only its lock file.
    pub(super) fn abandon(&self) -> Result<()> {
        self.clear()?;
        self.env.remove_if_present(&self.dir.join(CURRENT))
    }

    /// Removes the folder. `CURRENT` goes first, so that part of it never opens.
    pub(super) fn clear(&self) -> Result<()> {
        let names = self.env.names_in(&self.folder)?;
        let mut names = [CURRENT].into_iter().chain(names.iter().map(String::as_str));
        names.try_for_each(|name| self.env.remove_if_present(&self.folder.join(name)))?;
        // An empty one does no harm.
        _ = self.env.fs.remove_dir(&self.folder);
        Ok(())
    }

    pub(super) fn for_conversion(source: &'a Source) -> Result<Self> {
        Self::lock(&source.env, &source.dir)
    }

    pub(super) fn prepare_conversion(&self, source_bytes: u64) -> Result<()> {
        check_empty(self.env, &self.dir.join(ORIGINALS_FOLDER), &[LOCK])?;
        self.clear()?;
        // LZ4 takes more room than the stronger codecs. If this is too little, the copy fails and is removed.
        let needed_bytes = source_bytes + source_bytes / 2 + SPARE_BYTES;
        match self.env.fs.space(self.dir) {
            Ok(space) if space.available_bytes < needed_bytes => {
                let message = format!(
                    "converting this RocksDB database needs {} MiB, and {} MiB are free: make room, or use `ebb import` \
                     to put it on another disk",
                    needed_bytes.div_ceil(1 << 20),
                    space.available_bytes >> 20
                );
                Err(Error::new(ErrorKind::NoSpace, message).in_file(self.dir))
            }
            _ => Ok(()),
        }
    }

    /// From here on the directory is no longer RocksDB's. `current` is what its `CURRENT` held.
    pub(super) fn commit_conversion(&self, current: &str) -> Result<()> {
        self.env.sync_dir(&self.folder)?;
        self.env.sync_dir(self.dir)?;
        publish(self.env, self.dir, CURRENT, [CONVERSION_MARK, current].concat().as_bytes())
    }

    pub(super) fn move_originals_out(&self, current: &str) -> Result<()> {
        let originals = self.dir.join(ORIGINALS_FOLDER);
        // This also syncs the mark, which a run that crashed may not have.
        self.env.create_dirs(&originals)?;
        self.move_all(self.dir, &originals, is_rocksdbs)?;
        publish(self.env, &originals, CURRENT, current.as_bytes())
    }

    pub(super) fn move_in(self) -> Result<()> {
        self.move_all(&self.folder, self.dir, |name| ![CURRENT, LOCK].contains(&name))?;
        let staged = self.folder.join(CURRENT);
        let current = read_start(self.env, &staged, 256)?.ok_or_else(|| missing(&staged, ""))?;
        publish(self.env, self.dir, CURRENT, &current)?;
        _ = self.clear();
        Ok(())
    }

    /// The MANIFEST goes first, so that part of the database never opens, and `CURRENT` last, so that this can be redone.
    pub(super) fn remove_originals(self) -> Result<()> {
        self.clear()?;
        let names = self.env.names_in(self.dir)?;
        let (manifests, rest): (Vec<_>, Vec<_>) = names
            .iter()
            .map(String::as_str)
            .filter(|name| is_rocksdbs(name))
            .partition(|name| name.starts_with("MANIFEST-"));
        for group in [manifests, rest, vec![CURRENT, LOCK]] {
            group.into_iter().try_for_each(|name| self.env.remove_if_present(&self.dir.join(name)))?;
            self.env.sync_dir(self.dir)?;
        }
        Ok(())
    }

    /// A power cut may keep only half of a rename between directories, so each file first gets its new name durably.
    fn move_all(&self, from: &Path, to: &Path, is_chosen: impl Fn(&str) -> bool) -> Result<()> {
        let mut names = self.env.names_in(from)?;
        names.retain(|name| is_chosen(name));
        for name in &names {
            let (old, new) = (from.join(name), to.join(name));
            self.env.remove_if_present(&new)?;
            match self.env.fs.hard_link(&old, &new) {
                Err(error) if matches!(error.kind(), io::ErrorKind::Unsupported | io::ErrorKind::PermissionDenied) => {
                    self.env.fs.rename(&old, &new)
                }
                linked => linked,
            }
            .trying("move", &old)?;
        }
        self.env.sync_dir(to)?;
        names.iter().try_for_each(|name| self.env.remove_if_present(&from.join(name)))?;
        self.env.sync_dir(from)
    }
}

/// Whether RocksDB gives files this name. Others in its directory are the application's, and stay.
fn is_rocksdbs(name: &str) -> bool {
    let numbered = [
        ("", ".sst"),
        ("", ".log"),
        ("", ".blob"),
        ("", ".dbtmp"),
        ("MANIFEST-", ""),
        ("OPTIONS-", ""),
        ("OPTIONS-", ".dbtmp"),
        ("LOG.old.", ""),
    ];
    matches!(name, "IDENTITY" | "LOG")
        || numbered.into_iter().any(|(prefix, suffix)| number_in(name, prefix, suffix).is_some())
}

/// Where `path` leads, or would once its directories were created.
fn resolved(env: &Env, path: &Path) -> Result<PathBuf> {
    let mut real = PathBuf::new();
    for part in env.fs.absolute(path).trying("resolve", path)?.components() {
        if part == Component::ParentDir {
            real.pop();
        } else {
            real.push(part);
            real = real.canonicalize().unwrap_or(real);
        }
    }
    Ok(real)
}
