//! What iterators do beyond the engine's cursors.

use ebbdb_rocksdb::ErrorKind::NotSupported;
use ebbdb_rocksdb::{
    DB, Direction, IteratorMode, OptimisticTransactionDB, PrefixRange, ReadOptions, ReadTier, SingleThreaded,
    SliceTransform,
};

use crate::support::*;

#[test]
fn a_prefix_is_kept_to_in_both_directions_and_only_where_the_key_has_one() {
    let (_dir, path) = scratch();
    let db = DB::open(&creating(|options| options.set_prefix_extractor(SliceTransform::create_fixed_prefix(2))), path)
        .unwrap();
    [&b"a"[..], b"aa1", b"aa2", b"a\xff", b"a\xff\xff", b"b"].iter().for_each(|key| db.put(key, "").unwrap());
    assert_eq!(listing(db.prefix_iterator("aa2")), "aa2=");
    assert_eq!(listing(db.prefix_iterator("ab")), "");
    assert_eq!(db.prefix_iterator("a").count(), 6);

    let mut options = ReadOptions::default();
    options.set_prefix_same_as_start(true);
    assert_eq!(listing(db.iterator_opt(IteratorMode::From(b"aa9", Direction::Reverse), options)), "aa2= aa1=");
    let mut options = ReadOptions::default();
    options.set_iterate_range(PrefixRange(b"a\xff"));
    assert_eq!(listing(db.iterator_opt(IteratorMode::End, options)), r"a\xff\xff= a\xff=");
}

#[test]
fn a_tailing_iterator_goes_on_from_a_key_that_is_deleted_under_it() {
    let (_dir, path) = scratch();
    let db = DB::open_default(path).unwrap();
    let mut options = ReadOptions::default();
    options.set_tailing(true);
    let mut tail = db.raw_iterator_opt(options);
    db.put([0], "").unwrap();
    tail.seek_to_first();
    for key in 0..4 {
        assert_eq!(tail.key(), Some(&[key][..]));
        db.put([key + 1], "").unwrap();
        if key != 2 {
            db.delete([key]).unwrap();
        }
        tail.next();
    }
    tail.next();
    assert_eq!((tail.valid(), tail.status()), (false, Ok(())));
}

#[test]
fn a_read_that_cannot_be_honoured_fails_and_is_not_empty() {
    let (_dir, path) = scratch();
    let db = DB::open_default(path).unwrap();
    let persisted = || {
        let mut options = ReadOptions::default();
        options.set_read_tier(ReadTier::Persisted);
        options
    };
    assert_fails(db.get_opt("a", &persisted()), NotSupported, "set_read_tier");
    assert_fails(db.multi_get_opt(["a"], &persisted()).remove(0), NotSupported, "set_read_tier");
    assert_fails(db.raw_iterator_opt(persisted()).status(), NotSupported, "set_read_tier");
    let mut iterator = db.iterator_opt(IteratorMode::Start, persisted());
    assert_fails(iterator.next().unwrap(), NotSupported, "set_read_tier");
    assert!(iterator.next().is_none());
}

#[test]
fn range_deletions_cannot_be_ignored() {
    let (_dir, path) = scratch();
    let (db, mut options) = (DB::open_default(path).unwrap(), ReadOptions::default());
    #[allow(deprecated)]
    options.set_ignore_range_deletions(true);
    assert_fails(db.get_opt("a", &options), NotSupported, "set_ignore_range_deletions");
    assert_fails(db.raw_iterator_opt(options).status(), NotSupported, "set_ignore_range_deletions");
}

#[test]
fn keeping_to_a_prefix_reads_none_of_the_deleted_keys_beside_it() {
    let (_dir, path) = scratch();
    let options = creating(|options| {
        options.set_prefix_extractor(SliceTransform::create_fixed_prefix(1));
        options.set_disable_auto_compactions(true);
    });
    let open = || OptimisticTransactionDB::<SingleThreaded>::open(&options, &path).unwrap();
    let (db, dead) = (open(), || (0..30_000u32).map(|number| format!("b{:x}", number.wrapping_mul(0x9e37_79b9))));
    dead().chain(["a1", "a2", "c1", "c2"].map(String::from)).for_each(|key| db.put(key, "").unwrap());
    db.flush().unwrap();
    dead().for_each(|key| db.delete(key).unwrap());
    drop(db);
    // A walk over the deleted keys would come to this damage.
    for table in files_ending(&path, ".sst") {
        let mut bytes = std::fs::read(&table).unwrap();
        let third = bytes.len() / 3;
        bytes[third] ^= 1;
        std::fs::write(table, bytes).unwrap();
    }

    let db = open();
    assert!(db.iterator(IteratorMode::Start).any(|entry| entry.is_err()));
    let (transaction, snapshot) = (db.transaction(), db.snapshot());
    transaction.put("a3", "").unwrap();
    assert_eq!(listing(db.prefix_iterator("a")), "a1= a2=");
    assert_eq!(listing(transaction.prefix_iterator("a")), "a1= a2= a3=");
    for is_tailing in [false, true] {
        let options = || {
            let mut options = ReadOptions::default();
            options.set_prefix_same_as_start(true);
            options.set_tailing(is_tailing);
            options
        };
        let writing = |_: &_| db.put("d", "").unwrap();
        assert_eq!(listing(db.iterator_opt(IteratorMode::Start, options()).inspect(writing)), "a1= a2=");
        let mut iterator = snapshot.iterator_opt(IteratorMode::From(b"c9", Direction::Reverse), options());
        assert_eq!(listing(iterator.by_ref()), "c2= c1=");
        iterator.set_mode(IteratorMode::Start);
        assert_eq!(listing(iterator), "a1= a2=");
    }
}
