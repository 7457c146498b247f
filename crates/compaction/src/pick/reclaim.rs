//! What every style does to give space back.

use std::time::Duration;

use ebbdb_base::{SeqNo, Span};
use ebbdb_manifest::{Slice, Style, Tree};

use super::{Moment, Plan, Trigger, expiry_times, universal};
use crate::accounting::{expired_bytes, expired_share};

/// Over this share of expired bytes in a family, its worst table is rewritten.
const EXPIRED_SHARE_MAX: f64 = 0.15;
/// The same for a table in which nothing more is about to expire, so that waiting gains nothing.
const SETTLED_EXPIRED_SHARE_MAX: f64 = 0.04;
/// A rewrite for tombstones or dead versions must remove this share of the entries that it reads.
const GARBAGE_SHARE_MIN: f64 = 1.0 / 3.0;
const SMALL_NEIGHBOURS_MIN: usize = 4;
const DEFAULT_PERIOD: Duration = Duration::from_secs(30 * 24 * 3600);
const DERIVED_PERIOD_MIN: Duration = Duration::from_secs(10);

/// The slices of the free runs, with their runs' positions, oldest run first.
fn free_slices<'a>(tree: &'a Tree, moment: &'a Moment<'_>) -> impl Iterator<Item = (usize, &'a Slice)> {
    let free = (0..tree.runs.len()).rev().filter(|&at| moment.is_free(tree, at..at + 1));
    free.flat_map(|at| tree.runs[at].slices().iter().map(move |slice| (at, slice)))
}

fn under<'a>(tree: &'a Tree, at: usize, span: &'a Span) -> impl Iterator<Item = &'a Slice> {
    tree.runs[at + 1..].iter().flat_map(|run| run.slices_in(span))
}

fn is_seen_by_all(slice: &Slice, moment: &Moment<'_>) -> bool {
    slice.entry().seqs.1 <= moment.oldest.seq
}

/// Drops the slices of one run that hold nothing live and hide nothing live, or that a range tombstone covers.
pub(super) fn dead_tables(tree: &Tree, moment: &Moment<'_>) -> Option<Plan> {
    let expiry = &moment.oldest.expiry;
    let is_dead = |at: usize, slice: &Slice| {
        is_seen_by_all(slice, moment)
            && slice.has_nothing_live(expiry)
            && under(tree, at, slice.span()).all(|older| older.has_nothing_live(expiry))
    };
    let is_covered = |at: usize, slice: &Slice| {
        tree.runs[..at].iter().filter(|newer| newer.has_range_deletes()).any(|newer| {
            let first = newer.slices_in(slice.span()).first();
            if !first.is_some_and(|first| first.table().has_range_delete_after(&slice.span().start)) {
                return false;
            }
            // One tombstone may be cut into a piece for each table of its run.
            let mut reached = slice.span().start.clone();
            for piece in
                newer.slices_in(slice.span()).iter().flat_map(|newer| newer.range_deletes_in(slice.span(), &tree.order))
            {
                if piece.seq <= moment.oldest.seq && !tree.order.precedes(&reached, &piece.span.start) {
                    reached = tree.order.later(&reached, &piece.span.end).clone();
                }
            }
            !tree.order.precedes(&reached, &slice.span().end)
        })
    };
    let mut dead =
        free_slices(tree, moment).filter(|&(at, slice)| is_dead(at, slice) || is_covered(at, slice)).peekable();
    let run = dead.peek()?.0;
    let spans = dead.take_while(|&(at, _)| at == run).map(|(_, slice)| slice.span().clone()).collect();
    Some(Plan { runs: vec![tree.runs[run].id()], spans, trigger: Trigger::DeadTables })
}

