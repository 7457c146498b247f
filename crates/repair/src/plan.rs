//! Decides which families the new database has, and which parts of which tables go into each.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use ebbdb_base::{FamilyId, KeyOrder, Result, SeqNo, Span, TableId, Timestamp};
use ebbdb_manifest::{Catalog, FamilyRecord, Tier, TimeSource};
use ebbdb_tree::TableOrigin;

use crate::manifest::SalvagedManifest;
use crate::source::{FoundTable, Source};
use crate::tables::TablePart;
use crate::{Guess, OrderOf, Repaired};

pub(crate) struct Plan {
    /// The new catalog, as yet with no runs or logs.
    pub(crate) catalog: Catalog,
    pub(crate) contents: BTreeMap<FamilyId, Contents>,
    /// Tables of no known family.
    pub(crate) strays: Vec<TableId>,
}

pub(crate) enum Contents {
    /// Newest first.
    Runs(Vec<(Tier, Vec<TablePart>)>),
    /// In no order.
    Heap(Vec<TablePart>),
}

impl Plan {
    pub(crate) fn from_manifest(salvaged_manifest: &SalvagedManifest) -> Self {
        let runs = |record: &FamilyRecord| {
            Contents::Runs(
                record.runs.iter().map(|run| (run.tier, run.tables.iter().map(TablePart::of).collect())).collect(),
            )
        };
        let contents = salvaged_manifest.catalog.families.iter().map(|(&id, record)| (id, runs(record))).collect();
        Self { catalog: emptied(&salvaged_manifest.catalog), contents, strays: Vec::new() }
    }

    /// Goes by the tables' origins, and by whatever the manifest adds to them.
    pub(crate) fn from_tables(
        source: &Source<'_>,
        salvaged_manifest: &SalvagedManifest,
        order_of: OrderOf<'_>,
        default_time_source: TimeSource,
        report: &mut Repaired,
    ) -> Result<Self> {
        report.guesses.push(Guess::Shape);
        let mut catalog = known_families(source, salvaged_manifest, report);
        if !salvaged_manifest.has_edits && source.tables.values().all(|table| table.origin.is_none()) {
            catalog.time_source = default_time_source;
            report.guesses.push(Guess::TimeSource);
        }
        let options =
            |record: &Arc<FamilyRecord>| Guess::Options { family: record.name.clone(), ttl: record.ttl.ttl() };
        report.guesses.extend(catalog.families.values().map(options));

        let ids: BTreeMap<_, _> = catalog.families.iter().map(|(&id, record)| (&record.name, id)).collect();
        let limits = limits(source, salvaged_manifest);
        let mut heaps: BTreeMap<FamilyId, Vec<TablePart>> = BTreeMap::new();
        let mut strays = Vec::new();
        let named = salvaged_manifest.catalog.entries().map(|entry| entry.file.id);
        for id in source.tables.keys().copied().chain(named).collect::<BTreeSet<_>>() {
            let (found, known) = (source.tables.get(&id), salvaged_manifest.entries.get(&id));
            let origin = found.and_then(|found| found.origin.as_ref());
            let family = match (known, origin) {
                (Some(&(family, _)), _) if catalog.families.contains_key(&family) => family,
                (Some(&(family, _)), _) if salvaged_manifest.is_dropped(family) => continue,
                (_, Some(origin)) if salvaged_manifest.is_dropped(origin.family) => continue,
                (_, Some(origin)) if let Some(&family) = ids.get(&origin.record.name) => family,
                _ => {
                    strays.extend(found.map(|_| id));
                    continue;
                }
            };
            let record = &catalog.families[&family];
            let whole = found
                .and_then(|found| found.properties.as_ref())
                .map_or(Span::ALL, |properties| properties.span.clone());
            let spans = narrow(whole, limits.get(&id).map_or(&[], Vec::as_slice), &order_of(record)?);
            let part = match (known, found) {
                (Some((_, entry)), _) => TablePart::of(entry),
                (None, Some(found)) if !spans.is_empty() => unlisted_piece(id, found, report),
                (None, _) => continue,
            };
            heaps.entry(family).or_default().extend(spans.into_iter().map(|span| TablePart { span, ..part.clone() }));
        }
        let contents = heaps.into_iter().map(|(id, parts)| (id, Contents::Heap(parts))).collect();
        Ok(Self { catalog, contents, strays })
    }

    /// A table for each time that one is read.
    pub(crate) fn tables(&self) -> Vec<TableId> {
        let parts = self.contents.values().flat_map(|contents| match contents {
            Contents::Runs(runs) => runs.iter().flat_map(|(_, parts)| parts).collect::<Vec<_>>(),
            Contents::Heap(parts) => parts.iter().collect(),
        });
        parts.map(|part| part.id).chain(self.strays.iter().copied()).collect()
    }
}

