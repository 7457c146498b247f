//! Which families compaction should check, and when. Nothing here takes time in the number of families that are at rest.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;

use ebbdb_base::{FamilyId, Timestamp};
use ebbdb_compaction::Policy;
use ebbdb_manifest::RunId;
use ebbdb_tree::Tree;
use foldhash::HashMap;

use crate::events::ReadTotals;
use crate::family::{FamilyState, Moment};

/// A family is checked again for its reads when they have cost this much more, and a sixteenth more than before.
const UNCHECKED_READ_COST_MIN: u64 = 128 << 10;

#[derive(Default)]
pub(super) struct Agenda {
    families: HashMap<FamilyId, Tracked>,
    /// The families whose picks may have changed, in the order in which they did.
    to_check: VecDeque<FamilyId>,
    /// When to check again, by the database's time and by the system's.
    pub(super) by_expiry: Timers,
    pub(super) by_age: Timers,
    /// The pressure of each family that has too many runs.
    pub(super) behind: BTreeMap<FamilyId, f64>,
    /// The families that have work once event time is durable.
    pub(super) awaiting_durable_time: BTreeSet<FamilyId>,
    /// The families in which the oldest snapshot may be keeping something, with that snapshot's moment.
    pub(super) held_by_snapshot: BTreeMap<FamilyId, Moment>,
    /// The families that have several runs, so that their reads could pay for a merge.
    pub(super) sampled: BTreeSet<FamilyId>,
}

pub(super) struct Tracked {
    pub(super) family: Arc<FamilyState>,
    /// The runs that jobs hold.
    pub(super) busy: Vec<RunId>,
    /// How many manual compactions wait for those jobs to end.
    pub(super) waiting: usize,
    pub(super) read_costs: BTreeMap<RunId, u64>,
    reads_sampled: ReadTotals,
    unchecked_read_cost: u64,
    is_queued: bool,
}

/// At most one time for each family.
#[derive(Default)]
pub(super) struct Timers {
    in_order: BTreeSet<(Timestamp, FamilyId)>,
    by_family: HashMap<FamilyId, Timestamp>,
}

impl Timers {
    pub(super) fn set(&mut self, family: FamilyId, due: Option<Timestamp>) {
        if let Some(old) = self.by_family.remove(&family) {
            self.in_order.remove(&(old, family));
        }
        self.by_family.extend(due.map(|due| (family, due)));
        self.in_order.extend(due.map(|due| (due, family)));
    }

    pub(super) fn next(&self) -> Option<Timestamp> {
        self.in_order.first().map(|&(due, _)| due)
    }

    fn due_by(&self, now: Timestamp) -> impl Iterator<Item = FamilyId> {
        self.in_order.iter().take_while(move |(due, _)| *due <= now).map(|&(_, family)| family)
    }
}

impl Tracked {
    /// Charges the reads since the last sample to the runs that the family had then. Says whether there were any.
    pub(super) fn sample_reads(&mut self, tree: &Tree, policy: &Policy) -> bool {
        let totals = self.family.counts.read_totals();
        let before = std::mem::replace(&mut self.reads_sampled, totals);
        let probes_of_each_run = (totals.probes - before.probes) / self.read_costs.len().max(1) as u64;
        let cost = probes_of_each_run * policy.probe_cost + (totals.seeks - before.seeks) * policy.seek_cost;
        self.unchecked_read_cost += cost;
        let charged = |run: RunId| (run, self.read_costs.get(&run).map_or(0, |earlier| earlier + cost));
        self.read_costs = tree.runs.iter().filter(|_| tree.runs.len() > 1).map(|run| charged(run.id())).collect();
        cost > 0
    }
}

impl Agenda {
    pub(super) fn track(&mut self, family: &Arc<FamilyState>) -> &mut Tracked {
        self.families.entry(family.id).or_insert_with(|| Tracked {
            family: family.clone(),
            busy: Vec::new(),
            waiting: 0,
            read_costs: BTreeMap::new(),
            reads_sampled: ReadTotals::default(),
            unchecked_read_cost: 0,
            is_queued: false,
        })
    }

    pub(super) fn get(&self, family: FamilyId) -> Option<&Tracked> {
        self.families.get(&family)
    }

    pub(super) fn queue(&mut self, families: impl IntoIterator<Item = FamilyId>) {
        for id in families {
            if self.families.get_mut(&id).is_some_and(|tracked| !std::mem::replace(&mut tracked.is_queued, true)) {
                self.to_check.push_back(id);
            }
        }
    }

    pub(super) fn queue_all(&mut self) {
        self.queue(self.families.keys().copied().collect::<BTreeSet<_>>());
    }

    pub(super) fn queue_due(&mut self, time: Timestamp, wall: Timestamp) {
        self.queue(self.by_expiry.due_by(time).chain(self.by_age.due_by(wall)).collect::<Vec<_>>());
    }

    /// Queues the families whose snapshot has gone, and those whose reads have cost notably more. Says whether any of
    /// the sampled families is being read.
    pub(super) fn poll(&mut self, oldest_snapshot: Option<Moment>, policy: &Policy) -> bool {
        let freed = self.held_by_snapshot.iter().filter(|(_, moment)| Some(**moment) != oldest_snapshot);
        let (mut due, mut is_read): (Vec<_>, _) = (freed.map(|(&id, _)| id).collect(), false);
        for id in &self.sampled {
            let Some(tracked) = self.families.get_mut(id) else { continue };
            let Ok(view) = tracked.family.shared_view() else { continue };
            is_read |= tracked.sample_reads(&view.tree, policy);
            let least_cost = tracked.read_costs.values().min().copied().unwrap_or(0);
            due.extend((tracked.unchecked_read_cost >= UNCHECKED_READ_COST_MIN.max(least_cost / 16)).then_some(id));
        }
        self.queue(due);
        is_read
    }

    pub(super) fn needs_polling(&self) -> bool {
        !self.sampled.is_empty() || !self.held_by_snapshot.is_empty()
    }

    pub(super) fn has_queued(&self) -> bool {
        !self.to_check.is_empty()
    }

    /// The next family to check. All its reminders are cleared, for the check to set again.
    pub(super) fn pop(&mut self) -> Option<Arc<FamilyState>> {
        let id = self.to_check.pop_front()?;
        self.by_expiry.set(id, None);
        self.by_age.set(id, None);
        self.awaiting_durable_time.remove(&id);
        self.held_by_snapshot.remove(&id);
        self.sampled.remove(&id);
        let tracked = self.families.get_mut(&id)?;
        (tracked.is_queued, tracked.unchecked_read_cost) = (false, 0);
        Some(tracked.family.clone())
    }

    /// Stops tracking a family that was dropped. Call this just after [`pop`](Self::pop) has given it.
    pub(super) fn forget(&mut self, family: FamilyId) {
        self.behind.remove(&family);
        if self.families.get(&family).is_some_and(|tracked| tracked.waiting == 0) {
            self.families.remove(&family);
        }
    }
}
