//! Workloads that once failed, cut down.

use bytes::Bytes;
use ebbdb::testing::Tuning;
use ebbdb::{Db, Durability, ErrorKind, Result};
use ebbdb_testkit::workload::{Case, Life, Op, Opening, Options, Value, Write};
use ebbdb_testkit::{Crash, Failure, Fault, OpKind, Survival, World, check, guarded};

fn put(key: &'static str, len: usize) -> Op {
    Op::Write(0, Write::Put(Bytes::from(key), Value(len, 1), Life::Usual), None)
}

fn set_ttl(millis: u64) -> Op {
    Op::Configure(0, Options { ttl: Some(Some(millis)), ..Options::default() })
}

#[track_caller]
fn assert_passes(ops: impl Into<Vec<Op>>) {
    let case = Case { ops: ops.into(), ..Case::from_bytes(&[]) };
    guarded(move || check(&case)).unwrap();
}

fn open(world: &World) -> Result<Db> {
    let tuning = Tuning { has_threads: false, ..Tuning::for_memory(1 << 20)? };
    Db::builder().env(world.env()).tuning(tuning).durability(Durability::Synced).open_or_create("/a/b/db")
}

fn value_after(crash: Crash, world: &World) -> Result<Option<Bytes>> {
    open(&world.fork(crash))?.existing_family("f")?.get("key")
}

#[test]
fn a_creation_that_was_cut_short_is_no_obstacle_to_a_copy() -> Result<()> {
    let mut leftovers = 0;
    for failing_op in 0..40 {
        let world = World::new(0);
        world.fs.inject(Fault::at(failing_op, Failure::Io).until_healed());
        drop(open(&world));
        world.fs.heal();
        let opened = Db::builder().env(world.env()).open_read_only("/a/b/db");
        if !opened.is_err_and(|error| error.kind() == ErrorKind::NotFound) {
            continue;
        }
        leftovers += usize::from(world.fs.read("/a/b/db/MANIFEST").is_ok());
        for is_savepoint in [false, true] {
            let world = world.fork(Crash::Process);
            let source = Db::builder().env(world.env()).open_or_create("/source")?;
            source.family("f", Default::default())?.put("key", "kept")?;
            if is_savepoint { source.savepoint_to("/a/b/db", |_| {}) } else { source.checkpoint_to("/a/b/db") }?;
            assert_eq!(value_after(Crash::PowerCut(Survival::Nothing), &world)?.unwrap(), "kept");
        }
    }
    assert!(leftovers > 0);

    let world = World::new(0);
    world.env().create_dirs("/other".as_ref())?;
    world.env().fs.create_new("/other/MANIFEST".as_ref()).unwrap().append(b"include *.txt").unwrap();
    assert_eq!(open(&world)?.checkpoint_to("/other").unwrap_err().kind(), ErrorKind::InvalidInput);
    Ok(())
}

#[test]
fn a_creation_that_was_cut_short_leaves_no_directory_unsynced() -> Result<()> {
    for failing_op in 0..20 {
        let world = World::new(0);
        world.fs.inject(Fault::at(failing_op, Failure::Io));
        assert!(open(&world).is_err());
        let db = open(&world)?;
        db.family("f", Default::default())?.put("key", "kept")?;
        assert_eq!(value_after(Crash::PowerCut(Survival::Nothing), &world)?.unwrap(), "kept");
    }
    Ok(())
}

#[test]
fn a_failed_read_after_a_creation_that_was_cut_short_is_not_called_damage() {
    let world = World::new(0);
    world.fs.inject(Fault::when(|op| op.path.ends_with("CURRENT.new"), Failure::Io));
    assert!(open(&world).is_err());
    world.fs.inject(Fault::when(|op| op.kind == OpKind::Read, Failure::Io));
    assert_eq!(open(&world).unwrap_err().kind(), ErrorKind::Io);
}

#[test]
fn a_drop_that_failed_does_not_take_a_later_commit_with_it() -> Result<()> {
    let world = World::new(0);
    let db = open(&world)?;
    let family = db.family("f", Default::default())?;
    family.put("key", "earlier")?;
    world.fs.inject(Fault::when(|op| op.kind == OpKind::Sync, Failure::NoSpace));
    assert_eq!(db.drop_family("f").unwrap_err().kind(), ErrorKind::NoSpace);
    family.put("key", "later")?;
    assert_eq!(value_after(Crash::Process, &world)?.unwrap(), "later");
    Ok(())
}

#[test]
fn a_compaction_does_not_show_a_snapshot_the_time_of_a_later_ttl() {
    let everything = (std::ops::Bound::Unbounded, std::ops::Bound::Unbounded);
    assert_passes([put("a", 1), Op::Snapshot(0), set_ttl(900), Op::Compact(0, everything)]);
}

