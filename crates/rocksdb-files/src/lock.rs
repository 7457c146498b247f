//! RocksDB's `LOCK`. It is an `fcntl` lock, which on Linux's local file systems ebbdb's `flock` does not see.
#![allow(unsafe_code, clippy::disallowed_methods, reason = "`Fs` has no such lock, and no simulated RocksDB holds one")]

use std::fs::File;
use std::io;
use std::path::Path;

use ebbdb::{Error, ErrorKind, Result};
use ebbdb_base::IoContext;

use crate::files::LOCK;

/// Keeps RocksDB from opening `dir` for writing until the result is dropped, or fails if it has. Changes nothing, so a
/// directory that has no lock file, such as a checkpoint, is not locked.
pub(crate) fn exclude_rocksdb(dir: &Path) -> Result<Option<File>> {
    let path = dir.join(LOCK);
    let file = match File::open(&path) {
        Err(error) if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) => {
            return Ok(None);
        }
        file => file.trying("open", &path)?,
    };
    match share(file) {
        Err(error) if matches!(error.kind(), io::ErrorKind::WouldBlock | io::ErrorKind::PermissionDenied) => {
            let message = "RocksDB has this database open: close it, or take a checkpoint and use that";
            Err(Error::new(ErrorKind::Locked, message).in_file(dir))
        }
        file => file.trying("lock", &path).map(Some),
    }
}

/// The lock belongs to the descriptor, so unlike a plain `fcntl` lock it meets one that this process holds.
#[cfg(any(target_os = "linux", target_os = "android", target_os = "macos"))]
fn share(file: File) -> io::Result<File> {
    match whole_file(&file, libc::F_OFD_SETLK) {
        Ok(_) => Ok(file),
        Err(refusal) => {
            let holder = whole_file(&file, libc::F_OFD_GETLK);
            if holder.is_ok_and(|holder| u32::try_from(holder.l_pid) == Ok(std::process::id())) {
                // Closing any descriptor of the file would release the lock of the RocksDB in this process.
                std::mem::forget(file);
            }
            Err(refusal)
        }
    }
}

#[cfg(all(unix, not(any(target_os = "linux", target_os = "android", target_os = "macos"))))]
fn share(file: File) -> io::Result<File> {
    whole_file(&file, libc::F_SETLK).map(|_| file)
}

/// On Windows RocksDB opens the file for itself alone, so to have it open is the lock.
#[cfg(not(unix))]
fn share(file: File) -> io::Result<File> {
    Ok(file)
}

/// Runs `command` for a shared lock on all of `file`.
#[cfg(unix)]
fn whole_file(file: &File, command: libc::c_int) -> io::Result<libc::flock> {
    use std::os::fd::AsRawFd;

    // SAFETY: `flock` holds only integers, and zeros mean the whole file.
    let mut lock: libc::flock = unsafe { std::mem::zeroed() };
    lock.l_type = libc::F_RDLCK as _;
    // SAFETY: the descriptor is open, and every lock command takes a pointer to one `flock`.
    match unsafe { libc::fcntl(file.as_raw_fd(), command, &raw mut lock) } {
        -1 => Err(io::Error::last_os_error()),
        _ => Ok(lock),
    }
}
