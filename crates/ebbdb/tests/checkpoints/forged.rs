//! Manifests and heads that are wrong under a right checksum. No name in one leads outside the store or the target.

use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use ebbdb::checkpoint::{CheckpointManifest, CheckpointStore, Restore};
use ebbdb::{ErrorKind, Result};
use ebbdb_base::checksum;
use ebbdb_testkit::World;
use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::fixture::{checkpoint, put_object};
use crate::support::{assert_fails, create, fill, plain, stepped};

fn stray_names() -> [String; 8] {
    let sound = format!("000001-{:032x}.sst", 7);
    [
        String::new(),
        "..".to_owned(),
        format!("../../db/{sound}"),
        format!("/db/{sound}"),
        format!("..\\..\\{sound}"),
        format!("{sound}/../../../db/CURRENT"),
        format!("{sound}\0"),
        format!("000001-../../{:026x}.sst", 7),
    ]
}

fn stored(world: &World) -> Result<(CheckpointStore, CheckpointManifest)> {
    let (db, data) = create(stepped(world), plain())?;
    fill(&data, 0..10)?;
    db.family("empty", plain())?;
    let store = CheckpointStore::in_directory("/store", world.env())?;
    let manifest = checkpoint(&db.checkpointer(&store, Default::default())?)?;
    db.close()?;
    Ok((store, manifest))
}

/// The document with `value` at `pointer` in its body, and its checksum made right.
fn with(document: &[u8], pointer: &str, value: Value) -> Vec<u8> {
    let mut document: Value = serde_json::from_slice(document).unwrap();
    *document["body"].pointer_mut(pointer).unwrap() = value;
    document["body"].sort_all_objects();
    document["checksum"] = json!(format!("{:08x}", checksum::placed(document["body"].to_string().as_bytes(), 0)));
    serde_json::to_vec_pretty(&document).unwrap()
}

fn change_head(store: &CheckpointStore, pointer: &str, value: Value) {
    let (head, version) = store.backend().read_head().unwrap().unwrap();
    store.backend().swap_head(Some(&version), &with(&head, pointer, value)).unwrap().unwrap();
}

/// Restores, verifies, collects and takes over, checks where all that went, and gives the restore's outcome.
fn use_confined(world: &World, store: &CheckpointStore) -> Result<()> {
    let job = stepped(world).open_or_create("/job")?;
    let touched = Arc::new(Mutex::new(Vec::<PathBuf>::new()));
    let seen = touched.clone();
    world.fs.before_each_op(move |_, op| seen.lock().push(op.path.to_owned()));
    let restored = stepped(world).restore("/target", &Restore::latest(store), |_| {}).map(drop);
    _ = (store.verify(None, |_| {}), store.collect_garbage());
    if let Ok(checkpointer) = job.checkpointer(store, Default::default()) {
        // The third retires what was there.
        (0..3).try_for_each(|_| checkpoint(&checkpointer).map(drop))?;
    }
    for path in touched.lock().iter().filter(|path| *path != Path::new("/")) {
        let is_within = ["/store", "/target", "/job"].iter().any(|dir| path.starts_with(dir));
        assert!(is_within && !path.components().any(|part| part == Component::ParentDir), "{path:?}");
    }
    restored
}

fn use_with_manifest(pointer: &str, value: Value) -> Result<()> {
    let world = World::new(1);
    let (store, manifest) = stored(&world)?;
    let (name, forged) = (format!("000001-{:032x}.json", 1), with(&manifest.to_json(), pointer, value));
    put_object(&store, &name, &forged);
    change_head(&store, "/checkpoints/0/manifest", json!(name));
    change_head(&store, "/checkpoints/0/manifest_bytes", json!(forged.len()));
    use_confined(&world, &store)
}

#[test]
fn a_manifest_with_a_path_for_an_object_or_a_table_is_refused() {
    for name in stray_names() {
        assert_fails(use_with_manifest("/files/0/location/object", json!(name)), ErrorKind::Corruption, "a location");
        for pointer in ["/files/0/id", "/families/0/runs/0/tables/0/file", "/database"] {
            assert_fails(use_with_manifest(pointer, json!(name)), ErrorKind::Corruption, "manifest has");
        }
    }
}

#[test]
fn the_name_of_a_family_is_never_a_path() {
    use_with_manifest("/families/0/name", json!("../../db/CURRENT")).unwrap();
}

#[test]
fn a_head_with_a_path_for_a_manifest_is_refused() -> Result<()> {
    for name in stray_names() {
        let world = World::new(1);
        let (store, _) = stored(&world)?;
        change_head(&store, "/checkpoints/0/manifest", json!(name));
        assert_fails(use_confined(&world, &store), ErrorKind::Corruption, "contradicts itself");
    }
    Ok(())
}

#[test]
fn a_manifest_whose_families_are_out_of_order_is_refused() -> Result<()> {
    let document = stored(&World::new(1))?.1.to_json();
    let families = &serde_json::from_slice::<Value>(&document).unwrap()["body"]["families"];
    let swapped = with(&document, "/families", json!([families[1], families[0]]));
    assert_fails(CheckpointManifest::from_json(&swapped), ErrorKind::Corruption, "families out of order");
    Ok(())
}
