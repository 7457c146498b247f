//! `ebb`: reads, loads, checks and maintains ebbdb databases.

#![allow(clippy::disallowed_methods, reason = "the command reads users' files, which are outside any database")]

mod arguments;
mod commands;
mod database;
mod format;
mod job;
mod output;
mod progress;
mod units;

use std::io;
use std::process::ExitCode;

use clap::Parser;
use ebbdb::ErrorKind;

use crate::commands::{Command, Lossy, NoSuchKey, Unhealthy};
use crate::output::{Output, note};

const EXIT_CODES: &str = "Exit codes: 0 success, 1 no such key, 2 an error, 3 a damaged database or store, 4 a repair with losses, \
                          5 findings of the doctor.";

/// Reads, loads, checks and maintains ebbdb databases.
#[derive(Parser)]
#[command(name = "ebb", version, after_help = EXIT_CODES)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

fn main() -> ExitCode {
    let mut out = Output::new(io::stdout());
    let ran = Cli::parse().command.run(&mut out);
    let flushed = out.flush();
    match ran.and(flushed) {
        Err(error) if !is_closed_pipe(&error) => {
            note(format_args!("{error:#}"));
            ExitCode::from(exit_code(&error))
        }
        _ => ExitCode::SUCCESS,
    }
}

/// The reader has had enough, as `head` does.
fn is_closed_pipe(error: &anyhow::Error) -> bool {
    error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe)
}

fn exit_code(error: &anyhow::Error) -> u8 {
    match error.downcast_ref::<ebbdb::Error>().map(ebbdb::Error::kind) {
        Some(ErrorKind::Corruption) => 3,
        None if error.is::<NoSuchKey>() => 1,
        None if error.is::<Lossy>() => 4,
        None if error.is::<Unhealthy>() => 5,
        _ => 2,
    }
}
