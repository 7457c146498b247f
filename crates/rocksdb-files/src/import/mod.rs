//! Importing a RocksDB database.

mod ages;
mod copy;
mod plan;
mod report;
mod staging;
mod write_behind;

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use ebbdb::{Comparator, Error, MergeOperator, Progress, Result};

use self::plan::Plan;
pub use self::report::{Imported, ImportedFamily, Note};
pub(crate) use self::staging::CONVERSION_MARK;
pub use self::staging::ORIGINALS_FOLDER;
use self::staging::Staging;
use crate::lock::exclude_rocksdb;
use crate::scan::Limits;
use crate::source::{Contents, Source};
use crate::stock::ReverseBytewise;

/// A setting for every family, and its exceptions.
#[derive(Clone)]
struct PerFamily<T> {
    all: Option<T>,
    named: BTreeMap<String, T>,
}

impl<T> PerFamily<T> {
    const UNSET: Self = Self { all: None, named: BTreeMap::new() };

    fn get(&self, family: &str) -> Option<&T> {
        self.named.get(family).or(self.all.as_ref())
    }
}

/// Makes an ebbdb database that holds what RocksDB would read from a [`Source`]: every family, with its unflushed logs.
///
/// It imports everything or fails. Merge operands are merged on the way, so the new families hold plain values and have
/// no merge operator until they are given one. RocksDB's own comparators and operators need not be supplied.
///
/// ```no_run
/// use std::time::Duration;
/// use ebbdb_rocksdb_files::{Import, Source};
///
/// let week = Duration::from_secs(7 * 24 * 3600);
/// let import = Import::new(Source::new("rocks").wal_dir("/fast/logs")).ttl(week).ttl_of("users", None);
/// for family in import.into_new("data", |_| {})?.families {
///     println!("{}: {} entries", family.name, family.entries);
/// }
/// # Ok::<(), ebbdb::Error>(())
/// ```
#[derive(Clone)]
#[must_use]
pub struct Import {
    source: Source,
    comparators: Vec<Arc<dyn Comparator>>,
    family_comparators: BTreeMap<String, Arc<dyn Comparator>>,
    operators: PerFamily<Arc<dyn MergeOperator>>,
    ttls: PerFamily<Option<Duration>>,
    fifo_families: BTreeSet<String>,
    limits: Limits,
}

impl Import {
    /// Prepares to import `source`.
    pub fn new(source: Source) -> Self {
        let comparators = vec![Arc::new(ReverseBytewise) as _];
        Self {
            source,
            comparators,
            family_comparators: BTreeMap::new(),
            operators: PerFamily::UNSET,
            ttls: PerFamily::UNSET,
            fifo_families: BTreeSet::new(),
            limits: Limits::default(),
        }
    }

    /// Supplies a comparator, for the families that RocksDB stored under its name.
    pub fn comparator(mut self, comparator: Arc<dyn Comparator>) -> Self {
        self.comparators.push(comparator);
        self
    }

    /// As [`comparator`](Self::comparator), for one family, where several have different orders under one name.
    pub fn comparator_of(mut self, family: &str, comparator: Arc<dyn Comparator>) -> Self {
        self.family_comparators.insert(family.to_owned(), comparator);
        self
    }

    /// Merges with `operator`, whatever RocksDB's options name.
    pub fn merge_operator(mut self, operator: Arc<dyn MergeOperator>) -> Self {
        self.operators.all = Some(operator);
        self
    }

    /// As [`merge_operator`](Self::merge_operator), for one family.
    pub fn merge_operator_of(mut self, family: &str, operator: Arc<dyn MergeOperator>) -> Self {
        self.operators.named.insert(family.to_owned(), operator);
        self
    }

    /// Says that the source is a `DBWithTTL`, and gives the families this TTL, or none.
    ///
    /// The time that ends each value becomes the entry's time of writing. What has expired by it is left out.
    pub fn ttl(mut self, ttl: impl Into<Option<Duration>>) -> Self {
        self.ttls.all = Some(ttl.into());
        self
    }

