//! Moves data between RocksDB's files and ebbdb, with no C++.
//!
//! - [`Import`] reads a directory that RocksDB 6.20 to 11.8 wrote, into a new database or in place.
//! - [`Export`] writes a database as SST files that RocksDB ingests.
//! - [`SstWriter`] and [`SstReader`] write and read one such file.
//!
//! ```no_run
//! use ebbdb::Db;
//! use ebbdb_rocksdb_files::{Export, Import, Source};
//!
//! let imported = Import::new(Source::new("rocks")).into_new("data", |_| {})?;
//! imported.notes.iter().for_each(|note| eprintln!("{note}"));
//!
//! let db = Db::builder().open("data")?;
//! Export::new(&db).write("out", |_| {})?;
//! # Ok::<(), ebbdb::Error>(())
//! ```

mod batch;
mod blob;
mod checksum;
mod compression;
mod edit;
mod entry;
mod export;
mod external;
mod files;
mod import;
mod lock;
mod log;
mod manifest;
mod options;
mod scan;
mod source;
mod stock;
mod table;
mod ttl;
mod zstd;

pub use compression::Compression;
pub use export::{EXPORT_INDEX, Export, ExportedFamily};
pub use external::{Change, SstReader, SstWriter};
pub use import::{Import, Imported, ImportedFamily, Note, ORIGINALS_FOLDER};
#[doc(hidden)]
pub use options::{FamilySection, OptionsFile, Section};
pub use source::{Contents, Source, SourceFamily};
pub use stock::{ReverseBytewise, StockOperator};
#[doc(hidden)]
pub use ttl::split_ttl_suffix;

/// Knobs for this crate's own tests. They may change in any release.
#[doc(hidden)]
pub mod testing {
    pub use crate::scan::Limits;

    /// Reads every entry of any table, and counts them.
    pub fn count_entries(file: Box<dyn ebbdb::env::ReadFile>) -> ebbdb::Result<u64> {
        let (mut table, mut count) = (crate::table::Table::open(file, "table".as_ref())?, 0);
        table.read_range_deletes(|_| {
            count += 1;
            Ok(())
        })?;
        let mut cursor = table.into_cursor()?;
        while cursor.advance().map(|()| cursor.entry().is_some())? {
            count += 1;
        }
        Ok(count)
    }
}
