//! Hands writes to the engine, with no copy.

use std::ops::Bound;
use std::sync::Arc;

use ebbdb::{Durability, FamilyId, Stamp};

use super::Core;
use crate::batch::{Record, Write};
use crate::error::Result;
use crate::handle::Handle;
use crate::statistics::Timed;
use crate::timestamps::stored_value;
use crate::{Error, WriteBatchWithTransaction, WriteOptions};

/// Turns the engine's ids into the numbers in batches, and back. The default family's number must be 0, so it trades with
/// the family whose id that is.
#[derive(Clone, Copy)]
pub(crate) struct Numbering {
    pub(super) default: FamilyId,
}

impl Numbering {
    #[inline]
    fn trade(self, id: u32) -> u32 {
        match id {
            0 => self.default.0,
            id if id == self.default.0 => 0,
            id => id,
        }
    }

    pub(super) fn number_of(self, family: FamilyId) -> u32 {
        self.trade(family.0)
    }

    #[inline]
    fn native(self, record: Record<'_>) -> ebbdb::Write<'_> {
        match record {
            Record::Write(number, write) => write.native(FamilyId(self.trade(number))),
            Record::LogData(data) => ebbdb::Write::LogData(data),
        }
    }

    /// Fails for a range delete that only ebbdb's own API can make.
    pub(crate) fn record(self, write: ebbdb::Write<'_>) -> Result<Record<'_>> {
        let (family, write) = match write {
            ebbdb::Write::LogData(data) => return Ok(Record::LogData(data)),
            ebbdb::Write::Put { family, key, value, .. } => (family, Write::Put(key, value)),
            ebbdb::Write::Merge { family, key, operand } => (family, Write::Merge(key, operand)),
            ebbdb::Write::Delete { family, key } => (family, Write::Delete(key)),
            ebbdb::Write::DeleteRange { family, start: Bound::Included(from), end: Bound::Excluded(to) } => {
                (family, Write::DeleteRange(from, to))
            }
            ebbdb::Write::DeleteRange { .. } => {
                return Err(Error::unsupported("a batch cannot hold this range delete"));
            }
            _ => return Err(Error::unsupported("a batch cannot hold this kind of write")),
        };
        Ok(Record::Write(self.number_of(family), write))
    }
}

impl<'a> Write<'a> {
    #[inline]
    fn native(self, family: FamilyId) -> ebbdb::Write<'a> {
        match self {
            Self::Put(key, value) => ebbdb::Write::Put { family, key, value, stamp: Stamp::Timeless },
            Self::Merge(key, operand) => ebbdb::Write::Merge { family, key, operand },
            Self::Delete(key) | Self::SingleDelete(key) => ebbdb::Write::Delete { family, key },
            Self::DeleteRange(from, to) => {
                ebbdb::Write::DeleteRange { family, start: Bound::Included(from), end: Bound::Excluded(to) }
            }
        }
    }
}

#[inline]
pub(crate) fn find(handles: &[Arc<Handle>], number: u32) -> Option<&Arc<Handle>> {
    // Until a family is dropped, each is at its number.
    let at_number = handles.get(number as usize).filter(|handle| handle.id == number);
    at_number.or_else(|| handles.binary_search_by_key(&number, |handle| handle.id).ok().map(|at| &handles[at]))
}

pub(crate) fn no_such_family() -> Error {
    Error::invalid("Invalid column family specified in write batch")
}

impl Core {
    pub(crate) fn numbering(&self) -> Numbering {
        Numbering { default: self.default.family.id() }
    }

    #[inline]
    pub(crate) fn write_one(&self, handle: &Handle, write: Write<'_>, options: &WriteOptions) -> Result<()> {
        self.check_writable()?;
        if matches!(write, Write::Merge(..)) && !handle.has_operator {
            return Err(Error::unsupported("Provide a merge_operator when opening DB"));
        }
        handle.check(write)?;
        if handle.history.is_some() {
            return Err(handle.wrong_use_of_timestamps());
        }
        if handle.is_dropped() {
            return if options.skips_missing_families { Ok(()) } else { Err(no_such_family()) };
        }
        match write {
            // Through its id, the engine would have to look the family's operator up.
            Write::Merge(key, operand) if options.is_default() => {
                Ok(self.timed(Timed::Write, || handle.family.merge(key, operand))?)
            }
            _ => self.commit(std::iter::once(write.native(handle.family.id())), options),
        }
    }

    pub(crate) fn write_batch<const T: bool>(
        &self,
        batch: &WriteBatchWithTransaction<T>,
        options: &WriteOptions,
    ) -> Result<()> {
        self.check_writable()?;
        let (handles, numbering) = (self.handles.load(), self.numbering());
        let mut is_as_given = true;
        batch.check(|number, write| {
            let handle = find(&handles, number);
            is_as_given &= handle.is_some_and(|handle| handle.history.is_none());
            match handle {
                Some(handle) => handle.check(write),
                None if options.skips_missing_families => Ok(()),
                None => Err(no_such_family()),
            }
        })?;
        if batch.is_empty() && batch.records().next().is_none() {
            // It must take no sequence number, and may be there only for its sync.
            return self.flush_log(options.durability()? == Durability::Synced);
        }
        if is_as_given {
            return self.commit(batch.records().map(move |record| numbering.native(record)), options);
        }
        if batch.has_default_writes && self.default.history.is_some() {
            return Err(self.default.wrong_use_of_timestamps());
        }
        let stored = as_stored(batch.records(), &handles)?;
        self.commit(stored.records().map(|record| numbering.native(record)), options)
    }

    #[inline]
    fn commit<'a>(&self, writes: impl Iterator<Item = ebbdb::Write<'a>> + Clone, options: &WriteOptions) -> Result<()> {
        let durability = options.durability()?;
        let commit = || match options.must_not_wait {
            false => self.db.write(writes, durability),
            true => self.db.try_write(writes, durability),
        };
        // The engine finds no other thing missing.
        let explain = |error: ebbdb::Error| match error.kind() {
            ebbdb::ErrorKind::NotFound => no_such_family(),
            _ => error.into(),
        };
        self.timed(Timed::Write, commit).map_err(explain)
    }
}

/// Leaves out the families that do not exist, and lays out the writes of those with timestamps.
#[cold]
fn as_stored<'a>(records: impl Iterator<Item = Record<'a>>, handles: &[Arc<Handle>]) -> Result<crate::WriteBatch> {
    let mut stored = crate::WriteBatch::new();
    for record in records {
        let Record::Write(number, write) = record else {
            stored.push(record);
            continue;
        };
        let Some(handle) = find(handles, number) else { continue };
        let Some(history) = &handle.history else {
            stored.push(record);
            continue;
        };
        let (key, value) = match write {
            Write::Put(key, value) => (key, Some(value)),
            Write::Delete(key) | Write::SingleDelete(key) => (key, None),
            Write::Merge(..) | Write::DeleteRange(..) => return Err(handle.wrong_use_of_timestamps()),
        };
        history.split(key).ok_or_else(|| handle.wrong_use_of_timestamps())?;
        stored.push(Record::Write(number, Write::Put(key, &stored_value(value))));
    }
    Ok(stored)
}
