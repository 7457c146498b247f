//! What a repair refuses, and what it leaves when it cannot finish.

use std::sync::{Arc, Mutex};

use ebbdb::{ErrorKind, Result};
use ebbdb_testkit::{Crash, Failure, Fault, Survival, World};

use super::history::{builder, live, state, stopped};
use super::{TARGET, source_files};
use crate::support::{DIR, stepped};

#[test]
fn a_repair_that_should_not_start_touches_nothing() -> Result<()> {
    let world = World::new(1);
    let db = live(&world, 1, 500)?;
    builder(&world).open_or_create("/taken")?;
    let refusal = |builder: ebbdb::DbBuilder, source, target| {
        let before = world.fs.files();
        let error = builder.repair(source, target, |_| {}).unwrap_err();
        assert_eq!(world.fs.files(), before, "{error}");
        error.kind()
    };
    assert_eq!(refusal(builder(&world), DIR, TARGET), ErrorKind::Locked);
    db.close()?;
    assert_eq!(refusal(builder(&world), DIR, "/taken"), ErrorKind::InvalidInput);
    assert_eq!(refusal(builder(&world), DIR, DIR), ErrorKind::InvalidInput);
    assert_eq!(refusal(builder(&world), DIR, "/db/inside"), ErrorKind::InvalidInput);
    assert_eq!(refusal(builder(&world), "/nowhere", TARGET), ErrorKind::NotFound);
    assert_eq!(refusal(stepped(&world), DIR, TARGET), ErrorKind::Unsupported, "a comparator is not given");
    Ok(())
}

#[test]
fn a_crash_leaves_the_whole_result_or_nothing_that_opens() -> Result<()> {
    let (world, expected) = stopped(1, 700)?;
    let images = Arc::new(Mutex::new(Vec::new()));
    let taken = images.clone();
    world.before_each_op(move |world, op| {
        let crashes = [Crash::Process, Crash::PowerCut(Survival::Seeded(1)), Crash::PowerCut(Survival::Seeded(2))];
        taken.lock().unwrap().extend(crashes.into_iter().filter(|_| op.kind.mutates()).map(|crash| world.fork(crash)));
    });
    builder(&world).repair(DIR, TARGET, |_| {})?;
    world.fs.clear_hook();
    let mut opened = 0;
    for image in images.lock().unwrap().iter() {
        match builder(image).open(TARGET) {
            Ok(db) => {
                assert_eq!(state(&db)?, expected);
                opened += 1;
            }
            Err(_) => assert!(image.fs.read(format!("{TARGET}/CURRENT")).is_err()),
        }
    }
    assert!((1..=3).contains(&opened), "only a crash before the last sync can leave it whole, but {opened} did");
    Ok(())
}

#[test]
fn after_any_failed_call_the_same_repair_can_be_run_again() -> Result<()> {
    let (sound, expected) = stopped(1, 700)?;
    for number in 0.. {
        let world = sound.fork(Crash::Process);
        world.fs.inject(Fault::at(number, Failure::Io));
        let first = builder(&world).repair(DIR, TARGET, |_| {});
        if world.fs.faults_fired() == 0 {
            break;
        }
        if first.is_err() {
            builder(&world).repair(DIR, TARGET, |_| {}).inspect_err(|_| println!("after {first:?}"))?;
        }
        assert_eq!(state(&builder(&world).open(TARGET)?)?, expected, "operation {number}");
        assert!(source_files(&world) == source_files(&sound));
    }
    Ok(())
}
