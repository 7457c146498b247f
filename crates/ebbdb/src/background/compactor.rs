//! Schedules compactions: which family to look at and when, and which runs are taken.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::time::Duration;

use ebbdb_base::{FamilyId, Result, Timestamp};
use ebbdb_compaction::{Job, Moment, Plan, Readers, Workshop, backlog, excess_runs, next_look, pick};
use ebbdb_manifest::{RunId, TimeSource};
use ebbdb_ratelimit::{Condition, IoLimit, Notice};
use parking_lot::Mutex;

use super::flusher::SLEEP_MAX;
use super::retry::Retry;
use super::{Lane, Next, catching_panics};
use crate::engine::{Engine, FamilyState, Install, View};
use crate::monitor::Effort;

/// Jobs take turns step by step, so that a long one does not hold up the short ones.
const JOBS_MAX: usize = 8;
/// This many runs over its style's bound, a family is behind, though not yet enough to slow writers.
const BEHIND_RUNS: usize = 2;
/// With no limit on I/O, compaction rests this many times as long as it works while a checkpoint is uploaded.
const REST_FOR_UPLOADS: u32 = 3;
const UPLOAD_RECHECK: Duration = Duration::from_millis(50);
const LOOK_INTERVAL_MIN: Duration = Duration::from_millis(250);
/// `close` finishes compactions up to this many bytes, so that a program which runs briefly and often keeps up.
const CLOSING_BYTES_MAX: u64 = 4 << 20;

pub(crate) struct Compactor {
    pub(super) state: Mutex<State>,
    /// The bits of the largest backlog of any family.
    backlog: AtomicU64,
    /// The earliest event time at which some family wants a look.
    next_event_look: AtomicU64,
}

#[derive(Default)]
pub(super) struct State {
    pub(super) watches: BTreeMap<FamilyId, Watch>,
    /// The families whose picks may have changed, in the order in which they did.
    to_look_at: VecDeque<FamilyId>,
    /// Jobs between two steps.
    pub(super) parked: VecDeque<Task>,
    /// Steps under way, manual ones included.
    pub(super) running: usize,
    retry: Retry,
    /// Held while some family is behind, so that a limit which tunes itself gives compaction more.
    behind: Option<Notice>,
    /// Until when compaction leaves the disk to an upload, by the monotonic clock.
    yields_until: Duration,
}

pub(super) struct Watch {
    family: Arc<FamilyState>,
    pub(super) busy: Vec<RunId>,
    /// Manual compactions that wait for the family's jobs to leave its runs.
    pub(super) waiting: usize,
    is_queued: bool,
    /// When to look again, by the database's time and by the system's.
    look_at_time: Option<Timestamp>,
    look_at_wall: Timestamp,
    /// Whether it has work that waits for event time to become durable.
    awaits_durable_time: bool,
    backlog: f64,
    is_behind: bool,
    /// What the family had flushed when it last had neither writes nor work.
    flushed_by_last_rest: u64,
}

pub(super) struct Task {
    pub(super) family: Arc<FamilyState>,
    pub(super) job: Job,
    effort: Effort,
}

impl Default for Compactor {
    fn default() -> Self {
        Self { state: Mutex::default(), backlog: AtomicU64::new(0), next_event_look: AtomicU64::new(u64::MAX) }
    }
}

impl State {
    pub(super) fn watch(&mut self, family: &Arc<FamilyState>) -> &mut Watch {
        self.watches.entry(family.id).or_insert_with(|| Watch {
            family: family.clone(),
            busy: Vec::new(),
            waiting: 0,
            is_queued: false,
            look_at_time: None,
            look_at_wall: Timestamp::MAX,
            awaits_durable_time: false,
            backlog: 0.0,
            is_behind: false,
            flushed_by_last_rest: 0,
        })
    }

    fn queue_where(&mut self, is_due: impl Fn(&Watch) -> bool) {
        for (&id, watch) in self.watches.iter_mut().filter(|(_, watch)| !watch.is_queued && is_due(watch)) {
            watch.is_queued = true;
            self.to_look_at.push_back(id);
        }
    }

    pub(super) fn queue(&mut self, family: &Arc<FamilyState>) {
        let watch = self.watch(family);
        let compacted = family.view().ok().filter(|view| !view.is_compaction_paused);
        (watch.backlog, watch.is_behind) =
            compacted.map_or((0.0, false), |view| (backlog(&view.tree), excess_runs(&view.tree) >= BEHIND_RUNS));
        if !std::mem::replace(&mut watch.is_queued, true) {
            self.to_look_at.push_back(family.id);
        }
    }