    /// As [`ttl`](Self::ttl), with a TTL for one family. The values of the others lose their suffix too.
    pub fn ttl_of(mut self, family: &str, ttl: impl Into<Option<Duration>>) -> Self {
        self.ttls.all.get_or_insert(None);
        self.ttls.named.insert(family.to_owned(), ttl.into());
        self
    }

    /// Says that a family has the FIFO style, for a source whose OPTIONS file does not. Such a family keeps the order of
    /// its entries' ages, and is made FIFO with no limit.
    pub fn fifo(mut self, family: &str) -> Self {
        self.fifo_families.insert(family.to_owned());
        self
    }

    #[doc(hidden)]
    pub fn limits(self, limits: Limits) -> Self {
        Self { limits, ..self }
    }

    /// Imports into the directory `target`, which must be absent, empty, or hold an import that did not finish.
    ///
    /// The source is never changed, and is refused while RocksDB has it open for writing. Until this returns, the target
    /// does not open.
    pub fn into_new(&self, target: impl AsRef<Path>, mut progress: impl FnMut(Progress)) -> Result<Imported> {
        let _excluded = exclude_rocksdb(&self.source.dir)?;
        if self.source.contents()? == Contents::UnfinishedConversion {
            let message = "a conversion of this directory has not finished: open it for writing with ebbdb-rocksdb";
            return Err(Error::invalid(message).in_file(&self.source.dir));
        }
        let plan = Plan::new(self)?;
        let staging = Staging::for_import(&self.source, target.as_ref())?;
        let imported = plan.copy_to(staging.folder(), &mut progress).inspect_err(|_| _ = staging.abandon())?;
        staging.move_in().map(|()| imported)
    }

    /// Turns the source's own directory into an ebbdb one, and moves RocksDB's files to [`ORIGINALS_FOLDER`] in it.
    ///
    /// It first checks that there is room for both. After an error or a crash the directory is either still RocksDB's,
    /// unchanged, or an [unfinished conversion](Contents::UnfinishedConversion), which the next call finishes. Returns
    /// `None` if that was all that it did, or if another caller had converted the directory.
    ///
    /// Since it cannot be done over, it refuses what [`into_new`](Self::into_new) only notes: prepared transactions that
    /// await a decision, and a `DBWithTTL` for which no [`ttl`](Self::ttl) is given.
    pub fn in_place(&self, mut progress: impl FnMut(Progress)) -> Result<Option<Imported>> {
        let source = &self.source;
        if source.contents()? == Contents::Other {
            let is_converted = !source.env.names_in(&source.dir.join(ORIGINALS_FOLDER))?.is_empty();
            return if is_converted { Ok(None) } else { Err(source.not_rocksdb()) };
        }
        let staging = Staging::for_conversion(source)?;
        let (contents, current) = source.current()?;
        let imported = match contents {
            Contents::Other => return Ok(None),
            Contents::UnfinishedConversion => None,
            Contents::RocksDb => {
                let plan = Plan::new(self)?.for_conversion()?;
                staging.prepare_conversion(plan.source_bytes())?;
                let imported = plan.copy_to(staging.folder(), &mut progress).inspect_err(|_| _ = staging.clear())?;
                staging.commit_conversion(&current)?;
                Some(imported)
            }
        };
        staging.move_originals_out(&current)?;
        staging.move_in().map(|()| imported)
    }
}

impl Source {
    /// Removes RocksDB's files from the directory, unless it has them open. Files in other directories stay.
    pub fn destroy(&self) -> Result<()> {
        let check = || if self.contents()? == Contents::RocksDb { Ok(()) } else { Err(self.not_rocksdb()) };
        check()?;
        let staging = Staging::for_conversion(self)?;
        check()?;
        staging.remove_originals()
    }
}

impl fmt::Debug for Import {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Import").field("source", &self.source.dir).finish_non_exhaustive()
    }
}
