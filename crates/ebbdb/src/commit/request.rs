//! What a writer gives the commit pipeline, and what it gets back.

use ebbdb_base::{Result, Stall, Timestamp};
use ebbdb_locks::LockKey;
use ebbdb_wal::batch::{Op, OpBuffer, Ops};

use crate::options::Durability;
use crate::sealed::{GenerationNo, LogTail};

#[derive(Clone, Copy)]
pub(crate) struct WriteOptions {
    pub(crate) durability: Durability,
    /// Whether the writer may be held back. If not, such a write fails with `Busy`.
    pub(crate) may_wait: bool,
    /// The event time that the commit first advances to.
    pub(crate) advance: Option<Timestamp>,
}

impl WriteOptions {
    pub(crate) fn new(durability: Durability) -> Self {
        Self { durability, may_wait: true, advance: None }
    }
}

/// Operations to commit as one.
pub(crate) struct WriteRequest<'r, I> {
    pub(crate) ops: I,
    /// Their encoding, if the writer has it already.
    pub(crate) encoded: Option<&'r [u8]>,
    pub(crate) options: WriteOptions,
    /// The commit is made only if this passes, with no other commit in between.
    pub(crate) check: Option<&'r dyn Fn() -> Result<()>>,
    /// Whether the writer is a transaction that has locked the keys. Other commits wait for such locks.
    pub(crate) holds_locks: bool,
}

impl<'a, I: Iterator<Item = Op<'a>> + Clone> WriteRequest<'_, I> {
    #[inline]
    pub(crate) fn new(ops: I, options: WriteOptions) -> Self {
        Self { ops, encoded: None, options, check: None, holds_locks: false }
    }

    /// Whether it can only make the database smaller.
    pub(crate) fn only_deletes(&self) -> bool {
        self.ops.clone().all(|op| op.is_delete())
    }
}

impl<'r> WriteRequest<'r, Ops<'r>> {
    pub(crate) fn of_buffer(buffer: &'r OpBuffer, options: WriteOptions) -> Self {
        Self { encoded: Some(buffer.bytes()), ..Self::new(buffer.ops(), options) }
    }
}

/// What a commit knows of the disk.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Disk {
    HasRoom,
    /// No flush fits, and the commit is there to make room. It gets a log without waiting for a flush.
    Full,
}

/// How an attempt to commit has ended. Unless it is `Committed`, nothing has changed.
pub(crate) enum Outcome {
    Committed(Receipt),
    /// A new log can start only once this generation is flushed.
    AwaitsFlush(Stall, GenerationNo),
    /// Transactions hold these keys of the commit. The writer must wait for them in this order.
    KeysLocked(Vec<LockKey>),
    /// The commit lock is taken for long, and the writer may not wait.
    Busy,
}

/// What the writer has left to do once it has let go of the commit lock.
pub(crate) struct Receipt {
    /// The size of its keys and values, by which it is paced.
    pub(crate) bytes: usize,
    /// The part of the log that must be synced before the commit is acknowledged.
    pub(crate) tail: Option<LogTail>,
    /// Whether the memtables have taken more memory, which the shared budget must make up for.
    pub(crate) has_grown: bool,
}