    /// Frees the runs of a job that has ended.
    pub(super) fn release(&mut self, task: &Task) {
        self.watch(&task.family).busy.retain(|run| !task.job.runs().contains(run));
        self.queue(&task.family);
    }

    fn is_idle(&self) -> bool {
        self.to_look_at.is_empty() && self.parked.is_empty() && self.running == 0
    }
}

impl Compactor {
    /// Has the family's picks looked at again.
    pub(crate) fn look_at(&self, engine: &Engine, family: &Arc<FamilyState>) {
        family.engine.get_or_init(|| engine.this.clone());
        let mut state = self.state.lock();
        state.queue(family);
        let watch = state.watch(family);
        if watch.is_behind {
            self.publish_backlog(&mut state, engine);
        }
        engine.wake(Lane::Compaction);
    }

    /// For when the oldest snapshot has gone. They may come and go very often, so this only brings the next look nearer.
    pub(crate) fn look_at_all_soon(&self, engine: &Engine) {
        let soon = engine.timeline.wall().plus(LOOK_INTERVAL_MIN);
        let mut has_changed = false;
        for watch in self.state.lock().watches.values_mut().filter(|watch| watch.look_at_wall > soon) {
            (watch.look_at_wall, has_changed) = (soon, true);
        }
        if has_changed {
            engine.wake(Lane::Compaction);
        }
    }

    pub(crate) fn time_advanced(&self, engine: &Engine, now: Timestamp) {
        if self.next_event_look.load(SeqCst) <= now.as_millis() {
            self.next_event_look.store(u64::MAX, SeqCst);
            engine.wake(Lane::Compaction);
        }
    }

    pub(crate) fn durable_time_advanced(&self, engine: &Engine) {
        self.state.lock().queue_where(|watch| watch.awaits_durable_time);
        engine.wake(Lane::Compaction);
    }

    /// From 0, where writers begin to slow, to 1, where they wait.
    #[inline]
    pub(crate) fn backlog(&self) -> f64 {
        f64::from_bits(self.backlog.load(Relaxed))
    }

    fn publish_backlog(&self, state: &mut State, engine: &Engine) {
        let is_behind = !state.is_idle() && state.watches.values().any(|watch| watch.is_behind);
        state.behind = is_behind
            .then(|| state.behind.take().unwrap_or_else(|| engine.resources.limiter.notice(Condition::Backlog)));
        // Nobody waits for work that is not coming.
        let worst =
            if state.is_idle() { 0.0 } else { state.watches.values().map(|watch| watch.backlog).fold(0.0, f64::max) };
        self.backlog.store(worst.to_bits(), Relaxed);
    }

    pub(crate) fn wait_while_far_behind(&self, engine: &Engine) -> Result<()> {
        self.wait_until(engine, |_| self.backlog() < 1.0)
    }

    /// Returns once no compaction is running or due.
    pub(crate) fn wait_until_idle(&self, engine: &Engine) -> Result<()> {
        engine.follow_clock();
        self.state.lock().queue_where(|_| true);
        engine.wake(Lane::Compaction);
        self.wait_until(engine, State::is_idle)
    }

    #[cold]
    fn wait_until(&self, engine: &Engine, is_done: impl Fn(&State) -> bool) -> Result<()> {
        let since = self.state.lock().retry.attempts();
        engine.wait_for(|| {
            let mut state = self.state.lock();
            if is_done(&state) {
                return Some(engine.status.check_failure());
            }
            let verdict = state.retry.verdict(since);
            if verdict.is_none() && state.retry.is_failing() {
                engine.wake(Lane::Compaction);
            }
            verdict.map(Err)
        })
    }

    pub(crate) fn is_running(&self) -> bool {
        self.state.lock().running > 0
    }

