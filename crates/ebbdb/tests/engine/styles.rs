//! FIFO, changes of style, and the count of files.

use std::time::Duration;

use ebbdb::testing::Tuning;
use ebbdb::{DbBuilder, Result, Style, Timestamp};
use ebbdb_testkit::World;

use crate::support::*;

/// What any style may keep for a family that would fit in one table.
const FILES_MAX: usize = 100;

#[test]
fn fifo_keeps_the_newest_data_within_its_size() -> Result<()> {
    const LIMIT: u64 = 300_000;
    let style = Style::Fifo { max_bytes: Some(LIMIT), max_age: None };
    let (db, data) = create(stepped(&World::new(1)), plain().style(style))?;
    for end in (1000..=10_000).step_by(1000) {
        fill(&data, end - 1000..end)?;
        db.settle()?;
        assert_holds(&data, &entries(end - data.iter().count()..end));
        assert!(data.stats()?.disk_bytes <= LIMIT);
    }
    let stats = data.stats()?;
    assert!(stats.disk_bytes > LIMIT * 3 / 4 && stats.compacted_bytes == 0, "{stats:?}");
    Ok(())
}

#[test]
fn fifo_drops_data_at_its_age_when_idle_and_across_restarts() -> Result<()> {
    let world = World::new(2);
    let open = || create(stepped(&world), plain().style(Style::Fifo { max_bytes: None, max_age: Some(DAY) }));
    for part in 0..2 {
        let (db, data) = open()?;
        fill(&data, part * 500..(part + 1) * 500)?;
        db.flush()?;
        idle(&world, &db, 11 * HOUR);
    }
    let (db, data) = open()?;
    for (hours, kept) in [(1, 0..1000), (2, 500..1000), (9, 500..1000), (2, 0..0)] {
        idle(&world, &db, hours * HOUR);
        assert_holds(&data, &entries(kept));
    }
    assert_eq!(files_of_kind(&world, "sst").len(), 0);
    Ok(())
}

#[test]
fn any_style_can_follow_any_other_and_is_stored() -> Result<()> {
    for (first, second) in STYLES.into_iter().flat_map(|first| STYLES.map(|second| (first, second))) {
        let world = World::new(3);
        let (db, data) = create(stepped(&world), plain().style(first))?;
        fill(&data, scattered(6000).take(3000))?;
        // It changes in the middle of a compaction.
        db.step_compaction();
        data.configure(plain().style(second))?;
        fill(&data, scattered(6000).skip(3000))?;
        db.close()?;
        let (db, data) = reopen(stepped(&world))?;
        db.settle()?;
        let stats = data.stats()?;
        assert_eq!(stats.style, second);
        assert!(second == STYLES[2] || stats.runs.len() <= 12, "{first:?} to {second:?}: {stats:?}");
        assert_holds(&data, &entries(0..6000));
        db.verify(|_| {})?;
    }
    Ok(())
}

/// The default sizes, beside which one entry is tiny.
fn full_sized(world: &World) -> DbBuilder {
    stepped(world).tuning(Tuning { has_threads: false, ..Tuning::for_memory(256 << 20).unwrap() })
}

#[test]
fn thousands_of_tiny_flushes_leave_few_files() -> Result<()> {
    const FLUSHES: usize = 2000;
    for (style, ttl) in STYLES.into_iter().flat_map(|style| [(style, None), (style, Some(DAY))]) {
        for numbers in [(0..FLUSHES).collect::<Vec<_>>(), scattered(FLUSHES).collect()] {
            let world = World::new(4);
            let (db, data) = create(full_sized(&world), plain().style(style).ttl(ttl))?;
            for number in numbers {
                fill(&data, [number])?;
                db.flush()?;
                world.clock.advance(MINUTE / 2);
                run_background(&db);
                assert!(world.fs.files().len() <= FILES_MAX, "{style:?}, {ttl:?}: {:?}", data.stats());
            }
            assert_holds(&data, &entries(0..FLUSHES));
            assert!(world.fs.used_bytes() < 3 * 108 * FLUSHES as u64, "{} bytes", world.fs.used_bytes());
        }
    }
    Ok(())
}

#[test]
fn a_load_is_merged_once_when_it_ends_and_a_later_burst_leaves_that_alone() -> Result<()> {
    const KEYS: usize = 240_000;
    const RUNS: usize = 6;
    let (db, data) = create(full_sized(&World::new(7)), plain())?;
    for run in 0..RUNS {
        fill(&data, (run..KEYS).step_by(RUNS))?;
        db.flush()?;
        // With a write in memory, the family is not at rest.
        fill(&data, [run])?;
        db.settle()?;
    }
    let loading = data.stats()?;
    assert!(loading.runs.len() == RUNS && loading.compacted_bytes == 0, "{loading:?}");
    db.flush()?;
    db.settle()?;
    let loaded = data.stats()?;
    assert!(loaded.runs.len() == 1 && loaded.compacted_bytes <= loaded.flushed_bytes, "{loaded:?}");

    for burst in 0..3 {
        fill(&data, (burst..KEYS).step_by(16))?;
        db.flush()?;
        db.settle()?;
    }
    assert_eq!(data.stats()?.compacted_bytes, loaded.compacted_bytes);
    assert!(scan(&data)? == entries(0..KEYS));
    Ok(())
}

#[test]
fn a_few_small_flushes_do_not_rewrite_a_large_one() -> Result<()> {
    const KEYS: usize = 20_000;
    for style in STYLES {
        let (db, data) = create(full_sized(&World::new(6)), plain().style(style))?;
        fill(&data, 0..KEYS)?;
        db.flush()?;
        for number in 0..8 {
            fill(&data, [number, KEYS - 1 - number])?;
            db.flush()?;
            db.settle()?;
        }
        let stats = data.stats()?;
        assert!(stats.compacted_bytes < stats.disk_bytes / 10, "{stats:?}");
        assert_holds(&data, &entries(0..KEYS));
    }
    Ok(())
}

/// No background work is done but what `close` does, for which the family is too large to merge whole.
#[test]
fn thousands_of_runs_that_open_put_and_close_leave_few_files() -> Result<()> {
    const RUNS: usize = 2000;
    for style in STYLES {
        let world = World::new(5);
        let (db, data) = create(full_sized(&world), plain().style(style))?;
        (0..60).try_for_each(|at| data.put(key(at * 10), noise(at, 100_000)))?;
        db.close()?;
        for number in scattered(RUNS / 2).chain(RUNS / 2..RUNS) {
            let (db, data) = create(full_sized(&world), plain().style(style))?;
            fill(&data, [number])?;
            db.close()?;
            assert!(world.fs.files().len() <= FILES_MAX, "{style:?}");
        }
        assert_holds(&reopen(full_sized(&world))?.1, &entries(0..RUNS));
    }
    Ok(())
}

#[test]
fn reads_have_each_full_window_of_an_expiring_family_merged_once() -> Result<()> {
    // A window is 100 ms, and so holds six of these flushes.
    let (db, data) = create(threaded(&World::new(7)).event_time(), plain().ttl(Duration::from_millis(800)))?;
    for flush in 0..16 {
        db.advance_time(Timestamp::from_millis(20 * flush as u64))?;
        fill(&data, (flush..320).step_by(16))?;
        db.flush()?;
    }
    for (reads, runs) in [(0, 16), (50_000, 6), (50_000, 6)] {
        (0..reads).try_for_each(|at| data.get(key(at % 640)).map(drop))?;
        db.settle()?;
        assert_eq!(data.stats()?.runs.len(), runs);
    }
    assert_holds(&data, &entries(0..320));
    Ok(())
}
