//! A full disk passes. Any other failure stops writes, is named by later calls, and hangs nothing.

use std::sync::Mutex;

use ebbdb::{Db, DbBuilder, Durability, ErrorKind, Family, Reader, Result};
use ebbdb_testkit::{Crash, Failure, Fault, OpKind, World};

use crate::support::*;

/// Writes from several threads until each gets an error. Returns what was acknowledged, and the errors.
fn write_until_refused(data: &Family, threads: usize) -> (Contents, Vec<ebbdb::Error>) {
    let outcome = Mutex::new((Contents::new(), Vec::new()));
    let write = |writer: usize| {
        for number in (0..1_000_000).map(|turn| 10_000 + turn * 7919 % 1_000_000 * threads + writer) {
            match fill(data, [number]) {
                Ok(()) => outcome.lock().unwrap().0.extend(entries([number])),
                Err(error) => {
                    outcome.lock().unwrap().1.push(error);
                    return Ok(());
                }
            }
        }
        panic!("no write was refused");
    };
    race(&vec![&write as Job; threads], &[]);
    outcome.into_inner().unwrap()
}

#[track_caller]
fn assert_includes(data: &Reader, expected: &Contents) {
    let found = scan(data).unwrap();
    assert!(expected.iter().all(|(key, value)| found.get(key) == Some(value)), "an acknowledged write is lost");
}

fn fill_the_disk_and_resume(open: fn(&World) -> DbBuilder, threads: usize) -> Result<()> {
    let rooms = [0, 10, 100, 3000, 20_000, 50_000, 120_000, 300_000];
    for durability in [Durability::Unlogged, Durability::Logged, Durability::Synced] {
        let world = World::new(1);
        let (db, data) = create(open(&world).durability(durability), plain())?;
        let mut expected = Contents::new();
        for (round, room) in rooms.into_iter().enumerate() {
            world.fs.set_capacity(Some(world.fs.used_bytes() + room));
            let (acknowledged, errors) = write_until_refused(&data, threads);
            errors.into_iter().for_each(|error| assert_fails::<()>(Err(error), ErrorKind::NoSpace, DIR));
            expected.extend(acknowledged);
            assert_includes(&data, &expected);

            world.fs.set_capacity(None);
            fill(&data, [round])?;
            expected.extend(entries([round]));
            if durability == Durability::Unlogged { db.flush() } else { db.sync() }?;
            db.settle()?;
            assert_includes(&after_power_cut(&world)?, &expected);
        }
        db.close()?;
    }
    Ok(())
}

#[test]
fn a_full_disk_refuses_writes_serves_reads_and_resumes() -> Result<()> {
    without_hanging(|| fill_the_disk_and_resume(stepped, 1))
}

#[test]
fn a_full_disk_refuses_writes_serves_reads_and_resumes_with_real_threads() -> Result<()> {
    without_hanging(|| fill_the_disk_and_resume(threaded, 3))
}

#[test]
fn a_flush_that_met_a_full_disk_is_finished_with_no_further_call() -> Result<()> {
    without_hanging(|| {
        let world = World::new(2);
        let (db, data) = create(threaded(&world).durability(Durability::Unlogged), plain())?;
        fill(&data, 0..50)?;
        world.fs.set_capacity(Some(world.fs.used_bytes()));
        assert_fails(db.flush(), ErrorKind::NoSpace, ".sst");
        eventually("no part of a table is left", || files_of_kind(&world, "sst").is_empty());
        world.fs.set_capacity(None);
        eventually("the flush is done", || data.stats().unwrap().memtable_bytes == 0);
        assert_holds(&after_power_cut(&world)?, &entries(0..50));
        Ok(())
    })
}

#[test]
fn a_sync_that_met_a_full_disk_succeeds_once_there_is_room() -> Result<()> {
    let world = World::new(3);
    let (db, data) = create(stepped(&world), plain())?;
    fill(&data, 0..50)?;
    world.fs.inject(Fault::when(ops_on(OpKind::Sync, DIR), Failure::NoSpace).until_healed());
    assert_fails(db.sync(), ErrorKind::NoSpace, DIR);
    world.fs.heal();
    db.sync()?;
    assert_holds(&after_power_cut(&world)?, &entries(0..50));
    Ok(())
}

