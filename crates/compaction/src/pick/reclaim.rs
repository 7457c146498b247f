//! What every style does to give space back.

use std::time::Duration;

use ebbdb_base::{SeqNo, Span};
use ebbdb_manifest::Style;
use ebbdb_tree::{Tree, VirtualTable};

use super::{PickInput, expiry_times, fifo, universal};
use crate::accounting::{expired_bytes, expired_share};
use crate::{Method, Plan, Trigger};

/// The virtual tables of the free runs, with their runs' positions, oldest run first.
fn free_tables<'a>(tree: &'a Tree, input: &'a PickInput<'_>) -> impl Iterator<Item = (usize, &'a VirtualTable)> {
    let free = (0..tree.runs.len()).rev().filter(|&at| input.is_free(tree, at..at + 1));
    free.flat_map(|at| tree.runs[at].virtual_tables().iter().map(move |virtual_table| (at, virtual_table)))
}

fn under<'a>(tree: &'a Tree, at: usize, span: &'a Span) -> impl Iterator<Item = &'a VirtualTable> {
    tree.runs[at + 1..].iter().flat_map(|run| run.virtual_tables_in(span))
}

fn is_fifo(tree: &Tree) -> bool {
    matches!(tree.settings().style, Some(Style::Fifo { .. }))
}

fn is_seen_by_all(virtual_table: &VirtualTable, input: &PickInput<'_>) -> bool {
    virtual_table.entry().seqs.1 <= input.oldest.seq
}

/// Drops the virtual tables of one run that hold nothing live and hide nothing live, or that a range tombstone covers.
pub(super) fn dead_tables(tree: &Tree, input: &PickInput<'_>) -> Option<Plan> {
    let expiry = &input.oldest.expiry;
    let is_dead = |at: usize, virtual_table: &VirtualTable| {
        is_seen_by_all(virtual_table, input)
            && virtual_table.has_nothing_live(expiry)
            && under(tree, at, virtual_table.span()).all(|older| older.has_nothing_live(expiry))
    };
    let is_covered = |at: usize, virtual_table: &VirtualTable| {
        tree.runs[..at].iter().filter(|newer| newer.has_range_deletes()).any(|newer| {
            let first = newer.virtual_tables_in(virtual_table.span()).first();
            if !first.is_some_and(|first| first.table().has_range_delete_after(&virtual_table.span().start)) {
                return false;
            }
            // One tombstone may be cut into a piece for each table of its run.
            let mut reached = virtual_table.span().start.clone();
            for piece in newer
                .virtual_tables_in(virtual_table.span())
                .iter()
                .flat_map(|newer| newer.range_deletes_in(virtual_table.span(), &tree.order))
            {
                if piece.seq <= input.oldest.seq && !tree.order.precedes(&reached, &piece.span.start) {
                    reached = tree.order.later(&reached, &piece.span.end).clone();
                }
            }
            !tree.order.precedes(&reached, &virtual_table.span().end)
        })
    };
    let mut dead = free_tables(tree, input)
        .filter(|&(at, virtual_table)| is_dead(at, virtual_table) || is_covered(at, virtual_table))
        .peekable();
    let run = dead.peek()?.0;
    let spans = dead.take_while(|&(at, _)| at == run).map(|(_, virtual_table)| virtual_table.span().clone()).collect();
    Some(Plan::dropping(tree, run, spans, Method::DropDead, Trigger::DeadTables))
}

/// Rewrites, where it is, the table that frees the most for what it costs.
pub(super) fn expired(tree: &Tree, input: &PickInput<'_>) -> Option<Plan> {
    let expiry = &input.oldest.expiry;
    let family_share = expired_bytes(tree, expiry) / tree.bytes().max(1) as f64;
    if family_share < input.policy.settled_expired_share_max {
        return None;
    }
    let soon = expiry.now.plus(universal::window(tree, input));
    let later = tree.ttl().expiry(input.oldest.seq, soon);
    let candidates = free_tables(tree, input).filter_map(|(at, virtual_table)| {
        let share = expired_share(virtual_table, expiry);
        // A table that is about to go whole is left to do so, unless the rest of the family cannot wait.
        let is_nearly_gone = expiry_times(tree, virtual_table).is_some_and(|times| times.end > expiry.now)
            && virtual_table.has_nothing_live(&later);
        let is_settled = expired_share(virtual_table, &later) - share < 0.01;
        let bound = if is_settled { input.policy.settled_expired_share_max } else { input.policy.expired_share_max };
        (!is_nearly_gone && share.min(family_share) >= bound && is_seen_by_all(virtual_table, input)).then_some((
            at,
            virtual_table,
            share,
        ))
    });
    let (at, virtual_table, _) = candidates.max_by(|left, right| left.2.total_cmp(&right.2))?;
    input
        .merge(tree, at..at + 1, virtual_table.span(), Trigger::ExpiredBytes)
        .map(|plan| plan.by(Method::RewriteSerially))
}

