//! Paces background work that fails for a shortage, such as a full disk.

use std::time::Duration;

use ebbdb_base::Error;

const DELAY_MIN: Duration = Duration::from_millis(250);
const DELAY_MAX: Duration = Duration::from_secs(8);
/// An attempt that failed within this time is cheap, so a waiting caller may have it repeated at once.
const CHEAP_ATTEMPT: Duration = Duration::from_millis(20);

/// Work is tried again after a growing delay. A caller who waits for it has it tried at once, if that could succeed.
#[derive(Default)]
pub struct Retry {
    attempts: u64,
    failure: Option<Failure>,
    not_before: Duration,
    delay: Duration,
}

/// One try at the work.
#[derive(Clone, Copy)]
pub struct Attempt {
    number: u64,
    /// By the monotonic clock.
    pub started: Duration,
}

/// A caller who waits for the work.
#[derive(Clone, Copy)]
pub struct Waiter {
    /// How many attempts had begun when it came.
    since: u64,
    /// Whether it wants another attempt even if nothing suggests that one would succeed.
    insists: bool,
}

struct Failure {
    attempt: u64,
    error: Error,
    outlook: Outlook,
}

/// What must happen before another attempt could succeed.
enum Outlook {
    Nothing,
    /// The disk must have more free bytes than these.
    MoreRoom(u64),
    /// The cause is unknown, as with a quota, and attempts are costly. They wait for their delay.
    Delay,
}

impl Retry {
    /// How long until the next attempt may start, if it may not now.
    pub fn remaining(&self, now: Duration) -> Option<Duration> {
        (self.not_before > now).then(|| self.not_before - now)
    }

    /// Counts an attempt, whose outcome the caller must report.
    pub fn begin(&mut self, now: Duration) -> Attempt {
        self.attempts += 1;
        Attempt { number: self.attempts, started: now }
    }

    /// Forgets any failure.
    pub fn succeeded(&mut self) {
        *self = Self { attempts: self.attempts, ..Self::default() };
    }

    /// `too_few_bytes` is the disk's free room, if that is known to be less than the work needs.
    pub fn failed(&mut self, attempt: Attempt, error: Error, now: Duration, too_few_bytes: Option<u64>) {
        let outlook = match too_few_bytes {
            Some(bytes) => Outlook::MoreRoom(bytes + bytes / 8),
            None if now.saturating_sub(attempt.started) > CHEAP_ATTEMPT => Outlook::Delay,
            None => Outlook::Nothing,
        };
        self.delay = (self.delay * 2).clamp(DELAY_MIN, DELAY_MAX);
        (self.failure, self.not_before) = (Some(Failure { attempt: attempt.number, error, outlook }), now + self.delay);
    }

    /// Lets the next attempt start at once. Call this when the work has changed since the last failure.
    pub fn reconsider(&mut self) {
        self.not_before = Duration::ZERO;
        self.failure.iter_mut().for_each(|failure| failure.outlook = Outlook::Nothing);
    }

    /// How many attempts have begun.
    pub fn attempts(&self) -> u64 {
        self.attempts
    }

    /// A caller who begins to wait now. One who `insists` gets an attempt even if that looks futile.
    pub fn waiter(&self, insists: bool) -> Waiter {
        Waiter { since: self.attempts, insists }
    }

    /// The error that `waiter` should return, if any. Otherwise the next attempt may start at once.
    pub fn refusal(&mut self, waiter: Waiter, now: Duration, free_bytes: impl Fn() -> Option<u64>) -> Option<Error> {
        let Failure { attempt, error, outlook } = self.failure.as_ref()?;
        let is_futile = || match *outlook {
            Outlook::Nothing => false,
            Outlook::MoreRoom(bytes) => free_bytes().is_some_and(|free| free <= bytes),
            Outlook::Delay => now < self.not_before,
        };
        if *attempt > waiter.since || !waiter.insists && is_futile() {
            return Some(error.clone());
        }
        self.reconsider();
        None
    }

    /// Why the last attempt failed, if it did.
    pub fn failure(&self) -> Option<&Error> {
        self.failure.as_ref().map(|failure| &failure.error)
    }
}
