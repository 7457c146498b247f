//! Times ebbdb beside RocksDB and fjall, checks every answer, and prints the ratios as Markdown.

mod contender;
mod floor;
mod plan;
mod plot;
mod report;
mod row;
mod sample;
mod script;
mod task;
mod trial;

use std::num::NonZeroUsize;
use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::Parser;
use ebbdb_bench::data::{Dataset, Shape};
use ebbdb_bench::engine::Settings;
use ebbdb_bench::table::with_commas;
use ebbdb_bench::{DATA_DIR, MIB, chosen_or_all, flag_name};

use contender::Contender;
use report::Report;
use row::Row;
use trial::Trial;

const PROFILING: &str = "\
To profile one row, take the span that its progress line prints:
  perf record -k mono bench --engines ebbdb --shapes random --rows get-uniform --repeats 1
  perf report --time START,END";

/// Times ebbdb beside its peers, which need the cargo feature `peers`. Lists are separated by commas.
#[derive(Parser)]
#[command(after_help = PROFILING)]
struct Args {
    /// [default: all]
    #[arg(long, value_delimiter = ',')]
    engines: Vec<Contender>,
    /// [default: random and stream-state, or none with --file]
    #[arg(long, value_delimiter = ',')]
    shapes: Vec<Shape>,
    /// Real data, such as Debian's package index, in lines of {"key": …, "value": …}
    #[arg(long)]
    file: Option<PathBuf>,
    /// [default: all]
    #[arg(long, value_delimiter = ',')]
    rows: Vec<Row>,
    /// Entries of each shape, as far as it allows
    #[arg(long, default_value = "5000000")]
    entries: NonZeroUsize,
    /// Operations in most rows; seeks take a tenth, timers and transactions a quarter, and overwrites, deletes and merges a few times as many
    #[arg(long, default_value = "1000000")]
    operations: NonZeroUsize,
    /// Runs of each row, of which the median counts
    #[arg(long, default_value = "3")]
    repeats: NonZeroUsize,
    /// ebbdb's budget and each peer's cache; a memtable is a quarter of it
    #[arg(long, default_value = "256")]
    memory_mib: NonZeroUsize,
    /// Have ebbdb and the drop-in read tables with pread, and write their logs with no mapping
    #[arg(long)]
    pread: bool,
    /// Where to put the databases while they are in use
    #[arg(long, default_value = DATA_DIR)]
    dir: PathBuf,
    /// Draw the ratios of each shape into this directory
    #[arg(long)]
    plots: Option<PathBuf>,
}

fn main() -> Result<()> {
    let mut args = Args::parse();
    if args.shapes.is_empty() && args.file.is_none() {
        args.shapes = vec![Shape::Random, Shape::StreamState];
    }
    let (entries, operations) = (args.entries.get(), args.operations.get());
    let rows = chosen_or_all(&args.rows);
    let settings = Settings { memory_bytes: args.memory_mib.get() * MIB, unmapped: args.pread, ..Settings::default() };

    let compare_on = |name: String, dataset: Dataset| {
        let title = format!("{name}, {} entries", with_commas(dataset.entries.len()));
        let report = compare(&args, &title, plan::on_dataset(&rows, &dataset, operations, &settings))?;
        let path = args.plots.as_ref().map(|dir| dir.join(format!("{name}.svg")));
        path.map_or(Ok(()), |path| plot::ratios(&path, &title, &report.ratios()))
    };
    if rows.iter().any(|row| row.needs_dataset()) {
        if let Some(file) = &args.file {
            let name = file.file_name().unwrap_or_default().display().to_string();
            compare_on(name, Dataset::read_json_lines(file, entries)?)?;
        }
        for &shape in &args.shapes {
            compare_on(flag_name(&shape), Dataset::generate(shape, entries))?;
        }
    }
    compare(&args, "timer queue", plan::on_timers(&rows, operations, &settings)).map(drop)
}

fn compare(args: &Args, title: &str, trials: Vec<Trial<'_>>) -> Result<Report> {
    let mut report = Report::new(chosen_or_all(&args.engines));
    if trials.is_empty() {
        return Ok(report);
    }
    // The engines take turns within each repeat, so that a drift in the machine's speed falls on all of them.
    for repeat in 1..=args.repeats.get() {
        for trial in &trials {
            for contender in report.contenders().to_vec() {
                let name = flag_name(&contender);
                eprintln!("{title}: {name}, run {repeat} of {}", args.repeats);
                report.add(contender, contender.run(trial, &args.dir).context(name)?);
            }
        }
    }
    print!("## {title}\n\n{report}");
    Ok(report)
}
