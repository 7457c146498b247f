//! Whether the memory budget and the I/O limit hold, and what writers feel of them.

mod backlog;
mod latency;
mod memory;
mod mixed;
mod rate;

use std::num::NonZeroU32;
use std::path::PathBuf;

use anyhow::Result;
use clap::{Parser, ValueEnum};
use ebbdb_bench::{DATA_DIR, MIB, chosen_or_all};

/// Measures budgets. RocksDB needs the cargo feature `peers`. Lists are separated by commas.
#[derive(Parser)]
struct Args {
    /// [default: all]
    #[arg(long, value_delimiter = ',')]
    parts: Vec<Part>,
    #[command(flatten)]
    mixed: mixed::Scale,
    /// The I/O limit in the parts rate and backlog, in MiB a second
    #[arg(long, default_value = "32")]
    limit_mib: NonZeroU32,
    /// How long the rate is watched
    #[arg(long, default_value_t = 10, value_parser = clap::value_parser!(u64).range(6..))]
    rate_seconds: u64,
    /// Writes in the part latency
    #[arg(long, default_value = "2000000")]
    writes: NonZeroU32,
    /// Their pace [default: half of RocksDB's top rate, or without RocksDB 100,000]
    #[arg(long)]
    writes_per_second: Option<NonZeroU32>,
    /// Where to put the databases while they are in use
    #[arg(long, default_value = DATA_DIR)]
    dir: PathBuf,
    /// Be the child process that runs the part memory on this engine
    #[arg(long, hide = true)]
    child: Option<Contender>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Part {
    Memory,
    Rate,
    Backlog,
    Latency,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Contender {
    Ebbdb,
    #[cfg(feature = "peers")]
    Rocksdb,
}

fn main() -> Result<()> {
    let args = Args::parse();
    if let Some(contender) = args.child {
        return memory::serve_as_child(contender, &args.mixed, &args.dir);
    }
    let limit = u64::from(args.limit_mib.get()) * MIB as u64;
    println!("# Budgets\n");
    for part in chosen_or_all(&args.parts) {
        let section = match part {
            Part::Memory => memory::compare(&args.mixed, &args.dir),
            Part::Rate => rate::compare(limit, args.rate_seconds, &args.dir),
            Part::Backlog => backlog::compare(limit, &args.dir),
            Part::Latency => latency::compare(args.writes.get() as usize, args.writes_per_second, &args.dir),
        };
        println!("{}", section?);
    }
    Ok(())
}
