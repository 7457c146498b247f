//! Writes a table.

use std::cmp::Ordering;
use std::path::PathBuf;
use std::sync::Arc;

use ebbdb_base::platform::HUGE_PAGE_BYTES;
use ebbdb_base::{
    Edge, Error, IoContext, KeyHash, KeyOrder, Kind, RangeDelete, Result, SeqNo, Span, Stamp, TableId, Version,
    WriteFile, checksum, common_prefix_len,
};
use xxhash_rust::xxh3::Xxh3Default;

use crate::block::{BlockBuilder, BlockSizer};
use crate::envelope::Sealer;
use crate::index::IndexBuilder;
use crate::sample::KeySampler;
use crate::summary::{self, OFFSET_BYTES, Sections, TABLE};
use crate::table::{Removal, place};
use crate::times::TimeSampler;
use crate::{Age, Summary, TableDir, TableFile, filter};

/// Whole, aligned huge pages, which lets the kernel cache and map the file in huge pages too.
const WRITE_BYTES: usize = HUGE_PAGE_BYTES;
/// An entry this large starts a block, so that reading a small neighbour does not decompress it.
const LARGE_ENTRY_BYTES: usize = 4096;
/// These bound a writer's memory, and keep the lookup section within its 32-bit offsets.
pub(crate) const KEYS_MAX: u64 = 1 << 21;
pub(crate) const SEPARATOR_BYTES_MAX: usize = 64 << 20;

/// A table whose contents are on the disk. Its name is too, once its directory is synced.
///
/// Dropping it removes the file, so that failed work leaves nothing behind.
#[must_use]
pub struct SyncedTable {
    file: TableFile,
    removal: Removal,
}

impl SyncedTable {
    /// Its id, size and checksum.
    pub fn file(&self) -> TableFile {
        self.file
    }

    /// Leaves the file in place for good.
    pub fn keep(self) {
        self.removal.cancel();
    }
}

/// Takes keys in order, and each key's versions from newest to oldest.
pub struct TableWriter {
    id: TableId,
    order: KeyOrder,
    output: Output,
    removal: Removal,
    block: BlockBuilder,
    sizer: BlockSizer,
    sealer: Sealer,
    index: IndexBuilder,
    block_offsets: Vec<u8>,
    hashes: Vec<KeyHash>,
    last_key: Vec<u8>,
    /// Whether a put or delete of the last key has been added.
    is_shadowing: bool,
    summary: Summary,
    sampler: KeySampler,
    written: TimeSampler,
    deadlines: TimeSampler,
}

struct Output {
    file: Box<dyn WriteFile>,
    path: PathBuf,
    buffer: Vec<u8>,
    flushed: u64,
    checksum: Xxh3Default,
}

impl Output {
    #[inline]
    fn offset(&self) -> u64 {
        self.flushed + self.buffer.len() as u64
    }

    fn flush(&mut self, len: usize) -> Result<()> {
        self.checksum.update(&self.buffer[..len]);
        self.file.append(&self.buffer[..len]).trying("write", &self.path)?;
        self.file.start_writeback(self.flushed, len as u64);
        self.flushed += len as u64;
        self.buffer.drain(..len);
        self.buffer.shrink_to(2 * WRITE_BYTES);
        Ok(())
    }
}

impl TableWriter {
    /// Creates a table with a new id in `dir`.
    pub fn create(dir: &Arc<TableDir>, order: KeyOrder) -> Result<Self> {
        let id = TableId(dir.env.entropy.unique());
        let path = dir.path_of(id);
        // Made first, because a call that fails may still have created the file.
        let removal = Removal::new(dir, &path);
        let file = dir.env.fs.create_new(&path).trying("create", &path)?;
        Ok(Self {
            id,
            order,
            output: Output { file, path, buffer: Vec::new(), flushed: 0, checksum: Xxh3Default::new() },
            removal,
            block: BlockBuilder::default(),
            sizer: BlockSizer::default(),
            sealer: Sealer::default(),
            index: IndexBuilder::default(),
            block_offsets: Vec::new(),
            hashes: Vec::new(),
            last_key: Vec::new(),
            is_shadowing: false,
            summary: Summary {
                span: Span { start: Edge::Max, end: Edge::Min },
                seqs: (SeqNo::MAX, SeqNo(0)),
                entries: 0,
                keys: 0,
                tombstones: 0,
                shadowed: 0,
                timeless: 0,
                bytes: 0,
                timeless_bytes: 0,
                written: Default::default(),
                deadlines: Default::default(),
                age: Age::default(),
                sample: Default::default(),
                range_deletes: Vec::new(),
                origin: Vec::new(),
            },
            sampler: KeySampler::default(),
            written: TimeSampler::default(),
            deadlines: TimeSampler::default(),
        })
    }