/// Rewrites, where it is, the table that frees the most for what it costs.
pub(super) fn expired(tree: &Tree, moment: &Moment<'_>) -> Option<Plan> {
    let expiry = &moment.oldest.expiry;
    let family_share = expired_bytes(tree, expiry) / tree.bytes().max(1) as f64;
    if family_share < SETTLED_EXPIRED_SHARE_MAX {
        return None;
    }
    let soon = expiry.now.plus(universal::window(tree, moment));
    let later = tree.ttl().expiry(moment.oldest.seq, soon);
    let candidates = free_slices(tree, moment).filter_map(|(at, slice)| {
        let share = expired_share(slice, expiry);
        // A table that is about to go whole is left to do so, unless the rest of the family cannot wait.
        let is_nearly_gone =
            expiry_times(tree, slice).is_some_and(|times| times.end > expiry.now) && slice.has_nothing_live(&later);
        let is_settled = expired_share(slice, &later) - share < 0.01;
        let bound = if is_settled { SETTLED_EXPIRED_SHARE_MAX } else { EXPIRED_SHARE_MAX };
        (!is_nearly_gone && share.min(family_share) >= bound && is_seen_by_all(slice, moment))
            .then_some((at, slice, share))
    });
    let (at, slice, _) = candidates.max_by(|left, right| left.2.total_cmp(&right.2))?;
    moment.merge(tree, at..at + 1, slice.span(), Trigger::ExpiredBytes)
}

/// Takes dense tombstones to the bottom, and rewrites tables that are mostly dead versions or mostly clipped away.
pub(super) fn garbage(tree: &Tree, moment: &Moment<'_>, style: Style) -> Option<Plan> {
    let entries = |slice: &Slice| slice.summary().entries as f64 * slice.share();
    let clipped_bytes = tree.file_bytes().saturating_sub(tree.bytes());
    let has_many_stubs = clipped_bytes > (tree.bytes() / 16).max(moment.table_bytes) && moment.busy.is_empty();
    free_slices(tree, moment).filter(|(_, slice)| is_seen_by_all(slice, moment)).find_map(|(at, slice)| {
        let summary = slice.summary();
        let tombstones = summary.tombstones as f64 * slice.share();
        let is_dense = |count: f64, among: f64| count > 0.0 && count >= GARBAGE_SHARE_MIN * among;
        if is_dense(tombstones, entries(slice)) && !matches!(style, Style::Fifo { .. }) {
            let plan = moment.merge(tree, at..tree.runs.len(), slice.span(), Trigger::Garbage)?;
            let read = entries(slice) + under(tree, at, &plan.spans[0]).map(entries).sum::<f64>();
            // Each tombstone is taken to remove one entry beside itself.
            if is_dense(2.0 * tombstones, read) {
                return Some(plan);
            }
        }
        if let Some(plan) = range_deleted(tree, moment, at, slice) {
            return Some(plan);
        }
        let is_wasteful =
            is_dense(summary.shadowed as f64, summary.entries as f64) || (has_many_stubs && slice.share() < 0.75);
        is_wasteful.then(|| Plan::merge(tree, at..at + 1, slice.span(), Trigger::Garbage))
    })
}

/// Takes range tombstones to the bottom if they hide much of the tables under them, or have no more to hide there.
fn range_deleted(tree: &Tree, moment: &Moment<'_>, at: usize, slice: &Slice) -> Option<Plan> {
    /// Many tombstones are judged by a sample.
    const SAMPLES: usize = 32;
    let deletes = &slice.summary().range_deletes;
    if deletes.is_empty() {
        return None;
    }
    let stride = deletes.len().div_ceil(SAMPLES);
    let sample = (0..deletes.len())
        .rev()
        .step_by(stride)
        .filter_map(|at| deletes.get(at).span.intersection(slice.span(), &tree.order));
    let hidden: u64 = sample
        .map(|span| under(tree, at, &span).map(|older| older.mean_bytes_in(&span, &tree.order)).sum::<u64>())
        .sum();
    let touched: u64 = under(tree, at, slice.span()).map(Slice::bytes).sum();
    let is_worth_it =
        touched == 0 || hidden as f64 * stride as f64 >= GARBAGE_SHARE_MIN * (touched + slice.bytes()) as f64;
    is_worth_it.then(|| moment.merge(tree, at..tree.runs.len(), slice.span(), Trigger::Garbage))?
}

