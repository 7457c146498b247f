//! Tells waiters that something has changed.

use parking_lot::{Condvar, Mutex};

/// A count of changes. A waiter reads it, checks its condition, and waits for a higher count, so it misses none.
#[derive(Default)]
pub(crate) struct Signal {
    count: Mutex<u64>,
    changed: Condvar,
}

impl Signal {
    pub(crate) fn count(&self) -> u64 {
        *self.count.lock()
    }

    pub(crate) fn notify(&self) {
        *self.count.lock() += 1;
        self.changed.notify_all();
    }

    pub(crate) fn wait_beyond(&self, seen: u64) {
        self.changed.wait_while(&mut self.count.lock(), |count| *count == seen);
    }
}
