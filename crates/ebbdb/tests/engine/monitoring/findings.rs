//! Each trouble is caused, is reported, and is gone once its remedy is followed.

use std::time::Duration;

use ebbdb::monitor::{Finding, Trouble};
use ebbdb::{Db, MergeOperator, Options, Result, TableReads, Timestamp};
use ebbdb_testkit::{Failure, Fault, OpKind, World};

use super::{pass, roomy, slow_down, store_in, write};
use crate::support::*;

#[track_caller]
fn assert_finds(findings: Result<Vec<Finding>>, expected: &[(Trouble, &str)]) {
    let findings = findings.unwrap();
    let is_match = |(finding, (trouble, words)): (&Finding, &(Trouble, &str))| {
        finding.trouble == *trouble && finding.to_string().contains(words)
    };
    assert!(findings.len() == expected.len() && findings.iter().zip(expected).all(is_match), "{findings:#?}");
    let reference = include_str!("../../../../../docs/monitoring.md");
    assert!(expected.iter().all(|(trouble, _)| reference.contains(&format!("`{trouble:?}`"))));
}

/// The database as `ebb doctor` opens it.
fn beside(world: &World) -> Db {
    roomy(world).open_read_only(DIR).unwrap()
}

/// Both the writer and a reader beside it find this.
#[track_caller]
fn assert_both_find(world: &World, db: &Db, expected: &[(Trouble, &str)]) {
    assert_finds(db.health(), expected);
    assert_finds(beside(world).health(), expected);
}

#[test]
fn growth_with_no_ttl_and_the_days_until_the_disk_is_full() -> Result<()> {
    let world = World::new(1);
    for hour in 0..24 {
        // Neither restarts nor compactions make it forget.
        let (db, data) = create(roomy(&world), plain())?;
        write(&data, hour * 200..(hour + 1) * 200)?;
        data.compact()?;
        pass(&world, &db, HOUR);
    }
    let (db, data) = reopen(roomy(&world))?;
    let growth = (Trouble::GrowthWithoutTtl, "in \"data\": It has no TTL");
    assert_both_find(&world, &db, &[growth]);
    let daily = data.stats()?.disk_bytes;
    world.fs.set_capacity(Some(world.fs.used_bytes() + 30 * daily));
    assert_both_find(&world, &db, &[(growth.0, "the disk is full in about 30 days")]);
    world.fs.set_capacity(Some(world.fs.used_bytes() + 5 * daily));
    assert_both_find(&world, &db, &[(Trouble::DiskFilling, "gone in about 5 days; \"data\" grows"), growth]);

    data.configure(plain().ttl(30 * DAY))?;
    assert_both_find(&world, &db, &[(Trouble::DiskFilling, "gone in about 5 days")]);
    data.configure(plain().ttl(2 * DAY))?;
    assert_both_find(&world, &db, &[]);
    Ok(())
}

#[test]
fn a_damaged_history_is_started_anew() -> Result<()> {
    let world = World::new(1);
    let (db, data) = create(roomy(&world), plain())?;
    write(&data, 0..2000)?;
    pass(&world, &db, HOUR);
    db.close()?;
    let history = world.fs.read("/db/HISTORY").unwrap();
    world.fs.truncate("/db/HISTORY", history.len() / 2).unwrap();
    let (db, _) = reopen(roomy(&world))?;
    assert_both_find(&world, &db, &[]);
    pass(&world, &db, HOUR);
    assert!(world.fs.read("/db/HISTORY").unwrap().len() > history.len() / 2);
    Ok(())
}

#[test]
fn expired_bytes() -> Result<()> {
    let world = World::new(1);
    let (db, data) = create(roomy(&world), plain().ttl(DAY))?;
    write(&data, 0..1500)?;
    pass(&world, &db, DAY / 2);
    write(&data, 1500..6000)?;
    db.close()?;
    world.clock.advance(DAY / 2);
    assert_finds(beside(&world).health(), &[(Trouble::ExpiredBytes, "(25%) has expired")]);
    let (db, data) = reopen(roomy(&world))?;
    assert_finds(db.health(), &[(Trouble::ExpiredBytes, "Family::reclaim")]);
    data.reclaim(None, |_| {})?;
    assert_both_find(&world, &db, &[]);
    Ok(())
}

