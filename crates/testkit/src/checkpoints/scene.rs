//! What the parties to one simulation share. It stops them at each call to the store, to crash it and to fail it.

use std::collections::BTreeSet;
use std::fmt;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Weak};

use ebbdb::checkpoint::{CheckpointerOptions, Listed, Restore};
use ebbdb::{Error, ErrorKind};
use parking_lot::{Mutex, MutexGuard};

use super::bucket::{Bucket, Fate};
use super::ledger::{Ledger, WriterNo};
use super::remote::Remote;
use super::stage::Stage;
use super::{CheckpointSimulation, CheckpointTally, require};
use crate::runner::{PATH, builder};
use crate::{Crash, Rng, Survival, Violation, World};

/// After one crash in so many, a new writer tidies the store.
const TIDIED_ONE_IN: usize = 6;
const DIARY_LINES_SHOWN: usize = 60;

pub(super) struct Scene {
    pub simulation: CheckpointSimulation,
    pub stage: Arc<Stage>,
    pub remote: Remote,
    /// The store as it was at the last restore. It may have tables that the store has retired since.
    pub ancestor: Mutex<Option<Remote>>,
    pub has_local_faults: bool,
    /// One call to the store in so many fails.
    calls_per_fault: Option<usize>,
    store_faults: AtomicU64,
    ledger: Mutex<Ledger>,
    rng: Mutex<Rng>,
    /// The manifests whose restores have been read through. Later ones need only pass their checksums.
    compared: Mutex<BTreeSet<Vec<u8>>>,
    machines: Mutex<Vec<World>>,
    tally: Mutex<CheckpointTally>,
    diary: Mutex<Vec<String>>,
}

impl Scene {
    pub fn new(simulation: CheckpointSimulation, mut rng: Rng) -> Arc<Self> {
        Arc::new_cyclic(|this: &Weak<Self>| {
            let mut scene = Self {
                simulation,
                stage: Stage::new(rng.branch(0)),
                remote: Remote::Bucket(Bucket::default()),
                ancestor: Mutex::default(),
                has_local_faults: rng.one_in(4),
                calls_per_fault: *rng.pick(&[None, None, Some(12), Some(30), Some(100)]),
                store_faults: AtomicU64::new(0),
                ledger: Mutex::new(Ledger::new(*rng.pick(&[1, 1, 2, 3]), rng.one_in(2))),
                rng: Mutex::new(rng.branch(1)),
                compared: Mutex::default(),
                machines: Mutex::default(),
                tally: Mutex::default(),
                diary: Mutex::default(),
            };
            if rng.one_in(2) {
                scene.remote = Remote::Directory(scene.machine(), "/remote/store".to_owned());
            }
            let this = this.clone();
            scene.remote.before_each_call(move |mutates| {
                this.upgrade().map_or(Fate::Served, |scene| scene.before_call(mutates))
            });
            scene
        })
    }

