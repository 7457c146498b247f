//! Writes that are committed as one.

use std::fmt;
use std::time::Duration;

use ebbdb_base::{Error, Kind, Result, Stamp, Timestamp, check_sizes};
use ebbdb_wal::batch::{Op, OpBuffer};

use super::{Db, Family};
use crate::commit::{WriteOptions, WriteRequest};
use crate::key_range::KeyRange;
use crate::options::Durability;

/// Writes to any families that take effect together: readers and crashes see all of them or none.
///
/// They apply in order. A write that is refused makes [`commit`](Self::commit) fail, with nothing written. A batch
/// holds up to 3 GiB and 50 million writes.
///
/// ```
/// use ebbdb::Durability;
///
/// # let dir = tempfile::tempdir().unwrap();
/// # let db = ebbdb::Db::builder().open_or_create(dir.path())?;
/// let state = db.family("state", Default::default())?;
/// let offsets = db.family("offsets", Default::default())?;
///
/// let mut batch = db.batch();
/// batch.put(&state, "cart/17", "3 items").delete_range(&state, "tmp/".."tmp0");
/// batch.put(&offsets, "partition-0", "4711");
/// batch.commit(Durability::Synced)?;
/// # Ok::<(), ebbdb::Error>(())
/// ```
#[derive(Clone)]
#[must_use = "a batch does nothing until it is committed"]
pub struct Batch {
    db: Db,
    ops: OpBuffer,
    advance: Option<Timestamp>,
    refusal: Option<Error>,
}

impl Batch {
    pub(crate) fn new(db: Db) -> Self {
        Self { db, ops: OpBuffer::default(), advance: None, refusal: None }
    }

    /// As [`Family::put`].
    pub fn put(&mut self, family: &Family, key: impl AsRef<[u8]>, value: impl AsRef<[u8]>) -> &mut Self {
        self.put_stamped(family, key, value, Stamp::Timeless)
    }

    /// As [`Family::put_for`]. The lifetime runs from this call, or from the time that the batch advances to.
    pub fn put_for(
        &mut self,
        family: &Family,
        key: impl AsRef<[u8]>,
        value: impl AsRef<[u8]>,
        lifetime: Duration,
    ) -> &mut Self {
        let now = family.state.timeline.now().max(self.advance.unwrap_or_default());
        self.push(family, family.write_op(Kind::Put, Stamp::Deadline(now.plus(lifetime)), key.as_ref(), value.as_ref()))
    }

    /// As [`Family::put_stamped`].
    pub fn put_stamped(
        &mut self,
        family: &Family,
        key: impl AsRef<[u8]>,
        value: impl AsRef<[u8]>,
        stamp: Stamp,
    ) -> &mut Self {
        self.push(family, family.put_op(stamp, key.as_ref(), value.as_ref()))
    }

    /// As [`Family::delete`].
    pub fn delete(&mut self, family: &Family, key: impl AsRef<[u8]>) -> &mut Self {
        self.push(family, family.write_op(Kind::Delete, Stamp::Timeless, key.as_ref(), &[]))
    }

    /// As [`Family::delete_range`].
    pub fn delete_range(&mut self, family: &Family, range: impl KeyRange) -> &mut Self {
        self.push(family, family.delete_range_op(&range))
    }

    /// As [`Family::merge`].
    pub fn merge(&mut self, family: &Family, key: impl AsRef<[u8]>, operand: impl AsRef<[u8]>) -> &mut Self {
        self.push(family, family.write_op(Kind::Merge, Stamp::Timeless, key.as_ref(), operand.as_ref()))
    }

    /// Adds bytes for those who read [the changes](Db::changes_since). They change no family.
    pub fn log_data(&mut self, data: impl AsRef<[u8]>) -> &mut Self {
        self.push_op(check_sizes(&[], data.as_ref()).map(|()| Op::LogData(data.as_ref())))
    }

    /// As [`Db::advance_time`]. All the batch's writes count as written at the new time.
    pub fn advance_time(&mut self, to: Timestamp) -> &mut Self {
        if self.db.has_event_time() {
            self.advance = self.advance.max(Some(to));
        } else {
            self.refusal.get_or_insert_with(|| {
                Error::invalid("the database runs on the system's time, which cannot be advanced")
            });
        }
        self
    }

    /// How many writes it holds.
    pub fn len(&self) -> usize {
        self.ops.count()
    }

    /// Whether it holds no write.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// About how many bytes it holds.
    pub fn bytes(&self) -> usize {
        self.ops.size()
    }

    /// Empties it.
    pub fn clear(&mut self) {
        self.ops.clear();
        (self.advance, self.refusal) = (None, None);
    }

    /// Commits the writes. On success the batch is empty, and can be filled again; otherwise it is unchanged.
    pub fn commit(&mut self, durability: Durability) -> Result<()> {
        self.commit_with(durability, true)
    }

    /// As [`commit`](Self::commit), but where that would wait for a flush or a compaction, it fails with
    /// [`ErrorKind::Busy`](crate::ErrorKind::Busy), having written nothing. [`Error::stall`] gives the cause.
    pub fn try_commit(&mut self, durability: Durability) -> Result<()> {
        self.commit_with(durability, false)
    }

    fn commit_with(&mut self, durability: Durability, may_wait: bool) -> Result<()> {
        self.refusal.clone().map_or(Ok(()), Err)?;
        let options = WriteOptions { durability, may_wait, advance: self.advance };
        self.db.engine().writer.write(&WriteRequest::of_buffer(&self.ops, options))?;
        self.clear();
        Ok(())
    }

    #[inline]
    fn push(&mut self, family: &Family, op: Result<Op<'_>>) -> &mut Self {
        self.push_op(family.check_in(&self.db).and(op))
    }

    #[inline]
    fn push_op(&mut self, op: Result<Op<'_>>) -> &mut Self {
        if self.refusal.is_none() {
            let push = |op: Op<'_>| op.check_room(self.ops.count(), self.ops.size()).map(|()| self.ops.push(op));
            self.refusal = op.and_then(push).err();
        }
        self
    }
}

impl fmt::Debug for Batch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Batch").field("writes", &self.len()).field("bytes", &self.bytes()).finish_non_exhaustive()
    }
}
