//! Schedules compactions: asks the pickers when a family may have changed, and gives the jobs their turns.

mod agenda;
mod manual;
mod task;

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::time::Duration;

use ebbdb_base::{ErrorKind, Result, Timestamp};
use ebbdb_compaction::{Backlog, PickInput, Plan, Policy, backlog, next_check, pick};
use ebbdb_executor::{Lane, Next, Retry, SLEEP_MAX, catching_panics};
use ebbdb_manifest::TimeSource;
use ebbdb_ratelimit::{Condition, IoLimit, Notice, Priority};
use ebbdb_sst::TableDir;
use ebbdb_tree::Readers;
use parking_lot::Mutex;

use self::agenda::{Agenda, Tracked};
use self::task::Task;
use crate::context::Context;
use crate::family::{FamilyState, Moment, SuperVersion};
use crate::files::LiveFiles;
use crate::resources::ByteCost;
use crate::sealed::SealPolicy;
use crate::snapshots::Snapshots;
use crate::versions::VersionSet;

/// Jobs take turns step by step, so that a long one does not hold up the short ones. This many may be under way, or
/// two for each thread.
const JOBS_MIN: usize = 8;
/// With this many runs over its style's bound a family is behind, though not yet enough to slow writers.
const BEHIND_RUNS: usize = 2;
/// With no limit on I/O, compaction rests this many times as long as it works while a checkpoint is uploaded.
const REST_FOR_UPLOADS: u32 = 3;
const UPLOAD_RECHECK: Duration = Duration::from_millis(50);
/// The passing of the system's time has a family checked at most this often.
const CHECK_INTERVAL_MIN: Duration = Duration::from_millis(250);
/// Read costs and snapshots are polled at an interval that doubles within these bounds while nothing is read.
const POLL_INTERVALS: std::ops::RangeInclusive<Duration> = Duration::from_millis(20)..=Duration::from_secs(1);
/// `close` finishes compactions up to this many bytes, so that a program which runs briefly and often keeps up.
const CLOSING_BYTES_MAX: u64 = 4 << 20;

pub(crate) struct Compactor {
    context: Arc<Context>,
    versions: Arc<VersionSet>,
    files: Arc<LiveFiles>,
    snapshots: Arc<Snapshots>,
    seals: Arc<SealPolicy>,
    policy: Policy,
    /// The database's directory, under compaction's share of the I/O limit.
    pub(crate) dir: Arc<TableDir>,
    /// What compactions have lately taken for each byte that they wrote.
    pub(crate) cost: ByteCost,
    state: Mutex<CompactorState>,
    /// The highest pressure of any family, as the bits of an `f64`.
    pressure: AtomicU64,
    /// The earliest event time at which some family is to be checked.
    next_event_check: AtomicU64,
}

#[derive(Default)]
struct CompactorState {
    agenda: Agenda,
    /// Jobs between two steps.
    parked: VecDeque<Task>,
    /// Steps under way, manual ones included.
    running: usize,
    retry: Retry,
    /// Whether the disk has refused a job, and has taken no whole one since without the reserve's help.
    is_disk_full: bool,
    /// Held while some family is behind, so that a limit which tunes itself gives compaction more.
    behind: Option<Notice>,
    /// Until when compaction leaves the disk to an upload, by the monotonic clock.
    yields_until: Duration,
    next_poll: Duration,
    poll_interval: Duration,
}

impl CompactorState {
    fn is_idle(&self) -> bool {
        !self.agenda.has_queued() && self.parked.is_empty() && self.running == 0
    }
}

/// What compaction would do in a family if no job were under way.
pub(crate) struct Outlook {
    pub(crate) plan: Option<Plan>,
    pub(crate) backlog: Backlog,
}

impl Compactor {
    pub(crate) fn new(
        context: Arc<Context>,
        versions: Arc<VersionSet>,
        files: Arc<LiveFiles>,
        snapshots: Arc<Snapshots>,
        seals: Arc<SealPolicy>,
    ) -> Self {
        let (dir, next_event_check) = (context.limited_dir(Priority::Compaction), AtomicU64::new(u64::MAX));
        let (policy, cost, state, pressure) = Default::default();
        Self { context, versions, files, snapshots, seals, policy, dir, cost, state, pressure, next_event_check }
    }

    /// Has the pickers asked about a family that has changed.
    pub(crate) fn check(&self, family: &Arc<FamilyState>) {
        let mut state = self.state.lock();
        self.queue(&mut state, family);
        (state.next_poll, state.poll_interval) = (Duration::ZERO, Duration::ZERO);
        if state.agenda.behind.contains_key(&family.id) {
            self.publish_pressure(&mut state);
        }
        self.context.background.wake(Lane::Compaction);
    }

