//! Threads check invariants while every kind of background and administrative work runs.
//!
//! `STRESS=50` makes each test fifty times as long.

use std::collections::HashSet;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use ebbdb::{Counter, DbBuilder, Durability, Family, Reader, Result, Timestamp};
use ebbdb_testkit::{Rng, World};

use crate::support::*;

const DURABILITIES: [Durability; 3] = [Durability::Unlogged, Durability::Logged, Durability::Synced];

fn stressed(count: usize) -> usize {
    count * count_from_env("STRESS", 1)
}

/// One round of work that reshapes the tree and changes no answer about the keys under "~".
fn churn(family: &Family, round: usize) -> Result<()> {
    let db = family.db();
    match round % 7 {
        0 => db.flush(),
        1 => family.compact_range(key(round % 16).., |_| {}),
        2 => {
            let mut loader = family.loader()?;
            loader.put("~", "")?;
            loader.finish()
        }
        3 => fill(&db.family("passing", plain())?, 0..20),
        4 => family.configure(plain().style(STYLES[round / 7 % STYLES.len()])),
        5 => db.drop_family("passing"),
        _ => family.compact(),
    }
}

/// As [`race`], beside [`churn`], of which every kind happens however the threads are scheduled.
fn race_with_churn(family: &Family, workers: &[Job<'_>], checks: &[Job<'_>]) -> Result<()> {
    let next_round = AtomicUsize::new(0);
    let churn = |_| churn(family, next_round.fetch_add(1, SeqCst));
    let sees_churn = |_| {
        eventually("the tree has been reshaped", || next_round.load(SeqCst) > 21);
        Ok(())
    };
    race(&[workers, &[&sees_churn]].concat(), &[checks, &[&churn]].concat());
    family.db().verify(|_| {}).map(drop)
}

fn balances(reader: &Reader) -> Result<Vec<i64>> {
    reader.range(.."~").map(|entry| Ok(number_in(&entry?.1))).collect()
}

#[test]
fn a_banks_total_holds_through_snapshots_cursors_and_multi_gets() -> Result<()> {
    const ACCOUNTS: usize = 64;
    without_hanging(|| {
        let (db, accounts) = create(threaded(&World::new(1)), plain().merge_operator(Counter))?;
        let mirror = db.family("mirror", plain().merge_operator(Counter))?;
        let transfer = |teller: usize| {
            let mut rng = Rng::new(teller as u64);
            (0..stressed(3000)).try_for_each(|_| {
                let (mut batch, amount) = (db.batch(), rng.below(1000) as i64);
                for change in [amount, -amount].map(i64::to_le_bytes) {
                    let account = key(rng.below(ACCOUNTS));
                    batch.merge(&accounts, &account, change).merge(&mirror, &account, change);
                }
                batch.commit(DURABILITIES[teller % 3])
            })
        };
        let by_snapshot = |_| {
            let then = db.snapshot();
            let seen = balances(&then.read(&accounts))?;
            assert_eq!(seen.iter().sum::<i64>(), 0);
            assert_eq!(seen, balances(&then.read(&mirror))?);
            assert_eq!((0..ACCOUNTS).map(|at| number_at(&then.read(&accounts), key(at))).sum::<i64>(), 0);
            Ok(())
        };
        let by_cursor = |_| {
            let (mut cursor, mut total) = (accounts.cursor(.."~"), 0);
            while let Some((_, balance)) = cursor.previous()? {
                total += number_in(balance);
            }
            assert_eq!((total, balances(&accounts)?.iter().sum()), (0, 0));
            Ok(())
        };
        let by_multi_get = |_| {
            let found = accounts.multi_get((0..ACCOUNTS).map(key))?;
            assert_eq!(found.iter().flatten().map(|balance| number_in(balance)).sum::<i64>(), 0);
            Ok(())
        };
        race_with_churn(&accounts, &[&transfer as Job; 4], &[&by_snapshot, &by_cursor, &by_multi_get])?;
        by_snapshot(0)
    })
}

#[test]
fn counters_never_fall_and_never_lag_an_acknowledged_write() -> Result<()> {
    without_hanging(|| {
        let (_db, counters) = create(threaded(&World::new(2)), plain().merge_operator(Counter))?;
        // What some thread has written or read, and so the least that any later read may give.
        let floors: [AtomicUsize; 3] = Default::default();
        let count = |at: usize| {
            let counters = counters.with_durability(DURABILITIES[at]);
            for next in 1..=stressed(5000) {
                match next % 4 {
                    0 => counters.put(key(at), (next as i64).to_le_bytes())?,
                    _ => counters.merge(key(at), 1i64.to_le_bytes())?,
                }
                floors[at].fetch_max(next, SeqCst);
            }
            Ok(())
        };
        let watch = |round: usize| {
            let at = round % floors.len();
            let floor = floors[at].load(SeqCst);
            let seen = match round % 2 {
                0 => number_at(&counters, key(at)),
                _ => counters.prefix_cursor(key(at)).next()?.map_or(0, |(_, value)| number_in(value)),
            } as usize;
            assert!(seen >= floor, "counter {at} fell from {floor} to {seen}");
            floors[at].fetch_max(seen, SeqCst);
            Ok(())
        };
        race_with_churn(&counters, &[&count as Job; 3], &[&watch, &watch])?;
        assert_eq!(balances(&counters)?, [stressed(5000) as i64; 3]);
        Ok(())
    })
}

