//! Writes that can be read before they are committed.

use std::ops::Range;
use std::sync::Arc;

use ebbdb_base::{FamilyId, InternalEntry, KeyHash, KeyOrder, MemoryAccount, Result, SeqNo};
use ebbdb_locks::LockSet;
use ebbdb_memtable::MemtableWriter;
use ebbdb_wal::batch::{Mark, Op, OpBuffer};
use parking_lot::Mutex;

use crate::family::FamilyState;
use crate::read::BatchView;

/// A transaction's writes. It has no range deletes.
#[derive(Default)]
pub(crate) struct IndexedBatch {
    ops: OpBuffer,
    /// A bit for the hash of each key, so that a small batch whose keys are not read again needs no index.
    hashes: [u64; 4],
    indexes: Mutex<Vec<Index>>,
}

/// A prepared transaction that no handle has.
pub(crate) struct Undecided {
    pub(crate) batch: IndexedBatch,
    pub(crate) locks: LockSet,
}

/// One family's writes, by key. It is brought up to date by reads.
struct Index {
    family: FamilyId,
    table: MemtableWriter,
    covered: Mark,
    last_seq: SeqNo,
    /// For each write here that stands: how many writes of the batch are before it, and its number.
    places: Vec<(usize, SeqNo)>,
    undone: Option<Arc<Vec<Range<SeqNo>>>>,
}

fn bit_of(hash: KeyHash) -> (usize, u64) {
    ((hash.0 >> 6 & 3) as usize, 1 << (hash.0 & 63))
}

impl IndexedBatch {
    pub(crate) fn ops(&self) -> &OpBuffer {
        &self.ops
    }

    pub(crate) fn push(&mut self, op: Op<'_>) -> Result<()> {
        op.check_room(self.ops.count(), self.ops.size())?;
        if let Op::Write { key, .. } = op {
            let (word, bit) = bit_of(KeyHash::of(key));
            self.hashes[word] |= bit;
        }
        self.ops.push(op);
        Ok(())
    }

    /// Readers that were made from it see what they saw.
    pub(crate) fn clear(&mut self) {
        self.ops.clear();
        self.hashes = [0; 4];
        self.indexes.get_mut().clear();
    }

    pub(crate) fn truncate(&mut self, mark: Mark) {
        self.ops.truncate(mark);
        self.indexes.get_mut().iter_mut().for_each(|index| index.truncate(mark));
    }

    /// As [`batch_view`](Self::batch_view), for a read of one key.
    #[inline]
    pub(crate) fn layer_for_key(&self, family: &FamilyState, hash: KeyHash) -> Option<BatchView> {
        let (word, bit) = bit_of(hash);
        if self.hashes[word] & bit == 0 && family.order.is_hashable() { None } else { self.batch_view(family) }
    }

    /// Its writes to `family` so far, if there are any.
    pub(crate) fn batch_view(&self, family: &FamilyState) -> Option<BatchView> {
        if self.ops.count() == 0 {
            return None;
        }
        let mut indexes = self.indexes.lock();
        let at = indexes.iter().position(|index| index.family == family.id).unwrap_or_else(|| {
            indexes.push(Index::new(family.id, &family.order));
            indexes.len() - 1
        });
        indexes[at].catch_up(&self.ops, family)
    }
}

impl Index {
    fn new(family: FamilyId, order: &KeyOrder) -> Self {
        let table = MemtableWriter::new(order.clone(), &MemoryAccount::default(), 0);
        Self { family, table, covered: Mark::default(), last_seq: SeqNo(0), places: Vec::new(), undone: None }
    }

    fn catch_up(&mut self, ops: &OpBuffer, state: &FamilyState) -> Option<BatchView> {
        let indexed = self.places.last().map(|&(place, _)| place);
        for (place, op) in (self.covered.count()..).zip(ops.ops_from(self.covered)) {
            // After a comparator's panic, this resumes where it was.
            if let Op::Write { family, kind, stamp, key, value } = op
                && family == self.family
                && Some(place) > indexed
            {
                if stamp.time().is_some() {
                    state.mark_timed();
                }
                self.last_seq = self.last_seq.plus(1);
                self.table.insert(key, KeyHash::of(key), &InternalEntry { seq: self.last_seq, kind, stamp, value });
                self.places.push((place, self.last_seq));
            }
        }
        self.covered = ops.mark();
        let batch_view =
            || BatchView { table: self.table.table().clone(), through: self.last_seq, undone: self.undone.clone() };
        (!self.places.is_empty()).then(batch_view)
    }

    fn truncate(&mut self, mark: Mark) {
        self.covered = self.covered.min(mark);
        let kept = self.places.partition_point(|&(place, _)| place < mark.count());
        let Some((_, first)) = self.places.drain(kept..).next() else { return };
        let undone = Arc::make_mut(self.undone.get_or_insert_default());
        undone.truncate(undone.partition_point(|range| range.start < first));
        undone.push(first..self.last_seq.plus(1));
    }
}
