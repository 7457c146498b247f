//! What a compaction backlog costs a checkpoint, when both are under one limit.

use std::path::Path;
use std::time::Instant;

use anyhow::{Result, ensure};
use ebbdb::IoLimit;
use ebbdb::checkpoint::{CheckpointStore, Checkpointer, CheckpointerOptions};
use ebbdb_bench::data::Shape;
use ebbdb_bench::disk::scratch_dir;
use ebbdb_bench::engine::{Ebb, Engine, Settings};
use ebbdb_bench::table::{Table, figure};
use ebbdb_bench::usage::written_bytes;
use ebbdb_bench::{MIB, median};

const REPEATS: usize = 3;
/// They fit one memtable, so that each checkpoint has the same to flush and to upload.
const WRITES_PER_CHECKPOINT: u64 = 250_000;
const BACKLOG_FLUSHES: usize = 16;
const WRITES_PER_BACKLOG_FLUSH: u64 = 80_000;

const LEGEND: &str = "\
Each checkpoint flushes and uploads the same number of new entries, and is timed from its barrier until it is stored.
The backlog comes of flushing faster than the limit lets compaction follow. Written is all that the process wrote in
that time. Medians of three.
";

struct Job {
    checkpointer: Checkpointer,
    engine: Ebb,
    writes: u64,
}

/// Seconds, MiB uploaded and MiB written.
type Figures = [f64; 3];

pub fn compare(limit: u64, parent: &Path) -> Result<String> {
    eprintln!("backlog");
    let dir = scratch_dir(parent)?;
    let engine = Ebb::create(&dir.path().join("db"), &Settings::default())?;
    let (resources, store) = (engine.db().resources(), CheckpointStore::open(dir.path().join("store"))?);
    let checkpointer = engine.db().checkpointer(&store, CheckpointerOptions::default())?;
    let mut job = Job { checkpointer, engine, writes: 0 };

    let idle = medians(|| {
        resources.set_io_limit(IoLimit::None)?;
        job.engine.settle()?;
        resources.set_io_limit(IoLimit::BytesPerSecond(limit))?;
        job.timed_checkpoint()
    })?;
    for _ in 0..BACKLOG_FLUSHES {
        job.write(WRITES_PER_BACKLOG_FLUSH)?;
        job.engine.flush()?;
    }
    job.checkpointer.begin("")?.wait()?;
    let behind = medians(|| job.timed_checkpoint())?;

    let written = written_bytes()?;
    resources.set_io_limit(IoLimit::None)?;
    job.engine.settle()?;
    let left_mib = (written_bytes()? - written) / MIB as u64;
    ensure!(left_mib > 0, "compaction kept up, so there was no backlog to measure: lower --limit-mib");

    let mut table = Table::new(["Engine", "Seconds", "Uploaded, MiB", "Written, MiB", "Time / idle"]);
    for (name, figures) in [("idle", idle), ("with a backlog", behind)] {
        table.push(name, figures.into_iter().chain([figures[0] / idle[0]]).map(Some).map(figure));
    }
    Ok(format!(
        "## A checkpoint under a limit of {} MiB a second\n\n{LEGEND}\n{table}\n\
         After the last, compaction still had {left_mib} MiB to write.\n",
        limit / MIB as u64
    ))
}

fn medians(mut measure: impl FnMut() -> Result<Figures>) -> Result<Figures> {
    let samples: Vec<_> = (0..REPEATS).map(|_| measure()).collect::<Result<_>>()?;
    Ok(std::array::from_fn(|at| median(samples.iter().map(|figures| figures[at])).expect("there are repeats")))
}

impl Job {
    fn write(&mut self, writes: u64) -> Result<()> {
        self.writes += writes;
        (self.writes - writes..self.writes)
            .try_for_each(|id| self.engine.put(&Shape::Random.key(id), &Shape::Random.value(id)))
    }

    fn timed_checkpoint(&mut self) -> Result<Figures> {
        self.write(WRITES_PER_CHECKPOINT)?;
        let (written, started) = (written_bytes()?, Instant::now());
        let uploaded = self.checkpointer.begin("")?.wait()?.figures().new_bytes;
        let mib = |bytes: u64| bytes as f64 / MIB as f64;
        Ok([started.elapsed().as_secs_f64(), mib(uploaded), mib(written_bytes()? - written)])
    }
}
