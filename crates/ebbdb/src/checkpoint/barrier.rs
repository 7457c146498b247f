//! The two steps of a checkpoint, for callers who take them themselves.

use std::collections::BTreeMap;
use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use ebbdb_base::{Error, Progress, Result, TableId};
use ebbdb_checkpoint::{CheckpointFile, CheckpointManifest, CheckpointVersion, METADATA_BYTES_MAX, Selection};
use ebbdb_sst::Table;

use super::restore::link_into;
use super::savepoint::write_savepoint;
use crate::api::Db;
use crate::sealed::GenerationNo;
use crate::versions::BarrierSlot;

/// A moment in a database's history that is on its way to becoming a [`Checkpoint`].
///
/// It holds every commit before it, logged or not, and none after. Dropping it gives the checkpoint up.
///
/// ```
/// # let dir = tempfile::tempdir().unwrap();
/// # let db = ebbdb::Db::builder().open_or_create(dir.path())?;
/// # db.family("carts", Default::default())?.put("17", "3 items")?;
/// # let mut uploaded = std::collections::HashSet::new();
/// let barrier = db.barrier("offset=4711")?;
///
/// // On another thread, while the job goes on:
/// let checkpoint = barrier.wait_reusing(|table| uploaded.contains(&table))?;
/// for file in checkpoint.manifest().files.iter().filter(|file| file.is_new) {
///     let bytes = std::fs::read(checkpoint.path_of(file)).unwrap();
///     assert_eq!(bytes.len() as u64, file.size); // Or upload them.
///     uploaded.insert(file.id);
/// }
/// let manifest: Vec<u8> = checkpoint.manifest().to_json();
/// # Ok::<(), ebbdb::Error>(())
/// ```
#[must_use = "dropping a barrier gives its checkpoint up"]
pub struct Barrier {
    slot: Arc<BarrierSlot>,
    generation: GenerationNo,
    metadata: Vec<u8>,
    /// By the monotonic clock.
    pub(super) started: Duration,
    pause: Duration,
    db: Db,
}

/// A manifest, and the local files that it calls new. They stay on the disk while this lives and the database is open.
pub struct Checkpoint {
    pub(super) manifest: CheckpointManifest,
    _pinned: BTreeMap<TableId, Arc<Table>>,
    pub(super) db: Db,
}

impl Db {
    /// Fixes the contents of a checkpoint, and returns without any I/O. `metadata`, of up to 16 MiB, goes with it.
    pub fn barrier(&self, metadata: impl Into<Vec<u8>>) -> Result<Barrier> {
        let (engine, metadata) = (self.engine(), metadata.into());
        if metadata.len() > METADATA_BYTES_MAX {
            return Err(Error::invalid(format!("{} bytes of metadata are over the limit of 16 MiB", metadata.len())));
        }
        let started = engine.context.monotonic();
        let (generation, slot) = engine.pipeline.ahead_of_writers(|mut commits| {
            let slot = BarrierSlot::new(engine.snapshots.clone(), &engine.versions);
            (commits.seal_with(Some(Arc::downgrade(&slot))), slot)
        })?;
        let pause = engine.context.monotonic().saturating_sub(started);
        Ok(Barrier { slot, generation, metadata, started, pause, db: self.clone() })
    }

    /// Makes `dir`, which must be empty or absent, a database with the present contents of this one.
    ///
    /// Its tables are hard links, or copies if it is on another device. It is durable when this returns.
    ///
    /// ```
    /// # let dir = tempfile::tempdir().unwrap();
    /// # let db = ebbdb::Db::builder().open_or_create(dir.path().join("db"))?;
    /// # let backup = dir.path().join("backup");
    /// db.family("users", Default::default())?.put("u/17", "Ines")?;
    /// db.checkpoint_to(&backup)?;
    /// assert!(ebbdb::Db::builder().open(&backup)?.existing_family("users")?.contains("u/17")?);
    /// # Ok::<(), ebbdb::Error>(())
    /// ```
    pub fn checkpoint_to(&self, dir: impl AsRef<Path>) -> Result<()> {
        self.barrier([])?.checkpoint_to(dir)
    }

    /// As [`checkpoint_to`](Self::checkpoint_to), but writes a compacted copy, which shares no file with this database
    /// and holds nothing deleted or expired.
    pub fn savepoint_to(&self, dir: impl AsRef<Path>, report: impl FnMut(Progress)) -> Result<()> {
        self.barrier([])?.savepoint_to(dir, report)
    }
}

impl Barrier {
    /// Waits for the flush, and gives a checkpoint of which every file is new.
    pub fn wait(self) -> Result<Checkpoint> {
        let selection = Selection::whole(&self.cut()?);
        Ok(self.finish(selection, &|_| false))
    }

    /// Waits for the flush, and gives a checkpoint that has as little as it can beyond the tables which `is_stored`.
    ///
    /// That may name stored tables which compaction has long since replaced here. From the first such call on, flushed
    /// tables stay on the disk until the next one, as long as they take less than the family does.
    pub fn wait_reusing(self, is_stored: impl Fn(TableId) -> bool) -> Result<Checkpoint> {
        let cut = self.cut()?;
        // Asked with no lock held, since it is the caller's code.
        let known = self.db.engine().versions.checkpoints.chains().table_ids();
        let ids = known.into_iter().chain(cut.catalog.entries().map(|entry| entry.file.id));
        let stored: std::collections::HashSet<_> = ids.filter(|&id| is_stored(id)).collect();
        let selection = self.db.engine().versions.checkpoints.chains().select(&cut, &|id| stored.contains(&id));
        Ok(self.finish(selection, &|id| stored.contains(&id)))
    }

    /// As [`Db::checkpoint_to`], for this moment.
    pub fn checkpoint_to(self, dir: impl AsRef<Path>) -> Result<()> {
        link_into(&self.wait()?, dir.as_ref())
    }

    /// As [`Db::savepoint_to`], for this moment.
    pub fn savepoint_to(self, dir: impl AsRef<Path>, mut report: impl FnMut(Progress)) -> Result<()> {
        write_savepoint(&self.db, &self.cut()?, dir.as_ref(), &mut report)
    }

    fn cut(&self) -> Result<CheckpointVersion> {
        let engine = self.db.engine();
        engine.sealed.wait_for(self.generation)?;
        // After a close, another writer may have the directory and remove its files.
        engine.context.status.check_open()?;
        self.slot.take().unwrap_or_else(|| Err(engine.context.status.closed_error()))
    }

    fn finish(self, selection: Selection, is_stored: &dyn Fn(TableId) -> bool) -> Checkpoint {
        let manifest = CheckpointManifest::new(selection.catalog, self.metadata, self.pause, is_stored);
        Checkpoint { manifest, _pinned: selection.pinned, db: self.db }
    }
}

impl Checkpoint {
    /// What it holds.
    pub fn manifest(&self) -> &CheckpointManifest {
        &self.manifest
    }

    /// Where one of its new files is.
    pub fn path_of(&self, file: &CheckpointFile) -> PathBuf {
        self.db.path().join(file.name())
    }
}

impl fmt::Debug for Barrier {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Barrier").field("pause", &self.pause).finish_non_exhaustive()
    }
}

impl fmt::Debug for Checkpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Checkpoint").field(&self.manifest.figures()).finish()
    }
}
