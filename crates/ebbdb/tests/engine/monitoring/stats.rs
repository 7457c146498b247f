//! The figures count what was done, and every export has them all.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::sync::Barrier;
use std::thread;

use ebbdb::monitor::prometheus_text;
use ebbdb::{Cursor, Db, Result, Stall, TableReads};
use ebbdb_testkit::World;
use serde_json::Value;

use super::{pass, roomy, slow_down, store_in, write};
use crate::support::{HOUR, MINUTE, create, fill, key, plain, scattered, stepped, threaded};

#[test]
fn reads_are_counted_in_their_own_family() -> Result<()> {
    let (db, data) = create(roomy(&World::new(1)).table_reads(TableReads::Pread), plain())?;
    let other = db.family("other", plain())?;
    fill(&data, (0..=2000).step_by(2))?;
    other.put("in", "memory")?;
    other.multi_get(["in", "out"])?;
    db.flush()?;
    (0..2000).try_for_each(|number| data.get(key(number)).map(drop))?;

    let stats = db.stats()?;
    let (counted, other) = (&stats.families[0], &stats.families[1]);
    assert_eq!((counted.writes, counted.written_bytes, counted.gets), (1001, 1001 * 108, 2000));
    assert_eq!((other.writes, other.gets, other.table_searches, other.cache_hit_ratio()), (1, 2, 0, None));
    assert_eq!(counted.filter_skips + counted.filter_false_positives, 1000);
    assert_eq!(counted.table_searches, 1000 + counted.filter_false_positives);
    assert_eq!(counted.cache_hits + counted.cache_misses, counted.table_searches);
    assert!(counted.filter_efficiency() > Some(0.95) && counted.cache_hits > 0 && counted.cache_misses > 0);
    assert_eq!(stats.total, counted.amounts + other.amounts);

    assert_eq!(data.iter().count(), 1001);
    let scanned = data.stats()?;
    assert!(scanned.seeks == 1 && scanned.cache_bypasses > 0, "{scanned:?}");
    db.drop_family("data")?;
    assert_eq!((db.stats()?.total.gets, db.stats()?.total.disk_bytes), (2002, other.disk_bytes));
    Ok(())
}

#[test]
fn no_read_is_lost_however_many_threads_come_and_go() -> Result<()> {
    const THREADS: usize = 300;
    thread_local!(static KEPT: RefCell<Option<Cursor>> = const { RefCell::new(None) });
    let (_db, data) = create(threaded(&World::new(1)), plain())?;
    let all_have_begun = std::sync::Arc::new(Barrier::new(THREADS));
    for _ in 0..2 {
        let spawn = |_| {
            let (data, all_have_begun) = (data.clone(), all_have_begun.clone());
            thread::spawn(move || {
                // It is dropped as the thread ends, after what the engine keeps for the thread.
                KEPT.with_borrow_mut(|kept| kept.insert(data.cursor(..)).seek_first().map(drop)).unwrap();
                data.get("key").unwrap();
                all_have_begun.wait();
                (1..100).for_each(|_| assert_eq!(data.get("key").unwrap(), None));
            })
        };
        (0..THREADS).map(spawn).collect::<Vec<_>>().into_iter().for_each(|thread| thread.join().unwrap());
    }
    assert_eq!((data.stats()?.gets, data.stats()?.seeks), (200 * THREADS as u64, 2 * THREADS as u64));
    Ok(())
}

#[test]
fn background_work_is_pending_and_then_counted() -> Result<()> {
    let world = World::new(1);
    let (db, data) = create(roomy(&world), plain())?;
    (0..5).try_for_each(|_| write(&data, 0..100))?;
    data.put("sealed", "")?;
    drop(db.barrier([])?);
    let due = data.stats()?;
    assert_eq!((due.pending_flushes, due.pending_flush_bytes), (1, due.memtable_bytes));
    assert_eq!((due.pending_compactions, due.pending_compaction_bytes), (1, due.disk_bytes));
    assert_eq!((due.flushes, due.flushed_bytes, due.levels()), (5, due.disk_bytes, vec![(5, due.disk_bytes)]));
    assert!(due.space_amplification() > Some(4.5) && due.keys == 100, "{due:?}");

    let cursor = data.cursor(..);
    db.settle()?;
    let done = data.stats()?;
    assert_eq!((done.pending_flushes, done.pending_compactions, done.compactions), (0, 0, 1));
    assert_eq!((done.compacted_bytes, done.levels()), (done.disk_bytes, vec![(0, 0), (1, done.disk_bytes)]));
    assert!((1.15..1.25).contains(&done.write_amplification().unwrap()), "{done:?}");
    assert_eq!(db.stats()?.held_bytes, due.disk_bytes);
    drop(cursor);
    assert_eq!(db.stats()?.held_bytes, 0);

    data.configure(plain().ttl(HOUR))?;
    world.clock.advance(HOUR);
    assert!(data.stats()?.expired_bytes > done.disk_bytes * 9 / 10);
    db.settle()?;
    assert_eq!(data.stats()?.dropped_bytes, done.disk_bytes);
    Ok(())
}

