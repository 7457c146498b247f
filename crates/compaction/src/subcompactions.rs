//! Cuts the front of a merge into subcompactions that threads can rewrite side by side.

use std::sync::Arc;

use ebbdb_base::{KeyOrder, Span};
use ebbdb_sst::RANGE_DELETES_MAX;
use ebbdb_tree::Run;

use crate::job::LOOKAHEAD_TABLES;

/// A subcompaction reads at most this many tables' worth, so that a step needs little room.
const TABLES_PER_SUBCOMPACTION_MAX: u64 = 4;

/// A span of keys, and a table size that divides its bytes evenly, so that the last table is not tiny.
pub(crate) struct Subcompaction {
    pub(crate) span: Span,
    pub(crate) table_bytes: u64,
}

/// Up to `count` subcompactions from the start of `span`. They end at the edges of the largest run's tables, or of any
/// run's if no run is much larger than the rest. There are fewer if those edges are too far apart.
pub(crate) fn cut(
    inputs: &[Arc<Run>],
    span: &Span,
    table_bytes: u64,
    count: usize,
    order: &KeyOrder,
) -> Vec<Subcompaction> {
    let all_bytes = inputs.iter().map(|run| run.bytes()).fold(0, u64::saturating_add);
    let largest = (0..inputs.len()).max_by_key(|&at| inputs[at].bytes());
    let guides = largest.filter(|&at| inputs[at].bytes() >= all_bytes / 4).map_or(inputs, |at| &inputs[at..=at]);
    let starts = guides.iter().flat_map(|run| run.virtual_tables_in(span).iter().skip(1).take(LOOKAHEAD_TABLES));
    let mut ends: Vec<_> = starts.map(|virtual_table| &virtual_table.span().start).chain([&span.end]).collect();
    ends.sort_by(|left, right| order.compare_edges(left.borrowed(), right.borrowed()));
    ends.dedup_by(|later, earlier| !order.precedes(earlier, later));
    let (mut subcompactions, mut start) = (Vec::new(), span.start.clone());
    for end in ends {
        let keys = Span { start: start.clone(), end: end.clone() };
        let bytes: u64 = inputs
            .iter()
            .flat_map(|run| run.virtual_tables_in(&keys))
            .map(|virtual_table| virtual_table.bytes_in(&keys, order))
            .sum();
        if subcompactions.len() == count || bytes > TABLES_PER_SUBCOMPACTION_MAX * table_bytes {
            break;
        }
        // A rewrite holds all the range tombstones of its subcompaction in memory, where they are far larger than on disk.
        let range_deletes: usize = inputs
            .iter()
            .flat_map(|run| run.virtual_tables_in(&keys))
            .map(|virtual_table| virtual_table.properties().range_deletes.len())
            .sum();
        let is_full = bytes >= table_bytes / 4 * 3 || range_deletes >= RANGE_DELETES_MAX;
        if is_full || *end == span.end {
            let tables = ((bytes + table_bytes / 2) / table_bytes).max(1);
            start = end.clone();
            subcompactions.push(Subcompaction {
                span: keys,
                table_bytes: (bytes / tables + bytes / tables / 16).max(table_bytes / 2).max(1),
            });
        }
    }
    subcompactions
}
