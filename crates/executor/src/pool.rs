//! The background threads, which all databases of the process share. They are started as work needs them.

use std::sync::{Arc, Weak};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use ebbdb_base::platform::lower_thread_priority;
use ebbdb_base::{Error, ErrorKind, Result, cores};
use parking_lot::{Condvar, Mutex, MutexGuard};

use crate::{Lane, Next, Worker};

/// A turn that has run for this long may be held by its I/O limit, its disk or its user's code. It then stops counting
/// against the databases of other `Resources`.
const STUCK_AFTER: Duration = Duration::from_secs(1);
/// A thread that has had nothing to do for this long ends, unless it is the last idle one.
const IDLE_MAX: Duration = Duration::from_secs(30);

/// How the operating system schedules background threads.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum ThreadPriority {
    /// Like the application's own threads. The engine makes no call to the scheduler.
    #[default]
    Normal,
    /// On Linux their nice value is raised by 10. On a busy machine, flushes and compactions then fall behind, and
    /// writers are slowed for them.
    Low,
}

/// What the user has chosen for the databases of one `Resources`.
#[derive(Default)]
pub struct ThreadSettings {
    /// How many turns may run at once in each lane. With `None` they take from the process's common allowance.
    pub limit: Mutex<Option<usize>>,
    /// The priority of the threads that run their turns.
    pub priority: Mutex<ThreadPriority>,
}

/// The threads end when the last holder drops this.
pub struct Pool(Arc<Shared>);

#[derive(Default)]
struct Shared {
    state: Mutex<PoolState>,
    /// One for each priority. A thread cannot raise its priority again, so it serves turns of its own priority only.
    changed: [Condvar; 2],
}

#[derive(Default)]
struct PoolState {
    /// The turns that have yet to start: at most one for each worker and lane.
    waiting: Vec<Turn>,
    running: Vec<Turn>,
    /// For each priority, when each of its idle threads will next wake by itself.
    idle: [Vec<Instant>; 2],
    threads: Vec<JoinHandle<()>>,
    is_shut_down: bool,
}

#[derive(Clone)]
struct Turn {
    /// When it is due, or once it runs, when it began.
    at: Instant,
    worker: Weak<dyn Worker>,
    lane: Lane,
    settings: Arc<ThreadSettings>,
    priority: ThreadPriority,
}

#[allow(clippy::disallowed_methods, reason = "threads sleep in real time; a simulation has none")]
fn now() -> Instant {
    Instant::now()
}

impl Pool {
    /// The process's pool, which is started if no database has it.
    pub fn shared() -> Result<Arc<Self>> {
        static POOL: Mutex<Weak<Pool>> = Mutex::new(Weak::new());
        let mut current = POOL.lock();
        if let Some(pool) = current.upgrade() {
            return Ok(pool);
        }
        let pool = Arc::new(Self(Arc::default()));
        let started = pool.0.spawn(&mut pool.0.state.lock(), ThreadPriority::Normal);
        started.map_err(|cause| Error::new(ErrorKind::Io, format!("cannot start a thread: {cause}")))?;
        *current = Arc::downgrade(&pool);
        Ok(pool)
    }

    pub(super) fn wake(&self, worker: Weak<dyn Worker>, lane: Lane, settings: Arc<ThreadSettings>) {
        let mut state = self.0.state.lock();
        let priority = state.schedule(Turn { at: now(), worker, lane, settings, priority: ThreadPriority::Normal });
        self.0.rouse(&mut state, priority);
    }
}

impl Drop for Pool {
    /// Returns once the threads have ended, and so hold nothing. One of them may be the caller.
    fn drop(&mut self) {
        let mut state = self.0.state.lock();
        state.is_shut_down = true;
        let threads = std::mem::take(&mut state.threads);
        drop(state);
        self.0.changed.iter().for_each(|changed| _ = changed.notify_all());
        for other in threads.into_iter().filter(|other| other.thread().id() != thread::current().id()) {
            _ = other.join();
        }
    }
}

impl Turn {
    fn is_same_work(&self, other: &Self) -> bool {
        self.lane == other.lane && self.worker.ptr_eq(&other.worker)
    }
}

impl PoolState {
    /// Queues `turn` at the priority that its settings now ask for, and returns that.
    fn schedule(&mut self, mut turn: Turn) -> ThreadPriority {
        let priority = *turn.settings.priority.lock();
        if let Some(at) = self.waiting.iter().position(|other| other.is_same_work(&turn)) {
            turn.at = turn.at.min(self.waiting.swap_remove(at).at);
        }
        self.waiting.push(Turn { priority, ..turn });
        priority
    }