/// For a disk that is nearly full: whole tables first, then the rewrite that needs the least room for what it frees.
pub fn rescue(tree: &Tree, moment: &Moment<'_>) -> Option<Plan> {
    const SHARE_MIN: f64 = 0.01;
    dead_tables(tree, moment).or_else(|| {
        let shares =
            free_slices(tree, moment).map(|(at, slice)| (at, slice, expired_share(slice, &moment.oldest.expiry)));
        let room_needed = |(_, slice, share): &(usize, &Slice, f64)| slice.bytes() as f64 * (1.0 - share);
        let worthwhile = shares.filter(|&(_, slice, share)| share >= SHARE_MIN && is_seen_by_all(slice, moment));
        let (at, slice, _) = worthwhile.min_by(|left, right| room_needed(left).total_cmp(&room_needed(right)))?;
        moment.merge(tree, at..at + 1, slice.span(), Trigger::ExpiredBytes)
    })
}

/// How long a table may go uncompacted.
pub(super) fn period(tree: &Tree, moment: &Moment<'_>) -> Duration {
    // Twice the TTL, so that a table which expires whole is never rewritten first.
    let lifetime = tree.ttl().ttl().map(|ttl| ttl + tree.settings().jitter.unwrap_or_default());
    let derived = lifetime.filter(|_| moment.is_system_time).map(|lifetime| (2 * lifetime).max(DERIVED_PERIOD_MIN));
    tree.settings().compaction_period.or(derived).unwrap_or(DEFAULT_PERIOD)
}

/// Takes a table that is older than the period all the way to the bottom.
pub(super) fn periodic(tree: &Tree, moment: &Moment<'_>, style: Style) -> Option<Plan> {
    let is_asked_for = tree.settings().compaction_period.is_some();
    if matches!(style, Style::Fifo { .. }) && !is_asked_for {
        return None;
    }
    let period = period(tree, moment).max(Duration::from_millis(1));
    let could_shrink = |at: usize, slice: &Slice| {
        let summary = slice.summary();
        let has_garbage = summary.tombstones + summary.shadowed > 0
            || !summary.range_deletes.is_empty()
            || slice.is_clipped()
            || expired_share(slice, &moment.oldest.expiry) > 0.0
            || under(tree, at, slice.span()).next().is_some();
        // While a snapshot holds time back, what looks overdue may only be waiting to be dropped.
        moment.has_filter || (has_garbage && moment.oldest.seq == SeqNo::MAX)
    };
    let is_due = |&(at, slice): &(usize, &Slice)| {
        moment.wall.since(slice.summary().age.unmerged_since) >= period && (is_asked_for || could_shrink(at, slice))
    };
    // Newest run first: its trip to the bottom renews the tables on the way.
    let (at, slice) = free_slices(tree, moment).filter(is_due).last()?;
    moment.merge(tree, at..tree.runs.len(), slice.span(), Trigger::Periodic)
}

/// Merges neighbouring small tables of one run, which frequent flushes of ascending keys leave behind.
pub(super) fn small_tables(tree: &Tree, moment: &Moment<'_>) -> Option<Plan> {
    let is_small = |slice: &Slice| crate::job::is_small(slice, moment.table_bytes) && !slice.is_full();
    (0..tree.runs.len()).find_map(|at| {
        let mut groups = tree.runs[at].slices().chunk_by(|left, right| is_small(left) && is_small(right));
        let group = groups.find(|group| group.len() >= SMALL_NEIGHBOURS_MIN)?;
        let span = group[0].span().hull(group[group.len() - 1].span(), &tree.order);
        moment.merge(tree, at..at + 1, &span, Trigger::SmallTables)
    })
}
