//! Identifiers that replay from a seed.

use std::sync::Arc;

use ebbdb_base::Entropy;
use parking_lot::Mutex;
use xxhash_rust::xxh3::xxh3_128;

/// Seeded identifiers. Each is a 128-bit hash of its seed, line of forks and position, so two are no likelier to
/// match than two real ones. Clones draw from the same sequence.
#[derive(Clone, Debug)]
pub struct SimEntropy(Arc<Mutex<Stream>>);

#[derive(Debug, Default)]
struct Stream {
    key: u128,
    draws: u64,
    last_fork_moment: u64,
    forks_at_moment: u64,
}

impl Stream {
    fn hash(&self, position: u64, fork: u64) -> u128 {
        let words = [self.key, u128::from(position) << 64 | u128::from(fork)];
        xxh3_128(words.map(u128::to_le_bytes).as_flattened())
    }
}

impl SimEntropy {
    /// The start of the sequence that `seed` names.
    pub fn new(seed: u64) -> Self {
        Self::keyed(seed.into())
    }

    fn keyed(key: u128) -> Self {
        Self(Arc::new(Mutex::new(Stream { key, ..Stream::default() })))
    }

    /// A new sequence. Forks are counted within each `moment`, so that one crash point replays without the others.
    pub(crate) fn fork(&self, moment: u64) -> Self {
        let mut stream = self.0.lock();
        if moment > stream.last_fork_moment {
            (stream.last_fork_moment, stream.forks_at_moment) = (moment, 0);
        }
        stream.forks_at_moment += 1;
        Self::keyed(stream.hash(stream.last_fork_moment, stream.forks_at_moment))
    }
}

impl Entropy for SimEntropy {
    fn unique(&self) -> u128 {
        let mut stream = self.0.lock();
        stream.draws += 1;
        stream.hash(stream.draws, 0)
    }
}
