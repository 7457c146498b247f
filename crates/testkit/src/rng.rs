//! Seeded choices. The generator is our own so that no upgrade can change what a recorded seed means.

use xxhash_rust::xxh3::xxh3_64_with_seed;

/// A small generator of numbers that its seed alone decides.
#[derive(Clone, Debug)]
pub struct Rng {
    seed: u64,
    draws: u64,
}

impl Rng {
    /// A generator at the start of the sequence that `seed` names.
    pub fn new(seed: u64) -> Self {
        Self { seed, draws: 0 }
    }

    /// An unrelated generator for each `label`. It draws nothing from this one.
    #[must_use]
    pub fn branch(&self, label: u64) -> Self {
        Self::new(xxh3_64_with_seed(&(u128::from(self.seed) << 64 | u128::from(label)).to_le_bytes(), 0))
    }

    /// Any number.
    pub fn next_u64(&mut self) -> u64 {
        self.draws += 1;
        self.branch(!self.draws).seed
    }

    /// A number less than `bound`, or zero if `bound` is.
    pub fn below(&mut self, bound: usize) -> usize {
        ((u128::from(self.next_u64()) * bound as u128) >> 64) as usize
    }

    /// True about once in `times` calls.
    pub fn one_in(&mut self, times: usize) -> bool {
        self.below(times) == 0
    }

    /// One of `choices`, which must not be empty.
    pub fn pick<'a, T>(&mut self, choices: &'a [T]) -> &'a T {
        &choices[self.below(choices.len())]
    }

    /// Fills `bytes` with noise.
    pub fn fill(&mut self, bytes: &mut [u8]) {
        for chunk in bytes.chunks_mut(8) {
            chunk.copy_from_slice(&self.next_u64().to_le_bytes()[..chunk.len()]);
        }
    }
}
