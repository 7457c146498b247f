//! Damaged tables and logs, under a manifest that is whole.

use std::ops::Bound::Excluded;
use std::path::PathBuf;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use ebbdb::repair::Loss;
use ebbdb::{Append, Db, Durability, Family, Result};
use ebbdb_testkit::{Crash, Failure, Fault, OpKind, Rng, World};

use super::history::{builder, differences, losses_of, state, stopped};
use super::{in_source, repaired};
use crate::support::{DIR, assert_holds, create, entries, files_of_kind, fill, has_extension, key, noise, plain, scan};

fn data_of(db: &Db) -> Family {
    db.existing_family("data").unwrap()
}

/// One table of `count` entries.
fn one_table(count: usize, value: impl Fn(usize) -> Vec<u8>) -> Result<(World, PathBuf, usize)> {
    let world = World::new(1);
    let (db, data) = create(Db::builder().env(world.env()), plain())?;
    (0..count).try_for_each(|number| data.put(key(number), value(number)))?;
    db.close()?;
    let [table] = &files_of_kind(&world, "sst")[..] else { panic!("there is not one table") };
    Ok((world.clone(), table.clone(), world.fs.read(table).unwrap().len()))
}

#[test]
fn a_sound_database_is_copied_whole() -> Result<()> {
    for seed in 0..4 {
        let (world, expected) = stopped(seed, 3000)?;
        let (report, db) = repaired(&world)?;
        assert!(report.damage.is_empty() && report.is_lossless(), "{report:?}");
        assert_eq!(differences(&state(&db)?, &expected), []);
        assert_eq!(report.families, ["leveled", "backwards", "expiring"]);
    }
    Ok(())
}

#[test]
fn every_key_that_damage_to_tables_changes_is_in_the_report() -> Result<()> {
    let mut changed = 0;
    for seed in 0..4 {
        let (sound, expected) = stopped(seed, 3000)?;
        let mut rng = Rng::new(seed);
        for _ in 0..12 {
            let world = sound.fork(Crash::Process);
            let table = rng.pick(&files_of_kind(&world, "sst")).clone();
            let len = world.fs.read(&table).unwrap().len();
            let at = rng.below(len);
            match rng.below(5) {
                0 => world.fs.remove(&table),
                1 => world.fs.truncate(&table, at),
                2 => world.fs.overwrite(&table, at, &noise(at, (len - at).min(700))),
                _ => world.fs.flip_bit(&table, at * 8),
            }
            .unwrap();
            let (report, db) = repaired(&world)?;
            assert!(report.guesses.is_empty(), "{report:?}");
            assert!(!report.damage.is_empty() && report.damage.iter().all(|damage| damage.path == table), "{report:?}");
            let found = state(&db)?;
            for (family, key) in differences(&found, &expected) {
                changed += 1;
                // Only a key with operands can be wrong in part.
                let shows_older = found[family].contains_key(key) && family != "leveled";
                let owns_up =
                    |loss: &Loss| !shows_older || !matches!(loss, Loss::Keys { may_uncover_older: false, .. });
                assert!(losses_of(&report, family, key).any(owns_up), "{family} {}: {report:?}", key.escape_ascii());
            }
        }
    }
    assert!(changed > 100, "the damage changed only {changed} keys");
    Ok(())
}

#[test]
fn a_damaged_block_costs_exactly_its_keys_even_with_no_index_or_summary() -> Result<()> {
    let values: [fn(usize) -> Vec<u8>; 2] = [|number| noise(number, 100), |number| format!("{number:0100}").into()];
    for (value, is_tail_lost) in values.into_iter().flat_map(|value| [(value, false), (value, true)]) {
        let (world, table, len) = one_table(2000, value)?;
        world.fs.flip_bit(&table, len / 3 * 8).unwrap();
        if is_tail_lost {
            world.fs.overwrite(&table, len - 2000, &[0; 2000]).unwrap();
        }
        let (report, db) = repaired(&world)?;
        let found = scan(&data_of(&db))?;
        let lost: Vec<_> = (0..2000).filter(|&number| found.get(&key(number)) != Some(&value(number))).collect();
        assert!((1..=40).contains(&lost.len()), "{lost:?}");
        let Loss::Keys { range, may_uncover_older: false, .. } = &report.damage[0].loss else { panic!("{report:?}") };
        assert_eq!(range.start, Excluded(key(lost[0] - 1).into()));
        assert_eq!(range.end, Excluded(key(lost[0] + lost.len()).into()));
        assert!(report.damage[0].bytes.as_ref().unwrap().contains(&(len as u64 / 3)));
        let rest: Vec<_> = report.damage[1..].iter().map(|damage| &damage.loss).collect();
        assert!(
            if is_tail_lost { matches!(rest[..], [Loss::RangeDeletes { .. }]) } else { rest.is_empty() },
            "{rest:?}"
        );
    }
    Ok(())
}

