//! Expired data leaves the disk with no call, in every style.

use std::time::Duration;

use ebbdb::{Db, Family, Result, Timestamp};
use ebbdb_testkit::World;

use crate::support::*;

const TICKS_PER_TTL: usize = 100;
const WRITES_PER_TICK: usize = 50;

/// Writes new keys at a steady rate for three TTLs, and calls `tick` after each hundredth of one.
fn write_steadily(data: &Family, mut tick: impl FnMut(usize) -> Result<()>) -> Result<()> {
    let mut numbers = scattered(3 * TICKS_PER_TTL * WRITES_PER_TICK);
    (0..3 * TICKS_PER_TTL).try_for_each(|at| fill(data, numbers.by_ref().take(WRITES_PER_TICK)).and_then(|()| tick(at)))
}

#[test]
fn expired_bytes_stay_under_a_fifth_of_a_steady_family_and_go_when_it_is_idle() -> Result<()> {
    for style in STYLES {
        let world = World::new(1);
        let (db, data) = create(stepped(&world), plain().style(style).ttl(DAY))?;
        write_steadily(&data, |_| {
            world.clock.advance(DAY / TICKS_PER_TTL as u32);
            run_background(&db);
            let stats = data.stats()?;
            assert!(stats.expired_bytes * 5 <= stats.disk_bytes, "{stats:?}");
            Ok(())
        })?;
        // The same bound, without relying on the engine's own accounting.
        let (steady, tables) = (world.fs.used_bytes(), data.stats()?.disk_bytes);
        let (_, fresh) = reopen(stepped(&world.fork(ebbdb_testkit::Crash::Process)))?;
        fresh.compact()?;
        assert!(fresh.stats()?.disk_bytes * 5 >= tables * 4, "{style:?}");

        idle(&world, &db, DAY + DAY / 4);
        assert!(world.fs.used_bytes() < steady / 20, "{style:?}: {} of {steady} bytes", world.fs.used_bytes());
    }
    Ok(())
}

#[test]
fn entries_with_deadlines_are_reclaimed_from_among_those_that_stay() -> Result<()> {
    for style in STYLES {
        let world = World::new(2);
        let (db, data) = create(stepped(&world), plain().style(style))?;
        for number in scattered(5000) {
            if number % 100 == 0 { fill(&data, [number]) } else { data.put_for(key(number), noise(number, 200), DAY) }?;
        }
        let full = world.fs.used_bytes();
        idle(&world, &db, DAY + DAY / 4);
        assert!(world.fs.used_bytes() < full / 20, "{style:?}: {} of {full} bytes", world.fs.used_bytes());
        assert_holds(&data, &entries((0..5000).step_by(100)));
    }
    Ok(())
}

#[test]
fn one_advance_of_event_time_is_enough() -> Result<()> {
    for style in STYLES {
        let world = World::new(3);
        let (db, data) = create(stepped(&world).event_time(), plain().style(style).ttl(DAY))?;
        fill(&data, scattered(3000))?;
        db.flush()?;
        idle(&world, &db, MINUTE);
        let full = world.fs.used_bytes();
        db.advance_time(Timestamp::ZERO.plus(DAY))?;
        idle(&world, &db, MINUTE);
        assert!(world.fs.used_bytes() < full / 20, "{style:?}: {} of {full} bytes", world.fs.used_bytes());
    }
    Ok(())
}

#[test]
fn what_a_snapshot_kept_goes_soon_after_the_snapshot() -> Result<()> {
    for style in STYLES {
        let world = World::new(4);
        let (db, data) = create(stepped(&world), plain().style(style).ttl(DAY))?;
        fill(&data, scattered(3000))?;
        let then = db.snapshot();
        idle(&world, &db, 5 * DAY);
        assert_holds(&then.read(&data), &entries(0..3000));
        let full = world.fs.used_bytes();
        drop(then);
        idle(&world, &db, MINUTE);
        assert!(world.fs.used_bytes() < full / 20, "{style:?}: {} of {full} bytes", world.fs.used_bytes());
    }
    Ok(())
}

/// With the default sizes, all of it is still in the log when the last call returns.
#[test]
fn real_threads_empty_a_real_directory_with_no_call() -> Result<()> {
    let dir = tempfile::tempdir().unwrap();
    let used_bytes = || -> u64 {
        let files = std::fs::read_dir(&dir).unwrap();
        files.filter_map(|file| Some(file.ok()?.metadata().ok()?.len())).sum()
    };
    let db = Db::builder().open_or_create(&dir)?;
    for (at, style) in STYLES.into_iter().enumerate() {
        fill(&db.family(&at.to_string(), plain().style(style).ttl(Duration::from_secs(2)))?, scattered(5000))?;
    }
    eventually("the space is back", || used_bytes() < 3 * 5000 * 100 / 20);
    Ok(())
}

#[test]
fn a_disk_with_no_free_byte_is_emptied_of_expired_tables_whether_open_or_reopened() -> Result<()> {
    for is_reopened in [false, true] {
        let world = World::new(1);
        let builder = || {
            stepped(&world).tuning(ebbdb::testing::Tuning {
                has_threads: false,
                ..ebbdb::testing::Tuning::for_memory(64 << 20).unwrap()
            })
        };
        let (mut db, data) = create(builder(), plain().ttl(HOUR))?;
        (0..1000).try_for_each(|number| data.put(key(number), noise(number, 10_000)))?;
        db.flush()?;
        db.settle()?;
        if is_reopened {
            db.clone().close()?;
        }
        world.fs.set_capacity(Some(world.fs.used_bytes()));
        world.clock.advance(2 * HOUR);
        if is_reopened {
            db = builder().open(DIR)?;
            // The time for which it was closed is on probation first.
            idle(&world, &db, 6 * MINUTE);
        }
        run_background(&db);
        assert!(world.fs.used_bytes() < 10_000, "{:?}", world.fs.files());
        fill(&db.existing_family("data")?, 0..10)?;
    }
    Ok(())
}
