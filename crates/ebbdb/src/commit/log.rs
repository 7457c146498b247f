//! The chain of write-ahead logs.
//!
//! Each log belongs to one generation of memtables, and goes when that is flushed. It is named in the manifest before it
//! takes a record, so a missing one is noticed. Each commit names the one before it, so a log starts without waiting for
//! the last to be synced: recovery stops where a power cut has left a gap.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use ebbdb_base::{Access, IoContext, Result, SeqNo};
use ebbdb_directory::log_path;
use ebbdb_executor::{Lane, Next};
use ebbdb_manifest::{Change, Edit, Retirement};
use ebbdb_wal::batch::Header;
use ebbdb_wal::{CommitRecord, LogIdentity, LogSync, LogWriter, WRITE_AHEAD_LOG};
use parking_lot::Mutex;

use crate::context::Context;
use crate::files::LiveFiles;
use crate::sealed::{LogTail, SealedLog};
use crate::versions::{Install, VersionSet};

/// Makes new logs. Once the open one is large, the next is made in the background, so that no writer waits for that.
pub(crate) struct LogMaker {
    context: Arc<Context>,
    versions: Arc<VersionSet>,
    files: Arc<LiveFiles>,
    access: Access,
    is_wanted: AtomicBool,
    next: Mutex<NextLog>,
}

struct NextLog {
    /// The lowest number that no log file has had.
    number: u64,
    ready: Option<NewLog>,
}

/// An empty log that the manifest names.
pub(super) struct NewLog {
    number: u64,
    writer: LogWriter,
}

impl LogMaker {
    pub(crate) fn new(context: Arc<Context>, versions: Arc<VersionSet>, files: Arc<LiveFiles>, access: Access) -> Self {
        let next = Mutex::new(NextLog { number: versions.with_catalog(|catalog| catalog.next_log), ready: None });
        Self { context, versions, files, access, is_wanted: AtomicBool::new(false), next }
    }

    #[inline]
    pub(super) fn log_grew(&self, sizes: Range<u64>) {
        if sizes.contains(&self.context.tuning.large_log_bytes) {
            self.files.reserve.note_log_bytes(sizes.end);
            self.is_wanted.store(true, SeqCst);
            self.context.background.wake(Lane::Preallocation);
        }
    }

    pub(crate) fn work(&self) -> Next {
        if !self.is_wanted.swap(false, SeqCst) {
            return Next::WhenWoken;
        }
        let mut next = self.next.lock();
        // The status is checked under the lock, so that `close` either retires this log or keeps it from being made.
        if next.ready.is_none() && self.context.status.check_writable().is_ok() {
            next.ready = self.create(&mut next).map_err(|error| self.context.fail(error)).ok();
        }
        Next::Now
    }

    pub(super) fn take(&self) -> Result<NewLog> {
        let mut next = self.next.lock();
        if next.ready.is_some() {
            // Recovery must not replay this log under a failed drop or change of a TTL. A new log's own edit sees to that.
            self.versions.settle_failed_edit()?;
        }
        next.ready.take().map_or_else(|| self.create(&mut next), Ok)
    }

    pub(super) fn give_up_ready(&self) -> Option<NewLog> {
        self.next.lock().ready.take()
    }

    fn create(&self, next: &mut NextLog) -> Result<NewLog> {
        let (env, dir, number) = (self.context.env(), &self.context.dir.path, next.number);
        next.number += 1;
        let path = log_path(dir, number);
        let create = || {
            let file = env.fs.create_log(&path, self.access).trying("create", &path)?;
            let writer = LogWriter::start(file, &path, WRITE_AHEAD_LOG, LogIdentity { db: self.versions.id, number })?;
            writer.sync()?;
            env.sync_dir(dir)?;
            Ok(writer)
        };
        let writer = create().inspect_err(|_| _ = env.fs.remove_file(&path))?;
        self.versions.install(Install::default(), |_| Edit::from(Change::AddLog(number)))?;
        Ok(NewLog { number, writer })
    }
}

/// The logs that an earlier run left.
#[derive(Default)]
pub(crate) struct RecoveredLogs {
    pub(crate) numbers: Vec<u64>,
    /// No log from this number on has been used.
    pub(crate) used_below: u64,
    /// The last sequence number of the last logged commit.
    pub(crate) last_logged: SeqNo,
}

/// The log that takes commits, and the logs that the open memtables were replayed from.
pub(super) struct Logs {
    open: Option<LogWriter>,
    recovered: Vec<u64>,
    used_below: u64,
    last_logged: SeqNo,
}

impl Logs {
    pub(super) fn new(RecoveredLogs { numbers, used_below, last_logged }: RecoveredLogs) -> Self {
        Self { open: None, recovered: numbers, used_below, last_logged }
    }

    pub(super) fn last_logged(&self) -> SeqNo {
        self.last_logged
    }

    /// What a flush of every commit so far does to the logs.
    pub(super) fn retirement(&self) -> Retirement {
        Retirement { below: self.used_below, last_logged: self.last_logged }
    }

    /// The size of the open log, which is zero only if there is none.
    #[inline]
    pub(super) fn size(&self) -> u64 {
        self.open.as_ref().map_or(0, LogWriter::size)
    }

    #[inline]
    pub(super) fn is_ready(&self) -> bool {
        self.open.as_ref().is_some_and(|log| log.failure().is_none())
    }

    pub(super) fn tail(&self) -> Option<LogTail> {
        self.open.as_ref().map(|log| LogTail { file: log.syncer(), len: log.size() })
    }

    /// As [`tail`](Self::tail), for a commit that is about to sync it.
    pub(super) fn tail_to_sync(&mut self) -> Option<LogTail> {
        self.open.as_mut()?.keep_room();
        self.tail()
    }

    /// Has `log` take the commits from now on. Each of its syncs first makes `previous` durable.
    pub(super) fn start(&mut self, log: NewLog, previous: Option<&Arc<LogSync>>) {
        previous.into_iter().for_each(|previous| log.writer.follow(previous));
        (self.open, self.used_below) = (Some(log.writer), log.number + 1);
    }

    /// Has the next flush retire a log that was never used.
    pub(super) fn pass_over(&mut self, log: NewLog) {
        self.used_below = log.number + 1;
    }

    #[inline]
    pub(super) fn append<'a>(
        &mut self,
        commits: impl ExactSizeIterator<Item = (&'a Header, &'a mut CommitRecord)>,
        last_seq: SeqNo,
    ) -> Result<()> {
        self.open.as_mut().expect("a log is prepared before a logged commit").append_commits(commits)?;
        self.last_logged = last_seq;
        Ok(())
    }

    pub(super) fn seal(&mut self) -> Option<SealedLog> {
        let written = self.tail().map(SealedLog::Written);
        self.open = None;
        let recovered = std::mem::take(&mut self.recovered);
        if recovered.is_empty() { written } else { Some(SealedLog::Recovered(recovered)) }
    }
}
