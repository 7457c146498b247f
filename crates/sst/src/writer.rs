//! Writes a table.

use std::cmp::Ordering;
use std::path::PathBuf;
use std::sync::Arc;

use ebbdb_base::platform::HUGE_PAGE_BYTES;
use ebbdb_base::{
    Edge, Error, InternalEntry, IoContext, KeyHash, KeyOrder, Kind, RangeDelete, Result, SeqNo, Span, Stamp, TableId,
    WriteFile, checksum, common_prefix_len,
};
use xxhash_rust::xxh3::Xxh3Default;

use crate::block::{BlockBuilder, BlockSizer};
use crate::frame::BlockEncoder;
use crate::index::IndexBuilder;
use crate::properties::{self, OFFSET_BYTES, Sections, TABLE};
use crate::sample::KeySampler;
use crate::table::{Removal, place};
use crate::times::TimeSampler;
use crate::{Age, StoredRangeDeletes, TableDir, TableFile, TableProperties, filter};

/// Whole, aligned huge pages, which lets the kernel cache and map the file in huge pages too.
const WRITE_BYTES: usize = HUGE_PAGE_BYTES;
/// An entry this large starts a block, so that reading a small neighbour does not decompress it.
const LARGE_ENTRY_BYTES: usize = 4096;
/// A value this large has a block to itself, whose key the index gives, so that cursors can pass it unread.
const LARGE_VALUE_BYTES: usize = 64 << 10;
/// Keys are stored again where blocks and tables end. Those longer than this are cut short there if they can be, and
/// otherwise the blocks and tables are made so many times as long as the keys.
const LONG_KEY_BYTES: usize = 1024;
const BLOCK_TO_SEPARATOR_RATIO: usize = 4;
const TABLE_TO_EDGE_RATIO: u64 = 16;
/// A table should have no more range tombstones than this, since the first read that meets one indexes them all.
pub const RANGE_DELETES_MAX: usize = 1 << 14;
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
    /// Set while the block has a large value, which has been written already. It has hashed what was written.
    large_block: Option<Box<Xxh3Default>>,
    sizer: BlockSizer,
    encoder: BlockEncoder,
    index: IndexBuilder,
    block_offsets: Vec<u8>,
    /// The last of those offsets.
    block_start: u64,
    hashes: Vec<KeyHash>,
    last_key: Vec<u8>,
    /// Whether a put or delete of the last key has been added.
    is_shadowing: bool,
    properties: TableProperties,
    range_deletes: Vec<RangeDelete>,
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

    fn write(&mut self, bytes: &[u8]) -> Result<()> {
        bytes.chunks(WRITE_BYTES).try_for_each(|piece| {
            self.buffer.extend_from_slice(piece);
            self.flush_whole_pages()
        })
    }

    #[inline]
    fn flush_whole_pages(&mut self) -> Result<()> {
        match self.buffer.len() / WRITE_BYTES {
            0 => Ok(()),
            pages => self.flush(pages * WRITE_BYTES),
        }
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

/// The index holds the whole key of a large value, so that must be a small part of the entry.
#[inline]
fn is_large(key: &[u8], value: &[u8]) -> bool {
    value.len() >= LARGE_VALUE_BYTES && value.len() >= BLOCK_TO_SEPARATOR_RATIO * key.len()
}

impl TableWriter {
    /// Creates a table with a new id in `dir`.
    pub fn create(dir: &Arc<TableDir>, order: KeyOrder) -> Result<Self> {
        let id = TableId(dir.env.entropy.unique());
        let path = dir.path_of(id);
        // The removal is set up first, because a call that fails may still have created the file.
        let removal = Removal::new(dir, &path);
        let file = dir.env.fs.create_new(&path).trying("create", &path)?;
        Ok(Self {
            id,
            order,
            output: Output { file, path, buffer: Vec::new(), flushed: 0, checksum: Xxh3Default::new() },
            removal,
            block: BlockBuilder::default(),
            large_block: None,
            sizer: BlockSizer::default(),
            encoder: BlockEncoder::default(),
            index: IndexBuilder::default(),
            block_offsets: Vec::new(),
            block_start: 0,
            hashes: Vec::new(),
            last_key: Vec::new(),
            is_shadowing: false,
            properties: TableProperties {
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
                range_deletes: Default::default(),
                origin: Vec::new(),
            },
            range_deletes: Vec::new(),
            sampler: KeySampler::default(),
            written: TimeSampler::default(),
            deadlines: TimeSampler::default(),
        })
    }

    /// Whether `next_key` should go to another table, for tables of about `target_bytes`.
    #[inline]
    pub fn is_full_before(&self, next_key: &[u8], target_bytes: u64) -> bool {
        let is_worth_an_edge = || {
            let edge_bytes = self.cut_before(next_key).len();
            edge_bytes <= LONG_KEY_BYTES || self.output.offset() >= TABLE_TO_EDGE_RATIO * edge_bytes as u64
        };
        (self.output.offset() >= target_bytes && is_worth_an_edge())
            || self.properties.keys >= KEYS_MAX
            || self.index.size() >= SEPARATOR_BYTES_MAX
    }

    /// A key before which to end the table: `next_key`, or as much of a long one as sorts after the last key.
    pub fn cut_before<'k>(&self, next_key: &'k [u8]) -> &'k [u8] {
        if self.can_shorten(next_key) {
            &next_key[..next_key.len().min(common_prefix_len(&self.last_key, next_key) + 1)]
        } else {
            next_key
        }
    }

    /// The key that was added last, if any was.
    pub fn last_key(&self) -> Option<&[u8]> {
        (self.properties.keys > 0).then_some(&self.last_key)
    }

    /// Adds a key with its newest version. A key that is not after the last one is refused, and changes nothing.
    #[inline]
    pub fn add(&mut self, key: &[u8], version: &InternalEntry<'_>) -> Result<()> {
        let shared = common_prefix_len(&self.last_key, key);
        if self.properties.keys == 0 {
            self.properties.span.start = Edge::Before(key).owned();
        } else if self.compare_to_last(key, shared).is_le() {
            return Err(Error::invalid(format!("keys must rise strictly in the order {:?}", self.order)));
        }
        if self.should_end_block(key, shared, version.value) {
            self.end_block(Some(key))?;
        }
        self.last_key.clear();
        self.last_key.extend_from_slice(key);
        self.add_entry(shared, false, version)?;
        let hash = KeyHash::of(key);
        self.hashes.push(hash);
        self.sampler.add(hash, version.kind);
        self.properties.keys += 1;
        self.is_shadowing = false;
        self.count(version);
        Ok(())
    }

    /// Adds an older version of the key that was added last.
    pub fn add_older(&mut self, version: &InternalEntry<'_>) -> Result<()> {
        self.block.continue_key();
        // Each block starts with a whole key, so under a long key blocks must be long too.
        let is_long_enough = self.block.is_full(2 * self.last_key.len());
        let is_due = self.block.is_full(self.sizer.target_bytes()) || version.value.len() >= LARGE_ENTRY_BYTES;
        if self.is_at_large_value(&self.last_key, version.value) || (is_due && is_long_enough) {
            self.end_block(None)?;
        }
        self.add_entry(self.last_key.len(), true, version)?;
        self.count(version);
        Ok(())
    }

    /// Adds a range tombstone, in any order.
    pub fn add_range_delete(&mut self, delete: RangeDelete) {
        self.count_seq(delete.seq);
        self.range_deletes.push(delete);
    }

    /// Sets [`TableProperties::origin`].
    pub fn set_origin(&mut self, origin: Vec<u8>) {
        self.properties.origin = origin;
    }

    #[inline]
    fn compare_to_last(&self, key: &[u8], shared: usize) -> Ordering {
        if self.order.is_bytewise() {
            key.get(shared).cmp(&self.last_key.get(shared))
        } else {
            self.order.compare(key, &self.last_key)
        }
    }

    fn can_shorten(&self, key: &[u8]) -> bool {
        key.len() > LONG_KEY_BYTES && self.order.is_bytewise()
    }

    /// Whether the last entry or the next has a large value.
    #[inline]
    fn is_at_large_value(&self, key: &[u8], value: &[u8]) -> bool {
        self.large_block.is_some() || is_large(key, value)
    }

    /// The next entry's key shares `shared` bytes with the last.
    #[inline]
    fn should_end_block(&self, key: &[u8], shared: usize, value: &[u8]) -> bool {
        let separator_bytes = if self.order.is_bytewise() { shared } else { self.last_key.len() };
        let is_due = self.block.is_full(self.sizer.target_bytes()) || key.len() + value.len() >= LARGE_ENTRY_BYTES;
        let is_worth_a_separator =
            || separator_bytes <= LONG_KEY_BYTES || self.block.is_full(BLOCK_TO_SEPARATOR_RATIO * separator_bytes);
        self.block.entry_count() > 0 && (self.is_at_large_value(key, value) || (is_due && is_worth_a_separator()))
    }

    /// Adds a version of the last key.
    #[inline]
    fn add_entry(&mut self, shared: usize, has_newer: bool, version: &InternalEntry<'_>) -> Result<()> {
        if is_large(&self.last_key, version.value) {
            return self.add_large_entry(has_newer, version);
        }
        self.block.add(&self.last_key, shared, has_newer, version);
        Ok(())
    }

    #[cold]
    fn add_large_entry(&mut self, has_newer: bool, version: &InternalEntry<'_>) -> Result<()> {
        self.note_block_start();
        let rest_len = self.block.add_without_value(&self.last_key, has_newer, version);
        let hasher = self.encoder.encode_front(version.value, rest_len, |bytes| self.output.write(bytes))?;
        self.large_block = Some(Box::new(hasher));
        Ok(())
    }

    #[inline]
    fn count_seq(&mut self, seq: SeqNo) {
        self.properties.seqs = (self.properties.seqs.0.min(seq), self.properties.seqs.1.max(seq));
    }

    #[inline]
    fn count(&mut self, version: &InternalEntry<'_>) {
        self.count_seq(version.seq);
        let properties = &mut self.properties;
        // One more for the entry's row, so that none weighs nothing.
        let bytes = (self.last_key.len() + version.value.len() + 1) as u64;
        properties.entries += 1;
        properties.bytes += bytes;
        properties.shadowed += u64::from(self.is_shadowing);
        self.is_shadowing |= version.kind != Kind::Merge;
        match (version.kind, version.stamp) {
            (Kind::Delete, _) => properties.tombstones += 1,
            (_, Stamp::Timeless) => {
                properties.timeless += 1;
                properties.timeless_bytes += bytes;
            }
            (_, Stamp::Written(time)) => self.written.add(time, bytes),
            (_, Stamp::Deadline(time)) => self.deadlines.add(time, bytes),
        }
    }

    fn note_block_start(&mut self) {
        self.block_start = self.output.offset();
        self.block_offsets.extend_from_slice(&self.block_start.to_le_bytes()[..OFFSET_BYTES]);
    }

    /// The block's separator lies before `next_key`. With none, it is the last key.
    fn end_block(&mut self, next_key: Option<&[u8]>) -> Result<()> {
        if let Some(mut hasher) = self.large_block.take() {
            self.index.add_large(&self.last_key);
            self.block.finish(|rest| {
                hasher.update(rest);
                self.output.write(rest)
            })?;
            let sum = checksum::place_hash(hasher.digest(), place(self.id, self.block_start));
            return self.output.write(&sum.to_le_bytes());
        }
        self.index.add(&self.last_key, next_key, &self.order);
        self.sizer.observe(&self.block);
        self.note_block_start();
        let place = place(self.id, self.block_start);
        self.block.finish(|block| self.encoder.encode(block, place, &mut self.output.buffer));
        self.output.flush_whole_pages()
    }

    /// The keys that begin as `key` does, if it is long. The edges of those are short.
    fn short_span_around(&self, key: &[u8]) -> Option<Span> {
        self.can_shorten(key).then(|| Span::with_prefix(&key[..LONG_KEY_BYTES]))
    }

    /// Moves the edges beside long keys out to short ones, as far as `room` allows.
    fn shorten_span(&mut self, room: &Span) {
        let around = |edge: &Edge| self.short_span_around(edge.borrowed().key()?);
        let (first, last) = (around(&self.properties.span.start), around(&self.properties.span.end));
        if let Some(first) = first {
            self.properties.span.start = self.order.later(&first.start, &room.start).clone();
        }
        if let Some(last) = last {
            self.properties.span.end = self.order.earlier(&last.end, &room.end).clone();
        }
    }

    /// Completes the table and syncs it.
    pub fn finish(self, age: Age) -> Result<SyncedTable> {
        self.finish_within(age, None)
    }

    /// As [`finish`](Self::finish). The table's span may take in more of `room` than its keys, if that makes it shorter.
    pub fn finish_within(mut self, age: Age, room: Option<&Span>) -> Result<SyncedTable> {
        if self.properties.keys > 0 {
            let beyond = self.short_span_around(&self.last_key).map(|span| span.end);
            self.end_block(beyond.as_ref().and_then(|edge| edge.borrowed().key()))?;
            self.properties.span.end = Edge::After(&self.last_key[..]).owned();
        }
        if let Some(room) = room {
            self.shorten_span(room);
        }
        let sections = self.write_lookup()?;

        let (order, spans) = (&self.order, self.range_deletes.iter().map(|delete| &delete.span));
        let (start, end) = spans
            .fold((&self.properties.span.start, &self.properties.span.end), |(start, end), span| {
                (order.earlier(start, &span.start), order.later(end, &span.end))
            });
        let properties = TableProperties {
            span: Span { start: start.clone(), end: end.clone() },
            age,
            sample: self.sampler.finish(),
            written: self.written.finish(),
            deadlines: self.deadlines.finish(),
            range_deletes: StoredRangeDeletes::pack(self.range_deletes),
            ..self.properties
        };
        let mut output = self.output;
        let summary_start = output.offset();
        // The properties block's checksum leaves out the id, so that another table can be told from a damaged one.
        BlockEncoder::default().encode(
            &properties::encode(self.id, &sections, &properties),
            summary_start,
            &mut output.buffer,
        );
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
            // A table whose entries share one sequence number is in the bottom run. That run holds most of a family
            // that does not expire, so its filters get fewer bits.
            let is_bulk = self.properties.seqs.0 == self.properties.seqs.1 && self.properties.timeless > 0;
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
