//! Opening: what is refused, and what may change between opens.

use std::sync::Arc;
use std::time::Duration;

use ebbdb::FamilyOptions;
use ebbdb::env::Clock;
use ebbdb_rocksdb::ErrorKind::{Corruption, IOError, InvalidArgument, NotSupported};
use ebbdb_rocksdb::{
    Cache, DB, DBCompactionStyle, DBRecoveryMode, Env, FifoCompactOptions, Options, SliceTransform, TransactionDB,
    TransactionDBOptions,
};

use crate::support::*;

const HOUR: Duration = Duration::from_secs(3600);

fn stored(path: &std::path::Path) -> ebbdb::FamilyStats {
    ebbdb::Db::builder().open_read_only(path).unwrap().existing_family("default").unwrap().stats().unwrap()
}

#[test]
fn what_cannot_be_honoured_is_refused_by_name_before_any_file_is_made() {
    let (dir, path) = scratch();
    let elsewhere = creating(|options| options.set_wal_dir(dir.path().join("logs")));
    assert_fails(DB::open(&elsewhere, &path), NotSupported, "set_wal_dir");
    let merging = creating(|options| options.set_merge_operator_associative("append", append));
    assert_fails(DB::open_with_ttl(&merging, &path, HOUR), NotSupported, "set_merge_operator");
    let mut limited = TransactionDBOptions::new();
    limited.set_max_num_locks(10);
    assert_fails(<TransactionDB>::open(&merging, &limited, &path), NotSupported, "set_max_num_locks");
    for text in ["compaction_filter=RemoveEmptyValueCompactionFilter", "comparator=mine", "prefix_extractor=mine"] {
        assert_fails(Options::default().get_options_from_string(text), NotSupported, text);
    }
    assert!(!path.exists());
    DB::open(&creating(|options| options.set_wal_dir(path.join("logs"))), &path).unwrap();
}

#[test]
fn a_second_writer_is_told_who_has_the_lock() {
    let (_dir, path) = scratch();
    let db = DB::open_default(&path).unwrap();
    assert_fails(DB::open_default(&path), IOError, "lock hold by current process");
    drop(db);
    let _other = ebbdb::Db::builder().open(&path).unwrap();
    assert_fails(DB::open_default(&path), IOError, "/LOCK: Resource temporarily unavailable");
}

#[test]
fn files_without_a_current_are_not_taken_for_an_empty_directory() {
    let (_dir, path) = scratch();
    std::fs::create_dir(&path).unwrap();
    std::fs::write(path.join("000004.sst"), "RocksDB's").unwrap();
    assert_fails(DB::open_default(&path), Corruption, "000004.sst");
    assert_eq!(files_ending(&path, "").len(), 1);
}

#[test]
fn writes_go_on_after_the_directory_is_removed() {
    let (dir, path) = scratch();
    let db = DB::open_default(path).unwrap();
    drop(dir);
    db.put("a", "1").unwrap();
    assert_eq!(contents(&db), "a=1");
}

#[test]
fn each_open_sets_the_ttl_and_the_style_anew() {
    let (_dir, path) = scratch();
    let ttl_after = |ttl| {
        DB::open_with_ttl(&creating(|_| {}), &path, ttl).unwrap().put("a", "1").unwrap();
        stored(&path).ttl
    };
    assert_eq!(ttl_after(HOUR), Some(HOUR));
    assert_eq!(stored(&path).style, ebbdb::Style::Universal);
    assert_eq!(ttl_after(Duration::from_millis(999)), None);
    assert_eq!(ttl_after(Duration::MAX), None);
    assert_eq!(ttl_after(2 * HOUR), Some(2 * HOUR));

    drop(DB::open(&creating(|options| options.set_compaction_style(DBCompactionStyle::Fifo)), &path).unwrap());
    let fifo = ebbdb::Style::Fifo { max_bytes: Some(1 << 30), max_age: Some(30 * 24 * HOUR) };
    assert_eq!((stored(&path).ttl, stored(&path).style), (None, fifo));
    assert_eq!(contents(&DB::open_default(&path).unwrap()), "a=1");
    assert_eq!(stored(&path).style, ebbdb::Style::Leveled);
}

