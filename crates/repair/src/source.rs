//! The damaged directory: which files it has, and what each says that it is.

use std::collections::BTreeMap;
use std::io;
use std::ops::Range;
use std::path::{Path, PathBuf};

use ebbdb_base::{Access, DbId, DirLock, Env, ErrorKind, IoContext, ReadFile, Result, TableId};
use ebbdb_directory::{CURRENT, Directory, log_number_in};
use ebbdb_manifest::MANIFEST_NAME;
use ebbdb_sst::{Salvage, TableDir, TableProperties};
use ebbdb_tree::TableOrigin;
use ebbdb_wal::{LogIdentity, LogReader, WRITE_AHEAD_LOG};

use crate::{Damage, Loss, Repaired};

/// The unit in which a device fails to read.
const SECTOR_BYTES: usize = 4096;

pub(crate) struct Source<'a> {
    env: &'a Env,
    pub(crate) path: PathBuf,
    /// The database's id, as `CURRENT` gives it.
    pub(crate) id: Option<DbId>,
    pub(crate) has_manifest: bool,
    /// The tables, by the id inside each file if that can be read, so that a renamed file is found.
    pub(crate) tables: BTreeMap<TableId, FoundTable>,
    /// The logs, by the number inside each file if that can be read.
    pub(crate) logs: BTreeMap<u64, FoundLog>,
    _lock: Option<DirLock>,
}

pub(crate) struct FoundTable {
    pub(crate) path: PathBuf,
    pub(crate) size: u64,
    pub(crate) properties: Option<TableProperties>,
    pub(crate) origin: Option<TableOrigin>,
}

pub(crate) struct FoundLog {
    pub(crate) path: PathBuf,
    pub(crate) size: u64,
    pub(crate) identity: LogIdentity,
    pub(crate) has_records: bool,
}

impl<'a> Source<'a> {
    pub(crate) fn survey(env: &'a Env, directory: &Directory<'_>, report: &mut Repaired) -> Result<Self> {
        let _lock = directory.exclude_writers()?;
        let (path, names) = (directory.path().to_owned(), directory.names()?);
        let id = match directory.read_marker() {
            Err(error) if error.kind() == ErrorKind::Corruption => None,
            id => id?,
        };
        let has_manifest = names.iter().any(|name| name == MANIFEST_NAME);
        let mut source = Self { env, path, id, has_manifest, tables: BTreeMap::new(), logs: BTreeMap::new(), _lock };
        for name in &names {
            let path = source.path.join(name);
            let displaced = match (TableDir::id_in(name), log_number_in(name)) {
                (Some(id), _) => source.add_table(path, id)?,
                (_, Some(number)) => source.add_log(path, number)?,
                _ => None,
            };
            report.unused_files.extend(displaced);
        }
        if id.is_none() {
            if !has_manifest && source.tables.is_empty() && source.logs.is_empty() {
                return Err(directory.not_found());
            }
            let path = source.path.join(CURRENT);
            let file = names.iter().any(|name| name == CURRENT).then(|| source.open(&path)).transpose()?;
            report.damage.push(Damage { path, bytes: file.map(|file| 0..file.size()), loss: Loss::Nothing });
        }
        Ok(source)
    }

    fn add_table(&mut self, path: PathBuf, named: TableId) -> Result<Option<PathBuf>> {
        let file = self.open(&path)?;
        let (id, properties) = Salvage::identify(&*file, &path)?.unzip();
        let origin = properties.as_ref().and_then(|properties| TableOrigin::decode(&properties.origin).ok());
        let id = id.unwrap_or(named);
        if id != named && self.tables.contains_key(&id) {
            return Ok(Some(path));
        }
        Ok(self.tables.insert(id, FoundTable { path, size: file.size(), properties, origin }).map(|other| other.path))
    }

    fn add_log(&mut self, path: PathBuf, named: u64) -> Result<Option<PathBuf>> {
        let (mut log, _) = self.open_log(&path, named)?;
        let identity = log.identity();
        if identity.number != named && self.logs.contains_key(&identity.number) {
            return Ok(Some(path));
        }
        let found = FoundLog { path, size: log.size(), identity, has_records: log.next_record()?.is_some() };
        Ok(self.logs.insert(identity.number, found).map(|other| other.path))
    }

    /// Opens a log, taking it for `number` if its head is damaged. Gives the bytes of such a head too.
    pub(crate) fn open_log(&self, path: &Path, number: u64) -> Result<(LogReader, Option<Range<u64>>)> {
        let mend = |stored: LogIdentity| LogIdentity { db: self.id.unwrap_or(stored.db), number };
        LogReader::salvage(self.open(path)?, path, WRITE_AHEAD_LOG, mend)
    }

    /// A file that cannot be opened fails the repair: the cause is more often a permission or a limit than damage.
    pub(crate) fn open(&self, path: &Path) -> Result<Box<dyn ReadFile>> {
        Ok(Box::new(Forgiving(self.env.fs.open(path, Access::Sequential).trying("open", path)?)))
    }
}

/// Gives zeros for the sectors that the device cannot read, so that they cost no more than any other damage.
struct Forgiving(Box<dyn ReadFile>);

impl ReadFile for Forgiving {
    fn size(&self) -> u64 {
        self.0.size()
    }

    fn read_exact_at(&self, mut buffer: &mut [u8], mut offset: u64) -> io::Result<()> {
        if self.0.read_exact_at(buffer, offset).is_ok() {
            return Ok(());
        }
        while !buffer.is_empty() {
            let len = buffer.len().min(SECTOR_BYTES - (offset % SECTOR_BYTES as u64) as usize);
            let (sector, rest) = buffer.split_at_mut(len);
            if self.0.read_exact_at(sector, offset).is_err() {
                sector.fill(0);
            }
            (buffer, offset) = (rest, offset + len as u64);
        }
        Ok(())
    }
}
