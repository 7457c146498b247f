//! Fills the disk under a database that is large enough to keep a reserve, and requires that deleting frees it.

use std::ops::Bound;

use bytes::Bytes;
use ebbdb::Durability;
use ebbdb::testing::Tuning;

use super::{Camera, Exposure, Life, Tally, brief};
use crate::runner::check_recovery;
use crate::workload::{self, FamilyNo, Op, Opening, Setup, Value, Write};
use crate::{Crash, Outcome, Rng, Runner, Survival, Violation};

/// With the values, that makes more than the MiB from which a database keeps a reserve.
const KEYS: usize = 300;
const VALUE_BYTES: usize = 4000;
const PUTS_UNTIL_FULL_MAX: usize = 100;
const SMALL_DELETES: usize = 4;

fn key(number: usize) -> Bytes {
    format!("{number:04}").into()
}

fn range(start: usize, end: usize) -> Write {
    Write::DeleteRange((Bound::Included(key(start)), Bound::Excluded(key(end))))
}

fn put(rng: &mut Rng, family: FamilyNo, durability: Durability) -> Op {
    let value = Value(VALUE_BYTES, rng.next_u64() as u8 | 1);
    Op::Write(family, Write::Put(key(rng.below(KEYS)), value, workload::Life::Usual), Some(durability))
}

fn logged(rng: &mut Rng) -> Durability {
    *rng.pick(&[Durability::Logged, Durability::Synced])
}

impl Life {
    pub(super) fn live_on_full_disk(mut self, setup: &Setup, tally: &mut Tally) -> Result<(), Violation> {
        let mut runner = self.fill_disk(setup)?;
        if self.rng.one_in(2) {
            self.world = self.world.fork(Crash::Process);
            let history = runner.history().cut(u64::MAX, Crash::Process);
            runner = Runner::resume(self.world.clone(), runner.setup().clone(), history);
            tally.count("opens on a full disk");
        }
        let (camera, full_bytes) =
            (Camera::watch(&self.world, Exposure::Sparse, self.rng.branch(1)), self.world.fs.used_bytes());
        let mut deletes: Vec<_> = (0..SMALL_DELETES).map(|_| self.small_delete()).collect();
        deletes.push(self.large_delete());
        for op in &deletes {
            self.require_done(&mut runner, &camera, op, tally)?;
            tally.count("deletes on a full disk");
            self.apply_crashing(&mut runner, &camera, &Op::Step(self.rng.clone().below(3) as u8), tally)?;
        }
        for op in [
            Op::Wait(10_000),
            Op::Settle,
            put(&mut self.rng, 0, Durability::Synced),
            Op::Flush,
            Op::Settle,
            Op::ReadAll,
        ] {
            self.require_done(&mut runner, &camera, &op, tally)?;
        }
        let used_bytes = self.world.fs.used_bytes();
        if used_bytes > full_bytes * 3 / 4 {
            return Err(Violation(format!("deleting most keys left {used_bytes} of {full_bytes} bytes")));
        }
        tally.count("full disks freed by deleting");
        tally.sync_sites.extend(self.world.fs.sync_sites());
        Ok(())
    }

    fn fill_disk(&mut self, setup: &Setup) -> Result<Runner, Violation> {
        let tuning = Tuning { table_bytes_least: 24_000, table_bytes_most: 24_000, ..Tuning::for_memory(1 << 20)? };
        let setup = Setup { opening: Opening { tuning, ..setup.opening }, families: Vec::new(), ..*setup };
        let (mut runner, rng) = (Runner::new(self.world.clone(), setup), &mut self.rng);
        let entry = |at| (key(at), Value(VALUE_BYTES, (2 * at + 1) as u8), workload::Life::Usual);
        runner.apply(&Op::Load(0, (0..KEYS).map(entry).collect(), true))?;
        for family in [1, 2].repeat(30) {
            runner.apply(&put(rng, family, Durability::Logged))?;
        }
        self.world.fs.set_capacity(Some(self.world.fs.used_bytes() + rng.below(20_000) as u64));
        for _ in 0..PUTS_UNTIL_FULL_MAX {
            if runner.apply(&put(rng, 1, Durability::Logged))? == Outcome::Failed {
                return Ok(runner);
            }
        }
        Err(Violation("the disk never filled".to_owned()))
    }

    fn small_delete(&mut self) -> Op {
        let (at, durability) = (self.rng.below(KEYS), Some(logged(&mut self.rng)));
        let write = if self.rng.one_in(2) { Write::Delete(key(at)) } else { range(at, at + 2) };
        Op::Write(self.rng.below(2) as FamilyNo, write, durability)
    }

    /// Deletes three quarters of the large family, or all of it.
    fn large_delete(&mut self) -> Op {
        let durability = logged(&mut self.rng);
        let scattered = (0..KEYS).filter(|at| at % 4 > 0).map(|at| (0, Write::Delete(key(at))));
        match self.rng.below(3) {
            0 => Op::Batch(scattered.collect(), None, durability),
            1 => Op::Write(0, range(KEYS / 8, KEYS - KEYS / 8), Some(durability)),
            _ => Op::DropFamily(0),
        }
    }

    fn require_done(
        &mut self,
        runner: &mut Runner,
        camera: &Camera,
        op: &Op,
        tally: &mut Tally,
    ) -> Result<(), Violation> {
        match self.apply_crashing(runner, camera, op, tally)? {
            Outcome::Done => Ok(()),
            _ => {
                let files =
                    self.world.fs.files().into_iter().filter(|file| file.extension().is_none_or(|end| end != "sst"));
                let sizes: Vec<_> =
                    files.map(|file| (self.world.fs.read(&file).map_or(0, |all| all.len()), file)).collect();
                Err(Violation(format!(
                    "{} failed with {:?}\nbeside the tables are {sizes:?}",
                    brief(op),
                    runner.last_error.take()
                )))
            }
        }
    }

    /// Judges some crashes within the operation, and a power cut after it.
    fn apply_crashing(
        &mut self,
        runner: &mut Runner,
        camera: &Camera,
        op: &Op,
        tally: &mut Tally,
    ) -> Result<Outcome, Violation> {
        let (mutations, crash) = (self.world.fs.mutation_count(), Crash::PowerCut(Survival::Nothing));
        let judged = runner.apply(op).and_then(|outcome| {
            self.judge_crashes(camera, runner, &[], tally)?;
            if self.world.fs.mutation_count() > mutations {
                let image = self.world.fork(crash);
                check_recovery(&image, &runner.setup().opening, &runner.history().cut(u64::MAX, crash))?;
            }
            Ok(outcome)
        });
        judged.map_err(|violation| violation.during(format_args!("in {}", brief(op))))
    }
}
