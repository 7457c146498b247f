//! The moments that open snapshots pin.

use std::collections::BTreeMap;

use ebbdb_base::{SeqNo, Timestamp};
use parking_lot::{Mutex, MutexGuard};

/// How many snapshots pin each moment.
///
/// A commit that changes the time, a TTL or a tree holds the lock while it takes effect, so that no snapshot or
/// compaction sees one half of it.
#[derive(Default)]
pub(crate) struct Snapshots(Mutex<BTreeMap<(SeqNo, Timestamp), usize>>);

impl Snapshots {
    pub(crate) fn lock(&self) -> MutexGuard<'_, BTreeMap<(SeqNo, Timestamp), usize>> {
        self.0.lock()
    }

    /// Says whether the oldest pinned moment is now free.
    pub(crate) fn release(&self, moment: (SeqNo, Timestamp)) -> bool {
        let mut pins = self.lock();
        let Some(count) = pins.get_mut(&moment) else { return false };
        *count -= 1;
        if *count > 0 {
            return false;
        }
        pins.remove(&moment);
        pins.first_key_value().is_none_or(|(oldest, _)| *oldest > moment)
    }
}
