//! Moves among the keys of a table.

use std::cell::RefCell;

use ebbdb_base::{Direction, Edge, EdgeRef, Error, Result, Version};

use crate::block::BlockCursor;
use crate::source::BlockSource;
use crate::{BlockReads, ReadPattern, Table};

/// A thread keeps this many readers' buffers, if they are no larger than this, so that a read allocates nothing.
const SPARES_MAX: usize = 32;
const SPARE_BYTES_MAX: usize = 32 << 10;

thread_local! {
    #[allow(clippy::vec_box, reason = "the boxes are what is reused")]
    static SPARES: RefCell<Vec<Box<State>>> = const { RefCell::new(Vec::new()) };
}

/// A position in a table, with the contract of [`ebbdb_base::Cursor`].
///
/// It does not hold the table, so one reader and its buffers serve many tables in turn. Between one seek and the
/// next, every call must pass the same table.
pub struct TableReader(Option<Box<State>>);

#[derive(Default)]
struct State {
    cursor: BlockCursor,
    source: BlockSource,
    /// The serial of the table, and the block of it, that the cursor holds.
    loaded: Option<(u64, usize)>,
    prepared: Option<Prepared>,
    /// Whether the last seek was to the block that it already held, as at the head of a queue.
    is_lingering: bool,
}

/// How far a seek has got.
#[derive(Clone, Copy)]
enum Prepared {
    Block(usize),
    /// The cursor is at the first entry after the edge.
    Arrived,
}

impl TableReader {
    /// A reader that is nowhere yet.
    #[inline]
    pub fn new(pattern: ReadPattern) -> Self {
        let mut state = SPARES.try_with(|spares| spares.borrow_mut().pop()).ok().flatten().unwrap_or_default();
        state.source.pattern = pattern;
        state.loaded = state.loaded.filter(|_| pattern == ReadPattern::Lookups);
        Self(Some(state))
    }

    #[inline]
    fn state(&self) -> &State {
        self.0.as_ref().expect("taken only when dropped")
    }

    #[inline]
    fn state_mut(&mut self) -> &mut State {
        self.0.as_mut().expect("taken only when dropped")
    }

    /// Goes to the newest version of exactly `key`, reading at most one block.
    #[inline]
    pub fn find(&mut self, table: &Table, key: &[u8]) -> Result<bool> {
        self.find_in(table, table.find_block(Edge::Before(key))?, key)
    }

    /// As [`find`](Self::find), in the block that [`Table::prefetch_key`] gave.
    #[inline]
    pub fn find_in(&mut self, table: &Table, block: usize, key: &[u8]) -> Result<bool> {
        let state = self.state_mut();
        Ok(block < table.sections.blocks
            && state.seek_in(table, block, Edge::Before(key))?
            && table.order.compare(state.cursor.key(), key).is_eq())
    }

    /// Finds the block for a seek and starts loading it. The next call must be that seek, which reports any error.
    #[inline]
    pub fn prepare_seek(&mut self, table: &Table, edge: EdgeRef<'_>) {
        if self.state_mut().lingers(table, edge) {
            return self.state_mut().prepared = Some(Prepared::Arrived);
        }
        let block = table.find_block(edge).ok();
        block
            .filter(|&block| self.state().loaded != Some((table.serial, block)))
            .inspect(|&block| table.prefetch_block(block));
        self.state_mut().prepared = block.map(Prepared::Block);
    }

    /// Goes to the newest version of the first key beyond `edge`.
    pub fn seek(&mut self, table: &Table, edge: EdgeRef<'_>, direction: Direction) -> Result<bool> {
        let state = self.state_mut();
        let blocks = table.sections.blocks;
        let (block, is_in_block) = match state.prepared.take() {
            Some(Prepared::Arrived) => (state.block(), true),
            prepared => {
                let block = if let Some(Prepared::Block(block)) = prepared { block } else { table.find_block(edge)? };
                (block, block < blocks && state.seek_in(table, block, edge)?)
            }
        };
        match direction {
            Direction::Forward if is_in_block => Ok(true),
            Direction::Forward => state.enter(table, block + 1, direction, false),
            Direction::Backward if is_in_block => state.previous_key(table),
            Direction::Backward => {
                let last = block.min(blocks.wrapping_sub(1));
                Ok(state.enter(table, last, direction, false)? && state.rewind_to_newest(table)?)
            }
        }
    }

    /// Goes to the first key in `direction`, as the sequel to a scan of another table.
    pub fn start(&mut self, table: &Table, direction: Direction) -> Result<bool> {
        let state = self.state_mut();
        match direction {
            Direction::Forward => state.enter(table, 0, direction, true),
            Direction::Backward => Ok(state.enter(table, table.sections.blocks.wrapping_sub(1), direction, true)?
                && state.rewind_to_newest(table)?),
        }
    }

    /// The common case of a [`step`](Self::step) forward, which needs no table. If it returns `false`, call that.
    #[inline(always)]
    pub fn step_within_block(&mut self) -> bool {
        let cursor = &mut self.state_mut().cursor;
        !cursor.has_older() && cursor.try_next()
    }

    /// Goes to the newest version of the next key.
    pub fn step(&mut self, table: &Table, direction: Direction) -> Result<bool> {
        let state = self.state_mut();
        match direction {
            Direction::Forward => {
                while state.next_entry(table)? {
                    if !state.cursor.has_newer() {
                        return Ok(true);
                    }
                }
                Ok(false)
            }
            Direction::Backward => Ok(state.rewind_to_newest(table)? && state.previous_key(table)?),
        }
    }

