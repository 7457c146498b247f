//! Writes, gets and scans over many families. Data and answers are computed as they are needed, so this takes no memory.

use std::num::NonZeroUsize;
use std::path::Path;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use clap::Args;
use ebbdb_bench::MIB;
use ebbdb_bench::data::{half_compressible, scramble};
use ebbdb_bench::engine::{Layout, Worker};
use fastrand::Rng;
use serde::{Deserialize, Serialize};

pub const THREADS: usize = 2;
pub const FAMILIES: usize = 8;
const KEY_BYTES: usize = 16;
const SCANNED_ENTRIES: usize = 10;

#[derive(Args)]
pub struct Scale {
    /// Databases in the part memory, of eight families each
    #[arg(long, default_value = "64")]
    pub databases: NonZeroUsize,
    /// Their one budget
    #[arg(long, default_value = "256")]
    pub memory_mib: NonZeroUsize,
    /// Their keys and values, as a multiple of the budget
    #[arg(long, default_value = "10")]
    pub data_per_budget: NonZeroUsize,
    /// The size of a value there. The default is YCSB's; 100 takes several times as long
    #[arg(long, default_value_t = 1000, value_parser = clap::value_parser!(u16).range(16..))]
    pub value_bytes: u16,
}

impl Scale {
    pub fn layout(&self) -> Layout {
        Layout { databases: self.databases.get(), families: FAMILIES, memory_bytes: self.memory_mib.get() * MIB }
    }

    fn keys_per_family(&self) -> usize {
        let (layout, entry_bytes) = (self.layout(), KEY_BYTES + usize::from(self.value_bytes));
        (layout.memory_bytes * self.data_per_budget.get()).div_ceil(entry_bytes * layout.all_families())
    }
}

/// Each is timed until its flushes and compactions have ended.
#[derive(Serialize, Deserialize)]
pub struct Phases {
    pub load: Phase,
    pub mixed: Phase,
}

#[derive(Serialize, Deserialize)]
pub struct Phase {
    pub operations_per_second: f64,
    pub longest_call: Duration,
}

pub fn run<W: Worker>(scale: &Scale, dir: &Path) -> Result<Phases> {
    let worker = W::create(dir, scale.layout())?;
    let (families, keys) = (scale.layout().all_families() / THREADS, scale.keys_per_family());
    let mut tasks: Vec<_> = (0..THREADS)
        .map(|task| Task {
            worker: &worker,
            first_family: task * families,
            writes: vec![0; families],
            keys,
            value_bytes: scale.value_bytes.into(),
            rng: Rng::with_seed(task as u64),
        })
        .collect();
    let load = phase(&worker, &mut tasks, families * keys, |task, turn| task.write(turn % families))?;
    let mixed = phase(&worker, &mut tasks, families * keys / 2, |task, _| task.act_at_random())?;
    tasks.iter().try_for_each(Task::check_a_whole_family)?;
    Ok(Phases { load, mixed })
}

fn phase<'a, W: Worker>(
    worker: &W,
    tasks: &mut [Task<'a, W>],
    turns: usize,
    act: impl Fn(&mut Task<'a, W>, usize) -> Result<()> + Sync,
) -> Result<Phase> {
    let play = |task: &mut Task<'a, W>| -> Result<Duration> {
        let (mut longest, mut last) = (Duration::ZERO, Instant::now());
        for turn in 0..turns {
            act(task, turn)?;
            let now = Instant::now();
            (longest, last) = (longest.max(now - last), now);
        }
        Ok(longest)
    };
    let started = Instant::now();
    let longest_call = thread::scope(|scope| {
        let threads: Vec<_> = tasks.iter_mut().map(|task| scope.spawn(|| play(task))).collect();
        threads.into_iter().try_fold(Duration::ZERO, |longest, thread| {
            anyhow::Ok(longest.max(thread.join().expect("a task does not panic")?))
        })
    })?;
    worker.settle()?;
    Ok(Phase { operations_per_second: (THREADS * turns) as f64 / started.elapsed().as_secs_f64(), longest_call })
}

/// One thread's families. Each is written round and round in the order of its ids, which the keys scatter, so that its
/// count of writes says what it holds.
struct Task<'a, W> {
    worker: &'a W,
    first_family: usize,
    writes: Vec<usize>,
    keys: usize,
    value_bytes: usize,
    rng: Rng,
}

impl<W: Worker> Task<'_, W> {
    fn act_at_random(&mut self) -> Result<()> {
        let (family, id) = (self.rng.usize(..self.writes.len()), self.rng.usize(..self.keys));
        match self.rng.u8(..100) {
            ..45 => self.write(family),
            45..95 => {
                let is_right = |value: &[u8]| value == self.value(family, id);
                let answer = self.worker.get(self.first_family + family, &key(id), is_right)?;
                ensure!(answer == Some(true), "a get was wrong");
                Ok(())
            }
            _ => self.scan(family, &key(id), SCANNED_ENTRIES).map(drop),
        }
    }

    fn write(&mut self, family: usize) -> Result<()> {
        let id = self.writes[family] % self.keys;
        self.writes[family] += 1;
        self.worker.put(self.first_family + family, &key(id), &self.value(family, id))
    }

    /// Checks that the entries ascend from `start`, which is a key or empty, and that each is right. Counts them.
    fn scan(&self, family: usize, start: &[u8], limit: usize) -> Result<usize> {
        let (mut count, mut last, mut is_right) = (0, None, true);
        self.worker.scan(self.first_family + family, start, limit, |found, value| {
            let number = found.try_into().map(u128::from_be_bytes).ok();
            let id = number.unwrap_or(0) as usize;
            is_right &= number > last && (count > 0 || found.starts_with(start));
            is_right &= id < self.keys && found == key(id) && value == self.value(family, id);
            (count, last) = (count + 1, number);
        })?;
        ensure!(is_right && count > 0, "a scan was wrong");
        Ok(count)
    }

    fn check_a_whole_family(&self) -> Result<()> {
        ensure!(self.scan(0, &[], usize::MAX)? == self.keys, "a scan left entries out");
        Ok(())
    }

    fn value(&self, family: usize, id: usize) -> Vec<u8> {
        let last_write = self.writes[family] - 1 - (self.writes[family] - 1 - id) % self.keys;
        let seed = scramble((self.first_family + family) as u64) ^ last_write as u64;
        half_compressible(&mut Rng::with_seed(scramble(seed)), self.value_bytes)
    }
}

/// The id's hash, and then the id.
fn key(id: usize) -> [u8; KEY_BYTES] {
    (u128::from(scramble(id as u64)) << 64 | id as u128).to_be_bytes()
}
