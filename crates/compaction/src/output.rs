//! Writes sorted entries as a run of bounded tables.

use std::sync::Arc;

use ebbdb_base::{Edge, EdgeRef, InternalEntry, KeyOrder, RangeDelete, Result, Span};
use ebbdb_sst::{Age, RANGE_DELETES_MAX, SyncedTable, Table, TableDir, TableWriter};
use ebbdb_tree::{TableOrigin, Tree, VirtualTable};

const TABLES_PER_FAMILY: u64 = 64;

/// The bounds on the size of a table.
#[derive(Clone, Copy, Debug)]
pub struct TableSizes {
    /// For a small family.
    pub least: u64,
    /// For a large one.
    pub most: u64,
}

impl TableSizes {
    /// About the size of the largest tables in a family of `bytes`.
    pub fn for_family_of(&self, bytes: u64) -> u64 {
        (bytes / TABLES_PER_FAMILY).clamp(self.least, self.most)
    }

    /// The size for new tables of `tree`, which is about to grow by `incoming` bytes.
    ///
    /// A merge frees an input only when it has passed all of it, so one table of each run must be a small share.
    pub fn target(&self, tree: &Tree, incoming: u64) -> u64 {
        let tables = (8 * tree.runs.len() as u64).max(TABLES_PER_FAMILY);
        (tree.bytes().saturating_add(incoming) / tables).clamp(self.least, self.most)
    }
}

/// A table that is on the disk and open, and in no tree yet. Dropping it removes the file.
pub struct NewTable {
    /// The whole table, unclipped.
    pub virtual_table: VirtualTable,
    /// To be kept once the manifest may name it.
    pub file: SyncedTable,
}

/// Takes keys in order, and starts a new table whenever one is full. All versions of a key go in one table.
pub struct RunWriter {
    dir: Arc<TableDir>,
    order: KeyOrder,
    table_bytes: u64,
    table_bytes_max: u64,
    age: Age,
    origin: TableOrigin,
    /// The range tombstones that no finished table has a part of. The one that starts first is last.
    range_deletes: Vec<RangeDelete>,
    /// The range tombstones that may reach into the current table from before it, or that were added late.
    open_range_deletes: Vec<RangeDelete>,
    /// Where the share of the current table begins.
    start: Edge,
    /// Whether no other table of the run lies within the shares, so that a table's span may fill its share.
    owns_shares: bool,
    current: Option<TableWriter>,
    finished: Vec<NewTable>,
}

impl RunWriter {
    /// Writes tables of about `table_bytes` to `dir`. Each gets its part of `range_deletes`.
    pub fn new(
        dir: Arc<TableDir>,
        order: KeyOrder,
        table_bytes: u64,
        age: Age,
        origin: TableOrigin,
        mut range_deletes: Vec<RangeDelete>,
    ) -> Self {
        range_deletes
            .sort_by(|left, right| order.compare_edges(right.span.start.borrowed(), left.span.start.borrowed()));
        Self {
            dir,
            order,
            table_bytes,
            table_bytes_max: table_bytes,
            age,
            origin,
            range_deletes,
            open_range_deletes: Vec::new(),
            start: Edge::Min,
            owns_shares: false,
            current: None,
            finished: Vec::new(),
        }
    }

    /// For a run whose size is not known: has tables grow with it, within `sizes`.
    #[must_use]
    pub fn growing(self, sizes: TableSizes) -> Self {
        Self { table_bytes_max: sizes.most, ..self }
    }

    /// Says that the run has no other table from `start` to where this writer finishes. That lets it keep long keys out
    /// of the manifest.
    #[must_use]
    pub fn starting_at(self, start: Edge) -> Self {
        Self { start, owns_shares: true, ..self }
    }

    /// What the tables that are not yet finished will say of themselves.
    pub fn origin_mut(&mut self) -> &mut TableOrigin {
        &mut self.origin
    }

    /// Adds a range tombstone, which must not reach into a table that is finished.
    pub fn add_range_delete(&mut self, delete: RangeDelete) {
        self.open_range_deletes.push(delete);
    }

