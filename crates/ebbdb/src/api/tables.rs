//! What a family has on the disk.

use std::ops::Bound;

use ebbdb_base::{Bytes, Result};
use ebbdb_sst::TableDir;
use ebbdb_tree::Slice;

use super::Family;
use crate::key_range::{KeyRange, bounds, span};

/// A table, or a part of one, in a family. Compaction and rescaling can leave several parts of one file.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct TableInfo {
    /// The file's name in the database's directory.
    pub name: String,
    /// The file's size.
    pub file_bytes: u64,
    /// Its run, counting from the newest, which is 0.
    pub run: usize,
    /// The keys that count.
    pub keys: (Bound<Bytes>, Bound<Bytes>),
    /// Its lowest and highest sequence numbers.
    pub sequences: (u64, u64),
    /// The file's values, operands and deletes.
    pub entries: u64,
    /// The deletes among those.
    pub deletes: u64,
}

impl Family {
    /// Its tables, run by run from the newest, and in the order of their keys.
    pub fn tables(&self) -> Result<Vec<TableInfo>> {
        let info = |run, slice: &Slice| {
            let (start, end) = bounds(slice.span().start.borrowed(), slice.span().end.borrowed());
            TableInfo {
                name: TableDir::name_of(slice.table().id()),
                file_bytes: slice.table().size(),
                run,
                keys: (start.map(Bytes::copy_from_slice), end.map(Bytes::copy_from_slice)),
                sequences: (slice.entry().seqs.0.0, slice.entry().seqs.1.0),
                entries: slice.summary().entries,
                deletes: slice.summary().tombstones,
            }
        };
        let view = self.state.view()?;
        let runs = view.tree.runs.iter().enumerate();
        Ok(runs.flat_map(|(at, run)| run.slices().iter().map(move |slice| info(at, slice))).collect())
    }

    /// About how much disk the keys in `range` take, live or not. Unflushed writes do not count.
    pub fn disk_bytes_in(&self, range: impl KeyRange) -> Result<u64> {
        let (view, span) = (self.state.view()?, span(&range));
        let slices = view.tree.runs.iter().flat_map(|run| run.slices_in(&span));
        let is_within = |slice: &Slice| span.covers(slice.span(), &view.tree.order);
        Ok(slices
            .map(|slice| if is_within(slice) { slice.bytes() } else { slice.bytes_in(&span, &view.tree.order) })
            .sum())
    }
}
