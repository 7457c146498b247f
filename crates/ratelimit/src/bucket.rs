//! The limiter's arithmetic, with no clock and no waiting.

use std::time::Duration;

/// Bytes are granted in pieces that take this long at the limit, which is how long a more urgent writer may wait.
const QUANTUM: Duration = Duration::from_millis(10);
/// Unused time is saved up to this, since writers pause to compute. It is 2% of five seconds.
const BURST: Duration = Duration::from_millis(100);
/// The share of the limit that a waiting priority gets whoever else waits, and all that compaction gets in an upload.
const SHARE_ASSURED: f64 = 0.1;
/// Under [`IoLimit::Auto`], compaction's share doubles this often while it is behind, and otherwise halves.
const DOUBLING_TIME: Duration = Duration::from_millis(250);
const HALVING_TIME: Duration = Duration::from_secs(10);

/// A limit on the bytes that flushes, compactions, uploads and restores write. The log is never limited.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum IoLimit {
    /// No limit.
    #[default]
    None,
    /// This many bytes a second.
    BytesPerSecond(u64),
    /// At most this many, of which compaction takes between a tenth and all: only as much as keeps it from falling
    /// behind.
    Auto {
        /// The most that all together may write.
        max_bytes_per_second: u64,
    },
}

impl IoLimit {
    /// The most bytes a second that it allows.
    pub fn bytes_per_second(self) -> Option<u64> {
        match self {
            Self::None => None,
            Self::BytesPerSecond(rate) | Self::Auto { max_bytes_per_second: rate } => Some(rate),
        }
    }
}

/// Who is writing, most urgent first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Priority {
    /// Writers wait for it.
    Flush,
    /// An upload or a restore.
    Checkpoint,
    /// It can be done later.
    Compaction,
}

const PRIORITIES: [Priority; 3] = [Priority::Flush, Priority::Checkpoint, Priority::Compaction];

#[derive(Debug, PartialEq)]
pub(crate) enum Answer {
    Granted(usize),
    AskAgainIn(Duration),
}

/// A token bucket, kept as the time at which it is out of debt.
#[derive(Debug)]
pub(crate) struct Bucket {
    limit: IoLimit,
    free_at: Duration,
    /// For each priority: how many are waiting, and when its last grant began and how long that takes at the limit.
    pub(crate) waiting: [usize; 3],
    last_grant: [(Duration, Duration); 3],
    pub(crate) uploads: usize,
    pub(crate) backlogs: usize,
    /// What compaction may take under `Auto`, and as of when.
    auto_share: (f64, Duration),
}

impl Default for Bucket {
    fn default() -> Self {
        Self {
            limit: IoLimit::None,
            free_at: Duration::ZERO,
            waiting: [0; 3],
            last_grant: Default::default(),
            uploads: 0,
            backlogs: 0,
            auto_share: (1.0, Duration::ZERO),
        }
    }
}

impl Bucket {
    pub(crate) fn limit(&self) -> IoLimit {
        self.limit
    }

    pub(crate) fn set_limit(&mut self, limit: IoLimit, now: Duration) {
        (self.limit, self.auto_share) = (limit, (0.5, now));
    }

    /// Brings compaction's share up to date. Call this before `backlogs` changes.
    pub(crate) fn tune(&mut self, now: Duration) {
        let (share, since) = self.auto_share;
        let elapsed = now.saturating_sub(since);
        let doublings = if self.backlogs > 0 {
            elapsed.div_duration_f64(DOUBLING_TIME)
        } else {
            -elapsed.div_duration_f64(HALVING_TIME)
        };
        self.auto_share = ((share * doublings.exp2()).clamp(SHARE_ASSURED, 1.0), now);
    }

    /// The most of the limit that `priority` may take now.
    fn share_allowed(&self, priority: Priority) -> f64 {
        match (priority, self.limit) {
            (Priority::Compaction, _) if self.uploads > 0 => SHARE_ASSURED,
            (Priority::Compaction, IoLimit::Auto { .. }) => self.auto_share.0,
            _ => 1.0,
        }
    }

    /// When `priority` will have had no more than `share` of the limit since its last grant.
    fn within_share_at(&self, priority: Priority, share: f64) -> Duration {
        let (began, length) = self.last_grant[priority as usize];
        began + length.div_f64(share)
    }

