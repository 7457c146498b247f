//! The actor that creates, changes and drops families, and asks for flushes and compactions.

use std::collections::{BTreeMap, BTreeSet};
use std::convert::Infallible;
use std::time::Duration;

use ebbdb::{Db, ErrorKind, Family, FamilyOptions, Result, Style};
use ebbdb_testkit::Rng;

use crate::model::{number_in, stored};
use crate::round::{Round, Run, any_durability, pause};

const SCRATCH_FAMILIES: usize = 4;
const SCRATCH_KEYS: u64 = 40;

/// The families that come and go. One is in neither list while a call to it has not been acknowledged.
#[derive(Default)]
pub struct Scratch {
    /// Each with the value of all its keys.
    filled: BTreeMap<String, u64>,
    dropped: BTreeSet<String>,
}

impl Scratch {
    pub fn check(&self, run: &Run, db: &Db) -> Result<()> {
        for name in &self.dropped {
            assert_eq!(
                db.existing_family(name).map_err(|error| error.kind()).err(),
                Some(ErrorKind::NotFound),
                "{name}"
            );
        }
        run.count("families found after reopening", self.filled.len() as u64);
        self.filled.iter().try_for_each(|(name, &value)| check_filled(&db.existing_family(name)?, value))
    }
}

fn check_filled(family: &Family, value: u64) -> Result<()> {
    let found = family.iter().map(|entry| entry.map(|(_, value)| number_in(Some(&value))));
    assert_eq!(found.collect::<Result<Vec<_>>>()?, [value; SCRATCH_KEYS as usize], "in {}", family.name());
    Ok(())
}

/// Options under which nothing is lost within a run.
fn any_options(rng: &mut Rng) -> FamilyOptions {
    let styles = [Style::Leveled, Style::Leveled, Style::Universal, Style::Fifo { max_bytes: None, max_age: None }];
    let ttl = rng.one_in(3).then_some(Duration::from_hours(1000));
    FamilyOptions::default().style(*rng.pick(&styles)).ttl(ttl)
}

pub fn administer(round: &Round<'_>, mut rng: Rng) -> Result<Infallible> {
    loop {
        let family = rng.pick(&round.families);
        match rng.below(10) {
            0 => round.db.flush()?,
            1 => round.db.sync()?,
            2 => family.compact()?,
            3 | 4 => {
                family.configure(any_options(&mut rng))?;
                round.run.count("changes of options", 1);
            }
            _ => fill_or_drop(round, &mut rng)?,
        }
        pause(&mut rng);
    }
}

fn fill_or_drop(round: &Round<'_>, rng: &mut Rng) -> Result<()> {
    let (name, mut scratch) = (format!("scratch-{}", rng.below(SCRATCH_FAMILIES)), round.run.scratch.lock());
    if let Some(&value) = scratch.filled.get(&name) {
        check_filled(&round.db.existing_family(&name)?, value)?;
        scratch.filled.remove(&name);
        round.db.drop_family(&name)?;
        scratch.dropped.insert(name);
        round.run.count("families dropped", 1);
        return Ok(());
    }
    let was_dropped = scratch.dropped.remove(&name);
    let (family, value) = (round.db.family(&name, any_options(rng))?, rng.next_u64());
    assert!(!was_dropped || family.iter().next().transpose()?.is_none(), "{name} has come back with its entries");
    let mut keys = (0..SCRATCH_KEYS).map(u64::to_be_bytes);
    if rng.one_in(3) {
        let mut loader = family.loader()?;
        keys.try_for_each(|key| loader.put(key, stored(value)))?;
        loader.finish()?;
    } else {
        keys.try_for_each(|key| family.with_durability(any_durability(rng)).put(key, stored(value)))?;
    }
    scratch.filled.insert(name, value);
    Ok(())
}
