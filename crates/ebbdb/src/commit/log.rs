//! The chain of write-ahead logs.
//!
//! Each log belongs to one generation of memtables, and goes when that is flushed. It is named in the manifest before it
//! takes a record, so a missing one is noticed. Each commit names the one before it, so a log starts without waiting for
//! the last to be synced: recovery stops where a power cut has left a gap.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use ebbdb_base::{IoContext, Result, SeqNo};
use ebbdb_manifest::{Change, Edit, Retirement};
use ebbdb_wal::batch::{Header, Op};
use ebbdb_wal::{LogIdentity, LogSync, LogWriter, WRITE_AHEAD_LOG};
use parking_lot::Mutex;

use crate::background::{GenerationNo, Lane, Next};
use crate::engine::{Engine, Install};
use crate::open::log_path;

/// The end of a log at some moment.
#[derive(Clone)]
pub(crate) struct LogTail {
    file: Arc<LogSync>,
    len: u64,
}

impl LogTail {
    #[track_caller]
    pub(crate) fn sync(&self) -> Result<()> {
        self.file.sync_through(self.len)
    }
}

/// Makes the next log in the background once the open one is large, so that no writer waits for its syncs.
pub(crate) struct LogMaker {
    is_wanted: AtomicBool,
    next: Mutex<NextLog>,
}

struct NextLog {
    /// The lowest that no file has had.
    number: u64,
    ready: Option<(u64, LogWriter)>,
}

impl LogMaker {
    pub(super) fn new(next_number: u64) -> Self {
        Self { is_wanted: AtomicBool::new(false), next: Mutex::new(NextLog { number: next_number, ready: None }) }
    }

    pub(crate) fn work(&self, engine: &Engine) -> Next {
        if !self.is_wanted.swap(false, SeqCst) {
            return Next::WhenWoken;
        }
        let mut next = self.next.lock();
        // Checked under the lock, so that `close` either retires this log or keeps it from being made.
        if next.ready.is_none() && engine.status.check_writable().is_ok() {
            next.ready = next.create(engine).map_err(|error| engine.fail(error)).ok();
        }
        Next::Now
    }
}

impl NextLog {
    fn create(&mut self, engine: &Engine) -> Result<(u64, LogWriter)> {
        let number = self.number;
        self.number += 1;
        let path = log_path(&engine.dir.path, number);
        let create = || {
            let identity = LogIdentity { db: engine.store.catalog().id, number };
            let file = engine.env().fs.create_log(&path, engine.log_access).trying("create", &path)?;
            let log = LogWriter::start(file, &path, WRITE_AHEAD_LOG, identity)?;
            log.sync()?;
            engine.env().sync_dir(&engine.dir.path)?;
            Ok(log)
        };
        let log = create().inspect_err(|_| _ = engine.env().fs.remove_file(&path))?;
        engine.store.install(engine, Install::default(), |_| Edit::from(Change::AddLog(number)))?;
        Ok((number, log))
    }
}

/// The log of a sealed generation.
#[derive(Clone)]
pub(crate) enum SealedLog {
    /// A sync makes all of it durable.
    Whole(LogTail),
    /// It is an earlier run's, or a write to it failed. What reads back from it now may not be on the disk, and no
    /// sync can be believed, so no later log may start until the generation is flushed.
    Untrusted,
}

pub(super) enum Readiness {
    Ready,
    AfterSeal,
    AfterFlush(GenerationNo),
}

pub(super) struct Logs {
    open: Option<LogWriter>,
    /// No log from this number on has been used.
    used_below: u64,
    /// The end of the last logged commit.
    last_logged: SeqNo,
    has_recovered: bool,
}

impl Logs {
    pub(super) fn new(used_below: u64, last_logged: SeqNo, has_recovered: bool) -> Self {
        Self { open: None, used_below, last_logged, has_recovered }
    }

    pub(super) fn has_recovered(&self) -> bool {
        self.has_recovered
    }

    pub(super) fn last_logged(&self) -> SeqNo {
        self.last_logged
    }

    /// What a flush of every commit so far does to the logs.
    pub(super) fn retirement(&self) -> Retirement {
        Retirement { below: self.used_below, last_logged: self.last_logged }
    }

    #[inline]
    pub(super) fn size(&self) -> u64 {
        self.open.as_ref().map_or(0, LogWriter::size)
    }

    pub(super) fn tail(&self) -> Option<LogTail> {
        self.open.as_ref().map(|log| LogTail { file: log.syncer(), len: log.size() })
    }

    /// As [`tail`](Self::tail), for a commit that is about to sync it.
    pub(super) fn tail_to_sync(&mut self) -> Option<LogTail> {
        self.open.as_mut()?.keep_room();
        self.tail()
    }

    /// Gets a log ready for [`append`](Self::append), or says what must happen first.
    #[inline]
    pub(super) fn prepare(&mut self, engine: &Engine) -> Result<Readiness> {
        match &self.open {
            Some(log) if log.failure().is_none() => Ok(Readiness::Ready),
            Some(_) => Ok(Readiness::AfterSeal),
            None => self.start(engine),
        }
    }

    #[cold]
    fn start(&mut self, engine: &Engine) -> Result<Readiness> {
        let previous = match engine.flusher.newest_log() {
            None => None,
            Some((_, SealedLog::Whole(tail))) if tail.file.failure().is_none() => Some(tail.file),
            Some((generation, _)) => return Ok(Readiness::AfterFlush(generation)),
        };
        let mut next = engine.committer.log_maker.next.lock();
        let (number, log) = next.ready.take().map_or_else(|| next.create(engine), Ok)?;
        previous.inspect(|previous| log.follow(previous));
        (self.open, self.used_below) = (Some(log), number + 1);
        Ok(Readiness::Ready)
    }

    /// For `close`: has the next seal retire a log that was made ahead. Says whether there was one.
    pub(super) fn give_up_next(&mut self, engine: &Engine) -> bool {
        let ready = engine.committer.log_maker.next.lock().ready.take();
        ready.map(|(number, _)| self.used_below = number + 1).is_some()
    }

    #[inline]
    pub(super) fn append<'a>(
        &mut self,
        engine: &Engine,
        header: &Header,
        ops: impl Iterator<Item = Op<'a>>,
    ) -> Result<()> {
        let log = self.open.as_mut().expect("a log is prepared before a logged commit");
        let before = log.size();
        log.append(|out| {
            header.encode(out);
            ops.for_each(|op| op.encode(out));
        })?;
        self.last_logged = header.last_seq();
        if (before..log.size()).contains(&engine.tuning.large_log_bytes) {
            engine.committer.log_maker.is_wanted.store(true, SeqCst);
            engine.wake(Lane::Ahead);
        }
        Ok(())
    }

    pub(super) fn seal(&mut self) -> Option<SealedLog> {
        let has_failed = self.open.as_ref().is_some_and(|log| log.failure().is_some());
        let whole = self.tail().map(SealedLog::Whole);
        self.open = None;
        if std::mem::take(&mut self.has_recovered) || has_failed { Some(SealedLog::Untrusted) } else { whole }
    }
}
