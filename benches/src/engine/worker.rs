use std::path::Path;

use anyhow::Result;

/// How a [`Worker`] is laid out.
#[derive(Clone, Copy)]
pub struct Layout {
    pub databases: usize,
    /// In each database.
    pub families: usize,
    /// One budget for all of them, of which write buffers may take half.
    pub memory_bytes: usize,
}

impl Layout {
    pub fn all_families(&self) -> usize {
        self.databases * self.families
    }
}

/// The databases of a stream worker, which keep no log. Families are numbered across all of them.
pub trait Worker: Sized + Sync {
    fn create(dir: &Path, layout: Layout) -> Result<Self>;

    fn put(&self, family: usize, key: &[u8], value: &[u8]) -> Result<()>;

    fn get<T>(&self, family: usize, key: &[u8], read: impl FnOnce(&[u8]) -> T) -> Result<Option<T>>;

    /// As [`Cursor::read`](super::Cursor::read), with a new cursor.
    fn scan(&self, family: usize, start: &[u8], limit: usize, visit: impl FnMut(&[u8], &[u8])) -> Result<()>;

    /// The memory that unflushed writes take, by the engine's own count.
    fn memtable_bytes(&self) -> Result<u64>;

    /// Returns once no flush or compaction is running or due.
    fn settle(&self) -> Result<()>;
}
