//! A database as files on a disk, for tools that look at it or copy it.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use ebbdb_base::KeyOrder;
use ebbdb_manifest::{FamilyRecord, Style};

use crate::Db;
use crate::engine::HeldFiles;

/// What the manifest says of a family. See [`DbBuilder::stored_families`](crate::DbBuilder::stored_families).
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct StoredFamily {
    /// Its name.
    pub name: String,
    /// The name of its comparator, unless its keys sort by their bytes.
    pub comparator: Option<String>,
    /// The name of its merge operator.
    pub merge_operator: Option<String>,
    /// Its TTL.
    pub ttl: Option<Duration>,
    /// Its style, if one was chosen.
    pub style: Option<Style>,
}

impl StoredFamily {
    pub(super) fn of(record: &FamilyRecord) -> Self {
        Self {
            name: record.name.clone(),
            comparator: Some(record.comparator.clone()).filter(|name| name != KeyOrder::BYTEWISE_NAME),
            merge_operator: record.settings.merge_operator.clone(),
            ttl: record.ttl.ttl(),
            style: record.settings.style,
        }
    }
}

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
