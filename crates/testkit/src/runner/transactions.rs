//! Transactions, several of which may be open among the other operations.
//!
//! Nothing waits for a lock, so one that is held gives a conflict at once.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use ebbdb::{Conflict, Durability, Lock, Stamp, Transaction, TransactionOptions};

use super::calls::{Start, unexcused};
use super::writes::{route_and_promise, submit};
use super::{Halt, Runner, Step, ensure, ensure_same};
use crate::model::{FamilyModel, Item, Model, Mutation, Phase, Writes};
use crate::workload::{FamilyNo, Isolation, Life, Read, Slot, TransactionStep, Write};

pub(super) struct HeldTransaction {
    handle: Transaction,
    isolation: Isolation,
    began: Model,
    writes: Writes,
    claims: Vec<Claim>,
    savepoints: Vec<(usize, usize)>,
    /// What others have committed since it began.
    foreign: Writes,
}

struct Claim {
    family: FamilyNo,
    key: Bytes,
    lock: Lock,
    /// How many foreign writes, and what state of the family, it may have seen.
    seen: (usize, Arc<FamilyModel>),
}

impl HeldTransaction {
    fn new(handle: Transaction, isolation: Isolation, began: Model) -> Self {
        let (writes, claims, savepoints, foreign) = Default::default();
        Self { handle, isolation, began, writes, claims, savepoints, foreign }
    }
}

/// Splits off a conflict, which must be `expected`.
fn conflict_in(result: ebbdb::Result<()>, expected: Conflict) -> Step<Option<ebbdb::Result<()>>> {
    match result.as_ref().err().and_then(ebbdb::Error::conflict) {
        Some(found) => ensure_same("a conflict", found, expected).map(|()| None),
        None => Ok(Some(result)),
    }
}

impl Runner {
    pub(super) fn transact(&mut self, slot: Slot, isolation: Isolation, steps: &[TransactionStep]) -> Step {
        steps.iter().try_for_each(|step| {
            if let TransactionStep::Write(family, _)
            | TransactionStep::Claim(family, ..)
            | TransactionStep::Read(family, _) = step
            {
                self.family(*family)?;
            }
            let mut held = self.transactions.remove(&slot).unwrap_or_else(|| self.begin(isolation));
            if matches!(step, TransactionStep::Drop) {
                drop(held);
                return self.resume_prepared();
            }
            let stepped = self.take_step(slot, &mut held, step);
            // After a failure it is not known what a transaction has claimed.
            if stepped.is_ok() || held.handle.name().is_some() {
                self.transactions.insert(slot, held);
            }
            stepped
        })
    }

    fn begin(&self, isolation: Isolation) -> HeldTransaction {
        let options =
            if isolation.takes_locks { TransactionOptions::pessimistic() } else { TransactionOptions::optimistic() };
        let options = if isolation.has_snapshot { options.snapshot() } else { options };
        HeldTransaction::new(self.db().transaction(options), isolation, self.model.clone())
    }

    /// Takes up the prepared transactions that no handle has.
    pub(super) fn resume_prepared(&mut self) -> Step {
        for handle in self.db().prepared_transactions() {
            let slot = handle.name().expect("it is prepared")[0];
            let isolation = Isolation { takes_locks: true, has_snapshot: false };
            let mut held = HeldTransaction::new(handle, isolation, self.model.clone());
            let writes =
                self.model.prepared.get(&slot).ok_or_else(|| Halt::Wrong(format!("{slot} is not prepared")))?;
            held.writes = Writes::clone(writes);
            // Which keys it has only read is known in this run, and not after a reopening.
            let written =
                writes.iter().filter_map(|(family, write)| Some((*family, write.key()?.clone(), Lock::Exclusive)));
            let locked = self.prepared_locks.get(&slot).cloned().unwrap_or_else(|| written.collect());
            held.claims.extend(locked.into_iter().map(|(family, key, lock)| Claim {
                family,
                key,
                lock,
                seen: Default::default(),
            }));
            self.transactions.insert(slot, held);
        }
        let held = self.transactions.iter().filter(|(_, held)| held.handle.name().is_some());
        ensure(held.map(|(slot, _)| slot).eq(self.model.prepared.keys()), || {
            "a prepared transaction is lost".to_owned()
        })
    }

