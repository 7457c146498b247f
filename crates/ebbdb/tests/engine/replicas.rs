//! A read-only database that follows its writer sees all that is durable, and pays only for what is new.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use ebbdb::testing::Tuning;
use ebbdb::{Counter, DbBuilder, Durability, Result};
use ebbdb_testkit::{OpKind, World};

use crate::support::*;

fn unflushing(world: &World) -> DbBuilder {
    stepped(world).tuning(Tuning { has_threads: false, ..Tuning::for_memory(256 << 20).unwrap() })
}

#[test]
fn unlogged_writes_that_a_flush_brings_reach_cursors_as_they_reach_gets() -> Result<()> {
    let world = World::new(1);
    let (db, data) = create(unflushing(&world), plain().merge_operator(Counter).pause_compaction(true))?;
    let unlogged = data.with_durability(Durability::Unlogged);
    fill(&data, 0..100)?;
    let _keeps_tombstones = db.snapshot();
    (0..100).try_for_each(|number| data.delete(key(number)))?;
    fill(&unlogged, [50])?;
    unlogged.merge("hits", 1000i64.to_le_bytes())?;
    (0..100).try_for_each(|_| data.merge("hits", 1i64.to_le_bytes()))?;

    let replica = unflushing(&world).open_read_only(DIR)?;
    let seen = replica.existing_family("data")?;
    let mut from_before = seen.cursor(..);
    assert_eq!((seen.iter().count(), number_at(&seen, "hits")), (1, 100));
    db.flush()?;
    replica.catch_up()?;
    assert_eq!(from_before.seek_first()?.unwrap().0, b"hits");
    assert_holds(&seen, &scan(&data)?);
    Ok(())
}

/// How many reads of logs `follow` makes once `backlog` commits have been passed, and one more is made.
fn log_reads_for_one_commit(backlog: usize, follow: fn(&ebbdb::Db, &ebbdb::Db) -> Result<()>) -> Result<usize> {
    let world = World::new(2);
    let (db, data) = create(unflushing(&world), plain())?;
    let replica = unflushing(&world).open_read_only(DIR)?;
    (0..backlog).try_for_each(|number| data.put(key(number), noise(number, 1000)))?;
    follow(&db, &replica)?;
    fill(&data, [backlog])?;

    let reads = Arc::new(AtomicUsize::new(0));
    let (counter, is_log_read) = (reads.clone(), ops_on(OpKind::Read, ".wal"));
    world.fs.before_each_op(move |_, op| _ = counter.fetch_add(is_log_read(op).into(), SeqCst));
    follow(&db, &replica)?;
    Ok(reads.load(SeqCst))
}

#[test]
fn a_follower_reads_only_what_is_new() -> Result<()> {
    let followers: [fn(&ebbdb::Db, &ebbdb::Db) -> Result<()>; 2] = [
        |db, replica| replica.catch_up().map(|()| assert_eq!(replica.sequence(), db.sequence())),
        |db, _| db.changes_since(db.sequence() - 1)?.next().map(|commit| assert!(commit.is_some())),
    ];
    for follow in followers {
        assert_eq!(log_reads_for_one_commit(10_000, follow)?, log_reads_for_one_commit(1000, follow)?);
    }
    Ok(())
}

#[test]
fn catching_up_step_by_step_gives_what_a_new_open_does() -> Result<()> {
    let world = World::new(3);
    let (db, data) = create(stepped(&world), plain())?;
    let replica = stepped(&world).open_read_only(DIR)?;
    for round in 0..200 {
        fill(&data, (0..20).map(|at| (round * 37 + at * 11) % 900))?;
        match round % 23 {
            3 => db.family(&round.to_string(), plain())?.put("key", "")?,
            7 => data.delete_range(key(round)..key(round + 50))?,
            11 => data.configure(plain().ttl(DAY * round as u32))?,
            13 => db.drop_family(&(round - 10).to_string())?,
            17 => db.settle()?,
            _ => _ = db.step(),
        }
        replica.catch_up()?;
        assert_eq!(replica.families().len(), db.families().len());
        for family in db.families() {
            assert_holds(&replica.existing_family(family.name())?.clone(), &scan(&family)?);
        }
    }
    Ok(())
}
