//! The leveled style. Levels have no fixed sizes or numbers: each is kept in proportion to the next, and one is added
//! on top when the top one has grown too large to merge fresh runs into cheaply.

use ebbdb_base::{Expiry, Span};
use ebbdb_manifest::{Slice, Tree};

use super::{Moment, Plan, Trigger, best_group, bytes_of, fresh_runs};
use crate::accounting::Census;

const FRESH_RUNS_MAX: usize = 4;
/// While new keys pour in and nobody reads, a merge gains nothing, so it waits for more and writes each byte less often.
pub(super) const LOADING_FRESH_RUNS_MAX: usize = 16;
/// Small runs cost little to merge, and much to keep.
const LOADING_RUN_BYTES_MIN: u64 = 4 << 20;
const LOADING_DEAD_SHARE_MAX: f64 = 0.05;
const LEVEL_RATIO: u64 = 8;

/// How many fresh runs set off a merge.
pub(super) fn fresh_runs_max(tree: &Tree) -> usize {
    let fresh = &tree.runs[..fresh_runs(tree)];
    let is_loading = fresh.len() >= FRESH_RUNS_MAX
        && bytes_of(tree, 0..fresh.len()) / fresh.len() as u64 >= LOADING_RUN_BYTES_MIN
        && fresh.iter().all(|run| run.read_toll() == 0)
        && {
            let nothing_expired = Expiry::default();
            let mut census = Census::new(tree, &nothing_expired);
            tree.runs.iter().for_each(|run| census.add(run));
            census.dead_share() <= LOADING_DEAD_SHARE_MAX
        };
    if is_loading { LOADING_FRESH_RUNS_MAX } else { FRESH_RUNS_MAX }
}

pub(super) fn pick(tree: &Tree, moment: &Moment<'_>) -> Option<Plan> {
    let (fresh, fresh_max) = (fresh_runs(tree), fresh_runs_max(tree));
    let fullness = |at: usize| (tree.runs[at].bytes() * LEVEL_RATIO) as f64 / tree.runs[at + 1].bytes().max(1) as f64;
    let levels = (fresh..tree.runs.len().saturating_sub(1)).filter(|&at| moment.is_free(tree, at..at + 2));
    let fullest = levels.map(|at| (at, fullness(at))).max_by(|left, right| left.1.total_cmp(&right.1));
    let overfull = fullest.filter(|&(_, fullness)| fullness > 1.0);

    let fresh_fullness = fresh as f64 / fresh_max as f64;
    let is_fresh_first = overfull.is_none_or(|(_, fullness)| fresh_fullness > fullness);
    let absorb = || (fresh >= fresh_max).then(|| absorb_fresh(tree, moment, fresh)).flatten();
    let push = || push_down(tree, moment, overfull?.0);
    if is_fresh_first { absorb().or_else(push) } else { push().or_else(absorb) }
}

fn absorb_fresh(tree: &Tree, moment: &Moment<'_>, fresh: usize) -> Option<Plan> {
    // A run that dwarfs the newer ones, as a bulk load does, becomes a level as it is.
    if tree.runs[fresh - 1].bytes() / LEVEL_RATIO > bytes_of(tree, 0..fresh - 1)
        && let Some(promotion) = moment.merge(tree, fresh - 1..fresh, &Span::ALL, Trigger::FreshRuns)
    {
        return Some(promotion);
    }
    let span = tree.runs[..fresh].iter().flat_map(|run| [run.slices().first(), run.slices().last()]).flatten();
    let span = span.map(|slice| slice.span().clone()).reduce(|all, span| all.hull(&span, &tree.order))?;
    let mut end = fresh;
    let mut merged = bytes_of(tree, 0..fresh);
    // Take the top level if that is cheap, and any further one that the result would soon be pushed into anyway.
    while let Some(level) = tree.runs.get(end) {
        let overlapped: u64 = level.slices_in(&span).iter().map(Slice::bytes).sum();
        let is_cheap =
            if end == fresh { overlapped <= merged * LEVEL_RATIO } else { level.bytes() <= merged * LEVEL_RATIO / 2 };
        if !is_cheap {
            break;
        }
        merged += overlapped;
        end += 1;
    }
    moment.merge(tree, 0..end, &span, Trigger::FreshRuns).or_else(|| {
        // The level is busy. Rather than stall writers, thin out what waits for it.
        let waiting = (0..fresh).take_while(|&at| moment.is_free(tree, at..at + 1)).count();
        let group = best_group(tree, moment, 0..waiting, |_| true).filter(|_| waiting >= 2 * FRESH_RUNS_MAX)?;
        moment.merge(tree, group, &Span::ALL, Trigger::RunCount)
    })
}

/// Moves into the next level the table that overlaps least there for its size.
fn push_down(tree: &Tree, moment: &Moment<'_>, level: usize) -> Option<Plan> {
    let cost = |slice: &Slice| {
        let overlapped: u64 = tree.runs[level + 1].slices_in(slice.span()).iter().map(Slice::bytes).sum();
        overlapped as f64 / slice.bytes().max(1) as f64
    };
    let costs = tree.runs[level].slices().iter().map(|slice| (slice, cost(slice)));
    let (cheapest, _) = costs.min_by(|left, right| left.1.total_cmp(&right.1))?;
    moment.merge(tree, level..level + 2, cheapest.span(), Trigger::LevelSize)
}
