//! One task's state: its declarations, and the way into a key's scope.

use std::fmt;
use std::sync::Arc;

use ebbdb::env::{Clock, DirLock};
use ebbdb::{Db, Error, ErrorKind, KEY_BYTES_MAX, Result};

use super::checkpoints::Uploads;
use super::row::{self, TIME_BYTES, TimerRow};
use super::states::{Declared, States, Types};
use super::timers::TimerQueue;
use super::{Scope, State};
use crate::metadata::{Metadata, Schema};
use crate::resume::Resumed;
use crate::sizes::SizeHistory;
use crate::{BackendBuilder, KeyGroups, Kind, StateSize, Ttl};

/// The state and the timers of one task, as bytes. One thread uses it at a time.
///
/// Dropping it gives up the checkpoints that are not stored yet, where [`close`](Self::close) waits for them.
pub struct Backend {
    pub(super) uploads: Uploads,
    pub(super) states: States,
    pub(super) db: Db,
    /// Its offsets are the restored ones, and the rest is current.
    pub(crate) metadata: Metadata,
    pub(super) clock: Arc<dyn Clock>,
    pub(super) history: SizeHistory,
    /// The last timer that fired.
    pub(super) fired: TimerRow,
    cached_timers: usize,
    row: Vec<u8>,
    scratch: Vec<u8>,
    /// Last, so that it is released after the database has closed.
    _lock: DirLock,
}

impl Backend {
    pub(crate) fn new(resumed: Resumed, options: &BackendBuilder, lock: DirLock) -> Result<Self> {
        let Resumed { db, checkpointer, metadata } = resumed;
        let clock = options.env.clock.clone();
        Ok(Self {
            uploads: Uploads::new(checkpointer, options.checkpoint_interval, clock.monotonic()),
            states: States::new(metadata.has_event_time && metadata.watermark < 0),
            history: SizeHistory::new(&db, &metadata.states, clock.monotonic())?,
            db,
            metadata,
            clock,
            fired: TimerRow::new(),
            cached_timers: options.cached_timers,
            row: Vec::new(),
            scratch: Vec::new(),
            _lock: lock,
        })
    }

    /// The state or the set of timers of this name, which is created if there is none.
    ///
    /// It is an error if the name has another kind or `codec`. A TTL may differ from that of the last run, and then
    /// applies to what is stored too: **a shorter one destroys state**.
    pub fn declare(&mut self, name: &str, kind: Kind, codec: &str, ttl: Option<Ttl>) -> Result<State> {
        self.declare_typed(name, self.schema(name, kind, codec)?, Types::default(), ttl)
    }

    /// What is recorded of the state `name`, which must be of this kind and codec.
    pub(crate) fn schema(&self, name: &str, kind: Kind, codec: &str) -> Result<Schema> {
        let wanted = Schema::new(kind, codec);
        let Some(stored) = self.metadata.states.get(name) else { return Ok(wanted) };
        stored.check_same(&wanted, name).map(|()| stored.clone())
    }

    /// Declares a state, and records its [`schema`](Self::schema), to which the shapes of `types` have been added.
    pub(crate) fn declare_typed(
        &mut self,
        name: &str,
        schema: Schema,
        types: Types,
        ttl: Option<Ttl>,
    ) -> Result<State> {
        let kind = schema.kind;
        if types.value.is_none() && schema.shapes.values.has_tags() {
            return Err(Error::invalid(format!("{name:?} has values of several shapes, which only `Compact` reads")));
        }
        if kind.is_timers() && ttl.is_some() {
            return Err(Error::invalid(format!("{name:?} is a set of timers, which cannot have a TTL")));
        }
        if let Some((state, declared)) = self.states.find(name) {
            let twice = |what| Err(Error::invalid(format!("{name:?} has been declared already, with another {what}")));
            return match (declared.ttl == ttl, declared.types.is_same(&types)) {
                (false, _) => twice("TTL"),
                (_, false) => twice("type"),
                _ => Ok(state),
            };
        }
        let family = self.db.family(name, Declared::options(kind, ttl))?;
        let is_restored = self.metadata.states.insert(name.to_owned(), schema).is_some();
        let queue = kind
            .is_timers()
            .then(|| TimerQueue::new(family.clone(), self.key_groups().range(), self.cached_timers, is_restored));
        Ok(self.states.add(Declared { family, kind, ttl, queue, types, refills: Default::default() }))
    }

    /// Removes a restored state that the job no longer declares. Otherwise it is kept, in every checkpoint.
    pub fn remove_state(&mut self, name: &str) -> Result<()> {
        if self.states.find(name).is_some() {
            return Err(Error::invalid(format!("{name:?} has been declared in this run, so it cannot be removed")));
        }
        if self.metadata.states.contains_key(name) {
            // After a rescale, only tasks whose key groups went elsewhere may have had it.
            let is_absent = |error: &Error| error.kind() == ErrorKind::NotFound;
            self.db.drop_family(name).or_else(|error| if is_absent(&error) { Ok(()) } else { Err(error) })?;
            self.metadata.states.remove(name);
            self.history.forget(name);
        }
        Ok(())
    }

    /// The state of `key` in `namespace`. A key must always come with the same `group`, which the backend must own.
    #[inline]
    pub fn scope(&mut self, group: u16, key: &[u8], namespace: &[u8]) -> Result<Scope<'_>> {
        let owned = self.key_groups();
        if !owned.range().contains(&group) {
            return Err(Error::invalid(format!("the key is in the group {group}, and this backend owns {owned}")));
        }
        row::write_scope(group, key, namespace, &mut self.row);
        // Here, because a cached timer would not meet the engine's own check until the checkpoint.
        if self.row.len() + TIME_BYTES > KEY_BYTES_MAX {
            let bytes = key.len() + namespace.len();
            return Err(Error::invalid(format!("a key and its namespace must take under 8 MiB, not {bytes} bytes")));
        }
        Ok(Scope::new(&mut self.states, &mut self.row, &mut self.scratch))
    }

    /// The key groups that it owns.
    #[inline]
    pub fn key_groups(&self) -> KeyGroups {
        self.metadata.key_groups
    }

    /// The size of every state, whether declared in this run or only restored. The one that has grown most is first.
    pub fn sizes(&mut self) -> Result<Vec<StateSize>> {
        let now = self.clock.monotonic();
        self.states.queues().try_for_each(|(_, queue)| queue.delete_fired())?;
        self.history.sample_if_due(&self.db, &self.metadata.states, now)?;
        let mut sizes = self.history.sizes(&self.db, &self.metadata.states, now)?;
        for size in &mut sizes {
            let queue = self.states.find(&size.name).and_then(|(_, declared)| declared.queue.as_ref());
            size.rows += queue.map_or(0, TimerQueue::unstored);
        }
        Ok(sizes)
    }

    /// The working database, for its metrics and health findings. Each state is the family of its name.
    pub fn db(&self) -> &Db {
        &self.db
    }

    /// Waits for the checkpoints that have been begun, and closes. **It takes no new one.**
    pub fn close(mut self) -> Result<()> {
        let stored = self.wait_for_checkpoints();
        stored.and(self.uploads.close()).and(self.db.close())
    }
}

impl fmt::Debug for Backend {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Backend").field("db", &self.db).field("key_groups", &self.key_groups()).finish_non_exhaustive()
    }
}
