//! Turns sources into tables that hold only what some reader can still see.

use std::ops::Range;
use std::sync::Arc;

use ebbdb_base::{
    Charge, Cursor, Direction, Edge, EdgeRef, InternalEntry, KeyHash, KeyOrder, RangeDelete, Result, Span, Timestamp,
};
use ebbdb_manifest::TimeSource;
use ebbdb_sst::{Age, ReadPattern, TableDir};
use ebbdb_tree::{Merge, MergeOperator, ReadPoint, Readers};
use ebbdb_tree::{Run, RunCursor, TableOrigin, Tree, VirtualTable};

use crate::pick::keeps_runs_apart;
use crate::retain::{CompactionIterator, Destination, Scratch};
use crate::{CompactionFilter, NewTable, RunWriter, TableSizes};

/// What every flush and compaction of a family works with.
#[derive(Clone, Copy)]
pub struct JobContext<'a> {
    /// The family as it is now.
    pub tree: &'a Tree,
    /// Who may read the result.
    pub readers: &'a Readers,
    /// The family's merge operator. Without one, operands are kept as they are.
    pub operator: Option<&'a dyn MergeOperator>,
    /// Where tables go.
    pub dir: &'a Arc<TableDir>,
    /// How large they may be.
    pub sizes: TableSizes,
    /// Where the database's time comes from.
    pub time_source: TimeSource,
    /// Takes memory from the budget.
    pub reserve: &'a (dyn Fn(usize) -> Charge + Sync),
    /// How much may be done side by side.
    pub parallelism: Parallelism,
}

/// The most subcompactions that a step may have, and the number of threads that run them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "the fields' names say it all")]
pub struct Parallelism {
    pub subcompactions: usize,
    pub threads: usize,
}

impl Parallelism {
    /// One thing at a time.
    pub const SERIAL: Self = Self { subcompactions: 1, threads: 1 };
}

/// One pass over some sources, for a flush or a step of a compaction.
pub struct Rewrite<'a, C> {
    /// The sources, newest first.
    pub sources: Vec<C>,
    /// Their range tombstones.
    pub range_deletes: Vec<RangeDelete>,
    /// The runs under them.
    pub below: &'a [Arc<Run>],
    /// The keys to rewrite.
    pub span: Span,
    /// The size of a full table.
    pub table_bytes: u64,
    /// A compaction lowers sequence numbers at the bottom. A flush keeps them, because a checkpoint may put its tables
    /// on top of an earlier form of the tree.
    pub is_compaction: bool,
    /// Whether it ends short of its span once a table is full.
    pub stops_when_full: bool,
    /// The age of the data.
    pub age: Age,
    /// The user's filter.
    pub filter: Option<&'a mut dyn CompactionFilter>,
}

/// What a [`Rewrite`] made.
pub struct Rewritten {
    /// The tables, in order.
    pub tables: Vec<NewTable>,
    /// How far it got.
    pub end: Edge,
    /// Whether the user's filter changed or removed anything.
    pub has_filtered: bool,
}

impl<'a> Rewrite<'a, RunCursor> {
    /// One step of merging `span` of the runs `inputs`, with no filter. `wall` is the system's time.
    pub fn of_runs(
        inputs: &[Arc<Run>],
        below: &'a [Arc<Run>],
        span: Span,
        job_context: &JobContext<'_>,
        wall: Timestamp,
    ) -> Self {
        let virtual_tables = || inputs.iter().flat_map(|run| run.virtual_tables_in(&span));
        let ages = || virtual_tables().map(|virtual_table| virtual_table.properties().age);
        // Runs that are kept apart never reach the bottom, so any rewrite is the fullest merge that they get.
        let is_full_merge =
            below.iter().all(|run| run.virtual_tables_in(&span).is_empty()) || keeps_runs_apart(job_context.tree);
        let age = Age {
            unmerged_since: ages().map(|age| age.unmerged_since).min().filter(|_| !is_full_merge).unwrap_or(wall),
            newest: ages().map(|age| age.newest).max().unwrap_or(wall),
        };
        Self {
            sources: inputs.iter().map(|run| RunCursor::new(run.clone(), ReadPattern::Streaming)).collect(),
            range_deletes: virtual_tables()
                .flat_map(|virtual_table| virtual_table.range_deletes_in(&span, &job_context.tree.order))
                .collect(),
            below,
            table_bytes: job_context.sizes.target(job_context.tree, 0),
            is_compaction: true,
            stops_when_full: true,
            age,
            filter: None,
            span,
        }
    }
}

