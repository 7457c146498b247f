//! What a family has on the disk.

use std::ops::Bound;

use ebbdb_base::{Bytes, Result};
use ebbdb_sst::TableDir;
use ebbdb_tree::VirtualTable;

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
        let info = |run, virtual_table: &VirtualTable| {
            let (start, end) = bounds(virtual_table.span().start.borrowed(), virtual_table.span().end.borrowed());
            TableInfo {
                name: TableDir::name_of(virtual_table.table().id()),
                file_bytes: virtual_table.table().size(),
                run,
                keys: (start.map(Bytes::copy_from_slice), end.map(Bytes::copy_from_slice)),
                sequences: (virtual_table.entry().seqs.0.0, virtual_table.entry().seqs.1.0),
                entries: virtual_table.properties().entries,
                deletes: virtual_table.properties().tombstones,
            }
        };
        let view = self.state.view()?;
        let runs = view.tree.runs.iter().enumerate();
        Ok(runs
            .flat_map(|(at, run)| run.virtual_tables().iter().map(move |virtual_table| info(at, virtual_table)))
            .collect())
    }

    /// About how much disk the keys in `range` take, live or not. Unflushed writes do not count.
    pub fn disk_bytes_in(&self, range: impl KeyRange) -> Result<u64> {
        let (view, span) = (self.state.view()?, span(&range));
        let virtual_tables = view.tree.runs.iter().flat_map(|run| run.virtual_tables_in(&span));
        let is_within = |virtual_table: &VirtualTable| span.covers(virtual_table.span(), &view.tree.order);
        Ok(virtual_tables
            .map(|virtual_table| {
                if is_within(virtual_table) {
                    virtual_table.bytes()
                } else {
                    virtual_table.bytes_in(&span, &view.tree.order)
                }
            })
            .sum())
    }
}