    /// Half of the cores are left to the application. Turns mostly wait for syncs when there are many small databases,
    /// so even a small machine runs two.
    fn has_room_for(&self, turn: &Turn, now: Instant) -> bool {
        let (limit, half) = (*turn.settings.limit.lock(), (cores() / 2).max(1));
        let in_lane = || self.running.iter().filter(|other| other.lane == turn.lane);
        let counts = |other: &&Turn| {
            Arc::ptr_eq(&other.settings, &turn.settings)
                || limit.is_none() && other.settings.limit.lock().is_none() && now < other.at + STUCK_AFTER
        };
        let for_one_worker = if turn.lane == Lane::Compaction { limit.unwrap_or(half) } else { 1 };
        in_lane().filter(|other| other.is_same_work(turn)).count() < for_one_worker
            && in_lane().filter(counts).count() < limit.unwrap_or(half.max(2))
    }

    /// When a thread of `priority` should next act, and on which waiting turn.
    fn next_start(&self, priority: ThreadPriority, now: Instant) -> Option<(Instant, usize)> {
        let turns = self.waiting.iter().enumerate().filter(|(_, turn)| turn.priority == priority);
        let start =
            |turn: &Turn| if turn.at > now || self.has_room_for(turn, now) { turn.at } else { now + STUCK_AFTER };
        turns.map(|(position, turn)| (start(turn), position)).min()
    }
}

impl Shared {
    fn spawn(self: &Arc<Self>, state: &mut PoolState, priority: ThreadPriority) -> std::io::Result<()> {
        let (shared, born) = (self.clone(), now());
        let thread =
            thread::Builder::new().name("ebbdb-worker".to_owned()).spawn(move || shared.serve(priority, born))?;
        state.threads.retain(|thread| !thread.is_finished());
        state.threads.push(thread);
        state.idle[priority as usize].push(born);
        Ok(())
    }

    /// Makes sure that an idle thread will be awake for the next turn of `priority`.
    fn rouse(self: &Arc<Self>, state: &mut PoolState, priority: ThreadPriority) {
        match state.idle[priority as usize].iter().min() {
            // If no thread can be started, the turn waits for one that is busy.
            None if !state.is_shut_down => _ = self.spawn(state, priority),
            Some(awake) if state.next_start(priority, now()).is_some_and(|(start, _)| start < *awake) => {
                self.changed[priority as usize].notify_one();
            }
            _ => {}
        }
    }

    fn serve(self: Arc<Self>, priority: ThreadPriority, born: Instant) {
        if priority == ThreadPriority::Low {
            lower_thread_priority();
        }
        let stop_idling = |state: &mut PoolState, awake: Instant| {
            let idle = &mut state.idle[priority as usize];
            if let Some(at) = idle.iter().position(|&other| other == awake) {
                idle.swap_remove(at);
            }
        };
        let (mut state, mut last_busy) = (self.state.lock(), born);
        stop_idling(&mut state, born);
        while !state.is_shut_down {
            let present = now();
            match state.next_start(priority, present) {
                Some((start, position)) if start <= present => {
                    self.run(&mut state, position, present);
                    last_busy = now();
                }
                _ if present >= last_busy + IDLE_MAX && !state.idle[priority as usize].is_empty() => {
                    return self.rouse(&mut state, priority);
                }
                next => {
                    let awake = next.map_or(present + IDLE_MAX, |(start, _)| start);
                    state.idle[priority as usize].push(awake);
                    self.changed[priority as usize].wait_until(&mut state, awake);
                    stop_idling(&mut state, awake);
                }
            }
        }
    }

    fn run(self: &Arc<Self>, state: &mut MutexGuard<'_, PoolState>, position: usize, began: Instant) {
        let turn = Turn { at: began, ..state.waiting.swap_remove(position) };
        state.running.push(turn.clone());
        self.rouse(state, turn.priority);
        let next = MutexGuard::unlocked(state, || turn.worker.upgrade().map(|worker| worker.work(turn.lane)));
        if let Some(at) = state.running.iter().position(|other| other.at == began && other.is_same_work(&turn)) {
            state.running.swap_remove(at);
        }
        let delay = match next {
            Some(Next::Now) => Duration::ZERO,
            Some(Next::After(delay)) => delay,
            Some(Next::WhenWoken) | None => return,
        };
        let own = turn.priority;
        let priority = state.schedule(Turn { at: now() + delay, ..turn });
        if priority != own {
            self.rouse(state, priority);
        }
    }
}
