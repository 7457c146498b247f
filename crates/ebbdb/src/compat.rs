//! What the drop-in for the `rocksdb` crate, and the importer of RocksDB's files, need beyond the public API.
//!
//! None of this is promised to other programs, and it may change in any release.

use std::fmt;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use ebbdb_base::{Comparator, KeyOrder, Result};
pub use ebbdb_checkpoint::retain_latest;
use ebbdb_directory::Directory;
use ebbdb_manifest::{FamilyRecord, PREPARED_FAMILY, Style};

use crate::api::{Db, Reader};
use crate::builder::DbBuilder;
use crate::files;
use crate::key_range::KeyRange;
use crate::read::Cursor;
use crate::transaction::Transaction;

/// What the manifest says of a family.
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

/// The families of the database in `path`, in the order of their creation. This reads only the manifest, takes no lock
/// and needs no comparator.
pub fn stored_families(builder: &DbBuilder, path: impl AsRef<Path>) -> Result<Vec<StoredFamily>> {
    let describe = |record: &Arc<FamilyRecord>| StoredFamily {
        name: record.name.clone(),
        comparator: Some(record.comparator.clone()).filter(|name| name != KeyOrder::BYTEWISE_NAME),
        merge_operator: record.settings.merge_operator.clone(),
        ttl: record.ttl.ttl(),
        style: record.settings.style,
    };
    let (catalog, _) = Directory::new(&builder.env, path.as_ref())?.read_catalog()?;
    Ok(catalog.families.values().filter(|record| record.name != PREPARED_FAMILY).map(describe).collect())
}

/// As [`DbBuilder::comparator`], for comparators that are not known yet or that differ by family.
///
/// `find` is given a family's name whenever its comparator is needed. It must give the same order each time, and must
/// not call the database.
pub fn with_comparators_by_family(
    mut builder: DbBuilder,
    find: impl Fn(&str) -> Option<Arc<dyn Comparator>> + Send + Sync + 'static,
) -> DbBuilder {
    builder.registry.find_comparator = Some(Arc::new(find));
    builder
}

/// Has the stored families open with their compaction paused, so that none runs before its filter and its pause are
/// known. The caller must set [`pause_compaction`](crate::FamilyOptions::pause_compaction) on each.
pub fn with_compaction_paused(mut builder: DbBuilder) -> DbBuilder {
    builder.opens_paused = true;
    builder
}

/// Has each commit written with one call, which a kill does not tear. For programs that refuse a torn tail.
pub fn with_unmapped_logs(mut builder: DbBuilder) -> DbBuilder {
    builder.may_map_logs = false;
    builder
}

/// Creates the log now, so that the next logged commit does not have to. After a crash this waits for a flush.
pub fn start_log(db: &Db) -> Result<()> {
    db.engine().writer.start_log()
}

/// Keeps files on the disk until it is dropped. See [`hold_files`].
#[must_use = "the files are held only while this lives"]
pub struct FileHold {
    _files: Arc<files::FileHold>,
}

/// Keeps the tables and logs that the database has finished with, until every such hold is dropped. It is for a program
/// that copies the directory itself, starting with the manifest.
pub fn hold_files(db: &Db) -> FileHold {
    FileHold { _files: db.engine().files.hold() }
}

impl fmt::Debug for FileHold {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("FileHold").finish_non_exhaustive()
    }
}

/// A new cursor that sees the family as `cursor` does, and keeps within `range` in place of its bounds.
pub fn cursor_beside(cursor: &Cursor, range: impl KeyRange) -> Cursor {
    cursor.beside(crate::key_range::span(&range))
}

/// As [`Transaction::get_with`], with the transaction's writes on top of what `reader` sees, whatever moment that is.
pub fn get_over<T>(
    transaction: &Transaction,
    reader: &Reader,
    key: &[u8],
    read: impl FnOnce(&[u8]) -> T,
) -> Result<Option<T>> {
    transaction.get_at(reader, reader.snapshot(), key, read)
}

/// As [`Transaction::read`], with the transaction's writes on top of what `reader` sees, whatever moment that is.
pub fn read_over(transaction: &Transaction, reader: &Reader) -> Result<Reader> {
    transaction.read_over(reader)
}
