//! What checkpoints upload, keep and have a restore fetch, over a long life and across a rescale.

use ebbdb::checkpoint::{CheckpointManifest, CheckpointStore, CheckpointerOptions, Restore};
use ebbdb::{Db, DbBuilder, Durability, Family, Result, Style};
use ebbdb_testkit::{Rng, World};

use crate::support::*;

fn unlogged(world: &World) -> DbBuilder {
    stepped(world).durability(Durability::Unlogged)
}

fn files_under(world: &World, dir: &str) -> usize {
    world.fs.files().iter().filter(|file| file.starts_with(dir)).count()
}

fn assert_restores(world: &World, restore: &Restore, expected: &Contents) -> Result<u64> {
    let elsewhere = World::new(world.fs.op_count());
    let restored = stepped(&elsewhere).restore(DIR, restore, |_| {})?;
    assert_holds(&reopen(stepped(&elsewhere))?.1, expected);
    Ok(restored.fetched_bytes)
}

#[test]
fn ten_thousand_checkpoints_leave_a_bounded_number_of_files() -> Result<()> {
    const KEYS: usize = 100;
    let (world, mut rng) = (World::new(1), Rng::new(1));
    let store = CheckpointStore::in_directory("/store", world.env())?;
    let (db, data) = create(unlogged(&world), plain())?;
    let checkpointer = db.checkpointer(&store, CheckpointerOptions::default().wait_for_notices())?;
    let mut expected = Contents::new();
    for round in 0..10_000 {
        // Some keys are new, and overlap nothing. Those are deleted later, so that the state does not grow.
        let number = if round % 100 < 10 { KEYS + round } else { rng.below(KEYS) };
        let value = noise(round, 20);
        data.put(key(number), &value)?;
        expected.insert(key(number), value);
        if round % 1000 == 999 {
            let old = key(KEYS)..key(KEYS + round - 500);
            expected.retain(|key, _| !old.contains(key));
            data.delete_range(old)?;
        }
        let id = checkpointer.begin("")?.wait()?.id;
        match round % 7 {
            0 => checkpointer.abort(id).wait()?,
            1 | 2 => {}
            _ => assert!(checkpointer.complete(id).wait()?),
        }
        run_background(&db);
        if round % 50 == 0 {
            let (local, stored) = (files_under(&world, DIR), files_under(&world, "/store"));
            assert!(local <= 40 && stored <= 200, "{local} local files and {stored} stored, after {round}");
        }
    }
    assert_restores(&world, &Restore::latest(&store), &expected).map(drop)
}

#[test]
fn a_restore_of_updated_state_fetches_at_most_twice_what_is_live() -> Result<()> {
    const KEYS: usize = 4000;
    for (style, updates) in
        [(Style::Leveled, 80), (Style::Universal, 80), (Style::Leveled, 900), (Style::Universal, 900)]
    {
        let (world, mut rng) = (World::new(1), Rng::new(1));
        let store = CheckpointStore::in_directory("/store", world.env())?;
        let (db, data) = create(unlogged(&world), plain().style(style))?;
        fill(&data, scattered(KEYS))?;
        data.compact()?;
        let (live, mut expected) = (data.stats()?.disk_bytes, entries(0..KEYS));
        let checkpointer = db.checkpointer(&store, Default::default())?;
        for round in 0..3 * KEYS / updates {
            for _ in 0..updates {
                let (key, value) = (key(rng.below(KEYS)), noise(rng.below(1 << 30), 100));
                data.put(&key, &value)?;
                expected.insert(key, value);
            }
            run_background(&db);
            let full = checkpointer.begin("")?.wait()?.figures().full_bytes;
            assert!(full <= 2 * live, "{full} bytes for {live} live, in round {round} of {updates} under {style:?}");
        }
        assert!(assert_restores(&world, &Restore::latest(&store), &expected)? <= 2 * live);
    }
    Ok(())
}

/// One database of a job, as of its last checkpoint.
struct Shard {
    store: CheckpointStore,
    manifest: CheckpointManifest,
}

/// Writes a little, compacts everything and checkpoints.
fn update_and_checkpoint(world: &World, db: &Db, data: &Family, first: usize, sources: &[Shard]) -> Result<Shard> {
    let store = CheckpointStore::in_directory(db.path().with_extension("store"), world.env())?;
    let inherit = |options: CheckpointerOptions, source: &Shard| options.inherit_from(&source.store);
    let checkpointer = db.checkpointer(&store, sources.iter().fold(Default::default(), inherit))?;
    fill(data, first..first + 20)?;
    data.compact()?;
    let manifest = checkpointer.begin("")?.wait()?;
    Ok(Shard { store, manifest })
}

#[test]
fn the_checkpoint_after_a_rescale_is_incremental_even_after_compaction() -> Result<()> {
    const KEYS: usize = 6000;
    let world = World::new(1);
    let mut shards: Vec<Shard> = Vec::new();
    let all_of = |shards: &[Shard]| shards.iter().map(|shard| Restore::latest(&shard.store)).reduce(Restore::and);
    for (stage, width) in [2, 3, 2].into_iter().enumerate() {
        let mut next = Vec::new();
        for first in (0..KEYS).step_by(KEYS / width) {
            let (path, numbers) = (format!("/{stage}-{first}"), first..first + KEYS / width);
            let restore = all_of(&shards).map(|all| all.range(key(numbers.start)..key(numbers.end)));
            let restored = restore.map(|restore| unlogged(&world).restore(&path, &restore, |_| {})).transpose()?;
            let db = unlogged(&world).open_or_create(&path)?;
            let data = db.family("data", plain())?;
            if restored.is_none() {
                fill(&data, numbers.clone())?;
            }
            assert_holds(&data, &entries(numbers));
            let shard = update_and_checkpoint(&world, &db, &data, first, &shards)?;
            if let Some(restored) = restored {
                let (figures, own) = (shard.manifest.figures(), data.stats()?.disk_bytes);
                assert!(restored.fetched_bytes < own + own / 4, "{} bytes fetched for {own}", restored.fetched_bytes);
                assert_eq!((figures.new_files, figures.files), (1, restored.files + 1), "only the flush is new");
            }
            next.push(shard);
        }
        // The new stores stand alone.
        for old in std::mem::replace(&mut shards, next) {
            let files = world.fs.files().into_iter().filter(|file| file.starts_with(old.store.place()));
            files.for_each(|file| world.fs.remove(file).unwrap());
        }
    }
    assert_restores(&world, &all_of(&shards).unwrap(), &entries(0..KEYS)).map(drop)
}
