//! Restores that are cut short, find files nearby, replace a database or take a store over.

use std::fs;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use ebbdb::checkpoint::{CheckpointStore, CheckpointerOptions, Restore};
use ebbdb::testing::Tuning;
use ebbdb::{ErrorKind, Result};
use parking_lot::Mutex;

use super::watched::{Call, outage, watched};
use crate::fixture::{Job, Site, builder, checkpoint, tables_in};
use crate::support::{assert_fails, tiny};

/// A store with one checkpoint of several tables, and the job that made it.
fn stored(site: &Site) -> (CheckpointStore, Job) {
    let (store, mut job) = (site.store(), site.job());
    job.write(0..1000);
    job.data.compact().unwrap();
    assert!(job.save_to(&store).files.len() > 4);
    (store, job)
}

fn down_after(tables: usize, store: &CheckpointStore) -> CheckpointStore {
    let reads = AtomicUsize::new(0);
    watched(store, move |call| match call {
        Call::Read(name) if !name.ends_with(".json") && reads.fetch_add(1, SeqCst) >= tables => outage(),
        _ => Ok(()),
    })
}

#[test]
fn a_restore_that_is_cut_short_does_not_open_and_goes_on_where_it_was() -> Result<()> {
    let site = Site::new();
    let ((store, job), path) = (stored(&site), site.path());
    for (tables, arrived) in [(0, 0), (1, 1), (2, 3)] {
        let one_by_one = builder().tuning(Tuning { has_threads: false, ..tiny() });
        let restore = Restore::latest(&down_after(tables, &store));
        assert_fails(one_by_one.restore(&path, &restore, |_| {}), ErrorKind::Io, "the store is down");
        assert_eq!(tables_in(&path).len(), arrived);
        for opened in [builder().open(&path), builder().open_or_create(&path), builder().open_read_only(&path)] {
            assert_fails(opened, ErrorKind::InvalidInput, "has not finished");
        }
    }
    let arrived: u64 = tables_in(&path).iter().map(|name| path.join(name).metadata().unwrap().len()).sum();
    let mut last = None;
    let restored = builder().restore(&path, &Restore::latest(&store), |progress| last = Some(progress))?;
    let full_bytes = restored.checkpoints[0].figures().full_bytes;
    assert_eq!((restored.reused_bytes, restored.fetched_bytes), (arrived, full_bytes - arrived));
    assert_eq!(last.map(|last| (last.done_bytes, last.total_bytes)), Some((full_bytes, full_bytes)));
    Job::at(&path, job.model);
    Ok(())
}

#[test]
fn local_tables_are_reused_unless_they_are_damaged() -> Result<()> {
    let site = Site::new();
    let (store, job) = stored(&site);
    let (old, file) = (job.db.path().to_owned(), store.latest()?.unwrap().files.remove(0));
    job.db.close()?;
    let restore = Restore::latest(&store).reuse_from(&old).reuse_from(site.path());
    assert_eq!(site.assert_restores(&restore, &job.model).fetched_bytes, 0);

    fs::remove_file(old.join(file.name())).unwrap();
    fs::write(old.join(file.name()), vec![0; file.size as usize]).unwrap();
    assert_eq!(site.assert_restores(&restore, &job.model).fetched_bytes, file.size);
    Ok(())
}

#[test]
fn a_database_is_replaced_only_on_request_and_stays_whole_until_then() -> Result<()> {
    let site = Site::new();
    let (store, mut job) = stored(&site);
    let (path, at_checkpoint, restore) = (job.db.path().to_owned(), job.model.clone(), Restore::latest(&store));
    job.write(0..1000);
    job.data.compact()?;
    assert_fails(builder().restore(&path, &restore.clone().replace(), |_| {}), ErrorKind::Locked, "already open");
    job.db.close()?;
    assert_fails(builder().restore(&path, &restore, |_| {}), ErrorKind::InvalidInput, "not empty");

    let failing = Restore::latest(&down_after(2, &store)).replace();
    assert_fails(builder().restore(&path, &failing, |_| {}), ErrorKind::Io, "the store is down");
    Job::at(&path, job.model).db.close()?;

    let restored = builder().restore(&path, &restore.clone().replace(), |_| {})?;
    assert_eq!(tables_in(&path), restored.checkpoints[0].files.iter().map(|file| file.name()).collect());
    assert_eq!(builder().restore(&path, &restore.replace(), |_| {})?.fetched_bytes, 0);
    Job::at(&path, at_checkpoint);
    Ok(())
}

#[test]
fn a_restore_fences_the_writer_only_on_request() -> Result<()> {
    let site = Site::new();
    let (store, job) = stored(&site);
    let (checkpointer, head) = (job.checkpointer(&store), store.backend().read_head()?);
    site.assert_restores(&Restore::latest(&store), &job.model);
    assert_eq!(store.backend().read_head()?, head);
    checkpoint(&checkpointer)?;

    let path = site.path();
    builder().restore(&path, &Restore::latest(&store).take_over(), |_| {})?;
    assert_fails(checkpoint(&checkpointer), ErrorKind::Fenced, "another writer");
    assert_eq!(Job::at(&path, job.model).save_to(&store).figures().new_files, 0);
    Ok(())
}

#[test]
fn a_checkpoint_that_is_retired_during_its_restore_is_not_called_damaged() -> Result<()> {
    let site = Site::new();
    let (store, job) = stored(&site);
    let successor = site.job().db.checkpointer(&store, CheckpointerOptions::default().retain(1))?;
    let successor = Mutex::new(successor);
    let overtaken = watched(&store, move |call| match call {
        Call::Read(name) if !name.ends_with(".json") => checkpoint(&successor.lock()).map(drop),
        _ => Ok(()),
    });
    let path = site.path();
    assert_fails(builder().restore(&path, &Restore::latest(&overtaken), |_| {}), ErrorKind::NotFound, "was retired");
    job.save_to(&store);
    builder().restore(&path, &Restore::latest(&store), |_| {})?;
    Job::at(&path, job.model);
    Ok(())
}

#[test]
fn an_empty_store_restores_nothing_and_is_left_untouched() {
    let site = Site::new();
    let (store, path) = (site.store(), site.path());
    let restored = builder().restore(&path, &Restore::latest(&store).take_over(), |_| {});
    assert_fails(restored, ErrorKind::NotFound, "no complete checkpoint");
    assert!(!path.exists() && store.backend().read_head().unwrap().is_none());
}
