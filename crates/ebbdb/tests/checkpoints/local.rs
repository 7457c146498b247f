//! Checkpoints with no store: directories of links, savepoints, and a host that keeps the files itself.

use std::collections::HashSet;
use std::fs;
use std::path::Path;

use ebbdb::checkpoint::{CheckpointManifest, CheckpointStore, Restore};
use ebbdb::{Counter, ErrorKind, Result};
use ebbdb_testkit::{Crash, Failure, Fault, OpKind, Survival, World};

use crate::fixture::{Job, Site, builder, tables_in};
use crate::support::{
    DAY, HOUR, assert_fails, assert_holds, create, entries, fill, key, number_at, ops_on, plain, stepped,
};

fn after_power_cut(world: &World) -> World {
    world.fork(Crash::PowerCut(Survival::Nothing))
}

#[test]
fn a_local_checkpoint_links_the_tables_and_then_goes_its_own_way() -> Result<()> {
    let site = Site::new();
    let (mut job, path) = (site.job(), site.path());
    job.write(0..500);
    let (barrier, at_barrier) = (job.db.barrier("")?, job.model.clone());
    job.write(0..10);
    barrier.checkpoint_to(&path)?;
    assert!(!tables_in(&path).is_empty());
    #[cfg(unix)]
    for name in tables_in(&path) {
        assert_eq!(std::os::unix::fs::MetadataExt::nlink(&path.join(name).metadata().unwrap()), 2);
    }
    assert_fails(job.db.checkpoint_to(&path), ErrorKind::InvalidInput, "not empty");
    assert_fails(job.db.checkpoint_to(job.db.path()), ErrorKind::InvalidInput, "not empty");

    job.data.compact()?;
    let mut copy = Job::at(&path, at_barrier);
    copy.write(0..500);
    copy.data.compact()?;
    assert_holds(&job.data, &job.model);
    Ok(())
}

#[test]
fn where_links_fail_the_tables_are_copied_and_synced() -> Result<()> {
    let world = World::new(1);
    let (db, data) = create(stepped(&world), plain())?;
    fill(&data, 0..1000)?;
    world.fs.inject(Fault::when(ops_on(OpKind::HardLink, ""), Failure::Io).until_healed());
    db.checkpoint_to("/other/copy")?;
    assert!(world.fs.faults_fired() > 0);
    let copy = stepped(&after_power_cut(&world)).open("/other/copy")?;
    assert_holds(&*copy.existing_family("data")?, &entries(0..1000));
    Ok(())
}

#[test]
fn a_savepoint_shares_no_file_and_holds_nothing_dead() -> Result<()> {
    let world = World::new(2);
    let (db, data) = create(stepped(&world), plain().ttl(DAY))?;
    let counts = db.family("counts", plain().merge_operator(Counter))?;
    db.family("empty", plain())?;
    for _ in 0..3 {
        counts.merge("count", 1i64.to_le_bytes())?;
        fill(&data, 0..1000)?;
    }
    world.clock.advance(DAY - HOUR);
    fill(&data, 0..200)?;
    data.delete_range(key(100)..key(200))?;
    world.clock.advance(HOUR);
    let mut last = None;
    db.savepoint_to("/save", |progress| last = Some(progress))?;
    assert!(last.is_some_and(|last| last.done_bytes == last.total_bytes));
    let names = |dir: &str| world.env().names_in(Path::new(dir)).unwrap();
    assert!(names("/save").iter().all(|name| !name.ends_with(".sst") || !names("/db").contains(name)));

    let world = after_power_cut(&world);
    let saved = stepped(&world).open_read_only("/save")?;
    let data = saved.existing_family("data")?;
    assert_holds(&data, &entries(0..100));
    let stats = data.stats()?;
    assert!(stats.runs.len() == 1 && stats.disk_bytes < 100 * 200 && stats.ttl == Some(DAY), "{stats:?}");
    assert_eq!(number_at(&*saved.existing_family("counts")?, "count"), 3);
    assert_eq!(saved.existing_family("empty")?.iter().count(), 0);
    Ok(())
}

#[test]
fn a_host_keeps_manifests_and_files_itself() -> Result<()> {
    let site = Site::new();
    let (mut job, kept) = (site.job(), site.path());
    fs::create_dir(&kept).unwrap();
    let (mut uploaded, mut taken) = (HashSet::new(), Vec::new());
    job.write(0..1000);
    for round in 0..4 {
        job.write(round * 10..round * 10 + 20);
        let checkpoint = job.db.barrier([round as u8])?.wait_reusing(|table| uploaded.contains(&table))?;
        let manifest = checkpoint.manifest();
        assert!(round == 0 || manifest.figures().new_bytes < manifest.figures().full_bytes / 10);
        // Its files stay, though the database no longer needs them.
        job.data.compact()?;
        for file in manifest.files.iter().filter(|file| file.is_new) {
            assert_eq!(fs::copy(checkpoint.path_of(file), kept.join(file.name())).unwrap(), file.size);
            assert!(uploaded.insert(file.id));
        }
        taken.push((manifest.to_json(), job.model.clone()));
    }
    for (round, (json, model)) in taken.iter().enumerate() {
        let restore = Restore::manifest(CheckpointManifest::from_json(json)?, &kept);
        assert_eq!(site.assert_restores(&restore, model).checkpoints[0].metadata, [round as u8]);
    }

    let manifest = CheckpointManifest::from_json(&taken[0].0)?;
    let lost = manifest.files[0].name();
    fs::remove_file(kept.join(&lost)).unwrap();
    let restored = builder().restore(site.path(), &Restore::manifest(manifest, &kept), |_| {});
    assert_fails(restored, ErrorKind::Corruption, &lost);
    Ok(())
}

#[test]
fn an_address_that_this_build_cannot_serve_says_why() {
    assert_fails(CheckpointStore::open("ftp://bucket/job"), ErrorKind::Unsupported, "not ftp://");
    #[cfg(not(feature = "s3"))]
    assert_fails(CheckpointStore::open("s3://bucket/job"), ErrorKind::Unsupported, "the feature `s3`");
}
