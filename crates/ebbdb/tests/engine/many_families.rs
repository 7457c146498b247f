//! The cost of a snapshot, a transaction or a new family does not grow with the number of families.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use ebbdb::env::{Clock, Env};
use ebbdb::{Result, TransactionOptions};
use ebbdb_testkit::World;

use crate::support::*;

/// Compaction reads the clock whenever it considers a family, so this counts how many it does.
struct CountedClock(Arc<dyn Clock>, Arc<AtomicUsize>);

impl Clock for CountedClock {
    fn wall(&self) -> Duration {
        self.0.wall()
    }

    fn monotonic(&self) -> Duration {
        self.1.fetch_add(1, SeqCst);
        self.0.monotonic()
    }

    fn sleep(&self, duration: Duration) {
        self.0.sleep(duration);
    }
}

#[test]
fn a_transaction_sets_off_no_work_for_other_families() -> Result<()> {
    let readings_beside = |families: usize| {
        let (world, readings) = (World::new(1), Arc::new(AtomicUsize::new(0)));
        let env = Env { clock: Arc::new(CountedClock(world.env().clock, readings.clone())), ..world.env() };
        let (db, data) = create(stepped(&world).env(env), plain())?;
        (0..families).try_for_each(|number| db.family(&number.to_string(), plain()).map(drop))?;
        idle(&world, &db, MINUTE);
        readings.store(0, SeqCst);
        db.transact(TransactionOptions::optimistic(), |transaction| transaction.put(&data, "key", ""))?;
        idle(&world, &db, MINUTE);
        Ok::<_, ebbdb::Error>(readings.load(SeqCst))
    };
    assert_eq!(readings_beside(500)?, readings_beside(5)?);
    Ok(())
}
