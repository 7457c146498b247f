//! Reads one key.

use ebbdb_base::{KeyHash, Result, SeqNo, Version};
use ebbdb_compaction::{Lens, Operands, Verdict};
use ebbdb_sst::{ReadPattern, TableReader};

use crate::engine::View;

const PROBES_MAX: usize = 12;

/// Starts the cache misses of a later [`get`].
#[inline]
pub(crate) fn prefetch(view: &View, key: &[u8], hash: KeyHash) {
    view.memtables.iter().for_each(|memtable| memtable.prefetch(hash));
    // An error here comes again in the get.
    view.tree.runs.iter().filter_map(|run| run.slice_near(key)).for_each(|slice| _ = slice.table().probe(hash));
}

/// Lends the key's value to `read`, from where it lies.
#[inline]
pub(crate) fn get<T>(
    view: &View,
    lens: &Lens,
    key: &[u8],
    hash: KeyHash,
    read: impl FnOnce(&[u8]) -> T,
) -> Result<Option<T>> {
    let mut search = Search { view, lens, key, deleted_below: SeqNo(0), operands: Operands::default() };
    for memtable in &view.memtables {
        search.note_tombstone(
            memtable.with_range_deletes(|deletes| deletes.covering_seq(key, lens.seq)).unwrap_or_default(),
        );
        for version in memtable.versions(key, hash) {
            if let Some(base) = search.offer(&version) {
                return search.finish(base, read);
            }
        }
    }

    // Every filter is asked before any answer is needed, so that their cache misses overlap.
    for runs in view.tree.runs.chunks(PROBES_MAX) {
        let mut probes = [None; PROBES_MAX];
        for (probe, run) in probes.iter_mut().zip(runs) {
            *probe = run.slice_near(key).map(|slice| (slice, slice.table().probe(hash).ok()));
        }
        for &(slice, probe) in probes[..runs.len()].iter().flatten() {
            // A tombstone hides all that is in older sources.
            if search.deleted_below != SeqNo(0) {
                return search.finish(None, read);
            }
            search.note_tombstone(slice.covering_seq(key, lens.seq));
            // A probe that failed fails again in `find`.
            if probe.is_some_and(|probe| !probe.may_contain()) {
                continue;
            }
            let mut reader = TableReader::new(ReadPattern::Lookups);
            let mut has_version = reader.find(slice.table(), key)?;
            while has_version {
                if let Some(base) = search.offer(&slice.adjust(reader.version())) {
                    return search.finish(base, read);
                }
                has_version = reader.older(slice.table())?;
            }
        }
    }
    search.finish(None, read)
}

struct Search<'a> {
    view: &'a View,
    lens: &'a Lens,
    key: &'a [u8],
    deleted_below: SeqNo,
    operands: Operands,
}

impl Search<'_> {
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
                self.operands.push(version);
                None
            }
            Verdict::Value => Some(Some(version.value)),
            Verdict::Absent => Some(None),
        }
    }

    #[inline]
    fn finish<T>(self, base: Option<&[u8]>, read: impl FnOnce(&[u8]) -> T) -> Result<Option<T>> {
        if self.operands.is_empty() {
            return Ok(base.map(read));
        }
        let mut merged = Vec::new();
        self.operands.merge(self.view.require_operator()?, self.key, base, &mut merged)?;
        Ok(Some(read(&merged)))
    }
}
