//! Databases.

mod access;
mod changes;
mod commit;
mod core;
pub(crate) mod directory;
mod inspect;
mod open;
mod order;
mod plain;
mod reads;
mod relax;
pub(crate) mod repair;
mod threading;
mod upkeep;
mod versions;
mod writes;

use std::fmt;

pub use self::access::DBAccess;
pub(crate) use self::access::{Pinned, Source, Value, Values, read_each};
pub use self::changes::DBWALIterator;
pub(crate) use self::commit::{find, no_such_family};
pub(crate) use self::core::Core;
pub use self::inspect::{LiveFile, Range};
pub(crate) use self::open::{Access, Opening};
pub(crate) use self::plain::open_methods;
pub use self::plain::{DB, DBWithThreadMode};
use self::prelude::*;
pub(crate) use self::threading::{DefaultThreadMode, family_methods};
pub use self::threading::{MultiThreaded, SingleThreaded, ThreadMode};

/// The macros that give types their methods, and the names that those use.
pub(crate) mod prelude {
    pub(crate) use std::path::Path;

    pub(crate) use super::reads::read_methods;
    pub(crate) use super::writes::{database_methods, property_methods, unlocked_write_methods};
    pub(crate) use super::{Core, Pinned, Source, Value, Values};
    pub(crate) use crate::batch::Write;
    pub(crate) use crate::handle::Handle;
    pub(crate) use crate::options::DEFAULT_READ;
    pub(crate) use crate::{
        AsColumnFamilyRef, CStrLike, DBAccess, DBIteratorWithThreadMode, DBRawIteratorWithThreadMode, Direction, Error,
        FlushOptions, IteratorMode, Options, ReadOptions, SnapshotWithThreadMode, WriteOptions,
    };
}

/// Tells the kinds of [`DBCommon`] apart.
pub trait DBInner: Send + Sync {}

/// A [`DB`] or an [`OptimisticTransactionDB`](crate::OptimisticTransactionDB). Dropping it flushes and closes it.
pub struct DBCommon<T: ThreadMode, D: DBInner> {
    families: T,
    /// Boxed, since programs that erase a transaction's lifetime may then move its database, as RocksDB allows.
    core: Box<Core>,
    kind: std::marker::PhantomData<D>,
}

impl<T: ThreadMode, D: DBInner> Source for DBCommon<T, D> {
    #[inline]
    fn core(&self) -> &Core {
        &self.core
    }
}

impl<T: ThreadMode, D: DBInner> DBAccess for DBCommon<T, D> {}

family_methods!([D: DBInner] DBCommon<SingleThreaded, D>, DBCommon<MultiThreaded, D>);

impl<T: ThreadMode, D: DBInner> DBCommon<T, D> {
    pub(crate) fn opened(opening: Opening<'_>) -> Result<Self, Error> {
        let (core, handles) = opening.open()?;
        Ok(Self { families: T::holding(handles), core: Box::new(core), kind: std::marker::PhantomData })
    }

    read_methods!();
    database_methods!();

    /// As [`multi_get`](Self::multi_get), in `cf`. The keys need not be sorted.
    pub fn batched_multi_get_cf<'a, K, I>(
        &self,
        cf: &impl AsColumnFamilyRef,
        keys: I,
        sorted_input: bool,
    ) -> Vec<Pinned<'_>>
    where
        K: AsRef<[u8]> + ?Sized + 'a,
        I: IntoIterator<Item = &'a K>,
    {
        self.batched_multi_get_cf_opt(cf, keys, sorted_input, &DEFAULT_READ)
    }

    /// As [`batched_multi_get_cf`](Self::batched_multi_get_cf), with options.
    pub fn batched_multi_get_cf_opt<'a, K, I>(
        &self,
        cf: &impl AsColumnFamilyRef,
        keys: I,
        _sorted_input: bool,
        readopts: &ReadOptions,
    ) -> Vec<Pinned<'_>>
    where
        K: AsRef<[u8]> + ?Sized + 'a,
        I: IntoIterator<Item = &'a K>,
    {
        let values = self.read_keys(cf.inner(), &Vec::from_iter(keys), readopts);
        values.into_iter().map(|value| value.map(crate::DBPinnableSlice::of)).collect()
    }

    /// Whether `key` is in the default family. It is a whole get, and exact unless that fails.
    pub fn key_may_exist<K: AsRef<[u8]>>(&self, key: K) -> bool {
        self.key_may_exist_opt(key, &DEFAULT_READ)
    }

    /// As [`key_may_exist`](Self::key_may_exist), with options.
    pub fn key_may_exist_opt<K: AsRef<[u8]>>(&self, key: K, readopts: &ReadOptions) -> bool {
        !matches!(self.get_opt(key, readopts), Ok(None))
    }

    /// As [`key_may_exist`](Self::key_may_exist), in `cf`.
    pub fn key_may_exist_cf<K: AsRef<[u8]>>(&self, cf: &impl AsColumnFamilyRef, key: K) -> bool {
        self.key_may_exist_cf_opt(cf, key, &DEFAULT_READ)
    }

    /// As [`key_may_exist_cf`](Self::key_may_exist_cf), with options.
    pub fn key_may_exist_cf_opt<K: AsRef<[u8]>>(
        &self,
        cf: &impl AsColumnFamilyRef,
        key: K,
        readopts: &ReadOptions,
    ) -> bool {
        self.key_may_exist_cf_opt_value(cf, key, readopts).0
    }

    /// As [`key_may_exist_cf_opt`](Self::key_may_exist_cf_opt), with the value if it was found.
    pub fn key_may_exist_cf_opt_value<K: AsRef<[u8]>>(
        &self,
        cf: &impl AsColumnFamilyRef,
        key: K,
        readopts: &ReadOptions,
    ) -> (bool, Option<crate::value::CSlice>) {
        self.get_cf_opt(cf, key, readopts)
            .map_or((true, None), |value| (value.is_some(), value.map(crate::value::CSlice)))
    }
}

impl<T: ThreadMode, D: DBInner> fmt::Debug for DBCommon<T, D> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "RocksDB {{ path: {} }}", self.path().display())
    }
}
