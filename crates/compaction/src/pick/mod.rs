//! Decides what to compact next, as a pure function of a tree and a [`PickInput`].

mod fifo;
mod leveled;
mod policy;
mod reclaim;
mod universal;

use std::collections::BTreeMap;
use std::ops::Range;
use std::time::Duration;

use ebbdb_base::{Span, Stamp, Timestamp};
use ebbdb_manifest::{RunId, Style, Tier};
use ebbdb_tree::ReadPoint;
use ebbdb_tree::{Run, Tree, VirtualTable};

pub(crate) use self::fifo::keeps_runs_apart;
pub use self::policy::Policy;
pub use self::reclaim::{rescue, room_to_rescue};
use crate::{Method, Plan, Trigger};

/// All that a pick depends on beside the tree.
#[derive(Clone, Copy, Debug)]
pub struct PickInput<'a> {
    /// The thresholds.
    pub policy: &'a Policy,
    /// The oldest reader, by whose time space may be reclaimed.
    pub oldest: ReadPoint,
    /// The system's time, by which tables age.
    pub wall: Timestamp,
    /// Whether the database's time is the system's.
    pub is_system_time: bool,
    /// Whether the family has a user's filter.
    pub has_filter: bool,
    /// Whether the family has unflushed writes.
    pub is_writing: bool,
    /// Whether the disk has refused a compaction, so that those which free space come first.
    pub is_disk_full: bool,
    /// The size of a full table.
    pub table_bytes: u64,
    /// What reads have spent on each run being apart from the next, in bytes that are worth merging to save that.
    pub read_costs: &'a BTreeMap<RunId, u64>,
    /// The runs that other jobs hold.
    pub busy: &'a [RunId],
}

impl PickInput<'_> {
    fn read_cost(&self, run: &Run) -> u64 {
        self.read_costs.get(&run.id()).copied().unwrap_or(0)
    }

    fn is_free(&self, tree: &Tree, positions: Range<usize>) -> bool {
        tree.runs[positions].iter().all(|run| !self.busy.contains(&run.id()))
    }

    /// The plan to merge `span` of the runs at `positions`, if they are free.
    fn merge(&self, tree: &Tree, positions: Range<usize>, span: &Span, trigger: Trigger) -> Option<Plan> {
        self.is_free(tree, positions.clone()).then(|| Plan::merge(tree, positions, span, trigger))
    }
}

/// The style that was chosen, or else the one that suits the family: universal if it expires, and otherwise leveled.
pub fn effective_style(tree: &Tree) -> Style {
    tree.settings().style.unwrap_or_else(|| if is_expiring(tree) { Style::Universal } else { Style::Leveled })
}

/// Whether the family has a TTL, or nearly all that it holds has a deadline.
pub fn is_expiring(tree: &Tree) -> bool {
    tree.ttl().ttl().is_some() || {
        let sum = |bytes: fn(&VirtualTable) -> u64| {
            tree.virtual_tables().map(|virtual_table| bytes(virtual_table) as f64).sum::<f64>()
        };
        sum(|virtual_table| virtual_table.properties().deadlines.bytes)
            > 9.0 * sum(|virtual_table| virtual_table.properties().timeless_bytes)
    }
}

/// The most pressing compaction that needs no busy run.
pub fn pick(tree: &Tree, input: &PickInput<'_>) -> Option<Plan> {
    let style = effective_style(tree);
    let for_shape = || match style {
        Style::Leveled => leveled::pick(tree, input),
        Style::Universal => universal::pick(tree, input),
        Style::Fifo { .. } => fifo::merge_runs(tree, input),
        style => unreachable!("{style:?} has no picker"),
    };
    let for_space = || reclaim::expired(tree, input).or_else(|| reclaim::garbage(tree, input));
    reclaim::dead_tables(tree, input)
        .or_else(|| fifo::drop_oldest(tree, input))
        .or_else(|| if input.is_disk_full { for_space().or_else(for_shape) } else { for_shape().or_else(for_space) })
        .or_else(|| reclaim::periodic(tree, input))
        .or_else(|| reclaim::small_tables(tree, input))
        .or_else(|| for_reads(tree, input, style))
}

/// The steps of a compaction that the user has asked for, as arguments of [`manual`]. A FIFO family with a limit has a
/// step for each run, and any other family has one step for all runs.
pub fn manual_groups(tree: &Tree) -> Vec<Option<RunId>> {
    if fifo::keeps_runs_apart(tree) { tree.runs.iter().map(|run| Some(run.id())).collect() } else { vec![None] }
}

/// Rewrites `span` of one run, or with `None` of all runs into one level.
pub fn manual(tree: &Tree, run: Option<RunId>, span: &Span) -> Option<Plan> {
    let plan = match run {
        None => Plan::merge(tree, 0..tree.runs.len(), span, Trigger::Manual).into_level(),
        Some(id) => {
            let at = tree.runs.iter().position(|run| run.id() == id)?;
            Plan::merge(tree, at..at + 1, span, Trigger::Manual)
        }
    };
    (!span.is_empty(&tree.order)).then(|| plan.by(Method::Rewrite))
}

/// Merges the newest runs once reads have spent as much on looking in each of them as the merge costs. Windows of time
/// and FIFO runs are worth more apart, so there reads can only have a full window made one run.
fn for_reads(tree: &Tree, input: &PickInput<'_>, style: Style) -> Option<Plan> {
    if !input.busy.is_empty() || matches!(style, Style::Fifo { .. }) {
        return None;
    }
    let is_paid_for = |group: Range<usize>| {
        let spent: u64 = tree.runs[group.start..group.end - 1].iter().map(|run| input.read_cost(run)).sum();
        spent >= bytes_of(tree, group).max(input.table_bytes)
    };
    if style == Style::Universal && is_expiring(tree) {
        let group = universal::full_windows(tree, input).into_iter().rfind(|group| is_paid_for(group.clone()))?;
        return input.merge(tree, group, &Span::ALL, Trigger::Reads);
    }
    let end = (2..=tree.runs.len()).rfind(|&end| is_paid_for(0..end))?;
    input.merge(tree, 0..end, &Span::ALL, Trigger::Reads).map(Plan::into_level)
}

