//! Writes sorted entries as a run of bounded tables.

use std::sync::Arc;

use ebbdb_base::{Edge, KeyOrder, RangeDelete, Result, Span, Version};
use ebbdb_manifest::{Origin, Slice, Tree};
use ebbdb_sst::{Age, SyncedTable, Table, TableDir, TableWriter};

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
    /// All of it.
    pub slice: Slice,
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
    origin: Origin,
    range_deletes: Vec<RangeDelete>,
    /// Where the share of the current table begins.
    start: Edge,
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
        origin: Origin,
        range_deletes: Vec<RangeDelete>,
    ) -> Self {
        Self {
            dir,
            order,
            table_bytes,
            table_bytes_max: table_bytes,
            age,
            origin,
            range_deletes,
            start: Edge::Min,
            current: None,
            finished: Vec::new(),
        }
    }

    /// For a run whose size is not known: has tables grow with it, within `sizes`.
    #[must_use]
    pub fn growing(self, sizes: TableSizes) -> Self {
        Self { table_bytes_max: sizes.most, ..self }
    }

    /// What the tables that are not yet finished will say of themselves.
    pub fn origin_mut(&mut self) -> &mut Origin {
        &mut self.origin
    }

    /// Adds a range tombstone, which must not reach into a table that is finished.
    pub fn add_range_delete(&mut self, delete: RangeDelete) {
        self.range_deletes.push(delete);
    }

    /// Whether any key has been added.
    pub fn has_keys(&self) -> bool {
        self.current.is_some() || !self.finished.is_empty()
    }

    /// Whether the next key would start another table.
    #[inline]
    pub fn is_table_full(&self) -> bool {
        self.current.as_ref().is_some_and(|table| table.is_full(self.table_bytes))
    }

    /// Adds a key with its newest version. A key that is not after the last one is refused, and changes nothing.
    #[inline]
    pub fn add(&mut self, key: &[u8], version: &Version<'_>) -> Result<()> {
        if self.is_table_full()
            && self
                .current
                .as_ref()
                .and_then(TableWriter::last_key)
                .is_some_and(|last| self.order.compare(last, key).is_lt())
        {
            self.end_table(Edge::Before(key).owned())?;
        }
        self.table()?.add(key, version)
    }

    /// Adds an older version of the last key.
    pub fn add_older(&mut self, version: &Version<'_>) -> Result<()> {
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
        let deletes = std::mem::take(&mut self.range_deletes);
        for delete in deletes {
            if self.order.precedes(&share.end, &delete.span.end) {
                self.range_deletes.push(delete.clone());
            }
            if let Some(part) = delete.clipped(&share, &self.order) {
                self.table()?.add_range_delete(part);
            }
        }
        let Some(mut writer) = self.current.take() else { return Ok(()) };
        writer.set_origin(self.origin.encode());
        let file = writer.finish(self.age)?;
        let table = Table::open(&self.dir, &file.file(), self.order.clone())?;
        self.finished.push(NewTable { slice: Slice::whole(file.file(), Arc::new(table)), file });
        if self.finished.len() >= TABLES_PER_FAMILY as usize {
            self.table_bytes = (self.table_bytes + self.table_bytes / TABLES_PER_FAMILY).min(self.table_bytes_max);
        }
        Ok(())
    }
}
