//! A database's directory as a whole: its marker, its lock, and creating, filling and emptying it.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::io;
use std::path::{Path, PathBuf};

use ebbdb_base::{Access, DbId, DirLock, Env, Error, ErrorKind, IoContext, Result, checksum, format};
use ebbdb_checkpoint::is_partial_table;
use ebbdb_manifest::{
    Catalog, MANIFEST_DRAFT_NAME, MANIFEST_NAME, ManifestEnd, ManifestWriter, TimeSource, read_manifest,
};
use ebbdb_sst::TableDir;

use crate::names::{CURRENT_DRAFT, LOCK, LOST_AND_FOUND, RESTORING};
use crate::notes::CLOCK_NOTES;
use crate::{ArchivedLog, CURRENT, HISTORY, log_number_in, reserve};

const CURRENT_BYTES_MAX: u64 = 256;

fn marker(id: DbId) -> String {
    let text = format!("ebbdb {} {id}", format::VERSION);
    format!("{text} {:08x}\n", checksum::placed(text.as_bytes(), 0))
}

/// A place where a database is, or may be made.
pub struct Directory<'a> {
    env: &'a Env,
    path: PathBuf,
}

impl<'a> Directory<'a> {
    /// Touches no file.
    pub fn new(env: &'a Env, path: &Path) -> Result<Self> {
        if path.as_os_str().is_empty() {
            return Err(Error::invalid("the database's path is empty"));
        }
        Ok(Self { env, path: env.fs.absolute(path).trying("resolve", path)? })
    }

    /// Its absolute path.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The names in it, or none if it does not exist.
    pub fn names(&self) -> Result<Vec<String>> {
        self.env.names_in(&self.path)
    }

    /// Takes the lock, and first creates the database with `time_source` if that is given and there is none.
    pub fn lock(&self, create_with: Option<TimeSource>) -> Result<DirLock> {
        // The marker is read before locking too, so that another program's directory is left exactly as it is.
        if self.read_marker()?.is_none() {
            create_with.ok_or_else(|| self.not_found())?;
            self.env.create_dirs(&self.path)?;
        }
        let lock = self.take_lock()?;
        if self.read_marker()?.is_none() {
            self.create(create_with.ok_or_else(|| self.not_found())?)?;
        }
        Ok(lock)
    }

