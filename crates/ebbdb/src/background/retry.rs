//! Paces work that fails on a full disk.

use std::time::Duration;

use ebbdb_base::Error;

const DELAY_MIN: Duration = Duration::from_millis(250);
const DELAY_MAX: Duration = Duration::from_secs(8);

/// Work is tried again after a growing delay, or at once for a caller who waits for it.
#[derive(Default)]
pub(super) struct Retry {
    attempts: u64,
    /// The last attempt's number and error, if it failed.
    failure: Option<(u64, Error)>,
    not_before: Duration,
    delay: Duration,
}

impl Retry {
    /// How long until the next attempt may start, if it may not now.
    pub(super) fn remaining(&self, now: Duration) -> Option<Duration> {
        (self.not_before > now).then(|| self.not_before - now)
    }

    /// Returns the attempt's number.
    pub(super) fn begin(&mut self) -> u64 {
        self.attempts += 1;
        self.attempts
    }

    pub(super) fn succeeded(&mut self) {
        *self = Self { attempts: self.attempts, ..Self::default() };
    }

    pub(super) fn failed(&mut self, attempt: u64, error: Error, now: Duration) {
        self.delay = (self.delay * 2).clamp(DELAY_MIN, DELAY_MAX);
        (self.failure, self.not_before) = (Some((attempt, error)), now + self.delay);
    }

    /// The attempts begun so far.
    pub(super) fn attempts(&self) -> u64 {
        self.attempts
    }

    /// For a waiter who came when `since` attempts had begun: the error of a later attempt. An earlier failure may be
    /// out of date, so it only ends the delay.
    pub(super) fn verdict(&mut self, since: u64) -> Option<Error> {
        let (attempt, error) = self.failure.as_ref()?;
        if *attempt > since {
            return Some(error.clone());
        }
        self.not_before = Duration::ZERO;
        None
    }

    pub(super) fn is_failing(&self) -> bool {
        self.failure.is_some()
    }
}
