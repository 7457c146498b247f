//! Checkpoints and restores that are cut short, or that meet another writer, a close or a full disk.

use std::sync::Mutex;
use std::time::Duration;

use ebbdb::checkpoint::{CheckpointStore, CheckpointerOptions, Restore};
use ebbdb::{Db, Durability, ErrorKind, Result, Timestamp};
use ebbdb_testkit::{Crash, Failure, Fault, OpKind, World};

use crate::support::*;

fn store_in(world: &World) -> CheckpointStore {
    CheckpointStore::in_directory("/store", world.env()).unwrap()
}

fn keeping_one() -> CheckpointerOptions {
    CheckpointerOptions::default().retain(1)
}

fn checkpoint(db: &Db, store: &CheckpointStore) -> Result<()> {
    db.checkpointer(store, keeping_one())?.begin("")?.wait().map(drop)
}

/// Runs `interruption` just before the next operation of this kind on a file whose name contains `part`.
fn interrupt(world: &World, kind: OpKind, part: &'static str, interruption: impl FnOnce() + Send + 'static) {
    let (selects, interruption) = (ops_on(kind, part), Mutex::new(Some(interruption)));
    world.fs.before_each_op(move |_, op| {
        let due = interruption.lock().unwrap().take_if(|_| selects(op));
        due.into_iter().for_each(|interruption| interruption());
    });
}

#[test]
fn a_collector_is_not_misled_by_a_head_that_a_stale_writer_links_late() -> Result<()> {
    let world = World::new(1);
    let (store, (db, data)) = (store_in(&world), create(stepped(&world), plain())?);
    fill(&data, 0..100)?;
    checkpoint(&db, &store)?;
    let other = stepped(&world).open_or_create("/other")?;
    let stale = other.checkpointer(&store, keeping_one())?;
    db.checkpointer(&store, keeping_one())?.close()?;

    // The collector has chosen a head. That one is removed, and the stale writer links its own in the same place.
    let (fs, same_store) = (world.fs.clone(), store.clone());
    interrupt(&world, OpKind::Open, "HEAD-", move || {
        db.checkpointer(&same_store, keeping_one()).unwrap().close().unwrap();
        let is_root = |op: &ebbdb_testkit::Op<'_>| op.kind == OpKind::SyncDir && op.path.ends_with("store");
        fs.inject(Fault::when(is_root, Failure::Io));
        assert_fails(stale.begin("").unwrap().wait(), ErrorKind::Io, "sync");
        // It dies before it learns that it was replaced.
        std::mem::forget(stale);
    });
    store.collect_garbage()?;
    stepped(&world).restore("/restored", &Restore::latest(&store), |_| {})?;
    assert_holds(&*stepped(&world).open("/restored")?.existing_family("data")?, &entries(0..100));
    Ok(())
}

#[test]
fn a_takeover_removes_a_draft_that_has_outlived_the_head_before_it() -> Result<()> {
    let world = World::new(1);
    let (store, (db, _)) = (store_in(&world), create(stepped(&world), plain())?);
    checkpoint(&db, &store)?;
    world.env().fs.create_new("/store/DRAFT-000000000004-00".as_ref()).unwrap();
    db.checkpointer(&store, keeping_one())?.close()?;
    assert!(!world.fs.files().iter().any(|file| file.to_string_lossy().contains("DRAFT")), "{:?}", world.fs);
    Ok(())
}

#[test]
fn a_restore_says_so_when_its_checkpoint_is_retired_under_it() -> Result<()> {
    let world = World::new(1);
    let (store, (db, data)) = (store_in(&world), create(stepped(&world), plain())?);
    fill(&data, 0..100)?;
    checkpoint(&db, &store)?;
    let same_store = store.clone();
    interrupt(&world, OpKind::Create, ".part", move || {
        db.drop_family("data").and_then(|()| checkpoint(&db, &same_store)).unwrap();
    });
    let restore = || stepped(&world).restore("/restored", &Restore::latest(&store), |_| {});
    assert_fails(restore(), ErrorKind::NotFound, "checkpoint 1 was retired");
    assert_eq!(restore()?.checkpoints[0].id, 2);
    Ok(())
}

