//! A crash or a failure at any step leaves no part of a database that opens, and loses nothing.

use std::sync::{Arc, Mutex};

use ebbdb_rocksdb_files::{Contents, ORIGINALS_FOLDER};
use ebbdb_testkit::{Crash, Failure, Fault, Survival};

use super::*;

const FIXTURE: &str = "11.8-v3-zlib";

/// The machines that a crash before each change of the disk during `work` would leave, and one after the last.
fn crashes_during(world: &World, kinds: &'static [Crash], work: impl FnOnce()) -> Vec<World> {
    let crashed = Arc::new(Mutex::new(Vec::new()));
    let gathered = crashed.clone();
    world.before_each_op(move |world, op| {
        if op.kind.mutates() {
            gathered.lock().unwrap().extend(kinds.iter().map(|&crash| world.fork(crash)));
        }
    });
    work();
    world.fs.clear_hook();
    std::mem::take(&mut *crashed.lock().unwrap())
}

const CRASHES: [Crash; 4] = [
    Crash::Process,
    Crash::PowerCut(Survival::Nothing),
    Crash::PowerCut(Survival::Seeded(1)),
    Crash::PowerCut(Survival::Seeded(2)),
];

fn finish_import(world: &World) {
    if contents(world, DB).is_err() {
        import(world).into_new(DB, |_| {}).unwrap();
    }
    assert_eq!(contents(world, DB).unwrap(), expected(FIXTURE));
}

#[test]
fn an_import_is_whole_or_does_not_open_and_can_be_run_again() {
    let world = world_with(FIXTURE);
    let crashed = crashes_during(&world, &CRASHES, || _ = import(&world).limits(TIGHT).into_new(DB, |_| {}).unwrap());
    assert_eq!(contents(&world.fork(CRASHES[1]), DB).unwrap(), expected(FIXTURE));
    let mut unfinished = 0;
    for world in crashed {
        if contents(&world, DB).is_err() && files(&world, DB).contains_key("CURRENT") {
            assert_refused(builder(&world).open_or_create(DB), ErrorKind::InvalidInput, "unfinished import");
            unfinished += 1;
        }
        finish_import(&world);
    }
    assert!(unfinished > 100);
}

/// Checks the state that an interruption left, converts again, and checks the end.
fn finish_conversion(world: &World, originals: &BTreeMap<String, Vec<u8>>) -> Contents {
    let found = source(world).contents().unwrap();
    match found {
        Contents::RocksDb => {
            let now = files(world, ROCKS);
            assert!(originals.iter().all(|(name, bytes)| now.get(name) == Some(bytes)));
        }
        Contents::UnfinishedConversion => {
            assert_refused(builder(world).open_or_create(ROCKS), ErrorKind::InvalidInput, "unfinished conversion");
            assert_eq!(source(world).families().unwrap().len(), 1);
            assert!(source(world).options().unwrap().is_some());
        }
        _ => assert_eq!(found, Contents::Other),
    }
    assert_eq!(import(world).in_place(|_| {}).unwrap().is_some(), found == Contents::RocksDb);
    // The call that finished it has made it durable.
    let world = if found == Contents::Other { world } else { &world.fork(CRASHES[1]) };
    assert_eq!(contents(world, ROCKS).unwrap(), expected(FIXTURE));
    assert_eq!(&files(world, Path::new(ROCKS).join(ORIGINALS_FOLDER)), originals);
    assert!(files(world, ROCKS).keys().all(|name| name == "CURRENT" || !originals.contains_key(name)));
    found
}

#[test]
fn a_conversion_survives_a_crash_at_any_step_and_another_while_it_finishes() {
    let world = world_with(FIXTURE);
    let originals = files(&world, ROCKS);
    let mut resumed = 0;
    for (number, world) in
        crashes_during(&world, &CRASHES, || _ = import(&world).in_place(|_| {}).unwrap()).iter().enumerate()
    {
        let again = world.fork(Crash::Process);
        if finish_conversion(world, &originals) == Contents::UnfinishedConversion && number % 4 == 0 {
            for world in crashes_during(&again, &CRASHES[2..3], || _ = import(&again).in_place(|_| {}).unwrap()) {
                finish_conversion(&world, &originals);
                resumed += 1;
            }
        }
    }
    assert!(resumed > 100);
}

#[test]
fn a_failure_at_any_step_is_an_error_or_harmless() {
    let intact = world_with(FIXTURE);
    let originals = files(&intact, ROCKS);
    for is_in_place in [false, true] {
        for step in 0.. {
            let world = intact.fork(Crash::Process);
            world.fs.inject(Fault::at(world.fs.op_count() + step, Failure::Io));
            let is_done = match is_in_place {
                true => import(&world).in_place(|_| {}).is_ok(),
                false => import(&world).into_new(DB, |_| {}).is_ok(),
            };
            world.fs.heal();
            if is_done {
                assert_eq!(contents(&world, if is_in_place { ROCKS } else { DB }).unwrap(), expected(FIXTURE));
            }
            if is_in_place {
                _ = finish_conversion(&world, &originals)
            } else {
                finish_import(&world)
            }
            if world.fs.faults_fired() == 0 {
                assert!(step > 50);
                break;
            }
        }
    }
}

#[test]
fn a_conversion_checks_for_room_and_leaves_the_applications_files() {
    let world = world_with(FIXTURE);
    write_file(&world, "/rocks/notes.txt", b"the application's");
    let before = files(&world, ROCKS);
    world.fs.set_capacity(Some(world.fs.used_bytes() + (1 << 20)));
    assert_refused(import(&world).in_place(|_| {}), ErrorKind::NoSpace, "needs 17 MiB, and 1 MiB are free");
    assert_eq!(files(&world, ROCKS), before);

    world.fs.set_capacity(None);
    import(&world).in_place(|_| {}).unwrap();
    assert_eq!(world.fs.read("/rocks/notes.txt").unwrap(), b"the application's");
}
