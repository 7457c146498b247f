//! The system's time, with the clock's mistakes smoothed over.
//!
//! The database's time runs with the monotonic clock, and follows the system's clock forward. A large step forward may
//! be a mistake that would wipe all expiring data, so it is on probation until it has lasted. The time for which a
//! database was closed looks like such a step. Readers go by that one at once, or they would see expired entries.
//!
//! Trusted time never runs back, so nothing that has expired returns. When the system's clock is set far back, the
//! database keeps its *lead* over it, and converts the times that users give and get.

use std::sync::Arc;
use std::sync::atomic::AtomicI64;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::time::Duration;

use ebbdb_base::{Clock, Timestamp};
use ebbdb_directory::ClockNotes;
use parking_lot::Mutex;

use crate::events::Event;

/// A step of the system's clock by more than this, in either direction, is large.
const SMALL_STEP_MAX: Micros = 60_000_000;
const PROBATION: Duration = Duration::from_mins(5);

/// A length of time, or a time as its distance from the monotonic clock.
type Micros = i64;

pub(crate) struct WallClock {
    clock: Arc<dyn Clock>,
    /// The time that readers go by. It is ahead of `trusted` while a step that was found at open is on probation.
    shown: AtomicI64,
    trusted: AtomicI64,
    lead: AtomicI64,
    state: Mutex<ClockState>,
}

#[derive(Default)]
struct ClockState {
    doubt: Option<Doubt>,
    /// How far the lead has grown since the database was opened.
    stepped_back: Micros,
}

/// A large step forward that is on probation.
#[derive(Clone, Copy)]
struct Doubt {
    observed: Micros,
    /// What the clock said when the step was first seen, perhaps by an earlier run.
    first_reading: Timestamp,
    /// When this run first saw it, by the monotonic clock.
    since: Duration,
}

fn micros(duration: Duration) -> Micros {
    duration.as_micros().min(1 << 61) as Micros
}

fn duration(micros: Micros) -> Duration {
    Duration::from_micros(micros.max(0) as u64)
}

impl WallClock {
    /// Goes on from the `stored` time.
    pub(crate) fn new(clock: Arc<dyn Clock>, stored: Timestamp, notes: ClockNotes) -> Self {
        let trusted = micros(stored.since(Timestamp::ZERO)) - micros(clock.monotonic());
        let [shown, trusted, lead] = [trusted, trusted, micros(notes.lead)].map(AtomicI64::new);
        let wall = Self { clock, shown, trusted, lead, state: Mutex::default() };
        wall.follow();
        let doubt = wall.state.lock().doubt;
        if let Some(doubt) = doubt {
            wall.shown.store(doubt.observed, Release);
            match notes.doubted.filter(|&earlier| stored < earlier && earlier <= doubt.first_reading) {
                Some(earlier) if doubt.first_reading.since(earlier) >= PROBATION => wall.trust_up_to(earlier),
                Some(earlier) => wall.state.lock().doubt = Some(Doubt { first_reading: earlier, ..doubt }),
                None => {}
            }
        }
        wall
    }

    #[inline]
    fn time_of(&self, offset: Micros) -> Timestamp {
        Timestamp::from_millis(micros(self.clock.monotonic()).saturating_add(offset).max(0) as u64 / 1000)
    }

    #[inline]
    pub(crate) fn now(&self) -> Timestamp {
        self.time_of(self.shown.load(Acquire))
    }

    /// The time without any step that is on probation. Space is reclaimed by this.
    pub(crate) fn trusted(&self) -> Timestamp {
        self.time_of(self.trusted.load(Acquire))
    }

    /// How far the database's time is ahead of the system's clock, if that is far.
    #[inline]
    pub(crate) fn lead(&self) -> Duration {
        duration(self.lead.load(Acquire))
    }

    /// Takes up any step of the system's clock. Returns any news of a large step forward.
    pub(crate) fn follow(&self) -> Option<Event> {
        let mut state = self.state.lock();
        let (wall, monotonic) = (self.clock.wall(), self.clock.monotonic());
        let (clock, trusted) = (micros(wall) - micros(monotonic), self.trusted.load(Acquire));
        let (behind, known_lead) = (trusted - clock, self.lead.load(Acquire));
        // A clock that has caught up with the database's time was behind by mistake, and its step is no time passing.
        let lead = match behind {
            ..=SMALL_STEP_MAX => 0,
            _ if behind > known_lead + SMALL_STEP_MAX => behind / 1000 * 1000,
            _ => known_lead,
        };
        self.lead.store(lead, Release);
        state.stepped_back = (state.stepped_back + lead - known_lead).max(0);

        let observed = clock + lead;
        let step = duration(observed - trusted);
        if observed - trusted <= SMALL_STEP_MAX {
            self.believe(&mut state, observed);
            return None;
        }
        match state.doubt.filter(|doubt| (doubt.observed - observed).abs() <= SMALL_STEP_MAX) {
            Some(doubt) if monotonic.saturating_sub(doubt.since) < PROBATION => None,
            Some(_) => {
                let is_news = observed - self.shown.load(Acquire) > SMALL_STEP_MAX;
                self.believe(&mut state, observed);
                is_news.then_some(Event::ClockStep { step, is_believed: true })
            }
            None => {
                state.doubt = Some(Doubt { observed, first_reading: self.time_of(observed), since: monotonic });
                self.shown.fetch_min(observed, Release);
                Some(Event::ClockStep { step, is_believed: false })
            }
        }
    }

    fn believe(&self, state: &mut ClockState, observed: Micros) {
        let trusted = self.trusted.load(Acquire).max(observed);
        // In this order, so that nothing is reclaimed which a reader would still find.
        self.shown.store(trusted, Release);
        self.trusted.store(trusted, Release);
        state.doubt = None;
    }

    /// Ends any probation: the user has asked for that, or there is nothing that a wrong time could destroy.
    pub(crate) fn trust_the_clock(&self) {
        self.follow();
        let mut state = self.state.lock();
        if state.doubt.is_some() {
            // The clock may have made small steps since the large one was first seen.
            let clock = micros(self.clock.wall()) - micros(self.clock.monotonic());
            self.believe(&mut state, clock + self.lead.load(Acquire));
        }
    }

    pub(super) fn trust_up_to(&self, time: Timestamp) {
        let _state = self.state.lock();
        if time > self.trusted() {
            let offset = micros(time.since(Timestamp::ZERO)) - micros(self.clock.monotonic());
            self.shown.fetch_max(offset, Release);
            self.trusted.fetch_max(offset, Release);
        }
    }

    /// The size of the step forward that is on probation.
    pub(crate) fn doubted_step(&self) -> Option<Duration> {
        let doubt = self.state.lock().doubt?;
        Some(duration(doubt.observed - self.trusted.load(Acquire)))
    }

    /// The part of the step on probation that readers do not yet go by.
    pub(crate) fn unfollowed_step(&self) -> Option<Duration> {
        let step = self.state.lock().doubt?.observed - self.shown.load(Acquire);
        (step > SMALL_STEP_MAX).then(|| duration(step))
    }

    /// How far the system's clock has been set back since the last run, or during this one.
    pub(crate) fn stepped_back(&self) -> Duration {
        duration(self.state.lock().stepped_back)
    }

    pub(crate) fn notes(&self) -> ClockNotes {
        ClockNotes { lead: self.lead(), doubted: self.state.lock().doubt.map(|doubt| doubt.first_reading) }
    }
}
