//! What a version means to a reader. Gets, cursors, flushes and compactions all ask here.

use ebbdb_base::{Error, Expiry, InternalEntry, Kind, Result, SeqNo, Stamp, Timestamp, TtlHistory};
use smallvec::SmallVec;

use crate::MergeOperator;

/// One reader's view of a family.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ReadPoint {
    /// The last write that it sees.
    pub seq: SeqNo,
    /// What has expired for it.
    pub expiry: Expiry,
}

/// What a version means, given that no newer one has settled the key.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Visibility {
    /// Nothing: it is too new, or an expired operand. Look at the next older one.
    Skip,
    /// It is an operand. Keep it, and look at the next older one.
    Operand,
    /// It is the value under the operands kept so far.
    Value,
    /// There is no value under the operands kept so far.
    Absent,
}

impl ReadPoint {
    /// The view at `seq` and `now`.
    #[inline]
    pub fn new(ttl: &TtlHistory, seq: SeqNo, now: Timestamp) -> Self {
        Self { seq, expiry: ttl.expiry(seq, now) }
    }

    /// Judges a version of a key over which the newest visible range tombstone is `deleted_below`.
    #[inline(always)]
    pub fn judge(&self, version: &InternalEntry<'_>, deleted_below: SeqNo) -> Visibility {
        if version.seq > self.seq {
            return Visibility::Skip;
        }
        if version.seq < deleted_below {
            return Visibility::Absent;
        }
        match (version.kind, self.expiry.has_expired(version.stamp, version.seq)) {
            (Kind::Put, false) => Visibility::Value,
            (Kind::Merge, false) => Visibility::Operand,
            (Kind::Merge, true) => Visibility::Skip,
            (Kind::Put | Kind::Delete, _) => Visibility::Absent,
        }
    }
}

/// Everyone who may yet read what a rewrite keeps.
#[derive(Clone, Debug, Default)]
pub struct Readers {
    /// The sequence number and time of each open snapshot, oldest first.
    pub snapshots: Vec<(SeqNo, Timestamp)>,
    /// The earliest time that the database can have, even after a crash.
    pub durable_time: Timestamp,
}

impl Readers {
    /// A read point for each snapshot, oldest first, followed by one for all future readers.
    pub fn read_points(&self, ttl: &TtlHistory) -> Vec<ReadPoint> {
        let readers = self.snapshots.iter().copied().chain([(SeqNo::MAX, self.durable_time)]);
        let mut read_points: Vec<_> =
            readers.map(|(seq, time)| ReadPoint::new(ttl, seq, time.min(self.durable_time))).collect();
        read_points.dedup_by_key(|read_point| read_point.seq);
        read_points
    }

    /// The first of [`read_points`](Self::read_points).
    pub fn oldest(&self, ttl: &TtlHistory) -> ReadPoint {
        let (seq, time) = self.snapshots.first().copied().unwrap_or((SeqNo::MAX, self.durable_time));
        ReadPoint::new(ttl, seq, time.min(self.durable_time))
    }
}

/// Copies of a key's merge operands, newest first.
#[derive(Debug, Default)]
pub struct Operands {
    bytes: Vec<u8>,
    items: Vec<Item>,
}

#[derive(Debug)]
struct Item {
    start: usize,
    end: usize,
    seq: SeqNo,
    stamp: Stamp,
}

impl Operands {
    /// How many there are.
    #[inline]
    pub fn len(&self) -> usize {
        self.items.len()
    }

    /// Whether there are none.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.items.is_empty()
    }

    /// The memory that it holds.
    pub fn capacity(&self) -> usize {
        self.bytes.capacity() + self.items.capacity() * size_of::<Item>()
    }

    /// Forgets them.
    #[inline]
    pub fn clear(&mut self) {
        self.bytes.clear();
        self.items.clear();
    }

    /// Adds one that is older than the others.
    pub fn push(&mut self, operand: &InternalEntry<'_>) {
        let start = self.bytes.len();
        self.bytes.extend_from_slice(operand.value);
        self.items.push(Item { start, end: self.bytes.len(), seq: operand.seq, stamp: operand.stamp });
    }

    /// The one at `position`, counting from the newest.
    pub fn get(&self, position: usize) -> InternalEntry<'_> {
        let Item { start, end, seq, stamp } = self.items[position];
        InternalEntry { seq, kind: Kind::Merge, stamp, value: &self.bytes[start..end] }
    }

    /// The bytes of those at `positions`, oldest first, as operators take them.
    pub fn oldest_first(&self, positions: std::ops::Range<usize>) -> SmallVec<[&[u8]; 8]> {
        positions.rev().map(|position| self.get(position).value).collect()
    }

    /// Sets `out` to what a reader gets from `operands`, oldest first, over `base`.
    pub fn apply(
        operator: &dyn MergeOperator,
        key: &[u8],
        base: Option<&[u8]>,
        operands: &[&[u8]],
        out: &mut Vec<u8>,
    ) -> Result<()> {
        out.clear();
        operator.merge(key, base, operands, out).map_err(|why| {
            let key = key[..key.len().min(64)].escape_ascii();
            Error::invalid(format!("the merge operator {:?} failed on the key \"{key}\": {why}", operator.name()))
        })
    }
}
