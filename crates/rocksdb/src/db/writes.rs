//! The writes and the upkeep that both kinds of database have as methods of their own.

macro_rules! database_methods {
    () => {
        /// Sets the value of `key` in the default family.
        #[inline]
        pub fn put<K: AsRef<[u8]>, V: AsRef<[u8]>>(&self, key: K, value: V) -> Result<(), Error> {
            self.put_opt(key, value, &WriteOptions::new())
        }

        /// As [`put`](Self::put), with options.
        #[inline]
        pub fn put_opt<K: AsRef<[u8]>, V: AsRef<[u8]>>(
            &self,
            key: K,
            value: V,
            writeopts: &WriteOptions,
        ) -> Result<(), Error> {
            self.core().write_one(&self.core().default, Write::Put(key.as_ref(), value.as_ref()), writeopts)
        }

        /// Sets the value of `key` in `cf`.
        #[inline]
        pub fn put_cf<K: AsRef<[u8]>, V: AsRef<[u8]>>(
            &self,
            cf: &impl AsColumnFamilyRef,
            key: K,
            value: V,
        ) -> Result<(), Error> {
            self.put_cf_opt(cf, key, value, &WriteOptions::new())
        }

        /// As [`put_cf`](Self::put_cf), with options.
        #[inline]
        pub fn put_cf_opt<K: AsRef<[u8]>, V: AsRef<[u8]>>(
            &self,
            cf: &impl AsColumnFamilyRef,
            key: K,
            value: V,
            writeopts: &WriteOptions,
        ) -> Result<(), Error> {
            self.core().write_one(cf.inner(), Write::Put(key.as_ref(), value.as_ref()), writeopts)
        }

        /// Changes the value of `key` in the default family, through its merge operator.
        #[inline]
        pub fn merge<K: AsRef<[u8]>, V: AsRef<[u8]>>(&self, key: K, value: V) -> Result<(), Error> {
            self.merge_opt(key, value, &WriteOptions::new())
        }

        /// As [`merge`](Self::merge), with options.
        #[inline]
        pub fn merge_opt<K: AsRef<[u8]>, V: AsRef<[u8]>>(
            &self,
            key: K,
            value: V,
            writeopts: &WriteOptions,
        ) -> Result<(), Error> {
            self.core().write_one(&self.core().default, Write::Merge(key.as_ref(), value.as_ref()), writeopts)
        }

        /// Changes the value of `key` in `cf`, through its merge operator.
        #[inline]
        pub fn merge_cf<K: AsRef<[u8]>, V: AsRef<[u8]>>(
            &self,
            cf: &impl AsColumnFamilyRef,
            key: K,
            value: V,
        ) -> Result<(), Error> {
            self.merge_cf_opt(cf, key, value, &WriteOptions::new())
        }

        /// As [`merge_cf`](Self::merge_cf), with options.
        #[inline]
        pub fn merge_cf_opt<K: AsRef<[u8]>, V: AsRef<[u8]>>(
            &self,
            cf: &impl AsColumnFamilyRef,
            key: K,
            value: V,
            writeopts: &WriteOptions,
        ) -> Result<(), Error> {
            self.core().write_one(cf.inner(), Write::Merge(key.as_ref(), value.as_ref()), writeopts)
        }

        /// Removes `key` from the default family.
        #[inline]
        pub fn delete<K: AsRef<[u8]>>(&self, key: K) -> Result<(), Error> {
            self.delete_opt(key, &WriteOptions::new())
        }

        /// As [`delete`](Self::delete), with options.
        #[inline]
        pub fn delete_opt<K: AsRef<[u8]>>(&self, key: K, writeopts: &WriteOptions) -> Result<(), Error> {
            self.core().write_one(&self.core().default, Write::Delete(key.as_ref()), writeopts)
        }

        /// Removes `key` from `cf`.
        #[inline]
        pub fn delete_cf<K: AsRef<[u8]>>(&self, cf: &impl AsColumnFamilyRef, key: K) -> Result<(), Error> {
            self.delete_cf_opt(cf, key, &WriteOptions::new())
        }

        /// As [`delete_cf`](Self::delete_cf), with options.
        #[inline]
        pub fn delete_cf_opt<K: AsRef<[u8]>>(
            &self,
            cf: &impl AsColumnFamilyRef,
            key: K,
            writeopts: &WriteOptions,
        ) -> Result<(), Error> {
            self.core().write_one(cf.inner(), Write::Delete(key.as_ref()), writeopts)
        }

        /// With `sync`, makes every logged write so far survive a power cut. They are always with the kernel already.
        pub fn flush_wal(&self, sync: bool) -> Result<(), Error> {
            self.core().flush_log(sync)
        }

        /// Writes what is in memory to tables, for every family.
        pub fn flush(&self) -> Result<(), Error> {
            self.flush_opt(&FlushOptions::new())
        }

        /// As [`flush`](Self::flush), with options.
        pub fn flush_opt(&self, flushopts: &FlushOptions) -> Result<(), Error> {
            self.core().flush(flushopts)
        }

        /// The same as [`flush`](Self::flush): families are flushed together.
        pub fn flush_cf(&self, _cf: &impl AsColumnFamilyRef) -> Result<(), Error> {
            self.flush()
        }

        /// The same as [`flush_opt`](Self::flush_opt): families are flushed together.
        pub fn flush_cf_opt(&self, _cf: &impl AsColumnFamilyRef, flushopts: &FlushOptions) -> Result<(), Error> {
            self.flush_opt(flushopts)
        }

        /// The same as [`flush_opt`](Self::flush_opt): families are flushed together.
        pub fn flush_cfs_opt(&self, _cfs: &[&impl AsColumnFamilyRef], opts: &FlushOptions) -> Result<(), Error> {
            self.flush_opt(opts)
        }

        /// The directory, as it was given.
        pub fn path(&self) -> &Path {
            &self.core().path
        }

        /// The names of the families of the database in `path`, which may be open.
        pub fn list_cf<P: AsRef<Path>>(opts: &Options, path: P) -> Result<Vec<String>, Error> {
            crate::db::directory::list_families(opts, path.as_ref())
        }

        /// Removes the database in `path`, if there is one, and the directory if that leaves it empty.
        pub fn destroy<P: AsRef<Path>>(opts: &Options, path: P) -> Result<(), Error> {
            crate::db::directory::destroy(opts, path.as_ref())
        }

        /// Replaces the database in `path` with what can be read of it. If anything is lost or guessed, the log says what,
        /// and the old files are kept under `lost/`.
        pub fn repair<P: AsRef<Path>>(opts: &Options, path: P) -> Result<(), Error> {
            crate::db::repair::repair(opts, path.as_ref())
        }
    };
}
pub(crate) use database_methods;

