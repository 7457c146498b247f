//! What a workload can do. Any sequence of operations is valid, so that a failing one can be cut down.

use std::ops::Bound;

use bytes::Bytes;
use ebbdb::testing::Tuning;
use ebbdb::{Durability, Lock, Style, TableReads};

/// Names a family. One that does not exist is created by its first use, as the [`Setup`] says.
pub type FamilyNo = u8;
/// Names a snapshot or cursor that is held. Using an empty slot reads the present, or does nothing.
pub type Slot = u8;
/// A time or a duration.
pub type Millis = u64;
/// The lower and the upper bound of a range of keys.
pub type Bounds = (Bound<Bytes>, Bound<Bytes>);

/// One step of a workload.
#[derive(Clone, Debug)]
pub enum Op {
    /// One write through a family's handle, with the database's durability unless another is given.
    Write(FamilyNo, Write, Option<Durability>),
    /// A batch. Under event time it first advances that by so much, if given.
    Batch(Vec<(FamilyNo, Write)>, Option<Millis>, Durability),
    /// `Db::advance_time` by so much, under event time.
    AdvanceTime(Millis),
    /// So many rounds of reading the key at one end, deleting it and adding a new one.
    Queue(FamilyNo, End, u8),
    /// A bulk load of the entries, sorted, which is finished or else dropped.
    Load(FamilyNo, Vec<(Bytes, Value, Life)>, bool),
    /// Bulk loads with every kind of write, committed as one. The last write to a key stands for all.
    LoadAll(Vec<(FamilyNo, Vec<Write>)>),
    /// Steps of the transaction that is held, or else of a new one.
    Transact(Slot, Isolation, Vec<TransactionStep>),
    /// A read of the present, or of a snapshot.
    Read(FamilyNo, Option<Slot>, Read),
    /// Makes a cursor and holds it. One of the same family that is held there is refreshed, and keeps its scope.
    OpenCursor(Slot, FamilyNo, Option<Slot>, Scope),
    /// Moves a cursor that is held.
    MoveCursor(Slot, Vec<Move>),
    /// Lets go of a cursor.
    DropCursor(Slot),
    /// Takes a snapshot and holds it.
    Snapshot(Slot),
    /// Lets go of a snapshot.
    DropSnapshot(Slot),
    /// Reads everything, in the present and in each snapshot.
    ReadAll,
    /// Creates a family, or gives the options to the one that exists.
    CreateFamily(FamilyNo, FamilySpec),
    /// `Family::configure`.
    Configure(FamilyNo, Options),
    /// `Db::drop_family`.
    DropFamily(FamilyNo),
    /// `Db::sync`.
    Sync,
    /// `Db::flush`.
    Flush,
    /// `Family::compact_range`.
    Compact(FamilyNo, Bounds),
    /// `Family::reclaim`, with a new TTL or none.
    Reclaim(FamilyNo, Option<Millis>),
    /// So many pieces of background work.
    Step(u8),
    /// So many pieces of compaction, leaving flushes waiting.
    StepCompaction(u8),
    /// Background work until there is none.
    Settle,
    /// `Db::verify`.
    Verify,
    /// Lets time pass on the machine.
    Wait(Millis),
    /// Moves the wall clock alone.
    StepClock(i64),
    /// Closes the database and opens it again.
    Reopen(Opening),
    /// Opens the database read-only beside the writer, and holds it until the next time.
    OpenReadOnly,
    /// `Db::catch_up` of the read-only database that is held. If there is none, it opens one.
    CatchUp,
    /// Opens the database under a clock that is wrong by so much, lets it work, and puts the clock right: while the
    /// database is open, or else before the next open.
    WrongClock(i64, bool),
    /// So many small flushes with no compaction between them.
    Flood(FamilyNo, u8),
    /// Uploads a checkpoint, while compaction is offered turns.
    Upload,
    /// On a copy of the machine: harms an open table, at a place that the number decides, and reads on.
    Damage(Harm, u16),
    /// On a copy of the machine: crashes the process, repairs the database, cuts the power and reads the result.
    Repair,
}

impl Op {
    /// The keys that it puts or merges.
    pub(crate) fn keys_written(&self) -> Vec<Bytes> {
        let key_of = |write: &Write| match write {
            Write::Put(key, ..) | Write::Merge(key, _) => Some(key.clone()),
            Write::Delete(_) | Write::DeleteRange(_) => None,
        };
        match self {
            Self::Write(_, write, _) => key_of(write).into_iter().collect(),
            Self::Batch(writes, ..) => writes.iter().filter_map(|(_, write)| key_of(write)).collect(),
            Self::Load(_, entries, _) => entries.iter().map(|(key, ..)| key.clone()).collect(),
            _ => Vec::new(),
        }
    }
}

/// What becomes of a file.
#[derive(Clone, Copy, Debug)]
pub enum Harm {
    /// One bit is inverted.
    FlippedBit,
    /// One sector reads as zeros.
    ZeroedSector,
    /// It loses its end.
    Cut,
    /// It changes contents with another.
    Swapped,
}

