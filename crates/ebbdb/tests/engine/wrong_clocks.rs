//! A clock that is wrong at an open or a catch-up destroys nothing, and a database comes back to a corrected one.

use std::time::Duration;

use ebbdb::env::Clock;
use ebbdb::{Result, Stamp, Style, Timestamp};
use ebbdb_testkit::{Crash, World};

use crate::support::*;

const DECADE_MILLIS: i64 = 3650 * 24 * 3600 * 1000;

fn clock_of(world: &World) -> Timestamp {
    Timestamp::ZERO.plus(world.clock.wall())
}

fn closed_with_entries_for_a_day() -> Result<World> {
    let world = World::new(1);
    let (db, data) = create(stepped(&world), plain().ttl(DAY))?;
    fill(&data, 0..500)?;
    db.close().map(|()| world)
}

#[test]
fn nothing_that_is_done_under_a_clock_that_is_ahead_at_open_destroys_entries() -> Result<()> {
    let deeds: [fn(&ebbdb::Db, &ebbdb::Family) -> Result<()>; 6] = [
        |_, _| Ok(()),
        |db, _| db.settle(),
        |_, data| data.compact(),
        |_, data| data.put("written meanwhile", "").and_then(|()| data.delete("written meanwhile")),
        |_, data| data.configure(plain().ttl(2 * DAY)),
        |db, _| db.family("other", plain().ttl(HOUR))?.put("key", ""),
    ];
    for deed in deeds {
        let world = closed_with_entries_for_a_day()?;
        world.clock.step_wall(DECADE_MILLIS);
        let (db, data) = reopen(stepped(&world))?;
        assert_holds(&data, &Contents::new());
        deed(&db, &data)?;
        idle(&world, &db, 2 * MINUTE);
        db.checkpoint_to("/copy")?;
        let crashed = world.fork(Crash::Process);
        db.close()?;
        for world in [world, crashed] {
            world.clock.step_wall(-DECADE_MILLIS);
            let (db, data) = reopen(stepped(&world))?;
            assert_eq!(db.now(), clock_of(&world));
            assert_holds(&data, &entries(0..500));
            assert_holds(&stepped(&world).open("/copy")?.existing_family("data")?.clone(), &entries(0..500));
        }
    }
    Ok(())
}

#[test]
fn hidden_entries_return_when_the_clock_is_corrected_while_the_database_is_open() -> Result<()> {
    let world = closed_with_entries_for_a_day()?;
    world.clock.step_wall(DECADE_MILLIS);
    let (db, data) = reopen(stepped(&world))?;
    assert_holds(&data, &Contents::new());
    let _under_the_wrong_clock = db.snapshot();
    world.clock.step_wall(-DECADE_MILLIS);
    idle(&world, &db, MINUTE);
    assert_holds(&data, &entries(0..500));

    let later = db.snapshot();
    idle(&world, &db, 2 * DAY);
    assert_holds(&data, &Contents::new());
    assert_holds(&later.read(&data), &entries(0..500));
    Ok(())
}

#[test]
fn a_clock_that_is_ahead_at_open_drops_no_fifo_data_for_its_age() -> Result<()> {
    for has_event_time in [false, true] {
        let world = World::new(2);
        let builder = || if has_event_time { stepped(&world).event_time() } else { stepped(&world) };
        let (db, data) = create(builder(), plain().style(Style::Fifo { max_bytes: None, max_age: Some(DAY) }))?;
        fill(&data, 0..500)?;
        db.close()?;
        world.clock.step_wall(DECADE_MILLIS);
        let (db, data) = reopen(builder())?;
        idle(&world, &db, 2 * MINUTE);
        assert_holds(&data, &entries(0..500));
        idle(&world, &db, 10 * MINUTE);
        assert_holds(&data, &Contents::new());
    }
    Ok(())
}

