//! Takes the samples of a database's history.

use std::sync::Arc;
use std::time::Duration;

use ebbdb_base::SeqNo;
use ebbdb_compaction::usage;
use ebbdb_manifest::TimeSource;
use parking_lot::Mutex;

use super::{Activity, History, Sample};
use crate::context::Context;
use crate::snapshots::Snapshots;
use crate::versions::VersionSet;

const INTERVAL: Duration = Duration::from_mins(10);
/// A smaller database keeps its history in memory only.
const STORED_FROM_BYTES: u64 = 1 << 20;

pub(crate) struct Sampler {
    context: Arc<Context>,
    versions: Arc<VersionSet>,
    snapshots: Arc<Snapshots>,
    state: Mutex<SamplerState>,
}

#[derive(Default)]
struct SamplerState {
    history: History,
    has_read_file: bool,
    /// By the monotonic clock.
    due: Duration,
    /// The counts at the last two turns, the older first. They run from the clock's origin and from the open.
    marks: [Activity; 2],
}

impl Sampler {
    pub(crate) fn new(context: Arc<Context>, versions: Arc<VersionSet>, snapshots: Arc<Snapshots>) -> Self {
        let marks = [Activity { span: context.monotonic(), ..Activity::default() }; 2];
        Self { context, versions, snapshots, state: Mutex::new(SamplerState { marks, ..SamplerState::default() }) }
    }

    /// Background work calls this every few seconds.
    pub(crate) fn tick(&self) {
        if let Some(mut state) = self.state.try_lock().filter(|state| state.due <= self.context.monotonic()) {
            self.take_turn(&mut state, false);
        }
    }

    /// A program that runs briefly and often has only this turn.
    pub(crate) fn close(&self) {
        let mut state = self.state.lock();
        let is_due = state.due <= self.context.monotonic();
        if self.context.status.check_failure().is_ok()
            && (is_due || state.history.activity.oldest_snapshot_age.is_some())
        {
            self.take_turn(&mut state, true);
        }
    }

    /// The samples up to the present, and what has lately been going on: here, or else in a writer beside this reader.
    pub(crate) fn review(&self) -> History {
        let mut state = self.state.lock();
        let (present, own) = (self.sample(), since(&state.marks[0], self.counts()));
        if !self.context.status.is_read_only() {
            self.read_file_once(&mut state);
            return History { samples: [&state.history.samples[..], &[present]].concat(), activity: own };
        }
        let mut history = self.stored_history();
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

    fn take_turn(&self, state: &mut SamplerState, is_closing: bool) {
        let counts = self.counts();
        state.marks = [state.marks[1], counts];
        state.due = counts.span + INTERVAL;
        let mut activity = since(&state.marks[0], counts);
        activity.oldest_snapshot_age.take_if(|_| is_closing);
        self.read_file_once(state);

        let present = self.sample();
        if let Some(last) = state.history.samples.last() {
            let has_same_time = self.context.timeline.source() == TimeSource::System || last.time == present.time;
            let is_same = has_same_time && last.seq == present.seq && last.live_bytes == present.live_bytes;
            let wait = INTERVAL.saturating_sub(present.wall.since(last.wall));
            // An earlier run has taken this turn.
            if !is_closing && wait > INTERVAL / 10 {
                state.due = counts.span + wait;
                return;
            }
            if is_same && activity.is_quiet() && state.history.activity.is_quiet() {
                return;
            }
        }
        state.history.push(present);
        state.history.activity = activity;
        if state.has_read_file
            && let Err(error) = state.history.write(self.context.env(), &self.context.dir.path, self.versions.id)
        {
            tracing::warn!(target: "ebbdb", %error, "cannot save the history for health checks");
        }
    }

    fn read_file_once(&self, state: &mut SamplerState) {
        let views = self.versions.families.all().into_iter().filter_map(|family| family.shared_view().ok());
        if state.has_read_file || views.map(|view| view.tree.bytes()).sum::<u64>() < STORED_FROM_BYTES {
            return;
        }
        state.has_read_file = true;
        let stored = self.stored_history();
        let own = std::mem::replace(&mut state.history.samples, stored.samples);
        own.into_iter().for_each(|sample| state.history.push(sample));
    }

    fn sample(&self) -> Sample {
        let time = self.context.timeline.now();
        let live_bytes = self.versions.families.all().into_iter().filter_map(|family| {
            let tree = &family.shared_view().ok()?.tree;
            Some((family.id, usage(tree, &tree.ttl().expiry(SeqNo::MAX, time)).live_bytes))
        });
        let live_bytes = live_bytes.collect();
        let upload_time = median_upload_time(&self.context.recorder.recent_checkpoints());
        Sample {
            wall: self.context.timeline.wall.now(),
            time,
            seq: self.context.timeline.visible(),
            upload_time,
            live_bytes,
        }
    }

    fn counts(&self) -> Activity {
        let (families, dropped) = self.versions.families.all_and_dropped_counts();
        let total = families.iter().fold(dropped, |total, family| total + family.counts.sum());
        let now = self.context.monotonic();
        Activity {
            span: now,
            memory_budget_bytes: self.context.resources.memory.bytes() as u64,
            cache_hits: total.cache_hits,
            cache_misses: total.cache_misses,
            stalled: self.context.recorder.stalls().map(|stalls| stalls.duration),
            oldest_snapshot_age: self.snapshots.oldest_age(),
        }
    }

    fn stored_history(&self) -> History {
        History::read(self.context.env(), &self.context.dir.path, self.versions.id)
    }
}

pub(crate) fn median_upload_time(checkpoints: &[ebbdb_checkpoint::Figures]) -> Option<Duration> {
    let mut times: Vec<_> = checkpoints.iter().map(|checkpoint| checkpoint.upload_time).collect();
    times.sort_unstable();
    times.get(times.len() / 2).copied()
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
