//! Any workload gives the model's answers.

use ebbdb_testkit::workload::Case;
use ebbdb_testkit::{Violation, check, guarded};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed, TestError, TestRunner};

/// Shrinking leaves out operations, and lowers the bytes of the rest, which simplifies them.
fn cases(ops: std::ops::Range<usize>) -> impl Strategy<Value = Case> {
    (vec(vec(any::<u8>(), Case::OP_BYTES), ops), vec(any::<u8>(), Case::HEAD_BYTES))
        .prop_map(|(ops, head)| Case::from_bytes(&[head, ops.concat()].concat()))
}

/// `PROPTEST_RNG_SEED` chooses other cases, and `PROPTEST_CASES` scales their number: 256 is the usual.
fn assert_all_pass(seed: u64, count: u64, ops: std::ops::Range<usize>) {
    let usual = Config::default();
    let rng_seed = if usual.rng_seed == RngSeed::Random { RngSeed::Fixed(seed) } else { usual.rng_seed };
    let config = Config {
        cases: (u64::from(usual.cases) * count / 256) as u32,
        rng_seed,
        failure_persistence: None,
        max_shrink_iters: 20_000,
        ..usual
    };
    let passes = |case: Case| guarded(move || check(&case)).map_err(|violation| TestCaseError::fail(violation.0));
    match TestRunner::new(config).run(&cases(ops), passes) {
        Ok(()) => {}
        Err(TestError::Fail(violation, case)) => {
            // The shrinker may have run out of turns in a long workload, and leaving out whole stretches is quicker.
            let mut violation = Violation(violation.to_string());
            let is_hang = violation.0.contains("a call hangs");
            let fails = |case: Case| guarded(move || check(&case));
            let case = case.shrunk(|case| !is_hang && fails(case.clone()).map_err(|found| violation = found).is_err());
            panic!("{case}\n{violation}")
        }
        Err(error) => panic!("{error}"),
    }
}

#[test]
fn short_workloads_match_the_model() {
    assert_all_pass(1, 2000, 0..150);
}

#[test]
fn long_workloads_match_the_model() {
    assert_all_pass(2, 150, 0..1500);
}