#[test]
fn what_has_aged_while_closed_is_kept_if_the_next_open_keeps_longer() {
    struct Earlier(Arc<dyn Clock>);
    impl Clock for Earlier {
        fn wall(&self) -> Duration {
            self.0.wall() - 5 * HOUR
        }
        fn monotonic(&self) -> Duration {
            self.0.monotonic()
        }
        fn sleep(&self, duration: Duration) {
            self.0.sleep(duration);
        }
    }
    let written_earlier = |options: &FamilyOptions| {
        let ((dir, path), env) = (scratch(), ebbdb::env::Env::default());
        let env = ebbdb::env::Env { clock: Arc::new(Earlier(env.clock.clone())), ..env };
        let db = ebbdb::Db::builder().env(env).open_or_create(&path).unwrap();
        db.family("default", options.clone()).unwrap().put("a", "1").unwrap();
        (dir, path)
    };
    let expiring = FamilyOptions::default().ttl(HOUR);
    for (hours, expected) in [(1, ""), (4, ""), (6, "a=1"), (0, "a=1")] {
        let (_dir, path) = written_earlier(&expiring);
        assert_eq!(contents(&DB::open_with_ttl(&Options::default(), path, hours * HOUR).unwrap()), expected);
    }
    let (_dir, path) =
        written_earlier(&FamilyOptions::default().style(ebbdb::Style::Fifo { max_bytes: None, max_age: Some(HOUR) }));
    let db = DB::open_default(path).unwrap();
    db.wait_for_compact(&Default::default()).unwrap();
    assert_eq!(contents(&db), "a=1");
}

#[test]
fn load_latest_brings_back_what_decides_answers() {
    let (_dir, path) = scratch();
    let family = creating(|options| {
        let mut fifo = FifoCompactOptions::default();
        fifo.set_max_table_files_size(5 << 20);
        options.set_compaction_style(DBCompactionStyle::Fifo);
        options.set_fifo_compaction_options(&fifo);
        options.set_prefix_extractor(SliceTransform::create_fixed_prefix(1));
    });
    let db = DB::open_cf_with_opts(&creating(|_| {}), &path, [("default", family)]).unwrap();
    db.set_options(&[("ttl", "3600")]).unwrap();
    ["a1", "a2", "b1"].iter().for_each(|key| db.put(key, "").unwrap());
    drop(db);

    let (options, families) = Options::load_latest(&path, Env::new().unwrap(), false, Cache::new_lru_cache(1)).unwrap();
    let db = DB::open_cf_descriptors(&options, &path, families).unwrap();
    assert_eq!(listing(db.prefix_iterator("a")), "a1= a2=");
    assert_eq!(stored(&path).style, ebbdb::Style::Fifo { max_bytes: Some(5 << 20), max_age: Some(HOUR) });
}

#[test]
fn damaged_stored_options_cost_no_data() {
    let (_dir, path) = scratch();
    DB::open_default(&path).unwrap().put("a", "1").unwrap();
    std::fs::write(path.join("DROP-IN.json"), "{").unwrap();
    let load = || Options::load_latest(&path, Env::new().unwrap(), false, Cache::new_lru_cache(1));
    assert_fails(load(), Corruption, "DROP-IN.json");
    assert_eq!(contents(&DB::open_default(&path).unwrap()), "a=1");
    assert!(load().is_ok());
}

#[test]
fn option_strings_are_checked() {
    let parse = |text| Options::default().get_options_from_string(text);
    let nested =
        "compaction_options_universal={size_ratio=2;stop_style={a=b}}; use_fsync = true ;write_buffer_size=1M;";
    assert!(parse(nested).unwrap().get_use_fsync());
    for text in ["use_fsinc=true", "use_fsync=yes", "num_levels=many", "ttl=-1", "ttl=99999999999T", "a={", "}", "ttl"]
    {
        assert_fails(parse(text), InvalidArgument, "");
    }
}

