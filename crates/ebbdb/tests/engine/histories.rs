//! Long histories, of range deletes or of one key, cost about as much for each write as short ones.

use std::cmp::Ordering;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use ebbdb::testing::Tuning;
use ebbdb::{Comparator, Db, DbBuilder, Family, Result};
use ebbdb_testkit::World;

use crate::support::*;

/// The order of bytes, with a count of comparisons as the measure of work.
#[derive(Clone, Default)]
struct Counting(Arc<AtomicU64>);

impl Comparator for Counting {
    fn name(&self) -> &str {
        "counting"
    }

    fn compare(&self, left: &[u8], right: &[u8]) -> Ordering {
        self.0.fetch_add(1, Relaxed);
        left.cmp(right)
    }

    fn equal_means_same_bytes(&self) -> bool {
        true
    }
}

fn roomy(world: &World) -> DbBuilder {
    Db::builder().env(world.env()).tuning(Tuning { has_threads: false, ..Tuning::for_memory(256 << 20).unwrap() })
}

fn comparisons(work: impl FnOnce(&Db, &Family) -> Result<()>) -> Result<u64> {
    let order = Counting::default();
    let (db, data) = create(roomy(&World::new(1)).comparator(order.clone()), plain().comparator("counting"))?;
    work(&db, &data).map(|()| order.0.load(Relaxed))
}

#[track_caller]
fn assert_near_linear(count: usize, work: impl Fn(&Db, &Family, usize) -> Result<()>) -> Result<()> {
    let few = comparisons(|db, data| work(db, data, count))?;
    let many = comparisons(|db, data| work(db, data, 10 * count))?;
    assert!(many < 25 * few, "ten times the work took {many} comparisons, against {few}");
    Ok(())
}

#[test]
fn trimming_a_queue_under_a_snapshot_stays_near_linear() -> Result<()> {
    assert_near_linear(300, |db, queue, count| {
        fill(queue, 0..10)?;
        let old = db.snapshot().read(queue);
        for number in 0..count {
            fill(queue, [number + 10])?;
            queue.delete_range(..key(number + 1))?;
            assert!(old.contains(key(number % 10))?);
        }
        db.flush()?;
        assert_holds(&old, &entries(0..10));
        assert_holds(queue, &entries(count..count + 10));
        Ok(())
    })
}

#[test]
fn overlapping_range_deletes_in_a_table_stay_near_linear_for_old_readers() -> Result<()> {
    assert_near_linear(300, |db, data, count| {
        fill(data, 0..count)?;
        let old = db.snapshot().read(data);
        (0..count).try_for_each(|number| data.delete_range(key(number)..key(number + count)))?;
        db.flush()?;
        assert_holds(&old, &entries(0..count));
        data.compact()?;
        assert_holds(&old, &entries(0..count));
        assert_holds(data, &Contents::new());
        Ok(())
    })
}

#[test]
fn clearing_and_refilling_a_span_costs_about_as_much_as_using_a_new_one() -> Result<()> {
    const ENTRIES: usize = 70;
    let work = |spans: usize| {
        comparisons(|db, data| {
            let mut kept = Vec::new();
            for round in 0..300 {
                let (start, end) = (key(round % spans), key(round % spans + 1));
                let row = |entry| ([start.clone(), noise(round * ENTRIES + entry, 8)].concat(), key(round));
                let rows: Contents = (0..ENTRIES).map(row).collect();
                rows.iter().try_for_each(|(key, value)| data.put(key, value))?;
                let keys = data.range(&start..&end).map(|entry| entry.unwrap().0.to_vec());
                assert!(keys.eq(rows.keys().cloned()));
                if round == 250 {
                    kept.push((db.snapshot(), rows));
                }
                data.delete_range(&start..&end)?;
            }
            assert_holds(data, &Contents::new());
            kept.iter().for_each(|(snapshot, rows)| assert_holds(&snapshot.read(data), rows));
            Ok(())
        })
    };
    let new_spans = work(usize::MAX)?;
    for spans in [1, 10] {
        let reused = work(spans)?;
        assert!(reused < 2 * new_spans, "{reused} comparisons in {spans} spans, against {new_spans}");
    }
    Ok(())
}

#[test]
fn flushed_range_deletes_take_little_memory_and_a_get_indexes_few() -> Result<()> {
    const DELETES: usize = 120_000;
    let (world, order) = (World::new(1), Counting::default());
    let builder = || roomy(&world).comparator(order.clone());
    let (db, data) = create(builder(), plain().comparator("counting"))?;
    fill(&data, [0, 2, 4 * DELETES - 4, 4 * DELETES - 2])?;
    let _old = db.snapshot();
    (0..DELETES).try_for_each(|number| data.delete_range(key(4 * number)..key(4 * number + 2)))?;
    db.flush()?;
    data.compact()?;

    let reader = builder().open_read_only(DIR)?;
    let data = reader.existing_family("data")?;
    order.0.store(0, Relaxed);
    assert_eq!(data.get(key(0))?, None);
    assert!(order.0.load(Relaxed) < 10 * DELETES as u64, "{:?} comparisons", order.0);
    assert_holds(&data, &entries([2, 4 * DELETES - 2]));
    let bytes = reader.resources().memory().table_bytes;
    assert!(bytes < 80 * DELETES as u64, "{bytes} bytes");
    Ok(())
}

#[test]
fn a_snapshot_reads_few_blocks_of_a_key_with_many_later_versions() -> Result<()> {
    let (db, data) = create(roomy(&World::new(1)), plain())?;
    fill(&data, 0..3)?;
    let old = db.snapshot().read(&data);
    // Each snapshot keeps a version.
    let mut later = Vec::new();
    for number in 0..3000 {
        data.put(key(1), noise(number, 500))?;
        later.push(db.snapshot());
    }
    db.flush()?;

    let blocks_read = || data.stats().map(|stats| stats.cache_hits + stats.cache_misses + stats.cache_bypasses);
    let before = blocks_read()?;
    assert_holds(&old, &entries(0..3));
    assert_eq!((scan(&data)?.len(), data.iter().rev().count()), (3, 3));
    let blocks = blocks_read()? - before;
    assert!(blocks < 150, "{blocks} blocks were read");
    for (number, snapshot) in later.iter().enumerate() {
        assert_eq!(snapshot.read(&data).get(key(1))?.as_deref(), Some(&noise(number, 500)[..]));
    }
    Ok(())
}
