//! Cuts the front of a merge into pieces that threads can rewrite side by side.

use std::sync::Arc;

use ebbdb_base::{KeyOrder, Span};
use ebbdb_sst::RANGE_DELETES_MAX;
use ebbdb_tree::Run;

use crate::job::LOOKAHEAD_SLICES;

/// A piece reads at most this many tables' worth, so that a step needs little room.
const TABLES_PER_PIECE_MAX: u64 = 4;

/// Some keys, and the size of tables that leaves no stub at their end.
pub(crate) struct Piece {
    pub(crate) span: Span,
    pub(crate) table_bytes: u64,
}

/// Up to `count` pieces from the start of `span`. They end where tables of the largest run do, or of any run in a merge
/// of many alike. There are fewer where those are too far apart.
pub(crate) fn cut(inputs: &[Arc<Run>], span: &Span, table_bytes: u64, count: usize, order: &KeyOrder) -> Vec<Piece> {
    let all_bytes = inputs.iter().map(|run| run.bytes()).fold(0, u64::saturating_add);
    let largest = (0..inputs.len()).max_by_key(|&at| inputs[at].bytes());
    let guides = largest.filter(|&at| inputs[at].bytes() >= all_bytes / 4).map_or(inputs, |at| &inputs[at..=at]);
    let starts = guides.iter().flat_map(|run| run.slices_in(span).iter().skip(1).take(LOOKAHEAD_SLICES));
    let mut ends: Vec<_> = starts.map(|slice| &slice.span().start).chain([&span.end]).collect();
    ends.sort_by(|left, right| order.compare_edges(left.borrowed(), right.borrowed()));
    ends.dedup_by(|later, earlier| !order.precedes(earlier, later));
    let (mut pieces, mut start) = (Vec::new(), span.start.clone());
    for end in ends {
        let piece = Span { start: start.clone(), end: end.clone() };
        let bytes: u64 =
            inputs.iter().flat_map(|run| run.slices_in(&piece)).map(|slice| slice.bytes_in(&piece, order)).sum();
        if pieces.len() == count || bytes > TABLES_PER_PIECE_MAX * table_bytes {
            break;
        }
        // A rewrite holds all the range tombstones of its piece in memory, where they are far larger than on disk.
        let range_deletes: usize =
            inputs.iter().flat_map(|run| run.slices_in(&piece)).map(|slice| slice.summary().range_deletes.len()).sum();
        let is_full = bytes >= table_bytes / 4 * 3 || range_deletes >= RANGE_DELETES_MAX;
        if is_full || *end == span.end {
            let tables = ((bytes + table_bytes / 2) / table_bytes).max(1);
            start = end.clone();
            pieces.push(Piece {
                span: piece,
                table_bytes: (bytes / tables + bytes / tables / 16).max(table_bytes / 2).max(1),
            });
        }
    }
    pieces
}
