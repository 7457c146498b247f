//! Transactions: reads and writes that others cannot come between.

mod options;
mod prepared;

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use ebbdb_base::{Bytes, Conflict, Error, KeyHash, Kind, Result, SeqNo, Stamp, check_sizes};
use ebbdb_locks::{Lock, LockSet, LockWait};
use ebbdb_wal::batch::{Mark, Op};
use smallvec::SmallVec;

pub use self::options::TransactionOptions;
use self::prepared::Prepared;
use crate::api::{Db, Family, Reader, Snapshot, Write};
use crate::commit::{WriteOptions, WriteRequest};
use crate::family::FamilyState;
use crate::indexed_batch::IndexedBatch;
use crate::options::Durability;
use crate::read::has_changed;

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
    batch: IndexedBatch,
    claims: Claims,
    /// From no later than any claim, so that compaction keeps the evidence of later writes.
    began: Option<Snapshot>,
    savepoints: Vec<(Mark, usize)>,
    prepared: Option<Prepared>,
    options: TransactionOptions,
    db: Db,
}

#[allow(clippy::large_enum_variant, reason = "there is one for each transaction")]
enum Claims {
    Locks(LockSet),
    ReadSet(Vec<ReadKey>),
}

/// A key that an optimistic transaction has claimed.
struct ReadKey {
    family: Arc<FamilyState>,
    key: SmallVec<[u8; 32]>,
    /// No write up to this one is a conflict.
    unchanged_through: SeqNo,
}

impl ReadKey {
    /// Checks the writes that have been flushed since the claim, so that no table is read under the commit lock.
    fn check_tables(&mut self) -> Result<()> {
        let visible = self.family.timeline.visible();
        if self.family.view()?.tables_seq > self.unchanged_through {
            check_unchanged(&self.family, &self.key, self.unchanged_through)?;
            self.unchanged_through = visible.max(self.unchanged_through);
        }
        Ok(())
    }
}

/// A snapshot from no later than `since` must be open.
fn check_unchanged(family: &FamilyState, key: &[u8], since: SeqNo) -> Result<()> {
    if has_changed(&*family.view()?, key, since)? { Err(Error::conflicted(Conflict::Changed, key)) } else { Ok(()) }
}

impl Claims {
    fn new(db: &Db, options: &TransactionOptions) -> Self {
        match options.takes_locks {
            true => Self::Locks(LockSet::new(db.engine().pipeline.key_locks(), options.lifetime)),
            false => Self::ReadSet(Vec::new()),
        }
    }

    fn len(&self) -> usize {
        match self {
            Self::Locks(locks) => locks.count(),
            Self::ReadSet(keys) => keys.len(),
        }
    }

    fn truncate(&mut self, kept: usize) {
        match self {
            Self::Locks(locks) => locks.truncate(kept),
            Self::ReadSet(keys) => keys.truncate(kept),
        }
    }
}

