//! Gets blocks out of a file: from the cache, from the mapping, or by reading, ahead if the reader keeps going.

use std::ops::Range;
use std::time::Duration;

use ebbdb_base::platform::prefetch;
use ebbdb_base::{Access, Direction, IoContext, ReadFile, Result};

use crate::block::BlockBytes;
use crate::cache::BlockKey;
use crate::table::place;
use crate::{Table, envelope};

/// A reader that has gone this far block by block is a scan: it reads ahead, and adds nothing to the cache.
const SCAN_BYTES_MIN: u64 = 16 << 10;
const READ_AHEAD_BYTES_MAX: u64 = 256 << 10;
const MAPPED_READ_AHEAD_BYTES_MAX: u64 = 2 << 20;
const CHEAP_BLOCK_BYTES_MAX: u64 = 1024;
const PREFETCH_BYTES_MAX: usize = 2048;
const PAGE_BYTES: u64 = 4096;
/// No device answers sooner, and memory always does.
const DEVICE_TIME_MIN: Duration = Duration::from_micros(10);
const COLD_READS_EXPECTED: u8 = 16;

/// What a reader is for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum ReadPattern {
    /// Gets, seeks and users' scans.
    #[default]
    Lookups,
    /// One pass, as by a compaction. It reads with `pread`, so a failing device gives an error and not a signal.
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
    /// The table that the rest describes.
    serial: Option<u64>,
    /// The bytes of blocks read one after another.
    scanned: u64,
    /// The part of the file that has been read ahead: into `buffer`, or by the kernel under a mapping.
    window: Range<u64>,
    buffer: Vec<u8>,
    cold_reads_expected: u8,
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
            (self.serial, self.window, self.stream) = (Some(table.serial), 0..0, None);
        }
        self.scanned = if stepping.is_some() { self.scanned + (range.end - range.start) } else { 0 };
        let is_scan = self.scanned >= SCAN_BYTES_MIN || self.pattern == ReadPattern::Streaming;

        let key = BlockKey { table: table.number_in_cache, block: block as u64 };
        let is_cheap = table.mapping.is_some() && range.end - range.start <= CHEAP_BLOCK_BYTES_MAX;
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

        let offset = range.start;
        let direction = stepping.unwrap_or(Direction::Forward);
        let sealed = match &table.mapping {
            Some(mapping) if self.pattern == ReadPattern::Lookups => {
                if is_scan
                    && self.move_window(table, &range, direction, (2 * self.scanned).min(MAPPED_READ_AHEAD_BYTES_MAX))
                {
                    table.file.will_need(self.window.start, self.window.end - self.window.start);
                }
                let sealed = &mapping[range.start as usize..range.end as usize];
                prefetch_around(sealed, stepping);
                if !is_scan && range.start / PAGE_BYTES != (range.end - 1) / PAGE_BYTES {
                    self.bring_pages(table, &range, sealed);
                }
                sealed
            }
            _ => {
                let ahead = if is_scan { (2 * self.scanned).clamp(SCAN_BYTES_MIN, READ_AHEAD_BYTES_MAX) } else { 0 };
                self.read(table, range, direction, ahead).map_err(|error| error.at(&table.path, offset))?
            }
        };
        into.len = envelope::unseal(sealed, place(table.id, offset), &mut into.padded)
            .map_err(|error| error.at(&table.path, offset))?;
        if is_popular {
            table.dir.cache.insert(key, &into.padded[..into.len]);
        }
        Ok(())
    }

    /// A block in two pages would wait for the device twice. Asking for both at once takes a system call, so that is
    /// done only while such blocks have lately had to wait.
    #[inline(never)]
    fn bring_pages(&mut self, table: &Table, range: &Range<u64>, sealed: &[u8]) {
        let clock = &table.dir.env.clock;
        let started = clock.monotonic();
        if self.cold_reads_expected > 0 {
            table.file.will_need(range.start, range.end - range.start);
        }
        std::hint::black_box(sealed.first().copied().zip(sealed.last().copied()));
        let has_waited = clock.monotonic().saturating_sub(started) >= DEVICE_TIME_MIN;
        self.cold_reads_expected =
            if has_waited { COLD_READS_EXPECTED } else { self.cold_reads_expected.saturating_sub(1) };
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

    fn read(&mut self, table: &Table, range: Range<u64>, direction: Direction, ahead: u64) -> Result<&[u8]> {
        if self.window.is_empty() && table.mapping.is_some() {
            // This fails for a reader beside a live writer once the name is gone. The mapping still serves then.
            self.stream = table.dir.env.fs.open(&table.path, Access::Sequential).ok();
        }
        if self.move_window(table, &range, direction, ahead) {
            let len = (self.window.end - self.window.start) as usize;
            if self.buffer.len() < len {
                self.buffer = vec![0; len];
            }
            let file = self.stream.as_ref().unwrap_or(&table.file);
            let read = file.read_exact_at(&mut self.buffer[..len], self.window.start);
            read.trying("read", &table.path).inspect_err(|_| self.window = 0..0)?;
        }
        Ok(&self.buffer[(range.start - self.window.start) as usize..(range.end - self.window.start) as usize])
    }

    /// Forgets the table, and says how much memory is still held.
    pub(crate) fn release(&mut self) -> usize {
        (self.serial, self.stream, self.scanned, self.reads) = (None, None, 0, BlockReads::default());
        self.buffer.capacity()
    }
}

/// After a jump, asks for the whole block at once. While stepping, asks for the one after it.
#[inline]
pub(crate) fn prefetch_around(sealed: &[u8], stepping: Option<Direction>) {
    let len = sealed.len().min(PREFETCH_BYTES_MAX);
    let start = match stepping {
        None => sealed.as_ptr(),
        Some(Direction::Forward) => sealed.as_ptr_range().end,
        Some(Direction::Backward) => sealed.as_ptr().wrapping_sub(len),
    };
    (0..len + 63).step_by(64).for_each(|at| prefetch(start.wrapping_add(at)));
}
