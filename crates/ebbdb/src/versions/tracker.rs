//! Follows the version set's edits for checkpoints: the chains that they build on, and the trees at their barriers.

use std::collections::BTreeSet;
use std::sync::Arc;

use ebbdb_base::{Error, ErrorKind, FamilyId, Result, SeqNo, Timestamp};
use ebbdb_checkpoint::{Chains, CheckpointVersion};
use ebbdb_manifest::Catalog;
use parking_lot::{Mutex, MutexGuard};

use super::{Install, NewTrees, VersionSet};
use crate::family::{FamilyState, Moment};
use crate::snapshots::{Holder, Snapshots};

pub(crate) struct CheckpointTracker {
    chains: Mutex<Chains>,
}

impl CheckpointTracker {
    pub(super) fn new(families: &[Arc<FamilyState>]) -> Self {
        let mut chains = Chains::default();
        families.iter().filter_map(|family| family.view().ok()).for_each(|view| chains.reset(0, &view.tree));
        Self { chains: Mutex::new(chains) }
    }

    /// The trees that checkpoints could be built on.
    pub(crate) fn chains(&self) -> MutexGuard<'_, Chains> {
        self.chains.lock()
    }

    /// `previous` is the catalog before the edit, with at least the families that the edit touches.
    pub(super) fn note_edit(&self, number: u64, previous: &Catalog, trees: &NewTrees, install: &Install) {
        let mut chains = self.chains();
        for (id, tree) in trees {
            match tree {
                None => chains.remove(*id),
                Some(tree) if install.changes_answers || !previous.families.contains_key(id) => {
                    chains.reset(number, tree);
                }
                Some(tree) if install.seq.is_some() => {
                    let added = tree.runs.iter().take_while(|run| run.id().0 >= previous.next_run).count();
                    chains.add_runs(number, tree, added);
                }
                Some(_) => {}
            }
        }
    }

    pub(super) fn close(&self) {
        *self.chains() = Chains::default();
    }
}

/// A checkpoint's barrier. It holds time back until its flush has left the database's trees here.
pub(crate) struct BarrierSlot {
    snapshots: Arc<Snapshots>,
    time: Timestamp,
    /// What the system's clock said at the barrier.
    taken_at: Timestamp,
    /// Later families are no part of the checkpoint.
    last_family: Option<FamilyId>,
    state: Mutex<SlotState>,
}

enum SlotState {
    Waiting(Moment),
    Filled(Result<CheckpointVersion>),
    Taken,
}

impl BarrierSlot {
    /// The caller holds the commit lock, and seals before it lets that go.
    pub(crate) fn new(snapshots: Arc<Snapshots>, versions: &VersionSet) -> Arc<Self> {
        let (moment, wall) = (snapshots.pin(Holder::Barrier), &versions.context.timeline.wall);
        Arc::new(Self {
            snapshots,
            time: moment.time,
            taken_at: wall.now().minus(wall.lead()),
            last_family: versions.families.last_id(),
            state: Mutex::new(SlotState::Waiting(moment)),
        })
    }

    pub(crate) fn is_waiting(&self) -> bool {
        matches!(*self.state.lock(), SlotState::Waiting(_))
    }

    /// Gives the checkpoint up.
    pub(crate) fn fail(&self, error: Error) {
        self.replace(SlotState::Filled(Err(error)));
    }

    /// Call this when the writes up to `seq`, which is the barrier's, are the last to have been flushed.
    pub(crate) fn fill(&self, versions: &VersionSet, seq: SeqNo) {
        if self.is_waiting() {
            self.replace(SlotState::Filled(self.cut(versions, seq)));
        }
    }

    pub(crate) fn take(&self) -> Option<Result<CheckpointVersion>> {
        if let SlotState::Filled(cut) = self.replace(SlotState::Taken) { Some(cut) } else { None }
    }

    fn replace(&self, new: SlotState) -> SlotState {
        let old = std::mem::replace(&mut *self.state.lock(), new);
        if let SlotState::Waiting(moment) = old {
            self.snapshots.release(Holder::Barrier, moment);
        }
        old
    }

    fn cut(&self, versions: &VersionSet, seq: SeqNo) -> Result<CheckpointVersion> {
        let state = versions.state.lock();
        let families = versions.families.all().into_iter().filter(|family| Some(family.id) <= self.last_family);
        let trees: Vec<_> = families.filter_map(|family| Some(family.view().ok()?.tree.clone())).collect();
        // Only on a full disk is a TTL changed without waiting for the flush. That removes what the barrier saw alive.
        if trees.iter().any(|tree| tree.ttl().last_change() > seq) {
            let message = "the disk filled before the checkpoint was flushed, and a TTL was changed to make room";
            return Err(Error::new(ErrorKind::NoSpace, message));
        }
        let catalog = Catalog {
            seq,
            time: self.time,
            wall: self.taken_at,
            logs: BTreeSet::new(),
            last_logged: SeqNo(0),
            families: trees.iter().map(|tree| (tree.id, tree.record.clone())).collect(),
            ..state.catalog
        };
        Ok(CheckpointVersion { edit: state.edits, catalog, trees })
    }
}

impl Drop for BarrierSlot {
    fn drop(&mut self) {
        self.replace(SlotState::Taken);
    }
}
