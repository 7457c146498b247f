//! Databases' directories, and their size as the file system reports it.

use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;
use std::{fs, thread};

use anyhow::{Context, Result};
use tempfile::TempDir;

/// A new directory under `parent`, removed when dropped.
pub fn scratch_dir(parent: &Path) -> Result<TempDir> {
    fs::create_dir_all(parent)
        .and_then(|()| TempDir::with_prefix_in("db-", parent))
        .with_context(|| format!("creating a directory under {}", parent.display()))
}

/// The size of all files under `dir`. One that compaction deletes meanwhile counts for nothing.
pub fn dir_bytes(dir: &Path) -> u64 {
    let size = |entry: fs::DirEntry| match entry.metadata() {
        Ok(metadata) if metadata.is_dir() => dir_bytes(&entry.path()),
        // A log may be sized in advance as a sparse file, or have blocks reserved past its end. Neither counts.
        Ok(metadata) => metadata.len().min(metadata.blocks() * 512),
        Err(_) => 0,
    };
    fs::read_dir(dir).into_iter().flatten().flatten().map(size).sum()
}

/// Runs `work`, and also returns the largest size of `dir` seen meanwhile, looking once an `interval`.
pub fn with_peak_bytes<T>(dir: &Path, interval: Duration, work: impl FnOnce() -> Result<T>) -> Result<(T, u64)> {
    thread::scope(|scope| {
        let (working, finished) = mpsc::channel::<()>();
        let watcher = scope.spawn(move || {
            let mut peak = dir_bytes(dir);
            while finished.recv_timeout(interval) == Err(RecvTimeoutError::Timeout) {
                peak = peak.max(dir_bytes(dir));
            }
            peak.max(dir_bytes(dir))
        });
        let outcome = work();
        drop(working);
        Ok((outcome?, watcher.join().expect("the watcher does not panic")))
    })
}
