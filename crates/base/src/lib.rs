//! What every ebbdb crate shares: keys and their order, entries, time, errors, and the seams to the outside world.
//!
//! This crate is a part of `ebbdb`, which is the one to depend on.

mod abbreviated_keys;
pub mod checksum;
pub mod codec;
mod cursor;
mod entry;
mod env;
mod error;
mod expiry;
pub mod format;
mod ids;
mod memory;
mod memory_fs;
mod order;
mod page_pool;
mod parallel;
pub mod platform;
mod progress;
mod range_deletes;
#[cfg(not(feature = "bytes"))]
mod shared_bytes;
mod span;

pub use abbreviated_keys::{AbbreviatedKeys, partition_point};
#[cfg(feature = "bytes")]
pub use bytes::Bytes;
pub use cursor::{Cursor, Direction};
pub use entry::{
    BATCH_BYTES_MAX, BATCH_WRITES_MAX, InternalEntry, KEY_BYTES_MAX, Kind, Stamp, VALUE_BYTES_MAX, check_sizes,
};
pub use env::{Access, Clock, DirLock, DiskSpace, Entropy, Env, Fs, ROOM_BYTES_MAX, ReadFile, WriteFile};
pub use error::{Conflict, Error, ErrorKind, IoContext, Result, Stall};
pub use expiry::{Expiry, TtlChange, TtlHistory};
pub use ids::{DbId, FamilyId, SeqNo, TableId, Timestamp};
pub use memory::{Charge, MemoryAccount};
pub use order::{Comparator, KeyHash, KeyOrder, common_prefix_len, compare_bytes, head_of, wide_head_of};
pub use page_pool::{PageLease, PagePool, PageRequest};
pub use parallel::{cores, in_parallel};
pub use progress::Progress;
pub use range_deletes::{Cover, RangeDelete, RangeDeleteList, RangeDeletes};
#[cfg(not(feature = "bytes"))]
pub use shared_bytes::Bytes;
pub use span::{Edge, EdgeRef, Span};
