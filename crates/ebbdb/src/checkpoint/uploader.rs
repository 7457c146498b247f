//! Takes a checkpointer's requests to the store, one at a time and in order.

use std::collections::VecDeque;
use std::sync::Arc;

use ebbdb_base::platform::lower_thread_priority;
use ebbdb_base::{Error, ErrorKind, Result};
use ebbdb_checkpoint::{CheckpointManifest, CheckpointStore, StoreWriter, Transfer};
use ebbdb_executor::{ThreadPriority, catching_panics};
use ebbdb_ratelimit::{Condition, Priority};
use parking_lot::{Condvar, Mutex};

use super::pending::Ticket;
use super::{Barrier, Checkpoint};
use crate::api::Db;

pub(super) enum Request {
    Upload { id: u64, barrier: Barrier, ticket: Arc<Ticket<CheckpointManifest>> },
    Complete { id: u64, ticket: Arc<Ticket<bool>> },
    Abort { id: u64, ticket: Arc<Ticket<()>> },
}

pub(super) struct Uploader {
    pub(super) db: Db,
    pub(super) queue: Mutex<Queue>,
    pub(super) has_requests: Condvar,
    work: Mutex<Work>,
}

#[derive(Default)]
pub(super) struct Queue {
    pub(super) requests: VecDeque<Request>,
    /// The checkpoints that are queued or being uploaded.
    pub(super) uploads: VecDeque<(u64, Arc<Ticket<CheckpointManifest>>)>,
    pub(super) next_id: u64,
    /// Why the last checkpoint that nobody aborted failed, if it did.
    pub(super) failure: Option<Error>,
    pub(super) is_closing: bool,
}

struct Work {
    writer: StoreWriter,
    completes_by_itself: bool,
    ancestors: Vec<CheckpointStore>,
    /// The last checkpoint, if it failed. Its flushed tables stay, so that the next one can still build on them.
    failed: Option<Checkpoint>,
}

impl Uploader {
    pub(super) fn new(db: Db, writer: StoreWriter, completes_by_itself: bool, ancestors: Vec<CheckpointStore>) -> Self {
        let queue = Mutex::new(Queue { next_id: writer.next_id(), ..Queue::default() });
        Self {
            db,
            queue,
            has_requests: Condvar::default(),
            work: Mutex::new(Work { writer, completes_by_itself, ancestors, failed: None }),
        }
    }

    /// Serves requests until the checkpointer closes and none is left.
    pub(super) fn serve(&self) {
        if *self.db.engine().context.resources.threads.priority.lock() == ThreadPriority::Low {
            lower_thread_priority();
        }
        loop {
            while self.step() {}
            let mut queue = self.queue.lock();
            self.has_requests.wait_while(&mut queue, |queue| queue.requests.is_empty() && !queue.is_closing);
            if queue.is_closing {
                return;
            }
        }
    }

    /// Serves one request, if there is one.
    pub(super) fn step(&self) -> bool {
        let mut work = self.work.lock();
        let Some(request) = self.queue.lock().requests.pop_front() else { return false };
        match request {
            Request::Upload { id, barrier, ticket } => {
                let outcome = catching_panics("checkpoint", || work.upload(&self.db, id, barrier, &ticket));
                let mut queue = self.queue.lock();
                queue.uploads.pop_front();
                match &outcome {
                    Ok(manifest) => {
                        self.db.engine().context.recorder.checkpoint_stored(id, manifest.figures());
                        queue.failure = None;
                    }
                    Err(error) if error.kind() == ErrorKind::Aborted => {}
                    Err(error) => {
                        self.db.engine().context.recorder.checkpoint_failed(id, error);
                        queue.failure = Some(error.clone());
                    }
                }
                drop(queue);
                ticket.finish(outcome);
            }
            Request::Complete { id, ticket } => {
                ticket.finish(catching_panics("checkpoint", || work.writer.complete(id)))
            }
            Request::Abort { id, ticket } => ticket.finish(catching_panics("checkpoint", || work.writer.abort(id))),
        }
        true
    }

    /// Lets go of what was kept for a next checkpoint, here and in the store.
    pub(super) fn finish(&self) -> Result<()> {
        let mut work = self.work.lock();
        work.failed = None;
        self.db.engine().versions.checkpoints.chains().remove_checkpointer();
        catching_panics("checkpoint", || work.writer.finish())
    }
}

impl Work {
    fn upload(
        &mut self,
        db: &Db,
        id: u64,
        barrier: Barrier,
        ticket: &Ticket<CheckpointManifest>,
    ) -> Result<CheckpointManifest> {
        let mut report = |progress| ticket.report(progress);
        let transfer = Transfer::new(db.engine().context.tuning.transfer_threads(), &mut report)
            .cancelled_by(&ticket.is_cancelled);
        let resources = &db.engine().context.resources;
        let transfer = transfer.within(resources.memory.bytes(), self.writer.store().backend().upload_buffer_bytes());
        let transfer = transfer.limited_by(resources.limiter.throttle(Priority::Checkpoint, Arc::default()));
        let _held = (resources.limiter.notice(Condition::Uploading), resources.memory.reserve(transfer.buffer_bytes()));
        transfer.check_wanted()?;
        self.writer.prepare()?;
        for ancestor in std::mem::take(&mut self.ancestors) {
            let wanted = db.engine().versions.checkpoints.chains().table_ids();
            // Whatever is not copied is uploaded.
            if let Err(error) = self.writer.inherit(&ancestor, &wanted, &transfer) {
                tracing::warn!(%error, "cannot copy tables from an earlier store");
            }
        }
        self.writer.prepare()?;

        let started = barrier.started;
        let checkpoint = self.failed.insert(barrier.wait_reusing(|table| self.writer.is_stored(table))?);
        let mut manifest = checkpoint.manifest.clone();
        manifest.id = id;
        let stored = self.writer.upload(manifest, db.path(), started, self.completes_by_itself, &transfer)?;
        self.failed = None;
        Ok(stored)
    }
}
