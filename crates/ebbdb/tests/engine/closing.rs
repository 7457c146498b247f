//! `close` ends every call, keeps every acknowledged write, and leaves nothing behind.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use ebbdb::{Counter, Durability, ErrorKind, Result};
use ebbdb_testkit::World;

use crate::support::*;

fn close_under_every_call(round: usize) -> Result<()> {
    let world = World::new(round as u64);
    let (db, data) = create(threaded(&world), plain().merge_operator(Counter))?;
    fill(&data, scattered(500))?;
    db.flush()?;
    let acknowledged: [AtomicUsize; 3] = Default::default();
    let count = |at: usize, durability| {
        data.with_durability(durability).merge([b'#', at as u8], 1i64.to_le_bytes())?;
        acknowledged[at].fetch_add(1, SeqCst);
        Ok(())
    };
    let calls: [Job; 19] = [
        &|_| count(0, Durability::Unlogged),
        &|_| count(1, Durability::Logged),
        &|_| count(2, Durability::Synced),
        &|turn| fill(&data, [turn % 500]),
        &|_| data.delete_range("a".."b"),
        &|_| data.get(key(7)).map(|value| assert!(value.is_some())),
        &|_| scan(&data).map(|all| assert!(all.len() >= 500)),
        &|_| db.snapshot().read(&data).get(key(7)).map(|value| assert!(value.is_some())),
        &|_| db.flush(),
        &|_| db.sync(),
        &|_| db.settle(),
        &|_| db.verify(|_| {}).map(|verified| assert!(verified.tables > 0)),
        &|_| db.existing_family("data").map(drop),
        &|_| data.compact(),
        &|_| data.reclaim(None, |_| {}),
        &|_| data.stats().map(drop),
        &|turn| data.configure(plain().ttl(DAY + HOUR * turn as u32)),
        &|_| db.family("passing", plain()).and_then(|_| db.drop_family("passing")),
        &|_| {
            let mut loader = data.loader()?;
            loader.put("loaded", "")?;
            loader.finish()
        },
    ];
    let begun = AtomicUsize::new(0);
    let call_until_closed = |at: usize| {
        let error = (0..).find_map(|turn| {
            begun.fetch_add(1, SeqCst);
            std::thread::yield_now();
            calls[at](turn).err()
        });
        let error = error.unwrap();
        assert_eq!((error.kind(), &*error.to_string()), (ErrorKind::Stopped, "the database is closed"), "call {at}");
        Ok(())
    };
    let close = |_| {
        eventually("calls are under way", || begun.load(SeqCst) > round * 10);
        db.clone().close()?;
        assert!(files_of_kind(&world, "wal").is_empty(), "one close returned before the other had flushed");
        Ok(())
    };
    race(&[&[&call_until_closed as Job; 19][..], &[&close, &close]].concat(), &[]);
    assert_eq!(world.fs.open_handles(), 0);

    let (db, data) = reopen(threaded(&world))?;
    assert_eq!(db.recovery().replayed_commits, 0);
    for (at, count) in acknowledged.iter().enumerate() {
        assert_eq!(number_at(&data, [b'#', at as u8]), count.load(SeqCst) as i64);
    }
    db.verify(|_| {}).map(drop)
}

#[test]
fn close_races_with_every_call() -> Result<()> {
    without_hanging(|| (0..40 * count_from_env("STRESS", 1)).try_for_each(|round| close_under_every_call(round % 40)))
}

#[test]
fn close_ends_a_manual_compaction_that_waits_for_another() -> Result<()> {
    without_hanging(|| {
        for _ in 0..20 {
            let (db, data) = create(threaded(&World::new(1)), plain())?;
            fill(&data, scattered(500))?;
            let error = std::thread::scope(|scope| {
                let mut waiters = Vec::new();
                let first = data.compact_range(.., |_| {
                    waiters.extend((0..4).map(|_| scope.spawn(|| data.compact())));
                    std::thread::sleep(std::time::Duration::from_millis(2));
                    db.clone().close().unwrap();
                });
                waiters.into_iter().for_each(|waiter| assert!(waiter.join().unwrap().is_err()));
                first.unwrap_err()
            });
            assert_eq!(error.kind(), ErrorKind::Stopped);
        }
        Ok(())
    })
}

#[test]
fn dropping_the_last_handle_closes_and_saves_unlogged_writes() -> Result<()> {
    let world = World::new(2);
    let (db, data) = create(threaded(&world).durability(Durability::Unlogged), plain())?;
    drop(db);
    fill(&data, 0..1000)?;
    drop(data);
    assert_eq!(world.fs.open_handles(), 0);
    assert_holds(&reopen(threaded(&world))?.1, &entries(0..1000));
    Ok(())
}

/// It runs alone in a process, so that the counts are its own.
#[cfg(target_os = "linux")]
#[test]
fn close_leaves_no_thread_descriptor_or_mapping_though_handles_remain() -> Result<()> {
    use std::fs;

    use ebbdb::{Db, TableReads};

    let Some(dir) = child_dir() else {
        let dir = tempfile::tempdir().unwrap();
        let child = child_in(dir.path()).output().unwrap();
        assert!(child.status.success(), "{}", String::from_utf8_lossy(&child.stderr));
        assert!(dir.path().join("MANIFEST").exists());
        return Ok(());
    };
    let count = |name: &str| fs::read_dir(name).unwrap().count();
    let mappings = || fs::read_to_string("/proc/self/maps").unwrap().matches(".sst").count();
    let (threads, descriptors) = (count("/proc/self/task"), count("/proc/self/fd"));
    for table_reads in [TableReads::Mapped, TableReads::Pread] {
        let db = Db::builder().tuning(tiny()).table_reads(table_reads).open_or_create(&dir)?;
        let data = db.family("data", plain().ttl(HOUR))?;
        fill(&data, scattered(1000))?;
        db.flush()?;
        let _handles = (db.snapshot(), db.batch(), db.clone());
        assert_holds(&data, &entries(0..1000));
        assert!(count("/proc/self/task") > threads && count("/proc/self/fd") > descriptors);
        assert_eq!(mappings() > 0, table_reads == TableReads::Mapped);
        db.close()?;
        assert_eq!((count("/proc/self/fd"), mappings()), (descriptors, 0));
        // The kernel lists a thread for a moment after it has been joined.
        eventually("the threads have gone", || count("/proc/self/task") == threads);
    }
    Ok(())
}
