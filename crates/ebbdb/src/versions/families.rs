//! The open families of a database, by id and by name.

use std::collections::BTreeMap;
use std::sync::Arc;

use ebbdb_base::{Error, ErrorKind, FamilyId};
use parking_lot::RwLock;

use crate::events::Amounts;
use crate::family::FamilyState;

pub(crate) struct Families(RwLock<FamiliesState>);

#[derive(Default)]
struct FamiliesState {
    by_id: BTreeMap<FamilyId, Arc<FamilyState>>,
    by_name: BTreeMap<String, Arc<FamilyState>>,
    /// The sum of the counts of those that were dropped.
    dropped_counts: Amounts,
}

impl FamiliesState {
    fn insert(&mut self, family: Arc<FamilyState>) {
        self.by_name.insert(family.name.clone(), family.clone());
        self.by_id.insert(family.id, family);
    }

    fn remove(&mut self, family: &FamilyState) {
        family.retire(Error::new(ErrorKind::NotFound, format!("the family {:?} was dropped", family.name)));
        self.by_id.remove(&family.id);
        self.by_name.remove(&family.name);
        self.dropped_counts = self.dropped_counts + family.counts.sum();
    }
}

impl Families {
    pub(super) fn new(families: &[Arc<FamilyState>]) -> Self {
        let mut state = FamiliesState::default();
        families.iter().for_each(|family| state.insert(family.clone()));
        Self(RwLock::new(state))
    }

    pub(crate) fn get(&self, id: FamilyId) -> Option<Arc<FamilyState>> {
        self.0.read().by_id.get(&id).cloned()
    }

    pub(crate) fn named(&self, name: &str) -> Option<Arc<FamilyState>> {
        self.0.read().by_name.get(name).cloned()
    }

    /// In the order of their creation.
    pub(crate) fn all(&self) -> Vec<Arc<FamilyState>> {
        self.0.read().by_id.values().cloned().collect()
    }

    /// As [`all`](Self::all), with the sum of the counts of the families that were dropped.
    pub(crate) fn all_and_dropped_counts(&self) -> (Vec<Arc<FamilyState>>, Amounts) {
        let state = self.0.read();
        (state.by_id.values().cloned().collect(), state.dropped_counts)
    }

    pub(crate) fn last_id(&self) -> Option<FamilyId> {
        self.0.read().by_id.keys().next_back().copied()
    }

    pub(super) fn insert(&self, family: Arc<FamilyState>) {
        self.0.write().insert(family);
    }

    pub(super) fn remove(&self, family: &FamilyState) {
        self.0.write().remove(family);
    }

    /// `families` must be in the order of their ids.
    pub(super) fn replace(&self, families: &[Arc<FamilyState>]) {
        let is_dropped = |old: &Arc<FamilyState>| families.binary_search_by_key(&old.id, |family| family.id).is_err();
        let dropped: Vec<_> = self.all().into_iter().filter(is_dropped).collect();
        let mut state = self.0.write();
        dropped.iter().for_each(|family| state.remove(family));
        families.iter().for_each(|family| state.insert(family.clone()));
    }

    pub(super) fn close(&self, reason: &Error) {
        let state = std::mem::take(&mut *self.0.write());
        state.by_id.values().for_each(|family| family.retire(reason.clone()));
    }
}
