//! Lost, stale and resurrected entries on a healthy disk.

use ebbdb::testing::Tuning;
use ebbdb::{Append, Db, Durability, Family, Result, Style};
use ebbdb_testkit::{Crash, Rng, World};

use crate::support::*;

/// fjall-rs/fjall#230. Threads that step add workers to the pool's. `STRESS=12` gives the report's 250,000 keys.
#[test]
fn several_background_workers_lose_nothing() -> Result<()> {
    without_hanging(|| {
        let count = 21_000 * count_from_env("STRESS", 1);
        let builder = threaded(&World::new(1)).tuning(Tuning { memtable_bytes: 128 << 10, ..tiny() });
        let (db, data) = create(builder.clone(), plain())?;
        let write = |writer: usize| fill(&data, scattered(count).skip(writer).step_by(2));
        let compact =
            |round: usize| data.compact_range(key(round * 997 % count)..key(round * 997 % count + 50), |_| {});
        let step = |_| {
            db.step();
            Ok(())
        };
        race(&[&write, &write], &[&compact, &step, &step, &step]);
        assert_holds(&data, &entries(0..count));
        db.close()?;
        assert!(scan(&reopen(builder)?.1)? == entries(0..count));
        Ok(())
    })
}

/// cockroachdb/pebble#1165. `kills` does the same to a real process.
#[test]
fn unsynced_writes_survive_a_crash_of_the_process() -> Result<()> {
    let world = World::new(2);
    let (_db, data) = create(stepped(&world), plain())?;
    for count in (37..1000).step_by(37) {
        fill(&data, count - 37..count)?;
        assert_holds(&reopen(stepped(&world.fork(Crash::Process)))?.1, &entries(0..count));
    }
    Ok(())
}

/// Appends 40 KB to one key, between others, with a snapshot after every few operands.
fn append_under_snapshots(data: &Family) -> Result<Vec<(ebbdb::Snapshot, Contents)>> {
    let (mut model, mut snapshots) = (Contents::new(), Vec::new());
    for turn in 0..400 {
        data.merge(key(200), noise(turn, 100))?;
        model.entry(key(200)).or_default().extend(noise(turn, 100));
        if turn != 200 {
            fill(data, [turn])?;
            model.extend(entries([turn]));
        }
        if turn % 21 == 0 {
            snapshots.push((data.db().snapshot(), model.clone()));
        }
    }
    Ok(snapshots)
}

/// slatedb/slatedb#1769.
#[test]
fn merge_operands_survive_a_table_boundary_and_an_interrupted_compaction() -> Result<()> {
    let world = World::new(3);
    let (_db, data) = create(stepped(&world), plain().merge_operator(Append))?;
    let snapshots = append_under_snapshots(&data)?;
    let mut interrupted = Vec::new();
    data.compact_range(.., |_| interrupted.push(world.fork(Crash::Process)))?;
    assert!(interrupted.len() > 3);
    for world in interrupted {
        let (_db, data) = reopen(stepped(&world))?;
        data.compact()?;
        assert_holds(&data, &snapshots.last().unwrap().1);
    }
    Ok(())
}

/// slatedb/slatedb#1367.
#[test]
fn a_key_with_more_versions_than_a_table_holds_is_never_stale() -> Result<()> {
    let (db, data) = create(stepped(&World::new(4)), plain().merge_operator(Append))?;
    let snapshots = append_under_snapshots(&data)?;
    for reshape in [Db::flush, Db::settle, |db: &Db| db.existing_family("data")?.compact()] {
        reshape(&db)?;
        snapshots.iter().for_each(|(snapshot, model)| assert_holds(&snapshot.read(&data), model));
    }
    Ok(())
}

/// A family that has had three levels, and the count of its keys.
fn three_levels(world: &World) -> Result<(Db, Family, usize)> {
    const COUNT: usize = 20_000;
    let tuning = Tuning { has_threads: false, memtable_bytes: 4 << 10, table_bytes_most: 64 << 10, ..tiny() };
    let builder = stepped(world).tuning(tuning).durability(Durability::Unlogged);
    let (db, data) = create(builder, plain().style(Style::Leveled))?;
    let mut deepest = 0;
    for (at, number) in scattered(COUNT).enumerate() {
        fill(&data, [number])?;
        if at % 50 == 0 {
            run_background(&db);
            deepest = deepest.max(data.stats()?.runs.iter().filter(|run| run.is_level).count());
        }
    }
    assert!(deepest >= 3, "only {deepest} levels");
    Ok((db, data, COUNT))
}

