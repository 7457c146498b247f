//! Memory that is kept ready for the next memtable.
//!
//! Fresh pages cost their first writer a fault each, which in a virtual machine can take milliseconds. So large pieces
//! come back here, and the next ones are ordered ahead for another thread to make.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use crate::platform::{HUGE_PAGE_BYTES, Pages};

/// The allocator deals well with less.
const BYTES_MIN: usize = 256 << 10;
const SMALL_PAGE_BYTES: usize = 4096;
/// Pooled pages are given back once none has been asked for in this time.
const IDLE_TIME: Duration = Duration::from_secs(10);

/// What kind of memory is wanted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PageRequest {
    /// Just so many bytes, with any contents.
    Any(usize),
    /// At least so many zeros.
    Zeros(usize),
}

impl PageRequest {
    fn bytes(self) -> usize {
        let (Self::Any(bytes) | Self::Zeros(bytes)) = self;
        bytes
    }

    /// Other sizes are not asked for again.
    fn is_common(self) -> bool {
        self.bytes() >= BYTES_MIN && (self.bytes().is_power_of_two() || self.bytes().is_multiple_of(HUGE_PAGE_BYTES))
    }

    fn fits(self, pooled: &PooledPages) -> bool {
        match self {
            Self::Any(bytes) => pooled.pages.len() == bytes,
            Self::Zeros(bytes) => (bytes..2 * bytes).contains(&pooled.pages.len()),
        }
    }

    fn is_met_by(self, pooled: &PooledPages) -> bool {
        self.fits(pooled) && (pooled.is_zeroed || matches!(self, Self::Any(_)))
    }
}

/// The pieces that nobody is using. There are none until it has a limit.
#[derive(Debug, Default)]
pub struct PagePool {
    state: Mutex<PoolState>,
    bytes: AtomicUsize,
    limit: AtomicUsize,
    has_orders: AtomicBool,
    was_asked: AtomicBool,
}

#[derive(Debug, Default)]
struct PoolState {
    /// Oldest first.
    free: VecDeque<PooledPages>,
    orders: Vec<PageRequest>,
    /// When they were last seen to be in demand, by the monotonic clock.
    asked_at: Duration,
}

#[derive(Debug)]
struct PooledPages {
    pages: Pages,
    is_zeroed: bool,
}

/// Pages that go back to their [`PagePool`] when dropped.
#[derive(Debug)]
pub struct PageLease {
    pages: Option<Pages>,
    home: Option<Arc<PagePool>>,
}

impl std::ops::Deref for PageLease {
    type Target = Pages;

    fn deref(&self) -> &Pages {
        self.pages.as_ref().expect("they are taken only by the drop")
    }
}

impl Drop for PageLease {
    fn drop(&mut self) {
        if let Some((home, pages)) = self.home.as_ref().zip(self.pages.take()) {
            home.add(PooledPages { pages, is_zeroed: false });
        }
    }
}

impl PagePool {
    /// The memory that they take.
    pub fn bytes(&self) -> usize {
        self.bytes.load(Relaxed)
    }

    /// Takes up to `limit` from now on, and gives back at once what is over `room`.
    pub fn resize(&self, limit: usize, room: usize) {
        self.limit.store(limit, Relaxed);
        while self.bytes() > room.min(limit) && self.remove(|free| (!free.is_empty()).then_some(0)).is_some() {}
    }

    /// Gives all back.
    pub fn release(&self) {
        self.resize(self.limit.load(Relaxed), 0);
    }

    /// Gives all back if none has been asked for lately. `now` is by the monotonic clock.
    pub fn release_if_idle(&self, now: Duration) {
        let mut state = self.lock();
        if self.was_asked.swap(false, Relaxed) {
            state.asked_at = now;
        } else if now.saturating_sub(state.asked_at) >= IDLE_TIME {
            drop(state);
            self.release();
        }
    }

    /// A pooled piece if one fits, and otherwise fresh pages.
    pub fn take(self: &Arc<Self>, request: PageRequest) -> PageLease {
        let home = request.is_common().then(|| self.clone());
        let pooled = home.as_ref().and_then(|_| {
            self.was_asked.store(true, Relaxed);
            self.remove(|free| free.iter().rposition(|pooled| request.is_met_by(pooled)))
        });
        PageLease { pages: Some(pooled.map_or_else(|| Pages::zeroed(request.bytes()), |pooled| pooled.pages)), home }
    }

