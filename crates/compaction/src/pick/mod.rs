//! Decides what to compact next, as a pure function of a tree and the time.

mod fifo;
mod leveled;
mod reclaim;
mod universal;

use std::ops::Range;
use std::time::Duration;

use ebbdb_base::{Span, Stamp, Timestamp};
use ebbdb_manifest::{RunId, Slice, Style, Tier, Tree};

pub use self::reclaim::rescue;
use crate::Lens;

/// Why a compaction runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Trigger {
    /// The user asked.
    Manual,
    /// Leveled: flushed runs have piled up, and go into a level.
    FreshRuns,
    /// Leveled: a level is too large for the next.
    LevelSize,
    /// Universal: several runs are of a size.
    SizeRatio,
    /// Universal: runs hold many versions of the same keys.
    Space,
    /// There are too many runs.
    RunCount,
    /// Many neighbouring tables are small.
    SmallTables,
    /// Reads spend more on extra runs than merging them costs.
    Reads,
    /// Too much of the family has expired.
    ExpiredBytes,
    /// A table holds many tombstones or dead versions, or is mostly clipped away.
    Garbage,
    /// A table has gone uncompacted for the family's period.
    Periodic,
    /// Tables hold nothing that anyone can see, and are dropped unread.
    DeadTables,
    /// FIFO: the oldest runs are over the size or the age, and are dropped unread.
    Fifo,
}

impl Trigger {
    /// Whether it removes tables and writes none.
    pub fn only_drops(self) -> bool {
        matches!(self, Self::DeadTables | Self::Fifo)
    }

    /// Whether a table that overlaps nothing is rewritten all the same.
    pub(crate) fn rewrites_everything(self) -> bool {
        matches!(self, Self::Manual | Self::ExpiredBytes | Self::Garbage | Self::Periodic)
    }
}

/// What to compact.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Plan {
    /// Neighbouring runs, newest first.
    pub runs: Vec<RunId>,
    /// One span to merge into the oldest of the runs, or any number to drop, in order.
    pub spans: Vec<Span>,
    /// Why.
    pub trigger: Trigger,
}

impl Plan {
    /// Merges `span` of the runs at `positions`. The span grows to whole tables of the oldest, which leaves no stubs.
    pub fn merge(tree: &Tree, positions: Range<usize>, span: &Span, trigger: Trigger) -> Self {
        let runs = &tree.runs[positions];
        let targets = runs.last().map_or(&[][..], |run| run.slices_in(span));
        let ends = targets.first().into_iter().chain(targets.last());
        let span = ends.fold(span.clone(), |span, slice| span.hull(slice.span(), &tree.order));
        Self { runs: runs.iter().map(|run| run.id()).collect(), spans: vec![span], trigger }
    }

    /// The size of the tables that it has yet to read.
    pub fn bytes_to_read(&self, tree: &Tree) -> u64 {
        if self.trigger.only_drops() { 0 } else { self.input_bytes(tree) }
    }

    /// The size of the tables that it has yet to read or drop.
    pub fn input_bytes(&self, tree: &Tree) -> u64 {
        let runs = tree.runs.iter().filter(|run| self.runs.contains(&run.id()));
        let spans = || self.spans.iter().filter(|span| !span.is_empty(&tree.order));
        runs.flat_map(|run| spans().flat_map(|span| run.slices_in(span))).map(Slice::bytes).sum()
    }
}

/// All that a pick depends on beside the tree.
#[derive(Clone, Copy, Debug)]
pub struct Moment<'a> {
    /// The oldest reader, by whose time space may be reclaimed.
    pub oldest: Lens,
    /// The system's time, by which tables age.
    pub wall: Timestamp,
    /// Whether the database's time is the system's.
    pub is_system_time: bool,
    /// Whether the family has a user's filter.
    pub has_filter: bool,
    /// The size of a full table.
    pub table_bytes: u64,
    /// If the family has no unflushed writes, what it has flushed since it last rested. Otherwise zero.
    pub burst_bytes: u64,
    /// The runs that other jobs hold.
    pub busy: &'a [RunId],
}

impl Moment<'_> {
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
        let sum = |bytes: fn(&Slice) -> u64| tree.slices().map(|slice| bytes(slice) as f64).sum::<f64>();
        sum(|slice| slice.summary().deadlines.bytes) > 9.0 * sum(|slice| slice.summary().timeless_bytes)
    }
}

/// The most pressing compaction that needs no busy run.
pub fn pick(tree: &Tree, moment: &Moment<'_>) -> Option<Plan> {
    let style = effective_style(tree);
    reclaim::dead_tables(tree, moment)
        .or_else(|| match style {
            Style::Leveled => leveled::pick(tree, moment),
            Style::Universal => universal::pick(tree, moment),
            Style::Fifo { max_bytes, max_age } => fifo::pick(tree, moment, max_bytes, max_age),
            style => unreachable!("{style:?} has no picker"),
        })
        .or_else(|| reclaim::expired(tree, moment))
        .or_else(|| reclaim::garbage(tree, moment, style))
        .or_else(|| reclaim::periodic(tree, moment, style))
        .or_else(|| reclaim::small_tables(tree, moment))
        .or_else(|| for_reads(tree, moment, style))
}

