//! Bulk loads.

use std::fmt;
use std::time::Duration;

use ebbdb_base::{Edge, Error, ErrorKind, KeyHash, Kind, Result, SeqNo, Stamp, Version, check_sizes};
use ebbdb_compaction::RunWriter;
use ebbdb_manifest::Origin;
use ebbdb_sst::Age;

use crate::Family;
use crate::commit::jittered;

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
        let engine = family.db().engine();
        engine.status.check_writable()?;
        let tree = family.state.view()?.tree.clone();
        let wall = engine.timeline.wall();
        let table_bytes = engine.tuning.table_sizes().target(&tree, 0);
        let age = Age { unmerged_since: wall, newest: wall };
        let origin = Origin {
            loaded_after: Some(engine.timeline.visible()),
            ..Origin::new(&tree, engine.timeline.source(), engine.timeline.now())
        };
        let output =
            RunWriter::new(engine.compaction_dir.clone(), tree.order.clone(), table_bytes, age, origin, Vec::new())
                .growing(engine.tuning.table_sizes());
        Ok(Self { output, jitter: tree.ttl().ttl().and(tree.settings().jitter), family, failure: None })
    }

    /// Adds an entry. One whose key is not after the last, in the family's order, is refused and changes nothing.
    pub fn put(&mut self, key: impl AsRef<[u8]>, value: impl AsRef<[u8]>) -> Result<()> {
        self.put_stamped(key, value, Stamp::Timeless)
    }

    /// Adds an entry with a given time. See [`Family::put_stamped`].
    pub fn put_stamped(&mut self, key: impl AsRef<[u8]>, value: impl AsRef<[u8]>, mut stamp: Stamp) -> Result<()> {
        let (key, value) = (key.as_ref(), value.as_ref());
        self.failure.clone().map_or(Ok(()), Err)?;
        check_sizes(key, value)?;
        if stamp == Stamp::Timeless && self.jitter.is_some() {
            stamp = Stamp::Written(jittered(self.family.db().now(), self.jitter, KeyHash::of(key)));
        }
        if self.output.is_table_full() {
            self.family.db().engine().status.check_writable()?;
        }
        let added = self.output.add(key, &Version { seq: SeqNo(0), kind: Kind::Put, stamp, value });
        self.failure = added.clone().err().filter(|error| error.kind() != ErrorKind::InvalidInput);
        added
    }

    /// Commits the entries. It first flushes, so that no crash keeps the load and loses an earlier commit.
    pub fn finish(self) -> Result<()> {
        self.failure.map_or(Ok(()), Err)?;
        let tables = self.output.finish(Edge::Max)?;
        if tables.is_empty() { Ok(()) } else { self.family.db().engine().ingest(&self.family.state, tables) }
    }
}

impl fmt::Debug for Loader {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Loader").field("family", &self.family.name()).finish_non_exhaustive()
    }
}
