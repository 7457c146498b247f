//! Sorted tables: written once, and searched in place.
//!
//! A table is its data blocks, a lookup section (Bloom filter, index, block offsets), a properties block and a footer.
//! `docs/formats.md` gives the bytes.
//!
//! This crate is a part of `ebbdb`, which is the one to depend on.

mod block;
mod cache;
mod checked;
mod filter;
mod frame;
mod index;
mod lookup;
mod lz4;
mod properties;
mod range_deletes;
mod reader;
mod salvage;
mod sample;
mod source;
mod table;
mod times;
mod verify;
mod writer;

pub use cache::BlockCache;
pub use lookup::FilterProbe;
pub use properties::{Age, TableProperties};
pub use range_deletes::StoredRangeDeletes;
pub use reader::TableReader;
pub use salvage::{Find, Salvage};
pub use sample::{KeySample, SampledKey};
pub use source::{BlockReads, ReadPattern};
pub use table::{Table, TableDir, TableFile};
pub use times::TimeSpread;
pub use writer::{RANGE_DELETES_MAX, SyncedTable, TableWriter};
