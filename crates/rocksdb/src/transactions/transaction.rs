//! A transaction of either kind.

use std::collections::HashSet;
use std::marker::PhantomData;
use std::sync::Arc;

use ebbdb::{Durability, Lock};
use parking_lot::Mutex;

use crate::batch::Record;
use crate::db::prelude::*;
use crate::db::{find, no_such_family, read_each};
use crate::iterator::Walk;
use crate::statistics::Timed;
use crate::{ErrorKind, WriteBatchWithTransaction};

const NAME_BYTES_MAX: usize = 512;

/// The names of a database's transactions that are not decided.
pub(crate) struct Names(Mutex<HashSet<Vec<u8>>>);

impl Names {
    pub(super) fn of<'a>(names: impl Iterator<Item = &'a [u8]>) -> Self {
        Self(Mutex::new(names.map(<[u8]>::to_vec).collect()))
    }
}

/// What is fixed when a transaction begins.
pub(super) struct Terms<'db> {
    pub(super) durability: Result<Durability, Error>,
    /// `None` if it is optimistic.
    pub(super) names: Option<&'db Names>,
    pub(super) must_be_prepared: bool,
    pub(super) batch_bytes_max: usize,
}

impl Terms<'_> {
    pub(super) fn new(options: &WriteOptions) -> Self {
        Self { durability: options.durability(), ..Self::synced() }
    }

    pub(super) fn synced() -> Self {
        Self { durability: Ok(Durability::Synced), names: None, must_be_prepared: false, batch_bytes_max: 0 }
    }

    /// Both steps of a two-phase commit are logged, whatever the options say.
    fn durability(&self, has_two_phases: bool) -> Result<Durability, Error> {
        let durability = self.durability.clone()?;
        Ok(if has_two_phases && durability == Durability::Unlogged { Durability::Logged } else { durability })
    }
}

/// Writes that are committed as one, if nobody else has changed the keys that it wrote or read for update.
///
/// Its reads see its own writes, and the present unless they are given its [`snapshot`](Self::snapshot). An iterator sees
/// the writes that were made before the iterator. Dropping it rolls it back, unless it is prepared.
pub struct Transaction<'db, DB> {
    core: &'db Core,
    state: Mutex<TransactionState<'db>>,
    db: PhantomData<fn() -> &'db DB>,
}

struct TransactionState<'db> {
    native: ebbdb::Transaction,
    terms: Terms<'db>,
    name: Option<Vec<u8>>,
    /// About the size of its batch in RocksDB's format: now, and at each of the program's savepoints.
    bytes: usize,
    savepoints: Vec<usize>,
    /// It was prepared, and then rolled back.
    has_ended: bool,
}

impl<DB> std::panic::UnwindSafe for Transaction<'_, DB> {}
impl<DB> std::panic::RefUnwindSafe for Transaction<'_, DB> {}

impl TransactionState<'_> {
    fn is_prepared(&self) -> bool {
        self.native.name().is_some()
    }

    fn check_not_ended(&self) -> Result<(), Error> {
        if self.has_ended { Err(Error::invalid("Transaction has already been rolledback.")) } else { Ok(()) }
    }

    fn write(&mut self, handle: &Handle, write: Write<'_>) -> Result<(), Error> {
        self.check_not_ended()?;
        handle.check(write)?;
        let bytes = self.bytes + Record::Write(handle.id, write).encoded_len();
        if (1..bytes + WriteBatchWithTransaction::<true>::EMPTY_BYTES).contains(&self.terms.batch_bytes_max) {
            return Err(Error::new(ErrorKind::Aborted, "Memory limit reached"));
        }
        match write {
            Write::Put(key, value) => self.native.put(&handle.family, key, value),
            Write::Merge(key, operand) => self.native.merge(&handle.family, key, operand),
            Write::Delete(key) | Write::SingleDelete(key) => self.native.delete(&handle.family, key),
            Write::DeleteRange(..) => return Err(Error::invalid("a transaction takes no range delete")),
        }?;
        self.bytes = bytes;
        Ok(())
    }

    fn release_name(&self) {
        if let Some((names, name)) = self.terms.names.zip(self.name.as_ref()).filter(|_| !self.has_ended) {
            names.0.lock().remove(name);
        }
    }
}

