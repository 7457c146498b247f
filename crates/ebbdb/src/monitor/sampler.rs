//! Takes the samples of a database's history.

use std::time::Duration;

use ebbdb_base::{SeqNo, Stall};
use ebbdb_compaction::usage;
use ebbdb_manifest::TimeSource;
use parking_lot::Mutex;

use super::history::{Activity, History, Sample};
use crate::engine::Engine;

const INTERVAL: Duration = Duration::from_mins(10);
/// A smaller database keeps its history in memory only.
const STORED_FROM_BYTES: u64 = 1 << 20;

/// Its lock is held over I/O, and comes before all but the one that `close` holds.
pub(crate) struct Sampler(Mutex<State>);

#[derive(Default)]
struct State {
    history: History,
    has_read_file: bool,
    /// By the monotonic clock.
    due: Duration,
    /// The counts at the last two turns, the older first. They run from the clock's origin and from the open.
    marks: [Activity; 2],
}

impl Sampler {
    pub(crate) fn new(now: Duration) -> Self {
        Self(Mutex::new(State { marks: [Activity { span: now, ..Activity::default() }; 2], ..State::default() }))
    }

    /// Background work calls this every few seconds.
    pub(crate) fn tick(&self, engine: &Engine) {
        // The status is checked under the lock, so that no file is written once `close` has let the directory go.
        if let Some(mut state) = self.0.try_lock()
            && state.due <= engine.env().clock.monotonic()
            && engine.status.check_writable().is_ok()
        {
            state.take_turn(engine, false);
        }
    }

    /// A program that runs briefly and often has only this turn.
    pub(crate) fn close(&self, engine: &Engine) {
        let mut state = self.0.lock();
        let is_due = state.due <= engine.env().clock.monotonic();
        if engine.status.check_failure().is_ok() && (is_due || state.history.activity.oldest_snapshot_age.is_some()) {
            state.take_turn(engine, true);
        }
    }

    /// The samples up to the present, and what has lately been going on: here, or else in a writer beside this reader.
    pub(super) fn review(&self, engine: &Engine) -> History {
        let mut state = self.0.lock();
        let (present, own) = (sample(engine), since(&state.marks[0], counts(engine)));
        if !engine.status.is_read_only() {
            state.read_file_once(engine);
            return History { samples: [&state.history.samples[..], &[present]].concat(), activity: own };
        }
        let mut history = History::read(engine.env(), &engine.dir.path, engine.store.catalog().id);
        let last = history.samples.last();
        if last.is_none_or(|last| present.wall.since(last.wall) > 2 * INTERVAL) {
            history.activity = own;
        }
        // The writer may have sampled commits that are not on the disk.
        if last.is_none_or(|last| last.seq <= present.seq && last.time <= present.time) {
            history.samples.push(present);
        }
        history
    }
}

impl State {
    fn take_turn(&mut self, engine: &Engine, is_closing: bool) {
        let counts = counts(engine);
        self.marks = [self.marks[1], counts];
        self.due = counts.span + INTERVAL;
        let mut activity = since(&self.marks[0], counts);
        activity.oldest_snapshot_age.take_if(|_| is_closing);
        self.read_file_once(engine);

        let present = sample(engine);
        if let Some(last) = self.history.samples.last() {
            let has_same_time = engine.timeline.source() == TimeSource::System || last.time == present.time;
            let is_same = has_same_time && last.seq == present.seq && last.live_bytes == present.live_bytes;
            let wait = INTERVAL.saturating_sub(present.wall.since(last.wall));
            // An earlier run has taken this turn.
            if !is_closing && wait > INTERVAL / 10 {
                self.due = counts.span + wait;
                return;
            }
            if is_same && activity.is_quiet() && self.history.activity.is_quiet() {
                return;
            }
        }
        self.history.push(present);
        self.history.activity = activity;
        if self.has_read_file
            && let Err(error) = self.history.write(engine.env(), &engine.dir.path, engine.store.catalog().id)
        {
            tracing::warn!(target: "ebbdb", %error, "cannot save the history for health checks");
        }
    }

    fn read_file_once(&mut self, engine: &Engine) {
        let views = engine.store.families().into_iter().filter_map(|family| family.shared_view().ok());
        if self.has_read_file || views.map(|view| view.tree.bytes()).sum::<u64>() < STORED_FROM_BYTES {
            return;
        }
        self.has_read_file = true;
        let stored = History::read(engine.env(), &engine.dir.path, engine.store.catalog().id);
        let own = std::mem::replace(&mut self.history.samples, stored.samples);
        own.into_iter().for_each(|sample| self.history.push(sample));
    }
}

fn sample(engine: &Engine) -> Sample {
    let time = engine.timeline.now();
    let live_bytes = engine.store.families().into_iter().filter_map(|family| {
        let tree = &family.shared_view().ok()?.tree;
        Some((family.id, usage(tree, &tree.ttl().expiry(SeqNo::MAX, time)).live_bytes))
    });
    let live_bytes = live_bytes.collect();
    let upload_time = median_upload_time(engine.monitor.state.lock().recent_checkpoints.make_contiguous());
    Sample { wall: engine.timeline.wall(), time, seq: engine.timeline.visible(), upload_time, live_bytes }
}

pub(super) fn median_upload_time(checkpoints: &[ebbdb_checkpoint::Figures]) -> Option<Duration> {
    let mut times: Vec<_> = checkpoints.iter().map(|checkpoint| checkpoint.upload_time).collect();
    times.sort_unstable();
    times.get(times.len() / 2).copied()
}

fn counts(engine: &Engine) -> Activity {
    let (families, dropped) = engine.store.families_and_dropped_counts();
    let total = families.iter().fold(dropped, |total, family| total + family.counts.sum());
    let now = engine.env().clock.monotonic();
    Activity {
        span: now,
        memory_budget_bytes: engine.resources.memory.bytes() as u64,
        cache_hits: total.cache_hits,
        cache_misses: total.cache_misses,
        stalled: Stall::ALL.map(|cause| engine.committer.stalls.get(cause).1),
        oldest_snapshot_age: engine.snapshots.census().1.map(|since| now.saturating_sub(since)),
    }
}

fn since(mark: &Activity, counts: Activity) -> Activity {
    Activity {
        span: counts.span.saturating_sub(mark.span),
        cache_hits: counts.cache_hits.saturating_sub(mark.cache_hits),
        cache_misses: counts.cache_misses.saturating_sub(mark.cache_misses),
        stalled: std::array::from_fn(|cause| counts.stalled[cause].saturating_sub(mark.stalled[cause])),
        ..counts
    }
}
