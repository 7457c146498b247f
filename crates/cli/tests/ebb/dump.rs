//! `dump`, and the copies that `load` makes from it.

use std::io::Read;
use std::time::Duration;

use ebbdb::{Comparator, Counter, Db, FamilyOptions, Timestamp};
use ebbdb_rocksdb_files::ReverseBytewise;

use crate::{Outcome, Sandbox, numbered_lines};

fn with_several_families() -> Sandbox {
    let ebb = Sandbox::new();
    let db = ebb.open(Db::builder().event_time());
    let family = |name, options| db.family(name, options).unwrap();
    db.advance_time(Timestamp::from_millis(1000)).unwrap();
    family("default", FamilyOptions::default()).put(b"\xff", "a\"\n\u{9b}é").unwrap();
    let seen = family("seen", FamilyOptions::default().ttl(Duration::from_secs(60)));
    seen.put("usual", "").unwrap();
    seen.put_for("brief", "", Duration::from_secs(5)).unwrap();
    seen.put_for("gone", "", Duration::from_secs(1)).unwrap();
    let clicks = family("clicks", FamilyOptions::default().merge_operator(Counter));
    (0..2).for_each(|_| clicks.merge("home", 100i64.to_le_bytes()).unwrap());
    family("empty", FamilyOptions::default());
    db.advance_time(Timestamp::from_millis(2000)).unwrap();
    db.close().unwrap();
    ebb
}

#[test]
fn a_dump_carries_every_family_with_its_options_and_times() {
    let ebb = with_several_families();
    let expected = r#"{"event_time_ms":2000}
{"key_hex":"ff","value":"a\"\n\u009bé"}
{"family":"seen","options":{"ttl_ms":60000}}
{"family":"seen","key":"brief","value":"","expires_ms":6000}
{"family":"seen","key":"usual","value":"","written_ms":1000}
{"family":"clicks","options":{"merge_operator":"ebbdb.counter"}}
{"family":"clicks","key":"home","value_hex":"c800000000000000"}
{"family":"empty","options":{}}
"#;
    assert_eq!(ebb.ok("dump db"), expected);
    for (copy, dump) in [("copy", "dump db"), ("from-hex", "dump db --hex")] {
        ebb.feed(&format!("load {copy} -"), ebb.ok(dump)).ok();
        assert_eq!(ebb.ok(&format!("dump {copy}")), expected);
    }
}

#[test]
fn one_family_can_be_copied_under_another_name() {
    let ebb = with_several_families();
    let dump = ebb.ok("dump db --family seen");
    ebb.feed("load db - --family again", &dump).ok();
    assert_eq!(ebb.ok("dump db --family again"), dump);
    assert_eq!(ebb.ok("scan db --family again --keys-only"), "brief\nusual\n");
}

#[test]
fn a_family_in_reverse_order_loads_back_in_that_order() {
    let ebb = Sandbox::new();
    let db = ebb.open(Db::builder().comparator(ReverseBytewise));
    let family = db.family("default", FamilyOptions::default().comparator(ReverseBytewise.name())).unwrap();
    ["a", "c", "b"].into_iter().for_each(|key| family.put(key, "").unwrap());
    db.close().unwrap();

    let dump = ebb.ok("dump db");
    ebb.feed("load copy -", &dump).ok();
    assert_eq!(ebb.ok("scan copy --keys-only"), "c\nb\na\n");
    assert_eq!(ebb.ok("dump copy"), dump);

    ebb.ok("put other d 1");
    ebb.feed("load other -", &dump).expect(0, "keeps its order");
    assert_eq!(ebb.ok("scan other --keys-only"), "a\nb\nc\nd\n");
    ebb.run("dump db --format ldb").expect(0, "reverse order is left out");
}

#[test]
fn the_ldb_format_says_what_it_cannot_hold() {
    let ebb = with_several_families();
    let refused = ebb.run("dump db --format ldb");
    assert_eq!(refused.expect(2, r#"choose one of ["default", "seen", "clicks", "empty"] with --family"#), "");
    assert_eq!(ebb.ok("dump db --format ldb --family clicks"), "0x686F6D65 ==> 0xC800000000000000\n");
    ebb.run("dump db --format ldb --family seen").expect(0, "the expiry of 2 entries is left out");
}

#[test]
fn a_closed_pipe_is_not_an_error() {
    let ebb = Sandbox::new();
    ebb.feed("load db -", numbered_lines(0..50_000)).ok();
    for command in ["dump db", "scan db"] {
        let mut child = ebb.command(command).spawn().unwrap();
        child.stdout.take().unwrap().read_exact(&mut [0]).unwrap();
        Outcome::from(child.wait_with_output().unwrap()).ok();
    }
}

#[test]
#[cfg(target_os = "linux")]
fn a_full_disk_under_the_output_is_an_error() {
    let ebb = Sandbox::new();
    ebb.ok("put db k v");
    let full = std::fs::File::options().write(true).open("/dev/full").unwrap();
    Outcome::from(ebb.command("dump db").stdout(full).output().unwrap()).expect(2, "cannot write the output");
}
