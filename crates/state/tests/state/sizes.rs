//! Large states, and the figures that show them.

use std::time::Duration;

use ebbdb_state::{Kind, ListState, MapState, Timers, ValueState};
use ebbdb_testkit::World;

use crate::support::{open, save};

#[test]
fn appending_reads_nothing_and_writes_only_the_element() {
    const COUNT: u64 = 100_000;
    let mut backend = open(&World::new(0));
    let list: ListState<u64> = backend.list("list").unwrap();
    (0..COUNT).for_each(|element| list.push(&mut backend.key("a").unwrap(), &element).unwrap());
    let counts = backend.db().stats().unwrap().total;
    assert_eq!((counts.gets, counts.seeks, counts.writes), (0, 0, COUNT));
    assert!(list.get(&mut backend.key("a").unwrap()).unwrap().into_iter().eq(0..COUNT));
}

#[test]
fn a_large_map_is_cleared_with_one_range_and_a_small_one_entry_by_entry() {
    let mut backend = open(&World::new(0));
    let map: MapState<u32, u32> = backend.map("map").unwrap();
    for (key, entries) in [("a", 50_000), ("b", 5), ("c", 100)] {
        (0..entries).for_each(|entry| map.insert(&mut backend.key(key).unwrap(), &entry, &entry).unwrap());
    }
    for (key, single_deletes) in [("a", 0), ("b", 5), ("none", 0)] {
        let before = backend.db().stats().unwrap().total.writes;
        map.clear(&mut backend.key(key).unwrap()).unwrap();
        assert_eq!(backend.db().stats().unwrap().total.writes - before, single_deletes);
        assert!(map.is_empty(&mut backend.key(key).unwrap()).unwrap());
    }
    assert_eq!(map.iter(&mut backend.key("c").unwrap()).unwrap().count(), 100);
}

#[test]
fn the_state_that_swells_comes_first_even_if_another_is_larger() {
    let world = World::new(0);
    let mut backend = open(&world);
    let (large, swelling): (ValueState<u64>, MapState<u64, u64>) =
        (backend.value("large").unwrap(), backend.map("swelling").unwrap());
    (0..20_000).for_each(|key| large.set(&mut backend.key(&key.to_string()).unwrap(), &key).unwrap());
    for round in 0..12 {
        let scope = &mut backend.key("a").unwrap();
        (round * 200..(round + 1) * 200).for_each(|entry| swelling.insert(scope, &entry, &entry).unwrap());
        world.clock.advance(Duration::from_secs(600));
        save(&mut backend);
    }

    let [first, second] = &backend.sizes().unwrap()[..] else { panic!("there are two states") };
    assert_eq!((first.name.as_str(), first.kind), ("swelling", Kind::Map));
    assert!((2000..2800).contains(&first.rows) && first.live_bytes < second.live_bytes, "{first}, {second}");
    assert!(first.grown_bytes > first.live_bytes as i64 / 3 && second.grown_bytes == 0, "{first}, {second}");
    assert!((3600..=4800).contains(&first.growth_period.as_secs()), "{first}");
    assert!(first.to_string().starts_with("swelling (map state): "));
}

#[test]
fn timers_that_have_fired_are_not_counted() {
    const COUNT: i64 = 120_000;
    let mut backend = open(&World::new(0));
    let timers: Timers = backend.event_timers("timers").unwrap();
    (0..COUNT).for_each(|time| timers.register(&mut backend.key(&time.to_string()).unwrap(), time).unwrap());
    save(&mut backend);
    for (left, tolerance) in [(COUNT / 2, COUNT / 10), (100, 0), (0, 0)] {
        backend.advance_watermark(COUNT - left - 1).unwrap();
        while timers.next_due(&mut backend).unwrap().is_some() {}
        // A large count is an estimate, which follows by a checkpoint.
        if tolerance > 0 {
            save(&mut backend);
        }
        let size = &backend.sizes().unwrap()[0];
        assert!((size.rows as i64 - left).abs() <= tolerance, "{left} are left: {size}");
        assert!(left > 0 || size.grown_bytes == 0, "{size}");
    }
}

#[test]
fn state_that_was_cleared_is_not_counted() {
    let mut backend = open(&World::new(0));
    let value: ValueState<u32> = backend.value("value").unwrap();
    let (list, map): (ListState<u32>, MapState<u32, u32>) =
        (backend.list("list").unwrap(), backend.map("map").unwrap());
    for key in 0..10_000 {
        let scope = &mut backend.key(&key.to_string()).unwrap();
        value.set(scope, &key).and(list.push(scope, &key)).unwrap();
        (0..if key < 300 { 100 } else { 1 }).for_each(|entry| map.insert(scope, &entry, &entry).unwrap());
    }
    save(&mut backend);
    for key in 0..10_000 {
        let scope = &mut backend.key(&key.to_string()).unwrap();
        value.clear(scope).and(list.clear(scope)).and(map.clear(scope)).unwrap();
    }
    save(&mut backend);
    backend.sizes().unwrap().iter().for_each(|size| assert_eq!((size.rows, size.live_bytes), (0, 0), "{size}"));
}

#[test]
fn a_map_that_is_filled_again_and_again_is_cleared_without_reading_its_past() {
    let mut backend = open(&World::new(0));
    let map: MapState<u32, u32> = backend.map("map").unwrap();
    for round in 0..100 {
        let (key, entries) = [("a", 70), ("b", 30)][round as usize % 2];
        let scope = &mut backend.key(key).unwrap();
        (0..entries).for_each(|entry| map.insert(scope, &(round * 100 + entry), &entry).unwrap());
        map.clear(scope).unwrap();
    }
    assert_eq!(backend.db().stats().unwrap().total.seeks, 2);
    assert!(["a", "b"].iter().all(|key| map.is_empty(&mut backend.key(key).unwrap()).unwrap()));
}
