//! Converts a directory that RocksDB wrote, as it is first opened for writing.

use std::sync::Arc;

use ebbdb_rocksdb_files::{Import, ORIGINALS_FOLDER, Source, SourceFamily};

use super::{comparator_of, rocksdb_in};
use crate::Error;
use crate::db::directory::locked;
use crate::db::{Access, Opening};
use crate::error::Result;

impl Opening<'_> {
    /// An open that RocksDB would have refused converts nothing.
    pub(crate) fn convert_if_rocksdb(&self) -> Result<()> {
        let (settings, path) = (&self.options.database, self.path.display());
        let Some(source) = rocksdb_in(&settings.native_env(), self.path)? else { return Ok(()) };
        if !self.access.is_writable() {
            return Err(Error::unsupported(format_args!(
                "{path}: RocksDB wrote this directory, and a read-only open cannot convert it: open it for writing \
                 once, or make a copy with `ebb import`"
            )));
        }
        let stored = source.families()?;
        self.check_existence(true)?;
        self.check_families(&Vec::from_iter(stored.iter().map(|family| (&*family.name, &*family.comparator))))?;
        let mut is_announced = false;
        let converted = self.import(source, &stored)?.in_place(|progress| {
            if !std::mem::replace(&mut is_announced, true) {
                let mebibytes = progress.total_bytes.div_ceil(1 << 20);
                settings.logger.warn(format_args!("{path}: converting {mebibytes} MiB of RocksDB's files"));
            }
        });
        for note in converted.map_err(|error| locked(error, self.path))?.iter().flat_map(|imported| &imported.notes) {
            settings.logger.warn(note);
        }
        settings.logger.warn(format_args!(
            "{path}: converted from RocksDB, whose files are kept in {}; remove that once you will not go back",
            self.path.join(ORIGINALS_FOLDER).display()
        ));
        Ok(())
    }

    fn import(&self, source: Source, stored: &[SourceFamily]) -> Result<Import> {
        let source = self.options.database.wal_dir.iter().fold(source, Source::wal_dir);
        let table_dirs = self.all_options().flat_map(|options| &options.database.table_paths);
        let mut import = Import::new(table_dirs.fold(source, Source::table_dir));
        for family in self.families.iter().filter(|family| stored.iter().any(|stored| stored.name == family.name)) {
            let (name, settings) = (&family.name, &family.options.family);
            if settings.comparator.as_ref().is_some_and(|comparator| comparator.timestamps.is_some()) {
                let detail = format_args!("converting the column family {name}, which has user-defined timestamps");
                return Err(Error::unsupported(detail));
            }
            if let Some(comparator) = comparator_of(&family.options) {
                import = import.comparator_of(name, comparator);
            }
            if let Some(operator) = settings.operator.clone() {
                import = import.merge_operator_of(name, Arc::new(operator));
            }
            if settings.is_fifo() {
                import = import.fifo(name);
            }
            if matches!(self.access, Access::Expiring(_)) {
                import = import.ttl_of(name, self.ttl_of(family));
            }
        }
        Ok(import)
    }
}
