//! The figures that a family has, and that add up to a database's.

use std::ops::Add;

/// Whether a figure is a state, or only rises.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum MetricKind {
    Gauge,
    Counter,
}

/// A figure, as those who export it need it.
pub(crate) struct Field<T, V> {
    pub(crate) name: &'static str,
    pub(crate) kind: MetricKind,
    pub(crate) help: &'static str,
    pub(crate) read: fn(&T) -> V,
}

/// Makes the struct, its sum and its description from one list, so that no export can miss a figure.
macro_rules! amounts {
    ($(#[doc = $help:literal] $name:ident: $kind:ident,)*) => {
        /// The figures of one family, or the sum of them all.
        ///
        /// Those about disk leave out what has not been flushed. Counts run from when the database was opened.
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
        #[non_exhaustive]
        pub struct Amounts {
            $(#[doc = $help] pub $name: u64,)*
        }

        impl Add for Amounts {
            type Output = Self;

            fn add(self, other: Self) -> Self {
                Self { $($name: self.$name.saturating_add(other.$name),)* }
            }
        }

        pub(crate) const AMOUNTS: &[Field<Amounts, u64>] =
            &[$(Field { name: stringify!($name), kind: MetricKind::$kind, help: $help, read: |amounts| amounts.$name },)*];
    };
}

amounts! {
    /// The size of the tables.
    disk_bytes: Gauge,
    /// About how much of the tables a full compaction would leave.
    live_bytes: Gauge,
    /// About how much of the tables has expired.
    expired_bytes: Gauge,
    /// About how many live keys the tables hold.
    keys: Gauge,
    /// How many tables there are.
    tables: Gauge,
    /// How many sorted runs there are. A seek reads all those of its family.
    sorted_runs: Gauge,
    /// The memory that unflushed writes take.
    memtable_bytes: Gauge,
    /// The puts, merges and deletes of single keys that are not flushed.
    memtable_writes: Gauge,
    /// The deletes of single keys that are not flushed.
    memtable_deletes: Gauge,
    /// The memtables that are sealed and wait to be flushed.
    pending_flushes: Gauge,
    /// The memory that sealed memtables take.
    pending_flush_bytes: Gauge,
    /// One for each family in which a compaction is due.
    pending_compactions: Gauge,
    /// What the most pressing compaction of each family has to read.
    pending_compaction_bytes: Gauge,
    /// Puts, merges and deletes of single keys.
    writes: Counter,
    /// The size of the keys and values that were written.
    written_bytes: Counter,
    /// Gets, with each key of a multi-get.
    gets: Counter,
    /// Seeks of cursors and iterators.
    seeks: Counter,
    /// Tables that gets passed over on the word of their filters.
    filter_skips: Counter,
    /// Tables that gets searched in vain.
    filter_false_positives: Counter,
    /// Tables that gets searched.
    table_searches: Counter,
    /// Blocks that reads found in the cache.
    cache_hits: Counter,
    /// Blocks that reads would have gained from finding in the cache.
    cache_misses: Counter,
    /// Blocks that reads took past the cache: those of scans, and small mapped ones that are not hot.
    cache_bypasses: Counter,
    /// Memtables flushed.
    flushes: Counter,
    /// The size of the tables that flushes and bulk loads wrote.
    flushed_bytes: Counter,
    /// Compactions finished.
    compactions: Counter,
    /// The size of the tables that compactions wrote.
    compacted_bytes: Counter,
    /// The size of the tables that were dropped unread.
    dropped_bytes: Counter,
}

const fn ratio_field(
    name: &'static str,
    read: fn(&Amounts) -> Option<f64>,
    help: &'static str,
) -> Field<Amounts, Option<f64>> {
    Field { name, kind: MetricKind::Gauge, help, read }
}

pub(crate) const RATIOS: &[Field<Amounts, Option<f64>>] = &[
    ratio_field("write_amplification", Amounts::write_amplification, "Bytes of tables written for each byte flushed."),
    ratio_field("read_amplification", Amounts::read_amplification, "Tables searched for each get."),
    ratio_field("space_amplification", Amounts::space_amplification, "Bytes of tables for each live byte."),
    ratio_field("cache_hit_ratio", Amounts::cache_hit_ratio, "Hits among the hits and misses of the cache."),
    ratio_field("filter_efficiency", Amounts::filter_efficiency, "The share of vain searches that filters spared."),
];

/// `None` where there is nothing to divide by.
pub(crate) fn ratio(part: u64, whole: u64) -> Option<f64> {
    (whole > 0).then(|| part as f64 / whole as f64)
}

impl Amounts {
    /// Bytes of tables written for each byte flushed or loaded. The log is not counted.
    pub fn write_amplification(&self) -> Option<f64> {
        ratio(self.flushed_bytes + self.compacted_bytes, self.flushed_bytes)
    }

    /// Tables searched for each get.
    pub fn read_amplification(&self) -> Option<f64> {
        ratio(self.table_searches, self.gets)
    }

    /// Bytes of tables for each live byte.
    pub fn space_amplification(&self) -> Option<f64> {
        ratio(self.disk_bytes, self.live_bytes)
    }

    /// Hits among the hits and misses of the cache.
    pub fn cache_hit_ratio(&self) -> Option<f64> {
        ratio(self.cache_hits, self.cache_hits + self.cache_misses)
    }

    /// Of the tables that did not have the key of a get, the share that their filters ruled out.
    pub fn filter_efficiency(&self) -> Option<f64> {
        ratio(self.filter_skips, self.filter_skips + self.filter_false_positives)
    }
}