    /// Whether the next key should go to another table, for tables of about `target_bytes`.
    #[inline]
    pub fn is_full(&self, target_bytes: u64) -> bool {
        self.output.offset() >= target_bytes
            || self.summary.keys >= KEYS_MAX
            || self.index.size() >= SEPARATOR_BYTES_MAX
    }

    /// The key that was added last, if any was.
    pub fn last_key(&self) -> Option<&[u8]> {
        (self.summary.keys > 0).then_some(&self.last_key)
    }

    /// Adds a key with its newest version. A key that is not after the last one is refused, and changes nothing.
    #[inline]
    pub fn add(&mut self, key: &[u8], version: &Version<'_>) -> Result<()> {
        let shared = common_prefix_len(&self.last_key, key);
        if self.summary.keys == 0 {
            self.summary.span.start = Edge::Before(key).owned();
        } else if self.compare_to_last(key, shared).is_le() {
            return Err(Error::invalid(format!("keys must rise strictly in the order {:?}", self.order)));
        }
        if self.should_end_block(key.len() + version.value.len()) {
            self.index.add(&self.last_key, Some(key), &self.order);
            self.end_block()?;
        }
        self.block.add(key, shared, false, version);
        self.last_key.clear();
        self.last_key.extend_from_slice(key);
        let hash = KeyHash::of(key);
        self.hashes.push(hash);
        self.sampler.add(hash, version.kind);
        self.summary.keys += 1;
        self.is_shadowing = false;
        self.count(version);
        Ok(())
    }

    /// Adds an older version of the key that was added last.
    pub fn add_older(&mut self, version: &Version<'_>) -> Result<()> {
        self.block.continue_key();
        // Each block starts with a whole key, so under a long key blocks must be long too.
        if self.should_end_block(version.value.len()) && self.block.is_full(2 * self.last_key.len()) {
            self.index.add(&self.last_key, None, &self.order);
            self.end_block()?;
        }
        self.block.add(&self.last_key, self.last_key.len(), true, version);
        self.count(version);
        Ok(())
    }

    /// Adds a range tombstone, in any order.
    pub fn add_range_delete(&mut self, delete: RangeDelete) {
        self.count_seq(delete.seq);
        self.summary.range_deletes.push(delete);
    }

    /// Sets [`Summary::origin`].
    pub fn set_origin(&mut self, origin: Vec<u8>) {
        self.summary.origin = origin;
    }

    #[inline]
    fn compare_to_last(&self, key: &[u8], shared: usize) -> Ordering {
        if self.order.is_bytewise() {
            key.get(shared).cmp(&self.last_key.get(shared))
        } else {
            self.order.compare(key, &self.last_key)
        }
    }

    #[inline]
    fn should_end_block(&self, next_bytes: usize) -> bool {
        self.block.is_full(self.sizer.target_bytes())
            || (next_bytes >= LARGE_ENTRY_BYTES && self.block.entry_count() > 0)
    }

    #[inline]
    fn count_seq(&mut self, seq: SeqNo) {
        self.summary.seqs = (self.summary.seqs.0.min(seq), self.summary.seqs.1.max(seq));
    }

