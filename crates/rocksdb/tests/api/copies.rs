//! Backups, copies made by hand, and repair.

use std::sync::{Arc, Mutex};

use ebbdb_rocksdb::ErrorKind::{Corruption, IOError, InvalidArgument, NotFound, NotSupported};
use ebbdb_rocksdb::backup::{BackupEngine, BackupEngineOptions, RestoreOptions};
use ebbdb_rocksdb::checkpoint::Checkpoint;
use ebbdb_rocksdb::{DB, Env, InfoLogger, LogLevel, Options};

use crate::support::*;

fn backups(dir: &std::path::Path) -> Result<BackupEngine, ebbdb_rocksdb::Error> {
    BackupEngine::open(&BackupEngineOptions::new(dir.join("backups"))?, &Env::new()?)
}

#[test]
fn backups_restore_without_the_comparator_and_are_purged_from_the_oldest() {
    let (dir, path) = scratch();
    let reversed = creating(|options| options.set_comparator("reversed", Box::new(|left, right| right.cmp(left))));
    let odd_name = "\"quoted\\\u{1f}\n\u{1f980}";
    let open = || {
        DB::open_cf_with_opts(&reversed, &path, [("default", reversed.clone()), (odd_name, Options::default())])
            .unwrap()
    };
    let (db, mut engine, keeping) = (open(), backups(dir.path()).unwrap(), &mut RestoreOptions::default());
    let identity = db.get_db_identity().unwrap();
    for key in ["a", "b", "c"] {
        db.put(key, "").unwrap();
        engine.create_new_backup(&db).unwrap();
    }
    engine.purge_old_backups(2).unwrap();
    assert_eq!(engine.get_backup_info().iter().map(|backup| backup.backup_id).collect::<Vec<_>>(), [2, 3]);
    assert_fails(engine.restore_from_backup(&path, &path, &RestoreOptions::default(), 2), IOError, "LOCK");
    drop(db);

    assert_fails(engine.restore_from_backup(&path, &path, &RestoreOptions::default(), 1), NotFound, "1");
    keeping.set_keep_log_files(true);
    assert_fails(engine.restore_from_backup(&path, &path, keeping, 2), NotSupported, "set_keep_log_files");
    DB::destroy(&reversed, &path).unwrap();
    engine.restore_from_backup(&path, &path, keeping, 2).unwrap();
    let db = open();
    assert_eq!((contents(&db).as_str(), db.get_db_identity().unwrap()), ("b= a=", identity));
    engine.purge_old_backups(0).unwrap();
    assert!(engine.get_backup_info().is_empty());
}

#[test]
fn rocksdbs_own_backups_are_not_taken_for_none() {
    let (dir, _) = scratch();
    std::fs::create_dir_all(dir.path().join("backups/meta")).unwrap();
    std::fs::write(dir.path().join("backups/meta/1"), "").unwrap();
    assert_fails(backups(dir.path()), NotSupported, "RocksDB's");
}

#[test]
fn with_deletions_disabled_an_old_manifest_still_has_all_its_files() {
    let (dir, path) = scratch();
    let (db, copy) = (DB::open_default(&path).unwrap(), dir.path().join("copy"));
    db.put("flushed", "").unwrap();
    db.flush().unwrap();
    db.put("logged", "").unwrap();
    (0..2).for_each(|_| db.disable_file_deletions().unwrap());
    let manifest = std::fs::read(path.join("MANIFEST")).unwrap();
    db.enable_file_deletions().unwrap();
    db.compact_range(ALL, ALL);
    copy_files(&path, &copy);
    std::fs::write(copy.join("MANIFEST"), manifest).unwrap();
    assert_eq!(contents(&DB::open_default(copy).unwrap()), "flushed= logged=");

    db.enable_file_deletions().unwrap();
    assert_eq!((files_ending(&path, ".sst").len(), files_ending(&path, ".wal").len()), (1, 0));
}

#[test]
fn a_repair_works_in_place_and_keeps_the_old_files_if_it_had_to_guess() {
    let (dir, path) = scratch();
    let lines = Arc::new(Mutex::new(String::new()));
    let log = lines.clone();
    let logger = InfoLogger::new_callback_logger(LogLevel::Warn, move |_, line| log.lock().unwrap().push_str(line));
    let options = creating(|options| options.set_info_logger(logger));
    let db = DB::open(&options, &path).unwrap();
    db.put("a", "1").unwrap();
    assert_fails(DB::repair(&options, &path), IOError, "LOCK");
    drop(db);
    DB::repair(&options, &path).unwrap();
    assert!(lines.lock().unwrap().is_empty() && files_ending(&path, "").iter().all(|path| path.is_file()));

    let damaged = [0xab; 200];
    std::fs::write(path.join("MANIFEST"), damaged).unwrap();
    assert_fails(DB::open(&options, &path), Corruption, "MANIFEST");
    DB::repair(&options, &path).unwrap();
    assert_eq!(contents(&DB::open(&options, &path).unwrap()), "a=1");
    assert_eq!(std::fs::read(files_ending(&path.join("lost"), "")[0].join("MANIFEST")).unwrap(), damaged);
    assert!(lines.lock().unwrap().contains("the old files are in"));
    assert_eq!(files_ending(dir.path(), ""), [path]);
}

#[cfg(unix)]
#[test]
fn a_repair_writes_nothing_in_the_parent_directory() {
    let (dir, path) = scratch();
    DB::open_default(&path).unwrap().put("a", "1").unwrap();
    // Permissions do not hold for root, so the parent's time shows whether it was written.
    let parent = std::fs::File::open(dir.path()).unwrap();
    parent.set_modified(std::time::UNIX_EPOCH).unwrap();
    DB::repair(&Options::default(), &path).unwrap();
    assert_eq!(parent.metadata().unwrap().modified().unwrap(), std::time::UNIX_EPOCH);
    assert_eq!(contents(&DB::open_default(&path).unwrap()), "a=1");
}

#[test]
fn a_checkpoint_that_fails_leaves_nothing_and_can_be_taken_again() {
    let (dir, path) = scratch();
    let (db, copy, aside) = (DB::open_default(&path).unwrap(), dir.path().join("copy"), dir.path().join("aside"));
    db.put("a", "1").and_then(|()| db.flush()).unwrap();
    let (checkpoint, table) = (Checkpoint::new(&db).unwrap(), &files_ending(&path, ".sst")[0]);
    std::fs::rename(table, &aside).unwrap();
    assert!(checkpoint.create_checkpoint(&copy).is_err() && !copy.exists());

    std::fs::rename(&aside, table).unwrap();
    checkpoint.create_checkpoint(&copy).unwrap();
    assert_fails(checkpoint.create_checkpoint(&copy), InvalidArgument, "Directory exists");
    assert_eq!(contents(&DB::open_default(&copy).unwrap()), "a=1");

    // A process that was killed could not clean up.
    let killed = dir.path().join("killed");
    std::fs::create_dir(&killed).and_then(|()| std::fs::write(killed.join("RESTORING"), "")).unwrap();
    checkpoint.create_checkpoint(&killed).unwrap();
    assert_eq!(contents(&DB::open_default(&killed).unwrap()), "a=1");
}
