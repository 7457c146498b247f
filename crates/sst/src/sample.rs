//! A sample of a table's keys: those with the lowest hashes.
//!
//! Every table samples by the same hash, so a key that two tables hold is in both samples or in neither, up to the
//! lower of their limits. That shows how much of one table another has overwritten, with no error if it is none.

use ebbdb_base::codec::{Decoder, Encode};
use ebbdb_base::{Error, KeyHash, Kind, Result};

const KEYS_MAX: usize = 256;

/// A sampled key: 30 bits of its hash, above the kind of its newest version.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct SampledKey(u32);

impl SampledKey {
    /// Every rank is below this.
    pub const RANKS: u32 = 1 << 30;

    /// Stands for the key. Ranks are spread evenly.
    pub fn rank(self) -> u32 {
        self.0 >> 2
    }

    /// What the key's newest version in the table does.
    pub fn kind(self) -> Kind {
        [Kind::Put, Kind::Delete, Kind::Merge, Kind::Put][self.0 as usize & 0b11]
    }
}

/// The keys of a table whose ranks are below a limit.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct KeySample(Vec<SampledKey>);

impl KeySample {
    /// Every key of the table with a lower rank is in the sample.
    pub fn limit(&self) -> u32 {
        self.0.get(KEYS_MAX - 1).map_or(SampledKey::RANKS, |last| last.rank())
    }

    /// The keys with ranks below `limit`.
    pub fn below(&self, limit: u32) -> &[SampledKey] {
        &self.0[..self.0.partition_point(|key| key.rank() < limit)]
    }

    pub(crate) fn encode(&self, out: &mut Vec<u8>) {
        out.put_varint(self.0.len() as u64);
        let mut previous = 0;
        self.0.iter().for_each(|key| out.put_varint((key.0 - std::mem::replace(&mut previous, key.0)).into()));
    }

    pub(crate) fn decode(input: &mut Decoder<'_>) -> Result<Self> {
        let malformed = || Error::corruption("the sample of keys is malformed");
        let count = Some(input.number::<usize>()?).filter(|&count| count <= KEYS_MAX).ok_or_else(malformed)?;
        let mut keys = Vec::with_capacity(count);
        for _ in 0..count {
            let previous = keys.last().map_or(0, |key: &SampledKey| key.0);
            keys.push(SampledKey(previous.checked_add(input.number()?).ok_or_else(malformed)?));
        }
        Ok(Self(keys))
    }
}

#[derive(Default)]
pub(crate) struct KeySampler {
    keys: Vec<SampledKey>,
    /// No key at or above this can be in the sample.
    bound: Option<SampledKey>,
}

impl KeySampler {
    #[inline]
    pub(crate) fn add(&mut self, hash: KeyHash, kind: Kind) {
        let key = SampledKey(hash.0 as u32 & !0b11 | kind as u32);
        if self.bound.is_none_or(|bound| key < bound) {
            self.keys.push(key);
            if self.keys.len() == 2 * KEYS_MAX {
                self.bound = Some(*self.keys.select_nth_unstable(KEYS_MAX).1);
                self.keys.truncate(KEYS_MAX);
            }
        }
    }

    pub(crate) fn finish(mut self) -> KeySample {
        self.keys.sort_unstable();
        self.keys.truncate(KEYS_MAX);
        KeySample(self.keys)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_holds_exactly_the_keys_below_its_limit_and_reads_back() {
        for count in [0, 100, 256, 50_000u32] {
            let hashes: Vec<_> = (0..count).map(|key| KeyHash::of(&key.to_le_bytes())).collect();
            let mut sampler = KeySampler::default();
            hashes.iter().for_each(|&hash| sampler.add(hash, Kind::Merge));
            let sample = sampler.finish();

            let mut expected: Vec<_> =
                hashes.iter().map(|hash| hash.0 as u32 >> 2).filter(|&rank| rank < sample.limit()).collect();
            expected.sort_unstable();
            let held = sample.below(sample.limit());
            assert_eq!(held.iter().map(|key| key.rank()).collect::<Vec<_>>(), expected);
            assert!(held.iter().all(|key| key.kind() == Kind::Merge));

            let mut bytes = Vec::new();
            sample.encode(&mut bytes);
            assert_eq!(KeySample::decode(&mut Decoder::new(&bytes)).unwrap(), sample);
        }
    }
}
