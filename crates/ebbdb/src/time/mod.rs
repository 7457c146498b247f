//! The present: the last visible write, and the database's time.

mod wall_clock;

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Release, SeqCst};

use ebbdb_base::{SeqNo, Stamp, Timestamp};
use ebbdb_manifest::{Catalog, TimeSource};
use parking_lot::{RwLock, RwLockReadGuard, RwLockWriteGuard};

pub(crate) use self::wall_clock::WallClock;

pub(crate) struct Timeline {
    visible: AtomicU64,
    source: TimeSource,
    event_time: AtomicU64,
    /// The latest event time that the manifest holds.
    stored_event_time: AtomicU64,
    pub(crate) wall: WallClock,
    /// An exclusive edit holds this while it takes effect, so that nobody sees one half of it.
    edit_gate: RwLock<()>,
}

impl Timeline {
    pub(crate) fn new(catalog: &Catalog, wall: WallClock) -> Self {
        Self {
            visible: AtomicU64::new(catalog.seq.0),
            source: catalog.time_source,
            event_time: AtomicU64::new(catalog.time.as_millis()),
            stored_event_time: AtomicU64::new(catalog.time.as_millis()),
            wall,
            edit_gate: RwLock::new(()),
        }
    }

    pub(crate) fn source(&self) -> TimeSource {
        self.source
    }

    /// The last write that readers see.
    #[inline]
    pub(crate) fn visible(&self) -> SeqNo {
        SeqNo(self.visible.load(Acquire))
    }

    #[inline]
    pub(crate) fn publish(&self, seq: SeqNo) {
        self.visible.store(seq.0, Release);
    }

    /// The time by which readers judge expiry, and with which writes are stamped.
    #[inline]
    pub(crate) fn now(&self) -> Timestamp {
        match self.source {
            TimeSource::System => self.wall.now(),
            TimeSource::Event => Timestamp::from_millis(self.event_time.load(Acquire)),
        }
    }

    /// As [`now`](Self::now), less any step of the clock that is on probation. Only this time is ever stored.
    pub(crate) fn trusted(&self) -> Timestamp {
        if self.source == TimeSource::System { self.wall.trusted() } else { self.now() }
    }

    /// The time by which space may be reclaimed.
    ///
    /// The system's time passes whether or not writes survive a crash, and each edit of the manifest stores it. Event
    /// time is durable only with the writes before it.
    pub(crate) fn durable(&self) -> Timestamp {
        match self.source {
            TimeSource::System => self.wall.trusted(),
            TimeSource::Event => Timestamp::from_millis(self.stored_event_time.load(SeqCst)),
        }
    }

    /// Takes note of the time in the manifest, which a replica's writer may have moved on.
    pub(crate) fn stored(&self, time: Timestamp) {
        match self.source {
            TimeSource::System => self.wall.trust_up_to(time),
            TimeSource::Event => self.stored_event_time.store(time.as_millis(), SeqCst),
        }
    }

    /// Moves event time on. The system's time is not moved by commits, which may be from under a wrong clock.
    pub(crate) fn advance_event_time(&self, to: Timestamp) {
        self.event_time.fetch_max(to.as_millis(), Release);
    }

    /// For a replica that has read an advance which its writer then gave up as failed.
    pub(crate) fn take_back_event_time(&self, to: Timestamp) {
        self.event_time.fetch_min(to.as_millis(), Release);
    }

    /// One of the database's times, as users see it: by the system's clock as that is now set.
    #[inline]
    pub(crate) fn for_user(&self, time: Timestamp) -> Timestamp {
        if self.source == TimeSource::System { time.minus(self.wall.lead()) } else { time }
    }

    #[inline]
    pub(crate) fn stamp_for_user(&self, stamp: Stamp) -> Stamp {
        stamp.map_time(|time| self.for_user(time))
    }

    /// The inverse of [`stamp_for_user`](Self::stamp_for_user).
    #[inline]
    pub(crate) fn stamp_of_user(&self, stamp: Stamp) -> Stamp {
        stamp.map_time(|time| if self.source == TimeSource::System { time.plus(self.wall.lead()) } else { time })
    }

    /// Waits for an exclusive edit to end, and keeps the next from beginning.
    pub(crate) fn between_edits(&self) -> RwLockReadGuard<'_, ()> {
        self.edit_gate.read()
    }

    pub(crate) fn begin_edit(&self) -> RwLockWriteGuard<'_, ()> {
        self.edit_gate.write()
    }
}
