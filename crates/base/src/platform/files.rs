//! The real file system.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use super::System;
use super::sync::{sync_dir, sync_file};
use crate::{Access, DirLock, Fs, ReadFile, WriteFile};

/// The descriptors of tables that are read with `pread`.
static DESCRIPTORS: AtomicUsize = AtomicUsize::new(0);

/// Half of what the process may open.
fn descriptors_max() -> usize {
    #[cfg(unix)]
    let allowed = rustix::process::getrlimit(rustix::process::Resource::Nofile).current;
    #[cfg(not(unix))]
    let allowed: Option<u64> = None;
    allowed.and_then(|allowed| usize::try_from(allowed / 2).ok()).unwrap_or(usize::MAX)
}

/// One of a limited number of things, until it is dropped.
struct Permit(&'static AtomicUsize);

impl Permit {
    fn take(count: &'static AtomicUsize, cap: usize) -> Option<Self> {
        count.fetch_update(Relaxed, Relaxed, |taken| (taken < cap).then_some(taken + 1)).ok().map(|_| Self(count))
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        self.0.fetch_sub(1, Relaxed);
    }
}

impl Fs for System {
    fn create_new(&self, path: &Path) -> io::Result<Box<dyn WriteFile>> {
        Ok(Box::new(Appender(File::create_new(path)?)))
    }

    #[cfg(target_os = "linux")]
    fn create_log(&self, path: &Path, access: Access) -> io::Result<Box<dyn WriteFile>> {
        Ok(Box::new(super::log_file::LogFile::new(File::create_new(path)?, access == Access::Mapped)))
    }

    fn open(&self, path: &Path, access: Access) -> io::Result<Box<dyn ReadFile>> {
        let file = File::open(path)?;
        let size = file.metadata()?.len();
        // Elsewhere we cannot handle a fault in a mapping, and Windows cannot remove a file that is mapped.
        #[cfg(unix)]
        if access == Access::Mapped
            && let Some(mapped) = super::mapped_file::MappedFile::new(&file, size, path)
        {
            return Ok(Box::new(mapped));
        }
        if access == Access::Sequential {
            return Ok(Box::new(PlainFile { file, size, _permit: None }));
        }
        advise_random(&file);
        Ok(match Permit::take(&DESCRIPTORS, descriptors_max()) {
            Some(permit) => Box::new(PlainFile { file, size, _permit: Some(permit) }),
            None => Box::new(ClosedFile { path: path.to_owned(), size }),
        })
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        fs::rename(from, to)
    }

    fn hard_link(&self, from: &Path, to: &Path) -> io::Result<()> {
        fs::hard_link(from, to)
    }

    fn remove_file(&self, path: &Path) -> io::Result<()> {
        fs::remove_file(path)
    }

    fn remove_dir(&self, path: &Path) -> io::Result<()> {
        std::fs::remove_dir(path)
    }

    fn create_dir(&self, path: &Path) -> io::Result<()> {
        fs::create_dir(path)
    }

    fn list(&self, dir: &Path) -> io::Result<Vec<OsString>> {
        fs::read_dir(dir)?.map(|entry| Ok(entry?.file_name())).collect()
    }

    fn sync_dir(&self, dir: &Path) -> io::Result<()> {
        sync_dir(dir)
    }

    fn sync_again(&self, path: &Path) -> io::Result<()> {
        let mut writer = File::options().write(true).open(path)?;
        // Through a buffer, since `io::copy` between two files would ask the kernel to share their blocks.
        let (mut reader, mut buffer) = (File::open(path)?, vec![0; 1 << 20]);
        loop {
            match io::Read::read(&mut reader, &mut buffer)? {
                0 => return super::sync::sync_file(&writer),
                len => io::Write::write_all(&mut writer, &buffer[..len])?,
            }
        }
    }

    fn absolute(&self, path: &Path) -> io::Result<PathBuf> {
        std::path::absolute(path)
    }

    fn lock(&self, path: &Path) -> io::Result<DirLock> {
        let file = File::options().write(true).create(true).truncate(false).open(path)?;
        file.try_lock()?;
        Ok(Box::new(Locked(file)))
    }

    #[cfg(unix)]
    fn space(&self, dir: &Path) -> io::Result<crate::DiskSpace> {
        let disk = rustix::fs::statvfs(dir)?;
        // File systems in user space may report no blocks at all.
        if disk.f_blocks == 0 {
            return Err(io::ErrorKind::Unsupported.into());
        }
        Ok(crate::DiskSpace {
            available_bytes: disk.f_bavail.saturating_mul(disk.f_frsize),
            capacity_bytes: disk.f_blocks.saturating_mul(disk.f_frsize),
        })
    }
}

struct Locked(File);

impl Drop for Locked {
    fn drop(&mut self) {
        // Closing is not enough: a child between `fork` and `exec` shares the descriptor, and so the lock.
        let _ = self.0.unlock();
    }
}

struct Appender(File);

impl WriteFile for Appender {
    fn append(&self, bytes: &[u8]) -> io::Result<()> {
        (&self.0).write_all(bytes)
    }

    fn sync(&self) -> io::Result<()> {
        sync_file(&self.0)
    }

    #[cfg(target_os = "linux")]
    fn start_writeback(&self, offset: u64, len: u64) {
        use std::os::fd::AsRawFd;
        // SAFETY: the call takes no pointer. It does not wait, so it leaves any error for the sync to report.
        unsafe { libc::sync_file_range(self.0.as_raw_fd(), offset as _, len as _, libc::SYNC_FILE_RANGE_WRITE) };
    }
}

/// A table beyond the cap on descriptors, which is opened for each read.
struct ClosedFile {
    path: PathBuf,
    size: u64,
}

impl ReadFile for ClosedFile {
    fn size(&self) -> u64 {
        self.size
    }

    fn read_exact_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<()> {
        let file = File::open(&self.path)?;
        advise_random(&file);
        PlainFile { file, size: self.size, _permit: None }.read_exact_at(buffer, offset)
    }
}

struct PlainFile {
    file: File,
    size: u64,
    _permit: Option<Permit>,
}

impl ReadFile for PlainFile {
    fn size(&self) -> u64 {
        self.size
    }

    #[cfg(unix)]
    fn read_exact_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<()> {
        std::os::unix::fs::FileExt::read_exact_at(&self.file, buffer, offset)
    }

    #[cfg(windows)]
    fn read_exact_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<()> {
        let mut filled = 0;
        while filled < buffer.len() {
            match std::os::windows::fs::FileExt::seek_read(&self.file, &mut buffer[filled..], offset + filled as u64)? {
                0 => return Err(io::ErrorKind::UnexpectedEof.into()),
                count => filled += count,
            }
        }
        Ok(())
    }
}

/// Without this the kernel reads far ahead of each small read.
fn advise_random(file: &File) {
    #[cfg(target_os = "linux")]
    // SAFETY: the call takes no pointer.
    unsafe {
        libc::posix_fadvise(std::os::fd::AsRawFd::as_raw_fd(file), 0, 0, libc::POSIX_FADV_RANDOM);
    }
    let _ = file;
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_lock_excludes_others_until_dropped() {
        let dir = tempfile::tempdir().unwrap();
        let path = dir.path().join("LOCK");
        let held = System.lock(&path).unwrap();
        assert_eq!(System.lock(&path).err().unwrap().kind(), io::ErrorKind::WouldBlock);
        drop(held);
        System.lock(&path).unwrap();
    }
}
