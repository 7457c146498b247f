//! The limits on keys, values and times.

use std::time::Duration;

use ebbdb::{Append, Db, Durability, ErrorKind, KEY_BYTES_MAX, Result, Style, Timestamp, VALUE_BYTES_MAX};
use ebbdb_testkit::{Crash, World};

use crate::support::*;

#[test]
fn nothing_is_written_beyond_the_limits() -> Result<()> {
    let world = World::new(1);
    let (db, data) = create(stepped(&world), plain().merge_operator(Append))?;
    let image = disk_image(&world);
    // These zeros are never touched, and so take no memory.
    let (long_key, long_value) = (vec![0; KEY_BYTES_MAX + 1], vec![0; VALUE_BYTES_MAX + 1]);
    for (key, value, limit) in [(&long_key[..], &b""[..], "8 MiB"), (b"key", &long_value, "1 GiB")] {
        let in_batch = db.batch().put(&data, "before", "").put(&data, key, value).commit(Durability::Synced);
        let writes = [data.put(key, value), data.put_for(key, value, DAY), data.merge(key, value), in_batch];
        for outcome in writes.into_iter().chain([data.loader()?.put(key, value)]) {
            assert_fails(outcome, ErrorKind::InvalidInput, limit);
        }
    }
    assert_fails(data.delete(&long_key), ErrorKind::InvalidInput, "8 MiB");
    assert_fails(data.delete_range(..&long_key), ErrorKind::InvalidInput, "8 MiB");
    assert!(disk_image(&world) == image);
    assert_holds(&data, &Contents::new());
    assert_eq!(data.get(&long_key)?, None);
    data.put("after", "")
}

#[test]
fn empty_and_longest_keys_go_through_the_log_tables_and_compaction() -> Result<()> {
    let world = World::new(2);
    let (db, data) = create(stepped(&world), plain())?;
    let longest = |last: u8| [&vec![b'k'; KEY_BYTES_MAX - 1][..], &[last]].concat();
    let mut expected = Contents::from([(vec![], vec![]), (longest(1), vec![1]), (longest(2), vec![2])]);
    expected.iter().try_for_each(|(key, value)| data.put(key, value))?;
    assert_holds(&reopen(stepped(&world.fork(Crash::Process)))?.1, &expected);
    db.flush()?;
    data.delete_range(longest(0)..=longest(1))?;
    expected.remove(&longest(1));
    assert_holds(&data, &expected);
    data.compact()?;
    db.close()?;
    let (db, data) = reopen(stepped(&world))?;
    assert_holds(&data, &expected);
    db.verify(|_| {}).map(drop)
}

#[test]
fn a_batch_far_larger_than_the_memory_budget_commits() -> Result<()> {
    without_hanging(|| {
        let (db, data) = create(threaded(&World::new(3)), plain())?;
        for _ in 0..3 {
            let mut batch = db.batch();
            entries(0..10_000).into_iter().for_each(|(key, value)| _ = batch.put(&data, key, value));
            batch.commit(Durability::Logged)?;
        }
        assert_holds(&data, &entries(0..10_000));
        Ok(())
    })
}

#[test]
fn the_longest_durations_and_the_latest_time_overflow_nothing() -> Result<()> {
    let endless_fifo = Style::Fifo { max_bytes: Some(u64::MAX), max_age: Some(Duration::MAX) };
    for style in [Style::Leveled, Style::Universal, endless_fifo] {
        let world = World::new(4);
        let options = plain().style(style).ttl(Duration::MAX).jitter(Duration::MAX).compaction_period(Duration::MAX);
        let (db, data) = create(stepped(&world), options)?;
        fill(&data, scattered(6000))?;
        data.put_for(key(0), noise(0, 100), Duration::MAX)?;
        idle(&world, &db, 36_500 * DAY);
        data.expired_bytes_in(Duration::MAX)?;
        assert_eq!(data.expired_bytes_under(Duration::MAX)?, 0);
        db.close()?;
        assert_holds(&reopen(stepped(&world))?.1, &entries(0..6000));

        let world = World::new(5);
        let (db, data) = create(stepped(&world).event_time(), plain().style(style).ttl(DAY).jitter(HOUR))?;
        fill(&data, 0..500)?;
        db.advance_time(Timestamp::from_millis(u64::MAX))?;
        fill(&data, 500..1000)?;
        idle(&world, &db, DAY);
        let left = scan(&data)?;
        assert_eq!(data.range(..key(500)).count(), 0);
        db.settle()?;
        db.close()?;
        assert_holds(&reopen(stepped(&world))?.1, &left);
    }
    Ok(())
}

#[test]
#[ignore = "needs several GiB of memory and of disk"]
fn the_longest_value_goes_through_the_log_tables_and_compaction() -> Result<()> {
    let dir = tempfile::tempdir().unwrap();
    let value = noise(1, 1 << 20).repeat(VALUE_BYTES_MAX >> 20);
    let check = |db: &Db| {
        assert_eq!(db.existing_family("data")?.get_with("key", |found| found == value)?, Some(true));
        Ok(())
    };
    let db = Db::builder().open_or_create(&dir)?;
    let data = db.family("data", plain())?;
    data.put("key", &value)?;
    check(&db)?;
    check(&Db::builder().open_read_only(&dir)?)?;
    data.compact()?;
    db.close()?;
    let db = Db::builder().open(&dir)?;
    db.verify(|_| {})?;
    check(&db)
}
