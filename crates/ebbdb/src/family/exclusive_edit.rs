//! Publishes a change that snapshots, compactions and readers must see whole or not at all.
//!
//! An ordinary commit becomes visible by one store of its sequence number. An advance of event time, a change of TTL,
//! a bulk load and a replica's catch-up also change the time or a tree, and so go through here.

use ebbdb_base::{SeqNo, Timestamp};
use parking_lot::RwLockWriteGuard;

use super::FamilyState;
use super::seqlock::HeldReaders;
use crate::time::Timeline;

/// While this lives, no snapshot is taken and no flush or compaction learns who its readers are.
pub(crate) struct ExclusiveEdit<'a> {
    timeline: &'a Timeline,
    /// Dropped before the gate, so that the readers who wait at the gate find that they may go on.
    held: Vec<HeldReaders<'a>>,
    _gate: RwLockWriteGuard<'a, ()>,
}

impl<'a> ExclusiveEdit<'a> {
    pub(crate) fn begin(timeline: &'a Timeline) -> Self {
        Self { timeline, held: Vec::new(), _gate: timeline.begin_edit() }
    }

    /// Has reads of the present in `family` wait too, for an edit that changes what its stored entries mean.
    pub(crate) fn hold_readers_of(&mut self, family: &'a FamilyState) {
        self.held.push(family.seqlock.hold_readers());
    }

    /// Makes the writes up to `seq` visible, with the event time that they have reached, and ends the edit.
    pub(crate) fn publish(self, seq: SeqNo, event_time: Timestamp) {
        self.timeline.publish(seq);
        self.timeline.advance_event_time(event_time);
    }
}
