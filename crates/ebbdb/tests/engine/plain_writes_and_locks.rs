//! Writes outside transactions wait for transactions' locks, and cost nothing more for them.

use std::cmp::Ordering;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicI64, Ordering::SeqCst};
use std::time::Duration;

use ebbdb::{Comparator, Conflict, Durability, Result, TransactionOptions};
use ebbdb_testkit::{OpKind, World};

use crate::support::*;

/// Counts down with each comparison, and panics at zero.
struct Fused(Arc<AtomicI64>);

impl Comparator for Fused {
    fn name(&self) -> &str {
        "fused"
    }

    fn compare(&self, left: &[u8], right: &[u8]) -> Ordering {
        assert_ne!(self.0.fetch_sub(1, SeqCst), 0, "the fuse has burnt down");
        left.cmp(right)
    }
}

#[test]
fn plain_puts_of_one_key_do_not_time_each_other_out_in_a_stall() -> Result<()> {
    without_hanging(|| {
        let world = World::new(1);
        let (db, data) = create(threaded(&world).lock_timeout(Duration::from_millis(10)), plain())?;
        db.transact(TransactionOptions::pessimistic(), |transaction| transaction.put(&data, "once", ""))?;
        let is_slow = Arc::new(AtomicBool::new(true));
        let (slows, is_new_table) = (is_slow.clone(), ops_on(OpKind::Create, ".sst"));
        world.fs.before_each_op(move |_, op| {
            if is_new_table(op) && slows.load(SeqCst) {
                std::thread::sleep(Duration::from_millis(20));
            }
        });
        let report = |_| data.put("status", "alive");
        race(&[&|_| fill(&data, 0..1500)], &[&report, &report]);
        is_slow.store(false, SeqCst);
        assert!(stalls(&db, ebbdb::Stall::WriteBuffers).count > 0);
        Ok(())
    })
}

#[test]
fn a_comparator_that_panics_leaves_no_key_locked() -> Result<()> {
    for call in 0..20 {
        let fuse = Arc::new(AtomicI64::new(-1));
        let builder = stepped(&World::new(2)).lock_timeout(Duration::ZERO).comparator(Fused(fuse.clone()));
        let (db, data) = create(builder, plain().comparator("fused"))?;
        fuse.store(call, SeqCst);
        _ = catch_unwind(AssertUnwindSafe(|| {
            let mut transaction = db.transaction(TransactionOptions::pessimistic());
            ["a", "b", "c"].into_iter().try_for_each(|key| transaction.put(&data, key, ""))
        }));
        fuse.store(-1, SeqCst);
        ["a", "b", "c"].into_iter().try_for_each(|key| data.put(key, ""))?;
    }
    Ok(())
}

#[test]
fn a_batch_takes_no_locks_for_keys_that_no_transaction_holds() -> Result<()> {
    let comparisons_of_a_batch = |has_had_transaction: bool| {
        let fuse = Arc::new(AtomicI64::new(-1));
        let (db, data) = create(stepped(&World::new(3)).comparator(Fused(fuse.clone())), plain().comparator("fused"))?;
        if has_had_transaction {
            db.transact(TransactionOptions::pessimistic(), |transaction| transaction.get_for_update(&data, "once"))?;
        }
        let mut batch = db.batch();
        (0..100).for_each(|number| _ = batch.put(&data, key(number), ""));
        fuse.store(-1, SeqCst);
        batch.commit(Durability::Unlogged).map(|()| -fuse.load(SeqCst))
    };
    assert_eq!(comparisons_of_a_batch(true)?, comparisons_of_a_batch(false)?);
    Ok(())
}

#[test]
fn a_batch_waits_for_the_one_key_that_a_transaction_holds() -> Result<()> {
    let (db, data) = create(stepped(&World::new(4)).lock_timeout(Duration::ZERO), plain())?;
    let mut holder = db.transaction(TransactionOptions::pessimistic());
    holder.get_for_update(&data, key(50))?;
    let mut batch = db.batch();
    (0..100).for_each(|number| _ = batch.put(&data, key(number), noise(number, 100)));
    assert_eq!(batch.commit(Durability::Logged).unwrap_err().conflict(), Some(Conflict::LockTimeout));
    assert_holds(&data, &Contents::new());
    drop(holder);
    batch.commit(Durability::Logged)?;
    assert_holds(&data, &entries(0..100));
    Ok(())
}

#[test]
fn no_plain_write_comes_between_the_read_and_the_write_of_a_locked_key() -> Result<()> {
    const ROUNDS: i64 = 3000;
    without_hanging(|| {
        let builder = threaded(&World::new(5)).lock_timeout(Duration::MAX);
        let (db, data) = create(builder, plain().merge_operator(ebbdb::Counter))?;
        let by_merge = |_| (0..ROUNDS).try_for_each(|_| data.merge("sum", 1i64.to_le_bytes()));
        let by_transaction = |_| {
            (0..ROUNDS).try_for_each(|_| {
                db.transact(TransactionOptions::pessimistic(), |transaction| {
                    let sum = transaction.get_for_update(&data, "sum")?.map_or(0, |sum| number_in(&sum));
                    transaction.put(&data, "sum", (sum + 1).to_le_bytes())
                })
            })
        };
        race(&[&by_merge, &by_merge, &by_transaction, &by_transaction], &[]);
        assert_eq!(number_at(&data, "sum"), 4 * ROUNDS);
        Ok(())
    })
}
