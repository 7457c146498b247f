//! The timed loops.

use std::fmt;
use std::path::Path;

use anyhow::{Result, ensure};
use ebbdb_bench::MIB;
use ebbdb_bench::data::{Dataset, Digest, Lookups};
use ebbdb_bench::disk::dir_bytes;
use ebbdb_bench::engine::{Cursor, Engine};
use ebbdb_bench::table::figure;
use ebbdb_bench::timers::{SeekFrom, Timers};
use ebbdb_bench::usage::{Usage, nanos_each};

pub const ENTRIES_PER_SEEK: usize = 10;

/// Work with its inputs and answers ready, the same for every engine.
pub enum Task<'a> {
    Load(&'a Dataset),
    MeasureDisk,
    Gets(Lookups),
    Seeks(Lookups),
    Scan { entries: usize, expected: Digest },
    ReadModifyWrite(Lookups),
    Timers(Timers, SeekFrom),
}

pub enum Sample {
    Timed { usage: Usage, operations: usize, writes: bool },
    Size { bytes: u64 },
}

impl Task<'_> {
    pub fn run(&self, engine: &impl Engine, dir: &Path) -> Result<Sample> {
        let (operations, usage) = match self {
            Self::MeasureDisk => return Ok(Sample::Size { bytes: dir_bytes(dir) }),
            Self::Load(dataset) => (dataset.entries.len(), Usage::of(|| dataset.load(engine))?),
            Self::Gets(lookups) => (lookups.len(), Usage::of(|| lookups.check_gets(engine))?),
            Self::Seeks(lookups) => (lookups.len(), Usage::of(|| seek(engine, lookups))?),
            Self::Scan { entries, expected } => (*entries, Usage::of(|| scan(engine, *expected))?),
            Self::ReadModifyWrite(lookups) => (lookups.len(), Usage::of(|| read_modify_write(engine, lookups))?),
            Self::Timers(timers, from) => {
                timers.load(engine)?;
                // No flush is forced here: its fixed cost would swamp so short a row.
                let play = || timers.play(engine, 0..timers.rounds(), *from).and_then(|()| engine.settle());
                (timers.rounds(), Usage::of(play)?)
            }
        };
        let writes = matches!(self, Self::Load(_) | Self::ReadModifyWrite(_) | Self::Timers(..));
        Ok(Sample::Timed { usage, operations, writes })
    }
}

/// The change that read-modify-write makes to a value.
pub fn modify(value: &mut [u8]) {
    if let Some(counter) = value.last_mut() {
        *counter = counter.wrapping_add(1);
    }
}

fn digest_range(cursor: &mut impl Cursor, start: &[u8], limit: usize) -> Result<Digest> {
    let mut digest = Digest::default();
    cursor.read(start, limit, |key, value| digest.add(key, value))?;
    Ok(digest)
}

fn seek(engine: &impl Engine, lookups: &Lookups) -> Result<()> {
    let mut cursor = engine.cursor();
    lookups.check(|key| digest_range(&mut cursor, key, ENTRIES_PER_SEEK).map(Some))
}

fn scan(engine: &impl Engine, expected: Digest) -> Result<()> {
    ensure!(digest_range(&mut engine.cursor(), &[], usize::MAX)? == expected, "the scan differs from the data");
    Ok(())
}

fn read_modify_write(engine: &impl Engine, lookups: &Lookups) -> Result<()> {
    let mut value = Vec::new();
    lookups.check(|key| {
        let answer = engine.get(key, |stored| {
            stored.clone_into(&mut value);
            Digest::of(stored)
        })?;
        modify(&mut value);
        engine.put(key, &value)?;
        Ok(answer)
    })?;
    engine.flush_and_settle()
}

impl Sample {
    /// Nanoseconds an operation, or MiB.
    pub fn cost(&self) -> f64 {
        match *self {
            Self::Timed { usage, operations, .. } => nanos_each(usage.wall, operations),
            Self::Size { bytes } => bytes as f64 / MIB as f64,
        }
    }

    /// For a row that writes: nanoseconds of CPU an operation, and MiB written.
    pub fn write_costs(&self) -> Option<(f64, f64)> {
        let Self::Timed { usage, operations, writes: true } = *self else { return None };
        Some((nanos_each(usage.cpu, operations), usage.written_bytes as f64 / MIB as f64))
    }
}

impl fmt::Display for Sample {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{:>10}", figure(Some(self.cost())))?;
        let Self::Timed { usage, .. } = self else { return Ok(()) };
        write!(out, " ns   span {:.3},{:.3}", usage.started.as_secs_f64(), (usage.started + usage.wall).as_secs_f64())
    }
}
