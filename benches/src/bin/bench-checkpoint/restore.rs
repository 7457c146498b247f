//! The speed of a restore, against that of copying the same files.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::thread;
use std::time::Instant;

use anyhow::{Context, Result};
use ebbdb::Db;
use ebbdb::checkpoint::Restore;
use ebbdb_bench::disk::{dir_bytes, scratch_dir};
use ebbdb_bench::engine::Engine;
use ebbdb_bench::table::{Table, figure};
use ebbdb_bench::{MIB, median};

use crate::job::{EbbJob, Job};
use crate::workload::{WARM_UP_CHECKPOINTS, Workload};

/// Enough that the checkpoint has many small files beside its large ones, as a running job's does.
const STEADY_CHECKPOINTS: usize = 50;
const REPEATS: usize = 5;

const LEGEND: &str = "\
From a store on the same disk, in the kernel's cache. A copy is `std::fs::copy` of each of the checkpoint's objects, an
`fsync` of each, and one of the directory, so it is as durable as a restore. It checks nothing, and on a file system
that shares blocks it moves no data. Medians of five, taken in turn.
";

type Way<'a> = (&'static str, &'a dyn Fn(&Path) -> Result<()>);

pub fn compare(workload: &Workload, parent: &Path) -> Result<String> {
    eprintln!("restore");
    let (dir, settings) = (scratch_dir(parent)?, workload.settings());
    let (mut job, mut player) = (EbbJob::create(dir.path(), &settings)?, workload.player());
    for _ in 0..WARM_UP_CHECKPOINTS + STEADY_CHECKPOINTS {
        player.step(job.engine())?;
        job.checkpoint()?;
    }
    job.engine().settle()?;
    job.check_restore(scratch_dir(parent)?.path(), &settings, &player)?;

    let manifest = job.store.latest()?.context("the store is empty")?;
    let names: BTreeSet<_> = manifest.files.iter().filter_map(|file| Some(&file.location.as_ref()?.object)).collect();
    let objects: Vec<_> = names.into_iter().map(|name| job.store.place().join("objects").join(name)).collect();
    let ways: [Way<'_>; 4] = [
        ("restore", &|to| Ok(Db::builder().restore(to, &Restore::latest(&job.store), |_| {}).map(drop)?)),
        ("copy, 1 thread", &|to| copy(&objects, to, 1)),
        ("copy, 2 threads", &|to| copy(&objects, to, 2)),
        ("copy, 8 threads", &|to| copy(&objects, to, 8)),
    ];
    let mut samples = ways.map(|_| Vec::new());
    for _ in 0..REPEATS {
        for ((_, way), samples) in ways.iter().zip(&mut samples) {
            samples.push(mib_per_second(*way, parent)?);
        }
    }

    let speeds = samples.map(median);
    let mut table = Table::new(["Way", "MiB a second", "Restore's / this"]);
    for ((name, _), speed) in ways.iter().zip(speeds) {
        table.push(*name, [speed, speeds[0].zip(speed).map(|(restore, this)| restore / this)].map(figure));
    }
    let (mib, files) = (manifest.figures().full_bytes as usize / MIB, manifest.files.len());
    Ok(format!("## A restore of {mib} MiB in {files} files\n\n{LEGEND}\n{table}"))
}

fn mib_per_second(fill: &dyn Fn(&Path) -> Result<()>, parent: &Path) -> Result<f64> {
    let target = scratch_dir(parent)?;
    // The removal of the last target must not be committed in this one's time.
    File::open(parent)?.sync_all()?;
    let started = Instant::now();
    fill(target.path())?;
    let seconds = started.elapsed().as_secs_f64();
    Ok(dir_bytes(target.path()) as f64 / MIB as f64 / seconds)
}

fn copy(files: &[PathBuf], to: &Path, threads: usize) -> Result<()> {
    let queue = Mutex::new(files.iter().enumerate());
    let take = || queue.lock().expect("no copier panics").next();
    let serve = || -> Result<()> {
        while let Some((number, file)) = take() {
            let target = to.join(number.to_string());
            fs::copy(file, &target)?;
            File::open(target)?.sync_all()?;
        }
        Ok(())
    };
    thread::scope(|scope| {
        let copiers: Vec<_> = (0..threads).map(|_| scope.spawn(serve)).collect();
        copiers.into_iter().try_for_each(|copier| copier.join().expect("no copier panics"))
    })?;
    Ok(File::open(to)?.sync_all()?)
}