    fn take_lock(&self) -> Result<DirLock> {
        let path = self.path.join(LOCK);
        match self.env.fs.lock(&path) {
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
                Err(Error::new(ErrorKind::Locked, "the database is already open for writing").in_file(&self.path))
            }
            lock => lock.trying("lock", &path),
        }
    }

    /// Takes the lock if that changes nothing and is allowed, as on a read-only disk it is not. Fails if a writer has it.
    pub fn exclude_writers(&self) -> Result<Option<DirLock>> {
        match self.names()?.iter().any(|name| name == LOCK).then(|| self.take_lock()) {
            Some(Err(error)) if error.kind() == ErrorKind::Locked => Err(error),
            lock => Ok(lock.and_then(Result::ok)),
        }
    }

    /// Refuses a directory that holds anything but what a failed [`fill`](Self::fill) or creation leaves.
    pub fn check_empty(&self) -> Result<()> {
        let names = match self.env.fs.list(&self.path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(()),
            names => names.trying("list", &self.path)?,
        };
        let refusal =
            |name| Error::invalid(format!("the directory is not empty: it holds {name:?}")).in_file(&self.path);
        let is_of_creation = |name: &OsStr| {
            [LOCK, MANIFEST_DRAFT_NAME, MANIFEST_NAME, CURRENT_DRAFT, LOST_AND_FOUND].iter().any(|own| name == *own)
        };
        if let Some(name) = names.iter().filter(|name| !is_of_creation(name)).min() {
            return Err(refusal(name.as_os_str()));
        }
        self.check_unused()
            .map_err(|error| if error.kind() == ErrorKind::Io { error } else { refusal(MANIFEST_NAME.as_ref()) })
    }

    /// Makes a database of the synced files that `write` puts in this empty directory, and the catalog that it gives.
    /// After an error it removes them, as far as it can.
    pub fn fill<T>(&self, write: impl FnOnce() -> Result<(Catalog, T)>) -> Result<T> {
        self.env.create_dirs(&self.path)?;
        let _lock = self.take_lock()?;
        self.check_empty()?;
        let filled = write().and_then(|(catalog, outcome)| {
            self.publish(&catalog)?;
            self.env.sync_dir(&self.path).map(|()| outcome)
        });
        filled.inspect_err(|_| _ = self.clear())
    }

    /// Refuses a directory that a restore must not write to.
    pub fn check_restorable(&self, may_replace: bool) -> Result<()> {
        if self.names()?.iter().any(|name| name == RESTORING) {
            return Ok(());
        }
        match may_replace.then(|| self.read_marker()) {
            None => self.check_empty(),
            Some(Err(error)) if error.kind() != ErrorKind::Corruption => Err(error),
            Some(_) => Ok(()),
        }
    }

    /// Makes a database of the synced tables that `write` puts here, and the catalog that it gives. What a failure
    /// leaves does not open, unless it is the database that was here before, still whole.
    pub fn restore<T>(&self, may_replace: bool, write: impl FnOnce() -> Result<(Catalog, T)>) -> Result<T> {
        self.check_restorable(may_replace)?;
        self.env.create_dirs(&self.path)?;
        let _lock = self.take_lock()?;
        self.check_restorable(may_replace)?;
        let flag = self.path.join(RESTORING);
        let raise_flag = || {
            match self.env.fs.create_new(&flag) {
                Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {}
                created => _ = created.trying("create", &flag)?,
            }
            self.env.sync_dir(&self.path)
        };
        let has_database = self.names()?.iter().any(|name| name == CURRENT);
        if !has_database {
            raise_flag()?;
        }
        let (catalog, outcome) = write()?;
        if has_database {
            raise_flag()?;
        }
        self.publish(&catalog)?;
        self.remove_predecessor(&catalog)?;
        self.env.sync_dir(&self.path)?;
        self.env.remove_if_present(&flag)?;
        self.env.sync_dir(&self.path).map(|()| outcome)
    }

    /// Removes the database. The marker goes first, so that what a failure leaves is whole or does not open.
    fn clear(&self) -> Result<()> {
        self.remove([CURRENT])?;
        self.remove_predecessor(&Catalog::default())?;
        self.remove([CURRENT_DRAFT, MANIFEST_DRAFT_NAME, MANIFEST_NAME])
    }

    /// Removes every file of the database, whole, damaged or half destroyed. Another program's are left.
    pub fn destroy(&self) -> Result<()> {
        let names = self.names()?;
        if !names.iter().any(|name| [MANIFEST_NAME, RESTORING].contains(&name.as_str()))
            && self.read_marker()?.is_none()
        {
            return Ok(());
        }
        let _lock = self.take_lock()?;
        self.check_restorable(true)?;
        self.remove(HISTORY.names.into_iter().chain(CLOCK_NOTES.names).chain(reserve::NAMES))?;
        self.clear()?;
        self.remove([RESTORING, LOCK])
    }

    /// Makes an empty database. The open that follows syncs the directory, and so the marker's name.
    fn create(&self, time_source: TimeSource) -> Result<()> {
        self.publish(&Catalog { id: DbId(self.env.entropy.unique()), time_source, next_log: 1, ..Catalog::default() })
    }

    /// The marker comes last, so a crash leaves a whole database or none.
    fn publish(&self, catalog: &Catalog) -> Result<()> {
        ManifestWriter::new(self.env.clone(), &self.path, 0).rewrite(catalog)?;
        let (draft, path) = (self.path.join(CURRENT_DRAFT), self.path.join(CURRENT));
        self.env.remove_if_present(&draft)?;
        let file = self.env.fs.create_new(&draft).trying("create", &draft)?;
        file.append(marker(catalog.id).as_bytes()).trying("write", &draft)?;
        file.sync().trying("sync", &draft)?;
        self.env.fs.rename(&draft, &path).trying("create", &path)
    }

    /// Reads the manifest, and checks that it belongs here.
    pub fn read_catalog(&self) -> Result<(Catalog, ManifestEnd)> {
        let id = self.read_marker()?.ok_or_else(|| self.not_found())?;
        let (catalog, end) = read_manifest(&*self.env.fs, &self.path).map_err(Error::required)?;
        if catalog.id != id {
            let message = format!("the manifest is that of database {}, and {CURRENT} that of {id}", catalog.id);
            return Err(Error::corruption(message).at(&self.path.join(MANIFEST_NAME), 0));
        }
        Ok((catalog, end))
    }

    /// The database's id, or `None` if there is surely no database here.
    pub fn read_marker(&self) -> Result<Option<DbId>> {
        let flag = self.path.join(RESTORING);
        match self.env.fs.open(&flag, Access::Sequential) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => {}
            opened => {
                opened.trying("open", &flag)?;
                return Err(
                    Error::invalid("a restore into this directory has not finished: run it again").in_file(&self.path)
                );
            }
        }
        let path = self.path.join(CURRENT);
        let file = match self.env.fs.open(&path, Access::Sequential) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return self.check_unused().map(|()| None),
            file => file.trying("open", &path)?,
        };
        let mut bytes = vec![0; file.size().min(CURRENT_BYTES_MAX) as usize];
        file.read_exact_at(&mut bytes, 0).trying("read", &path)?;
        if bytes.starts_with(b"MANIFEST-") {
            return Err(
                Error::unsupported("this is a RocksDB or LevelDB directory, not an ebbdb one").in_file(&self.path)
            );
        }
        let text = str::from_utf8(&bytes).unwrap_or_default();
        // An import says here what it has not finished, and how to.
        if let Some(reason) = text.lines().next().filter(|line| line.starts_with("unfinished ")) {
            return Err(Error::invalid(format!("the directory holds an {}", reason.escape_debug())).in_file(&self.path));
        }
        let id = text.split(' ').nth(2).and_then(|id| u128::from_str_radix(id, 16).ok()).map(DbId);
        let is_intact =
            |(body, stored): (&str, &str)| stored == format!("{:08x}\n", checksum::placed(body.as_bytes(), 0));
        match id {
            Some(id) if text == marker(id) => Ok(Some(id)),
            _ if text.starts_with("ebbdb ") && text.rsplit_once(' ').is_some_and(is_intact) => {
                Err(Error::unsupported("the database has a newer format than this release reads").in_file(&path))
            }
            _ => Err(Error::corruption("the file is damaged, or is not ebbdb's").at(&path, 0)),
        }
    }

    /// Without a marker, data files mean that it was lost, or that they are another program's.
    fn check_unused(&self) -> Result<()> {
        let names = self.names()?;
        let is_data = |name: &&String| {
            [".sst", ".wal", ".ldb"].iter().any(|end| name.ends_with(end)) || name.starts_with("MANIFEST-")
        };
        let mut used = names.iter().find(is_data).map(String::as_str);
        if used.is_none() && names.iter().any(|name| name == MANIFEST_NAME) {
            used = match read_manifest(&*self.env.fs, &self.path) {
                // A creation that was cut short leaves one that has never had a family.
                Ok((catalog, _)) if catalog.next_family == 0 => None,
                Err(error) if error.kind() == ErrorKind::Io => return Err(error),
                _ => Some(MANIFEST_NAME),
            };
        }
        match used {
            Some(name) if !names.iter().any(|name| name == CURRENT) => {
                Err(Error::corruption(format!("the file is missing, though {name} is there"))
                    .in_file(&self.path.join(CURRENT)))
            }
            _ => Ok(()),
        }
    }

    /// The error that says that there is no database here.
    pub fn not_found(&self) -> Error {
        Error::new(ErrorKind::NotFound, "there is no database here").in_file(&self.path)
    }

    /// The names of the tables and logs that `catalog` does not have and of abandoned drafts, and those of all others.
    pub fn sort_out(&self, catalog: &Catalog) -> Result<(Vec<String>, Vec<String>)> {
        let tables: HashSet<_> = catalog.entries().map(|entry| entry.file.id).collect();
        let is_orphan = |name: &String| {
            TableDir::id_in(name).is_some_and(|id| !tables.contains(&id))
                || is_partial_table(name)
                || [HISTORY.names[1], CLOCK_NOTES.names[1], reserve::NAMES[3]].contains(&name.as_str())
                || log_number_in(name).is_some_and(|number| !catalog.logs.contains(&number))
        };
        Ok(self.names()?.into_iter().partition(is_orphan))
    }

    /// Removes the tables and logs, kept ones too, of whatever database was here before that of `catalog`.
    fn remove_predecessor(&self, catalog: &Catalog) -> Result<()> {
        let (orphans, others) = self.sort_out(catalog)?;
        self.remove(orphans.into_iter().chain(others.into_iter().filter(|name| ArchivedLog::named(name).is_some())))
    }

    fn remove(&self, names: impl IntoIterator<Item = impl AsRef<Path>>) -> Result<()> {
        names.into_iter().try_for_each(|name| self.env.remove_if_present(&self.path.join(name)))
    }
}