    pub(crate) fn work(&self, engine: &Engine) -> Next {
        engine.follow_clock();
        let readers = engine.readers();
        let (time, wall) = (engine.timeline.now(), engine.timeline.wall());
        let mut state = self.state.lock();
        // Checked under the lock, so that `close` either sees this step running or keeps it from starting.
        if engine.status.check_writable().is_err() {
            return Next::WhenWoken;
        }
        let started = engine.env().clock.monotonic();
        if let Some(delay) = state.retry.remaining(started) {
            return Next::After(delay);
        }
        if state.yields_until > started && self.backlog() == 0.0 && must_yield(engine) {
            return Next::After((state.yields_until - started).min(UPLOAD_RECHECK));
        }
        state.queue_where(|watch| watch.look_at_time.is_some_and(|due| due <= time) || watch.look_at_wall <= wall);
        let had_work = !state.to_look_at.is_empty();
        let task = catching_panics("compaction's pick", || Ok(next_task(&mut state, engine, &readers)));
        let Some(mut task) = task.map_err(|error| engine.fail(error)).ok().flatten() else {
            if state.is_idle() {
                state.retry.succeeded();
            }
            self.publish_backlog(&mut state, engine);
            let next = self.next_turn(&state, engine, time, wall);
            drop(state);
            engine.signal.notify();
            return if had_work { Next::Now } else { next };
        };
        state.running += 1;
        let attempt = state.retry.begin();
        if !state.parked.is_empty() || !state.to_look_at.is_empty() {
            engine.wake(Lane::Compaction);
        }
        drop(state);

        let stepped = task.step(engine).map_err(|error| engine.fail(error));
        let mut state = self.state.lock();
        match stepped {
            Ok(true) if state.watch(&task.family).waiting == 0 => {
                state.retry.succeeded();
                state.queue(&task.family);
                state.parked.push_back(task);
            }
            Ok(_) => state.release(&task),
            Err(error) => {
                state.retry.failed(attempt, error, engine.env().clock.monotonic());
                state.release(&task);
            }
        }
        state.running -= 1;
        let ended = engine.env().clock.monotonic();
        state.yields_until = ended + ended.saturating_sub(started) * REST_FOR_UPLOADS;
        self.publish_backlog(&mut state, engine);
        drop(state);
        engine.signal.notify();
        Next::Now
    }

    fn next_turn(&self, state: &State, engine: &Engine, time: Timestamp, wall: Timestamp) -> Next {
        let by_time = state.watches.values().filter_map(|watch| watch.look_at_time).min();
        let by_wall = state.watches.values().map(|watch| watch.look_at_wall.since(wall)).fold(SLEEP_MAX, Duration::min);
        if engine.timeline.source() == TimeSource::System {
            return Next::After(by_time.map_or(by_wall, |due| due.since(time).min(by_wall)));
        }
        self.next_event_look.store(by_time.map_or(u64::MAX, Timestamp::as_millis), SeqCst);
        // An advance since `time` was read has not seen that store.
        Next::After(if by_time.is_some_and(|due| due <= engine.timeline.now()) { LOOK_INTERVAL_MIN } else { by_wall })
    }

    /// For `close`, once background work has ended. Whatever fails or is too large waits for the next open.
    pub(crate) fn finish_small_work(&self, engine: &Engine) {
        let mut budget = CLOSING_BYTES_MAX;
        while engine.status.check_failure().is_ok() {
            let readers = engine.readers();
            let next = catching_panics("compaction's pick", || {
                Ok(next_task(&mut self.state.lock(), engine, &readers).map(|task| (task.remaining_bytes(), task)))
            });
            let Ok(Some((bytes, mut task))) = next else { return };
            let Some(left) = budget.checked_sub(bytes + 1) else { continue };
            budget = left;
            loop {
                match task.step(engine) {
                    Ok(true) => {}
                    Ok(false) => break,
                    Err(_) => return,
                }
            }
            self.state.lock().release(&task);
        }
    }

    pub(crate) fn close(&self) {
        *self.state.lock() = State::default();
    }
}

/// Under a limit, the limiter sees to this.
fn must_yield(engine: &Engine) -> bool {
    let limiter = &engine.resources.limiter;
    engine.tuning.has_threads && limiter.is_uploading() && limiter.limit() == IoLimit::None
}

/// A new job if there is room for one, and otherwise the parked one whose turn it is.
fn next_task(state: &mut State, engine: &Engine, readers: &Readers) -> Option<Task> {
    // A parked job goes first every other time, so that a stream of new ones cannot starve it.
    let is_parked_first = state.retry.attempts().is_multiple_of(2) && !state.parked.is_empty();
    while !is_parked_first
        && state.parked.len() + state.running < JOBS_MAX
        && let Some(id) = state.to_look_at.pop_front()
    {
        let Some(watch) = state.watches.get_mut(&id) else { continue };
        watch.is_queued = false;
        let Ok(view) = watch.family.shared_view() else {
            (watch.backlog, watch.is_behind) = (0.0, false);
            if watch.waiting == 0 {
                state.watches.remove(&id);
            }
            continue;
        };
        if let Some(plan) = watch.look(engine, &view, readers) {
            watch.busy.extend(&plan.runs);
            return Some(Task::new(&watch.family, &view, plan));
        }
    }
    state.parked.pop_front()
}

