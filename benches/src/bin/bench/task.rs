//! The timed loops.

use std::borrow::Cow;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;

use anyhow::{Result, ensure};
use ebbdb_bench::data::{Digest, Entries};
use ebbdb_bench::disk::{copy_dir, dir_bytes, evict, scratch_dir};
use ebbdb_bench::engine::{Cursor, Settings, Store, Transactional};
use ebbdb_bench::timers::{SeekFrom, Timers};
use ebbdb_bench::usage::Usage;

use crate::sample::{Kind, Sample};
use crate::script::{Script, modify};

/// Work with its inputs and answers ready, the same for every engine.
pub enum Task<'a> {
    Load(Load<'a>),
    MeasureDisk,
    /// One thread for each.
    Scripts(Vec<Script>),
    Scan {
        is_backward: bool,
        entries: usize,
        expected: Digest,
    },
    /// Times an open after a clean close, and the script.
    Reopen(Script),
    /// Runs the script with none of the database in the kernel's cache.
    Cold {
        script: Script,
        /// Otherwise the engine first loads what it does at an open, or in the background after one.
        times_open: bool,
    },
    /// Times the reads, while another thread repeats the writes.
    BesideWrites {
        reads: Script,
        writes: Script,
    },
    /// Times an open of what a crash now would leave, until that takes a write.
    Recover {
        entries: usize,
        check: Script,
    },
    Transactions(Transactions<'a>),
    Timers(Timers, SeekFrom),
}

pub struct Load<'a> {
    pub entries: Cow<'a, Entries>,
    pub count: usize,
    pub threads: usize,
    pub batch: usize,
    /// Whether it lasts until the flushes and compactions have ended.
    pub settles: bool,
}

pub struct Transactions<'a> {
    pub is_pessimistic: bool,
    pub load: Load<'a>,
    pub keys: Entries,
    pub keys_each: usize,
    /// Of the values that are read.
    pub expected: Digest,
}

/// A database, which tasks may close and open.
pub struct Site<'a, E> {
    pub engine: Option<E>,
    pub dir: &'a Path,
    pub settings: &'a Settings,
}

impl<E: Store> Site<'_, E> {
    fn open(&mut self) -> Result<&E> {
        let engine = self.engine.take().map_or_else(|| E::create(self.dir, self.settings), Ok)?;
        Ok(self.engine.insert(engine))
    }

    pub fn close(&mut self) -> Result<()> {
        self.engine.take().map_or(Ok(()), E::close)
    }
}

/// Runs `work` for each number under `threads`, the first on this thread.
fn on_threads(threads: usize, work: impl Fn(usize) -> Result<()> + Sync) -> Result<()> {
    thread::scope(|scope| {
        let work = &work;
        let others: Vec<_> = (1..threads).map(|number| scope.spawn(move || work(number))).collect();
        work(0).and(others.into_iter().try_for_each(|other| other.join().expect("a task does not panic")))
    })
}

