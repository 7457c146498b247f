//! The rate at which a busy engine writes under a limit, by the kernel's count.

use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::Result;
use clap::ValueEnum;
use ebbdb_bench::data::Shape;
use ebbdb_bench::disk::scratch_dir;
use ebbdb_bench::engine::{self, Engine, Settings};
use ebbdb_bench::table::Table;
use ebbdb_bench::usage::written_bytes;
use ebbdb_bench::{MIB, flag_name};

use crate::Contender;

const WINDOW: Duration = Duration::from_secs(5);
const SAMPLE_INTERVAL: Duration = Duration::from_millis(20);
/// Time for the first memtable to fill, before which the engine is not busy.
const WARM_UP: Duration = Duration::from_secs(1);
const MEMORY_BYTES: usize = 64 * MIB;

const LEGEND: &str = "\
One thread writes flat out, with no log. The bytes are the process's `wchar`, read every 20 ms, and not the limiter's
own count. Each figure is a rate as a share of the limit; the first two are over every stretch of five seconds.
";

/// The bytes written by some moment.
type Sample = (Instant, u64);

pub fn compare(limit: u64, seconds: u64, parent: &Path) -> Result<String> {
    let settings = Settings { memory_bytes: MEMORY_BYTES, io_bytes_per_second: Some(limit), ..Settings::default() };
    let mut table = Table::new(["Engine", "Lowest", "Highest", "Overall"]);
    for contender in Contender::value_variants() {
        eprintln!("rate: {}", flag_name(contender));
        let watch = match contender {
            Contender::Ebbdb => watch::<engine::Ebb>,
            #[cfg(feature = "peers")]
            Contender::Rocksdb => watch::<engine::Rocks>,
        };
        let samples = watch(&settings, Duration::from_secs(seconds), parent)?;
        let share = |from: &Sample, to: &Sample| (to.1 - from.1) as f64 / (to.0 - from.0).as_secs_f64() / limit as f64;
        let window_from = |from: &Sample| samples.iter().find(|to| to.0 >= from.0 + WINDOW).map(|to| share(from, to));
        let windows = || samples.iter().filter_map(window_from);
        let overall = samples.first().zip(samples.last()).map(|(first, last)| share(first, last));
        let shares = [windows().reduce(f64::min), windows().reduce(f64::max), overall];
        table.push(flag_name(contender), shares.map(|share| share.map_or("-".into(), |share| format!("{share:.3}"))));
    }
    Ok(format!("## A limit of {} MiB a second, for {seconds} seconds\n\n{LEGEND}\n{table}", limit / MIB as u64))
}

fn watch<E: Engine>(settings: &Settings, time: Duration, parent: &Path) -> Result<Vec<Sample>> {
    let dir = scratch_dir(parent)?;
    let engine = E::create(dir.path(), settings)?;
    let is_over = AtomicBool::new(false);
    let samples = thread::scope(|scope| {
        let watcher = scope.spawn(|| {
            let samples = sample_for(time);
            is_over.store(true, Relaxed);
            samples
        });
        let mut ids = (0..).take_while(|_| !is_over.load(Relaxed));
        ids.try_for_each(|id| engine.put(&Shape::Random.key(id), &Shape::Random.value(id)))?;
        watcher.join().expect("the watcher does not panic")
    })?;
    engine.close()?;
    Ok(samples)
}

fn sample_for(time: Duration) -> Result<Vec<Sample>> {
    thread::sleep(WARM_UP);
    let (started, mut samples) = (Instant::now(), Vec::new());
    while started.elapsed() < time {
        samples.push((Instant::now(), written_bytes()?));
        thread::sleep(SAMPLE_INTERVAL);
    }
    Ok(samples)
}
