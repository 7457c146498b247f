//! Objects that have changed or gone.

use ebbdb::checkpoint::{CheckpointStore, Restore};
use ebbdb::{ErrorKind, Result};

use crate::fixture::{Site, assert_tidy, builder, checkpoint, get_object, objects, objects_of, put_object};
use crate::support::assert_fails;

fn replace(store: &CheckpointStore, name: &str, bytes: Option<&[u8]>) {
    store.backend().remove(name).unwrap();
    bytes.inspect(|bytes| put_object(store, name, bytes));
}

#[test]
fn verify_and_restore_name_the_damaged_object() -> Result<()> {
    let site = Site::new();
    let (store, mut job) = (site.store(), site.job());
    job.write(0..300);
    let manifest = job.save_to(&store);
    let table_bytes = manifest.figures().full_bytes;
    assert_eq!(store.verify(None, |_| {})?, table_bytes);
    assert_eq!(objects(&store).len(), 2);

    for name in objects(&store) {
        let len = if name.ends_with(".json") { manifest.to_json().len() as u64 } else { table_bytes };
        let intact = get_object(&store, &name, 0..len)?;
        let mut flipped = intact.clone();
        flipped[intact.len() / 2] ^= 1;
        for damaged in [Some(&flipped[..]), Some(&intact[..intact.len() - 1]), Some(&[]), None] {
            replace(&store, &name, damaged);
            assert_fails(store.verify(None, |_| {}), ErrorKind::Corruption, &name);
            assert_fails(store.verify(Some(manifest.id), |_| {}), ErrorKind::Corruption, &name);
            let path = site.path();
            assert_fails(builder().restore(&path, &Restore::latest(&store), |_| {}), ErrorKind::Corruption, &name);
            assert!(builder().open(&path).is_err());
        }
        replace(&store, &name, Some(&intact));
    }
    assert_tidy(&store);
    Ok(())
}

#[test]
fn a_new_writer_uploads_again_what_has_gone() {
    let site = Site::new();
    let (store, mut job) = (site.store(), site.job());
    job.write(0..300);
    objects_of(&job.save_to(&store)).iter().for_each(|name| replace(&store, name, None));
    job.save_to(&store);
    site.assert_restores(&Restore::latest(&store), &job.model);
}

#[test]
fn the_tables_of_a_damaged_manifest_stay_until_it_is_retired_and_no_longer() -> Result<()> {
    let site = Site::new();
    let (store, mut job) = (site.store(), site.job());
    job.write(0..300);
    let tables = objects_of(&job.save_to(&store));
    objects(&store).difference(&tables).for_each(|manifest| replace(&store, manifest, Some(b"{}")));
    assert_fails(store.collect_garbage(), ErrorKind::Corruption, ".json");

    let checkpointer = job.checkpointer(&store);
    assert!(objects(&store).is_superset(&tables));
    for _ in 0..3 {
        checkpoint(&checkpointer)?;
    }
    site.assert_restores(&Restore::latest(&store), &job.model);
    assert_tidy(&store);
    Ok(())
}

#[test]
fn a_damaged_head_is_not_taken_for_an_empty_store() -> Result<()> {
    let site = Site::new();
    let (store, mut job) = (site.store(), site.job());
    job.write(0..10);
    job.save_to(&store);
    let (before, (head, version)) = (objects(&store), store.backend().read_head()?.unwrap());
    store.backend().swap_head(Some(&version), &head[..head.len() / 2])?.unwrap();
    assert_fails(store.list(), ErrorKind::Corruption, "checkpoint store");
    assert_fails(store.collect_garbage(), ErrorKind::Corruption, "checkpoint store");
    assert_fails(job.db.checkpointer(&store, Default::default()), ErrorKind::Corruption, "checkpoint store");
    assert_eq!(objects(&store), before);
    Ok(())
}
