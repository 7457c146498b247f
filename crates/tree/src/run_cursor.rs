//! Reads a run as if it were one table.

use std::sync::Arc;

use ebbdb_base::{Cover, Cursor, Direction, EdgeRef, InternalEntry, KeyOrder, Result, SeqNo};
use ebbdb_sst::{BlockReads, ReadPattern, TableReader};

use crate::{Run, VirtualTable};

/// A cursor over a [`Run`].
pub struct RunCursor {
    run: Arc<Run>,
    position: usize,
    /// Whether the current virtual table is a whole table, seen as it is stored.
    is_plain: bool,
    is_prepared: bool,
    reader: TableReader,
}

impl RunCursor {
    /// A cursor that is nowhere yet.
    #[inline]
    pub fn new(run: Arc<Run>, pattern: ReadPattern) -> Self {
        Self { run, position: 0, is_plain: false, is_prepared: false, reader: TableReader::new(pattern) }
    }

    /// How it has come by its blocks since the last call.
    #[inline]
    pub fn take_block_reads(&mut self) -> BlockReads {
        self.reader.take_block_reads()
    }

    #[inline]
    fn virtual_table(&self) -> &VirtualTable {
        &self.run.virtual_tables()[self.position]
    }

    /// Whether the reader, which has just moved to a key, is still in the visible part of its table.
    #[inline]
    fn is_inside(&self, direction: Direction) -> bool {
        let virtual_table = self.virtual_table();
        !virtual_table.is_clipped()
            || !direction.has_passed(
                self.reader.key(),
                direction.exit(virtual_table.span()).borrowed(),
                self.run.order(),
            )
    }

    /// Goes on through the following virtual tables until one has a key.
    fn next_table(&mut self, direction: Direction) -> Result<bool> {
        loop {
            let next = if direction == Direction::Forward { self.position + 1 } else { self.position.wrapping_sub(1) };
            let Some(virtual_table) = self.run.virtual_tables().get(next) else { return Ok(false) };
            (self.position, self.is_plain) = (next, virtual_table.is_plain());
            let found = if virtual_table.is_clipped() {
                self.reader.seek(
                    virtual_table.table(),
                    direction.reversed().exit(virtual_table.span()).borrowed(),
                    direction,
                )?
            } else {
                self.reader.start(virtual_table.table(), direction)?
            };
            if found && self.is_inside(direction) {
                return Ok(true);
            }
        }
    }

    #[inline(never)]
    fn step_slowly(&mut self, direction: Direction) -> Result<bool> {
        let found = self.reader.step(self.run.virtual_tables()[self.position].table(), direction)?;
        Ok(found && self.is_inside(direction) || self.next_table(direction)?)
    }
}

/// Where in its table to seek, for a seek to `edge` in `virtual_table`.
#[inline]
fn within<'a>(
    virtual_table: &'a VirtualTable,
    edge: EdgeRef<'a>,
    direction: Direction,
    order: &KeyOrder,
) -> EdgeRef<'a> {
    if virtual_table.is_clipped() {
        direction.further(edge, direction.reversed().exit(virtual_table.span()).borrowed(), order)
    } else {
        edge
    }
}

impl Cursor for RunCursor {
    fn prepare_seek(&mut self, edge: EdgeRef<'_>, direction: Direction) {
        (self.position, self.is_prepared) = (self.run.position_of(edge), true);
        let virtual_table = &self.run.virtual_tables()[self.position];
        self.reader.prepare_seek(virtual_table.table(), within(virtual_table, edge, direction, self.run.order()));
    }

    fn seek(&mut self, edge: EdgeRef<'_>, direction: Direction) -> Result<bool> {
        if !std::mem::take(&mut self.is_prepared) {
            self.position = self.run.position_of(edge);
        }
        let virtual_table = &self.run.virtual_tables()[self.position];
        self.is_plain = virtual_table.is_plain();
        let found = self.reader.seek(
            virtual_table.table(),
            within(virtual_table, edge, direction, self.run.order()),
            direction,
        )?;
        Ok(found && self.is_inside(direction) || self.next_table(direction)?)
    }

    #[inline(always)]
    fn step(&mut self, direction: Direction) -> Result<bool> {
        if direction == Direction::Forward && self.reader.step_within_block() {
            return if self.is_plain || self.is_inside(direction) { Ok(true) } else { self.next_table(direction) };
        }
        self.step_slowly(direction)
    }

    #[inline(always)]
    fn load(&mut self) -> Result<()> {
        if self.reader.is_deferred() {
            self.reader.load(self.run.virtual_tables()[self.position].table())
        } else {
            Ok(())
        }
    }

    fn skip_newer(&mut self, seq: SeqNo) -> Result<bool> {
        self.run.virtual_tables()[self.position].skip_newer(&mut self.reader, seq)
    }

    #[inline]
    fn older(&mut self) -> Result<bool> {
        Ok(self.reader.has_older() && self.reader.older(self.run.virtual_tables()[self.position].table())?)
    }

    #[inline]
    fn key(&self) -> &[u8] {
        self.reader.key()
    }

    #[inline]
    fn wide_head(&self) -> u128 {
        self.reader.wide_head()
    }

    #[inline(always)]
    fn version(&self) -> InternalEntry<'_> {
        let version = self.reader.version();
        if self.is_plain { version } else { self.virtual_table().adjust(version) }
    }

    fn has_range_deletes(&self) -> bool {
        self.run.has_range_deletes()
    }

    fn cover(&self, key: &[u8], reader: SeqNo) -> Cover {
        self.run.cover(key, reader)
    }
}