/// Takes dense tombstones to the bottom, and rewrites tables that are mostly dead versions or mostly clipped away.
pub(super) fn garbage(tree: &Tree, input: &PickInput<'_>) -> Option<Plan> {
    let entries = |virtual_table: &VirtualTable| virtual_table.properties().entries as f64 * virtual_table.share();
    let clipped_bytes = tree.file_bytes().saturating_sub(tree.bytes());
    let has_many_stubs = clipped_bytes > (tree.bytes() / 16).max(input.table_bytes) && input.busy.is_empty();
    let plan = free_tables(tree, input).filter(|(_, virtual_table)| is_seen_by_all(virtual_table, input)).find_map(
        |(at, virtual_table)| {
            let properties = virtual_table.properties();
            let tombstones = properties.tombstones as f64 * virtual_table.share();
            let is_dense = |count: f64, among: f64| count > 0.0 && count >= input.policy.garbage_share_min * among;
            if is_dense(tombstones, entries(virtual_table)) && !is_fifo(tree) {
                let plan = input.merge(tree, at..tree.runs.len(), virtual_table.span(), Trigger::Garbage)?;
                let read = entries(virtual_table) + under(tree, at, &plan.spans[0]).map(entries).sum::<f64>();
                // Each tombstone is taken to remove one entry beside itself.
                if is_dense(2.0 * tombstones, read) {
                    return Some(plan);
                }
            }
            if let Some(plan) = range_deleted(tree, input, at, virtual_table) {
                return Some(plan);
            }
            let is_wasteful = is_dense(properties.shadowed as f64, properties.entries as f64)
                || (has_many_stubs && virtual_table.share() < 0.75);
            is_wasteful.then(|| Plan::merge(tree, at..at + 1, virtual_table.span(), Trigger::Garbage))
        },
    );
    plan.map(|plan| plan.by(if input.is_disk_full { Method::RewriteSerially } else { Method::Rewrite }))
}

/// Takes range tombstones to the bottom if they hide much of the tables under them, or have no more to hide there.
fn range_deleted(tree: &Tree, input: &PickInput<'_>, at: usize, virtual_table: &VirtualTable) -> Option<Plan> {
    /// Many tombstones are judged by a sample.
    const SAMPLES: usize = 32;
    let deletes = &virtual_table.properties().range_deletes;
    if deletes.is_empty() {
        return None;
    }
    let stride = deletes.len().div_ceil(SAMPLES);
    let sample = (0..deletes.len())
        .rev()
        .step_by(stride)
        .filter_map(|at| deletes.get(at).span.intersection(virtual_table.span(), &tree.order));
    let hidden: u64 = sample
        .map(|span| under(tree, at, &span).map(|older| older.mean_bytes_in(&span, &tree.order)).sum::<u64>())
        .sum();
    let touched: u64 = under(tree, at, virtual_table.span()).map(VirtualTable::bytes).sum();
    let is_worth_it = touched == 0
        || !fifo::keeps_runs_apart(tree)
            && hidden as f64 * stride as f64
                >= input.policy.garbage_share_min * (touched + virtual_table.bytes()) as f64;
    let end = if touched == 0 { at + 1 } else { tree.runs.len() };
    is_worth_it.then(|| input.merge(tree, at..end, virtual_table.span(), Trigger::Garbage))?
}

/// For a disk that is nearly full: whole tables first, then the rewrite that needs the least room.
pub fn rescue(tree: &Tree, input: &PickInput<'_>) -> Option<Plan> {
    dead_tables(tree, input).or_else(|| {
        let (at, virtual_table, _) = cheapest_rewrite(tree, input)?;
        input
            .merge(tree, at..at + 1, virtual_table.span(), Trigger::ExpiredBytes)
            .map(|plan| plan.by(Method::RewriteSerially))
    })
}