    /// Says that such a piece will soon be taken.
    pub fn order(&self, request: PageRequest) {
        if request.is_common() && request.bytes() <= self.limit.load(Relaxed) {
            self.was_asked.store(true, Relaxed);
            let mut state = self.lock();
            if !state.orders.contains(&request) && !state.free.iter().any(|pooled| request.is_met_by(pooled)) {
                state.orders.push(request);
                self.has_orders.store(true, Relaxed);
            }
        }
    }

    /// Whether there are orders since this was last asked.
    #[inline]
    pub fn has_new_requests(&self) -> bool {
        self.has_orders.load(Relaxed) && self.has_orders.swap(false, Relaxed)
    }

    /// Makes what has been ordered, as far as `room` allows fresh pages for it.
    pub fn fill_requests(&self, room: impl Fn() -> usize) {
        let orders = self.lock().orders.clone();
        for request in orders {
            if let Some(PooledPages { mut pages, .. }) =
                self.remove(|free| free.iter().position(|pooled| request.fits(pooled)))
            {
                pages.bytes_mut().fill(0);
                self.add(PooledPages { pages, is_zeroed: true });
            } else if self.bytes() + request.bytes() <= room() {
                let mut pages = Pages::zeroed(request.bytes());
                pages.bytes_mut().iter_mut().step_by(SMALL_PAGE_BYTES).for_each(|byte| *std::hint::black_box(byte) = 0);
                self.add(PooledPages { pages, is_zeroed: true });
            }
            self.lock().orders.retain(|other| *other != request);
        }
    }

    fn lock(&self) -> MutexGuard<'_, PoolState> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn add(&self, pooled: PooledPages) {
        let mut state = self.lock();
        if self.bytes() + pooled.pages.len() <= self.limit.load(Relaxed) {
            self.bytes.fetch_add(pooled.pages.len(), Relaxed);
            state.free.push_back(pooled);
        }
    }

    fn remove(&self, choose: impl FnOnce(&VecDeque<PooledPages>) -> Option<usize>) -> Option<PooledPages> {
        let mut state = self.lock();
        let at = choose(&state.free)?;
        state.free.remove(at).inspect(|pooled| _ = self.bytes.fetch_sub(pooled.pages.len(), Relaxed))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MIB: usize = 1 << 20;

    fn dirty(page_pool: &Arc<PagePool>, bytes: usize) -> *mut u8 {
        let mut lent = page_pool.take(PageRequest::Any(bytes));
        lent.pages.as_mut().unwrap().bytes_mut().fill(7);
        lent.start()
    }

    #[test]
    fn used_pages_come_back_and_pass_for_zeros_only_once_they_are() {
        let page_pool = Arc::new(PagePool::default());
        page_pool.resize(MIB, MIB);
        let start = dirty(&page_pool, MIB);
        let fresh = page_pool.take(PageRequest::Zeros(MIB));
        assert!(fresh.start() != start && fresh.bytes().iter().all(|&byte| byte == 0));

        page_pool.order(PageRequest::Zeros(MIB));
        assert!(page_pool.has_new_requests());
        page_pool.fill_requests(|| 0);
        let zeroed = page_pool.take(PageRequest::Zeros(MIB));
        assert!(zeroed.start() == start && zeroed.bytes().iter().all(|&byte| byte == 0));
        drop((fresh, zeroed));
        assert_eq!(page_pool.bytes(), MIB);
    }

    #[test]
    fn they_go_when_nobody_asks_for_them() {
        let page_pool = Arc::new(PagePool::default());
        page_pool.resize(4 * MIB, 4 * MIB);
        dirty(&page_pool, MIB);
        for (now, kept) in [(IDLE_TIME, MIB), (IDLE_TIME * 3 / 2, MIB), (IDLE_TIME * 2, 0)] {
            page_pool.release_if_idle(now);
            assert_eq!(page_pool.bytes(), kept);
        }
    }
}
