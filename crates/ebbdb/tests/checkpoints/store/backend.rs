//! The contract of a back end, which the other tests rely on.

use std::sync::Barrier;
use std::thread;

use ebbdb::ErrorKind;

use crate::fixture::{Site, get_object, objects, put_object};
use crate::support::{Job, assert_fails, noise, race};

#[test]
fn conditional_writes_hold_under_a_race() {
    const RACERS: usize = 4;
    let site = Site::new();
    let contest = |_| {
        let (store, mut version) = (site.store(), None);
        for round in 0..3 {
            let start = Barrier::new(RACERS);
            let swap = |racer| {
                let bytes = format!("round {round}, racer {racer}").into_bytes();
                start.wait();
                store.backend().swap_head(version.as_ref(), &bytes).unwrap().map(|version| (bytes, version))
            };
            let winners: Vec<_> = thread::scope(|scope| {
                let racers: Vec<_> = (0..RACERS).map(|racer| scope.spawn(move || swap(racer))).collect();
                racers.into_iter().filter_map(|racer| racer.join().unwrap()).collect()
            });
            assert_eq!(winners, [store.backend().read_head().unwrap().unwrap()], "exactly one wins round {round}");
            version = Some(winners[0].1.clone());
        }
        Ok(())
    };
    // Side by side, since a server may keep those who lose waiting for seconds.
    race(&[&contest as Job<'_>; 8], &[]);
}

#[test]
fn objects_are_read_by_range_copied_and_removed() {
    let site = Site::new();
    let (store, other, bytes) = (site.store(), site.store(), noise(1, 5000));
    assert!(objects(&store).is_empty() && store.backend().read_head().unwrap().is_none());
    for store in [&store, &other] {
        store.backend().swap_head(None, b"head").unwrap().unwrap();
    }
    put_object(&store, "a", &bytes);
    assert_eq!(get_object(&store, "a", 17..4000).unwrap(), bytes[17..4000]);
    assert!(get_object(&store, "a", 17..17).unwrap().is_empty());
    assert_fails(get_object(&store, "a", 4000..5001), ErrorKind::Corruption, "cut short");
    assert_fails(get_object(&store, "a", 6000..7000), ErrorKind::Corruption, "cut short");

    assert!(other.backend().copy_from(store.backend(), "a", "b").unwrap());
    for _ in 0..2 {
        store.backend().remove("a").unwrap();
    }
    assert_fails(get_object(&store, "a", 0..1), ErrorKind::Corruption, "missing");
    assert_eq!(get_object(&other, "b", 0..5000).unwrap(), bytes);
    assert_eq!((objects(&store), objects(&other)), ([].into(), ["b".to_owned()].into()));
}
