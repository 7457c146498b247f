//! The FIFO style: the oldest tables are dropped whole. Runs are merged only to keep their number bounded.

use std::ops::Range;
use std::time::Duration;

use ebbdb_base::{Span, Timestamp};
use ebbdb_manifest::Style;
use ebbdb_tree::{Tree, VirtualTable};

use super::{PickInput, best_group, bytes_of};
use crate::{Method, Plan, Trigger};

/// A family in another style has none.
#[derive(Default, PartialEq)]
pub(super) struct Limits {
    max_bytes: Option<u64>,
    pub(super) max_age: Option<Duration>,
}

pub(super) fn limits(tree: &Tree) -> Limits {
    match tree.settings().style {
        Some(Style::Fifo { max_bytes, max_age }) => Limits { max_bytes, max_age },
        _ => Limits::default(),
    }
}

/// Whether the order of the runs decides what is dropped next. Merging new data into an old run would then have it
/// dropped before its time.
pub(crate) fn keeps_runs_apart(tree: &Tree) -> bool {
    limits(tree) != Limits::default()
}

/// Drops as many tables of the oldest run as the limits need, oldest first. The size never takes the newest run.
pub(super) fn drop_oldest(tree: &Tree, input: &PickInput<'_>) -> Option<Plan> {
    let Limits { max_bytes, max_age } = limits(tree);
    let oldest =
        tree.runs.len().checked_sub(1).filter(|&at| keeps_runs_apart(tree) && input.is_free(tree, at..at + 1))?;
    let mut excess = max_bytes.filter(|_| oldest > 0).map_or(0, |max| tree.bytes().saturating_sub(max));
    let mut virtual_tables: Vec<(usize, &VirtualTable)> =
        tree.runs[oldest].virtual_tables().iter().enumerate().collect();
    virtual_tables
        .sort_by_key(|(_, virtual_table)| (virtual_table.properties().age.newest, virtual_table.entry().seqs.1));
    virtual_tables.retain(|(_, virtual_table)| {
        let is_dropped =
            excess > 0 || max_age.is_some_and(|max| input.wall.since(virtual_table.properties().age.newest) >= max);
        excess = excess.saturating_sub(virtual_table.bytes());
        is_dropped
    });
    virtual_tables.sort_by_key(|&(position, _)| position);
    let spans: Vec<_> = virtual_tables.iter().map(|(_, virtual_table)| virtual_table.span().clone()).collect();
    (!spans.is_empty()).then(|| Plan::dropping(tree, oldest, spans, Method::DropLive, Trigger::Fifo))
}

pub(super) fn merge_runs(tree: &Tree, input: &PickInput<'_>) -> Option<Plan> {
    let (count, parts) = (tree.runs.len(), input.policy.fifo_parts);
    if count <= input.policy.fifo_runs_max || !input.busy.is_empty() {
        return None;
    }
    let flushed = |at: usize| {
        tree.runs[at]
            .virtual_tables()
            .iter()
            .map(|virtual_table| virtual_table.properties().age.newest)
            .max()
            .unwrap_or(Timestamp::MAX)
    };
    let part_bytes = tree.bytes() / u64::from(parts);
    let is_small = |group: &Range<usize>| bytes_of(tree, group.clone()) <= part_bytes;
    // A run was flushed after the one under it, which bounds the age of its oldest data.
    let is_brief = |group: &Range<usize>| {
        let covered = flushed(group.start).since(flushed(group.end.min(count - 1)));
        limits(tree).max_age.is_none_or(|max| covered <= max / parts)
    };
    let group = best_group(tree, input, 0..count, |group| is_small(&group) && is_brief(&group))
        .or_else(|| best_group(tree, input, 0..count, |group| is_small(&group)))?;
    input.merge(tree, group, &Span::ALL, Trigger::RunCount)
}
