//! Carries out a plan in steps, each of which is one edit that leaves the tree whole.
//!
//! A step takes what the input runs hold in some span, puts it in the oldest of them, and clips the others there. So
//! a large merge frees its inputs as it goes, and can stop at any step with its work kept.

use std::sync::Arc;

use ebbdb_base::{Edge, KeyOrder, Result, Span, Timestamp, in_parallel};
use ebbdb_manifest::{Change, Edit, RunId, Tier};
use ebbdb_tree::{Run, Tree, VirtualTable};

use crate::subcompactions::cut;
use crate::{CompactionFilter, FilterContext, FilterFactory, JobContext, Method, NewTable, Plan, Rewrite, Rewritten};

/// How many virtual tables of each run one step looks at, so that a step's planning does not grow with the family.
pub(crate) const LOOKAHEAD_TABLES: usize = 64;
/// The family must have this many tables for each subcompaction of a step, which bounds the disk that a step takes.
const FAMILY_TABLES_PER_SUBCOMPACTION: u64 = 8;
/// A table under this share of the target size is merged with its neighbours and not moved.
const SMALL_TABLE_DIVISOR: u64 = 8;

/// A table's properties block and index do not count towards its size here, because joining small tables saves most of
/// those.
pub(crate) fn is_small(virtual_table: &VirtualTable, table_bytes: u64) -> bool {
    virtual_table.bytes().min(virtual_table.properties().bytes) < table_bytes / SMALL_TABLE_DIVISOR
}

/// A compaction under way. Until it ends, nothing else may change its runs.
pub struct Job {
    plan: Plan,
    has_started: bool,
    filter: Option<Box<dyn CompactionFilter>>,
}

/// What a step did. None of it has taken effect yet.
#[derive(Default)]
pub struct StepOutcome {
    /// The change to the tree.
    pub edit: Edit,
    /// The new tables that it names.
    pub tables: Vec<NewTable>,
    /// Whether readers get other answers from now on, because of a user's filter or of FIFO.
    pub changes_answers: bool,
}

impl Job {
    /// A job that has done nothing yet.
    pub fn new(plan: Plan) -> Self {
        Self { plan, has_started: false, filter: None }
    }

    /// What is left to do.
    pub fn plan(&self) -> &Plan {
        &self.plan
    }

    /// Does the next step, or returns `None` if all is done. Install each outcome before asking for the next, and
    /// give the job up if that fails. `wall` is the system's time.
    pub fn step(
        &mut self,
        job_context: &JobContext<'_>,
        filters: Option<&FilterFactory>,
        wall: Timestamp,
    ) -> Result<Option<StepOutcome>> {
        let tree = job_context.tree;
        // Runs that the job has emptied are gone. The rest are still next to each other.
        let first = tree.runs.iter().position(|run| self.plan.runs.contains(&run.id())).unwrap_or(tree.runs.len());
        let count = tree.runs[first..].iter().take_while(|run| self.plan.runs.contains(&run.id())).count();
        let (inputs, below) = tree.runs[first..].split_at(count);
        if self.plan.method.only_drops() {
            return self.drop_all(tree, inputs);
        }
        if !std::mem::replace(&mut self.has_started, true) {
            let is_full = count == tree.runs.len() && self.plan.spans == [Span::ALL];
            self.filter = filters
                .map(|make| make(FilterContext { family: &tree.record.name, trigger: self.plan.trigger, is_full }));
        }
        let table_bytes = job_context.sizes.target(tree, 0);
        let Some(remaining) = self.plan.spans.first() else { return Ok(None) };
        let may_move = |virtual_table: &VirtualTable| {
            matches!(self.plan.method, Method::Merge | Method::Join) && !is_small(virtual_table, table_bytes)
        };
        let Some((mut span, can_move)) = next_stretch(inputs, remaining, may_move, &tree.order) else {
            return Ok(None);
        };

        let mut outcome = StepOutcome::default();
        let virtual_tables = || inputs.iter().flat_map(|run| run.virtual_tables_in(&span));
        let entries = if can_move {
            let mut entries: Vec<_> = virtual_tables().map(|virtual_table| virtual_table.entry().clone()).collect();
            entries.sort_by(|left, right| {
                tree.order.compare_edges(left.span.start.borrowed(), right.span.start.borrowed())
            });
            entries
        } else {
            for rewritten in self.rewrite_front(inputs, below, &span, job_context, wall)? {
                span.end = rewritten.end;
                outcome.tables.extend(rewritten.tables);
                outcome.changes_answers |= rewritten.has_filtered;
            }
            outcome.tables.iter().map(|table| table.virtual_table.entry().clone()).collect()
        };

        let (oldest, newer) = inputs.split_last().expect("a stretch has a table, and so a run");
        for run in newer.iter().filter(|run| !run.virtual_tables_in(&span).is_empty()) {
            outcome.edit.push(tree.replace(run, &span, Vec::new())?);
        }
        if !can_move || !outcome.edit.changes.is_empty() {
            outcome.edit.push(tree.replace(oldest, &span, entries)?);
        }
        if self.plan.makes_level && oldest.tier() != Tier::Level {
            outcome.edit.push(Change::SetTier { family: tree.id, run: oldest.id(), tier: Tier::Level });
        }
        self.plan.spans[0].start = span.end;
        Ok(Some(outcome))
    }

