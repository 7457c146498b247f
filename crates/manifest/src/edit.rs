//! Changes to a catalog.

use std::sync::Arc;

use ebbdb_base::{Error, FamilyId, Result, SeqNo, Timestamp, TtlChange};

use crate::{Catalog, FamilyRecord, RunId, RunRecord, Settings, TableEntry, Tier, TimeSource};

/// Changes that take effect together or not at all.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Edit {
    /// They apply in order.
    pub changes: Vec<Change>,
}

/// One change. None of them compares keys, so a manifest can be read without the comparators.
#[derive(Clone, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "the fields are those of the catalog")]
pub enum Change {
    /// Opens a snapshot of a whole catalog.
    Begin {
        time_source: TimeSource,
        next_family: u32,
        next_run: u64,
        next_log: u64,
    },
    /// Raises the durable sequence number and times.
    Advance {
        seq: SeqNo,
        time: Timestamp,
        wall: Timestamp,
    },
    /// Adds the log of this number.
    AddLog(u64),
    RetireLogs(Retirement),
    CreateFamily {
        family: FamilyId,
        name: String,
        comparator: String,
    },
    DropFamily {
        family: FamilyId,
    },
    Configure {
        family: FamilyId,
        settings: Settings,
    },
    ChangeTtl {
        family: FamilyId,
        change: TtlChange,
    },
    /// Adds an empty run, as the newest. A run that is empty at the end of an edit is removed.
    AddRun {
        family: FamilyId,
        run: RunId,
    },
    SetTier {
        family: FamilyId,
        run: RunId,
        tier: Tier,
    },
    /// Replaces `remove` entries of a run, from position `at` on.
    Splice {
        family: FamilyId,
        run: RunId,
        at: usize,
        remove: usize,
        insert: Vec<TableEntry>,
    },
}

/// Forgets logs that a flush has made needless.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Retirement {
    /// They are those under this number.
    pub below: u64,
    /// The end of the last commit in them.
    pub last_logged: SeqNo,
}

impl Change {
    /// The family that it changes.
    pub fn family(&self) -> Option<FamilyId> {
        match *self {
            Self::Begin { .. } | Self::Advance { .. } | Self::AddLog(_) | Self::RetireLogs(_) => None,
            Self::CreateFamily { family, .. }
            | Self::DropFamily { family }
            | Self::Configure { family, .. }
            | Self::ChangeTtl { family, .. }
            | Self::AddRun { family, .. }
            | Self::SetTier { family, .. }
            | Self::Splice { family, .. } => Some(family),
        }
    }
}

impl Edit {
    /// Adds a change.
    pub fn push(&mut self, change: Change) {
        self.changes.push(change);
    }

    /// Puts `tables` on top of a family as a new run.
    pub fn add_run(&mut self, family: FamilyId, run: RunId, tables: Vec<TableEntry>) {
        self.push(Change::AddRun { family, run });
        self.push(Change::Splice { family, run, at: 0, remove: 0, insert: tables });
    }
}

impl From<Change> for Edit {
    fn from(change: Change) -> Self {
        Self { changes: vec![change] }
    }
}

fn contradiction(what: &str) -> Error {
    Error::corruption(format!("an edit of the manifest {what}"))
}

impl Catalog {
    /// The edit that makes this catalog from an empty one.
    pub fn snapshot(&self) -> Edit {
        let Self { time_source, seq, time, wall, next_family, next_run, next_log, .. } = *self;
        let mut edit = Edit::from(Change::Begin { time_source, next_family, next_run, next_log });
        edit.push(Change::Advance { seq, time, wall });
        edit.changes.extend(self.logs.iter().copied().map(Change::AddLog));
        edit.push(Change::RetireLogs(Retirement { below: 0, last_logged: self.last_logged }));
        for (&family, record) in &self.families {
            edit.push(Change::CreateFamily {
                family,
                name: record.name.clone(),
                comparator: record.comparator.clone(),
            });
            edit.push(Change::Configure { family, settings: record.settings.clone() });
            edit.changes.extend(record.ttl.changes.iter().map(|&change| Change::ChangeTtl { family, change }));
            for run in record.runs.iter().rev() {
                edit.add_run(family, run.id, run.tables.clone());
                edit.push(Change::SetTier { family, run: run.id, tier: run.tier });
            }
        }
        edit
    }

    /// Applies an edit. After an error the catalog is half changed, so apply to a clone what may fail.
    pub fn apply(&mut self, edit: &Edit) -> Result<()> {
        edit.changes.iter().try_for_each(|change| self.apply_change(change))?;
        for family in edit.changes.iter().filter_map(Change::family) {
            if let Some(record) = self.families.get_mut(&family) {
                Arc::make_mut(record).runs.retain(|run| !run.tables.is_empty());
            }
        }
        Ok(())
    }

    fn apply_change(&mut self, change: &Change) -> Result<()> {
        match *change {
            Change::Begin { time_source, next_family, next_run, next_log } => {
                *self = Self { id: self.id, time_source, next_family, next_run, next_log, ..Self::default() };
            }
            Change::Advance { seq, time, wall } => {
                (self.seq, self.time, self.wall) = (self.seq.max(seq), self.time.max(time), self.wall.max(wall));
            }
            Change::AddLog(number) => {
                self.logs.insert(number);
                self.next_log = self.next_log.max(number + 1);
            }
            Change::RetireLogs(Retirement { below, last_logged }) => {
                self.logs.retain(|&number| number >= below);
                self.last_logged = self.last_logged.max(last_logged);
            }
            Change::CreateFamily { family, ref name, ref comparator } => {
                let record =
                    FamilyRecord { name: name.clone(), comparator: comparator.clone(), ..FamilyRecord::default() };
                let next = family.0.checked_add(1).ok_or_else(|| contradiction("has run out of family ids"))?;
                self.next_family = self.next_family.max(next);
                if self.families.insert(family, Arc::new(record)).is_some() {
                    return Err(contradiction("creates a family twice"));
                }
            }
            Change::DropFamily { family } => {
                self.family_mut(family)?;
                self.families.remove(&family);
            }
            Change::Configure { family, ref settings } => self.family_mut(family)?.settings = settings.clone(),
            Change::ChangeTtl { family, change } => self.family_mut(family)?.ttl.changes.push(change),
            Change::AddRun { family, run } => {
                self.next_run = self.next_run.max(run.0 + 1);
                let runs = &mut self.family_mut(family)?.runs;
                if runs.iter().any(|other| other.id == run) {
                    return Err(contradiction("adds a run twice"));
                }
                runs.insert(0, Arc::new(RunRecord { id: run, tier: Tier::L0, tables: Vec::new() }));
            }
            Change::SetTier { family, run, tier } => self.run_mut(family, run)?.tier = tier,
            Change::Splice { family, run, at, remove, ref insert } => {
                let tables = &mut self.run_mut(family, run)?.tables;
                let end = at.checked_add(remove).filter(|&end| end <= tables.len());
                tables.splice(at..end.ok_or_else(|| contradiction("removes unknown tables"))?, insert.iter().cloned());
            }
        }
        Ok(())
    }

    fn family_mut(&mut self, family: FamilyId) -> Result<&mut FamilyRecord> {
        self.families.get_mut(&family).map(Arc::make_mut).ok_or_else(|| contradiction("names an unknown family"))
    }

    fn run_mut(&mut self, family: FamilyId, id: RunId) -> Result<&mut RunRecord> {
        let run = self.family_mut(family)?.runs.iter_mut().find(|run| run.id == id);
        run.map(Arc::make_mut).ok_or_else(|| contradiction("names an unknown run"))
    }
}