impl Task<'_> {
    pub fn run<E: Store>(&self, site: &mut Site<'_, E>) -> Result<Sample> {
        let (dir, settings) = (site.dir, site.settings);
        match self {
            Self::MeasureDisk => Ok(Sample::Size { bytes: dir_bytes(dir) }),
            Self::Load(load) => {
                site.open().and_then(|engine| Sample::of(Kind::Writes, load.count, || load.run(engine)))
            }
            Self::Scripts(scripts) => {
                let (engine, has_writes) = (site.open()?, scripts.iter().any(Script::has_writes));
                Sample::of(
                    if has_writes { Kind::Writes } else { Kind::Reads },
                    scripts.iter().map(Script::operations).sum(),
                    || {
                        on_threads(scripts.len(), |number| scripts[number].run(engine))?;
                        if has_writes { engine.flush_and_settle() } else { Ok(()) }
                    },
                )
            }
            &Self::Scan { is_backward, entries, expected } => {
                let engine = site.open()?;
                Sample::of(Kind::Reads, entries, || scan(engine, is_backward, expected))
            }
            Self::Reopen(script) => {
                site.close()?;
                // So that the figure is in microseconds.
                Sample::of(Kind::Reads, 1000, || script.run(site.open()?))
            }
            &Self::Cold { ref script, times_open } => {
                site.close()?;
                evict(dir)?;
                if !times_open {
                    site.open()?.settle()?;
                }
                let sample = Sample::of(Kind::ColdReads, script.operations(), || script.run(site.open()?));
                // Later rows find it in the cache again.
                site.open()?.cursor().read(&[], usize::MAX, |_, _| {}).and(sample)
            }
            Self::BesideWrites { reads, writes } => beside_writes(site.open()?, reads, writes),
            Self::Recover { entries, check } => {
                let image = scratch_dir(dir.parent().unwrap_or(dir))?;
                copy_dir(dir, image.path())?;
                let mut crashed = Site::<E> { engine: None, dir: image.path(), settings };
                let sample = Sample::of(Kind::Reads, *entries, || crashed.open()?.put(b"recovered", b""))?;
                check.run(crashed.open()?)?;
                crashed.close().map(|()| sample)
            }
            Self::Transactions(work) if work.is_pessimistic => work.run(&E::Pessimistic::create(dir, settings)?),
            Self::Transactions(work) => work.run(&E::Optimistic::create(dir, settings)?),
            Self::Timers(timers, from) => {
                let engine = site.open()?;
                timers.load(engine)?;
                // No flush is forced here: its fixed cost would swamp so short a row.
                let play = || timers.play(engine, 0..timers.rounds(), *from).and_then(|()| engine.settle());
                Sample::of(Kind::Writes, timers.rounds(), play)
            }
        }
    }
}

impl<'a> Load<'a> {
    pub fn of(entries: &'a Entries) -> Self {
        Self { entries: Cow::Borrowed(entries), count: entries.len(), threads: 1, batch: 1, settles: true }
    }

    fn run(&self, engine: &impl Store) -> Result<()> {
        on_threads(self.threads, |thread| {
            let share = self.count * thread / self.threads..self.count * (thread + 1) / self.threads;
            share.clone().step_by(self.batch).try_for_each(|first| match self.batch {
                1 => engine.put(self.entries.get(first).0, self.entries.get(first).1),
                _ => engine.put_all((first..share.end.min(first + self.batch)).map(|index| self.entries.get(index))),
            })
        })?;
        if self.settles { engine.flush_and_settle() } else { Ok(()) }
    }
}

impl Transactions<'_> {
    fn run(&self, engine: &impl Transactional) -> Result<Sample> {
        self.load.entries.iter().take(self.load.count).try_for_each(|(key, value)| engine.put(key, value))?;
        engine.flush_and_settle()?;
        let keys: Vec<_> = self.keys.iter().map(|(key, _)| key).collect();
        Sample::of(Kind::Writes, keys.len() / self.keys_each, || {
            let mut digest = Digest::default();
            let mut change = |value: &mut [u8]| {
                digest.add(&[], value);
                modify(value);
            };
            keys.chunks(self.keys_each).try_for_each(|keys| engine.update(keys, &mut change))?;
            ensure!(digest == self.expected, "a transaction read a wrong value");
            engine.flush_and_settle()
        })
    }
}

fn scan(engine: &impl Store, is_backward: bool, expected: Digest) -> Result<()> {
    let (mut cursor, mut digest) = (engine.cursor(), Digest::default());
    let visit = |key: &[u8], value: &[u8]| digest.add(key, value);
    if is_backward { cursor.read_back(None, usize::MAX, visit) } else { cursor.read(&[], usize::MAX, visit) }?;
    ensure!(digest == expected, "the scan differs from the data");
    Ok(())
}

fn beside_writes(engine: &impl Store, reads: &Script, writes: &Script) -> Result<Sample> {
    let is_over = AtomicBool::new(false);
    let usage = thread::scope(|scope| {
        let writer = scope.spawn(|| writes.repeat_puts(engine, || is_over.load(Relaxed)));
        let usage = Usage::of(|| reads.run(engine));
        is_over.store(true, Relaxed);
        writer.join().expect("a writer does not panic").and(usage)
    })?;
    engine.flush_and_settle()?;
    Ok(Sample::Timed { usage, operations: reads.operations(), kind: Kind::Writes })
}
