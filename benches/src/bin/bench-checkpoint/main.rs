//! What a checkpoint costs: the pause, the bytes uploaded, and the restore.

mod barrier;
mod job;
mod restore;
mod uploads;
mod workload;

use std::num::NonZeroUsize;
use std::path::PathBuf;

use anyhow::Result;
use clap::{Parser, ValueEnum};
use ebbdb_bench::{DATA_DIR, MIB, chosen_or_all};

use workload::Workload;

/// Measures checkpoints. RocksDB needs the cargo feature `peers`. Lists are separated by commas.
#[derive(Parser)]
struct Args {
    /// [default: all]
    #[arg(long, value_delimiter = ',')]
    parts: Vec<Part>,
    /// Keys in the update workload and the restore. The expiry workload writes a quarter as many in a TTL
    #[arg(long, default_value_t = 2_000_000, value_parser = clap::value_parser!(u32).range(20_000..=500_000_000))]
    keys: u32,
    /// Barriers for each number of writers. RocksDB takes a tenth as many
    #[arg(long, default_value = "150")]
    barriers: NonZeroUsize,
    /// The memory budget under the barriers, which sets the size of full memtables
    #[arg(long, default_value = "64")]
    barrier_memory_mib: NonZeroUsize,
    /// Where to put the databases and stores while they are in use
    #[arg(long, default_value = DATA_DIR)]
    dir: PathBuf,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Part {
    Barrier,
    Updates,
    Expiry,
    Restore,
}

fn main() -> Result<()> {
    let args = Args::parse();
    let keys = args.keys as usize;
    println!("# Checkpoints\n");
    for part in chosen_or_all(&args.parts) {
        let section = match part {
            Part::Barrier => barrier::compare(args.barriers.get(), args.barrier_memory_mib.get() * MIB, &args.dir),
            Part::Updates => uploads::compare(&Workload::updates(keys), &args.dir),
            Part::Expiry => uploads::compare(&Workload::expiry(keys / 4), &args.dir),
            Part::Restore => restore::compare(&Workload::updates(keys), &args.dir),
        };
        println!("{}", section?);
    }
    Ok(())
}
