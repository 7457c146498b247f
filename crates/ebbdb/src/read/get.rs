//! Reads one key.

use std::cell::Cell;
use std::sync::Arc;

use ebbdb_base::{KeyHash, Result, SeqNo, Version};
use ebbdb_compaction::{Lens, Operands, Verdict};
use ebbdb_manifest::Slice;
use ebbdb_sst::{FilterProbe, ReadPattern, Table, TableReader};

use super::{Layer, toll};
use crate::engine::{FamilyState, View};
use crate::monitor::{ReadTally, Reads};

const FEW_PROBES: usize = 12;
/// Enough for a family that expires in windows.
const PROBES_MAX: usize = 32;
/// After this many gets in a row have ended in the oldest run, its index is searched while the filters are on their way.
const STREAK_MIN: u8 = 3;
const OPERANDS_UNFOLDED_MAX: usize = 32;
/// A folded value takes no more memory than its operands' headers did, so a list that grows is not copied over and over.
const FOLDED_BYTES_PER_OPERAND: usize = 24;

/// A thread keeps the buffers of its last merge if they are no larger than this, so that the next allocates nothing.
const SPARE_BYTES_MAX: usize = 16 << 10;

thread_local! {
    /// How many of this thread's gets in a row have ended in the oldest run.
    static STREAK: Cell<u8> = const { Cell::new(0) };
    static SPARE_OPERANDS: Cell<Operands> = Cell::default();
    static SPARE_VALUE: Cell<Vec<u8>> = Cell::default();
}

/// Starts the cache misses of a later [`Get`].
#[inline]
pub(crate) fn prefetch(view: &View, key: &[u8], hash: KeyHash) {
    view.memtables.iter().for_each(|memtable| memtable.prefetch(hash));
    // An error here comes again in the get.
    view.tree.runs.iter().filter_map(|run| run.slice_near(key)).for_each(|slice| _ = slice.table().probe(hash));
}

/// A block of a table, which would hold some key and is on its way from memory.
#[derive(Clone, Copy)]
pub(crate) struct Lead<'a> {
    slice: &'a Slice,
    block: usize,
}

impl<'a> Lead<'a> {
    #[inline]
    fn in_slice(slice: &'a Slice, key: &[u8]) -> Option<Self> {
        slice.table().prefetch_key(key).map(|block| Self { slice, block })
    }

    /// Goes on from [`prefetch`], once its cache misses have had time to end.
    #[inline]
    pub(crate) fn to(view: &'a View, key: &[u8], hash: KeyHash) -> Option<Self> {
        let mut slices = view.tree.runs.iter().filter_map(|run| run.slice_near(key));
        let may_hold = |table: &Table| table.is_mapped() && table.probe(hash).is_ok_and(FilterProbe::may_contain);
        Self::in_slice(slices.find(|slice| may_hold(slice.table()))?, key)
    }
}

/// Whether a write after `since` has touched `key`. A snapshot from no later than that must be open.
pub(crate) fn has_changed(view: &View, key: &[u8], since: SeqNo) -> Result<bool> {
    let hash = KeyHash::of(key);
    for memtable in &view.memtables {
        let deleted = memtable.with_range_deletes(|deletes| deletes.covering_seq(key, SeqNo::MAX));
        if let Some(newest) = memtable.versions(key, hash).next().map(|version| version.seq).max(deleted)
            && newest != SeqNo(0)
        {
            return Ok(newest > since);
        }
    }
    if view.tables_seq <= since {
        return Ok(false);
    }
    let slices = view.tree.runs.iter().filter_map(|run| run.slice_near(key));
    for slice in slices.filter(|slice| slice.entry().seqs.1 > since) {
        let mut reader = TableReader::new(ReadPattern::Lookups);
        let is_written = reader.find(slice.table(), key)? && slice.adjust(reader.version()).seq > since;
        if is_written || slice.covering_seq(key, SeqNo::MAX) > since {
            return Ok(true);
        }
    }
    Ok(false)
}

/// One key, read as of one moment.
pub(crate) struct Get<'a> {
    family: &'a Arc<FamilyState>,
    view: &'a View,
    lens: &'a Lens,
    pub(crate) key: &'a [u8],
    deleted_below: SeqNo,
    operands: Operands,
    pub(crate) lead: Option<Lead<'a>>,
    pub(crate) tally: ReadTally<'a>,
    /// Set if the read went through many operands for a short value, so that storing the value would pay.
    pub(crate) is_worth_folding: bool,
}

impl<'a> Get<'a> {
    #[inline]
    pub(crate) fn new(family: &'a Arc<FamilyState>, view: &'a View, lens: &'a Lens, key: &'a [u8]) -> Self {
        Self {
            family,
            view,
            lens,
            key,
            deleted_below: SeqNo(0),
            operands: Operands::default(),
            lead: None,
            tally: family.counts.reads(),
            is_worth_folding: false,
        }
    }

    /// As [`run`](Self::run), with uncommitted writes on top.
    pub(crate) fn run_under<T>(
        &mut self,
        layer: &Layer,
        hash: KeyHash,
        read: impl FnOnce(&[u8]) -> T,
    ) -> Result<Option<T>> {
        for version in layer.versions(self.key, hash) {
            if let Some(base) = self.offer(&layer.adjust(version, self.lens.seq)) {
                return self.finish(base, read);
            }
        }
        self.run(hash, read)
    }

