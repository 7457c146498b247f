//! What earlier releases stored still opens. The fixtures and their listings are never changed; their README says what
//! they hold.
#![allow(clippy::disallowed_methods, reason = "the fixtures are real files")]

mod listing;
mod program;

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use ebbdb::checkpoint::{CheckpointStore, CheckpointerOptions, Restore};
use ebbdb::monitor::Trouble;
use ebbdb::{Db, DbBuilder, Durability, Result, TableReads, Timestamp};
use tempfile::TempDir;

use crate::program::{WRITTEN_AT, builder_on, clock_at};

const DATABASES: [&str; 3] = ["crashed", "rescaled", "savepoint"];
const MINUTE: Duration = Duration::from_mins(1);

fn fixtures() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/format-1")
}

fn copy_of(name: &str) -> TempDir {
    let dir = tempfile::tempdir().unwrap();
    ebbdb_testkit::copy_dir(&fixtures().join(name), dir.path()).unwrap();
    dir
}

fn builder() -> DbBuilder {
    builder_on(&clock_at(WRITTEN_AT))
}

#[track_caller]
fn assert_lists(name: &str, found: &[String]) {
    let expected = fs::read_to_string(fixtures().join(format!("{name}.txt"))).unwrap();
    for (number, (expected, found)) in (1..).zip(expected.lines().zip(found)) {
        assert_eq!(found, expected, "line {number} of {name}.txt");
    }
    assert_eq!(found.len(), expected.lines().count(), "the lines of {name}.txt");
}

fn keys(db: &Db, family: &str) -> Result<String> {
    let family = db.existing_family(family)?;
    let keys = family.iter().map(|entry| Ok(entry?.0.escape_ascii().to_string()));
    Ok(keys.collect::<Result<Vec<_>>>()?.join(" "))
}

/// Reads it in both ways, rewrites it in today's format, and writes to it.
fn check_database(path: &Path, name: &str) -> Result<()> {
    for reads in [TableReads::Mapped, TableReads::Pread] {
        let db = builder().table_reads(reads).open_read_only(path)?;
        assert!(db.verify(|_| {})?.tables > 0 && db.recovery().torn_tails.is_empty());
        assert_lists(name, &listing::families(&builder(), &db)?);
    }
    let db = builder().open(path)?;
    db.families().iter().try_for_each(|family| family.compact())?;
    assert_lists(name, &listing::families(&builder(), &db)?);
    db.families().iter().try_for_each(|family| family.put("written later", "12345678"))?;
    db.close()?;

    let db = builder().open(path)?;
    db.verify(|_| {})?;
    for family in db.families() {
        assert_eq!(family.get("written later")?.unwrap(), "12345678");
        family.delete("written later")?;
    }
    assert_lists(name, &listing::families(&builder(), &db)?);
    db.close()
}

#[test]
fn each_database_holds_its_listing_and_takes_writes() -> Result<()> {
    DATABASES.into_iter().try_for_each(|name| check_database(copy_of(name).path(), name))
}

#[test]
fn a_table_with_a_list_of_large_blocks_holds_its_entries() -> Result<()> {
    let dir = copy_of("../format-1-large/db");
    let db = builder().open_read_only(&dir)?;
    assert_eq!(db.verify(|_| {})?.tables, 1);
    let family = db.existing_family("default")?;
    assert_eq!(listing::entries(&family)?.len(), 12);
    for number in 0..12 {
        let key = format!("{number:02}{}", "k".repeat(number % 2 * 2000));
        let value = format!("{number:02} ").repeat(if number % 3 == 0 { 30_000 } else { 2 });
        assert_eq!(family.get(key)?.as_deref(), Some(value.as_bytes()));
    }
    Ok(())
}

#[test]
fn the_logs_give_back_their_commits_and_the_prepared_transaction_commits() -> Result<()> {
    let dir = copy_of("crashed");
    let db = builder().keep_logs(MINUTE, u64::MAX).open(&dir)?;
    assert_lists("crashed-history", &listing::history(&db)?);
    let plain = db.existing_family("plain")?;
    assert_eq!(plain.get("undecided")?, None);
    db.prepared_transactions().remove(0).commit(Durability::Synced)?;
    assert_eq!(plain.get("undecided")?.unwrap(), "prepared");
    Ok(())
}