#[test]
fn event_time_that_has_stopped() -> Result<()> {
    let world = World::new(1);
    let (db, data) = create(roomy(&world).event_time(), plain().ttl(HOUR))?;
    db.advance_time(Timestamp::from_millis(4711))?;
    for round in 0..12 {
        write(&data, round * 200..(round + 1) * 200)?;
        pass(&world, &db, 10 * MINUTE);
    }
    assert_both_find(&world, &db, &[(Trouble::EventTimeStopped, "stood at 4711 ms for at least 1")]);
    db.advance_time(Timestamp::from_millis(4712))?;
    assert_both_find(&world, &db, &[]);
    Ok(())
}

#[test]
fn a_compaction_backlog() -> Result<()> {
    let world = World::new(1);
    let (db, data) = create(roomy(&world), plain())?;
    (0..16).try_for_each(|_| write(&data, 0..10))?;
    assert_both_find(&world, &db, &[(Trouble::CompactionBacklog, "16 sorted runs")]);
    db.settle()?;
    assert_both_find(&world, &db, &[]);
    Ok(())
}

#[test]
fn writers_that_are_held_and_a_cache_that_misses() -> Result<()> {
    let world = World::new(1);
    let (db, data) = create(stepped(&world).memory(1 << 20).table_reads(TableReads::Pread), plain())?;
    slow_down(&world, ".sst", Duration::from_millis(500));
    fill(&data, 0..20_000)?;
    world.fs.clear_hook();
    db.settle()?;
    assert_finds(db.health(), &[(Trouble::WriteStalls, "because the write buffers are full")]);
    (0..3).for_each(|_| pass(&world, &db, 10 * MINUTE));
    assert_both_find(&world, &db, &[]);

    scattered(20_000).try_for_each(|number| data.get(key(number)).map(drop))?;
    pass(&world, &db, 10 * MINUTE);
    assert_both_find(&world, &db, &[(Trouble::PoorCacheHitRate, "budget of 1.0 MiB")]);
    (0..2).for_each(|_| pass(&world, &db, 10 * MINUTE));
    assert_both_find(&world, &db, &[]);
    Ok(())
}

#[test]
fn an_old_snapshot_that_pins_space_in_any_way() -> Result<()> {
    let ways: [fn(&ebbdb::Family) -> Result<()>; 3] = [
        |data| write(data, 0..2000),
        |data| (0..2000).try_for_each(|number| data.delete(key(number))),
        |data| data.delete_range(..),
    ];
    for kill in ways {
        let world = World::new(1);
        let (db, data) = create(roomy(&world), plain())?;
        write(&data, 0..2000)?;
        let snapshot = db.snapshot();
        pass(&world, &db, 3 * HOUR);
        assert_both_find(&world, &db, &[]);
        kill(&data)?;
        db.flush()?;
        pass(&world, &db, HOUR);
        assert_both_find(&world, &db, &[(Trouble::OldSnapshot, "open for 4 hours")]);
        drop(snapshot);
        pass(&world, &db, 10 * MINUTE);
        assert_both_find(&world, &db, &[]);
    }
    Ok(())
}

#[test]
fn old_cursors_that_keep_tables_and_memory() -> Result<()> {
    let world = World::new(1);
    let (db, data) = create(Db::builder().env(world.env()).memory(4 << 20), plain())?;
    let mut cursors = Vec::new();
    for _ in 0..12 {
        (0..600).try_for_each(|number| data.put(key(number), noise(number, 1000)))?;
        cursors.push(data.cursor(..));
        db.flush()?;
    }
    data.compact()?;
    db.settle()?;
    world.clock.advance(HOUR);
    assert_finds(db.health(), &[(Trouble::OverBudget, "budget of 4.0 MiB"), (Trouble::HeldTables, "cursor")]);
    drop(cursors);
    assert_finds(db.health(), &[]);
    Ok(())
}

#[test]
fn checkpoints_that_reuse_little() -> Result<()> {
    let world = World::new(1);
    let ((db, data), store) = (create(roomy(&world), plain())?, store_in(&world)?);
    let checkpointer = db.checkpointer(&store, Default::default())?;
    for _ in 0..4 {
        write(&data, 0..1500)?;
        data.compact()?;
        checkpointer.begin([])?.wait()?;
    }
    let expected = [(Trouble::LowCheckpointReuse, "reused 0%")];
    assert_finds(db.health(), &expected);
    assert_finds(beside(&world).health_with(&store), &expected);
    write(&data, 0..10)?;
    checkpointer.begin([])?.wait()?;
    assert_finds(beside(&world).health_with(&store), &[]);
    Ok(())
}

