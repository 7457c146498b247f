//! Moves among the entries of one block. Every number is checked before it is used.

use ebbdb_base::codec::Decoder;
use ebbdb_base::{Edge, EdgeRef, Error, InternalEntry, KeyOrder, Result, SeqNo, Timestamp, common_prefix_len};

use super::{COLUMNS, HAS_NEWER, HAS_OLDER, KEY_LEN, PADDING, SEQ, SHARED, TAG, TIME, VALUE_LEN};

/// A decompressed block, at the front of a buffer that is used again. At least `PADDING` bytes follow it.
#[derive(Default)]
pub(crate) struct BlockBytes {
    pub(crate) padded: Vec<u8>,
    pub(crate) len: usize,
}

#[derive(Clone, Copy, Default)]
struct Column {
    /// Within a row.
    first_bit: usize,
    mask: u64,
    base: u64,
}

#[derive(Default)]
struct Layout {
    count: usize,
    row_bits: usize,
    columns: [Column; COLUMNS],
    suffixes_start: usize,
    rows_start: usize,
}

/// An entry's numbers. Nonsense comes out as a length too long to pass any check.
#[derive(Clone, Copy, Default)]
struct Row {
    shared: usize,
    suffix_len: usize,
    value_len: usize,
    tag: u8,
    seq: u64,
    time: u64,
}

impl Layout {
    #[inline]
    fn parse(&mut self, block: &[u8]) -> Result<()> {
        let (&layout_len, rest) = block.split_last().ok_or_else(malformed)?;
        let rows_end = rest.len().checked_sub(layout_len.into()).ok_or_else(malformed)?;
        let mut input = Decoder::new(&rest[rows_end..]);
        let count = usize::from(input.byte()?) + 1;
        let widths = input.take(COLUMNS)?;
        self.suffixes_start = input.number()?;
        self.row_bits = 0;
        for (column, &width) in self.columns.iter_mut().zip(widths) {
            if usize::from(width) > LOADED_BITS {
                return Err(malformed());
            }
            *column = Column { first_bit: self.row_bits, mask: (1 << width) - 1, base: input.amount()? };
            self.row_bits += usize::from(width);
        }
        self.rows_start = rows_end.checked_sub((self.row_bits * count).div_ceil(8)).ok_or_else(malformed)?;
        if self.suffixes_start > self.rows_start {
            return Err(malformed());
        }
        self.count = count;
        Ok(())
    }

    /// Once inlined, only the columns that the caller uses are computed.
    #[inline(always)]
    fn row(&self, padded: &[u8], row: usize) -> Row {
        let start = self.rows_start * 8 + row * self.row_bits;
        if self.row_bits <= LOADED_BITS {
            let bits = bits_at(padded, start);
            self.assemble(|column| bits >> column.first_bit)
        } else {
            self.assemble(|column| bits_at(padded, start + column.first_bit))
        }
    }

    #[inline(always)]
    fn assemble(&self, bits_of: impl Fn(&Column) -> u64) -> Row {
        let cell =
            |column: usize| self.columns[column].base + (bits_of(&self.columns[column]) & self.columns[column].mask);
        // Few enough bits that a block's lengths cannot overflow when summed, and more than any real one has.
        let fit = |len: u64| len as usize & usize::MAX >> 10;
        let shared = cell(SHARED);
        Row {
            shared: fit(shared),
            suffix_len: fit(cell(KEY_LEN).wrapping_sub(shared)),
            value_len: fit(cell(VALUE_LEN)),
            tag: cell(TAG) as u8,
            seq: cell(SEQ),
            time: cell(TIME),
        }
    }
}

/// How many bits one load is sure to bring, wherever in a byte they start.
const LOADED_BITS: usize = 56;

#[inline(always)]
fn bits_at(padded: &[u8], bit: usize) -> u64 {
    padded.get(bit / 8..bit / 8 + 8).and_then(|word| word.try_into().ok()).map_or(0, u64::from_le_bytes) >> (bit % 8)
}

#[cold]
fn malformed() -> Error {
    Error::corruption("a block is malformed")
}

/// Where an entry's parts are.
#[derive(Clone, Copy, Default)]
struct Place {
    row: usize,
    shared: usize,
    suffix_start: usize,
    suffix_end: usize,
    value_start: usize,
    value_end: usize,
}

#[derive(Default)]
pub(crate) struct BlockCursor {
    pub(crate) bytes: BlockBytes,
    layout: Layout,
    place: Place,
    tag: u8,
    seq: SeqNo,
    time: Timestamp,
    /// The current key is the first `key_len` bytes. The rest is slack for copies of a fixed size.
    key: Vec<u8>,
    key_len: usize,
}

