//! FIFO drops only what its limit needs, however the family came by its tables.

use ebbdb::{Db, Family, Result, Style};
use ebbdb_testkit::World;

use crate::support::*;

const LIMIT_BYTES: u64 = 400_000;
const FIFO: Style = Style::Fifo { max_bytes: Some(LIMIT_BYTES), max_age: None };

/// Writes a little more, and returns the positions in `written` of the entries that are left.
fn write_on(db: &Db, data: &Family, written: &[usize]) -> Result<Vec<usize>> {
    fill(data, 100_000..100_400)?;
    db.flush()?;
    db.settle()?;
    let bytes = data.stats()?.disk_bytes;
    assert!((LIMIT_BYTES / 10 * 9..=LIMIT_BYTES).contains(&bytes), "{bytes} bytes are left");
    Ok((0..written.len()).filter(|&at| data.contains(key(written[at])).unwrap()).collect())
}

#[test]
fn no_compaction_costs_a_full_family_its_newer_entries() -> Result<()> {
    type Compaction = fn(&World, &Db, &Family) -> Result<()>;
    let compactions: [Compaction; 3] = [
        |_, _, data| data.compact(),
        |_, _, data| data.compact_range(key(1000)..key(4000), |_| {}),
        |world, db, data| data.configure(plain().compaction_period(HOUR)).map(|()| idle(world, db, 2 * HOUR)),
    ];
    for compact in compactions {
        let world = World::new(1);
        let (db, data) = create(stepped(&world), plain().style(FIFO))?;
        let written: Vec<_> = scattered(5000).collect();
        fill(&data, written.iter().copied())?;
        db.settle()?;
        compact(&world, &db, &data)?;
        let left = write_on(&db, &data, &written)?;
        assert!(left.ends_with(&Vec::from_iter(3500..5000)), "some of the newest entries are gone");
    }
    Ok(())
}

#[test]
fn a_family_that_is_one_large_run_loses_only_its_excess() -> Result<()> {
    for is_loaded in [false, true] {
        let (db, data) = create(stepped(&World::new(2)), plain())?;
        if is_loaded {
            let mut loader = data.loader()?;
            entries(0..3500).iter().try_for_each(|(key, value)| loader.put(key, value))?;
            loader.finish()?;
        } else {
            fill(&data, scattered(3500))?;
            data.compact()?;
        }
        data.configure(plain().style(FIFO))?;
        assert!(write_on(&db, &data, &Vec::from_iter(0..3500))?.len() > 2000);
    }
    Ok(())
}
