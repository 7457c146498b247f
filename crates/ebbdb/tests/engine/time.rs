//! Jitter, and system clocks that are wrong.

use std::time::Duration;

use ebbdb::{Db, Family, Result};
use ebbdb_testkit::{Crash, World};

use crate::support::*;

const YEAR_MILLIS: i64 = 365 * 24 * 3600 * 1000;

#[test]
fn jitter_spreads_the_expiry_of_puts_and_loads_and_survives_a_replay() -> Result<()> {
    for is_loaded in [false, true] {
        let world = World::new(1);
        let (_db, data) = create(stepped(&world), plain().ttl(DAY).jitter(4 * HOUR))?;
        if is_loaded {
            let mut loader = data.loader()?;
            entries(0..1000).iter().try_for_each(|(key, value)| loader.put(key, value))?;
            loader.finish()?;
        } else {
            fill(&data, 0..1000)?;
        }
        world.clock.advance(DAY - Duration::from_millis(1));
        assert_holds(&data, &entries(0..1000));
        world.clock.advance(Duration::from_millis(1));
        for expected in [750, 500, 250] {
            world.clock.advance(HOUR);
            let alive = scan(&data)?;
            assert!(alive.len().abs_diff(expected) < 70, "{} are alive, not about {expected}", alive.len());
            assert_holds(&reopen(stepped(&world.fork(Crash::Process)))?.1, &alive);
        }
        world.clock.advance(HOUR);
        assert_holds(&data, &Contents::new());
    }
    Ok(())
}

fn with_entries_for_an_hour() -> Result<(World, Db, Family)> {
    let world = World::new(2);
    let (db, data) = create(stepped(&world), plain().ttl(HOUR))?;
    fill(&data, 0..500)?;
    Ok((world, db, data))
}

#[test]
fn after_a_step_back_time_goes_on_and_entries_expire_when_due() -> Result<()> {
    let (world, db, data) = with_entries_for_an_hour()?;
    let start = db.now();
    world.clock.step_wall(-YEAR_MILLIS);
    idle(&world, &db, 32 * MINUTE);
    assert_eq!(start.plus(32 * MINUTE).since(db.now()).as_millis(), YEAR_MILLIS as u128);
    assert_holds(&data, &entries(0..500));
    idle(&world, &db, 32 * MINUTE);
    assert_holds(&data, &Contents::new());
    assert_eq!(data.stats()?.disk_bytes, 0);
    Ok(())
}

#[test]
fn a_brief_step_forward_is_reported_and_wipes_nothing() -> Result<()> {
    let (world, db, data) = with_entries_for_an_hour()?;
    world.clock.step_wall(YEAR_MILLIS);
    idle(&world, &db, 2 * MINUTE);
    assert_eq!(db.doubted_clock_step(), Some(365 * DAY));
    data.compact()?;
    world.clock.step_wall(-YEAR_MILLIS);
    idle(&world, &db, 20 * MINUTE);
    assert_eq!(db.doubted_clock_step(), None);
    db.close()?;
    assert_holds(&reopen(stepped(&world))?.1, &entries(0..500));
    Ok(())
}

#[test]
fn a_lasting_step_forward_is_followed() -> Result<()> {
    let (world, db, data) = with_entries_for_an_hour()?;
    world.clock.step_wall(YEAR_MILLIS);
    idle(&world, &db, 10 * MINUTE);
    assert_eq!(db.doubted_clock_step(), None);
    assert_holds(&data, &Contents::new());
    Ok(())
}

#[test]
fn a_clock_that_is_behind_at_open_brings_nothing_back_and_stops_nothing() -> Result<()> {
    let (world, db, data) = with_entries_for_an_hour()?;
    world.clock.advance(HOUR / 2);
    fill(&data, 500..600)?;
    db.flush()?;
    world.clock.advance(HOUR / 2);
    db.close()?;
    world.clock.step_wall(-YEAR_MILLIS);
    let (db, data) = reopen(stepped(&world))?;
    assert_holds(&data, &entries(500..600));
    idle(&world, &db, HOUR / 2);
    assert_holds(&data, &Contents::new());
    Ok(())
}

#[test]
fn event_time_ignores_the_system_clock() -> Result<()> {
    let world = World::new(3);
    let (db, data) = create(stepped(&world).event_time(), plain().ttl(HOUR))?;
    fill(&data, 0..500)?;
    world.clock.step_wall(YEAR_MILLIS);
    idle(&world, &db, 100 * DAY);
    db.close()?;
    assert_holds(&reopen(stepped(&world))?.1, &entries(0..500));
    Ok(())
}