#[test]
fn a_damaged_index_footer_or_marker_costs_nothing() -> Result<()> {
    let (sound, table, len) = one_table(2000, |number| noise(number, 100))?;
    let summary_len = u64::from_le_bytes(sound.fs.read(&table).unwrap()[len - 16..len - 8].try_into().unwrap());
    let index = len - 16 - summary_len as usize - 1;
    let marker = in_source("CURRENT");
    let places = [(&table, Some(index)), (&table, Some(len - 16)), (&table, Some(len - 1))];
    for (path, at) in places.into_iter().chain([(&marker, Some(20)), (&marker, None)]) {
        let world = sound.fork(Crash::Process);
        at.map_or_else(|| world.fs.remove(path), |at| world.fs.flip_bit(path, at * 8)).unwrap();
        let (report, db) = repaired(&world)?;
        let [damage] = &report.damage[..] else { panic!("{report:?}") };
        assert!(report.is_lossless() && damage.path == *path, "{report:?}");
        assert_eq!(damage.bytes.as_ref().map(|bytes| bytes.contains(&(at.unwrap() as u64))), at.map(|_| true));
        assert_holds(&data_of(&db), &entries(0..2000));
    }
    Ok(())
}

#[test]
fn the_operands_on_both_sides_of_a_damaged_block_are_kept() -> Result<()> {
    let world = World::new(1);
    let (db, data) = create(Db::builder().env(world.env()), plain().merge_operator(Append))?;
    let snapshots: Vec<_> = (0..300).map(|at| (data.merge("list", noise(at, 100)).unwrap(), db.snapshot())).collect();
    db.flush()?;
    let world = world.fork(Crash::Process);
    drop(snapshots);
    world.fs.flip_bit(&files_of_kind(&world, "sst")[0], 15_000 * 8).unwrap();

    let (report, db) = repaired(&world)?;
    let list = db.existing_family("data")?.get("list")?.unwrap();
    assert!((260..300).contains(&(list.len() / 100)), "{}", list.len());
    assert!(list.starts_with(&noise(0, 100)) && list.ends_with(&noise(299, 100)));
    assert!(losses_of(&report, "data", b"list").any(|loss| matches!(loss, Loss::Keys { may_uncover_older: true, .. })));
    Ok(())
}

#[test]
fn tables_that_changed_names_are_found() -> Result<()> {
    let (world, expected) = stopped(3, 2000)?;
    let tables = files_of_kind(&world, "sst");
    world.fs.swap(&tables[0], &tables[1]).unwrap();
    let (report, db) = repaired(&world)?;
    assert!(report.is_lossless(), "{report:?}");
    assert_eq!(differences(&state(&db)?, &expected), []);
    Ok(())
}

#[test]
fn a_sector_that_cannot_be_read_costs_only_its_blocks() -> Result<()> {
    let (world, table, _) = one_table(2000, |number| noise(number, 100))?;
    // The footer, the summary, the whole file, and then its sectors one by one.
    let reads = AtomicUsize::new(0);
    let is_bad = move |op: &ebbdb_testkit::Op<'_>| {
        op.kind == OpKind::Read && op.path == table && [2, 12].contains(&reads.fetch_add(1, Relaxed))
    };
    world.fs.inject(Fault::when(is_bad, Failure::Io).until_healed());
    let (report, db) = repaired(&world)?;
    assert!(matches!(&report.damage[..], [damage] if matches!(damage.loss, Loss::Keys { .. })), "{report:?}");
    assert!((1900..2000).contains(&scan(&data_of(&db))?.len()));
    Ok(())
}

/// A hundred synced commits, all in one log.
fn one_log() -> Result<(World, PathBuf, usize)> {
    let world = World::new(1);
    let (_db, data) = create(builder(&world).durability(Durability::Synced), plain())?;
    fill(&data, 0..100)?;
    let world = world.fork(Crash::Process);
    let log = world.fs.files().into_iter().find(|path| has_extension(path, "wal")).unwrap();
    let len = world.fs.read(&log).unwrap().len();
    Ok((world, log, len))
}

#[test]
fn damage_in_the_middle_of_a_log_costs_only_its_commit() -> Result<()> {
    let (world, log, len) = one_log()?;
    world.fs.flip_bit(&log, len / 2 * 8).unwrap();
    assert!(builder(&world).open_read_only(DIR).is_err());
    let (report, db) = repaired(&world)?;
    let [damage] = &report.damage[..] else { panic!("{report:?}") };
    let Loss::Commits { after, before: Some(before) } = damage.loss else { panic!("{report:?}") };
    assert_eq!((before - after, report.commits, &damage.path), (2, 99, &log));
    // Entry number n is write n + 1.
    assert_holds(&data_of(&db), &entries((0..100).filter(|&number| number as u64 != after)));
    Ok(())
}

#[test]
fn a_log_is_read_past_any_flipped_byte_of_its_head() -> Result<()> {
    let (sound, log, _) = one_log()?;
    for at in 0..61 {
        let world = sound.fork(Crash::Process);
        world.fs.flip_bit(&log, at * 8).unwrap();
        let (report, db) = repaired(&world)?;
        assert!(report.is_lossless() && report.damage.len() == 1, "{report:?}");
        assert_eq!(scan(&data_of(&db))?, entries(0..100));
    }
    Ok(())
}

#[test]
fn a_missing_log_is_a_loss_and_a_torn_tail_is_not() -> Result<()> {
    let (sound, log, len) = one_log()?;
    let world = sound.fork(Crash::Process);
    world.fs.truncate(&log, len - 1).unwrap();
    let (report, _) = repaired(&world)?;
    assert_eq!((report.commits, report.damage.len(), report.torn_tails.len()), (99, 0, 1));

    sound.fs.remove(&log).unwrap();
    let (report, _) = repaired(&sound)?;
    let [damage] = &report.damage[..] else { panic!("{report:?}") };
    assert_eq!((&damage.path, &damage.bytes, &damage.loss), (&log, &None, &Loss::Commits { after: 0, before: None }));
    Ok(())
}
