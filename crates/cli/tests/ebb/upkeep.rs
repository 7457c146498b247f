//! `verify`, `compact`, `stats` and `reclaim`.

use std::fs;
use std::time::Duration;

use ebbdb::{Db, FamilyOptions, Timestamp};

use crate::{Sandbox, assert_has, numbered_lines};

#[test]
fn damage_is_named_by_file_and_offset() {
    let ebb = Sandbox::new();
    ebb.feed("load db -", numbered_lines(0..5000)).ok();
    assert_has(&ebb.ok("verify db"), "ok: 5,000 versions in 1 table");
    let (table, mut bytes) =
        ebb.files().into_iter().find(|(path, _)| path.extension() == Some("sst".as_ref())).unwrap();
    let middle = bytes.len() / 2;
    bytes[middle] ^= 1;
    fs::write(&table, bytes).unwrap();
    let message = format!("{} at offset ", table.file_name().unwrap().display());
    for command in ["verify db", "dump db", "scan db"] {
        ebb.run(command).expect(3, &message);
    }
}

#[test]
fn compaction_leaves_one_version_of_each_key_in_every_family() {
    let ebb = Sandbox::new();
    for family in ["a", "b", "a", "b"] {
        ebb.feed(&format!("load db - --family {family}"), numbered_lines(0..1000)).ok();
    }
    ebb.ok("delete db k00000999 --family b");
    assert_has(&ebb.ok("compact db"), "compacted ");
    assert_has(&ebb.ok("verify db"), "ok: 1,999 versions");
    assert_eq!(ebb.ok("dump db --family b"), numbered_lines(0..999));
}

/// Two equal tables under a TTL of 4 hours, written 3 hours and 0 hours ago.
fn with_old_and_new_entries() -> Sandbox {
    let ebb = Sandbox::new();
    let db = ebb.open(Db::builder().event_time());
    let seen = db.family("seen", FamilyOptions::default().ttl(Duration::from_hours(4))).unwrap();
    for (age, hours) in [("old", 1), ("new", 4)] {
        db.advance_time(Timestamp::ZERO.plus(Duration::from_hours(hours))).unwrap();
        (0..2000).for_each(|number| seen.put(format!("{age}/{number}"), number.to_string()).unwrap());
        db.flush().unwrap();
    }
    db.close().unwrap();
    ebb
}

#[test]
fn stats_forecast_what_expires_when() {
    let stats = with_old_and_new_entries().ok("stats db");
    assert_has(&stats, "1 family, on event time, now 14400000 ms");
    let share = |line: &str| {
        let (label, share) = (line.trim().split_once("  ")?.0, line.strip_suffix("%)")?.rsplit_once('(')?.1);
        Some(format!("{label}: {share}"))
    };
    let shares: Vec<_> = stats.lines().filter_map(share).collect();
    assert_eq!(shares, ["live: 100", "expired: 0", "expired in 1h: 50", "expired in 4h: 100"], "{stats}");
}

#[test]
fn a_shorter_ttl_is_shown_first_and_needs_a_yes() {
    let ebb = with_old_and_new_entries();
    let files = ebb.files();
    let preview = ebb.run("reclaim db --ttl 2h").expect(2, "nothing was changed");
    assert_has(&preview, "family \"seen\" has a TTL of 4h\na TTL of 2h removes about ");
    assert_eq!(ebb.files(), files);

    assert_has(&ebb.ok("reclaim db --ttl 5h"), "freed 0 B");
    ebb.ok("reclaim db --ttl 2h --yes");
    assert_has(&ebb.ok("verify db"), "ok: 2,000 versions");
    assert_eq!(ebb.ok("scan db --family seen --prefix old/"), "");
}

#[test]
fn a_first_ttl_needs_a_yes_and_a_family() {
    let ebb = Sandbox::new();
    ebb.ok("put db k v --family a");
    ebb.ok("put db k v --family b");
    ebb.run("reclaim db --ttl 1d --yes").expect(2, r#"choose one of ["a", "b"] with --family"#);
    assert_has(&ebb.run("reclaim db --ttl 1d --family a").expect(2, "--yes"), "count as written now");
    ebb.ok("reclaim db --ttl 1d --family a --yes");
    assert_has(&ebb.ok("dump db --family a"), r#"{"options":{"ttl_ms":86400000}}"#);
    assert_eq!(ebb.ok("dump db --family b"), "{\"key\":\"k\",\"value\":\"v\"}\n");
}

#[test]
fn deleting_a_range_gives_its_space_back() {
    let ebb = with_old_and_new_entries();
    ebb.ok("delete db --family seen --prefix old/");
    assert_has(&ebb.ok("verify db"), "ok: 2,000 versions");
}

#[test]
fn a_command_that_fails_leaves_each_ttl_as_it_was() {
    let ebb = with_old_and_new_entries();
    fs::write(ebb.path("bad.jsonl"), "{\"key\":\"k\",\"value\":\"v\"}\nbad").unwrap();
    fs::write(ebb.path("longer.toml"), "[families.seen]\nttl = \"9h\"").unwrap();
    let ttl = || ebbdb::compat::stored_families(&Db::builder(), ebb.path("db")).unwrap()[0].ttl;
    for command in [
        "put db k v --family seen --ttl 1h",
        "delete db k --family missing",
        "drop-family db missing",
        "compact db --family missing",
        "load db bad.jsonl --family seen",
        "checkpoint local db bad.jsonl",
        "checkpoint create db bad.jsonl/store",
    ] {
        ebb.run(&format!("{command} --options longer.toml")).expect(2, "");
        assert_eq!(ttl(), Some(Duration::from_hours(4)), "{command}");
    }
    ebb.ok("compact db --options longer.toml");
    assert_eq!(ttl(), Some(Duration::from_hours(9)));
}