    fn take_step(&mut self, slot: Slot, held: &mut HeldTransaction, step: &TransactionStep) -> Step {
        let is_prepared = held.handle.name().is_some();
        match step {
            TransactionStep::Commit(durability) => self.commit_transaction(slot, held, *durability),
            TransactionStep::Rollback if is_prepared => {
                let (start, result) = (self.start(), held.handle.rollback());
                let route = route_and_promise(self.setup.opening.durability);
                undecided_if_failed(self.conclude_phase(start, result, Vec::new(), None, Phase::Decides(slot), route))?;
                self.start_over(slot, held)
            }
            TransactionStep::Read(family, read) => self.read_in(held, *family, read),
            _ if is_prepared => Ok(()),
            TransactionStep::Rollback => {
                held.handle.rollback().map_err(|error| unexcused(&error))?;
                self.start_over(slot, held)
            }
            TransactionStep::Write(_, Write::DeleteRange(_)) | TransactionStep::Drop => Ok(()),
            TransactionStep::Write(number, write) => {
                let (family, mutation) = (self.family(*number)?, self.mutation(*number, write, self.model.times.now));
                let key = mutation.key().expect("it is no range delete");
                let given = self.as_given(&mutation);
                let act = |handle: &mut Transaction| submit!(handle, write, given, _ => Ok(()), &family);
                if self.claim(held, *number, key, Lock::Exclusive, act)? {
                    held.writes.push((*number, mutation));
                }
                Ok(())
            }
            TransactionStep::Claim(number, key, lock) => {
                let family = self.family(*number)?;
                self.claim(held, *number, key, *lock, |handle| handle.claim(&family, key, *lock)).map(drop)
            }
            TransactionStep::SetSavepoint => {
                held.handle.set_savepoint();
                held.savepoints.push((held.writes.len(), held.claims.len()));
                Ok(())
            }
            TransactionStep::RollbackToSavepoint => {
                let savepoint = held.savepoints.pop();
                if let Some((writes, claims)) = savepoint {
                    held.writes.truncate(writes);
                    held.claims.truncate(claims);
                }
                ensure_same(step, held.handle.rollback_to_savepoint().ok(), Some(savepoint.is_some()))
            }
            TransactionStep::Prepare(_) if !held.isolation.takes_locks => Ok(()),
            TransactionStep::Prepare(durability) => {
                let (start, result) = (self.start(), held.handle.prepare([slot], *durability));
                let (phase, route) =
                    (Phase::Prepares(slot, held.writes.clone().into()), route_and_promise(*durability));
                let locks = held.claims.iter().map(|claim| (claim.family, claim.key.clone(), claim.lock));
                self.prepared_locks.insert(slot, locks.collect());
                undecided_if_failed(self.conclude_phase(start, result, Vec::new(), None, phase, route))
            }
        }
    }

    fn start_over(&mut self, slot: Slot, held: &mut HeldTransaction) -> Step {
        // A commit that is refused may have waited for background work, which follows the clock.
        self.follow_time()?;
        self.prepared_locks.remove(&slot);
        held.began = self.model.clone();
        (held.writes, held.claims, held.savepoints, held.foreign) = Default::default();
        Ok(())
    }

    fn read_in(&mut self, held: &HeldTransaction, number: FamilyNo, read: &Read) -> Step {
        let family = self.family(number)?;
        let then = held.handle.snapshot().map(|snapshot| (snapshot, &held.began));
        let mut source = self.source_at(&family, number, then);
        let model = Arc::make_mut(&mut source.model);
        held.writes.iter().filter(|(family, _)| *family == number).for_each(|(_, mutation)| model.apply(mutation));
        source.reader = held.handle.read(&family).map_err(|error| unexcused(&error))?;
        if let (Read::Get(key), false) = (read, source.model.is_lossy) {
            ensure_same(read, self.judge_read(self.start(), held.handle.get(&family, key))?, source.value(key))?;
        }
        self.read_from(&source, read)
    }

    /// Makes a call that claims a key, and says whether it succeeded.
    fn claim(
        &mut self,
        held: &mut HeldTransaction,
        family: FamilyNo,
        key: &Bytes,
        lock: Lock,
        act: impl FnOnce(&mut Transaction) -> ebbdb::Result<()>,
    ) -> Step<bool> {
        let Isolation { takes_locks, has_snapshot } = held.isolation;
        let seen = match has_snapshot {
            true => (0, held.began.families.get(&family).cloned().unwrap_or_default()),
            false => (held.foreign.len(), self.model.families[&family].clone()),
        };
        let claim = Claim { family, key: key.clone(), lock, seen };
        let (start, result) = (self.start(), act(&mut held.handle));
        if takes_locks && self.is_locked(family, key, lock) {
            return ensure(conflict_in(result, Conflict::LockTimeout)?.is_none(), || "two hold one lock".to_owned())
                .map(|()| false);
        }
        let known = held.claims.iter().position(|other| takes_locks && self.is_same_key(other, family, key));
        let is_checked = takes_locks && has_snapshot && known.is_none();
        let Some(result) = self.judge_conflict(held, Some(&claim).filter(|_| is_checked).into_iter(), result)? else {
            return Ok(false);
        };
        self.judge_read(start, result)?;
        match known {
            Some(at) if lock == Lock::Exclusive => held.claims[at].lock = lock,
            Some(_) => {}
            None => held.claims.push(claim),
        }
        Ok(true)
    }