/// About how many free bytes the plan that [`rescue`] gives would need.
pub fn room_to_rescue(tree: &Tree, input: &PickInput<'_>) -> Option<u64> {
    dead_tables(tree, input).map(|_| 0).or_else(|| cheapest_rewrite(tree, input).map(|(_, _, live_bytes)| live_bytes))
}

/// The partly expired table that has the fewest live bytes, with the position of its run and the size of those bytes.
fn cheapest_rewrite<'a>(tree: &'a Tree, input: &'a PickInput<'_>) -> Option<(usize, &'a VirtualTable, u64)> {
    const SHARE_MIN: f64 = 0.01;
    let worthwhile = free_tables(tree, input)
        .filter(|(_, virtual_table)| is_seen_by_all(virtual_table, input))
        .filter_map(|(at, virtual_table)| {
            let share = expired_share(virtual_table, &input.oldest.expiry);
            (share >= SHARE_MIN).then(|| (at, virtual_table, (virtual_table.bytes() as f64 * (1.0 - share)) as u64))
        });
    worthwhile.min_by_key(|&(_, _, live_bytes)| live_bytes)
}

/// How long a table may go uncompacted.
pub(super) fn period(tree: &Tree, input: &PickInput<'_>) -> Duration {
    // Twice the TTL, so that a table which expires whole is never rewritten first.
    let lifetime = tree.ttl().ttl().map(|ttl| ttl + tree.settings().jitter.unwrap_or_default());
    let derived =
        lifetime.filter(|_| input.is_system_time).map(|lifetime| (2 * lifetime).max(input.policy.derived_period_min));
    tree.settings().compaction_period.or(derived).unwrap_or(input.policy.default_period)
}

/// Takes a table that is older than the period all the way to the bottom.
pub(super) fn periodic(tree: &Tree, input: &PickInput<'_>) -> Option<Plan> {
    let is_asked_for = tree.settings().compaction_period.is_some();
    if is_fifo(tree) && !is_asked_for {
        return None;
    }
    let period = period(tree, input).max(Duration::from_millis(1));
    let could_shrink = |at: usize, virtual_table: &VirtualTable| {
        let properties = virtual_table.properties();
        let has_garbage = properties.tombstones + properties.shadowed > 0
            || !properties.range_deletes.is_empty()
            || virtual_table.is_clipped()
            || expired_share(virtual_table, &input.oldest.expiry) > 0.0
            || under(tree, at, virtual_table.span()).next().is_some();
        // While a snapshot holds time back, what looks overdue may only be waiting to be dropped.
        input.has_filter || (has_garbage && input.oldest.seq == SeqNo::MAX)
    };
    let is_due = |&(at, virtual_table): &(usize, &VirtualTable)| {
        input.wall.since(virtual_table.properties().age.unmerged_since) >= period
            && (is_asked_for || could_shrink(at, virtual_table))
    };
    // Newest run first: its trip to the bottom renews the tables on the way.
    let (at, virtual_table) = free_tables(tree, input).filter(is_due).last()?;
    let end = if fifo::keeps_runs_apart(tree) { at + 1 } else { tree.runs.len() };
    input.merge(tree, at..end, virtual_table.span(), Trigger::Periodic).map(|plan| plan.by(Method::Rewrite))
}

/// Merges neighbouring small tables of one run, which frequent flushes of ascending keys leave behind.
pub(super) fn small_tables(tree: &Tree, input: &PickInput<'_>) -> Option<Plan> {
    let is_small = |virtual_table: &VirtualTable| {
        crate::job::is_small(virtual_table, input.table_bytes) && !virtual_table.is_full()
    };
    (0..tree.runs.len()).find_map(|at| {
        let mut groups = tree.runs[at].virtual_tables().chunk_by(|left, right| is_small(left) && is_small(right));
        let group = groups.find(|group| group.len() >= input.policy.small_neighbours_min)?;
        let span = group[0].span().hull(group[group.len() - 1].span(), &tree.order);
        input.merge(tree, at..at + 1, &span, Trigger::SmallTables).map(|plan| plan.by(Method::Join))
    })
}
