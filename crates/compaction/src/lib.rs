//! Compaction for ebbdb: pickers, the merge, filters and expiry.
