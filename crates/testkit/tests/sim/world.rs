//! Time and identifiers.

use std::collections::BTreeSet;
use std::time::Duration;

use ebbdb_base::{Clock, Entropy, Fs};
use ebbdb_testkit::{Crash, World};

use crate::at;

#[test]
fn only_the_wall_clock_jumps() {
    let world = World::new(1);
    let (clock, start, image) = (world.env().clock, world.clock.wall(), world.fork(Crash::Process));
    world.clock.advance(Duration::from_secs(1));
    clock.sleep(Duration::from_secs(3599));
    world.clock.step_wall(500);
    world.clock.step_wall(-3_601_500);
    assert_eq!((clock.monotonic(), clock.wall()), (Duration::from_secs(3600), start - Duration::from_secs(1)));
    assert_eq!(image.clock.wall(), start);
}

#[test]
fn identifiers_never_repeat_across_seeds_or_forks() {
    let mut worlds: Vec<_> = (0..10).map(World::new).collect();
    for _ in 0..5 {
        worlds.extend(worlds.clone().iter().map(|world| world.fork(Crash::Process)));
    }
    let drawn: BTreeSet<_> = worlds.iter().flat_map(|world| [(); 10].map(|()| world.entropy.unique())).collect();
    assert_eq!(drawn.len(), worlds.len() * 10);
}

#[test]
fn one_crash_point_replays_without_the_forks_before_it() {
    let identifiers = |earlier_forks| {
        let world = World::new(1);
        (0..earlier_forks).for_each(|_| _ = world.fork(Crash::Process).entropy.unique());
        world.fs.create_dir(at("/d")).unwrap();
        (world.fork(Crash::Process).entropy.unique(), world.entropy.unique())
    };
    assert_eq!(identifiers(0), identifiers(3));
}
