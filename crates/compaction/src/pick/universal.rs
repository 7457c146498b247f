//! The universal style: runs are merged whole.
//!
//! In an expiring family a merge takes only runs that expire at about the same time, a window, so that the result is
//! dropped unread when its time comes. Only many dead versions justify merging across windows.

use std::ops::Range;
use std::time::Duration;

use ebbdb_base::{Span, Timestamp};
use ebbdb_tree::Tree;

use super::{PickInput, Policy, best_group, bytes_of, expiry_times, hull, is_expiring};
use crate::accounting::OverlapEstimate;
use crate::{Plan, Trigger};

pub(super) fn runs_max(tree: &Tree, policy: &Policy) -> usize {
    if is_expiring(tree) { policy.expiring_runs_max } else { policy.universal_runs_max }
}

pub(super) fn pick(tree: &Tree, input: &PickInput<'_>) -> Option<Plan> {
    let is_expiring = is_expiring(tree);
    let dead_share_max = if is_expiring { input.policy.expiring_dead_share_max } else { input.policy.dead_share_max };
    let (group, trigger) = space(tree, input, dead_share_max)
        .map(|group| (group, Trigger::Space))
        .or_else(|| {
            (!is_expiring).then(|| similar_sizes(tree, input)).flatten().map(|group| (group, Trigger::SizeRatio))
        })
        .or_else(|| run_count(tree, input, is_expiring).map(|group| (group, Trigger::RunCount)))?;
    input.merge(tree, group, &Span::ALL, trigger)
}

/// If over `dead_share_max` of the family is dead versions, the group that frees the most for each byte written.
fn space(tree: &Tree, input: &PickInput<'_>, dead_share_max: f64) -> Option<Range<usize>> {
    if tree.runs.len() < 2 || !input.busy.is_empty() {
        return None;
    }
    // Fresh versions are what kill older ones, so the groups worth trying start at the newest run.
    let mut overlap = OverlapEstimate::new(tree, &input.oldest.expiry);
    let kept = tree.runs.iter().map(|run| {
        overlap.add(run);
        overlap.kept_share()
    });
    let (_, end) = kept.zip(1..).skip(1).min_by(|left, right| left.0.total_cmp(&right.0))?;
    (overlap.dead_share() > dead_share_max).then_some(0..end)
}

/// The newest group of enough runs in which none is much larger than those before it.
fn similar_sizes(tree: &Tree, input: &PickInput<'_>) -> Option<Range<usize>> {
    (0..tree.runs.len()).find_map(|start| {
        let mut largest = tree.runs[start].bytes();
        let similar = (start..tree.runs.len()).take_while(|&at| {
            let is_similar = tree.runs[at].bytes() <= 2 * largest;
            largest = largest.max(tree.runs[at].bytes());
            is_similar && input.is_free(tree, at..at + 1)
        });
        let count = similar.count();
        (count >= input.policy.similar_runs_min).then_some(start..start + count)
    })
}

fn run_count(tree: &Tree, input: &PickInput<'_>, is_expiring: bool) -> Option<Range<usize>> {
    let count = tree.runs.len();
    if count.saturating_sub(input.busy.len().saturating_sub(1)) <= runs_max(tree, input.policy) {
        return None;
    }
    if !is_expiring {
        return best_group(tree, input, 0..count, |_| true);
    }
    let lives = Lives::of(tree);
    let mut window = window(tree, input).max(Duration::from_millis(1));
    loop {
        let group = best_group(tree, input, 0..count, |group| lives.fit(group, window));
        if group.is_some() || !input.busy.is_empty() || window > Timestamp::MAX.since(Timestamp::ZERO) {
            return group;
        }
        window *= 2;
    }
}

/// The groups of several runs of a size that fill a window, oldest first. No later flush belongs in one, so merging it
/// early writes no more than merging it when runs have piled up.
pub(super) fn full_windows(tree: &Tree, input: &PickInput<'_>) -> Vec<Range<usize>> {
    let (lives, window) = (Lives::of(tree), window(tree, input));
    let (mut groups, mut end) = (Vec::new(), tree.runs.len());
    while let Some(beyond) = (0..end.saturating_sub(1)).rfind(|&newest| !lives.fit(newest..end, window)) {
        let group = beyond + 1..end;
        let largest = tree.runs[group.clone()].iter().map(|run| run.bytes()).max().unwrap_or(0);
        if group.len() >= input.policy.similar_runs_min && bytes_of(tree, group.clone()) / 2 >= largest {
            groups.push(group);
        }
        end = beyond + 1;
    }
    groups
}

/// From when to when each run expires.
struct Lives {
    times: Vec<Option<Range<Timestamp>>>,
    /// Jitter, or a mix of deadlines, spreads every run. A window is that much wider.
    spread: Duration,
}

impl Lives {
    fn of(tree: &Tree) -> Self {
        let times: Vec<_> = (tree.runs.iter())
            .map(|run| {
                run.virtual_tables().iter().filter_map(|virtual_table| expiry_times(tree, virtual_table)).reduce(hull)
            })
            .collect();
        let spread = times.iter().map(|times| times.as_ref().map_or(Duration::ZERO, length)).min().unwrap_or_default();
        Self { times, spread }
    }

    fn fit(&self, group: Range<usize>, window: Duration) -> bool {
        let timed = self.times[group].iter().flatten().filter(|times| times.start != Timestamp::MAX);
        timed.cloned().reduce(hull).is_none_or(|all| length(&all) <= window + self.spread)
    }
}

fn length(times: &Range<Timestamp>) -> Duration {
    times.end.since(times.start)
}

/// How long a window is.
pub(super) fn window(tree: &Tree, input: &PickInput<'_>) -> Duration {
    let by_deadlines = || {
        let latest = tree
            .runs
            .first()?
            .virtual_tables()
            .iter()
            .filter_map(|virtual_table| virtual_table.properties().deadlines.latest())
            .min()?;
        Some(latest.since(input.oldest.expiry.now))
    };
    tree.ttl().ttl().or_else(by_deadlines).unwrap_or_default() / input.policy.windows
}
