//! The sources that a cursor merges.

use ebbdb_base::{Cover, Cursor, Direction, EdgeRef, Result, SeqNo, Span, Version};
use ebbdb_manifest::RunCursor;
use ebbdb_memtable::MemtableCursor;
use ebbdb_sst::ReadPattern;

use crate::engine::View;

/// An enum and not a trait object, so that the merge's inner loop is inlined.
pub(super) enum Source {
    Run(RunCursor),
    Memtable(Box<MemtableCursor>),
}

impl Source {
    /// The sources of `view` that may hold keys in `span`, newest first.
    pub(super) fn all(view: &View, span: &Span) -> Vec<Self> {
        let mut sources = Vec::with_capacity(view.memtables.len() + view.tree.runs.len());
        sources.extend(
            view.memtables.iter().map(|memtable| Self::Memtable(Box::new(MemtableCursor::new(memtable.clone())))),
        );
        let runs = view.tree.runs.iter().filter(|run| run.reaches_into(span));
        sources.extend(runs.map(|run| Self::Run(RunCursor::new(run.clone(), ReadPattern::Lookups))));
        sources
    }
}

macro_rules! either {
    ($source:expr, $cursor:ident => $call:expr) => {
        match $source {
            Source::Run($cursor) => $call,
            Source::Memtable($cursor) => $call,
        }
    };
}

impl Cursor for Source {
    #[inline]
    fn prepare_seek(&mut self, edge: EdgeRef<'_>, direction: Direction) {
        either!(self, cursor => cursor.prepare_seek(edge, direction));
    }

    #[inline]
    fn seek(&mut self, edge: EdgeRef<'_>, direction: Direction) -> Result<bool> {
        either!(self, cursor => cursor.seek(edge, direction))
    }

    #[inline(always)]
    fn step(&mut self, direction: Direction) -> Result<bool> {
        either!(self, cursor => cursor.step(direction))
    }

    #[inline]
    fn older(&mut self) -> Result<bool> {
        either!(self, cursor => cursor.older())
    }

    #[inline]
    fn key(&self) -> &[u8] {
        either!(self, cursor => cursor.key())
    }

    #[inline(always)]
    fn wide_head(&self) -> u128 {
        either!(self, cursor => cursor.wide_head())
    }

    #[inline(always)]
    fn version(&self) -> Version<'_> {
        either!(self, cursor => cursor.version())
    }

    fn has_range_deletes(&self) -> bool {
        either!(self, cursor => cursor.has_range_deletes())
    }

    fn cover(&self, key: &[u8], reader: SeqNo) -> Cover {
        either!(self, cursor => cursor.cover(key, reader))
    }
}
