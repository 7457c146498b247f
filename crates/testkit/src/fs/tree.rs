//! Paths, inodes and space: the state of a file system, without hooks or faults.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::io::{self, ErrorKind};
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use super::crash::{Crash, Luck};
use super::dir::{Dir, Entry, InodeId};
use super::fault::Failure;
use super::file::{Contents, FileData};
use crate::Rng;

const ROOT: &str = "/";
const RECYCLED_FILES_MAX: usize = 4;

#[derive(Clone, Default)]
struct Inode {
    data: FileData,
    names: usize,
    handles: usize,
    locked: bool,
}

impl Inode {
    fn takes_space(&self) -> bool {
        self.names + self.handles > 0
    }
}

/// A name in a directory that exists, and what it stands for now.
struct Slot {
    dir: PathBuf,
    name: OsString,
    entry: Option<Entry>,
}

impl Slot {
    fn file(&self) -> io::Result<InodeId> {
        match self.entry {
            Some(Entry::File(id)) => Ok(id),
            Some(Entry::Dir) => Err(ErrorKind::IsADirectory.into()),
            None => Err(ErrorKind::NotFound.into()),
        }
    }

    fn vacant(self) -> io::Result<Self> {
        if self.entry.is_none() { Ok(self) } else { Err(ErrorKind::AlreadyExists.into()) }
    }
}

/// Ordered maps keep the sequence of random choices the same from run to run.
#[derive(Clone)]
pub(super) struct Tree {
    dirs: BTreeMap<PathBuf, Arc<Dir>>,
    /// Includes removed files for as long as a power cut could bring them back.
    inodes: BTreeMap<InodeId, Inode>,
    inodes_created: u64,
    /// The files most recently freed for good, oldest first.
    recycled: Vec<Contents>,
    pub capacity_bytes: Option<u64>,
}

impl Default for Tree {
    fn default() -> Self {
        let dirs = BTreeMap::from([(ROOT.into(), Arc::default())]);
        Self { dirs, inodes: BTreeMap::new(), inodes_created: 0, recycled: Vec::new(), capacity_bytes: None }
    }
}

fn absolute(path: &Path) -> io::Result<PathBuf> {
    if path.as_os_str().is_empty() {
        return Err(ErrorKind::NotFound.into());
    }
    let mut absolute = PathBuf::from(ROOT);
    for component in path.components() {
        match component {
            Component::Normal(name) => absolute.push(name),
            Component::ParentDir => _ = absolute.pop(),
            Component::Prefix(_) | Component::RootDir | Component::CurDir => {}
        }
    }
    Ok(absolute)
}

impl Tree {
    fn dir(&self, absolute: &Path) -> io::Result<&Dir> {
        match self.dirs.get(absolute) {
            Some(dir) => Ok(dir),
            None => self.slot(absolute)?.file().and(Err(ErrorKind::NotADirectory.into())),
        }
    }

    fn slot(&self, path: &Path) -> io::Result<Slot> {
        let mut dir = absolute(path)?;
        let Some(name) = dir.file_name().map(OsStr::to_owned) else {
            return Ok(Slot { dir, name: OsString::new(), entry: Some(Entry::Dir) });
        };
        dir.pop();
        Ok(Slot { entry: self.dir(&dir)?.get(&name), dir, name })
    }

    fn dir_mut(&mut self, absolute: &Path) -> &mut Dir {
        Arc::make_mut(self.dirs.get_mut(absolute).expect("the directory was just looked up"))
    }

    fn inode(&mut self, id: InodeId) -> &mut Inode {
        self.inodes.get_mut(&id).expect("an inode outlives its names and handles")
    }

    /// Points slots at new entries, atomically within each directory.
    fn assign(&mut self, changes: &[(&Slot, Option<Entry>)]) {
        for &(slot, entry) in changes {
            if let Some(Entry::File(id)) = slot.entry {
                self.inode(id).names -= 1;
            }
            if let Some(Entry::File(id)) = entry {
                self.inode(id).names += 1;
            }
        }
        for group in changes.chunk_by(|(left, _), (right, _)| left.dir == right.dir) {
            let names: Vec<_> = group.iter().map(|(slot, entry)| (slot.name.as_os_str(), *entry)).collect();
            self.dir_mut(&group[0].0.dir).change(&names);
        }
    }

    pub fn find(&self, path: &Path) -> io::Result<InodeId> {
        self.slot(path)?.file()
    }

    pub fn data(&mut self, id: InodeId) -> &mut FileData {
        &mut self.inode(id).data
    }

    pub fn create(&mut self, path: &Path) -> io::Result<InodeId> {
        let slot = self.slot(path)?.vacant()?;
        self.inodes_created += 1;
        let id = InodeId(self.inodes_created);
        self.inodes.insert(id, Inode::default());
        self.assign(&[(&slot, Some(Entry::File(id)))]);
        Ok(id)
    }

    pub fn create_dir(&mut self, path: &Path) -> io::Result<()> {
        let slot = self.slot(path)?.vacant()?;
        self.dirs.insert(slot.dir.join(&slot.name), Arc::default());
        self.assign(&[(&slot, Some(Entry::Dir))]);
        Ok(())
    }

