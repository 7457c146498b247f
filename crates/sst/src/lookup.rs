//! Searches a table's filter, index and block offsets, on the heap or page by page in the file.

use std::cell::Cell;
use std::ops::Range;

use ebbdb_base::platform::prefetch;
use ebbdb_base::{Edge, EdgeRef, Error, KeyHash, Result, checksum};
use xxhash_rust::xxh3::Xxh3Default;

use crate::checked::{CheckedPart, Role, lookup_damage};
use crate::properties::{OFFSET_BYTES, Sections};
use crate::table::place;
use crate::{Table, filter, index};

/// The lookup section, once it has been verified.
pub(crate) struct Lookup {
    filter: CheckedPart,
    /// The index, and then the block offsets.
    index: CheckedPart,
    /// The blocks that hold a large value, in order. Each has only one key, which is its separator.
    large_blocks: Box<[usize]>,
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
        let part = &self.lookup()?.filter;
        let Some(filter) = part.in_memory() else { return self.probe_in_file(part, hash) };
        let Some(line) = filter::line(filter, hash) else { return Ok(FilterProbe::answered(true)) };
        prefetch(line.as_ptr());
        Ok(FilterProbe { line, hash })
    }

    /// Starts loading the block that would hold `key`, if the table is mapped, and says which that is. An error comes
    /// again in the read.
    #[inline]
    pub fn prefetch_key(&self, key: &[u8]) -> Option<usize> {
        self.mapped_address?;
        self.find_block(Edge::Before(key)).ok().inspect(|&block| self.prefetch_block(block))
    }

    /// The first block that may hold a key after `edge`, or the number of blocks if none does.
    #[inline]
    pub(crate) fn find_block(&self, edge: EdgeRef<'_>) -> Result<usize> {
        let part = &self.lookup()?.index;
        let Some(index) = part.in_memory() else { return self.find_block_in_file(part, edge) };
        let approaching = |block: usize| {
            let offsets = index.as_ptr().wrapping_add(self.index_len() + block * OFFSET_BYTES);
            (0..=index::FANOUT * OFFSET_BYTES / 64 + 1).for_each(|line| prefetch(offsets.wrapping_add(line * 64)));
        };
        let search = |number, query: index::NodeQuery<'_>| query.search(index.get(index::u32_at(index, number)?..)?);
        index::find(search, self.sections.blocks, edge, &self.order, approaching).ok_or_else(|| self.bad_index())
    }

    /// Where a block is in the file.
    #[inline]
    pub(crate) fn block_range(&self, block: usize) -> Result<Range<u64>> {
        let (part, start) = (&self.lookup()?.index, self.index_len() + block * OFFSET_BYTES);
        let read_pair = |bytes: &[u8]| bytes.first_chunk().copied();
        let pair = match part.in_memory() {
            Some(index) => index.get(start..).and_then(read_pair),
            None => self.read_in_file(part, start..start + 2 * OFFSET_BYTES, read_pair)?,
        };
        let [a, b, c, d, e, f, g, h, i, j] = pair.ok_or_else(|| self.bad_index())?;
        let range = u64::from_le_bytes([a, b, c, d, e, 0, 0, 0])..u64::from_le_bytes([f, g, h, i, j, 0, 0, 0]);
        if range.start < range.end && range.end <= self.sections.data_len { Ok(range) } else { Err(self.bad_index()) }
    }

    /// Whether the index gives the block's only key, so that the block need not be read for that.
    #[inline]
    pub(crate) fn is_large_block(&self, block: usize) -> Result<bool> {
        Ok(self.lookup()?.large_blocks.binary_search(&block).is_ok())
    }

    /// The separator of one of the blocks.
    pub(crate) fn separator(&self, block: usize) -> Result<Vec<u8>> {
        let (leaf, blocks) = (index::leaf_of(block, self.sections.blocks), self.sections.blocks);
        self.read_node(&self.lookup()?.index, leaf, |leaf| index::separator(leaf, block, blocks))
    }

    #[inline]
    fn index_len(&self) -> usize {
        self.sections.offsets_start - self.sections.index_start
    }

    #[inline(never)]
    fn probe_in_file(&self, filter: &CheckedPart, hash: KeyHash) -> Result<FilterProbe<'_>> {
        let lines = filter.len() / filter::LINE_BYTES;
        if lines == 0 {
            return Ok(FilterProbe::answered(true));
        }
        let start = filter::line_of(hash, lines) * filter::LINE_BYTES;
        let ask = |line: &[u8]| line.first_chunk().is_none_or(|line| filter::may_contain(line, hash));
        filter.read(self, start..start + filter::LINE_BYTES, ask).map(FilterProbe::answered)
    }

    #[inline(never)]
    fn find_block_in_file(&self, index: &CheckedPart, edge: EdgeRef<'_>) -> Result<usize> {
        let failure = Cell::new(None);
        let search = |number, query: index::NodeQuery<'_>| {
            self.read_node(index, number, |node| query.search(node)).map_err(|error| failure.set(Some(error))).ok()
        };
        let approaching = |block: usize| {
            let start = self.index_len() + block * OFFSET_BYTES;
            index.prefetch_pages(self, start..start + (index::FANOUT + 1) * OFFSET_BYTES);
        };
        index::find(search, self.sections.blocks, edge, &self.order, approaching)
            .ok_or_else(|| failure.take().unwrap_or_else(|| self.bad_index()))
    }

    /// This keeps the slow way out of its callers' code.
    #[inline(never)]
    fn read_in_file<T>(&self, part: &CheckedPart, range: Range<usize>, read: impl FnOnce(&[u8]) -> T) -> Result<T> {
        part.read(self, range, read)
    }

    /// Lends `read` a node of the index. It gives `None` if that is malformed.
    fn read_node<T>(&self, index: &CheckedPart, number: usize, read: impl FnOnce(&[u8]) -> Option<T>) -> Result<T> {
        let is_last = number + 1 == index::node_count(self.sections.blocks);
        let extent = index.read(self, number * 4..number * 4 + 8, |offsets| {
            Some(index::u32_at(offsets, 0)?..if is_last { self.index_len() } else { index::u32_at(offsets, 1)? })
        })?;
        index.read(self, extent.ok_or_else(|| self.bad_index())?, read)?.ok_or_else(|| self.bad_index())
    }

    /// They are listed between the offsets of the nodes and the first node.
    fn read_large_blocks(&self, index: &CheckedPart) -> Result<Box<[usize]>> {
        let start = index::node_count(self.sections.blocks) * 4;
        if start == 0 {
            return Ok(Box::default());
        }
        let end = index.read(self, 0..4, |offsets| index::u32_at(offsets, 0))?.ok_or_else(|| self.bad_index())?;
        index.read(self, start..end, |list| (0..).map_while(|at| index::u32_at(list, at)).collect())
    }

    #[cold]
    pub(crate) fn bad_index(&self) -> Error {
        Error::corruption("the index is malformed").at(&self.path, self.sections.data_len)
    }

    #[inline]
    fn lookup(&self) -> Result<&Lookup> {
        match self.lookup.get() {
            Some(lookup) => Ok(lookup),
            None => self.keep_lookup(),
        }
    }

    #[cold]
    fn keep_lookup(&self) -> Result<&Lookup> {
        let loaded = self.load_lookup()?;
        Ok(self.lookup.get_or_init(|| {
            loaded.filter.note_kept(self);
            loaded.index.note_kept(self);
            loaded
        }))
    }

    /// The size of its filter and index.
    pub fn lookup_bytes(&self) -> u64 {
        self.sections.lookup_len()
    }

    /// Does what the table's first read would wait for. It leaves any error for that read to find.
    pub fn load_lookup_ahead(&self) {
        _ = self.lookup();
    }

    /// Reads the section from the file, and verifies it.
    #[cold]
    pub(crate) fn load_lookup(&self) -> Result<Lookup> {
        let Sections { data_len, filter_start, index_start, lookup_checksum, .. } = self.sections;
        let (filter_start, index_start) = (data_len + filter_start as u64, data_len + index_start as u64);
        self.file.will_need(data_len, self.lookup_bytes());
        let mut hasher = Xxh3Default::new();
        let mut load = |range, role| CheckedPart::load(self, range, role, &mut hasher);
        let _padding = load(data_len..filter_start, Role::Index)?;
        let filter = load(filter_start..index_start, Role::Filter)?;
        let index = load(index_start..data_len + self.lookup_bytes(), Role::Index)?;
        if !checksum::matches(lookup_checksum, checksum::place_hash(hasher.digest(), place(self.id, data_len))) {
            return Err(lookup_damage(self, data_len));
        }
        Ok(Lookup { large_blocks: self.read_large_blocks(&index)?, filter, index })
    }
}
