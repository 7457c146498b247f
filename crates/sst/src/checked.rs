//! A part of a table that is read in small pieces, though the file has only one checksum for all of it.
//!
//! Bytes that were right once may be wrong the next time that they come from the file. So while the part is first
//! verified, it is either copied to the heap, if the budget has room, or given a checksum in memory for each page.

use std::ops::Range;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use ebbdb_base::platform::prefetch;
use ebbdb_base::{Charge, Error, Result, checksum};
use xxhash_rust::xxh3::Xxh3Default;

use crate::Table;
use crate::source::prefetch_bytes;

const CACHE_LINE_BYTES: usize = 64;
/// A read checks whole pages, so small ones are faster. Large ones are for a budget with no room for more checksums.
const SMALL_PAGE_BYTES: usize = 128;
const LARGE_PAGE_BYTES: usize = 4096;
const PIECE_BYTES: usize = 64 * LARGE_PAGE_BYTES;
/// Copies leave this part of the tables' memory for properties blocks, range tombstones and checksums.
const RESERVE_DIVISOR: usize = 4;
/// An index starts with its upper levels, which every search reads. They fit in this part of it.
const UPPER_LEVELS_DIVISOR: usize = 24;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Role {
    /// Every get asks a filter of each run, so filters have the first claim on memory.
    Filter,
    Index,
}

pub(crate) struct CheckedPart {
    /// A part that is paged gets its copy later, if room comes free.
    copy: OnceLock<HeapCopy>,
    paged: Paged,
    offset: u64,
    len: usize,
    role: Role,
    has_failed_to_copy: AtomicBool,
}

/// It starts at a cache line, as a filter's lines must.
struct HeapCopy {
    buffer: Box<[u8]>,
    range: Range<usize>,
    _charge: Charge,
}

/// It is empty for a part that was copied from the start.
#[derive(Default)]
struct Paged {
    page_bytes: usize,
    checksums: Vec<u32>,
    /// A copy of the first bytes.
    front: Vec<u8>,
    _charge: Option<Charge>,
}

impl HeapCopy {
    fn zeroed(len: usize, charge: Charge) -> Self {
        let buffer = vec![0; len + CACHE_LINE_BYTES].into_boxed_slice();
        let start = buffer.as_ptr().addr().wrapping_neg() % CACHE_LINE_BYTES;
        Self { buffer, range: start..start + len, _charge: charge }
    }

    fn bytes_mut(&mut self) -> &mut [u8] {
        &mut self.buffer[self.range.clone()]
    }
}

impl CheckedPart {
    /// Reads `range` of the file, and adds it to `hasher`. The part is good only if that then has the right sum.
    pub(crate) fn load(table: &Table, range: Range<u64>, role: Role, hasher: &mut Xxh3Default) -> Result<Self> {
        let (offset, len) = (range.start, (range.end - range.start) as usize);
        let has_failed_to_copy = AtomicBool::new(false);
        let mut part = Self { copy: OnceLock::new(), paged: Paged::default(), offset, len, role, has_failed_to_copy };
        if let Some(mut copy) = part.room_for_copy(table) {
            table.read_into(copy.bytes_mut(), offset)?;
            hasher.update(copy.bytes_mut());
            part.copy = copy.into();
        } else {
            part.paged = part.load_paged(table, hasher)?;
        }
        Ok(part)
    }

    fn load_paged(&self, table: &Table, hasher: &mut Xxh3Default) -> Result<Paged> {
        let memory = &table.dir.index_memory;
        let checksum_bytes = |page_bytes: usize| self.len.div_ceil(page_bytes) * size_of::<u32>();
        let wanted_front =
            if self.role == Role::Index { (self.len / UPPER_LEVELS_DIVISOR).min(PIECE_BYTES) } else { 0 };
        let has_room = memory.has_room_for(checksum_bytes(SMALL_PAGE_BYTES) + wanted_front);
        let (page_bytes, front_len) = if has_room { (SMALL_PAGE_BYTES, wanted_front) } else { (LARGE_PAGE_BYTES, 0) };
        let mut paged = Paged {
            page_bytes,
            checksums: Vec::with_capacity(self.len.div_ceil(page_bytes)),
            front: Vec::new(),
            _charge: Some(memory.charge(checksum_bytes(page_bytes) + front_len)),
        };
        let mut buffer = vec![0; self.len.min(PIECE_BYTES)];
        for start in (0..self.len).step_by(PIECE_BYTES) {
            let piece = &mut buffer[..PIECE_BYTES.min(self.len - start)];
            table.read_into(piece, self.offset + start as u64)?;
            hasher.update(piece);
            paged.checksums.extend(piece.chunks(page_bytes).map(|page| checksum::placed(page, 0)));
            if start == 0 {
                paged.front = piece[..front_len].to_vec();
            }
        }
        Ok(paged)
    }

