//! The drop-in where RocksDB's model and ebbdb's differ. `make conformance` and `make differential` cover where they agree.
#![allow(clippy::disallowed_methods, reason = "these tests use real files, threads and time")]

mod batches;
mod budgets;
mod callbacks;
mod copies;
mod families;
mod figures;
mod files;
mod formats;
mod iterators;
mod opening;
mod support;
mod timestamps;
mod transactions;