    pub(crate) fn event_time_advanced(&self, now: Timestamp) {
        if self.next_event_check.load(SeqCst) <= now.as_millis() {
            self.next_event_check.store(u64::MAX, SeqCst);
            self.context.background.wake(Lane::Compaction);
        }
    }

    pub(crate) fn event_time_stored(&self) {
        let agenda = &mut self.state.lock().agenda;
        agenda.queue(agenda.awaiting_durable_time.clone());
        self.context.background.wake(Lane::Compaction);
    }

    /// How far compaction is behind: from 0, where writers begin to slow, to 1, where they wait.
    #[inline]
    pub(crate) fn pressure(&self) -> f64 {
        f64::from_bits(self.pressure.load(Relaxed))
    }

    pub(crate) fn outlook(&self, view: &SuperVersion, readers: &Readers) -> Outlook {
        let costs = self.state.lock().agenda.get(view.tree.id).map(|tracked| tracked.read_costs.clone());
        let input = PickInput { read_costs: &costs.unwrap_or_default(), ..self.input(view, readers, None) };
        Outlook { plan: pick(&view.tree, &input), backlog: backlog(&view.tree, &input) }
    }

    pub(crate) fn wait_while_far_behind(&self) -> Result<()> {
        self.wait_until(false, |_| self.pressure() < 1.0)
    }

    /// Returns once no compaction is running or due.
    pub(crate) fn wait_until_idle(&self) -> Result<()> {
        self.state.lock().agenda.queue_all();
        self.context.background.wake(Lane::Compaction);
        self.wait_until(true, CompactorState::is_idle)
    }

    pub(crate) fn is_running(&self) -> bool {
        self.state.lock().running > 0
    }

    /// Does one step of one job.
    pub(crate) fn work(&self) -> Next {
        let (readers, started) = (self.snapshots.readers(), self.context.monotonic());
        let mut state = self.state.lock();
        // The status is checked under the lock, so that `close` either sees this step or keeps it from starting.
        if self.context.status.check_writable().is_err() {
            return Next::WhenWoken;
        }
        if let Some(delay) = state.retry.remaining(started) {
            return Next::After(delay);
        }
        if state.yields_until > started && self.pressure() == 0.0 && self.must_yield_to_upload() {
            return Next::After((state.yields_until - started).min(UPLOAD_RECHECK));
        }
        self.queue_due(&mut state, &readers, started);
        let had_work = state.agenda.has_queued();
        let task = catching_panics("compaction's pick", || Ok(self.next_task(&mut state, &readers)));
        let Some(mut task) = task.map_err(|error| self.context.fail(error)).ok().flatten() else {
            if state.is_idle() {
                state.retry.succeeded();
                state.is_disk_full = false;
            }
            self.publish_pressure(&mut state);
            let next = if had_work { Next::Now } else { self.next_turn(&state, started) };
            drop(state);
            self.context.background.notify();
            return next;
        };
        state.running += 1;
        let (attempt, was_disk_full) = (state.retry.begin(started), state.is_disk_full);
        if !state.parked.is_empty() || state.agenda.has_queued() {
            self.context.background.wake(Lane::Compaction);
        }
        drop(state);

        let stepped = self.step(&mut task, was_disk_full).map_err(|error| self.context.fail(error));
        let ended = self.context.monotonic();
        let mut state = self.state.lock();
        match stepped {
            Ok(true) if state.agenda.track(&task.family).waiting == 0 => {
                state.retry.succeeded();
                self.queue(&mut state, &task.family);
                state.parked.push_back(task);
            }
            Ok(has_more) => {
                // Only a whole job shows that there is room, because a single step may have written nothing.
                state.is_disk_full &= has_more || task.job.plan().method.frees_space();
                self.release(&mut state, &task);
            }
            Err(error) => {
                let is_disk_full = error.kind() == ErrorKind::NoSpace;
                // After the first refusal the jobs that free space get their turn at once, with the reserve's room.
                if was_disk_full || !is_disk_full {
                    let free = self.context.free_bytes().filter(|&free| is_disk_full && free < task.remaining_bytes());
                    state.retry.failed(attempt, error, ended, free);
                }
                state.is_disk_full |= is_disk_full;
                self.release(&mut state, &task);
            }
        }
        state.running -= 1;
        state.yields_until = ended + ended.saturating_sub(started) * REST_FOR_UPLOADS;
        self.publish_pressure(&mut state);
        drop(state);
        self.context.background.notify();
        Next::Now
    }

