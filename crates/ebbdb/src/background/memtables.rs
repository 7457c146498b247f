//! Turns the memtables of a generation into tables.

use std::sync::Arc;

use ebbdb_base::{Result, Span, in_parallel};
use ebbdb_compaction::{NewTable, Readers, Rewrite, Width, Workshop};
use ebbdb_memtable::{Memtable, MemtableCursor};
use ebbdb_sst::Age;

use super::Generation;
use crate::engine::{Engine, FamilyState};

/// A memtable is split only into parts that fill at least this many tables, before compression.
const TABLES_PER_PART_MIN: u64 = 4;

/// The tables of each memtable, in their order. They are written side by side once somebody waits for them,
/// or writers are slowed.
pub(super) fn write_memtables(
    engine: &Engine,
    generation: &Generation,
    readers: &Readers,
) -> Result<Vec<Vec<NewTable>>> {
    // Several databases keep the pool's threads busy as it is.
    let holds_up_writers = || engine.resources.is_short_of_room() && engine.resources.members().len() == 1;
    let width = || engine.tuning.width(engine.flusher.is_awaited(generation) || holds_up_writers());
    let split = |(family, memtable): &(Arc<FamilyState>, Arc<Memtable>)| {
        // The spans learn of these writes while they can still be listed.
        family.dead_spans.catch_up(family);
        let table_bytes = family
            .view()
            .map_or(u64::MAX, |view| engine.tuning.table_sizes().target(&view.tree, memtable.bytes() as u64));
        let parts = (memtable.bytes() as u64 / table_bytes / TABLES_PER_PART_MIN) as usize;
        Ok(memtable.split(parts.clamp(1, engine.tuning.width(true).pieces)))
    };
    let spans = in_parallel(width().threads, &generation.memtables, split)?;
    let parts: Vec<_> =
        spans.iter().enumerate().flat_map(|(at, spans)| spans.iter().map(move |span| (at, span))).collect();

    let mut runs: Vec<_> = spans.iter().map(|_| Vec::new()).collect();
    let mut left = &parts[..];
    while !left.is_empty() {
        let threads = width().threads;
        let (now, later) = left.split_at(if threads > 1 { left.len() } else { 1 });
        let written = in_parallel(threads, now, |&(at, span)| write_part(engine, generation, at, span, readers))?;
        now.iter().zip(written).for_each(|(&(at, _), tables)| runs[at].extend(tables));
        left = later;
    }
    Ok(runs)
}

fn write_part(
    engine: &Engine,
    generation: &Generation,
    at: usize,
    span: &Span,
    readers: &Readers,
) -> Result<Vec<NewTable>> {
    let (family, memtable) = &generation.memtables[at];
    let Ok(view) = family.shared_view() else { return Ok(Vec::new()) };
    let sizes = engine.tuning.table_sizes();
    let rewrite = Rewrite {
        sources: vec![MemtableCursor::new(memtable.clone())],
        range_deletes: memtable.range_deletes_in(span),
        below: &view.tree.runs,
        span: span.clone(),
        table_bytes: sizes.target(&view.tree, memtable.bytes() as u64),
        is_compaction: false,
        stops_when_full: false,
        age: Age { unmerged_since: generation.wall, newest: generation.wall },
        filter: None,
    };
    let workshop = Workshop {
        tree: &view.tree,
        readers,
        operator: view.operator.as_deref(),
        dir: if generation.is_recovered { &engine.dir } else { &engine.flush_dir },
        reserve: &|bytes| engine.resources.memory.reserve(bytes),
        sizes,
        time_source: engine.timeline.source(),
        width: Width::NARROW,
    };
    Ok(rewrite.run(&workshop)?.tables)
}