/// google/leveldb#184, facebook/rocksdb#2722.
#[test]
fn point_deletes_are_not_undone_by_partial_compactions() -> Result<()> {
    let (db, data, count) = three_levels(&World::new(5))?;
    let (mut rng, doomed) = (Rng::new(5), 3000);
    for (at, number) in scattered(doomed).enumerate() {
        data.delete(key(number))?;
        db.step();
        if at % 300 == 0 {
            let start = rng.below(2 * doomed);
            data.compact_range(key(start)..key(start + rng.below(500)), |_| {})?;
        }
    }
    while db.step() {
        assert_eq!(data.range(..key(doomed)).count(), 0);
    }
    assert!(scan(&data)? == entries(doomed..count));
    Ok(())
}

/// dgraph-io/badger#2143.
#[test]
fn no_deleted_key_returns_when_the_tree_shrinks_and_grows_again() -> Result<()> {
    let (db, data, count) = three_levels(&World::new(6))?;
    let full = data.stats()?.disk_bytes;
    data.delete_range(key(2000)..)?;
    db.flush()?;
    db.settle()?;
    assert!(data.stats()?.disk_bytes < full / 4);
    scattered(1000).try_for_each(|number| data.delete(key(number)))?;
    fill(&data, scattered(10_000).map(|number| count + number))?;
    db.settle()?;
    assert_holds(&data, &entries((1000..2000).chain(count..count + 10_000)));
    Ok(())
}

/// facebook/rocksdb#2752, facebook/rocksdb#2989.
#[test]
fn range_tombstones_keep_their_reach_across_table_boundaries() -> Result<()> {
    for style in STYLES {
        let (db, data) = create(stepped(&World::new(7)), plain().style(style))?;
        let (mut rng, mut model, mut snapshots) = (Rng::new(7), Contents::new(), Vec::new());
        for round in 0..40 {
            let start = rng.below(300);
            let end = start + 1 + rng.below(100);
            data.delete_range(key(start)..key(end))?;
            model.retain(|other, _| !(key(start)..key(end)).contains(other));
            let edges = [start, start + 1, end - 1, end].into_iter().filter(|edge| (edge + round) % 2 == 0);
            for number in edges.chain((0..40).map(|_| rng.below(400))) {
                data.put(key(number), noise(round, 200))?;
                model.insert(key(number), noise(round, 200));
            }
            snapshots.push((db.snapshot(), model.clone()));
            if snapshots.len() > 3 {
                snapshots.remove(rng.below(3));
            }
            let check = || {
                assert!(scan(&data).unwrap() == model);
                snapshots.iter().for_each(|(then, model)| assert!(scan(&then.read(&data)).unwrap() == *model));
            };
            db.flush()?;
            while db.step() {
                check();
            }
            if round % 10 == 9 {
                data.compact_range(key(start)..key(end), |_| check())?;
            }
        }
    }
    Ok(())
}

/// rust-rocksdb/rust-rocksdb#370, rust-rocksdb/rust-rocksdb#816.
#[test]
fn a_prefix_scan_returns_no_neighbouring_prefix() -> Result<()> {
    let builder = stepped(&World::new(8)).comparator(Descending);
    let (db, bytewise) = create(builder, plain())?;
    let descending = db.family("descending", plain().comparator("descending"))?;
    let mut keys = vec![Vec::new()];
    for at in 0..21 {
        keys.extend([0, b'a', 0xfe, 0xff].map(|byte| [&keys[at][..], &[byte]].concat()));
    }
    keys.sort();
    for data in [bytewise, descending] {
        keys.iter().try_for_each(|key| data.put(key, ""))?;
        for _ in 0..2 {
            for prefix in &keys {
                let expected = keys.iter().filter(|key| key.starts_with(prefix));
                assert!(data.prefix(prefix).map(|entry| entry.unwrap().0.to_vec()).eq(expected.clone().cloned()));
                assert!(data.prefix(prefix).rev().map(|entry| entry.unwrap().0.to_vec()).eq(expected.rev().cloned()));
            }
            db.flush()?;
        }
        keys.reverse();
    }
    Ok(())
}

/// fjall-rs/fjall#257, facebook/rocksdb#10257.
#[test]
fn writes_go_on_after_a_crash_at_the_greatest_backlog() -> Result<()> {
    let world = World::new(9);
    let (db, data) = create(stepped(&world), plain())?;
    // Without threads, a writer does background work only when it may go no further.
    let (mut worst, mut image) = ((0, 0), None);
    for (at, number) in scattered(8000).enumerate() {
        fill(&data, [number])?;
        let stats = data.stats()?;
        if (stats.runs.len(), stats.memtable_bytes) > worst {
            (worst, image) = ((stats.runs.len(), stats.memtable_bytes), Some((world.fork(Crash::Process), at + 1)));
        }
    }
    assert!(worst.0 >= 20, "{worst:?}");
    db.close()?;
    let (world, written) = image.unwrap();
    without_hanging(move || {
        let (_db, data) = reopen(threaded(&world))?;
        fill(&data, scattered(8000).skip(written).chain(8000..10_000))?;
        assert_holds(&data, &entries(0..10_000));
        Ok(())
    })
}
