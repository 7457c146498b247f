//! When entries expire.

use std::time::Duration;

use crate::{SeqNo, Stamp, Timestamp};

/// What has expired, as seen from one moment in a family's history.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Expiry {
    /// Deadlines up to and including this time have come.
    pub now: Timestamp,
    /// Entries written before this time have expired. It only rises.
    pub horizon: Timestamp,
    /// Timeless entries below this number have expired, by the TTL that came after them.
    pub timeless_below: SeqNo,
}

impl Expiry {
    /// Whether all that has expired by `other` has by this too.
    #[inline]
    pub fn is_as_late_as(&self, other: &Self) -> bool {
        self.now >= other.now && self.horizon >= other.horizon && self.timeless_below >= other.timeless_below
    }

    /// Whether a value or operand has expired.
    #[inline]
    pub fn has_expired(&self, stamp: Stamp, seq: SeqNo) -> bool {
        match stamp {
            Stamp::Timeless => seq < self.timeless_below,
            Stamp::Written(time) => time < self.horizon,
            Stamp::Deadline(time) => time <= self.now,
        }
    }
}

/// A TTL being set, changed or removed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TtlChange {
    /// Its place among the writes.
    pub seq: SeqNo,
    /// The database's time then.
    pub time: Timestamp,
    /// The TTL from then on, of at least a millisecond.
    pub ttl: Option<Duration>,
    /// The horizon that the earlier TTLs had reached.
    pub horizon: Timestamp,
}

/// Every TTL that a family has had, oldest first.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct TtlHistory {
    /// The changes, in order of sequence number and so of time.
    pub changes: Vec<TtlChange>,
}

impl TtlHistory {
    /// The TTL in force.
    #[inline]
    pub fn ttl(&self) -> Option<Duration> {
        self.changes.last()?.ttl
    }

    /// The TTL that was in force for the write at `seq`.
    #[inline]
    pub fn ttl_at(&self, seq: SeqNo) -> Option<Duration> {
        self.changes.iter().rfind(|change| change.seq <= seq)?.ttl
    }

    /// The record of a change that follows these.
    pub fn next_change(&self, seq: SeqNo, time: Timestamp, ttl: Option<Duration>) -> TtlChange {
        TtlChange { seq, time, ttl, horizon: self.expiry(seq, time).horizon }
    }

    /// What a reader at `seq` and `now` takes to have expired.
    #[inline]
    pub fn expiry(&self, seq: SeqNo, now: Timestamp) -> Expiry {
        let known = &self.changes[..self.changes.partition_point(|change| change.seq <= seq)];
        let Some(last) = known.last() else { return Expiry { now, ..Expiry::default() } };
        // `written + ttl <= now` is `written < now - (ttl - 1)`.
        let by_ttl = last.ttl.map(|ttl| now.minus(ttl.saturating_sub(Duration::from_millis(1))));
        let horizon = last.horizon.max(by_ttl.unwrap_or_default());
        let passed = &known[..known.partition_point(|change| change.time < horizon)];
        let timeless_below = passed.iter().rfind(|change| change.ttl.is_some()).map_or(SeqNo(0), |change| change.seq);
        Expiry { now, horizon, timeless_below }
    }

    /// What would have expired if the TTL were changed to `ttl` at `now`.
    pub fn expiry_under(&self, ttl: Duration, now: Timestamp) -> Expiry {
        let mut history = self.clone();
        history.changes.push(self.next_change(SeqNo::MAX, now, Some(ttl)));
        history.expiry(SeqNo::MAX, now)
    }

    /// The stamp by which an entry expires: a timeless one counts as written when its family next got a TTL.
    #[inline]
    pub fn effective_stamp(&self, stamp: Stamp, seq: SeqNo) -> Stamp {
        self.stamp_as_of(SeqNo::MAX, stamp, seq)
    }

    /// As [`effective_stamp`](Self::effective_stamp), by the changes up to `reader` only.
    #[inline]
    pub fn stamp_as_of(&self, reader: SeqNo, stamp: Stamp, seq: SeqNo) -> Stamp {
        if stamp != Stamp::Timeless || self.changes.is_empty() {
            return stamp;
        }
        let later = &self.changes[self.changes.partition_point(|change| change.seq <= seq)..];
        later
            .iter()
            .find(|change| change.ttl.is_some() && change.seq <= reader)
            .map_or(stamp, |change| Stamp::Written(change.time))
    }

    /// The lowest number that an entry can be given without seeming to predate a change.
    pub fn last_change(&self) -> SeqNo {
        self.changes.last().map_or(SeqNo(0), |change| change.seq)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn history(changes: &[(u64, u64, Option<u64>)]) -> TtlHistory {
        let mut history = TtlHistory::default();
        for &(seq, time, ttl) in changes {
            let change = history.next_change(SeqNo(seq), Timestamp::from_millis(time), ttl.map(Duration::from_millis));
            history.changes.push(change);
        }
        history
    }

    fn expired(history: &TtlHistory, written: Option<u64>, seq: u64, now: u64) -> bool {
        let stamp = written.map_or(Stamp::Timeless, |time| Stamp::Written(Timestamp::from_millis(time)));
        history.expiry(SeqNo::MAX, Timestamp::from_millis(now)).has_expired(stamp, SeqNo(seq))
    }

    #[test]
    fn an_entry_expires_exactly_one_ttl_after_it_was_written() {
        let history = history(&[(1, 0, Some(10))]);
        assert!(!expired(&history, Some(0), 2, 9));
        assert!(expired(&history, Some(0), 2, 10));
    }

    #[test]
    fn a_longer_ttl_brings_nothing_back() {
        let history = history(&[(1, 0, Some(10)), (9, 15, Some(100))]);
        assert!(expired(&history, Some(5), 2, 16));
        assert!(!expired(&history, Some(6), 3, 105));
    }

    #[test]
    fn a_timeless_entry_counts_from_the_next_ttl() {
        let history = history(&[(5, 100, Some(10)), (6, 101, None), (9, 200, Some(10))]);
        assert!(!expired(&history, None, 2, 109));
        assert!(expired(&history, None, 2, 200));
        assert!(!expired(&history, None, 7, 209));
        assert!(expired(&history, None, 7, 210));
    }
}
