//! Reading a key that is merged into all the time costs the same however many operands it has had.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use ebbdb::testing::Tuning;
use ebbdb::{Counter, Db, Family, FamilyOptions, MergeOperator, Result, TransactionOptions};
use ebbdb_testkit::World;

use crate::support::*;

/// A counter that counts the operands which it is given.
struct Tallied(Arc<AtomicUsize>);

impl MergeOperator for Tallied {
    fn name(&self) -> &str {
        "tallied"
    }

    fn merge(&self, key: &[u8], base: Option<&[u8]>, operands: &[&[u8]], out: &mut Vec<u8>) -> Result<(), String> {
        self.0.fetch_add(operands.len(), SeqCst);
        Counter.merge(key, base, operands, out)
    }

    fn combine(&self, key: &[u8], operands: &[&[u8]], out: &mut Vec<u8>) -> bool {
        self.merge(key, None, operands, out).is_ok()
    }
}

type Read = fn(&Db, &Family) -> Result<i64>;

const READS: [Read; 4] = [
    |_, data| Ok(number_at(data, "hits")),
    |_, data| Ok(number_in(data.cursor(..).seek("hits")?.unwrap().1)),
    |db, data| Ok(number_at(&db.snapshot().read(data), "hits")),
    |db, data| Ok(number_in(&db.transaction(TransactionOptions::optimistic()).get_for_update(data, "hits")?.unwrap())),
];

/// Merges and reads once a millisecond, beside an open transaction.
fn assert_linear(options: FamilyOptions, alive_max: i64) -> Result<()> {
    const ROUNDS: i64 = 5000;
    for read in READS {
        let (world, operands) = (World::new(1), Arc::new(AtomicUsize::new(0)));
        let builder = stepped(&world).tuning(Tuning { has_threads: false, ..Tuning::for_memory(64 << 20)? });
        let (db, data) = create(builder, options.clone().merge_operator(Tallied(operands.clone())))?;
        let mut unrelated = db.transaction(TransactionOptions::optimistic());
        unrelated.put(&db.family("other", plain())?, "key", "")?;
        for round in 1..=ROUNDS {
            world.clock.advance(Duration::from_millis(1));
            data.merge("hits", 1i64.to_le_bytes())?;
            let sequence = db.sequence();
            assert_eq!(read(&db, &data)?, round.min(alive_max));
            assert_eq!(db.sequence(), sequence, "a read has written");
        }
        assert!(operands.load(SeqCst) < 64 * ROUNDS as usize, "{operands:?} operands were merged");
    }
    Ok(())
}

#[test]
fn every_kind_of_read_of_a_counter_takes_constant_work() -> Result<()> {
    assert_linear(plain(), i64::MAX)
}

#[test]
fn that_holds_while_its_operands_expire_one_by_one() -> Result<()> {
    assert_linear(plain().ttl(Duration::from_secs(2)), 2000)
}
