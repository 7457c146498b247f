//! Small databases to spoil one file of, and a round of everything that a user might then do.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::time::Duration;

use ebbdb::testing::Tuning;
use ebbdb::{Append, Counter, Db, DbBuilder, Durability, Family, FamilyOptions, Result, Style, Timestamp};
use ebbdb_base::format::FileKind;
use ebbdb_testkit::workload::Order;
use ebbdb_testkit::{Crash, World};
use ebbdb_wal::{LogReader, LogWriter};

pub const DIR: &str = "/db";
const STEPS_MAX: usize = 20;

/// As crashes left them: one on the system's time, and one on event time. They are the same in every process.
static IMAGES: LazyLock<[World; 2]> = LazyLock::new(|| [false, true].map(|is_event| build(is_event).unwrap()));

/// The first byte of an input chooses among these many.
pub const IMAGE_COUNT: u8 = 2;

pub fn image(choice: u8) -> World {
    IMAGES[usize::from(choice % IMAGE_COUNT)].fork(Crash::Process)
}

pub fn log_path(world: &World) -> PathBuf {
    world.fs.files().into_iter().find(|path| path.extension().is_some_and(|end| end == "wal")).expect("it crashed")
}

pub fn records(world: &World, path: &Path, kind: FileKind) -> Result<Vec<Vec<u8>>> {
    let mut log = LogReader::open(&world.fs, path, kind)?;
    std::iter::from_fn(|| log.next_record().map(|record| record.map(<[u8]>::to_vec)).transpose()).collect()
}

/// Writes a log anew, with the same head.
pub fn replace_records<'a>(world: &World, path: &Path, kind: FileKind, records: impl IntoIterator<Item = &'a [u8]>) {
    let identity = LogReader::open(&world.fs, path, kind).unwrap().identity();
    world.fs.remove(path).unwrap();
    let mut log = LogWriter::create(&world.fs, path, kind, identity).unwrap();
    records.into_iter().for_each(|record| log.append(|out| out.extend_from_slice(record)).unwrap());
}

pub fn builder(world: &World) -> DbBuilder {
    let small = Tuning::for_memory(1 << 20).expect("it is the least allowed");
    let tuning = Tuning { table_bytes_least: 300, table_bytes_most: 600, has_threads: false, ..small };
    Db::builder().env(world.env()).tuning(tuning).comparator(Order::Reversed)
}

fn build(is_event: bool) -> Result<World> {
    let world = World::new(is_event.into());
    let db = if is_event { builder(&world).event_time() } else { builder(&world) }.open_or_create(DIR)?;
    let (options, hour) = (FamilyOptions::default, Duration::from_secs(3600));
    let lists = db.family("lists", options().merge_operator(Append))?;
    let other = if is_event {
        options().comparator("reversed").style(Style::Fifo { max_bytes: Some(1 << 20), max_age: Some(hour) })
    } else {
        options().jitter(hour).compaction_period(hour)
    };
    let counts = db.family("counts", other.ttl(hour).merge_operator(Counter))?;
    db.family("dropped", options())?;
    db.drop_family("dropped")?;
    let mut loader = lists.loader()?;
    loader.put("key-3", "loaded")?;
    loader.finish()?;
    for round in 0..3 {
        for number in 0..4 {
            let key = format!("key-{}", number * 2 + round);
            db.batch().merge(&lists, &key, "item").merge(&counts, &key, [1; 8]).commit(Durability::Logged)?;
        }
        lists.put_for("key-1", "brief", hour)?;
        lists.delete_range("key-4".."key-6")?;
        counts.delete("key-2")?;
        if is_event {
            db.advance_time(Timestamp::from_millis(round * 1000))?;
        }
        match round {
            0 => lists.compact_range("key-2".."key-5", |_| {})?,
            1 => counts.configure(options().ttl(2 * hour))?,
            _ => {}
        }
    }
    Ok(world.fork(Crash::Process))
}

/// Repairs the database, and uses both it and the repaired one.
pub fn exercise(world: &World) {
    if builder(world).repair(DIR, "/saved", |_| {}).is_ok() {
        let _ = builder(world).open_read_only("/saved").map(|db| db.families().iter().for_each(read));
    }
    let Ok(db) = builder(world).open(DIR) else { return };
    let _ = db.verify(|_| {});
    for family in db.families() {
        read(&family);
        let _ = family.put("key-5", [2; 8]);
    }
    let _ = db.flush();
    world.clock.advance(Duration::from_secs(3 * 3600));
    let _ = (0..STEPS_MAX).take_while(|_| db.step()).count();
    for family in db.families() {
        let _ = family.compact();
        read(&family);
    }
    let _ = db.close();
}

fn read(family: &Family) {
    let _ = (family.stats(), family.multi_get(["key-1", "key-3", "key-5"]));
    let _ = family.iter().take_while(Result::is_ok).count();
    let _ = family.range("key-2"..).rev().take_while(Result::is_ok).count();
}
