//! Shares the write buffers' memory among databases.
//!
//! When it runs short, the database with the largest memtables is flushed, whoever is writing. So idle databases cannot
//! hold it, and nobody waits for a flush that has not been scheduled.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use ebbdb_base::{Charge, Clock, MemoryAccount};

use crate::background::GenerationNo;
use crate::engine::{Engine, SharedResources};

pub(crate) struct WriteBuffers {
    /// The memtables that take writes, in all databases.
    pub(super) open: MemoryAccount,
    sealed: MemoryAccount,
    clock: Arc<dyn Clock>,
    /// What flushes have lately taken for a byte of memtable, in picoseconds.
    flush_cost: AtomicU64,
    /// When a flush last ended, or the first one in the queue began, in microseconds.
    progress_at: AtomicU64,
}

impl WriteBuffers {
    pub(crate) fn new(clock: Arc<dyn Clock>) -> Self {
        let (open, sealed) = Default::default();
        Self { open, sealed, clock, flush_cost: AtomicU64::new(0), progress_at: AtomicU64::new(0) }
    }

    #[inline]
    pub(crate) fn unflushed(&self) -> usize {
        self.open.used() + self.sealed.used()
    }

    /// Counts a generation until it is flushed.
    pub(super) fn charge_sealed(&self, bytes: usize) -> Charge {
        if self.sealed.used() == 0 {
            self.progress_at.store(self.clock.monotonic().as_micros() as u64, Relaxed);
        }
        self.sealed.charge(bytes)
    }

    pub(crate) fn note_flush(&self, bytes: usize, took: Duration) {
        /// A smaller flush is nearly all fixed costs.
        const BYTES_MIN: usize = 256 << 10;
        self.progress_at.store(self.clock.monotonic().as_micros() as u64, Relaxed);
        if bytes >= BYTES_MIN {
            let (old, new) = (self.flush_cost.load(Relaxed), (took.as_nanos() * 1000 / bytes as u128) as u64);
            self.flush_cost.store(if old == 0 { new } else { old / 2 + new / 2 }, Relaxed);
        }
    }

    /// About how long until what is sealed has been flushed. A flush that is overdue is taken to be most of the way.
    pub(super) fn time_to_flush(&self) -> Duration {
        let sealed = self.sealed.used() as u64;
        let elapsed = self.clock.monotonic().saturating_sub(Duration::from_micros(self.progress_at.load(Relaxed)));
        let expected = Duration::from_nanos(sealed.saturating_mul(self.flush_cost.load(Relaxed)) / 1000);
        if sealed == 0 { Duration::ZERO } else { expected.saturating_sub(elapsed).max(elapsed / 4) }
    }
}

/// A database whose flushes fail holds its memory, and must not hold up the others.
fn can_flush(engine: &Engine) -> bool {
    engine.status.check_writable().is_ok() && !engine.flusher.is_failing()
}

fn unflushed(engine: &Engine) -> usize {
    engine.committer.open_bytes() + engine.flusher.sealed_bytes()
}

impl SharedResources {
    /// What unflushed writes may still take.
    pub(super) fn room(&self) -> usize {
        self.memory.write_buffer_bytes().saturating_sub(self.buffers.unflushed())
    }

    /// Whether writers are slowed so that the room lasts until the flushes end.
    pub(crate) fn is_short_of_room(&self) -> bool {
        self.room() < self.memory.write_buffer_bytes() / 4
    }

    /// The database to seal now, so that writers have room while it is flushed.
    pub(crate) fn due_for_sealing(&self) -> Option<Arc<Engine>> {
        let (open, limit) = (self.buffers.open.used(), self.memory.write_buffer_bytes());
        if open < limit / 2 {
            return None;
        }
        let largest = self
            .members()
            .into_iter()
            .filter(|member| can_flush(member))
            .max_by_key(|member| member.committer.open_bytes())?;
        // One busy database is sealed at half. Many take turns later, which makes each flush larger.
        let bytes = largest.committer.open_bytes();
        (bytes >= limit / 1024 && open + bytes.max(limit / 8) >= limit).then_some(largest)
    }

    /// The flush that a writer to `engine` must wait for, if memory is short.
    #[inline]
    pub(super) fn flush_to_wait_for(&self, engine: &Engine) -> Option<(Arc<Engine>, GenerationNo)> {
        let sealed_bytes = engine.flusher.sealed_bytes();
        let is_over_own_limit = sealed_bytes > 0 && unflushed(engine) >= 2 * engine.tuning.memtable_bytes;
        if !is_over_own_limit && self.buffers.unflushed() < self.memory.write_buffer_bytes() {
            return None;
        }
        self.find_flush(engine, is_over_own_limit)
    }

    #[cold]
    fn find_flush(&self, engine: &Engine, is_over_own_limit: bool) -> Option<(Arc<Engine>, GenerationNo)> {
        let oldest_of = |member: Arc<Engine>| {
            (member.flusher.sealed_bytes() > 0).then(|| (member.clone(), member.flusher.oldest_sealed()))
        };
        let own = || oldest_of(engine.this.upgrade()?);
        if is_over_own_limit || !can_flush(engine) {
            return own();
        }
        let members: Vec<_> = self.members().into_iter().filter(|member| can_flush(member)).collect();
        if members.iter().map(|member| unflushed(member)).sum::<usize>() < self.memory.write_buffer_bytes() / 4 {
            return None;
        }
        own().or_else(|| members.iter().cloned().find_map(oldest_of)).or_else(|| {
            let largest = members.into_iter().max_by_key(|member| member.committer.open_bytes())?;
            // If its lock is taken, the holder seals it, and this one commit goes over the budget.
            largest.committer.request_seal(&largest);
            oldest_of(largest)
        })
    }
}