impl<C: Cursor> Rewrite<'_, C> {
    /// About the most memory that it takes: for reading ahead, for a table's buffer, and for the hashes of its keys.
    fn working_bytes(&self) -> usize {
        let table_bytes = self.table_bytes.min(64 << 20) as usize;
        // Range tombstones are copied while they are sorted and sifted.
        let range_delete_bytes = 4 * size_of_val(&self.range_deletes[..]);
        range_delete_bytes
            + self.sources.len() * table_bytes.min(256 << 10)
            + 2 * table_bytes.min(2 << 20)
            + table_bytes / 4
    }

    /// Writes the tables. An error leaves none behind.
    pub fn run(self, job_context: &JobContext<'_>) -> Result<Rewritten> {
        let tree = job_context.tree;
        let working_bytes = self.working_bytes();
        let mut charge = (job_context.reserve)(working_bytes);
        let read_points = job_context.readers.read_points(tree.ttl());
        let below = Below::new(self.below, &self.span, read_points[0]);
        let range_deletes = surviving(self.range_deletes, &self.span, &read_points, &below, &tree.order);
        let mut iterator = CompactionIterator {
            read_points: &read_points,
            ttl: tree.ttl(),
            operator: job_context.operator,
            filter: self.filter.map(|filter| filter as &mut dyn CompactionFilter),
            settled_seq: (self.is_compaction && below.runs.is_empty()).then(|| tree.ttl().last_change()),
            has_filtered: false,
            scratch: Scratch::default(),
        };
        let origin = TableOrigin::new(tree, job_context.time_source, job_context.readers.durable_time);
        let writer = RunWriter::new(
            job_context.dir.clone(),
            tree.order.clone(),
            self.table_bytes,
            self.age,
            origin,
            range_deletes,
        )
        .starting_at(self.span.start.clone());
        let gaps = Gaps::new(below.runs.last().map_or(&[], |run| run.virtual_tables()), &tree.order);
        let inputs_end = tree.runs.len() - self.below.len();
        let replaced =
            self.is_compaction.then(|| (inputs_end - self.sources.len()..inputs_end, self.span.start.clone()));
        let mut run = NewRun { tree, below, writer, gaps, replaced };

        let mut input = Merge::new(self.sources, tree.order.clone());
        let mut end = self.span.end;
        let mut has_key = input.seek(self.span.start.borrowed(), Direction::Forward)?;
        while has_key && !tree.order.is_after(input.key(), end.borrowed()) {
            if self.stops_when_full && run.writer.is_full_before(input.key()) {
                end = run.writer.edge_before(input.key());
                break;
            }
            input.load()?;
            // A table's large value is on the heap twice while it is decompressed. A memtable's is counted already.
            let value_bytes = if self.is_compaction { 2 * input.version().value.len() } else { 0 };
            if value_bytes > charge.bytes() {
                charge = (job_context.reserve)(working_bytes + value_bytes);
            }
            iterator.retain(&mut input, &mut run)?;
            has_key = input.step_past_deleted(read_points[0].seq, Direction::Forward)?;
        }
        run.end_tables_full_of_range_deletes(end.borrowed())?;
        run.end_table(end.clone())?;
        Ok(Rewritten { tables: run.writer.into_tables(), end, has_filtered: iterator.has_filtered })
    }
}

/// The older runs that overlap a rewrite, and the oldest reader, who decides what is live in them.
struct Below<'a> {
    runs: Vec<&'a Run>,
    oldest: ReadPoint,
}

impl<'a> Below<'a> {
    fn new(runs: &'a [Arc<Run>], span: &Span, oldest: ReadPoint) -> Self {
        Self {
            runs: runs.iter().map(|run| &**run).filter(|run| !run.virtual_tables_in(span).is_empty()).collect(),
            oldest,
        }
    }

    fn has_live_in(&self, span: &Span) -> bool {
        self.runs
            .iter()
            .flat_map(|run| run.virtual_tables_in(span))
            .any(|virtual_table| !virtual_table.has_nothing_live(&self.oldest.expiry))
    }
}

/// The tables that a rewrite is writing.
struct NewRun<'a> {
    tree: &'a Tree,
    below: Below<'a>,
    writer: RunWriter,
    gaps: Gaps<'a>,
    /// For a compaction: its runs, and the edge from which the current table takes their place.
    replaced: Option<(Range<usize>, Edge)>,
}

impl NewRun<'_> {
    /// Each table says what it replaces, so that a repair which finds some and not others applies nothing twice.
    #[cold]
    fn end_table(&mut self, end: Edge) -> Result<()> {
        if let Some((inputs, start)) = &mut self.replaced {
            let span = Span { start: std::mem::replace(start, end.clone()), end: end.clone() };
            self.writer.origin_mut().note_compaction(self.tree, inputs.clone(), &span);
        }
        self.writer.end_table(end)
    }

    #[inline]
    fn end_tables_full_of_range_deletes(&mut self, limit: EdgeRef<'_>) -> Result<()> {
        while let Some(end) = self.writer.end_for_range_deletes(limit) {
            self.end_table(end)?;
        }
        Ok(())
    }
}