    /// Runs small jobs for `close`, after background work has ended. Failed and large jobs wait for the next open.
    pub(crate) fn finish_small_work(&self) {
        let mut budget = CLOSING_BYTES_MAX;
        while self.context.status.check_failure().is_ok() {
            let readers = self.snapshots.readers();
            let next = catching_panics("compaction's pick", || {
                Ok(self.next_task(&mut self.state.lock(), &readers).map(|task| (task.remaining_bytes(), task)))
            });
            let Ok(Some((bytes, mut task))) = next else { return };
            let Some(left) = budget.checked_sub(bytes + 1) else { continue };
            budget = left;
            loop {
                match self.step(&mut task, false) {
                    Ok(true) => {}
                    Ok(false) => break,
                    Err(_) => return,
                }
            }
            self.release(&mut self.state.lock(), &task);
        }
    }

    pub(crate) fn close(&self) {
        *self.state.lock() = CompactorState::default();
    }

    fn input<'a>(&'a self, view: &SuperVersion, readers: &Readers, tracked: Option<&'a Tracked>) -> PickInput<'a> {
        static NO_READS: BTreeMap<ebbdb_manifest::RunId, u64> = BTreeMap::new();
        PickInput {
            policy: &self.policy,
            oldest: readers.oldest(view.tree.ttl()),
            wall: self.context.timeline.wall.trusted(),
            is_system_time: self.context.timeline.source() == TimeSource::System,
            has_filter: view.filter.is_some(),
            is_writing: !view.memtables.is_empty(),
            is_disk_full: false,
            table_bytes: self.context.tuning.table_sizes().target(&view.tree, 0),
            read_costs: tracked.map_or(&NO_READS, |tracked| &tracked.read_costs),
            busy: tracked.map_or(&[], |tracked| &tracked.busy),
        }
    }

    /// Puts a family on the agenda, and notes how far it is behind.
    fn queue(&self, state: &mut CompactorState, family: &Arc<FamilyState>) {
        let tracked = state.agenda.track(family);
        let backlog =
            family.view().ok().filter(|view| !view.is_compaction_paused).map_or_else(Backlog::default, |view| {
                tracked.sample_reads(&view.tree, &self.policy);
                backlog(&view.tree, &self.input(&view, &Readers::default(), Some(tracked)))
            });
        if backlog.excess_runs >= BEHIND_RUNS {
            state.agenda.behind.insert(family.id, backlog.pressure);
        } else {
            state.agenda.behind.remove(&family.id);
        }
        state.agenda.queue([family.id]);
    }

    fn queue_due(&self, state: &mut CompactorState, readers: &Readers, now: Duration) {
        let timeline = &self.context.timeline;
        state.agenda.queue_due(timeline.trusted(), timeline.wall.trusted());
        if now >= state.next_poll {
            let oldest_snapshot = readers.snapshots.first().map(|&(seq, time)| Moment { seq, time });
            let is_read = state.agenda.poll(oldest_snapshot, &self.policy);
            let interval = if is_read { Duration::ZERO } else { 2 * state.poll_interval };
            state.poll_interval = interval.clamp(*POLL_INTERVALS.start(), *POLL_INTERVALS.end());
            state.next_poll = now + state.poll_interval;
        }
    }

    /// Frees the runs of a job that has ended.
    fn release(&self, state: &mut CompactorState, task: &Task) {
        let tracked = state.agenda.track(&task.family);
        tracked.busy.retain(|run| !task.job.runs().contains(run));
        tracked.read_costs.retain(|run, _| !task.job.runs().contains(run));
        self.queue(state, &task.family);
    }

    fn publish_pressure(&self, state: &mut CompactorState) {
        // With no job queued or running the backlog cannot shrink, so writers must not wait for it.
        let worst = state.agenda.behind.values().copied().reduce(f64::max).filter(|_| !state.is_idle());
        let limiter = &self.context.resources.limiter;
        state.behind = worst.map(|_| state.behind.take().unwrap_or_else(|| limiter.notice(Condition::Backlog)));
        self.pressure.store(worst.unwrap_or(0.0).to_bits(), Relaxed);
    }

    #[cold]
    fn wait_until(&self, insists: bool, is_done: impl Fn(&CompactorState) -> bool) -> Result<()> {
        let waiter = self.state.lock().retry.waiter(insists);
        self.context.wait_for(|| {
            let mut state = self.state.lock();
            if is_done(&state) {
                return Some(self.context.status.check_failure());
            }
            let refusal = state.retry.refusal(waiter, self.context.monotonic(), || self.context.free_bytes());
            if refusal.is_none() && state.retry.failure().is_some() {
                self.context.background.wake(Lane::Compaction);
            }
            refusal.map(Err)
        })
    }

