//! Has background work take time, so that the engine slows its writers and makes compaction give way to uploads.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use ebbdb::Db;
use ebbdb::checkpoint::{CheckpointStore, CheckpointerOptions};
use ebbdb_base::Clock;
use parking_lot::Mutex;

use super::calls::unexcused;
use super::{Runner, Step};
use crate::history::Promise;
use crate::workload::{FamilyNo, Life, Millis, Value, Write};
use crate::{SimClock, World};

const SYNC_TIME: Duration = Duration::from_millis(1);
/// The engine repeats failed work at once only if the attempt took no longer than this.
const CHEAP_ATTEMPT: Millis = 20;
/// Otherwise it may give the last error again for this long.
const RETRY_DELAY_MAX: Millis = 8000;

/// The clock that the writer is given. Its sleeps are put off until the call has returned, so that a commit has one time.
pub(super) struct WriterClock {
    clock: SimClock,
    owed: Mutex<Duration>,
}

impl WriterClock {
    pub fn new(clock: SimClock) -> Arc<Self> {
        Arc::new(Self { clock, owed: Mutex::default() })
    }
}

impl Clock for WriterClock {
    fn wall(&self) -> Duration {
        self.clock.wall()
    }

    fn monotonic(&self) -> Duration {
        self.clock.monotonic()
    }

    fn sleep(&self, duration: Duration) {
        *self.owed.lock() += duration;
    }
}

impl Runner {
    /// Lets the time pass for which the engine has paused a commit.
    pub(super) fn serve_pause(&mut self) -> Step {
        let pause = std::mem::take(&mut *self.writer_clock.owed.lock());
        if pause.is_zero() {
            return Ok(());
        }
        self.count("commits that were paced");
        self.wait(pause.as_micros().div_ceil(1000) as Millis)
    }

    /// Does work that changes no answer. If the setup has a slow disk, each of its syncs takes time.
    pub(super) fn slowly(&mut self, work: impl FnOnce(&mut Self) -> Step) -> Step {
        let (started, faults) = (self.monotonic(), self.world.fs.faults_fired());
        self.world.fs.set_sync_time(self.setup.has_slow_disk.then(|| (self.world.clock.clone(), SYNC_TIME)));
        let worked = work(self);
        self.world.fs.set_sync_time(None);
        if self.world.fs.faults_fired() > faults && self.monotonic() > started + CHEAP_ATTEMPT {
            self.retries_by = self.monotonic() + RETRY_DELAY_MAX;
        }
        worked
    }

    pub(super) fn flush(&mut self) -> Step {
        self.slowly(|runner| runner.call(Promise::Everything, Db::flush))
    }

    pub(super) fn flood(&mut self, family: FamilyNo, flushes: u8) -> Step {
        (0..flushes).try_for_each(|number| {
            self.write(family, &Write::Put("a".into(), Value(600, number), Life::Usual), None)?;
            self.flush()
        })
    }

    /// Compaction is given a turn before each call to the store, as if it had a thread of its own.
    pub(super) fn upload(&mut self) -> Step {
        let (remote, db, is_resting) = (World::new(0), self.db().clone(), Arc::new(AtomicBool::new(false)));
        let store = CheckpointStore::in_directory("/store", remote.env()).map_err(|error| unexcused(&error))?;
        let start = self.start();
        let checkpointer = self.judge_write(start, db.checkpointer(&store, CheckpointerOptions::default()))?;
        let seen = is_resting.clone();
        remote.fs.before_each_op(move |_, _| seen.store(!db.step_compaction(), Relaxed));
        let uploaded =
            self.slowly(|runner| runner.call(Promise::Everything, |_| checkpointer.begin([])?.wait().map(drop)));
        remote.fs.clear_hook();
        // No time has passed since its last turn, so work that it finds now was held back for the upload alone.
        if uploaded.is_ok() && is_resting.load(Relaxed) && self.db().step_compaction() {
            self.count("uploads that compaction yielded to");
        }
        drop(checkpointer);
        self.follow_time().and(uploaded)
    }
}
