//! What databases take from their process and may share: memory, threads and I/O.

mod budget;
mod write_buffers;

use std::sync::{Arc, Weak};

use ebbdb_base::{Clock, Result};
use ebbdb_executor::ThreadSettings;
use ebbdb_ratelimit::RateLimiter;
use parking_lot::Mutex;

pub(crate) use self::budget::{MemoryBudget, check_memory};
pub(crate) use self::write_buffers::{ByteCost, WriteBuffers};

/// A database, as the others that share its resources see it.
pub(crate) trait Tenant: Send + Sync {
    /// The memory of the memtables that take writes.
    fn open_bytes(&self) -> usize;
    /// The memory of those that wait to be flushed.
    fn sealed_bytes(&self) -> usize;
    fn mapped_bytes(&self) -> u64;
    /// A database whose flushes fail keeps its memory, and must not hold up the others.
    fn can_flush(&self) -> bool;
    /// Seals now if no commit is under way, and otherwise has that commit seal. Says whether it sealed.
    fn request_seal(&self) -> bool;
    /// Returns once its oldest sealed memtables are flushed.
    fn wait_for_a_flush(&self) -> Result<()>;
}

pub(crate) struct SharedResources {
    pub(crate) memory: MemoryBudget,
    pub(crate) buffers: WriteBuffers,
    pub(crate) limiter: RateLimiter,
    pub(crate) threads: Arc<ThreadSettings>,
    tenants: Mutex<Vec<Weak<dyn Tenant>>>,
}

impl SharedResources {
    pub(crate) fn new(memory: MemoryBudget, clock: Arc<dyn Clock>) -> Self {
        let (buffers, limiter) = (WriteBuffers::new(clock.clone()), RateLimiter::new(clock));
        Self { memory, buffers, limiter, threads: Arc::default(), tenants: Mutex::default() }
    }

    pub(crate) fn join(&self, tenant: Weak<dyn Tenant>) {
        self.tenants.lock().push(tenant);
        self.memory.rebalance();
    }

    pub(crate) fn leave(&self, tenant: &dyn Tenant) {
        self.tenants.lock().retain(|other| !std::ptr::addr_eq(other.as_ptr(), tenant));
        self.memory.memtables.page_pool().release();
        self.memory.rebalance();
    }

    /// The open databases.
    pub(crate) fn tenants(&self) -> Vec<Arc<dyn Tenant>> {
        self.tenants.lock().iter().filter_map(Weak::upgrade).collect()
    }

    pub(crate) fn tenants_that_can_flush(&self) -> impl Iterator<Item = Arc<dyn Tenant>> {
        self.tenants().into_iter().filter(|tenant| tenant.can_flush())
    }

    /// What unflushed writes may still take.
    #[inline]
    pub(crate) fn write_buffer_room(&self) -> usize {
        self.memory.write_buffer_bytes().saturating_sub(self.buffers.unflushed())
    }

    /// Whether writers are slowed so that the room lasts until the flushes end.
    #[inline]
    pub(crate) fn is_short_of_write_buffers(&self) -> bool {
        self.write_buffer_room() < self.memory.write_buffer_bytes() / 4
    }
}
