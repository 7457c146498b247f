//! The database without transactions, and the ways to open it.

use std::time::Duration;

use super::prelude::*;
use super::{Access, DBInner, Opening};
use crate::{ColumnFamilyDescriptor, DBCommon, ThreadMode, WriteBatch};

/// Marks a [`DBCommon`] that has no transactions.
pub struct DBWithThreadModeInner(());

impl DBInner for DBWithThreadModeInner {}

/// A database, in either [`ThreadMode`].
pub type DBWithThreadMode<T> = DBCommon<T, DBWithThreadModeInner>;

/// A database. The feature `multi-threaded-cf` chooses its [`ThreadMode`].
pub type DB = DBWithThreadMode<super::threading::DefaultThreadMode>;

fn described<N: AsRef<str>>(
    families: impl IntoIterator<Item = (N, Options)>,
) -> impl Iterator<Item = ColumnFamilyDescriptor> {
    families.into_iter().map(|(name, options)| ColumnFamilyDescriptor::new(name.as_ref(), options))
}

/// The ways to open that a database with optimistic transactions has too.
macro_rules! open_methods {
    ($access:expr) => {
        /// Opens the database in `path` with the default options, creating it if there is none.
        pub fn open_default<P: AsRef<Path>>(path: P) -> Result<Self, Error> {
            Self::open(&Options::creating(), path)
        }

        /// Opens a database that has only the default family, which takes `opts` too.
        pub fn open<P: AsRef<Path>>(opts: &Options, path: P) -> Result<Self, Error> {
            Self::open_cf_descriptors(opts, path, [])
        }

        /// Opens a database and all its families, which take the default options.
        pub fn open_cf<P, I, N>(opts: &Options, path: P, cfs: I) -> Result<Self, Error>
        where
            P: AsRef<Path>,
            I: IntoIterator<Item = N>,
            N: AsRef<str>,
        {
            Self::open_cf_descriptors(opts, path, ColumnFamilyDescriptor::with_defaults(cfs))
        }

        /// Opens a database and all its families. If others are named and the default one is not, it takes the default
        /// options, and not `opts`.
        pub fn open_cf_descriptors<P, I>(opts: &Options, path: P, cfs: I) -> Result<Self, Error>
        where
            P: AsRef<Path>,
            I: IntoIterator<Item = ColumnFamilyDescriptor>,
        {
            Self::opened(Opening::new(opts, path.as_ref(), cfs, $access))
        }
    };
}
pub(crate) use open_methods;

impl<T: ThreadMode> DBWithThreadMode<T> {
    open_methods!(Access::Write);
    unlocked_write_methods!(WriteBatch);

    /// As [`open_cf_descriptors`](Self::open_cf_descriptors), with pairs of a name and options.
    pub fn open_cf_with_opts<P, I, N>(opts: &Options, path: P, cfs: I) -> Result<Self, Error>
    where
        P: AsRef<Path>,
        I: IntoIterator<Item = (N, Options)>,
        N: AsRef<str>,
    {
        Self::open_cf_descriptors(opts, path, described(cfs))
    }

    /// As [`open`](Self::open), and entries expire `ttl` after they are written, in whole seconds. Zero is never.
    ///
    /// No read returns an entry that has expired, and its space comes back by itself. Opening with no TTL stops the expiry.
    pub fn open_with_ttl<P: AsRef<Path>>(opts: &Options, path: P, ttl: Duration) -> Result<Self, Error> {
        Self::open_cf_descriptors_with_ttl(opts, path, [], ttl)
    }

    /// As [`open_cf`](Self::open_cf), with a [TTL](Self::open_with_ttl) for every family.
    pub fn open_cf_with_ttl<P, I, N>(opts: &Options, path: P, cfs: I, ttl: Duration) -> Result<Self, Error>
    where
        P: AsRef<Path>,
        I: IntoIterator<Item = N>,
        N: AsRef<str>,
    {
        Self::open_cf_descriptors_with_ttl(opts, path, ColumnFamilyDescriptor::with_defaults(cfs), ttl)
    }

    /// As [`open_cf_descriptors`](Self::open_cf_descriptors), with a [TTL](Self::open_with_ttl) for the families that do
    /// not name their own.
    pub fn open_cf_descriptors_with_ttl<P, I>(opts: &Options, path: P, cfs: I, ttl: Duration) -> Result<Self, Error>
    where
        P: AsRef<Path>,
        I: IntoIterator<Item = ColumnFamilyDescriptor>,
    {
        Self::opened(Opening::new(opts, path.as_ref(), cfs, Access::Expiring(ttl)))
    }