    #[inline]
    pub(crate) fn len(&self) -> usize {
        self.len
    }

    /// All of it, if it is on the heap.
    #[inline]
    pub(crate) fn in_memory(&self) -> Option<&[u8]> {
        self.copy.get().and_then(|copy| copy.buffer.get(copy.range.clone()))
    }

    /// Starts the cache misses of reading `range` from the file.
    #[inline]
    pub(crate) fn prefetch_pages(&self, table: &Table, range: Range<usize>) {
        let start = range.start - range.start % SMALL_PAGE_BYTES;
        if let Some(address) = table.mapped_address.filter(|_| self.paged.page_bytes == SMALL_PAGE_BYTES) {
            prefetch(self.paged.checksums.as_ptr().wrapping_add(start / SMALL_PAGE_BYTES));
            prefetch_bytes(
                address + self.offset as usize + start,
                range.end.next_multiple_of(SMALL_PAGE_BYTES) - start,
            );
        }
    }

    /// Lends `read` the bytes in `range`, from wherever they are.
    #[inline]
    pub(crate) fn read<T>(&self, table: &Table, range: Range<usize>, read: impl FnOnce(&[u8]) -> T) -> Result<T> {
        if let Some(bytes) = self.in_memory().unwrap_or(&self.paged.front).get(range.clone()) {
            return Ok(read(bytes));
        }
        if range.start > range.end || range.end > self.len {
            return Err(table.bad_index());
        }
        self.prefetch_pages(table, range.clone());
        self.copy_if_room(table);
        let start = range.start & !(self.paged.page_bytes - 1);
        let len = ((range.end + self.paged.page_bytes - 1) & !(self.paged.page_bytes - 1)).min(self.len) - start;
        let (mut small, mut large);
        let pages = if len <= 8 * SMALL_PAGE_BYTES {
            small = [0; 8 * SMALL_PAGE_BYTES];
            &mut small[..len]
        } else {
            large = vec![0; len];
            &mut large[..]
        };
        self.read_pages(table, start, pages)?;
        Ok(read(&pages[range.start - start..range.end - start]))
    }

    fn read_pages(&self, table: &Table, start: usize, pages: &mut [u8]) -> Result<()> {
        let Paged { page_bytes, ref checksums, .. } = self.paged;
        table.read_into(pages, self.offset + start as u64)?;
        let mut expected = pages.chunks(page_bytes).zip(&checksums[start >> page_bytes.ilog2()..]);
        match expected.position(|(page, &sum)| checksum::placed(page, 0) != sum) {
            Some(page) => Err(lookup_damage(table, self.offset + (start + page * page_bytes) as u64)),
            None => Ok(()),
        }
    }

    /// Damage is left for the reads of the damaged pages to report.
    fn copy_if_room(&self, table: &Table) {
        if !self.has_failed_to_copy.load(Relaxed)
            && let Some(mut copy) = self.room_for_copy(table)
        {
            if self.read_pages(table, 0, copy.bytes_mut()).is_err() {
                self.has_failed_to_copy.store(true, Relaxed);
            } else if self.copy.set(copy).is_ok() {
                self.note_kept(table);
            }
        }
    }

    /// Sees to the budget for a part that the table keeps, if it has its copy now.
    pub(crate) fn note_kept(&self, table: &Table) {
        let Some(copy) = self.in_memory() else { return };
        if self.role == Role::Filter {
            table.filter_claim.shrink(copy.len());
        }
        // The cache has all that was free in the budget, and with no writes nothing would divide that anew.
        table.dir.cache.set_capacity(table.dir.cache.capacity().saturating_sub(copy.len()));
    }

    #[inline]
    fn room_for_copy(&self, table: &Table) -> Option<HeapCopy> {
        let memory = &table.dir.index_memory;
        let claimed = if self.role == Role::Index { table.dir.cache.filter_claims.used() } else { 0 };
        let wanted = self.len.saturating_add(claimed).saturating_add(memory.limit() / RESERVE_DIVISOR);
        let has_room = memory.has_room_for(wanted);
        has_room.then(|| HeapCopy::zeroed(self.len, memory.charge(self.len)))
    }
}

#[cold]
pub(crate) fn lookup_damage(table: &Table, offset: u64) -> Error {
    Error::corruption("the checksum of the filter and index differs").at(&table.path, offset)
}