/// When there is nothing else to do, merges the newest runs if reads have paid for it, or if writes have paused and
/// it costs little beside them. Windows of time and FIFO runs are worth more apart, so reads can only have a full window made one run.
fn for_reads(tree: &Tree, moment: &Moment<'_>, style: Style) -> Option<Plan> {
    /// Earlier bursts do not count, so that a few writes never set off a large merge.
    const WRITTEN_PER_BURST_BYTE_MAX: u64 = 2;
    const WRITTEN_PER_NEWER_BYTE_MAX: u64 = 64;
    if !moment.busy.is_empty() || matches!(style, Style::Fifo { .. }) {
        return None;
    }
    let is_paid_for = |group: Range<usize>| {
        tree.runs[group.start..group.end - 1].iter().map(|run| run.read_toll()).sum::<u64>() >= bytes_of(tree, group)
    };
    if style == Style::Universal && is_expiring(tree) {
        let group = universal::full_windows(tree, moment).into_iter().rfind(|group| is_paid_for(group.clone()))?;
        // Not for `Reads`, which makes its output a level.
        return moment.merge(tree, group, &Span::ALL, Trigger::RunCount);
    }
    let at_rest =
        if style == Style::Leveled { moment.burst_bytes.saturating_mul(WRITTEN_PER_BURST_BYTE_MAX) } else { 0 };
    let is_cheap = |end: usize| {
        let allowed = at_rest.min(bytes_of(tree, 0..end - 1).saturating_mul(WRITTEN_PER_NEWER_BYTE_MAX));
        end > fresh_runs(tree).min(tree.runs.len() - 1) && bytes_of(tree, 0..end) <= allowed
    };
    let end = (2..=tree.runs.len()).rfind(|&end| is_cheap(end) || is_paid_for(0..end))?;
    moment.merge(tree, 0..end, &Span::ALL, Trigger::Reads)
}

/// How far compaction is behind: writers slow down from 0, and wait at 1.
pub fn backlog(tree: &Tree) -> f64 {
    let is_leveled = effective_style(tree) == Style::Leveled;
    let slack = if is_leveled { leveled::LOADING_FRESH_RUNS_MAX - leveled::fresh_runs_max(tree) } else { 0 };
    backlog_of(excess_runs(tree), slack)
}

/// `slack` is how far the style's bound is under its highest. Writers wait at the same number of runs whatever it is,
/// so a bound that falls does not stop them.
fn backlog_of(excess: usize, slack: usize) -> f64 {
    /// From this many runs over the style's bound, and over this many more.
    const TOLERATED: usize = 8;
    const RAMP: usize = 16;
    excess.saturating_sub(TOLERATED) as f64 / (RAMP + slack) as f64
}

/// How many runs there are over the style's bound. Those from a restore hold up no writer, and do not count.
pub fn excess_runs(tree: &Tree) -> usize {
    let excess = match effective_style(tree) {
        Style::Leveled => fresh_runs(tree).saturating_sub(leveled::fresh_runs_max(tree)),
        Style::Universal => tree.runs.len().saturating_sub(universal::runs_max(tree)),
        Style::Fifo { .. } => tree.runs.len().saturating_sub(fifo::RUNS_MAX),
        style => unreachable!("{style:?} has no picker"),
    };
    let restored = tree.runs.iter().filter(|run| run.tier() == Tier::Restored).count();
    excess.saturating_sub(restored)
}

fn fresh_runs(tree: &Tree) -> usize {
    tree.runs.iter().take_while(|run| run.tier() != Tier::Level).count()
}

/// How much of the database's time, and how much of the system's, may pass before a pick could differ enough to
/// matter. The first is `None` if nothing in the tree expires.
pub fn next_look(tree: &Tree, moment: &Moment<'_>, now: Timestamp) -> (Option<Duration>, Duration) {
    const LOOKS: u32 = 32;
    let lifetimes = tree.slices().filter_map(|slice| expiry_times(tree, slice)).map(|times| times.end.since(now));
    let by_expiry = lifetimes.max().map(|longest| {
        let next_deadline = tree.slices().filter_map(|slice| slice.summary().deadlines.earliest()).min();
        tree.ttl()
            .ttl()
            .unwrap_or(longest)
            .min(next_deadline.map_or(Duration::MAX, |at| at.since(now).max(longest / LOOKS)))
    });
    let max_age = match effective_style(tree) {
        Style::Fifo { max_age: Some(max_age), .. } => max_age,
        _ => Duration::MAX,
    };
    (by_expiry.map(|lifetime| lifetime / LOOKS), reclaim::period(tree, moment).min(max_age) / LOOKS)
}

/// From when to when the entries of a slice expire, leaving out those that never do.
fn expiry_times(tree: &Tree, slice: &Slice) -> Option<Range<Timestamp>> {
    let (summary, seqs) = (slice.summary(), slice.entry().seqs);
    let earliest = [summary.written.earliest().map(Stamp::Written), summary.deadlines.earliest().map(Stamp::Deadline)];
    let stamps = slice.last_stamps().chain(earliest.into_iter().flatten());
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
    moment: &Moment<'_>,
    within: Range<usize>,
    allows: impl Fn(Range<usize>) -> bool,
) -> Option<Range<usize>> {
    /// Bounds the search when a style change leaves very many runs.
    const WIDTH_MAX: usize = 64;
    let mut best: Option<(f64, Range<usize>)> = None;
    for start in within.clone().filter(|&start| moment.is_free(tree, start..start + 1)) {
        let (mut total, mut largest) = (tree.runs[start].bytes() as f64, tree.runs[start].bytes() as f64);
        for end in start + 2..=within.end.min(start + WIDTH_MAX) {
            if !moment.is_free(tree, end - 1..end) || !allows(start..end) {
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bound_that_falls_slows_writers_and_stops_none() {
        for (excess, fall) in (0..40).flat_map(|excess| [(excess, 1), (excess, 12)]) {
            let (before, after) = (backlog_of(excess, 0), backlog_of(excess + fall, fall));
            assert_eq!(before >= 1.0, after >= 1.0, "{excess} runs over, and {fall} more");
        }
    }
}