/// The kind of a transaction.
#[derive(Clone, Copy, Debug)]
pub struct Isolation {
    /// Whether it is pessimistic.
    pub takes_locks: bool,
    /// Whether it reads the moment at which it began.
    pub has_snapshot: bool,
}

/// What a transaction does. One that is prepared passes over what it cannot do.
#[derive(Clone, Debug)]
pub enum TransactionStep {
    /// A write, unless it is a range delete.
    Write(FamilyNo, Write),
    /// `claim`.
    Claim(FamilyNo, Bytes, Lock),
    /// A read, with its own writes on top.
    Read(FamilyNo, Read),
    /// `set_savepoint`.
    SetSavepoint,
    /// `rollback_to_savepoint`.
    RollbackToSavepoint,
    /// `prepare`, if it is pessimistic.
    Prepare(Durability),
    /// `commit`.
    Commit(Durability),
    /// `rollback`.
    Rollback,
    /// Drops the handle.
    Drop,
}

/// A change to one family.
#[derive(Clone, Debug)]
pub enum Write {
    /// `put`, `put_for` or `put_stamped`.
    Put(Bytes, Value, Life),
    /// `merge`, or `put` in a family with no operator.
    Merge(Bytes, Value),
    /// `delete`.
    Delete(Bytes),
    /// `delete_range`.
    DeleteRange(Bounds),
}

/// Stands for a value of this length, which this number sets apart from others.
#[derive(Clone, Copy, Debug)]
pub struct Value(pub usize, pub u8);

/// How long a value lives. Times are relative to the database's.
#[derive(Clone, Copy, Debug)]
pub enum Life {
    /// As its family says.
    Usual,
    /// `put_for`.
    For(Millis),
    /// `Stamp::Written`.
    Written(i64),
    /// `Stamp::Deadline`.
    Deadline(i64),
}

/// A read that holds nothing afterwards.
#[derive(Clone, Debug)]
pub enum Read {
    /// `get` and `contains`.
    Get(Bytes),
    /// `multi_get`.
    MultiGet(Vec<Bytes>),
    /// Empties an iterator, taking from the back wherever the next of these bits, in a cycle, is set.
    Iterate(Scope, u8),
    /// Moves a new cursor.
    Walk(Scope, Vec<Move>),
}

/// The keys that a cursor or an iterator keeps to.
#[derive(Clone, Debug)]
pub enum Scope {
    /// Those in a range.
    Range(Bounds),
    /// Those with a prefix.
    Prefix(Bytes),
}

impl Scope {
    /// Every key.
    pub const ALL: Self = Self::Range((Bound::Unbounded, Bound::Unbounded));
}

/// A move of a cursor.
#[derive(Clone, Debug)]
pub enum Move {
    /// `seek_first`.
    First,
    /// `seek_last`.
    Last,
    /// `seek`.
    Seek(Bytes),
    /// `seek_for_previous`.
    SeekForPrevious(Bytes),
    /// `next`.
    Next,
    /// `previous`.
    Previous,
}

/// An end of a family.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum End {
    /// Where its first key is.
    Front,
    /// Where its last key is.
    Back,
}

/// All that a family is created with.
#[derive(Clone, Copy, Debug, Default)]
pub struct FamilySpec {
    /// Its comparator.
    pub order: Order,
    /// Its merge operator.
    pub operator: Option<Operator>,
    /// What can be changed later.
    pub options: Options,
}

/// An order of keys.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Order {
    /// The default.
    #[default]
    Bytewise,
    /// The reverse of that.
    Reversed,
    /// Bytewise but for the case of ASCII letters, so that unequal bytes can be equal keys.
    Caseless,
}

/// A merge operator.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operator {
    /// `ebbdb::Append`.
    Append,
    /// `ebbdb::Counter`. All the family's values are then eight bytes long.
    Counter,
    /// Puts each operand in brackets. It cannot combine operands, and tells an empty value from none.
    Brackets,
}

/// A family's options. One that is `None` is left as it is.
#[derive(Clone, Copy, Debug, Default)]
pub struct Options {
    /// The TTL.
    pub ttl: Option<Option<Millis>>,
    /// The jitter.
    pub jitter: Option<Millis>,
    /// The style. A family with a merge operator takes FIFO without its limits, since nothing can be said of a value
    /// that has lost some of its operands.
    pub style: Option<Option<Style>>,
    /// The compaction period.
    pub period: Option<Option<Millis>>,
    /// Whether to give a compaction filter, which keeps everything.
    pub has_filter: bool,
}

/// What may differ each time that the database is opened.
#[derive(Clone, Copy, Debug)]
pub struct Opening {
    /// The sizes. Threads are never used.
    pub tuning: Tuning,
    /// How tables are read.
    pub table_reads: TableReads,
    /// The durability of writes that name none.
    pub durability: Durability,
}

/// How a workload starts.
#[derive(Clone, Debug)]
pub struct Setup {
    /// Whether the database runs on event time.
    pub has_event_time: bool,
    /// Whether time passes during background work.
    pub has_slow_disk: bool,
    /// How it is first opened.
    pub opening: Opening,
    /// What each family is created with by its first use. Any further one has the defaults.
    pub families: Vec<FamilySpec>,
}
