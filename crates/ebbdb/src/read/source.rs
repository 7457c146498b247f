//! The sources that a cursor merges.

use std::sync::Arc;

use ebbdb_base::{Cover, Cursor, Direction, EdgeRef, InternalEntry, Result, SeqNo};
use ebbdb_memtable::{Memtable, MemtableCursor};
use ebbdb_sst::ReadPattern;
use ebbdb_tree::RunCursor;

use super::{BatchView, Scope};

/// An enum and not a trait object, so that the merge's inner loop is inlined.
pub(super) enum Source {
    Run(RunCursor),
    Memory(Box<InMemory>),
}

pub(super) struct InMemory {
    cursor: MemtableCursor,
    /// Set if the writes are uncommitted, with the last write that the reader sees.
    batch_view: Option<(BatchView, SeqNo)>,
}

impl Source {
    /// The sources that may hold keys in `scope`, newest first.
    pub(super) fn all(Scope { view, span, batch_view, read_point, .. }: &Scope) -> Vec<Self> {
        let in_memory = |table: &Arc<Memtable>, batch_view| {
            Self::Memory(Box::new(InMemory { cursor: MemtableCursor::new(table.clone()), batch_view }))
        };
        let mut sources =
            Vec::with_capacity(usize::from(batch_view.is_some()) + view.memtables.len() + view.tree.runs.len());
        sources.extend(
            batch_view
                .iter()
                .map(|batch_view| in_memory(&batch_view.table, Some((batch_view.clone(), read_point.seq)))),
        );
        sources.extend(view.memtables.iter().map(|memtable| in_memory(memtable, None)));
        let runs = view.tree.runs.iter().filter(|run| run.reaches_into(span));
        sources.extend(runs.map(|run| Self::Run(RunCursor::new(run.clone(), ReadPattern::Lookups))));
        sources.iter_mut().for_each(|source| source.set_reader(read_point.seq));
        sources
    }

    /// Lets a memtable's cursor leave out what range tombstones hide from a reader at `seq`.
    #[inline]
    pub(super) fn set_reader(&mut self, seq: SeqNo) {
        if let Self::Memory(memory) = self {
            memory.cursor.set_reader(seq);
        }
    }

    /// Says that the merge has had to pass so many keys under range tombstones.
    pub(super) fn note_covered_keys(&self, count: usize) {
        if let Self::Memory(memory) = self {
            memory.cursor.table().note_covered_keys(count);
        }
    }
}

macro_rules! either {
    ($source:ident.$parts:ident(), $cursor:ident => $call:expr) => {
        match $source {
            Source::Run($cursor) => $call,
            Source::Memory(memory) => {
                let InMemory { cursor: $cursor, .. } = memory.$parts();
                $call
            }
        }
    };
}

impl Cursor for Source {
    #[inline]
    fn prepare_seek(&mut self, edge: EdgeRef<'_>, direction: Direction) {
        either!(self.as_mut(), cursor => cursor.prepare_seek(edge, direction));
    }

    #[inline]
    fn seek(&mut self, edge: EdgeRef<'_>, direction: Direction) -> Result<bool> {
        either!(self.as_mut(), cursor => cursor.seek(edge, direction))
    }

    #[inline(always)]
    fn step(&mut self, direction: Direction) -> Result<bool> {
        either!(self.as_mut(), cursor => cursor.step(direction))
    }

    #[inline(always)]
    fn load(&mut self) -> Result<()> {
        either!(self.as_mut(), cursor => cursor.load())
    }

    fn skip_newer(&mut self, seq: SeqNo) -> Result<bool> {
        if let Self::Memory(memory) = self
            && let InMemory { cursor, batch_view: Some((batch_view, _)) } = &mut **memory
        {
            while let Some(target) = batch_view.skip_target(cursor.version().seq) {
                if !cursor.skip_newer(target)? {
                    return Ok(false);
                }
            }
            return Ok(true);
        }
        either!(self.as_mut(), cursor => cursor.skip_newer(seq))
    }

    #[inline]
    fn older(&mut self) -> Result<bool> {
        either!(self.as_mut(), cursor => cursor.older())
    }

    #[inline]
    fn key(&self) -> &[u8] {
        either!(self.as_ref(), cursor => cursor.key())
    }

    #[inline(always)]
    fn wide_head(&self) -> u128 {
        either!(self.as_ref(), cursor => cursor.wide_head())
    }

    #[inline(always)]
    fn version(&self) -> InternalEntry<'_> {
        match self {
            Self::Run(cursor) => cursor.version(),
            Self::Memory(memory) => match &memory.batch_view {
                None => memory.cursor.version(),
                Some((batch_view, reader)) => batch_view.adjust(memory.cursor.version(), *reader),
            },
        }
    }

    fn has_range_deletes(&self) -> bool {
        either!(self.as_ref(), cursor => cursor.has_range_deletes())
    }

    fn cover(&self, key: &[u8], reader: SeqNo) -> Cover {
        either!(self.as_ref(), cursor => cursor.cover(key, reader))
    }
}
