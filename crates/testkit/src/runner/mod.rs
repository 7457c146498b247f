//! Applies operations to a database and to the model, and compares every answer.

mod calls;
mod damage;
mod jitter;
mod lifecycle;
mod pace;
mod plugins;
mod reads;
mod replica;
mod time;
mod transactions;
mod upkeep;
mod writes;

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use bytes::Bytes;
use ebbdb::{Db, Lock, Snapshot, Style};
use parking_lot::Mutex;

use self::jitter::JitterProbe;
pub(crate) use self::lifecycle::{PATH, check_recovery};
use self::pace::WriterClock;
pub(crate) use self::plugins::builder;
use self::reads::HeldCursor;
pub(crate) use self::reads::contents;
use self::replica::Replica;
use self::time::ClockWatch;
pub(crate) use self::time::wall;
use self::transactions::HeldTransaction;
use crate::World;
use crate::history::{History, Promise};
use crate::model::Model;
use crate::workload::{Case, FamilyNo, Millis, Op, Setup, Slot};

/// Something that the engine did and must not.
#[derive(Clone, PartialEq, Eq)]
pub struct Violation(pub String);

impl Violation {
    pub(crate) fn hang() -> Self {
        Self("a call hangs".to_owned())
    }

    #[must_use]
    pub(crate) fn during(self, context: impl fmt::Display) -> Self {
        Self(format!("{context}:\n{}", self.0))
    }
}

impl fmt::Display for Violation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl fmt::Debug for Violation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Violation {}

/// How an operation ended, when the engine did nothing wrong.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// It succeeded.
    Done,
    /// It failed for a fault that was injected.
    Failed,
    /// After a failure or a crash, the database is in one of several states that read alike. The run cannot go on.
    Undecided,
}

/// Why an operation ends early.
enum Halt {
    Wrong(String),
    Failed,
    Undecided,
}

type Step<T = ()> = Result<T, Halt>;

fn ensure(holds: bool, complaint: impl FnOnce() -> String) -> Step {
    if holds { Ok(()) } else { Err(Halt::Wrong(complaint())) }
}

fn ensure_same<T: PartialEq + fmt::Debug>(what: impl fmt::Debug, found: T, expected: T) -> Step {
    ensure(found == expected, || format!("{what:?} gave {found:?}, not {expected:?}"))
}

fn release<T>(held: &mut BTreeMap<Slot, T>, slot: &Slot) -> Step {
    held.remove(slot);
    Ok(())
}

/// Runs a workload on a machine that never fails, reads everything back, and closes the database.
///
/// ```
/// use ebbdb_testkit::workload::Case;
///
/// ebbdb_testkit::check(&Case::from_seed(7, 50))?;
/// ebbdb_testkit::check(&Case::from_bytes(b"any bytes at all"))?;
/// # Ok::<(), ebbdb_testkit::Violation>(())
/// ```
pub fn check(case: &Case) -> Result<(), Violation> {
    let mut runner = Runner::new(World::new(0), case.setup.clone());
    let ending = [Op::ReadAll, Op::Settle, Op::ReadAll, Op::Reopen(case.setup.opening), Op::Verify];
    for (at, op) in case.ops.iter().chain(&ending).enumerate() {
        runner.apply(op).map_err(|violation| violation.during(format_args!("operation {at}")))?;
    }
    Ok(())
}

/// A database and its model. The database is opened by the first operation, and again after an open has failed.
pub struct Runner {
    world: World,
    setup: Setup,
    model: Model,
    history: History,
    cursors: BTreeMap<Slot, HeldCursor>,
    snapshots: BTreeMap<Slot, (Snapshot, Model)>,
    transactions: BTreeMap<Slot, HeldTransaction>,
    /// What the transactions that were prepared since the last open have locked.
    prepared_locks: BTreeMap<Slot, Vec<(FamilyNo, Bytes, Lock)>>,
    replica: Option<Replica>,
    db: Option<Db>,
    /// How many faults had fired when the database was opened.
    faults_at_open: u64,
    is_stopped: Cell<bool>,
    /// The error of the last call that failed.
    pub(crate) last_error: RefCell<Option<ebbdb::Error>>,
    clock: ClockWatch,
    writer_clock: Arc<WriterClock>,
    /// Until when, by the monotonic clock, the engine may put off work that was slow to fail.
    retries_by: Millis,
    /// What has happened that not every run comes to, if somebody wants to know. The engine's events add to it.
    pub(crate) happenings: Option<Arc<Mutex<Vec<&'static str>>>>,
    queued_keys: u32,
    jitter: JitterProbe,
    /// Whether checkpoints may keep tables on the disk that the database no longer has.
    pub(crate) has_pins: bool,
}

impl Runner {
    /// Starts on an empty disk.
    pub fn new(world: World, setup: Setup) -> Self {
        let history = History::new(setup.has_event_time);
        Self::resume(world, setup, history)
    }