    /// A key that nobody wrote must not conflict, and one whose value was changed must.
    fn judge_conflict<'a>(
        &self,
        held: &HeldTransaction,
        claims: impl Iterator<Item = &'a Claim>,
        result: ebbdb::Result<()>,
    ) -> Step<Option<ebbdb::Result<()>>> {
        let (mut may, mut must) = (false, false);
        for Claim { family, key, seen: (foreign, then), .. } in claims {
            let present = &self.model.families[family];
            let mut foreign = held.foreign[*foreign..].iter();
            let is_written = foreign.any(|(other, write)| other == family && write.touches(key, present.order));
            let [old, new] = [then, present].map(|model| model.get(key, self.model.times.now).map(|entry| entry.value));
            may |= is_written;
            must |= is_written && new.is_some() && old != new && !present.is_lossy;
            must |= is_written && old.is_some() && new.is_none() && !present.is_lossy && !present.has_had_ttl;
        }
        let outcome = conflict_in(result, Conflict::Changed)?;
        ensure(outcome.is_some() || may, || "a key that nobody wrote conflicts".to_owned())?;
        ensure(!matches!(outcome, Some(Ok(()))) || !must, || "a conflict went unnoticed".to_owned())?;
        Ok(outcome)
    }

    fn commit_transaction(&mut self, slot: Slot, held: &mut HeldTransaction, durability: Durability) -> Step {
        let phase = if held.handle.name().is_some() { Phase::Decides(slot) } else { Phase::Only };
        let (start, result, route) = (self.start(), held.handle.commit(durability), route_and_promise(durability));
        let writes = std::mem::take(&mut held.writes);
        let watched = held.claims.iter().filter(|_| !held.isolation.takes_locks);
        let is_changed = result.as_ref().is_err_and(|error| error.conflict() == Some(Conflict::Changed));
        if !held.isolation.takes_locks && self.meets_a_lock(&writes) && !is_changed {
            self.expect_lock_timeout(start, result)?;
        } else if let Some(result) = self.judge_conflict(held, watched, result)? {
            match phase {
                Phase::Only if writes.is_empty() => self.judge_read(start, result)?,
                Phase::Only => self.conclude_phase(start, result, writes, None, phase, route)?,
                _ => undecided_if_failed(self.conclude_phase(start, result, writes, None, phase, route))?,
            }
        }
        self.start_over(slot, held)
    }

    fn is_same_key(&self, claim: &Claim, family: FamilyNo, key: &Bytes) -> bool {
        let order = self.model.families[&family].order;
        claim.family == family && order.rank(claim.key.clone()) == order.rank(key.clone())
    }

    fn is_locked(&self, family: FamilyNo, key: &Bytes, lock: Lock) -> bool {
        let mut claims =
            self.transactions.values().filter(|held| held.isolation.takes_locks).flat_map(|held| &held.claims);
        claims.any(|claim| self.is_same_key(claim, family, key) && [claim.lock, lock].contains(&Lock::Exclusive))
    }

    pub(super) fn meets_a_lock(&self, writes: &[(FamilyNo, Mutation)]) -> bool {
        writes
            .iter()
            .any(|(family, write)| write.key().is_some_and(|key| self.is_locked(*family, key, Lock::Exclusive)))
    }

    /// A fault may strike the write before it comes to the lock. It has changed nothing either way.
    pub(super) fn expect_lock_timeout(&mut self, start: Start, result: ebbdb::Result<()>) -> Step {
        self.follow_time()?;
        let Some(result) = conflict_in(result, Conflict::LockTimeout)? else { return Ok(()) };
        self.judge_write(start, result)?;
        Err(Halt::Wrong("a write went past a lock".to_owned()))
    }

    /// Tells the open transactions of a commit, or gives them up if its outcome is unknown.
    pub(super) fn note_foreign(&mut self, writes: Option<&Writes>) {
        self.transactions.retain(|_, held| writes.is_some() || held.handle.name().is_some());
        self.transactions.values_mut().for_each(|held| held.foreign.extend(writes.into_iter().flatten().cloned()));
    }

    /// Only prepared transactions outlive a family, and lose their writes to it.
    pub(super) fn forget_family_in_transactions(&mut self, family: FamilyNo) {
        self.note_foreign(None);
        self.prepared_locks.values_mut().for_each(|locks| locks.retain(|(other, ..)| *other != family));
        for held in self.transactions.values_mut() {
            held.began.families.remove(&family);
            held.writes.retain(|(other, _)| *other != family);
            held.claims.retain(|claim| claim.family != family);
        }
    }
}

/// Reads do not show whether a transaction is prepared.
fn undecided_if_failed(concluded: Step) -> Step {
    concluded.map_err(|halt| if matches!(halt, Halt::Failed) { Halt::Undecided } else { halt })
}
