//! A healthy database has no findings, at any moment of its life.

use ebbdb::checkpoint::Restore;
use ebbdb::{Db, Result, Style, Timestamp};
use ebbdb_testkit::{Rng, World};

use super::{pass, roomy, store_in, write};
use crate::support::*;

fn world() -> World {
    let world = World::new(1);
    world.fs.set_capacity(Some(200 << 20));
    world
}

#[track_caller]
fn assert_healthy(world: &World, db: &Db) {
    assert_eq!(db.health().unwrap(), []);
    assert_eq!(roomy(world).open_read_only(db.path()).unwrap().health().unwrap(), []);
}

#[track_caller]
fn assert_stays_healthy(world: &World, db: &Db) {
    for time in [MINUTE, HOUR, 6 * HOUR, DAY, 7 * DAY] {
        for _ in 0..6 {
            assert_healthy(world, db);
            pass(world, db, time);
        }
    }
}

#[test]
fn new_then_small_and_growing_then_idle() -> Result<()> {
    let world = world();
    let db = roomy(&world).open_or_create(DIR)?;
    assert_healthy(&world, &db);
    let data = db.family("data", plain())?;
    for hour in 0..48 {
        write(&data, hour * 10..(hour + 1) * 10)?;
        pass(&world, &db, HOUR);
        assert_healthy(&world, &db);
    }
    assert_stays_healthy(&world, &db);
    let operations = world.fs.mutation_count();
    idle(&world, &db, DAY);
    assert_eq!(world.fs.mutation_count(), operations, "an idle database writes nothing");
    Ok(())
}

#[test]
fn steady_with_a_ttl_and_checkpoints_and_then_draining() -> Result<()> {
    for has_event_time in [false, true] {
        let world = world();
        let builder = if has_event_time { roomy(&world).event_time() } else { roomy(&world) };
        let ((db, data), store) = (create(builder, plain().ttl(DAY))?, store_in(&world)?);
        let checkpointer = db.checkpointer(&store, Default::default())?;
        for hour in 0..90 {
            if has_event_time {
                db.advance_time(Timestamp::ZERO.plus(HOUR * hour as u32))?;
            }
            write(&data, hour * 300..(hour + usize::from(hour < 60)) * 300)?;
            checkpointer.begin([])?.wait()?;
            pass(&world, &db, HOUR);
            assert_healthy(&world, &db);
            assert_eq!(db.health_with(&store)?, []);
        }
        assert_stays_healthy(&world, &db);
    }
    Ok(())
}

#[test]
fn a_fixed_set_of_keys_that_is_overwritten_and_read() -> Result<()> {
    for style in [Style::Leveled, Style::Universal] {
        let (world, mut rng) = (world(), Rng::new(1));
        let (db, data) = create(roomy(&world), plain().style(style))?;
        write(&data, 0..4000)?;
        for _ in 0..40 {
            let (start, _short_lived) = (rng.below(3500), db.snapshot());
            write(&data, start..start + 500)?;
            (0..4000).try_for_each(|_| data.get(key(rng.below(4000))).map(drop))?;
            pass(&world, &db, HOUR / 2);
            assert_healthy(&world, &db);
        }
    }
    Ok(())
}

#[test]
fn bulk_loaded_and_then_restored() -> Result<()> {
    let world = world();
    let ((db, data), store) = (create(roomy(&world), plain())?, store_in(&world)?);
    pass(&world, &db, DAY);
    let mut loader = data.loader()?;
    (0..5000).try_for_each(|number| loader.put(key(number), noise(number, 1000)))?;
    loader.finish()?;
    assert_stays_healthy(&world, &db);

    // Enough to leave the restored tree many more runs than a backlog has.
    let checkpointer = db.checkpointer(&store, Default::default())?;
    for round in 0..40 {
        write(&data, round..round + 1)?;
        checkpointer.begin([])?.wait()?;
        pass(&world, &db, MINUTE);
    }
    roomy(&world).restore("/restored", &Restore::latest(&store), |_| {})?;
    let restored = roomy(&world).open("/restored")?;
    assert!(restored.stats()?.total.sorted_runs > 30);
    assert_eq!(restored.health_with(&store)?, []);
    assert_stays_healthy(&world, &restored);
    Ok(())
}