/// A family with default options, under a name like `wanted` that no other has.
pub(crate) fn made_up_family(catalog: &Catalog, mut wanted: String) -> Arc<FamilyRecord> {
    while catalog.families.values().any(|family| family.name == wanted) {
        wanted.push('_');
    }
    Arc::new(FamilyRecord { name: wanted, comparator: KeyOrder::BYTEWISE_NAME.to_owned(), ..FamilyRecord::default() })
}

fn emptied(catalog: &Catalog) -> Catalog {
    let mut catalog = Catalog { logs: Default::default(), next_log: 1, ..catalog.clone() };
    catalog.families.values_mut().for_each(|record| Arc::make_mut(record).runs.clear());
    catalog
}

/// Every family that is not known to be dropped, as the latest witness describes it.
///
/// Tables go by their family's name, because one that came with a restore may have had another id for it.
fn known_families(source: &Source<'_>, salvaged_manifest: &SalvagedManifest, report: &mut Repaired) -> Catalog {
    let mut catalog = emptied(&salvaged_manifest.catalog);
    let is_placed =
        |id| salvaged_manifest.entries.get(id).is_some_and(|(family, _)| catalog.families.contains_key(family));
    let tables = source.tables.iter().filter(|(id, _)| !is_placed(*id));
    let mut witnesses: Vec<(Timestamp, &TableOrigin)> =
        tables.filter_map(|(_, table)| Some((table.properties.as_ref()?.age.newest, table.origin.as_ref()?))).collect();
    witnesses.sort_by_key(|&(flushed, origin)| Reverse((flushed, origin.time)));
    let date = |record: &FamilyRecord, time, wall| (record.ttl.last_change(), time, wall);
    let mut known: BTreeMap<String, (FamilyId, _)> = BTreeMap::new();
    for (&id, record) in &catalog.families {
        known.insert(record.name.clone(), (id, date(record, catalog.time, catalog.wall)));
    }
    for &(flushed, origin) in &witnesses {
        (catalog.time_source, catalog.time) = (origin.time_source, catalog.time.max(origin.time));
        catalog.wall = catalog.wall.max(flushed);
        catalog.next_family = catalog.next_family.max(origin.family.0.saturating_add(1));
    }
    for (flushed, origin) in witnesses.into_iter().filter(|(_, origin)| !salvaged_manifest.is_dropped(origin.family)) {
        let written = date(&origin.record, origin.time, flushed);
        let (id, latest) = known.entry(origin.record.name.clone()).or_insert_with(|| {
            let is_taken = catalog.families.contains_key(&origin.family);
            let id = if is_taken { FamilyId(catalog.next_family) } else { origin.family };
            catalog.next_family = catalog.next_family.max(id.0.saturating_add(1));
            (id, written)
        });
        if written >= *latest {
            *latest = written;
            catalog.families.insert(*id, origin.record.clone());
        }
        if *id != origin.family && !report.guesses.contains(&Guess::FamilyIds) {
            report.guesses.push(Guess::FamilyIds);
        }
    }
    catalog
}

/// For each table, every statement of what still counts of it. That only ever shrinks, so all of them hold.
fn limits(source: &Source<'_>, salvaged_manifest: &SalvagedManifest) -> BTreeMap<TableId, Vec<Vec<Span>>> {
    let mut listed: BTreeMap<TableId, Vec<Span>> = BTreeMap::new();
    salvaged_manifest
        .catalog
        .entries()
        .for_each(|entry| listed.entry(entry.file.id).or_default().push(entry.span.clone()));
    let origins = source.tables.values().filter_map(|table| table.origin.as_ref());
    let mut limits: BTreeMap<TableId, Vec<Vec<Span>>> = BTreeMap::new();
    for (&id, spans) in origins.flat_map(|origin| &origin.remnants).chain(&listed) {
        limits.entry(id).or_default().push(spans.clone());
    }
    limits
}

fn narrow(whole: Span, limits: &[Vec<Span>], order: &KeyOrder) -> Vec<Span> {
    limits.iter().fold(vec![whole], |spans, limit| {
        spans.iter().flat_map(|span| limit.iter().filter_map(|other| span.intersection(other, order))).collect()
    })
}

fn unlisted_piece(id: TableId, found: &FoundTable, report: &mut Repaired) -> TablePart {
    let plain = TablePart::plain(id, Span::ALL);
    let Some((origin, after)) = found.origin.as_ref().and_then(|origin| Some((origin, origin.loaded_after?))) else {
        return plain;
    };
    report.guesses.push(Guess::Load { path: found.path.clone() });
    let time_overrides = origin.record.ttl.ttl().map(|_| (SeqNo::MAX, Some(origin.time))).into_iter().collect();
    TablePart { seq_override: Some(after.plus(1).min(SeqNo::MAX)), time_overrides, ..plain }
}
