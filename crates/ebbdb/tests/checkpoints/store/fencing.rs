//! Writers that overlap, and readers and collectors beside a writer.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use ebbdb::checkpoint::{CheckpointerOptions, Restore};
use ebbdb::{ErrorKind, Result};
use parking_lot::Mutex;

use super::watched::{Call, watched};
use crate::fixture::{Site, assert_tidy, checkpoint, listed, objects, put_object};
use crate::support::{assert_fails, race};

#[test]
fn a_replaced_writer_changes_nothing_and_leaves_nothing() -> Result<()> {
    let site = Site::new();
    let (store, mut stale, mut job) = (site.store(), site.job(), site.job());
    let earlier = stale.db.checkpointer(&store, CheckpointerOptions::default().retain(1))?;
    stale.write(0..100);
    let (last, at_takeover) = (checkpoint(&earlier)?, stale.model.clone());
    job.write(50..150);
    job.save_to(&store);

    let before = objects(&store);
    for _ in 0..2 {
        stale.write(0..100);
        assert_fails(checkpoint(&earlier), ErrorKind::Fenced, "another writer");
    }
    assert_fails(earlier.close(), ErrorKind::Fenced, "another writer");
    assert_eq!(objects(&store), before);
    site.assert_restores(&Restore::id(&store, last.id), &at_takeover);
    site.assert_restores(&Restore::latest(&store), &job.model);
    Ok(())
}

#[test]
fn racing_writers_lose_no_checkpoint_that_they_were_told_is_stored() {
    let site = Site::new();
    let (store, acknowledged, tried) = (site.store(), Mutex::new(BTreeMap::new()), Mutex::new(BTreeMap::new()));
    let writer = |racer: usize| {
        let (mut job, mut stored) = (site.job(), 0);
        for turn in 0.. {
            let checkpointer = job.db.checkpointer(&store, CheckpointerOptions::default().retain(1000))?;
            job.write(turn * 10..turn * 10 + 30);
            let name = format!("racer {racer}, turn {turn}").into_bytes();
            tried.lock().insert(name.clone(), job.model.clone());
            match checkpointer.begin(name.clone())?.wait() {
                Ok(manifest) => {
                    assert_eq!(acknowledged.lock().insert(manifest.id, name), None, "an id was given twice");
                    stored += 1;
                }
                Err(error) => assert_eq!(error.kind(), ErrorKind::Fenced, "{error}"),
            }
            if stored == 3 {
                break;
            }
            // Without a pause of their own, they could replace each other for ever.
            std::thread::sleep(std::time::Duration::from_millis((turn * turn * (racer + 1)) as u64));
        }
        Ok(())
    };
    race(&[&writer, &writer, &writer], &[]);

    let mut kept = BTreeMap::new();
    for id in listed(&store).0 {
        let name = store.manifest(id).unwrap().metadata;
        site.assert_restores(&Restore::id(&store, id), &tried.lock()[&name]);
        kept.insert(id, name);
    }
    assert!(acknowledged.lock().iter().all(|(id, name)| kept.get(id) == Some(name)));
    site.job().checkpointer(&store).close().unwrap();
    assert_tidy(&store);
}

#[test]
fn a_store_that_ignores_either_condition_is_refused() {
    let site = Site::new();
    let job = site.job();
    for (ignores_absence, ignores_version) in [(true, true), (true, false), (false, true)] {
        let store = site.store();
        let real = store.clone();
        let careless = watched(&store, move |call| {
            if let Call::Swap(expected) = call
                && if expected.is_some() { ignores_version } else { ignores_absence }
            {
                *expected = real.backend().read_head()?.map(|(_, version)| version);
            }
            Ok(())
        });
        let taken = job.db.checkpointer(&careless, Default::default());
        assert_fails(taken, ErrorKind::Unsupported, "ignores conditional writes");
        assert!(objects(&store).is_empty());
    }
}

#[test]
fn collection_removes_only_the_orphans_of_earlier_writers() -> Result<()> {
    let site = Site::new();
    let (store, mut job) = (site.store(), site.job());
    job.write(0..100);
    job.save_to(&store);
    let _writer = job.checkpointer(&store);
    let mut expected = objects(&store);
    let [earlier, present] = [1, 2].map(|epoch| format!("{epoch:06}-{:032x}.sst", 7));
    [&earlier, &present, "notes.txt"].iter().for_each(|name| put_object(&store, name, b"bytes"));

    let collected = store.collect_garbage()?;
    assert_eq!((collected.removed, collected.left_to_the_writer), (1, 1));
    expected.extend([present, "notes.txt".to_owned()]);
    assert_eq!(objects(&store), expected);
    Ok(())
}

#[test]
fn collecting_and_verifying_beside_live_writers_harms_nothing() {
    let site = Site::new();
    let store = site.store();
    let writer = |_| {
        let mut job = site.job();
        for _ in 0..4 {
            let checkpointer = job.db.checkpointer(&store, CheckpointerOptions::default().retain(1))?;
            for round in 0..4 {
                job.write(round * 20..200);
                checkpoint(&checkpointer)?;
                site.assert_restores(&Restore::latest(&store), &job.model);
            }
        }
        Ok(())
    };
    let unless_busy = |outcome: Result<()>| {
        outcome.or_else(|error| if error.kind() == ErrorKind::Busy { Ok(()) } else { Err(error) })
    };
    let collect = |_| unless_busy(store.collect_garbage().map(drop));
    let verify = |_| unless_busy(store.verify(None, |_| {}).map(drop));
    race(&[&writer], &[&collect, &verify]);
    assert_tidy(&store);
}

#[test]
fn a_reader_that_a_writer_overtakes_starts_over_and_never_cries_damage() {
    let site = Site::new();
    let store = site.store();
    for overtakings in [1, usize::MAX] {
        let mut job = site.job();
        let checkpointer = job.db.checkpointer(&store, CheckpointerOptions::default().retain(1)).unwrap();
        job.write(0..10);
        checkpoint(&checkpointer).unwrap();
        let reads = AtomicUsize::new(0);
        let slow = watched(&store, move |call| match call {
            Call::Read(_) if reads.fetch_add(1, SeqCst) < overtakings => checkpoint(&checkpointer).map(drop),
            _ => Ok(()),
        });
        match overtakings {
            1 => assert_eq!(slow.latest().unwrap().unwrap().id, 2),
            _ => assert_fails(slow.latest(), ErrorKind::Busy, "keeps changing"),
        }
    }
}
