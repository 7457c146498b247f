//! The background threads.

use std::sync::{Arc, Weak};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use ebbdb_base::platform::{Deference, become_background_thread};
use ebbdb_base::{Error, ErrorKind, Result, cores};
use parking_lot::{Condvar, Mutex, MutexGuard};

const COMPACTION_THREADS_MAX: usize = 4;

/// Flushes have threads of their own, so that they never wait behind a compaction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Lane {
    Flush,
    Compaction,
    /// What writers would otherwise wait for: logs, and memory.
    Ahead,
}

/// When a worker wants its next turn.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Next {
    /// It did something, and may have more.
    Now,
    After(Duration),
    WhenWoken,
}

pub(crate) trait Worker: Send + Sync {
    /// Does one bounded piece of work.
    fn work(&self, lane: Lane) -> Next;
}

/// Threads that give workers turns. They end when this is dropped.
#[derive(Default)]
pub(crate) struct Pool {
    lanes: [Arc<Queue>; 3],
    threads: Vec<JoinHandle<()>>,
}

#[derive(Default)]
struct Queue {
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    /// At most one for each worker.
    turns: Vec<(Instant, Weak<dyn Worker>)>,
    is_shut_down: bool,
}

#[allow(clippy::disallowed_methods, reason = "threads sleep in real time; a simulation has none")]
fn now() -> Instant {
    Instant::now()
}

impl Pool {
    /// Many databases make many small tables, and then a thread mostly waits for syncs. So a shared pool has more.
    pub(crate) fn start(is_shared: bool) -> Result<Self> {
        let mut pool = Self::default();
        let compacting = (cores() / 2).clamp(1 + usize::from(is_shared), COMPACTION_THREADS_MAX);
        let threads = [
            ("ebbdb-flush", if is_shared { compacting } else { 1 }),
            ("ebbdb-compact", compacting),
            ("ebbdb-ahead", 1),
        ];
        for (lane, (name, count)) in [Lane::Flush, Lane::Compaction, Lane::Ahead].into_iter().zip(threads) {
            for _ in 0..count {
                let queue = pool.lanes[lane as usize].clone();
                let spawned = thread::Builder::new().name(name.to_owned()).spawn(move || queue.serve(lane));
                let failed = |cause| Error::new(ErrorKind::Io, format!("cannot start a thread: {cause}"));
                pool.threads.push(spawned.map_err(failed)?);
            }
        }
        Ok(pool)
    }

    pub(crate) fn wake(&self, worker: Weak<dyn Worker>, lane: Lane) {
        let queue = &self.lanes[lane as usize];
        queue.schedule(&mut queue.state.lock(), worker, now());
    }
}

impl Drop for Pool {
    /// Returns once the threads have ended, and so hold nothing. One of them may be the caller.
    fn drop(&mut self) {
        for queue in &self.lanes {
            queue.state.lock().is_shut_down = true;
            queue.changed.notify_all();
        }
        for other in self.threads.drain(..).filter(|other| other.thread().id() != thread::current().id()) {
            _ = other.join();
        }
    }
}

impl Queue {
    fn schedule(&self, state: &mut State, worker: Weak<dyn Worker>, at: Instant) {
        match state.turns.iter_mut().find(|(_, other)| other.ptr_eq(&worker)) {
            Some((due, _)) => *due = at.min(*due),
            None => state.turns.push((at, worker)),
        }
        self.changed.notify_one();
    }

    fn serve(&self, lane: Lane) {
        become_background_thread(if lane == Lane::Compaction { Deference::Much } else { Deference::Some });
        let mut state = self.state.lock();
        while !state.is_shut_down {
            let earliest = state.turns.iter().enumerate().map(|(at, (due, _))| (*due, at)).min();
            match earliest {
                None => self.changed.wait(&mut state),
                Some((due, _)) if due > now() => _ = self.changed.wait_until(&mut state, due),
                Some((_, at)) => {
                    let (_, worker) = state.turns.swap_remove(at);
                    match MutexGuard::unlocked(&mut state, || worker.upgrade().map(|worker| worker.work(lane))) {
                        Some(Next::Now) => self.schedule(&mut state, worker, now()),
                        Some(Next::After(delay)) => self.schedule(&mut state, worker, now() + delay),
                        Some(Next::WhenWoken) | None => {}
                    }
                }
            }
        }
    }
}
