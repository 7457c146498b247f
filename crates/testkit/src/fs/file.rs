//! One file's bytes, in the page cache and on the disk.

use std::io;
use std::sync::Arc;

use super::crash::{Hole, Luck};

/// Shared between forks and mappings until one of them writes.
pub(super) type Contents = Arc<Vec<u8>>;

/// Files only grow, so the disk is held as its differences from the cache and a sync copies nothing.
#[derive(Clone, Default)]
pub(super) struct FileData {
    cache: Contents,
    /// The length that is sure to survive a power cut.
    synced_len: usize,
    /// The kernel believes that the bytes before this are on the disk, and will not write them again.
    clean_len: usize,
    /// Where that belief is wrong.
    holes: Vec<Hole>,
}

impl FileData {
    pub fn cache(&self) -> &Contents {
        &self.cache
    }

    pub fn append(&mut self, bytes: &[u8]) {
        Arc::make_mut(&mut self.cache).extend_from_slice(bytes);
    }

    pub fn sync(&mut self) {
        self.synced_len = self.cache.len();
        self.clean_len = self.cache.len();
    }

    /// Writes some of the dirty bytes and marks them all clean, as a failed sync does.
    pub fn write_back_partly(&mut self, luck: &mut Luck<'_>) {
        self.holes.extend(luck.holes(self.clean_len..self.cache.len()));
        self.clean_len = self.cache.len();
    }

    pub fn evict(&mut self) {
        for hole in self.holes.drain(..) {
            Arc::make_mut(&mut self.cache)[hole.offset..][..hole.bytes.len()].copy_from_slice(&hole.bytes);
        }
    }

    pub fn cut_power(&mut self, luck: &mut Luck<'_>) {
        self.evict();
        if self.synced_len < self.cache.len() {
            let len = luck.surviving_len(self.synced_len..self.cache.len());
            if len < self.cache.len() {
                self.cache = Arc::new(self.cache[..len].to_vec());
            }
            self.write_back_partly(luck);
            self.evict();
            self.sync();
        }
    }

    /// Changes the cached bytes and makes the disk match them.
    pub fn rewrite(&mut self, change: impl FnOnce(&mut Vec<u8>) -> io::Result<()>) -> io::Result<()> {
        change(Arc::make_mut(&mut self.cache))?;
        self.holes.clear();
        self.sync();
        Ok(())
    }
}
