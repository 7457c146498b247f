//! The one path by which writes reach the log and the memtables.

mod buffers;
mod log;

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Weak};
use std::time::Duration;

use ebbdb_base::{Error, ErrorKind, FamilyId, KeyHash, Kind, Result, SeqNo, Stamp, Timestamp, check_sizes};
use ebbdb_wal::batch::{Action, Header, Op};
use parking_lot::{Mutex, MutexGuard};

pub(crate) use self::buffers::{Buffers, jittered};
pub(crate) use self::log::SealedLog;
use self::log::{Logs, Readiness};
use crate::Durability;
use crate::background::{Generation, GenerationNo};
use crate::checkpoint::CutSlot;
use crate::engine::{Engine, FamilyState};
use crate::read::Get;

/// While compaction is behind, writing 64 MiB is slowed by up to this long in all.
const SLOWDOWN_MAX: Duration = Duration::from_secs(2);
/// The delay is paid in pieces of this size, which a sleep can hit.
const PAUSE_MIN: Duration = Duration::from_micros(250);

pub(crate) struct Committer {
    state: Mutex<State>,
    /// Background work that finds the lock taken asks its holder to seal.
    is_seal_requested: AtomicBool,
}

struct State {
    /// The last number given out. After a failed commit it is ahead of the last visible one.
    last_seq: SeqNo,
    buffers: Buffers,
    logs: Logs,
    /// The last generation that was sealed.
    sealed: GenerationNo,
    /// Whether anything has happened since.
    has_changes: bool,
    /// Set while a batch is going into the memtables. Found set, it means that a comparator panicked part way.
    is_applying: bool,
    /// The delay that writers owe.
    slowdown: Duration,
}

/// The right to commit.
pub(crate) struct CommitLock<'a>(MutexGuard<'a, State>);

impl Committer {
    /// `buffers` holds what was replayed from the logs of an earlier run, if there were any.
    pub(crate) fn new(last_seq: SeqNo, buffers: Buffers, next_log: u64, has_recovered_logs: bool) -> Self {
        let state = State {
            last_seq,
            buffers,
            logs: Logs::new(next_log, has_recovered_logs),
            sealed: GenerationNo::default(),
            has_changes: has_recovered_logs,
            is_applying: false,
            slowdown: Duration::ZERO,
        };
        Self { state: Mutex::new(state), is_seal_requested: AtomicBool::new(false) }
    }