    /// Opens the database as it is now, changing nothing, even beside a writer. With `error_if_log_file_exist` it fails
    /// if the logs hold writes that are not in tables.
    pub fn open_for_read_only<P: AsRef<Path>>(
        opts: &Options,
        path: P,
        error_if_log_file_exist: bool,
    ) -> Result<Self, Error> {
        Self::open_cf_descriptors_read_only(opts, path, [], error_if_log_file_exist)
    }

    /// As [`open_for_read_only`](Self::open_for_read_only), with any of the families.
    pub fn open_cf_for_read_only<P, I, N>(
        opts: &Options,
        path: P,
        cfs: I,
        error_if_log_file_exist: bool,
    ) -> Result<Self, Error>
    where
        P: AsRef<Path>,
        I: IntoIterator<Item = N>,
        N: AsRef<str>,
    {
        Self::open_cf_descriptors_read_only(
            opts,
            path,
            ColumnFamilyDescriptor::with_defaults(cfs),
            error_if_log_file_exist,
        )
    }

    /// As [`open_cf_for_read_only`](Self::open_cf_for_read_only), with pairs of a name and options.
    pub fn open_cf_with_opts_for_read_only<P, I, N>(
        db_opts: &Options,
        path: P,
        cfs: I,
        error_if_log_file_exist: bool,
    ) -> Result<Self, Error>
    where
        P: AsRef<Path>,
        I: IntoIterator<Item = (N, Options)>,
        N: AsRef<str>,
    {
        Self::open_cf_descriptors_read_only(db_opts, path, described(cfs), error_if_log_file_exist)
    }

    /// As [`open_cf_for_read_only`](Self::open_cf_for_read_only), with descriptors.
    pub fn open_cf_descriptors_read_only<P, I>(
        opts: &Options,
        path: P,
        cfs: I,
        error_if_log_file_exist: bool,
    ) -> Result<Self, Error>
    where
        P: AsRef<Path>,
        I: IntoIterator<Item = ColumnFamilyDescriptor>,
    {
        Self::opened(Opening::new(opts, path.as_ref(), cfs, Access::ReadOnly { refuses_logs: error_if_log_file_exist }))
    }

    /// Opens the database to read, and to [catch up](DBCommon::try_catch_up_with_primary) with its writer. Nothing is kept
    /// in `secondary_path`.
    pub fn open_as_secondary<P: AsRef<Path>>(
        opts: &Options,
        primary_path: P,
        secondary_path: P,
    ) -> Result<Self, Error> {
        Self::open_cf_descriptors_as_secondary(opts, primary_path, secondary_path, [])
    }

    /// As [`open_as_secondary`](Self::open_as_secondary), with any of the families.
    pub fn open_cf_as_secondary<P, I, N>(
        opts: &Options,
        primary_path: P,
        secondary_path: P,
        cfs: I,
    ) -> Result<Self, Error>
    where
        P: AsRef<Path>,
        I: IntoIterator<Item = N>,
        N: AsRef<str>,
    {
        Self::open_cf_descriptors_as_secondary(
            opts,
            primary_path,
            secondary_path,
            ColumnFamilyDescriptor::with_defaults(cfs),
        )
    }

    /// As [`open_cf_as_secondary`](Self::open_cf_as_secondary), with descriptors.
    pub fn open_cf_descriptors_as_secondary<P, I>(
        opts: &Options,
        path: P,
        _secondary_path: P,
        cfs: I,
    ) -> Result<Self, Error>
    where
        P: AsRef<Path>,
        I: IntoIterator<Item = ColumnFamilyDescriptor>,
    {
        Self::opened(Opening::new(opts, path.as_ref(), cfs, Access::Secondary))
    }

    /// Keeps the files that the database has finished with, until as many calls of
    /// [`enable_file_deletions`](Self::enable_file_deletions) have been made.
    pub fn disable_file_deletions(&self) -> Result<(), Error> {
        self.core.file_holds.lock().push(ebbdb::compat::hold_files(&self.core.db));
        Ok(())
    }

    /// Undoes one [`disable_file_deletions`](Self::disable_file_deletions).
    pub fn enable_file_deletions(&self) -> Result<(), Error> {
        self.core.file_holds.lock().pop();
        Ok(())
    }
}
