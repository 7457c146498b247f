//! Plays a script on one engine, and records what happens.

use std::path::Path;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use ebbdb_bench::data::Digest;
use ebbdb_bench::disk::{dir_bytes, scratch_dir, with_peak_bytes};
use ebbdb_bench::engine::{Cursor, Engine, Settings, Tree};
use ebbdb_bench::usage::written_bytes;
use hdrhistogram::Histogram;

use crate::script::{Action, Script, Step};

/// Looking more often would take a noticeable share of a core from the engine.
const DISK_WATCH_INTERVAL: Duration = Duration::from_millis(10);
/// RocksDB rounds a table's age to seconds, and looks for old tables once a second.
const PERIODIC_COMPACTION_LAG: Duration = Duration::from_secs(2);

/// The state just after a flush.
pub struct Checkpoint {
    pub disk_bytes: u64,
    pub tree: Tree,
}

/// What a stretch of steps cost.
pub struct Costs {
    /// On actions, flushes and waiting for compaction.
    pub busy: Duration,
    pub latency_nanos: Histogram<u64>,
    pub missing_gets: Duration,
    pub written_bytes: u64,
}

pub struct Outcome {
    /// One for each step, the warm-up included.
    pub checkpoints: Vec<Checkpoint>,
    pub steady: Costs,
    pub steady_peak_bytes: u64,
    /// The engine's own account of its live bytes at the end, and the entries that a full scan then found.
    pub accounting: Option<(u64, usize)>,
    pub idle_bytes: Option<u64>,
}

pub fn replay<E: Engine>(script: &Script, settings: &Settings, parent: &Path) -> Result<Outcome> {
    let dir = scratch_dir(parent)?;
    let mut player = Player {
        engine: E::create(dir.path(), settings)?,
        dir: dir.path(),
        // Periodic compaction follows the wall clock, which forces the steps to keep time with it: a TTL takes four
        // periods. Every other run is in logical time alone, and goes as fast as it can.
        pace: settings.compaction_period.map(|period| 4 * period / script.warm_up_steps as u32),
        checkpoints: Vec::new(),
    };
    player.play(&script.steps[..script.warm_up_steps])?;
    let (steady, steady_peak_bytes) =
        with_peak_bytes(dir.path(), DISK_WATCH_INTERVAL, || player.play(script.steady_steps()))?;

    let Player { engine, checkpoints, .. } = player;
    script.audit.check_gets(&engine)?;
    let accounting = match engine.tree()?.live_bytes {
        Some(live_bytes) => Some((live_bytes, count_entries(&engine, script)?)),
        None => None,
    };
    let mut idle_bytes = None;
    if let Some(ttl) = script.ttl {
        idle(&engine, script.end_millis, ttl, settings.compaction_period)?;
        idle_bytes = Some(dir_bytes(dir.path()));
    }
    engine.close()?;
    Ok(Outcome { checkpoints, steady, steady_peak_bytes, accounting, idle_bytes })
}

struct Player<'a, E> {
    engine: E,
    dir: &'a Path,
    pace: Option<Duration>,
    checkpoints: Vec<Checkpoint>,
}

impl<E: Engine> Player<'_, E> {
    /// The compaction that a flush sets off runs beside the next step's actions, so that latency shows it. It ends
    /// before the next flush, so that the tree's history does not depend on the machine's speed.
    fn play(&mut self, steps: &[Step]) -> Result<Costs> {
        let mut latency_nanos = Histogram::new_with_max(60_000_000_000, 3)?;
        let (mut busy, mut missing_gets) = (Duration::ZERO, Duration::ZERO);
        let written_before = written_bytes()?;
        let started = Instant::now();
        for (step, played) in steps.iter().zip(1..) {
            busy += time(|| self.act(step, &mut latency_nanos).and_then(|()| self.engine.settle()))?;
            if !step.missing_gets.is_empty() {
                missing_gets += time(|| step.missing_gets.check_gets(&self.engine))?;
            }
            if let Some(pace) = self.pace {
                thread::sleep((pace * played).saturating_sub(started.elapsed()));
            }
            busy += time(|| self.engine.flush())?;
            self.checkpoints.push(Checkpoint { disk_bytes: dir_bytes(self.dir), tree: self.engine.tree()? });
        }
        busy += time(|| self.engine.settle())?;

        let lateness = self.pace.map_or(0.0, |pace| started.elapsed().div_duration_f64(pace * steps.len() as u32));
        if lateness > 1.1 {
            eprintln!("  took {lateness:.1}x its paced time, so periodic compaction ran that much too often");
        }
        Ok(Costs { busy, latency_nanos, missing_gets, written_bytes: written_bytes()? - written_before })
    }

    fn act(&self, step: &Step, latency_nanos: &mut Histogram<u64>) -> Result<()> {
        let engine = &self.engine;
        // Made only when needed, because an open cursor keeps compacted tables on disk.
        let mut cursor = None;
        let mut head_key = Vec::new();
        let mut started = Instant::now();
        for ((advance, action), (key, value)) in step.actions.iter().zip(step.operands.iter()) {
            if let Some(now_millis) = *advance {
                engine.advance_time(now_millis)?;
            }
            match *action {
                Action::Put => engine.put(key, value)?,
                Action::Get(expected) => ensure!(engine.get(key, Digest::of)? == expected, "a get was wrong"),
                Action::Pop(expected) => {
                    let mut head = Digest::default();
                    let cursor = cursor.get_or_insert_with(|| engine.cursor());
                    cursor.refresh()?;
                    cursor.read(key, 1, |key, value| {
                        head.add(key, value);
                        key.clone_into(&mut head_key);
                    })?;
                    ensure!(head == expected, "the head of the queue was wrong");
                    engine.delete(&head_key)?;
                }
            }
            let finished = Instant::now();
            latency_nanos.saturating_record((finished - started).as_nanos() as u64);
            started = finished;
        }
        Ok(())
    }
}

fn time(work: impl FnOnce() -> Result<()>) -> Result<Duration> {
    let started = Instant::now();
    work().map(|()| started.elapsed())
}

fn count_entries(engine: &impl Engine, script: &Script) -> Result<usize> {
    let mut count = 0;
    engine.cursor().read(&[], usize::MAX, |_, _| count += 1)?;
    ensure!(count == script.survivors.len(), "a scan found {count} entries of {}", script.survivors.len());
    Ok(count)
}

/// Lets time pass, with no reads, writes or flushes, until a quarter of a TTL after the last entry has expired.
fn idle(engine: &impl Engine, from_millis: u64, ttl: Duration, compaction_period: Option<Duration>) -> Result<()> {
    for quarter in 1..=5 {
        engine.advance_time(from_millis + (ttl * quarter / 4).as_millis() as u64)?;
        engine.settle()?;
    }
    if let Some(period) = compaction_period {
        thread::sleep(period + PERIODIC_COMPACTION_LAG);
    }
    engine.settle()
}
