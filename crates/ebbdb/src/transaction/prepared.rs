//! Two-phase commit.
//!
//! A prepared transaction is an entry of a reserved family: its name, and its writes. The commit that applies them
//! deletes the entry. So recovery, checkpoints and repair need know nothing of it, and it pins no log.

use std::time::Duration;

use ebbdb_base::{Error, Kind, Result, Stamp};
use ebbdb_locks::{LockSet, LockWait, Mode};
use ebbdb_manifest::PREPARED_FAMILY;
use ebbdb_wal::batch::{Op, Ops};

use super::{Claims, Transaction, TransactionOptions};
use crate::api::{Db, Family};
use crate::commit::{WriteOptions, WriteRequest};
use crate::indexed_batch::{IndexedBatch, Undecided};
use crate::options::{Durability, FamilyOptions};

pub(super) struct Prepared {
    pub(super) name: Vec<u8>,
    entries: Family,
}

impl Db {
    /// The transactions that were [prepared](Transaction::prepare) and not decided, in this run or an earlier one, and
    /// that no handle has. They hold their locks until they are committed or rolled back.
    pub fn prepared_transactions(&self) -> Vec<Transaction> {
        let Some(entries) = self.prepared_entries() else { return Vec::new() };
        let resume = |(name, undecided): (&Vec<u8>, &mut Option<Undecided>)| {
            let Undecided { batch, locks } = undecided.take()?;
            let mut transaction = self.transaction(TransactionOptions::pessimistic());
            (transaction.batch, transaction.claims) = (batch, Claims::Locks(locks));
            transaction.prepared = Some(Prepared { name: name.clone(), entries: entries.clone() });
            Some(transaction)
        };
        self.engine().prepared.lock().iter_mut().filter_map(resume).collect()
    }

    fn prepared_entries(&self) -> Option<Family> {
        self.engine().versions.families.named(PREPARED_FAMILY).map(|state| self.handle_of(state))
    }

    /// Takes the locks of the transactions that an earlier run prepared.
    pub(crate) fn recover_prepared(&self) -> Result<()> {
        let engine = self.engine();
        for entry in self.prepared_entries().iter().flat_map(|entries| entries.iter()) {
            let (name, writes) = entry?;
            let mut batch = IndexedBatch::default();
            Ops::decode(&writes).and_then(|mut ops| ops.try_for_each(|op| batch.push(op))).map_err(|error| {
                Error::corruption(format!("the prepared transaction {name:?} is damaged: {error}")).in_file(self.path())
            })?;
            let mut locks = LockSet::new(engine.pipeline.key_locks(), None);
            for op in batch.ops().ops() {
                if let Op::Write { family, key, .. } = op
                    && let Some(family) = engine.versions.families.get(family)
                {
                    // Two can share a key only if a repair has lost the decision on one, and then the first has the lock.
                    let at_once = LockWait { timeout: Duration::ZERO, detects_deadlocks: false };
                    _ = locks.acquire(family.lock_key(key), Mode::Exclusive, at_once);
                }
            }
            engine.prepared.lock().insert(name.to_vec(), Some(Undecided { batch, locks }));
        }
        Ok(())
    }
}

impl Transaction {
    /// Stores its writes under `name` without applying them, as the first step of a two-phase commit.
    ///
    /// From then on it takes no more writes and does not expire. If its handle is dropped or the database reopened
    /// before a commit or a rollback, [`Db::prepared_transactions`] has it. Only a pessimistic transaction can be
    /// prepared, with up to 1 GiB of writes. After an error, [`name`](Self::name) says whether it is.
    pub fn prepare(&mut self, name: impl AsRef<[u8]>, durability: Durability) -> Result<()> {
        self.check_unprepared()?;
        let (name, engine) = (name.as_ref(), self.db.engine());
        let Claims::Locks(locks) = &self.claims else {
            return Err(Error::invalid("only a pessimistic transaction can be prepared"));
        };
        locks.secure()?;
        let entries = self.db.handle_of(engine.admin.open_family(PREPARED_FAMILY, &FamilyOptions::default())?);
        let mut names = engine.prepared.lock();
        if names.contains_key(name) {
            return Err(Error::invalid(format!("another transaction is prepared as \"{}\"", name.escape_ascii())));
        }
        names.insert(name.to_vec(), None);
        drop(names);
        let stored = entries.with_durability(durability).put(name, self.batch.ops().bytes());
        self.prepared = Some(Prepared { name: name.to_vec(), entries });
        stored.inspect_err(|_| _ = self.forget_if_not_stored())
    }

    /// The name under which it is prepared, if it is.
    pub fn name(&self) -> Option<&[u8]> {
        self.prepared.as_ref().map(|prepared| &prepared.name[..])
    }

    pub(super) fn check_unprepared(&self) -> Result<()> {
        match self.prepared {
            Some(_) => Err(Error::invalid("the transaction is prepared, and can only be committed or rolled back")),
            None => Ok(()),
        }
    }

    /// Commits the writes, or none of them, with the removal of its entry.
    pub(super) fn decide(&mut self, is_committed: bool, durability: Durability) -> Result<()> {
        let Some(Prepared { name, entries }) = &self.prepared else { return Ok(()) };
        let engine = self.db.engine();
        let removal =
            Op::Write { family: entries.id(), kind: Kind::Delete, stamp: Stamp::Timeless, key: name, value: &[] };
        // It promised to commit, so a family that was dropped since does not stop it.
        let exists = |op: &Op<'_>| op.family().is_none_or(|family| engine.versions.families.get(family).is_some());
        let ops: Vec<_> = self.batch.ops().ops().filter(|op| is_committed && exists(op)).chain([removal]).collect();
        let request = WriteRequest::new(ops.iter().copied(), WriteOptions::new(durability));
        let decided = engine.writer.write(&WriteRequest { holds_locks: true, ..request });
        // A failure may come after the commit has taken effect, and then it must not be made again.
        if decided.is_ok() && self.forget() || self.forget_if_not_stored() {
            self.restart();
        }
        decided
    }

    fn forget_if_not_stored(&mut self) -> bool {
        let is_gone = |Prepared { name, entries }: &Prepared| entries.contains(name).is_ok_and(|is_there| !is_there);
        self.prepared.as_ref().is_some_and(is_gone) && self.forget()
    }

    fn forget(&mut self) -> bool {
        self.prepared.take().is_some_and(|old| self.db.engine().prepared.lock().remove(&old.name).is_some())
    }
}

impl Drop for Transaction {
    fn drop(&mut self) {
        if let Some(Prepared { name, .. }) = self.prepared.take()
            && let Claims::Locks(locks) = std::mem::replace(&mut self.claims, Claims::ReadSet(Vec::new()))
        {
            let undecided = Undecided { batch: std::mem::take(&mut self.batch), locks };
            self.db.engine().prepared.lock().insert(name, Some(undecided));
        }
    }
}
