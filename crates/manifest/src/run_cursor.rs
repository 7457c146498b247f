//! Reads a run as if it were one table.

use std::sync::Arc;

use ebbdb_base::{Cover, Cursor, Direction, EdgeRef, Result, SeqNo, Version};
use ebbdb_sst::{ReadPattern, TableReader};

use crate::{Run, Slice};

/// A cursor over a [`Run`].
pub struct RunCursor {
    run: Arc<Run>,
    position: usize,
    reader: TableReader,
}

impl RunCursor {
    /// A cursor that is nowhere yet.
    #[inline]
    pub fn new(run: Arc<Run>, pattern: ReadPattern) -> Self {
        Self { run, position: 0, reader: TableReader::new(pattern) }
    }

    #[inline]
    fn slice(&self) -> &Slice {
        &self.run.slices()[self.position]
    }

    /// Whether the reader, which has just moved to a key, is still in the visible part of its table.
    #[inline]
    fn is_inside(&self, direction: Direction) -> bool {
        let slice = self.slice();
        !slice.is_clipped()
            || !direction.has_passed(self.reader.key(), direction.exit(slice.span()).borrowed(), self.run.order())
    }

    /// Goes on through the following slices until one has a key.
    fn next_slice(&mut self, direction: Direction) -> Result<bool> {
        loop {
            let next = if direction == Direction::Forward { self.position + 1 } else { self.position.wrapping_sub(1) };
            let Some(slice) = self.run.slices().get(next) else { return Ok(false) };
            self.position = next;
            let found = if slice.is_clipped() {
                self.reader.seek(slice.table(), direction.reversed().exit(slice.span()).borrowed(), direction)?
            } else {
                self.reader.start(slice.table(), direction)?
            };
            if found && self.is_inside(direction) {
                return Ok(true);
            }
        }
    }
}

impl Cursor for RunCursor {
    fn seek(&mut self, edge: EdgeRef<'_>, direction: Direction) -> Result<bool> {
        self.position = self.run.position_of(edge);
        let slice = &self.run.slices()[self.position];
        let entrance = direction.reversed().exit(slice.span()).borrowed();
        let edge = if slice.is_clipped() { direction.further(edge, entrance, self.run.order()) } else { edge };
        let found = self.reader.seek(slice.table(), edge, direction)?;
        Ok(found && self.is_inside(direction) || self.next_slice(direction)?)
    }

    #[inline]
    fn step(&mut self, direction: Direction) -> Result<bool> {
        let found = self.reader.step(self.run.slices()[self.position].table(), direction)?;
        Ok(found && self.is_inside(direction) || self.next_slice(direction)?)
    }

    #[inline]
    fn older(&mut self) -> Result<bool> {
        self.reader.older(self.run.slices()[self.position].table())
    }

    #[inline]
    fn key(&self) -> &[u8] {
        self.reader.key()
    }

    #[inline]
    fn version(&self) -> Version<'_> {
        self.slice().adjust(self.reader.version())
    }

    fn has_range_deletes(&self) -> bool {
        self.run.has_range_deletes()
    }

    fn cover(&self, key: &[u8], reader: SeqNo) -> Cover {
        self.run.cover(key, reader)
    }
}
