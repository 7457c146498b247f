//! Bulk loads.

use std::fmt;
use std::time::Duration;

use ebbdb_base::{Edge, Error, ErrorKind, InternalEntry, KeyHash, Kind, RangeDelete, Result, SeqNo, Stamp};
use ebbdb_compaction::RunWriter;
use ebbdb_sst::Age;
use ebbdb_tree::TableOrigin;

use super::Family;
use crate::commit::jittered;
use crate::key_range::{KeyRange, span};

/// The number of the load's commit takes the place of this. Zero would mean no tombstone.
const UNNUMBERED: SeqNo = SeqNo(1);

/// Writes sorted entries straight to tables, past the log and the memtable, in bounded memory.
///
/// Nothing is visible until [`finish`](Self::finish), which commits them all at once, durably, over any values that
/// the same keys have by then. Dropping the loader discards them.
///
/// ```
/// # let dir = tempfile::tempdir().unwrap();
/// # let db = ebbdb::Db::builder().open_or_create(dir.path())?;
/// let squares = db.family("squares", Default::default())?;
/// let mut loader = squares.loader()?;
/// for number in 0..1000u32 {
///     loader.put(number.to_be_bytes(), (number * number).to_string())?;
/// }
/// loader.finish()?;
/// assert_eq!(squares.get(12u32.to_be_bytes())?.unwrap(), "144");
/// # Ok::<(), ebbdb::Error>(())
/// ```
#[must_use = "a loader stores nothing until it is finished"]
pub struct Loader {
    /// Dropped before the family, so that unfinished files go while the directory is still locked.
    output: RunWriter,
    family: Family,
    jitter: Option<Duration>,
    failure: Option<Error>,
}

impl Loader {
    pub(crate) fn new(family: Family) -> Result<Self> {
        let (engine, context) = (family.db().engine(), &family.db().engine().context);
        context.status.check_writable()?;
        let tree = family.state.view()?.tree.clone();
        let wall = context.timeline.wall.now();
        let table_bytes = context.tuning.table_sizes().target(&tree, 0);
        let age = Age { unmerged_since: wall, newest: wall };
        let origin = TableOrigin {
            loaded_after: Some(context.timeline.visible()),
            ..TableOrigin::new(&tree, context.timeline.source(), context.timeline.trusted())
        };
        let output =
            RunWriter::new(engine.compactor.dir.clone(), tree.order.clone(), table_bytes, age, origin, Vec::new())
                .starting_at(Edge::Min)
                .growing(context.tuning.table_sizes());
        Ok(Self { output, jitter: tree.ttl().ttl().and(tree.settings().jitter), family, failure: None })
    }

    /// Adds an entry. One whose key is not after the last, in the family's order, is refused and changes nothing.
    pub fn put(&mut self, key: impl AsRef<[u8]>, value: impl AsRef<[u8]>) -> Result<()> {
        self.put_stamped(key, value, Stamp::Timeless)
    }

    /// Adds an entry with a given time. See [`Family::put_stamped`].
    pub fn put_stamped(&mut self, key: impl AsRef<[u8]>, value: impl AsRef<[u8]>, stamp: Stamp) -> Result<()> {
        self.add(Kind::Put, self.family.state.timeline.stamp_of_user(stamp), key.as_ref(), value.as_ref())
    }

    /// Adds the removal of a key, in its place among the entries.
    pub fn delete(&mut self, key: impl AsRef<[u8]>) -> Result<()> {
        self.add(Kind::Delete, Stamp::Timeless, key.as_ref(), &[])
    }

    /// Adds an operand for a key, in its place among the entries. See [`Family::merge`].
    pub fn merge(&mut self, key: impl AsRef<[u8]>, operand: impl AsRef<[u8]>) -> Result<()> {
        self.add(Kind::Merge, Stamp::Timeless, key.as_ref(), operand.as_ref())
    }

    /// Has the load first remove what the family holds in `range`. It is refused once an entry has been added.
    pub fn delete_range(&mut self, range: impl KeyRange) -> Result<()> {
        self.family.delete_range_op(&range)?;
        if self.output.has_keys() {
            return Err(Error::invalid("a load's range deletes must come before its entries"));
        }
        self.output.add_range_delete(RangeDelete { span: span(&range), seq: UNNUMBERED });
        Ok(())
    }

    #[inline]
    fn add(&mut self, kind: Kind, mut stamp: Stamp, key: &[u8], value: &[u8]) -> Result<()> {
        self.failure.clone().map_or(Ok(()), Err)?;
        self.family.write_op(kind, stamp, key, value)?;
        if stamp == Stamp::Timeless && kind != Kind::Delete && self.jitter.is_some() {
            stamp = Stamp::Written(jittered(self.family.state.timeline.now(), self.jitter, KeyHash::of(key)));
        }
        if self.output.is_full_before(key) {
            self.family.db().engine().context.status.check_writable()?;
        }
        let added = self.output.add(key, &InternalEntry { seq: UNNUMBERED, kind, stamp, value });
        self.failure = added.clone().err().filter(|error| error.kind() != ErrorKind::InvalidInput);
        added
    }

    /// Commits the entries. It first flushes, so that no crash keeps the load and loses an earlier commit.
    pub fn finish(self) -> Result<()> {
        Self::finish_all([self])
    }

    /// Commits several loads into one database as one, each over those before it.
    pub fn finish_all(loaders: impl IntoIterator<Item = Self>) -> Result<()> {
        let (mut db, mut runs) = (None, Vec::new());
        for Self { output, family, failure, .. } in loaders {
            failure.map_or(Ok(()), Err)?;
            family.check_in(db.get_or_insert_with(|| family.db().clone()))?;
            runs.push((family.state.clone(), output.finish(Edge::Max)?));
        }
        runs.retain(|(_, tables)| !tables.is_empty());
        db.as_ref().filter(|_| !runs.is_empty()).map_or(Ok(()), |db| db.engine().admin.ingest(runs))
    }
}

impl fmt::Debug for Loader {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Loader").field("family", &self.family.name()).finish_non_exhaustive()
    }
}