#[test]
fn logs_are_refused_on_request() {
    let (dir, path) = scratch();
    let (db, crashed) = (DB::open_default(&path).unwrap(), dir.path().join("crashed"));
    assert!(DB::open_for_read_only(&Options::default(), &path, true).is_ok());
    ["a", "b"].iter().for_each(|key| db.put(key, "1").unwrap());
    assert_fails(DB::open_for_read_only(&Options::default(), &path, true), Corruption, "WAL file already exists");

    copy_files(&path, &crashed);
    let log = std::fs::File::options().write(true).open(&files_ending(&crashed, ".wal")[0]).unwrap();
    log.set_len(log.metadata().unwrap().len() - 1).unwrap();
    let strict = creating(|options| options.set_wal_recovery_mode(DBRecoveryMode::AbsoluteConsistency));
    for _ in 0..2 {
        assert_fails(DB::open(&strict, &crashed), Corruption, "truncated record");
    }
    assert_eq!(contents(&DB::open_default(&crashed).unwrap()), "a=1");
}

#[test]
fn an_environment_in_memory_keeps_databases_off_the_disk() {
    let (_dir, path) = scratch();
    let options = creating(|options| options.set_env(&Env::mem_env().unwrap()));
    let db = DB::open(&options, &path).unwrap();
    db.put("a", "1").unwrap();
    assert_fails(DB::open(&options, &path), IOError, "LOCK");
    drop(db);
    assert_eq!(contents(&DB::open(&options, &path).unwrap()), "a=1");
    DB::destroy(&options, &path).unwrap();
    assert_eq!(contents(&DB::open(&options, &path).unwrap()), "");
    assert!(!path.exists());
}

#[test]
fn destroying_leaves_only_what_is_not_the_databases() {
    let (_dir, path) = scratch();
    DB::open_default(&path).unwrap().put("a", "1").unwrap();
    std::fs::write(path.join("notes"), "").unwrap();
    DB::destroy(&Options::default(), &path).unwrap();
    assert_eq!(files_ending(&path, ""), [path.join("notes")]);
    std::fs::remove_file(path.join("notes")).unwrap();
    drop(DB::open_default(&path).unwrap());
    DB::destroy(&Options::default(), &path).unwrap();
    assert!(!path.exists());
}

/// A mapped log ends in the room that it has taken, and a kill may leave half a commit there.
#[test]
fn a_log_whose_torn_end_would_be_refused_is_not_mapped() {
    let (_dir, path) = scratch();
    let strict = creating(|options| options.set_wal_recovery_mode(DBRecoveryMode::AbsoluteConsistency));
    let db = DB::open(&strict, &path).unwrap();
    (0..1000u32).for_each(|number| db.put(number.to_be_bytes(), [7; 500]).unwrap());
    assert_eq!(std::fs::read(path.join("000001.wal")).unwrap().last(), Some(&7));
}

#[test]
fn fifo_with_blob_files_is_refused_however_it_is_asked_for() {
    let (_dir, path) = scratch();
    let fifo = creating(|options| options.set_compaction_style(DBCompactionStyle::Fifo));
    let mut with_blobs = fifo.clone();
    with_blobs.set_enable_blob_files(true);
    let from_text = fifo.clone().get_options_from_string("enable_blob_files=true").unwrap();
    [&with_blobs, &from_text].iter().for_each(|options| assert_fails(DB::open(options, &path), NotSupported, "blob"));
    let mut db = DB::open(&fifo, &path).unwrap();
    assert_fails(db.set_options(&[("enable_blob_files", "true")]), NotSupported, "blob");
    assert_fails(db.create_cf("other", &with_blobs), NotSupported, "blob");
}