#[test]
fn the_database_has_its_stalls_snapshots_checkpoints_memory_and_disk() -> Result<()> {
    let world = World::new(1);
    let (db, data) = create(stepped(&world), plain())?;
    slow_down(&world, ".sst", MINUTE);
    fill(&data, scattered(2000))?;
    world.fs.clear_hook();
    let (_first, checkpointer) = (db.snapshot(), db.checkpointer(&store_in(&world)?, Default::default())?);
    pass(&world, &db, HOUR);
    let _second = db.snapshot();
    db.flush()?;
    let whole = checkpointer.begin([])?.wait()?.figures();
    checkpointer.begin([])?.wait()?;
    data.put("in", "memory")?;
    world.fs.set_capacity(Some(world.fs.used_bytes() + 4711));

    let stats = db.stats()?;
    let stall = stats.stalls.iter().find(|stall| stall.cause == Stall::WriteBuffers).unwrap();
    assert!(stall.count > 0 && stall.duration >= MINUTE, "{stall:?}");
    assert_eq!((stats.snapshots, stats.oldest_snapshot_age), (2, Some(HOUR)));
    let checkpoints = stats.checkpoints;
    assert_eq!((checkpoints.stored, checkpoints.reuse_ratio()), (2, Some(1.0)));
    assert_eq!((checkpoints.uploaded_bytes, checkpoints.reused_bytes), (whole.full_bytes, whole.full_bytes));
    assert!(stats.memory.write_buffer_bytes > 0 && stats.memory.mapped_bytes == stats.total.disk_bytes);
    assert_eq!(stats.disk.unwrap().available_bytes, 4711);
    Ok(())
}

#[test]
fn prometheus_text_has_each_metric_once_and_any_name_as_a_label() -> Result<()> {
    let world = World::new(1);
    let stats = ["/a", "/\"b\""].map(|path| {
        let db = stepped(&world).open_or_create(path).unwrap();
        db.family("x\"} 1\n\\n é", plain()).unwrap().put("key", "value").unwrap();
        db.stats().unwrap()
    });
    let text = prometheus_text(&stats);
    let writes = concat!(
        "# TYPE ebbdb_family_writes_total counter\n",
        r#"ebbdb_family_writes_total{db="/a",family="x\"} 1\n\\n é"} 1"#,
        "\n",
        r#"ebbdb_family_writes_total{db="/\"b\"",family="x\"} 1\n\\n é"} 1"#,
        "\n"
    );
    assert!(text.contains(writes), "{text}");

    let (mut names, reference) = (BTreeSet::new(), include_str!("../../../../../docs/monitoring.md"));
    for metric in text.split("# HELP ").skip(1) {
        let name = metric.split_once(' ').unwrap().0;
        assert!(names.insert(name), "{name} comes twice");
        for sample in metric.lines().skip(2) {
            assert!(sample.starts_with(&format!("{name}{{db=")), "{sample}");
            assert!(sample.rsplit_once("} ").unwrap().1.parse::<f64>().unwrap().is_finite(), "{sample}");
        }
        let short = name.trim_start_matches("ebbdb_").trim_start_matches("family_");
        assert!(reference.contains(&format!("`{short}`")), "{short} is not in the reference");
    }
    Ok(())
}

#[test]
fn json_has_the_same_figures_and_a_real_disk_its_room() -> Result<()> {
    let dir = tempfile::tempdir().unwrap();
    let db = Db::builder().memory(32 << 20).open_or_create(dir.path())?;
    write(&db.family("se\"en", plain().ttl(HOUR))?, 0..10)?;
    let stats = db.stats()?;
    let json: Value = serde_json::from_str(&stats.to_json()).unwrap();
    let family = &json["families"][0];
    assert_eq!((&family["name"], &family["ttl_seconds"]), (&"se\"en".into(), &3600.into()));
    assert_eq!((&family["keys"], &family["cache_hit_ratio"]), (&10.into(), &Value::Null));
    assert_eq!(json["total"]["disk_bytes"], stats.total.disk_bytes);
    assert_eq!((&json["memory_budget_bytes"], &json["stalls"]["compaction"]), (&(32 << 20).into(), &0.into()));
    if cfg!(unix) {
        let disk = stats.disk.unwrap();
        assert!(0 < disk.available_bytes && disk.available_bytes <= disk.capacity_bytes, "{disk:?}");
    }
    Ok(())
}
