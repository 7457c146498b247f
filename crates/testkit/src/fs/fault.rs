//! Failures that a test injects.

use std::io;
use std::sync::Arc;

use super::op::{Op, OpFilter};

/// The error that a fault reports.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Failure {
    /// `EIO`.
    Io,
    /// `ENOSPC`.
    NoSpace,
    /// `EMFILE`.
    TooManyFiles,
}

impl From<Failure> for io::Error {
    fn from(failure: Failure) -> Self {
        // Every Unix agrees on these numbers.
        let (errno, kind) = match failure {
            Failure::Io => (5, io::ErrorKind::Other),
            Failure::NoSpace => (28, io::ErrorKind::StorageFull),
            Failure::TooManyFiles => (24, io::ErrorKind::Other),
        };
        if cfg!(unix) { Self::from_raw_os_error(errno) } else { kind.into() }
    }
}

/// How far a failing operation gets.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Progress {
    None,
    Partial,
    Complete,
}

/// Which operations fail, and how. Unless told otherwise it fires once, before the operation takes effect.
///
/// A file sync that fails that way writes a random part of the unsynced bytes and marks them all clean. A retry
/// succeeds without writing the rest, and reads still show them until a power cut or
/// [`evict_cache`](super::SimFs::evict_cache).
#[derive(Clone)]
#[must_use]
pub struct Fault {
    pub(super) selects: OpFilter,
    pub(super) failure: Failure,
    pub(super) progress: Progress,
    pub(super) repeats: bool,
}

impl Fault {
    /// Fails the operation with this [number](Op::number), or the next if that has passed.
    pub fn at(number: u64, failure: Failure) -> Self {
        Self::when(move |op| op.number >= number, failure)
    }

    /// Fails the first operation that `selects` accepts. It must not call the file system.
    pub fn when(selects: impl Fn(&Op<'_>) -> bool + Send + Sync + 'static, failure: Failure) -> Self {
        Self { selects: Arc::new(selects), failure, progress: Progress::None, repeats: false }
    }

    /// Fails every later match too, until [`heal`](super::SimFs::heal).
    pub fn until_healed(self) -> Self {
        Self { repeats: true, ..self }
    }

    /// Lets the operation take its whole effect, and then reports the failure.
    pub fn after_effect(self) -> Self {
        Self { progress: Progress::Complete, ..self }
    }

    /// Lets an append write a random prefix, never all, of its bytes. Other operations fail before taking effect.
    pub fn short_write(self) -> Self {
        Self { progress: Progress::Partial, ..self }
    }
}
