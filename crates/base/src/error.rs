//! The one error type, sorted by what the caller can do about it.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fmt, io};

/// The result of any fallible ebbdb call.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What kind of trouble an [`Error`] is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The call was wrong, and nothing was changed.
    InvalidInput,
    /// There is no such database or family.
    NotFound,
    /// Another writer has the database open.
    Locked,
    /// The disk is full. Reads still work, and writes resume once there is room.
    NoSpace,
    /// The operating system refused or failed an operation.
    Io,
    /// A file is damaged or missing.
    Corruption,
    /// The data needs a newer release, or a comparator or merge operator that was not supplied.
    Unsupported,
    /// The database is closed, or an earlier failure, which the message names, has stopped its writes.
    Stopped,
    /// Too much is under way. The same call may succeed later.
    Busy,
    /// The checkpoint was aborted.
    Aborted,
    /// Another writer has taken the checkpoint store over.
    Fenced,
    /// A transaction was in the way, or has met another's write. [`Error::conflict`] says how. Nothing was written.
    Conflict,
}

/// How writers have got in each other's way.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Conflict {
    /// A key has been written since the transaction claimed it, or since its snapshot.
    Changed,
    /// The holder of a lock is waiting, perhaps through others, for the caller.
    Deadlock,
    /// A lock was not let go in time.
    LockTimeout,
    /// The transaction has outlived its lifetime.
    Expired,
}

/// What holds writers back.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Stall {
    /// Unflushed writes have nearly filled their share of the memory budget.
    WriteBuffers,
    /// Compaction is behind.
    Compaction,
    /// After a crash or a failed write, a new log starts only once the old one's commits are flushed.
    Recovery,
    /// A bulk load, a change of options or a new log is being committed.
    Maintenance,
}

impl Stall {
    /// Every cause.
    #[doc(hidden)]
    pub const ALL: [Self; 4] = [Self::WriteBuffers, Self::Compaction, Self::Recovery, Self::Maintenance];
}

impl fmt::Display for Stall {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::WriteBuffers => "the write buffers are full",
            Self::Compaction => "compaction is behind",
            Self::Recovery => "recovered commits are being flushed",
            Self::Maintenance => "a change to the database is being committed",
        })
    }
}

/// A failure, with the file and offset that it concerns.
#[derive(Clone)]
pub struct Error(Arc<Details>);

#[derive(Clone)]
struct Details {
    kind: ErrorKind,
    message: String,
    path: Option<PathBuf>,
    offset: Option<u64>,
    io_kind: Option<io::ErrorKind>,
    is_passing: bool,
    stall: Option<Stall>,
    conflict: Option<Conflict>,
}

