//! The memtables that are taking writes. Commits and recovery both fill them through here.

use std::sync::Arc;
use std::time::Duration;

use ebbdb_base::{
    FamilyId, InternalEntry, KeyHash, KeyOrder, Kind, MemoryAccount, RangeDelete, Result, SeqNo, Span, Stamp, Timestamp,
};
use ebbdb_locks::LockKey;
use ebbdb_manifest::FamilyRecord;
use ebbdb_memtable::MemtableWriter;
use ebbdb_wal::batch::{Header, Op};
use foldhash::HashMap;

use crate::family::FamilyState;
use crate::sealed::SealedMemtable;

const PREFETCHED_WRITES_MAX: u64 = 1024;

#[derive(Default)]
pub(crate) struct OpenMemtables {
    families: HashMap<FamilyId, OpenFamily>,
    /// The families that have a memtable.
    dirty: Vec<FamilyId>,
    bytes: usize,
    /// The shortest lifetime of any entry in them.
    shortest_lifetime: Option<Duration>,
}

struct OpenFamily {
    family: Arc<FamilyState>,
    record: Arc<FamilyRecord>,
    order: KeyOrder,
    /// Made by the first write after a seal, so that a quiet family costs nothing.
    memtable: Option<MemtableWriter>,
    counted_bytes: usize,
    has_unlogged_deletes: bool,
    /// The keys in the last memtable, for sizing the next.
    expected_keys: usize,
}

/// What a batch added.
pub(crate) struct Applied {
    /// The size of the batch's keys and values.
    pub(crate) bytes: usize,
    /// Set if one of its entries has a shorter lifetime than all that were there.
    pub(crate) shortest_lifetime: Option<Duration>,
}

/// What a batch holds.
pub(super) struct Checked {
    pub(super) ops: u64,
    /// The operations that take a sequence number.
    pub(super) writes: u64,
    /// Whether any of them depends on the time of the commit.
    pub(super) needs_time: bool,
}

impl OpenMemtables {
    /// The memory that the memtables hold.
    #[inline]
    pub(crate) fn bytes(&self) -> usize {
        self.bytes
    }

    pub(crate) fn add_family(&mut self, family: &Arc<FamilyState>) -> Result<()> {
        let tree = &family.view()?.tree;
        let new = || OpenFamily {
            family: family.clone(),
            record: Arc::default(),
            order: tree.order.clone(),
            memtable: None,
            counted_bytes: 0,
            has_unlogged_deletes: false,
            expected_keys: 0,
        };
        let options = FamilyRecord { runs: Vec::new(), ..FamilyRecord::clone(&tree.record) };
        let open = self.families.entry(family.id).or_insert_with(new);
        (open.family, open.record) = (family.clone(), Arc::new(options));
        Ok(())
    }

    /// Says whether the family had an open memtable.
    pub(crate) fn remove_family(&mut self, family: FamilyId) -> bool {
        self.families.remove(&family).is_some_and(|buffer| buffer.memtable.is_some())
    }