#[test]
fn small_tables_are_not_merged_in_pieces_for_ever() {
    let usual = Case::from_bytes(&[]).setup.opening;
    let reopen = |table_bytes, cores| {
        let tuning = Tuning { table_bytes_least: table_bytes, table_bytes_most: table_bytes, cores, ..usual.tuning };
        Op::Reopen(Opening { tuning, ..usual })
    };
    let puts = ["a", "b", "c", "d", "e", "f"].into_iter().flat_map(|key| [put(key, 3), Op::Flush, Op::Settle]);
    assert_passes([reopen(1, 1)].into_iter().chain(puts).chain([reopen(300, 2)]).collect::<Vec<_>>());
}

#[test]
fn a_transaction_sees_its_own_write_expire_in_a_family_that_has_no_other_times() -> Result<()> {
    let db = open(&World::new(0))?;
    let family = db.family("f", Default::default())?;
    let mut transaction = db.transaction(Default::default());
    transaction.put_stamped(&family, "key", "gone", ebbdb::Stamp::Deadline(db.now()))?;
    assert_eq!(transaction.get(&family, "key")?, None);
    assert_eq!(transaction.read(&family)?.iter().count(), 0);
    Ok(())
}

#[test]
fn a_reclaim_goes_by_the_clock_as_it_is_and_not_as_it_was_first_doubted() {
    assert_passes([Op::StepClock(120_000), Op::Step(1), Op::StepClock(-30_000), Op::Reclaim(0, None)]);
}

#[test]
fn a_log_that_an_open_on_a_full_disk_had_to_keep_is_not_in_the_way_of_the_next() -> Result<()> {
    let world = World::new(0);
    let db = open(&world)?;
    let family = db.family("f", Default::default())?;
    let is_on_log = |op: &ebbdb_testkit::Op<'_>| op.path.extension().is_some_and(|end| end == "wal");
    world.fs.inject(Fault::when(move |op| is_on_log(op) && op.kind != OpKind::Create, Failure::Io).until_healed());
    assert!(family.put("key", "lost").is_err());

    let world = world.fork(Crash::Process);
    world.fs.inject(Fault::when(|op| op.kind == OpKind::Sync, Failure::NoSpace).until_healed());
    let db = open(&world)?;
    world.fs.heal();
    db.existing_family("f")?.put("key", "kept")?;
    assert_eq!(value_after(Crash::PowerCut(Survival::Nothing), &world)?.unwrap(), "kept");
    Ok(())
}

#[test]
fn a_snapshot_under_a_clock_on_probation_does_not_let_compaction_go_by_an_old_ttl() {
    let reopen = Op::Reopen(Case::from_bytes(&[]).setup.opening);
    let no_ttl = Op::Configure(0, Options { ttl: Some(None), ..Options::default() });
    let under_probation = [Op::StepClock(120_000), reopen, Op::Snapshot(0), set_ttl(20), Op::Wait(10), no_ttl];
    assert_passes([put("a", 3), set_ttl(10)].into_iter().chain(under_probation).collect::<Vec<_>>());
}

#[test]
fn a_creation_on_a_full_disk_fails_unless_it_is_durable() -> Result<()> {
    let mut created = 0;
    for failing_op in 0..40 {
        let world = World::new(0);
        let selects = move |op: &ebbdb_testkit::Op<'_>| op.number >= failing_op && op.kind == OpKind::SyncDir;
        world.fs.inject(Fault::when(selects, Failure::NoSpace).until_healed());
        if let Ok(_db) = open(&world) {
            created += 1;
            Db::builder().env(world.fork(Crash::PowerCut(Survival::Nothing)).env()).open_read_only("/a/b/db")?;
        }
    }
    assert!(created > 0);
    Ok(())
}

#[test]
fn a_replica_catches_up_with_the_drop_of_the_family_whose_ttl_was_changed_last() {
    assert_passes([
        put("a", 3),
        set_ttl(10),
        Op::OpenReadOnly,
        Op::DropFamily(0),
        Op::CatchUp,
        put("b", 3),
        Op::CatchUp,
    ]);
}

#[test]
fn cursors_find_an_entry_that_a_longer_ttl_has_brought_back_under_a_clock_on_probation() {
    let reopen = Op::Reopen(Case::from_bytes(&[]).setup.opening);
    // A cursor asks about dead spans only once it has come to a dead key.
    let delete = Op::Write(0, Write::Delete(Bytes::from("b")), None);
    let under_probation = [Op::StepClock(120_000), reopen, set_ttl(1_000_000), delete];
    assert_passes([set_ttl(10), put("a", 3)].into_iter().chain(under_probation).collect::<Vec<_>>());
}

