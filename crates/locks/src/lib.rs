//! Locks on keys, which pessimistic transactions take.
//!
//! Any other commit is *plain*. It takes no lock unless it finds one of its keys held: it only looks, under the commit
//! lock, and a transaction that has just locked a key waits for such a commit to end.
//!
//! This crate is a part of `ebbdb`, which is the one to depend on.

use std::cmp::Ordering;
use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, SeqCst};
use std::sync::atomic::{AtomicU64, AtomicUsize, fence};
use std::time::Duration;

use ebbdb_base::{Clock, Conflict, Error, FamilyId, KeyHash, KeyOrder, Result, cores};
use parking_lot::{Condvar, Mutex, MutexGuard};
use smallvec::SmallVec;

const SHARDS_PER_CORE: usize = 32;
/// Until it has waited this long, a waiter may be overtaken, which spares a busy key a switch of threads each time.
const OVERTAKEN_MAX: Duration = Duration::from_millis(1);

/// How a transaction holds a key.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lock {
    /// Others may hold it so too, and nobody may write it.
    Shared,
    /// Nobody else may hold or write it.
    Exclusive,
}

/// Owners share a key only if they hold it in the same mode, and that is not `Exclusive`.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Mode {
    /// For a transaction that reads.
    #[default]
    Shared,
    /// For a transaction that writes.
    Exclusive,
    /// For a plain commit that has met a transaction's lock. It keeps out transactions, and no other plain commit.
    Plain,
}

impl From<Lock> for Mode {
    fn from(lock: Lock) -> Self {
        if lock == Lock::Shared { Self::Shared } else { Self::Exclusive }
    }
}

/// A key of a family, as the table of locks knows it.
#[derive(Clone)]
pub struct LockKey {
    family: FamilyId,
    /// Zero if unequal bytes may be equal keys. Only then is the order the family's.
    hash: u64,
    order: KeyOrder,
    bytes: SmallVec<[u8; 32]>,
}

impl LockKey {
    /// Keys that are equal in `order` share a lock.
    pub fn new(family: FamilyId, order: &KeyOrder, key: &[u8]) -> Self {
        let (hash, order) =
            if order.is_hashable() { (KeyHash::of(key).0, KeyOrder::default()) } else { (0, order.clone()) };
        Self { family, hash, order, bytes: SmallVec::from_slice(key) }
    }
}

impl Ord for LockKey {
    fn cmp(&self, other: &Self) -> Ordering {
        let by_hash = (self.family, self.hash).cmp(&(other.family, other.hash));
        by_hash.then_with(|| self.order.compare(&self.bytes, &other.bytes))
    }
}

impl PartialOrd for LockKey {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for LockKey {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for LockKey {}

/// The locks of one database.
pub struct LockTable {
    shards: Box<[Shard]>,
    /// How many owners hold or wait for any key.
    owners: AtomicUsize,
    /// Held by a plain commit from when it looks for locks until it is visible.
    plain_commit: Mutex<()>,
    /// Whom each waiter is waiting for.
    waits: Mutex<HashMap<OwnerId, Owners>>,
    next_owner: AtomicU64,
    clock: Arc<dyn Clock>,
}

#[derive(Default)]
#[repr(align(64))]
struct Shard {
    keys: Mutex<BTreeMap<LockKey, HeldKey>>,
    changed: Condvar,
}

type OwnerId = u64;
type Owners = SmallVec<[OwnerId; 2]>;

#[derive(Default)]
struct HeldKey {
    holders: SmallVec<[Owner; 1]>,
    mode: Mode,
    /// The waiters that may no longer be overtaken, in order.
    queue: Vec<OwnerId>,
}

#[derive(Clone)]
struct Owner {
    id: OwnerId,
    /// How many keys it held before this one.
    rank: usize,
    /// When others may take its locks, by the monotonic clock. The clock is read under the mutex, so that nobody
    /// takes them from one that has just secured them.
    lease: Option<Arc<Mutex<Duration>>>,
}

impl Owner {
    /// How long it may yet keep its locks.
    fn time_left(&self, clock: &dyn Clock) -> Duration {
        self.lease.as_ref().map_or(Duration::MAX, |lease| lease.lock().saturating_sub(clock.monotonic()))
    }
}

impl HeldKey {
    fn is_held_by(&self, id: OwnerId) -> bool {
        self.holders.iter().any(|holder| holder.id == id)
    }

    fn is_unused(&self) -> bool {
        self.holders.is_empty() && self.queue.is_empty()
    }

    fn in_the_way_of(&self, id: OwnerId, mode: Mode) -> Owners {
        let holders = self.holders.iter().map(|holder| holder.id);
        let rivals = holders.filter(|&holder| holder != id && (mode != self.mode || mode == Mode::Exclusive));
        // The queue waits for the holders, so a holder that asks again must not wait for the queue.
        let ahead = self.queue.iter().copied().take_while(|&waiter| waiter != id && !self.is_held_by(id));
        rivals.chain(ahead).collect()
    }

