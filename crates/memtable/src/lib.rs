//! The write buffer: one writer, any number of readers.
//!
//! Entries live in an arena. A hash index finds a key, whose versions are chained from newest to oldest. Key order
//! is a skiplist of sorted chunks, which is brought up to date only when a cursor needs it, so point
//! reads and overwrites never pay for it.
//!
//! This crate is a part of `ebbdb`, which is the one to depend on.

mod arena;
mod chunk;
mod cursor;
mod hash_index;
#[cfg(test)]
mod interleavings;
mod lazy_order;
mod order;
mod shortcuts;
mod sort;
mod sorted_edge;
mod sync;
mod table;
mod tombstones;
mod words;

pub use cursor::MemtableCursor;
pub use table::{Memtable, MemtableWriter, Versions};
