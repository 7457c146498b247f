//! The program's own code: comparators, merge operators and filters.

use std::cmp::Ordering;
use std::ffi::CStr;
use std::sync::{Arc, Mutex};

use ebbdb_rocksdb::ErrorKind::{Corruption, InvalidArgument, NotSupported};
use ebbdb_rocksdb::compaction_filter::CompactionFilter;
use ebbdb_rocksdb::compaction_filter_factory::{CompactionFilterContext, CompactionFilterFactory};
use ebbdb_rocksdb::{CompactionDecision, DB, DBWithThreadMode, IteratorMode, MergeOperands, MultiThreaded, Options};

use crate::support::*;

fn ordered(is_reversed: bool) -> Options {
    let compare = move |left: &[u8], right: &[u8]| if is_reversed { right.cmp(left) } else { left.cmp(right) };
    creating(|options| options.set_comparator("one name", Box::new(compare)))
}

#[test]
fn each_family_keeps_its_own_comparator_even_under_one_name() {
    let (_dir, path) = scratch();
    type Shared = DBWithThreadMode<MultiThreaded>;
    let listings = |db: &Shared| {
        ["up", "down"].map(|name| listing(db.iterator_cf(&db.cf_handle(name).unwrap(), IteratorMode::Start)))
    };
    let db = Shared::open_cf_with_opts(&creating(|_| {}), &path, [("up", ordered(false))]).unwrap();
    db.create_cf("down", &ordered(true)).unwrap();
    for (name, key) in [("up", "a"), ("up", "b"), ("down", "a"), ("down", "b")] {
        db.put_cf(&db.cf_handle(name).unwrap(), key, "").unwrap();
    }
    assert_eq!(listings(&db), ["a= b=", "b= a="]);
    assert_fails(db.delete_range_cf(&db.cf_handle("down").unwrap(), "a", "b"), InvalidArgument, "end key comes before");
    drop(db);

    assert_eq!(DB::list_cf(&Options::default(), &path).unwrap(), ["default", "up", "down"]);
    assert_fails(DB::open_cf(&Options::default(), &path, ["up", "down"]), InvalidArgument, "comparator one name");
    let db = Shared::open_cf_with_opts(&Options::default(), &path, [("up", ordered(false)), ("down", ordered(true))]);
    assert_eq!(listings(&db.unwrap()), ["a= b=", "b= a="]);
}

#[test]
fn an_operator_may_be_left_out_or_renamed_and_no_operand_is_lost() {
    let (_dir, path) = scratch();
    let named = |name| creating(|options| options.set_merge_operator_associative(name, append));
    let db = DB::open(&named(""), &path).unwrap();
    let _keeps_it_an_operand = db.snapshot();
    db.put("a", "0").unwrap();
    let _between = db.snapshot();
    db.merge("a", "1").unwrap();
    db.flush().unwrap();
    drop((_keeps_it_an_operand, _between));
    let crashed = path.with_extension("crashed");
    db.merge("a", "2").unwrap();
    db.wait_for_compact(&Default::default()).unwrap();
    copy_files(&path, &crashed);

    let without = DB::open_default(&crashed).unwrap();
    assert_fails(without.get("a"), NotSupported, "merge operator");
    assert_fails(without.merge("a", "x"), NotSupported, "merge_operator");
    without.compact_range(ALL, ALL);
    drop(without);
    assert_eq!(contents(&DB::open_for_read_only(&named("other"), &crashed, false).unwrap()), "a=012");
    let renamed = DB::open(&named("renamed"), &crashed).unwrap();
    renamed.merge("a", "3").unwrap();
    assert_eq!(contents(&renamed), "a=0123");
}

#[test]
fn a_failing_operator_fails_only_its_own_key() {
    let (_dir, path) = scratch();
    let picky = |key: &[u8], value: Option<&[u8]>, operands: &MergeOperands| {
        append(key, value, operands).filter(|_| key != b"bad")
    };
    let db = DB::open(&creating(|options| options.set_merge_operator_associative("picky", picky)), path).unwrap();
    ["a", "bad", "c"].iter().for_each(|key| db.merge(key, "1").unwrap());
    db.compact_range(ALL, ALL);

    let [a, bad, c] = db.multi_get(["a", "bad", "c"]).try_into().unwrap();
    assert_eq!([a, c], [Ok(Some(b"1".to_vec())), Ok(Some(b"1".to_vec()))]);
    assert_fails(bad, Corruption, "Merge operator failed");
    let entries: Vec<_> =
        db.iterator(IteratorMode::Start).map(|entry| entry.map(drop).map_err(|error| error.kind())).collect();
    assert_eq!(entries, [Ok(()), Err(Corruption)]);
}

