//! What every write must pass, whichever call it comes by.

use std::sync::Arc;

use ebbdb_base::{BATCH_BYTES_MAX, BATCH_WRITES_MAX, Error, FamilyId, Kind, Result, check_sizes};
use ebbdb_wal::batch::Op;

use crate::engine::{Engine, FamilyState};

/// Finds families by their ids, which mostly repeat.
pub(crate) struct FamilyFinder<'a> {
    engine: &'a Engine,
    last: Option<Arc<FamilyState>>,
}

impl<'a> FamilyFinder<'a> {
    pub(crate) fn new(engine: &'a Engine) -> Self {
        Self { engine, last: None }
    }

    pub(crate) fn find(&mut self, id: FamilyId) -> Result<&FamilyState> {
        if self.last.as_ref().is_none_or(|last| last.id != id) {
            self.last = self.engine.store.family(id);
        }
        self.last.as_deref().ok_or_else(|| self.engine.family_is_gone())
    }
}

/// Refuses what is over a limit, and an operand that its family cannot take.
#[inline]
pub(crate) fn check_op<'a>(op: &Op<'_>, family: impl FnOnce(FamilyId) -> Result<&'a FamilyState>) -> Result<()> {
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

/// Refuses `op` if a commit that holds so much has no room for it.
#[inline]
pub(crate) fn check_room(count: usize, bytes: usize, op: &Op<'_>) -> Result<()> {
    if bytes + op.size() > BATCH_BYTES_MAX || count == BATCH_WRITES_MAX {
        return Err(Error::invalid("the batch is over the limit of 3 GiB or 50 million writes"));
    }
    Ok(())
}
