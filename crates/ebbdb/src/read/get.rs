//! Reads one key.

use std::cell::Cell;
use std::sync::Arc;

use ebbdb_base::{InternalEntry, KeyHash, Result, SeqNo};
use ebbdb_sst::{FilterProbe, ReadPattern, Table, TableReader};
use ebbdb_tree::VirtualTable;
use ebbdb_tree::{Base, OperandChain, ReadPoint, Visibility};
use smallvec::SmallVec;

use super::BatchView;
use crate::events::{ReadTally, Reads};
use crate::family::{FamilyState, SuperVersion};

/// This many filters are asked before any answer is needed, so that their cache misses overlap.
const PROBES_AT_ONCE: usize = 32;

/// A thread keeps the buffers of its last merge if they are no larger than this, so that the next allocates nothing.
const REUSED_BYTES_MAX: usize = 16 << 10;

thread_local! {
    static REUSED_OPERANDS: Cell<OperandChain> = Cell::default();
    static REUSED_VALUE: Cell<Vec<u8>> = Cell::default();
}

/// Starts the cache misses of a later [`Get`].
#[inline]
pub(crate) fn prefetch(view: &SuperVersion, key: &[u8], hash: KeyHash) {
    view.memtables.iter().for_each(|memtable| memtable.prefetch(hash));
    // An error here comes again in the get.
    view.tree
        .runs
        .iter()
        .filter_map(|run| run.table_near(key))
        .for_each(|virtual_table| _ = virtual_table.table().probe(hash));
}

/// A block of a table, which would hold some key and is on its way from memory.
#[derive(Clone, Copy)]
pub(crate) struct PrefetchHint<'a> {
    virtual_table: &'a VirtualTable,
    block: usize,
}

impl<'a> PrefetchHint<'a> {
    /// Goes on from [`prefetch`], once its cache misses have had time to end.
    #[inline]
    pub(crate) fn to(view: &'a SuperVersion, key: &[u8], hash: KeyHash) -> Option<Self> {
        let mut virtual_tables = view.tree.runs.iter().filter_map(|run| run.table_near(key));
        let may_hold = |table: &Table| table.is_mapped() && table.probe(hash).is_ok_and(FilterProbe::may_contain);
        let virtual_table = virtual_tables.find(|virtual_table| may_hold(virtual_table.table()))?;
        virtual_table.table().prefetch_key(key).map(|block| Self { virtual_table, block })
    }
}

/// Whether a write after `since` has touched `key`. A snapshot from no later than that must be open.
pub(crate) fn has_changed(view: &SuperVersion, key: &[u8], since: SeqNo) -> Result<bool> {
    let hash = KeyHash::of(key);
    for memtable in &view.memtables {
        let written = memtable.versions(key, hash).next().map_or(SeqNo(0), |version| version.seq);
        let newest = written.max(memtable.covering_seq(key, SeqNo::MAX));
        if newest != SeqNo(0) {
            return Ok(newest > since);
        }
    }
    if view.tables_seq <= since {
        return Ok(false);
    }
    let virtual_tables = view.tree.runs.iter().filter_map(|run| run.table_near(key));
    for virtual_table in virtual_tables.filter(|virtual_table| virtual_table.entry().seqs.1 > since) {
        let mut reader = TableReader::new(ReadPattern::Lookups);
        let is_written = reader.find(virtual_table.table(), key)? && virtual_table.adjust(reader.version()).seq > since;
        if is_written || virtual_table.covering_seq(key, SeqNo::MAX) > since {
            return Ok(true);
        }
    }
    Ok(false)
}

/// The one virtual table of a run that may hold a key, and the question to its filter.
struct Candidate<'a> {
    virtual_table: &'a VirtualTable,
    /// `None` if the filter could not be read. The search of the table then decides, or fails too.
    probe: Option<FilterProbe<'a>>,
}

impl Candidate<'_> {
    #[inline]
    fn may_hold_key(&self) -> bool {
        self.probe.is_none_or(FilterProbe::may_contain)
    }
}

/// One key, read as of one moment.
pub(crate) struct Get<'a> {
    family: &'a Arc<FamilyState>,
    view: &'a SuperVersion,
    read_point: &'a ReadPoint,
    key: &'a [u8],
    deleted_below: SeqNo,
    operands: OperandChain,
    pub(crate) hint: Option<PrefetchHint<'a>>,
    pub(crate) tally: ReadTally<'a>,
}

impl<'a> Get<'a> {
    #[inline]
    pub(crate) fn new(
        family: &'a Arc<FamilyState>,
        view: &'a SuperVersion,
        read_point: &'a ReadPoint,
        key: &'a [u8],
    ) -> Self {
        Self {
            family,
            view,
            read_point,
            key,
            deleted_below: SeqNo(0),
            operands: OperandChain::default(),
            hint: None,
            tally: family.counts.reads(),
        }
    }

    /// As [`run`](Self::run), with uncommitted writes on top.
    pub(crate) fn run_under<T>(
        &mut self,
        batch_view: &BatchView,
        hash: KeyHash,
        read: impl FnOnce(&[u8]) -> T,
    ) -> Result<Option<T>> {
        for version in batch_view.versions(self.key, hash) {
            if let Some(base) = self.offer(&batch_view.adjust(version, self.read_point.seq), false) {
                return self.finish(base, read);
            }
        }
        self.run(hash, read)
    }

