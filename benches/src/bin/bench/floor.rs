//! What the kernel and the device take for a row's bytes, with no engine: one bare file.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::os::unix::fs::FileExt;
use std::path::Path;

use anyhow::Result;
use ebbdb_bench::MIB;
use ebbdb_bench::disk::{evict, scratch_dir};
use fastrand::Rng;
use rustix::fs::{Advice, fadvise};

use crate::row::Row;
use crate::sample::{Kind, Sample};
use crate::task::{Load, Task};
use crate::trial::Trial;

const PAGE_BYTES: usize = 4096;

pub fn run(trial: &Trial<'_>, parent: &Path) -> Result<Vec<(Row, Sample)>> {
    let dir = scratch_dir(parent)?;
    let (path, mut samples) = (dir.path().join("entries"), Vec::new());
    for (row, task) in &trial.tasks {
        let sample = match (row, task) {
            (Some(Row::Synced | Row::SyncedThreads8), Task::Load(load)) => sync_each(&path, load)?,
            (None | Some(Row::PutLogged | Row::PutUnlogged), Task::Load(load)) => sync_once(&path, load)?,
            (Some(Row::GetCold), Task::Cold { script, .. }) => {
                evict(dir.path())?;
                read_pages(&path, script.operations())?
            }
            _ => continue,
        };
        samples.extend(row.map(|row| (row, sample)));
    }
    Ok(samples)
}

/// Writes the entries as they are, in large pieces.
fn sync_once(path: &Path, load: &Load<'_>) -> Result<Sample> {
    let mut file = BufWriter::with_capacity(2 * MIB, File::create(path)?);
    Sample::of(Kind::Reads, load.count, || {
        load.entries
            .iter()
            .take(load.count)
            .try_for_each(|(key, value)| file.write_all(key).and(file.write_all(value)))?;
        Ok(file.into_inner()?.sync_data()?)
    })
}

/// Syncs once for an entry of each thread, in a file that already has its length.
fn sync_each(path: &Path, load: &Load<'_>) -> Result<Sample> {
    let entries: Vec<_> = load.entries.iter().take(load.count).map(|(key, value)| [key, value].concat()).collect();
    let mut file = File::create(path)?;
    file.set_len(entries.iter().map(|entry| entry.len() as u64).sum())?;
    Sample::of(Kind::Reads, load.count, || {
        Ok(entries.chunks(load.threads).try_for_each(|group| file.write_all(&group.concat()).and(file.sync_data()))?)
    })
}

fn read_pages(path: &Path, count: usize) -> Result<Sample> {
    let (file, mut rng, mut page) = (File::open(path)?, Rng::with_seed(5), [0; PAGE_BYTES]);
    fadvise(&file, 0, None, Advice::Random)?;
    let pages = file.metadata()?.len().div_ceil(PAGE_BYTES as u64);
    Sample::of(Kind::ColdReads, count, || {
        Ok((0..count).try_for_each(|_| file.read_at(&mut page, rng.u64(..pages) * PAGE_BYTES as u64).map(drop))?)
    })
}
