//! Opening, with RocksDB's rules and words. All that can be refused is, before any file changes.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use ebbdb::compat::{self, StoredFamily};
use ebbdb::{Db, DbBuilder};

use super::Core;
use super::core::{Comparators, check_family};
use super::directory::{locked, no_database};
use crate::budget::{Budget, Demand};
use crate::comparator::BYTEWISE;
use crate::error::Result;
use crate::handle::Handle;
use crate::{ColumnFamilyDescriptor, ColumnFamilyTtl, DEFAULT_COLUMN_FAMILY_NAME, Error, ErrorKind, LogLevel, Options};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Access {
    Write,
    Expiring(Duration),
    Optimistic,
    Locking { timeout: Duration },
    ReadOnly { refuses_logs: bool },
    Secondary,
}

impl Access {
    #[inline]
    pub(crate) fn is_writable(self) -> bool {
        !matches!(self, Self::ReadOnly { .. } | Self::Secondary)
    }
}

/// All that a program has asked of an open.
pub(crate) struct Opening<'a> {
    pub(crate) options: &'a Options,
    pub(crate) path: &'a Path,
    /// The default family is first.
    pub(crate) families: Vec<ColumnFamilyDescriptor>,
    pub(crate) access: Access,
    names_families: bool,
}

impl<'a> Opening<'a> {
    pub(crate) fn new(
        options: &'a Options,
        path: &'a Path,
        families: impl IntoIterator<Item = ColumnFamilyDescriptor>,
        access: Access,
    ) -> Self {
        let mut families = Vec::from_iter(families);
        let names_families = !families.is_empty();
        if !families.iter().any(|family| family.name == DEFAULT_COLUMN_FAMILY_NAME) {
            let options = if names_families { Options::default() } else { options.clone() };
            families.push(ColumnFamilyDescriptor::new(DEFAULT_COLUMN_FAMILY_NAME, options));
        }
        families.sort_by_key(|family| family.name != DEFAULT_COLUMN_FAMILY_NAME);
        Self { options, path, families, access, names_families }
    }

    /// RocksDB counts a TTL in whole seconds of 32 bits, and takes zero or the largest for none.
    pub(crate) fn ttl_of(&self, family: &ColumnFamilyDescriptor) -> Option<Duration> {
        let Access::Expiring(of_database) = self.access else { return None };
        let seconds = match family.ttl {
            ColumnFamilyTtl::Disabled => return None,
            ColumnFamilyTtl::Duration(ttl) => ttl.as_secs(),
            ColumnFamilyTtl::SameAsDb => of_database.as_secs(),
        };
        (1..i32::MAX as u64).contains(&seconds).then(|| Duration::from_secs(seconds))
    }

    /// Gives the database, and the handles that `cf_handle` is to find.
    pub(crate) fn open(self) -> Result<(Core, Vec<Arc<Handle>>)> {
        self.check_options()?;
        let (budget, comparators) = (Budget::new(self.demand())?, Comparators::default());
        self.families.iter().for_each(|family| comparators.set(&family.name, &family.options));
        let builder = budget.apply_to(self.builder(&comparators));
        self.convert_if_rocksdb()?;
        let stored = match compat::stored_families(&builder, self.path) {
            Err(error) if error.kind() == ebbdb::ErrorKind::NotFound => None,
            stored => Some(stored?),
        };
        self.check_existence(stored.is_some())?;
        let families =
            stored.iter().flatten().map(|family| (&*family.name, family.comparator.as_deref().unwrap_or(BYTEWISE)));
        self.check_families(&Vec::from_iter(families))?;
        self.check_orders(&builder, stored.as_deref().unwrap_or_default())?;
        let db = self.open_engine(builder, stored.as_deref())?;
        budget.opened(&db)?;
        let (core, mut handles) = Core::new(db, &self, budget, comparators, &stored.unwrap_or_default())?;

        let logger = &self.options.database.logger;
        logger.log(LogLevel::Info, format_args!("{}: opened with ebbdb", self.path.display()));
        if self.all_options().any(|options| !options.database.table_paths.is_empty()) {
            logger.warn(format_args!("{}: tables stay here, whatever db_paths and cf_paths say", self.path.display()));
        }
        handles.retain(|_| self.names_families);
        Ok((core, handles))
    }

    pub(crate) fn all_options(&self) -> impl Iterator<Item = &Options> {
        self.families.iter().map(|family| &family.options).chain([self.options])
    }

    fn builder(&self, comparators: &Comparators) -> DbBuilder {
        let settings = &self.options.database;
        let builder = Db::builder().env(settings.native_env()).table_reads(settings.table_reads);
        let mut builder = compat::with_compaction_paused(builder);
        if let Access::Locking { timeout } = self.access {
            builder = builder.lock_timeout(timeout);
        }
        if settings.refuses_torn_logs {
            builder = compat::with_unmapped_logs(builder);
        }
        settings.logger.listening_to(comparators.given_to(super::changes::keeping_logs(builder, settings)))
    }

