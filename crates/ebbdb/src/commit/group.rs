//! Group commit: the writers who wait for the commit lock share one turn with it, and one write to the log.
//!
//! Each of them queues its record and then waits for the lock as usual. The first to get it commits all that are
//! queued. The others only pick up their outcomes.

use ebbdb_base::Result;
use ebbdb_wal::CommitRecord;
use ebbdb_wal::batch::Header;
use parking_lot::MutexGuard;

use super::{CommitLock, CommitPipeline, PipelineState, Receipt, WriteOptions, WriteRequest, half_applied};

/// A larger record gains nothing from sharing a write, and would be copied for it.
const RECORD_BYTES_MAX: usize = 64 << 10;

#[derive(Default)]
pub(super) struct Waiting {
    commits: Vec<Queued>,
    next_ticket: u64,
}

struct Queued {
    ticket: u64,
    record: CommitRecord,
    options: WriteOptions,
}

pub(super) struct Finished {
    commit: Queued,
    /// `None` if the group could not take the commit, so that its writer must make it alone.
    outcome: Option<Result<Receipt>>,
}

#[cfg(test)]
impl Waiting {
    pub(super) fn len(&self) -> usize {
        self.commits.len()
    }
}

/// A commit with a condition or a new event time depends on the commits before it, so it is made alone.
pub(super) fn may_join<I>(request: &WriteRequest<'_, I>, record: &CommitRecord) -> bool {
    request.check.is_none() && request.options.advance.is_none() && record.capacity() <= RECORD_BYTES_MAX
}

impl CommitPipeline {
    /// Waits for the commit lock, and returns it with the commit's outcome, if a group has made the commit.
    #[cold]
    pub(super) fn join_group(
        &self,
        record: &mut CommitRecord,
        options: WriteOptions,
    ) -> (MutexGuard<'_, PipelineState>, Option<Result<Receipt>>) {
        let mut waiting = self.waiting.lock();
        let ticket = waiting.next_ticket;
        waiting.next_ticket += 1;
        waiting.commits.push(Queued { ticket, record: std::mem::take(record), options });
        drop(waiting);

        let mut lock = self.holding(self.state.lock());
        let position =
            |state: &PipelineState| state.finished.iter().position(|finished| finished.commit.ticket == ticket);
        if position(&lock.state).is_none() {
            let group = std::mem::take(&mut self.waiting.lock().commits);
            let outcomes = lock.commit_group(group);
            lock.state.finished.extend(outcomes);
        }
        // The commit is lost only if a comparator panicked in the thread that was making it.
        let Some(position) = position(&lock.state) else { return (lock.state, Some(Err(half_applied()))) };
        let Finished { commit, outcome } = lock.state.finished.swap_remove(position);
        *record = commit.record;
        (lock.state, outcome)
    }
}

impl CommitLock<'_> {
    fn commit_group(&mut self, group: Vec<Queued>) -> Vec<Finished> {
        let mut group: Vec<_> = group.into_iter().map(|commit| Finished { commit, outcome: None }).collect();
        let plain = self.pipeline.key_locks.get().map(|table| table.begin_plain_commit());
        let meets_locks = plain.as_ref().is_some_and(|plain| plain.may_meet_locks());
        if self.check().is_err() || !self.state.logs.is_ready() || meets_locks {
            return group;
        }

        let mut follows = self.state.logs.last_logged();
        let mut accepted: Vec<(Header, &mut Finished)> = Vec::with_capacity(group.len());
        for member in &mut group {
            match self.sequence(member.commit.record.ops(), None, follows) {
                Ok(header) => {
                    follows = header.last_seq();
                    accepted.push((header, member));
                }
                Err(error) => member.outcome = Some(Err(error)),
            }
        }
        let records = accepted.iter_mut().map(|(header, member)| (&*header, &mut member.commit.record));
        let appended = self.append(records, follows);
        for (header, Finished { commit, outcome }) in &mut accepted {
            *outcome = Some(appended.clone().map(|()| self.apply(header, commit.record.ops(), commit.options)));
        }
        drop(plain);
        let has_grown = self.after_commits();
        if let Some((_, Finished { outcome: Some(Ok(receipt)), .. })) = accepted.last_mut() {
            receipt.has_grown = has_grown;
        }
        group
    }
}
