//! A data block: values, then key suffixes, then one row of packed numbers for each entry, then their layout.
//!
//! Each column of the rows is stored as its distance from the column's least value, in just enough bits, so a column
//! that does not vary costs nothing. Rows have one width, which lets a reader step either way with no restart points.

mod builder;
mod cursor;
mod sizer;

pub(crate) use builder::BlockBuilder;
pub(crate) use cursor::{BlockBytes, BlockCursor};
pub(crate) use sizer::BlockSizer;

/// Bytes that the key shares with the one before it in the block.
const SHARED: usize = 0;
const KEY_LEN: usize = 1;
const VALUE_LEN: usize = 2;
const TAG: usize = 3;
const SEQ: usize = 4;
const TIME: usize = 5;
const COLUMNS: usize = 6;

/// In a tag: the entry before this one, perhaps in the previous block, is a newer version of the same key.
const HAS_NEWER: u8 = 0x10;
/// In a tag: the entry after this one, perhaps in the next block, is an older version of the same key.
const HAS_OLDER: u8 = 0x20;

/// Bounds the linear search of a block.
const ENTRIES_MAX: usize = 256;

/// Spare bytes after a block in memory, so that any column can be read with one eight-byte load.
pub(crate) const PADDING: usize = 16;
