//! How long writes take when they arrive at a fixed pace.

use std::hint;
use std::num::NonZeroU32;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::Result;
use clap::ValueEnum;
use ebbdb_bench::data::{Dataset, Shape};
use ebbdb_bench::disk::scratch_dir;
use ebbdb_bench::engine::{self, Engine, Settings};
use ebbdb_bench::flag_name;
use ebbdb_bench::latency::Latencies;
use ebbdb_bench::table::{Table, figure, with_commas};

use crate::Contender;

const LEGEND: &str = "\
Logged writes from one thread, which spins until each is due. A write's latency runs from when it was due, so a stall
counts against every write that it delays. RocksDB's top rate is for the same writes, until its compactions have ended.
";

pub fn compare(writes: usize, writes_per_second: Option<NonZeroU32>, parent: &Path) -> Result<String> {
    let dataset = Dataset::generate(Shape::Random, writes);
    let settings = Settings { logged: true, ..Settings::default() };
    let (rate, source) = match writes_per_second {
        Some(rate) => (rate.get().into(), ""),
        None => default_rate(&dataset, &settings, parent)?,
    };
    let mut table = Table::new(["Engine", "p50, µs", "p99, µs", "p99.9, µs", "Longest, µs", "ebbdb's p99.9 / this"]);
    let mut ours = None;
    for contender in Contender::value_variants() {
        eprintln!("latency: {}", flag_name(contender));
        let pace = match contender {
            Contender::Ebbdb => pace::<engine::Ebb>,
            #[cfg(feature = "peers")]
            Contender::Rocksdb => pace::<engine::Rocks>,
        };
        let latencies = pace(&dataset, &settings, rate, parent)?;
        let micros @ [_, _, tail, _] = [0.5, 0.99, 0.999, 1.0].map(|quantile| latencies.micros_at(quantile));
        let figures = micros.into_iter().chain([*ours.get_or_insert(tail) / tail]);
        table.push(flag_name(contender), figures.map(Some).map(figure));
    }
    Ok(format!("## {} writes at {} a second{source}\n\n{LEGEND}\n{table}", with_commas(writes), figure(Some(rate))))
}

#[cfg(feature = "peers")]
fn default_rate(dataset: &Dataset, settings: &Settings, parent: &Path) -> Result<(f64, &'static str)> {
    eprintln!("latency: RocksDB's top rate");
    let dir = scratch_dir(parent)?;
    let engine = engine::Rocks::create(dir.path(), settings)?;
    let started = Instant::now();
    dataset.load(&engine)?;
    Ok((dataset.entries.len() as f64 / started.elapsed().as_secs_f64() / 2.0, ", half of RocksDB's top rate"))
}

#[cfg(not(feature = "peers"))]
fn default_rate(_: &Dataset, _: &Settings, _: &Path) -> Result<(f64, &'static str)> {
    Ok((100_000.0, ""))
}

fn pace<E: Engine>(dataset: &Dataset, settings: &Settings, rate: f64, parent: &Path) -> Result<Latencies> {
    let dir = scratch_dir(parent)?;
    let engine = E::create(dir.path(), settings)?;
    let (mut latencies, started) = (Latencies::default(), Instant::now());
    for (write, (key, value)) in dataset.entries.iter().enumerate() {
        let due = started + Duration::from_secs_f64(write as f64 / rate);
        while Instant::now() < due {
            hint::spin_loop();
        }
        engine.put(key, value)?;
        latencies.record(due.elapsed());
    }
    engine.close()?;
    Ok(latencies)
}
