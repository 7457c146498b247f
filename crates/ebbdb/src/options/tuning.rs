//! The mechanics, derived from the user's budget.

use ebbdb_base::{Result, cores};
use ebbdb_compaction::TableSizes;

use crate::resources::check_memory;

/// Beyond this, a larger memtable saves little and lengthens recovery.
const MEMTABLE_BYTES_MAX: usize = 256 << 20;

/// Each thread of a flush or a merge has buffers of its own.
const MEMORY_BYTES_PER_CORE: usize = 16 << 20;

/// Sizes that tests shrink, so that a few writes exercise everything.
#[derive(Clone, Copy, Debug)]
pub struct Tuning {
    /// Whatever the budget, a database's memtables are sealed at this, and its writers wait at twice as much.
    pub memtable_bytes: usize,
    /// The most that the block cache takes, whatever the budget.
    pub cache_bytes: usize,
    /// The size of a table in a small family.
    pub table_bytes_least: u64,
    /// The size of a table in a large one.
    pub table_bytes_most: u64,
    /// The manifest is written anew when its edits take more than this, and more than its snapshot.
    pub manifest_edit_bytes: u64,
    /// Once a log is this large, the next is made ready.
    pub large_log_bytes: u64,
    /// A cursor that passes this many dead keys in a row remembers them.
    pub dead_keys_remembered: usize,
    /// A flush or a merge that somebody waits for, or that has the cores to itself, is spread over this many.
    pub cores: usize,
    /// Without threads, work is done by `Db::step` and by calls that wait for it, so a run can be replayed exactly.
    pub has_threads: bool,
}

impl Tuning {
    /// What a database with this memory budget uses.
    pub fn for_memory(memory_bytes: usize) -> Result<Self> {
        check_memory(memory_bytes)?;
        let memtable_bytes = (memory_bytes / 4).min(MEMTABLE_BYTES_MAX);
        Ok(Self {
            memtable_bytes,
            cache_bytes: memory_bytes - memory_bytes / 8 - 2 * memtable_bytes,
            // Each table costs a sync, so even under a small budget a flush should make only one.
            table_bytes_least: (memtable_bytes / 32).max((memtable_bytes / 2).min(1 << 20)).clamp(256 << 10, 2 << 20)
                as u64,
            table_bytes_most: 64 << 20,
            manifest_edit_bytes: 64 << 10,
            large_log_bytes: 4 << 20,
            dead_keys_remembered: 32,
            cores: cores().min(memory_bytes / MEMORY_BYTES_PER_CORE).max(1),
            has_threads: true,
        })
    }

    /// As [`for_memory`](Self::for_memory), but leaves memory to a budget that may change.
    pub(crate) fn under_budget(memory_bytes: usize) -> Result<Self> {
        Ok(Self { memtable_bytes: MEMTABLE_BYTES_MAX, cache_bytes: usize::MAX, ..Self::for_memory(memory_bytes)? })
    }

    pub(crate) fn transfer_threads(&self) -> usize {
        if self.has_threads { ebbdb_checkpoint::Transfer::THREADS } else { 1 }
    }

    pub(crate) fn table_sizes(&self) -> TableSizes {
        TableSizes { least: self.table_bytes_least, most: self.table_bytes_most }
    }
}
