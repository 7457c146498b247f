//! The handle of a family.

use std::fmt;
use std::ops::Deref;
use std::sync::Arc;
use std::time::Duration;

use ebbdb_base::{Kind, Progress, Result, SeqNo, Stamp};
use ebbdb_compaction::expired_bytes;
use ebbdb_wal::batch::Op;

use super::write::check_op;
use super::{Db, Loader, Reader};
use crate::commit::{WriteOptions, WriteRequest};
use crate::family::FamilyState;
use crate::key_range::{KeyRange, edges, span};
use crate::options::{Durability, FamilyOptions};

/// One ordered map in a database. It is read through the methods of [`Reader`].
///
/// Keys take 0 bytes to 8 MiB, and values up to 1 GiB. Each write is a commit, with the database's
/// [durability](crate::DbBuilder::durability). One that fails for its arguments has changed nothing; after any other
/// error its outcome is unknown.
#[derive(Clone)]
pub struct Family {
    reader: Reader,
    options: WriteOptions,
}

impl Deref for Family {
    type Target = Reader;

    #[inline]
    fn deref(&self) -> &Reader {
        &self.reader
    }
}

impl Family {
    pub(crate) fn new(db: Db, state: Arc<FamilyState>, durability: Durability) -> Self {
        Self { reader: Reader { db, state, snapshot: None, batch_view: None }, options: WriteOptions::new(durability) }
    }

    /// The database that it is in.
    pub fn db(&self) -> &Db {
        &self.db
    }

    /// A handle whose writes have another durability.
    #[must_use]
    pub fn with_durability(&self, durability: Durability) -> Self {
        Self { options: WriteOptions { durability, ..self.options }, ..self.clone() }
    }

    /// A handle whose writes never wait for a flush or a compaction. See [`Batch::try_commit`](crate::Batch::try_commit).
    #[must_use]
    pub fn without_waiting(&self) -> Self {
        Self { options: WriteOptions { may_wait: false, ..self.options }, ..self.clone() }
    }

    /// Sets the value of `key`.
    #[inline]
    pub fn put(&self, key: impl AsRef<[u8]>, value: impl AsRef<[u8]>) -> Result<()> {
        self.put_stamped(key, value, Stamp::Timeless)
    }

    /// Sets the value of `key` for `lifetime` from now, whatever the family's TTL. Then the key is as if deleted.
    pub fn put_for(&self, key: impl AsRef<[u8]>, value: impl AsRef<[u8]>, lifetime: Duration) -> Result<()> {
        self.commit(self.put_for_op(key.as_ref(), value.as_ref(), lifetime)?)
    }

    /// Sets the value of `key` with a given time, such as one from [`Cursor::stamp`](crate::Cursor::stamp).
    /// [`Stamp::Timeless`] does what [`put`](Self::put) does.
    #[inline]
    pub fn put_stamped(&self, key: impl AsRef<[u8]>, value: impl AsRef<[u8]>, stamp: Stamp) -> Result<()> {
        self.commit(self.put_op(stamp, key.as_ref(), value.as_ref())?)
    }

    /// Removes `key`, if it is there.
    pub fn delete(&self, key: impl AsRef<[u8]>) -> Result<()> {
        self.commit(self.write_op(Kind::Delete, Stamp::Timeless, key.as_ref(), &[])?)
    }

    /// Removes every key in `range`, in a time that does not depend on how many there are.
    pub fn delete_range(&self, range: impl KeyRange) -> Result<()> {
        self.commit(self.delete_range_op(&range)?)
    }

    /// Changes the value of `key` through the family's [merge operator](FamilyOptions::merge_operator), with no read.
    ///
    /// Under a TTL each operand expires by itself, like an element of a list. So a counter that should expire whole
    /// belongs in `get` and `put`.
    ///
    /// ```
    /// use ebbdb::{Counter, FamilyOptions};
    ///
    /// # let dir = tempfile::tempdir().unwrap();
    /// # let db = ebbdb::Db::builder().open_or_create(dir.path())?;
    /// let clicks = db.family("clicks", FamilyOptions::default().merge_operator(Counter))?;
    /// clicks.merge("home", 5i64.to_le_bytes())?;
    /// clicks.merge("home", 2i64.to_le_bytes())?;
    /// assert_eq!(clicks.get_with("home", Counter::decode)?, Some(Some(7)));
    /// # Ok::<(), ebbdb::Error>(())
    /// ```
    pub fn merge(&self, key: impl AsRef<[u8]>, operand: impl AsRef<[u8]>) -> Result<()> {
        self.commit(self.write_op(Kind::Merge, Stamp::Timeless, key.as_ref(), operand.as_ref())?)
    }

    /// Starts a bulk load of sorted entries.
    pub fn loader(&self) -> Result<Loader> {
        Loader::new(self.clone())
    }

