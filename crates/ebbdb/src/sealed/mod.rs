//! The memtables that wait to be flushed. The commit pipeline adds to this queue, and the flusher takes from it.

mod log;
mod policy;

use std::collections::VecDeque;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};
use std::sync::{Arc, Weak};

use ebbdb_base::{Charge, ErrorKind, FamilyId, Result, SeqNo, Timestamp};
use ebbdb_executor::{Attempt, Lane, Next, Retry};
use ebbdb_manifest::Retirement;
use ebbdb_memtable::Memtable;
use parking_lot::Mutex;

pub(crate) use self::log::{LogTail, SealedLog};
pub(crate) use self::policy::{SealPolicy, seal_for_budget};
use crate::context::Context;
use crate::family::FamilyState;
use crate::versions::BarrierSlot;

/// Counts the generations sealed since the database was opened.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct GenerationNo(u64);

impl GenerationNo {
    pub(crate) fn next(self) -> Self {
        Self(self.0 + 1)
    }
}

/// The immutable memtables of all families, sealed at one moment.
pub(crate) struct Generation {
    pub(crate) number: GenerationNo,
    pub(crate) seq: SeqNo,
    /// The database's trusted time.
    pub(crate) time: Timestamp,
    /// The system's time, from which its tables age.
    pub(crate) wall: Timestamp,
    /// Whether it was replayed from an earlier run's logs. Logged commits wait for it, so no limit on I/O applies.
    pub(crate) is_recovered: bool,
    pub(crate) memtables: Vec<SealedMemtable>,
    /// The memory of its memtables. It is dropped after them, so that no writer is let in before they are gone.
    pub(crate) charge: Charge,
    pub(crate) log: Mutex<Option<SealedLog>>,
    /// The logs that its flush retires, because they hold no later commit.
    pub(crate) retirement: Retirement,
    /// Set if a checkpoint's barrier sealed it.
    pub(crate) barrier: Option<Weak<BarrierSlot>>,
}

#[derive(Clone)]
pub(crate) struct SealedMemtable {
    pub(crate) family: Arc<FamilyState>,
    pub(crate) memtable: Arc<Memtable>,
    /// Whether a crash could undo one of its deletes.
    pub(crate) has_unlogged_deletes: bool,
}

impl SealedMemtable {
    pub(crate) fn has_deletes(&self) -> bool {
        self.memtable.delete_count() > 0 || self.memtable.has_range_deletes()
    }
}

impl Generation {
    /// Whether a checkpoint is waiting for it.
    pub(crate) fn has_barrier(&self) -> bool {
        self.barrier.as_ref().and_then(Weak::upgrade).is_some_and(|slot| slot.is_waiting())
    }

    /// One more than its memory, so that an empty generation counts too.
    fn weight(&self) -> usize {
        self.charge.bytes() + 1
    }
}

pub(crate) struct SealedQueue {
    context: Arc<Context>,
    state: Mutex<QueueState>,
    bytes: AtomicUsize,
    /// Whether the last flush failed for lack of room.
    is_disk_full: AtomicBool,
    /// The number of the newest generation that any thread has waited for.
    awaited: AtomicU64,
}

#[derive(Default)]
struct QueueState {
    generations: VecDeque<Arc<Generation>>,
    flushed: GenerationNo,
    is_flushing: bool,
    retry: Retry,
}

impl SealedQueue {
    pub(crate) fn new(context: Arc<Context>) -> Self {
        let (state, bytes, is_disk_full, awaited) = Default::default();
        Self { context, state, bytes, is_disk_full, awaited }
    }

    pub(crate) fn push(&self, generation: Generation) {
        self.bytes.fetch_add(generation.weight(), SeqCst);
        let mut state = self.state.lock();
        if generation.memtables.iter().any(SealedMemtable::has_deletes) {
            // The deletes may make the room that the last flush lacked.
            state.retry.reconsider();
        }
        state.generations.push_back(Arc::new(generation));
    }

    /// Has a failed flush tried again at once. Call this when room has been made on the disk.
    pub(crate) fn reconsider(&self) {
        self.state.lock().retry.reconsider();
        self.context.background.wake(Lane::Flush);
    }

    /// The memory of the sealed memtables. It is zero only if the queue is empty.
    #[inline]
    pub(crate) fn bytes(&self) -> usize {
        self.bytes.load(Relaxed)
    }

    /// The generations in the queue, oldest first.
    pub(crate) fn generations(&self) -> Vec<Arc<Generation>> {
        self.state.lock().generations.iter().cloned().collect()
    }

    pub(crate) fn oldest(&self) -> GenerationNo {
        self.state.lock().generations.front().map(|generation| generation.number).unwrap_or_default()
    }

    pub(crate) fn newest(&self) -> GenerationNo {
        let state = self.state.lock();
        state.generations.back().map_or(state.flushed, |generation| generation.number)
    }

