//! Runs the shared sync under `shuttle`. In this crate's unit tests a log has its locks, and works only under it.

use std::ops::{Deref, DerefMut};
use std::path::Path;
use std::sync::Arc;

use ebbdb_testkit::{Crash, Failure, Fault, OpKind, SimFs, Survival};
pub(crate) use shuttle::sync::atomic::AtomicU64;
use shuttle::{sync, thread};

use crate::{LogIdentity, LogWriter, WRITE_AHEAD_LOG};

const SCHEDULES: usize = 3000;
const PATH: &str = "/log";

/// The checker's locks, in the shape of `parking_lot`'s.
pub(crate) struct Mutex<T>(sync::Mutex<T>);
pub(crate) struct Guard<'a, T>(Option<sync::MutexGuard<'a, T>>);
pub(crate) struct Condvar(sync::Condvar);

impl<T> Mutex<T> {
    pub(crate) fn new(value: T) -> Self {
        Self(sync::Mutex::new(value))
    }

    pub(crate) fn lock(&self) -> Guard<'_, T> {
        Guard(self.0.lock().ok())
    }
}

impl<T> Deref for Guard<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        self.0.as_ref().unwrap()
    }
}

impl<T> DerefMut for Guard<'_, T> {
    fn deref_mut(&mut self) -> &mut T {
        self.0.as_mut().unwrap()
    }
}

impl Condvar {
    pub(crate) fn new() -> Self {
        Self(sync::Condvar::new())
    }

    pub(crate) fn wait<T>(&self, guard: &mut Guard<'_, T>) {
        guard.0 = self.0.wait(guard.0.take().unwrap()).ok();
    }

    pub(crate) fn notify_all(&self) {
        self.0.notify_all();
    }
}

/// Three threads append and sync twice each, on a disk that `prepare` may spoil. All must end, and each success must
/// survive a power cut. `judge` gets the count of successes.
fn commit_together(prepare: fn(&SimFs), judge: fn(&SimFs, usize)) {
    let race = move || {
        let fs = SimFs::new(1);
        let log = LogWriter::create(&fs, Path::new(PATH), WRITE_AHEAD_LOG, LogIdentity::default()).unwrap();
        ebbdb_base::Fs::sync_dir(&fs, Path::new("/")).unwrap();
        fs.before_each_op(|_, _| thread::yield_now());
        prepare(&fs);
        let log = Arc::new(Mutex::new(log));
        let commit = |log: &Mutex<LogWriter>, fs: &SimFs| {
            let mut log = log.lock();
            log.append(|out| out.extend_from_slice(b"commit")).ok()?;
            let (syncer, len) = (log.syncer(), log.size());
            drop(log);
            syncer.sync_through(len).ok()?;
            let on_disk = fs.fork(Crash::PowerCut(Survival::Nothing)).read(PATH).unwrap();
            assert_eq!(on_disk.get(..len as usize), fs.read(PATH).unwrap().get(..len as usize));
            Some(())
        };
        let threads = [(); 3].map(|()| {
            let (log, fs) = (log.clone(), fs.clone());
            thread::spawn(move || (0..2).filter_map(|_| commit(&log, &fs)).count())
        });
        judge(&fs, threads.into_iter().map(|thread| thread.join().unwrap()).sum());
    };
    shuttle::check_random_with_seed(race, 1, SCHEDULES);
}

#[test]
fn a_shared_sync_covers_each_commit_that_it_releases() {
    commit_together(|_| {}, |_, successes| assert_eq!(successes, 6));
}

#[test]
fn a_failed_sync_releases_every_waiter_and_is_never_retried() {
    commit_together(
        |fs| fs.inject(Fault::when(|op| op.kind == OpKind::Sync && op.number > 6, Failure::Io).until_healed()),
        |fs, successes| assert!(fs.faults_fired() == 1 && successes < 6),
    );
}
