//! A TTL for the peers, made as Flink makes it: each value ends with the time of its write, which reads and a
//! compaction filter compare with a clock.

use std::cell::RefCell;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::Settings;

thread_local! {
    static STAMPED: RefCell<Vec<u8>> = const { RefCell::new(Vec::new()) };
}

/// Without a TTL, values pass through unchanged. Clones share the clock.
#[derive(Clone)]
pub struct Stamps {
    ttl_millis: Option<u64>,
    now_millis: Arc<AtomicU64>,
}

impl Stamps {
    pub fn new(settings: &Settings) -> Self {
        Self { ttl_millis: settings.ttl.map(|ttl| ttl.as_millis() as u64), now_millis: Arc::default() }
    }

    pub fn advance(&self, now_millis: u64) {
        self.now_millis.store(now_millis, Relaxed);
    }

    pub fn one_ttl_has_passed(&self) -> bool {
        self.ttl_millis.is_some_and(|ttl| ttl <= self.now_millis.load(Relaxed))
    }

    /// Lends `write` the form of `value` to store.
    #[inline]
    pub fn stamp<T>(&self, value: &[u8], write: impl FnOnce(&[u8]) -> T) -> T {
        if self.ttl_millis.is_none() {
            return write(value);
        }
        STAMPED.with_borrow_mut(|stamped| {
            stamped.clear();
            stamped.extend_from_slice(value);
            stamped.extend_from_slice(&self.now_millis.load(Relaxed).to_be_bytes());
            write(stamped)
        })
    }

    /// The value within `stored`, unless it has expired.
    #[inline]
    pub fn live_value<'a>(&self, stored: &'a [u8]) -> Option<&'a [u8]> {
        let Some(ttl) = self.ttl_millis else { return Some(stored) };
        let (value, written) = stored.split_last_chunk()?;
        (u64::from_be_bytes(*written) + ttl > self.now_millis.load(Relaxed)).then_some(value)
    }
}