impl Drop for TransactionState<'_> {
    fn drop(&mut self) {
        if !self.is_prepared() {
            self.release_name();
        }
    }
}

impl<DB> Source for Transaction<'_, DB> {
    #[inline]
    fn core(&self) -> &Core {
        self.core
    }

    fn pin(&self) -> Option<ebbdb::Snapshot> {
        self.state.lock().native.snapshot().cloned()
    }

    #[inline]
    fn read_key(&self, handle: &Handle, key: &[u8], options: &ReadOptions) -> Value {
        handle.check_plain(options)?;
        let get = |reader: &_| ebbdb::compat::get_over(&self.state.lock().native, reader, key, <[u8]>::to_vec);
        Ok(self.core.timed(Timed::Get, || handle.with_reader(options, get))?)
    }

    fn read_keys(&self, handle: &Arc<Handle>, keys: &[impl AsRef<[u8]>], options: &ReadOptions) -> Values {
        read_each(self, keys.iter().map(|key| (handle, key)), options)
    }

    fn walk(&self, handle: &Handle, options: &ReadOptions) -> Walk {
        let read = |reader: &_| ebbdb::compat::read_over(&self.state.lock().native, reader);
        let reader = handle.check_plain(options).and_then(|()| Ok(handle.with_reader(options, read)?));
        reader.map_or_else(Walk::Refused, |reader| Walk::Plain(reader.cursor(options.range())))
    }

    fn renew(&self, _: &mut Walk, _: &Handle, _: &ReadOptions) -> bool {
        false
    }
}

impl<DB> DBAccess for Transaction<'_, DB> {}

impl<'db, DB> Transaction<'db, DB> {
    pub(super) fn new(core: &'db Core, mut native: ebbdb::Transaction, terms: Terms<'db>) -> Self {
        // A rollback goes back to this, since RocksDB's keeps the snapshot and the engine's takes a new one.
        native.set_savepoint();
        let name = native.name().map(<[u8]>::to_vec);
        let state = TransactionState { native, terms, name, bytes: 0, savepoints: Vec::new(), has_ended: false };
        Self { core, state: Mutex::new(state), db: PhantomData }
    }

    /// Commits the writes. After a failure nothing is written, and the transaction can be run again.
    pub fn commit(self) -> Result<(), Error> {
        let mut state = self.state.into_inner();
        state.check_not_ended()?;
        if state.terms.must_be_prepared && !state.is_prepared() {
            return Err(Error::invalid("Txn not prepared"));
        }
        let durability = state.terms.durability(state.is_prepared())?;
        Ok(self.core.timed(Timed::Write, || state.native.commit(durability))?)
    }

    /// Gives up the writes and the locks. It can be used again, unless it was prepared.
    pub fn rollback(&self) -> Result<(), Error> {
        let mut state = self.state.lock();
        state.check_not_ended()?;
        if state.is_prepared() {
            state.native.rollback()?;
            state.release_name();
            state.has_ended = true;
            return self.core.flush_log(state.terms.durability == Ok(Durability::Synced));
        }
        while state.native.rollback_to_savepoint()? {}
        state.native.set_savepoint();
        (state.bytes, state.savepoints) = (0, Vec::new());
        Ok(())
    }

    /// Marks a place to go back to. Savepoints nest.
    pub fn set_savepoint(&self) {
        let TransactionState { native, savepoints, bytes, .. } = &mut *self.state.lock();
        native.set_savepoint();
        savepoints.push(*bytes);
    }

    /// Gives up the writes and the locks since the last savepoint, and removes that.
    pub fn rollback_to_savepoint(&self) -> Result<(), Error> {
        let mut state = self.state.lock();
        let bytes = *state.savepoints.last().ok_or_else(|| Error::new(ErrorKind::NotFound, ""))?;
        state.native.rollback_to_savepoint()?;
        state.savepoints.pop();
        state.bytes = bytes;
        Ok(())
    }

    /// Gives it the name that [`prepare`](Self::prepare) needs: 1 to 512 bytes that no other transaction has.
    pub fn set_name(&self, name: &[u8]) -> Result<(), Error> {
        let mut state = self.state.lock();
        let names = state.terms.names.ok_or_else(|| Error::invalid("Optimistic transactions cannot be named."))?;
        if state.name.is_some() {
            return Err(Error::invalid("Transaction has already been named."));
        } else if !(1..=NAME_BYTES_MAX).contains(&name.len()) {
            return Err(Error::invalid("Transaction name length must be between 1 and 512 chars."));
        } else if !names.0.lock().insert(name.to_vec()) {
            return Err(Error::invalid(format_args!("Duplicate txn name {}", String::from_utf8_lossy(name))));
        }
        state.name = Some(name.to_vec());
        Ok(())
    }

