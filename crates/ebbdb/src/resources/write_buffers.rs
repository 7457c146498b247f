//! Counts the unflushed writes of all the databases that share a budget, and how fast their flushes go.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use ebbdb_base::{Charge, Clock, MemoryAccount};

pub(crate) struct WriteBuffers {
    /// The memtables that take writes.
    pub(crate) open: MemoryAccount,
    sealed: MemoryAccount,
    clock: Arc<dyn Clock>,
    pub(crate) flush_cost: ByteCost,
    /// When a flush last ended, or the first one in the queue began, in microseconds.
    progress_at: AtomicU64,
}

impl WriteBuffers {
    pub(super) fn new(clock: Arc<dyn Clock>) -> Self {
        let (open, sealed, flush_cost, progress_at) = Default::default();
        Self { open, sealed, clock, flush_cost, progress_at }
    }

    #[inline]
    pub(crate) fn unflushed(&self) -> usize {
        self.open.used() + self.sealed.used()
    }

    /// Counts a generation until it is flushed.
    pub(crate) fn charge_sealed(&self, bytes: usize) -> Charge {
        if self.sealed.used() == 0 {
            self.progress_at.store(self.clock.monotonic().as_micros() as u64, Relaxed);
        }
        self.sealed.charge(bytes)
    }

    pub(crate) fn note_flush(&self, bytes: usize, took: Duration) {
        self.progress_at.store(self.clock.monotonic().as_micros() as u64, Relaxed);
        self.flush_cost.note(bytes as u64, took);
    }

    /// About how long until what is sealed has been flushed. A flush that is overdue is taken to be most of the way.
    pub(crate) fn time_to_flush(&self) -> Duration {
        let sealed = self.sealed.used();
        let elapsed = self.clock.monotonic().saturating_sub(Duration::from_micros(self.progress_at.load(Relaxed)));
        let expected = self.flush_cost.time_for(sealed).unwrap_or_default();
        if sealed == 0 { Duration::ZERO } else { expected.saturating_sub(elapsed).max(elapsed / 4) }
    }
}

/// What some kind of background work has lately taken for each byte. Large pieces of work count for more.
#[derive(Default)]
pub(crate) struct ByteCost {
    bytes: AtomicU64,
    nanos: AtomicU64,
}

impl ByteCost {
    pub(crate) fn note(&self, bytes: u64, took: Duration) {
        self.bytes.store(self.bytes.load(Relaxed) / 2 + bytes, Relaxed);
        self.nanos.store(self.nanos.load(Relaxed) / 2 + took.as_nanos() as u64, Relaxed);
    }

    /// `None` until there is a measurement.
    pub(crate) fn time_for(&self, bytes: usize) -> Option<Duration> {
        let nanos =
            (u128::from(self.nanos.load(Relaxed)) * bytes as u128).checked_div(self.bytes.load(Relaxed).into())?;
        Some(Duration::from_nanos(nanos.try_into().unwrap_or(u64::MAX)))
    }
}
