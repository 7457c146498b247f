//! A file system whose writes go through a throttle.

use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use ebbdb_base::{Access, DirLock, DiskSpace, Fs, ReadFile, WriteFile};

use crate::Throttle;

/// Holds the files that it creates to a limit, and is otherwise the file system under it.
pub struct ThrottledFs {
    /// The file system under it.
    pub inner: Arc<dyn Fs>,
    /// The limit.
    pub throttle: Throttle,
}

struct ThrottledFile {
    inner: Box<dyn WriteFile>,
    throttle: Throttle,
}

impl Fs for ThrottledFs {
    fn create_new(&self, path: &Path) -> io::Result<Box<dyn WriteFile>> {
        Ok(Box::new(ThrottledFile { inner: self.inner.create_new(path)?, throttle: self.throttle.clone() }))
    }

    fn open(&self, path: &Path, access: Access) -> io::Result<Box<dyn ReadFile>> {
        self.inner.open(path, access)
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        self.inner.rename(from, to)
    }

    fn hard_link(&self, from: &Path, to: &Path) -> io::Result<()> {
        self.inner.hard_link(from, to)
    }

    fn remove_file(&self, path: &Path) -> io::Result<()> {
        self.inner.remove_file(path)
    }

    fn create_dir(&self, path: &Path) -> io::Result<()> {
        self.inner.create_dir(path)
    }

    fn list(&self, dir: &Path) -> io::Result<Vec<OsString>> {
        self.inner.list(dir)
    }

    #[track_caller]
    fn sync_dir(&self, dir: &Path) -> io::Result<()> {
        self.inner.sync_dir(dir)
    }

    fn absolute(&self, path: &Path) -> io::Result<PathBuf> {
        self.inner.absolute(path)
    }

    fn lock(&self, path: &Path) -> io::Result<DirLock> {
        self.inner.lock(path)
    }

    fn space(&self, dir: &Path) -> io::Result<DiskSpace> {
        self.inner.space(dir)
    }
}

impl WriteFile for ThrottledFile {
    fn append(&self, bytes: &[u8]) -> io::Result<()> {
        self.throttle.pass(bytes, |piece| self.inner.append(piece))
    }

    #[track_caller]
    fn sync(&self) -> io::Result<()> {
        self.inner.sync()
    }

    fn start_writeback(&self, offset: u64, len: u64) {
        self.inner.start_writeback(offset, len);
    }
}
