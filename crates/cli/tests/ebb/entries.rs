//! `put`, `get`, `delete` and `scan`.

use ebbdb::{Db, FamilyOptions, Timestamp};

use crate::Sandbox;

#[test]
fn a_missing_key_differs_from_an_error() {
    let ebb = Sandbox::new();
    ebb.ok("put db fruit apple");
    assert_eq!(ebb.ok("get db fruit"), "apple\n");
    ebb.run("get db fruit --family other").expect(2, r#"there is no family "other"; the database has ["default"]"#);
    ebb.ok("delete db fruit");
    ebb.ok("delete db fruit");
    assert_eq!(ebb.run("get db fruit").expect(1, "no such key"), "");
}

#[test]
fn only_a_good_put_or_load_creates_a_database() {
    let ebb = Sandbox::new();
    for command in
        ["get db k", "delete db k", "scan db", "dump db", "stats db", "verify db", "compact db", "reclaim db"]
    {
        ebb.run(command).expect(2, "there is no database here");
    }
    ebb.run("put db --hex 0g 00").expect(2, "bad key: 'g' is not a hexadecimal digit");
    ebb.run("put db --hex 00 0x0x00").expect(2, "bad value: 'x' is not a hexadecimal digit");
    ebb.run("put db k v --ttl 0s").expect(2, "at least 1ms");
    ebb.run("put db k v --lifetime 60").expect(2, "unit");
    ebb.run("put db k v --family=").expect(2, "--family");
    ebb.run("put db k v --hexx").expect(2, "--hexx");
    assert!(!ebb.path("db").exists());
}

#[test]
fn keys_and_values_may_begin_with_a_dash_or_be_empty() {
    let ebb = Sandbox::new();
    ebb.ok("put db --family f -- -key -5");
    ebb.ok("put db --family f -- --hex --help");
    ebb.ok("put db --family f  ");
    assert_eq!(ebb.ok("get db --family f -- -key"), "-5\n");
    assert_eq!(ebb.ok("scan db --family f --to=-l"), "\t\n--hex\t--help\n-key\t-5\n");
}

#[test]
fn an_unknown_flag_is_never_taken_for_a_key_or_a_value() {
    let ebb = Sandbox::new();
    ebb.ok("put db k -5");
    for command in [
        "put db k --famly",
        "put db --famly v",
        "put db k -x",
        "get db --famly",
        "delete db --all",
        "scan db --prefix --revrse",
        "scan db --from --revrse",
        "checkpoint create db store --metadata --retian",
        "checkpoint restore store copy --to --replac",
    ] {
        ebb.run(command).expect(2, "unexpected argument");
    }
    assert_eq!(ebb.ok("scan db --from -1"), "k\t-5\n");
}

#[test]
fn keys_ranges_and_families_are_deleted() {
    let ebb = Sandbox::new();
    let reversed = r#"{"options":{"comparator":"rocksdb.ReverseBytewiseComparator"}}"#;
    let lines =
        ["a", "b", "b1", "b2", "c", "d", "e", "f"].map(|key| format!(r#"{{"key":"{key}","value":""}}"#)).join("\n");
    ebb.feed("load db -", &lines).ok();
    ebb.feed("load db - --family reversed", format!("{reversed}\n{lines}")).ok();
    for (deleted, family, left) in [
        ("--prefix b", "default", "acdef"),
        ("--from c --to e", "default", "aef"),
        ("a f", "default", "e"),
        ("--prefix b", "reversed", "fedca"),
        ("--to d", "reversed", "dca"),
    ] {
        ebb.ok(&format!("delete db {deleted} --family {family}"));
        assert_eq!(ebb.ok(&format!("scan db --keys-only --family {family}")).replace('\n', ""), left, "{deleted}");
    }
    ebb.run("delete db").expect(2, "required");
    ebb.run("delete db --prefix=").expect(2, "drop-family");
    ebb.run("delete db --from=").expect(2, "drop-family");
    ebb.run("delete db --from e --to a").expect(2, "holds no key");

    ebb.ok("drop-family db reversed");
    ebb.run("drop-family db reversed").expect(2, r#"there is no family "reversed""#);
    assert_eq!(ebb.ok("dump db"), "{\"key\":\"e\",\"value\":\"\"}\n");
}

#[test]
fn any_bytes_go_in_and_come_out() {
    let ebb = Sandbox::new();
    let every_byte: Vec<u8> = (0..=255).collect();
    ebb.feed("put db blob -", &every_byte).ok();
    assert_eq!(ebb.run("get db blob --raw").stdout, every_byte);
    ebb.feed("put db --hex 0xFF00 -", "aBcD\n").ok();
    assert_eq!(ebb.ok("get db --hex ff00"), "abcd\n");
}

#[test]
fn a_scan_escapes_what_a_terminal_would_act_on() {
    let ebb = Sandbox::new();
    let value = ["é\"\\x41\n\x1b[2J\u{9b}\u{202e}".as_bytes(), b"\xff"].concat();
    ebb.feed("put db a\tb -", value).ok();
    assert_eq!(ebb.ok("scan db"), concat!(r"a\tb", "\t", r#"é"\\x41\n\x1b[2J\xc2\x9b\xe2\x80\xae\xff"#, "\n"));
}

#[test]
fn a_scan_combines_prefix_bounds_direction_and_limit() {
    let ebb = Sandbox::new();
    let lines = ["00", "01", "0100", "01ff", "01ff00", "02", "ff", "ffff"].map(|key| format!("0x{key} ==> 0x\n"));
    ebb.feed("load db - --format ldb", lines.concat()).ok();
    for (options, keys) in [
        ("--prefix 01", "01 0100 01ff 01ff00"),
        ("--prefix 01ff --reverse", "01ff00 01ff"),
        ("--prefix ff", "ff ffff"),
        ("--from 0100 --to 02", "0100 01ff 01ff00"),
        ("--from 0100 --to 02 --reverse --limit 2", "01ff00 01ff"),
        ("--prefix 01 --from 00 --to 01ff", "01 0100"),
        ("--prefix 01 --from 0101 --to ff", "01ff 01ff00"),
        ("--prefix 01 --from 03", ""),
        ("--from 02 --to 01 --reverse", ""),
        ("--limit 0", ""),
    ] {
        let found = ebb.ok(&format!("scan db --hex --keys-only {options}"));
        assert_eq!(found.lines().collect::<Vec<_>>().join(" "), keys, "{options}");
    }
}

#[test]
fn a_ttl_is_the_familys_and_a_lifetime_the_entrys() {
    let ebb = Sandbox::new();
    ebb.open(Db::builder().event_time()).close().unwrap();
    ebb.run("put db usual 1 --ttl 1m").expect(0, "created the family \"default\" with a TTL of 1m");
    ebb.ok("put db brief 2 --ttl 60s --lifetime 1s");
    ebb.ok("put db long 3 --lifetime 1h");
    ebb.run("put db other 4 --ttl 1s").expect(2, "exists with a TTL of 1m; use --lifetime");
    for (millis, keys) in [(999, "brief\nlong\nusual\n"), (1000, "long\nusual\n"), (60_000, "long\n")] {
        ebb.open(Db::builder()).advance_time(Timestamp::from_millis(millis)).unwrap();
        assert_eq!(ebb.ok("scan db --keys-only"), keys);
    }
}

#[test]
fn reading_works_beside_a_writer_and_changes_nothing() {
    let ebb = Sandbox::new();
    let db = ebb.open(Db::builder());
    db.family("default", FamilyOptions::default()).unwrap().put("k", "only in the log").unwrap();
    let files = ebb.files();
    assert_eq!(ebb.ok("get db k"), "only in the log\n");
    assert_eq!(ebb.ok("scan db"), "k\tonly in the log\n");
    assert_eq!(ebb.ok("dump db"), "{\"key\":\"k\",\"value\":\"only in the log\"}\n");
    crate::assert_has(&ebb.ok("verify db"), "1 commit in the log");
    crate::assert_has(&ebb.ok("stats db"), "unflushed");
    ebb.run("put db k v").expect(2, "already open for writing");
    assert_eq!(ebb.files(), files);
}