/// How far a family's compaction is behind.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Backlog {
    /// How many runs it has over its style's bound. Those from a restore hold up no writer, and do not count.
    pub excess_runs: usize,
    /// Writers slow down above 0, and wait at 1.
    pub pressure: f64,
}

/// How far compaction is behind.
pub fn backlog(tree: &Tree, input: &PickInput<'_>) -> Backlog {
    let policy = input.policy;
    let (runs, bound, highest_bound) = match effective_style(tree) {
        Style::Leveled => (l0_runs(tree), leveled::l0_runs_max(tree, input), policy.loading_l0_runs_max),
        Style::Universal => (tree.runs.len(), universal::runs_max(tree, policy), 0),
        Style::Fifo { .. } => (tree.runs.len(), policy.fifo_runs_max, 0),
        style => unreachable!("{style:?} has no picker"),
    };
    let restored = tree.runs.iter().filter(|run| run.tier() == Tier::Restored).count();
    let excess_runs = runs.saturating_sub(bound + restored);
    // Writers wait at the same number of runs whatever the bound is now, so a bound that falls does not stop them.
    let ramp = policy.slowdown_runs + highest_bound.saturating_sub(bound);
    Backlog { excess_runs, pressure: excess_runs.saturating_sub(policy.excess_runs_tolerated) as f64 / ramp as f64 }
}

fn l0_runs(tree: &Tree) -> usize {
    tree.runs.iter().take_while(|run| run.tier() != Tier::Level).count()
}

/// How long may pass before a pick could differ enough to matter.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct NextCheck {
    /// In the database's time. It is `None` if nothing in the tree expires.
    pub by_expiry: Option<Duration>,
    /// In the system's time.
    pub by_age: Duration,
}

/// When to pick again, if nothing but the time changes.
pub fn next_check(tree: &Tree, input: &PickInput<'_>, now: Timestamp) -> NextCheck {
    const CHECKS_PER_LIFETIME: u32 = 32;
    let lifetimes = tree
        .virtual_tables()
        .filter_map(|virtual_table| expiry_times(tree, virtual_table))
        .map(|times| times.end.since(now));
    let by_expiry = lifetimes.max().map(|longest| {
        let next_deadline =
            tree.virtual_tables().filter_map(|virtual_table| virtual_table.properties().deadlines.earliest()).min();
        tree.ttl()
            .ttl()
            .unwrap_or(longest)
            .min(next_deadline.map_or(Duration::MAX, |at| at.since(now).max(longest / CHECKS_PER_LIFETIME)))
    });
    let max_age = fifo::limits(tree).max_age.unwrap_or(Duration::MAX);
    NextCheck {
        by_expiry: by_expiry.map(|lifetime| lifetime / CHECKS_PER_LIFETIME),
        by_age: reclaim::period(tree, input).min(max_age) / CHECKS_PER_LIFETIME,
    }
}

/// From when to when the entries of a virtual table expire, leaving out those that never do.
fn expiry_times(tree: &Tree, virtual_table: &VirtualTable) -> Option<Range<Timestamp>> {
    let (properties, seqs) = (virtual_table.properties(), virtual_table.entry().seqs);
    let earliest =
        [properties.written.earliest().map(Stamp::Written), properties.deadlines.earliest().map(Stamp::Deadline)];
    let stamps = virtual_table.last_stamps().chain(earliest.into_iter().flatten());
    let times = stamps.filter_map(|stamp| match tree.ttl().effective_stamp(stamp, seqs.1) {
        Stamp::Timeless => None,
        Stamp::Written(time) => Some(time.plus(tree.ttl().ttl()?)),
        Stamp::Deadline(time) => Some(time),
    });
    times.map(|time| time..time).reduce(hull)
}

fn hull(left: Range<Timestamp>, right: Range<Timestamp>) -> Range<Timestamp> {
    left.start.min(right.start)..left.end.max(right.end)
}

/// Of the free groups of neighbouring runs that `allows`, the one whose merge does the most for each byte written:
/// the one that is largest beside its largest member. A group that is not allowed is not extended.
fn best_group(
    tree: &Tree,
    input: &PickInput<'_>,
    within: Range<usize>,
    allows: impl Fn(Range<usize>) -> bool,
) -> Option<Range<usize>> {
    /// Bounds the search when a style change leaves very many runs.
    const WIDTH_MAX: usize = 64;
    let mut best: Option<(f64, Range<usize>)> = None;
    for start in within.clone().filter(|&start| input.is_free(tree, start..start + 1)) {
        let (mut total, mut largest) = (tree.runs[start].bytes() as f64, tree.runs[start].bytes() as f64);
        for end in start + 2..=within.end.min(start + WIDTH_MAX) {
            if !input.is_free(tree, end - 1..end) || !allows(start..end) {
                break;
            }
            let bytes = tree.runs[end - 1].bytes() as f64;
            (total, largest) = (total + bytes, largest.max(bytes));
            if best.as_ref().is_none_or(|(growth, _)| total / largest > *growth) {
                best = Some((total / largest, start..end));
            }
        }
    }
    best.map(|(_, group)| group)
}

fn bytes_of(tree: &Tree, positions: Range<usize>) -> u64 {
    tree.runs[positions].iter().map(|run| run.bytes()).fold(0, u64::saturating_add)
}
