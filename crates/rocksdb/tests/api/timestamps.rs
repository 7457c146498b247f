//! Families that keep versions by timestamp. Here a timestamp is one byte.

use ebbdb_rocksdb::ErrorKind::{InvalidArgument, NotSupported};
use ebbdb_rocksdb::{DB, IteratorMode, OptimisticTransactionDB, Options, ReadOptions, WriteBatch};

use crate::support::*;

fn own_part(key: &[u8], has_timestamp: bool) -> &[u8] {
    &key[..key.len() - usize::from(has_timestamp)]
}

pub fn timestamped() -> Options {
    creating(|options| {
        options.set_comparator_with_ts(
            "timestamped",
            1,
            Box::new(|left, right| {
                own_part(left, true).cmp(own_part(right, true)).then(right.last().cmp(&left.last()))
            }),
            Box::new(|left, right| left.cmp(right)),
            Box::new(|left, has_left, right, has_right| own_part(left, has_left).cmp(own_part(right, has_right))),
        );
    })
}

pub fn at(timestamp: u8) -> ReadOptions {
    let mut options = ReadOptions::default();
    options.set_timestamp([timestamp]);
    options
}

#[test]
fn history_below_the_floor_is_refused_and_then_removed() {
    let (_dir, path) = scratch();
    let open = || DB::open_cf_with_opts(&creating(|_| {}), &path, [("default", timestamped())]).unwrap();
    let db = open();
    for timestamp in 1..=5u8 {
        db.put_with_ts("a", [timestamp], timestamp.to_string()).unwrap();
    }
    db.put_with_ts("", [1], "empty").unwrap();
    db.put_with_ts("b", [1], "1").unwrap();
    db.delete_with_ts("b", [2]).unwrap();
    assert_eq!(listing(db.iterator_opt(IteratorMode::End, at(1))), "b=1 a=1 =empty");
    db.increase_full_history_ts_low(&db.cf_handle("default").unwrap(), [3]).unwrap();
    drop(db);

    let db = open();
    assert_fails(db.get_opt("a", &at(2)), InvalidArgument, "full_history_ts_low");
    assert_fails(db.increase_full_history_ts_low(&db.cf_handle("default").unwrap(), [2]), InvalidArgument, "decrease");
    db.compact_range(ALL, ALL);
    assert_eq!(listing(db.iterator_opt(IteratorMode::Start, at(3))), "=empty a=3");
    assert_eq!(listing(db.iterator_opt(IteratorMode::Start, at(9))), "=empty a=5");
    // The floor, the empty key, three versions of `a`, and the delete of `b`.
    assert_eq!(db.live_files().unwrap().iter().map(|file| file.num_entries).sum::<u64>(), 6);
}

#[test]
fn the_log_gives_back_what_was_written_and_nothing_goes_in_without_a_timestamp() {
    let (dir, path) = scratch();
    let db = DB::open_cf_with_opts(&creating(|_| {}), path, [("default", timestamped())]).unwrap();
    let (cf, mut batch) = (&db.cf_handle("default").unwrap(), WriteBatch::default());
    batch.put_cf_with_ts(cf, "a", [1], "1");
    batch.delete_cf_with_ts(cf, "a", [2]);
    let written = batch.data()[8..].to_vec();
    db.write(batch).unwrap();
    db.increase_full_history_ts_low(cf, [1]).unwrap();
    let logged: Vec<_> =
        db.get_updates_since(0).unwrap().map(|update| update.unwrap().1.data()[8..].to_vec()).collect();
    assert_eq!(logged, [written]);

    let mut plain = WriteBatch::default();
    plain.put("abc", "1");
    assert_fails(db.write(plain), InvalidArgument, "enables timestamp");
    assert_fails(db.put("abc", "1"), InvalidArgument, "enables timestamp");
    assert_fails(db.put_with_ts("a", [1, 2], "1"), InvalidArgument, "Timestamp sizes mismatch");
    let refused = <OptimisticTransactionDB>::open(&timestamped(), dir.path().join("other"));
    assert_fails(refused, NotSupported, "set_comparator_with_ts");
}
