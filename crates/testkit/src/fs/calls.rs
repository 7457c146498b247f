//! The calls that the engine makes. Each is counted, shown to the hook and offered to the faults.

use std::ffi::OsString;
use std::io;
use std::panic::Location;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bytes::Bytes;
use ebbdb_base::{Access, DirLock, DiskSpace, Fs, ReadFile, WriteFile};

use super::dir::InodeId;
use super::fault::{Fault, Progress};
use super::file::Contents;
use super::tree::Tree;
use super::{Op, OpKind, SimFs, SyncSite};
use crate::Rng;

impl SimFs {
    /// Numbers an operation, runs the hook, and returns the fault that strikes it.
    fn begin(&self, op: &mut Op<'_>) -> Option<Fault> {
        let mut controls = self.0.controls.lock();
        op.number = controls.op_count;
        controls.op_count += 1;
        controls.mutation_count += u64::from(op.kind.mutates());
        if let (OpKind::Sync, Some((clock, time))) = (op.kind, &controls.sync_time) {
            clock.advance(*time);
        }
        if let Some(hook) = controls.hook.clone() {
            drop(controls);
            hook(self, op);
            drop(hook);
            controls = self.0.controls.lock();
        }
        let index = controls.faults.iter().position(|fault| (fault.selects)(op))?;
        controls.faults_fired += 1;
        Some(if controls.faults[index].repeats {
            controls.faults[index].clone()
        } else {
            controls.faults.remove(index)
        })
    }

    /// Runs `effect`, unless a fault stops it early; then `interrupted` leaves behind what such a failure would.
    fn run_interruptibly<T>(
        &self,
        mut op: Op<'_>,
        effect: impl FnOnce(&Op<'_>) -> io::Result<T>,
        interrupted: impl FnOnce(Progress, Rng),
    ) -> io::Result<T> {
        let Some(fault) = self.begin(&mut op) else { return effect(&op) };
        match fault.progress {
            Progress::Complete => drop(effect(&op)),
            progress => interrupted(progress, self.0.rng.branch(op.number)),
        }
        Err(fault.failure.into())
    }

    fn run<T>(&self, op: Op<'_>, effect: impl FnOnce(&mut Tree) -> io::Result<T>) -> io::Result<T> {
        self.run_interruptibly(op, |_| effect(&mut self.0.tree.lock()), |_, _| {})
    }

    #[track_caller]
    fn run_sync(
        &self,
        op: Op<'_>,
        effect: impl FnOnce(&mut Tree) -> io::Result<()>,
        interrupted: impl FnOnce(Progress, Rng),
    ) -> io::Result<()> {
        let site = SyncSite { location: Location::caller(), kind: op.kind };
        self.0.sync_sites.lock().insert(site);
        let unless_omitted = |op: &Op<'_>| {
            let omits = self.0.controls.lock().omitted_syncs.clone();
            if omits.is_some_and(|omits| omits(op)) { Ok(()) } else { effect(&mut self.0.tree.lock()) }
        };
        self.run_interruptibly(Op { site: Some(site), ..op }, unless_omitted, interrupted)
    }

    fn run_open(&self, op: Op<'_>, find: impl FnOnce(&mut Tree, &Path) -> io::Result<InodeId>) -> io::Result<Handle> {
        // Not through `run`: a handle locks the tree when it is dropped, as it is after a late fault.
        let open = |op: &Op<'_>| {
            let mut tree = self.0.tree.lock();
            let id = find(&mut tree, op.path)?;
            tree.open_handle(id);
            Ok(Handle { fs: self.clone(), id, path: op.path.to_owned(), holds_lock: op.kind == OpKind::Lock })
        };
        self.run_interruptibly(op, open, |_, _| {})
    }
}

impl Fs for SimFs {
    fn create_new(&self, path: &Path) -> io::Result<Box<dyn WriteFile>> {
        Ok(Box::new(self.run_open(Op::new(OpKind::Create, path), Tree::create)?))
    }

    fn open(&self, path: &Path, access: Access) -> io::Result<Box<dyn ReadFile>> {
        let handle = self.run_open(Op::new(OpKind::Open, path), |tree, path| tree.find(path))?;
        let contents = self.0.tree.lock().data(handle.id).cache().clone();
        if access == Access::Mapped && !self.0.controls.lock().refuses_mappings {
            return Ok(Box::new(MappedFile { contents, _handle: Arc::new(handle) }));
        }
        Ok(Box::new(PlainFile { handle, size: contents.len() as u64 }))
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        self.run(Op { to: Some(to), ..Op::new(OpKind::Rename, from) }, |tree| tree.rename(from, to))
    }

    fn hard_link(&self, from: &Path, to: &Path) -> io::Result<()> {
        self.run(Op { to: Some(to), ..Op::new(OpKind::HardLink, from) }, |tree| tree.hard_link(from, to))
    }

