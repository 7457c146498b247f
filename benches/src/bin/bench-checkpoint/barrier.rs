//! How long a checkpoint holds the thread that asks for it.

use std::ops::Range;
use std::path::Path;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::Result;
use ebbdb::checkpoint::{CheckpointStore, CheckpointerOptions};
use ebbdb_bench::data::Shape;
use ebbdb_bench::disk::scratch_dir;
use ebbdb_bench::engine::{EbbWorker, Layout, Worker};
use ebbdb_bench::latency::Latencies;
use ebbdb_bench::table::{Table, figure, with_commas};
use ebbdb_bench::{MIB, median};

const FAMILIES: usize = 16;
const OTHER_WRITERS: [usize; 3] = [0, 1, 2];
/// The state is this many memtables, so that compaction runs beside the barriers and the disk stays bounded.
const MEMTABLES_OF_KEYS: usize = 4;
const POLL_INTERVAL: Duration = Duration::from_micros(200);

const LEGEND: &str = "\
Each barrier comes after nine tenths of the writes at which ebbdb would flush by itself. Other writers are threads
that write flat out, right through it. ebbdb's pause is the call to `Checkpointer::begin`; RocksDB's is the call to
`create_checkpoint`, which flushes.
";

pub fn compare(barriers: usize, memory_bytes: usize, parent: &Path) -> Result<String> {
    let layout = Layout { databases: 1, families: FAMILIES, memory_bytes };
    let writes = writes_until_a_flush(layout, parent)? * 9 / 10;
    let mut table =
        Table::new(["Engine", "Other writers", "Barriers", "Memtables, MiB", "p50, µs", "p99, µs", "Longest, µs"]);
    for writers in OTHER_WRITERS {
        eprintln!("barrier: {writers} other writers");
        let series = Series { writes, writers, barriers };
        table.push("ebbdb", series.on_ebbdb(layout, parent)?);
        #[cfg(feature = "peers")]
        table.push("RocksDB", Series { barriers: barriers.div_ceil(10), ..series }.on_rocksdb(layout, parent)?);
    }
    Ok(format!("## The barrier, with {FAMILIES} families and {} writes\n\n{LEGEND}\n{table}", with_commas(writes)))
}

fn writes_until_a_flush(layout: Layout, parent: &Path) -> Result<usize> {
    const STRIDE: usize = 100;
    let dir = scratch_dir(parent)?;
    let worker = EbbWorker::create(dir.path(), layout)?;
    let mut writes = 0;
    while worker.families[0].stats()?.flushed_bytes == 0 {
        put_all(&worker, writes..writes + STRIDE, usize::MAX)?;
        worker.settle()?;
        writes += STRIDE;
    }
    Ok(writes)
}

fn put_all(worker: &impl Worker, writes: Range<usize>, keys: usize) -> Result<()> {
    writes.into_iter().try_for_each(|write| {
        let id = write % keys;
        worker.put(id % FAMILIES, &Shape::Random.key(id as u64), &Shape::Random.value(write as u64))
    })
}

#[derive(Clone, Copy)]
struct Series {
    /// Before each barrier.
    writes: usize,
    writers: usize,
    barriers: usize,
}

impl Series {
    fn on_ebbdb(self, layout: Layout, parent: &Path) -> Result<Vec<String>> {
        let (dir, store) = (scratch_dir(parent)?, scratch_dir(parent)?);
        let worker = EbbWorker::create(dir.path(), layout)?;
        let checkpointer =
            worker.databases[0].checkpointer(&CheckpointStore::open(store.path())?, CheckpointerOptions::default())?;
        self.run(&worker, || Ok(checkpointer.begin("offset=4711")?), |pending| Ok(pending.wait().map(drop)?))
    }

    #[cfg(feature = "peers")]
    fn on_rocksdb(self, layout: Layout, parent: &Path) -> Result<Vec<String>> {
        let dir = scratch_dir(parent)?;
        let worker = ebbdb_bench::engine::RocksWorker::create(dir.path(), layout)?;
        let (checkpoint, path) = (rocksdb::checkpoint::Checkpoint::new(&worker.databases[0])?, dir.path().join("copy"));
        self.run(&worker, || Ok(checkpoint.create_checkpoint(&path)?), |()| Ok(std::fs::remove_dir_all(&path)?))
    }

    /// Only `begin` is timed. Returns the cells of a row.
    fn run<T>(
        self,
        worker: &impl Worker,
        begin: impl Fn() -> Result<T>,
        finish: impl Fn(T) -> Result<()>,
    ) -> Result<Vec<String>> {
        let (mut pauses, mut memtable_mib) = (Latencies::default(), Vec::new());
        let written = AtomicUsize::new(0);
        for _ in 0..self.barriers {
            let begun = self.once_full(worker, &written, || {
                memtable_mib.push(worker.memtable_bytes()? as f64 / MIB as f64);
                let started = Instant::now();
                begin().inspect(|_| pauses.record(started.elapsed()))
            })?;
            finish(begun)?;
        }
        let figures = [median(memtable_mib)].into_iter().chain([0.5, 0.99, 1.0].map(|at| Some(pauses.micros_at(at))));
        Ok([self.writers, self.barriers].map(with_commas).into_iter().chain(figures.map(figure)).collect())
    }

    /// Fills the memtables, and calls `act` while the other writers go on.
    fn once_full<T>(self, worker: &impl Worker, written: &AtomicUsize, act: impl FnOnce() -> Result<T>) -> Result<T> {
        const STRIDE: usize = 64;
        let (full, is_over) = (written.load(Relaxed) + self.writes, AtomicBool::new(false));
        let write_some = || {
            let first = written.fetch_add(STRIDE, Relaxed);
            put_all(worker, first..first + STRIDE, MEMTABLES_OF_KEYS * self.writes)
        };
        let write_on = || -> Result<()> {
            while !is_over.load(Relaxed) {
                write_some().inspect_err(|_| is_over.store(true, Relaxed))?;
            }
            Ok(())
        };
        thread::scope(|scope| {
            let others: Vec<_> = (0..self.writers).map(|_| scope.spawn(write_on)).collect();
            while written.load(Relaxed) < full && !is_over.load(Relaxed) {
                if others.is_empty() { write_some()? } else { thread::sleep(POLL_INTERVAL) }
            }
            let outcome = act();
            is_over.store(true, Relaxed);
            others.into_iter().try_for_each(|other| other.join().expect("a writer does not panic"))?;
            outcome
        })
    }
}