pub(crate) fn moment<'a>(engine: &Engine, view: &View, readers: &Readers, busy: &'a [RunId]) -> Moment<'a> {
    Moment {
        oldest: readers.oldest(view.tree.ttl()),
        wall: engine.timeline.wall(),
        is_system_time: engine.timeline.source() == TimeSource::System,
        has_filter: view.filter.is_some(),
        table_bytes: engine.tuning.table_sizes().target(&view.tree, 0),
        burst_bytes: 0,
        busy,
    }
}

impl Watch {
    fn look(&mut self, engine: &Engine, view: &View, readers: &Readers) -> Option<Plan> {
        let now = engine.timeline.now();
        let present = moment(engine, view, readers, &self.busy);
        let (by_time, by_wall) = next_look(&view.tree, &present, now);
        let least = if present.is_system_time { LOOK_INTERVAL_MIN } else { Duration::from_millis(1) };
        // A stream's last watermark takes event time to its end, after which no later time comes.
        self.look_at_time = by_time.map(|interval| now.plus(interval.max(least))).filter(|&due| due > now);
        self.look_at_wall = present.wall.plus(by_wall.max(LOOK_INTERVAL_MIN));
        if by_time.is_some() {
            engine.store.lineage().release_expired(self.family.id, &present.oldest.expiry);
        }
        if self.waiting > 0 || view.is_compaction_paused {
            return None;
        }
        let flushed_bytes = self.family.counts.flushed_bytes();
        // While files are held, a merge that is merely cheap would take disk and free none.
        let is_at_rest = view.memtables.is_empty() && engine.store.held_files().is_none();
        let burst_bytes = if is_at_rest { flushed_bytes - self.flushed_by_last_rest } else { 0 };
        let plan = pick(&view.tree, &Moment { burst_bytes, ..present });
        if is_at_rest && plan.is_none() && self.busy.is_empty() {
            self.flushed_by_last_rest = flushed_bytes;
        }
        self.awaits_durable_time =
            plan.is_none() && by_time.is_some() && !present.is_system_time && now > readers.durable_time && {
                let once_durable = Readers { durable_time: now, ..readers.clone() };
                pick(&view.tree, &moment(engine, view, &once_durable, &self.busy)).is_some()
            };
        if self.awaits_durable_time {
            engine.flusher.flush_by(engine, now);
        }
        plan
    }
}

impl Task {
    pub(super) fn new(family: &Arc<FamilyState>, view: &View, plan: Plan) -> Self {
        let effort = Effort { input_bytes: plan.input_bytes(&view.tree), ..Effort::default() };
        Self { family: family.clone(), job: Job::new(plan), effort }
    }

    /// Does and installs one step. Says whether there was one.
    pub(super) fn step(&mut self, engine: &Engine) -> Result<bool> {
        let started = engine.env().clock.monotonic();
        let has_stepped = self.rewrite_and_install(engine)?;
        self.effort.duration += engine.env().clock.monotonic().saturating_sub(started);
        if !has_stepped {
            engine.monitor.compacted(&self.family, self.job.plan().trigger, self.effort);
        }
        Ok(has_stepped)
    }

    fn rewrite_and_install(&mut self, engine: &Engine) -> Result<bool> {
        catching_panics("compaction", || {
            // The view comes first: a snapshot that is taken later sees all that is in it.
            let Ok(view) = self.family.view_of_tables() else { return Ok(false) };
            let readers = engine.readers();
            let (sizes, operator) = (engine.tuning.table_sizes(), view.operator.as_deref());
            let workshop = Workshop {
                tree: &view.tree,
                readers: &readers,
                operator,
                dir: &engine.compaction_dir,
                reserve: &|bytes| engine.resources.memory.reserve(bytes),
                sizes,
                time_source: engine.timeline.source(),
                width: engine
                    .tuning
                    .width(engine.resources.buffers.unflushed() == 0 || engine.compactor.backlog() > 0.0),
            };
            let Some(outcome) = self.job.step(&workshop, view.filter.as_deref(), engine.timeline.wall())? else {
                return Ok(false);
            };
            drop(view);
            if !outcome.edit.changes.is_empty() {
                let bytes: u64 = outcome.tables.iter().map(|table| table.slice.bytes()).sum();
                engine.store.install(
                    engine,
                    Install { tables: outcome.tables, changes_answers: outcome.changes_answers, ..Install::default() },
                    |_| outcome.edit,
                )?;
                self.family.counts.update(|counts| counts.compacted_bytes += bytes);
                self.effort.written_bytes += bytes;
            }
            Ok(true)
        })
    }

    /// About how much it has yet to read.
    pub(super) fn remaining_bytes(&self) -> u64 {
        self.family.view().map_or(0, |view| self.job.plan().bytes_to_read(&view.tree))
    }
}
