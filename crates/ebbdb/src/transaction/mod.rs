//! Transactions: reads and writes that others cannot come between.

mod draft;
mod locks;
mod options;
mod prepared;
mod shared;
mod watches;

use std::fmt;
use std::time::Duration;

use ebbdb_base::{Bytes, Conflict, Error, KeyHash, Kind, Result, Stamp, check_sizes};
use ebbdb_wal::batch::{Mark, Op};
use smallvec::SmallVec;

use self::draft::Draft;
pub use self::locks::Lock;
use self::locks::{LockKey, LockPatience, LockSet};
pub use self::options::TransactionOptions;
use self::prepared::Prepared;
pub(crate) use self::shared::Transactions;
use self::watches::{Watch, Witness, check_unchanged};
use crate::commit::Terms;
use crate::{Db, Durability, Family, Reader, Snapshot, Write};

const TRIES_MAX: u32 = 100;

/// Writes that are committed as one, and only if nobody else has written the keys that it has claimed.
///
/// It claims a key by writing it, or by [`get_for_update`](Self::get_for_update). Other reads claim nothing. All reads
/// see its own writes. A failure with [`ErrorKind::Conflict`](crate::ErrorKind::Conflict) has changed nothing, and
/// [`Db::transact`] then tries again. Dropping it rolls it back, unless it is [prepared](Self::prepare).
///
/// ```
/// use ebbdb::{Durability, ErrorKind, TransactionOptions};
///
/// # let dir = tempfile::tempdir().unwrap();
/// # let db = ebbdb::Db::builder().open_or_create(dir.path())?;
/// let seats = db.family("seats", Default::default())?;
/// let mut booking = db.transaction(TransactionOptions::optimistic());
/// assert_eq!(booking.get_for_update(&seats, "12A")?, None);
/// booking.put(&seats, "12A", "Ines")?;
///
/// seats.put("12A", "Omar")?;
/// assert_eq!(booking.commit(Durability::Synced).unwrap_err().kind(), ErrorKind::Conflict);
/// # Ok::<(), ebbdb::Error>(())
/// ```
#[must_use = "a transaction does nothing until it is committed"]
pub struct Transaction {
    draft: Draft,
    claims: Claims,
    witness: Option<Witness>,
    savepoints: Vec<(Mark, usize)>,
    prepared: Option<Prepared>,
    options: TransactionOptions,
    db: Db,
}

#[allow(clippy::large_enum_variant, reason = "there is one for each transaction")]
enum Claims {
    Locks(LockSet),
    Watches(Vec<Watch>),
}

impl Claims {
    fn new(db: &Db, options: &TransactionOptions) -> Self {
        let engine = db.engine();
        match options.takes_locks {
            true => Self::Locks(LockSet::new(engine.transactions.lock_table(engine), options.lifetime)),
            false => Self::Watches(Vec::new()),
        }
    }

    fn len(&self) -> usize {
        match self {
            Self::Locks(locks) => locks.len(),
            Self::Watches(watches) => watches.len(),
        }
    }

    fn truncate(&mut self, kept: usize) {
        match self {
            Self::Locks(locks) => locks.truncate(kept),
            Self::Watches(watches) => watches.truncate(kept),
        }
    }
}

impl Db {
    /// Begins a transaction.
    pub fn transaction(&self, options: TransactionOptions) -> Transaction {
        Transaction {
            draft: Draft::default(),
            claims: Claims::new(self, &options),
            witness: options.has_snapshot.then(|| Witness::new(self)),
            savepoints: Vec::new(),
            prepared: None,
            options,
            db: self.clone(),
        }
    }

    /// Runs `work` in a transaction and commits it, with the database's [durability](crate::DbBuilder::durability).
    ///
    /// If a key has changed or there is a deadlock, it pauses briefly and starts over, up to 100 times. Any other
    /// error rolls the transaction back and is returned.
    ///
    /// ```
    /// use ebbdb::TransactionOptions;
    ///
    /// # let dir = tempfile::tempdir().unwrap();
    /// # let db = ebbdb::Db::builder().open_or_create(dir.path())?;
    /// let seats = db.family("seats", Default::default())?;
    /// let is_booked = db.transact(TransactionOptions::default(), |booking| {
    ///     let is_free = booking.get_for_update(&seats, "12A")?.is_none();
    ///     if is_free {
    ///         booking.put(&seats, "12A", "Ines")?;
    ///     }
    ///     Ok(is_free)
    /// })?;
    /// assert!(is_booked);
    /// # Ok::<(), ebbdb::Error>(())
    /// ```
    pub fn transact<T>(
        &self,
        options: TransactionOptions,
        mut work: impl FnMut(&mut Transaction) -> Result<T>,
    ) -> Result<T> {
        let mut tries = 0;
        loop {
            let mut transaction = self.transaction(options);
            let outcome = work(&mut transaction).and_then(|made| transaction.end(self.durability()).map(|()| made));
            drop(transaction);
            tries += 1;
            let conflict = outcome.as_ref().err().and_then(Error::conflict);
            if !matches!(conflict, Some(Conflict::Changed | Conflict::Deadlock)) || tries == TRIES_MAX {
                return outcome;
            }
            // Rivals that pause alike would meet again.
            let env = self.engine().env();
            env.clock.sleep(Duration::from_micros(env.entropy.unique() as u64 % (4 << tries.min(11))));
        }
    }
}