    /// The sealed memtables of one family.
    pub(crate) fn memtables_of(&self, family: FamilyId) -> Vec<Arc<Memtable>> {
        let state = self.state.lock();
        let sealed = state.generations.iter().flat_map(|generation| &generation.memtables);
        sealed.filter(|sealed| sealed.family.id == family).map(|sealed| sealed.memtable.clone()).collect()
    }

    /// The logs of the generations that have one, oldest first.
    pub(crate) fn logs(&self) -> Vec<(GenerationNo, SealedLog)> {
        let state = self.state.lock();
        state.generations.iter().filter_map(|sealed| Some((sealed.number, sealed.log.lock().clone()?))).collect()
    }

    /// Makes the sealed logs survive a power cut with no flush, for a disk that has no room for one. Says whether it
    /// could.
    pub(crate) fn sync_logs(&self) -> Result<bool> {
        for generation in self.generations() {
            let Some(log) = generation.log.lock().clone() else { continue };
            if !log.make_durable(&self.context)? {
                return Ok(false);
            }
            *generation.log.lock() = Some(SealedLog::Durable);
        }
        Ok(true)
    }

    /// Whether a thread has stopped to wait for `generation`, and so has left a core free.
    pub(crate) fn is_awaited(&self, generation: &Generation) -> bool {
        generation.barrier.is_none() && self.awaited.load(Relaxed) >= generation.number.0
    }

    pub(crate) fn is_flushing(&self) -> bool {
        self.state.lock().is_flushing
    }

    pub(crate) fn is_failing(&self) -> bool {
        self.state.lock().retry.failure().is_some()
    }

    #[inline]
    pub(crate) fn is_disk_full(&self) -> bool {
        self.is_disk_full.load(Relaxed)
    }

    /// Returns once `generation` is in the tables. If flushes are failing, it has one more tried, and gives its error.
    pub(crate) fn wait_for(&self, generation: GenerationNo) -> Result<()> {
        self.wait(generation, true)
    }

    /// As [`wait_for`](Self::wait_for), but fails at once if nothing suggests that another flush would succeed.
    pub(crate) fn wait_unless_futile(&self, generation: GenerationNo) -> Result<()> {
        self.wait(generation, false)
    }

    fn wait(&self, generation: GenerationNo, insists: bool) -> Result<()> {
        self.awaited.fetch_max(generation.0, Relaxed);
        let waiter = self.state.lock().retry.waiter(insists);
        self.context.wait_for(|| {
            let mut state = self.state.lock();
            if state.flushed >= generation {
                return Some(Ok(()));
            }
            let refusal = state.retry.refusal(waiter, self.context.monotonic(), || self.context.free_bytes());
            if refusal.is_none() && state.retry.failure().is_some() {
                self.context.background.wake(Lane::Flush);
            }
            refusal.map(Err)
        })
    }

    /// Claims the right to flush, or says when to ask again.
    pub(crate) fn begin_flush(&self) -> Result<Attempt, Next> {
        let now = self.context.monotonic();
        let mut state = self.state.lock();
        // The status is checked under the lock, so that `close` either sees this flush or keeps it from starting.
        if state.is_flushing || state.generations.is_empty() || self.context.status.check_writable().is_err() {
            return Err(Next::WhenWoken);
        }
        state.retry.remaining(now).map_or(Ok(()), |delay| Err(Next::After(delay)))?;
        state.is_flushing = true;
        Ok(state.retry.begin(now))
    }

    pub(crate) fn end_flush(&self, attempt: Attempt, outcome: Result<()>) {
        let is_disk_full = outcome.as_ref().is_err_and(|error| error.kind() == ErrorKind::NoSpace);
        let too_few_bytes = is_disk_full.then(|| self.context.free_bytes()).flatten();
        let too_few_bytes = too_few_bytes.filter(|&free| free < self.bytes() as u64);
        let mut state = self.state.lock();
        match outcome {
            Ok(()) => state.retry.succeeded(),
            Err(error) => state.retry.failed(attempt, error, self.context.monotonic(), too_few_bytes),
        }
        self.is_disk_full.store(is_disk_full, Relaxed);
        state.is_flushing = false;
        drop(state);
        // If a writer ran this flush, a background thread may have found it running and gone to sleep.
        self.context.background.wake(Lane::Flush);
        self.context.background.notify();
    }

    /// Removes the oldest generations, which are now in the tables. Their memory and their logs are let go before any
    /// waiter hears of it.
    pub(crate) fn pop(&self, flushed: Vec<Arc<Generation>>) {
        let Some(last) = flushed.last().map(|generation| generation.number) else { return };
        let weight = flushed.iter().map(|generation| generation.weight()).sum();
        self.state.lock().generations.drain(..flushed.len());
        drop(flushed);
        let resources = &self.context.resources;
        if resources.buffers.unflushed() == 0 {
            resources.memory.memtables.page_pool().release();
        }
        resources.memory.rebalance();
        self.bytes.fetch_sub(weight, SeqCst);
        self.is_disk_full.store(false, Relaxed);
        self.state.lock().flushed = last;
    }

    pub(crate) fn close(&self) {
        self.state.lock().generations.clear();
    }
}
