//! What a checkpoint holds.

use std::collections::BTreeMap;
use std::time::Duration;

use ebbdb_base::{Error, Result, TableId, Timestamp};
use ebbdb_manifest::Catalog;
use ebbdb_sst::{TableDir, TableFile};

use crate::json;

/// The most metadata that a checkpoint carries: 16 MiB.
pub const METADATA_BYTES_MAX: usize = 16 << 20;

/// The whole description of one checkpoint. With the files that it names, it is all that a restore needs.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct CheckpointManifest {
    /// Its number in its store. A host that keeps checkpoints itself may set any.
    pub id: u64,
    /// What the caller gave at the barrier, such as its source offsets.
    pub metadata: Vec<u8>,
    /// Every file, once, in the order of their ids.
    pub files: Vec<CheckpointFile>,
    /// How long the barrier held the caller.
    pub pause: Duration,
    /// How long it took from the barrier until the files were stored.
    pub upload_time: Duration,
    pub(crate) catalog: Catalog,
}

/// A table in a checkpoint.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct CheckpointFile {
    /// No other table anywhere has this id, so a file that was stored under it can always be used again.
    pub id: TableId,
    /// Its length in bytes.
    pub size: u64,
    /// The 64-bit XXH3 of all of it.
    pub checksum: u64,
    /// Whether this checkpoint brings it. Otherwise it was stored already.
    pub is_new: bool,
    /// Where a store keeps it.
    pub location: Option<Location>,
}

/// Where in a store a file is. Small files share an object.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Location {
    /// The object's name.
    pub object: String,
    /// Where in it the file starts. It takes the file's size from there.
    pub offset: u64,
}

/// What a checkpoint cost.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Figures {
    /// How long the barrier held the caller.
    pub pause: Duration,
    /// How long it took from the barrier until the files were stored.
    pub upload_time: Duration,
    /// The size of its new files.
    pub new_bytes: u64,
    /// The size of all its files, which is what a restore fetches.
    pub full_bytes: u64,
    /// How many files are new.
    pub new_files: usize,
    /// How many there are in all.
    pub files: usize,
}

impl CheckpointFile {
    /// Its name in a database's directory.
    pub fn name(&self) -> String {
        TableDir::name_of(self.id)
    }

    pub(crate) fn table(&self) -> TableFile {
        TableFile { id: self.id, size: self.size, checksum: self.checksum }
    }
}

impl CheckpointManifest {
    /// Describes `catalog`, of whose files those are new that are not `is_stored`.
    #[doc(hidden)]
    pub fn new(catalog: Catalog, metadata: Vec<u8>, pause: Duration, is_stored: &dyn Fn(TableId) -> bool) -> Self {
        let tables: BTreeMap<_, _> = catalog.entries().map(|entry| (entry.file.id, entry.file)).collect();
        let file = |TableFile { id, size, checksum }| CheckpointFile {
            id,
            size,
            checksum,
            is_new: !is_stored(id),
            location: None,
        };
        let files = tables.into_values().map(file).collect();
        Self { id: 0, metadata, files, pause, upload_time: Duration::ZERO, catalog }
    }

    /// Reads what [`to_json`](Self::to_json) wrote.
    pub fn from_json(bytes: &[u8]) -> Result<Self> {
        json::read(bytes)
    }

    /// The manifest as versioned JSON, with a checksum.
    pub fn to_json(&self) -> Vec<u8> {
        json::write(self)
    }

    /// The database's time at the barrier.
    pub fn time(&self) -> Timestamp {
        self.catalog.time
    }

    /// The system's time at the barrier.
    pub fn taken_at(&self) -> Timestamp {
        self.catalog.wall
    }

    /// The names of its families.
    pub fn families(&self) -> impl Iterator<Item = &str> {
        self.catalog.families.values().map(|family| family.name.as_str())
    }

    /// What it cost.
    pub fn figures(&self) -> Figures {
        let new = || self.files.iter().filter(|file| file.is_new);
        Figures {
            pause: self.pause,
            upload_time: self.upload_time,
            new_bytes: new().map(|file| file.size).fold(0, u64::saturating_add),
            full_bytes: self.files.iter().map(|file| file.size).fold(0, u64::saturating_add),
            new_files: new().count(),
            files: self.files.len(),
        }
    }

    /// The file with this id.
    pub(crate) fn file(&self, id: TableId) -> Result<&CheckpointFile> {
        let at = self.files.binary_search_by_key(&id, |file| file.id);
        at.map(|at| &self.files[at])
            .map_err(|_| Error::corruption(format!("the checkpoint does not list its table {id}")))
    }

    pub(crate) fn objects(&self) -> impl Iterator<Item = &str> {
        self.files.iter().filter_map(|file| Some(file.location.as_ref()?.object.as_str()))
    }
}