    /// Its name, which is empty until one is set.
    pub fn get_name(&self) -> Option<Vec<u8>> {
        Some(self.state.lock().name.clone().unwrap_or_default())
    }

    /// Stores its writes without applying them, as the first step of a two-phase commit.
    pub fn prepare(&self) -> Result<(), Error> {
        let mut state = self.state.lock();
        state.check_not_ended()?;
        state
            .terms
            .names
            .ok_or_else(|| Error::invalid("Two phase commit not supported for optimistic transactions."))?;
        let unnamed = || Error::invalid("Cannot prepare a transaction that has not been named.");
        let (name, durability) = (state.name.clone().ok_or_else(unnamed)?, state.terms.durability(true)?);
        Ok(state.native.prepare(name, durability)?)
    }

    /// Its writes so far.
    pub fn get_writebatch(&self) -> WriteBatchWithTransaction<true> {
        let (mut batch, numbering) = (WriteBatchWithTransaction::new(), self.core.numbering());
        // Only a range delete can fail, and a transaction has none.
        self.state
            .lock()
            .native
            .writes()
            .flat_map(|write| numbering.record(write))
            .for_each(|record| batch.push(record));
        batch
    }

    /// Makes the writes of `writebatch`, as if one by one.
    pub fn rebuild_from_writebatch(&self, writebatch: &WriteBatchWithTransaction<true>) -> Result<(), Error> {
        writebatch.check(|_, _| Ok(()))?;
        let (mut state, handles) = (self.state.lock(), self.core.handles.load());
        writebatch.check(|number, write| state.write(find(&handles, number).ok_or_else(no_such_family)?, write))
    }

    /// Sets the value of `key` in the default family.
    pub fn put<K: AsRef<[u8]>, V: AsRef<[u8]>>(&self, key: K, value: V) -> Result<(), Error> {
        self.state.lock().write(&self.core.default, Write::Put(key.as_ref(), value.as_ref()))
    }

    /// Sets the value of `key` in `cf`.
    pub fn put_cf<K: AsRef<[u8]>, V: AsRef<[u8]>>(
        &self,
        cf: &impl AsColumnFamilyRef,
        key: K,
        value: V,
    ) -> Result<(), Error> {
        self.state.lock().write(cf.inner(), Write::Put(key.as_ref(), value.as_ref()))
    }

    /// Adds an operand to `key` in the default family.
    pub fn merge<K: AsRef<[u8]>, V: AsRef<[u8]>>(&self, key: K, value: V) -> Result<(), Error> {
        self.state.lock().write(&self.core.default, Write::Merge(key.as_ref(), value.as_ref()))
    }

    /// Adds an operand to `key` in `cf`.
    pub fn merge_cf<K: AsRef<[u8]>, V: AsRef<[u8]>>(
        &self,
        cf: &impl AsColumnFamilyRef,
        key: K,
        value: V,
    ) -> Result<(), Error> {
        self.state.lock().write(cf.inner(), Write::Merge(key.as_ref(), value.as_ref()))
    }

    /// Removes `key` from the default family.
    pub fn delete<K: AsRef<[u8]>>(&self, key: K) -> Result<(), Error> {
        self.state.lock().write(&self.core.default, Write::Delete(key.as_ref()))
    }

    /// Removes `key` from `cf`.
    pub fn delete_cf<K: AsRef<[u8]>>(&self, cf: &impl AsColumnFamilyRef, key: K) -> Result<(), Error> {
        self.state.lock().write(cf.inner(), Write::Delete(key.as_ref()))
    }

    pub(super) fn read_for_update(
        &self,
        handle: &Handle,
        key: &[u8],
        is_exclusive: bool,
        options: &ReadOptions,
    ) -> Value {
        let lock = if is_exclusive { Lock::Exclusive } else { Lock::Shared };
        self.state.lock().native.claim(&handle.family, key, lock)?;
        self.read_key(handle, key, options)
    }
}
