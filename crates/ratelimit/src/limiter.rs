//! Makes writers wait as the bucket says.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};

use ebbdb_base::{Clock, Error, Result};
use parking_lot::Mutex;

use crate::bucket::{Answer, Bucket};
use crate::{IoLimit, Priority};

/// Under this, a limit was most likely meant in other units.
const BYTES_PER_SECOND_MIN: u64 = 64 << 10;

/// A limit on I/O. Clones share it.
#[derive(Clone)]
pub struct RateLimiter(Arc<Shared>);

struct Shared {
    bucket: Mutex<Bucket>,
    clock: Arc<dyn Clock>,
    bytes: AtomicU64,
}

/// Something that changes compaction's share while it lasts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Condition {
    /// A checkpoint is being uploaded.
    Uploading,
    /// A database's compaction is behind.
    Backlog,
}

/// Says that a [`Condition`] holds, until it is dropped.
#[must_use]
pub struct Notice(RateLimiter, Condition);

impl RateLimiter {
    /// A limiter with no limit yet.
    pub fn new(clock: Arc<dyn Clock>) -> Self {
        Self(Arc::new(Shared { bucket: Mutex::default(), clock, bytes: AtomicU64::new(0) }))
    }

    /// The limit.
    pub fn limit(&self) -> IoLimit {
        self.0.bucket.lock().limit()
    }

    /// Changes the limit, also for those who are waiting.
    pub fn set_limit(&self, limit: IoLimit) -> Result<()> {
        if let Some(rate) = limit.bytes_per_second().filter(|&rate| rate < BYTES_PER_SECOND_MIN) {
            return Err(Error::invalid(format!("an I/O limit of {rate} bytes a second is under the least, 64 KiB")));
        }
        self.0.bucket.lock().set_limit(limit, self.0.clock.monotonic());
        Ok(())
    }

    /// The bytes that have passed, limited or not.
    pub fn bytes(&self) -> u64 {
        self.0.bytes.load(Relaxed)
    }

    /// Whether a checkpoint is being uploaded.
    pub fn is_uploading(&self) -> bool {
        self.0.bucket.lock().uploads > 0
    }

    /// Says that `condition` holds.
    pub fn notice(&self, condition: Condition) -> Notice {
        self.count(condition, 1);
        Notice(self.clone(), condition)
    }

    /// A way through for one kind of writer. While `is_exempt` is set, it waits for nothing.
    pub fn throttle(&self, priority: Priority, is_exempt: Arc<AtomicBool>) -> Throttle {
        Throttle { limiter: self.clone(), priority, is_exempt }
    }

    fn count(&self, condition: Condition, change: isize) {
        let mut bucket = self.0.bucket.lock();
        bucket.tune(self.0.clock.monotonic());
        let count = if condition == Condition::Uploading { &mut bucket.uploads } else { &mut bucket.backlogs };
        *count = count.saturating_add_signed(change);
    }
}

impl Drop for Notice {
    fn drop(&mut self) {
        self.0.count(self.1, -1);
    }
}

/// One kind of writer's way through a [`RateLimiter`].
#[derive(Clone)]
pub struct Throttle {
    limiter: RateLimiter,
    priority: Priority,
    is_exempt: Arc<AtomicBool>,
}

impl Throttle {
    /// Passes `bytes` to `write` in as many pieces as the limit asks for, each when it is due.
    pub fn pass<E>(&self, mut bytes: &[u8], mut write: impl FnMut(&[u8]) -> Result<(), E>) -> Result<(), E> {
        loop {
            let (piece, rest) = bytes.split_at(self.take(bytes.len()));
            write(piece)?;
            if rest.is_empty() {
                return Ok(());
            }
            bytes = rest;
        }
    }

    fn take(&self, wanted: usize) -> usize {
        let Shared { bucket, clock, bytes } = &*self.limiter.0;
        bucket.lock().waiting[self.priority as usize] += 1;
        let granted = loop {
            if self.is_exempt.load(Relaxed) {
                break wanted;
            }
            let answer = bucket.lock().ask(self.priority, wanted, clock.monotonic());
            match answer {
                Answer::Granted(granted) => break granted,
                Answer::AskAgainIn(delay) => clock.sleep(delay),
            }
        };
        bucket.lock().waiting[self.priority as usize] -= 1;
        bytes.fetch_add(granted as u64, Relaxed);
        granted
    }
}