    /// Says whether `owner` is new to the key.
    fn grant(&mut self, owner: &Owner, mode: Mode) -> bool {
        let is_new = !self.is_held_by(owner.id);
        if is_new || mode == Mode::Exclusive {
            self.mode = mode;
        }
        if is_new {
            self.holders.push(owner.clone());
        }
        is_new
    }
}

impl LockTable {
    /// Waits and lifetimes go by `clock`.
    pub fn new(clock: Arc<dyn Clock>) -> Self {
        let shards = (0..(cores() * SHARDS_PER_CORE).next_power_of_two()).map(|_| Shard::default()).collect();
        let (owners, plain_commit, waits, next_owner) = Default::default();
        Self { shards, owners, plain_commit, waits, next_owner, clock }
    }

    /// The caller holds the commit lock, and keeps the result until its commit is visible.
    #[inline]
    pub fn begin_plain_commit(&self) -> PlainCommit<'_> {
        let guard = self.plain_commit.lock();
        // With the fence in `wait_for_plain_commit`, this ensures that at least one side sees the other.
        fence(SeqCst);
        PlainCommit { table: self, _guard: guard }
    }

    /// Waits for a plain commit that may have looked for locks before the caller took its own.
    fn wait_for_plain_commit(&self) {
        fence(SeqCst);
        if self.plain_commit.is_locked() {
            drop(self.plain_commit.lock());
        }
        fence(Acquire);
    }

    /// Lets go of all but the first `kept` keys of an owner, without comparing any keys. It looks at every lock.
    #[cold]
    fn sweep(&self, owner: OwnerId, kept: usize) {
        self.waits.lock().remove(&owner);
        for shard in &self.shards {
            shard.keys.lock().retain(|_, held| {
                held.holders.retain(|holder| holder.id != owner || holder.rank < kept);
                held.queue.retain(|&waiter| waiter != owner);
                !held.is_unused()
            });
            shard.changed.notify_all();
        }
    }

    fn shard(&self, key: &LockKey) -> &Shard {
        &self.shards[(key.hash as usize ^ key.family.0 as usize) & (self.shards.len() - 1)]
    }

    /// Says whether `owner` is new to the key.
    fn acquire(&self, owner: &Owner, key: &LockKey, mode: Mode, wait: LockWait) -> Result<bool> {
        let shard = self.shard(key);
        let mut keys = shard.keys.lock();
        let (mut since, mut has_timed_out) = (None, wait.timeout.is_zero());
        let outcome = loop {
            let held = keys.entry(key.clone()).or_default();
            held.holders.retain(|holder| holder.id == owner.id || !holder.time_left(&*self.clock).is_zero());
            let rivals = held.in_the_way_of(owner.id, mode);
            if rivals.is_empty() {
                break Ok(held.grant(owner, mode));
            } else if has_timed_out {
                break Err(Conflict::LockTimeout);
            }
            let now = self.clock.monotonic();
            let waited = now.saturating_sub(*since.get_or_insert(now));
            if self.would_deadlock(owner.id, rivals) && wait.detects_deadlocks {
                break Err(Conflict::Deadlock);
            }
            if waited >= OVERTAKEN_MAX && !held.queue.contains(&owner.id) {
                held.queue.push(owner.id);
            }
            let left = wait.timeout.saturating_sub(waited);
            let others = held.holders.iter().filter(|holder| holder.id != owner.id);
            let nap = others.map(|holder| holder.time_left(&*self.clock)).fold(left, Duration::min);
            has_timed_out = shard.changed.wait_for(&mut keys, nap).timed_out() && nap == left || left.is_zero();
        };
        if since.is_some() {
            self.waits.lock().remove(&owner.id);
            shard.change(&mut keys, key.clone(), |held| held.queue.retain(|&waiter| waiter != owner.id));
        }
        outcome.map_err(|conflict| Error::conflicted(conflict, &key.bytes))
    }

    /// Takes note of a wait, and says whether it closes a cycle. One that does is not noted, so it has one victim.
    fn would_deadlock(&self, waiter: OwnerId, rivals: Owners) -> bool {
        let mut waits = self.waits.lock();
        let (mut reached, mut seen) = (rivals.to_vec(), HashSet::new());
        while let Some(next) = reached.pop() {
            if next == waiter {
                waits.remove(&waiter);
                return true;
            }
            reached.extend(waits.get(&next).filter(|_| seen.insert(next)).into_iter().flatten());
        }
        waits.insert(waiter, rivals);
        false
    }
}

impl Shard {
    fn change(&self, keys: &mut BTreeMap<LockKey, HeldKey>, key: LockKey, change: impl FnOnce(&mut HeldKey)) {
        if let Entry::Occupied(mut entry) = keys.entry(key) {
            change(entry.get_mut());
            if entry.get().is_unused() {
                entry.remove();
            }
        }
        self.changed.notify_all();
    }
}

/// A plain commit that is under way.
pub struct PlainCommit<'a> {
    table: &'a LockTable,
    _guard: MutexGuard<'a, ()>,
}

