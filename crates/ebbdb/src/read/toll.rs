//! Tells compaction what reads pay for having several runs to look in.
//!
//! A read is charged in bytes of merging, at about four times its cost in processor time: merging runs on a spare
//! thread, and the reads that it speeds up tend to go on.

use std::cell::Cell;
use std::sync::Arc;

use crate::engine::{FamilyState, View};

/// For asking one more filter.
pub(super) const GET_BYTES: u32 = 48;
/// For loading one more block.
pub(super) const SEEK_BYTES: u32 = 1024;
/// A thread pays once it owes this much, all to the family that it is then reading. That is fair on average, and keeps
/// threads off one another's cache lines.
const PAYMENT_BYTES: u32 = 128 << 10;

thread_local! {
    static OWED: Cell<u32> = const { Cell::new(0) };
}

#[inline]
pub(super) fn charge(family: &Arc<FamilyState>, view: &View, bytes: u32) {
    if view.tree.runs.len() > 1 {
        let owed = OWED.get() + bytes;
        OWED.set(owed % PAYMENT_BYTES);
        if owed >= PAYMENT_BYTES {
            pay(family, view);
        }
    }
}

#[cold]
fn pay(family: &Arc<FamilyState>, view: &View) {
    // Without threads a run must replay exactly, whatever this thread read before it.
    let engine = family.engine.get().and_then(|engine| engine.upgrade());
    let Some(engine) = engine.filter(|engine| engine.tuning.has_threads) else { return };
    let payment = u64::from(PAYMENT_BYTES);
    let paid = view.tree.runs.iter().map(|run| run.add_read_toll(payment)).min().unwrap_or(0);
    // Ever less often, but never so late that the toll has grown by much.
    let payments = paid / payment + 1;
    if payments.is_multiple_of((payments.next_power_of_two() / 16).max(8)) {
        engine.compactor.look_at(&engine, family);
    }
}