#[test]
fn checkpoints_that_grow_slower_at_once_or_over_days() -> Result<()> {
    let sudden = [1, 1, 1, 1, 20, 20, 20].to_vec();
    for seconds in [sudden, (20..60).collect()] {
        let world = World::new(1);
        let ((db, data), store) = (create(roomy(&world), plain())?, store_in(&world)?);
        let checkpointer = db.checkpointer(&store, Default::default())?;
        write(&data, 0..1500)?;
        for &seconds in &seconds {
            write(&data, 0..1)?;
            let pending = checkpointer.begin([])?;
            world.clock.advance(Duration::from_secs(seconds));
            pending.wait()?;
            pass(&world, &db, HOUR / 2);
        }
        let expected =
            [(Trouble::SlowerCheckpoints, &*format!("against {} ", if seconds[0] == 1 { 1000 } else { 20 }))];
        assert_finds(db.health(), &expected);
        assert_finds(beside(&world).health_with(&store), &expected);
    }
    Ok(())
}

#[test]
fn checkpoints_that_fail_or_cease() -> Result<()> {
    let world = World::new(1);
    let ((db, data), store) = (create(roomy(&world), plain())?, store_in(&world)?);
    write(&data, 0..10)?;
    assert_finds(beside(&world).health_with(&store), &[(Trouble::StaleCheckpoint, "no complete checkpoint")]);
    let checkpointer = db.checkpointer(&store, Default::default())?;
    checkpointer.begin([])?.wait()?;
    pass(&world, &db, 3 * HOUR);
    assert_finds(db.health_with(&store), &[]);

    write(&data, 10..20)?;
    world.fs.inject(Fault::when(ops_on(OpKind::Create, "/store"), Failure::Io));
    checkpointer.begin([])?.wait().unwrap_err();
    assert_finds(db.health(), &[(Trouble::CheckpointFailed, "/store")]);
    assert_finds(beside(&world).health_with(&store), &[(Trouble::StaleCheckpoint, "lose 3 hours of writes")]);
    checkpointer.begin([])?.wait()?;
    assert_finds(db.health_with(&store), &[]);
    Ok(())
}

#[test]
fn a_disk_that_is_low_then_full_then_broken() -> Result<()> {
    let world = World::new(1);
    let (db, data) = create(roomy(&world), plain())?;
    write(&data, 0..100)?;
    world.fs.set_capacity(Some(world.fs.used_bytes() + 10_240));
    assert_both_find(&world, &db, &[(Trouble::LowDisk, "has 10.0 KiB left")]);
    write(&data, 0..100).unwrap_err();
    assert_both_find(&world, &db, &[(Trouble::DiskFull, "resume by themselves")]);
    world.fs.set_capacity(None);
    pass(&world, &db, Duration::from_secs(10));
    assert_both_find(&world, &db, &[]);

    world.fs.inject(Fault::when(ops_on(OpKind::Append, ".wal"), Failure::Io));
    data.put("key", "value").unwrap_err();
    assert_finds(db.health(), &[(Trouble::Stopped, ".wal")]);
    Ok(())
}

#[test]
fn a_clock_that_steps_either_way() -> Result<()> {
    let world = World::new(1);
    let (db, _) = create(roomy(&world), plain().ttl(DAY))?;
    world.clock.step_wall(3 * 3_600_000);
    pass(&world, &db, MINUTE);
    assert_finds(db.health(), &[(Trouble::ClockStep, "forward by 3 hours")]);
    world.clock.step_wall(-5 * 3_600_000);
    pass(&world, &db, MINUTE);
    assert_finds(db.health(), &[(Trouble::ClockStep, "set back by 2 hours")]);
    world.clock.step_wall(2 * 3_600_000);
    assert_both_find(&world, &db, &[]);
    Ok(())
}

struct Last;

impl MergeOperator for Last {
    fn name(&self) -> &str {
        "last"
    }

    fn merge(&self, _: &[u8], _: Option<&[u8]>, operands: &[&[u8]], out: &mut Vec<u8>) -> Result<(), String> {
        out.extend_from_slice(operands[operands.len() - 1]);
        Ok(())
    }
}

#[test]
fn code_that_is_missing_and_options_that_name_nothing() -> Result<()> {
    let world = World::new(1);
    create(roomy(&world), plain().merge_operator(Last))?.0.close()?;
    let (db, data) = reopen(roomy(&world).options(&Options::from_toml("families.daat.ttl = '1d'")?))?;
    let unused = (Trouble::UnusedOptions, "\"daat\", which does not exist; the nearest is \"data\"");
    assert_finds(db.health(), &[(Trouble::MissingMergeOperator, "\"last\""), unused]);
    assert_finds(beside(&world).health(), &[]);
    data.configure(plain().merge_operator(Last))?;
    assert_finds(db.health(), &[unused]);
    Ok(())
}
