//! What earlier releases stored still opens. The fixtures are never changed; their README says what they hold.

use std::path::Path;

use ebbdb_rocksdb::ErrorKind::InvalidArgument;
use ebbdb_rocksdb::backup::{BackupEngine, BackupEngineOptions, RestoreOptions};
use ebbdb_rocksdb::{Cache, ColumnFamilyDescriptor, DB, Env, IteratorMode, Options};

use crate::support::*;
use crate::timestamps::{at, timestamped};

const IDENTITY: &str = "9fea4d42088646f5bdb308eb05cf99fb";

fn copy_fixture(name: &str, to: &Path) {
    copy_files(&Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/format-1").join(name), to);
}

/// Opens it with its stored options, and the one comparator that is the program's own.
fn open(path: &Path) -> DB {
    let (options, families) = Options::load_latest(path, Env::new().unwrap(), false, Cache::new_lru_cache(0)).unwrap();
    let with_code = |family: ColumnFamilyDescriptor| match family.name() {
        "versions" => ColumnFamilyDescriptor::new("versions", timestamped()),
        _ => family,
    };
    DB::open_cf_descriptors(&options, path, families.into_iter().map(with_code)).unwrap()
}

fn check(path: &Path, default: &str) {
    for _ in 0..2 {
        let db = open(path);
        let family = |name| db.cf_handle(name).unwrap();
        assert_eq!(db.get_db_identity().unwrap(), IDENTITY.as_bytes());
        assert_eq!(contents(&db), default);
        assert_eq!(listing(db.iterator_cf(&family("reversed"), IteratorMode::Start)), "c=3 b=2 a=1");
        assert_eq!(listing(db.prefix_iterator_cf(&family("lists"), "u/")), "u/1=a|b|c");
        let versions = |timestamp| listing(db.iterator_cf_opt(&family("versions"), at(timestamp), IteratorMode::Start));
        assert_eq!([2, 3, 4].map(versions), ["a=2 b=1", "a=3 b=1", "a=3"]);
        assert_fails(db.get_cf_opt(&family("versions"), "a", &at(1)), InvalidArgument, "full_history_ts_low");

        db.merge_cf(&family("lists"), "v/1", "later").unwrap();
        ["reversed", "lists", "versions"].map(family).iter().for_each(|family| db.compact_range_cf(family, ALL, ALL));
    }
    let db = open(path);
    assert_eq!(db.get_cf(&db.cf_handle("lists").unwrap(), "v/1").unwrap().unwrap(), b"x|later|later");
}

#[test]
fn a_database_of_format_1_opens_with_its_stored_options() {
    let (_dir, path) = scratch();
    copy_fixture("db", &path);
    check(&path, "flushed=1 logged=2");
}

#[test]
fn a_backup_of_format_1_restores() {
    let (dir, path) = scratch();
    copy_fixture("backups", &dir.path().join("backups"));
    let options = BackupEngineOptions::new(dir.path().join("backups")).unwrap();
    let mut engine = BackupEngine::open(&options, &Env::new().unwrap()).unwrap();
    engine.verify_backup(1).unwrap();
    engine.restore_from_latest_backup(&path, &path, &RestoreOptions::default()).unwrap();
    check(&path, "flushed=1");
}