impl Db {
    /// Begins a transaction.
    pub fn transaction(&self, options: TransactionOptions) -> Transaction {
        Transaction {
            batch: IndexedBatch::default(),
            claims: Claims::new(self, &options),
            began: options.has_snapshot.then(|| self.snapshot()),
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
            let env = self.engine().context.env();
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

    #[inline]
    pub(crate) fn get_at<T>(
        &self,
        reader: &Reader,
        moment: Option<&Snapshot>,
        key: &[u8],
        read: impl FnOnce(&[u8]) -> T,
    ) -> Result<Option<T>> {
        reader.check_in(&self.db)?;
        let hash = KeyHash::of(key);
        reader.get_through(moment, self.batch.layer_for_key(reader.state(), hash).as_ref(), key, hash, read)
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

    pub(crate) fn read_over(&self, reader: &Reader) -> Result<Reader> {
        reader.check_in(&self.db).map(|()| reader.under(self.batch.batch_view(reader.state())))
    }

    /// Keeps others from changing `key` until the commit. `lock` matters only to a pessimistic transaction.
    pub fn claim(&mut self, family: &Family, key: impl AsRef<[u8]>, lock: Lock) -> Result<()> {
        self.check_unprepared()?;
        family.check_in(&self.db)?;
        let (key, engine) = (key.as_ref(), self.db.engine());
        let began = self.snapshot().map(|snapshot| snapshot.moment().seq);
        match &mut self.claims {
            Claims::ReadSet(keys) => {
                // The usual write follows the read of its key, whose claim is the stricter.
                if keys.last().is_none_or(|last| last.family.id != family.id() || last.key[..] != *key) {
                    self.began.get_or_insert_with(|| self.db.snapshot());
                    let since = began.unwrap_or_else(|| engine.context.timeline.visible());
                    keys.push(ReadKey {
                        family: family.state().clone(),
                        key: SmallVec::from_slice(key),
                        unchanged_through: since,
                    });
                }
                Ok(())
            }
            Claims::Locks(locks) => {
                let timeout = self.options.lock_timeout.unwrap_or(engine.writer.lock_timeout);
                let wait = LockWait { timeout, detects_deadlocks: self.options.detects_deadlocks };
                let is_new = locks.acquire(family.state().lock_key(key), lock.into(), wait)?;
                let Some(began) = began.filter(|_| is_new) else { return Ok(()) };
                check_unchanged(family.state(), key, began).inspect_err(|_| locks.truncate(locks.count() - 1))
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
        self.write(family, key.as_ref(), family.put_for_op(key.as_ref(), value.as_ref(), lifetime)?)
    }

    /// As [`Family::put_stamped`].
    pub fn put_stamped(
        &mut self,
        family: &Family,
        key: impl AsRef<[u8]>,
        value: impl AsRef<[u8]>,
        stamp: Stamp,
    ) -> Result<()> {
        self.write(family, key.as_ref(), family.put_op(stamp, key.as_ref(), value.as_ref())?)
    }

    /// As [`Family::delete`].
    pub fn delete(&mut self, family: &Family, key: impl AsRef<[u8]>) -> Result<()> {
        self.write(family, key.as_ref(), family.write_op(Kind::Delete, Stamp::Timeless, key.as_ref(), &[])?)
    }

    /// As [`Family::merge`].
    pub fn merge(&mut self, family: &Family, key: impl AsRef<[u8]>, operand: impl AsRef<[u8]>) -> Result<()> {
        self.write(family, key.as_ref(), family.write_op(Kind::Merge, Stamp::Timeless, key.as_ref(), operand.as_ref())?)
    }

    /// As [`Batch::log_data`](crate::Batch::log_data).
    pub fn log_data(&mut self, data: impl AsRef<[u8]>) -> Result<()> {
        self.check_unprepared()?;
        check_sizes(&[], data.as_ref())?;
        self.batch.push(Op::LogData(data.as_ref()))
    }

    fn write(&mut self, family: &Family, key: &[u8], op: Op<'_>) -> Result<()> {
        self.claim(family, key, Lock::Exclusive)?;
        self.batch.push(op)
    }

    /// Its writes so far, in order.
    pub fn writes(&self) -> impl Iterator<Item = Write<'_>> + Clone {
        self.batch.ops().ops().map(|op| Write::of(op, &self.db.engine().context.timeline))
    }

    /// The moment that it reads, if it was begun [with a snapshot](TransactionOptions::snapshot).
    pub fn snapshot(&self) -> Option<&Snapshot> {
        self.began.as_ref().filter(|_| self.options.has_snapshot)
    }

    /// Marks a place to go back to. Savepoints nest.
    pub fn set_savepoint(&mut self) {
        self.savepoints.push((self.batch.ops().mark(), self.claims.len()));
    }

    /// Gives up the writes and claims since the last savepoint, and removes that. Says whether there was one.
    pub fn rollback_to_savepoint(&mut self) -> Result<bool> {
        self.check_unprepared()?;
        let Some((mark, claims)) = self.savepoints.pop() else { return Ok(false) };
        self.batch.truncate(mark);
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
        if let Claims::ReadSet(keys) = &mut self.claims {
            keys.iter_mut().try_for_each(ReadKey::check_tables)?;
        }
        let request = WriteRequest::of_buffer(self.batch.ops(), WriteOptions::new(durability));
        let check = || match &self.claims {
            Claims::Locks(locks) => locks.secure(),
            Claims::ReadSet(keys) => {
                keys.iter().try_for_each(|read| check_unchanged(&read.family, &read.key, read.unchanged_through))
            }
        };
        if self.batch.ops().count() == 0 {
            return check();
        }
        let holds_locks = matches!(self.claims, Claims::Locks(_));
        self.db.engine().writer.write(&WriteRequest { check: Some(&check), holds_locks, ..request })
    }

    fn restart(&mut self) {
        self.batch.clear();
        self.savepoints.clear();
        self.claims = Claims::new(&self.db, &self.options);
        self.began = self.options.has_snapshot.then(|| self.db.snapshot());
    }
}

impl fmt::Debug for Transaction {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Transaction")
            .field("writes", &self.batch.ops().count())
            .field("claims", &self.claims.len())
            .field("name", &self.name().map(|name| name.escape_ascii().to_string()))
            .finish_non_exhaustive()
    }
}
