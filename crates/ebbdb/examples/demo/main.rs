//! Shows the engine's speed on a few million entries, and then a stream job that checkpoints, crashes and is restored.
//!
//! `make demo`, or `make demo ARGS=10000000` for another number of entries.

#![allow(clippy::disallowed_methods, reason = "the demo times itself by the real clock, and loses a real directory")]

mod crash;
mod job;
mod speed;

use std::error::Error;
use std::process::ExitCode;

type Result<T = ()> = std::result::Result<T, Box<dyn Error>>;

const DEFAULT_ENTRIES: u64 = 3_000_000;

fn main() -> ExitCode {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let outcome = match arguments.as_slice() {
        [] => show(DEFAULT_ENTRIES),
        [flag, dir] if flag == crash::WORKER_FLAG => crash::work_until_killed(dir.as_ref()),
        [text] if let Ok(entries @ 1..) = text.parse() => show(entries),
        _ => Err("give a number of entries above 0, or nothing".into()),
    };
    outcome.inspect_err(|error| eprintln!("demo: {error}")).map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}

fn show(entries: u64) -> Result {
    speed::show(entries)?;
    println!();
    crash::show()
}

fn scramble(number: u64) -> u64 {
    let product = u128::from(number ^ 0x2545_f491_4f6c_dd1d) * 0x9e37_79b9_7f4a_7c15;
    product as u64 ^ (product >> 64) as u64
}
