//! The parts of an open database, and what they share.
//!
//! Locks are taken in this order: the commit lock, the snapshots, the compactor, the store, a family's view. Background
//! work never waits for the commit lock, because its holder may be waiting for a flush.

mod admin;
mod budget;
mod family;
mod held;
mod reserve;
mod resources;
mod revision;
mod snapshots;
mod status;
mod store;
mod time;
mod tuning;

use std::sync::{Arc, Weak};

use ebbdb_base::{Access, DirLock, Env, Error, ErrorKind, Result, SeqNo, Timestamp};
use ebbdb_compaction::Readers;
use ebbdb_manifest::TimeSource;
use ebbdb_sst::TableDir;
use parking_lot::{Mutex, RwLock};

pub(crate) use self::admin::{Urgency, check_unreserved};
pub(crate) use self::budget::MemoryBudget;
pub(crate) use self::family::{FamilyState, View, ViewGuard};
pub(crate) use self::held::HeldFiles;
pub(crate) use self::reserve::{RESERVE, Reserve};
pub(crate) use self::resources::SharedResources;
use self::snapshots::Pins;
pub(crate) use self::snapshots::Snapshots;
pub(crate) use self::status::Status;
pub(crate) use self::store::{Install, Store};
pub(crate) use self::time::Timeline;
pub use self::tuning::Tuning;
use crate::background::{Compactor, Flusher, Lane, Next, Pool, Signal, Warmer, Worker};
use crate::changes::KeptLogs;
use crate::commit::Committer;
use crate::monitor::{Monitor, Sampler};
use crate::open::{Recovery, Registry};
use crate::transaction::Transactions;

pub(crate) struct Engine {
    pub(crate) timeline: Arc<Timeline>,
    pub(crate) status: Status,
    pub(crate) committer: Committer,
    pub(crate) flusher: Flusher,
    pub(crate) compactor: Compactor,
    pub(crate) warmer: Warmer,
    pub(crate) store: Store,
    pub(crate) snapshots: Snapshots,
    pub(crate) transactions: Transactions,
    pub(crate) kept_logs: KeptLogs,
    pub(crate) signal: Signal,
    pub(crate) monitor: Monitor,
    pub(crate) sampler: Sampler,
    pub(crate) tuning: Tuning,
    pub(crate) resources: Arc<SharedResources>,
    /// Held until the database is closed, unless it has no threads.
    pub(crate) pool: RwLock<Option<Arc<Pool>>>,
    pub(crate) dir: Arc<TableDir>,
    /// The same directory, under the I/O limit.
    pub(crate) flush_dir: Arc<TableDir>,
    pub(crate) compaction_dir: Arc<TableDir>,
    pub(crate) log_access: Access,
    pub(crate) registry: Registry,
    pub(crate) recovery: Recovery,
    /// Held until the database is closed. A read-only one has none.
    pub(crate) lock: Mutex<Option<DirLock>>,
    pub(crate) this: Weak<Engine>,
}

impl Engine {
    pub(crate) fn env(&self) -> &Env {
        &self.dir.env
    }

    /// Has a background thread look for work in `lane`.
    pub(crate) fn wake(&self, lane: Lane) {
        if let Some(pool) = &*self.pool.read() {
            pool.wake(self.this.clone(), lane);
        }
    }

    /// Blocks until `outcome` has one, or the database stops. Without background threads it does their work meanwhile.
    pub(crate) fn wait_for<T>(&self, mut outcome: impl FnMut() -> Option<Result<T>>) -> Result<T> {
        loop {
            let seen = self.signal.count();
            if let Some(outcome) = outcome() {
                return outcome;
            }
            self.status.check_writable()?;
            if self.tuning.has_threads || !self.step() {
                self.signal.wait_beyond(seen);
            }
        }
    }

    /// Does one piece of background work on this thread, if there is any.
    pub(crate) fn step(&self) -> bool {
        [Lane::Flush, Lane::Ahead, Lane::Compaction].into_iter().any(|lane| self.work(lane) == Next::Now)
    }

