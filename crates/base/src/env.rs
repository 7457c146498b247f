//! The outside world: files, time and randomness. The engine reaches them only through these traits.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;
use std::{fmt, io};

use crate::{Bytes, IoContext, Result, platform};

/// A write-ahead log may end in this many zeros, as room for its next records.
pub const ROOM_BYTES_MAX: u64 = 256 << 10;

/// A file system.
pub trait Fs: Send + Sync + 'static {
    /// Creates a file, which must not exist.
    fn create_new(&self, path: &Path) -> io::Result<Box<dyn WriteFile>>;
    /// As [`create_new`](Self::create_new), for many small appends. The file may end in up to [`ROOM_BYTES_MAX`] zeros.
    /// With [`Access::Mapped`] it may be written through a mapping, and a crash may then leave any part of an append.
    fn create_log(&self, path: &Path, _access: Access) -> io::Result<Box<dyn WriteFile>> {
        self.create_new(path)
    }
    /// Opens a file to read. It stays readable after it is removed, unless the process is short of descriptors.
    fn open(&self, path: &Path, access: Access) -> io::Result<Box<dyn ReadFile>>;
    /// Renames a file atomically, replacing any at `to`.
    fn rename(&self, from: &Path, to: &Path) -> io::Result<()>;
    /// Gives a file a second name.
    fn hard_link(&self, from: &Path, to: &Path) -> io::Result<()>;
    /// Removes a file.
    fn remove_file(&self, path: &Path) -> io::Result<()>;
    /// Creates a directory, which must not exist, in one that does.
    fn create_dir(&self, path: &Path) -> io::Result<()>;
    /// Removes a directory, which must be empty. Nothing depends on it, so one that cannot may fail.
    fn remove_dir(&self, _path: &Path) -> io::Result<()> {
        Err(io::ErrorKind::Unsupported.into())
    }
    /// The names in a directory, in any order.
    fn list(&self, dir: &Path) -> io::Result<Vec<OsString>>;
    /// Until this returns, a power cut may undo any creation, rename or removal in `dir`.
    #[track_caller]
    fn sync_dir(&self, dir: &Path) -> io::Result<()>;
    /// Makes a file that an earlier process wrote survive a power cut, as it reads now. That process's sync may have
    /// failed and left its pages marked clean, so the bytes must be written over themselves first.
    ///
    /// Only a full disk needs this: without it, nothing can be deleted there until the recovered logs are flushed.
    #[track_caller]
    fn sync_again(&self, _path: &Path) -> io::Result<()> {
        Err(io::ErrorKind::Unsupported.into())
    }
    /// `path` in a form that does not depend on the working directory.
    fn absolute(&self, path: &Path) -> io::Result<PathBuf> {
        Ok(path.to_owned())
    }
    /// Locks the file at `path`, creating it if need be. Fails with `WouldBlock` if anyone else holds the lock.
    fn lock(&self, path: &Path) -> io::Result<DirLock>;
    /// The room on the file system that holds `dir`. It is only reported, so one that cannot tell may fail.
    fn space(&self, _dir: &Path) -> io::Result<DiskSpace> {
        Err(io::ErrorKind::Unsupported.into())
    }
}

/// The room on a file system.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct DiskSpace {
    /// What a process without privileges may still write.
    pub available_bytes: u64,
    /// Its size.
    pub capacity_bytes: u64,
}

/// Holds a lock until it is dropped.
pub type DirLock = Box<dyn Send + Sync>;

/// How a file will be read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Access {
    /// From front to back.
    Sequential,
    /// In small pieces anywhere.
    Random,
    /// As `Random`, through a memory mapping if one can be had. A failure is an error there too.
    Mapped,
}

/// A file that only grows. One thread appends; others may sync at the same time.
pub trait WriteFile: Send + Sync {
    /// Hands `bytes` to the kernel. After an error, any prefix of them may have been written.
    fn append(&self, bytes: &[u8]) -> io::Result<()>;
    /// Makes what was appended survive a power cut. After an error, never trust a later success.
    #[track_caller]
    fn sync(&self) -> io::Result<()>;
    /// Lengthens a log to `len` with zeros, which later appends overwrite, so that their syncs need not record a new
    /// length. Promises nothing.
    fn make_room(&self, _len: u64) {}
    /// Starts writing a range to the device, so that a later sync is short. Promises nothing.
    fn start_writeback(&self, _offset: u64, _len: u64) {}
}

