//! Drives the real `ebb` binary.

#![allow(clippy::disallowed_methods, reason = "the binary works on real files")]

mod checkpoint;
mod dump;
mod entries;
mod jobs;
mod load;
mod migration;
mod monitoring;
mod repair;
#[cfg(unix)]
mod shell;
mod upkeep;

use std::io::Write;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::{fs, thread};

use ebbdb::{Db, DbBuilder};
use tempfile::TempDir;

const EBB: &str = env!("CARGO_BIN_EXE_ebb");

/// An empty working directory. Commands are given as one string, and split at its spaces.
struct Sandbox(TempDir);

impl Sandbox {
    fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn command(&self, arguments: &str) -> Command {
        let mut command = Command::new(EBB);
        command.args(arguments.split(' ')).current_dir(self.0.path()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    fn feed(&self, arguments: &str, input: impl AsRef<[u8]>) -> Outcome {
        let mut child = self.command(arguments).stdin(Stdio::piped()).spawn().unwrap();
        let (mut stdin, input) = (child.stdin.take().unwrap(), input.as_ref());
        thread::scope(|scope| {
            // The command may stop reading early.
            scope.spawn(move || _ = stdin.write_all(input));
            child.wait_with_output().unwrap().into()
        })
    }

    fn run(&self, arguments: &str) -> Outcome {
        self.feed(arguments, "")
    }

    #[track_caller]
    fn ok(&self, arguments: &str) -> String {
        self.run(arguments).ok()
    }

    /// Opens "db" through the library.
    fn open(&self, builder: DbBuilder) -> Db {
        builder.open_or_create(self.path("db")).unwrap()
    }

    /// The name and contents of each file of "db".
    fn files(&self) -> Vec<(PathBuf, Vec<u8>)> {
        let mut paths: Vec<_> = fs::read_dir(self.path("db")).unwrap().map(|file| file.unwrap().path()).collect();
        paths.sort();
        paths.into_iter().map(|path| (path.clone(), fs::read(path).unwrap())).collect()
    }
}

struct Outcome {
    code: Option<i32>,
    stdout: Vec<u8>,
    stderr: String,
}

impl From<std::process::Output> for Outcome {
    fn from(output: std::process::Output) -> Self {
        Self { code: output.status.code(), stdout: output.stdout, stderr: String::from_utf8(output.stderr).unwrap() }
    }
}

impl Outcome {
    /// Checks the exit code and part of standard error, and returns standard output.
    #[track_caller]
    fn expect(self, code: i32, message: &str) -> String {
        assert_eq!(self.code, Some(code), "{}", self.stderr);
        assert_has(&self.stderr, message);
        String::from_utf8(self.stdout).unwrap()
    }

    /// Checks that the command succeeded with nothing to remark.
    #[track_caller]
    fn ok(self) -> String {
        assert_eq!(self.stderr, "");
        self.expect(0, "")
    }
}

#[track_caller]
fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "{part:?} is not in:\n{text}");
}

/// JSON Lines as `dump` writes them, whose keys sort as the numbers do.
fn numbered_lines(numbers: impl Iterator<Item = u32>) -> String {
    numbers
        .map(|number| format!("{{\"key\":\"k{number:08}\",\"value\":\"{:x}\"}}\n", u64::from(number).pow(2)))
        .collect()
}
