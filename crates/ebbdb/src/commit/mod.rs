//! The commit pipeline: the one path by which writes reach the log and the memtables.
//!
//! Under the commit lock, a commit is given its sequence numbers, appended to the log, applied to the memtables and
//! published. Its writer has encoded it before, and does the rest afterwards, as its [`Receipt`] says.

mod group;
mod log;
mod memtables;
mod request;
#[cfg(test)]
mod tests;

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, OnceLock, Weak};
use std::time::Duration;

use ebbdb_base::{Charge, Error, ErrorKind, FamilyId, Result, SeqNo, Stall, Timestamp};
use ebbdb_executor::{Lane, Next};
use ebbdb_locks::LockTable;
use ebbdb_wal::CommitRecord;
use ebbdb_wal::batch::{Header, Op};
use parking_lot::{Mutex, MutexGuard};

use self::group::{Finished, Waiting};
use self::log::Logs;
pub(crate) use self::log::{LogMaker, RecoveredLogs};
pub(crate) use self::memtables::{OpenMemtables, jittered};
pub(crate) use self::request::{Disk, Outcome, Receipt, WriteOptions, WriteRequest};
use crate::context::Context;
use crate::family::{ExclusiveEdit, FamilyState};
use crate::options::Durability;
use crate::resources::Tenant;
use crate::sealed::{Generation, GenerationNo, SealPolicy, SealedLog, SealedQueue};
use crate::versions::{BarrierSlot, Families};

/// An ordinary commit holds the lock for far less than this.
const BRIEF_WAIT: Duration = Duration::from_millis(5);
/// Each sealed log holds a descriptor, so a new log waits for a flush while there are this many.
const SEALED_LOGS_MAX: usize = 8;

pub(crate) struct CommitPipeline {
    context: Arc<Context>,
    families: Arc<Families>,
    sealed: Arc<SealedQueue>,
    policy: Arc<SealPolicy>,
    pub(crate) log_maker: LogMaker,
    state: Mutex<PipelineState>,
    /// The commits that wait for the lock. The first of their writers to get it makes them all, as a group.
    waiting: Mutex<Waiting>,
    /// A checkpoint's barrier holds this, or a busy writer could keep it from the commit lock for a whole time slice.
    right_of_way: Mutex<()>,
    /// The size of the open memtables, for threads that do not hold the commit lock.
    open_bytes: AtomicUsize,
    /// Made for the first pessimistic transaction. Until then commits need not look for locks.
    key_locks: OnceLock<Arc<LockTable>>,
}

struct PipelineState {
    /// The last sequence number given out. After a failed commit it is ahead of the last visible one.
    last_seq: SeqNo,
    memtables: OpenMemtables,
    logs: Logs,
    last_sealed: GenerationNo,
    /// Whether there has been a commit, or a log to retire, since the last seal.
    has_changes: bool,
    /// Set while a batch is going into the memtables. Found set, it means that a comparator panicked part way.
    is_applying: bool,
    /// The open memtables' share of the write buffers, which all databases draw on.
    charge: Option<Charge>,
    /// The commits of groups whose writers have yet to wake.
    finished: Vec<Finished>,
}

/// The right to commit.
pub(crate) struct CommitLock<'a> {
    pipeline: &'a CommitPipeline,
    state: MutexGuard<'a, PipelineState>,
}

impl CommitPipeline {
    /// `memtables` hold what was replayed from `logs`, if an earlier run left any.
    pub(crate) fn new(
        context: Arc<Context>,
        families: Arc<Families>,
        sealed: Arc<SealedQueue>,
        policy: Arc<SealPolicy>,
        log_maker: LogMaker,
        memtables: OpenMemtables,
        logs: RecoveredLogs,
    ) -> Self {
        let state = PipelineState {
            last_seq: context.timeline.visible(),
            memtables,
            has_changes: !logs.numbers.is_empty(),
            logs: Logs::new(logs),
            last_sealed: GenerationNo::default(),
            is_applying: false,
            charge: None,
            finished: Vec::new(),
        };
        let (waiting, right_of_way, open_bytes, key_locks) = Default::default();
        let state = Mutex::new(state);
        Self { context, families, sealed, policy, log_maker, state, waiting, right_of_way, open_bytes, key_locks }
    }

