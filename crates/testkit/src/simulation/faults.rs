//! Spoils a run with one trouble after another, and ends each so that the run can go on.

use super::Tally;
use crate::workload::Op;
use crate::{Failure, Fault, OpKind, Outcome, Rng, Runner, SimFs};

/// A trouble that lasts is ended after up to this many operations of the workload.
const LASTING_OPS_MAX: usize = 6;
/// Each failed commit that may be on the disk doubles the states that a crash may leave.
const DOUBTS_MAX: usize = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Trouble {
    /// One operation fails.
    Once,
    /// Operations fail until the disk is healed.
    Lasting,
    /// The disk fills, until it is given more room.
    Full,
}

pub(crate) struct FaultInjector {
    fs: SimFs,
    rng: Rng,
    armed: Option<Armed>,
    faults_counted: u64,
}

struct Armed {
    trouble: Trouble,
    /// How many more operations it lasts, once it has struck.
    ops_left: usize,
    has_struck: bool,
}

impl FaultInjector {
    pub fn new(fs: SimFs, rng: Rng) -> Self {
        Self { fs, rng, armed: None, faults_counted: 0 }
    }

    /// Arms the next trouble if the last is over. Returns an operation that must come before the workload's next.
    pub fn before_op(&mut self, runner: &Runner) -> Option<Op> {
        let has_many_doubts = runner.history().doubts() >= DOUBTS_MAX;
        if has_many_doubts {
            self.end_trouble();
        }
        if self.armed.is_some() {
            return None;
        }
        // A stopped database takes a few more calls first, which must fail and not hang.
        if has_many_doubts || runner.is_stopped() && self.rng.one_in(2) {
            return Some(Op::Reopen(runner.setup().opening));
        }
        if !runner.is_stopped() && self.rng.one_in(2) {
            self.arm();
        }
        None
    }

    pub fn after_op(&mut self, outcome: Outcome, tally: &mut Tally) {
        let faults = self.fs.faults_fired();
        let has_fired = std::mem::replace(&mut self.faults_counted, faults) < faults;
        tally.failed_calls += u64::from(outcome == Outcome::Failed);
        let Some(armed) = &mut self.armed else { return };
        if has_fired && !std::mem::replace(&mut armed.has_struck, true) {
            tally.count_fault(armed.trouble, faults);
        }
        if armed.has_struck {
            match armed.ops_left.checked_sub(1) {
                Some(left) => armed.ops_left = left,
                None => self.end_trouble(),
            }
        }
    }

    fn end_trouble(&mut self) {
        self.armed = None;
        self.fs.heal();
        self.fs.set_capacity(None);
    }

    fn arm(&mut self) {
        let trouble = *self.rng.pick(&[Trouble::Once, Trouble::Once, Trouble::Once, Trouble::Lasting, Trouble::Full]);
        let ops_left = if trouble == Trouble::Once { 0 } else { self.rng.below(LASTING_OPS_MAX) };
        if trouble == Trouble::Full {
            let room = *self.rng.pick(&[1, 100, 1000, 5000]);
            self.fs.set_capacity(Some(self.fs.used_bytes() + self.rng.below(room) as u64));
        } else {
            use Failure::{Io, NoSpace, TooManyFiles};
            let failure = *self.rng.pick(&[Io, Io, NoSpace, NoSpace, TooManyFiles]);
            let fault = self.fault(failure);
            self.fs.inject(if trouble == Trouble::Lasting { fault.until_healed() } else { fault });
        }
        self.armed = Some(Armed { trouble, ops_left, has_struck: false });
    }

    /// Strikes soon, at any operation that could really fail in this way, or only at those of one kind.
    fn fault(&mut self, failure: Failure) -> Fault {
        use OpKind::*;
        let possible: &[OpKind] = match failure {
            Failure::Io => {
                &[Create, Open, Rename, HardLink, Remove, CreateDir, List, SyncDir, Lock, Append, Sync, Read]
            }
            Failure::NoSpace => &[Create, Rename, HardLink, CreateDir, SyncDir, Append, Sync],
            Failure::TooManyFiles => &[Create, Open, List, SyncDir, Lock],
        };
        let favoured = [Sync, SyncDir, Append, Read, Rename, Remove];
        let only = Some(*self.rng.pick(&favoured)).filter(|kind| possible.contains(kind) && self.rng.one_in(2));
        let reach = *self.rng.pick(&[4, 16, 48]);
        let from = self.fs.op_count() + self.rng.below(reach) as u64;
        let selects = move |op: &crate::Op<'_>| {
            op.number >= from && only.map_or(possible.contains(&op.kind), |kind| kind == op.kind)
        };
        match (Fault::when(selects, failure), self.rng.below(3)) {
            (fault, 0) => fault,
            (fault, 1) => fault.short_write(),
            (fault, _) => fault.after_effect(),
        }
    }
}
