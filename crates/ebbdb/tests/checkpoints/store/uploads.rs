//! What a checkpoint uploads, and what the store keeps.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use ebbdb::checkpoint::{CheckpointerOptions, Restore};
use ebbdb::{Counter, ErrorKind, Result};

use super::watched::{Call, outage, watched};
use crate::fixture::{Site, assert_tidy, builder, checkpoint, listed, objects, objects_of, tables_in};
use crate::support::{assert_fails, fill, key, noise, number_at, plain};

#[test]
fn a_checkpoint_holds_its_barrier_and_uploads_only_what_changed() -> Result<()> {
    let site = Site::new();
    let (store, mut job) = (site.store(), site.job());
    let checkpointer = job.checkpointer(&store);
    job.write(0..2000);
    let first = checkpoint(&checkpointer)?.figures();
    assert_eq!(first.new_bytes, first.full_bytes);

    job.write((0..2000).step_by(100));
    job.delete(510..520);
    // Compaction rewrites every table, and must not spoil their reuse.
    job.data.compact()?;
    let (pending, at_barrier) = (checkpointer.begin("offset=7")?, job.model.clone());
    job.write(0..50);
    let second = pending.wait()?;
    assert!((1..first.full_bytes / 20).contains(&second.figures().new_bytes), "{:?}", second.figures());

    let restored = site.assert_restores(&Restore::latest(&store), &at_barrier);
    assert_eq!(restored.checkpoints[0].metadata, b"offset=7");
    assert_eq!(restored.checkpoints[0].files, second.files);
    assert_eq!(restored.fetched_bytes, second.figures().full_bytes);
    checkpoint(&checkpointer)?;
    assert_eq!(checkpoint(&checkpointer)?.figures().new_files, 0);
    checkpointer.close()?;
    assert_tidy(&store);
    Ok(())
}

#[test]
fn a_later_writer_builds_on_what_is_stored() {
    let site = Site::new();
    let (store, mut job) = (site.store(), site.job());
    job.write(0..1000);
    let first = job.save_to(&store);
    job.write(0..10);
    let second = job.save_to(&store);
    assert_eq!(second.id, first.id + 1);
    assert!(second.figures().new_bytes < first.figures().full_bytes / 10);
    site.assert_restores(&Restore::latest(&store), &job.model);
}

#[test]
fn dropping_an_old_checkpointer_leaves_the_newer_one_its_flushes() -> Result<()> {
    let site = Site::new();
    let (store, mut job) = (site.store(), site.job());
    let (old, new) = (job.checkpointer(&store), job.checkpointer(&store));
    job.write(0..2000);
    let first = checkpoint(&new)?.figures();
    drop(old);

    job.write((0..2000).step_by(100));
    job.data.compact()?;
    let second = checkpoint(&new)?.figures();
    assert!(second.new_bytes < first.full_bytes / 20, "{second:?}");
    site.assert_restores(&Restore::latest(&store), &job.model);

    job.write((0..2000).step_by(100));
    job.data.compact()?;
    drop(new);
    assert_eq!(tables_in(job.db.path()).len(), job.data.tables()?.len(), "the last one to go lets the flushes go");
    Ok(())
}

#[test]
fn small_tables_share_an_object() -> Result<()> {
    let site = Site::new();
    let (store, mut job) = (site.store(), site.job());
    for family in 0..16 {
        fill(&job.db.family(&format!("other {family}"), plain())?, 0..20)?;
    }
    job.write(0..20);
    let manifest = job.save_to(&store);
    assert_eq!((manifest.files.len(), objects_of(&manifest).len(), objects(&store).len()), (17, 1, 2));
    site.assert_restores(&Restore::latest(&store), &job.model);
    Ok(())
}

#[test]
fn a_table_of_several_parts_arrives_whole() -> Result<()> {
    let site = Site::new();
    let (store, mut job) = (site.store(), site.job());
    job.model.insert(key(1), noise(1, 17 << 20));
    job.data.put(key(1), &job.model[&key(1)])?;
    assert!(job.save_to(&store).files.iter().any(|file| file.size > 17 << 20));
    site.assert_restores(&Restore::latest(&store), &job.model);
    Ok(())
}

