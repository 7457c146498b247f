//! The one owner of the lives of a database's tables and logs.
//!
//! A table's file goes with the last holder of its `Table`, once no tree has it. Cursors and checkpoints keep a file
//! simply by holding that. A log goes with the edit that retires it.

mod archive;

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, Weak};
use std::time::Duration;

use ebbdb_base::{Env, TableId};
use ebbdb_directory::Reserve;
use ebbdb_sst::Table;
use parking_lot::Mutex;

pub(crate) use self::archive::{LogArchive, LogRetention};
use crate::context::Context;

pub(crate) struct LiveFiles {
    context: Arc<Context>,
    pub(crate) reserve: Reserve,
    pub(crate) archive: LogArchive,
    state: Mutex<FilesState>,
}

#[derive(Default)]
struct FilesState {
    /// Files that the manifest on the disk may name, though the one in memory does not. They go once an edit succeeds.
    in_doubt: Vec<PathBuf>,
    /// Tables that are in no tree, and that may still have holders.
    obsolete: HashMap<TableId, Obsolete>,
    hold: Weak<FileHold>,
}

struct Obsolete {
    table: Weak<Table>,
    bytes: u64,
    /// When it left its tree, by the monotonic clock.
    since: Duration,
}

/// Keeps the files that the database has finished with. Dropping it removes them.
pub(crate) struct FileHold {
    env: Env,
    tables: Mutex<Vec<Arc<Table>>>,
    others: Mutex<Vec<PathBuf>>,
}

impl Drop for FileHold {
    fn drop(&mut self) {
        self.others.get_mut().iter().for_each(|path| _ = self.env.fs.remove_file(path));
    }
}

impl LiveFiles {
    pub(crate) fn new(context: Arc<Context>, reserve: Reserve, archive: LogArchive) -> Self {
        Self { context, reserve, archive, state: Mutex::default() }
    }

    /// Takes over files that must stay until the manifest has been written again.
    pub(crate) fn doubt(&self, paths: impl IntoIterator<Item = PathBuf>) {
        self.state.lock().in_doubt.extend(paths);
    }

    /// Call this when the manifest has been written, before it can be again. Pass the result to [`remove`](Self::remove).
    pub(crate) fn settle_doubts(&self) -> Vec<PathBuf> {
        std::mem::take(&mut self.state.lock().in_doubt)
    }

    /// Removes files that the manifest no longer names. One that is left behind goes at the next open.
    pub(crate) fn remove(&self, paths: Vec<PathBuf>) {
        let hold = self.state.lock().hold.upgrade();
        match hold {
            Some(hold) => hold.others.lock().extend(paths),
            None => paths.iter().for_each(|path| _ = self.context.env().fs.remove_file(path)),
        }
    }

    /// Has the files of tables that have left their trees go with their last holders.
    pub(crate) fn retire_tables<'a>(&self, tables: impl Iterator<Item = &'a Arc<Table>>) {
        let since = self.context.monotonic();
        let mut state = self.state.lock();
        state.obsolete.retain(|_, old| old.table.strong_count() > 0);
        let hold = state.hold.upgrade();
        for table in tables {
            table.mark_obsolete();
            hold.iter().for_each(|hold| hold.tables.lock().push(table.clone()));
            state.obsolete.insert(table.id(), Obsolete { table: Arc::downgrade(table), bytes: table.size(), since });
        }
    }

    /// The size of the tables that had left their trees by `before`, and are still on the disk.
    pub(crate) fn held_bytes(&self, before: Duration) -> u64 {
        let state = self.state.lock();
        state
            .obsolete
            .values()
            .filter(|old| old.table.strong_count() > 0 && old.since <= before)
            .map(|old| old.bytes)
            .sum()
    }

    pub(crate) fn hold(&self) -> Arc<FileHold> {
        let mut state = self.state.lock();
        let new = || FileHold { env: self.context.env().clone(), tables: Mutex::default(), others: Mutex::default() };
        let hold = state.hold.upgrade().unwrap_or_else(|| Arc::new(new()));
        state.hold = Arc::downgrade(&hold);
        hold
    }

    /// Removes no file from now on. A restore into the directory may bring back a table that a cursor or a checkpoint
    /// still holds, so those are left for the next open to judge.
    pub(crate) fn close(&self) {
        self.reserve.close();
        let state = std::mem::take(&mut *self.state.lock());
        state.obsolete.values().filter_map(|old| old.table.upgrade()).for_each(|table| table.keep_file());
        state.hold.upgrade().iter().for_each(|hold| hold.others.lock().clear());
    }
}
