//! `import` and `export`.

use std::fs;
use std::path::Path;

use crate::{Sandbox, assert_has, numbered_lines};

/// With a copy of one of the directories that RocksDB wrote, as "rocks".
fn sandbox_with(fixture: &str) -> Sandbox {
    let (sandbox, fixtures) =
        (Sandbox::new(), Path::new(env!("CARGO_MANIFEST_DIR")).join("../rocksdb-files/tests/fixtures"));
    ebbdb_testkit::copy_dir(&fixtures.join(fixture).join("db"), &sandbox.path("rocks")).unwrap();
    sandbox
}

#[test]
fn an_import_in_reverse_order_is_read_checked_and_exported() {
    let sandbox = sandbox_with("11.8-v5-zstd-raw");
    assert_has(&sandbox.ok("import rocks db"), "imported 137 entries\n");
    let keys: Vec<_> = sandbox.ok("scan db").lines().map(|line| line.split('\t').next().unwrap().to_owned()).collect();
    assert!(keys.len() > 10 && keys.iter().rev().is_sorted());
    sandbox.ok("verify db");
    let some = sandbox.ok(&format!("scan db --keys-only --from {} --to {} --prefix k", keys[2], keys[5]));
    assert_eq!(Vec::from_iter(some.lines()), keys[2..5]);
    sandbox.run("import rocks db").expect(2, "nothing was imported: db: the directory is not empty");

    assert_has(&sandbox.ok("export db out"), "in 002-000001.sst\nexported 137 entries\n");
    let index: serde_json::Value = serde_json::from_slice(&fs::read(sandbox.path("out/export.json")).unwrap()).unwrap();
    assert_eq!(index["families"][0]["comparator"], "rocksdb.ReverseBytewiseComparator");
    assert_eq!(index["families"][1]["name"], "odd: #\"name\" é/..");
    sandbox.run("export db out").expect(2, "not empty");
    sandbox.run("export db other --family absent").expect(2, "absent");

    sandbox.feed("load db -", numbered_lines(0..3)).ok();
    assert_eq!(sandbox.ok("scan db --keys-only --prefix k0000000"), "k00000002\nk00000001\nk00000000\n");
}

#[test]
fn ttls_go_in_and_out_on_request_and_are_otherwise_noted() {
    let sandbox = sandbox_with("ttl");
    sandbox.run("import rocks raw").expect(0, "still ends in its four bytes");
    assert_has(&sandbox.ok("import rocks db --ttl default=20000d"), "3 entries with a TTL of 20000d");
    assert_eq!(sandbox.ok("scan db"), "flushed\t1\nlist\ta,b,c\nlogged\t\n");
    sandbox.run("export db bare").expect(0, "3 entries of \"default\" will not expire in RocksDB; see --ttl-suffix");
    sandbox.ok("export db out --ttl-suffix --compression lz4");
}

#[test]
fn an_operator_can_be_named() {
    let sandbox = sandbox_with("ttl");
    sandbox.ok("import rocks db --ttl none --merge-operator default=stringappend:=;");
    assert_eq!(sandbox.ok("get db list"), "a,b=;c\n");
    sandbox.run("import rocks other --merge-operator mine").expect(2, "the operators are");
}

#[test]
fn failures_name_their_cause_and_leave_no_database() {
    sandbox_with("own-code").run("import rocks db").expect(2, "needs the comparator \"caseless\"");
    let sandbox = sandbox_with("7.8-bzip2");
    sandbox.run("import rocks absent/../rocks/db").expect(2, "outside");
    let mut table = fs::read(sandbox.path("rocks/000013.sst")).unwrap();
    table[100] ^= 1;
    fs::write(sandbox.path("rocks/000013.sst"), table).unwrap();
    sandbox.run("import rocks db").expect(3, "000013.sst at offset 0: a block's checksum differs");
    sandbox.run("scan db").expect(2, "there is no database here");
}
