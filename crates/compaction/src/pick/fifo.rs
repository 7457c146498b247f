//! The FIFO style: the oldest runs are dropped whole. Runs are merged only to keep their number bounded.

use std::ops::Range;
use std::time::Duration;

use ebbdb_base::{Span, Timestamp};
use ebbdb_manifest::Tree;

use super::{Moment, Plan, Trigger, best_group, bytes_of};

pub(super) const RUNS_MAX: usize = 48;
/// A merged run is at most this share of the family and of its age, so that data goes in small pieces.
const PIECES: u32 = 12;

pub(super) fn pick(
    tree: &Tree,
    moment: &Moment<'_>,
    max_bytes: Option<u64>,
    max_age: Option<Duration>,
) -> Option<Plan> {
    let count = tree.runs.len();
    let flushed = |at: usize| {
        tree.runs[at].slices().iter().map(|slice| slice.summary().age.newest).max().unwrap_or(Timestamp::MAX)
    };
    let mut kept = count;
    while kept > 0
        && (max_bytes.is_some_and(|max| kept > 1 && bytes_of(tree, 0..kept) > max)
            || max_age.is_some_and(|max| moment.wall.since(flushed(kept - 1)) >= max))
    {
        kept -= 1;
    }
    if kept < count
        && let Some(plan) = moment.merge(tree, kept..count, &Span::ALL, Trigger::Fifo)
    {
        return Some(plan);
    }
    if count <= RUNS_MAX || !moment.busy.is_empty() {
        return None;
    }
    let piece_bytes = tree.bytes() / u64::from(PIECES);
    let is_small = |group: &Range<usize>| bytes_of(tree, group.clone()) <= piece_bytes;
    // A run was flushed after the one under it, which bounds the age of its oldest data.
    let is_brief = |group: &Range<usize>| {
        max_age.is_none_or(|max| flushed(group.start).since(flushed(group.end.min(count - 1))) <= max / PIECES)
    };
    let group = best_group(tree, moment, 0..count, |group| is_small(&group) && is_brief(&group))
        .or_else(|| best_group(tree, moment, 0..count, |group| is_small(&group)))?;
    moment.merge(tree, group, &Span::ALL, Trigger::RunCount)
}
