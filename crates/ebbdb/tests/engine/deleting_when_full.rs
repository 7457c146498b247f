//! A full disk can be freed by deleting, and work that it refuses is not done again in vain.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use ebbdb::testing::Tuning;
use ebbdb::{Db, DbBuilder, Durability, ErrorKind, Family, Result};
use ebbdb_testkit::{Crash, OpKind, Survival, World};

use crate::support::*;

const VALUE_BYTES: usize = 1000;
const FLUSHED: usize = 4000;
const UNFLUSHED: usize = 1500;

fn builder(world: &World) -> DbBuilder {
    let sizes = Tuning { memtable_bytes: 4 << 20, table_bytes_least: 64 << 10, table_bytes_most: 64 << 10, ..tiny() };
    Db::builder().env(world.env()).tuning(Tuning { has_threads: false, ..sizes })
}

fn put_all(family: &Family, numbers: impl IntoIterator<Item = usize>) -> Result<()> {
    numbers.into_iter().try_for_each(|number| family.put(key(number), noise(number, VALUE_BYTES)))
}

/// Leaves no free byte, whatever has been freed since the last call.
fn fill_disk(world: &World) {
    world.fs.set_capacity(Some(world.fs.used_bytes()));
}

/// The family "data" has tables, and "busy" has writes that cannot be flushed.
fn stuck(is_restarted: bool) -> Result<(World, Db, Family)> {
    let mut world = World::new(1);
    let (mut db, mut data) = create(builder(&world), plain())?;
    put_all(&data, 0..FLUSHED)?;
    db.flush()?;
    db.settle()?;
    let busy = db.family("busy", plain())?;
    put_all(&busy, 0..UNFLUSHED)?;
    fill_disk(&world);
    assert_fails(put_all(&busy, [UNFLUSHED]), ErrorKind::NoSpace, DIR);
    run_background(&db);
    if is_restarted {
        world = world.fork(Crash::Process);
        fill_disk(&world);
        (db, data) = reopen(builder(&world))?;
        run_background(&db);
    }
    fill_disk(&world);
    Ok((world, db, data))
}

#[test]
fn deleting_keys_a_range_or_a_family_frees_a_disk_with_no_byte_left() -> Result<()> {
    type Deletion = fn(&Db, &Family) -> Result<()>;
    let deletions: [(Deletion, usize); 5] = [
        (|_, data| data.delete_range(..), 0),
        (|_, data| data.delete_range(key(100)..), 100),
        (|_, data| (100..FLUSHED).try_for_each(|number| data.delete(key(number))), 100),
        (|_, data| scattered(FLUSHED).filter(|number| number % 4 > 0).try_for_each(|at| data.delete(key(at))), 1000),
        (|db, _| db.drop_family("data").and_then(|()| db.family("data", plain()).map(drop)), 0),
    ];
    for (delete, left) in deletions {
        for is_restarted in [false, true] {
            let (world, db, data) = stuck(is_restarted)?;
            delete(&db, &data)?;
            db.flush()?;
            db.settle()?;
            put_all(&db.existing_family("busy")?, UNFLUSHED..UNFLUSHED + 100)?;
            db.sync()?;

            let after = builder(&world.fork(Crash::PowerCut(Survival::Nothing))).open_read_only(DIR)?;
            assert_eq!(after.existing_family("data")?.iter().count(), left);
            assert_eq!(after.existing_family("busy")?.iter().count(), UNFLUSHED + 100);
        }
    }
    Ok(())
}

#[test]
fn deleting_what_could_not_be_flushed_frees_the_disk_with_any_durability() -> Result<()> {
    for durability in [Durability::Unlogged, Durability::Logged, Durability::Synced] {
        let (world, db, _) = stuck(false)?;
        let full = world.fs.used_bytes();
        db.existing_family("busy")?.with_durability(durability).delete_range(..)?;
        db.flush()?;
        assert!(world.fs.used_bytes() < full - (UNFLUSHED * VALUE_BYTES) as u64 / 2);
    }
    Ok(())
}

#[test]
fn a_snapshot_keeps_what_is_deleted_on_a_full_disk_until_it_is_dropped() -> Result<()> {
    let (_world, db, data) = stuck(false)?;
    let then = db.snapshot();
    data.delete_range(..)?;
    assert_fails(db.flush(), ErrorKind::NoSpace, DIR);
    assert_eq!(then.read(&data).iter().count(), FLUSHED);
    drop(then);
    db.flush()
}

#[test]
fn a_refused_write_does_not_redo_a_flush_that_cannot_fit() -> Result<()> {
    let (world, db, data) = stuck(false)?;
    world.fs.set_capacity(Some(world.fs.used_bytes() + (UNFLUSHED * VALUE_BYTES) as u64 / 2));
    assert_fails(db.flush(), ErrorKind::NoSpace, DIR);

    let tables_begun = Arc::new(AtomicUsize::new(0));
    let (counter, is_new_table) = (tables_begun.clone(), ops_on(OpKind::Create, ".sst"));
    world.fs.before_each_op(move |_, op| _ = counter.fetch_add(is_new_table(op).into(), SeqCst));
    for _ in 0..5 {
        assert_fails(data.put("key", "value"), ErrorKind::NoSpace, DIR);
    }
    assert_eq!(tables_begun.load(SeqCst), 0);
    world.fs.set_capacity(None);
    data.put("key", "value")
}

#[test]
fn opening_on_a_full_disk_keeps_the_room_that_reclaiming_needs() -> Result<()> {
    let mut world = World::new(2);
    let (db, data) = create(builder(&world), plain().ttl(HOUR))?;
    put_all(&data, 0..10_000)?;
    db.flush()?;
    data.put("in the log", "")?;
    for _ in 0..3 {
        world = world.fork(Crash::Process);
        fill_disk(&world);
        run_background(&builder(&world).open(DIR)?);
    }
    fill_disk(&world);
    world.clock.advance(2 * HOUR);
    reopen(builder(&world))?.1.reclaim(None, |_| {})?;
    assert!(world.fs.used_bytes() < 100_000);
    Ok(())
}

#[test]
fn a_reclaim_that_fails_has_changed_no_ttl() -> Result<()> {
    let (world, _db, data) = stuck(false)?;
    // Entries that had no TTL count as written when they get one, so this frees nothing yet.
    assert_fails(data.reclaim(Some(MINUTE), |_| {}), ErrorKind::NoSpace, DIR);
    assert_eq!(data.stats()?.ttl, None);
    assert_eq!(reopen(builder(&world.fork(Crash::Process)))?.1.stats()?.ttl, None);
    Ok(())
}
