//! Reads what is left of the manifest, and judges whether it can be believed.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use ebbdb_base::{DbId, FamilyId, Result, TableId};
use ebbdb_manifest::{Catalog, Change, Edit, MANIFEST, MANIFEST_NAME, TableEntry};
use ebbdb_wal::{LogIdentity, LogReader, TornTail};

use crate::source::Source;
use crate::{Damage, Loss, Repaired};

/// The empty record after each edit. Any edit is longer.
const VOUCHER_BYTES: u64 = 16;

/// What the manifest says.
#[derive(Default)]
pub(crate) struct SalvagedManifest {
    /// Its runs and logs are as they were before the first lost edit. Later changes to the rest are applied.
    pub(crate) catalog: Catalog,
    /// Whether any edit was read.
    pub(crate) has_edits: bool,
    /// Whether the catalog is complete, with no edit lost.
    pub(crate) is_complete: bool,
    /// An entry for each table that any edit has named.
    pub(crate) entries: BTreeMap<TableId, (FamilyId, TableEntry)>,
    /// The database whose logs belong here.
    pub(crate) db: Option<DbId>,
    /// No creation of a family below this id was lost.
    families_known_below: u32,
    dropped: BTreeSet<FamilyId>,
}

impl SalvagedManifest {
    pub(crate) fn gather(source: &Source<'_>, report: &mut Repaired) -> Result<Self> {
        let path = source.path.join(MANIFEST_NAME);
        let nothing = || Self { db: source.id, ..Self::default() };
        if !source.has_manifest {
            report.damage.push(Damage { path, bytes: None, loss: Loss::Catalog });
            return Ok(nothing());
        }
        let mend = |stored: LogIdentity| LogIdentity { db: source.id.unwrap_or(stored.db), ..stored };
        let (mut log, head) = LogReader::salvage(source.open(&path)?, &path, MANIFEST, mend)?;
        let mut report_damage =
            |bytes: Range<u64>, loss| report.damage.push(Damage { path: path.clone(), bytes: Some(bytes), loss });
        if let Some(head) = head {
            report_damage(head, Loss::Nothing);
        }
        let mut salvaged_manifest = Self { is_complete: true, db: Some(log.identity().db), ..Self::default() };
        let torn = salvaged_manifest.read(&mut log, &mut report_damage)?;
        if !salvaged_manifest.has_edits {
            return Ok(nothing());
        }
        if salvaged_manifest.is_foreign(source) {
            report_damage(0..log.size(), Loss::Catalog);
            return Ok(nothing());
        }
        if salvaged_manifest.is_complete && salvaged_manifest.is_out_of_date(source) {
            salvaged_manifest.is_complete = false;
            report_damage(torn.unwrap_or(log.size()..log.size()), Loss::Catalog);
        } else if let Some(torn) = torn {
            report.torn_tails.push(TornTail { path, offset: torn.start, bytes: torn.end - torn.start });
        }
        Ok(salvaged_manifest)
    }

    /// Returns the torn tail, if there is one.
    fn read(
        &mut self,
        log: &mut LogReader,
        mut report_damage: impl FnMut(Range<u64>, Loss),
    ) -> Result<Option<Range<u64>>> {
        loop {
            let start = log.offset();
            let lost = match log.next_record()?.map(Edit::decode) {
                Some(Ok(edit)) if self.take(&edit) => continue,
                Some(_) => start..log.offset(),
                None => log.skip_damage()?,
            };
            let is_last = lost.end == log.size();
            if is_last && self.has_edits {
                return Ok(Some(lost).filter(|lost| !lost.is_empty()));
            }
            let is_harmless = self.has_edits && lost.end - lost.start == VOUCHER_BYTES;
            self.is_complete &= is_harmless;
            report_damage(lost, if is_harmless { Loss::Nothing } else { Loss::Catalog });
            if is_last {
                return Ok(None);
            }
        }
    }

    /// Says whether the edit made sense.
    fn take(&mut self, edit: &Edit) -> bool {
        if self.is_complete {
            let mut catalog = self.catalog.clone();
            let is_snapshot = matches!(edit.changes.first(), Some(Change::Begin { .. }));
            if is_snapshot == self.has_edits || catalog.apply(edit).is_err() {
                return false;
            }
            (self.families_known_below, self.catalog, self.has_edits) = (catalog.next_family, catalog, true);
        }
        for change in &edit.changes {
            match *change {
                Change::Splice { family, ref insert, .. } => {
                    self.entries.extend(insert.iter().map(|entry| (entry.file.id, (family, entry.clone()))));
                }
                Change::DropFamily { family } => _ = self.dropped.insert(family),
                _ => {}
            }
            // Positions in runs mean nothing after a lost edit. A change to a family whose creation was lost fails.
            let is_positional =
                matches!(change, Change::Splice { .. } | Change::AddRun { .. } | Change::SetTier { .. });
            if !self.is_complete && !is_positional {
                let _ = self.catalog.apply(&change.clone().into());
            }
        }
        true
    }

    /// Whether nothing else in the directory is of the manifest's database.
    fn is_foreign(&self, source: &Source<'_>) -> bool {
        source.id.is_some_and(|id| Some(id) != self.db)
            && !self.entries.keys().any(|id| source.tables.contains_key(id))
            && !source.logs.values().any(|log| Some(log.identity.db) == self.db)
    }

    /// Whether the files show edits that the manifest lacks: it does not know a log that is in use, or unknown tables
    /// are there in place of files that it names.
    fn is_out_of_date(&self, source: &Source<'_>) -> bool {
        let named: BTreeSet<_> = self.catalog.entries().map(|entry| entry.file.id).collect();
        let has_later_log =
            source.logs.range(self.catalog.next_log..).any(|(_, log)| log.has_records && self.owns(log.identity));
        let misses_files = named.iter().any(|id| !source.tables.contains_key(id))
            || self.catalog.logs.iter().any(|number| !source.logs.contains_key(number));
        let has_strangers =
            source.tables.iter().any(|(id, table)| table.origin.is_some() && !self.entries.contains_key(id));
        has_later_log || (misses_files && has_strangers)
    }

    pub(crate) fn owns(&self, log: LogIdentity) -> bool {
        self.db.is_none_or(|db| db == log.db)
    }

    pub(crate) fn is_dropped(&self, family: FamilyId) -> bool {
        self.dropped.contains(&family)
            || (family.0 < self.families_known_below && !self.catalog.families.contains_key(&family))
    }
}