    #[inline]
    fn count(&mut self, version: &Version<'_>) {
        self.count_seq(version.seq);
        let summary = &mut self.summary;
        // One more for the entry's row, so that none weighs nothing.
        let bytes = (self.last_key.len() + version.value.len() + 1) as u64;
        summary.entries += 1;
        summary.bytes += bytes;
        summary.shadowed += u64::from(self.is_shadowing);
        self.is_shadowing |= version.kind != Kind::Merge;
        match (version.kind, version.stamp) {
            (Kind::Delete, _) => summary.tombstones += 1,
            (_, Stamp::Timeless) => {
                summary.timeless += 1;
                summary.timeless_bytes += bytes;
            }
            (_, Stamp::Written(time)) => self.written.add(time, bytes),
            (_, Stamp::Deadline(time)) => self.deadlines.add(time, bytes),
        }
    }

    fn end_block(&mut self) -> Result<()> {
        self.sizer.observe(&self.block);
        let offset = self.output.offset();
        self.block_offsets.extend_from_slice(&offset.to_le_bytes()[..OFFSET_BYTES]);
        self.block.finish(|block| self.sealer.seal(block, place(self.id, offset), &mut self.output.buffer));
        match self.output.buffer.len() / WRITE_BYTES {
            0 => Ok(()),
            pages => self.output.flush(pages * WRITE_BYTES),
        }
    }

    /// Completes the table and syncs it.
    pub fn finish(mut self, age: Age) -> Result<SyncedTable> {
        if self.summary.keys > 0 {
            self.index.add(&self.last_key, None, &self.order);
            self.end_block()?;
            self.summary.span.end = Edge::After(&self.last_key[..]).owned();
        }
        let sections = self.write_lookup()?;

        let mut summary = Summary {
            age,
            sample: self.sampler.finish(),
            written: self.written.finish(),
            deadlines: self.deadlines.finish(),
            ..self.summary
        };
        let (order, spans) = (&self.order, summary.range_deletes.iter().map(|delete| &delete.span));
        let (start, end) = spans.fold((&summary.span.start, &summary.span.end), |(start, end), span| {
            (order.earlier(start, &span.start), order.later(end, &span.end))
        });
        summary.span = Span { start: start.clone(), end: end.clone() };
        summary.range_deletes.sort_by_cached_key(|delete| delete.seq);
        let mut output = self.output;
        let summary_start = output.offset();
        // The summary's checksum leaves out the id, so that another table can be told from a damaged one.
        Sealer::default().seal(&summary::encode(self.id, &sections, &summary), summary_start, &mut output.buffer);
        let summary_len = output.offset() - summary_start;
        output.buffer.extend_from_slice(&summary_len.to_le_bytes());
        output.buffer.extend_from_slice(&TABLE.magic);
        output.flush(output.buffer.len())?;
        output.file.sync().trying("sync", &output.path)?;
        let file = TableFile { id: self.id, size: output.flushed, checksum: output.checksum.digest() };
        Ok(SyncedTable { file, removal: self.removal })
    }

    fn write_lookup(&mut self) -> Result<Sections> {
        let data_len = self.output.offset();
        let out = &mut self.output.buffer;
        let start = out.len();
        let filter_start = (data_len.next_multiple_of(filter::LINE_BYTES as u64) - data_len) as usize;
        out.resize(start + filter_start, 0);
        if self.order.is_hashable() {
            // Only the bottom run has one number throughout. It holds most of a family, unless that expires in windows.
            let is_bulk = self.summary.seqs.0 == self.summary.seqs.1 && self.summary.timeless > 0;
            filter::write(&self.hashes, if is_bulk { filter::BITS_PER_KEY } else { filter::BITS_PER_KEY_STRICT }, out);
        }
        let index_start = out.len() - start;
        self.index.write(&self.order, out);
        let offsets_start = out.len() - start;
        if u32::try_from(offsets_start).is_err() || data_len >> (8 * OFFSET_BYTES) != 0 {
            return Err(Error::invalid("the versions of one key are more than a table can hold"));
        }
        out.extend_from_slice(&self.block_offsets);
        out.extend_from_slice(&data_len.to_le_bytes()[..OFFSET_BYTES]);
        let lookup_checksum = checksum::placed(&out[start..], place(self.id, data_len));
        let blocks = self.block_offsets.len() / OFFSET_BYTES;
        Ok(Sections { blocks, data_len, filter_start, index_start, offsets_start, lookup_checksum })
    }
}
