use std::time::Duration;

use crate::MIB;

#[derive(Clone, Copy, PartialEq)]
pub enum Style {
    Leveled,
    Universal,
    Fifo,
}

/// How to open an engine. Each adapter takes the fields that have a meaning for it.
#[derive(Clone)]
pub struct Settings {
    /// ebbdb's whole budget. A peer gets a cache of this size, and its memtables on top.
    pub memory_bytes: usize,
    pub logged: bool,
    /// Every commit is synced.
    pub synced: bool,
    /// The values are counters, with a merge operator where the engine has those.
    pub has_counters: bool,
    /// `None` leaves the choice to the engine.
    pub style: Option<Style>,
    /// In the logical time of [`advance_time`](super::Engine::advance_time).
    pub ttl: Option<Duration>,
    /// Set when the caller flushes after about so many bytes. The peers then scale their levels down to match.
    pub flush_bytes: Option<usize>,
    /// RocksDB maps its tables, instead of reading them with `pread`.
    pub mapped_reads: bool,
    /// ebbdb reads its tables with `pread`, and does not map its log.
    pub unmapped: bool,
    /// RocksDB turns on its remedies for runs of tombstones.
    pub delete_heavy: bool,
    /// RocksDB compacts every table of this age, by the wall clock.
    pub compaction_period: Option<Duration>,
    /// The limit on flushes and compactions, which fjall does not have.
    pub io_bytes_per_second: Option<u64>,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            memory_bytes: 256 * MIB,
            logged: false,
            synced: false,
            has_counters: false,
            style: None,
            ttl: None,
            flush_bytes: None,
            mapped_reads: false,
            unmapped: false,
            delete_heavy: false,
            compaction_period: None,
            io_bytes_per_second: None,
        }
    }
}

impl Settings {
    /// The share that ebbdb takes; of the default budget, it is also both peers' default.
    pub(super) fn memtable_bytes(&self) -> usize {
        self.memory_bytes / 4
    }

    /// The size of a flush, as by default, but not so small that the cost of a file dominates.
    pub(super) fn table_bytes(&self) -> usize {
        self.flush_bytes.unwrap_or(self.memtable_bytes()).max(MIB / 4)
    }
}
