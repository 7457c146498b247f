//! A manifest that is missing, damaged or out of date.

use std::sync::{Arc, Mutex};

use ebbdb::checkpoint::Restore;
use ebbdb::repair::{Guess, Loss};
use ebbdb::{Result, Style};
use ebbdb_manifest::MANIFEST;
use ebbdb_testkit::{Crash, World};
use ebbdb_wal::LogReader;

use super::history::{TTL, builder, differences, live, state, stopped};
use super::{in_source, repaired};
use crate::support::{DIR, assert_holds, create, entries, files_of_kind, fill, key, plain, scan};

fn without_manifest(world: &World) -> World {
    let world = world.fork(Crash::Process);
    world.fs.remove(in_source("MANIFEST")).unwrap();
    world
}

#[test]
fn the_tables_and_logs_alone_give_the_same_contents_and_options() -> Result<()> {
    for seed in 0..12 {
        let (world, expected) = stopped(seed, 6000)?;
        let (report, db) = repaired(&without_manifest(&world))?;
        assert_eq!(differences(&state(&db)?, &expected), [], "seed {seed}");
        assert!(!report.is_lossless() && report.guesses.contains(&Guess::Shape));
        assert!(report.guesses.contains(&Guess::Options { family: "expiring".into(), ttl: Some(TTL) }));
        assert!(db.has_event_time());
        let stats = |name| db.existing_family(name)?.stats();
        assert_eq!(stats("expiring")?.ttl, Some(TTL));
        assert_eq!(stats("leveled")?.merge_operator.as_deref(), Some("ebbdb.append"));
        assert_eq!((stats("backwards")?.style, &*stats("backwards")?.comparator), (Style::Universal, "descending"));
    }
    Ok(())
}

#[test]
fn a_flush_or_compaction_that_a_crash_cut_short_applies_nothing_twice() -> Result<()> {
    let world = World::new(5);
    let db = live(&world, 5, 1500)?;
    db.existing_family("leveled")?.compact()?;
    (0..200).try_for_each(|number| db.existing_family("leveled")?.merge(key(number * 7), [number as u8; 40]))?;
    let expected = state(&db)?;
    let images = Arc::new(Mutex::new(Vec::new()));
    let taken = images.clone();
    world.before_each_op(move |world, op| {
        taken.lock().unwrap().extend(op.kind.mutates().then(|| without_manifest(world)))
    });
    db.existing_family("leveled")?.compact()?;
    world.fs.clear_hook();
    for (at, image) in images.lock().unwrap().iter().enumerate() {
        let (_, db) = repaired(image)?;
        assert_eq!(differences(&state(&db)?, &expected), [], "before operation {at}");
    }
    Ok(())
}

#[test]
fn a_flipped_bit_or_a_cut_anywhere_in_the_manifest_changes_no_key() -> Result<()> {
    let (sound, expected) = stopped(1, 2500)?;
    let path = in_source("MANIFEST");
    let len = sound.fs.read(&path).unwrap().len();
    let (mut log, mut ends) = (LogReader::open(&sound.fs, path.as_ref(), MANIFEST)?, Vec::new());
    while log.next_record()?.is_some() {
        ends.push(log.offset() as usize);
    }
    let [.., last_edit, voucher, _] = ends[..] else { panic!("the manifest has edits") };
    for at in (0..len).step_by(len / 24).chain([10, 40]) {
        for is_cut in [false, true] {
            let world = sound.fork(Crash::Process);
            if is_cut { world.fs.truncate(&path, at) } else { world.fs.flip_bit(&path, at * 8) }.unwrap();
            let (report, db) = repaired(&world)?;
            assert_eq!(differences(&state(&db)?, &expected), [], "offset {at} of {len}, {is_cut}: {report:?}");
            // The last record is an empty one, for which nothing vouches. Once it is cut off, nothing does for the edit.
            let is_torn = at >= if is_cut { last_edit } else { voucher }
                && report.torn_tails.iter().any(|torn| torn.path == path);
            assert!(
                is_torn || report.damage.iter().any(|damage| damage.path == path),
                "offset {at} of {len}: {report:?}"
            );
        }
    }
    Ok(())
}

#[test]
fn another_databases_manifest_is_set_aside() -> Result<()> {
    let (world, expected) = stopped(3, 1500)?;
    builder(&world).open_or_create("/other")?.family("other", plain())?.put("key", "value")?;
    world.fs.swap(in_source("MANIFEST"), "/other/MANIFEST").unwrap();
    let (report, db) = repaired(&world)?;
    assert_eq!(state(&db)?, expected);
    assert!(matches!(&report.damage[..], [damage] if damage.loss == Loss::Catalog), "{report:?}");
    Ok(())
}

#[test]
fn a_bulk_load_keeps_its_place_among_the_writes() -> Result<()> {
    let world = World::new(1);
    let (db, data) = create(builder(&world), plain())?;
    data.put("early", "put")?;
    let mut loader = data.loader()?;
    ["early", "late"].into_iter().try_for_each(|key| loader.put(key, "loaded"))?;
    loader.finish()?;
    data.put("late", "put")?;
    db.flush()?;
    let (report, db) = repaired(&without_manifest(&world))?;
    assert_eq!(db.existing_family("data")?.multi_get(["early", "late"])?, [Some("loaded".into()), Some("put".into())]);
    assert!(report.guesses.iter().any(|guess| matches!(guess, Guess::Load { .. })), "{report:?}");
    Ok(())
}

#[test]
fn entries_of_no_known_family_get_one() -> Result<()> {
    let world = World::new(1);
    let (db, data) = create(builder(&world), plain())?;
    fill(&data, 0..10)?;
    db.flush()?;
    fill(&data, 10..20)?;
    let world = without_manifest(&world);
    let table = &files_of_kind(&world, "sst")[0];
    world.fs.truncate(table, world.fs.read(table).unwrap().len() - 40).unwrap();
    world.fs.remove(format!("{DIR}/CURRENT")).unwrap();

    let (report, db) = repaired(&world)?;
    let [logged, stray] = &db.families()[..] else { panic!("{report:?}") };
    assert_holds(logged, &entries(10..20));
    assert_eq!(scan(stray)?, entries(0..10));
    assert!(report.guesses.contains(&Guess::Family { family: "family-0".into() }));
    assert!(report.guesses.contains(&Guess::Stray { path: table.clone(), family: stray.name().into() }));
    assert!(report.guesses.contains(&Guess::TimeSource));
    Ok(())
}

#[test]
fn restored_tables_go_to_their_families_by_name() -> Result<()> {
    let world = World::new(1);
    let part = |dir: &str, names: [&str; 2]| {
        let db = builder(&world).open_or_create(dir)?;
        names.into_iter().try_for_each(|name| db.family(name, plain())?.put(dir, name))?;
        Ok(Restore::manifest(db.barrier("")?.wait()?.manifest().clone(), dir))
    };
    let parts: Result<_> = part("/left", ["a", "b"]).and_then(|left| Ok(left.and(part("/right", ["b", "a"])?)));
    builder(&world).restore(DIR, &parts?, |_| {})?;
    let expected = state(&builder(&world).open_read_only(DIR)?)?;
    assert_eq!(expected["a"].len(), 2);
    assert_eq!(state(&repaired(&world.fork(Crash::Process))?.1)?, expected);

    let (report, db) = repaired(&without_manifest(&world))?;
    assert_eq!(state(&db)?, expected);
    assert!(report.guesses.contains(&Guess::FamilyIds), "{report:?}");
    Ok(())
}
