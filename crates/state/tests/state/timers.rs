//! Timers in numbers and at the ends of time, which the model's few do not reach.

use std::collections::BTreeSet;

use ebbdb_state::{Backend, Millis, Timers};
use ebbdb_testkit::World;

use crate::support::{MEMORY_BYTES, open, save};

fn open_with_timers(world: &World) -> (Backend<str>, Timers) {
    let mut backend = open(world);
    let timers = backend.event_timers("timers").unwrap();
    (backend, timers)
}

fn fire(backend: &mut Backend<str>, timers: &Timers, watermark: Millis) -> Vec<(Millis, String)> {
    backend.advance_watermark(watermark).unwrap();
    std::iter::from_fn(|| timers.next_due(backend).unwrap()).map(|timer| (timer.time, timer.key)).collect()
}

#[test]
fn far_more_timers_than_the_cache_holds_fire_in_order_across_a_restore() {
    let (world, mut rng) = (World::new(0), fastrand::Rng::with_seed(1));
    let (mut backend, timers) = open_with_timers(&world);
    assert_eq!(backend.db().resources().memory().working_bytes, MEMORY_BYTES as u64 / 16);
    let mut expected = BTreeSet::new();
    for _ in 0..60_000 {
        // Some keys are too long to be cached in place.
        let (time, key) = (rng.i64(-100..100), format!("{:0>1$}", rng.u32(..200), [1, 100][rng.usize(..2)]));
        let scope = &mut backend.key(&key).unwrap();
        if rng.u8(..4) == 0 {
            timers.delete(scope, time).unwrap();
            expected.remove(&(time, key));
        } else {
            timers.register(scope, time).unwrap();
            expected.insert((time, key));
        }
    }

    let mut fired = fire(&mut backend, &timers, 0);
    save(&mut backend);
    drop(backend);
    let (mut backend, timers) = open_with_timers(&world);
    fired.extend(fire(&mut backend, &timers, 100));
    assert!(fired.is_sorted_by_key(|timer| timer.0));
    fired.sort();
    assert!(fired.into_iter().eq(expected));
}

#[test]
fn timers_that_come_and_go_between_checkpoints_are_never_written() {
    let (mut backend, timers) = open_with_timers(&World::new(0));
    for time in 0..10_000 {
        timers.register(&mut backend.key(&time.to_string()).unwrap(), time + 100).unwrap();
        assert_eq!(fire(&mut backend, &timers, time).len(), usize::from(time >= 100));
    }
    let writes = |backend: &Backend<str>| backend.db().stats().unwrap().total.writes;
    assert_eq!(writes(&backend), 0);
    save(&mut backend);
    assert_eq!(writes(&backend), 100);
}

#[test]
fn every_time_is_allowed() {
    let (world, times) = (World::new(0), [Millis::MIN, -1, 0, Millis::MAX]);
    let (mut backend, timers) = open_with_timers(&world);
    times.iter().rev().for_each(|&time| timers.register(&mut backend.key("").unwrap(), time).unwrap());
    save(&mut backend);
    drop(backend);
    let (mut backend, timers) = open_with_timers(&world);
    for time in times {
        assert_eq!(fire(&mut backend, &timers, time), [(time, String::new())]);
    }
    assert_eq!(timers.earliest(&mut backend).unwrap(), None);
}

#[test]
fn a_processing_time_timer_waits_until_its_millisecond_is_over() {
    let world = World::new(0);
    let mut backend = open(&world);
    let window_ends: Timers = backend.processing_timers("window-ends").unwrap();
    let (last_millisecond, mut firings) = (backend.processing_time(), 0);
    for _ in 0..48 {
        window_ends.register(&mut backend.key("a").unwrap(), last_millisecond).unwrap();
        firings += window_ends.next_due(&mut backend).unwrap().iter().count();
    }
    assert_eq!(firings, 0);
    world.clock.advance(std::time::Duration::from_millis(1));
    assert_eq!(window_ends.next_due(&mut backend).unwrap().unwrap().time, last_millisecond);
}
