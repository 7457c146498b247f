//! Works out each chosen row's inputs and answers, before any engine runs.

use std::cell::LazyCell;
use std::collections::HashMap;

use ebbdb_bench::data::{Dataset, Digest, Entries, Lookups, Popularity};
use ebbdb_bench::timers::{SeekFrom, Timers};
use fastrand::Rng;

use crate::row::Row;
use crate::task::{ENTRIES_PER_SEEK, Task, modify};
use crate::trial::Trial;

/// Few, because an engine that walks its tombstones takes quadratic time.
const TIMER_ROUNDS_FROM_START: usize = 15_000;
const GETS_TO_CHECK_A_LOAD: usize = 10_000;

/// Logged puts get a database of their own. The other rows share the one that unlogged puts fill, which is read as
/// the engine's own compaction left it.
pub fn on_dataset<'a>(rows: &[Row], dataset: &'a Dataset, operations: usize) -> Vec<Trial<'a>> {
    let entries = &dataset.entries;
    let sorted = LazyCell::new(|| key_order(entries));
    let task = |row: Row| {
        // A seed for each row, so that its requests do not depend on which others were chosen.
        let rng = &mut Rng::with_seed(100 + row as u64);
        Some(match row {
            Row::Disk => Task::MeasureDisk,
            Row::GetUniform => Task::Gets(gets(entries, Popularity::Uniform, operations, rng)),
            Row::GetSkewed => Task::Gets(gets(entries, Popularity::Skewed, operations, rng)),
            Row::GetMissing => Task::Gets(missing_gets(dataset, operations, rng)),
            Row::Seek => Task::Seeks(seeks(entries, &sorted, operations.div_ceil(10), rng)),
            Row::Scan => Task::Scan { entries: entries.len(), expected: digest(entries, &sorted) },
            Row::ReadModifyWrite => Task::ReadModifyWrite(modifications(entries, operations, rng)),
            Row::PutLogged | Row::PutUnlogged | Row::TimersFromLast | Row::TimersFromStart => return None,
        })
    };
    let load = |row: Row| {
        let check = gets(entries, Popularity::Uniform, GETS_TO_CHECK_A_LOAD, &mut Rng::with_seed(2));
        vec![(rows.contains(&row).then_some(row), Task::Load(dataset)), (None, Task::Gets(check))]
    };

    let mut unlogged = load(Row::PutUnlogged);
    unlogged.extend(rows.iter().filter_map(|&row| Some((Some(row), task(row)?))));
    let trials = [Trial { logged: true, tasks: load(Row::PutLogged) }, Trial { logged: false, tasks: unlogged }];
    trials.into_iter().filter(|trial| trial.tasks.iter().any(|(row, _)| row.is_some())).collect()
}

pub fn on_timers(rows: &[Row], operations: usize) -> Vec<Trial<'static>> {
    let trial = |&row: &Row| {
        let task = match row {
            Row::TimersFromLast => Task::Timers(Timers::plan(operations.div_ceil(4)), SeekFrom::LastKey),
            Row::TimersFromStart => Task::Timers(Timers::plan(TIMER_ROUNDS_FROM_START), SeekFrom::Start),
            _ => return None,
        };
        Some(Trial { logged: false, tasks: vec![(Some(row), task)] })
    };
    rows.iter().filter_map(trial).collect()
}

fn key_order(entries: &Entries) -> Vec<usize> {
    let mut keys: Vec<(&[u8], usize)> = entries.iter().map(|(key, _)| key).zip(0..).collect();
    keys.sort_unstable();
    keys.into_iter().map(|(_, index)| index).collect()
}

fn digest(entries: &Entries, indexes: &[usize]) -> Digest {
    let mut digest = Digest::default();
    indexes.iter().map(|&index| entries.get(index)).for_each(|(key, value)| digest.add(key, value));
    digest
}

fn gets(entries: &Entries, popularity: Popularity, count: usize, rng: &mut Rng) -> Lookups {
    let mut lookups = Lookups::default();
    for _ in 0..count {
        let (key, value) = entries.get(popularity.pick(rng, entries.len()));
        lookups.push(key, Some(Digest::of(value)));
    }
    lookups
}

fn missing_gets(dataset: &Dataset, count: usize, rng: &mut Rng) -> Lookups {
    let mut lookups = Lookups::default();
    (0..count).for_each(|_| lookups.push(&dataset.missing_key(rng), None));
    lookups
}

fn seeks(entries: &Entries, sorted: &[usize], count: usize, rng: &mut Rng) -> Lookups {
    let mut lookups = Lookups::default();
    for _ in 0..count {
        let first = rng.usize(..sorted.len());
        let found = &sorted[first..sorted.len().min(first + ENTRIES_PER_SEEK)];
        lookups.push(entries.get(found[0]).0, Some(digest(entries, found)));
    }
    lookups
}

/// Each answer is the value as the modifications before it left it.
fn modifications(entries: &Entries, count: usize, rng: &mut Rng) -> Lookups {
    let mut lookups = Lookups::default();
    let mut modified = HashMap::new();
    for _ in 0..count {
        let (key, loaded) = entries.get(Popularity::Skewed.pick(rng, entries.len()));
        let value = modified.entry(key).or_insert_with(|| loaded.to_vec());
        lookups.push(key, Some(Digest::of(value)));
        modify(value);
    }
    lookups
}
