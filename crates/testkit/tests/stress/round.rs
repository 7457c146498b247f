//! One life of the database: it is opened, worked on by every actor, closed under them, and then checked.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::thread;
use std::time::Duration;

use ebbdb::testing::Tuning;
use ebbdb::{Append, Db, Durability, ErrorKind, Family, FamilyOptions, Result, TableReads};
use ebbdb_testkit::Rng;
use parking_lot::Mutex;

use crate::admin::{self, Scratch};
use crate::model::{ACTORS, FAMILIES, Model, Progress, WRITERS, Window};
use crate::{checkpoints, readers, writers};

const ROUND_MILLIS: [u64; 6] = [5, 50, 300, 600, 1000, 2500];

/// What outlasts a round.
pub struct Run {
    pub dir: PathBuf,
    pub seed: u64,
    pub counts: Mutex<BTreeMap<&'static str, u64>>,
    pub scratch: Mutex<Scratch>,
    /// What the last round left.
    model: Mutex<Model>,
}

/// What the actors of one round share.
pub struct Round<'a> {
    pub run: &'a Run,
    pub db: Db,
    pub families: Vec<Family>,
    /// What the database held when it was opened.
    pub start: Model,
    pub acknowledged: [AtomicU64; ACTORS],
    is_closing: AtomicBool,
}

impl Run {
    pub fn new(dir: &Path, seed: u64) -> Self {
        let (counts, scratch) = Default::default();
        Self { dir: dir.to_owned(), seed, counts, scratch, model: Mutex::new(Model::new(seed)) }
    }

    pub fn count(&self, kind: &'static str, count: u64) {
        if count > 0 {
            *self.counts.lock().entry(kind).or_default() += count;
        }
    }

    /// The sizes are small, so that flushes and compactions run all the time.
    fn open(&self, rng: &mut Rng) -> Result<Db> {
        let tuning = Tuning {
            memtable_bytes: *rng.pick(&[32 << 10, 128 << 10, 256 << 10]),
            table_bytes_least: *rng.pick(&[16 << 10, 128 << 10]),
            manifest_edit_bytes: *rng.pick(&[2 << 10, 64 << 10]),
            large_log_bytes: *rng.pick(&[8 << 10, 4 << 20]),
            cores: *rng.pick(&[1, 2]),
            ..Tuning::for_memory(2 << 20)?
        };
        let table_reads = *rng.pick(&[TableReads::Mapped, TableReads::Pread]);
        Db::builder().memory(2 << 20).tuning(tuning).table_reads(table_reads).open_or_create(self.dir.join("db"))
    }

    pub fn play(&self, number: u64) -> Result<()> {
        let mut rng = Rng::new(self.seed).branch(u64::MAX).branch(number);
        let (db, start) = (self.open(&mut rng)?, self.model.lock().clone());
        let options = [FamilyOptions::default(), FamilyOptions::default().merge_operator(Append), Default::default()];
        let families = FAMILIES.iter().zip(options).map(|(name, options)| db.family(name, options));
        let (families, acknowledged) = (families.collect::<Result<_>>()?, start.progress.map(AtomicU64::new));
        let round = Round { run: self, db, families, start, acknowledged, is_closing: AtomicBool::new(false) };
        round.race(&mut rng)?;

        let (db, last) = (self.open(&mut rng)?, round.progress());
        self.model.lock().check_db(&db, &Window { before: last, after: last })?;
        self.scratch.lock().check(self, &db)?;
        db.close()
    }
}

impl Round<'_> {
    pub fn progress(&self) -> Progress {
        self.acknowledged.each_ref().map(|count| count.load(SeqCst))
    }

    /// Makes a call that fixes a view, and says which commits that may hold.
    pub fn fixing<T>(&self, call: impl FnOnce() -> T) -> (T, Window) {
        let (before, view) = (self.progress(), call());
        (view, Window { before, after: self.progress() })
    }

    fn race(&self, rng: &mut Rng) -> Result<()> {
        thread::scope(|scope| {
            for actor in 0..ACTORS {
                let (rng, act) =
                    (rng.branch(actor as u64), if actor < WRITERS { writers::write } else { writers::transact });
                scope.spawn(move || self.until_closed(act(self, actor, rng)));
            }
            for act in [readers::read_snapshots, readers::read_cursors, checkpoints::take, admin::administer] {
                let rng = Rng::new(rng.next_u64());
                scope.spawn(move || self.until_closed(act(self, rng)));
            }
            thread::sleep(Duration::from_millis(*rng.pick(&ROUND_MILLIS)));
            let stats = self.db.stats();
            self.is_closing.store(true, SeqCst);
            self.db.clone().close()?;
            let total = stats?.total;
            self.run.count("flushes", total.flushes);
            self.run.count("compactions", total.compactions);
            Ok(())
        })
    }

    /// Every actor goes on until a call fails, and only the close may make one fail.
    fn until_closed(&self, outcome: Result<std::convert::Infallible>) {
        let Err(error) = outcome;
        let is_closed = error.kind() == ErrorKind::Stopped && error.to_string().contains("closed");
        assert!(is_closed && self.is_closing.load(SeqCst), "nothing excuses the error {error:?}");
        self.run.count("calls cut off by a close", 1);
    }
}

pub fn any_durability(rng: &mut Rng) -> Durability {
    if rng.one_in(16) {
        Durability::Synced
    } else {
        *rng.pick(&[Durability::Logged, Durability::Logged, Durability::Unlogged])
    }
}

pub fn pause(rng: &mut Rng) {
    thread::sleep(Duration::from_millis(*rng.pick(&[0, 1, 10, 60])));
}