#[test]
fn entries_go_on_expiring_by_the_systems_time() -> Result<()> {
    let dir = copy_of("crashed");
    let alive_after =
        |minutes| keys(&builder_on(&clock_at(WRITTEN_AT + minutes * MINUTE)).open_read_only(&dir)?, "ttl");
    assert_eq!(
        alive_after(179)?,
        "deadline jittered loaded logged logged-deadline logged-written second-ttl without-ttl"
    );
    assert_eq!(alive_after(180)?, "deadline jittered loaded logged logged-deadline logged-written");
    assert_eq!(alive_after(240)?, "deadline jittered logged logged-deadline");
    assert_eq!(alive_after(300)?, "deadline logged-deadline");
    assert_eq!(alive_after(6000)?, "");
    // The stored time holds when the clock is behind it.
    assert_eq!(keys(&builder_on(&clock_at(Duration::ZERO)).open_read_only(&dir)?, "ttl")?, alive_after(0)?);
    Ok(())
}

#[test]
fn entries_go_on_expiring_by_event_time_after_a_rescale() -> Result<()> {
    let dir = copy_of("rescaled");
    let db = builder().open(&dir)?;
    assert_eq!(db.now(), Timestamp::from_millis(1000));
    let alive_at = |millis| db.advance_time(Timestamp::from_millis(millis)).and_then(|()| keys(&db, "ttl"));
    assert_eq!(alive_at(10_999)?, "b-alive b-deadline-far b-loaded b-without-ttl n-lagging");
    assert_eq!(alive_at(11_000)?, "b-alive b-deadline-far b-loaded b-without-ttl");
    assert_eq!(alive_at(30_000)?, "b-deadline-far");
    assert_eq!(alive_at(90_000)?, "");
    Ok(())
}

#[test]
fn the_history_still_tells_that_event_time_stood_still() -> Result<()> {
    let dir = copy_of("rescaled");
    let has_stood_still = || {
        let findings = builder().open_read_only(&dir)?.health();
        findings.map(|findings| findings.iter().any(|finding| finding.trouble == Trouble::EventTimeStopped))
    };
    assert!(has_stood_still()?);
    fs::remove_file(dir.path().join("HISTORY")).unwrap();
    assert!(!has_stood_still()?);
    Ok(())
}

#[test]
fn the_tables_origins_stand_in_for_a_lost_manifest() -> Result<()> {
    let (dir, saved) = (copy_of("crashed"), tempfile::tempdir().unwrap());
    let original = builder().open_read_only(&dir)?;
    fs::remove_file(dir.path().join("MANIFEST")).unwrap();
    builder().repair(&dir, &saved, |_| {})?;
    let repaired = builder().open(&saved)?;
    for name in ["plain", "ttl", "clipped", "counter", "reversed"] {
        let entries = |db: &Db| listing::entries(&db.existing_family(name)?);
        assert_eq!(entries(&repaired)?, entries(&original)?, "{name}");
    }
    Ok(())
}

#[test]
fn every_checkpoint_restores() -> Result<()> {
    let dir = copy_of("store");
    let store = CheckpointStore::open(&dir)?;
    store.verify(None, |_| {})?;
    let listed = Vec::from_iter(store.list()?.iter().map(|listed| (listed.id, listed.is_complete)));
    assert_eq!(listed, [(1, true), (2, true), (3, true), (7, false)]);
    assert_eq!(store.latest()?.unwrap().id, 3);
    for (id, name) in [(1, "checkpoint-1"), (2, "savepoint"), (3, "rescaled"), (7, "checkpoint-7")] {
        let target = tempfile::tempdir().unwrap();
        let restored = builder().restore(&target, &Restore::id(&store, id), |_| {})?;
        assert_eq!(restored.checkpoints[0].metadata, format!("offset={id}").as_bytes());
        check_database(target.path(), name)?;
    }
    Ok(())
}

#[test]
fn a_new_writer_takes_the_store_over_and_builds_on_it() -> Result<()> {
    let (dir, job, target) = (copy_of("store"), tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
    let store = CheckpointStore::open(&dir)?;
    builder().restore(&job, &Restore::latest(&store), |_| {})?;
    let checkpointer = builder().open(&job)?.checkpointer(&store, CheckpointerOptions::default().retain(1))?;
    let manifest = checkpointer.begin("")?.wait()?;
    checkpointer.close()?;
    assert_eq!((manifest.id, manifest.figures().new_files), (8, 0));
    store.collect_garbage()?;
    builder().restore(&target, &Restore::latest(&store), |_| {})?;
    check_database(target.path(), "rescaled")
}