    #[inline]
    pub(crate) fn lock(&self) -> Result<CommitLock<'_>> {
        self.holding(self.state.lock()).checked()
    }

    #[inline]
    fn holding<'a>(&'a self, state: MutexGuard<'a, PipelineState>) -> CommitLock<'a> {
        CommitLock { pipeline: self, state }
    }

    /// Runs `act` with the lock, while commits that have not reached it yet stand back.
    pub(crate) fn ahead_of_writers<T>(&self, act: impl FnOnce(CommitLock<'_>) -> T) -> Result<T> {
        let _right_of_way = self.right_of_way.lock();
        self.lock().map(act)
    }

    pub(crate) fn key_locks(&self) -> &Arc<LockTable> {
        self.key_locks.get().unwrap_or_else(|| {
            // Under the commit lock, so that no commit is under way which has not seen the table.
            let _state = self.state.lock();
            self.key_locks.get_or_init(|| Arc::new(LockTable::new(self.context.env().clock.clone())))
        })
    }

    /// Makes the commit, or says what it must wait for. A logged commit comes with its `record`.
    #[inline(always)]
    pub(crate) fn commit<'a>(
        &self,
        request: &WriteRequest<'_, impl Iterator<Item = Op<'a>> + Clone>,
        mut record: Option<&mut CommitRecord>,
        disk: Disk,
    ) -> Result<Outcome> {
        let options = request.options;
        if options.may_wait && self.right_of_way.is_locked() {
            drop(self.right_of_way.lock());
        }
        let state = match (self.state.try_lock(), record.as_deref_mut()) {
            (Some(state), _) => state,
            (None, _) if !options.may_wait => match self.state.try_lock_for(BRIEF_WAIT) {
                Some(state) => state,
                None => return Ok(Outcome::Busy),
            },
            (None, Some(record)) if group::may_join(request, record) => match self.join_group(record, options) {
                (_, Some(committed)) => return committed.map(Outcome::Committed),
                (state, None) => state,
            },
            (None, _) => self.state.lock(),
        };
        let mut lock = self.holding(state).checked()?;
        if record.is_some()
            && let Some(wait) = lock.prepare_log(disk)?
        {
            return Ok(wait);
        }
        let plain = self.key_locks.get().filter(|_| !request.holds_locks).map(|table| table.begin_plain_commit());
        if let Some(plain) = plain.as_ref().filter(|plain| plain.may_meet_locks()) {
            let held = plain.held_among(lock.state.memtables.keys_of(request.ops.clone()));
            if !held.is_empty() {
                return Ok(Outcome::KeysLocked(held));
            }
        }
        request.check.map_or(Ok(()), |check| check())?;

        let header = lock.sequence(request.ops.clone(), options.advance, lock.state.logs.last_logged())?;
        if let Some(record) = record {
            lock.append(std::iter::once((&header, record)), header.last_seq())?;
        }
        let receipt = lock.apply(&header, request.ops.clone(), options);
        drop(plain);
        Ok(Outcome::Committed(Receipt { has_grown: lock.after_commits(), ..receipt }))
    }

    /// Starts a log if none is open, or says which flush must come first.
    pub(crate) fn start_log(&self) -> Result<Option<Outcome>> {
        self.lock()?.prepare_log(Disk::HasRoom)
    }

    /// Returns once every earlier commit is in the tables.
    pub(crate) fn flush(&self) -> Result<()> {
        let generation = self.lock()?.seal();
        self.sealed.wait_for(generation)
    }

    /// Makes every logged commit so far survive a power cut.
    pub(crate) fn sync(&self) -> Result<()> {
        let lock = self.lock()?;
        let (open, sealed) = (lock.state.logs.tail(), self.sealed.logs().pop());
        drop(lock);
        match (open, sealed) {
            (Some(tail), _) | (None, Some((_, SealedLog::Written(tail)))) => {
                match tail.sync().map_err(|error| self.context.fail(error)) {
                    // That log can never be synced again, so its commits become durable only in tables.
                    Err(error) if error.is_passing() => self.flush(),
                    synced => synced,
                }
            }
            (None, Some((generation, SealedLog::Recovered(_)))) => self.sealed.wait_for(generation),
            (None, Some((_, SealedLog::Durable)) | None) => Ok(()),
        }
    }

    /// For background work: seals if the policy's time has come, and says when to call again.
    pub(crate) fn seal_if_due(&self) -> Next {
        self.policy.seal_if_due(self.open_bytes(), || self.request_seal())
    }

    pub(crate) fn seal_for_close(&self) -> Result<()> {
        let mut lock = self.holding(self.state.lock());
        if let Some(unused) = self.log_maker.give_up_ready() {
            lock.state.logs.pass_over(unused);
            lock.state.has_changes = true;
        }
        if lock.state.is_applying {
            return Err(half_applied());
        }
        lock.seal();
        Ok(())
    }

    pub(crate) fn close(&self) {
        let mut state = self.state.lock();
        (state.memtables, state.charge) = (OpenMemtables::default(), None);
        self.open_bytes.store(0, Relaxed);
        state.logs.seal();
    }
}

