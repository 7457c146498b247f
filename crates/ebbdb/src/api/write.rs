//! Writes as plain data.

use std::ops::Bound;

use ebbdb_base::{FamilyId, Kind, Result, Stamp};
use ebbdb_wal::batch::Op;

use super::checks::{FamilyFinder, check_op, check_room};
use super::key_range::{bounds, edges};
use crate::commit::{Patience, Terms};
use crate::{Db, Durability};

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
    pub(crate) fn op(self) -> Op<'a> {
        let point = |family, kind, stamp, key, value| Op::Write { family, kind, stamp, key, value };
        match self {
            Self::Put { family, key, value, stamp } => point(family, Kind::Put, stamp, key, value),
            Self::Delete { family, key } => point(family, Kind::Delete, Stamp::Timeless, key, &[]),
            Self::Merge { family, key, operand } => point(family, Kind::Merge, Stamp::Timeless, key, operand),
            Self::DeleteRange { family, start, end } => {
                let (start, end) = edges((start, end));
                Op::DeleteRange { family, start, end }
            }
            Self::LogData(data) => Op::LogData(data),
        }
    }

    pub(crate) fn of(op: Op<'a>) -> Self {
        match op {
            Op::Write { family, kind: Kind::Put, stamp, key, value } => Self::Put { family, key, value, stamp },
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
        self.write_on(Terms::new(durability), writes.into_iter())
    }

    /// As [`write`](Self::write), but fails where that would wait, as [`Batch::try_commit`](crate::Batch::try_commit) does.
    pub fn try_write<'a>(
        &self,
        writes: impl IntoIterator<Item = Write<'a>, IntoIter: Clone>,
        durability: Durability,
    ) -> Result<()> {
        self.write_on(Terms { patience: Patience::Fails, ..Terms::new(durability) }, writes.into_iter())
    }

    fn write_on<'a>(&self, terms: Terms, writes: impl Iterator<Item = Write<'a>> + Clone) -> Result<()> {
        let (engine, ops) = (self.engine(), writes.map(Write::op));
        let mut families = FamilyFinder::new(engine);
        let mut bytes = 0;
        for (count, op) in ops.clone().enumerate() {
            check_op(&op, |id| families.find(id))?;
            check_room(count, bytes, &op)?;
            bytes += op.size();
        }
        engine.committer.commit(engine, ops, terms)
    }
}