    fn demand(&self) -> Demand {
        /// What a family adds if it does not say, where others do.
        const BUFFER_BYTES: usize = 16 << 20;
        /// The engine seals at half of this, so more would only go to the cache, which the program has not asked for.
        const BUFFER_BYTES_MAX: usize = 512 << 20;
        let settings = &self.options.database;
        let manager = settings.buffer_manager.as_ref();
        let caches = self.all_options().filter_map(|options| options.family.cache.as_ref());
        let buffers = || self.families.iter().map(|family| family.options.family.buffer_bytes());
        let sum = || buffers().map(|bytes| bytes.unwrap_or(BUFFER_BYTES)).fold(0, usize::saturating_add);
        Demand {
            caches: manager
                .and_then(|manager| manager.cache.as_ref())
                .into_iter()
                .chain(caches)
                .map(|cache| cache.0.clone())
                .collect(),
            buffer_manager: manager.map(|manager| manager.claim.clone()),
            others: settings.limiter.iter().chain(settings.env.as_ref().map(|env| &env.claim)).cloned().collect(),
            buffer_bytes: settings
                .write_buffer_bytes
                .or_else(|| buffers().any(|bytes| bytes.is_some()).then(sum))
                .map(|bytes| bytes.min(BUFFER_BYTES_MAX)),
        }
    }

    fn check_options(&self) -> Result<()> {
        let settings = &self.options.database;
        let absolute = |path: &Path| std::path::absolute(path).unwrap_or_else(|_| path.to_owned());
        if let Some(dir) = settings.wal_dir.as_ref().filter(|dir| !absolute(dir).starts_with(absolute(self.path))) {
            return Err(Error::unsupported(format_args!(
                "set_wal_dir: ebbdb keeps its logs in the database's directory, not in {}",
                dir.display()
            )));
        }
        self.families
            .iter()
            .try_for_each(|family| check_family(&family.name, &family.options, self.ttl_of(family), self.access))
    }

    pub(crate) fn check_existence(&self, exists: bool) -> Result<()> {
        let (settings, path) = (&self.options.database, self.path.display());
        match (self.access.is_writable(), exists) {
            (false, false) => Err(no_database(self.path)),
            (true, false) if !settings.creates_if_missing => {
                Err(Error::invalid(format_args!("{path}/CURRENT: does not exist (create_if_missing is false)")))
            }
            (true, true) if settings.fails_if_exists => {
                Err(Error::invalid(format_args!("{path}: exists (error_if_exists is true)")))
            }
            _ => Ok(()),
        }
    }

    /// `stored` has the name of each family and of its comparator.
    pub(crate) fn check_families(&self, stored: &[(&str, &str)]) -> Result<()> {
        let is_writable = self.access.is_writable();
        let is_named = |name: &&str| self.families.iter().any(|family| family.name == *name);
        let unnamed: Vec<_> = stored.iter().map(|&(name, _)| name).filter(|name| !is_named(name)).collect();
        if is_writable && !unnamed.is_empty() {
            return Err(Error::invalid(format_args!("Column families not opened: {}", unnamed.join(", "))));
        }
        for ColumnFamilyDescriptor { name, options, .. } in &self.families {
            let may_create = self.options.database.creates_missing_families || name == DEFAULT_COLUMN_FAMILY_NAME;
            let Some(&(_, existing)) = stored.iter().find(|(stored, _)| stored == name) else {
                if is_writable && may_create {
                    continue;
                }
                return Err(Error::invalid(format_args!("Column family not found: {name}")));
            };
            let given = options.family.comparator.as_ref().map_or(BYTEWISE, |comparator| &comparator.name);
            if given != existing {
                return Err(Error::invalid(format_args!("{given}: does not match existing comparator {existing}")));
            }
        }
        Ok(())
    }

    fn open_engine(&self, builder: DbBuilder, stored: Option<&[StoredFamily]>) -> Result<Db> {
        let exists = stored.is_some();
        if self.options.database.refuses_torn_logs && exists {
            // Read-only, since an open for writing would drop the torn end for good.
            if let Some(torn) = builder.clone().open_read_only(self.path)?.recovery().torn_tails.first() {
                let detail = format_args!("{}: truncated record, under AbsoluteConsistency", torn.path.display());
                return Err(Error::corruption(detail));
            }
        }
        self.relax_limits(&builder, stored.unwrap_or_default())?;
        let opened = match (self.access.is_writable(), exists) {
            (false, _) => builder.open_read_only(self.path),
            (true, true) => builder.open(self.path),
            (true, false) => builder.open_or_create(self.path),
        };
        let db = opened.map_err(|error| locked(error, self.path))?;
        if self.access == (Access::ReadOnly { refuses_logs: true }) && db.recovery().replayed_commits > 0 {
            let detail =
                "The db was opened in readonly mode with error_if_wal_file_exists flag but a WAL file already exists";
            return Err(Error::new(ErrorKind::Corruption, detail));
        }
        Ok(db)
    }
}