    /// Goes to the next older version of this key, or stays and returns `false`.
    #[inline]
    pub fn older(&mut self, table: &Table) -> Result<bool> {
        let state = self.state_mut();
        if !state.cursor.has_older() {
            return Ok(false);
        }
        if state.next_entry(table)? && state.cursor.has_newer() { Ok(true) } else { Err(state.broken_chain(table)) }
    }

    /// The current key.
    #[inline]
    pub fn key(&self) -> &[u8] {
        self.state().cursor.key()
    }

    /// The first sixteen bytes of the current key, as a number.
    #[inline]
    pub fn wide_head(&self) -> u128 {
        self.state().cursor.wide_head()
    }

    /// Whether the current key has an older version.
    #[inline]
    pub fn has_older(&self) -> bool {
        self.state().cursor.has_older()
    }

    /// The current version.
    #[inline(always)]
    pub fn version(&self) -> Version<'_> {
        self.state().cursor.version()
    }

    /// Names the file and the current block in an error.
    pub fn blame(&self, table: &Table, error: Error) -> Error {
        self.state().blame(table, error)
    }

    /// How it has come by its blocks since the last call.
    #[inline]
    pub fn take_block_reads(&mut self) -> BlockReads {
        std::mem::take(&mut self.state_mut().source.reads)
    }

    /// The number of the current block.
    pub fn block(&self) -> usize {
        self.state().block()
    }
}

impl Drop for TableReader {
    #[inline]
    fn drop(&mut self) {
        let Some(mut state) = self.0.take() else { return };
        // It keeps its block, which the next seek often wants, as at the head of a queue.
        state.prepared = None;
        if state.source.release() + state.cursor.capacity() <= SPARE_BYTES_MAX {
            let _ = SPARES.try_with(|spares| {
                let mut spares = spares.borrow_mut();
                if spares.len() < SPARES_MAX {
                    spares.push(state);
                }
            });
        }
    }
}

impl State {
    #[inline]
    fn block(&self) -> usize {
        self.loaded.map_or(0, |(_, block)| block)
    }

    #[inline]
    fn load(&mut self, table: &Table, block: usize, stepping: Option<Direction>) -> Result<()> {
        if self.loaded == Some((table.serial, block)) {
            return Ok(());
        }
        self.loaded = None;
        self.source.load(table, block, stepping, &mut self.cursor.bytes)?;
        self.cursor.open().map_err(|error| blame(table, block, error))?;
        self.loaded = Some((table.serial, block));
        Ok(())
    }

    /// Goes to the entry after `edge`, if seeks keep to the block that it holds and that entry is near.
    #[inline]
    fn lingers(&mut self, table: &Table, edge: EdgeRef<'_>) -> bool {
        let is_near = self.is_lingering
            && self.loaded.is_some_and(|(serial, _)| serial == table.serial)
            && self.cursor.advance_to(edge, &table.order);
        self.source.reads.hits += u64::from(is_near);
        is_near
    }

    #[inline]
    fn seek_in(&mut self, table: &Table, block: usize, edge: EdgeRef<'_>) -> Result<bool> {
        self.is_lingering = self.loaded == Some((table.serial, block));
        if self.is_lingering {
            self.source.reads.hits += 1;
            if self.cursor.advance_to(edge, &table.order) {
                return Ok(true);
            }
        }
        self.load(table, block, None)?;
        self.cursor.seek(edge, &table.order).map_err(|error| self.blame(table, error))
    }

    /// Goes to the entry at which a cursor moving in `direction` comes into `block`, if there is such a block.
    fn enter(&mut self, table: &Table, block: usize, direction: Direction, is_stepping: bool) -> Result<bool> {
        if block >= table.sections.blocks {
            return Ok(false);
        }
        self.load(table, block, is_stepping.then_some(direction))?;
        let entered = if direction == Direction::Forward { self.cursor.first() } else { self.cursor.last() };
        entered.map(|()| true).map_err(|error| self.blame(table, error))
    }

    #[inline]
    fn next_entry(&mut self, table: &Table) -> Result<bool> {
        Ok(self.cursor.next().map_err(|error| self.blame(table, error))?
            || self.enter(table, self.block() + 1, Direction::Forward, true)?)
    }

    #[inline]
    fn previous_entry(&mut self, table: &Table) -> Result<bool> {
        Ok(self.cursor.previous().map_err(|error| self.blame(table, error))?
            || self.enter(table, self.block().wrapping_sub(1), Direction::Backward, true)?)
    }

    /// From a key's newest version to that of the key before.
    #[inline]
    fn previous_key(&mut self, table: &Table) -> Result<bool> {
        Ok(self.previous_entry(table)? && self.rewind_to_newest(table)?)
    }

    #[inline]
    fn rewind_to_newest(&mut self, table: &Table) -> Result<bool> {
        while self.cursor.has_newer() {
            if !self.previous_entry(table)? || !self.cursor.has_older() {
                return Err(self.broken_chain(table));
            }
        }
        Ok(true)
    }

    #[cold]
    fn broken_chain(&self, table: &Table) -> Error {
        self.blame(table, Error::corruption("a key's chain of versions is broken"))
    }

    #[cold]
    fn blame(&self, table: &Table, error: Error) -> Error {
        blame(table, self.block(), error)
    }
}

#[cold]
fn blame(table: &Table, block: usize, error: Error) -> Error {
    error.at(&table.path, table.block_range(block).map_or(0, |range| range.start))
}
