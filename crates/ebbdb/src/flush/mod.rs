//! Writes sealed memtables to tables, in the order in which they were sealed.

mod purge;
mod tables;

use std::collections::BTreeMap;
use std::sync::{Arc, Weak};

use ebbdb_base::{ErrorKind, FamilyId, Result, SeqNo};
use ebbdb_executor::{Next, catching_panics};
use ebbdb_manifest::{Change, Edit, RunId, TimeSource};
use ebbdb_memtable::Memtable;
use ebbdb_ratelimit::Priority;
use ebbdb_sst::TableDir;
use ebbdb_tree::Readers;
use parking_lot::Mutex;

use crate::compaction::Compactor;
use crate::context::Context;
use crate::family::FamilyState;
use crate::files::LiveFiles;
use crate::sealed::{Generation, SealedMemtable, SealedQueue};
use crate::snapshots::Snapshots;
use crate::versions::{Install, VersionSet};

pub(crate) struct Flusher {
    context: Arc<Context>,
    versions: Arc<VersionSet>,
    files: Arc<LiveFiles>,
    snapshots: Arc<Snapshots>,
    sealed: Arc<SealedQueue>,
    compactor: Arc<Compactor>,
    /// The database's directory, under the flushes' share of the I/O limit.
    dir: Arc<TableDir>,
    /// The unflushed deletes up to this number have been applied to the tables already.
    purged: Mutex<SeqNo>,
}

/// One family's part of some generations.
struct FamilyMemtables {
    family: Arc<FamilyState>,
    /// Newest first.
    memtables: Vec<Arc<Memtable>>,
}

impl FamilyMemtables {
    fn bytes(&self) -> u64 {
        self.memtables.iter().map(|memtable| memtable.bytes() as u64).sum()
    }
}

/// Sorts memtables, which come oldest first, by their families.
fn by_family<'a>(memtables: impl DoubleEndedIterator<Item = &'a SealedMemtable>) -> Vec<FamilyMemtables> {
    let mut families: BTreeMap<FamilyId, FamilyMemtables> = BTreeMap::new();
    for SealedMemtable { family, memtable, .. } in memtables.rev() {
        let new = || FamilyMemtables { family: family.clone(), memtables: Vec::new() };
        families.entry(family.id).or_insert_with(new).memtables.push(memtable.clone());
    }
    families.into_values().collect()
}

impl Flusher {
    pub(crate) fn new(
        context: Arc<Context>,
        versions: Arc<VersionSet>,
        files: Arc<LiveFiles>,
        snapshots: Arc<Snapshots>,
        sealed: Arc<SealedQueue>,
        compactor: Arc<Compactor>,
    ) -> Self {
        let dir = context.limited_dir(Priority::Flush);
        Self { context, versions, files, snapshots, sealed, compactor, dir, purged: Mutex::default() }
    }

    pub(crate) fn work(&self) -> Next {
        let attempt = match self.sealed.begin_flush() {
            Ok(attempt) => attempt,
            Err(next) => return next,
        };
        self.sealed.end_flush(attempt, self.flush_oldest().map_err(|error| self.context.fail(error)));
        Next::Now
    }

    /// Flushes every sealed generation on this thread. `close` calls it once background work has ended.
    pub(crate) fn flush_all(&self) -> Result<()> {
        while self.sealed.bytes() > 0 {
            self.flush_oldest()?;
        }
        Ok(())
    }

    /// On a full disk, the generations are flushed together, so that what later ones delete is never written.
    fn flush_oldest(&self) -> Result<()> {
        let has_deletes =
            || self.sealed.generations().iter().flat_map(|sealed| &sealed.memtables).any(SealedMemtable::has_deletes);
        if !self.sealed.is_disk_full() {
            match self.flush(1, false) {
                Err(error) if error.kind() == ErrorKind::NoSpace && has_deletes() => {}
                flushed => return flushed,
            }
        }
        let frees_space = has_deletes();
        if frees_space && self.context.status.check_writable().is_ok() {
            match catching_panics("flush", || self.purge()) {
                Err(error) if error.kind() != ErrorKind::NoSpace => return Err(error),
                _ => {}
            }
        }
        let _loan = frees_space.then(|| self.files.reserve.lend_table_room());
        self.flush(usize::MAX, frees_space)
    }

    /// Flushes up to `count` generations in one edit. It goes no further than one that a checkpoint is waiting for.
    fn flush(&self, count: usize, frees_space: bool) -> Result<()> {
        let started = self.context.monotonic();
        let mut generations = self.sealed.generations();
        generations
            .truncate(generations.iter().position(|sealed| sealed.has_barrier()).map_or(count, |at| count.min(at + 1)));
        let Some(last) = generations.last() else { return Ok(()) };
        let families = by_family(generations.iter().flat_map(|generation| &generation.memtables));
        let written = catching_panics("flush", || self.write_and_install(&families, last, frees_space))?;

        let took = self.context.monotonic().saturating_sub(started);
        self.context.resources.buffers.note_flush(generations.iter().map(|sealed| sealed.charge.bytes()).sum(), took);
        if let Some(slot) = last.barrier.as_ref().and_then(Weak::upgrade) {
            slot.fill(&self.versions, last.seq);
        }
        for (flushed, written_bytes) in families.into_iter().zip(written) {
            let FamilyState { name, counts, .. } = &*flushed.family;
            self.context.recorder.flushed(name, counts, flushed.bytes(), written_bytes, took);
            self.compactor.check(&flushed.family);
        }
        if self.context.timeline.source() == TimeSource::Event {
            self.compactor.event_time_stored();
        }
        self.sealed.pop(generations);
        Ok(())
    }

    /// Returns the size of each family's new tables.
    fn write_and_install(
        &self,
        families: &[FamilyMemtables],
        last: &Generation,
        frees_space: bool,
    ) -> Result<Vec<u64>> {
        let mut readers = self.snapshots.readers();
        if self.context.timeline.source() == TimeSource::Event {
            // The generation's own time is made durable by this very edit.
            readers = Readers { durable_time: last.time, ..readers };
        }
        let runs = self.write_tables(families, last, &readers)?;
        let entries: Vec<Vec<_>> =
            runs.iter().map(|run| run.iter().map(|table| table.virtual_table.entry().clone()).collect()).collect();
        let written = entries.iter().map(|run| run.iter().map(|entry| entry.file.size).sum()).collect();
        let install = Install {
            tables: runs.into_iter().flatten().collect(),
            flushed: families.iter().map(|flushed| (flushed.family.id, flushed.memtables.clone())).collect(),
            seq: Some(last.seq),
            changes_answers: false,
            frees_space,
        };
        let retired = self
            .versions
            .with_catalog(|catalog| catalog.logs.range(..last.retirement.below).copied().collect::<Vec<_>>());
        self.files.archive.add(retired)?;
        self.versions.install(install, |catalog| {
            let mut edit = Edit::from(Change::Advance { seq: last.seq, time: last.time, wall: catalog.wall });
            edit.push(Change::RetireLogs(last.retirement));
            let runs = families.iter().zip(entries).filter(|(_, run)| !run.is_empty());
            for (id, (flushed, run)) in (catalog.next_run..).zip(runs) {
                edit.add_run(flushed.family.id, RunId(id), run);
            }
            edit
        })?;
        Ok(written)
    }
}