    /// Changes the options that are set, while the family is in use. A change of a stored option first flushes.
    pub fn configure(&self, options: FamilyOptions) -> Result<()> {
        self.db.engine().admin.configure(&self.state, &options)
    }

    /// Flushes, and merges the family into one run that holds nothing dead but what snapshots see.
    ///
    /// A FIFO family with a limit keeps its runs apart, since their order is that in which they are dropped.
    /// Background compaction makes this unnecessary in normal use. It runs on the calling thread, and frees its inputs
    /// as it goes.
    pub fn compact(&self) -> Result<()> {
        self.compact_range(.., |_| {})
    }

    /// As [`compact`](Self::compact), for the tables that `range` touches, reporting after each step.
    pub fn compact_range(&self, range: impl KeyRange, mut report: impl FnMut(Progress)) -> Result<()> {
        let engine = self.db.engine();
        engine.pipeline.flush()?;
        engine.compactor.compact(&self.state, &span(&range), &mut report)
    }

    /// Removes what has expired from a disk that may be nearly full: whole tables first, then one table at a time.
    ///
    /// It takes the system's clock at its word, even if that has just stepped far forward.
    ///
    /// With `ttl`, the family's TTL is first changed to that, even if there is no room to flush. **A shorter TTL
    /// destroys data**; [`expired_bytes_under`](Self::expired_bytes_under) says how much. If the call fails for lack of
    /// room, the TTL is as it was. Once the TTL has changed, whatever finds no room is left to background work.
    pub fn reclaim(&self, ttl: Option<Duration>, mut report: impl FnMut(Progress)) -> Result<()> {
        self.db.engine().admin.reclaim(&self.state, ttl, &mut report)
    }

    /// A forecast: about how many bytes of today's tables will have expired `ahead` from now.
    ///
    /// ```
    /// use std::time::Duration;
    ///
    /// # let dir = tempfile::tempdir().unwrap();
    /// # let db = ebbdb::Db::builder().open_or_create(dir.path())?;
    /// let hour = Duration::from_secs(3600);
    /// let seen = db.family("seen", ebbdb::FamilyOptions::default().ttl(hour))?;
    /// seen.put("event-1", "")?;
    /// db.flush()?;
    /// assert_eq!(seen.expired_bytes_in(hour / 2)?, 0);
    /// assert_eq!(seen.expired_bytes_in(hour)?, seen.stats()?.disk_bytes);
    /// # Ok::<(), ebbdb::Error>(())
    /// ```
    pub fn expired_bytes_in(&self, ahead: Duration) -> Result<u64> {
        let tree = &self.state.view()?.tree;
        Ok(expired_bytes(tree, &tree.ttl().expiry(SeqNo::MAX, self.state.timeline.now().plus(ahead))) as u64)
    }

    /// About how many bytes of its tables would have expired if the TTL were changed to `ttl` now.
    pub fn expired_bytes_under(&self, ttl: Duration) -> Result<u64> {
        let tree = &self.state.view()?.tree;
        Ok(expired_bytes(tree, &tree.ttl().expiry_under(ttl, self.state.timeline.now())) as u64)
    }

    #[inline]
    fn commit(&self, op: Op<'_>) -> Result<()> {
        self.db.engine().writer.write(&WriteRequest::new(std::iter::once(op), self.options))
    }

    /// A put with a stamp that the user has given.
    #[inline]
    pub(crate) fn put_op<'a>(&self, stamp: Stamp, key: &'a [u8], value: &'a [u8]) -> Result<Op<'a>> {
        self.write_op(Kind::Put, self.state.timeline.stamp_of_user(stamp), key, value)
    }

    pub(crate) fn put_for_op<'a>(&self, key: &'a [u8], value: &'a [u8], lifetime: Duration) -> Result<Op<'a>> {
        self.write_op(Kind::Put, Stamp::Deadline(self.state.timeline.now().plus(lifetime)), key, value)
    }

    #[inline]
    pub(crate) fn write_op<'a>(&self, kind: Kind, stamp: Stamp, key: &'a [u8], value: &'a [u8]) -> Result<Op<'a>> {
        self.checked(Op::Write { family: self.state.id, kind, stamp, key, value })
    }

    pub(super) fn delete_range_op<'a>(&self, range: &'a impl KeyRange) -> Result<Op<'a>> {
        let (start, end) = edges(range.bounds());
        self.checked(Op::DeleteRange { family: self.state.id, start, end })
    }

    #[inline]
    fn checked<'a>(&self, op: Op<'a>) -> Result<Op<'a>> {
        check_op(&op, |_| Ok(&*self.state)).map(|()| op)
    }
}

impl fmt::Debug for Family {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Family").field(&self.name()).finish()
    }
}
