//! The leveled style. Levels have no fixed sizes or numbers: each is kept in proportion to the next, and one is added
//! on top when the top one has grown too large to merge level 0 into cheaply.

use ebbdb_base::{Expiry, Span};
use ebbdb_tree::{Tree, VirtualTable};

use super::{PickInput, best_group, bytes_of, l0_runs};
use crate::accounting::OverlapEstimate;
use crate::{Plan, Trigger};

/// How many level 0 runs set off a merge.
pub(super) fn l0_runs_max(tree: &Tree, input: &PickInput<'_>) -> usize {
    let (policy, l0) = (input.policy, &tree.runs[..l0_runs(tree)]);
    let has_new_keys = || {
        let nothing_expired = Expiry::default();
        let mut overlap = OverlapEstimate::new(tree, &nothing_expired);
        tree.runs.iter().for_each(|run| overlap.add(run));
        overlap.dead_share() <= policy.loading_dead_share_max
    };
    let is_loading = input.is_writing
        && l0.len() >= policy.l0_runs_max
        && bytes_of(tree, 0..l0.len()) / l0.len() as u64 >= policy.loading_run_bytes_min
        && l0.iter().all(|run| input.read_cost(run) <= policy.loading_read_cost_max)
        && has_new_keys();
    if is_loading { policy.loading_l0_runs_max } else { policy.l0_runs_max }
}

pub(super) fn pick(tree: &Tree, input: &PickInput<'_>) -> Option<Plan> {
    let (l0, l0_max) = (l0_runs(tree), l0_runs_max(tree, input));
    let ratio = input.policy.level_ratio;
    let fullness = |at: usize| (tree.runs[at].bytes() * ratio) as f64 / tree.runs[at + 1].bytes().max(1) as f64;
    let levels = (l0..tree.runs.len().saturating_sub(1)).filter(|&at| input.is_free(tree, at..at + 2));
    let fullest = levels.map(|at| (at, fullness(at))).max_by(|left, right| left.1.total_cmp(&right.1));
    let overfull = fullest.filter(|&(_, fullness)| fullness > 1.0);

    let l0_fullness = l0 as f64 / l0_max as f64;
    let is_l0_first = overfull.is_none_or(|(_, fullness)| l0_fullness > fullness);
    let absorb = || (l0 >= l0_max).then(|| absorb_l0(tree, input, l0)).flatten();
    let push = || push_down(tree, input, overfull?.0);
    if is_l0_first { absorb().or_else(push) } else { push().or_else(absorb) }
}

fn absorb_l0(tree: &Tree, input: &PickInput<'_>, l0: usize) -> Option<Plan> {
    let ratio = input.policy.level_ratio;
    // A run that dwarfs the newer ones, as a bulk load does, becomes a level as it is.
    if tree.runs[l0 - 1].bytes() / ratio > bytes_of(tree, 0..l0 - 1)
        && let Some(promotion) = input.merge(tree, l0 - 1..l0, &Span::ALL, Trigger::FreshRuns)
    {
        return Some(promotion.into_level());
    }
    let span =
        tree.runs[..l0].iter().flat_map(|run| [run.virtual_tables().first(), run.virtual_tables().last()]).flatten();
    let span =
        span.map(|virtual_table| virtual_table.span().clone()).reduce(|all, span| all.hull(&span, &tree.order))?;
    let mut end = l0;
    let mut merged = bytes_of(tree, 0..l0);
    // Take the top level if that is cheap, and any further one that the result would soon be pushed into anyway.
    while let Some(level) = tree.runs.get(end) {
        let overlapped: u64 = level.virtual_tables_in(&span).iter().map(VirtualTable::bytes).sum();
        let is_cheap = if end == l0 { overlapped <= merged * ratio } else { level.bytes() <= merged * ratio / 2 };
        if !is_cheap {
            break;
        }
        merged += overlapped;
        end += 1;
    }
    input.merge(tree, 0..end, &span, Trigger::FreshRuns).map(Plan::into_level).or_else(|| {
        // The level is busy. Rather than stall writers, thin out what waits for it.
        let waiting = (0..l0).take_while(|&at| input.is_free(tree, at..at + 1)).count();
        let group =
            best_group(tree, input, 0..waiting, |_| true).filter(|_| waiting >= 2 * input.policy.l0_runs_max)?;
        input.merge(tree, group, &Span::ALL, Trigger::RunCount)
    })
}

/// Moves into the next level the table that overlaps least there for its size.
fn push_down(tree: &Tree, input: &PickInput<'_>, level: usize) -> Option<Plan> {
    let cost = |virtual_table: &VirtualTable| {
        let overlapped: u64 =
            tree.runs[level + 1].virtual_tables_in(virtual_table.span()).iter().map(VirtualTable::bytes).sum();
        overlapped as f64 / virtual_table.bytes().max(1) as f64
    };
    let costs = tree.runs[level].virtual_tables().iter().map(|virtual_table| (virtual_table, cost(virtual_table)));
    let (cheapest, _) = costs.min_by(|left, right| left.1.total_cmp(&right.1))?;
    input.merge(tree, level..level + 2, cheapest.span(), Trigger::LevelSize)
}
