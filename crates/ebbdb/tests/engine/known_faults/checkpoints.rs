//! Checkpoints that do not hold what they should.

use std::sync::Mutex;

use ebbdb::checkpoint::{CheckpointStore, Restore};
use ebbdb::{Durability, ErrorKind, Result};
use ebbdb_testkit::{Crash, Survival, World};

use crate::support::*;

/// facebook/rocksdb#12670.
#[test]
fn a_checkpoint_among_writers_is_whole_and_durable_and_never_changes() -> Result<()> {
    const WRITERS: usize = 4;
    let world = World::new(1);
    let (db, data) = create(threaded(&world), plain())?;
    let copy = db.family("copy", plain())?;
    let acknowledged = Mutex::new([0; WRITERS]);
    let writer = |writer: usize| {
        let (db, data, copy, acknowledged) = (&db, &data, &copy, &acknowledged);
        move |round: usize| {
            let (mut batch, count) = (db.batch(), round as i64 + 1);
            batch.put(data, key(writer), count.to_le_bytes()).put(copy, key(writer), count.to_le_bytes());
            batch.commit([Durability::Logged, Durability::Unlogged, Durability::Synced][round % 3])?;
            acknowledged.lock().unwrap()[writer] = count;
            Ok(())
        }
    };
    let counts_in = |world: &World, path: &str| {
        let db = stepped(world).open_read_only(path)?;
        db.verify(|_| {})?;
        assert_eq!(db.recovery(), &Default::default(), "{path} needed recovery");
        let (data, copy) = (db.existing_family("data")?, db.existing_family("copy")?);
        assert_eq!(scan(&data)?, scan(&copy)?, "{path} holds half a batch");
        Ok::<_, ebbdb::Error>((0..WRITERS).map(|writer| number_at(&data, key(writer))).collect::<Vec<_>>())
    };

    let taken = Mutex::new(Vec::new());
    let take = |_| {
        for number in 0..200 {
            let (path, before) = (format!("/checkpoints/{number}"), *acknowledged.lock().unwrap());
            db.checkpoint_to(&path)?;
            let survival = if number % 2 == 0 { Survival::Nothing } else { Survival::Seeded(number) };
            let counts = counts_in(&world.fork(Crash::PowerCut(survival)), &path)?;
            assert!(counts.iter().zip(before).all(|(count, before)| *count >= before), "{counts:?} lacks {before:?}");
            taken.lock().unwrap().push((path, counts));
        }
        Ok(())
    };
    race(&[&take], &[&writer(0), &writer(1), &writer(2), &writer(3)]);
    data.compact()?;
    db.close()?;
    for (path, counts) in taken.into_inner().unwrap() {
        assert_eq!(counts_in(&world, &path)?, counts, "{path} has changed");
    }
    Ok(())
}

/// apache/spark#41089.
#[test]
fn databases_restored_from_one_checkpoint_never_take_each_others_tables() -> Result<()> {
    let world = World::new(1);
    let store = CheckpointStore::in_directory("/store", world.env())?;
    let (db, data) = create(stepped(&world), plain())?;
    fill(&data, 0..100)?;
    let common = db.checkpointer(&store, Default::default())?.begin("")?.wait()?;

    let branch = |path: &str, seed| {
        stepped(&world).restore(path, &Restore::id(&store, common.id), |_| {})?;
        let db = stepped(&world).open(path)?;
        db.existing_family("data")?.put(key(7), noise(seed, 100))?;
        let manifest = db.checkpointer(&store, Default::default())?.begin("")?.wait()?;
        let new: Vec<_> = manifest.files.iter().filter(|file| file.is_new).cloned().collect();
        let [table] = new.try_into().expect("one flush is new");
        let mut expected = entries(0..100);
        expected.insert(key(7), noise(seed, 100));
        Ok::<_, ebbdb::Error>((manifest.id, table, expected))
    };
    let branches = [branch("/left", 1000)?, branch("/right", 2000)?];
    let [(left_id, left, _), (_, right, _)] = &branches;
    assert_eq!(left.size, right.size);

    // Even from a directory where each table has the other's bytes.
    world.fs.swap(format!("/left/{}", left.name()), format!("/right/{}", right.name())).unwrap();
    for (id, table, expected) in &branches {
        let path = format!("/restored/{id}");
        let restore = Restore::id(&store, *id).reuse_from("/left").reuse_from("/right");
        assert_eq!(stepped(&world).restore(&path, &restore, |_| {})?.fetched_bytes, table.size);
        assert_holds(&*stepped(&world).open(&path)?.existing_family("data")?, expected);
    }
    assert_fails(stepped(&world).open("/left"), ErrorKind::Corruption, &left.name());

    let [first, second] = [left, right].map(|file| format!("/store/objects/{}", file.location.clone().unwrap().object));
    world.fs.swap(first, second).unwrap();
    let restored = stepped(&world).restore("/swapped", &Restore::id(&store, *left_id), |_| {});
    assert_fails(restored, ErrorKind::Corruption, "checksum");
    assert_fails(store.verify(None, |_| {}), ErrorKind::Corruption, "checksum");
    Ok(())
}
