//! Logs that are kept after their flush, for those who follow the changes.
//!
//! Each has a second name, which says until when it is wanted. So any later writer removes it in time, whatever options
//! that writer has.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use ebbdb_base::{Access, IoContext, Result};
use ebbdb_directory::{ArchivedLog, log_path};
use parking_lot::Mutex;

use crate::context::Context;

/// How long flushed logs are kept, and how much of them.
#[derive(Clone, Copy, Debug)]
pub(crate) struct LogRetention {
    pub(crate) age: Duration,
    pub(crate) bytes: u64,
}

pub(crate) struct LogArchive {
    context: Arc<Context>,
    retention: Option<LogRetention>,
    /// When some are next to be removed.
    next_due: AtomicU64,
    removing: Mutex<()>,
}

impl LogArchive {
    pub(crate) fn new(context: Arc<Context>, retention: Option<LogRetention>, has_any: bool) -> Self {
        let next_due = AtomicU64::new(if has_any { 0 } else { u64::MAX });
        Self { context, retention, next_due, removing: Mutex::new(()) }
    }

    /// Call this before the edit that retires the logs with these numbers.
    pub(crate) fn add(&self, numbers: impl IntoIterator<Item = u64>) -> Result<()> {
        let Some(retention) = self.retention else { return Ok(()) };
        let (env, dir) = (self.context.env(), &self.context.dir.path);
        let (kept, until) = (ArchivedLog::all_in(env, dir)?, self.context.timeline.wall.now().plus(retention.age));
        for number in numbers.into_iter().filter(|&number| !kept.iter().any(|kept| kept.number == number)) {
            let path = ArchivedLog { number, until }.path_in(dir);
            env.fs.hard_link(&log_path(dir, number), &path).trying("create", &path)?;
        }
        self.remove_old()
    }

    pub(crate) fn remove_if_due(&self) {
        if self.next_due.load(Relaxed) <= self.context.timeline.wall.trusted().as_millis()
            && let Err(error) = self.remove_old()
        {
            tracing::warn!(%error, "cannot remove a log that is no longer kept");
        }
    }

    fn remove_old(&self) -> Result<()> {
        let _removing = self.removing.lock();
        let (env, dir, now) = (self.context.env(), &self.context.dir.path, self.context.timeline.wall.trusted());
        let (mut room, mut next_due) = (self.retention.map(|retention| retention.bytes), u64::MAX);
        for log in ArchivedLog::all_in(env, dir)?.into_iter().rev() {
            let path = log.path_in(dir);
            let size = || env.fs.open(&path, Access::Sequential).map_or(0, |file| file.size());
            let fits = room.as_mut().is_none_or(|room| {
                let left = room.checked_sub(size());
                *room = left.unwrap_or(0);
                left.is_some()
            });
            if fits && log.until > now {
                next_due = next_due.min(log.until.as_millis());
            } else {
                env.remove_if_present(&path)?;
            }
        }
        self.next_due.store(next_due, Relaxed);
        Ok(())
    }
}