    #[inline]
    pub(crate) fn lock(&self, engine: &Engine) -> Result<CommitLock<'_>> {
        let state = self.state.lock();
        if state.is_applying {
            engine.fail(half_applied());
        }
        engine.status.check_writable()?;
        Ok(CommitLock(state))
    }

    /// Commits `ops` as one, after advancing event time to `advance` if that is given.
    #[inline]
    pub(crate) fn commit<'a>(
        &self,
        engine: &Engine,
        ops: impl Iterator<Item = Op<'a>> + Clone,
        advance: Option<Timestamp>,
        durability: Durability,
    ) -> Result<()> {
        self.commit_locked(self.admit(engine, durability)?, engine, ops, advance, durability)
    }

    /// Replaces a key's operands with their value, so that reading a counter does not get slower with each merge.
    ///
    /// No answer changes, so the write needs no log, and is left out if it would have to wait. Operands that expire
    /// cannot be folded.
    #[cold]
    pub(crate) fn fold(&self, engine: &Engine, family: &Arc<FamilyState>, key: &[u8], hash: KeyHash) {
        let Some(state) = self.state.try_lock() else { return };
        let is_free = !state.is_applying
            && state.buffers.bytes() + engine.flusher.sealed_bytes() < 2 * engine.tuning.memtable_bytes;
        if !is_free || family.is_timed() || engine.status.check_writable().is_err() {
            return;
        }
        let Ok((view, lens)) = family.present(engine) else { return };
        let Ok(Some(value)) = Get::new(family, &view, &lens, key).run(hash, <[u8]>::to_vec) else { return };
        if check_sizes(key, &value).is_ok() {
            let put = Op::Write { family: family.id, kind: Kind::Put, stamp: Stamp::Timeless, key, value: &value };
            _ = self.commit_locked(CommitLock(state), engine, std::iter::once(put), None, Durability::Unlogged);
        }
    }

    #[inline]
    fn commit_locked<'a>(
        &self,
        mut lock: CommitLock<'_>,
        engine: &Engine,
        ops: impl Iterator<Item = Op<'a>> + Clone,
        advance: Option<Timestamp>,
        durability: Durability,
    ) -> Result<()> {
        let state = &mut *lock.0;
        // A batch that cannot be applied must never reach the log.
        let (count, needs_time) = state.buffers.check(ops.clone(), engine)?;
        let needs_time = needs_time || advance.is_some();
        let time = if needs_time { engine.timeline.now().max(advance.unwrap_or_default()) } else { Timestamp::ZERO };
        let header = Header { action: Action::Apply, seq: state.last_seq.plus(1), count, time };
        // The outcome of a failed write is unknown, so its numbers are not given out again.
        (state.last_seq, state.has_changes) = (header.last_seq(), true);
        if durability != Durability::Unlogged
            && let Err(error) = state.logs.append(&header, ops.clone())
        {
            lock.seal(engine);
            return Err(engine.fail(error));
        }

        state.is_applying = true;
        let applied = state.buffers.apply(&header, ops, &engine.resources.memtables);
        state.is_applying = false;
        if advance.is_some() {
            let _snapshots = engine.snapshots.lock();
            engine.timeline.publish(header.last_seq());
            engine.timeline.advance(time);
        } else {
            engine.timeline.publish(header.last_seq());
        }

        let tail = (durability == Durability::Synced).then(|| state.logs.tail()).flatten();
        let pause = state.pause_for(applied.bytes, engine);
        applied.flush_due.inspect(|&due| engine.flusher.flush_by(engine, due));
        // Overwrites of a long key fill the log faster than the memtable.
        let limit = engine.tuning.memtable_bytes;
        if state.buffers.bytes() >= limit
            || state.logs.size() >= 2 * limit as u64
            || self.is_seal_requested.load(Relaxed)
        {
            lock.seal(engine);
        }
        drop(lock);

        if advance.is_some() {
            engine.flusher.time_advanced(engine, time);
            engine.compactor.time_advanced(engine, time);
        }
        pause.inspect(|&pause| engine.env().clock.sleep(pause));
        tail.map_or(Ok(()), |tail| tail.sync().map_err(|error| engine.fail(error)))
    }

    /// Takes the lock once there is room for more, and a log if one is needed. Any waiting is done without the lock.
    #[inline]
    fn admit(&self, engine: &Engine, durability: Durability) -> Result<CommitLock<'_>> {
        loop {
            engine.compactor.wait_while_far_behind(engine)?;
            let mut lock = self.lock(engine)?;
            let sealed_bytes = engine.flusher.sealed_bytes();
            let awaited =
                if sealed_bytes > 0 && sealed_bytes + lock.0.buffers.bytes() >= 2 * engine.tuning.memtable_bytes {
                    engine.flusher.oldest_sealed()
                } else if durability == Durability::Unlogged {
                    return Ok(lock);
                } else {
                    match lock.0.logs.prepare(engine).map_err(|error| engine.fail(error))? {
                        Readiness::Ready => return Ok(lock),
                        Readiness::AfterSeal => lock.seal(engine),
                        Readiness::AfterFlush(generation) => generation,
                    }
                };
            drop(lock);
            engine.flusher.wait_for(engine, awaited)?;
        }
    }

    /// Makes every logged commit so far survive a power cut.
    pub(crate) fn sync(&self, engine: &Engine) -> Result<()> {
        let lock = self.lock(engine)?;
        let open = lock.0.logs.tail();
        let sealed = engine.flusher.newest_log();
        drop(lock);
        match (open, sealed) {
            (Some(tail), _) | (None, Some((_, SealedLog::Whole(tail)))) => {
                match tail.sync().map_err(|error| engine.fail(error)) {
                    // That log can never be synced again, so its commits become durable only in tables.
                    Err(error) if error.kind() == ErrorKind::NoSpace => engine.flush(),
                    synced => synced,
                }
            }
            (None, Some((generation, SealedLog::Untrusted))) => engine.flusher.wait_for(engine, generation),
            (None, None) => Ok(()),
        }
    }

    /// Seals now if the lock is free, and otherwise has the next commit do so. Says whether it sealed.
    pub(crate) fn request_seal(&self, engine: &Engine) -> bool {
        self.is_seal_requested.store(true, Relaxed);
        let Some(state) = self.state.try_lock().filter(|state| !state.is_applying) else { return false };
        if engine.status.check_writable().is_ok() {
            CommitLock(state).seal(engine);
        }
        true
    }

    pub(crate) fn seal_for_close(&self, engine: &Engine) -> Result<()> {
        let state = self.state.lock();
        if state.is_applying {
            return Err(half_applied());
        }
        CommitLock(state).seal(engine);
        Ok(())
    }

    pub(crate) fn close(&self) {
        let mut state = self.state.lock();
        state.buffers = Buffers::default();
        state.logs.seal();
    }
}