impl BlockCursor {
    /// Whether `block` ends as a block does.
    pub(crate) fn has_layout(block: &[u8]) -> bool {
        Layout::default().parse(block).is_ok()
    }

    /// Takes up the block that is now in `bytes`.
    #[inline]
    pub(crate) fn open(&mut self) -> Result<()> {
        (self.layout.count, self.key_len) = (0, 0);
        self.place = Place::default();
        self.layout.parse(&self.bytes.padded[..self.bytes.len])
    }

    /// Shows `key` with no block behind it, so that every move within a block fails.
    pub(crate) fn show_only(&mut self, key: &[u8]) {
        (self.layout.count, self.tag, self.place) = (0, 0, Place::default());
        reserve(&mut self.key, key.len());
        self.key[..key.len()].copy_from_slice(key);
        self.key_len = key.len();
    }

    #[inline]
    pub(crate) fn key(&self) -> &[u8] {
        self.key.get(..self.key_len).unwrap_or_default()
    }

    /// As [`ebbdb_base::wide_head_of`] the key, with no branch on its length.
    #[inline]
    pub(crate) fn wide_head(&self) -> u128 {
        const MASKS: [u128; 17] = {
            let (mut masks, mut len) = ([0; 17], 1);
            while len <= 16 {
                masks[len] = u128::MAX << (128 - 8 * len);
                len += 1;
            }
            masks
        };
        self.key.first_chunk().map_or(0, |front| u128::from_be_bytes(*front)) & MASKS[self.key_len.min(16)]
    }

