//! The outcome of work that a checkpointer has queued.

use std::fmt;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Weak};

use ebbdb_base::{Progress, Result};
use parking_lot::{Condvar, Mutex};

use super::uploader::Uploader;

/// A checkpoint, or a notice about one, that is on its way to the store. Dropping this does not stop it.
pub struct Pending<T> {
    pub(super) id: u64,
    pub(super) ticket: Arc<Ticket<T>>,
    /// Set if there is no thread, so that waiting must do the work.
    pub(super) unthreaded: Option<Weak<Uploader>>,
}

pub(super) struct Ticket<T> {
    state: Mutex<(Option<Result<T>>, Progress)>,
    changed: Condvar,
    pub(super) is_cancelled: AtomicBool,
}

impl<T> Ticket<T> {
    pub(super) fn new() -> Arc<Self> {
        let state = Mutex::new((None, Progress { done_bytes: 0, total_bytes: 0 }));
        Arc::new(Self { state, changed: Condvar::new(), is_cancelled: AtomicBool::new(false) })
    }

    pub(super) fn report(&self, progress: Progress) {
        self.state.lock().1 = progress;
        self.changed.notify_all();
    }

    pub(super) fn finish(&self, outcome: Result<T>) {
        self.state.lock().0 = Some(outcome);
        self.changed.notify_all();
    }
}

impl<T> Pending<T> {
    /// The checkpoint's id.
    pub fn id(&self) -> u64 {
        self.id
    }

    /// Whether [`wait`](Self::wait) would return at once.
    pub fn is_done(&self) -> bool {
        self.ticket.state.lock().0.is_some()
    }

    /// Waits until the store has it. After an error it may have it all the same.
    pub fn wait(self) -> Result<T> {
        self.wait_reporting(|_| {})
    }

    /// As [`wait`](Self::wait), reporting the upload's progress.
    pub fn wait_reporting(self, mut report: impl FnMut(Progress)) -> Result<T> {
        if let Some(uploader) = self.unthreaded.as_ref().and_then(Weak::upgrade) {
            while !self.is_done() && uploader.step() {}
        }
        let mut reported = Progress { done_bytes: 0, total_bytes: 0 };
        loop {
            let mut state = self.ticket.state.lock();
            self.ticket
                .changed
                .wait_while(&mut state, |(outcome, progress)| outcome.is_none() && *progress == reported);
            if let Some(outcome) = state.0.take() {
                return outcome;
            }
            reported = state.1;
            drop(state);
            report(reported);
        }
    }
}

impl<T> fmt::Debug for Pending<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Pending").field("id", &self.id).field("is_done", &self.is_done()).finish()
    }
}
