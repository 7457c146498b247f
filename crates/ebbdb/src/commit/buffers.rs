//! The memtables that are taking writes. Commits and recovery both fill them through here.

use std::sync::Arc;
use std::time::Duration;

use ebbdb_base::{
    FamilyId, KeyHash, KeyOrder, Kind, MemoryAccount, RangeDelete, Result, SeqNo, Span, Stamp, Timestamp, Version,
};
use ebbdb_manifest::FamilyRecord;
use ebbdb_memtable::{Memtable, MemtableWriter};
use ebbdb_wal::batch::{Header, Op};
use foldhash::HashMap;

use crate::engine::{Engine, FamilyState};

/// An entry that expires is flushed within this share of its lifetime. So an idle log does not hold expired data, and
/// each run of an expiring family covers one window of time.
const LIFETIME_SHARE_UNFLUSHED: u32 = 8;
const UNFLUSHED_MIN: Duration = Duration::from_secs(1);
const PREFETCHED_WRITES_MAX: u64 = 1024;

#[derive(Default)]
pub(crate) struct Buffers {
    families: HashMap<FamilyId, FamilyBuffer>,
    /// The families that have a memtable.
    dirty: Vec<FamilyId>,
    bytes: usize,
    flush_due: Option<Timestamp>,
}

struct FamilyBuffer {
    family: Arc<FamilyState>,
    record: Arc<FamilyRecord>,
    order: KeyOrder,
    /// Made by the first write after a seal, so that a quiet family costs nothing.
    memtable: Option<MemtableWriter>,
    counted_bytes: usize,
    /// The keys in the last memtable, for sizing the next.
    expected_keys: usize,
}

/// What a batch added.
pub(crate) struct Applied {
    /// Its keys and values.
    pub(crate) bytes: usize,
    /// Set if the memtables must now be flushed sooner than before.
    pub(crate) flush_due: Option<Timestamp>,
}

impl Buffers {
    /// The memory that the memtables hold.
    #[inline]
    pub(crate) fn bytes(&self) -> usize {
        self.bytes
    }

    pub(crate) fn add_family(&mut self, family: &Arc<FamilyState>) -> Result<()> {
        let tree = &family.view()?.tree;
        let new = || FamilyBuffer {
            family: family.clone(),
            record: Arc::default(),
            order: tree.order.clone(),
            memtable: None,
            counted_bytes: 0,
            expected_keys: 0,
        };
        let options = FamilyRecord { runs: Vec::new(), ..FamilyRecord::clone(&tree.record) };
        self.families.entry(family.id).or_insert_with(new).record = Arc::new(options);
        Ok(())
    }

    /// Says whether it had unflushed writes.
    pub(crate) fn remove_family(&mut self, family: FamilyId) -> bool {
        self.families.remove(&family).is_some_and(|buffer| buffer.memtable.is_some())
    }

    /// Refuses writes to a dropped family. Returns how many operations and writes there are, and whether the commit
    /// needs the time. The cache misses of applying them start here, and so overlap with each other and with the log.
    #[inline]
    pub(crate) fn check<'a>(&self, ops: impl Iterator<Item = Op<'a>>, engine: &Engine) -> Result<(u64, u64, bool)> {
        let (mut count, mut writes, mut needs_time) = (0, 0, false);
        for op in ops {
            count += 1;
            let Some(family) = op.family() else { continue };
            writes += 1;
            let buffer = self.families.get(&family).ok_or_else(|| engine.family_is_gone())?;
            if let (Op::Write { key, .. }, Some(memtable), ..=PREFETCHED_WRITES_MAX) = (op, &buffer.memtable, writes) {
                memtable.table().prefetch(KeyHash::of(key));
            }
            needs_time |=
                buffer.record.ttl.ttl().is_some() || matches!(op, Op::Write { stamp: Stamp::Deadline(_), .. });
        }
        Ok((count, writes, needs_time))
    }

    /// Adds a batch to the memtables, passing over writes to families that are gone.
    #[inline]
    pub(crate) fn apply<'a>(
        &mut self,
        header: &Header,
        ops: impl Iterator<Item = Op<'a>>,
        memory: &MemoryAccount,
    ) -> Applied {
        let mut applied = Applied { bytes: 0, flush_due: None };
        for (seq, op) in (header.seq.0..).map(SeqNo).zip(ops.filter(|op| op.family().is_some())) {
            let Some(buffer) = op.family().and_then(|family| self.families.get_mut(&family)) else { continue };
            let memtable = buffer.memtable.get_or_insert_with(|| {
                let memtable = MemtableWriter::new(buffer.order.clone(), memory, buffer.expected_keys);
                buffer.family.update(|view| view.memtables.insert(0, memtable.table().clone()));
                self.dirty.push(buffer.family.id);
                memtable
            });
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
                        let due = lifetime
                            .map(|lifetime| header.time.plus((lifetime / LIFETIME_SHARE_UNFLUSHED).max(UNFLUSHED_MIN)));
                        if due.is_some_and(|due| self.flush_due.is_none_or(|known| due < known)) {
                            (self.flush_due, applied.flush_due) = (due, due);
                        }
                    }
                    memtable.insert(key, hash, &Version { seq, kind, stamp, value });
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
    pub(crate) fn seal(&mut self) -> Vec<(Arc<FamilyState>, Arc<Memtable>)> {
        (self.bytes, self.flush_due) = (0, None);
        let seal = |id: FamilyId| {
            let buffer = self.families.get_mut(&id)?;
            let memtable = buffer.memtable.take()?;
            (buffer.counted_bytes, buffer.expected_keys) = (0, memtable.key_count());
            Some((buffer.family.clone(), memtable.table().clone()))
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