/// Keeps the first two values of each compaction.
struct FirstTwo(usize);
struct Factory(Arc<Mutex<Vec<(bool, bool)>>>);

impl CompactionFilter for FirstTwo {
    fn filter(&mut self, _: u32, _: &[u8], _: &[u8]) -> CompactionDecision {
        self.0 += 1;
        if self.0 <= 2 { CompactionDecision::Change(b"kept") } else { CompactionDecision::Remove }
    }

    fn name(&self) -> &CStr {
        c"first two"
    }
}

impl CompactionFilterFactory for Factory {
    type Filter = FirstTwo;

    fn create(&mut self, context: CompactionFilterContext) -> FirstTwo {
        self.0.lock().unwrap().push((context.is_manual_compaction, context.is_full_compaction));
        FirstTwo(0)
    }

    fn name(&self) -> &CStr {
        c"factory"
    }
}

#[test]
fn with_automatic_compactions_disabled_only_the_program_runs_its_filter() {
    let (_dir, path) = scratch();
    let made = Arc::new(Mutex::new(Vec::new()));
    let mut options = creating(|options| options.set_compaction_filter_factory(Factory(made.clone())));
    options.set_disable_auto_compactions(true);
    let db = DB::open(&options, path).unwrap();
    for key in 0..6u8 {
        db.put([b'a' + key], "").unwrap();
        db.flush().unwrap();
    }
    db.wait_for_compact(&Default::default()).unwrap();
    assert_eq!(db.live_files().unwrap().len(), 6);
    db.compact_range(ALL, ALL);
    assert_eq!((contents(&db).as_str(), &made.lock().unwrap()[..]), ("a=kept b=kept", &[(true, true)][..]));
}

#[test]
fn a_comparator_with_the_name_of_one_of_rocksdbs_is_still_called() {
    let named = |name, compare: fn(&[u8], &[u8]) -> Ordering| {
        creating(|options| options.set_comparator(name, Box::new(compare)))
    };
    let (forward, backward) =
        (|left: &[u8], right: &[u8]| left.cmp(right), |left: &[u8], right: &[u8]| right.cmp(left));
    let (bytewise, reverse, plain) =
        ("leveldb.BytewiseComparator", "rocksdb.ReverseBytewiseComparator", creating(|_| {}));
    for (first, second, expected) in [
        (named(bytewise, backward), named(bytewise, backward), Some("c= b= a=")),
        (named(reverse, forward), named(reverse, forward), Some("a= b= c=")),
        (named(bytewise, forward), plain.clone(), Some("a= b= c=")),
        (plain.clone(), named(bytewise, forward), Some("a= b= c=")),
        (named(bytewise, backward), plain.clone(), None),
        (plain.clone(), named(bytewise, backward), None),
    ] {
        let (_dir, path) = scratch();
        let db = DB::open(&first, &path).unwrap();
        ["a", "c"].iter().for_each(|key| db.put(key, "").unwrap());
        drop(db);
        match (DB::open(&second, &path), expected) {
            (Ok(db), Some(expected)) => assert_eq!(db.put("b", "").map(|()| contents(&db)).unwrap(), expected),
            (opened, _) => assert_fails(opened, InvalidArgument, "its keys are stored in another order"),
        }
    }
}

#[test]
fn a_secondary_merges_once_its_primary_has_begun_to() {
    let (dir, path) = scratch();
    drop(DB::open_default(&path).unwrap());
    let merging = |name| creating(|options| options.set_merge_operator_associative(name, append));
    let secondary = DB::open_as_secondary(&merging("own"), &path, &dir.path().join("secondary")).unwrap();
    secondary.try_catch_up_with_primary().unwrap();
    let primary = DB::open(&merging("append"), &path).unwrap();
    ["1", "2"].iter().for_each(|operand| primary.merge("a", operand).unwrap());
    secondary.try_catch_up_with_primary().unwrap();
    assert_eq!(contents(&secondary), "a=12");
}
