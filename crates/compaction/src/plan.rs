//! What a compaction is to do, and why.

use std::ops::Range;

use ebbdb_base::Span;
use ebbdb_manifest::RunId;
use ebbdb_tree::{Tree, VirtualTable};

/// Why a compaction runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Trigger {
    /// The user asked.
    Manual,
    /// Leveled: flushed runs have piled up, and go into a level.
    FreshRuns,
    /// Leveled: a level is too large for the next.
    LevelSize,
    /// Universal: several runs are of a size.
    SizeRatio,
    /// Universal: runs hold many versions of the same keys.
    Space,
    /// There are too many runs.
    RunCount,
    /// Many neighbouring tables are small.
    SmallTables,
    /// Reads spend more on extra runs than merging them costs.
    Reads,
    /// Too much of the family has expired.
    ExpiredBytes,
    /// A table holds many tombstones or dead versions, or is mostly clipped away.
    Garbage,
    /// A table has gone uncompacted for the family's period.
    Periodic,
    /// Tables hold nothing that anyone can see, and are dropped unread.
    DeadTables,
    /// FIFO: the oldest runs are over the size or the age, and are dropped unread.
    Fifo,
}

impl Trigger {
    /// Whether it removes tables and writes none.
    pub fn only_drops(self) -> bool {
        matches!(self, Self::DeadTables | Self::Fifo)
    }
}

/// What to compact, and how.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Plan {
    /// Neighbouring runs, newest first.
    pub runs: Vec<RunId>,
    /// One span to merge into the oldest of the runs, or any number to drop, in order.
    pub spans: Vec<Span>,
    /// What is done with those spans.
    pub method: Method,
    /// Whether the output becomes a level of the leveled style.
    pub makes_level: bool,
    /// Why. It is only reported, and the job does not depend on it.
    pub trigger: Trigger,
}

/// How a plan treats the tables in its spans.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Method {
    /// Tables that overlap are merged. One that overlaps nothing is moved as it is.
    Merge,
    /// Every table is rewritten, so that what is dead in it goes.
    Rewrite,
    /// As `Rewrite`, but one table at a time, for a disk that may have little room.
    RewriteSerially,
    /// As `Merge`, with no subcompactions, which would keep small tables apart.
    Join,
    /// The tables are dropped unread. No reader can see anything in them.
    DropDead,
    /// The tables are dropped unread, and readers get other answers from then on.
    DropLive,
}

impl Method {
    /// Whether it removes tables and writes none.
    pub fn only_drops(self) -> bool {
        matches!(self, Self::DropDead | Self::DropLive)
    }

    /// Whether its purpose is to free disk.
    pub fn frees_space(self) -> bool {
        !matches!(self, Self::Merge | Self::Join)
    }
}

impl Plan {
    /// Drops `spans`, which are whole tables of the run at `position`.
    pub fn dropping(tree: &Tree, position: usize, spans: Vec<Span>, method: Method, trigger: Trigger) -> Self {
        Self { runs: vec![tree.runs[position].id()], spans, method, makes_level: false, trigger }
    }

    /// The same plan with another method.
    #[must_use]
    pub fn by(self, method: Method) -> Self {
        Self { method, ..self }
    }

    /// The same plan, whose output becomes a level.
    #[must_use]
    pub fn into_level(self) -> Self {
        Self { makes_level: true, ..self }
    }

    /// Merges `span` of the runs at `positions`. The span grows to whole tables of the oldest, which leaves no stubs.
    pub fn merge(tree: &Tree, positions: Range<usize>, span: &Span, trigger: Trigger) -> Self {
        let runs = &tree.runs[positions];
        let targets = runs.last().map_or(&[][..], |run| run.virtual_tables_in(span));
        let ends = targets.first().into_iter().chain(targets.last());
        let span = ends.fold(span.clone(), |span, virtual_table| span.hull(virtual_table.span(), &tree.order));
        let runs = runs.iter().map(|run| run.id()).collect();
        Self { runs, spans: vec![span], method: Method::Merge, makes_level: false, trigger }
    }

    /// The size of the tables that it has yet to read.
    pub fn bytes_to_read(&self, tree: &Tree) -> u64 {
        if self.method.only_drops() { 0 } else { self.input_bytes(tree) }
    }

    /// The size of the tables that it has yet to read or drop.
    pub fn input_bytes(&self, tree: &Tree) -> u64 {
        let runs = tree.runs.iter().filter(|run| self.runs.contains(&run.id()));
        let spans = || self.spans.iter().filter(|span| !span.is_empty(&tree.order));
        runs.flat_map(|run| spans().flat_map(|span| run.virtual_tables_in(span))).map(VirtualTable::bytes).sum()
    }
}
