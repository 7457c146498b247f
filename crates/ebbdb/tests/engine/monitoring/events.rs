//! A listener hears of everything, and can do no harm.

use std::path::Path;
use std::sync::mpsc::channel;
use std::sync::{Arc, Mutex};

use ebbdb::monitor::Event;
use ebbdb::{Db, DbBuilder, Result, Stall, Trigger};
use ebbdb_testkit::{Crash, Failure, Fault, OpKind, World};

use super::{pass, roomy, slow_down, store_in, write};
use crate::support::*;

/// All that a listener hears of the database that `run` opens and closes.
fn heard(builder: DbBuilder, run: impl FnOnce(DbBuilder) -> Result<()>) -> Result<Vec<Event>> {
    let (sender, events) = channel();
    run(builder.listener(move |db, event| _ = sender.send((db.to_owned(), event.clone()))))?;
    let (paths, events): (Vec<_>, _) = events.try_iter().unzip();
    assert!(paths.iter().all(|path| path == Path::new(DIR)));
    Ok(events)
}

#[test]
fn flushes_and_compactions_come_in_order_with_their_figures() -> Result<()> {
    let mut sizes = (0, 0);
    let events = heard(roomy(&World::new(1)), |builder| {
        let (db, data) = create(builder, plain())?;
        (0..4).try_for_each(|_| write(&data, 0..100))?;
        sizes.0 = data.stats()?.disk_bytes;
        db.settle()?;
        sizes.1 = data.stats()?.disk_bytes;
        data.compact()?;
        db.close()
    })?;
    let [flushes @ .., Event::Compaction { family, trigger, input_bytes, written_bytes, .. }, manual] = &events[..]
    else {
        panic!("{events:?}")
    };
    assert_eq!((&**family, *trigger, (*input_bytes, *written_bytes)), ("data", Trigger::FreshRuns, sizes));
    assert!(matches!(manual, Event::Compaction { trigger: Trigger::Manual, .. }), "{manual}");
    let flushed =
        flushes.iter().map(|flush| if let Event::Flush { written_bytes, .. } = flush { *written_bytes } else { 0 });
    assert_eq!((flushes.len(), flushed.sum()), (4, sizes.0));
    Ok(())
}

#[test]
fn each_trouble_is_reported_once() -> Result<()> {
    let earlier = World::new(1);
    let (_db, data) = create(roomy(&earlier), plain())?;
    data.put("whole", "")?;
    earlier.fs.set_capacity(Some(earlier.fs.used_bytes() + 10));
    data.put("torn", "").unwrap_err();
    let world = earlier.fork(Crash::Process);
    world.fs.set_capacity(None);

    let events = heard(roomy(&world), |builder| {
        let (db, data) = reopen(builder)?;
        db.flush()?;
        world.clock.step_wall(3_600_000);
        (0..10).for_each(|_| pass(&world, &db, MINUTE));

        data.put("key", "value")?;
        world.fs.set_capacity(Some(0));
        (0..3).for_each(|_| _ = db.flush().unwrap_err());
        world.fs.set_capacity(None);
        db.flush()?;

        let checkpointer = db.checkpointer(&store_in(&world)?, Default::default())?;
        world.fs.inject(Fault::when(ops_on(OpKind::Create, "/store"), Failure::Io));
        checkpointer.begin([])?.wait().unwrap_err();
        checkpointer.begin([])?.wait()?;

        world.fs.inject(Fault::when(ops_on(OpKind::Append, ".wal"), Failure::Io));
        (0..3).for_each(|_| _ = data.put("key", "value").unwrap_err());
        db.close().unwrap_err();
        Ok(())
    })?;
    let troubles: Vec<_> = events.iter().filter(|event| !matches!(event, Event::Flush { .. })).collect();
    let is_as_expected = matches!(
        troubles[..],
        [
            Event::TornTail(_),
            Event::ClockStep { step: HOUR, is_believed: false, .. },
            Event::ClockStep { step: HOUR, is_believed: true, .. },
            Event::DiskFull { .. },
            Event::Resumed,
            Event::CheckpointFailed { id: 1, .. },
            Event::Checkpoint { id: 2, .. },
            Event::Stopped { .. },
        ]
    );
    assert!(is_as_expected, "{troubles:#?}");
    Ok(())
}

#[test]
fn stalls_add_up_to_their_count() -> Result<()> {
    let (world, mut counted) = (World::new(1), Default::default());
    let events = heard(stepped(&world), |builder| {
        let (db, data) = create(builder, plain())?;
        slow_down(&world, ".sst", MINUTE / 600);
        fill(&data, 0..3000)?;
        pass(&world, &db, MINUTE);
        counted = stalls(&db, Stall::WriteBuffers).duration;
        db.close()
    })?;
    let stalls = events.iter().filter_map(|event| match event {
        Event::Stall { cause: Stall::WriteBuffers, duration, .. } => Some(*duration),
        _ => None,
    });
    assert!(!counted.is_zero());
    assert_eq!(stalls.sum::<std::time::Duration>(), counted);
    Ok(())
}

#[test]
fn a_listener_may_panic_and_may_write_to_and_close_its_database() -> Result<()> {
    without_hanging(|| {
        let (world, shared) = (World::new(1), Arc::new(Mutex::new(None::<Db>)));
        let (own, (closed, has_closed)) = (shared.clone(), channel());
        let builder = threaded(&world).listener(move |_, event| {
            assert!(!matches!(event, Event::Flush { family, .. } if family == "fatal"), "the listener panics");
            let Some(db) = own.lock().unwrap().take() else { return };
            db.family("data", plain().ttl(DAY)).unwrap().put("by", "the listener").unwrap();
            db.health().unwrap();
            closed.send(db.close()).unwrap();
        });
        let (db, data) = create(builder, plain())?;
        write(&db.family("fatal", plain())?, 0..1)?;
        *shared.lock().unwrap() = Some(db.clone());
        data.put("key", "value")?;
        drop(db.barrier([])?);
        has_closed.recv().unwrap()?;
        assert_eq!(scan(&reopen(threaded(&world))?.1)?.len(), 2);
        Ok(())
    })
}

#[test]
fn a_stuck_listener_holds_nothing_up_and_hears_what_it_missed() -> Result<()> {
    const FAMILIES: u64 = 100;
    const FLUSHES: u64 = 45;
    let (gate, (sender, events)) = (Arc::new(Mutex::new(())), channel());
    let (own, shut) = (gate.clone(), gate.lock().unwrap());
    let builder = stepped(&World::new(1)).listener(move |_, event| _ = (own.lock(), sender.send(event.clone())));
    let db = builder.open_or_create(DIR)?;
    let fifo = || plain().style(STYLES[2]);
    let families: Vec<_> = (0..FAMILIES).map(|number| db.family(&number.to_string(), fifo())).collect::<Result<_>>()?;
    for _ in 0..FLUSHES {
        let mut batch = db.batch();
        families.iter().for_each(|family| _ = batch.put(family, "key", "value"));
        batch.commit(ebbdb::Durability::Unlogged)?;
        db.flush()?;
    }
    drop(shut);
    let mut flushes = 0;
    loop {
        match events.recv().unwrap() {
            Event::Missed { events, .. } => break assert_eq!(flushes + events, FAMILIES * FLUSHES),
            _ => flushes += 1,
        }
    }
    Ok(())
}
