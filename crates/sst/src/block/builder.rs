//! Gathers entries into a block.

use ebbdb_base::InternalEntry;
use ebbdb_base::codec::Encode;

use super::{COLUMNS, ENTRIES_MAX, HAS_NEWER, HAS_OLDER, TAG, TIME, VALUE_LEN};

/// What a row is taken to cost while a block fills.
const ROW_BYTES_GUESS: usize = 4;

#[derive(Clone, Default)]
pub(crate) struct BlockBuilder {
    /// The values, and in the end the whole block.
    bytes: Vec<u8>,
    suffixes: Vec<u8>,
    rows: Vec<[u64; COLUMNS]>,
    /// The length of a value that the caller writes in front of the block by itself.
    omitted_bytes: usize,
}

impl BlockBuilder {
    #[inline]
    pub(crate) fn entry_count(&self) -> usize {
        self.rows.len()
    }

    #[inline]
    pub(crate) fn is_full(&self, target_bytes: usize) -> bool {
        self.rows.len() == ENTRIES_MAX
            || self.bytes.len() + self.suffixes.len() + self.rows.len() * ROW_BYTES_GUESS >= target_bytes
    }

    /// The values and the key suffixes.
    pub(crate) fn contents(&self) -> [&[u8]; 2] {
        [&self.bytes, &self.suffixes]
    }

    /// Says that the next entry, here or in the next block, is an older version of the last one's key.
    pub(crate) fn continue_key(&mut self) {
        if let Some(row) = self.rows.last_mut() {
            row[TAG] |= u64::from(HAS_OLDER);
        }
    }

    /// Adds an entry whose key shares exactly `shared` bytes with the last one written.
    #[inline]
    pub(crate) fn add(&mut self, key: &[u8], shared: usize, has_newer: bool, version: &InternalEntry<'_>) {
        let shared = if self.rows.is_empty() { 0 } else { shared };
        self.suffixes.extend_from_slice(&key[shared..]);
        self.bytes.extend_from_slice(version.value);
        let tag = version.tag() | if has_newer { HAS_NEWER } else { 0 };
        let time = version.stamp.time().map_or(0, |time| time.as_millis());
        self.rows.push([shared as u64, key.len() as u64, version.value.len() as u64, tag.into(), version.seq.0, time]);
    }

    /// Makes the block's only entry, but for its value. Gives the length of all that follows the value.
    pub(crate) fn add_without_value(&mut self, key: &[u8], has_newer: bool, version: &InternalEntry<'_>) -> usize {
        self.add(key, 0, has_newer, &InternalEntry { value: &[], ..*version });
        self.omitted_bytes = version.value.len();
        self.rows[0][VALUE_LEN] = version.value.len() as u64;
        // The tag may yet change, but it always takes one byte.
        self.clone().finish(<[u8]>::len)
    }

    /// Completes the block, lends it to `consume`, and starts another.
    pub(crate) fn finish<T>(&mut self, consume: impl FnOnce(&[u8]) -> T) -> T {
        let values_len = self.bytes.len() + std::mem::take(&mut self.omitted_bytes);
        self.bytes.extend_from_slice(&self.suffixes);
        self.narrow_unused_times();
        let (mut least, mut most) = ([u64::MAX; COLUMNS], [0; COLUMNS]);
        for row in &self.rows {
            for column in 0..COLUMNS {
                least[column] = least[column].min(row[column]);
                most[column] = most[column].max(row[column]);
            }
        }
        let widths: [u32; COLUMNS] = std::array::from_fn(|at| u64::BITS - (most[at] - least[at]).leading_zeros());
        self.pack_rows(&least, &widths);

        let layout_start = self.bytes.len();
        self.bytes.push((self.rows.len() - 1) as u8);
        self.bytes.extend(widths.map(|width| width as u8));
        self.bytes.put_varint(values_len as u64);
        least.iter().for_each(|&base| self.bytes.put_varint(base));
        self.bytes.push((self.bytes.len() - layout_start) as u8);

        let consumed = consume(&self.bytes);
        self.bytes.clear();
        self.suffixes.clear();
        self.rows.clear();
        consumed
    }

    /// Gives entries without a time that of a neighbour, so that they do not widen the column.
    fn narrow_unused_times(&mut self) {
        let is_timed = |row: &[u64; COLUMNS]| row[TAG] as u8 & InternalEntry::TAG_TIMED != 0;
        if let Some(time) = self.rows.iter().find(|row| is_timed(row)).map(|row| row[TIME]) {
            self.rows.iter_mut().filter(|row| !is_timed(row)).for_each(|row| row[TIME] = time);
        }
    }

    fn pack_rows(&mut self, least: &[u64; COLUMNS], widths: &[u32; COLUMNS]) {
        let start = self.bytes.len();
        let len = (widths.iter().sum::<u32>() as usize * self.rows.len()).div_ceil(8);
        self.bytes.resize(start + len + 8, 0);
        let (mut at, mut pending, mut pending_bits) = (start, 0u64, 0);
        for row in &self.rows {
            for column in (0..COLUMNS).filter(|&column| widths[column] != 0) {
                // No column is wider than 56 bits, and fewer than 8 are pending.
                pending |= (row[column] - least[column]) << pending_bits;
                pending_bits += widths[column];
                self.bytes[at..at + 8].copy_from_slice(&pending.to_le_bytes());
                at += pending_bits as usize / 8;
                pending >>= pending_bits & !7;
                pending_bits &= 7;
            }
        }
        self.bytes.truncate(start + len);
    }
}
