//! The write controller: admits writes to the commit pipeline, and holds writers back while background work is behind.
//!
//! All of a writer's waiting is done here, without the commit lock.

mod pacer;

use std::cell::Cell;
use std::sync::Arc;
use std::time::Duration;

use ebbdb_base::{Error, ErrorKind, Result, Stall};
use ebbdb_directory::Purpose;
use ebbdb_executor::Lane;
use ebbdb_locks::{LockKey, LockSet, LockWait, Mode};
use ebbdb_wal::CommitRecord;
use ebbdb_wal::batch::Op;

use self::pacer::Pacer;
use crate::commit::{CommitPipeline, Disk, Outcome, Receipt, WriteOptions, WriteRequest};
use crate::compaction::Compactor;
use crate::context::Context;
use crate::files::LiveFiles;
use crate::options::Durability;
use crate::resources::Tenant;
use crate::sealed::{SealPolicy, SealedQueue, seal_for_budget};

/// A thread keeps the buffer of its last record if that is no larger than this, so that the next allocates nothing.
const KEPT_RECORD_BYTES_MAX: usize = 64 << 10;

thread_local! {
    static RECORD: Cell<Option<Box<CommitRecord>>> = const { Cell::new(None) };
}

pub(crate) struct WriteController {
    context: Arc<Context>,
    pipeline: Arc<CommitPipeline>,
    sealed: Arc<SealedQueue>,
    policy: Arc<SealPolicy>,
    compactor: Arc<Compactor>,
    files: Arc<LiveFiles>,
    pacer: Pacer,
    /// How long a write waits for a key that a transaction has locked.
    pub(crate) lock_timeout: Duration,
}

impl WriteController {
    pub(crate) fn new(
        context: Arc<Context>,
        pipeline: Arc<CommitPipeline>,
        sealed: Arc<SealedQueue>,
        policy: Arc<SealPolicy>,
        compactor: Arc<Compactor>,
        files: Arc<LiveFiles>,
        lock_timeout: Duration,
    ) -> Self {
        let pacer = Pacer::new(context.tuning.memtable_bytes);
        Self { context, pipeline, sealed, policy, compactor, files, pacer, lock_timeout }
    }

