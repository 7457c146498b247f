//! Whether the database takes writes, and if not, why.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, OnceLock};

use ebbdb_base::{Error, ErrorKind, Result};

pub(crate) struct Status {
    is_read_only: bool,
    /// Shared with the throttles, which let a closing database's work through.
    pub(crate) is_closed: Arc<AtomicBool>,
    failure: OnceLock<Error>,
}

impl Status {
    pub(crate) fn new(is_read_only: bool) -> Self {
        Self { is_read_only, is_closed: Arc::default(), failure: OnceLock::new() }
    }

    pub(crate) fn is_read_only(&self) -> bool {
        self.is_read_only
    }

    pub(crate) fn check_open(&self) -> Result<()> {
        if self.is_closed.load(SeqCst) { Err(self.closed_error()) } else { Ok(()) }
    }

    #[inline]
    pub(crate) fn check_writable(&self) -> Result<()> {
        self.check_open()?;
        if self.is_read_only {
            return Err(Error::invalid("the database is open read-only"));
        }
        self.check_failure()
    }

    #[inline]
    pub(crate) fn check_failure(&self) -> Result<()> {
        self.failure.get().cloned().map_or(Ok(()), Err)
    }

    /// Refuses writes from now on, naming the first cause.
    pub(crate) fn stop(&self, cause: &Error) {
        self.failure.get_or_init(|| cause.stopping());
    }

    /// Returns any earlier failure, or `None` if it was closed already.
    pub(crate) fn close(&self) -> Option<Result<()>> {
        (!self.is_closed.swap(true, SeqCst)).then(|| self.check_failure())
    }

    #[cold]
    pub(crate) fn family_is_gone(&self) -> Error {
        let gone = Error::new(ErrorKind::NotFound, "the write is to a family that was dropped");
        self.check_open().err().unwrap_or(gone)
    }

    pub(crate) fn closed_error(&self) -> Error {
        Error::new(ErrorKind::Stopped, "the database is closed")
    }
}
