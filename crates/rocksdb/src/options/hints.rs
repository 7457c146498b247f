//! The setters that tune RocksDB's own mechanics. None changes an answer, or what survives a crash.

use std::ffi::{c_int, c_uint};
use std::path::Path;

use super::*;
use crate::{Cache, Env, LruCacheOptions};

macro_rules! hints {
    ($($owner:ty { $($(#[$mark:meta])* $name:ident $([$($generic:tt)*])? ($($argument:ident: $type:ty),*);)* })*) => {$(
        #[allow(unused_variables, reason = "the names are for the documentation")]
        impl $owner {$(
            /// A tuning hint that ebbdb does not need. It has no effect.
            $(#[$mark])*
            pub fn $name $(<$($generic)*>)? (&mut self $(, $argument: $type)*) {}
        )*}
    )*};
}

hints! {
    Options {
        add_compact_on_deletion_collector_factory(window_size: usize, num_dels_trigger: usize, deletion_ratio: f64);
        increase_parallelism(parallelism: i32);
        set_advise_random_on_open(advise: bool);
        set_allow_concurrent_memtable_write(allow: bool);
        set_allow_ingest_behind(val: bool);
        set_allow_mmap_writes(is_enabled: bool);
        #[deprecated] set_allow_os_buffer(is_allow: bool);
        set_arena_block_size(size: usize);
        set_atomic_flush(atomic_flush: bool);
        set_avoid_unnecessary_blocking_io(val: bool);
        set_blob_cache(cache: &Cache);
        set_blob_compaction_readahead_size(val: u64);
        set_blob_compression_type(val: DBCompressionType);
        set_blob_file_size(val: u64);
        set_blob_gc_age_cutoff(val: f64);
        set_blob_gc_force_threshold(val: f64);
        set_bloom_locality(v: u32);
        set_bottommost_compression_options(
            window_bits: c_int, level: c_int, strategy: c_int, max_dict_bytes: c_int, enabled: bool
        );
        set_bottommost_compression_type(t: DBCompressionType);
        set_bottommost_zstd_max_train_bytes(value: c_int, enabled: bool);
        set_bytes_per_sync(nbytes: u64);
        set_compaction_pri(pri: CompactionPri);
        set_compaction_readahead_size(compaction_readahead_size: usize);
        set_compression_options(window_bits: c_int, level: c_int, strategy: c_int, max_dict_bytes: c_int);
        set_compression_options_parallel_threads(num: i32);
        set_compression_per_level(level_types: &[DBCompressionType]);
        set_cuckoo_table_factory(factory: &CuckooTableOptions);
        set_db_log_dir[P: AsRef<Path>](path: P);
        set_delete_obsolete_files_period_micros(micros: u64);
        set_dump_malloc_stats(enabled: bool);
        set_enable_blob_gc(val: bool);
        set_enable_pipelined_write(value: bool);
        set_enable_write_thread_adaptive_yield(enabled: bool);
        set_experimental_mempurge_threshold(threshold: f64);
        set_hard_pending_compaction_bytes_limit(limit: usize);
        set_inplace_update_locks(num: usize);
        set_inplace_update_support(enabled: bool);
        set_is_fd_close_on_exec(enabled: bool);
        set_keep_log_file_num(nfiles: usize);
        set_level_compaction_dynamic_level_bytes(v: bool);
        set_level_zero_file_num_compaction_trigger(n: c_int);
        set_level_zero_slowdown_writes_trigger(n: c_int);
        set_level_zero_stop_writes_trigger(n: c_int);
        set_log_file_time_to_roll(secs: usize);
        set_log_level(level: LogLevel);
        set_manifest_preallocation_size(size: usize);
        set_manual_wal_flush(is_enabled: bool);
        #[deprecated] set_max_background_compactions(n: c_int);
        #[deprecated] set_max_background_flushes(n: c_int);
        set_max_background_jobs(jobs: c_int);
        set_max_bytes_for_level_base(size: u64);
        set_max_bytes_for_level_multiplier(mul: f64);
        set_max_bytes_for_level_multiplier_additional(level_values: &[i32]);
        set_max_compaction_bytes(nbytes: u64);
        set_max_file_opening_threads(nthreads: c_int);
        set_max_log_file_size(size: usize);
        set_max_manifest_file_size(size: usize);
        set_max_open_files(nfiles: c_int);
        set_max_sequential_skip_in_iterations(num: u64);
        set_max_subcompactions(num: u32);
        set_max_successive_merges(num: usize);
        set_max_total_wal_size(size: u64);
        set_max_write_buffer_size_to_maintain(size: i64);
        set_memtable_factory(factory: MemtableFactory);
        set_memtable_huge_page_size(size: usize);
        set_memtable_prefix_bloom_ratio(ratio: f64);
        set_memtable_whole_key_filtering(whole_key_filter: bool);
        set_min_blob_size(val: u64);
        set_min_level_to_compress(lvl: c_int);
        set_min_write_buffer_number(nbuf: c_int);
        set_min_write_buffer_number_to_merge(to_merge: c_int);
        set_num_levels(n: c_int);
        set_optimize_filters_for_hits(optimize_for_hits: bool);
        set_paranoid_checks(enabled: bool);
        set_plain_table_factory(options: &PlainTableFactoryOptions);
        set_recycle_log_file_num(num: usize);
        set_report_bg_io_stats(enable: bool);
        set_row_cache(cache: &Cache);
        set_skip_checking_sst_file_sizes_on_db_open(value: bool);
        set_skip_stats_update_on_db_open(skip: bool);
        set_soft_pending_compaction_bytes_limit(limit: usize);
        set_stats_dump_period_sec(period: c_uint);
        set_stats_persist_period_sec(period: c_uint);
        set_table_cache_num_shard_bits(nbits: c_int);
        set_target_file_size_base(size: u64);
        set_target_file_size_multiplier(multiplier: i32);
        set_universal_compaction_options(uco: &UniversalCompactOptions);
        set_unordered_write(unordered: bool);
        set_use_adaptive_mutex(enabled: bool);
        set_use_direct_io_for_flush_and_compaction(enabled: bool);
        set_use_direct_reads(enabled: bool);
        set_wal_bytes_per_sync(nbytes: u64);
        set_writable_file_max_buffer_size(nbytes: u64);
        set_zstd_max_train_bytes(value: c_int);
    }

    BlockBasedOptions {
        set_block_restart_interval(interval: i32);
        set_block_size(size: usize);
        set_bloom_filter(bits_per_key: f64, block_based: bool);
        set_cache_index_and_filter_blocks(v: bool);
        set_cache_index_and_filter_blocks_with_high_priority(v: bool);
        set_checksum_type(checksum_type: ChecksumType);
        set_data_block_hash_ratio(ratio: f64);
        set_data_block_index_type(index_type: DataBlockIndexType);
        set_format_version(version: i32);
        set_hybrid_ribbon_filter(bloom_equivalent_bits_per_key: f64, bloom_before_level: c_int);
        set_index_block_restart_interval(interval: i32);
        set_index_type(index_type: BlockBasedIndexType);
        set_metadata_block_size(size: usize);
        set_optimize_filters_for_memory(v: bool);
        set_partition_filters(size: bool);
        set_partition_pinning_tier(pinning_tier: BlockBasedTablePinningTier);
        set_pin_l0_filter_and_index_blocks_in_cache(v: bool);
        set_pin_top_level_index_and_filter(v: bool);
        set_ribbon_filter(bloom_equivalent_bits_per_key: f64);
        set_top_level_index_pinning_tier(pinning_tier: BlockBasedTablePinningTier);
        set_unpartitioned_pinning_tier(pinning_tier: BlockBasedTablePinningTier);
        set_whole_key_filtering(v: bool);
    }

    CuckooTableOptions {
        set_cuckoo_block_size(size: u32);
        set_hash_ratio(ratio: f64);
        set_identity_as_first_hash(flag: bool);
        set_max_search_depth(depth: u32);
        set_use_module_hash(flag: bool);
    }

    UniversalCompactOptions {
        set_compression_size_percent(v: c_int);
        set_max_merge_width(num: c_int);
        set_max_size_amplification_percent(v: c_int);
        set_min_merge_width(num: c_int);
        set_size_ratio(ratio: c_int);
        set_stop_style(style: UniversalCompactionStopStyle);
    }

    LruCacheOptions {
        set_num_shard_bits(val: c_int);
    }

    ReadOptions {
        fill_cache(v: bool);
        set_async_io(v: bool);
        set_auto_readahead_size(v: bool);
        set_background_purge_on_iterator_cleanup(v: bool);
        set_deadline(microseconds: u64);
        set_io_timeout(microseconds: u64);
        set_max_skippable_internal_keys(num: u64);
        set_pin_data(v: bool);
        set_readahead_size(v: usize);
        set_total_order_seek(v: bool);
        set_verify_checksums(v: bool);
    }

    WriteOptions {
        set_low_pri(v: bool);
        set_memtable_insert_hint_per_batch(v: bool);
    }

    CompactOptions {
        set_bottommost_level_compaction(lvl: BottommostLevelCompaction);
        set_change_level(v: bool);
        set_exclusive_manual_compaction(v: bool);
        set_target_level(lvl: c_int);
    }

    WaitForCompactOptions {
        set_abort_on_pause(v: bool);
    }

    Env {
        join_all_threads();
        lower_high_priority_thread_pool_cpu_priority();
        lower_high_priority_thread_pool_io_priority();
        lower_thread_pool_cpu_priority();
        lower_thread_pool_io_priority();
        set_background_threads(num_threads: c_int);
        set_bottom_priority_background_threads(n: c_int);
        set_high_priority_background_threads(n: c_int);
        set_low_priority_background_threads(n: c_int);
    }
}
