//! A table's filter, index and block offsets, which are verified once and then searched where they lie.

use std::borrow::Cow;
use std::cell::Cell;
use std::ops::Range;

use ebbdb_base::platform::prefetch;
use ebbdb_base::{Access, Bytes, Charge, Edge, EdgeRef, Error, KeyHash, Result, checksum};

use crate::summary::{OFFSET_BYTES, Sections};
use crate::table::{place, read};
use crate::{Table, filter, index};

/// Only very long keys make more, and a copy of that is not worth its memory.
const LOADED_AHEAD_BYTES_MAX: u64 = 8 << 20;

pub(crate) enum Lookup {
    /// In the mapping, or on the heap.
    Resident { filter: Bytes, index: Bytes, offsets: Bytes, _charge: Option<Charge> },
    /// Not mapped, and over the memory budget: each part is read when it is needed.
    OnDisk,
}

/// A question to a table's filter, whose answer may be on its way from memory.
#[derive(Clone, Copy, Debug)]
pub struct FilterProbe<'a> {
    line: &'a filter::Line,
    hash: KeyHash,
}

impl FilterProbe<'_> {
    /// `false` if the table surely has no version of the key.
    #[inline]
    pub fn may_contain(self) -> bool {
        filter::may_contain(self.line, self.hash)
    }

    fn answered(may_contain: bool) -> Self {
        Self {
            line: if may_contain { &[0xFF; filter::LINE_BYTES] } else { &[0; filter::LINE_BYTES] },
            hash: KeyHash(0),
        }
    }
}