#[test]
fn time_that_passed_while_closed_frees_space_after_five_minutes_or_when_asked() -> Result<()> {
    for is_asked in [false, true] {
        let world = closed_with_entries_for_a_day()?;
        world.clock.advance(2 * DAY);
        let (db, data) = reopen(stepped(&world))?;
        fill(&data, 500..510)?;
        if is_asked {
            data.reclaim(None, |_| {})?;
        } else {
            idle(&world, &db, 6 * MINUTE);
        }
        assert!(data.stats()?.disk_bytes < 5000);
        assert_holds(&data, &entries(500..510));
    }
    Ok(())
}

#[test]
fn a_program_that_only_ever_runs_briefly_still_frees_what_has_expired() -> Result<()> {
    let world = closed_with_entries_for_a_day()?;
    for _ in 0..3 {
        world.clock.advance(2 * DAY);
        reopen(stepped(&world))?.0.close()?;
    }
    assert_eq!(reopen(stepped(&world))?.1.stats()?.disk_bytes, 0);
    Ok(())
}

#[test]
fn a_database_whose_time_got_ahead_comes_back_to_the_corrected_clock() -> Result<()> {
    for is_closed_for_the_correction in [false, true] {
        let world = closed_with_entries_for_a_day()?;
        world.clock.step_wall(DECADE_MILLIS);
        let (mut db, mut data) = reopen(stepped(&world))?;
        idle(&world, &db, HOUR);
        fill(&data, 500..510)?;
        if is_closed_for_the_correction {
            db.close()?;
            world.clock.step_wall(-DECADE_MILLIS);
            (db, data) = reopen(stepped(&world))?;
        } else {
            world.clock.step_wall(-DECADE_MILLIS);
            idle(&world, &db, Duration::from_secs(64));
        }
        assert_eq!(db.now(), clock_of(&world));

        let deadline = Stamp::Deadline(clock_of(&world).plus(HOUR));
        data.put_stamped(key(510), noise(510, 100), deadline)?;
        data.put_for(key(511), noise(511, 100), HOUR)?;
        fill(&data, 512..520)?;
        assert_holds(&data, &entries(500..520));
        let mut cursor = data.cursor(..);
        cursor.seek(key(510))?;
        assert_eq!(cursor.stamp(), Some(deadline));
        db.close()?;

        world.clock.advance(2 * HOUR);
        assert_holds(&reopen(stepped(&world))?.1, &entries((500..510).chain(512..520)));
        world.clock.advance(DAY);
        assert_holds(&reopen(stepped(&world))?.1, &Contents::new());
    }
    Ok(())
}

#[test]
fn a_clock_that_was_far_behind_for_long_wipes_nothing_when_it_is_corrected() -> Result<()> {
    let world = closed_with_entries_for_a_day()?;
    world.clock.step_wall(-DECADE_MILLIS);
    let (db, data) = reopen(stepped(&world))?;
    fill(&data, 500..510)?;
    idle(&world, &db, HOUR);
    world.clock.step_wall(DECADE_MILLIS);
    idle(&world, &db, HOUR);
    assert_eq!(db.now(), clock_of(&world));
    assert_holds(&data, &entries(0..510));
    Ok(())
}

#[test]
fn a_replica_gets_over_a_clock_that_was_wrong_at_its_open_or_at_a_catch_up() -> Result<()> {
    for is_wrong_at_open in [false, true] {
        let world = World::new(3);
        let (_db, data) = create(stepped(&world), plain().ttl(DAY))?;
        fill(&data, 0..10)?;
        let early = stepped(&world).open_read_only(DIR)?;
        world.clock.step_wall(DECADE_MILLIS);
        let replica = if is_wrong_at_open { stepped(&world).open_read_only(DIR)? } else { early };
        replica.catch_up()?;
        world.clock.step_wall(-DECADE_MILLIS);
        fill(&data, 10..20)?;
        replica.catch_up()?;
        assert_holds(&replica.existing_family("data")?.clone(), &entries(0..20));
    }
    Ok(())
}