#[test]
fn what_outlives_a_closed_database_removes_no_table_of_the_one_restored_in_its_place() -> Result<()> {
    let world = World::new(1);
    let (store, (db, data)) = (store_in(&world), create(stepped(&world), plain())?);
    fill(&data, 0..100)?;
    checkpoint(&db, &store)?;
    let outliving = (data.cursor(..), db.barrier("")?.wait()?);
    data.delete(key(0))?;
    data.compact()?;
    db.close()?;

    stepped(&world).restore(DIR, &Restore::latest(&store).replace(), |_| {})?;
    drop(outliving);
    assert_holds(&reopen(stepped(&world))?.1, &entries(0..100));
    Ok(())
}

#[test]
fn the_old_database_clears_away_a_replacement_that_was_cut_short() -> Result<()> {
    let world = World::new(1);
    let (store, (db, data)) = (store_in(&world), create(stepped(&world), plain())?);
    fill(&data, 0..100)?;
    checkpoint(&db, &store)?;
    db.drop_family("data")?;
    db.close()?;

    world.fs.inject(
        Fault::when(|op| op.kind != OpKind::Create && has_extension(op.path, "part"), Failure::Io).until_healed(),
    );
    assert_fails(stepped(&world).restore(DIR, &Restore::latest(&store).replace(), |_| {}), ErrorKind::Io, ".part");
    let world = world.fork(Crash::Process);
    assert_eq!(files_of_kind(&world, "part").len(), 1);
    assert!(stepped(&world).open(DIR)?.families().is_empty());
    assert_eq!(files_of_kind(&world, "part").len(), 0);
    Ok(())
}

#[test]
fn a_savepoint_that_has_failed_can_be_made_again() -> Result<()> {
    let world = World::new(1);
    let (db, data) = create(stepped(&world), plain())?;
    fill(&data, 0..100)?;
    world.fs.inject(Fault::when(ops_on(OpKind::Sync, "/savepoint/"), Failure::NoSpace));
    assert_fails(db.savepoint_to("/savepoint", |_| {}), ErrorKind::NoSpace, "/savepoint");
    db.savepoint_to("/savepoint", |_| {})?;
    assert_holds(&*stepped(&world).open("/savepoint")?.existing_family("data")?, &entries(0..100));
    assert_fails(db.savepoint_to("/savepoint", |_| {}), ErrorKind::InvalidInput, "not empty");
    Ok(())
}

#[test]
fn a_checkpoint_fails_if_a_full_disk_was_rescued_at_its_expense() -> Result<()> {
    let world = World::new(1);
    let (db, data) = create(stepped(&world).durability(Durability::Unlogged), plain().ttl(DAY))?;
    fill(&data, 0..100)?;
    db.flush()?;
    world.clock.advance(HOUR);
    fill(&data, 100..200)?;
    let barrier = db.barrier("")?;
    world.fs.inject(Fault::when(ops_on(OpKind::Append, ".sst"), Failure::NoSpace).until_healed());
    data.reclaim(Some(MINUTE), |_| {})?;
    assert_holds(&data, &entries(100..200));
    world.fs.heal();
    assert_fails(barrier.wait(), ErrorKind::NoSpace, "TTL");
    db.checkpoint_to("/next")?;
    assert_holds(&*stepped(&world).open("/next")?.existing_family("data")?, &entries(100..200));
    Ok(())
}

#[test]
fn a_rescaled_table_stays_while_an_entry_counts_from_its_sources_later_time() -> Result<()> {
    let (world, ttl) = (World::new(1), Duration::from_millis(100));
    let builder = || stepped(&world).event_time();
    let (ahead, data) = create(builder(), plain())?;
    data.put("under a TTL at 1000", "")?;
    ahead.advance_time(Timestamp::from_millis(1000))?;
    // It keeps the merge from writing the time into the entry.
    let snapshot = ahead.snapshot();
    data.configure(plain().ttl(ttl))?;
    data.configure(plain().ttl(None))?;
    data.put("with no TTL", "")?;
    data.compact()?;
    drop(snapshot);
    let behind = builder().open_or_create("/behind")?;

    let [left, right] = [ahead.barrier("")?.wait()?, behind.barrier("")?.wait()?];
    let both =
        Restore::manifest(left.manifest().clone(), DIR).and(Restore::manifest(right.manifest().clone(), "/behind"));
    builder().restore("/both", &both, |_| {})?;
    let db = builder().open("/both")?;
    let data = db.family("data", plain().ttl(ttl))?;
    db.advance_time(Timestamp::from_millis(500))?;
    db.flush()?;
    db.settle()?;
    assert_holds(&data, &[(b"under a TTL at 1000".to_vec(), Vec::new())].into());
    Ok(())
}