    /// Lends the key's value to `read`, from where it lies.
    #[inline]
    pub(crate) fn run<T>(&mut self, hash: KeyHash, read: impl FnOnce(&[u8]) -> T) -> Result<Option<T>> {
        let Self { view, lens, key, .. } = *self;
        for memtable in &view.memtables {
            self.note_tombstone(
                memtable.with_range_deletes(|deletes| deletes.covering_seq(key, lens.seq)).unwrap_or_default(),
            );
            for version in memtable.versions(key, hash) {
                if let Some(base) = self.offer(&version) {
                    return self.finish(base, read);
                }
            }
        }

        toll::charge(self.family, view, toll::GET_BYTES);
        // A family at rest is often one run, which need not pay for room for many probes.
        match view.tree.runs.len() {
            1 => self.in_tables::<1, T>(hash, read),
            ..=FEW_PROBES => self.in_tables::<FEW_PROBES, T>(hash, read),
            _ => self.in_tables::<PROBES_MAX, T>(hash, read),
        }
    }

    /// Asks `PROBES` filters before any answer is needed, so that their cache misses overlap.
    #[inline]
    fn in_tables<const PROBES: usize, T>(&mut self, hash: KeyHash, read: impl FnOnce(&[u8]) -> T) -> Result<Option<T>> {
        let Self { view, lens, key, .. } = *self;
        let streak = STREAK.replace(0);
        for runs in view.tree.runs.chunks(PROBES) {
            let mut probes = [None; PROBES];
            for (probe, run) in probes.iter_mut().zip(runs) {
                *probe = run.slice_near(key).map(|slice| (slice, slice.table().probe(hash).ok()));
            }
            // Operands that expire are never folded, so they lie in many runs, and all are needed.
            if PROBES > 1 && view.operator.is_some() && self.family.is_timed() {
                let hits = probes[..runs.len()]
                    .iter()
                    .flatten()
                    .filter(|(_, probe)| probe.is_some_and(FilterProbe::may_contain));
                hits.for_each(|(slice, _)| _ = slice.table().prefetch_key(key));
            }
            let oldest = probes[runs.len() - 1].map(|(slice, _)| slice);
            let lead = self.lead.or_else(|| Lead::in_slice(oldest.filter(|_| streak >= STREAK_MIN)?, key));
            for (run, probe) in runs.iter().zip(&probes) {
                let Some((slice, probe)) = *probe else { continue };
                // A tombstone hides all that is in older sources.
                if self.deleted_below != SeqNo(0) {
                    return self.finish(None, read);
                }
                if run.has_range_deletes() {
                    self.note_tombstone(slice.covering_seq(key, lens.seq));
                }
                // A probe that failed fails again in `find`.
                if probe.is_some_and(|probe| !probe.may_contain()) {
                    self.tally.add(Reads::FilterSkips, 1);
                    continue;
                }
                let mut reader = TableReader::new(ReadPattern::Lookups);
                let mut has_version = match lead.filter(|lead| std::ptr::eq(lead.slice, slice)) {
                    Some(lead) => reader.find_in(slice.table(), lead.block, key)?,
                    None => reader.find(slice.table(), key)?,
                };
                if has_version && oldest.is_some_and(|oldest| std::ptr::eq(oldest, slice)) {
                    STREAK.set(streak.saturating_add(1));
                }
                self.tally.add(Reads::TableSearches, 1);
                self.tally.add(Reads::FilterFalsePositives, (!has_version).into());
                self.tally.add_blocks(reader.take_block_reads());
                while has_version {
                    if let Some(base) = self.offer(&slice.adjust(reader.version())) {
                        return self.finish(base, read);
                    }
                    has_version = reader.older(slice.table())?;
                }
            }
        }
        self.finish(None, read)
    }

    #[inline]
    fn note_tombstone(&mut self, seq: SeqNo) {
        self.deleted_below = self.deleted_below.max(seq);
    }

    /// Takes the next older version. If that settles the key, returns the value under the operands.
    #[inline]
    fn offer<'v>(&mut self, version: &Version<'v>) -> Option<Option<&'v [u8]>> {
        match self.lens.judge(version, self.deleted_below) {
            Verdict::Skip => None,
            Verdict::Operand => {
                if self.operands.is_empty() {
                    self.operands = SPARE_OPERANDS.try_with(Cell::take).unwrap_or_default();
                }
                self.operands.push(version);
                None
            }
            Verdict::Value => Some(Some(version.value)),
            Verdict::Absent => Some(None),
        }
    }

    #[inline]
    fn finish<T>(&mut self, base: Option<&[u8]>, read: impl FnOnce(&[u8]) -> T) -> Result<Option<T>> {
        if self.operands.is_empty() {
            return Ok(base.map(read));
        }
        let mut merged = SPARE_VALUE.try_with(Cell::take).unwrap_or_default();
        self.operands.merge(self.view.require_operator()?, self.key, base, &mut merged)?;
        self.is_worth_folding =
            self.operands.len() >= OPERANDS_UNFOLDED_MAX.max(merged.len() / FOLDED_BYTES_PER_OPERAND);
        let outcome = read(&merged);
        if self.operands.capacity() + merged.capacity() <= SPARE_BYTES_MAX {
            self.operands.clear();
            _ = SPARE_OPERANDS.try_with(|spare| spare.set(std::mem::take(&mut self.operands)));
            _ = SPARE_VALUE.try_with(|spare| spare.set(merged));
        }
        Ok(Some(outcome))
    }
}