    #[inline(always)]
    pub(crate) fn version(&self) -> InternalEntry<'_> {
        let value = self.bytes.padded.get(self.place.value_start..self.place.value_end).unwrap_or_default();
        InternalEntry::from_tag(self.tag, self.seq, self.time, value)
    }

    #[inline]
    pub(crate) fn has_newer(&self) -> bool {
        self.tag & HAS_NEWER != 0
    }

    #[inline]
    pub(crate) fn has_older(&self) -> bool {
        self.tag & HAS_OLDER != 0
    }

    pub(crate) fn first(&mut self) -> Result<()> {
        self.key_len = 0;
        self.enter(0, self.layout.suffixes_start, 0)
    }

    /// Stays and returns `false` at the last entry.
    pub(crate) fn next(&mut self) -> Result<bool> {
        if self.try_next() {
            Ok(true)
        } else if self.place.row + 1 >= self.layout.count {
            Ok(false)
        } else {
            Err(malformed())
        }
    }

    /// Stays and returns `false` at the last entry, or if the next is malformed.
    #[inline(always)]
    pub(crate) fn try_next(&mut self) -> bool {
        let Place { row, suffix_end, value_end, .. } = self.place;
        row + 1 < self.layout.count && self.try_enter(row + 1, suffix_end, value_end)
    }

    pub(crate) fn last(&mut self) -> Result<()> {
        let Layout { count, rows_start, suffixes_start, .. } = self.layout;
        self.place = Place { row: count, suffix_start: rows_start, value_start: suffixes_start, ..Place::default() };
        self.previous().map(|_| ())
    }

    /// Stays and returns `false` at the first entry.
    pub(crate) fn previous(&mut self) -> Result<bool> {
        let Some(row) = self.place.row.checked_sub(1) else { return Ok(false) };
        let padded = &self.bytes.padded[..];
        let numbers @ Row { shared, suffix_len, value_len, .. } = self.layout.row(padded, row);
        let (suffix_end, value_end) = (self.place.suffix_start, self.place.value_start);
        let suffix_start = suffix_end.checked_sub(suffix_len).ok_or_else(malformed)?;
        let value_start = value_end.checked_sub(value_len).ok_or_else(malformed)?;
        let key_len = shared + suffix_len;
        if key_len > self.bytes.len || !InternalEntry::is_valid_tag(numbers.tag) {
            return Err(malformed());
        }
        reserve(&mut self.key, key_len);

        // The front of the key is in place already. Earlier entries supply the rest, from the back.
        let (mut donor, mut donor_end, mut missing_end) = (row + 1, suffix_end, key_len);
        while missing_end > self.place.shared {
            donor = donor.checked_sub(1).ok_or_else(malformed)?;
            let Row { shared, suffix_len, .. } = self.layout.row(padded, donor);
            let donor_start = donor_end.checked_sub(suffix_len).ok_or_else(malformed)?;
            if shared < missing_end {
                let part = padded[donor_start..donor_end].get(..missing_end - shared).ok_or_else(malformed)?;
                self.key[shared..missing_end].copy_from_slice(part);
                missing_end = shared;
            }
            donor_end = donor_start;
        }
        self.key_len = key_len;
        self.settle(Place { row, shared, suffix_start, suffix_end, value_start, value_end }, numbers);
        Ok(true)
    }

    /// Goes to the first entry after `edge`. If there is none it returns `false`, and is nowhere.
    #[inline]
    pub(crate) fn seek(&mut self, edge: EdgeRef<'_>, order: &KeyOrder) -> Result<bool> {
        if let Some(target) = edge.key().filter(|_| order.is_bytewise()) {
            return self.seek_bytes(target, matches!(edge, Edge::Before(_)));
        }
        self.first()?;
        while !order.is_after(self.key(), edge) {
            if !self.next()? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// As [`seek`](Self::seek), if that entry is this or one of the next few. Otherwise it returns `false`.
    #[inline]
    pub(crate) fn advance_to(&mut self, edge: EdgeRef<'_>, order: &KeyOrder) -> bool {
        const STEPS_MAX: usize = 4;
        if self.key_len == 0 {
            return false;
        }
        if order.is_after(self.key(), edge) {
            if matches!(edge, Edge::Before(key) if !self.has_newer() && key == self.key()) {
                return true;
            }
            if !self.previous().is_ok_and(|has_moved| has_moved) || order.is_after(self.key(), edge) {
                return false;
            }
        }
        (0..STEPS_MAX).map_while(|_| self.try_next().then(|| order.is_after(self.key(), edge))).any(|is_after| is_after)
    }

    /// Searches without rebuilding keys: one that shares more with its predecessor than the target did is still less.
    #[inline]
    fn seek_bytes(&mut self, target: &[u8], stop_at_equal: bool) -> Result<bool> {
        let padded = &self.bytes.padded[..];
        let (mut matched, mut suffix_start, mut value_start) = (0, self.layout.suffixes_start, 0);
        self.key_len = 0;
        for row in 0..self.layout.count {
            let Row { shared, suffix_len, value_len, .. } = self.layout.row(padded, row);
            if shared <= matched {
                let suffix = padded.get(suffix_start..suffix_start + suffix_len).ok_or_else(malformed)?;
                let rest = &target[shared..];
                let common = common_prefix_len(suffix, rest);
                let ordering = suffix.get(common).cmp(&rest.get(common));
                if ordering.is_gt() || (ordering.is_eq() && stop_at_equal) {
                    reserve(&mut self.key, shared);
                    self.key[..shared].copy_from_slice(&target[..shared]);
                    self.key_len = shared;
                    return self.enter(row, suffix_start, value_start).map(|()| true);
                }
                matched = shared + common;
            }
            suffix_start += suffix_len;
            value_start += value_len;
        }
        Ok(false)
    }

    fn enter(&mut self, row: usize, suffix_start: usize, value_start: usize) -> Result<()> {
        if self.try_enter(row, suffix_start, value_start) { Ok(()) } else { Err(malformed()) }
    }

    /// Goes to `row`, given that the bytes which it shares are in `key`. Stays and returns `false` if it is malformed.
    #[inline(always)]
    fn try_enter(&mut self, row: usize, suffix_start: usize, value_start: usize) -> bool {
        let padded = &self.bytes.padded[..];
        let numbers @ Row { shared, suffix_len, value_len, .. } = self.layout.row(padded, row);
        let (suffix_end, value_end) = (suffix_start + suffix_len, value_start + value_len);
        let is_inside = suffix_end <= self.layout.rows_start && value_end <= self.layout.suffixes_start;
        if shared > self.key_len || !is_inside || !InternalEntry::is_valid_tag(numbers.tag) {
            return false;
        }
        self.key_len = shared + suffix_len;
        reserve(&mut self.key, self.key_len);
        if suffix_len <= PADDING {
            self.key[shared..shared + PADDING].copy_from_slice(&padded[suffix_start..suffix_start + PADDING]);
        } else {
            self.key[shared..self.key_len].copy_from_slice(&padded[suffix_start..suffix_end]);
        }
        self.settle(Place { row, shared, suffix_start, suffix_end, value_start, value_end }, numbers);
        true
    }

    #[inline(always)]
    fn settle(&mut self, place: Place, numbers: Row) {
        (self.place, self.tag) = (place, numbers.tag);
        (self.seq, self.time) = (SeqNo(numbers.seq), Timestamp::from_millis(numbers.time));
    }

    /// The memory that its own buffers hold.
    pub(crate) fn capacity(&self) -> usize {
        self.bytes.padded.capacity() + self.key.capacity()
    }
}

#[inline(always)]
fn reserve(key: &mut Vec<u8>, len: usize) {
    if key.len() < len + PADDING {
        std::hint::cold_path();
        key.resize(len + 4 * PADDING, 0);
    }
}
