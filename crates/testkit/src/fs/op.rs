//! How an operation is described to hooks and filters.

use std::fmt;
use std::panic::Location;
use std::path::Path;
use std::sync::Arc;

/// Which call an operation is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum OpKind {
    /// `Fs::create_new`.
    Create,
    /// `Fs::open`.
    Open,
    /// `Fs::rename`.
    Rename,
    /// `Fs::hard_link`.
    HardLink,
    /// `Fs::remove_file`.
    Remove,
    /// `Fs::create_dir`.
    CreateDir,
    /// `Fs::list`.
    List,
    /// `Fs::sync_dir`.
    SyncDir,
    /// `Fs::lock`.
    Lock,
    /// `WriteFile::append`.
    Append,
    /// `WriteFile::sync`.
    Sync,
    /// `ReadFile::read_exact_at`, on a file that is not mapped.
    Read,
}

impl OpKind {
    /// Whether it can change what a crash leaves. If not, a crash before it is the same as a crash after it.
    pub fn mutates(self) -> bool {
        !matches!(self, Self::Open | Self::List | Self::Read)
    }
}

/// An operation that is about to happen.
#[derive(Clone, Copy, Debug)]
pub struct Op<'a> {
    /// How many began before it.
    pub number: u64,
    /// Which call it is.
    pub kind: OpKind,
    /// The path as the caller spelt it: for an open file, when opening it; for a rename or link, the source.
    pub path: &'a Path,
    /// The new name, for a rename or link.
    pub to: Option<&'a Path>,
    /// Who asked, for a file or directory sync.
    pub site: Option<SyncSite>,
}

impl<'a> Op<'a> {
    /// An operation that has yet to be given its number.
    pub(super) fn new(kind: OpKind, path: &'a Path) -> Self {
        Self { number: 0, kind, path, to: None, site: None }
    }
}

pub(super) type OpFilter = Arc<dyn Fn(&Op<'_>) -> bool + Send + Sync>;

/// A place in the source that syncs a file or a directory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SyncSite {
    /// Where the call is.
    pub location: &'static Location<'static>,
    /// [`OpKind::Sync`] or [`OpKind::SyncDir`].
    pub kind: OpKind,
}

impl fmt::Display for SyncSite {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?} at {}", self.kind, self.location)
    }
}