    /// Rewrites some of `span` from its start, in one or more parts that follow each other.
    fn rewrite_front(
        &mut self,
        inputs: &[Arc<Run>],
        below: &[Arc<Run>],
        span: &Span,
        job_context: &JobContext<'_>,
        wall: Timestamp,
    ) -> Result<Vec<Rewritten>> {
        let JobContext { tree, sizes, parallelism, .. } = *job_context;
        let rewrite = |span: &Span| Rewrite::of_runs(inputs, below, span.clone(), job_context, wall);
        // A user's filter sees the keys in order, and reclaiming may have little room.
        let table_bytes = sizes.target(tree, 0);
        let count_max =
            parallelism.subcompactions.min((tree.bytes() / table_bytes / FAMILY_TABLES_PER_SUBCOMPACTION) as usize);
        let is_wide = count_max > 1 && self.filter.is_none() && self.plan.method != Method::RewriteSerially;
        let count = match self.plan.method {
            Method::Join => 0,
            _ if is_wide => count_max,
            _ => 2,
        };
        let subcompactions = cut(inputs, span, table_bytes, count, &tree.order);
        if is_wide && !subcompactions.is_empty() {
            return in_parallel(parallelism.threads, &subcompactions, |subcompaction| {
                Rewrite {
                    table_bytes: subcompaction.table_bytes,
                    stops_when_full: false,
                    ..rewrite(&subcompaction.span)
                }
                .run(job_context)
            });
        }
        // Each step takes up all the range tombstones in its span, so that had better be short.
        let has_range_deletes = inputs.iter().any(|run| run.has_range_deletes());
        let end = subcompactions
            .last()
            .filter(|_| has_range_deletes)
            .map_or(&span.end, |subcompaction| &subcompaction.span.end);
        let filter = self.filter.as_mut().map(|filter| &mut **filter as &mut dyn CompactionFilter);
        Ok(vec![Rewrite { filter, ..rewrite(&Span { start: span.start.clone(), end: end.clone() }) }.run(job_context)?])
    }

    /// Removes every span from its run in one edit, last first so that positions hold.
    fn drop_all(&mut self, tree: &Tree, inputs: &[Arc<Run>]) -> Result<Option<StepOutcome>> {
        let spans = std::mem::take(&mut self.plan.spans);
        let changes = inputs.iter().flat_map(|run| spans.iter().rev().map(|span| tree.replace(run, span, Vec::new())));
        let edit = Edit { changes: changes.collect::<Result<_>>()? };
        let changes_answers = self.plan.method == Method::DropLive;
        Ok((!edit.changes.is_empty()).then_some(StepOutcome { edit, tables: Vec::new(), changes_answers }))
    }

    /// The runs that it holds.
    pub fn runs(&self) -> &[RunId] {
        &self.plan.runs
    }
}

/// The front of `remaining` up to where the work changes kind, and whether its tables can be moved as they are.
fn next_stretch(
    inputs: &[Arc<Run>],
    remaining: &Span,
    may_move: impl Fn(&VirtualTable) -> bool,
    order: &KeyOrder,
) -> Option<(Span, bool)> {
    if remaining.is_empty(order) {
        return None;
    }
    let mut horizon: &Edge = &remaining.end;
    let mut virtual_tables: Vec<&VirtualTable> = Vec::new();
    for run in inputs {
        let overlapping = run.virtual_tables_in(remaining);
        virtual_tables.extend(overlapping.iter().take(LOOKAHEAD_TABLES));
        if let Some(unseen) = overlapping.get(LOOKAHEAD_TABLES) {
            horizon = order.earlier(horizon, &unseen.span().start);
        }
    }
    virtual_tables.retain(|virtual_table| order.precedes(&virtual_table.span().start, horizon));
    virtual_tables
        .sort_by(|left, right| order.compare_edges(left.span().start.borrowed(), right.span().start.borrowed()));

    let mut reach: &Edge = &remaining.start;
    let mut first_can_move = None;
    for (at, virtual_table) in virtual_tables.iter().enumerate() {
        let Span { start, end } = virtual_table.span();
        let next_start = virtual_tables.get(at + 1).map_or(horizon, |next| &next.span().start);
        let is_alone = !order.precedes(start, reach) && !order.precedes(next_start, end);
        let can_move = is_alone && !virtual_table.is_clipped() && may_move(virtual_table);
        if *first_can_move.get_or_insert(can_move) != can_move {
            horizon = start;
            break;
        }
        reach = order.later(reach, end);
    }
    Some((Span { start: remaining.start.clone(), end: horizon.clone() }, first_can_move?))
}