    fn remove_file(&self, path: &Path) -> io::Result<()> {
        self.run(Op::new(OpKind::Remove, path), |tree| tree.remove(path))
    }

    fn create_dir(&self, path: &Path) -> io::Result<()> {
        self.run(Op::new(OpKind::CreateDir, path), |tree| tree.create_dir(path))
    }

    fn list(&self, dir: &Path) -> io::Result<Vec<OsString>> {
        let mut names = self.run(Op::new(OpKind::List, dir), |tree| tree.list(dir))?;
        // Real listings come in no order, so callers must not get away with relying on one.
        let mut rng = self.0.rng.branch(self.op_count());
        (1..names.len()).for_each(|index| names.swap(index, rng.below(index + 1)));
        Ok(names)
    }

    fn sync_dir(&self, dir: &Path) -> io::Result<()> {
        self.run_sync(Op::new(OpKind::SyncDir, dir), |tree| tree.sync_dir(dir), |_, _| {})
    }

    fn sync_again(&self, path: &Path) -> io::Result<()> {
        let sync = |tree: &mut Tree| tree.find(path).and_then(|id| tree.data(id).rewrite(|_| Ok(())));
        self.run_sync(Op::new(OpKind::Sync, path), sync, |_, _| {})
    }

    fn lock(&self, path: &Path) -> io::Result<DirLock> {
        Ok(Box::new(self.run_open(Op::new(OpKind::Lock, path), Tree::lock)?))
    }

    /// Not an operation, so that watching a run does not change it. Without a capacity it cannot tell.
    fn space(&self, _: &Path) -> io::Result<DiskSpace> {
        let capacity_bytes = self.capacity().ok_or(io::ErrorKind::Unsupported)?;
        Ok(DiskSpace { available_bytes: capacity_bytes.saturating_sub(self.used_bytes()), capacity_bytes })
    }
}

/// Keeps a file, and the space that it takes, until dropped.
struct Handle {
    fs: SimFs,
    id: InodeId,
    path: PathBuf,
    holds_lock: bool,
}

impl Drop for Handle {
    fn drop(&mut self) {
        let mut tree = self.fs.0.tree.lock();
        if self.holds_lock {
            tree.unlock(self.id);
        }
        tree.close_handle(self.id);
    }
}

impl WriteFile for Handle {
    fn append(&self, bytes: &[u8]) -> io::Result<()> {
        let write = |bytes| {
            let written = self.fs.0.tree.lock().append(self.id, bytes);
            written.inspect_err(|_| self.fs.0.controls.lock().faults_fired += 1)
        };
        let write_prefix = |progress, mut rng: Rng| {
            if progress == Progress::Partial {
                // The injected error is the one reported, even if the disk is also full.
                let _ = write(&bytes[..rng.below(bytes.len())]);
            }
        };
        self.fs.run_interruptibly(Op::new(OpKind::Append, &self.path), |_| write(bytes), write_prefix)
    }

    fn sync(&self) -> io::Result<()> {
        let sync = |tree: &mut Tree| {
            tree.data(self.id).sync();
            Ok(())
        };
        let lose_pages = |_, rng| self.fs.0.tree.lock().fail_sync(self.id, rng);
        self.fs.run_sync(Op::new(OpKind::Sync, &self.path), sync, lose_pages)
    }
}

fn copy_out(contents: &[u8], buffer: &mut [u8], offset: u64) -> io::Result<()> {
    let rest = usize::try_from(offset).ok().and_then(|offset| contents.get(offset..)).unwrap_or_default();
    buffer.copy_from_slice(rest.get(..buffer.len()).ok_or(io::ErrorKind::UnexpectedEof)?);
    Ok(())
}

struct PlainFile {
    handle: Handle,
    size: u64,
}

impl ReadFile for PlainFile {
    fn size(&self) -> u64 {
        self.size
    }

    fn read_exact_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<()> {
        let Handle { fs, id, path, .. } = &self.handle;
        fs.run(Op::new(OpKind::Read, path), |tree| copy_out(tree.data(*id).cache(), buffer, offset))
    }
}

#[derive(Clone)]
struct MappedFile {
    contents: Contents,
    _handle: Arc<Handle>,
}

impl AsRef<[u8]> for MappedFile {
    fn as_ref(&self) -> &[u8] {
        &self.contents
    }
}

impl ReadFile for MappedFile {
    fn size(&self) -> u64 {
        self.contents.len() as u64
    }

    fn read_exact_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<()> {
        copy_out(&self.contents, buffer, offset)
    }

    fn mapping(&self) -> Option<Bytes> {
        Some(Bytes::from_owner(self.clone()))
    }
}
