//! The options that concern one family.

use std::ffi::c_int;
use std::sync::Arc;
use std::time::Duration;

use ebbdb::{FamilyOptions, Style};

use crate::c_str::name_of;
use crate::compaction_filter::CompactionFilterFn;
use crate::compaction_filter_factory::{CompactionFilterFactory, Filters, from_factory, from_function};
use crate::comparator::{Comparator, CompareFn, CompareWithoutTsFn, TimestampOrder};
use crate::error::Result;
use crate::foreign::Unchecked;
use crate::merge_operator::{MergeFn, Operator};
use crate::slice_transform::Prefixes;
use crate::{
    BlockBasedOptions, CStrLike, Cache, DBCompactionStyle, DBCompressionType, Error, FifoCompactOptions, Options,
    SliceTransform,
};

// RocksDB's defaults, where they decide what is kept or how much memory a setting means.
const FIFO_BYTES: u64 = 1 << 30;
const FIFO_AGE_SECONDS: u64 = 30 * 24 * 3600;
const WRITE_BUFFERS: usize = 2;
/// RocksDB writes "unset" as one of the two largest numbers.
const UNSET_SECONDS: u64 = u64::MAX - 1;

#[derive(Clone, Default)]
pub(crate) struct FamilySettings {
    pub(crate) comparator: Option<Arc<Comparator>>,
    pub(crate) operator: Option<Operator>,
    filter: Option<Filters>,
    filter_factory: Option<Filters>,
    pub(crate) prefixes: Option<Prefixes>,
    pub(crate) is_compaction_paused: bool,
    pub(crate) cache: Option<Cache>,
    pub(crate) compression: Option<DBCompressionType>,
    pub(super) style: Option<DBCompactionStyle>,
    pub(super) fifo_bytes: Option<u64>,
    pub(super) has_blob_files: bool,
    pub(super) ttl_seconds: Option<u64>,
    pub(super) period_seconds: Option<u64>,
    pub(super) write_buffer_bytes: Option<usize>,
    pub(super) write_buffers: Option<usize>,
}

impl FamilySettings {
    /// A single filter wins over a factory, as in RocksDB.
    pub(crate) fn filters(&self) -> Option<&Filters> {
        self.filter.as_ref().or(self.filter_factory.as_ref())
    }

    /// The most that RocksDB would give the family's memtables, if the program has said.
    pub(crate) fn buffer_bytes(&self) -> Option<usize> {
        let buffers = self.write_buffers.unwrap_or(0).max(WRITE_BUFFERS);
        self.write_buffer_bytes.map(|bytes| bytes.saturating_mul(buffers))
    }

    pub(crate) fn is_fifo(&self) -> bool {
        self.style == Some(DBCompactionStyle::Fifo)
    }

    /// Refuses a style under which ebbdb would drop what RocksDB keeps.
    pub(crate) fn check_style(&self) -> Result<()> {
        if self.is_fifo() && self.has_blob_files {
            return Err(Error::unsupported(
                "set_enable_blob_files with the FIFO style: RocksDB leaves blobs out of the size limit, and ebbdb counts \
                 every value. Turn blob files off, and set a limit that has room for the values",
            ));
        }
        Ok(())
    }

    pub(crate) fn native_style(&self) -> Option<Style> {
        self.style.map(|style| match style {
            DBCompactionStyle::Level => Style::Leveled,
            DBCompactionStyle::Universal => Style::Universal,
            DBCompactionStyle::Fifo => Style::Fifo {
                max_bytes: Some(self.fifo_bytes.unwrap_or(FIFO_BYTES).max(1)),
                max_age: duration(
                    self.ttl_seconds.filter(|&seconds| seconds != UNSET_SECONDS).unwrap_or(FIFO_AGE_SECONDS),
                ),
            },
        })
    }