impl Tenant for CommitPipeline {
    #[inline]
    fn open_bytes(&self) -> usize {
        self.open_bytes.load(Relaxed)
    }

    #[inline]
    fn sealed_bytes(&self) -> usize {
        self.sealed.bytes()
    }

    fn mapped_bytes(&self) -> u64 {
        let views = self.families.all().into_iter().filter_map(|family| family.shared_view().ok());
        let mapped = views.map(|view| {
            let tables = view.tree.distinct_tables().map(|virtual_table| virtual_table.table());
            tables.filter(|table| table.is_mapped()).map(|table| table.size()).sum::<u64>()
        });
        mapped.sum()
    }

    fn can_flush(&self) -> bool {
        self.context.status.check_writable().is_ok() && !self.sealed.is_failing()
    }

    fn request_seal(&self) -> bool {
        self.policy.request();
        let Some(state) = self.state.try_lock().filter(|state| !state.is_applying) else { return false };
        if self.context.status.check_writable().is_ok() {
            self.holding(state).seal();
        }
        true
    }

    fn wait_for_a_flush(&self) -> Result<()> {
        self.sealed.wait_unless_futile(self.sealed.oldest())
    }
}

fn half_applied() -> Error {
    Error::new(ErrorKind::Stopped, "a comparator panicked in the middle of a commit")
}

