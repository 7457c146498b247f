//! What a writer notes about its past, because compaction erases from the tables when their data came.
//!
//! It is advice for health checks and nothing else, so it is never synced, and a damaged one is started anew.

mod sampler;

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

use ebbdb_base::codec::{Decoder, Encode};
use ebbdb_base::{DbId, Env, FamilyId, Result, SeqNo, Stall, Timestamp};
use ebbdb_directory::HISTORY;

pub(crate) use self::sampler::{Sampler, median_upload_time};

const SAMPLES_MAX: usize = 64;
const SAMPLE_AGE_MAX: Duration = Duration::from_hours(35 * 24);

/// The database at one moment.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Sample {
    pub(crate) wall: Timestamp,
    pub(crate) time: Timestamp,
    pub(crate) seq: SeqNo,
    /// The median of the recent checkpoints.
    pub(crate) upload_time: Option<Duration>,
    pub(crate) live_bytes: BTreeMap<FamilyId, u64>,
}

/// What only the process that has the database open can know, over the last minutes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Activity {
    pub(crate) span: Duration,
    pub(crate) memory_budget_bytes: u64,
    pub(crate) cache_hits: u64,
    pub(crate) cache_misses: u64,
    pub(crate) stalled: [Duration; Stall::ALL.len()],
    pub(crate) oldest_snapshot_age: Option<Duration>,
}

impl Activity {
    pub(crate) fn is_quiet(&self) -> bool {
        *self == Self { span: self.span, memory_budget_bytes: self.memory_budget_bytes, ..Self::default() }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct History {
    /// Oldest first.
    pub(crate) samples: Vec<Sample>,
    /// As of the last sample.
    pub(crate) activity: Activity,
}

impl History {
    /// Adds the newest sample. Older ones are thinned, so that the gaps between them grow with their age.
    fn push(&mut self, sample: Sample) {
        let now = sample.wall;
        self.samples.retain(|old| old.wall < now && now.since(old.wall) <= SAMPLE_AGE_MAX);
        self.samples.push(sample);
        while self.samples.len() > SAMPLES_MAX {
            let gap_left = |at: &usize| {
                let (before, after) = (self.samples[at - 1].wall, self.samples[at + 1].wall);
                after.since(before).div_duration_f64(now.since(before))
            };
            let needless = (1..self.samples.len() - 1).min_by(|left, right| gap_left(left).total_cmp(&gap_left(right)));
            self.samples.remove(needless.unwrap_or(0));
        }
    }

    /// It is empty if the file is missing, cannot be read or is another database's.
    fn read(env: &Env, dir: &Path, id: DbId) -> Self {
        HISTORY.read(env, dir, id, Self::decode).unwrap_or_default()
    }

    fn write(&self, env: &Env, dir: &Path, id: DbId) -> Result<()> {
        HISTORY.write(env, dir, id, |out| self.encode(out))
    }

    fn encode(&self, out: &mut Vec<u8>) {
        let Activity { span, memory_budget_bytes, cache_hits, cache_misses, stalled, oldest_snapshot_age } =
            self.activity;
        let millis = |duration: Duration| duration.as_millis() as u64;
        let numbers = [millis(span), memory_budget_bytes, cache_hits, cache_misses, stalled.len() as u64];
        numbers.into_iter().chain(stalled.map(millis)).for_each(|number| out.put_varint(number));
        out.put_duration(oldest_snapshot_age);
        out.put_varint(self.samples.len() as u64);
        for Sample { wall, time, seq, upload_time, live_bytes } in &self.samples {
            [wall.as_millis(), time.as_millis(), seq.0].into_iter().for_each(|number| out.put_varint(number));
            out.put_duration(*upload_time);
            out.put_varint(live_bytes.len() as u64);
            let pairs = live_bytes.iter().flat_map(|(family, bytes)| [family.0.into(), *bytes]);
            pairs.for_each(|number| out.put_varint(number));
        }
    }

    fn decode(input: &mut Decoder<'_>) -> Result<Self> {
        let millis = |input: &mut Decoder<'_>| input.amount().map(Duration::from_millis);
        let activity = Activity {
            span: millis(input)?,
            memory_budget_bytes: input.varint()?,
            cache_hits: input.amount()?,
            cache_misses: input.amount()?,
            stalled: input.list(millis)?.try_into().unwrap_or_default(),
            oldest_snapshot_age: input.duration()?,
        };
        let samples = input.list(|input| {
            Ok(Sample {
                wall: input.time()?,
                time: input.time()?,
                seq: input.seq()?,
                upload_time: input.duration()?,
                live_bytes: input.list(|input| Ok((FamilyId(input.number()?), input.amount()?)))?.into_iter().collect(),
            })
        })?;
        Ok(Self { samples, activity })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn after_weeks(weeks: u64) -> History {
        let mut history = History::default();
        for number in 1..=weeks * 7 * 24 * 6 {
            let wall = Timestamp::ZERO.plus(Duration::from_mins(10 * number));
            let live_bytes = [(FamilyId(3), number)].into();
            history.push(Sample { wall, time: wall, seq: SeqNo(number), upload_time: None, live_bytes });
        }
        history
    }

    #[test]
    fn thinning_leaves_no_gap_that_is_large_for_its_age() {
        let samples = after_weeks(8).samples;
        let now = samples[SAMPLES_MAX - 1].wall;
        assert!(now.since(samples[0].wall) >= Duration::from_hours(28 * 24));
        for pair in samples.windows(2) {
            let gap = pair[1].wall.since(pair[0].wall);
            assert!(gap <= (now.since(pair[0].wall) / 4).max(Duration::from_mins(20)), "{pair:?}");
        }
    }

    #[test]
    fn only_the_intact_file_of_this_database_is_believed() {
        let activity = Activity { cache_misses: 9, oldest_snapshot_age: Some(Duration::ZERO), ..Activity::default() };
        let history = History { activity, ..after_weeks(1) };
        let mut bytes = HISTORY.encode(DbId(7), |out| history.encode(out));
        let decode = |bytes: &[u8], id| HISTORY.decode(bytes, id, History::decode);
        assert_eq!(decode(&bytes, DbId(7)).unwrap(), history);
        assert!(decode(&bytes, DbId(8)).is_err());
        for at in 0..bytes.len() {
            bytes[at] ^= 1;
            assert!(decode(&bytes, DbId(7)).is_err() && decode(&bytes[..at], DbId(7)).is_err());
            bytes[at] ^= 1;
        }
    }
}
