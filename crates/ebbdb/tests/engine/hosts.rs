//! What the engine takes from the process that hosts it: threads, their priority, and descriptors.

use ebbdb::{Durability, ErrorKind, Result};
use ebbdb_testkit::{Failure, Fault, OpKind, World};

use crate::support::*;

/// The nice value and the scheduling policy of each of the engine's threads.
#[cfg(target_os = "linux")]
fn engine_threads() -> Vec<(i32, i32)> {
    let tasks = std::fs::read_dir("/proc/self/task").unwrap();
    let stats = tasks.filter_map(|task| std::fs::read_to_string(task.ok()?.path().join("stat")).ok());
    stats.filter(|stat| stat.contains("(ebbdb-")).map(|stat| scheduling_in(&stat)).collect()
}

#[cfg(target_os = "linux")]
fn scheduling_in(stat: &str) -> (i32, i32) {
    let fields: Vec<_> = stat.rsplit_once(") ").unwrap().1.split(' ').collect();
    (fields[16].parse().unwrap(), fields[38].parse().unwrap())
}

/// Runs `test` in a process of its own, whose threads no other test adds to.
#[cfg(target_os = "linux")]
fn alone(test: impl FnOnce() -> Result<()>) -> Result<()> {
    if child_dir().is_some() {
        return test();
    }
    let output = child_in("unused".as_ref()).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    Ok(())
}

#[test]
#[cfg(target_os = "linux")]
fn background_threads_are_scheduled_like_the_thread_that_opened_the_database() -> Result<()> {
    alone(|| {
        let (db, data) = create(threaded(&World::new(1)), plain())?;
        let store = tempfile::tempdir().unwrap();
        let checkpointer =
            db.checkpointer(&ebbdb::checkpoint::CheckpointStore::open(store.path())?, Default::default());
        fill(&data, scattered(2000))?;
        db.settle()?;
        let own = scheduling_in(&std::fs::read_to_string("/proc/thread-self/stat").unwrap());
        let threads = engine_threads();
        assert!(!threads.is_empty() && threads.iter().all(|thread| *thread == own), "{threads:?}");
        checkpointer.map(drop)
    })
}

#[test]
#[cfg(target_os = "linux")]
fn a_low_priority_reaches_only_the_threads_of_those_who_asked_for_it() -> Result<()> {
    alone(|| {
        let own = scheduling_in(&std::fs::read_to_string("/proc/thread-self/stat").unwrap());
        let options = ebbdb::Options::from_toml("threads = 1\nthread_priority = 'low'")?;
        let low = create(threaded(&World::new(1)).options(&options), plain())?;
        let normal = create(threaded(&World::new(2)), plain())?;
        for (db, data) in [&low, &normal] {
            fill(data, scattered(2000))?;
            db.settle()?;
        }
        let threads = engine_threads();
        assert!(threads.contains(&((own.0 + 10).min(19), own.1)) && threads.contains(&own), "{threads:?}");
        Ok(())
    })
}

#[test]
#[cfg(target_os = "linux")]
fn databases_with_budgets_of_their_own_share_their_threads() -> Result<()> {
    alone(|| {
        let open = |seed| {
            let (db, data) = create(threaded(&World::new(seed)), plain())?;
            fill(&data, 0..10).and_then(|()| db.flush()).map(|()| db)
        };
        let cores = std::thread::available_parallelism().unwrap().get();
        let _open: Vec<_> = (0..(20 * cores) as u64).map(open).collect::<Result<_>>()?;
        assert!(engine_threads().len() <= 4 * cores + 4, "{} threads", engine_threads().len());
        Ok(())
    })
}

#[test]
fn barriers_that_come_faster_than_flushes_hold_few_descriptors() -> Result<()> {
    let world = World::new(2);
    let (db, data) = create(
        stepped(&world).tuning(ebbdb::testing::Tuning { memtable_bytes: 64 << 20, has_threads: false, ..tiny() }),
        plain(),
    )?;
    for number in 0..200 {
        fill(&data, [number])?;
        drop(db.barrier([])?);
        assert!(files_of_kind(&world, "wal").len() <= 12, "after {number} barriers");
    }
    assert_holds(&data, &entries(0..200));
    Ok(())
}

#[test]
fn a_shortage_of_descriptors_passes() -> Result<()> {
    for (kind, part) in
        [(OpKind::Create, ".wal"), (OpKind::Create, ".sst"), (OpKind::Open, ".sst"), (OpKind::SyncDir, DIR)]
    {
        let world = World::new(3);
        let (db, data) = create(stepped(&world).durability(Durability::Synced), plain())?;
        world.fs.inject(Fault::when(ops_on(kind, part), Failure::TooManyFiles).until_healed());
        assert_fails(fill(&data, 0..10).and_then(|()| db.flush()), ErrorKind::Io, "os error 24");
        world.fs.heal();
        fill(&data, 0..20)?;
        db.flush()?;
        assert_holds(&after_power_cut(&world)?, &entries(0..20));
    }
    Ok(())
}

#[test]
fn the_lost_and_found_of_a_new_volume_does_not_make_it_used() -> Result<()> {
    let world = World::new(4);
    let (db, data) = create(stepped(&world), plain())?;
    fill(&data, 0..10)?;
    for volume in ["/checkpoint", "/savepoint", "/repaired"] {
        world.env().create_dirs(&std::path::Path::new(volume).join("lost+found"))?;
    }
    db.checkpoint_to("/checkpoint")?;
    db.savepoint_to("/savepoint", |_| {})?;
    db.close()?;
    stepped(&world).repair(DIR, "/repaired", |_| {})?;
    for volume in ["/checkpoint", "/savepoint", "/repaired"] {
        assert_holds(&stepped(&world).open(volume)?.existing_family("data")?.clone(), &entries(0..10));
    }
    Ok(())
}
