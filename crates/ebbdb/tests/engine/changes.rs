//! Following a database: through its logs, and by a read-only one that catches up.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use ebbdb::{Changes, Durability, ErrorKind, Result, Style, TransactionOptions, Write};
use ebbdb_testkit::{Crash, Survival, World};
use parking_lot::Mutex;

use crate::support::*;

/// The keys of the puts that are yet to be read.
fn keys_in(changes: &mut Changes) -> Result<Vec<Vec<u8>>> {
    let mut keys = Vec::new();
    while let Some(commit) = changes.next()? {
        keys.extend(
            commit
                .writes()
                .filter_map(|write| if let Write::Put { key, .. } = write { Some(key.to_vec()) } else { None }),
        );
    }
    Ok(keys)
}

fn keys(numbers: std::ops::Range<usize>) -> Vec<Vec<u8>> {
    numbers.map(key).collect()
}

#[test]
fn kept_logs_give_every_logged_commit_from_any_point_across_runs() -> Result<()> {
    let world = World::new(0);
    let builder = || stepped(&world).keep_logs(DAY, u64::MAX);
    let (db, data) = create(builder(), plain())?;
    let mut marks = Vec::new();
    for first in (0..900).step_by(100) {
        marks.push((first, db.sequence()));
        fill(&data, first..first + 100)?;
        data.with_durability(Durability::Unlogged).put("unlogged", "")?;
    }
    db.close()?;
    let (db, data) = reopen(builder())?;
    let mut transaction = db.transaction(TransactionOptions::pessimistic());
    transaction.put(&data, key(900), "")?;
    transaction.prepare("hidden", Durability::Logged)?;
    transaction.commit(Durability::Logged)?;
    assert!(files_of_kind(&world, "kept").len() > 2);
    for (first, sequence) in marks {
        assert_eq!(keys_in(&mut db.changes_since(sequence)?)?, keys(first..901));
    }
    Ok(())
}

#[test]
fn the_number_that_a_change_of_options_took_is_not_given_to_a_commit_of_the_next_run() -> Result<()> {
    for options in [plain().style(Style::Universal), plain().ttl(DAY)] {
        let world = World::new(0);
        let builder = || stepped(&world).keep_logs(DAY, u64::MAX);
        let (db, data) = create(builder(), plain())?;
        fill(&data, 0..3)?;
        db.family("other", plain())?.configure(options)?;
        db.drop_family("other")?;
        let followed = db.sequence();
        db.close()?;

        let (db, data) = reopen(builder())?;
        fill(&data, 3..6)?;
        assert_eq!(keys_in(&mut db.changes_since(followed)?)?, keys(3..6));
    }
    Ok(())
}

#[test]
fn a_follower_keeps_up_with_a_writer() -> Result<()> {
    without_hanging(|| {
        let (db, data) = create(threaded(&World::new(0)).keep_logs(DAY, u64::MAX), plain())?;
        let follower = Mutex::new((db.changes_since(0)?, Vec::new()));
        let follow = |_| {
            let (changes, seen) = &mut *follower.lock();
            keys_in(changes).map(|keys| seen.extend(keys))
        };
        race(&[&|_| fill(&data, 0..5000)], &[&follow]);
        follow(0)?;
        assert_eq!(follower.lock().1, keys(0..5000));
        Ok(())
    })
}

#[test]
fn a_log_that_is_gone_or_cut_short_is_an_error_and_never_a_gap() -> Result<()> {
    let (db, data) = create(stepped(&World::new(0)), plain())?;
    let (mut behind, mut abreast) = (db.changes_since(0)?, db.changes_since(0)?);
    fill(&data, 0..3)?;
    assert_eq!(keys_in(&mut abreast)?, keys(0..3));
    db.flush()?;
    fill(&data, 3..5)?;
    assert_eq!(keys_in(&mut abreast)?, keys(3..5));
    assert_fails(keys_in(&mut behind), ErrorKind::NotFound, "keep_logs");
    assert_fails(db.changes_since(2), ErrorKind::NotFound, "keep_logs");
    assert_eq!(db.changes_kept_since()?, 3);

    let world = World::new(0);
    let (db, data) = create(stepped(&world).keep_logs(DAY, u64::MAX), plain())?;
    fill(&data, 0..3)?;
    db.flush()?;
    let (db, _) = reopen(stepped(&world.fork(Crash::PowerCut(Survival::Nothing))))?;
    assert_fails(db.changes_since(0).and_then(|mut changes| keys_in(&mut changes)), ErrorKind::NotFound, "gone");
    Ok(())
}

#[test]
fn kept_logs_go_by_size_and_by_age_whoever_has_the_database() -> Result<()> {
    let world = World::new(0);
    let (db, data) = create(stepped(&world).keep_logs(HOUR, 100_000), plain())?;
    fill(&data, 0..5000)?;
    db.close()?;
    let bytes: usize = files_of_kind(&world, "kept").iter().map(|path| world.fs.read(path).unwrap().len()).sum();
    assert!((60_000..=100_000).contains(&bytes), "{bytes}");

    let (db, _) = reopen(stepped(&world))?;
    idle(&world, &db, HOUR / 2);
    let kept = keys_in(&mut db.changes_since(db.changes_kept_since()?)?)?;
    assert!(kept.len() > 400 && kept == keys(5000 - kept.len()..5000));
    idle(&world, &db, HOUR);
    assert_eq!(files_of_kind(&world, "kept").len(), 0);
    Ok(())
}

#[test]
fn a_replica_that_catches_up_shows_whole_commits_and_never_goes_back() -> Result<()> {
    without_hanging(|| {
        let world = World::new(0);
        let (db, data) = create(threaded(&world), plain())?;
        let other = db.family("other", plain())?;
        let replica = threaded(&world).open_read_only(DIR)?;
        let (first, second) = (replica.existing_family("data")?, replica.existing_family("other")?);
        let write = |_| {
            (1..=3000i64).try_for_each(|round| {
                let mut batch = db.batch();
                batch.put(&data, "round", round.to_le_bytes()).put(&other, "round", round.to_le_bytes());
                batch.put(&data, key(round as usize), noise(0, 100)).commit(Durability::Logged)
            })
        };
        let highest = AtomicUsize::new(0);
        let read = |_| {
            for family in [&first, &second] {
                let round = number_at(family, "round") as usize;
                assert!(highest.fetch_max(round, SeqCst) <= round && (round == 0 || first.contains(key(round))?));
            }
            Ok(())
        };
        race(&[&write], &[&|_| replica.catch_up(), &read]);

        db.drop_family("other")?;
        db.family("new", plain())?.put("key", "")?;
        let snapshot = replica.snapshot();
        assert_fails(replica.catch_up(), ErrorKind::Busy, "snapshot");
        drop(snapshot);
        replica.catch_up()?;
        assert_eq!(number_at(&first, "round"), 3000);
        assert_fails(second.get("round"), ErrorKind::NotFound, "dropped");
        assert!(replica.existing_family("new")?.contains("key")?);
        Ok(())
    })
}