/// The writes of a database that takes no locks, whose batches are of the type given.
macro_rules! unlocked_write_methods {
    ($batch:ty) => {
        /// Commits `batch`.
        #[inline]
        pub fn write(&self, batch: $batch) -> Result<(), Error> {
            self.write_opt(batch, &WriteOptions::new())
        }

        /// As [`write`](Self::write), with options.
        #[inline]
        pub fn write_opt(&self, batch: $batch, writeopts: &WriteOptions) -> Result<(), Error> {
            self.core().write_batch(&batch, writeopts)
        }

        /// As [`write`](Self::write), but [not logged](WriteOptions::disable_wal).
        pub fn write_without_wal(&self, batch: $batch) -> Result<(), Error> {
            self.write_opt(batch, &WriteOptions::unlogged())
        }

        /// Removes the keys of `cf` from `from` up to but not including `to`.
        pub fn delete_range_cf<K: AsRef<[u8]>>(
            &self,
            cf: &impl AsColumnFamilyRef,
            from: K,
            to: K,
        ) -> Result<(), Error> {
            self.delete_range_cf_opt(cf, from, to, &WriteOptions::new())
        }

        /// As [`delete_range_cf`](Self::delete_range_cf), with options.
        pub fn delete_range_cf_opt<K: AsRef<[u8]>>(
            &self,
            cf: &impl AsColumnFamilyRef,
            from: K,
            to: K,
            writeopts: &WriteOptions,
        ) -> Result<(), Error> {
            self.core().write_one(cf.inner(), Write::DeleteRange(from.as_ref(), to.as_ref()), writeopts)
        }
    };
}
pub(crate) use unlocked_write_methods;

macro_rules! property_methods {
    () => {
        /// A [property](crate::properties) of the default family, or `None` if ebbdb has no such figure.
        pub fn property_value(&self, name: impl CStrLike) -> Result<Option<String>, Error> {
            crate::properties::text(self.core(), &self.core().default, name)
        }

        /// As [`property_value`](Self::property_value), for one that is a number.
        pub fn property_int_value(&self, name: impl CStrLike) -> Result<Option<u64>, Error> {
            crate::properties::number(self.core(), &self.core().default, name)
        }
    };
}
pub(crate) use property_methods;
