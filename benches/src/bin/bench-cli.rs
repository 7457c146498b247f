//! Times the `ebb` command beside RocksDB's `ldb` and `sst_dump`, and checks what each dumps.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use clap::Parser;
use ebbdb_bench::data::{Dataset, Shape};
use ebbdb_bench::disk::scratch_dir;
use ebbdb_bench::table::{Table, figure};
use ebbdb_bench::{DATA_DIR, median};

const ROWS: [&str; 4] = ["load, in key order", "load, in random order", "dump", "verify"];
const LDB_LOAD: &str = "--hex --compression_type=lz4 --bloom_bits=10 load --create_if_missing --disable_wal";

/// Needs `ldb` and `sst_dump`, which Debian has in rocksdb-tools.
#[derive(Parser)]
struct Args {
    /// The command to time
    #[arg(long, default_value = "ebb")]
    ebb: PathBuf,
    #[arg(long, default_value = "random")]
    shape: Shape,
    #[arg(long, default_value = "2000000")]
    entries: NonZeroUsize,
    /// Runs of each row, of which the median counts
    #[arg(long, default_value = "3")]
    repeats: NonZeroUsize,
}

/// The same lines in two orders.
struct Inputs {
    sorted: PathBuf,
    shuffled: PathBuf,
}

fn main() -> Result<()> {
    let args = Args::parse();
    let scratch = scratch_dir(Path::new(DATA_DIR))?;
    let inputs = Inputs { sorted: scratch.path().join("sorted"), shuffled: scratch.path().join("shuffled") };
    let dataset = Dataset::generate(args.shape, args.entries.get());
    let mut entries: Vec<_> = dataset.entries.iter().collect();
    write_lines(&inputs.shuffled, &entries)?;
    entries.sort_unstable();
    write_lines(&inputs.sorted, &entries)?;

    let runs = (0..args.repeats.get()).map(|_| Ok([time_ebb(&args.ebb, &inputs)?, time_ldb(&inputs)?]));
    let runs: Vec<_> = runs.collect::<Result<_>>()?;
    let mut table = Table::new(["Seconds", "ebb", "ldb", "ldb / ebb"]);
    for (row, title) in ROWS.into_iter().enumerate() {
        let [ebb, ldb] = [0, 1].map(|tool| median(runs.iter().map(|run| run[tool][row])));
        table.push(title, [ebb, ldb, ldb.zip(ebb).map(|(ldb, ebb)| ldb / ebb)].map(figure));
    }
    print!("{table}");
    Ok(())
}

fn write_lines(path: &Path, entries: &[(&[u8], &[u8])]) -> Result<()> {
    let mut file = BufWriter::new(File::create(path)?);
    for (key, value) in entries {
        writeln!(file, "0x{} ==> 0x{}", const_hex::encode_upper(key), const_hex::encode_upper(value))?;
    }
    Ok(file.into_inner()?.sync_all()?)
}

fn time_ebb(ebb: &Path, inputs: &Inputs) -> Result<[f64; ROWS.len()]> {
    let dir = scratch_dir(Path::new(DATA_DIR))?;
    let run = |line: &str, input| seconds(ebb, line, dir.path(), input);
    let loads = [
        run("load sorted - --format ldb", Some(&*inputs.sorted))?,
        run("load db - --format ldb", Some(&inputs.shuffled))?,
    ];
    let dump = run("dump db --format ldb", None)?;
    check_dump(dir.path(), inputs)?;
    Ok([loads[0], loads[1], dump, run("verify db", None)?])
}

fn time_ldb(inputs: &Inputs) -> Result<[f64; ROWS.len()]> {
    let dir = scratch_dir(Path::new(DATA_DIR))?;
    let run = |line: &str, input| seconds(Path::new("ldb"), line, dir.path(), input);
    let load = |db: &str, input| run(&format!("--db={db} {LDB_LOAD}"), Some(input));
    let loads = [load("sorted", &*inputs.sorted)?, load("db", &inputs.shuffled)?];
    let dump = run("--db=db --hex dump", None)?;
    check_dump(dir.path(), inputs)?;
    let verify = seconds(Path::new("sst_dump"), "--file=db --command=check --verify_checksum", dir.path(), None)?;
    Ok([loads[0], loads[1], dump, verify])
}

/// Runs a program in `dir`, with its output going to a file there.
fn seconds(program: &Path, arguments: &str, dir: &Path, input: Option<&Path>) -> Result<f64> {
    let mut command = Command::new(program);
    command.args(arguments.split(' ')).current_dir(dir).stdout(File::create(dir.join("output"))?);
    command.stdin(input.map(File::open).transpose()?.map_or(Stdio::null(), Stdio::from)).stderr(Stdio::piped());
    let started = Instant::now();
    let outcome = command.output().with_context(|| format!("running {}", program.display()))?;
    ensure!(outcome.status.success(), "{command:?} failed: {}", String::from_utf8_lossy(&outcome.stderr));
    Ok(started.elapsed().as_secs_f64())
}

fn check_dump(dir: &Path, inputs: &Inputs) -> Result<()> {
    let dump = std::fs::read(dir.join("output"))?;
    let rest = dump.strip_prefix(&std::fs::read(&inputs.sorted)?[..]);
    ensure!(
        rest.is_some_and(|rest| rest.is_empty() || rest.starts_with(b"Keys in range")),
        "the dump differs from what was loaded"
    );
    Ok(())
}