impl PlainCommit<'_> {
    /// Whether anybody holds any lock.
    #[inline]
    pub fn may_meet_locks(&self) -> bool {
        self.table.owners.load(SeqCst) > 0
    }

    /// Those of `keys` that transactions hold.
    pub fn held_among(&self, keys: impl Iterator<Item = LockKey>) -> Vec<LockKey> {
        let is_held = |key: &LockKey| {
            let has_live_holder =
                |held: &HeldKey| held.holders.iter().any(|holder| !holder.time_left(&*self.table.clock).is_zero());
            self.table
                .shard(key)
                .keys
                .lock()
                .get(key)
                .is_some_and(|held| held.mode != Mode::Plain && has_live_holder(held))
        };
        keys.filter(is_held).collect::<BTreeSet<_>>().into_iter().collect()
    }
}

/// How long a lock is waited for.
#[derive(Clone, Copy)]
pub struct LockWait {
    /// After this long the wait fails.
    pub timeout: Duration,
    /// Whether a wait that would close a cycle fails at once.
    pub detects_deadlocks: bool,
}

/// The locks of one transaction or commit, in the order in which it took them. Dropping it lets them go.
pub struct LockSet {
    table: Arc<LockTable>,
    owner: Owner,
    keys: SmallVec<[LockKey; 2]>,
    /// Whether the table counts it among its owners.
    is_counted: bool,
    /// Set during an acquisition. Found set, it means that a comparator panicked there.
    is_acquiring: bool,
}

impl LockSet {
    /// After `lifetime`, others may take its locks.
    pub fn new(table: &Arc<LockTable>, lifetime: Option<Duration>) -> Self {
        let lease = lifetime.map(|lifetime| Arc::new(Mutex::new(table.clock.monotonic().saturating_add(lifetime))));
        let owner = Owner { id: table.next_owner.fetch_add(1, Relaxed), rank: 0, lease };
        Self { table: table.clone(), owner, keys: SmallVec::new(), is_counted: false, is_acquiring: false }
    }

    /// How many keys it holds.
    pub fn count(&self) -> usize {
        self.keys.len()
    }

    /// Says whether it did not hold the key before.
    pub fn acquire(&mut self, key: LockKey, mode: Mode, wait: LockWait) -> Result<bool> {
        self.check_lease()?;
        if !std::mem::replace(&mut self.is_counted, true) {
            self.table.owners.fetch_add(1, SeqCst);
        }
        self.owner.rank = self.keys.len();
        let has_panicked = std::mem::replace(&mut self.is_acquiring, true);
        let acquired = self.table.acquire(&self.owner, &key, mode, wait);
        self.is_acquiring = has_panicked;
        if acquired? {
            self.keys.push(key);
            self.table.wait_for_plain_commit();
            return Ok(true);
        }
        Ok(false)
    }

    /// Releases all but the first `kept` keys.
    pub fn truncate(&mut self, kept: usize) {
        let Self { table, owner, keys, .. } = self;
        let release = |key| {
            let shard = table.shard(&key);
            shard.change(&mut shard.keys.lock(), key, |held| held.holders.retain(|holder| holder.id != owner.id));
        };
        // Finding a key calls the family's comparator, whose panic must leave nothing locked.
        let released = catch_unwind(AssertUnwindSafe(|| keys.drain(kept..).for_each(release)));
        if std::mem::take(&mut self.is_acquiring) || released.is_err() {
            self.table.sweep(self.owner.id, kept);
        }
    }

    fn check_lease(&self) -> Result<()> {
        if self.owner.time_left(&*self.table.clock).is_zero() {
            Err(Error::conflicted(Conflict::Expired, &[]))
        } else {
            Ok(())
        }
    }

    /// Makes the lease endless, so that no other owner can take the locks. Fails if the lease has already run out.
    pub fn secure(&self) -> Result<()> {
        let Some(mut lease) = self.owner.lease.as_ref().map(|lease| lease.lock()) else { return Ok(()) };
        if *lease <= self.table.clock.monotonic() {
            return Err(Error::conflicted(Conflict::Expired, &[]));
        }
        *lease = Duration::MAX;
        Ok(())
    }
}

impl Drop for LockSet {
    fn drop(&mut self) {
        self.truncate(0);
        if self.is_counted {
            self.table.owners.fetch_sub(1, SeqCst);
        }
    }
}
