//! Writes as plain data.

use std::ops::Bound;
use std::sync::Arc;

use ebbdb_base::{Error, FamilyId, Kind, Result, Stamp, check_sizes};
use ebbdb_wal::batch::Op;

use super::Db;
use crate::commit::{WriteOptions, WriteRequest};
use crate::family::FamilyState;
use crate::key_range::{bounds, edges};
use crate::options::Durability;
use crate::time::Timeline;

/// One write, with borrowed bytes: for [`Db::write`], and from [`Changes`](crate::Changes).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "the fields are the arguments of the methods that are named")]
#[non_exhaustive]
pub enum Write<'a> {
    /// As [`Family::put_stamped`](crate::Family::put_stamped).
    Put { family: FamilyId, key: &'a [u8], value: &'a [u8], stamp: Stamp },
    /// As [`Family::delete`](crate::Family::delete).
    Delete { family: FamilyId, key: &'a [u8] },
    /// As [`Family::merge`](crate::Family::merge).
    Merge { family: FamilyId, key: &'a [u8], operand: &'a [u8] },
    /// As [`Family::delete_range`](crate::Family::delete_range).
    DeleteRange { family: FamilyId, start: Bound<&'a [u8]>, end: Bound<&'a [u8]> },
    /// As [`Batch::log_data`](crate::Batch::log_data).
    LogData(&'a [u8]),
}

impl<'a> Write<'a> {
    #[inline]
    fn op(self, timeline: &Timeline) -> Op<'a> {
        let point = |family, kind, stamp, key, value| Op::Write { family, kind, stamp, key, value };
        match self {
            Self::Put { family, key, value, stamp } => {
                point(family, Kind::Put, timeline.stamp_of_user(stamp), key, value)
            }
            Self::Delete { family, key } => point(family, Kind::Delete, Stamp::Timeless, key, &[]),
            Self::Merge { family, key, operand } => point(family, Kind::Merge, Stamp::Timeless, key, operand),
            Self::DeleteRange { family, start, end } => {
                let (start, end) = edges((start, end));
                Op::DeleteRange { family, start, end }
            }
            Self::LogData(data) => Op::LogData(data),
        }
    }

    pub(crate) fn of(op: Op<'a>, timeline: &Timeline) -> Self {
        match op {
            Op::Write { family, kind: Kind::Put, stamp, key, value } => {
                Self::Put { family, key, value, stamp: timeline.stamp_for_user(stamp) }
            }
            Op::Write { family, kind: Kind::Delete, key, .. } => Self::Delete { family, key },
            Op::Write { family, kind: Kind::Merge, key, value, .. } => Self::Merge { family, key, operand: value },
            Op::DeleteRange { family, start, end } => {
                let (start, end) = bounds(start, end);
                Self::DeleteRange { family, start, end }
            }
            Op::LogData(data) => Self::LogData(data),
        }
    }
}

/// Refuses what is over a limit, and an operand that its family cannot take.
#[inline]
pub(super) fn check_op<'a>(op: &Op<'_>, family: impl FnOnce(FamilyId) -> Result<&'a FamilyState>) -> Result<()> {
    match *op {
        Op::Write { family: id, kind, key, value, .. } => {
            check_sizes(key, value)?;
            if kind == Kind::Merge {
                family(id)?.view()?.require_operator()?.check_operand(value).map_err(Error::invalid)?;
            }
            Ok(())
        }
        Op::DeleteRange { start, end, .. } => {
            [start, end].into_iter().filter_map(|edge| edge.key()).try_for_each(|key| check_sizes(key, &[]))
        }
        Op::LogData(data) => check_sizes(&[], data),
    }
}

impl Db {
    /// Commits `writes` as one, as a [`Batch`](crate::Batch) would, with no copy made first.
    ///
    /// The iterator is run several times, and must give the same each time.
    ///
    /// ```
    /// use ebbdb::{Durability, Write};
    ///
    /// # let dir = tempfile::tempdir().unwrap();
    /// # let db = ebbdb::Db::builder().open_or_create(dir.path())?;
    /// let users = db.family("users", Default::default())?;
    /// let gone = ["u/17", "u/18"].map(|key| Write::Delete { family: users.id(), key: key.as_bytes() });
    /// db.write(gone, Durability::Synced)?;
    /// # Ok::<(), ebbdb::Error>(())
    /// ```
    pub fn write<'a>(
        &self,
        writes: impl IntoIterator<Item = Write<'a>, IntoIter: Clone>,
        durability: Durability,
    ) -> Result<()> {
        self.write_on(WriteOptions::new(durability), writes.into_iter())
    }

    /// As [`write`](Self::write), but fails where that would wait, as [`Batch::try_commit`](crate::Batch::try_commit) does.
    pub fn try_write<'a>(
        &self,
        writes: impl IntoIterator<Item = Write<'a>, IntoIter: Clone>,
        durability: Durability,
    ) -> Result<()> {
        self.write_on(WriteOptions { may_wait: false, ..WriteOptions::new(durability) }, writes.into_iter())
    }

    fn write_on<'a>(&self, options: WriteOptions, writes: impl Iterator<Item = Write<'a>> + Clone) -> Result<()> {
        let engine = self.engine();
        let ops = writes.map(|write| write.op(&engine.context.timeline));
        // Consecutive merges are mostly into one family, which is then looked up once.
        let (mut last_family, mut bytes) = (None::<Arc<FamilyState>>, 0);
        for (count, op) in ops.clone().enumerate() {
            let last_family = &mut last_family;
            check_op(&op, move |id| {
                if last_family.as_ref().is_none_or(|family| family.id != id) {
                    *last_family = engine.versions.families.get(id);
                }
                Option::as_deref(last_family).ok_or_else(|| engine.context.status.family_is_gone())
            })?;
            op.check_room(count, bytes)?;
            bytes += op.size();
        }
        engine.writer.write(&WriteRequest::new(ops, options))
    }
}
