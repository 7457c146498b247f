//! `repair`.

use std::fs;

use ebbdb::Db;

use crate::{Sandbox, assert_has, numbered_lines};

fn loaded() -> Sandbox {
    let ebb = Sandbox::new();
    ebb.feed("load db -", numbered_lines(0..5000)).ok();
    ebb
}

#[test]
fn the_report_names_the_keys_that_a_damaged_block_cost() {
    let ebb = loaded();
    let (table, mut bytes) =
        ebb.files().into_iter().find(|(path, _)| path.extension() == Some("sst".as_ref())).unwrap();
    let middle = bytes.len() / 2;
    bytes[middle] ^= 1;
    fs::write(&table, bytes).unwrap();
    let files = ebb.files();

    let report = ebb.run("repair db saved").expect(4, "something was lost");
    assert_eq!(ebb.files(), files);
    assert_has(&report, &format!("{} is damaged at offsets ", table.file_name().unwrap().display()));
    let bound = |words| report.split_once(words).unwrap().1[..8].parse::<u32>().unwrap();
    let (after, before) = (bound("lost keys of \"default\" after \"k"), bound("and before \"k"));
    assert!(before - after <= 257, "{report}");
    ebb.ok("verify saved");
    assert_eq!(ebb.ok("dump saved"), numbered_lines((0..=after).chain(before..5000)));
}

#[test]
fn the_exit_code_says_whether_the_copy_is_certain() {
    let ebb = loaded();
    fs::remove_file(ebb.path("db/CURRENT")).unwrap();
    assert_has(&ebb.ok("repair db whole"), "CURRENT is missing: lost nothing\nsaved 5,000 versions");
    fs::remove_file(ebb.path("db/MANIFEST")).unwrap();
    assert_has(&ebb.run("repair db guessed").expect(4, "guessed"), "guess: \"default\" has its last known options");
    for copy in ["whole", "guessed"] {
        assert_eq!(ebb.ok(&format!("dump {copy}")), numbered_lines(0..5000));
    }
}

#[test]
fn a_live_writer_and_a_used_target_are_refused() {
    let ebb = loaded();
    let db = ebb.open(Db::builder());
    ebb.run("repair db saved").expect(2, "already open for writing");
    assert!(!ebb.path("saved").exists());
    db.close().unwrap();
    ebb.run("repair db .").expect(2, "the directory is not empty");
    ebb.run("repair db db/saved").expect(2, "outside the directory");
}
