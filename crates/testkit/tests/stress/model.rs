//! What the database holds after so many commits of each actor.
//!
//! An actor's commits follow from the seed, and each stores its own number. So any view of the database says which
//! state it claims to be, and is compared with that state whole.

use std::collections::BTreeMap;

use bytes::Bytes;
use ebbdb::{Db, Reader, Result};
use ebbdb_testkit::Rng;

/// Actors below this number write batches, each to keys of its own.
pub const WRITERS: usize = 4;
/// The others move money between shared accounts, in transactions.
pub const ACTORS: usize = WRITERS + 2;
pub const FAMILIES: [&str; 3] = ["values", "lists", "accounts"];
pub const VALUES: usize = 0;
pub const LISTS: usize = 1;
pub const ACCOUNTS: usize = 2;
const KEYS: [usize; 3] = [1500, 60, 6];

/// How many commits each actor has made.
pub type Progress = [u64; ACTORS];
pub type Entries = Vec<(Bytes, Bytes)>;

pub enum Write {
    Put(Bytes, Bytes),
    Append(Bytes, Bytes),
    Delete(Bytes),
    DeleteRange(Bytes, Bytes),
    /// Reads a number, and writes it back with so much added.
    Add(Bytes, u64),
}

pub fn number_in(value: Option<&Bytes>) -> u64 {
    value.map_or(0, |value| u64::from_le_bytes(value[..].try_into().expect("a number has eight bytes")))
}

pub fn stored(number: u64) -> Bytes {
    Bytes::copy_from_slice(&number.to_le_bytes())
}

fn key(owner: usize, number: usize) -> Bytes {
    format!("{owner}/{number:04}").into()
}

fn progress_key(actor: usize) -> Bytes {
    format!("{actor}#").into()
}

/// The writes of an actor's commit with this number, each with its family.
pub fn commit(seed: u64, actor: usize, number: u64) -> Vec<(usize, Write)> {
    let mut rng = Rng::new(seed).branch(actor as u64).branch(number);
    let progress = |family| (family, Write::Put(progress_key(actor), stored(number)));
    if actor >= WRITERS {
        let amount = rng.below(1000) as u64;
        let mut add = |amount| (ACCOUNTS, Write::Add(key(ACTORS, rng.below(KEYS[ACCOUNTS])), amount));
        return vec![add(amount), add(amount.wrapping_neg()), progress(ACCOUNTS)];
    }
    let mut writes = vec![progress(VALUES)];
    for _ in 0..*rng.pick(&[1, 1, 2, 12]) {
        let family = *rng.pick(&[VALUES, VALUES, LISTS]);
        let at = rng.below(KEYS[family]);
        let mut value = vec![0; if family == LISTS { 6 } else { *rng.pick(&[0, 8, 40, 40, 300, 1500]) }];
        rng.fill(&mut value);
        let write = match rng.below(100) {
            0 => Write::DeleteRange(key(actor, at), key(actor, at + 1 + rng.below(20))),
            1..12 => Write::Delete(key(actor, at)),
            20.. if family == LISTS => Write::Append(key(actor, at), value.into()),
            _ => Write::Put(key(actor, at), value.into()),
        };
        writes.push((family, write));
    }
    writes.push(progress(LISTS));
    writes
}

/// A state that only moves forward, as the views of one thread must.
#[derive(Clone)]
pub struct Model {
    seed: u64,
    pub progress: Progress,
    pub families: [BTreeMap<Bytes, Bytes>; 3],
}

impl Model {
    pub fn new(seed: u64) -> Self {
        Self { seed, progress: Progress::default(), families: Default::default() }
    }

    pub fn advance(&mut self, actor: usize, to: u64) {
        assert!(to >= self.progress[actor], "actor {actor} went back from commit {} to {to}", self.progress[actor]);
        for (family, write) in (self.progress[actor] + 1..=to).flat_map(|number| commit(self.seed, actor, number)) {
            let entries = &mut self.families[family];
            match write {
                Write::Put(key, value) => _ = entries.insert(key, value),
                Write::Append(key, tail) => {
                    let list = entries.entry(key).or_default();
                    *list = [&list[..], &tail].concat().into();
                }
                Write::Delete(key) => _ = entries.remove(&key),
                Write::DeleteRange(start, end) => entries.extract_if(start..end, |_, _| true).for_each(drop),
                Write::Add(key, amount) => {
                    let sum = number_in(entries.get(&key)).wrapping_add(amount);
                    entries.insert(key, stored(sum));
                }
            }
        }
        self.progress[actor] = to;
    }

    /// Moves on to the state that a scan of `family` claims, which must be in `window`, and compares the two.
    pub fn check(&mut self, family: usize, found: &Entries, window: &Window) {
        for actor in if family == ACCOUNTS { WRITERS..ACTORS } else { 0..WRITERS } {
            let own = progress_key(actor);
            let number = number_in(found.iter().find(|(key, _)| *key == own).map(|(_, value)| value));
            // A commit shows before it is acknowledged, so one more may be there.
            let allowed = window.before[actor]..=window.after[actor] + 1;
            assert!(allowed.contains(&number), "actor {actor} is at commit {number}, outside {allowed:?}");
            self.advance(actor, number);
        }
        self.compare(family, found);
    }

    pub fn compare(&self, family: usize, found: &Entries) {
        let (name, expected) = (FAMILIES[family], &self.families[family]);
        for ((key, value), expected) in found.iter().zip(expected) {
            assert_eq!((key, value), expected, "in {name}, at {:?}", self.progress);
        }
        assert_eq!(found.len(), expected.len(), "counting the entries in {name}, at {:?}", self.progress);
    }

    /// As [`check`](Self::check), for every family at one moment.
    pub fn check_all(&mut self, readers: &[Reader], window: &Window) -> Result<()> {
        self.check(VALUES, &scan(&readers[VALUES])?, window);
        self.compare(LISTS, &scan(&readers[LISTS])?);
        self.check(ACCOUNTS, &scan(&readers[ACCOUNTS])?, window);
        Ok(())
    }

    /// As [`check_all`](Self::check_all), for a database that nobody writes to.
    pub fn check_db(&mut self, db: &Db, window: &Window) -> Result<()> {
        let readers = FAMILIES.iter().map(|name| Ok(Reader::clone(&*db.existing_family(name)?)));
        self.check_all(&readers.collect::<Result<Vec<_>>>()?, window)?;
        db.verify(|_| {}).map(drop)
    }
}

/// The commits that had been acknowledged before a call that fixes a view, and after it.
pub struct Window {
    pub before: Progress,
    pub after: Progress,
}

fn scan(reader: &Reader) -> Result<Entries> {
    reader.iter().collect()
}
