//! The handle through which a job checkpoints into a store.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::thread::{self, JoinHandle};

use ebbdb_base::{Error, ErrorKind, Result};
use ebbdb_checkpoint::{CheckpointManifest, CheckpointStore, StoreWriter};

use super::Pending;
use super::pending::Ticket;
use super::uploader::{Queue, Request, Uploader};
use crate::api::Db;

/// Each one that waits holds tables on the local disk.
const UPLOADS_WAITING_MAX: usize = 16;

/// How a [`Checkpointer`] treats its store.
#[derive(Clone, Debug)]
#[must_use]
pub struct CheckpointerOptions {
    retain: usize,
    waits_for_notices: bool,
    ancestors: Vec<CheckpointStore>,
}

impl Default for CheckpointerOptions {
    fn default() -> Self {
        Self { retain: Self::RETAINED_BY_DEFAULT, waits_for_notices: false, ancestors: Vec::new() }
    }
}

impl CheckpointerOptions {
    /// The default of [`retain`](Self::retain).
    pub const RETAINED_BY_DEFAULT: usize = 3;

    /// How many complete checkpoints the store keeps: the last three by default, and at least one.
    pub fn retain(self, checkpoints: usize) -> Self {
        Self { retain: checkpoints, ..self }
    }

    /// Leaves each checkpoint pending until [`Checkpointer::complete`], for a job of many databases, whose checkpoint
    /// counts only once all have stored theirs. By default one is complete as soon as it is stored.
    pub fn wait_for_notices(self) -> Self {
        Self { waits_for_notices: true, ..self }
    }

    /// Names another store that the database was restored from. Its tables are linked or copied within the back end, so
    /// that the first checkpoint after a rescale is incremental too. That store is not changed.
    pub fn inherit_from(mut self, store: &CheckpointStore) -> Self {
        self.ancestors.push(store.clone());
        self
    }
}

/// Checkpoints one database into one store, of which it is the only writer.
///
/// It uploads on a thread of its own, in the order of the barriers. It retires old checkpoints, and removes the files
/// that none needs. Dropping it aborts the checkpoints that are not stored yet; [`close`](Self::close) waits for them.
pub struct Checkpointer {
    uploader: Arc<Uploader>,
    thread: Option<JoinHandle<()>>,
}

impl Db {
    /// Takes `store` over, creating it if need be. Any earlier writer of it fails from now on, with
    /// [`ErrorKind::Fenced`].
    pub fn checkpointer(&self, store: &CheckpointStore, options: CheckpointerOptions) -> Result<Checkpointer> {
        let engine = self.engine();
        engine.context.status.check_writable()?;
        if options.retain == 0 {
            return Err(Error::invalid("a store must retain at least one checkpoint"));
        }
        let writer = StoreWriter::take_over(store, engine.context.env(), options.retain)?;
        let uploader = Arc::new(Uploader::new(self.clone(), writer, !options.waits_for_notices, options.ancestors));
        let served = uploader.clone();
        let spawn = || thread::Builder::new().name("ebbdb-upload".to_owned()).spawn(move || served.serve());
        let thread = engine.context.tuning.has_threads.then(spawn).transpose();
        let thread = thread.map_err(|cause| Error::new(ErrorKind::Io, format!("cannot start a thread: {cause}")))?;
        engine.versions.checkpoints.chains().add_checkpointer();
        Ok(Checkpointer { uploader, thread })
    }
}

impl Checkpointer {
    /// Takes a [barrier](Db::barrier) with `metadata`, and queues its upload. It does no I/O.
    ///
    /// It fails with [`ErrorKind::Busy`] while 16 checkpoints wait to be uploaded.
    #[must_use = "only the outcome says whether the checkpoint was stored"]
    pub fn begin(&self, metadata: impl Into<Vec<u8>>) -> Result<Pending<CheckpointManifest>> {
        self.begin_as(None, metadata.into())
    }

    /// As [`begin`](Self::begin), under an id of the host's, which must be above all that the store has had.
    #[must_use = "only the outcome says whether the checkpoint was stored"]
    pub fn begin_with_id(&self, id: u64, metadata: impl Into<Vec<u8>>) -> Result<Pending<CheckpointManifest>> {
        self.begin_as(Some(id), metadata.into())
    }

