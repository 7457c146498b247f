//! The small tasks that recur every few seconds while a database is open for writing.

use std::sync::Arc;
use std::time::Duration;

use ebbdb_directory::ClockNotes;
use ebbdb_directory::write_clock_notes;
use ebbdb_executor::{Lane, Next};
use parking_lot::Mutex;

use crate::context::Context;
use crate::files::LiveFiles;
use crate::history::Sampler;
use crate::versions::VersionSet;

const INTERVAL: Duration = Duration::from_secs(2);

pub(crate) struct Upkeep {
    context: Arc<Context>,
    versions: Arc<VersionSet>,
    files: Arc<LiveFiles>,
    pub(crate) sampler: Sampler,
    /// What the file of notes on the clock holds. The lock is held over all I/O here, so that `close` waits for it.
    stored_notes: Mutex<ClockNotes>,
}

impl Upkeep {
    pub(crate) fn new(
        context: Arc<Context>,
        versions: Arc<VersionSet>,
        files: Arc<LiveFiles>,
        sampler: Sampler,
        stored_notes: ClockNotes,
    ) -> Self {
        Self { context, versions, files, sampler, stored_notes: Mutex::new(stored_notes) }
    }

    pub(crate) fn work(&self) -> Next {
        self.follow_clock();
        self.context.recorder.report_stalls();
        self.context.resources.memory.memtables.page_pool().release_if_idle(self.context.monotonic());
        let mut stored_notes = self.stored_notes.lock();
        // The status is checked under the lock, so that no file is changed once `close` has let the directory go.
        if self.context.status.check_writable().is_ok() {
            self.store_notes(&mut stored_notes);
            self.sampler.tick();
            self.files.archive.remove_if_due();
        }
        Next::After(INTERVAL)
    }

    pub(crate) fn follow_clock(&self) {
        if let Some(step) = self.context.timeline.wall.follow() {
            self.context.recorder.emit(step);
            self.context.background.wake(Lane::Compaction);
        }
    }

    pub(crate) fn close(&self) {
        self.store_notes(&mut self.stored_notes.lock());
        self.sampler.close();
    }

    fn store_notes(&self, stored: &mut ClockNotes) {
        let (notes, dir) = (self.context.timeline.wall.notes(), &self.context.dir);
        // A failure is tried again with the next turn.
        if notes != *stored && write_clock_notes(&dir.env, &dir.path, self.versions.id, notes).is_ok() {
            *stored = notes;
        }
    }
}
