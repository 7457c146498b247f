//! Counts the process's threads, so it is the only test in its binary.
#![cfg(target_os = "linux")]
#![allow(clippy::disallowed_methods, reason = "the kernel lists threads as files")]

use ebbdb_rocksdb::DB;

#[test]
fn databases_with_default_options_share_their_threads() {
    let dir = tempfile::tempdir().unwrap();
    let open = |number: usize| {
        let db = DB::open_default(dir.path().join(number.to_string())).unwrap();
        db.put("key", "value").and_then(|()| db.flush()).map(|()| db).unwrap()
    };
    let threads = || std::fs::read_dir("/proc/self/task").unwrap().count();
    let _first: Vec<_> = (0..10).map(open).collect();
    let with_ten = threads();
    let _rest: Vec<_> = (10..60).map(open).collect();
    // A shared pool may start some of its threads only when they are first needed.
    assert!(threads() < with_ten + 10, "{with_ten} threads for 10 databases, and {} for 60", threads());
}
