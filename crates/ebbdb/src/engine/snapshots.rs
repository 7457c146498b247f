//! The moments that open snapshots pin.

use std::collections::BTreeMap;
use std::time::Duration;

use ebbdb_base::{SeqNo, Timestamp};
use parking_lot::{Mutex, MutexGuard};

/// The snapshots of one moment.
pub(crate) struct Pins {
    pub(super) count: u64,
    /// When the first was taken, by the monotonic clock.
    pub(super) since: Duration,
}

/// The snapshots that pin each moment.
///
/// A commit that changes the time, a TTL or a tree holds the lock while it takes effect, so that no snapshot or
/// compaction sees one half of it.
#[derive(Default)]
pub(crate) struct Snapshots(Mutex<BTreeMap<(SeqNo, Timestamp), Pins>>);

impl Snapshots {
    pub(crate) fn lock(&self) -> MutexGuard<'_, BTreeMap<(SeqNo, Timestamp), Pins>> {
        self.0.lock()
    }

    /// How many there are, and when the oldest was taken.
    pub(crate) fn census(&self) -> (u64, Option<Duration>) {
        let pins = self.lock();
        (pins.values().map(|pins| pins.count).sum(), pins.values().next().map(|pins| pins.since))
    }

    /// Says whether the oldest pinned moment is now free.
    pub(crate) fn release(&self, moment: (SeqNo, Timestamp)) -> bool {
        let mut pins = self.lock();
        let Some(Pins { count, .. }) = pins.get_mut(&moment) else { return false };
        *count -= 1;
        if *count > 0 {
            return false;
        }
        pins.remove(&moment);
        pins.first_key_value().is_none_or(|(oldest, _)| *oldest > moment)
    }
}
