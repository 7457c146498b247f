//! Checkpoints: what one holds, where it is kept, and how it becomes a database again.
//!
//! [`Chains`] choose the tables for a checkpoint, and a [`CheckpointManifest`] names them. A [`StoreWriter`] puts
//! both in a [`CheckpointStore`], over any [`Backend`]. A [`Restorer`] brings them back. `docs/checkpoints.md` explains
//! the protocol.
//!
//! This crate is a part of `ebbdb`, which is the one to depend on.

mod backend;
mod chains;
mod document;
mod json;
mod manifest;
mod restore;
mod store;
mod transfer;

#[cfg(feature = "s3")]
pub use backend::S3Settings;
pub use backend::{Backend, HeadVersion, Upload};
pub use chains::{Chains, CheckpointVersion, Selection};
pub use manifest::{CheckpointFile, CheckpointManifest, Figures, Location, METADATA_BYTES_MAX};
pub use restore::{RestoreReport, RestoreSource, Restorer, is_partial_table};
pub use store::{CheckpointStore, Collected, Listed, StoreWriter, retain_latest};
pub use transfer::Transfer;
