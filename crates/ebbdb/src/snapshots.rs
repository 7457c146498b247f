//! The moments that open snapshots and pending checkpoints pin, and so what flushes and compactions must keep.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::sync::Arc;
use std::time::Duration;

use ebbdb_base::{Clock, SeqNo, Timestamp};
use ebbdb_tree::Readers;
use parking_lot::Mutex;

use crate::family::Moment;
use crate::time::Timeline;

/// What pins a moment.
#[derive(Clone, Copy)]
pub(crate) enum Holder {
    /// A snapshot, for which versions are kept.
    Snapshot,
    /// A checkpoint's barrier that waits for its flush. Later writes are not in that flush, so only time is held back.
    Barrier,
}

pub(crate) struct Snapshots {
    timeline: Arc<Timeline>,
    clock: Arc<dyn Clock>,
    /// For each kind of holder.
    pins: Mutex<[BTreeMap<Moment, Pins>; 2]>,
}

struct Pins {
    count: u64,
    /// When the first was taken, by the monotonic clock.
    since: Duration,
    /// The trusted time then. A later change of a TTL may bring back what only a clock on probation hid from this pin.
    trusted: Timestamp,
}

impl Snapshots {
    pub(crate) fn new(timeline: Arc<Timeline>, clock: Arc<dyn Clock>) -> Self {
        Self { timeline, clock, pins: Mutex::default() }
    }

    /// Pins the present until it is [released](Self::release).
    pub(crate) fn pin(&self, holder: Holder) -> Moment {
        let since = self.clock.monotonic();
        let _between_edits = self.timeline.between_edits();
        let mut pins = self.pins.lock();
        let trusted = self.timeline.trusted();
        let time = if matches!(holder, Holder::Barrier) { trusted } else { self.timeline.now() };
        let moment = Moment { seq: self.timeline.visible(), time };
        pins[holder as usize].entry(moment).or_insert(Pins { count: 0, since, trusted }).count += 1;
        moment
    }

    pub(crate) fn release(&self, holder: Holder, moment: Moment) {
        if let Entry::Occupied(mut pins) = self.pins.lock()[holder as usize].entry(moment) {
            pins.get_mut().count -= 1;
            if pins.get().count == 0 {
                pins.remove();
            }
        }
    }

    /// Who may read what a flush or compaction writes now.
    pub(crate) fn readers(&self) -> Readers {
        let _between_edits = self.timeline.between_edits();
        let [snapshots, barriers] = &*self.pins.lock();
        let durable_time = barriers.keys().map(|barrier| barrier.time).fold(self.timeline.durable(), Ord::min);
        let mut snapshots: Vec<_> =
            snapshots.iter().map(|(moment, pins)| (moment.seq, moment.time.min(pins.trusted))).collect();
        // A snapshot from under a wrong clock has a later time than those that were taken after its correction.
        for at in (1..snapshots.len()).rev() {
            snapshots[at - 1].1 = snapshots[at - 1].1.min(snapshots[at].1);
        }
        Readers { snapshots, durable_time }
    }

    /// The last write that every snapshot and every pending checkpoint includes.
    pub(crate) fn seen_by_all(&self) -> SeqNo {
        self.pins.lock().iter().filter_map(|pins| Some(pins.keys().next()?.seq)).fold(SeqNo::MAX, Ord::min)
    }

    pub(crate) fn oldest(&self) -> Option<Moment> {
        self.pins.lock()[Holder::Snapshot as usize].keys().next().copied()
    }

    pub(crate) fn count(&self) -> u64 {
        self.pins.lock()[Holder::Snapshot as usize].values().map(|pins| pins.count).sum()
    }

    /// For how long the oldest snapshot has been open.
    pub(crate) fn oldest_age(&self) -> Option<Duration> {
        let since = self.pins.lock()[Holder::Snapshot as usize].values().next()?.since;
        Some(self.clock.monotonic().saturating_sub(since))
    }
}