    pub fn ledger(&self) -> MutexGuard<'_, Ledger> {
        self.ledger.lock()
    }

    pub fn rng(&self) -> Rng {
        Rng::new(self.rng.lock().next_u64())
    }

    /// A new machine, whose syncs are on trial.
    pub fn machine(&self) -> World {
        let world = self.scratch();
        if let Some(site) = self.simulation.omitted_sync {
            world.fs.omit_syncs(move |op| op.site == Some(site));
        }
        self.machines.lock().push(world.clone());
        world
    }

    /// A new machine, which will not crash.
    pub fn scratch(&self) -> World {
        World::new(self.rng().next_u64())
    }

    pub fn count(&self, what: &'static str) {
        self.tally.lock().count(what, self.rng.lock().clone().next_u64());
    }

    pub fn say(&self, event: fmt::Arguments<'_>) {
        self.diary.lock().push(event.to_string().chars().take(160).collect());
    }

    pub fn options(&self) -> CheckpointerOptions {
        let ledger = self.ledger();
        let options = CheckpointerOptions::default().retain(ledger.retain);
        let options = self.ancestor.lock().iter().fold(options, |options, old| options.inherit_from(&old.store()));
        if ledger.waits_for_notices { options.wait_for_notices() } else { options }
    }

    pub fn store_faults(&self) -> u64 {
        self.store_faults.load(Relaxed)
    }

    /// Whether a failure of the store, after it had had so many, accounts for `error`.
    pub fn excuses(&self, error: &Error, store_faults: u64) -> bool {
        self.store_faults() > store_faults && matches!(error.kind(), ErrorKind::Io | ErrorKind::Busy)
    }

    /// What the store lists, seen with no pause and no fault.
    pub fn listed(&self) -> Result<Vec<Listed>, Violation> {
        Ok(self.remote.fork(Crash::Process).store().list()?)
    }

    /// Makes a call that takes the store over.
    pub fn taking_over<T>(&self, call: impl FnOnce() -> ebbdb::Result<T>) -> (WriterNo, ebbdb::Result<T>) {
        let writer = self.ledger().begin_takeover();
        let outcome = call();
        let listed = outcome.as_ref().ok().and_then(|_| self.listed().ok());
        self.ledger().end_takeover(writer, listed);
        (writer, outcome)
    }

    fn before_call(&self, mutates: bool) -> Fate {
        self.stage.pause();
        let mut rng = self.rng();
        if mutates && self.stage.outcome().is_ok() {
            self.stage.note(self.crash_store());
        }
        if !self.calls_per_fault.is_some_and(|calls| rng.one_in(calls)) {
            return Fate::Served;
        }
        self.store_faults.fetch_add(1, Relaxed);
        self.count("store faults");
        let late = Fate::Late(*rng.pick(&[0, 1, 1, 2, 3, 8, 40]));
        let fate = *rng.pick(&[Fate::Refused, Fate::Unanswered, late, late, Fate::Repeated]);
        self.say(format_args!("store: {fate:?}"));
        fate
    }

    /// Judges what a crash would leave of the store now.
    pub fn crash_store(&self) -> Result<(), Violation> {
        let mut rng = self.rng();
        let [some, nothing] = [Survival::Seeded(rng.next_u64()), Survival::Nothing].map(Crash::PowerCut);
        let crash = *rng.pick(&[Crash::Process, some, some, nothing]);
        self.count("crashes of the store");
        let mut image = self.remote.fork(crash);
        if crash == Crash::Process && rng.one_in(2) {
            image.store().collect_garbage()?;
            image = image.fork(some);
        }
        let tidied = if rng.one_in(TIDIED_ONE_IN) { self.tidy(&image) } else { Ok(()) };
        tidied.and_then(|()| self.audit(&image)).map_err(|found| found.during(format_args!("store after {crash:?}")))
    }

    fn audit(&self, image: &Remote) -> Result<(), Violation> {
        let store = image.store();
        let listed = store.list()?;
        self.ledger().check_kept(&listed)?;
        listed.iter().try_for_each(|listed| {
            let metadata = store.manifest(listed.id)?.metadata;
            let (moment, world) = (self.ledger().moment_of(listed, &metadata)?, self.scratch());
            let restored = moment.restore_elsewhere(&world, &Restore::id(&store, listed.id))?;
            require(restored.checkpoints[0].metadata == metadata, || "a restore gave other metadata".to_owned())?;
            if self.compared.lock().insert(metadata) {
                let checked = moment.check(&world, PATH).and_then(|db| Ok(db.verify(|_| {})?));
                checked.map_err(|found| found.during(format_args!("checkpoint {}", listed.id)))?;
            }
            Ok(())
        })
    }

    /// A takeover and a close must leave nothing but the checkpoints.
    fn tidy(&self, image: &Remote) -> Result<(), Violation> {
        let db = builder(&self.scratch(), &self.simulation.case.setup.opening, false).open_or_create(PATH)?;
        db.checkpointer(&image.store(), self.options())?.close()?;
        image.check_tidy(1)
    }

    /// Runs the parties to their end, and judges what they leave.
    pub fn play(&self) -> Result<CheckpointTally, Violation> {
        let played = self.stage.play().and_then(|()| {
            let image = self.remote.fork(Crash::PowerCut(Survival::Everything));
            if self.store_faults() == 0 {
                image.check_tidy(usize::MAX).map_err(|found| found.during("with no fault and no crash"))?;
            }
            self.tidy(&image)?;
            self.audit(&image)
        });
        let diary = self.diary.lock();
        played.map_err(|found| found.during(diary[diary.len().saturating_sub(DIARY_LINES_SHOWN)..].join("\n")))?;
        let mut tally = self.tally.lock().clone();
        tally.sync_sites.extend(self.machines.lock().iter().flat_map(|world| world.fs.sync_sites()));
        Ok(tally)
    }
}
