//! Entries that outlive their time, or do not reach it.

use ebbdb::{Append, Result, Style, TableReads};
use ebbdb_testkit::{Crash, World};

use crate::support::*;

/// facebook/rocksdb#12116, dgraph-io/badger#2138.
#[test]
fn expired_data_is_unreadable_in_the_memtable_in_tables_and_after_replay() -> Result<()> {
    let world = World::new(1);
    let (db, data) = create(stepped(&world), plain().ttl(HOUR))?;
    fill(&data, 0..10)?;
    db.flush()?;
    fill(&data, 10..20)?;
    let crashed = world.fork(Crash::Process);
    let (replayed_db, replayed) = reopen(stepped(&crashed))?;
    assert_eq!(replayed_db.recovery().replayed_commits, 10);
    for (world, data) in [(world, data), (crashed, replayed)] {
        world.clock.advance(HOUR - std::time::Duration::from_millis(1));
        assert_holds(&data, &entries(0..20));
        world.clock.advance(std::time::Duration::from_millis(1));
        assert_holds(&data, &Contents::new());
        assert!(data.multi_get((0..20).map(key))?.iter().all(Option::is_none));
    }
    Ok(())
}

/// dgraph-io/badger#974, bytedance/terarkdb#5.
#[test]
fn expired_data_is_reclaimed_when_idle() -> Result<()> {
    let world = World::new(2);
    let (db, data) = create(stepped(&world), plain())?;
    scattered(2000).try_for_each(|number| data.put_for(key(number), noise(number, 100), HOUR))?;
    let full = world.fs.used_bytes();
    idle(&world, &db, HOUR + HOUR / 4);
    assert!(world.fs.used_bytes() < full / 20, "{} of {full} bytes", world.fs.used_bytes());
    Ok(())
}

/// apache/paimon#8872.
#[test]
fn expiry_never_uncovers_an_older_version() -> Result<()> {
    for style in STYLES {
        let world = World::new(3);
        let (db, data) = create(stepped(&world), plain().style(style))?;
        fill(&data, 0..5000)?;
        data.compact()?;
        for round in 0..30 {
            (0..10).try_for_each(|at| data.put_for(key(at * 500 + round), noise(at, 500), MINUTE))?;
            db.flush()?;
            idle(&world, &db, 2 * MINUTE);
            assert_eq!(data.get(key(round))?, None);
        }
        assert_holds(&data, &entries((0..5000).filter(|number| number % 500 >= 30)));
    }
    Ok(())
}

/// facebook/rocksdb#861. The base and each operand expire by themselves, whenever compaction runs.
#[test]
fn merges_under_a_ttl_give_one_answer() -> Result<()> {
    for compactions in 0..1 << 4 {
        let world = World::new(4);
        let (_db, data) = create(stepped(&world), plain().ttl(HOUR).merge_operator(Append))?;
        data.put("list", "base")?;
        let steps = [(40, "+a", "base+a"), (30, "+b", "+a+b"), (40, "+c", "+b+c"), (70, "+d", "+d")];
        for (at, (minutes, operand, expected)) in steps.into_iter().enumerate() {
            world.clock.advance(minutes * MINUTE);
            data.merge("list", operand)?;
            if compactions >> at & 1 == 1 {
                data.compact()?;
            }
            assert_eq!(data.get("list")?.unwrap(), expected);
        }
    }
    Ok(())
}

/// facebook/rocksdb#12165, facebook/rocksdb#5992. The values are large, so that few tombstones hide much.
#[test]
fn tombstones_reach_the_bottom_in_one_period_despite_a_restart() -> Result<()> {
    for style in STYLES {
        let world = World::new(5);
        let (db, data) = create(stepped(&world), plain().style(style).compaction_period(DAY))?;
        scattered(1500).try_for_each(|number| data.put(key(number), noise(number, 1000)))?;
        db.settle()?;
        scattered(1500).try_for_each(|number| data.delete(key(number)))?;
        db.flush()?;
        idle(&world, &db, DAY / 2);
        db.close()?;
        let (db, data) = reopen(stepped(&world))?;
        idle(&world, &db, DAY / 2 + DAY / 10);
        assert_eq!(data.stats()?.disk_bytes, 0, "{style:?}");
        assert_eq!((files_of_kind(&world, "sst"), files_of_kind(&world, "wal")), (vec![], vec![]));
    }
    Ok(())
}

/// RocksDB's changelog, 6.9.0, and facebook/rocksdb#8172.
#[test]
fn fifo_drops_no_live_data_under_its_limits() -> Result<()> {
    let world = World::new(6);
    let style = Style::Fifo { max_bytes: Some(1 << 20), max_age: Some(DAY) };
    let (db, data) = create(stepped(&world), plain().style(style))?;
    for number in 0..2000 {
        data.put_for(key(number), noise(number, 100), if number % 2 == 0 { 2 * DAY } else { MINUTE })?;
    }
    db.close()?;
    world.clock.advance(HOUR);
    let (db, data) = reopen(stepped(&world).table_reads(TableReads::Pread))?;
    idle(&world, &db, 22 * HOUR);
    assert_holds(&data, &entries((0..2000).step_by(2)));
    Ok(())
}
