//! A part of a table that is read in small pieces, though the file has only one checksum for all of it.
//!
//! Bytes that were right once may be wrong the next time that they come from the file. So while the part is first
//! verified, it is either copied to the heap, if the budget has room, or given a checksum in memory for each page.

use std::ops::{Deref, Range};
use std::sync::OnceLock;

use ebbdb_base::{Charge, Error, Result, checksum};
use smallvec::SmallVec;
use xxhash_rust::xxh3::Xxh3Default;

use crate::Table;

const CACHE_LINE_BYTES: usize = 64;
/// A read checks whole pages, so small ones are faster. Their checksums take a sixty-fourth of the part.
const PAGE_BYTES_MIN: usize = 256;
const PAGE_BYTES_MAX: usize = 4096;
const PIECE_BYTES: usize = 64 * PAGE_BYTES_MAX;

/// A part is copied only if the tables' memory, divided by this number, then stays free for what is worth more.
#[derive(Clone, Copy)]
pub(crate) enum Priority {
    /// Every get asks a filter of each run, so filters leave only enough for summaries and checksums.
    Filter = 4,
    Index = 2,
}

pub(crate) struct CheckedPart {
    /// A part that has checksums gets its copy later, if room comes free.
    copy: OnceLock<HeapCopy>,
    checksums: Option<PageChecksums>,
    offset: u64,
    len: usize,
    priority: Priority,
}

/// It starts at a cache line, as a filter's lines must.
struct HeapCopy {
    buffer: Box<[u8]>,
    range: Range<usize>,
    _charge: Charge,
}

struct PageChecksums {
    page_bytes: usize,
    sums: Vec<u32>,
    _charge: Charge,
}

/// Checked bytes from the file, within the pages that were read for them.
pub(crate) struct Excerpt {
    pages: SmallVec<[u8; 2 * PAGE_BYTES_MIN]>,
    range: Range<usize>,
}

impl AsRef<[u8]> for Excerpt {
    #[inline]
    fn as_ref(&self) -> &[u8] {
        self
    }
}

impl Deref for Excerpt {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        &self.pages[self.range.clone()]
    }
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
    pub(crate) fn load(table: &Table, range: Range<u64>, priority: Priority, hasher: &mut Xxh3Default) -> Result<Self> {
        let (offset, len) = (range.start, (range.end - range.start) as usize);
        let mut part = Self { copy: OnceLock::new(), checksums: None, offset, len, priority };
        if let Some(mut copy) = part.room_for_copy(table) {
            table.read_into(copy.bytes_mut(), offset)?;
            hasher.update(copy.bytes_mut());
            part.copy = copy.into();
            return Ok(part);
        }
        let memory = &table.dir.index_memory;
        let sums_bytes = |page_bytes: usize| len.div_ceil(page_bytes) * size_of::<u32>();
        let page_bytes = if memory.has_room_for(sums_bytes(PAGE_BYTES_MIN)) { PAGE_BYTES_MIN } else { PAGE_BYTES_MAX };
        let mut sums = Vec::with_capacity(len.div_ceil(page_bytes));
        let mut buffer = vec![0; len.min(PIECE_BYTES)];
        for start in (0..len).step_by(PIECE_BYTES) {
            let piece = &mut buffer[..PIECE_BYTES.min(len - start)];
            table.read_into(piece, offset + start as u64)?;
            hasher.update(piece);
            sums.extend(piece.chunks(page_bytes).map(|page| checksum::placed(page, 0)));
        }
        part.checksums = Some(PageChecksums { page_bytes, sums, _charge: memory.charge(sums_bytes(page_bytes)) });
        Ok(part)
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

    /// The bytes in `range`, from wherever they are.
    pub(crate) fn read(&self, table: &Table, range: Range<usize>) -> Result<Excerpt> {
        if range.start > range.end || range.end > self.len {
            return Err(table.bad_index());
        }
        let Some(checksums) = &self.checksums else {
            let bytes = self.in_memory().map_or(&[][..], |bytes| &bytes[range]);
            return Ok(Excerpt { pages: bytes.into(), range: 0..bytes.len() });
        };
        if self.copy.get().is_none()
            && let Some(mut copy) = self.room_for_copy(table)
            && self.read_pages(table, checksums, 0, copy.bytes_mut()).is_ok()
        {
            _ = self.copy.set(copy);
        }
        let start = range.start - range.start % checksums.page_bytes;
        let end = range.end.next_multiple_of(checksums.page_bytes).min(self.len);
        let mut pages = SmallVec::from_elem(0, end - start);
        self.read_pages(table, checksums, start, &mut pages)?;
        Ok(Excerpt { pages, range: range.start - start..range.end - start })
    }

    fn read_pages(&self, table: &Table, checksums: &PageChecksums, start: usize, pages: &mut [u8]) -> Result<()> {
        let PageChecksums { page_bytes, sums, .. } = checksums;
        table.read_into(pages, self.offset + start as u64)?;
        let mut expected = pages.chunks(*page_bytes).zip(&sums[start / page_bytes..]);
        match expected.position(|(page, &sum)| checksum::placed(page, 0) != sum) {
            Some(page) => Err(lookup_damage(table, self.offset + (start + page * page_bytes) as u64)),
            None => Ok(()),
        }
    }

    #[inline]
    fn room_for_copy(&self, table: &Table) -> Option<HeapCopy> {
        let memory = &table.dir.index_memory;
        let has_room = memory.has_room_for(self.len.saturating_add(memory.limit() / self.priority as usize));
        has_room.then(|| HeapCopy::zeroed(self.len, memory.charge(self.len)))
    }
}

#[cold]
pub(crate) fn lookup_damage(table: &Table, offset: u64) -> Error {
    Error::corruption("the checksum of the filter and index differs").at(&table.path, offset)
}