    /// Who may read what a flush or compaction writes now.
    ///
    /// The system's time passes whether or not writes survive a crash, so any moment of it can be made durable. Event
    /// time is durable only with the writes before it.
    pub(crate) fn readers(&self) -> Readers {
        let snapshots = self.snapshots.lock();
        let durable_time = match self.timeline.source() {
            TimeSource::System => self.timeline.now(),
            TimeSource::Event => self.store.durable_time(),
        };
        // What is alive at a barrier stays until its checkpoint has the tree.
        let durable_time = self.flusher.barriers().first().map_or(durable_time, |&(_, time)| time.min(durable_time));
        Readers { snapshots: snapshots.keys().copied().collect(), durable_time }
    }

    /// Pins the present until [`Snapshots::release`].
    pub(crate) fn pin(&self) -> (SeqNo, Timestamp) {
        let since = self.env().clock.monotonic();
        let mut snapshots = self.snapshots.lock();
        let moment = (self.timeline.visible(), self.timeline.now());
        snapshots.entry(moment).or_insert(Pins { count: 0, since }).count += 1;
        moment
    }

    /// Follows the system's clock if it has stepped forward. Background work calls this every few seconds.
    pub(crate) fn follow_clock(&self) {
        if let Some(step) = self.timeline.reconcile() {
            self.monitor.emit(step);
        }
    }

    /// Stops the database unless `error` is a full disk, which passes. Returns the error.
    pub(crate) fn fail(&self, error: Error) -> Error {
        if error.kind() == ErrorKind::NoSpace {
            self.monitor.found_disk_full(&error);
        } else {
            self.status.stop(&error);
            self.monitor.stopped(&error);
        }
        self.signal.notify();
        error
    }

    /// Flushes what is in memory, and lets go of the directory. Later calls wait for the first, and succeed.
    pub(crate) fn close(&self) -> Result<()> {
        let mut lock = self.lock.lock();
        let Some(failure) = self.status.close() else { return Ok(()) };
        self.signal.notify();
        let saved = if lock.is_some() { self.save() } else { Ok(()) };
        if lock.is_some() {
            self.sampler.close(self);
        }
        // Handles may keep the engine for long after this.
        let pool = self.pool.write().take();
        drop(pool);
        self.store.close(self.status.closed_error());
        self.committer.close();
        self.flusher.close();
        self.compactor.close();
        self.resources.leave(self);
        self.store.spare_held_tables();
        *lock = None;
        drop(lock);
        self.monitor.wait_for_listener();
        failure.and(saved)
    }

    fn save(&self) -> Result<()> {
        let sealed = self.committer.seal_for_close(self);
        loop {
            let seen = self.signal.count();
            if !self.flusher.is_running() && !self.compactor.is_running() {
                break;
            }
            self.signal.wait_beyond(seen);
        }
        // This is tried even after a failure has stopped the database, because unlogged writes have no other copy.
        self.flusher.flush_all_here(self)?;
        sealed?;
        self.compactor.finish_small_work(self);
        self.store.finish(self)
    }
}

impl Worker for Engine {
    fn work(&self, lane: Lane) -> Next {
        if self.status.check_writable().is_err() {
            return Next::WhenWoken;
        }
        match lane {
            Lane::Flush => self.flusher.work(self),
            Lane::Ahead => {
                self.resources.memory.make_spares();
                self.committer.log_maker.work(self)
            }
            Lane::Compaction if self.compactor.backlog() == 0.0 && self.warmer.step() => Next::Now,
            Lane::Compaction => {
                self.monitor.report_stalls();
                self.sampler.tick(self);
                self.resources.memory.memtables.spares().release_if_idle(self.env().clock.monotonic());
                self.kept_logs.remove_if_due(self);
                self.compactor.work(self)
            }
        }
    }
}
