//! Counts memory by owner.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use crate::{PageLease, PagePool, PageRequest};

/// The bytes that one kind of owner holds. Clones share the count.
#[derive(Clone, Debug, Default)]
pub struct MemoryAccount(Arc<Counts>);

#[derive(Debug)]
struct Counts {
    used: AtomicUsize,
    limit: AtomicUsize,
    page_pool: Arc<PagePool>,
}

impl Default for Counts {
    fn default() -> Self {
        Self { used: AtomicUsize::new(0), limit: AtomicUsize::new(usize::MAX), page_pool: Arc::default() }
    }
}

impl MemoryAccount {
    /// The bytes held now.
    #[inline]
    pub fn used(&self) -> usize {
        self.0.used.load(Relaxed)
    }

    /// Sets the limit that [`has_room_for`](Self::has_room_for) goes by. There is none at first.
    pub fn set_limit(&self, bytes: usize) {
        self.0.limit.store(bytes, Relaxed);
    }

    /// The limit.
    pub fn limit(&self) -> usize {
        self.0.limit.load(Relaxed)
    }

    /// For an owner that can do without the memory.
    pub fn has_room_for(&self, bytes: usize) -> bool {
        self.used().saturating_add(bytes) <= self.limit()
    }

    /// The memory that is ready for its owners. It does not count as used.
    #[inline]
    pub fn page_pool(&self) -> &PagePool {
        &self.0.page_pool
    }

    /// Counts `bytes` until the charge is dropped.
    pub fn charge(&self, bytes: usize) -> Charge {
        let charge = Charge { account: self.clone(), bytes: AtomicUsize::new(0) };
        charge.grow(bytes);
        charge
    }
}

/// Bytes counted against a [`MemoryAccount`] for as long as this lives.
#[derive(Debug)]
pub struct Charge {
    account: MemoryAccount,
    bytes: AtomicUsize,
}

impl Charge {
    /// Counts more.
    pub fn grow(&self, bytes: usize) {
        self.bytes.fetch_add(bytes, Relaxed);
        self.account.0.used.fetch_add(bytes, Relaxed);
    }

    /// Counts less.
    pub fn shrink(&self, bytes: usize) {
        self.bytes.fetch_sub(bytes, Relaxed);
        self.account.0.used.fetch_sub(bytes, Relaxed);
    }

    /// Gets memory, and counts it.
    pub fn take(&self, want: PageRequest) -> PageLease {
        let pages = self.account.0.page_pool.take(want);
        self.grow(pages.len());
        pages
    }

    /// Says that such memory will soon be [taken](Self::take).
    pub fn request(&self, want: PageRequest) {
        self.account.page_pool().order(want);
    }

    /// What it counts against.
    pub fn account(&self) -> &MemoryAccount {
        &self.account
    }

    /// The bytes counted.
    #[inline]
    pub fn bytes(&self) -> usize {
        self.bytes.load(Relaxed)
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        self.account.0.used.fetch_sub(self.bytes(), Relaxed);
    }
}
