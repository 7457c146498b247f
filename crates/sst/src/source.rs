//! Gets blocks out of a file: from the cache, from the mapping, or by reading, ahead if the reader keeps going.

use std::ops::Range;

use ebbdb_base::platform::prefetch;
use ebbdb_base::{Access, Direction, Error, ReadFile, Result};

use crate::block::BlockBytes;
use crate::cache::BlockKey;
use crate::table::{place, read_into};
use crate::{Table, frame};

/// A reader that has stepped over this many bytes of blocks counts as a scan. A scan reads ahead, and adds nothing to
/// the cache.
const SCAN_BYTES_MIN: u64 = 16 << 10;
const READ_AHEAD_BYTES_MAX: u64 = 256 << 10;
const MAPPED_READ_AHEAD_BYTES_MAX: u64 = 2 << 20;
const CHEAP_BLOCK_BYTES_MAX: u64 = 1024;
const PREFETCH_BYTES_MAX: usize = 2048;
/// A cold mapping is fetched page by page, so a block of several pages is worth a system call that asks for all.
const ADVISED_BLOCK_BYTES_MIN: u64 = 8 << 10;
/// A buffer is not kept for the next block if it is this large.
const HUGE_BLOCK_BYTES: usize = 1 << 20;

/// What a reader is for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum ReadPattern {
    /// Gets, seeks and users' scans.
    #[default]
    Lookups,
    /// One pass, as by a compaction. It reads with `pread`, in large pieces and with the kernel's own read-ahead.
    Streaming,
}

/// How a reader came by its blocks.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct BlockReads {
    /// From the cache, or still in the reader.
    pub hits: u64,
    /// From the file, where the cache would have been faster.
    pub misses: u64,
    /// From the file by choice: for a scan, or because the block is cheap to load and not hot.
    pub bypasses: u64,
}

#[derive(Default)]
pub(crate) struct BlockSource {
    pub(crate) reads: BlockReads,
    pub(crate) pattern: ReadPattern,
    /// The serial of the table that the following fields describe.
    serial: Option<u64>,
    /// The bytes of blocks read one after another.
    scanned: u64,
    /// The part of the file that has been read ahead: into `buffer`, or by the kernel under a mapping.
    window: Range<u64>,
    buffer: Vec<u8>,
    stream: Option<Box<dyn ReadFile>>,
}

impl BlockSource {
    /// Loads `block`, which is next to the last one loaded if `stepping` says which way.
    #[inline]
    pub(crate) fn load(
        &mut self,
        table: &Table,
        block: usize,
        stepping: Option<Direction>,
        into: &mut BlockBytes,
    ) -> Result<()> {
        let range = table.block_range(block)?;
        if self.serial != Some(table.serial) {
            self.turn_to(table);
        }
        release_if_huge(into);
        self.scanned = if stepping.is_some() { self.scanned + (range.end - range.start) } else { 0 };
        let is_scan = self.scanned >= SCAN_BYTES_MIN || self.pattern == ReadPattern::Streaming;

        let key = BlockKey { table: table.number_in_cache, block: block as u64 };
        let is_cheap = table.is_mapped() && range.end - range.start <= CHEAP_BLOCK_BYTES_MAX;
        let fits = table.demand.is_some() && self.pattern == ReadPattern::Lookups && table.dir.cache.has_room_for_all();
        let is_popular = !is_scan && (fits || table.dir.cache.is_popular(key, is_cheap));
        if (fits || is_popular)
            && let Some(len) = table.dir.cache.get(key, &mut into.padded)
        {
            into.len = len;
            self.reads.hits += 1;
            return Ok(());
        }
        let is_bypass = is_scan || (is_cheap && !is_popular);
        self.reads.bypasses += u64::from(is_bypass);
        self.reads.misses += u64::from(!is_bypass);

        let at_block = |error: Error| error.at(&table.path, range.start);
        let place = place(table.id, range.start);
        if range.end - range.start >= HUGE_BLOCK_BYTES as u64 {
            *into = frame::open_owned(self.read_alone(table, &range)?, place).map_err(at_block)?;
            return Ok(());
        }
        let stored = match table.mapped_address {
            Some(address) if self.pattern == ReadPattern::Lookups => {
                prefetch_next(address, &range, stepping);
                self.read_mapped(table, &range, stepping.filter(|_| is_scan))?
            }
            _ => {
                let ahead = if is_scan { (2 * self.scanned).clamp(SCAN_BYTES_MIN, READ_AHEAD_BYTES_MAX) } else { 0 };
                self.read_ahead(table, &range, stepping.unwrap_or(Direction::Forward), ahead)?
            }
        };
        into.len = frame::open(stored, place, &mut into.padded).map_err(at_block)?;
        if is_popular {
            table.dir.cache.insert(key, &into.padded[..into.len]);
        }
        Ok(())
    }

