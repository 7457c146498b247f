//! Runs the job in a child process, kills that, and carries on from its last checkpoint.

use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Instant;
use std::{env, fs};

use ebbdb::Db;
use ebbdb::checkpoint::{CheckpointStore, Restore};

use crate::Result;
use crate::job::{CLICKS_PER_CHECKPOINT, HEADINGS, Job, TTL, USERS, offset_of};

pub const WORKER_FLAG: &str = "--worker";
const CHECKPOINTS_BEFORE: usize = 10;
const CHECKPOINTS_AFTER: usize = 2;
const WORKER_DB: &str = "worker";
const STORE: &str = "checkpoints";

pub fn show() -> Result {
    let dir = tempfile::tempdir()?;
    println!("A job counts the clicks of {USERS} users, with a TTL of {} minutes of event time.", TTL.as_secs() / 60);
    println!("It takes a checkpoint every {CLICKS_PER_CHECKPOINT} clicks, and goes on while that is uploaded.\n");
    run_and_kill_worker(dir.path())?;
    fs::remove_dir_all(dir.path().join(WORKER_DB))?;

    let (store, path) = (CheckpointStore::open(dir.path().join(STORE))?, dir.path().join("successor"));
    let start = Instant::now();
    let restored = Db::builder().restore(&path, &Restore::latest(&store).take_over(), |_| {})?;
    let checkpoint = &restored.checkpoints[0];
    let mut job = Job::open(&path, &store, offset_of(checkpoint)?)?;
    let (megabytes, millis) = (restored.fetched_bytes as f64 / 1e6, start.elapsed().as_millis());
    println!("Its successor restored checkpoint {}, of {megabytes:.2} MB, in {millis} ms.", checkpoint.id);
    job.check()?;

    println!("\n{HEADINGS}");
    (0..CHECKPOINTS_AFTER).try_for_each(|_| job.run_to_checkpoint())?;
    job.report_upload()?;
    println!();
    job.check()?;
    job.close()
}

fn run_and_kill_worker(dir: &Path) -> Result {
    let mut worker = Command::new(env::current_exe()?).arg(WORKER_FLAG).arg(dir).stdout(Stdio::piped()).spawn()?;
    let mut lines = BufReader::new(worker.stdout.take().ok_or("the worker has no output")?).lines();
    println!("{HEADINGS}");
    let reported =
        lines.by_ref().map_while(|line| line.ok()).take(CHECKPOINTS_BEFORE).inspect(|line| println!("{line}")).count();
    worker.kill()?;
    let status = worker.wait()?;
    if reported < CHECKPOINTS_BEFORE {
        return Err(format!("the worker ended by itself, with {status}").into());
    }
    println!("\nThe job's process was killed in mid-work ({status}), and its database is deleted.");
    Ok(())
}

/// The child's part. If the parent goes away instead, the next report fails, and so ends it.
pub fn work_until_killed(dir: &Path) -> Result {
    let mut job = Job::open(&dir.join(WORKER_DB), &CheckpointStore::open(dir.join(STORE))?, 0)?;
    loop {
        job.run_to_checkpoint()?;
    }
}
