//! The engine against its model. An input is a workload, and every answer must match.

use ebbdb_testkit::workload::Case;
use ebbdb_testkit::{Rng, check};

const SEEDS: u64 = 120;

pub fn run(input: &[u8]) {
    let case = Case::from_bytes(input);
    if let Err(violation) = check(&case) {
        let shrunk = case.shrunk(|smaller| check(smaller).is_err());
        panic!("{violation}\nA shorter workload that fails:\n{shrunk}");
    }
}

/// Any bytes are a workload, so these only start it off with varied ones of a useful length.
pub fn seeds() -> Vec<Vec<u8>> {
    let seed = |number| {
        let mut bytes = vec![0; Case::HEAD_BYTES + (10 + number as usize / 2) * Case::OP_BYTES];
        Rng::new(number).fill(&mut bytes);
        bytes
    };
    (0..SEEDS).map(seed).collect()
}
