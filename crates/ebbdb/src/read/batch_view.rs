//! Uncommitted writes, as a reader sees them: over all that is in the family.

use std::ops::Range;
use std::sync::Arc;

use ebbdb_base::{Cursor, Direction, Edge, EdgeRef, InternalEntry, KeyHash, SeqNo};
use ebbdb_memtable::{Memtable, MemtableCursor};

/// An uncommitted batch's writes to one family, as of some moment. The batch numbers them itself.
#[derive(Clone)]
pub(crate) struct BatchView {
    pub(crate) table: Arc<Memtable>,
    /// Later writes are not seen.
    pub(crate) through: SeqNo,
    /// The writes that were rolled back, in order.
    pub(crate) undone: Option<Arc<Vec<Range<SeqNo>>>>,
}

impl BatchView {
    /// Gives a version the number of the last write that `reader` sees, or one that no reader does.
    pub(super) fn adjust<'a>(&self, version: InternalEntry<'a>, reader: SeqNo) -> InternalEntry<'a> {
        InternalEntry { seq: if self.shows(version.seq) { reader } else { SeqNo::MAX }, ..version }
    }

    fn shows(&self, seq: SeqNo) -> bool {
        self.skip_target(seq).is_none()
    }

    /// If the write `seq` is hidden: the number to skip to, above which the writes up to that one are all hidden.
    pub(super) fn skip_target(&self, seq: SeqNo) -> Option<SeqNo> {
        if seq > self.through {
            return Some(self.through);
        }
        let undone = self.undone.as_deref().map_or(&[][..], Vec::as_slice);
        let range = undone.get(undone.partition_point(|range| range.end <= seq))?;
        (range.start <= seq).then(|| SeqNo(range.start.0.saturating_sub(1)))
    }

    /// The writes to `key`, newest first.
    pub(super) fn versions(&self, key: &[u8], hash: KeyHash) -> impl Iterator<Item = InternalEntry<'_>> + use<'_> {
        let mut versions = self.table.versions(key, hash);
        std::iter::from_fn(move || {
            loop {
                let version = versions.next()?;
                let Some(target) = self.skip_target(version.seq) else { return Some(version) };
                versions.skip_newer(target);
            }
        })
    }

    /// The edge just short of its first key between `from` and `to`, if it has one there.
    pub(super) fn first_between(&self, from: EdgeRef<'_>, to: EdgeRef<'_>, direction: Direction) -> Option<Edge> {
        let mut cursor = MemtableCursor::new(self.table.clone());
        let has_key = cursor.seek(from, direction).is_ok_and(|has_key| has_key);
        let is_between = has_key && !direction.has_passed(cursor.key(), to, self.table.order());
        is_between.then(|| direction.reversed().past(cursor.key()).owned())
    }
}
