//! Keeps a database's files on the disk while a program copies them.

use std::fmt;
use std::sync::Arc;

use crate::Db;
use crate::engine::HeldFiles;

/// Keeps files on the disk until it is dropped. See [`Db::hold_files`].
#[must_use = "the files are held only while this lives"]
pub struct FileHold {
    _files: Arc<HeldFiles>,
}

impl Db {
    /// Keeps the tables and logs that the database has finished with, until every such hold is dropped.
    ///
    /// It is for a program that copies the directory itself, starting with the manifest.
    /// [`checkpoint_to`](Self::checkpoint_to) is simpler.
    #[doc(hidden)]
    pub fn hold_files(&self) -> FileHold {
        FileHold { _files: self.engine().store.hold_files(self.engine().env()) }
    }
}

impl fmt::Debug for FileHold {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("FileHold").finish_non_exhaustive()
    }
}