impl Transaction {
    /// The value of `key`, which is not claimed.
    pub fn get(&self, family: &Family, key: impl AsRef<[u8]>) -> Result<Option<Bytes>> {
        self.get_with(family, key, Bytes::copy_from_slice)
    }

    /// As [`get`](Self::get), but lends the value to `read`, with no copy.
    pub fn get_with<T>(
        &self,
        family: &Family,
        key: impl AsRef<[u8]>,
        read: impl FnOnce(&[u8]) -> T,
    ) -> Result<Option<T>> {
        self.get_at(family, self.snapshot(), key.as_ref(), read)
    }

    /// As [`get_with`](Self::get_with), with its writes on top of what `reader` sees, whatever moment that is.
    #[doc(hidden)]
    pub fn get_over<T>(
        &self,
        reader: &Reader,
        key: impl AsRef<[u8]>,
        read: impl FnOnce(&[u8]) -> T,
    ) -> Result<Option<T>> {
        self.get_at(reader, reader.snapshot(), key.as_ref(), read)
    }

    #[inline]
    fn get_at<T>(
        &self,
        reader: &Reader,
        moment: Option<&Snapshot>,
        key: &[u8],
        read: impl FnOnce(&[u8]) -> T,
    ) -> Result<Option<T>> {
        reader.check_in(&self.db)?;
        let hash = KeyHash::of(key);
        reader.get_through(moment, self.draft.layer_for_key(reader.state(), hash).as_ref(), key, hash, read)
    }

    /// Claims `key` for itself alone, and gives its value.
    pub fn get_for_update(&mut self, family: &Family, key: impl AsRef<[u8]>) -> Result<Option<Bytes>> {
        self.claim(family, &key, Lock::Exclusive)?;
        self.get(family, key)
    }

    /// Reads `family` in every other way, with the writes so far on top. That claims nothing.
    pub fn read(&self, family: &Family) -> Result<Reader> {
        self.snapshot().map_or_else(|| self.read_over(family), |snapshot| self.read_over(&snapshot.read(family)))
    }

    /// As [`read`](Self::read), with its writes on top of what `reader` sees, whatever moment that is.
    #[doc(hidden)]
    pub fn read_over(&self, reader: &Reader) -> Result<Reader> {
        reader.check_in(&self.db).map(|()| reader.under(self.draft.layer(reader.state())))
    }

    /// Keeps others from changing `key` until the commit. `lock` matters only to a pessimistic transaction.
    pub fn claim(&mut self, family: &Family, key: impl AsRef<[u8]>, lock: Lock) -> Result<()> {
        self.check_unprepared()?;
        family.check_in(&self.db)?;
        let (key, engine) = (key.as_ref(), self.db.engine());
        let began = self.snapshot().map(|snapshot| snapshot.moment().0);
        match &mut self.claims {
            Claims::Watches(watches) => {
                // The usual write follows the read of its key, whose watch is the stricter.
                if watches.last().is_none_or(|last| last.family.id != family.id() || last.key[..] != *key) {
                    self.witness.get_or_insert_with(|| Witness::new(&self.db));
                    let since = began.unwrap_or_else(|| engine.timeline.visible());
                    watches.push(Watch { family: family.state().clone(), key: SmallVec::from_slice(key), since });
                }
                Ok(())
            }
            Claims::Locks(locks) => {
                let timeout = self.options.lock_timeout.unwrap_or(engine.transactions.lock_timeout);
                let patience = LockPatience { timeout, detects_deadlocks: self.options.detects_deadlocks };
                let is_new = locks.acquire(LockKey::new(family.state(), key), lock, patience)?;
                let Some(began) = began.filter(|_| is_new) else { return Ok(()) };
                check_unchanged(family.state(), key, began).inspect_err(|_| locks.truncate(locks.len() - 1))
            }
        }
    }

    /// As [`Family::put`].
    pub fn put(&mut self, family: &Family, key: impl AsRef<[u8]>, value: impl AsRef<[u8]>) -> Result<()> {
        self.put_stamped(family, key, value, Stamp::Timeless)
    }

    /// As [`Family::put_for`]. The lifetime runs from this call.
    pub fn put_for(
        &mut self,
        family: &Family,
        key: impl AsRef<[u8]>,
        value: impl AsRef<[u8]>,
        lifetime: Duration,
    ) -> Result<()> {
        self.put_stamped(family, key, value, Stamp::Deadline(self.db.now().plus(lifetime)))
    }

