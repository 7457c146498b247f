//! Makes a database of checkpoints.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use ebbdb_base::{Error, ErrorKind, Progress, Result, Span};
use ebbdb_checkpoint::{CheckpointManifest, CheckpointStore, RestoreSource, Restorer, StoreWriter, Transfer};
use ebbdb_directory::Directory;
use ebbdb_manifest::FamilyRecord;
use ebbdb_ratelimit::Priority;
use ebbdb_sst::{BlockCache, TableDir};

use super::Checkpoint;
use crate::builder::DbBuilder;
use crate::engine::Config;
use crate::key_range::{KeyRange, span};

/// What to restore, and how. Pass it to [`DbBuilder::restore`].
///
/// To rescale, restore each new database from the old checkpoints, with its own range of keys:
///
/// ```
/// use ebbdb::Db;
/// use ebbdb::checkpoint::{CheckpointStore, Restore};
///
/// # let dir = tempfile::tempdir().unwrap();
/// # let [left, right] = [("left", ["a", "h"]), ("right", ["p", "x"])].map(|(name, keys)| {
/// #     let store = CheckpointStore::open(dir.path().join(name).join("store")).unwrap();
/// #     let db = Db::builder().open_or_create(dir.path().join(name).join("db")).unwrap();
/// #     keys.iter().for_each(|key| db.family("state", Default::default()).unwrap().put(key, "").unwrap());
/// #     db.checkpointer(&store, Default::default()).unwrap().begin("").unwrap().wait().unwrap();
/// #     store
/// # });
/// # let path = dir.path().join("middle");
/// let middle = Restore::latest(&left).and(Restore::latest(&right)).range("g".."r");
/// Db::builder().restore(&path, &middle, |_| {})?;
/// assert_eq!(Db::builder().open(&path)?.existing_family("state")?.iter().count(), 2);
/// # Ok::<(), ebbdb::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Restore {
    parts: Vec<Part>,
    local_dirs: Vec<PathBuf>,
    may_replace: bool,
    takes_over: bool,
}

#[derive(Clone, Debug)]
struct Part {
    origin: Location,
    /// It gives the keys that are in all of these.
    spans: Vec<Span>,
}

#[derive(Clone, Debug)]
enum Location {
    Store(CheckpointStore, Option<u64>),
    Manifest(Arc<CheckpointManifest>),
}

/// What a restore did.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Restored {
    /// The checkpoints that it was made of, in the order given. Their metadata says where to resume.
    pub checkpoints: Vec<CheckpointManifest>,
    /// How many tables the database has.
    pub files: usize,
    /// The size of those that came from a store.
    pub fetched_bytes: u64,
    /// The size of those that were on the local disk already.
    pub reused_bytes: u64,
}

impl Restore {
    /// The latest complete checkpoint in `store`.
    pub fn latest(store: &CheckpointStore) -> Self {
        Self::of(Location::Store(store.clone(), None))
    }

    /// The checkpoint with this id, complete or pending.
    pub fn id(store: &CheckpointStore, id: u64) -> Self {
        Self::of(Location::Store(store.clone(), Some(id)))
    }

    /// A checkpoint that a host has kept itself. Its files are in `dir`, under their own
    /// [names](super::CheckpointFile::name).
    pub fn manifest(manifest: CheckpointManifest, dir: impl Into<PathBuf>) -> Self {
        Self::of(Location::Manifest(Arc::new(manifest))).reuse_from(dir)
    }

    fn of(origin: Location) -> Self {
        Self {
            parts: vec![Part { origin, spans: Vec::new() }],
            local_dirs: Vec::new(),
            may_replace: false,
            takes_over: false,
        }
    }

    /// Takes only the keys in `range`, in every family, from the checkpoints named so far. Only the tables that
    /// overlap it are fetched, and none is rewritten.
    pub fn range(mut self, range: impl KeyRange) -> Self {
        self.parts.iter_mut().for_each(|part| part.spans.push(span(&range)));
        self
    }

    /// Adds the checkpoints of `other`. Families are matched by name, and the keys taken from each must not interleave.
    pub fn and(mut self, other: Self) -> Self {
        self.parts.extend(other.parts);
        self.local_dirs.extend(other.local_dirs);
        Self {
            may_replace: self.may_replace || other.may_replace,
            takes_over: self.takes_over || other.takes_over,
            ..self
        }
    }

    /// Takes the tables that are in `dir` and intact from there, such as those of the job's last database.
    pub fn reuse_from(mut self, dir: impl Into<PathBuf>) -> Self {
        self.local_dirs.push(dir.into());
        self
    }

