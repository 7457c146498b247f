//! The API of the `rocksdb` crate, on ebbdb. To switch, change the dependency and nothing else:
//!
//! ```toml
//! rocksdb = { package = "ebbdb-rocksdb", git = "URL" }
//! ```
//!
//! ```
//! # use ebbdb_rocksdb as rocksdb;
//! use rocksdb::{DB, IteratorMode, WriteBatch};
//!
//! # let dir = tempfile::tempdir().unwrap();
//! # let path = dir.path();
//! let db = DB::open_default(path)?;
//! db.put("u/17", "Ines")?;
//!
//! let mut batch = WriteBatch::default();
//! batch.put("u/18", "Omar");
//! batch.delete("u/17");
//! db.write(batch)?;
//!
//! assert_eq!(db.get("u/18")?.unwrap(), b"Omar");
//! assert_eq!(db.iterator(IteratorMode::Start).count(), 1);
//! # Ok::<(), rocksdb::Error>(())
//! ```
//!
//! Each setter is honoured, is a tuning hint that ebbdb does not need, or is refused by name; its own entry says which.
//! `docs/rocksdb.md` in the repository lists every difference from RocksDB.

pub mod backup;
mod batch;
mod budget;
mod c_str;
mod cache;
pub mod checkpoint;
mod column_family;
pub mod compaction_filter;
pub mod compaction_filter_factory;
mod comparator;
mod db;
mod env;
mod error;
mod files;
mod foreign;
mod handle;
mod iterator;
pub mod merge_operator;
mod options;
pub mod perf;
pub mod properties;
mod slice_transform;
mod snapshot;
pub mod statistics;
mod timestamps;
mod transactions;
mod value;

#[doc(hidden)]
pub use crate::batch::BoxingWriteBatchIterator;
pub use crate::batch::{WriteBatch, WriteBatchIterator, WriteBatchIteratorCf, WriteBatchWithTransaction};
pub use crate::c_str::CStrLike;
pub use crate::cache::{Cache, LruCacheOptions, WriteBufferManager};
pub use crate::column_family::{
    AsColumnFamilyRef, BoundColumnFamily, ColumnFamily, ColumnFamilyDescriptor, ColumnFamilyRef, ColumnFamilyTtl,
    DEFAULT_COLUMN_FAMILY_NAME,
};
pub use crate::compaction_filter::Decision as CompactionDecision;
pub use crate::db::{
    DB, DBAccess, DBCommon, DBWALIterator, DBWithThreadMode, LiveFile, MultiThreaded, Range, SingleThreaded, ThreadMode,
};
pub use crate::env::Env;
pub use crate::error::{Error, ErrorKind};
pub use crate::files::{IngestExternalFileOptions, SstFileWriter};
pub use crate::iterator::{
    DBIterator, DBIteratorWithThreadMode, DBRawIterator, DBRawIteratorWithThreadMode, Direction, IterateBounds,
    IteratorMode, PrefixRange,
};
pub use crate::merge_operator::MergeOperands;
pub use crate::options::{
    BlockBasedIndexType, BlockBasedOptions, BlockBasedTablePinningTier, BottommostLevelCompaction, ChecksumType,
    CompactOptions, CompactionPri, CuckooTableOptions, DBCompactionStyle, DBCompressionType, DBPath, DBRecoveryMode,
    DataBlockIndexType, FifoCompactOptions, FlushOptions, InfoLogger, KeyEncodingType, LogLevel, MemtableFactory,
    Options, PlainTableFactoryOptions, ReadOptions, ReadTier, UniversalCompactOptions, UniversalCompactionStopStyle,
    WaitForCompactOptions, WriteOptions,
};
pub use crate::perf::{PerfContext, PerfMetric, PerfStatsLevel};
pub use crate::slice_transform::SliceTransform;
pub use crate::snapshot::{Snapshot, SnapshotWithThreadMode};
pub use crate::transactions::{
    OptimisticTransactionDB, OptimisticTransactionOptions, Transaction, TransactionDB, TransactionDBOptions,
    TransactionOptions,
};
pub use crate::value::DBPinnableSlice;

// The `rocksdb` crate's types are pointers, which have these.
macro_rules! unwind_safe {
    ($($type:ty),*) => {$(
        impl std::panic::UnwindSafe for $type {}
        impl std::panic::RefUnwindSafe for $type {}
    )*};
}

unwind_safe!(Options, ReadOptions, InfoLogger, Env, budget::Claim, handle::Handle);
unwind_safe!(db::Core, MultiThreaded, backup::BackupEngine, DBWALIterator, transactions::Names);