    fn begin_as(&self, id: Option<u64>, metadata: Vec<u8>) -> Result<Pending<CheckpointManifest>> {
        // Held across the barrier, so that ids rise with the barriers.
        let mut queue = self.uploader.queue.lock();
        if let Some(fenced) = queue.failure.as_ref().filter(|error| error.kind() == ErrorKind::Fenced) {
            return Err(fenced.clone());
        }
        if queue.uploads.len() >= UPLOADS_WAITING_MAX {
            let message = format!("{UPLOADS_WAITING_MAX} checkpoints wait to be uploaded: the store is not keeping up");
            return Err(Error::new(ErrorKind::Busy, message));
        }
        let id = id.unwrap_or(queue.next_id);
        if id < queue.next_id || id == u64::MAX {
            return Err(Error::invalid(format!("a checkpoint's id must rise: {id} is not at least {}", queue.next_id)));
        }
        let barrier = self.uploader.db.barrier(metadata)?;
        queue.next_id = id + 1;
        let pending = self.enqueue(&mut queue, id, |ticket| Request::Upload { id, barrier, ticket });
        queue.uploads.push_back((id, pending.ticket.clone()));
        Ok(pending)
    }

    /// Says that a checkpoint counts. Pending ones before it are given up, and old complete ones are retired.
    ///
    /// Notices may be late, repeated or lost, and may concern an earlier writer's checkpoint. The outcome is whether
    /// the store now keeps this one as complete.
    pub fn complete(&self, id: u64) -> Pending<bool> {
        self.enqueue(&mut self.uploader.queue.lock(), id, |ticket| Request::Complete { id, ticket })
    }

    /// Gives a checkpoint up, stopping its upload if that is under way. One that is complete stays.
    pub fn abort(&self, id: u64) -> Pending<()> {
        let mut queue = self.uploader.queue.lock();
        let is_to_be_completed =
            queue.requests.iter().any(|request| matches!(request, Request::Complete { id: other, .. } if *other == id));
        if let Some((_, ticket)) = queue.uploads.iter().find(|(other, _)| *other == id && !is_to_be_completed) {
            ticket.is_cancelled.store(true, Relaxed);
        }
        self.enqueue(&mut queue, id, |ticket| Request::Abort { id, ticket })
    }

    /// Waits for all that is queued. It fails if the last checkpoint did.
    pub fn close(mut self) -> Result<()> {
        let finished = self.finish();
        self.uploader.queue.lock().failure.clone().map_or(finished, Err)
    }

    /// Serves one request on this thread, if there is one.
    #[doc(hidden)]
    pub fn step(&self) -> bool {
        self.uploader.step()
    }

    fn enqueue<T>(&self, queue: &mut Queue, id: u64, request: impl FnOnce(Arc<Ticket<T>>) -> Request) -> Pending<T> {
        let ticket = Ticket::new();
        queue.requests.push_back(request(ticket.clone()));
        self.uploader.has_requests.notify_one();
        Pending { id, ticket, unthreaded: self.thread.is_none().then(|| Arc::downgrade(&self.uploader)) }
    }

    fn finish(&mut self) -> Result<()> {
        if std::mem::replace(&mut self.uploader.queue.lock().is_closing, true) {
            return Ok(());
        }
        self.uploader.has_requests.notify_one();
        _ = self.thread.take().map(JoinHandle::join);
        while self.uploader.step() {}
        self.uploader.finish()
    }
}

impl Drop for Checkpointer {
    fn drop(&mut self) {
        let queue = self.uploader.queue.lock();
        queue.uploads.iter().for_each(|(_, ticket)| ticket.is_cancelled.store(true, Relaxed));
        drop(queue);
        if let Err(error) = self.finish() {
            tracing::warn!(%error, "the checkpoint store was left for its next writer to tidy");
        }
    }
}

impl fmt::Debug for Checkpointer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Checkpointer").field("db", &self.uploader.db).finish_non_exhaustive()
    }
}
