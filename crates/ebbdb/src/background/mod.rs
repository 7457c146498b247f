//! Flushes, compactions, and the threads that run them.

mod compactor;
mod flusher;
mod manual;
mod memtables;
mod pool;
mod retry;
mod signal;
mod warmer;

use std::panic::{AssertUnwindSafe, catch_unwind};

use ebbdb_base::{Error, ErrorKind, Result};

pub(crate) use self::compactor::{Compactor, moment};
pub(crate) use self::flusher::{Flusher, Generation, GenerationNo};
pub(crate) use self::pool::{Lane, Next, Pool, Worker};
pub(crate) use self::signal::Signal;
pub(crate) use self::warmer::Warmer;

/// Runs work that calls users' code. A panic there must stop the database, and not strand those who wait for it.
pub(crate) fn catching_panics<T>(what: &str, work: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|panic| {
        let text = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
        Err(Error::new(ErrorKind::Stopped, format!("a {what} panicked: {}", text.unwrap_or("no message"))))
    })
}
