//! The rules of the system's time, as users are told them.

use ebbdb::Db;

use crate::workload::Millis;

/// A step of the wall clock by more than this, in either direction, is large.
pub(crate) const SMALL_STEP_MAX: Millis = 60_000;
/// How long a large step forward must last before anything is destroyed by it.
pub(crate) const PROBATION: Millis = 5 * 60_000;

/// What a database takes the time to be. The model keeps every time by the database's own count, which has the lead.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Times {
    /// The time that readers go by.
    pub now: Millis,
    /// That time, less a step that is on probation.
    pub trusted: Millis,
    /// How far those two are ahead of the times that users give and get, because the clock was set back.
    pub lead: Millis,
}

impl Times {
    /// The times of a database that has no doubt and no lead.
    pub fn at(now: Millis) -> Self {
        Self { now, trusted: now, lead: 0 }
    }

    pub fn of(db: &Db) -> Self {
        let (trusted, lead) = db.trusted_time_and_lead();
        let lead = lead.as_millis() as Millis;
        Self { now: db.now().as_millis() + lead, trusted: trusted.as_millis(), lead }
    }

    /// The later of each.
    pub fn max(self, other: Self) -> Self {
        Self { now: self.now.max(other.now), trusted: self.trusted.max(other.trusted), lead: self.lead.max(other.lead) }
    }

    /// These times, when so much more has passed.
    pub fn after(self, millis: Millis) -> Self {
        Self { now: self.now + millis, trusted: self.trusted + millis, ..self }
    }

    /// Whether users are shown the wall clock's time, or one that a small step back has left ahead of it.
    pub fn follows(self, wall: Millis) -> bool {
        (wall..=wall + SMALL_STEP_MAX).contains(&(self.now - self.lead))
    }

    /// Whether the wall clock is a large step ahead of the trusted time.
    pub fn is_far_behind(self, wall: Millis) -> bool {
        wall + self.lead > self.trusted + SMALL_STEP_MAX
    }

    /// Whether an open may give these, if `latest` has the most that earlier runs had.
    ///
    /// `is_at_stake` says whether some entry would be lost to a trusted time that is later than the one given.
    pub fn may_be_at_open(self, latest: Self, wall: Millis, is_at_stake: impl FnOnce(Millis) -> bool) -> bool {
        let is_near = self.trusted <= latest.trusted + SMALL_STEP_MAX;
        let has_lasted = self.trusted <= latest.now && self.trusted + PROBATION <= self.now;
        self.follows(wall)
            && self.trusted <= self.now
            && self.now <= latest.trusted.max(wall + latest.lead)
            && (is_near || has_lasted || !is_at_stake(latest.trusted + SMALL_STEP_MAX))
    }

    /// Whether a look at the wall clock may turn these into `next`. A large step forward needs `may_trust`.
    pub fn may_become(self, next: Self, wall: Millis, may_trust: bool) -> bool {
        let behind = self.trusted.saturating_sub(wall);
        let is_lead_right = match behind {
            ..=SMALL_STEP_MAX => next.lead == 0,
            _ if behind > self.lead + SMALL_STEP_MAX => next.lead == behind,
            _ => next.lead == self.lead,
        };
        let clock = wall + next.lead;
        let is_believed = may_trust || clock <= self.trusted + SMALL_STEP_MAX;
        let is_time_right = if next.trusted == self.trusted {
            // Readers go back with a clock that is put right, but never behind the trusted time.
            next.now == self.now || next.now == clock.clamp(self.trusted, self.now)
        } else {
            is_believed && next.trusted > self.trusted && (next.now, next.trusted) == (clock, clock)
        };
        next == self || is_lead_right && is_time_right
    }
}
