//! Large values and long keys cost their neighbours nothing, and cost memory and disk only about their own size.

use ebbdb::testing::Tuning;
use ebbdb::{Db, DbBuilder, ErrorKind, Result};
use ebbdb_testkit::World;

use crate::support::*;

const MIB: usize = 1 << 20;

fn roomy(world: &World) -> DbBuilder {
    Db::builder().env(world.env()).tuning(Tuning { has_threads: false, ..Tuning::for_memory(256 * MIB).unwrap() })
}

/// The large value is damaged, so any read that touches it fails.
#[test]
fn reads_beside_a_large_value_do_not_touch_it() -> Result<()> {
    for options in [plain(), plain().comparator("descending")] {
        let world = World::new(1);
        let (db, data) = create(roomy(&world).comparator(Descending), options)?;
        for name in ["a", "c", "x", "z"] {
            data.put(name, "small")?;
        }
        data.put("m-large", noise(1, MIB))?;
        db.close()?;
        world.fs.flip_bit(&files_of_kind(&world, "sst")[0], 8 * MIB / 2).unwrap();

        let (_db, data) = reopen(roomy(&world).comparator(Descending))?;
        assert_fails(data.get("m-large"), ErrorKind::Corruption, "checksum");
        let is_ascending = data.iter().next().unwrap()?.0 == "a";
        for (low, high, count) in [("a", "m", 2), ("d", "m-l", 0), ("m-m", "zz", 2), ("n", "o", 0)] {
            let range = || if is_ascending { data.range(low..=high) } else { data.range(high..=low) };
            assert_eq!(range().collect::<Result<Vec<_>>>()?.len(), count);
            assert_eq!(range().rev().collect::<Result<Vec<_>>>()?.len(), count);
        }
        data.put("m-large", "overwritten")?;
        assert_eq!(scan(&data)?.len(), 5);
        data.compact()?;
        assert_eq!(data.iter().rev().collect::<Result<Vec<_>>>()?.len(), 5);
    }
    Ok(())
}

#[test]
fn versions_of_large_values_are_read_in_both_directions() -> Result<()> {
    let (db, data) = create(roomy(&World::new(2)), plain())?;
    let (mut expected, mut snapshots) = (Contents::new(), Vec::new());
    for round in 0..4 {
        for number in 0..16 {
            let text = format!("{round} {number} ").repeat(30_000).into_bytes();
            let large = [noise(number, 70_000), text.clone(), [noise(round, 300_000), text.repeat(9)].concat()];
            let value = if number >> round & 1 == 1 { large[number % 3].clone() } else { noise(round, 10) };
            data.put(key(number), &value)?;
            expected.insert(key(number), value);
        }
        snapshots.push((db.snapshot(), expected.clone()));
    }
    for upkeep in [&|| db.flush(), &|| data.compact()] as [&dyn Fn() -> Result<()>; 2] {
        upkeep()?;
        snapshots.iter().for_each(|(snapshot, expected)| assert_holds(&snapshot.read(&data), expected));
        db.verify(|_| {})?;
    }
    Ok(())
}

#[test]
fn a_scan_of_large_values_adds_nothing_to_the_cache() -> Result<()> {
    let (db, data) = create(roomy(&World::new(4)), plain())?;
    (0..40).try_for_each(|number| data.put(key(number), noise(number, 70_000)))?;
    db.flush()?;
    assert_eq!(scan(&data)?.len(), 40);
    let stats = data.stats()?;
    assert!(stats.cache_bypasses >= 35, "{} blocks went past the cache", stats.cache_bypasses);
    Ok(())
}

#[test]
fn long_keys_are_stored_about_once() -> Result<()> {
    const KEYS: usize = 40;
    for shared_bytes in [0, MIB - 8] {
        let world = World::new(3);
        let (db, data) = create(roomy(&world), plain())?;
        let long_key = |number| [noise(0, shared_bytes), noise(number + 1, MIB - shared_bytes)].concat();
        let expected: Contents = (0..KEYS).map(|number| (long_key(number), key(number))).collect();
        for number in 0..KEYS {
            data.put(long_key(number), key(number))?;
            if number % 10 == 9 {
                db.flush()?;
            }
        }
        data.compact()?;
        db.close()?;

        let (db, data) = reopen(roomy(&world))?;
        assert_holds(&data, &expected);
        db.verify(|_| {})?;
        let manifest_bytes = world.fs.read("/db/MANIFEST").unwrap().len();
        let (disk_bytes, heap_bytes) = (data.stats()?.disk_bytes as usize, db.resources().memory().table_bytes);
        assert!(disk_bytes < KEYS * MIB * 9 / 8, "{disk_bytes} bytes of tables");
        assert!(manifest_bytes < MIB + 2 * shared_bytes, "{manifest_bytes} bytes of manifest");
        assert!(heap_bytes < 8 * MIB as u64, "{heap_bytes} bytes of heap");
    }
    Ok(())
}

/// How far the resident size rises during `work`.
#[cfg(target_os = "linux")]
fn peak_growth(work: impl FnOnce() -> Result<()>) -> Result<usize> {
    let peak = || {
        let status = std::fs::read_to_string("/proc/self/status").unwrap();
        let kib = status.split("VmHWM:").nth(1).and_then(|rest| rest.split_whitespace().next());
        kib.unwrap().parse::<usize>().unwrap() << 10
    };
    std::fs::write("/proc/self/clear_refs", "5").unwrap();
    let before = peak();
    work().map(|()| peak().saturating_sub(before))
}

#[test]
#[cfg(target_os = "linux")]
fn flushes_and_compactions_hold_one_large_value_at_a_time() -> Result<()> {
    const VALUE_BYTES: usize = 40 * MIB;
    crate::mappings::in_child(|dir| {
        let tuning = Tuning { has_threads: false, ..Tuning::for_memory(256 * MIB)? };
        let db = Db::builder().tuning(tuning).table_reads(ebbdb::TableReads::Pread).open_or_create(dir)?;
        let data = db.family("data", plain())?;
        let values = [noise(1, MIB), noise(2, 1024).repeat(1024)].map(|part| part.repeat(VALUE_BYTES / MIB));
        for number in 0..4 {
            data.put("a", "")?;
            data.put(key(number), &values[number % 2])?;
            data.put("", "")?;
            let growth = peak_growth(|| db.flush())?;
            assert!(growth < VALUE_BYTES / 2, "a flush took {growth} bytes");
        }
        let growth = peak_growth(|| data.compact())?;
        assert!(growth < VALUE_BYTES * 3 / 2, "a compaction took {growth} bytes");
        for number in 0..4 {
            assert_eq!(data.get_with(key(number), |value| value == values[number % 2])?, Some(true));
        }
        Ok(())
    })
}
