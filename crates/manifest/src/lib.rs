//! The shape of a database (families, runs, tables) and its log of edits.
//!
//! A [`Catalog`] is the shape as plain data, changed only by [`Edit`]s, which a [`ManifestWriter`] makes durable.
//!
//! This crate is a part of `ebbdb`, which is the one to depend on.

mod catalog;
mod edit;
mod encoding;
mod file;
mod settings;

pub use catalog::{
    Catalog, ExpiryFloor, FamilyRecord, PREPARED_FAMILY, RunId, RunRecord, TableEntry, Tier, TimeSource,
};
pub use edit::{Change, Edit, Retirement};
pub use file::{MANIFEST, MANIFEST_DRAFT_NAME, MANIFEST_NAME, ManifestEnd, ManifestWriter, read_manifest};
pub use settings::{Settings, Style};