/// The slower producers write behind the head, into stretches that cursors have learnt to jump.
#[test]
fn a_queue_with_concurrent_producers_loses_nothing() -> Result<()> {
    const PRODUCERS: usize = 3;
    without_hanging(|| {
        let (_db, queue) = create(threaded(&World::new(3)), plain())?;
        let (each, produced, consumed) = (stressed(3000), AtomicUsize::new(0), AtomicUsize::new(0));
        let produce = |producer: usize| {
            for number in 0..each {
                while produced.load(SeqCst) > consumed.load(SeqCst) + 50 {
                    std::thread::yield_now();
                }
                queue.put(key(number * PRODUCERS + producer), "job")?;
                produced.fetch_add(1, SeqCst);
            }
            Ok(())
        };
        let consume = |_| {
            let mut taken = HashSet::new();
            while taken.len() < each * PRODUCERS {
                let known = produced.load(SeqCst);
                match queue.range(.."~").next().transpose()? {
                    None => assert!(taken.len() >= known, "{} jobs are hidden", known - taken.len()),
                    Some((job, _)) => {
                        queue.delete(&job)?;
                        assert!(taken.insert(job), "a job came twice");
                    }
                }
                consumed.store(taken.len(), SeqCst);
                std::thread::yield_now();
            }
            Ok(())
        };
        let peek = |_| queue.range(.."~").next_back().transpose().map(drop);
        race_with_churn(&queue, &[&produce, &produce, &produce, &consume], &[&peek])
    })
}

#[test]
fn bulk_loads_and_range_deletes_appear_whole() -> Result<()> {
    const KEYS: usize = 100;
    without_hanging(|| {
        let (db, data) = create(threaded(&World::new(4)), plain())?;
        let replace = |writer: usize| {
            for round in 0..stressed(60) {
                let mark = ((round * 2 + writer) as i64).to_le_bytes();
                if writer == 0 {
                    let mut loader = data.loader()?;
                    (0..KEYS).try_for_each(|at| loader.put(key(at), mark))?;
                    loader.finish()?;
                } else {
                    let mut batch = db.batch();
                    (0..KEYS).for_each(|at| _ = batch.put(&data, key(at), mark));
                    batch.commit(Durability::Logged)?;
                }
                data.delete_range(.."~")?;
            }
            Ok(())
        };
        let check = |round: usize| {
            let marks = if round.is_multiple_of(2) { balances(&data)? } else { balances(&db.snapshot().read(&data))? };
            assert!(marks.is_empty() || marks == [marks[0]; KEYS], "{marks:?}");
            Ok(())
        };
        race_with_churn(&data, &[&replace, &replace], &[&check, &check])
    })
}

fn nothing_comes_back(builder: DbBuilder) -> Result<()> {
    const SHORT: Duration = Duration::from_millis(3);
    let (db, data) = create(builder, plain().ttl(SHORT))?;
    let (written, gone) = (AtomicUsize::new(0), Mutex::new(None));
    let write = |_| {
        for number in 0..stressed(4000) {
            if db.has_event_time() {
                db.advance_time(Timestamp::from_millis(number as u64 / 2))?;
            }
            data.put(key(number), "once")?;
            written.store(number + 1, SeqCst);
        }
        Ok(())
    };
    let change_ttl =
        |round: usize| data.configure(plain().ttl([Some(HOUR), Some(SHORT), None, Some(SHORT)][round % 4]));
    // Keys expire in the order of their writing, so one mark stands for all that have gone.
    let watch = |round: usize| {
        let (dead, last) = (*gone.lock().unwrap(), written.load(SeqCst).checked_sub(1));
        let reader = if round.is_multiple_of(3) { db.snapshot().read(&data) } else { Reader::clone(&data) };
        if let Some(dead) = dead {
            assert!(!reader.contains(key(dead))?, "{dead} came back");
            assert_eq!(reader.range(..=key(dead)).next().transpose()?, None, "up to {dead} had gone");
        }
        let first = reader.range(.."~").next().transpose()?;
        let before_first =
            |(key, _): (ebbdb::Bytes, _)| str::from_utf8(&key).ok()?.parse::<usize>().ok()?.checked_sub(1);
        let mut gone = gone.lock().unwrap();
        *gone = first.map_or(last, before_first).max(*gone);
        Ok(())
    };
    let sees_expiry = |_| {
        eventually("something has expired", || {
            if db.has_event_time() {
                db.advance_time(db.now().plus(SHORT)).unwrap();
            }
            gone.lock().unwrap().is_some()
        });
        Ok(())
    };
    race_with_churn(&data, &[&write, &sees_expiry], &[&change_ttl, &watch, &watch])
}

#[test]
fn nothing_expired_comes_back_while_the_ttl_changes_under_system_time() -> Result<()> {
    without_hanging(|| nothing_comes_back(threaded(&World::new(5))))
}

#[test]
fn nothing_expired_comes_back_while_the_ttl_changes_under_event_time() -> Result<()> {
    without_hanging(|| nothing_comes_back(threaded(&World::new(6)).event_time()))
}