    /// As [`Family::put_stamped`].
    pub fn put_stamped(
        &mut self,
        family: &Family,
        key: impl AsRef<[u8]>,
        value: impl AsRef<[u8]>,
        stamp: Stamp,
    ) -> Result<()> {
        self.write(family, Kind::Put, stamp, key.as_ref(), value.as_ref())
    }

    /// As [`Family::delete`].
    pub fn delete(&mut self, family: &Family, key: impl AsRef<[u8]>) -> Result<()> {
        self.write(family, Kind::Delete, Stamp::Timeless, key.as_ref(), &[])
    }

    /// As [`Family::merge`].
    pub fn merge(&mut self, family: &Family, key: impl AsRef<[u8]>, operand: impl AsRef<[u8]>) -> Result<()> {
        self.write(family, Kind::Merge, Stamp::Timeless, key.as_ref(), operand.as_ref())
    }

    /// As [`Batch::log_data`](crate::Batch::log_data).
    pub fn log_data(&mut self, data: impl AsRef<[u8]>) -> Result<()> {
        self.check_unprepared()?;
        check_sizes(&[], data.as_ref())?;
        self.draft.push(Op::LogData(data.as_ref()))
    }

    fn write(&mut self, family: &Family, kind: Kind, stamp: Stamp, key: &[u8], value: &[u8]) -> Result<()> {
        let op = family.write_op(kind, stamp, key, value)?;
        self.claim(family, key, Lock::Exclusive)?;
        self.draft.push(op)
    }

    /// Its writes so far, in order.
    pub fn writes(&self) -> impl Iterator<Item = Write<'_>> + Clone {
        self.draft.ops().ops().map(Write::of)
    }

    /// The moment that it reads, if it was begun [with a snapshot](TransactionOptions::snapshot).
    pub fn snapshot(&self) -> Option<&Snapshot> {
        self.witness.as_ref().filter(|_| self.options.has_snapshot).map(|witness| &witness.0)
    }

    /// Marks a place to go back to. Savepoints nest.
    pub fn set_savepoint(&mut self) {
        self.savepoints.push((self.draft.ops().mark(), self.claims.len()));
    }

    /// Gives up the writes and claims since the last savepoint, and removes that. Says whether there was one.
    pub fn rollback_to_savepoint(&mut self) -> Result<bool> {
        self.check_unprepared()?;
        let Some((mark, claims)) = self.savepoints.pop() else { return Ok(false) };
        self.draft.truncate(mark);
        self.claims.truncate(claims);
        Ok(true)
    }

    /// Removes the last savepoint, and keeps what was done since. Says whether there was one.
    pub fn pop_savepoint(&mut self) -> bool {
        self.savepoints.pop().is_some()
    }

    /// Commits the writes. Whatever the outcome, the handle is then a new transaction with the same options, unless it
    /// is prepared and its commit has not taken effect.
    pub fn commit(&mut self, durability: Durability) -> Result<()> {
        let was_prepared = self.prepared.is_some();
        let ended = self.end(durability);
        if !was_prepared {
            self.restart();
        }
        ended
    }

    /// Gives up the writes and claims, after which the handle is a new transaction with the same options. Only that of
    /// a prepared transaction can fail, since it is a commit, with the database's durability.
    pub fn rollback(&mut self) -> Result<()> {
        if self.prepared.is_some() {
            return self.decide(false, self.db.durability());
        }
        self.restart();
        Ok(())
    }

    fn end(&mut self, durability: Durability) -> Result<()> {
        if self.prepared.is_some() {
            return self.decide(true, durability);
        }
        let (engine, ops, terms) = (self.db.engine(), self.draft.ops().ops(), Terms::new(durability));
        let is_empty = self.draft.ops().count() == 0;
        match &self.claims {
            Claims::Locks(locks) if is_empty => locks.secure(),
            Claims::Locks(locks) => engine.committer.commit_with_locks(engine, ops, terms, || locks.secure()),
            Claims::Watches(watches) => {
                let check =
                    || watches.iter().try_for_each(|watch| check_unchanged(&watch.family, &watch.key, watch.since));
                if is_empty { check() } else { engine.committer.commit_if(engine, ops, terms, check) }
            }
        }
    }

    fn restart(&mut self) {
        self.draft.clear();
        self.savepoints.clear();
        self.claims = Claims::new(&self.db, &self.options);
        self.witness = self.options.has_snapshot.then(|| Witness::new(&self.db));
    }
}

impl fmt::Debug for Transaction {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Transaction")
            .field("writes", &self.draft.ops().count())
            .field("claims", &self.claims.len())
            .field("name", &self.name().map(|name| name.escape_ascii().to_string()))
            .finish_non_exhaustive()
    }
}
