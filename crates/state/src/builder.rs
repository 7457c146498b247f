//! Options for opening a backend.

use std::io;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use ebbdb::env::{DirLock, Env};
use ebbdb::{DbBuilder, Durability, Error, ErrorKind, Resources, Result};

use crate::metadata::Metadata;
use crate::resume::Resumption;
use crate::shape::Shape;
use crate::{Backend, CheckpointStore, CheckpointerOptions, Codec, Compact, KeyGroups, directory, raw};

/// Gathers options, and opens a [`Backend`].
#[derive(Clone, Debug)]
#[must_use]
pub struct BackendBuilder {
    pub(crate) engine: DbBuilder,
    pub(crate) env: Env,
    pub(crate) checkpointer: CheckpointerOptions,
    pub(crate) checkpoint_interval: Duration,
    pub(crate) cached_timers: usize,
    pub(crate) ancestors: Vec<CheckpointStore>,
    pub(crate) checkpoint_id: Option<u64>,
    store: Option<CheckpointStore>,
    key_groups: KeyGroups,
    has_event_time: bool,
}

impl Default for BackendBuilder {
    fn default() -> Self {
        Self {
            engine: DbBuilder::default(),
            env: Env::default(),
            checkpointer: CheckpointerOptions::default(),
            checkpoint_interval: Duration::from_secs(10),
            cached_timers: 512,
            ancestors: Vec::new(),
            checkpoint_id: None,
            store: None,
            key_groups: KeyGroups::default(),
            has_event_time: false,
        }
    }
}

impl BackendBuilder {
    /// The defaults: all of 128 key groups, TTLs in processing time, and 256 MiB of memory.
    pub fn new() -> Self {
        Self::default()
    }

    /// The key groups that the backend owns.
    pub fn key_groups(self, key_groups: KeyGroups) -> Self {
        Self { key_groups, ..self }
    }

    /// Has TTLs run by the [watermark](raw::Backend::advance_watermark), so that a replay gives the same answers. This
    /// cannot be changed later. Event-time timers work without it.
    pub fn event_time(self) -> Self {
        Self { has_event_time: true, engine: self.engine.event_time(), ..self }
    }

    /// The memory budget, which covers the cached timers too.
    pub fn memory(self, bytes: usize) -> Self {
        self.engine(|engine| engine.memory(bytes))
    }

    /// Shares memory, I/O and threads with other backends, in place of a budget of its own.
    pub fn resources(self, resources: &Resources) -> Self {
        self.engine(|engine| engine.resources(resources))
    }

    /// The most timers of one set and one key group that are kept in memory, if the budget allows: 512 by default.
    pub fn cached_timers(self, each_group: usize) -> Self {
        Self { cached_timers: each_group, ..self }
    }

    /// Keeps checkpoints in `store`, and not in the backend's directory, so that they outlive the machine.
    pub fn checkpoint_store(self, store: &CheckpointStore) -> Self {
        Self { store: Some(store.clone()), ..self }
    }

    /// How often [a checkpoint is due](raw::Backend::is_checkpoint_due): every ten seconds by default.
    pub fn checkpoint_interval(self, interval: Duration) -> Self {
        Self { checkpoint_interval: interval, ..self }
    }

    /// How many checkpoints are kept, and whether they wait for a coordinator's notice.
    pub fn checkpointer(self, options: CheckpointerOptions) -> Self {
        Self { checkpointer: options, ..self }
    }

    /// Starts from the checkpoints of a job's earlier tasks, of any parallelism, whose stores are left untouched.
    ///
    /// This applies until the backend has a checkpoint of its own, so the same call serves every restart.
    pub fn rescale_from<'a>(self, stores: impl IntoIterator<Item = &'a CheckpointStore>) -> Self {
        Self { ancestors: stores.into_iter().cloned().collect(), ..self }
    }

    /// Resumes from the checkpoint with this id, which a coordinator has chosen, in place of the latest.
    pub fn resume_at(self, checkpoint_id: u64) -> Self {
        Self { checkpoint_id: Some(checkpoint_id), ..self }
    }

    /// Sets any other option of the database. Its durability and its environment are the backend's to set.
    pub fn engine(self, configure: impl FnOnce(DbBuilder) -> DbBuilder) -> Self {
        Self { engine: configure(self.engine), ..self }
    }

    /// Replaces the file system or the clock.
    pub fn env(self, env: Env) -> Self {
        Self { env, ..self }
    }

    /// Opens the backend in the directory `dir`, as of its latest checkpoint, or empty if it has none.
    pub fn open<K: ?Sized + ToOwned + 'static>(self, dir: impl AsRef<Path>) -> Result<Backend<K>>
    where
        Compact: Codec<K>,
    {
        self.open_with(dir, Compact::default())
    }

    /// As [`open`](Self::open), with a codec for the keys.
    pub fn open_with<K: ?Sized + ToOwned + 'static>(
        self,
        dir: impl AsRef<Path>,
        key_codec: impl Codec<K>,
    ) -> Result<Backend<K>> {
        let shape = key_codec.reflect().map(|reflection| reflection.shape);
        Backend::new(self.resume(dir.as_ref(), key_codec.name(), shape.clone())?, Arc::new(key_codec), shape)
    }

    /// As [`open`](Self::open), for the layer of bytes. `key_codec` names the format of the keys.
    pub fn open_raw(self, dir: impl AsRef<Path>, key_codec: &str) -> Result<raw::Backend> {
        self.resume(dir.as_ref(), key_codec, None)
    }

    fn resume(mut self, dir: &Path, key_codec: &str, key_shape: Option<Shape>) -> Result<raw::Backend> {
        // Checkpoints are what survives, so a log would be written for nothing.
        self.engine = self.engine.env(self.env.clone()).durability(Durability::Unlogged);
        // First, or a second process would fence the one that is running.
        let lock = self.lock(dir)?;
        let local_store = || CheckpointStore::in_directory(dir.join(directory::CHECKPOINTS), self.env.clone());
        let store = self.store.clone().map_or_else(local_store, Ok)?;
        let wanted = Metadata::empty(self.key_groups, key_codec, key_shape, self.has_event_time);
        let resumed =
            Resumption { options: &self, store: &store, path: dir.join(directory::DATABASE), wanted }.run()?;
        raw::Backend::new(resumed, &self, lock)
    }

    fn lock(&self, dir: &Path) -> Result<DirLock> {
        self.env.create_dirs(dir)?;
        self.env.fs.lock(&dir.join(directory::LOCK)).map_err(|cause| {
            let error = match cause.kind() {
                io::ErrorKind::WouldBlock => Error::new(ErrorKind::Locked, "another backend has this state open"),
                _ => Error::new(ErrorKind::Io, format!("cannot lock the directory: {cause}")),
            };
            error.in_file(dir)
        })
    }
}