    /// Allows the target to hold a database, which is **replaced**. Its tables are reused where they can be, and it
    /// stays whole until all the others have arrived.
    pub fn replace(self) -> Self {
        Self { may_replace: true, ..self }
    }

    /// First takes the stores over, so that an earlier writer which is still running can neither add a checkpoint nor
    /// retire this one. Without this a restore leaves the stores untouched.
    pub fn take_over(self) -> Self {
        Self { takes_over: true, ..self }
    }

    fn resolve(&self, part: &Part, config: &Config) -> Result<RestoreSource> {
        let (manifest, store) = match &part.origin {
            Location::Manifest(manifest) => (CheckpointManifest::clone(manifest), None),
            Location::Store(store, id) => {
                if self.takes_over && !store.list()?.is_empty() {
                    StoreWriter::take_over(store, &config.env, usize::MAX)?;
                }
                let none =
                    || Error::new(ErrorKind::NotFound, "there is no complete checkpoint here").in_file(&store.place());
                (id.map_or_else(|| store.latest()?.ok_or_else(none), |id| store.manifest(id))?, Some(store.clone()))
            }
        };
        Ok(RestoreSource { manifest, store, spans: part.spans.clone() })
    }
}

impl DbBuilder {
    /// Makes a database in `path` of one or more checkpoints, checking every file. Then open it as any other.
    ///
    /// The directory must be empty or absent, unless [`Restore::replace`] is set. A restore that is cut short leaves
    /// one that does not open, and running a restore there again goes on from the files that it has.
    pub fn restore(
        self,
        path: impl AsRef<Path>,
        restore: &Restore,
        mut report: impl FnMut(Progress) + Send,
    ) -> Result<Restored> {
        let config = self.config()?;
        let target = Directory::new(&config.env, path.as_ref())?;
        target.check_restorable(restore.may_replace)?;
        let sources: Vec<_> = restore.parts.iter().map(|part| restore.resolve(part, &config)).collect::<Result<_>>()?;
        let orders = |record: &FamilyRecord| config.registry.order(record);
        let restorer = Restorer::plan(&sources, &orders)?;
        let dir = Arc::new(TableDir {
            env: config.env.clone(),
            path: target.path().to_owned(),
            access: config.access,
            cache: Arc::new(BlockCache::new(0)),
            index_memory: Default::default(),
        });
        let throttle = config.resources.limiter.throttle(Priority::Checkpoint, Arc::default());
        let transfer = Transfer::new(config.tuning.transfer_threads(), &mut report).limited_by(throttle);
        let transfer = transfer.within(config.resources.memory.bytes(), 0);
        let _charge = config.resources.memory.reserve(transfer.buffer_bytes());
        let done = target.restore(restore.may_replace, || restorer.fetch(&dir, &restore.local_dirs, None, &transfer));
        let done = done.map_err(|error| explain_by_retirement(error, &sources))?;
        let checkpoints = sources.into_iter().map(|source| source.manifest).collect();
        Ok(Restored {
            checkpoints,
            files: done.files,
            fetched_bytes: done.fetched_bytes,
            reused_bytes: done.reused_bytes,
        })
    }
}

/// A writer that is still running removes the files of the checkpoints that it retires, and that is no damage.
fn explain_by_retirement(error: Error, sources: &[RestoreSource]) -> Error {
    let retirement = |RestoreSource { manifest, store, .. }: &RestoreSource| {
        let store = store.as_ref()?;
        match store.list() {
            Ok(kept) if kept.iter().any(|listed| listed.id == manifest.id) => None,
            Ok(_) => {
                let message = format!("checkpoint {} was retired during the restore", manifest.id);
                Some(Error::new(ErrorKind::NotFound, message).in_file(&store.place()))
            }
            Err(unknown) => Some(unknown),
        }
    };
    if error.kind() == ErrorKind::Corruption { sources.iter().find_map(retirement).unwrap_or(error) } else { error }
}

/// A local checkpoint is a restore from the database's own directory.
pub(super) fn link_into(checkpoint: &Checkpoint, path: &Path) -> Result<()> {
    let engine = checkpoint.db.engine();
    let target = Directory::new(engine.context.env(), path)?;
    let sources = [RestoreSource { manifest: checkpoint.manifest.clone(), store: None, spans: Vec::new() }];
    let orders = |record: &FamilyRecord| engine.registry.order(record);
    let (restorer, dir) = (Restorer::plan(&sources, &orders)?, engine.context.dir.elsewhere(target.path()));
    let mut unwatched = |_| {};
    let transfer = Transfer::new(engine.context.tuning.transfer_threads(), &mut unwatched);
    target.restore(false, || restorer.fetch(&dir, &[], Some(engine.context.dir.path.clone()), &transfer)).map(drop)
}
