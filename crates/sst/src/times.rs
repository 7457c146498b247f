//! How a table's bytes are spread over time.

use ebbdb_base::codec::{Decoder, Encode};
use ebbdb_base::{Error, Result, Timestamp};

const SLICES: usize = 32;
const SAMPLES_MAX: usize = 8192;

/// The entries of a table that have one kind of time.
///
/// It keeps the times that cut their bytes into equal slices, which an outlier cannot blur as it would buckets.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct TimeSpread {
    /// Their keys and values, uncompressed.
    pub bytes: u64,
    /// Empty if there are none. The first and the last are exact.
    cuts: Vec<Timestamp>,
}

impl TimeSpread {
    /// Exactly the earliest time.
    pub fn earliest(&self) -> Option<Timestamp> {
        self.cuts.first().copied()
    }

    /// Exactly the latest time.
    pub fn latest(&self) -> Option<Timestamp> {
        self.cuts.last().copied()
    }

    /// About how many of the bytes have a time before `limit`.
    pub fn bytes_before(&self, limit: Timestamp) -> f64 {
        let passed = self.cuts.partition_point(|&cut| cut < limit);
        let share = match (passed.checked_sub(1), self.cuts.get(passed)) {
            (None, _) => 0.0,
            (Some(_), None) => 1.0,
            (Some(whole), Some(next)) => {
                let from = self.cuts[whole];
                // `limit` is exclusive, and entries sit on whole milliseconds.
                let part = (limit.since(from).as_millis() as f64 - 0.5) / next.since(from).as_millis() as f64;
                (whole as f64 + part) / (self.cuts.len() - 1) as f64
            }
        };
        share * self.bytes as f64
    }

    pub(crate) fn encode(&self, out: &mut Vec<u8>) {
        out.put_varint(self.bytes);
        out.put_varint(self.cuts.len() as u64);
        let mut previous = 0;
        for cut in &self.cuts {
            out.put_varint(cut.as_millis() - previous);
            previous = cut.as_millis();
        }
    }

    pub(crate) fn decode(input: &mut Decoder<'_>) -> Result<Self> {
        let bytes = input.amount()?;
        let mut time = Timestamp::ZERO;
        let mut count = 0;
        let cuts = input.list(|input| {
            count += 1;
            time = Timestamp::from_millis(time.as_millis() + input.amount()?);
            if count <= SLICES + 1 { Ok(time) } else { Err(Error::corruption("a histogram is too long")) }
        })?;
        Ok(Self { bytes, cuts })
    }
}

/// Samples times in proportion to bytes, in bounded memory.
#[derive(Default)]
pub(crate) struct TimeSampler {
    bytes: u64,
    extremes: Option<(Timestamp, Timestamp)>,
    /// Each stands for about `1 << stride_bits` bytes, times its weight.
    samples: Vec<(Timestamp, u64)>,
    stride_bits: u32,
    random: u64,
}

impl TimeSampler {
    #[inline]
    pub(crate) fn add(&mut self, time: Timestamp, bytes: u64) {
        self.bytes += bytes;
        self.extremes = Some(self.extremes.map_or((time, time), |(least, most)| (least.min(time), most.max(time))));
        // By chance and not by turn, so that no rhythm in the keys can bias it.
        let weight = (bytes + (self.next_random() & ((1 << self.stride_bits) - 1))) >> self.stride_bits;
        if weight != 0 {
            self.samples.push((time, weight));
            if self.samples.len() == SAMPLES_MAX {
                self.thin();
            }
        }
    }

    #[inline]
    fn next_random(&mut self) -> u64 {
        self.random = self.random.wrapping_mul(0x5851_F42D_4C95_7F2D).wrapping_add(0x1405_7B7E_F767_814F);
        self.random >> 24
    }

    #[cold]
    fn thin(&mut self) {
        let mut samples = std::mem::take(&mut self.samples);
        while samples.len() > SAMPLES_MAX * 3 / 4 {
            self.stride_bits += 1;
            samples.retain_mut(|(_, weight)| {
                *weight = (*weight + (self.next_random() >> 39)) / 2;
                *weight != 0
            });
        }
        self.samples = samples;
    }

    pub(crate) fn finish(mut self) -> TimeSpread {
        let Some((earliest, latest)) = self.extremes else { return TimeSpread::default() };
        self.samples.sort_unstable();
        let total: u64 = self.samples.iter().map(|sample| sample.1).sum();
        let mut cuts = vec![earliest];
        let mut passed = 0;
        for (time, weight) in self.samples {
            passed += weight;
            while cuts.len() < SLICES && passed * SLICES as u64 > total * cuts.len() as u64 {
                cuts.push(time);
            }
        }
        cuts.push(latest);
        TimeSpread { bytes: self.bytes, cuts }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_far_outlier_and_a_rhythm_do_not_blur_the_estimate() {
        let mut sampler = TimeSampler::default();
        sampler.add(Timestamp::MAX, 100);
        for at in 0..100_000 {
            sampler.add(Timestamp::from_millis(at), 10);
            sampler.add(Timestamp::from_millis(1_000_000 + at), 30);
        }
        let spread = sampler.finish();
        for (limit, share) in [(0, 0.0), (50_000, 0.125), (500_000, 0.25), (1_050_000, 0.625)] {
            let estimate = spread.bytes_before(Timestamp::from_millis(limit)) / spread.bytes as f64;
            assert!((estimate - share).abs() < 0.035, "{estimate} before {limit}");
        }
        assert_eq!(spread.latest(), Some(Timestamp::MAX));
    }
}