#[test]
fn every_call_that_meets_a_full_disk_changes_nothing_and_can_be_repeated() -> Result<()> {
    let calls: [fn(&Db, &Family) -> Result<()>; 6] = [
        |db, _| db.family("new", plain()).map(drop),
        |db, _| db.drop_family("spare"),
        |_, data| data.configure(plain().ttl(DAY)),
        |_, data| data.compact(),
        |_, data| data.reclaim(Some(DAY), |_| {}),
        |_, data| data.loader().and_then(|mut loader| loader.put(key(0), noise(0, 100)).and_then(|()| loader.finish())),
    ];
    for call in calls {
        let world = World::new(4);
        let (db, data) = create(stepped(&world), plain())?;
        db.family("spare", plain())?;
        fill(&data, scattered(500))?;
        db.settle()?;
        db.flush()?;
        let before = (data.stats()?, db.families().len());
        world.fs.set_capacity(Some(world.fs.used_bytes()));
        assert_fails(call(&db, &data), ErrorKind::NoSpace, DIR);
        assert_eq!((data.stats()?, db.families().len()), before);
        world.fs.set_capacity(None);
        call(&db, &data)?;
        assert_holds(&after_power_cut(&world)?, &entries(0..500));
    }
    Ok(())
}

/// Each call's edit reaches the manifest, though its sync fails. The next log was made before that, so its first commit
/// would write no edit of its own to replace the failed one.
#[test]
fn a_refused_change_does_not_come_true_in_a_crash_after_a_synced_commit() -> Result<()> {
    let calls: [fn(&Db, &Family) -> Result<()>; 3] = [
        |db, _| db.drop_family("data"),
        |_, data| data.configure(plain().ttl(MINUTE)),
        |_, data| data.loader().and_then(|mut loader| loader.put(key(0), "loaded").and_then(|()| loader.finish())),
    ];
    let mut kept = Vec::new();
    for call in calls {
        let world = World::new(4);
        let (db, data) = create(stepped(&world), plain())?;
        fill(&data, 0..100)?;
        run_background(&db);
        db.flush()?;
        assert_eq!(files_of_kind(&world, "wal").len(), 1, "the next log is ready");

        world.fs.inject(Fault::when(ops_on(OpKind::Sync, "MANIFEST"), Failure::NoSpace));
        assert_fails(call(&db, &data), ErrorKind::NoSpace, "MANIFEST");
        fill(&data.with_durability(Durability::Synced), [100])?;

        let crashed = world.fork(Crash::Process);
        crashed.clock.advance(HOUR);
        kept.push(reopen(stepped(&crashed)).and_then(|(_db, data)| scan(&data)).ok() == Some(entries(0..101)));
    }
    assert_eq!(kept, [true; 3]);
    Ok(())
}

#[test]
fn close_on_a_full_disk_says_so_and_keeps_logged_commits() -> Result<()> {
    without_hanging(|| {
        let world = World::new(5);
        let (db, data) = create(threaded(&world), plain())?;
        fill(&data, 0..50)?;
        world.fs.set_capacity(Some(world.fs.used_bytes()));
        assert_fails(db.close(), ErrorKind::NoSpace, DIR);
        world.fs.set_capacity(None);
        assert_holds(&reopen(threaded(&world))?.1, &entries(0..50));
        Ok(())
    })
}

#[test]
fn any_other_failure_is_named_by_every_later_write_and_hangs_nothing() -> Result<()> {
    use OpKind::{Append, Create, Open, Rename, Sync, SyncDir};
    let logs_and_tables = [".wal", ".sst"].into_iter().flat_map(|part| [Create, Append, Sync].map(|kind| (kind, part)));
    let others = [(Open, ".sst"), (Append, "MANIFEST"), (Sync, "MANIFEST"), (Rename, "MANIFEST"), (SyncDir, DIR)];
    without_hanging(move || {
        for (kind, part) in logs_and_tables.chain(others) {
            let world = World::new(6);
            let (db, data) = create(threaded(&world), plain())?;
            fill(&data, scattered(500))?;
            world.fs.inject(Fault::when(ops_on(kind, part), Failure::Io).until_healed());
            let (mut expected, errors) = write_until_refused(&data, 3);
            assert!(errors.iter().all(|error| error.to_string().contains("os error 5")), "{kind:?} {part}: {errors:?}");
            expected.extend(entries(0..500));

            world.fs.heal();
            let later = [
                data.put("", ""),
                data.with_durability(Durability::Unlogged).delete(""),
                data.compact(),
                data.loader().map(drop),
                data.configure(plain().ttl(DAY)),
                db.family("new", plain()).map(drop),
                db.drop_family("data"),
                db.sync(),
                db.flush(),
                db.settle(),
            ];
            assert_includes(&data, &expected);
            for outcome in later.into_iter().chain([db.close()]) {
                assert_fails(outcome.clone(), ErrorKind::Stopped, "os error 5");
                assert_fails(outcome, ErrorKind::Stopped, part);
            }
            assert_eq!(world.fs.open_handles(), 0);
            assert_includes(&reopen(threaded(&world))?.1, &expected);
        }
        Ok(())
    })
}