    fn turn_to(&mut self, table: &Table) {
        (self.serial, self.window, self.stream) = (Some(table.serial), 0..0, None);
        if self.pattern == ReadPattern::Streaming && table.is_mapped() {
            // This fails for a reader beside a live writer once the name is gone. The mapping still serves then.
            self.stream = table.dir.env.fs.open(&table.path, Access::Sequential).ok();
        }
    }

    /// Copies the block out of the mapping, where its bytes could change between their check and their use.
    #[inline]
    fn read_mapped(&mut self, table: &Table, range: &Range<u64>, scan: Option<Direction>) -> Result<&[u8]> {
        let len = range.end - range.start;
        if let Some(direction) = scan {
            if self.move_window(table, range, direction, (2 * self.scanned).min(MAPPED_READ_AHEAD_BYTES_MAX)) {
                table.file.will_need(self.window.start, self.window.end - self.window.start);
            }
        } else if len >= ADVISED_BLOCK_BYTES_MIN {
            table.file.will_need(range.start, len);
        }
        let stored = front_of(&mut self.buffer, len);
        table.read_into(stored, range.start)?;
        Ok(stored)
    }

    /// Reads the block into a buffer of its own, with room after it.
    #[cold]
    fn read_alone(&self, table: &Table, range: &Range<u64>) -> Result<Vec<u8>> {
        let (file, len) = (self.stream.as_ref().unwrap_or(&table.file), range.end - range.start);
        let mut buffer = vec![0; len as usize + frame::SLACK_BYTES];
        file.will_need(range.start, len);
        read_into(&**file, &table.path, &mut buffer[..len as usize], range.start).map(|()| buffer)
    }

    /// Moves the window to `range` and `ahead` bytes beyond, unless `range` is in it already.
    fn move_window(&mut self, table: &Table, range: &Range<u64>, direction: Direction, ahead: u64) -> bool {
        if self.window.start <= range.start && range.end <= self.window.end {
            return false;
        }
        self.window = match direction {
            Direction::Forward => range.start..(range.end + ahead).min(table.sections.data_len),
            Direction::Backward => range.start.saturating_sub(ahead)..range.end,
        };
        true
    }

    fn read_ahead(&mut self, table: &Table, range: &Range<u64>, direction: Direction, ahead: u64) -> Result<&[u8]> {
        if self.move_window(table, range, direction, ahead) {
            let window = front_of(&mut self.buffer, self.window.end - self.window.start);
            let file = self.stream.as_ref().unwrap_or(&table.file);
            read_into(&**file, &table.path, window, self.window.start).inspect_err(|_| self.window = 0..0)?;
        }
        Ok(&self.buffer[(range.start - self.window.start) as usize..(range.end - self.window.start) as usize])
    }

    /// Forgets the table, and says how much memory is still held.
    pub(crate) fn release(&mut self) -> usize {
        (self.serial, self.stream, self.scanned, self.reads) = (None, None, 0, BlockReads::default());
        self.buffer.capacity()
    }
}

#[inline]
fn front_of(buffer: &mut Vec<u8>, len: u64) -> &mut [u8] {
    if buffer.len() < len as usize {
        *buffer = vec![0; len as usize];
    }
    &mut buffer[..len as usize]
}

/// Frees a huge block that is no longer needed, so that a merge does not hold one for each of its sources.
#[inline]
pub(crate) fn release_if_huge(block: &mut BlockBytes) {
    if block.padded.len() >= HUGE_BLOCK_BYTES {
        *block = BlockBytes::default();
    }
}

/// After a jump to `range` of the mapping at `address`, starts loading all of it. While stepping, the next block.
#[inline]
fn prefetch_next(address: usize, range: &Range<u64>, stepping: Option<Direction>) {
    let len = ((range.end - range.start) as usize).min(PREFETCH_BYTES_MAX);
    let start = match stepping {
        None => range.start,
        Some(Direction::Forward) => range.end,
        Some(Direction::Backward) => range.start.saturating_sub(len as u64),
    };
    prefetch_bytes(address + start as usize, len);
}

#[inline]
pub(crate) fn prefetch_bytes(address: usize, len: usize) {
    let lines = (0..len.min(PREFETCH_BYTES_MAX) + 63).step_by(64);
    lines.for_each(|at| prefetch(std::ptr::without_provenance::<u8>(address + at)));
}