    /// Starts on what `history` has left.
    pub(crate) fn resume(world: World, setup: Setup, history: History) -> Self {
        Self {
            writer_clock: WriterClock::new(world.clock.clone()),
            retries_by: 0,
            happenings: None,
            world,
            setup,
            model: Model::default(),
            history,
            cursors: BTreeMap::new(),
            snapshots: BTreeMap::new(),
            transactions: BTreeMap::new(),
            prepared_locks: BTreeMap::new(),
            replica: None,
            db: None,
            faults_at_open: 0,
            is_stopped: Cell::new(false),
            last_error: RefCell::default(),
            clock: ClockWatch::default(),
            queued_keys: 0,
            jitter: JitterProbe::default(),
            has_pins: false,
        }
    }

    pub(crate) fn history(&self) -> &History {
        &self.history
    }

    pub(crate) fn world(&self) -> &World {
        &self.world
    }

    pub(crate) fn model(&self) -> &Model {
        &self.model
    }

    /// The database, while it is open.
    pub(crate) fn handle(&self) -> Option<&Db> {
        self.db.as_ref()
    }

    pub(crate) fn setup(&self) -> &Setup {
        &self.setup
    }

    /// Whether a call has said that a failure has stopped the database.
    pub(crate) fn is_stopped(&self) -> bool {
        self.is_stopped.get()
    }

    /// The styles that were chosen for the families that have a TTL.
    pub(crate) fn styles(&self) -> impl Iterator<Item = Style> {
        self.model.families.values().filter_map(|family| family.ttl().and(family.style()))
    }

    /// Applies one operation.
    pub fn apply(&mut self, op: &Op) -> Result<Outcome, Violation> {
        match self.open_if_closed().and_then(|()| self.dispatch(op)) {
            Ok(()) => Ok(Outcome::Done),
            Err(Halt::Failed) => Ok(Outcome::Failed),
            Err(Halt::Undecided) => Ok(Outcome::Undecided),
            Err(Halt::Wrong(complaint)) => Err(Violation(complaint)),
        }
    }

    fn dispatch(&mut self, op: &Op) -> Step {
        match op {
            Op::Write(family, write, durability) => self.write(*family, write, *durability),
            Op::Batch(writes, advance, durability) => self.batch(writes, *advance, *durability),
            Op::AdvanceTime(by) => self.advance_time(*by),
            Op::Queue(family, end, rounds) => (0..*rounds).try_for_each(|_| self.queue_round(*family, *end)),
            Op::Load(family, entries, is_finished) => self.load(*family, entries, *is_finished),
            Op::LoadAll(loads) => self.load_all(loads),
            Op::Transact(slot, isolation, steps) => self.transact(*slot, *isolation, steps),
            Op::Read(family, snapshot, read) => self.read(*family, *snapshot, read),
            Op::OpenCursor(slot, family, snapshot, scope) => self.open_cursor(*slot, *family, *snapshot, scope),
            Op::MoveCursor(slot, moves) => self.move_cursor(*slot, moves),
            Op::DropCursor(slot) => release(&mut self.cursors, slot),
            Op::Snapshot(slot) => self.snapshot(*slot),
            Op::DropSnapshot(slot) => release(&mut self.snapshots, slot),
            Op::ReadAll => self.read_all(),
            Op::CreateFamily(family, spec) => self.create_family(*family, spec),
            Op::Configure(family, options) => self.configure(*family, options),
            Op::DropFamily(family) => self.drop_family(*family),
            Op::Sync => self.call(Promise::Logged, Db::sync),
            Op::Flush => self.flush(),
            Op::Compact(family, bounds) => self.compact(*family, bounds),
            Op::Reclaim(family, ttl) => self.reclaim(*family, *ttl),
            Op::Step(count) => self.slowly(|runner| runner.step(*count, Db::step)),
            Op::StepCompaction(count) => self.slowly(|runner| runner.step(*count, Db::step_compaction)),
            Op::Settle => self.settle(),
            Op::Verify => self.verify().map(drop),
            Op::Wait(millis) => self.wait(*millis),
            Op::StepClock(millis) => self.step_clock(*millis),
            Op::Reopen(opening) => self.reopen(opening),
            Op::OpenReadOnly => self.open_read_only(),
            Op::CatchUp => self.catch_up(),
            Op::WrongClock(error, stays_open) => self.open_under_wrong_clock(*error, *stays_open),
            Op::Flood(family, flushes) => self.flood(*family, *flushes),
            Op::Upload => self.upload(),
            Op::Damage(harm, place) => self.damage(*harm, *place),
            Op::Repair => self.repair(),
        }
    }

    fn count(&self, what: &'static str) {
        self.happenings.iter().for_each(|happenings| happenings.lock().push(what));
    }

    fn db(&self) -> &Db {
        self.db.as_ref().expect("every operation starts with the database open")
    }
}
