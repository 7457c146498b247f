//! Full disks, failed calls and power cuts.

use std::sync::{Arc, Mutex};

use ebbdb::{Durability, ErrorKind, Result, TableReads};
use ebbdb_testkit::{Crash, Failure, Fault, OpKind, Survival, World};

use crate::support::*;

fn power_cuts(world: &World) -> impl Iterator<Item = World> {
    let survivals = [Survival::Nothing, Survival::Everything].into_iter().chain((0..6).map(Survival::Seeded));
    survivals.map(|survival| world.fork(Crash::PowerCut(survival)))
}

/// facebook/rocksdb#6316.
#[test]
fn a_full_disk_at_the_manifest_leaves_the_database_openable() -> Result<()> {
    for kind in [OpKind::Append, OpKind::Sync] {
        let fault = || Fault::when(ops_on(kind, "MANIFEST"), Failure::NoSpace).until_healed();
        for fault in [fault(), fault().short_write(), fault().after_effect()] {
            let world = World::new(1);
            let (db, data) = create(stepped(&world), plain())?;
            fill(&data, scattered(500))?;
            db.settle()?;
            fill(&data, [0])?;
            db.sync()?;
            world.fs.inject(fault);
            assert_fails(data.compact(), ErrorKind::NoSpace, "MANIFEST");
            idle(&world, &db, MINUTE);
            assert_fails(db.close(), ErrorKind::NoSpace, "MANIFEST");
            for world in power_cuts(&world).chain([world.fork(Crash::Process)]) {
                assert_holds(&reopen(stepped(&world))?.1, &entries(0..500));
            }
        }
    }
    Ok(())
}

/// near/nearcore#2625.
#[test]
fn no_table_runs_ahead_of_the_log() -> Result<()> {
    let world = World::new(2);
    let (db, data) = create(stepped(&world), plain())?;
    let quiet = db.family("quiet", plain())?;
    for number in 0..600 {
        db.batch()
            .put(&data, key(number), noise(number, 100))
            .put(&quiet, key(number), "")
            .commit(Durability::Logged)?;
        if number == 400 {
            data.compact()?;
        }
    }
    world.fs.set_capacity(Some(world.fs.used_bytes() + 100));
    assert_fails(db.flush(), ErrorKind::NoSpace, DIR);
    for world in power_cuts(&world) {
        world.fs.set_capacity(None);
        let (db, data) = reopen(stepped(&world))?;
        let count = db.existing_family("quiet")?.iter().count();
        assert!(count > 400);
        assert_holds(&data, &entries(0..count));
    }
    Ok(())
}

/// facebook/rocksdb#11643, facebook/rocksdb#919.
#[test]
fn there_is_a_way_back_from_a_full_disk() -> Result<()> {
    let world = World::new(3);
    let (_db, data) = create(stepped(&world), plain())?;
    world.fs.set_capacity(Some(200_000));
    let refused = (0..).find(|&number| fill(&data, [number]).is_err()).unwrap();
    assert_holds(&data, &entries(0..refused));
    world.fs.set_capacity(None);
    fill(&data, refused..refused + 10)?;
    assert_holds(&reopen(stepped(&world.fork(Crash::Process)))?.1, &entries(0..refused + 10));
    Ok(())
}

/// facebook/rocksdb#931.
#[test]
fn opening_on_a_full_disk_reads_or_says_why_not() -> Result<()> {
    let world = World::new(4);
    let (_db, data) = create(stepped(&world), plain())?;
    fill(&data, 0..500)?;
    let world = world.fork(Crash::Process);
    world.fs.set_capacity(Some(world.fs.used_bytes()));
    assert_holds(&*stepped(&world).open_read_only(DIR)?.existing_family("data")?, &entries(0..500));
    let (db, data) = reopen(stepped(&world))?;
    assert_holds(&data, &entries(0..500));
    assert_fails(db.close(), ErrorKind::NoSpace, DIR);
    assert_fails(stepped(&world).open_or_create("/new"), ErrorKind::NoSpace, "/new");
    world.fs.set_capacity(None);
    assert_holds(&reopen(stepped(&world))?.1, &entries(0..500));
    stepped(&world).open_or_create("/new")?.close()
}

