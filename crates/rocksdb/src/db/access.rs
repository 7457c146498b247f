//! What databases and transactions have in common: being read.

use std::sync::Arc;

use super::Core;
use crate::handle::Handle;
use crate::iterator::Walk;
use crate::statistics::Timed;
use crate::{AsColumnFamilyRef, DBPinnableSlice, Error, ReadOptions};

pub(crate) type Value = Result<Option<Vec<u8>>, Error>;
pub(crate) type Values = Vec<Value>;
pub(crate) type Pinned<'a> = Result<Option<DBPinnableSlice<'a>>, Error>;

/// The part of [`DBAccess`] that programs do not see. The provided methods read the database itself.
pub trait Source: Sync {
    fn core(&self) -> &Core;

    fn pin(&self) -> Option<ebbdb::Snapshot> {
        Some(self.core().db.snapshot())
    }

    #[inline]
    fn read_key(&self, handle: &Handle, key: &[u8], options: &ReadOptions) -> Value {
        self.core().timed(Timed::Get, || handle.get(key, options))
    }

    /// Reads keys of one family, as of one moment.
    fn read_keys(&self, handle: &Arc<Handle>, keys: &[impl AsRef<[u8]>], options: &ReadOptions) -> Values {
        let together = || handle.with_reader(options, |reader| reader.multi_get_with(keys, <[u8]>::to_vec)).ok();
        match handle.is_plain(options).then(together).flatten() {
            Some(values) => values.into_iter().map(Ok).collect(),
            // Each key gets its own error.
            None => read_each(self, keys.iter().map(|key| (handle, key)), options),
        }
    }

    #[inline]
    fn walk(&self, handle: &Handle, options: &ReadOptions) -> Walk {
        match handle.timestamped_cursor(options, true) {
            Ok(None) => Walk::Plain(handle.cursor(options, options.range())),
            Ok(Some(cursor)) => Walk::Timestamped(Box::new(cursor)),
            Err(error) => Walk::Refused(error),
        }
    }

    /// Makes `walk` as a new one would be, if that is cheaper than making one, and says whether it did.
    #[inline]
    fn renew(&self, walk: &mut Walk, handle: &Handle, options: &ReadOptions) -> bool {
        let Walk::Plain(cursor) = walk else { return false };
        handle.is_plain(options) && handle.with_reader(options, |reader| cursor.refresh(reader)).is_ok()
    }
}

/// Reads keys one by one, as of one moment.
pub(crate) fn read_each<'a>(
    source: &(impl Source + ?Sized),
    keys: impl Iterator<Item = (&'a Arc<Handle>, impl AsRef<[u8]>)>,
    options: &ReadOptions,
) -> Values {
    let fixed = options.snapshot.is_none().then(|| options.as_of(source.core().db.snapshot()));
    let read = |(handle, key): (&Arc<Handle>, _)| {
        let options = fixed.as_ref().filter(|_| !handle.is_dropped()).unwrap_or(options);
        source.read_key(handle, AsRef::as_ref(&key), options)
    };
    keys.map(read).collect()
}

/// A database or a transaction, which snapshots and iterators can be of. Each method does what theirs does.
#[allow(missing_docs, reason = "the trait says what its methods do")]
pub trait DBAccess: Source {
    #[inline]
    fn get_opt<K: AsRef<[u8]>>(&self, key: K, readopts: &ReadOptions) -> Value {
        self.read_key(&self.core().default, key.as_ref(), readopts)
    }

    #[inline]
    fn get_cf_opt<K: AsRef<[u8]>>(&self, cf: &impl AsColumnFamilyRef, key: K, readopts: &ReadOptions) -> Value {
        self.read_key(cf.inner(), key.as_ref(), readopts)
    }

    #[inline]
    fn get_pinned_opt<K: AsRef<[u8]>>(&self, key: K, readopts: &ReadOptions) -> Pinned<'_> {
        self.get_opt(key, readopts).map(DBPinnableSlice::of)
    }

    #[inline]
    fn get_pinned_cf_opt<K: AsRef<[u8]>>(
        &self,
        cf: &impl AsColumnFamilyRef,
        key: K,
        readopts: &ReadOptions,
    ) -> Pinned<'_> {
        self.get_cf_opt(cf, key, readopts).map(DBPinnableSlice::of)
    }

    fn multi_get_opt<K: AsRef<[u8]>, I: IntoIterator<Item = K>>(&self, keys: I, readopts: &ReadOptions) -> Values {
        self.read_keys(&self.core().default, &Vec::from_iter(keys), readopts)
    }

    fn multi_get_cf_opt<'b, K, I, W>(&self, keys_cf: I, readopts: &ReadOptions) -> Values
    where
        K: AsRef<[u8]>,
        I: IntoIterator<Item = (&'b W, K)>,
        W: AsColumnFamilyRef + 'b,
    {
        let (handles, keys): (Vec<_>, Vec<_>) = keys_cf.into_iter().map(|(cf, key)| (cf.inner(), key)).unzip();
        match handles.first() {
            Some(first) if handles.iter().all(|handle| Arc::ptr_eq(handle, first)) => {
                self.read_keys(first, &keys, readopts)
            }
            _ => read_each(self, handles.into_iter().zip(keys), readopts),
        }
    }
}
