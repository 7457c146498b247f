//! Takes checkpoints, and keeps track of those on their way to the store.

use std::collections::VecDeque;
use std::time::Duration;

use ebbdb::checkpoint::{CheckpointManifest, Checkpointer, Pending};
use ebbdb::{ErrorKind, Result};

use super::Backend;
use crate::Offsets;
use crate::metadata::Metadata;

pub(super) struct Uploads {
    checkpointer: Checkpointer,
    /// Oldest first, which is the order in which they end.
    pending: VecDeque<Pending<CheckpointManifest>>,
    last_stored: Option<u64>,
    interval: Duration,
    /// By the monotonic clock.
    last_begun: Duration,
}

impl Uploads {
    pub(super) fn new(checkpointer: Checkpointer, interval: Duration, now: Duration) -> Self {
        Self { checkpointer, pending: VecDeque::new(), last_stored: None, interval, last_begun: now }
    }

    /// Takes the outcomes of the oldest uploads for as long as they are `wanted`. Each failure is returned once.
    fn collect(&mut self, wanted: impl Fn(&Pending<CheckpointManifest>) -> bool) -> Result<Option<u64>> {
        while let Some(oldest) = self.pending.pop_front_if(|oldest| wanted(oldest)) {
            match oldest.wait() {
                Ok(manifest) => self.last_stored = Some(manifest.id),
                Err(error) if error.kind() == ErrorKind::Aborted => {}
                Err(error) => return Err(error),
            }
        }
        Ok(self.last_stored)
    }

    pub(super) fn close(self) -> Result<()> {
        self.checkpointer.close()
    }
}

impl Backend {
    /// Begins a checkpoint of all state and timers, the watermark and `offsets`, and returns its id. It is stored in
    /// the background.
    ///
    /// If an earlier one has failed and no call has said so yet, this returns that error and begins none. The backend
    /// can go on after it.
    pub fn checkpoint<S: Into<String>>(&mut self, offsets: impl IntoIterator<Item = (S, u64)>) -> Result<u64> {
        self.begin(offsets, |checkpointer, metadata| checkpointer.begin(metadata))
    }

    /// As [`checkpoint`](Self::checkpoint), under a coordinator's id, which must be above all that the store has had.
    pub fn checkpoint_with_id<S: Into<String>>(
        &mut self,
        id: u64,
        offsets: impl IntoIterator<Item = (S, u64)>,
    ) -> Result<u64> {
        self.begin(offsets, |checkpointer, metadata| checkpointer.begin_with_id(id, metadata))
    }

    fn begin<S: Into<String>>(
        &mut self,
        offsets: impl IntoIterator<Item = (S, u64)>,
        barrier: impl FnOnce(&Checkpointer, Vec<u8>) -> Result<Pending<CheckpointManifest>>,
    ) -> Result<u64> {
        self.stored_checkpoint()?;
        self.states.queues().try_for_each(|(_, queue)| queue.write_back())?;
        let now = self.clock.monotonic();
        self.history.sample_if_due(&self.db, &self.metadata.states, now)?;
        let offsets = offsets.into_iter().map(|(source, offset)| (source.into(), offset)).collect();
        let pending = barrier(&self.uploads.checkpointer, Metadata { offsets, ..self.metadata.clone() }.to_bytes())?;
        let id = pending.id();
        self.uploads.pending.push_back(pending);
        self.uploads.last_begun = now;
        Ok(id)
    }

    /// Whether the [interval](crate::BackendBuilder::checkpoint_interval) has passed since the last checkpoint began,
    /// and none is under way. It is cheap enough to ask after each record.
    #[inline]
    pub fn is_checkpoint_due(&self) -> bool {
        let Uploads { interval, last_begun, pending, .. } = &self.uploads;
        self.clock.monotonic().saturating_sub(*last_begun) >= *interval && pending.back().is_none_or(Pending::is_done)
    }

    /// The id of the last checkpoint of this run that is in the store by now, or the error of one that failed.
    pub fn stored_checkpoint(&mut self) -> Result<Option<u64>> {
        self.uploads.collect(Pending::is_done)
    }

    /// As [`stored_checkpoint`](Self::stored_checkpoint), once all that have been begun have ended.
    pub fn wait_for_checkpoints(&mut self) -> Result<Option<u64>> {
        self.uploads.collect(|_| true)
    }

    /// Passes on a coordinator's notice that a checkpoint counts. See [`Checkpointer::complete`].
    pub fn complete_checkpoint(&self, id: u64) -> Pending<bool> {
        self.uploads.checkpointer.complete(id)
    }

    /// Gives a checkpoint up. See [`Checkpointer::abort`].
    pub fn abort_checkpoint(&self, id: u64) -> Pending<()> {
        self.uploads.checkpointer.abort(id)
    }

    /// The offsets of the checkpoint that it resumed from: none if it started empty, and after a rescale those of all
    /// the earlier tasks. A new checkpoint holds only those that it is given.
    pub fn restored_offsets(&self) -> &Offsets {
        &self.metadata.offsets
    }
}
