//! Moves among the keys of a table.

use std::cell::RefCell;

use ebbdb_base::{Direction, Edge, EdgeRef, Error, InternalEntry, Result, SeqNo};

use crate::block::BlockCursor;
use crate::source::{BlockSource, release_if_huge};
use crate::{BlockReads, ReadPattern, Table};

/// A thread keeps this many readers' buffers, if they are no larger than this, so that a read allocates nothing.
const POOLED_READERS_MAX: usize = 32;
const POOLED_BYTES_MAX: usize = 32 << 10;

thread_local! {
    #[allow(clippy::vec_box, reason = "the boxes are what is reused")]
    static POOL: RefCell<Vec<Box<ReaderState>>> = const { RefCell::new(Vec::new()) };
}

/// A position in a table, with the contract of [`ebbdb_base::Cursor`].
///
/// It does not hold the table, so one reader and its buffers serve many tables in turn. Between one seek and the
/// next, every call must pass the same table.
pub struct TableReader(Option<Box<ReaderState>>);

#[derive(Default)]
struct ReaderState {
    cursor: BlockCursor,
    source: BlockSource,
    /// The serial of the table, and the block of it, that the cursor holds.
    loaded: Option<(u64, usize)>,
    /// The large block that the reader is at, while it knows only the key.
    deferred: Option<usize>,
    /// Set if the reader came to that block by a step, so that reading it still counts as part of a scan.
    deferred_stepping: Option<Direction>,
    prepared: Option<Prepared>,
    /// Whether the last seek was to the block that the reader already held. The next then tries that block first.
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
        let mut state = POOL.try_with(|pool| pool.borrow_mut().pop()).ok().flatten().unwrap_or_default();
        state.source.pattern = pattern;
        state.loaded = state.loaded.filter(|_| pattern == ReadPattern::Lookups);
        Self(Some(state))
    }

    #[inline]
    fn state(&self) -> &ReaderState {
        self.0.as_ref().expect("taken only when dropped")
    }

    #[inline]
    fn state_mut(&mut self) -> &mut ReaderState {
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
        let is_found = block < table.sections.blocks
            && state.seek_in(table, block, Edge::Before(key))?
            && table.order.compare(state.cursor.key(), key).is_eq();
        if is_found {
            state.load_deferred(table)?;
        }
        Ok(is_found)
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
            Direction::Forward => state.next_key(table),
            Direction::Backward => Ok(state.rewind_to_newest(table)? && state.previous_key(table)?),
        }
    }

    /// Reads the current version, if a move has left it unread because it is large. Until then only the key is known.
    #[inline]
    pub fn load(&mut self, table: &Table) -> Result<()> {
        self.state_mut().load_deferred(table)
    }

    /// Whether [`load`](Self::load) has anything to do.
    #[inline(always)]
    pub fn is_deferred(&self) -> bool {
        self.state().deferred.is_some()
    }

    /// Goes to the next older version of this key, or stays and returns `false`.
    #[inline]
    pub fn older(&mut self, table: &Table) -> Result<bool> {
        let state = self.state_mut();
        if !state.cursor.has_older() {
            return Ok(false);
        }
        if !state.next_in_block(table)? {
            state.enter_older(table, state.block() + 1)?;
        }
        if state.cursor.has_newer() { Ok(true) } else { Err(state.broken_chain(table)) }
    }

    /// Passes the versions of this key that are newer than `seq`. Returns `false` if no other is left.
    pub fn skip_newer(&mut self, table: &Table, seq: SeqNo) -> Result<bool> {
        let state = self.state_mut();
        while state.cursor.version().seq > seq {
            if !state.cursor.has_older() {
                return Ok(false);
            }
            if !state.next_in_block(table)? {
                let block = state.first_block_reaching(table, seq)?;
                state.enter_older(table, block)?;
            }
        }
        Ok(true)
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
    pub fn version(&self) -> InternalEntry<'_> {
        debug_assert!(!self.is_deferred(), "a version is loaded before it is read");
        self.state().cursor.version()
    }

    /// Names the file and the current block in an error.
    pub fn locate(&self, table: &Table, error: Error) -> Error {
        self.state().locate(table, error)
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
        // The pooled state keeps its block, because the thread's next seek often wants the same one.
        (state.prepared, state.deferred) = (None, None);
        if state.source.release() + state.cursor.capacity() <= POOLED_BYTES_MAX {
            let _ = POOL.try_with(|pool| {
                let mut pool = pool.borrow_mut();
                if pool.len() < POOLED_READERS_MAX {
                    pool.push(state);
                }
            });
        }
    }
}

impl ReaderState {
    #[inline]
    fn block(&self) -> usize {
        self.loaded.map(|(_, block)| block).or(self.deferred).unwrap_or(0)
    }

    #[inline]
    fn load_block(&mut self, table: &Table, block: usize, stepping: Option<Direction>) -> Result<()> {
        if self.loaded == Some((table.serial, block)) {
            return Ok(());
        }
        (self.loaded, self.deferred) = (None, None);
        self.source.load(table, block, stepping, &mut self.cursor.bytes)?;
        self.cursor.open().map_err(|error| locate(table, block, error))?;
        self.loaded = Some((table.serial, block));
        Ok(())
    }