/// fjall-rs/fjall#304.
#[test]
fn no_sync_succeeds_over_a_hole_in_the_log() -> Result<()> {
    for (kind, failure) in
        [OpKind::Append, OpKind::Sync].into_iter().flat_map(|kind| [(kind, Failure::Io), (kind, Failure::NoSpace)])
    {
        let world = World::new(5);
        let (db, data) = create(stepped(&world), plain())?;
        fill(&data, 0..50)?;
        world.fs.inject(Fault::when(ops_on(kind, ".wal"), failure).short_write());
        assert!(db.batch().put(&data, "unknown", noise(0, 5000)).commit(Durability::Synced).is_err());
        let later = fill(&data, 50..60).and_then(|()| db.sync());
        if failure == Failure::Io {
            assert_fails(later, ErrorKind::Stopped, ".wal");
            assert_fails(db.sync(), ErrorKind::Stopped, ".wal");
        } else {
            later?;
            let mut found = scan(&after_power_cut(&world)?)?;
            found.remove(&b"unknown"[..]);
            assert!(found == entries(0..60));
        }
    }
    Ok(())
}

/// RocksDB's changelog, 8.7.0.
#[test]
fn a_failed_read_is_never_taken_for_the_end_of_the_data() -> Result<()> {
    let image = World::new(6);
    let (db, data) = create(stepped(&image), plain())?;
    fill(&data, scattered(500))?;
    db.close()?;
    for compacts in [false, true] {
        for reads in 0.. {
            let world = image.fork(Crash::Process);
            let (db, data) = reopen(stepped(&world).table_reads(TableReads::Pread))?;
            let first = world.fs.op_count() + reads;
            world.fs.inject(Fault::when(move |op| op.kind == OpKind::Read && op.number >= first, Failure::Io));
            let outcome =
                if compacts { data.compact() } else { scan(&data).map(|all| assert!(all == entries(0..500))) };
            if world.fs.faults_fired() == 0 {
                assert!(reads > 10);
                break;
            }
            assert!(outcome.err().is_none_or(|error| error.to_string().contains(".sst")));
            assert!(scan(&data)? == entries(0..500));
            _ = db.close();
            assert!(scan(&reopen(stepped(&world))?.1)? == entries(0..500));
        }
    }
    Ok(())
}

/// RocksDB's changelog, 7.6.0.
#[test]
fn syncs_go_on_after_a_family_is_dropped() -> Result<()> {
    let world = World::new(7);
    let db = stepped(&world).durability(Durability::Unlogged).open_or_create(DIR)?;
    fill(&db.family("first", plain())?, 0..300)?;
    let data = db.family("data", plain())?;
    db.drop_family("first")?;
    fill(&data, 0..300)?;
    db.flush()?;
    for world in power_cuts(&world) {
        let (db, data) = reopen(stepped(&world))?;
        assert_eq!(db.families().len(), 1);
        assert_holds(&data, &entries(0..300));
    }
    Ok(())
}

/// The images that a power cut leaves before each file operation of `work`.
fn power_cuts_during(world: &World, work: impl FnOnce() -> Result<()>) -> Result<Vec<World>> {
    let images = Arc::new(Mutex::new(Vec::new()));
    let taken = images.clone();
    world.before_each_op(move |world, op| {
        if op.kind.mutates() {
            taken.lock().unwrap().push(world.fork(Crash::PowerCut(Survival::Seeded(op.number))));
        }
    });
    work()?;
    world.fs.clear_hook();
    Ok(std::mem::take(&mut images.lock().unwrap()))
}

/// spacejam/sled#1533.
#[test]
fn a_power_cut_at_any_operation_leaves_metadata_that_opens() -> Result<()> {
    let builder = |world: &World| {
        stepped(world).tuning(ebbdb::testing::Tuning { has_threads: false, manifest_edit_bytes: 0, ..tiny() })
    };
    let recover = |world: &World| {
        let (db, data) = create(builder(world), plain())?;
        assert_holds(&data, &entries(0..data.iter().count()));
        db.close()
    };
    let world = World::new(8);
    let images = power_cuts_during(&world, || {
        let (db, data) = create(builder(&world), plain())?;
        (0..5).try_for_each(|number| fill(&data, [number]).and_then(|()| db.flush()))?;
        db.close()
    })?;
    assert!(images.len() > 50);
    for image in images {
        power_cuts_during(&image, || recover(&image))?.iter().try_for_each(recover)?;
    }
    Ok(())
}

/// facebook/rocksdb#3284, google/leveldb#128.
#[test]
fn tables_that_cannot_be_mapped_are_read_with_pread() -> Result<()> {
    let world = World::new(9);
    let (db, data) = create(stepped(&world), plain())?;
    let reads_of_a_scan = |count| {
        db.flush().unwrap();
        let before = world.fs.op_count();
        assert_holds(&data, &entries(0..count));
        world.fs.op_count() - before
    };
    fill(&data, 0..300)?;
    assert_eq!(reads_of_a_scan(300), 0);
    world.fs.set_mappings(false);
    fill(&data, 300..600)?;
    assert!(reads_of_a_scan(600) > 0);
    data.compact()?;
    assert_holds(&data, &entries(0..600));
    db.verify(|_| {}).map(drop)
}
