//! What a store's writers have been asked and have answered, and so what the store may list.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use ebbdb::checkpoint::Listed;

use super::moment::Moment;
use super::require;
use crate::Violation;

/// Names a takeover, and the writer that it makes, by when it began.
pub(super) type WriterNo = u64;

pub(super) struct Begun {
    pub writer: WriterNo,
    pub id: u64,
    pub moment: Arc<Moment>,
}

#[derive(Default)]
pub(super) struct Ledger {
    pub retain: usize,
    pub waits_for_notices: bool,
    /// By their metadata, because two writers may use the same id.
    pub begun: BTreeMap<Vec<u8>, Begun>,
    /// The metadata of the checkpoints that were acknowledged.
    pub stored: BTreeMap<u64, Vec<u8>>,
    pub completions_sent: BTreeSet<u64>,
    pub aborts_sent: BTreeSet<u64>,
    pub completed: BTreeSet<u64>,
    pub aborted: BTreeSet<u64>,
    /// Counts the starts and the ends of takeovers.
    takeover_events: u64,
    /// When each writer's takeover ended.
    writers: BTreeMap<WriterNo, u64>,
    /// For each writer that has been replaced, the ids that were listed by then.
    replaced: BTreeMap<WriterNo, BTreeSet<u64>>,
}

impl Ledger {
    pub fn new(retain: usize, waits_for_notices: bool) -> Self {
        Self { retain, waits_for_notices, ..Self::default() }
    }

    pub fn begin_takeover(&mut self) -> WriterNo {
        self.takeover_events += 1;
        self.takeover_events
    }

    /// `listed` is what the store lists now, if the takeover has succeeded.
    pub fn end_takeover(&mut self, writer: WriterNo, listed: Option<Vec<Listed>>) {
        self.takeover_events += 1;
        let Some(listed) = listed else { return };
        for (&earlier, _) in self.writers.iter().filter(|(_, ended)| **ended < writer) {
            self.replaced.entry(earlier).or_insert_with(|| listed.iter().map(|listed| listed.id).collect());
        }
        self.writers.insert(writer, self.takeover_events);
    }

    pub fn may_be_fenced(&self, writer: WriterNo) -> bool {
        self.takeover_events > writer + 1
    }

    /// Whether nothing that was asked for can have made the store give up this checkpoint.
    pub fn is_wanted(&self, id: u64) -> bool {
        self.waits_for_notices && !self.aborts_sent.contains(&id) && self.completions_sent.last() <= Some(&id)
    }

    /// Checks that a checkpoint may be listed, and gives what it must hold.
    pub fn moment_of(&self, listed: &Listed, metadata: &[u8]) -> Result<Arc<Moment>, Violation> {
        let id = listed.id;
        let begun = self.begun.get(metadata).filter(|begun| begun.id == id);
        let begun = begun.ok_or_else(|| Violation(format!("checkpoint {id} has the metadata {metadata:?}")))?;
        let fault = if self.stored.get(&id).is_some_and(|stored| stored != metadata) {
            "is not the one that was acknowledged"
        } else if self.replaced.get(&begun.writer).is_some_and(|kept| !kept.contains(&id)) {
            "was published by a writer that had been replaced"
        } else if listed.is_complete && self.waits_for_notices && !self.completions_sent.contains(&id) {
            "is complete without a notice"
        } else if !listed.is_complete && (self.aborted.contains(&id) || self.completed.contains(&id)) {
            "is still pending after a notice"
        } else {
            return Ok(begun.moment.clone());
        };
        Err(Violation(format!("checkpoint {id} {fault}")))
    }

    /// Checks that every checkpoint which was acknowledged is there, unless it is rightly gone.
    pub fn check_kept(&self, listed: &[Listed]) -> Result<(), Violation> {
        let complete_after = |id| listed.iter().filter(|listed| listed.is_complete && listed.id > id).count();
        require(complete_after(0) <= self.retain, || format!("more than {} are retained: {listed:?}", self.retain))?;
        self.stored.keys().chain(&self.completed).try_for_each(|&id| {
            let may_be_gone = if self.completed.contains(&id) {
                complete_after(id) >= self.retain
            } else {
                complete_after(id) > 0 || self.aborts_sent.contains(&id)
            };
            require(may_be_gone || listed.iter().any(|listed| listed.id == id), || {
                format!("checkpoint {id} was acknowledged, and the store lists only {listed:?}")
            })
        })
    }
}