    /// The keys that `ops` write, with their families.
    pub(super) fn keys_of<'a>(&self, ops: impl Iterator<Item = Op<'a>>) -> impl Iterator<Item = LockKey> {
        ops.filter_map(|op| match op {
            Op::Write { family, key, .. } => Some(self.families.get(&family)?.family.lock_key(key)),
            _ => None,
        })
    }

    /// `None` if a write is to a family that was dropped. The cache misses of applying the writes start here, and so
    /// overlap with each other and with the log.
    #[inline]
    pub(super) fn check<'a>(&self, ops: impl Iterator<Item = Op<'a>>) -> Option<Checked> {
        let (mut count, mut writes, mut needs_time) = (0, 0, false);
        for op in ops {
            count += 1;
            let Some(family) = op.family() else { continue };
            writes += 1;
            let buffer = self.families.get(&family)?;
            if let (Op::Write { key, .. }, Some(memtable), ..=PREFETCHED_WRITES_MAX) = (op, &buffer.memtable, writes) {
                memtable.table().prefetch(KeyHash::of(key));
            }
            needs_time |=
                buffer.record.ttl.ttl().is_some() || matches!(op, Op::Write { stamp: Stamp::Deadline(_), .. });
        }
        Some(Checked { ops: count, writes, needs_time })
    }

    /// Adds a batch to the memtables, passing over writes to families that are gone.
    #[inline]
    pub(crate) fn apply<'a>(
        &mut self,
        header: &Header,
        ops: impl Iterator<Item = Op<'a>>,
        is_logged: bool,
        memory: &MemoryAccount,
    ) -> Applied {
        let mut applied = Applied { bytes: 0, shortest_lifetime: None };
        for (seq, op) in (header.seq.0..).map(SeqNo).zip(ops.filter(|op| op.family().is_some())) {
            let Some(buffer) = op.family().and_then(|family| self.families.get_mut(&family)) else { continue };
            let memtable = buffer.memtable.get_or_insert_with(|| {
                let memtable = MemtableWriter::new(buffer.order.clone(), memory, buffer.expected_keys);
                buffer.family.update(|view| view.memtables.insert(0, memtable.table().clone()));
                self.dirty.push(buffer.family.id);
                memtable
            });
            buffer.has_unlogged_deletes |= !is_logged && op.is_delete();
            match op {
                Op::Write { kind, mut stamp, key, value, .. } => {
                    let hash = KeyHash::of(key);
                    let ttl = buffer.record.ttl.ttl_at(seq);
                    if ttl.is_some() && stamp == Stamp::Timeless && kind != Kind::Delete {
                        stamp = Stamp::Written(jittered(header.time, buffer.record.settings.jitter, hash));
                    }
                    if stamp != Stamp::Timeless {
                        buffer.family.mark_timed();
                        let lifetime = if let Stamp::Deadline(at) = stamp { Some(at.since(header.time)) } else { ttl };
                        if lifetime.is_some_and(|lifetime| self.shortest_lifetime.is_none_or(|known| lifetime < known))
                        {
                            (self.shortest_lifetime, applied.shortest_lifetime) = (lifetime, lifetime);
                        }
                    }
                    memtable.insert(key, hash, &InternalEntry { seq, kind, stamp, value });
                    applied.bytes += key.len() + value.len();
                    buffer.family.counts.add_write(key.len() + value.len());
                }
                Op::DeleteRange { start, end, .. } => {
                    memtable.delete_range(RangeDelete { span: Span { start: start.owned(), end: end.owned() }, seq });
                }
                Op::LogData(_) => {}
            }
            let bytes = memtable.table().bytes();
            self.bytes += bytes - std::mem::replace(&mut buffer.counted_bytes, bytes);
        }
        applied
    }

    /// Gives up every memtable. They stay in their families' views until they are flushed.
    pub(crate) fn seal(&mut self) -> Vec<SealedMemtable> {
        (self.bytes, self.shortest_lifetime) = (0, None);
        let seal = |id: FamilyId| {
            let buffer = self.families.get_mut(&id)?;
            let memtable = buffer.memtable.take()?;
            (buffer.counted_bytes, buffer.expected_keys) = (0, memtable.key_count());
            let has_unlogged_deletes = std::mem::take(&mut buffer.has_unlogged_deletes);
            Some(SealedMemtable {
                family: buffer.family.clone(),
                memtable: memtable.table().clone(),
                has_unlogged_deletes,
            })
        };
        self.dirty.drain(..).filter_map(seal).collect()
    }
}

/// When an entry counts as written. The delay comes from its key, so a replay gives the same.
#[inline]
pub(crate) fn jittered(time: Timestamp, jitter: Option<Duration>, hash: KeyHash) -> Timestamp {
    let Some(jitter) = jitter else { return time };
    let spread = Timestamp::ZERO.plus(jitter).as_millis() + 1;
    Timestamp::from_millis(time.as_millis() + hash.0.rotate_left(24) % spread)
}
