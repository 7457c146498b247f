//! Budgets that databases share.

use std::fmt;
use std::sync::Arc;

use ebbdb_base::{Charge, Env, Error, Result};
use ebbdb_executor::ThreadPriority;
use ebbdb_ratelimit::IoLimit;

use crate::resources::{MemoryBudget, SharedResources};
use crate::sealed::seal_for_budget;

/// One memory budget, one I/O limit and one choice of threads, for any number of databases. Clones share them.
///
/// A database that is opened without any gets its own, which [`Db::resources`](crate::Db::resources) returns. All can
/// be changed while the databases run.
///
/// ```
/// use ebbdb::{Db, IoLimit, Resources};
///
/// # let dir = tempfile::tempdir().unwrap();
/// let resources = Resources::new(512 << 20)?;
/// resources.set_io_limit(IoLimit::BytesPerSecond(200_000_000))?;
/// let tasks: Vec<Db> = (0..8)
///     .map(|task| Db::builder().resources(&resources).open_or_create(dir.path().join(format!("task-{task}"))))
///     .collect::<Result<_, _>>()?;
/// assert!(resources.memory().used_bytes() <= 512 << 20);
/// # Ok::<(), ebbdb::Error>(())
/// ```
#[derive(Clone)]
pub struct Resources(pub(crate) Arc<SharedResources>);

/// Memory that the application has [taken](Resources::reserve) from a budget, until this is dropped.
#[must_use = "the memory goes back when this is dropped"]
pub struct Reservation([Charge; 2]);

impl Reservation {
    /// How much was granted.
    pub fn bytes(&self) -> usize {
        self.0[0].bytes()
    }
}

impl fmt::Debug for Reservation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Reservation").field(&self.bytes()).finish()
    }
}

/// Who holds the memory of some [`Resources`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct MemoryUse {
    /// The budget.
    pub budget_bytes: u64,
    /// The write buffers' share of it.
    pub write_buffer_budget_bytes: u64,
    /// Unflushed writes, and flushed ones that open cursors still hold.
    pub write_buffer_bytes: u64,
    /// The properties blocks of open tables, and those of their filters and indexes that there is room for.
    pub table_bytes: u64,
    /// About what running flushes, compactions and uploads hold, what is kept ready for the next writes, and what the
    /// application has reserved.
    pub working_bytes: u64,
    /// The block cache, which may take what the others leave, and the cached values of keys with many merge operands.
    pub cache_bytes: u64,
    /// The size of the mapped tables. Their pages are the kernel's cache, and are not in the budget.
    pub mapped_bytes: u64,
}

impl MemoryUse {
    /// All that counts against the budget.
    pub fn used_bytes(&self) -> u64 {
        self.write_buffer_bytes + self.table_bytes + self.working_bytes + self.cache_bytes
    }
}

impl Resources {
    /// A budget of `memory_bytes`, at least 1 MiB, with no limit on I/O. Memory is taken only as it is needed.
    pub fn new(memory_bytes: usize) -> Result<Self> {
        let memory = MemoryBudget::new(memory_bytes, usize::MAX)?;
        Ok(Self(Arc::new(SharedResources::new(memory, Env::default().clock))))
    }

    /// Changes the budget. The cache gives way at once, and write buffers as soon as they are flushed.
    pub fn set_memory(&self, bytes: usize) -> Result<()> {
        self.0.memory.resize(bytes).map(|()| self.seal_what_is_over())
    }

    /// Changes the share of the budget that unflushed writes may take: from 0.05 to 0.8, and half by default. A larger
    /// one means fewer flushes and less compaction. The cache has it while it is free.
    pub fn set_write_buffer_share(&self, share: f64) -> Result<()> {
        self.0.memory.set_write_buffer_share(share).map(|()| self.seal_what_is_over())
    }

    /// Takes up to `bytes` from the cache's part of the budget, for a cache of the application's own. All reservations
    /// together get at most a quarter of the budget.
    ///
    /// ```
    /// let resources = ebbdb::Resources::new(16 << 20)?;
    /// let (first, second) = (resources.reserve(3 << 20), resources.reserve(3 << 20));
    /// assert_eq!((first.bytes(), second.bytes()), (3 << 20, 1 << 20));
    /// assert_eq!(resources.memory().used_bytes(), 4 << 20);
    /// drop(first);
    /// assert_eq!(resources.reserve(3 << 20).bytes(), 3 << 20);
    /// # Ok::<(), ebbdb::Error>(())
    /// ```
    pub fn reserve(&self, bytes: usize) -> Reservation {
        Reservation(self.0.memory.lend(bytes))
    }

    /// Who holds the memory now.
    pub fn memory(&self) -> MemoryUse {
        let memory = &self.0.memory;
        MemoryUse {
            budget_bytes: memory.bytes() as u64,
            write_buffer_budget_bytes: memory.write_buffer_bytes() as u64,
            write_buffer_bytes: memory.memtables.used() as u64,
            table_bytes: memory.tables.used() as u64,
            working_bytes: (memory.working.used() + memory.memtables.page_pool().bytes()) as u64,
            cache_bytes: (memory.cache.used() + memory.merge_caches.used()) as u64,
            mapped_bytes: self.0.tenants().iter().map(|tenant| tenant.mapped_bytes()).sum(),
        }
    }

    /// Limits what flushes, compactions, uploads and restores write, to at least 64 KiB a second.
    ///
    /// Flushes come first, then checkpoints, then compaction, which gets a tenth of the limit while a checkpoint is
    /// uploaded. Logs, recovery and `close` are never held back.
    pub fn set_io_limit(&self, limit: IoLimit) -> Result<()> {
        self.0.limiter.set_limit(limit)
    }

    /// The limit on I/O.
    pub fn io_limit(&self) -> IoLimit {
        self.0.limiter.limit()
    }

    /// The bytes that have been written by the work which the limit covers.
    pub fn io_bytes(&self) -> u64 {
        self.0.limiter.bytes()
    }

    /// Has at most `threads` flushes and as many compactions run at once, each of which is spread over at most as many
    /// threads. From 1 to 1,024.
    ///
    /// With `None`, the default, the databases take turns with all others in the process that have that default. Those
    /// run as many flushes, and as many compactions, as half the cores, and at least two.
    pub fn set_threads(&self, threads: impl Into<Option<usize>>) -> Result<()> {
        let threads = threads.into();
        if let Some(threads) = threads.filter(|threads| !(1..=1024).contains(threads)) {
            return Err(Error::invalid(format!("the number of threads must be from 1 to 1024, not {threads}")));
        }
        *self.0.threads.limit.lock() = threads;
        Ok(())
    }

    /// Changes the priority of flushes and compactions, and of the uploads of checkpointers that are made later.
    pub fn set_thread_priority(&self, priority: ThreadPriority) {
        *self.0.threads.priority.lock() = priority;
    }

    fn seal_what_is_over(&self) {
        // Each round seals one database, so there need be no more rounds than those.
        _ = self.0.tenants().iter().all(|_| seal_for_budget(&self.0));
    }
}

impl fmt::Debug for Resources {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Resources").field("memory", &self.0.memory.bytes()).field("io_limit", &self.io_limit()).finish()
    }
}
