//! Turns memtables into tables.

use ebbdb_base::{Result, Span, in_parallel};
use ebbdb_compaction::{NewTable, Parallelism, Rewrite};
use ebbdb_memtable::MemtableCursor;
use ebbdb_sst::Age;
use ebbdb_tree::Readers;

use super::{FamilyMemtables, Flusher};
use crate::sealed::Generation;

/// A memtable is split only into parts that fill at least this many tables, before compression.
const TABLES_PER_PART_MIN: u64 = 4;

impl Flusher {
    /// The new run of each family. Its parts are written side by side once somebody waits for them, or writers are slowed.
    pub(super) fn write_tables(
        &self,
        families: &[FamilyMemtables],
        last: &Generation,
        readers: &Readers,
    ) -> Result<Vec<Vec<NewTable>>> {
        let (context, full_parallelism) = (&self.context, self.context.full_parallelism());
        let threads = || {
            // With several databases, their flushes already keep the threads busy.
            let holds_up_writers =
                context.resources.is_short_of_write_buffers() && context.resources.tenants().len() == 1;
            let is_awaited = self.sealed.is_awaited(last) || context.status.check_open().is_err();
            if is_awaited || holds_up_writers { full_parallelism.threads } else { 1 }
        };
        let split = |flushed: &FamilyMemtables| {
            let Ok(view) = flushed.family.view() else { return Ok(Vec::new()) };
            // The spans of dead keys must take in these writes now, while the memtables can still list them.
            view.dead_spans.catch_up(&flushed.family);
            let table_bytes = context.tuning.table_sizes().target(&view.tree, flushed.bytes());
            let parts = (flushed.bytes() / table_bytes / TABLES_PER_PART_MIN) as usize;
            let largest = flushed.memtables.iter().max_by_key(|memtable| memtable.bytes());
            Ok(largest.map_or_else(Vec::new, |largest| largest.split(parts.clamp(1, full_parallelism.subcompactions))))
        };
        let spans = in_parallel(threads(), families, split)?;
        let parts: Vec<_> =
            spans.iter().enumerate().flat_map(|(at, spans)| spans.iter().map(move |span| (at, span))).collect();

        let mut runs: Vec<_> = families.iter().map(|_| Vec::new()).collect();
        let mut left = &parts[..];
        while !left.is_empty() {
            let threads = threads();
            let (now, later) = left.split_at(if threads > 1 { left.len() } else { 1 });
            let written = in_parallel(threads, now, |&(at, span)| self.write_part(&families[at], span, last, readers))?;
            now.iter().zip(written).for_each(|(&(at, _), tables)| runs[at].extend(tables));
            left = later;
        }
        Ok(runs)
    }

    fn write_part(
        &self,
        flushed: &FamilyMemtables,
        span: &Span,
        last: &Generation,
        readers: &Readers,
    ) -> Result<Vec<NewTable>> {
        let Ok(view) = flushed.family.shared_view() else { return Ok(Vec::new()) };
        let rewrite = Rewrite {
            sources: flushed.memtables.iter().map(|memtable| MemtableCursor::new(memtable.clone())).collect(),
            range_deletes: flushed.memtables.iter().flat_map(|memtable| memtable.range_deletes_in(span)).collect(),
            below: &view.tree.runs,
            span: span.clone(),
            table_bytes: self.context.tuning.table_sizes().target(&view.tree, flushed.bytes()),
            is_compaction: false,
            stops_when_full: false,
            age: Age { unmerged_since: last.wall, newest: last.wall },
            filter: None,
        };
        let dir = if last.is_recovered { &self.context.dir } else { &self.dir };
        let operator = view.operator.as_deref();
        Ok(self
            .context
            .rewriting(&view.tree, operator, readers, dir, Parallelism::SERIAL, |rewriting| rewrite.run(rewriting))?
            .tables)
    }
}