    /// Whether any key has been added.
    pub fn has_keys(&self) -> bool {
        self.current.is_some() || !self.finished.is_empty()
    }

    /// Whether `key` would start another table.
    #[inline]
    pub fn is_full_before(&self, key: &[u8]) -> bool {
        self.current.as_ref().is_some_and(|table| table.is_full_before(key, self.table_bytes))
    }

    /// An edge between the last key and `key`, at which to end the table.
    pub(crate) fn edge_before(&self, key: &[u8]) -> Edge {
        Edge::Before(self.current.as_ref().map_or(key, |table| table.cut_before(key))).owned()
    }

    /// Where the current table must end, if by `limit` it has its fill of range tombstones. Ask before each key.
    #[inline]
    pub(crate) fn end_for_range_deletes(&self, limit: EdgeRef<'_>) -> Option<Edge> {
        // A tombstone is in every table that it reaches into, so tables grow with those to keep the total linear.
        let count = RANGE_DELETES_MAX + 2 * self.open_range_deletes.len();
        let end = &self.range_deletes[self.range_deletes.len().checked_sub(count + 1)?].span.start;
        let is_due = self.order.compare_edges(end.borrowed(), limit).is_le() && self.order.precedes(&self.start, end);
        is_due.then(|| end.clone())
    }

    /// Adds a key with its newest version. A key that is not after the last one is refused, and changes nothing.
    #[inline]
    pub fn add(&mut self, key: &[u8], version: &InternalEntry<'_>) -> Result<()> {
        if self.is_full_before(key)
            && self
                .current
                .as_ref()
                .and_then(TableWriter::last_key)
                .is_some_and(|last| self.order.compare(last, key).is_lt())
        {
            self.end_table(self.edge_before(key))?;
        }
        self.table()?.add(key, version)
    }

    /// Adds an older version of the last key.
    pub fn add_older(&mut self, version: &InternalEntry<'_>) -> Result<()> {
        self.table()?.add_older(version)
    }

    /// Completes the run at `end`, leaving out what the range tombstones cover beyond it.
    pub fn finish(mut self, end: Edge) -> Result<Vec<NewTable>> {
        self.end_table(end)?;
        Ok(self.finished)
    }

    pub(crate) fn into_tables(self) -> Vec<NewTable> {
        self.finished
    }

    #[inline]
    fn table(&mut self) -> Result<&mut TableWriter> {
        if self.current.is_none() {
            self.start_table()?;
        }
        Ok(self.current.as_mut().expect("just started"))
    }

    #[cold]
    fn start_table(&mut self) -> Result<()> {
        self.current = Some(TableWriter::create(&self.dir, self.order.clone())?);
        Ok(())
    }

    pub(crate) fn end_table(&mut self, end: Edge) -> Result<()> {
        let share = Span { start: std::mem::replace(&mut self.start, end.clone()), end };
        let later = self.range_deletes.partition_point(|delete| !self.order.precedes(&delete.span.start, &share.end));
        let mut deletes = std::mem::take(&mut self.open_range_deletes);
        deletes.extend(self.range_deletes.drain(later..).rev());
        for delete in deletes {
            if self.order.precedes(&share.end, &delete.span.end) {
                self.open_range_deletes.push(delete.clone());
            }
            if let Some(part) = delete.clipped(&share, &self.order) {
                self.table()?.add_range_delete(part);
            }
        }
        let Some(mut writer) = self.current.take() else { return Ok(()) };
        writer.set_origin(self.origin.encode());
        let file = writer.finish_within(self.age, self.owns_shares.then_some(&share))?;
        let table = Table::open(&self.dir, &file.file(), self.order.clone())?;
        self.finished.push(NewTable { virtual_table: VirtualTable::whole(file.file(), Arc::new(table)), file });
        if self.finished.len() >= TABLES_PER_FAMILY as usize {
            self.table_bytes = (self.table_bytes + self.table_bytes / TABLES_PER_FAMILY).min(self.table_bytes_max);
        }
        Ok(())
    }
}