    /// Lends the key's value to `read`, from where it lies.
    #[inline]
    pub(crate) fn run<T>(&mut self, hash: KeyHash, read: impl FnOnce(&[u8]) -> T) -> Result<Option<T>> {
        let Self { view, read_point, key, .. } = *self;
        for memtable in &view.memtables {
            self.note_tombstone(memtable.covering_seq(key, read_point.seq));
            let mut versions = memtable.versions(key, hash);
            versions.skip_newer(read_point.seq);
            for version in versions {
                if let Some(base) = self.offer(&version, true) {
                    return self.finish(base, read);
                }
            }
        }

        self.in_tables(hash, read)
    }

    #[inline]
    fn in_tables<T>(&mut self, hash: KeyHash, read: impl FnOnce(&[u8]) -> T) -> Result<Option<T>> {
        let Self { view, read_point, key, .. } = *self;
        for runs in view.tree.runs.chunks(PROBES_AT_ONCE) {
            let mut candidates = SmallVec::<[Candidate<'_>; PROBES_AT_ONCE]>::new();
            for virtual_table in runs.iter().filter_map(|run| run.table_near(key)) {
                candidates.push(Candidate { virtual_table, probe: virtual_table.table().probe(hash).ok() });
            }
            // Operands that expire are never folded, so they lie in many runs, and all of those blocks will be needed.
            if view.operator.is_some() && candidates.len() > 1 && self.family.is_timed() {
                let hits = candidates.iter().filter(|candidate| candidate.may_hold_key());
                hits.for_each(|hit| _ = hit.virtual_table.table().prefetch_key(key));
            }
            for candidate @ Candidate { virtual_table, .. } in &candidates {
                // A range tombstone hides all that is in older sources.
                if self.deleted_below != SeqNo(0) {
                    return self.finish(Base::Absent, read);
                }
                self.note_tombstone(virtual_table.covering_seq(key, read_point.seq));
                if !candidate.may_hold_key() {
                    self.tally.add(Reads::FilterSkips, 1);
                    continue;
                }
                let mut reader = TableReader::new(ReadPattern::Lookups);
                let mut has_version = self.search(virtual_table, &mut reader)?;
                while has_version {
                    if let Some(base) = self.offer(&virtual_table.adjust(reader.version()), true) {
                        return self.finish(base, read);
                    }
                    has_version = reader.older(virtual_table.table())?;
                }
            }
        }
        self.finish(Base::Absent, read)
    }

    /// Takes `reader` to the newest version in `virtual_table` that is not too new, and says whether there is one.
    #[inline]
    fn search(&mut self, virtual_table: &VirtualTable, reader: &mut TableReader) -> Result<bool> {
        let has_key = match self.hint.filter(|hint| std::ptr::eq(hint.virtual_table, virtual_table)) {
            Some(hint) => reader.find_in(virtual_table.table(), hint.block, self.key)?,
            None => reader.find(virtual_table.table(), self.key)?,
        };
        let has_version = has_key && virtual_table.skip_newer(reader, self.read_point.seq)?;
        self.tally.add(Reads::TableSearches, 1);
        self.tally.add(Reads::FilterFalsePositives, (!has_key).into());
        self.tally.add_blocks(reader.take_block_reads());
        Ok(has_version)
    }

    #[inline]
    fn note_tombstone(&mut self, seq: SeqNo) {
        self.deleted_below = self.deleted_below.max(seq);
    }

    /// Takes the next older version. If that settles the key, returns the value under the operands.
    #[inline]
    fn offer<'v>(&mut self, version: &InternalEntry<'v>, is_committed: bool) -> Option<Base<'v>> {
        match self.read_point.judge(version, self.deleted_below) {
            Visibility::Skip => None,
            Visibility::Operand => {
                if self.operands.is_empty() {
                    self.operands = REUSED_OPERANDS.try_with(Cell::take).unwrap_or_default();
                }
                self.operands
                    .push(&self.view.merge_cache, self.key, self.read_point, version, is_committed)
                    .then_some(Base::Cached)
            }
            Visibility::Value => Some(Base::Value(*version)),
            Visibility::Absent => Some(Base::Absent),
        }
    }

    #[inline]
    fn finish<T>(&mut self, base: Base<'_>, read: impl FnOnce(&[u8]) -> T) -> Result<Option<T>> {
        if self.operands.is_empty() {
            return Ok(if let Base::Value(version) = base { Some(read(version.value)) } else { None });
        }
        let mut merged = REUSED_VALUE.try_with(Cell::take).unwrap_or_default();
        self.operands.merge(self.view.merge_context()?, self.key, self.read_point, base, &mut merged)?;
        let outcome = read(&merged);
        if self.operands.operands.capacity() + merged.capacity() <= REUSED_BYTES_MAX {
            self.operands.clear();
            _ = REUSED_OPERANDS.try_with(|reused| reused.set(std::mem::take(&mut self.operands)));
            _ = REUSED_VALUE.try_with(|reused| reused.set(merged));
        }
        Ok(Some(outcome))
    }
}
