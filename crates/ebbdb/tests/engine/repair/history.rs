//! Databases with a past: several families, overwrites, deletes, operands, expiry, and compactions half done.

use std::collections::BTreeMap;
use std::ops::RangeBounds;
use std::time::Duration;

use ebbdb::repair::{KeyBounds, Loss};
use ebbdb::{Append, Bytes, Db, DbBuilder, Repaired, Result, Style, Timestamp};
use ebbdb_testkit::{Crash, Rng, World};

use crate::support::{Contents, DIR, Descending, key, noise, plain, scan, stepped};

pub const TTL: Duration = Duration::from_secs(1500);
const KEYS: usize = 1500;

pub type State = BTreeMap<String, Contents>;

pub fn builder(world: &World) -> DbBuilder {
    stepped(world).comparator(Descending)
}

pub fn state(db: &Db) -> Result<State> {
    db.families().iter().map(|family| Ok((family.name().to_owned(), scan(family)?))).collect()
}

/// An open database after `writes` random writes.
pub fn live(world: &World, seed: u64, writes: usize) -> Result<Db> {
    let db = builder(world).event_time().open_or_create(DIR)?;
    let leveled = db.family("leveled", plain().merge_operator(Append))?;
    let backwards = db.family("backwards", plain().comparator("descending").style(Style::Universal))?;
    let expiring = db.family("expiring", plain().ttl(TTL))?;
    let mut rng = Rng::new(seed);
    for write in 0..writes {
        let family = *rng.pick(&[&leveled, &leveled, &leveled, &backwards, &expiring]);
        let number = rng.below(KEYS);
        let value = if seed.is_multiple_of(2) { noise(write, 60) } else { format!("{write:060}").into_bytes() };
        match rng.below(200) {
            0 if family.name() == "backwards" => family.delete_range(key(number + 20)..key(number))?,
            0 => family.delete_range(key(number)..key(number + 20))?,
            1..30 => family.delete(key(number))?,
            30..70 => leveled.merge(key(number), &value[50..])?,
            _ => family.put(key(number), value)?,
        }
        if rng.one_in(10) {
            db.advance_time(Timestamp::from_millis(write as u64 * 1000))?;
            db.step();
        }
    }
    Ok(db)
}

/// The disk after a close if `seed` is a multiple of three, and otherwise after a crash; and what it holds.
pub fn stopped(seed: u64, writes: usize) -> Result<(World, State)> {
    let world = World::new(seed);
    let db = live(&world, seed, writes)?;
    let expected = state(&db)?;
    if seed.is_multiple_of(3) {
        db.close()?;
    }
    Ok((world.fork(Crash::Process), expected))
}

/// The family and key of every entry that differs.
pub fn differences<'a>(left: &'a State, right: &'a State) -> Vec<(&'a str, &'a [u8])> {
    let one_way = |from: &'a State, to: &'a State| {
        let entries = from.iter().flat_map(|(name, contents)| contents.iter().map(move |entry| (name, entry)));
        entries
            .filter(move |(name, (key, value))| to.get(*name).and_then(|other| other.get(*key)) != Some(value))
            .map(|(name, (key, _))| (name.as_str(), key.as_slice()))
    };
    let mut all: Vec<_> = one_way(left, right).chain(one_way(right, left)).collect();
    all.sort_unstable();
    all.dedup();
    all
}

/// The losses that name this key.
pub fn losses_of<'a>(report: &'a Repaired, name: &'a str, key: &[u8]) -> impl Iterator<Item = &'a Loss> {
    let key = Bytes::copy_from_slice(key);
    report.damage.iter().map(|damage| &damage.loss).filter(move |loss| match loss {
        Loss::Keys { family, range, .. } | Loss::RangeDeletes { family, range } if family == name => {
            let KeyBounds { start, end } = range.clone();
            if name == "backwards" { (end, start) } else { (start, end) }.contains(&key)
        }
        _ => false,
    })
}