    /// Adds how the family is compacted. All of that is always set, so that what an earlier open stored does not linger.
    pub(crate) fn compaction(&self, options: FamilyOptions) -> FamilyOptions {
        let period = [self.ttl_seconds, self.period_seconds].into_iter().flatten().filter_map(duration).min();
        let period = period.filter(|_| !self.is_fifo());
        options.style(self.native_style()).compaction_period(period).pause_compaction(self.is_compaction_paused)
    }
}

fn duration(seconds: u64) -> Option<Duration> {
    (1..UNSET_SECONDS).contains(&seconds).then(|| Duration::from_secs(seconds))
}

impl Options {
    /// Orders keys by `compare_fn`. The name is stored, and the family opens only with a comparator of that name.
    ///
    /// It is called from several threads at once, though its type does not say so.
    pub fn set_comparator(&mut self, name: impl CStrLike, compare_fn: Box<CompareFn>) {
        self.set_order(name_of(name), compare_fn, None);
    }

    /// As [`set_comparator`](Self::set_comparator), for a family that keeps each key's versions by timestamp.
    ///
    /// `compare_fn` takes keys that end in a timestamp of `timestamp_size` bytes, and must put newer ones first. It is
    /// **refused at the open** together with a merge operator, a compaction filter, a TTL or transactions.
    pub fn set_comparator_with_ts(
        &mut self,
        name: impl CStrLike,
        timestamp_size: usize,
        compare_fn: Box<CompareFn>,
        compare_ts_fn: Box<CompareFn>,
        compare_without_ts_fn: Box<CompareWithoutTsFn>,
    ) {
        let timestamps = (timestamp_size > 0).then(|| TimestampOrder {
            size: timestamp_size,
            compare: Unchecked::new(compare_ts_fn),
            compare_keys: Unchecked::new(compare_without_ts_fn),
        });
        self.set_order(name_of(name), compare_fn, timestamps);
    }

    fn set_order(&mut self, name: String, compare: Box<CompareFn>, timestamps: Option<TimestampOrder>) {
        self.family.comparator = Some(Arc::new(Comparator { name, compare: Unchecked::new(compare), timestamps }));
    }

    /// Allows merges. `partial_merge_fn` makes one operand of several, or returns `None` if it cannot.
    ///
    /// The operator may be changed or renamed between opens. It is **refused at the open** in a family with a TTL.
    pub fn set_merge_operator<F: MergeFn, PF: MergeFn>(
        &mut self,
        name: impl CStrLike,
        full_merge_fn: F,
        partial_merge_fn: PF,
    ) {
        let (full, partial) = (Arc::new(full_merge_fn), Arc::new(partial_merge_fn));
        self.family.operator = Some(Operator { name: name_of(name), full, partial, stock: None });
    }

    /// Honoured by an [`SstFileWriter`](crate::SstFileWriter), which leaves its files uncompressed under any codec but
    /// Snappy and LZ4. A database's own tables are always in LZ4.
    pub fn set_compression_type(&mut self, t: DBCompressionType) {
        self.family.compression = Some(t);
    }

    /// As [`set_merge_operator`](Self::set_merge_operator), where operands and values have one form.
    pub fn set_merge_operator_associative<F: MergeFn + Clone>(&mut self, name: impl CStrLike, full_merge_fn: F) {
        self.set_merge_operator(name, full_merge_fn.clone(), full_merge_fn);
    }

    /// The old name of [`set_merge_operator_associative`](Self::set_merge_operator_associative).
    #[deprecated = "use `set_merge_operator_associative`"]
    pub fn add_merge_operator<F: MergeFn + Clone>(&mut self, name: &str, merge_fn: F) {
        self.set_merge_operator_associative(name, merge_fn);
    }

