//! Runs background work: on the process's threads, or in a simulation on the thread that waits for it.
//!
//! This crate is a part of `ebbdb`, which is the one to depend on.

mod pool;
mod retry;
mod signal;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Weak};
use std::time::Duration;

use ebbdb_base::{Error, ErrorKind, Result};
use parking_lot::RwLock;

pub use self::pool::{Pool, ThreadPriority, ThreadSettings};
pub use self::retry::{Attempt, Retry, Waiter};
use self::signal::Signal;

/// A sleep does not count a suspend or a step of the clock, so work that waits for a time never sleeps longer than this.
pub const SLEEP_MAX: Duration = Duration::from_secs(10);

/// The kinds of background work. Work in one lane never waits for a thread behind work in another.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lane {
    /// Following the system's clock, sampling statistics and removing old logs.
    Upkeep,
    /// Writing sealed memtables to tables.
    Flush,
    /// Making what writers would otherwise wait for: the next log, and memory for memtables.
    Preallocation,
    /// Merging tables.
    Compaction,
}

impl Lane {
    /// Most urgent first.
    pub const ALL: [Self; 4] = [Self::Upkeep, Self::Flush, Self::Preallocation, Self::Compaction];
}

/// When a worker wants its next turn.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Next {
    /// It did something, and may have more to do.
    Now,
    /// It will have work after this long.
    After(Duration),
    /// It has nothing to do until it is woken.
    WhenWoken,
}

impl Next {
    /// The earlier of two wishes.
    pub fn sooner(self, other: Self) -> Self {
        match (self, other) {
            (Self::After(left), Self::After(right)) => Self::After(left.min(right)),
            (Self::Now, _) | (_, Self::WhenWoken) => self,
            _ => other,
        }
    }
}

/// Whatever has background work.
pub trait Worker: Send + Sync {
    /// Does one bounded piece of work.
    fn work(&self, lane: Lane) -> Next;
}

/// A database's way to ask for background work, and to wait for it.
pub struct Background {
    worker: Weak<dyn Worker>,
    settings: Arc<ThreadSettings>,
    /// `None` in a database that is read-only, closed or simulated.
    pool: RwLock<Option<Arc<Pool>>>,
    has_threads: bool,
    signal: Signal,
}

impl Background {
    /// With no `pool`, work is done only by the threads that wait for it.
    pub fn new(worker: Weak<dyn Worker>, settings: Arc<ThreadSettings>, pool: Option<Arc<Pool>>) -> Self {
        Self { worker, settings, has_threads: pool.is_some(), pool: RwLock::new(pool), signal: Signal::default() }
    }

    /// Has a background thread look for work in `lane`.
    pub fn wake(&self, lane: Lane) {
        if let Some(pool) = &*self.pool.read() {
            pool.wake(self.worker.clone(), lane, self.settings.clone());
        }
    }

    /// Does one piece of the work of `lane` on this thread. Says whether there was any.
    pub fn work_here(&self, lane: Lane) -> bool {
        self.worker.upgrade().is_some_and(|worker| worker.work(lane) == Next::Now)
    }

    /// Does one piece of any background work on this thread. Says whether there was any.
    pub fn step(&self) -> bool {
        Lane::ALL.into_iter().any(|lane| self.work_here(lane))
    }

    /// Has the callers of [`wait_for`](Self::wait_for) check their conditions again.
    pub fn notify(&self) {
        self.signal.notify();
    }

    /// Blocks until `outcome` returns a value. With no background threads, the caller does their work meanwhile.
    pub fn wait_for<T>(&self, mut outcome: impl FnMut() -> Option<T>) -> T {
        loop {
            let seen = self.signal.count();
            if let Some(outcome) = outcome() {
                return outcome;
            }
            if self.has_threads || !self.step() {
                self.signal.wait_beyond(seen);
            }
        }
    }

    /// Gives up the threads. They end with the last database of the process.
    pub fn close(&self) {
        let pool = self.pool.write().take();
        drop(pool);
    }
}

/// Runs work that calls users' code. A panic there must stop the database, and not strand those who wait for it.
pub fn catching_panics<T>(what: &str, work: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|panic| {
        let text = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
        Err(Error::new(ErrorKind::Stopped, format!("a {what} panicked: {}", text.unwrap_or("no message"))))
    })
}