impl Error {
    /// An error of any kind.
    #[cold]
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self(Arc::new(Details {
            kind,
            message: message.into(),
            path: None,
            offset: None,
            io_kind: None,
            is_passing: kind == ErrorKind::NoSpace,
            stall: None,
            conflict: None,
        }))
    }

    /// An [`ErrorKind::InvalidInput`].
    #[cold]
    pub fn invalid(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::InvalidInput, message)
    }

    /// An [`ErrorKind::Corruption`].
    #[cold]
    pub fn corruption(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Corruption, message)
    }

    /// An [`ErrorKind::Unsupported`].
    #[cold]
    pub fn unsupported(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Unsupported, message)
    }

    /// The [`ErrorKind::Busy`] of a write that must not wait.
    #[cold]
    #[doc(hidden)]
    pub fn stalled(cause: Stall) -> Self {
        let mut error = Self::new(ErrorKind::Busy, format!("the write would have to wait: {cause}"));
        Arc::make_mut(&mut error.0).stall = Some(cause);
        error
    }

    /// An [`ErrorKind::Conflict`] over `key`.
    #[cold]
    #[doc(hidden)]
    pub fn conflicted(conflict: Conflict, key: &[u8]) -> Self {
        let key = key[..key.len().min(64)].escape_ascii();
        let message = match conflict {
            Conflict::Changed => format!("another commit has changed the key \"{key}\""),
            Conflict::Deadlock => format!("waiting for the lock on the key \"{key}\" would deadlock"),
            Conflict::LockTimeout => format!("timed out waiting for the lock on the key \"{key}\""),
            Conflict::Expired => "the transaction has expired".to_owned(),
        };
        let mut error = Self::new(ErrorKind::Conflict, message);
        Arc::make_mut(&mut error.0).conflict = Some(conflict);
        error
    }

    /// Names the file, unless a more precise caller already has.
    #[cold]
    #[must_use]
    pub fn in_file(mut self, path: &Path) -> Self {
        Arc::make_mut(&mut self.0).path.get_or_insert_with(|| path.to_owned());
        self
    }

    /// Names the file and the offset in it, unless a more precise caller already has.
    #[cold]
    #[must_use]
    pub fn at(mut self, path: &Path, offset: u64) -> Self {
        Arc::make_mut(&mut self.0).offset.get_or_insert(offset);
        self.in_file(path)
    }

    /// For a file that the database needs: its absence is damage, not a failed call.
    #[cold]
    #[must_use]
    #[doc(hidden)]
    pub fn required(mut self) -> Self {
        if self.io_kind() == Some(io::ErrorKind::NotFound) {
            let details = Arc::make_mut(&mut self.0);
            details.kind = ErrorKind::Corruption;
            details.message = "the file is missing".to_owned();
        }
        self
    }

    /// The [`ErrorKind::Stopped`] that later writes get, after this error has stopped a database.
    #[cold]
    #[must_use]
    #[doc(hidden)]
    pub fn stopping(&self) -> Self {
        let message = format!("{}; this has stopped writes until the database is reopened", self.0.message);
        Self(Arc::new(Details { kind: ErrorKind::Stopped, message, is_passing: false, ..Details::clone(&self.0) }))
    }

    /// What kind of trouble this is.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// Whether the cause is a shortage of disk, descriptors or kernel memory, which may end at any time.
    #[doc(hidden)]
    pub fn is_passing(&self) -> bool {
        self.0.is_passing
    }

    /// The file concerned, if any.
    pub fn path(&self) -> Option<&Path> {
        self.0.path.as_deref()
    }

    /// The offset in [`path`](Self::path), if known.
    pub fn offset(&self) -> Option<u64> {
        self.0.offset
    }

    /// What a write that must not wait would have waited for.
    pub fn stall(&self) -> Option<Stall> {
        self.0.stall
    }

    /// What kind of [`ErrorKind::Conflict`] this is.
    pub fn conflict(&self) -> Option<Conflict> {
        self.0.conflict
    }

    /// What the operating system said, if the error came from it.
    pub fn io_kind(&self) -> Option<io::ErrorKind> {
        self.0.io_kind
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.path(), self.offset()) {
            (Some(path), Some(offset)) => write!(f, "{} at offset {offset}: ", path.display())?,
            (Some(path), None) => write!(f, "{}: ", path.display())?,
            (None, _) => {}
        }
        f.write_str(&self.0.message)
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}: {self}", self.kind())
    }
}

impl std::error::Error for Error {}

/// Turns an I/O result into ours. There is no `From<io::Error>`, so that `?` cannot lose the path.
pub trait IoContext<T> {
    /// Says what was tried, as in "cannot `action`", and on which file.
    fn trying(self, action: &str, path: &Path) -> Result<T>;
}

impl<T> IoContext<T> for io::Result<T> {
    #[inline]
    fn trying(self, action: &str, path: &Path) -> Result<T> {
        self.map_err(|cause| from_io(&cause, action, path))
    }
}

fn is_shortage(cause: &io::Error) -> bool {
    // These have no `io::ErrorKind`: ENFILE and EMFILE on every Unix, and ERROR_TOO_MANY_OPEN_FILES on Windows.
    const OUT_OF_DESCRIPTORS: &[i32] = if cfg!(windows) { &[4] } else { &[23, 24] };
    cause.kind() == io::ErrorKind::OutOfMemory
        || cause.raw_os_error().is_some_and(|code| OUT_OF_DESCRIPTORS.contains(&code))
}

#[cold]
fn from_io(cause: &io::Error, action: &str, path: &Path) -> Error {
    let kind = match cause.kind() {
        io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => ErrorKind::NoSpace,
        io::ErrorKind::UnexpectedEof => ErrorKind::Corruption,
        _ => ErrorKind::Io,
    };
    let message = format!("cannot {action}: {cause}");
    Error(Arc::new(Details {
        kind,
        message,
        path: Some(path.to_owned()),
        offset: None,
        io_kind: Some(cause.kind()),
        is_passing: kind == ErrorKind::NoSpace || is_shortage(cause),
        stall: None,
        conflict: None,
    }))
}