    /// Answers a request for `bytes`, from one who is counted in `waiting`.
    pub(crate) fn ask(&mut self, priority: Priority, bytes: usize, now: Duration) -> Answer {
        let Some(rate) = self.limit.bytes_per_second() else { return Answer::Granted(bytes) };
        self.tune(now);
        let allowed_at = |priority| match self.share_allowed(priority) {
            1.0 => Duration::ZERO,
            share => self.within_share_at(priority, share),
        };
        let ready_at = self.free_at.max(allowed_at(priority));
        if ready_at > now {
            return Answer::AskAgainIn((ready_at - now).min(QUANTUM));
        }
        let is_starved = |priority| self.within_share_at(priority, SHARE_ASSURED) <= now;
        let rivals =
            PRIORITIES.into_iter().filter(|&rival| self.waiting[rival as usize] > 0 && allowed_at(rival) <= now);
        if rivals.min_by_key(|&rival| (!is_starved(rival), rival)).is_some_and(|first| first != priority) {
            return Answer::AskAgainIn(QUANTUM / 2);
        }

        let granted = bytes.min((rate as f64 * QUANTUM.as_secs_f64()).max(1.0) as usize);
        let length = Duration::from_secs_f64(granted as f64 / rate as f64);
        self.free_at = self.free_at.max(now.saturating_sub(BURST)) + length;
        self.last_grant[priority as usize] = (now, length);
        Answer::Granted(granted)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const RATE: u64 = 10_000_000;
    const SECOND: Duration = Duration::from_secs(1);

    /// Lets `writers` ask without a break for `length`, and gives the share of `RATE` that each got.
    fn shares(bucket: &mut Bucket, now: &mut Duration, writers: &[Priority], length: Duration) -> Vec<f64> {
        let end = *now + length;
        let mut written = vec![0; writers.len()];
        let mut asks_at = vec![*now; writers.len()];
        bucket.waiting = PRIORITIES.map(|priority| writers.iter().filter(|&&writer| writer == priority).count());
        while *now < end {
            // The least urgent asks first, so that only the rules can put another ahead of it.
            let next = (0..writers.len()).rev().min_by_key(|&at| asks_at[at]).unwrap();
            *now = asks_at[next];
            match bucket.ask(writers[next], 2 << 20, *now) {
                Answer::Granted(bytes) => written[next] += bytes,
                Answer::AskAgainIn(delay) => asks_at[next] = *now + delay,
            }
        }
        written.iter().map(|&bytes| bytes as f64 / RATE as f64 / length.as_secs_f64()).collect()
    }

    fn limited(limit: IoLimit) -> (Bucket, Duration) {
        let (mut bucket, now) = (Bucket::default(), 1000 * SECOND);
        bucket.set_limit(limit, now);
        (bucket, now)
    }

    #[track_caller]
    fn assert_near(shares: &[f64], expected: &[f64]) {
        assert!(shares.iter().zip(expected).all(|(share, expected)| (share - expected).abs() < 0.03), "{shares:?}");
    }

    #[test]
    fn one_writer_of_any_priority_gets_the_limit_even_after_a_long_rest() {
        let (mut bucket, mut now) = limited(IoLimit::BytesPerSecond(RATE));
        for priority in PRIORITIES {
            now += 60 * SECOND;
            assert_near(&shares(&mut bucket, &mut now, &[priority], 5 * SECOND), &[1.0]);
        }
    }

    #[test]
    fn the_most_urgent_gets_all_but_a_tenth_for_each_other() {
        let (mut bucket, mut now) = limited(IoLimit::BytesPerSecond(RATE));
        assert_near(&shares(&mut bucket, &mut now, &PRIORITIES, 10 * SECOND), &[0.8, 0.1, 0.1]);
        assert_near(&shares(&mut bucket, &mut now, &PRIORITIES[1..], 10 * SECOND), &[0.9, 0.1]);
    }

    #[test]
    fn compaction_yields_to_an_upload_even_between_its_writes() {
        let (mut bucket, mut now) = limited(IoLimit::BytesPerSecond(RATE));
        bucket.uploads = 1;
        assert_near(&shares(&mut bucket, &mut now, &[Priority::Compaction], 5 * SECOND), &[0.1]);
    }

    #[test]
    fn a_new_limit_holds_at_once() {
        let (mut bucket, mut now) = limited(IoLimit::BytesPerSecond(RATE));
        shares(&mut bucket, &mut now, &[Priority::Flush], SECOND);
        bucket.set_limit(IoLimit::BytesPerSecond(RATE / 4), now);
        assert_near(&shares(&mut bucket, &mut now, &[Priority::Flush], 5 * SECOND), &[0.25]);
        bucket.set_limit(IoLimit::None, now);
        assert_eq!(bucket.ask(Priority::Compaction, 1 << 30, now), Answer::Granted(1 << 30));
    }

    #[test]
    fn auto_follows_the_backlog_and_leaves_flushes_alone() {
        let (mut bucket, mut now) = limited(IoLimit::Auto { max_bytes_per_second: RATE });
        shares(&mut bucket, &mut now, &[Priority::Compaction], 30 * SECOND);
        assert_near(&shares(&mut bucket, &mut now, &[Priority::Compaction], 5 * SECOND), &[0.1]);
        assert_near(&shares(&mut bucket, &mut now, &[Priority::Flush], 5 * SECOND), &[1.0]);
        bucket.backlogs = 1;
        shares(&mut bucket, &mut now, &[Priority::Compaction], SECOND);
        assert_near(&shares(&mut bucket, &mut now, &[Priority::Compaction], 5 * SECOND), &[1.0]);
    }
}