#[test]
fn an_upload_that_is_dropped_after_a_part_is_no_checkpoint() -> Result<()> {
    let site = Site::new();
    let (store, job) = (site.store(), site.job());
    job.save_to(&store);
    // `make test-s3` checks afterwards that the server holds no unfinished upload.
    let name = format!("000001-{:032x}.sst", 7);
    store.backend().create(&name)?.write(&vec![0; 9 << 20])?;
    job.save_to(&store);
    assert_tidy(&store);
    Ok(())
}

#[test]
fn the_last_few_are_kept_and_each_restores_to_its_own_barrier() -> Result<()> {
    for (options, kept) in [(CheckpointerOptions::default(), 3), (CheckpointerOptions::default().retain(1), 1)] {
        let site = Site::new();
        let (store, mut job) = (site.store(), site.job());
        let checkpointer = job.db.checkpointer(&store, options)?;
        let mut models = Vec::new();
        for _ in 0..8 {
            job.write(0..200);
            // Until then the real tree holds every old table too, and they are rightly kept.
            job.data.compact()?;
            models.push((checkpoint(&checkpointer)?, job.model.clone()));
            assert_tidy(&store);
        }
        let (retired, retained) = models.split_at(8 - kept);
        assert_eq!(listed(&store), (retained.iter().map(|(manifest, _)| manifest.id).collect(), vec![]));
        for (manifest, model) in retained {
            site.assert_restores(&Restore::id(&store, manifest.id), model);
        }
        assert_fails(store.manifest(retired[0].0.id), ErrorKind::NotFound, "no checkpoint 1");
        assert!(objects(&store).is_disjoint(&objects_of(&retired[0].0)));
    }
    Ok(())
}

#[test]
fn operands_count_once_however_compaction_and_checkpoints_interleave() -> Result<()> {
    let site = Site::new();
    let (store, mut job) = (site.store(), site.job());
    job.write(0..500);
    let counts = job.db.family("counts", plain().merge_operator(Counter))?;
    let checkpointer = job.checkpointer(&store);
    for round in 1..=6 {
        (0..100).try_for_each(|number| counts.merge(key(round * 50 + number), 1i64.to_le_bytes()))?;
        counts.merge("rounds", 1i64.to_le_bytes())?;
        if round % 2 == 0 {
            counts.compact()?;
        }
        checkpoint(&checkpointer)?;
        let path = site.path();
        builder().restore(&path, &Restore::latest(&store), |_| {})?;
        assert_eq!(number_at(&*builder().open(path)?.existing_family("counts")?, "rounds"), round as i64);
    }
    Ok(())
}

#[test]
fn what_a_failed_checkpoint_stored_serves_the_next() -> Result<()> {
    let site = Site::new();
    let (store, mut job, is_down) = (site.store(), site.job(), Arc::new(AtomicBool::new(true)));
    let fails = is_down.clone();
    let checkpointer = job.checkpointer(&watched(&store, move |call| match call {
        Call::Create(name) if name.ends_with(".json") && fails.load(SeqCst) => outage(),
        _ => Ok(()),
    }));
    job.write(0..500);
    assert_fails(checkpoint(&checkpointer), ErrorKind::Io, "the store is down");
    assert!(store.latest()?.is_none());
    is_down.store(false, SeqCst);
    assert_eq!(checkpoint(&checkpointer)?.figures().new_files, 0);
    site.assert_restores(&Restore::latest(&store), &job.model);
    assert_tidy(&store);
    Ok(())
}

#[test]
fn no_credential_reaches_a_manifest_or_the_head() {
    let site = Site::new();
    let (store, mut job) = (site.store(), site.job());
    job.write(0..10);
    let written = [job.save_to(&store).to_json(), store.backend().read_head().unwrap().unwrap().0].concat();
    let shown = format!("{} {store:?} {:?}", written.escape_ascii(), Restore::latest(&store));
    // Nothing says where the store is, either, so it can be moved.
    assert!(!written.escape_ascii().to_string().contains(&*store.place().to_string_lossy()));
    for secret in ["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"].into_iter().flat_map(std::env::var) {
        assert!(secret.len() < 16 || !shown.contains(&secret));
    }
}
