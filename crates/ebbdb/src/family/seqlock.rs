//! A sequence lock, which lets a reader take a family's super version, the last visible write and the time as of one
//! moment. Readers write nothing to it.

use std::sync::atomic::Ordering::{Acquire, SeqCst};
use std::sync::atomic::{AtomicU64, fence};

use ebbdb_base::{SeqNo, Timestamp};
use ebbdb_manifest::TimeSource;

/// The parts of the present, each of which other threads change on its own.
pub(super) trait Guarded {
    type View;
    fn view(&self) -> Self::View;
    fn visible(&self) -> SeqNo;
    /// `None` while no visible entry can expire.
    fn time_source(&self) -> Option<TimeSource>;
    fn now(&self) -> Timestamp;
    /// Blocks while readers are [held back](SeqLock::hold_readers).
    fn wait_for_change(&self);
}

/// Rises by two with each view, and is odd while readers are held back.
#[derive(Default)]
pub(super) struct SeqLock(AtomicU64);

impl SeqLock {
    /// A view, a number up to which it has every write and has dropped nothing, and the time if that matters.
    #[inline]
    pub(super) fn read<P: Guarded>(&self, present: &P) -> (P::View, SeqNo, Option<Timestamp>) {
        loop {
            let count = self.0.load(Acquire);
            let view = present.view();
            let mut seq = present.visible();
            let (mut now, mut is_steady) = (None, true);
            if let Some(source) = present.time_source() {
                // With a time from after a write that it does not see, a reader would take for expired what the next
                // reader finds alive.
                now = Some(present.now());
                fence(Acquire);
                seq = present.visible();
                is_steady = source == TimeSource::System || Some(present.now()) == now;
            }
            if count % 2 == 1 {
                present.wait_for_change();
            } else if is_steady && self.0.load(SeqCst) == count {
                return (view, seq, now);
            }
        }
    }

    /// Call this after replacing the view, and before a write that only the new one has becomes visible.
    pub(super) fn view_changed(&self) {
        self.0.fetch_add(2, SeqCst);
    }

    /// Holds readers back until the result is dropped.
    pub(super) fn hold_readers(&self) -> HeldReaders<'_> {
        self.0.fetch_add(1, SeqCst);
        HeldReaders(&self.0)
    }
}

#[must_use]
pub(super) struct HeldReaders<'a>(&'a AtomicU64);

impl Drop for HeldReaders<'_> {
    fn drop(&mut self) {
        self.0.fetch_add(1, SeqCst);
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use shuttle::sync::Mutex;
    use shuttle::thread;

    use super::*;

    const SCHEDULES: usize = 5000;

    /// A view is the last write that its memtables can take.
    #[derive(Default)]
    struct Family {
        seqlock: SeqLock,
        view: Part,
        visible: Part,
        time: Part,
        time_source: Option<TimeSource>,
        changing: Mutex<()>,
    }

    /// Lets another thread run on either side of each access, and so around those to the count too.
    #[derive(Default)]
    struct Part(AtomicU64);

    impl Part {
        fn get(&self) -> u64 {
            thread::yield_now();
            (self.0.load(SeqCst), thread::yield_now()).0
        }

        fn set(&self, value: u64) {
            thread::yield_now();
            self.0.store(value, SeqCst);
            thread::yield_now();
        }
    }

    impl Guarded for Family {
        type View = u64;

        fn view(&self) -> u64 {
            self.view.get()
        }

        fn visible(&self) -> SeqNo {
            SeqNo(self.visible.get())
        }

        fn time_source(&self) -> Option<TimeSource> {
            self.time_source
        }

        fn now(&self) -> Timestamp {
            Timestamp::from_millis(self.time.get())
        }

        fn wait_for_change(&self) {
            drop(self.changing.lock());
        }
    }

    /// `judge` gets the view, the number and the time of each read that races with `write`.
    fn check(time_source: Option<TimeSource>, write: fn(&Family), judge: fn(u64, u64, u64) -> bool) {
        let race = move || {
            let family = Arc::new(Family { time_source, ..Family::default() });
            let shared = family.clone();
            let writer = thread::spawn(move || write(&shared));
            for _ in 0..2 {
                let (view, SeqNo(seq), now) = family.seqlock.read(&*family);
                assert!(judge(view, seq, now.unwrap_or_default().as_millis()), "view {view}, {seq} at {now:?}");
            }
            writer.join().unwrap();
        };
        shuttle::check_random_with_seed(race, 1, SCHEDULES);
    }

    /// A cursor that missed writes under its number would record their keys as dead, for all later cursors.
    #[test]
    fn a_view_has_every_write_up_to_its_number() {
        let write_to_new_memtables = |family: &Family| {
            for seq in 1..=2 {
                family.view.set(seq);
                family.seqlock.view_changed();
                family.visible.set(seq);
            }
        };
        for time_source in [None, Some(TimeSource::System), Some(TimeSource::Event)] {
            check(time_source, write_to_new_memtables, |view, seq, _| seq <= view);
        }
    }

    #[test]
    fn a_view_has_dropped_nothing_that_its_number_sees() {
        let overwrite_and_compact = |family: &Family| {
            family.visible.set(1);
            family.view.set(1);
            family.seqlock.view_changed();
        };
        check(None, overwrite_and_compact, |compacted_through, seq, _| compacted_through <= seq);
    }

    #[test]
    fn event_time_is_that_of_the_last_visible_commit_or_the_one_before() {
        let advance = |family: &Family| {
            for seq in 1..=3 {
                family.visible.set(seq);
                family.time.set(seq);
            }
        };
        check(Some(TimeSource::Event), advance, |_, seq, time| time <= seq && seq <= time + 1);
    }

    #[test]
    fn no_reader_applies_an_old_ttl_to_a_time_after_its_change() {
        let change_ttl_as_time_passes = |family: &Family| {
            let _changing = family.changing.lock();
            let _hold = family.seqlock.hold_readers();
            family.time.set(1);
            family.view.set(1);
            family.seqlock.view_changed();
            family.visible.set(1);
        };
        check(Some(TimeSource::System), change_ttl_as_time_passes, |view, seq, time| view == time && seq == time);
    }
}
