//! The writes between checkpoints, and what a restore must then hold.

use std::time::Duration;

use anyhow::{Result, ensure};
use ebbdb_bench::data::{Digest, Lookups, Shape};
use ebbdb_bench::engine::{Cursor, Engine, Settings};
use ebbdb_bench::table::with_commas;
use fastrand::Rng;

const SHAPE: Shape = Shape::Random;
/// The warm-up fills the database in this many checkpoints. With a TTL, they last exactly one.
pub const WARM_UP_CHECKPOINTS: usize = 20;
const MILLIS_PER_WRITE: usize = 10;
/// Time moves all through a step, as a watermark does, so that a table's entries do not expire together.
const WRITES_PER_TICK: usize = 10;
const AUDITED_KEYS: usize = 10_000;

pub struct Workload {
    pub title: String,
    /// How many are live after the warm-up.
    pub keys: usize,
    pub checkpoints: usize,
    pub writes_per_checkpoint: usize,
    /// Keys are then written once. Otherwise they are overwritten at random.
    expires: bool,
}

impl Workload {
    pub fn updates(keys: usize) -> Self {
        let keys = keys.next_multiple_of(100);
        let title = format!("Updates: {} keys, 1% overwritten between checkpoints", with_commas(keys));
        Self { title, keys, checkpoints: 200, writes_per_checkpoint: keys / 100, expires: false }
    }

    pub fn expiry(keys: usize) -> Self {
        let keys = keys.next_multiple_of(WARM_UP_CHECKPOINTS * WRITES_PER_TICK);
        let title = format!("Expiry: {} keys written once in a TTL, and 20 checkpoints", with_commas(keys));
        let (checkpoints, writes_per_checkpoint) = (3 * WARM_UP_CHECKPOINTS, keys / WARM_UP_CHECKPOINTS);
        Self { title, keys, checkpoints, writes_per_checkpoint, expires: true }
    }

    pub fn settings(&self) -> Settings {
        Settings {
            ttl: self.expires.then(|| Duration::from_millis((self.keys * MILLIS_PER_WRITE) as u64)),
            flush_bytes: Some(self.writes_per_checkpoint * (SHAPE.key(0).len() + SHAPE.value(0).len())),
            ..Settings::default()
        }
    }

    /// Every player of a workload makes the same writes.
    pub fn player(&self) -> Player<'_> {
        Player { workload: self, rng: Rng::with_seed(1), writes: 0, last_write: Vec::new() }
    }
}

pub struct Player<'a> {
    workload: &'a Workload,
    rng: Rng,
    writes: usize,
    /// By the key's id. A write's number is the seed of its value.
    last_write: Vec<usize>,
}

impl Player<'_> {
    /// Makes the writes up to the next checkpoint.
    pub fn step(&mut self, engine: &impl Engine) -> Result<()> {
        let Workload { keys, writes_per_checkpoint, expires, .. } = *self.workload;
        let writes = if self.writes < keys { keys / WARM_UP_CHECKPOINTS } else { writes_per_checkpoint };
        for write in self.writes..self.writes + writes {
            if expires && write % WRITES_PER_TICK == 0 {
                engine.advance_time(((write + WRITES_PER_TICK) * MILLIS_PER_WRITE) as u64)?;
            }
            let id = if expires || write < keys { write } else { self.rng.usize(..keys) };
            self.last_write.resize(self.last_write.len().max(id + 1), 0);
            self.last_write[id] = write;
            engine.put(&SHAPE.key(id as u64), &SHAPE.value(write as u64))?;
        }
        self.writes += writes;
        Ok(())
    }

    /// Checks a sample of the keys, live and expired. A peer's clock is not in its checkpoint, so it is set first.
    pub fn check_sample(&self, restored: &impl Engine) -> Result<()> {
        if self.workload.expires {
            restored.advance_time((self.writes * MILLIS_PER_WRITE) as u64)?;
        }
        let (mut audit, mut rng) = (Lookups::default(), Rng::with_seed(2));
        for id in (0..AUDITED_KEYS).map(|_| rng.usize(..self.last_write.len())) {
            audit.push(&SHAPE.key(id as u64), (id >= self.first_live()).then(|| Digest::of(&self.value_of(id))));
        }
        audit.check_gets(restored)
    }

    /// Checks every entry, of an engine whose cursors know about expiry.
    pub fn check_all(&self, restored: &impl Engine) -> Result<()> {
        let mut live: Vec<_> = (self.first_live()..self.last_write.len()).map(|id| (key_number(id), id)).collect();
        live.sort_unstable();
        let (mut expected, mut found) = (Digest::default(), Digest::default());
        live.iter().for_each(|&(key, id)| expected.add(&key.to_be_bytes(), &self.value_of(id)));
        restored.cursor().read(&[], usize::MAX, |key, value| found.add(key, value))?;
        ensure!(found == expected, "the restored database differs from what was written");
        Ok(())
    }

    fn first_live(&self) -> usize {
        self.last_write.len().saturating_sub(self.workload.keys)
    }

    fn value_of(&self, id: usize) -> Vec<u8> {
        SHAPE.value(self.last_write[id] as u64)
    }
}

fn key_number(id: usize) -> u128 {
    u128::from_be_bytes(SHAPE.key(id as u64).try_into().expect("the shape's keys have 16 bytes"))
}