/// Notices where the keys being written jump over several tables of the bottom run. A new table ends there, because
/// merging one that spanned the gap would rewrite all those tables for nothing.
struct Gaps<'a> {
    /// The virtual tables of the bottom run that the keys have not yet passed.
    ahead: &'a [VirtualTable],
    tables_in_a_gap: usize,
    keys_since_gap: usize,
    order: &'a KeyOrder,
}

impl<'a> Gaps<'a> {
    fn new(bottom: &'a [VirtualTable], order: &'a KeyOrder) -> Self {
        /// A gap is at least this fraction of the bottom run, which bounds the number of extra tables.
        const GAPS_MAX: usize = 8;
        Self { ahead: bottom, tables_in_a_gap: (bottom.len() / GAPS_MAX).max(2), keys_since_gap: 0, order }
    }

    #[inline]
    fn is_before(&mut self, key: &[u8]) -> bool {
        /// A table ends at a gap only after this many keys, since a few keys may lie far apart by chance.
        const KEYS_MIN: usize = 64;
        let passed = self
            .ahead
            .iter()
            .take_while(|virtual_table| self.order.is_after(key, virtual_table.span().end.borrowed()))
            .count();
        self.ahead = &self.ahead[passed..];
        let is_gap = passed >= self.tables_in_a_gap && self.keys_since_gap >= KEYS_MIN;
        self.keys_since_gap = if is_gap { 0 } else { self.keys_since_gap + 1 };
        is_gap
    }
}

impl Destination for NewRun<'_> {
    /// Asks the filters, so that a key which is written and deleted between two flushes never reaches the disk.
    fn may_hide(&self, key: &[u8]) -> Result<bool> {
        let hash = KeyHash::of(key);
        for virtual_table in self.below.runs.iter().filter_map(|run| run.table_near(key)) {
            if virtual_table.table().probe(hash)?.may_contain()
                && !virtual_table.has_nothing_live(&self.below.oldest.expiry)
            {
                return Ok(true);
            }
        }
        Ok(false)
    }

    #[inline]
    fn keep(&mut self, key: &[u8], version: &InternalEntry<'_>, is_first: bool) -> Result<()> {
        if !is_first {
            return self.writer.add_older(version);
        }
        self.end_tables_full_of_range_deletes(Edge::Before(key))?;
        if self.gaps.is_before(key) || self.writer.is_full_before(key) {
            self.end_table(self.writer.edge_before(key))?;
        }
        self.writer.add(key, version)
    }
}

/// The parts in `span` of the range tombstones that still have work to do.
fn surviving(
    deletes: Vec<RangeDelete>,
    span: &Span,
    read_points: &[ReadPoint],
    below: &Below<'_>,
    order: &KeyOrder,
) -> Vec<RangeDelete> {
    let stripe_of = |delete: &RangeDelete| read_points.partition_point(|read_point| read_point.seq < delete.seq);
    let clipped = deletes.into_iter().filter_map(|delete| delete.clipped(span, order));
    let mut deletes: Vec<_> =
        clipped.map(|delete| (stripe_of(&delete), order.rank(delete.span.start.borrowed()), delete)).collect();
    // In this order, a tombstone comes after any newer one of its stripe that contains it.
    deletes.sort_unstable_by(|left, right| {
        let edges = |left: &Edge, right: &Edge| order.compare_edges(left.borrowed(), right.borrowed());
        (left.0, left.1)
            .cmp(&(right.0, right.1))
            .then_with(|| edges(&left.2.span.start, &right.2.span.start))
            .then_with(|| edges(&right.2.span.end, &left.2.span.end))
            .then(right.2.seq.cmp(&left.2.seq))
    });
    let mut kept: Vec<RangeDelete> = Vec::new();
    // The stripes and positions of a chain of kept tombstones, each of which is within the one before and newer.
    let mut nest: Vec<(usize, usize)> = Vec::new();
    for (stripe, _, delete) in deletes {
        while nest.pop_if(|(own, at)| *own != stripe || order.precedes(&kept[*at].span.end, &delete.span.end)).is_some()
        {
        }
        let is_buried = nest.last().is_some_and(|&(_, at)| kept[at].seq > delete.seq);
        if !is_buried && (stripe > 0 || below.has_live_in(&delete.span)) {
            nest.push((stripe, kept.len()));
            kept.push(delete);
        }
    }
    kept
}
