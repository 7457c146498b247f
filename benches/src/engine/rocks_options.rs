//! How RocksDB is tuned.

use anyhow::Result;
use rocksdb::compaction_filter::Decision;
use rocksdb::statistics::StatsLevel;
use rocksdb::{
    BlockBasedOptions, Cache, DBCompactionStyle, DBCompressionType, DataBlockIndexType, FifoCompactOptions, LogLevel,
    Options,
};

use super::stamps::Stamps;
use super::{Settings, Style};

pub fn tuned(settings: &Settings, stamps: &Stamps) -> Result<Options> {
    let mut options = Options::default();
    if settings.delete_heavy {
        // The fastest of the settings tried on the timer rows. Adding `min_tombstones_for_range_conversion` makes
        // them six times slower. The crate has no setter for this, and the copy made here would drop callbacks.
        options = options.get_options_from_string("memtable_op_scan_flush_trigger=500")?;
        options.add_compact_on_deletion_collector_factory(1000, 500, 0.5);
    }
    options.create_if_missing(true);
    // Its diary would count as disk and as bytes written.
    options.set_log_level(LogLevel::Error);
    options.set_compression_type(DBCompressionType::Lz4);
    options.set_allow_mmap_reads(settings.mapped_reads);
    options.set_block_based_table_factory(&table_options(settings));
    options.set_write_buffer_size(settings.memtable_bytes());
    options.set_memtable_whole_key_filtering(true);
    options.set_memtable_prefix_bloom_ratio(0.02);
    set_compaction(&mut options, settings);
    if settings.ttl.is_some() {
        let stamps = stamps.clone();
        options.set_compaction_filter("ttl", move |_level, _key: &[u8], stored: &[u8]| {
            if stamps.live_value(stored).is_some() { Decision::Keep } else { Decision::Remove }
        });
    }
    Ok(options)
}

fn table_options(settings: &Settings) -> BlockBasedOptions {
    let mut table = BlockBasedOptions::default();
    table.set_bloom_filter(10.0, false);
    // An entry size of 0 lets the cache size its own table.
    table.set_block_cache(&Cache::new_hyper_clock_cache(settings.memory_bytes, 0));
    table.set_data_block_index_type(DataBlockIndexType::BinaryAndHash);
    table
}

fn set_compaction(options: &mut Options, settings: &Settings) {
    match settings.style {
        None | Some(Style::Leveled) => options.set_compaction_style(DBCompactionStyle::Level),
        Some(Style::Universal) => options.set_compaction_style(DBCompactionStyle::Universal),
        Some(Style::Fifo) => {
            let mut uncapped = FifoCompactOptions::default();
            uncapped.set_max_table_files_size(u64::MAX);
            options.set_compaction_style(DBCompactionStyle::Fifo);
            options.set_fifo_compaction_options(&uncapped);
        }
    }
    if let Some(period) = settings.compaction_period {
        options.set_periodic_compaction_seconds(period.as_secs());
    }
    if let Some(flush_bytes) = settings.flush_bytes {
        // The defaults' proportion: the first level holds four flushes.
        options.set_max_bytes_for_level_base(4 * flush_bytes as u64);
        options.set_target_file_size_base(settings.table_bytes() as u64);
        // Counters alone, for the bytes flushed. They cost a little, so the other benchmarks go without.
        options.enable_statistics();
        options.set_statistics_level(StatsLevel::ExceptHistogramOrTimers);
    }
}
