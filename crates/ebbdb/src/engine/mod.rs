//! Wires the parts of an open database together, gives them their background turns, and closes them.
//!
//! No part is given the engine. Only the handles of the public API hold it, and call the part that they need.

mod open;

use std::collections::BTreeMap;
use std::sync::Arc;

use ebbdb_base::{DirLock, Result};
use ebbdb_executor::{Lane, Next, Worker};
use parking_lot::Mutex;

pub(crate) use self::open::{Config, Mode, open};
use crate::admin::Admin;
use crate::commit::CommitPipeline;
use crate::compaction::Compactor;
use crate::context::Context;
use crate::files::LiveFiles;
use crate::flush::Flusher;
use crate::indexed_batch::Undecided;
use crate::options::Registry;
use crate::recovery::{LogPosition, Recovery, Replica};
use crate::sealed::{SealPolicy, SealedQueue};
use crate::snapshots::Snapshots;
use crate::upkeep::Upkeep;
use crate::versions::VersionSet;
use crate::warmer::Warmer;
use crate::write::WriteController;

pub(crate) struct Engine {
    pub(crate) context: Arc<Context>,
    pub(crate) registry: Arc<Registry>,
    pub(crate) files: Arc<LiveFiles>,
    pub(crate) snapshots: Arc<Snapshots>,
    pub(crate) versions: Arc<VersionSet>,
    pub(crate) sealed: Arc<SealedQueue>,
    pub(crate) pipeline: Arc<CommitPipeline>,
    pub(crate) compactor: Arc<Compactor>,
    pub(crate) writer: WriteController,
    pub(crate) admin: Admin,
    pub(crate) upkeep: Upkeep,
    /// Set if the database is read-only.
    pub(crate) replica: Option<Replica>,
    pub(crate) recovery: Recovery,
    /// The prepared transactions by name, each with its writes unless a handle has those.
    pub(crate) prepared: Mutex<BTreeMap<Vec<u8>, Option<Undecided>>>,
    /// Where readers of `Changes` have lately stopped. No commit before a position has a higher number than its key.
    pub(crate) bookmarks: Mutex<BTreeMap<ebbdb_base::SeqNo, LogPosition>>,
    seal_policy: Arc<SealPolicy>,
    flusher: Flusher,
    warmer: Warmer,
    /// Held until the database is closed. A read-only one has none.
    lock: Mutex<Option<DirLock>>,
}

impl Engine {
    /// Waits until no flush or compaction is running or due.
    pub(crate) fn settle(&self) -> Result<()> {
        self.context.status.check_writable()?;
        loop {
            self.upkeep.follow_clock();
            if self.seal_policy.is_due() {
                self.pipeline.flush()?;
            }
            self.sealed.wait_for(self.sealed.newest())?;
            self.compactor.wait_until_idle()?;
            if self.sealed.bytes() == 0 && !self.seal_policy.is_due() {
                return Ok(());
            }
        }
    }

    /// Flushes what is in memory, and lets go of the directory. Later calls wait for the first, and succeed.
    pub(crate) fn close(&self) -> Result<()> {
        let mut lock = self.lock.lock();
        let Some(earlier_failure) = self.context.status.close() else { return Ok(()) };
        self.context.background.notify();
        let saved = if lock.is_some() { self.save() } else { Ok(()) };
        if lock.is_some() {
            self.upkeep.close();
        }
        // Handles may keep the engine for long after this, so each part lets go of all that it holds.
        self.replica.iter().for_each(Replica::close);
        self.context.background.close();
        self.versions.close();
        self.pipeline.close();
        self.sealed.close();
        self.compactor.close();
        self.context.resources.leave(&*self.pipeline);
        self.files.close();
        *lock = None;
        drop(lock);
        self.context.recorder.wait_for_listener();
        earlier_failure.and(saved)
    }

    fn save(&self) -> Result<()> {
        let sealed = self.pipeline.seal_for_close();
        self.context.background.wait_for(|| (!self.sealed.is_flushing() && !self.compactor.is_running()).then_some(()));
        // The flush is tried even after a failure has stopped the database, because unlogged writes have no other copy.
        self.flusher.flush_all()?;
        sealed?;
        self.compactor.finish_small_work();
        self.versions.write_snapshot()
    }

    fn flush_or_seal(&self) -> Next {
        // A seal would only lengthen the queue while flushes are under way, unless it brings deletes to a full disk.
        let may_seal = self.sealed.bytes() == 0 || self.sealed.is_disk_full() && self.files.reserve.is_log_room_lent();
        let sealing = if may_seal { self.pipeline.seal_if_due() } else { Next::WhenWoken };
        sealing.sooner(self.flusher.work())
    }
}

impl Worker for Engine {
    fn work(&self, lane: Lane) -> Next {
        if self.context.status.check_writable().is_err() {
            return Next::WhenWoken;
        }
        match lane {
            Lane::Upkeep => self.upkeep.work(),
            Lane::Flush => self.flush_or_seal(),
            Lane::Preallocation => {
                self.context.resources.memory.fill_page_pool();
                self.pipeline.log_maker.work()
            }
            Lane::Compaction if self.compactor.pressure() == 0.0 && self.warmer.step() => Next::Now,
            Lane::Compaction => self.compactor.work(),
        }
    }
}