fn half_applied() -> Error {
    Error::new(ErrorKind::Stopped, "a comparator panicked in the middle of a commit")
}

impl State {
    /// Slows writers in proportion to what they write and to how far compaction is behind.
    #[inline]
    fn pause_for(&mut self, bytes: usize, engine: &Engine) -> Option<Duration> {
        let backlog = engine.compactor.backlog();
        if backlog == 0.0 || !engine.tuning.has_threads {
            return None;
        }
        self.slowdown += SLOWDOWN_MAX.mul_f64(backlog.min(1.0) * (bytes as f64 / f64::from(64 << 20)).min(1.0));
        (self.slowdown >= PAUSE_MIN).then(|| std::mem::take(&mut self.slowdown))
    }
}

impl CommitLock<'_> {
    /// Hands every memtable to the flusher at one sequence number, with no I/O. Returns the generation to wait for.
    ///
    /// All families go together, so what is flushed is always a prefix of the commits, and no quiet family pins a log.
    pub(crate) fn seal(&mut self, engine: &Engine) -> GenerationNo {
        self.seal_generation(engine, None)
    }

    /// Seals for a checkpoint, whose flush fills `slot`.
    pub(crate) fn seal_for(&mut self, engine: &Engine, slot: Weak<CutSlot>) -> GenerationNo {
        self.0.has_changes = true;
        // No compaction may take a later time before the generation holds it back.
        let _snapshots = engine.snapshots.lock();
        self.seal_generation(engine, Some(slot))
    }

    fn seal_generation(&mut self, engine: &Engine, barrier: Option<Weak<CutSlot>>) -> GenerationNo {
        let state = &mut *self.0;
        engine.committer.is_seal_requested.store(false, Relaxed);
        engine.flusher.forget_due_seal();
        if !std::mem::take(&mut state.has_changes) && state.logs.size() == 0 {
            return state.sealed;
        }
        state.sealed = state.sealed.next();
        let generation = Generation {
            number: state.sealed,
            seq: state.last_seq,
            time: engine.timeline.now(),
            wall: engine.timeline.wall(),
            bytes: state.buffers.bytes(),
            memtables: state.buffers.seal(),
            log: state.logs.seal(),
            barrier,
            logs_below: state.logs.next_number(),
        };
        engine.flusher.enqueue(engine, generation);
        state.sealed
    }

    /// A number for a commit that the caller installs and publishes itself.
    pub(crate) fn take_seq(&mut self) -> SeqNo {
        self.0.last_seq = self.0.last_seq.plus(1);
        self.0.last_seq
    }

    /// Starts taking writes for a family, or takes up its changed options.
    pub(crate) fn add_family(&mut self, family: &Arc<FamilyState>) -> Result<()> {
        self.0.buffers.add_family(family)
    }

    pub(crate) fn remove_family(&mut self, engine: &Engine, family: FamilyId) {
        // Its writes in the log and in memory go with the next flush, so have that now.
        if self.0.buffers.remove_family(family) {
            self.seal(engine);
        }
    }
}