    pub fn rename(&mut self, from: &Path, to: &Path) -> io::Result<()> {
        let (from, to) = (self.slot(from)?, self.slot(to)?);
        let id = from.file()?;
        // POSIX leaves both names in place when they are links to one file.
        if to.entry.is_none() || to.file()? != id {
            self.assign(&[(&from, None), (&to, from.entry)]);
        }
        Ok(())
    }

    pub fn hard_link(&mut self, from: &Path, to: &Path) -> io::Result<()> {
        let from = self.slot(from)?.entry.ok_or(ErrorKind::NotFound)?;
        let to = self.slot(to)?.vacant()?;
        if from == Entry::Dir {
            return Err(ErrorKind::PermissionDenied.into());
        }
        self.assign(&[(&to, Some(from))]);
        Ok(())
    }

    pub fn remove(&mut self, path: &Path) -> io::Result<()> {
        let slot = self.slot(path)?;
        slot.file()?;
        self.assign(&[(&slot, None)]);
        Ok(())
    }

    pub fn list(&self, dir: &Path) -> io::Result<Vec<OsString>> {
        Ok(self.dir(&absolute(dir)?)?.names())
    }

    pub fn sync_dir(&mut self, dir: &Path) -> io::Result<()> {
        let dir = absolute(dir)?;
        if !self.dir(&dir)?.is_synced() {
            self.dir_mut(&dir).sync();
            self.free_unreachable();
        }
        Ok(())
    }

    pub fn sync_name(&mut self, path: &Path) -> io::Result<()> {
        let slot = self.slot(path)?;
        self.dir_mut(&slot.dir).sync_name(&slot.name);
        Ok(())
    }

    fn free_unreachable(&mut self) {
        self.inodes.retain(|&id, inode| {
            let reachable = inode.takes_space() || self.dirs.values().any(|dir| dir.may_revive(id));
            if !reachable {
                self.recycled.push(inode.data.cache().clone());
            }
            reachable
        });
        self.recycled.drain(..self.recycled.len().saturating_sub(RECYCLED_FILES_MAX));
    }

    pub fn lock(&mut self, path: &Path) -> io::Result<InodeId> {
        let slot = self.slot(path)?;
        let id = if slot.entry.is_none() { self.create(path)? } else { slot.file()? };
        if std::mem::replace(&mut self.inode(id).locked, true) { Err(ErrorKind::WouldBlock.into()) } else { Ok(id) }
    }

    pub fn unlock(&mut self, id: InodeId) {
        self.inode(id).locked = false;
    }

    pub fn open_handle(&mut self, id: InodeId) {
        self.inode(id).handles += 1;
    }

    pub fn close_handle(&mut self, id: InodeId) {
        self.inode(id).handles -= 1;
    }

    pub fn append(&mut self, id: InodeId, bytes: &[u8]) -> io::Result<()> {
        let room = self.capacity_bytes.map_or(u64::MAX, |capacity| capacity.saturating_sub(self.used_bytes()));
        let fitting = room.min(bytes.len() as u64) as usize;
        self.data(id).append(&bytes[..fitting]);
        if fitting == bytes.len() { Ok(()) } else { Err(Failure::NoSpace.into()) }
    }

    pub fn fail_sync(&mut self, id: InodeId, rng: Rng) {
        let recycled = self.recycled.clone();
        self.data(id).write_back_partly(&mut Luck::of_failed_sync(rng, &recycled));
    }

    pub fn evict_cache(&mut self) {
        self.inodes.values_mut().for_each(|inode| inode.data.evict());
    }

    pub fn used_bytes(&self) -> u64 {
        self.inodes.values().filter(|inode| inode.takes_space()).map(|inode| inode.data.cache().len() as u64).sum()
    }

    pub fn open_handles(&self) -> usize {
        self.inodes.values().map(|inode| inode.handles).sum()
    }

    pub fn file_paths(&self) -> Vec<PathBuf> {
        self.dirs.iter().flat_map(|(path, dir)| dir.files().map(|(name, _)| path.join(name))).collect()
    }

    pub fn crash(&mut self, crash: Crash, rng: &Rng) {
        for inode in self.inodes.values_mut() {
            (inode.handles, inode.locked) = (0, false);
        }
        if let Crash::PowerCut(survival) = crash {
            let recycled = self.recycled.clone();
            let mut luck = Luck::of_power_cut(survival, rng, &recycled);
            self.cut_power_to_dirs(&mut luck);
            self.recount_names();
            self.free_unreachable();
            self.inodes.values_mut().for_each(|inode| inode.data.cut_power(&mut luck));
        }
    }

    fn cut_power_to_dirs(&mut self, luck: &mut Luck<'_>) {
        // A parent sorts before its children, so a lost directory takes all that is below it.
        for (path, mut dir) in std::mem::take(&mut self.dirs) {
            if self.slot(&path).is_ok_and(|slot| slot.entry == Some(Entry::Dir)) {
                if !dir.is_synced() {
                    Arc::make_mut(&mut dir).cut_power(luck);
                }
                self.dirs.insert(path, dir);
            }
        }
    }

    fn recount_names(&mut self) {
        self.inodes.values_mut().for_each(|inode| inode.names = 0);
        let named: Vec<_> = self.dirs.values().flat_map(|dir| dir.files()).map(|(_, id)| id).collect();
        named.into_iter().for_each(|id| self.inode(id).names += 1);
    }
}
