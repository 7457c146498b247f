//! Bounds that ebbdb promises in every style, measured on its default memory budget.

use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::Result;
use ebbdb_bench::data::{Dataset, Shape};
use ebbdb_bench::disk::{dir_bytes, scratch_dir, with_peak_bytes};
use ebbdb_bench::engine::{Ebb, Engine, Settings};
use ebbdb_bench::table::{Table, figure};
use ebbdb_bench::timers::{SeekFrom, Timers};
use ebbdb_bench::usage::nanos_each;
use ebbdb_bench::{MIB, flag_name, median};

use crate::contender::Contender;

/// Enough for many tables, since a compaction in steps still needs room for one step.
const COMPACTED_ENTRIES: usize = 5_000_000;
const DISK_WATCH_INTERVAL: Duration = Duration::from_millis(1);

/// One round is too short to time, so a round's cost is the mean of the window that starts with it.
const WINDOW_ROUNDS: usize = 1_000;
const TIMER_ROUNDS: usize = 1_000_000 + WINDOW_ROUNDS;
/// Rounds that grow dearer could take hours to reach a million.
const TIMER_PATIENCE: Duration = Duration::from_secs(30);

type Cells = Vec<Option<f64>>;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Limit {
    /// The peak disk of a full compaction
    FullCompaction,
    /// The millionth round of a timer queue that seeks from the start, against the thousandth
    TimerAgeing,
}

impl Limit {
    /// Returns a section of the report.
    pub fn measure(self, contenders: &[Contender], parent: &Path) -> Result<String> {
        let tabulate = |title: &str, headings: &[&str], measure: &dyn Fn(&Ebb, &Path) -> Result<Cells>| {
            let mut table = Table::new(["Contender"].iter().chain(headings).copied());
            for contender in contenders.iter().filter(|contender| contender.is_ebbdb()) {
                eprintln!("{}: {}", flag_name(&self), flag_name(contender));
                let dir = scratch_dir(parent)?;
                let engine = Ebb::create(dir.path(), &contender.settings(&Settings::default()))?;
                table.push(flag_name(contender), measure(&engine, dir.path())?.into_iter().map(figure));
                engine.close()?;
            }
            Ok(format!("## {title}\n\n{table}"))
        };
        match self {
            Self::FullCompaction => {
                let dataset = Dataset::generate(Shape::Random, COMPACTED_ENTRIES);
                let headings = ["Before, MiB", "Peak, MiB", "After, MiB", "Peak / before"];
                tabulate("A full compaction", &headings, &|engine, dir| full_compaction(engine, dir, &dataset))
            }
            Self::TimerAgeing => {
                let timers = Timers::plan(TIMER_ROUNDS);
                let headings =
                    ["Thousandth, ns", "Millionth, ns", "Median, ns", "Slowest, ns", "Millionth / thousandth"];
                tabulate("Rounds of a timer queue, from the start", &headings, &|engine, _| {
                    timer_ageing(engine, &timers)
                })
            }
        }
    }
}

fn full_compaction(engine: &Ebb, dir: &Path, dataset: &Dataset) -> Result<Cells> {
    dataset.load(engine)?;
    let before = dir_bytes(dir);
    let ((), peak) = with_peak_bytes(dir, DISK_WATCH_INTERVAL, || engine.compact())?;
    let sizes = [before, peak, dir_bytes(dir)].map(|bytes| bytes as f64 / MIB as f64);
    Ok(sizes.into_iter().chain([peak as f64 / before as f64]).map(Some).collect())
}

fn timer_ageing(engine: &Ebb, timers: &Timers) -> Result<Cells> {
    timers.load(engine)?;
    let deadline = Instant::now() + TIMER_PATIENCE;
    let mut windows = Vec::new();
    for first in (0..TIMER_ROUNDS).step_by(WINDOW_ROUNDS) {
        let started = Instant::now();
        if started > deadline {
            eprintln!("  gave up after {first} rounds");
            break;
        }
        timers.play(engine, first..first + WINDOW_ROUNDS, SeekFrom::Start)?;
        windows.push(nanos_each(started.elapsed(), WINDOW_ROUNDS));
    }
    let [thousandth, millionth] = [1_000, 1_000_000].map(|round| windows.get(round / WINDOW_ROUNDS).copied());
    let slowest = windows.iter().copied().reduce(f64::max);
    let growth = millionth.zip(thousandth).map(|(late, early)| late / early);
    Ok(vec![thousandth, millionth, median(windows), slowest, growth])
}