    /// Commits the request's operations as one.
    #[inline]
    pub(crate) fn write<'a>(&self, request: &WriteRequest<'_, impl Iterator<Item = Op<'a>> + Clone>) -> Result<()> {
        let mut record = (request.options.durability != Durability::Unlogged).then(|| {
            let mut record = RECORD.try_with(Cell::take).ok().flatten().unwrap_or_default();
            record.fill(|out| match request.encoded {
                Some(encoded) => out.extend_from_slice(encoded),
                None => request.ops.clone().for_each(|op| op.encode(out)),
            });
            record
        });
        let written = self.commit_and_finish(request, record.as_deref_mut());
        if let Some(record) = record.filter(|record| record.capacity() <= KEPT_RECORD_BYTES_MAX) {
            _ = RECORD.try_with(|kept| kept.set(Some(record)));
        }
        written
    }

    #[inline(always)]
    fn commit_and_finish<'a>(
        &self,
        request: &WriteRequest<'_, impl Iterator<Item = Op<'a>> + Clone>,
        mut record: Option<&mut CommitRecord>,
    ) -> Result<()> {
        if !(self.sealed.is_disk_full() && request.only_deletes()) {
            match self.commit(request, record.as_deref_mut(), Disk::HasRoom) {
                Ok(receipt) => return self.finish(&receipt, request.options),
                Err(error) if error.kind() == ErrorKind::NoSpace && request.only_deletes() => {}
                Err(error) => return Err(error),
            }
        }
        self.finish(&self.delete_on_full_disk(request, record)?, request.options)
    }

    /// Creates the log now, so that the next logged commit does not have to.
    pub(crate) fn start_log(&self) -> Result<()> {
        while let Some(obstacle) = self.pipeline.start_log()? {
            self.wait_out(obstacle, true, &mut None)?;
        }
        Ok(())
    }

    /// Inlined, because copying a receipt from one frame to the next takes a tenth of a small commit's time.
    #[inline(always)]
    fn commit<'a>(
        &self,
        request: &WriteRequest<'_, impl Iterator<Item = Op<'a>> + Clone>,
        mut record: Option<&mut CommitRecord>,
        disk: Disk,
    ) -> Result<Receipt> {
        let mut locks = None;
        loop {
            self.admit(request.options, disk)?;
            match self.pipeline.commit(request, record.as_deref_mut(), disk)? {
                Outcome::Committed(receipt) => return Ok(receipt),
                obstacle => self.wait_out(obstacle, request.options.may_wait, &mut locks)?,
            }
        }
    }

    /// Logs deletes in the room that the reserve has kept for them. The flusher then frees their keys' space.
    #[cold]
    fn delete_on_full_disk<'a>(
        &self,
        request: &WriteRequest<'_, impl Iterator<Item = Op<'a>> + Clone>,
        mut record: Option<&mut CommitRecord>,
    ) -> Result<Receipt> {
        self.files.reserve.release(Purpose::Log);
        let mut receipt = self.commit(request, record.as_deref_mut(), Disk::Full);
        if request.options.may_wait && receipt.as_ref().is_err_and(|error| error.kind() == ErrorKind::NoSpace) {
            // Earlier deletes have used up the reserve's room. Even a flush that fails frees what they have deleted.
            _ = self.pipeline.flush();
            self.files.reserve.release(Purpose::Log);
            receipt = self.commit(request, record, Disk::Full);
        }
        self.policy.seal_by(self.context.timeline.now());
        receipt
    }

    /// Returns once there is room for another write.
    #[inline]
    fn admit(&self, WriteOptions { durability, may_wait, .. }: WriteOptions, disk: Disk) -> Result<()> {
        let resources = &self.context.resources;
        let wait_for_own_flush = |cause| self.stall(cause, may_wait, || self.pipeline.wait_for_a_flush());
        if disk == Disk::Full {
            // The memory comes back only once the deletes have made room for a flush, so they may go over the budget.
            let (unflushed, limit) = (self.unflushed(), resources.memory.write_buffer_bytes());
            return if unflushed < limit + limit / 4 { Ok(()) } else { wait_for_own_flush(Stall::WriteBuffers) };
        }
        loop {
            if self.compactor.pressure() >= 1.0 {
                self.stall(Stall::Compaction, may_wait, || self.compactor.wait_while_far_behind())?;
            } else if self.sealed.is_disk_full() && durability != Durability::Unlogged {
                // Whatever room there is must be left to the flush, and to deletes.
                wait_for_own_flush(Stall::Recovery)?;
            } else if self.sealed.bytes() > 0 && self.unflushed() >= 2 * self.context.tuning.memtable_bytes {
                wait_for_own_flush(Stall::WriteBuffers)?;
            } else if resources.write_buffer_room() > 0 || !self.wait_for_shared_room(may_wait)? {
                break;
            }
        }
        match (!may_wait).then(|| self.pacer.pause(self.context.monotonic())).flatten() {
            Some((cause, _)) => Err(self.refusal(cause)),
            None => Ok(()),
        }
    }

    #[inline]
    fn unflushed(&self) -> usize {
        self.pipeline.open_bytes() + self.sealed.bytes()
    }

    /// Waits for a flush that frees some of the write buffers which databases share. Says whether there was one.
    #[cold]
    fn wait_for_shared_room(&self, may_wait: bool) -> Result<bool> {
        let resources = &self.context.resources;
        let tenants: Vec<_> = resources.tenants_that_can_flush().collect();
        let flushable: usize = tenants.iter().map(|tenant| tenant.open_bytes() + tenant.sealed_bytes()).sum();
        let can_flush = self.pipeline.can_flush();
        if can_flush && flushable < resources.memory.write_buffer_bytes() / 4 {
            // Databases whose flushes fail hold most of the write buffers, so waiting would free too little.
            return Ok(false);
        }
        if can_flush && tenants.iter().all(|tenant| tenant.sealed_bytes() == 0) {
            // If the largest database's commit lock is taken, its holder seals, and this commit goes over the budget.
            tenants
                .iter()
                .max_by_key(|tenant| tenant.open_bytes())
                .into_iter()
                .for_each(|largest| _ = largest.request_seal());
        }
        if self.sealed.bytes() > 0 {
            return self.stall(Stall::WriteBuffers, may_wait, || self.pipeline.wait_for_a_flush()).map(|()| true);
        }
        let Some(other) = tenants.iter().find(|tenant| can_flush && tenant.sealed_bytes() > 0) else {
            return Ok(false);
        };
        // Another database's failure is not this one's.
        self.stall(Stall::WriteBuffers, may_wait, || other.wait_for_a_flush().or(Ok(()))).map(|()| true)
    }

    #[cold]
    fn wait_out(&self, obstacle: Outcome, may_wait: bool, locks: &mut Option<Box<LockSet>>) -> Result<()> {
        match obstacle {
            Outcome::Committed(_) => Ok(()),
            Outcome::Busy => Err(self.refusal(Stall::Maintenance)),
            Outcome::KeysLocked(keys) => self.lock_keys(keys, may_wait, locks),
            Outcome::AwaitsFlush(cause, generation) => self.stall(cause, may_wait, || {
                if cause == Stall::Recovery {
                    // The background threads may all be held by the I/O limit, which must not delay a recovery.
                    self.context.background.work_here(Lane::Flush);
                }
                self.sealed.wait_unless_futile(generation)
            }),
        }
    }

    /// Waits for the transactions that hold `keys`, and keeps others from taking them before the commit.
    fn lock_keys(&self, keys: Vec<LockKey>, may_wait: bool, locks: &mut Option<Box<LockSet>>) -> Result<()> {
        let locks = locks.get_or_insert_with(|| Box::new(LockSet::new(self.pipeline.key_locks(), None)));
        let wait =
            LockWait { timeout: if may_wait { self.lock_timeout } else { Duration::ZERO }, detects_deadlocks: true };
        keys.into_iter().try_for_each(|key| locks.acquire(key, Mode::Plain, wait).map(drop))
    }

    #[cold]
    fn stall(&self, cause: Stall, may_wait: bool, wait: impl FnOnce() -> Result<()>) -> Result<()> {
        self.context.status.check_writable()?;
        if !may_wait {
            return Err(self.refusal(cause));
        }
        let started = self.context.monotonic();
        let waited = wait();
        self.context.recorder.stalled(cause, self.context.monotonic().saturating_sub(started));
        waited
    }

    fn refusal(&self, cause: Stall) -> Error {
        self.context.recorder.stalled(cause, Duration::ZERO);
        Error::stalled(cause)
    }

    /// Does what a commit leaves for after the commit lock.
    #[inline]
    fn finish(&self, receipt: &Receipt, options: WriteOptions) -> Result<()> {
        let Context { resources, background, recorder, .. } = &*self.context;
        if resources.memory.memtables.page_pool().has_new_requests() {
            background.wake(Lane::Preallocation);
        }
        if receipt.has_grown {
            resources.memory.rebalance();
            seal_for_budget(resources);
        }
        if let Some(time) = options.advance {
            self.policy.event_time_advanced();
            self.compactor.event_time_advanced(time);
        }
        if (self.compactor.pressure() > 0.0 || resources.is_short_of_write_buffers())
            && let Some((cause, pause)) = self.pace(receipt.bytes).filter(|_| options.may_wait)
        {
            recorder.stalled(cause, pause);
            self.context.env().clock.sleep(pause);
        }
        receipt.tail.as_ref().map_or(Ok(()), |tail| tail.sync().map_err(|error| self.context.fail(error)))
    }

    /// How long a writer that has committed `bytes` should pause, and why.
    fn pace(&self, bytes: usize) -> Option<(Stall, Duration)> {
        let (bytes, resources) = (self.pacer.take_step(bytes)?, &self.context.resources);
        let for_flush = resources
            .is_short_of_write_buffers()
            .then(|| pacer::spread_over(resources.buffers.time_to_flush(), bytes, resources.write_buffer_room()));
        let merging = self.compactor.cost.time_for(bytes).or(resources.buffers.flush_cost.time_for(bytes));
        let delays = [
            (Stall::WriteBuffers, for_flush.unwrap_or_default()),
            (Stall::Compaction, pacer::for_backlog(self.compactor.pressure(), merging.unwrap_or_default())),
        ];
        let (cause, delay) =
            delays.into_iter().max_by_key(|&(_, delay)| delay).filter(|(_, delay)| !delay.is_zero())?;
        self.pacer.delay(cause, delay, self.context.monotonic())
    }
}