#[test]
fn a_replica_that_saw_a_creation_which_failed_does_not_take_a_later_family_for_it() -> Result<()> {
    let world = World::new(0);
    let db = open(&world)?;
    db.family("first", Default::default())?;
    world.fs.inject(Fault::when(|op| op.kind == OpKind::Sync, Failure::NoSpace));
    assert_eq!(db.family("failed", Default::default()).unwrap_err().kind(), ErrorKind::NoSpace);
    let replica = Db::builder().env(world.env()).open_read_only("/a/b/db")?;
    assert_eq!(replica.families().len(), 2);

    db.family("f", Default::default())?.put("key", "kept")?;
    replica.catch_up()?;
    assert_eq!(replica.families().iter().map(|family| family.name()).collect::<Vec<_>>(), ["first", "f"]);
    assert_eq!(replica.existing_family("f")?.get("key")?.unwrap(), "kept");
    Ok(())
}

#[test]
fn a_replica_gives_up_the_event_time_of_a_commit_that_failed_along_with_its_writes() -> Result<()> {
    let world = World::new(0);
    let tuning = Tuning { has_threads: false, ..Tuning::for_memory(1 << 20)? };
    let builder = || Db::builder().env(world.env()).tuning(tuning).event_time();
    let db = builder().open_or_create("/db")?;
    db.family("f", Default::default())?.put_for("key", "kept", std::time::Duration::from_millis(10))?;
    world.fs.inject(Fault::when(|op| op.kind == OpKind::Append, Failure::NoSpace).after_effect());
    let mut batch = db.batch();
    batch.advance_time(ebbdb::Timestamp::from_millis(10)).put(&db.existing_family("f")?, "other", "");
    assert!(batch.commit(Durability::Logged).is_err());
    let replica = builder().open_read_only("/db")?;
    assert_eq!(replica.existing_family("f")?.get("key")?, None);

    db.flush()?;
    replica.catch_up()?;
    assert_eq!(replica.now(), db.now());
    assert_eq!(replica.existing_family("f")?.get("key")?.unwrap(), "kept");
    Ok(())
}

#[test]
fn an_open_removes_the_drafts_that_a_crash_has_left() -> Result<()> {
    let world = World::new(0);
    open(&world)?.close()?;
    let files = world.fs.files();
    for draft in ["CLOCK.new", "HISTORY.new", "RESERVE.new"] {
        world.env().fs.create_new(&std::path::Path::new("/a/b/db").join(draft)).unwrap();
    }
    open(&world)?.close()?;
    assert_eq!(world.fs.files(), files);
    Ok(())
}

#[test]
fn a_failed_edit_does_not_take_a_commit_in_a_log_that_was_made_before_it() -> Result<()> {
    for is_drop in [false, true] {
        let world = World::new(0);
        let tuning = Tuning { has_threads: false, large_log_bytes: 100, ..Tuning::for_memory(1 << 20)? };
        let db = Db::builder().env(world.env()).tuning(tuning).open_or_create("/a/b/db")?;
        let family = db.family("f", Default::default())?;
        family.put("key", [0; 200])?;
        while db.step() {}
        db.flush()?;
        world.fs.inject(Fault::when(|op| op.kind == OpKind::Sync, Failure::NoSpace));
        let ttl = ebbdb::FamilyOptions::default().ttl(std::time::Duration::from_secs(1000));
        assert!(if is_drop { db.drop_family("f") } else { family.configure(ttl) }.is_err());
        family.put("key", "later")?;
        assert_eq!(value_after(Crash::Process, &world)?.unwrap(), "later");
    }
    Ok(())
}

#[test]
fn a_sync_reaches_a_sealed_log_behind_one_that_has_taken_no_commit() -> Result<()> {
    let world = World::new(0);
    let db = open(&world)?;
    let family = db.family("f", Default::default())?;
    db.batch().put(&family, "key", "logged").commit(Durability::Logged)?;
    let _barrier = db.barrier("")?;
    ebbdb::compat::start_log(&db)?;
    db.sync()?;
    assert_eq!(value_after(Crash::PowerCut(Survival::Nothing), &world)?.unwrap(), "logged");
    Ok(())
}

/// The workload has a job whose first step writes nothing, and whose second finds the disk full.
#[test]
fn a_compaction_that_a_full_disk_refuses_is_not_tried_again_without_a_pause() {
    assert!(ebbdb_testkit::Simulation::new(457).run().unwrap().crash_points() > 0);
}