impl Table {
    /// Starts asking the filter about a key. Start several before finishing one, and their cache misses overlap.
    #[inline]
    pub fn probe(&self, hash: KeyHash) -> Result<FilterProbe<'_>> {
        let Lookup::Resident { filter, .. } = self.lookup()? else { return self.probe_on_disk(hash) };
        let Some(line) = filter::line(filter, hash) else { return Ok(FilterProbe::answered(true)) };
        prefetch(line.as_ptr());
        Ok(FilterProbe { line, hash })
    }

    /// Starts loading the block that would hold `key`, if the table is mapped, and says which that is. An error comes
    /// again in the read.
    #[inline]
    pub fn prefetch_key(&self, key: &[u8]) -> Option<usize> {
        self.mapping.as_ref()?;
        self.find_block(Edge::Before(key)).ok().inspect(|&block| self.prefetch_block(block))
    }

    /// The first block that may hold a key after `edge`, or the number of blocks if none does.
    #[inline]
    pub(crate) fn find_block(&self, edge: EdgeRef<'_>) -> Result<usize> {
        let Lookup::Resident { index, offsets, .. } = self.lookup()? else { return self.find_block_on_disk(edge) };
        let approaching = |block: usize| {
            let offsets = offsets.as_ptr().wrapping_add(block * OFFSET_BYTES);
            (0..=index::FANOUT * OFFSET_BYTES / 64 + 1).for_each(|line| prefetch(offsets.wrapping_add(line * 64)));
        };
        let node = |number| index.get(index::u32_at(index, number)?..);
        index::find(node, self.sections.blocks, edge, &self.order, approaching).ok_or_else(|| self.bad_index())
    }

    /// Where a block is in the file.
    #[inline]
    pub(crate) fn block_range(&self, block: usize) -> Result<Range<u64>> {
        let pair = match self.lookup()? {
            Lookup::Resident { offsets, .. } => Cow::Borrowed(offsets.get(block * OFFSET_BYTES..).unwrap_or_default()),
            Lookup::OnDisk => {
                self.read_lookup(self.sections.offsets_start + block * OFFSET_BYTES, 2 * OFFSET_BYTES)?.into()
            }
        };
        let &[a, b, c, d, e, f, g, h, i, j] = pair.first_chunk().ok_or_else(|| self.bad_index())?;
        let range = u64::from_le_bytes([a, b, c, d, e, 0, 0, 0])..u64::from_le_bytes([f, g, h, i, j, 0, 0, 0]);
        if range.start < range.end && range.end <= self.sections.data_len { Ok(range) } else { Err(self.bad_index()) }
    }

    #[inline(never)]
    fn probe_on_disk(&self, hash: KeyHash) -> Result<FilterProbe<'_>> {
        let Sections { filter_start, index_start, .. } = self.sections;
        let lines = (index_start - filter_start) / filter::LINE_BYTES;
        if lines == 0 {
            return Ok(FilterProbe::answered(true));
        }
        let line =
            self.read_lookup(filter_start + filter::line_of(hash, lines) * filter::LINE_BYTES, filter::LINE_BYTES)?;
        Ok(FilterProbe::answered(line.first_chunk().is_none_or(|line| filter::may_contain(line, hash))))
    }

    #[inline(never)]
    fn find_block_on_disk(&self, edge: EdgeRef<'_>) -> Result<usize> {
        let Sections { index_start, offsets_start, blocks, .. } = self.sections;
        let failure = Cell::new(None);
        let read =
            |start, len| self.read_lookup(index_start + start, len).map_err(|error| failure.set(Some(error))).ok();
        let node = |number| {
            let offsets = read(number * 4, 8)?;
            let end = if number + 1 == index::node_count(blocks) {
                offsets_start - index_start
            } else {
                index::u32_at(&offsets, 1)?
            };
            let start = index::u32_at(&offsets, 0)?;
            read(start, end.checked_sub(start)?)
        };
        index::find(node, blocks, edge, &self.order, |_| {})
            .ok_or_else(|| failure.take().unwrap_or_else(|| self.bad_index()))
    }

    fn read_lookup(&self, start: usize, len: usize) -> Result<Vec<u8>> {
        let (start, len) = (start as u64, len as u64);
        if start + len > self.sections.lookup_len() {
            return Err(self.bad_index());
        }
        read(&*self.file, &self.path, self.sections.data_len + start, len)
    }

    #[cold]
    pub(crate) fn bad_index(&self) -> Error {
        Error::corruption("the index is malformed").at(&self.path, self.sections.data_len)
    }

    #[inline]
    fn lookup(&self) -> Result<&Lookup> {
        match self.lookup.get() {
            Some(lookup) => Ok(lookup),
            None => self.load_lookup().map(|lookup| self.lookup.get_or_init(|| lookup)),
        }
    }

    /// The size of its filter and index.
    pub fn lookup_bytes(&self) -> u64 {
        self.sections.lookup_len()
    }

    /// Does for a mapped table what its first read would wait for. It reads with `pread`, so that a failing device is no
    /// signal, and leaves any error for that read to find.
    pub fn load_lookup_ahead(&self) {
        let Some(mapped) = self.mapped_lookup() else { return };
        if self.lookup.get().is_none()
            && self.lookup_bytes() <= LOADED_AHEAD_BYTES_MAX
            && let Ok(file) = self.dir.env.fs.open(&self.path, Access::Sequential)
            && let Ok(bytes) = read(&*file, &self.path, self.sections.data_len, self.lookup_bytes())
            && self.verify_lookup(&bytes).is_ok()
        {
            _ = self.lookup.set(self.resident(&mapped));
        }
    }

    #[cold]
    pub(crate) fn load_lookup(&self) -> Result<Lookup> {
        let (start, len) = (self.sections.data_len, self.lookup_bytes());
        let bytes = match self.mapped_lookup() {
            Some(mapped) => {
                self.file.will_need(start, len);
                mapped
            }
            None => read(&*self.file, &self.path, start, len)?.into(),
        };
        self.verify_lookup(&bytes)?;
        let has_room = self.is_mapped() || self.dir.index_memory.has_room_for(bytes.len());
        Ok(if has_room { self.resident(&bytes) } else { Lookup::OnDisk })
    }

    fn mapped_lookup(&self) -> Option<Bytes> {
        let start = self.sections.data_len;
        Some(self.mapping.as_ref()?.slice(start as usize..(start + self.lookup_bytes()) as usize))
    }

    fn verify_lookup(&self, bytes: &[u8]) -> Result<()> {
        let Sections { data_len, lookup_checksum, .. } = self.sections;
        if !checksum::matches(lookup_checksum, checksum::placed(bytes, place(self.id, data_len))) {
            return Err(Error::corruption("the checksum of the filter and index differs").at(&self.path, data_len));
        }
        Ok(())
    }

    fn resident(&self, bytes: &Bytes) -> Lookup {
        let Sections { filter_start, index_start, offsets_start, .. } = self.sections;
        Lookup::Resident {
            filter: bytes.slice(filter_start..index_start),
            index: bytes.slice(index_start..offsets_start),
            offsets: bytes.slice(offsets_start..),
            _charge: (!self.is_mapped()).then(|| self.dir.index_memory.charge(bytes.len())),
        }
    }
}
