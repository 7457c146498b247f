//! The record log, which carries both the write-ahead log and the manifest, and the encoding of a batch.
//!
//! This crate is a part of `ebbdb`, which is the one to depend on.

pub mod batch;
mod commit_record;
mod frame;
#[cfg(test)]
mod interleavings;
mod reader;
mod writer;

pub use commit_record::CommitRecord;
pub use frame::LogIdentity;
pub use reader::{LogReader, TornTail};
pub use writer::{LogSync, LogWriter};

use ebbdb_base::format::FileKind;

/// A write-ahead log.
pub const WRITE_AHEAD_LOG: FileKind = FileKind { magic: *b"ebbdbWAL", name: "log" };