    /// Has compactions ask `filter_fn` about each value, one call at a time. See
    /// [`CompactionFilter`](crate::compaction_filter::CompactionFilter).
    pub fn set_compaction_filter<F: CompactionFilterFn + Send + 'static>(
        &mut self,
        _name: impl CStrLike,
        filter_fn: F,
    ) {
        self.family.filter = Some(from_function(filter_fn));
    }

    /// Has `factory` make a filter for each compaction.
    pub fn set_compaction_filter_factory<F: CompactionFilterFactory + 'static>(&mut self, factory: F) {
        self.family.filter_factory = Some(from_factory(factory));
    }

    /// Says where prefix iterators stop. Other iterators go through all keys in order.
    pub fn set_prefix_extractor(&mut self, prefix_extractor: SliceTransform) {
        self.family.prefixes = Some(prefix_extractor.0);
    }

    /// Left alone, the style is universal in a family with a TTL, and leveled in any other.
    pub fn set_compaction_style(&mut self, style: DBCompactionStyle) {
        self.family.style = Some(style);
    }

    /// The size beyond which the FIFO style drops the oldest tables.
    pub fn set_fifo_compaction_options(&mut self, fco: &FifoCompactOptions) {
        self.family.fifo_bytes = fco.max_bytes;
    }

    /// **Refused at the open** under the FIFO style, whose limit it changes. Under the others it is a hint.
    pub fn set_enable_blob_files(&mut self, val: bool) {
        self.family.has_blob_files = val;
    }

    /// The age at which the FIFO style drops a table: 30 days by default, and never if it is zero. Under the other
    /// styles it acts as [`set_periodic_compaction_seconds`](Self::set_periodic_compaction_seconds).
    pub fn set_ttl(&mut self, ttl_secs: u64) {
        self.family.ttl_seconds = Some(ttl_secs);
    }

    /// Compacts every table at least this often. Zero leaves it to ebbdb.
    pub fn set_periodic_compaction_seconds(&mut self, secs: u64) {
        self.family.period_seconds = Some(secs);
    }

    /// Leaves the family's tables as they are, until the program compacts them. Writers are not slowed.
    pub fn set_disable_auto_compactions(&mut self, disable: bool) {
        self.family.is_compaction_paused = disable;
    }

    /// Disables automatic compactions. The rest of what it does in RocksDB is a hint.
    pub fn prepare_for_bulk_load(&mut self) {
        self.set_disable_auto_compactions(true);
    }

    /// Adds this, times the [number of buffers](Self::set_max_write_buffer_number), to the memory for unflushed writes,
    /// which all families share.
    pub fn set_write_buffer_size(&mut self, size: usize) {
        self.family.write_buffer_bytes = Some(size);
    }

    /// See [`set_write_buffer_size`](Self::set_write_buffer_size). It is at least 2.
    pub fn set_max_write_buffer_number(&mut self, nbuf: c_int) {
        self.family.write_buffers = usize::try_from(nbuf).ok();
    }

    /// Chooses the leveled style, and gives the family's unflushed writes `memtable_memory_budget` bytes.
    pub fn optimize_level_style_compaction(&mut self, memtable_memory_budget: usize) {
        self.optimize(DBCompactionStyle::Level, memtable_memory_budget);
    }

    /// Chooses the universal style, and gives the family's unflushed writes `memtable_memory_budget` bytes.
    pub fn optimize_universal_style_compaction(&mut self, memtable_memory_budget: usize) {
        self.optimize(DBCompactionStyle::Universal, memtable_memory_budget);
    }

    fn optimize(&mut self, style: DBCompactionStyle, memtable_bytes: usize) {
        self.set_compaction_style(style);
        self.set_write_buffer_size(memtable_bytes / 4);
        self.set_max_write_buffer_number(4);
    }

    /// Gives the family a cache of this many MiB.
    pub fn optimize_for_point_lookup(&mut self, block_cache_size_mb: u64) {
        let bytes = usize::try_from(block_cache_size_mb.saturating_mul(1 << 20)).unwrap_or(usize::MAX);
        self.family.cache = Some(Cache::new_lru_cache(bytes));
    }

    /// Takes the cache from `factory`. The rest of it is hints.
    pub fn set_block_based_table_factory(&mut self, factory: &BlockBasedOptions) {
        self.family.cache = factory.cache.clone();
    }
}
