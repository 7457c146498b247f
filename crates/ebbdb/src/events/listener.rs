//! Takes events to the user's code on a thread of its own, so that it holds no lock of the engine's and delays nothing.

use std::collections::VecDeque;
use std::path::Path;
use std::sync::Arc;
use std::thread::{self, ThreadId};
use std::time::Duration;

use ebbdb_executor::catching_panics;
use parking_lot::{Condvar, Mutex, MutexGuard};

use super::Event;

const QUEUED_MAX: usize = 4096;
/// The thread ends after this long without an event, and the next one starts another.
const IDLE_MAX: Duration = Duration::from_secs(1);
/// A listener may be waiting for the very thread that closes the database.
const CLOSING_WAIT_MAX: Duration = Duration::from_secs(5);

type Callback = dyn Fn(&Path, &Event) + Send + Sync;

/// Clones share the queue and the thread.
#[derive(Clone)]
pub(crate) struct Listener(Arc<Shared>);

struct Shared {
    callback: Box<Callback>,
    queue: Mutex<Queue>,
    changed: Condvar,
}

#[derive(Default)]
struct Queue {
    events: VecDeque<(Arc<Path>, Event)>,
    /// How many have been taken from the front, and have been heard.
    delivered: u64,
    queued: u64,
    thread: Option<ThreadId>,
}

impl Listener {
    pub(crate) fn new(callback: impl Fn(&Path, &Event) + Send + Sync + 'static) -> Self {
        Self(Arc::new(Shared { callback: Box::new(callback), queue: Mutex::default(), changed: Condvar::new() }))
    }

    pub(super) fn send(&self, db: Arc<Path>, event: Event) {
        let mut queue = self.0.queue.lock();
        let is_full = queue.events.len() >= QUEUED_MAX;
        match queue.events.back_mut() {
            Some((_, Event::Missed { events })) if is_full => *events += 1,
            _ => {
                queue.events.push_back((db, if is_full { Event::Missed { events: 1 } } else { event }));
                queue.queued += 1;
            }
        }
        if queue.thread.is_none() {
            let shared = self.0.clone();
            // If this fails, the next event tries again.
            let spawned = thread::Builder::new().name("ebbdb-events".to_owned()).spawn(move || shared.serve());
            queue.thread = spawned.ok().map(|handle| handle.thread().id());
        }
        self.0.changed.notify_all();
    }

    pub(super) fn wait_until_delivered(&self) {
        let mut queue = self.0.queue.lock();
        let queued = queue.queued;
        if queue.thread.is_some_and(|thread| thread != thread::current().id()) {
            self.0.changed.wait_while_for(&mut queue, |queue| queue.delivered < queued, CLOSING_WAIT_MAX);
        }
    }
}

impl Shared {
    fn serve(&self) {
        let mut queue = self.queue.lock();
        loop {
            self.changed.wait_while_for(&mut queue, |queue| queue.events.is_empty(), IDLE_MAX);
            let Some((db, event)) = queue.events.pop_front() else {
                queue.thread = None;
                return;
            };
            MutexGuard::unlocked(&mut queue, || {
                let heard = catching_panics("listener", || {
                    (self.callback)(&db, &event);
                    Ok(())
                });
                _ = heard.inspect_err(|error| tracing::error!(target: "ebbdb", %error, "an event was lost"));
            });
            queue.delivered += 1;
            self.changed.notify_all();
        }
    }
}