    /// Under an I/O limit, the limiter already gives uploads their share before compaction.
    fn must_yield_to_upload(&self) -> bool {
        let limiter = &self.context.resources.limiter;
        limiter.is_uploading() && limiter.limit() == IoLimit::None
    }

    fn next_turn(&self, state: &CompactorState, now: Duration) -> Next {
        let (agenda, timeline) = (&state.agenda, &self.context.timeline);
        let by_age = agenda.by_age.next().map(|due| due.since(timeline.wall.trusted()));
        let by_poll = agenda.needs_polling().then(|| state.next_poll.saturating_sub(now));
        let due = agenda.by_expiry.next();
        let by_expiry = if timeline.source() == TimeSource::System {
            due.map(|due| due.since(timeline.trusted()))
        } else {
            self.next_event_check.store(due.map_or(u64::MAX, Timestamp::as_millis), SeqCst);
            // An advance of event time just before that store has not woken anybody.
            due.filter(|&due| due <= timeline.now()).map(|_| CHECK_INTERVAL_MIN)
        };
        Next::After([by_age, by_poll, by_expiry].into_iter().flatten().fold(SLEEP_MAX, Duration::min))
    }

    /// A new job if there is room for one, and otherwise the parked one whose turn it is.
    fn next_task(&self, state: &mut CompactorState, readers: &Readers) -> Option<Task> {
        // A parked job goes first every other time, so that a stream of new ones cannot starve it.
        let is_parked_first = state.retry.attempts().is_multiple_of(2) && !state.parked.is_empty();
        while !is_parked_first
            && state.parked.len() + state.running < JOBS_MIN.max(self.context.full_parallelism().subcompactions)
            && let Some(family) = state.agenda.pop()
        {
            let Ok(view) = family.shared_view() else {
                state.agenda.forget(family.id);
                continue;
            };
            self.set_reminders(&mut state.agenda, &view, readers);
            if let Some(plan) = self.pick_for(state, &family, &view, readers) {
                state.agenda.track(&family).busy.extend(&plan.runs);
                return Some(Task::new(&family, &view, plan));
            }
        }
        state.parked.pop_front()
    }

    /// Notes what, short of an edit, could change the family's pick.
    fn set_reminders(&self, agenda: &mut Agenda, view: &SuperVersion, readers: &Readers) {
        let (tree, input, now) = (&view.tree, self.input(view, readers, None), self.context.timeline.trusted());
        let next = next_check(tree, &input, now);
        let least = if input.is_system_time { CHECK_INTERVAL_MIN } else { Duration::from_millis(1) };
        // A stream's last watermark takes event time to its end, after which no later time comes.
        let by_expiry = next.by_expiry.map(|interval| now.plus(interval.max(least))).filter(|&due| due > now);
        agenda.by_expiry.set(tree.id, by_expiry);
        agenda.by_age.set(tree.id, Some(input.wall.plus(next.by_age.max(CHECK_INTERVAL_MIN))));
        agenda.sampled.extend((tree.runs.len() > 1).then_some(tree.id));
        if next.by_expiry.is_some() {
            self.versions.checkpoints.chains().release_expired(tree.id, &input.oldest.expiry);
        }
        if let Some(&(seq, time)) = readers.snapshots.first() {
            let holds_time = next.by_expiry.is_some() && readers.durable_time.since(time) >= least;
            if holds_time || tree.virtual_tables().any(|virtual_table| virtual_table.entry().seqs.1 > seq) {
                agenda.held_by_snapshot.insert(tree.id, Moment { seq, time });
            }
        }
    }

    fn pick_for(
        &self,
        state: &mut CompactorState,
        family: &Arc<FamilyState>,
        view: &SuperVersion,
        readers: &Readers,
    ) -> Option<Plan> {
        let tracked = state.agenda.track(family);
        if tracked.waiting > 0 || view.is_compaction_paused {
            return None;
        }
        tracked.sample_reads(&view.tree, &self.policy);
        let is_disk_full = state.is_disk_full;
        let pick_as =
            |readers| pick(&view.tree, &PickInput { is_disk_full, ..self.input(view, readers, Some(tracked)) });
        let (plan, timeline) = (pick_as(readers), &self.context.timeline);
        let once_durable = Readers { durable_time: timeline.now(), ..readers.clone() };
        let is_time_unflushed =
            timeline.source() == TimeSource::Event && once_durable.durable_time > readers.durable_time;
        if plan.is_none() && is_time_unflushed && family.is_timed() && pick_as(&once_durable).is_some() {
            state.agenda.awaiting_durable_time.insert(family.id);
            self.seals.seal_by(once_durable.durable_time);
        }
        plan
    }
}
