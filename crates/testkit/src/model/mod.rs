//! What a database should hold: ordered maps, and the rules of expiry as users are told them.
//!
//! It takes only plain types from the engine, and none of its logic.

mod cursor;
mod family;
mod time;

use std::collections::BTreeMap;
use std::sync::Arc;

pub(crate) use self::cursor::CursorModel;
pub(crate) use self::family::{Entry, FamilyModel, Item, Mutation};
pub(crate) use self::time::{PROBATION, Times};
use crate::workload::{FamilyNo, FamilySpec, Millis, Options, Slot};

pub(crate) type Writes = Vec<(FamilyNo, Mutation)>;

/// A whole database. A clone is cheap, and is a snapshot.
#[derive(Clone, Debug, Default)]
pub(crate) struct Model {
    pub families: BTreeMap<FamilyNo, Arc<FamilyModel>>,
    pub prepared: BTreeMap<Slot, Arc<Writes>>,
    pub times: Times,
    /// A database that holds this state must trust at least this time, even after a crash.
    pub time_floor: Millis,
}

/// Something that takes effect whole or not at all.
#[derive(Clone, Debug)]
pub(crate) enum Change {
    Commit { writes: Writes, advance: Option<Millis>, phase: Phase },
    Create(FamilyNo, FamilySpec),
    Configure(FamilyNo, Options),
    Drop(FamilyNo),
}

/// A commit's part in a two-phase commit.
#[derive(Clone, Debug)]
pub(crate) enum Phase {
    Only,
    Prepares(Slot, Arc<Writes>),
    Decides(Slot),
}

/// What was read from a database.
#[derive(Debug, Default)]
pub(crate) struct Contents {
    pub times: Times,
    /// Known only just after an open for writing.
    pub prepared: Option<Vec<Slot>>,
    pub families: BTreeMap<FamilyNo, (Option<Millis>, Vec<Entry>)>,
}

impl Model {
    /// Applies a change that was made at `times`. Returns `None` if it needs a family that is not there.
    pub fn apply(&mut self, change: &Change, times: Times) -> Option<()> {
        self.times = self.times.max(times);
        match change {
            Change::Commit { writes, advance, phase } => {
                match phase {
                    Phase::Only => {}
                    Phase::Prepares(slot, writes) => _ = self.prepared.insert(*slot, writes.clone()),
                    Phase::Decides(slot) => _ = self.prepared.remove(slot),
                }
                self.time_floor = self.time_floor.max(advance.unwrap_or(0));
                for (family, mutation) in writes {
                    Arc::make_mut(self.families.get_mut(family)?).apply(mutation);
                }
            }
            Change::Create(family, spec) => _ = self.families.insert(*family, Arc::new(FamilyModel::new(spec))),
            Change::Configure(family, options) => {
                let family = Arc::make_mut(self.families.get_mut(family)?);
                if options.ttl.is_some_and(|ttl| ttl != family.ttl()) {
                    self.time_floor = self.time_floor.max(times.trusted);
                }
                family.configure(options, times);
            }
            Change::Drop(family) => {
                self.families.remove(family);
                self.prepared
                    .values_mut()
                    .for_each(|writes| Arc::make_mut(writes).retain(|(other, _)| other != family));
            }
        }
        Some(())
    }

    /// After a clean close, nothing that has expired by the trusted time may return, whatever the clock says.
    pub fn close(&mut self) {
        let floors = self.families.values().map(|family| family.time_needed(self.times.trusted));
        self.time_floor = floors.fold(self.time_floor, Millis::max);
    }

    /// Whether an entry that is alive at `time` will expire.
    pub fn has_perishable_data(&self, time: Millis) -> bool {
        self.families.values().any(|family| family.has_perishable_data(time))
    }

    /// Whether this is a state that reads as `contents`, at their time.
    pub fn explains(&self, contents: &Contents) -> bool {
        self.families.keys().eq(contents.families.keys())
            && self.has_prepared_of(contents)
            && (self.families.values().zip(contents.families.values()))
                .all(|(family, (ttl, entries))| family.ttl() == *ttl && family.explains(entries, contents.times.now))
    }

    fn has_prepared_of(&self, contents: &Contents) -> bool {
        contents.prepared.as_ref().is_none_or(|slots| self.prepared.keys().eq(slots))
    }

    /// Says how `contents` differ from this state.
    pub fn difference(&self, contents: &Contents) -> String {
        if !self.has_prepared_of(contents) {
            return format!("{:?} are prepared, not {:?}", contents.prepared, self.prepared.keys());
        }
        if !self.families.keys().eq(contents.families.keys()) {
            return format!("the families are {:?}, not {:?}", contents.families.keys(), self.families.keys());
        }
        for ((number, family), (ttl, entries)) in self.families.iter().zip(contents.families.values()) {
            if family.ttl() != *ttl {
                return format!("family {number} has the TTL {ttl:?}, not {:?}", family.ttl());
            }
            if !family.explains(entries, contents.times.now) {
                return format!(
                    "at {}, family {number} has {}",
                    contents.times.now,
                    family.difference(entries, contents.times.now)
                );
            }
        }
        format!(
            "the time is {:?}, where it was {:?} and must be at least {}",
            contents.times, self.times, self.time_floor
        )
    }
}
