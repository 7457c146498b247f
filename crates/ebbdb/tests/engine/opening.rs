//! What an open refuses, and what it leaves alone.

use std::path::Path;

use ebbdb::env::Fs;
use ebbdb::{Append, Counter, Db, ErrorKind, MergeOperator, Result};
use ebbdb_testkit::{Crash, Failure, Fault, World};

use crate::support::*;

#[test]
fn one_writer_at_a_time_in_this_process_or_another() -> Result<()> {
    if let Some(dir) = child_dir() {
        assert_fails(Db::builder().open(&dir), ErrorKind::Locked, "already open");
        let value = Db::builder().open_read_only(&dir)?.existing_family("data")?.get("key")?;
        println!("the child read {value:?}");
        return Ok(());
    }
    let dir = tempfile::tempdir().unwrap();
    let db = Db::builder().open_or_create(&dir)?;
    let data = db.family("data", plain())?;
    data.put("key", "value")?;
    assert_fails(Db::builder().open_or_create(&dir), ErrorKind::Locked, &dir.path().to_string_lossy());
    let child = child_in(dir.path()).output().unwrap();
    assert!(String::from_utf8_lossy(&child.stdout).contains(r#"the child read Some(b"value")"#), "{child:?}");
    db.close()?;
    Db::builder().open(&dir)?.close()
}

#[test]
fn only_open_or_create_creates() {
    let world = World::new(1);
    assert_fails(stepped(&world).open(DIR), ErrorKind::NotFound, DIR);
    assert_fails(stepped(&world).open_read_only(DIR), ErrorKind::NotFound, DIR);
    assert!(world.env().fs.list(Path::new("/")).unwrap().is_empty());
}

#[test]
fn a_read_only_database_refuses_writes_and_changes_no_file() -> Result<()> {
    let world = World::new(2);
    let (_db, data) = create(stepped(&world), plain().ttl(HOUR))?;
    fill(&data, 0..500)?;
    let world = world.fork(Crash::Process);
    world.fs.before_each_op(|_, op| assert!(!op.kind.mutates(), "{op:?}"));
    let db = stepped(&world).open_read_only(DIR)?;
    let data = db.existing_family("data")?;
    assert_holds(&data, &entries(0..500));
    let writes = [data.put("", ""), data.compact(), data.reclaim(None, |_| {}), data.configure(plain().ttl(DAY))];
    for outcome in writes.into_iter().chain([data.loader().map(drop), db.flush(), db.drop_family("data")]) {
        assert_fails(outcome, ErrorKind::InvalidInput, "read-only");
    }
    idle(&world, &db, DAY);
    db.close()
}

#[test]
fn a_missing_comparator_refuses_the_open_by_name_and_changes_no_file() -> Result<()> {
    let world = World::new(3);
    let (db, data) = create(stepped(&world).comparator(Descending), plain().comparator("descending"))?;
    fill(&data, 0..500)?;
    assert_fails(db.family("other", plain().comparator("unknown")), ErrorKind::Unsupported, "unknown");
    assert_fails(db.family("data", plain().comparator("ebbdb.bytewise")), ErrorKind::InvalidInput, "descending");
    let world = world.fork(Crash::Process);
    let image = disk_image(&world);
    assert_fails(stepped(&world).open(DIR), ErrorKind::Unsupported, "descending");
    assert_fails(stepped(&world).open_read_only(DIR), ErrorKind::Unsupported, "descending");
    assert!(disk_image(&world) == image);
    let (_db, data) = reopen(stepped(&world).comparator(Descending))?;
    assert!(data.iter().map(|entry| entry.unwrap().0).eq((0..500).rev().map(key)));
    Ok(())
}

struct Join;

impl MergeOperator for Join {
    fn name(&self) -> &str {
        "join"
    }

    fn merge(&self, key: &[u8], base: Option<&[u8]>, operands: &[&[u8]], out: &mut Vec<u8>) -> Result<(), String> {
        Append.merge(key, base, operands, out)
    }
}

#[test]
fn a_missing_merge_operator_fails_only_the_reads_that_need_it_and_loses_no_operand() -> Result<()> {
    let world = World::new(4);
    let (db, data) = create(stepped(&world), plain().merge_operator(Join))?;
    data.put("list", "a")?;
    data.put("plain", "value")?;
    db.flush()?;
    data.merge("list", "b")?;
    data.merge("list", "c")?;

    let world = world.fork(Crash::Process);
    let (db, data) = reopen(stepped(&world))?;
    data.compact()?;
    assert_eq!(data.get("plain")?.unwrap(), "value");
    assert_fails(data.get("list"), ErrorKind::Unsupported, "join");
    assert_fails(scan(&data), ErrorKind::Unsupported, "join");
    assert_fails(data.merge("list", "d"), ErrorKind::Unsupported, "join");
    assert_fails(db.family("data", plain().merge_operator(Counter)), ErrorKind::InvalidInput, "join");
    assert_fails(db.family("other", plain())?.merge("list", ""), ErrorKind::InvalidInput, "no merge operator");
    db.close()?;
    assert_eq!(reopen(stepped(&world).merge_operator(Join))?.1.get("list")?.unwrap(), "abc");
    Ok(())
}

#[test]
fn a_rocksdb_directory_is_refused_and_left_untouched() {
    let world = World::new(5);
    let fs = world.env().fs;
    fs.create_dir(Path::new(DIR)).unwrap();
    for (name, bytes) in
        [("CURRENT", "MANIFEST-000005\n"), ("MANIFEST-000005", "?"), ("000004.log", ""), ("000008.sst", "?")]
    {
        fs.create_new(&Path::new(DIR).join(name)).unwrap().append(bytes.as_bytes()).unwrap();
    }
    world.fs.before_each_op(|_, op| assert!(!op.kind.mutates(), "{op:?}"));
    let builder = || stepped(&world);
    for outcome in [builder().open(DIR), builder().open_or_create(DIR), builder().open_read_only(DIR)] {
        assert_fails(outcome, ErrorKind::Unsupported, "RocksDB");
    }
    world.fs.remove("/db/CURRENT").unwrap();
    assert_fails(builder().open_or_create(DIR), ErrorKind::Corruption, "CURRENT");
}

#[test]
fn files_of_other_names_in_the_directory_are_kept() -> Result<()> {
    let world = World::new(6);
    create(stepped(&world), plain())?;
    let strangers = ["/db/notes.txt", "/db/backup.sst", "/db/1.wal"];
    strangers.iter().for_each(|path| drop(world.env().fs.create_new(Path::new(path)).unwrap()));
    reopen(stepped(&world))?.0.close()?;
    assert!(strangers.iter().all(|path| world.fs.read(path).is_ok()));
    Ok(())
}

#[test]
fn destroying_takes_the_database_and_nothing_else_however_often_it_is_cut_short() -> Result<()> {
    let world = World::new(0);
    let (db, data) = create(stepped(&world).keep_logs(DAY, u64::MAX), plain())?;
    fill(&data, 0..500)?;
    world.fs.create_new("/db/notes.txt".as_ref()).unwrap();
    assert_fails(stepped(&world).destroy(DIR), ErrorKind::Locked, "already open");
    for failing in 0.. {
        let world = world.fork(Crash::Process);
        world.fs.inject(Fault::at(world.fs.op_count() + failing, Failure::Io));
        let is_done = stepped(&world).destroy(DIR).is_ok();
        world.fs.heal();
        if let Ok(db) = stepped(&world).open_read_only(DIR) {
            let data = db.existing_family("data")?;
            assert_holds(&data, &entries(0..500));
        }
        stepped(&world).destroy(DIR)?;
        let left: Vec<_> = world.fs.files().into_iter().filter(|path| is_done || !path.ends_with("LOCK")).collect();
        assert_eq!(left, [Path::new("/db/notes.txt")]);
        if is_done {
            break;
        }
    }
    db.close()
}

#[test]
fn a_reader_stops_before_a_family_that_was_created_while_it_opened() -> Result<()> {
    let world = World::new(11);
    let (db, data) = create(stepped(&world), plain())?;
    fill(&data, 0..10)?;
    let writer = std::sync::Mutex::new(Some(db.clone()));
    world.before_each_op(move |_, op| {
        let db = writer.lock().unwrap().take_if(|_| has_extension(op.path, "wal"));
        db.inspect(|db| db.family("later", plain()).and_then(|later| later.put("key", "value")).unwrap());
    });
    let reader = stepped(&world).open_read_only(DIR)?;
    world.fs.clear_hook();
    assert_eq!((reader.families().len(), db.families().len()), (1, 2));
    assert_holds(&reader.families()[0], &entries(0..10));
    reader.catch_up()?;
    assert!(reader.existing_family("later")?.contains("key")?);
    Ok(())
}

#[test]
fn an_old_logs_bytes_under_a_later_name_are_no_sign_of_a_lost_edit() -> Result<()> {
    let world = World::new(12);
    let (db, data) = create(stepped(&world), plain())?;
    fill(&data, 0..10)?;
    let old = world.fs.read(&files_of_kind(&world, "wal")[0]).unwrap();
    db.close()?;
    world.fs.create_new(&Path::new(DIR).join("000009.wal")).and_then(|file| file.append(&old)).unwrap();
    let (_, data) = reopen(stepped(&world))?;
    assert_holds(&data, &entries(0..10));
    Ok(())
}