impl CommitLock<'_> {
    #[inline]
    fn check(&self) -> Result<()> {
        if self.state.is_applying {
            self.pipeline.context.fail(half_applied());
        }
        self.pipeline.context.status.check_writable()
    }

    #[inline]
    fn checked(self) -> Result<Self> {
        self.check().map(|()| self)
    }

    #[inline]
    fn prepare_log(&mut self, disk: Disk) -> Result<Option<Outcome>> {
        if self.state.logs.is_ready() { Ok(None) } else { self.start_log(disk) }
    }

    #[cold]
    fn start_log(&mut self, disk: Disk) -> Result<Option<Outcome>> {
        let CommitPipeline { context, sealed, log_maker, .. } = self.pipeline;
        if self.state.logs.size() > 0 {
            // A write or a sync has failed in the open log.
            self.seal();
        }
        if disk == Disk::Full {
            sealed.sync_logs().map_err(|error| context.fail(error))?;
        }
        let logs = sealed.logs();
        let previous = match logs.last() {
            Some((generation, log)) if !log.is_sound() => {
                return Ok(Some(Outcome::AwaitsFlush(Stall::Recovery, *generation)));
            }
            Some(_) if logs.len() >= SEALED_LOGS_MAX && disk == Disk::HasRoom => {
                return Ok(Some(Outcome::AwaitsFlush(Stall::WriteBuffers, logs[0].0)));
            }
            Some((_, SealedLog::Written(tail))) => Some(&tail.file),
            _ => None,
        };
        let log = log_maker.take().map_err(|error| context.fail(error))?;
        self.state.logs.start(log, previous);
        Ok(None)
    }

    /// Gives a commit its numbers and its time. One that could not be applied is refused here, before it is logged.
    #[inline]
    fn sequence<'a>(
        &mut self,
        ops: impl Iterator<Item = Op<'a>>,
        advance: Option<Timestamp>,
        follows: SeqNo,
    ) -> Result<Header> {
        let context = &self.pipeline.context;
        let checked = self.state.memtables.check(ops).ok_or_else(|| context.status.family_is_gone())?;
        let needs_time = checked.needs_time || advance.is_some();
        let time = if needs_time { context.timeline.now().max(advance.unwrap_or_default()) } else { Timestamp::ZERO };
        let header =
            Header { seq: self.state.last_seq.plus(1), follows, count: checked.ops, writes: checked.writes, time };
        // The outcome of a failed write is unknown, so its numbers are not given out again.
        (self.state.last_seq, self.state.has_changes) = (header.last_seq(), true);
        Ok(header)
    }

    #[inline]
    fn append<'a>(
        &mut self,
        commits: impl ExactSizeIterator<Item = (&'a Header, &'a mut CommitRecord)>,
        last_seq: SeqNo,
    ) -> Result<()> {
        let size_before = self.state.logs.size();
        if let Err(error) = self.state.logs.append(commits, last_seq) {
            self.seal();
            return Err(self.pipeline.context.fail(error));
        }
        self.pipeline.log_maker.log_grew(size_before..self.state.logs.size());
        Ok(())
    }

    /// Puts a commit in the memtables, and shows it to readers.
    #[inline]
    fn apply<'a>(&mut self, header: &Header, ops: impl Iterator<Item = Op<'a>>, options: WriteOptions) -> Receipt {
        let (CommitPipeline { context, policy, .. }, state) = (self.pipeline, &mut *self.state);
        let is_logged = options.durability != Durability::Unlogged;
        state.is_applying = true;
        let applied = state.memtables.apply(header, ops, is_logged, &context.resources.memory.memtables);
        state.is_applying = false;
        match options.advance {
            Some(_) => ExclusiveEdit::begin(&context.timeline).publish(header.last_seq(), header.time),
            None => context.timeline.publish(header.last_seq()),
        }
        if let Some(lifetime) = applied.shortest_lifetime {
            policy.wrote_expiring(header.time, lifetime);
        }
        let tail = if options.durability == Durability::Synced { state.logs.tail_to_sync() } else { None };
        Receipt { bytes: applied.bytes, tail, has_grown: false }
    }

    /// Counts the memory that commits have taken, and seals if that is due. Says whether they took any.
    #[inline]
    fn after_commits(&mut self) -> bool {
        let (CommitPipeline { context, policy, open_bytes, .. }, state) = (self.pipeline, &mut *self.state);
        let (before, bytes) = (open_bytes.load(Relaxed), state.memtables.bytes());
        if bytes > before {
            open_bytes.store(bytes, Relaxed);
            state.charge.get_or_insert_with(|| context.resources.buffers.open.charge(0)).grow(bytes - before);
            policy.memtables_grew(before..bytes);
        }
        if policy.seals_after_commit(bytes, state.logs.size()) {
            self.seal();
        }
        bytes > before
    }

    /// Queues every memtable for its flush at one sequence number, with no I/O. Returns the generation to wait for.
    ///
    /// All families go together, so what is flushed is always a prefix of the commits, and no quiet family pins a log.
    pub(crate) fn seal(&mut self) -> GenerationNo {
        self.seal_with(None)
    }

    /// As [`seal`](Self::seal). The flush fills the slot of a checkpoint's `barrier`, if there is one.
    pub(crate) fn seal_with(&mut self, barrier: Option<Weak<BarrierSlot>>) -> GenerationNo {
        let (CommitPipeline { context, policy, sealed, open_bytes, .. }, state) = (self.pipeline, &mut *self.state);
        policy.sealed();
        if !std::mem::take(&mut state.has_changes) && state.logs.size() == 0 && barrier.is_none() {
            return state.last_sealed;
        }
        state.last_sealed = state.last_sealed.next();
        let log = state.logs.seal();
        let generation = Generation {
            number: state.last_sealed,
            seq: state.last_seq,
            time: context.timeline.trusted(),
            wall: context.timeline.wall.now(),
            charge: context.resources.buffers.charge_sealed(state.memtables.bytes()),
            is_recovered: matches!(log, Some(SealedLog::Recovered(_))),
            memtables: state.memtables.seal(),
            log: Mutex::new(log),
            barrier,
            retirement: state.logs.retirement(),
        };
        state.charge = None;
        open_bytes.store(0, Relaxed);
        sealed.push(generation);
        context.background.wake(Lane::Flush);
        state.last_sealed
    }

    /// A sequence number for a commit that the caller installs and publishes itself.
    pub(crate) fn take_seq(&mut self) -> SeqNo {
        self.state.last_seq = self.state.last_seq.plus(1);
        self.state.last_seq
    }

    /// Starts taking writes for a family, or takes up its changed options.
    pub(crate) fn add_family(&mut self, family: &Arc<FamilyState>) -> Result<()> {
        self.state.memtables.add_family(family)
    }

    pub(crate) fn remove_family(&mut self, family: FamilyId) {
        // Only a flush frees the family's writes in the log and in memory, so one is started now.
        if self.state.memtables.remove_family(family) {
            self.seal();
        }
    }
}
