//! Workloads that once failed, cut down.

use bytes::Bytes;
use ebbdb_testkit::workload::{Case, Life, Op, Options, Value, Write};
use ebbdb_testkit::{check, guarded};

fn put(key: &'static str, len: usize) -> Op {
    Op::Write(0, Write::Put(Bytes::from(key), Value(len, 1), Life::Usual), None)
}

fn set_ttl(millis: u64) -> Op {
    Op::Configure(0, Options { ttl: Some(Some(millis)), ..Options::default() })
}

#[track_caller]
fn assert_passes(ops: impl Into<Vec<Op>>) {
    let case = Case { ops: ops.into(), ..Case::from_bytes(&[]) };
    guarded(move || check(&case)).unwrap();
}

#[test]
fn a_compaction_does_not_show_a_snapshot_the_time_of_a_later_ttl() {
    let everything = (std::ops::Bound::Unbounded, std::ops::Bound::Unbounded);
    assert_passes([put("a", 1), Op::Snapshot(0), set_ttl(900), Op::Compact(0, everything)]);
}
