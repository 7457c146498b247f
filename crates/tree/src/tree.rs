//! One family's tables, open, as of one edit.

use std::collections::HashSet;
use std::sync::Arc;

use ebbdb_base::{FamilyId, KeyOrder, Result, Span, TtlHistory};
use ebbdb_manifest::{Change, FamilyRecord, Settings, TableEntry};
use ebbdb_sst::{Table, TableFile};

use crate::{Run, VirtualTable};

/// A family's runs and options. It never changes: an edit makes another, which shares the untouched runs.
pub struct Tree {
    /// Newest first.
    pub runs: Vec<Arc<Run>>,
    /// The order of its keys.
    pub order: KeyOrder,
    /// The family.
    pub id: FamilyId,
    /// What the manifest says of it.
    pub record: Arc<FamilyRecord>,
}

impl Tree {
    /// Joins a record to its tables, which `open` supplies for the runs that `previous` does not have.
    pub fn new(
        id: FamilyId,
        record: Arc<FamilyRecord>,
        order: KeyOrder,
        previous: Option<&Self>,
        mut open: impl FnMut(&TableFile) -> Result<Arc<Table>>,
    ) -> Result<Self> {
        let known = previous.map_or(&[][..], |tree| &tree.runs);
        let runs = record.runs.iter().map(|run| {
            if let Some(same) = known.iter().find(|known| Arc::ptr_eq(&known.record, run)) {
                return Ok(same.clone());
            }
            let virtual_tables =
                run.tables.iter().map(|entry| Ok(VirtualTable::new(entry.clone(), open(&entry.file)?)));
            Run::new(run.clone(), virtual_tables.collect::<Result<_>>()?, &order).map(Arc::new)
        });
        Ok(Self { runs: runs.collect::<Result<_>>()?, order, id, record })
    }

    /// Its stored options.
    #[inline]
    pub fn settings(&self) -> &Settings {
        &self.record.settings
    }

    /// Its TTLs.
    #[inline]
    pub fn ttl(&self) -> &TtlHistory {
        &self.record.ttl
    }

    /// Every virtual table of every run.
    pub fn virtual_tables(&self) -> impl Iterator<Item = &VirtualTable> + Clone {
        self.runs.iter().flat_map(|run| run.virtual_tables())
    }

    /// One virtual table for each file, though clipping may have split a file into several.
    pub fn distinct_tables(&self) -> impl Iterator<Item = &VirtualTable> {
        let mut seen = HashSet::new();
        self.virtual_tables()
            .filter(move |virtual_table| !virtual_table.is_clipped() || seen.insert(virtual_table.table().id()))
    }

    /// About how much disk its visible keys take.
    pub fn bytes(&self) -> u64 {
        self.runs.iter().map(|run| run.bytes()).fold(0, u64::saturating_add)
    }

    /// How much disk its tables take, clipped parts included.
    pub fn file_bytes(&self) -> u64 {
        self.distinct_tables().map(|virtual_table| virtual_table.table().size()).sum()
    }

    /// The change that puts `tables` in place of whatever `run` holds in `span`, clipping the virtual tables at its ends.
    pub fn replace(&self, run: &Run, span: &Span, tables: Vec<TableEntry>) -> Result<Change> {
        let positions = run.positions_in(span);
        let old = &run.virtual_tables()[positions.clone()];
        let remnant = |virtual_table: Option<&VirtualTable>, side: usize| {
            virtual_table
                .and_then(|virtual_table| {
                    Some(virtual_table.narrowed(virtual_table.span().without(span, &self.order)[side].take()?))
                })
                .transpose()
        };
        let insert = remnant(old.first(), 0)?.into_iter().chain(tables).chain(remnant(old.last(), 1)?).collect();
        Ok(Change::Splice { family: self.id, run: run.id(), at: positions.start, remove: positions.len(), insert })
    }
}
