//! How many bytes checkpoints upload, and how many a restore would fetch.

use std::path::Path;

use anyhow::{Context, Result};
use ebbdb_bench::MIB;
use ebbdb_bench::disk::scratch_dir;
use ebbdb_bench::engine::{Engine, Settings};
use ebbdb_bench::table::{Table, figure};

use crate::job::{EbbJob, Job, Upload};
use crate::workload::{WARM_UP_CHECKPOINTS, Workload};

const RESTORES_CHECKED: usize = 2;

const LEGEND: &str = "\
After a warm-up that fills the database. Changed and live are what those entries take in a fully compacted ebbdb, for
every engine. ebbdb's bytes include its manifests; RocksDB's are its new table files alone, with its levels scaled to
the flushes. The middle and the last checkpoint are restored and checked.
";

pub fn compare(workload: &Workload, parent: &Path) -> Result<String> {
    eprintln!("{}: ebbdb", workload.title);
    let dir = scratch_dir(parent)?;
    let (job, ours) = play::<EbbJob>(workload, &workload.settings(), dir.path())?;
    job.engine.compact()?;
    let live_bytes = job.engine.disk_bytes()? as f64;
    drop((job, dir));

    let uploaded = |uploads: &[Upload]| uploads.iter().map(|upload| upload.new_bytes as f64).sum::<f64>();
    let changed = (workload.checkpoints * workload.writes_per_checkpoint) as f64 * live_bytes / workload.keys as f64;
    let mut table = Table::new([
        "Engine",
        "Uploaded, MiB",
        "Uploaded / changed",
        "ebbdb's / this",
        "Largest upload / live",
        "Largest restore / live",
    ]);
    let peers = play_peers(workload, parent)?;
    for (name, uploads) in [("ebbdb", &ours)].into_iter().chain(peers.iter().map(|(name, uploads)| (*name, uploads))) {
        let largest = |size: fn(&Upload) -> u64| uploads.iter().map(size).max().unwrap_or(0) as f64 / live_bytes;
        let total = uploaded(uploads);
        let figures = [
            total / MIB as f64,
            total / changed,
            uploaded(&ours) / total,
            largest(|upload| upload.new_bytes),
            largest(|upload| upload.full_bytes),
        ];
        table.push(name, figures.map(Some).map(figure));
    }
    Ok(format!("## {}\n\n{} checkpoints. {LEGEND}\n{table}", workload.title, workload.checkpoints))
}

#[cfg(feature = "peers")]
fn play_peers(workload: &Workload, parent: &Path) -> Result<Vec<(&'static str, Vec<Upload>)>> {
    use ebbdb_bench::engine::Style;
    let play_style = |(name, style)| {
        eprintln!("{}: {name}", workload.title);
        let (dir, settings) = (scratch_dir(parent)?, Settings { style: Some(style), ..workload.settings() });
        Ok((name, play::<crate::job::RocksJob>(workload, &settings, dir.path())?.1))
    };
    [("RocksDB, leveled", Style::Leveled), ("RocksDB, universal", Style::Universal)]
        .into_iter()
        .map(play_style)
        .collect()
}

#[cfg(not(feature = "peers"))]
fn play_peers(_: &Workload, _: &Path) -> Result<Vec<(&'static str, Vec<Upload>)>> {
    Ok(Vec::new())
}

/// Compaction ends before each checkpoint, so that the bytes do not depend on the machine's speed.
fn play<J: Job>(workload: &Workload, settings: &Settings, dir: &Path) -> Result<(J, Vec<Upload>)> {
    let (mut job, mut player) = (J::create(dir, settings)?, workload.player());
    let mut uploads = Vec::new();
    for step in 0..WARM_UP_CHECKPOINTS + workload.checkpoints {
        player.step(job.engine())?;
        job.engine().settle()?;
        let upload = job.checkpoint()?;
        if step < WARM_UP_CHECKPOINTS {
            continue;
        }
        uploads.push(upload);
        if uploads.len().is_multiple_of(workload.checkpoints / RESTORES_CHECKED) {
            let checked = job.check_restore(scratch_dir(dir)?.path(), settings, &player);
            checked.with_context(|| format!("restoring checkpoint {}", uploads.len()))?;
        }
    }
    Ok((job, uploads))
}
