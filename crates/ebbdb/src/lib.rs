//! An embedded, ordered key-value store, made for the large state of stream jobs.
//!
//! A [`Db`] is a directory that holds [`Family`]s, each an ordered map from bytes to bytes. Handles are cheap to
//! clone, have no lifetimes, and work from any number of threads.
//!
//! ```
//! use std::time::Duration;
//! use ebbdb::{Db, Durability, FamilyOptions};
//!
//! # let dir = tempfile::tempdir().unwrap();
//! # let path = dir.path();
//! let db = Db::builder().open_or_create(path)?;
//! let users = db.family("users", FamilyOptions::default())?;
//! let seen = db.family("seen", FamilyOptions::default().ttl(Duration::from_secs(7 * 24 * 3600)))?;
//!
//! users.put("u/17", "Ines")?;
//! assert_eq!(users.get("u/17")?.unwrap(), "Ines");
//!
//! let mut batch = db.batch();
//! batch.put(&users, "u/18", "Omar").put(&seen, "event-4711", "");
//! batch.commit(Durability::Synced)?;
//!
//! for entry in users.prefix("u/").rev() {
//!     let (key, value) = entry?;
//!     println!("{key:?} = {value:?}");
//! }
//! db.close()?;
//! # Ok::<(), ebbdb::Error>(())
//! ```

// A module imports only from those above it in this list. docs/architecture.md describes the layers.

pub mod units;

mod key_range;

mod events;

mod resources;

mod options;
mod time;

mod context;
mod family;

mod files;
mod read;
mod snapshots;
mod warmer;

mod indexed_batch;
mod versions;

mod history;
mod sealed;

mod commit;
mod compaction;
mod upkeep;

mod admin;
mod flush;
mod recovery;
mod write;

mod engine;

mod api;
pub mod repair;

mod changes;
mod options_file;
mod transaction;

mod builder;
pub mod monitor;

pub mod checkpoint;
#[doc(hidden)]
pub mod compat;

pub use api::{
    Batch, Db, Family, Loader, MemoryUse, Reader, Reservation, Resources, Snapshot, TableInfo, Verified, Write,
};
pub use builder::DbBuilder;
pub use changes::{Changes, Commit};
pub use ebbdb_base::{
    BATCH_BYTES_MAX, BATCH_WRITES_MAX, Bytes, Comparator, Conflict, Error, ErrorKind, FamilyId, KEY_BYTES_MAX,
    Progress, Result, Stall, Stamp, Timestamp, VALUE_BYTES_MAX,
};
pub use ebbdb_compaction::{CompactionFilter, Decision, FilterContext, Trigger};
pub use ebbdb_executor::ThreadPriority;
pub use ebbdb_locks::Lock;
pub use ebbdb_manifest::Style;
pub use ebbdb_ratelimit::IoLimit;
pub use ebbdb_tree::{Append, Counter, MergeOperator};
pub use ebbdb_wal::TornTail;
pub use key_range::KeyRange;
pub use monitor::{FamilyStats, Stats};
pub use options::{Durability, FamilyOptions, TableReads};
pub use options_file::Options;
pub use read::{Cursor, Iter};
pub use recovery::Recovery;
pub use repair::Repaired;
pub use transaction::{Transaction, TransactionOptions};

/// The outside world, for those who replace it: with a simulation, say, or an encrypting file system.
pub mod env {
    pub use ebbdb_base::{Access, Clock, DirLock, DiskSpace, Entropy, Env, Fs, ReadFile, WriteFile};
}

/// Knobs for ebbdb's own tests. They may change in any release.
#[doc(hidden)]
pub mod testing {
    pub use crate::options::Tuning;
}
