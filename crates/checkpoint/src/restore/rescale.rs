//! Combines parts of several checkpoints into one catalog, with no table rewritten.

use std::sync::Arc;

use ebbdb_base::{Error, FamilyId, KeyOrder, Result, SeqNo, Span, Timestamp, TtlChange, TtlHistory};
use ebbdb_manifest::{Catalog, ExpiryFloor, FamilyRecord, PREPARED_FAMILY, RunId, RunRecord, TableEntry, Tier};

use super::{Orders, RestoreSource};

/// One source's share of a family.
struct Part<'a> {
    source: &'a RestoreSource,
    record: &'a FamilyRecord,
}

pub(super) fn combine(sources: &[RestoreSource], orders: &Orders<'_>) -> Result<Catalog> {
    let catalogs = || sources.iter().map(|source| &source.manifest.catalog);
    let time_source = sources[0].manifest.catalog.time_source;
    if catalogs().any(|catalog| catalog.time_source != time_source) {
        return Err(Error::invalid("some of the checkpoints run on event time, and some on the system's"));
    }
    // The time is that of the source which lags, so nothing expires early, even if another has followed a wrong clock.
    // The others keep their times as floors.
    let mut combined = Catalog {
        time_source,
        seq: catalogs().map(|catalog| catalog.seq).max().unwrap_or_default(),
        time: catalogs().map(|catalog| catalog.time).min().unwrap_or_default(),
        wall: catalogs().map(|catalog| catalog.wall).max().unwrap_or_default(),
        ..Catalog::default()
    };

    let mut families: Vec<Vec<Part<'_>>> = Vec::new();
    let mut positions = std::collections::HashMap::new();
    for source in sources {
        // A prepared transaction belongs to the database that has its locks, and names families by that one's ids.
        for record in source.manifest.catalog.families.values().filter(|record| record.name != PREPARED_FAMILY) {
            let at = *positions.entry(&record.name).or_insert_with(|| {
                families.push(Vec::new());
                families.len() - 1
            });
            families[at].push(Part { source, record });
        }
    }
    for parts in families {
        let record = combine_family(&parts, &orders(parts[0].record)?, &mut combined.next_run)?;
        combined.families.insert(FamilyId(combined.next_family), Arc::new(record));
        combined.next_family += 1;
    }
    Ok(combined)
}

fn combine_family(parts: &[Part<'_>], order: &KeyOrder, next_run: &mut u64) -> Result<FamilyRecord> {
    let first = parts[0].record;
    let disagree = |what: &str| {
        Err(Error::invalid(format!("the checkpoints disagree on the {what} of the family {:?}", first.name)))
    };
    let operators: Vec<_> = parts.iter().filter_map(|part| part.record.settings.merge_operator.clone()).collect();
    if parts.iter().any(|part| part.record.comparator != first.comparator) {
        return disagree("comparator");
    } else if operators.iter().any(|name| *name != operators[0]) {
        return disagree("merge operator");
    } else if parts.iter().any(|part| part.record.ttl.ttl() != first.ttl.ttl()) {
        return disagree("TTL");
    }

    // Each part's runs, oldest first, and the keys that they reach.
    let mut clipped: Vec<(Span, Vec<RunRecord>)> = parts.iter().filter_map(|part| clip(part, order)).collect();
    clipped.sort_by(|left, right| order.compare_edges(left.0.start.borrowed(), right.0.start.borrowed()));
    if clipped.windows(2).any(|pair| pair[0].0.overlaps(&pair[1].0, order)) {
        let message =
            format!("two of the checkpoints overlap in the family {:?}: give each a range of its own", first.name);
        return Err(Error::invalid(message));
    }
    // The parts are disjoint, so their runs can lie side by side.
    let mut runs: Vec<RunRecord> = Vec::new();
    for (depth, part) in clipped.into_iter().flat_map(|(_, runs)| runs.into_iter().enumerate()) {
        match runs.get_mut(depth) {
            Some(run) => {
                run.tables.extend(part.tables);
                run.tier = if part.tier == Tier::Level { run.tier } else { part.tier };
            }
            None => {
                runs.push(RunRecord { id: RunId(*next_run), ..part });
                *next_run += 1;
            }
        }
    }

    let start = |ttl| TtlChange { seq: SeqNo(0), time: Timestamp::ZERO, ttl: Some(ttl), horizon: Timestamp::ZERO };
    let mut record =
        FamilyRecord { ttl: TtlHistory { changes: first.ttl.ttl().map(start).into_iter().collect() }, ..first.clone() };
    record.settings.merge_operator = operators.into_iter().next();
    record.runs = runs.into_iter().rev().map(Arc::new).collect();
    Ok(record)
}

/// The part's runs within its span. Its history of TTLs stays behind, so each entry takes along what that has decided.
fn clip(part: &Part<'_>, order: &KeyOrder) -> Option<(Span, Vec<RunRecord>)> {
    let history = &part.record.ttl;
    let expiry = history.expiry(SeqNo::MAX, part.source.manifest.catalog.time);
    let clip_entry = |entry: &TableEntry| {
        let overrides = entry.time_overrides.iter().copied().chain(ttls_since(history, entry));
        Some(TableEntry {
            span: part.source.spans.iter().try_fold(entry.span.clone(), |kept, span| kept.intersection(span, order))?,
            time_overrides: overrides
                .map(|(through, time)| (through, time.filter(|&time| time >= expiry.horizon)))
                .collect(),
            expiry_floor: ExpiryFloor {
                horizon: entry.expiry_floor.horizon.max(expiry.horizon),
                now: entry.expiry_floor.now.max(expiry.now),
            },
            ..entry.clone()
        })
    };
    let runs = part
        .record
        .runs
        .iter()
        .rev()
        .map(|run| RunRecord { tables: run.tables.iter().filter_map(clip_entry).collect(), ..**run });
    let runs: Vec<_> = runs.filter(|run| !run.tables.is_empty()).collect();
    let reach = runs
        .iter()
        .flat_map(|run| &run.tables)
        .map(|entry| entry.span.clone())
        .reduce(|all, span| all.hull(&span, order))?;
    Some((reach, runs))
}

/// The TTLs from which the timeless entries of a table may count, each with the last number before it.
fn ttls_since<'a>(
    history: &'a TtlHistory,
    entry: &TableEntry,
) -> impl Iterator<Item = (SeqNo, Option<Timestamp>)> + 'a {
    let (first, last) = entry.seqs;
    let later = history.changes.iter().filter(move |change| change.ttl.is_some() && change.seq > first);
    let needed = 1 + later.clone().take_while(|change| change.seq <= last).count();
    later.take(needed).map(|change| (SeqNo(change.seq.0 - 1), Some(change.time)))
}
