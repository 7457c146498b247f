//! Compares compaction styles on workloads that flush often, as a stream job's checkpoints do.

mod contender;
mod figures;
mod limits;
mod plot;
mod recorder;
mod replay;
mod script;
mod workload;

use std::fs;
use std::num::NonZeroUsize;
use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::Parser;
use ebbdb_bench::engine::Settings;
use ebbdb_bench::{DATA_DIR, MIB, chosen_or_all, flag_name};

use contender::Contender;
use limits::Limit;
use workload::Workload;

const LEGEND: &str = "\
Figures cover the steady state, after a warm-up. Throughput counts the time spent on flushes and compactions.
Live is what the live entries take in a fully compacted ebbdb, for every engine. Mean disk is taken after each flush;
the peak is also watched during compactions. Idle is a quarter of a TTL after the last entry expired, as a share of
the mean. RocksDB's FIFO style is capped by size, so it frees nothing while idle.
";

/// Compares compaction styles. RocksDB and fjall need the cargo feature `peers`. Lists are separated by commas.
#[derive(Parser)]
struct Args {
    /// [default: all, or none with --limits]
    #[arg(long, value_delimiter = ',')]
    workloads: Vec<Workload>,
    /// Measurements of ebbdb alone [default: all, or none with --workloads]
    #[arg(long, value_delimiter = ',')]
    limits: Vec<Limit>,
    /// [default: all]
    #[arg(long, value_delimiter = ',')]
    contenders: Vec<Contender>,
    /// Writes in a TTL, or keys where there is none
    #[arg(long, default_value_t = 300_000, value_parser = clap::value_parser!(u32).range(10_000..))]
    entries: u32,
    /// Runs of each workload, of which the median counts. Sizes barely vary; quote timings from three or more
    #[arg(long, default_value = "1")]
    repeats: NonZeroUsize,
    /// ebbdb's budget and each peer's cache in the workloads, scaled down like the data
    #[arg(long, default_value = "32")]
    memory_mib: NonZeroUsize,
    /// RocksDB maps its tables, instead of reading them with pread
    #[arg(long)]
    mapped_reads: bool,
    /// Where to write compaction.md and the plots
    #[arg(long, default_value = concat!(env!("CARGO_MANIFEST_DIR"), "/target/compaction"))]
    out: PathBuf,
    /// Where to put the databases while they are in use
    #[arg(long, default_value = DATA_DIR)]
    dir: PathBuf,
}

fn main() -> Result<()> {
    let mut args = Args::parse();
    if args.workloads.is_empty() && args.limits.is_empty() {
        (args.workloads, args.limits) = (chosen_or_all(&[]), chosen_or_all(&[]));
    }
    args.contenders = chosen_or_all(&args.contenders);
    fs::create_dir_all(&args.out).with_context(|| format!("creating {}", args.out.display()))?;

    let mut document = String::new();
    let mut publish = |section: String| {
        println!("{section}");
        document += &(section + "\n");
        fs::write(args.out.join("compaction.md"), &document)
    };
    publish(format!("# Compaction styles\n\n{LEGEND}"))?;
    for &workload in &args.workloads {
        publish(compare(&args, workload)?)?;
    }
    for limit in &args.limits {
        publish(limit.measure(&args.contenders, &args.dir)?)?;
    }
    Ok(())
}

/// Runs `workload` on each contender, draws its plot, and returns its section of the report.
fn compare(args: &Args, workload: Workload) -> Result<String> {
    let script = workload.script(args.entries as usize);
    let settings = Settings {
        memory_bytes: args.memory_mib.get() * MIB,
        mapped_reads: args.mapped_reads,
        ttl: script.ttl,
        flush_bytes: Some(script.flush_bytes()),
        // Even for the queue: it seeks past no tombstones, and the remedies would halve RocksDB's throughput.
        delete_heavy: false,
        ..Settings::default()
    };
    let entry_bytes = script.compacted_entry_bytes(&settings, &args.dir)?;
    let contenders = args.contenders.iter().filter(|contender| contender.enters(workload));
    let mut results: Vec<_> = contenders.map(|&contender| (contender, Vec::new())).collect();
    for _ in 0..args.repeats.get() {
        for (contender, outcomes) in &mut results {
            let name = format!("{}: {}", flag_name(&workload), flag_name(contender));
            eprintln!("{name}");
            outcomes.push(contender.replay(&script, &settings, &args.dir).context(name)?);
        }
    }

    let plot_name = format!("{}.svg", flag_name(&workload));
    plot::disk_over_time(&args.out.join(&plot_name), workload.title(), &script, entry_bytes, &results)?;
    let table = figures::table(&script, entry_bytes, &results);
    Ok(format!("## {}\n\n{table}\n![Disk over time]({plot_name})\n", workload.title()))
}