/// A file open for reading.
pub trait ReadFile: Send + Sync {
    /// Its length when it was opened.
    fn size(&self) -> u64;
    /// Fills `buffer` from `offset`, or fails with `UnexpectedEof`.
    fn read_exact_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<()>;
    /// The whole file, if it is in memory that is always safe to read. Real files give none, since a device can fail.
    fn mapping(&self) -> Option<Bytes> {
        None
    }
    /// Where the file is in memory, if reading it takes no system call. The address serves only to prefetch.
    #[doc(hidden)]
    fn mapped_address(&self) -> Option<usize> {
        self.mapping().map(|bytes| bytes.as_ptr().addr())
    }
    /// Says that a range will be read soon. Promises nothing.
    fn will_need(&self, _offset: u64, _len: u64) {}
}

/// A source of time.
pub trait Clock: Send + Sync + 'static {
    /// The time since 1970, which may jump either way.
    fn wall(&self) -> Duration;
    /// The time since some fixed moment. It never jumps, and it runs while the machine is suspended.
    fn monotonic(&self) -> Duration;
    /// Lets time pass.
    fn sleep(&self, duration: Duration);
}

/// A source of identifiers.
pub trait Entropy: Send + Sync + 'static {
    /// A number that no call anywhere has returned before.
    fn unique(&self) -> u128;
}

/// The outside world as one value. The default is the real one.
#[derive(Clone)]
pub struct Env {
    /// Files.
    pub fs: Arc<dyn Fs>,
    /// Time.
    pub clock: Arc<dyn Clock>,
    /// Identifiers.
    pub entropy: Arc<dyn Entropy>,
}

impl Default for Env {
    fn default() -> Self {
        let system = Arc::new(platform::System);
        Self { fs: system.clone(), clock: system.clone(), entropy: system }
    }
}

impl fmt::Debug for Env {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Env").finish_non_exhaustive()
    }
}

// Conveniences for ebbdb's own crates.
#[doc(hidden)]
impl Env {
    /// Makes the names in `dir` survive a power cut.
    #[track_caller]
    pub fn sync_dir(&self, dir: &Path) -> Result<()> {
        self.fs.sync_dir(dir).trying("sync the directory", dir)
    }

    /// The names in `dir` that are UTF-8, in order, or none if it does not exist.
    pub fn names_in(&self, dir: &Path) -> Result<Vec<String>> {
        let names = match self.fs.list(dir) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Vec::new(),
            names => names.trying("list", dir)?,
        };
        let mut names: Vec<_> = names.into_iter().filter_map(|name| name.into_string().ok()).collect();
        names.sort_unstable();
        Ok(names)
    }

    /// Removes a file that may already be gone.
    pub fn remove_if_present(&self, path: &Path) -> Result<()> {
        match self.fs.remove_file(path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
            result => result.trying("remove", path),
        }
    }

    /// Creates `dir` and any missing parents, and makes their names survive a power cut.
    pub fn create_dirs(&self, dir: &Path) -> Result<()> {
        let Some(parent) = dir.parent() else { return Ok(()) };
        let parent = if parent.as_os_str().is_empty() { Path::new(".") } else { parent };
        let is_missing = match self.fs.list(dir) {
            Ok(_) => false,
            Err(error) if error.kind() == io::ErrorKind::PermissionDenied => false,
            Err(error) if error.kind() == io::ErrorKind::NotFound && parent != dir => true,
            Err(error) => return Err(error).trying("create the directory", dir),
        };
        if is_missing {
            self.create_dirs(parent)?;
            match self.fs.create_dir(dir) {
                Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {}
                created => created.trying("create the directory", dir)?,
            }
        }
        // The deepest one that exists may have been made by a run that stopped before this sync. A parent that we may
        // not read, or that is on a file system which takes no writes, is not ours to sync.
        use io::ErrorKind::{InvalidInput, PermissionDenied, ReadOnlyFilesystem};
        self.sync_dir(parent).or_else(|error| match error.io_kind() {
            Some(PermissionDenied) => Ok(()),
            Some(InvalidInput | ReadOnlyFilesystem) if !is_missing => Ok(()),
            _ => Err(error),
        })
    }
}
