//! Runs background work: on the process's threads, or in a simulation on the thread that waits for it.

mod pool;
mod retry;
mod signal;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Weak};
use std::time::Duration;

use ebbdb_base::{Error, ErrorKind, Result};
use parking_lot::RwLock;

pub use self::pool::ThreadPriority;
pub(crate) use self::pool::{Pool, ThreadSettings};
pub(crate) use self::retry::{Attempt, Retry};
use self::signal::Signal;

/// A sleep does not count a suspend or a step of the clock, so work that waits for a time never sleeps longer than this.
pub(crate) const SLEEP_MAX: Duration = Duration::from_secs(10);

/// The kinds of background work. Work in one lane never waits for a thread behind work in another.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Lane {
    /// Following the system's clock, sampling statistics and removing old logs.
    Upkeep,
    Flush,
    /// Making what writers would otherwise wait for: the next log, and memory for memtables.
    Preallocation,
    Compaction,
}

impl Lane {
    pub(crate) const ALL: [Self; 4] = [Self::Upkeep, Self::Flush, Self::Preallocation, Self::Compaction];
}

/// When a worker wants its next turn.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Next {
    /// It did something, and may have more to do.
    Now,
    After(Duration),
    WhenWoken,
}

impl Next {
    pub(crate) fn sooner(self, other: Self) -> Self {
        match (self, other) {
            (Self::After(left), Self::After(right)) => Self::After(left.min(right)),
            (Self::Now, _) | (_, Self::WhenWoken) => self,
            _ => other,
        }
    }
}

pub(crate) trait Worker: Send + Sync {
    /// Does one bounded piece of work.
    fn work(&self, lane: Lane) -> Next;
}

/// A database's way to ask for background work, and to wait for it.
pub(crate) struct Background {
    worker: Weak<dyn Worker>,
    settings: Arc<ThreadSettings>,
    /// `None` in a database that is read-only, closed or simulated.
    pool: RwLock<Option<Arc<Pool>>>,
    has_threads: bool,
    signal: Signal,
}

impl Background {
    pub(crate) fn new(worker: Weak<dyn Worker>, settings: Arc<ThreadSettings>, pool: Option<Arc<Pool>>) -> Self {
        Self { worker, settings, has_threads: pool.is_some(), pool: RwLock::new(pool), signal: Signal::default() }
    }

    /// Has a background thread look for work in `lane`.
    pub(crate) fn wake(&self, lane: Lane) {
        if let Some(pool) = &*self.pool.read() {
            pool.wake(self.worker.clone(), lane, self.settings.clone());
        }
    }

    /// Does one piece of the work of `lane` on this thread. Says whether there was any.
    pub(crate) fn work_here(&self, lane: Lane) -> bool {
        self.worker.upgrade().is_some_and(|worker| worker.work(lane) == Next::Now)
    }

    /// Does one piece of any background work on this thread. Says whether there was any.
    pub(crate) fn step(&self) -> bool {
        Lane::ALL.into_iter().any(|lane| self.work_here(lane))
    }

    /// Has the callers of [`wait_for`](Self::wait_for) check their conditions again.
    pub(crate) fn notify(&self) {
        self.signal.notify();
    }

    /// Blocks until `outcome` gives one. If there are no threads, this one does their work meanwhile.
    pub(crate) fn wait_for<T>(&self, mut outcome: impl FnMut() -> Option<T>) -> T {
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
    pub(crate) fn close(&self) {
        let pool = self.pool.write().take();
        drop(pool);
    }
}

/// Runs work that calls users' code. A panic there must stop the database, and not strand those who wait for it.
pub(crate) fn catching_panics<T>(what: &str, work: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|panic| {
        let text = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
        Err(Error::new(ErrorKind::Stopped, format!("a {what} panicked: {}", text.unwrap_or("no message"))))
    })
}