    /// Goes to a large block without reading it.
    #[cold]
    fn defer(&mut self, table: &Table, block: usize, stepping: Option<Direction>) -> Result<()> {
        self.cursor.show_only(&table.separator(block)?);
        release_if_huge(&mut self.cursor.bytes);
        (self.loaded, self.deferred, self.deferred_stepping) = (None, Some(block), stepping);
        Ok(())
    }

    #[inline]
    fn load_deferred(&mut self, table: &Table) -> Result<()> {
        self.deferred.map_or(Ok(()), |block| self.load_large_block(table, block))
    }

    #[cold]
    fn load_large_block(&mut self, table: &Table, block: usize) -> Result<()> {
        let expected = self.cursor.key().to_vec();
        self.load_block(table, block, self.deferred_stepping)?;
        self.cursor.first().map_err(|error| self.locate(table, error))?;
        if self.cursor.key() == expected { Ok(()) } else { Err(table.bad_index()) }
    }

    /// Goes to the entry after `edge` with no search of the index, if the last seek stayed in the loaded block and that
    /// entry is near the current one.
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
        if table.is_large_block(block)? {
            return self.defer(table, block, None).map(|()| table.order.is_after(self.cursor.key(), edge));
        }
        self.load_block(table, block, None)?;
        self.cursor.seek(edge, &table.order).map_err(|error| self.locate(table, error))
    }

    /// Goes to the entry at which a cursor moving in `direction` comes into `block`, if there is such a block.
    fn enter(&mut self, table: &Table, block: usize, direction: Direction, is_stepping: bool) -> Result<bool> {
        if block >= table.sections.blocks {
            return Ok(false);
        }
        if table.is_large_block(block)? {
            return self.defer(table, block, is_stepping.then_some(direction)).map(|()| true);
        }
        self.load_block(table, block, is_stepping.then_some(direction))?;
        let entered = if direction == Direction::Forward { self.cursor.first() } else { self.cursor.last() };
        entered.map(|()| true).map_err(|error| self.locate(table, error))
    }

    /// Goes to the start of `block`, where the versions of the current key must go on.
    fn enter_older(&mut self, table: &Table, block: usize) -> Result<()> {
        let has_entry = self.enter(table, block, Direction::Forward, block == self.block() + 1)?;
        self.load_deferred(table)?;
        if has_entry && self.cursor.has_newer() { Ok(()) } else { Err(self.broken_chain(table)) }
    }

    /// Of the later blocks with versions of the current key, the first that may have one up to `seq`.
    fn first_block_reaching(&mut self, table: &Table, seq: SeqNo) -> Result<usize> {
        // The blocks before `high` have nothing but this key.
        let mut low = self.block() + 1;
        let mut high = table.find_block(Edge::After(self.cursor.key()))?.min(table.sections.blocks - 1);
        while low < high {
            let middle = low + (high - low) / 2;
            self.enter(table, middle, Direction::Backward, false)?;
            self.load_deferred(table)?;
            if self.cursor.version().seq > seq && self.cursor.has_older() {
                low = middle + 1;
            } else {
                high = middle;
            }
        }
        Ok(low)
    }

    #[inline]
    fn next_in_block(&mut self, table: &Table) -> Result<bool> {
        self.cursor.next().map_err(|error| self.locate(table, error))
    }

    #[inline]
    fn previous_in_block(&mut self, table: &Table) -> Result<bool> {
        self.cursor.previous().map_err(|error| self.locate(table, error))
    }

    /// The index leads past any blocks that have only older versions of the current key.
    #[inline]
    fn next_key(&mut self, table: &Table) -> Result<bool> {
        loop {
            if !self.next_in_block(table)? {
                let mut next = self.block() + 1;
                if self.deferred.is_some() || self.cursor.has_older() {
                    next = next.max(table.find_block(Edge::After(self.cursor.key()))?);
                }
                if !self.enter(table, next, Direction::Forward, true)? {
                    return Ok(false);
                }
            }
            if !self.cursor.has_newer() {
                return Ok(true);
            }
        }
    }

    /// From a key's newest version to that of the key before.
    #[inline]
    fn previous_key(&mut self, table: &Table) -> Result<bool> {
        let has_entry = self.previous_in_block(table)?
            || self.enter(table, self.block().wrapping_sub(1), Direction::Backward, true)?;
        Ok(has_entry && self.rewind_to_newest(table)?)
    }

    #[inline]
    fn rewind_to_newest(&mut self, table: &Table) -> Result<bool> {
        while self.cursor.has_newer() || self.deferred.is_some() {
            if !self.previous_in_block(table)? {
                // The index leads to the block that has the newest version, where this key is the last.
                let first = table.find_block(Edge::Before(self.cursor.key()))?;
                if self.deferred == Some(first) {
                    break;
                }
                if first >= self.block() || !self.enter(table, first, Direction::Backward, true)? {
                    return Err(self.broken_chain(table));
                }
            }
            if self.deferred.is_none() && !self.cursor.has_older() {
                return Err(self.broken_chain(table));
            }
        }
        Ok(true)
    }

    #[cold]
    fn broken_chain(&self, table: &Table) -> Error {
        self.locate(table, Error::corruption("a key's chain of versions is broken"))
    }

    #[cold]
    fn locate(&self, table: &Table, error: Error) -> Error {
        locate(table, self.block(), error)
    }
}

#[cold]
fn locate(table: &Table, block: usize, error: Error) -> Error {
    error.at(&table.path, table.block_range(block).map_or(0, |range| range.start))
}
