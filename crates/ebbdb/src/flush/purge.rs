//! Frees the space of deleted keys on a disk that has no room to flush their tombstones.
//!
//! A delete that is durable in a log hides the tables' versions of its keys from every later reader, also after a crash.
//! So those versions can be removed ahead of the flush. A delete that is not logged could be lost, and is left to wait.

use std::sync::Arc;

use ebbdb_base::{Cursor, Direction, KeyHash, Kind, Result, SeqNo, Span};
use ebbdb_compaction::{Decision, FilterContext, FilterFactory, Method, Plan, Trigger};
use ebbdb_memtable::{Memtable, MemtableCursor};
use ebbdb_tree::{Tree, VirtualTable};

use super::{FamilyMemtables, Flusher, by_family};

/// A table's filter lets about one key in a hundred pass by chance, so it takes more to show that it has deleted keys.
const FILTER_PASSES_MIN: f64 = 0.02;

/// The deletes in some memtables of one family that every reader sees.
struct Deletes {
    memtables: Vec<Arc<Memtable>>,
    through: SeqNo,
}

impl Flusher {
    pub(super) fn purge(&self) -> Result<()> {
        let (generations, purged) = (self.sealed.generations(), *self.purged.lock());
        let through = generations.last().map_or(SeqNo(0), |last| last.seq).min(self.snapshots.seen_by_all());
        let unpurged = generations.iter().filter(|generation| generation.seq > purged && through > purged);
        let usable = unpurged
            .flat_map(|sealed| &sealed.memtables)
            .filter(|sealed| sealed.has_deletes() && !sealed.has_unlogged_deletes);
        let families = by_family(usable);
        if families.is_empty() || !self.sealed.sync_logs()? {
            return Ok(());
        }
        let families: Vec<_> = (families.into_iter())
            .map(|FamilyMemtables { family, memtables }| (family, Arc::new(Deletes { memtables, through })))
            .collect();
        let unless_dropped = |family: &crate::family::FamilyState, ran: Result<bool>| {
            ran.or_else(|error| family.view().map_or(Ok(false), |_| Err(error)))
        };
        for (family, deletes) in &families {
            while unless_dropped(
                family,
                self.compactor.run_alone(family, &|tree, _| deletes.drop_covered(tree), None, &mut |_| {}),
            )? {}
        }
        for (family, deletes) in &families {
            for (table, span) in
                family.view().map_or_else(|_| Ok(Vec::new()), |view| deletes.tables_to_rewrite(&view.tree))?
            {
                if self.context.free_bytes().is_some_and(|free| free > self.sealed.bytes() as u64) {
                    return Ok(());
                }
                let plan = |tree: &Tree| {
                    let has_table = |at: &usize| {
                        tree.runs[*at]
                            .virtual_tables_in(&span)
                            .iter()
                            .any(|virtual_table| virtual_table.table().id() == table)
                    };
                    let at = (0..tree.runs.len()).find(has_table)?;
                    Some(Plan::merge(tree, at..at + 1, &span, Trigger::Garbage).by(Method::RewriteSerially))
                };
                unless_dropped(
                    family,
                    self.compactor.run_alone(family, &|tree, _| plan(tree), Some(deletes.filter()), &mut |_| {}),
                )?;
            }
        }
        *self.purged.lock() = through;
        Ok(())
    }
}

impl Deletes {
    fn hides(&self, key: &[u8]) -> bool {
        self.memtables.iter().any(|memtable| {
            let mut versions = memtable.versions(key, KeyHash::of(key));
            versions.any(|version| version.kind == Kind::Delete && version.seq <= self.through)
                || memtable.covering_seq(key, self.through) > SeqNo(0)
        })
    }

    fn filter(self: &Arc<Self>) -> Arc<FilterFactory> {
        let deletes = self.clone();
        Arc::new(move |_: FilterContext<'_>| {
            let deletes = deletes.clone();
            Box::new(move |key: &[u8], _: &[u8]| if deletes.hides(key) { Decision::Remove } else { Decision::Keep })
        })
    }

    /// The parts of `virtual_table` that range deletes cover, in order and joined where they touch.
    fn covered_parts(&self, virtual_table: &VirtualTable, tree: &Tree) -> Vec<Span> {
        let deletes = self.memtables.iter().flat_map(|memtable| memtable.range_deletes_in(virtual_table.span()));
        let visible = deletes.filter(|delete| delete.seq <= self.through);
        let mut parts: Vec<_> =
            visible.filter_map(|delete| delete.span.intersection(virtual_table.span(), &tree.order)).collect();
        parts.sort_by(|left, right| tree.order.compare_edges(left.start.borrowed(), right.start.borrowed()));
        parts.dedup_by(|later, earlier| {
            let touches = !tree.order.precedes(&earlier.end, &later.start);
            if touches {
                *earlier = earlier.hull(later, &tree.order);
            }
            touches
        });
        parts
    }

    /// Drops the tables of one run that range deletes cover whole.
    fn drop_covered(&self, tree: &Tree) -> Option<Plan> {
        let is_covered = |virtual_table: &&VirtualTable| {
            self.covered_parts(virtual_table, tree).iter().any(|part| part.covers(virtual_table.span(), &tree.order))
        };
        (0..tree.runs.len()).find_map(|at| {
            let spans: Vec<_> = tree.runs[at]
                .virtual_tables()
                .iter()
                .filter(is_covered)
                .map(|virtual_table| virtual_table.span().clone())
                .collect();
            (!spans.is_empty()).then(|| Plan::dropping(tree, at, spans, Method::DropLive, Trigger::DeadTables))
        })
    }

    /// The tables that hold deleted keys. Those that keep the least come first, since they need the least room.
    fn tables_to_rewrite(&self, tree: &Tree) -> Result<Vec<(ebbdb_base::TableId, Span)>> {
        let mut tables = Vec::new();
        for virtual_table in tree.virtual_tables() {
            let by_ranges: u64 = self
                .covered_parts(virtual_table, tree)
                .iter()
                .map(|part| virtual_table.bytes_in(part, &tree.order))
                .sum();
            let by_keys = virtual_table.table().size() * self.deleted_keys_in(virtual_table, tree)?
                / virtual_table.properties().keys.max(1);
            if by_ranges + by_keys > 0 {
                tables.push((virtual_table.bytes().saturating_sub(by_ranges + by_keys), virtual_table));
            }
        }
        tables.sort_by_key(|&(kept_bytes, _)| kept_bytes);
        Ok(tables
            .into_iter()
            .map(|(_, virtual_table)| (virtual_table.table().id(), virtual_table.span().clone()))
            .collect())
    }

    /// About how many of the keys in `virtual_table` have been deleted one by one.
    fn deleted_keys_in(&self, virtual_table: &VirtualTable, tree: &Tree) -> Result<u64> {
        let (mut asked, mut passed) = (0, 0);
        for memtable in &self.memtables {
            let mut cursor = MemtableCursor::new(memtable.clone());
            let mut has_key = cursor.seek(virtual_table.span().start.borrowed(), Direction::Forward)?;
            while has_key && virtual_table.span().contains(cursor.key(), &tree.order) {
                if cursor.version().kind == Kind::Delete {
                    asked += 1;
                    passed += u64::from(virtual_table.table().probe(KeyHash::of(cursor.key()))?.may_contain());
                }
                has_key = cursor.step(Direction::Forward)?;
            }
        }
        Ok(if passed as f64 > FILTER_PASSES_MIN * asked as f64 { passed } else { 0 })
    }
}
