//! Makes runs of tables whose order is lost, going by their sequence numbers.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::sync::Arc;

use ebbdb_base::{Direction, Edge, InternalEntry, KeyOrder, Kind, Result, Span};
use ebbdb_compaction::{NewTable, RunWriter};
use ebbdb_manifest::{FamilyRecord, RunId, RunRecord, Style, Tier};
use ebbdb_sst::{Age, ReadPattern};
use ebbdb_tree::Merge;
use ebbdb_tree::{RunCursor, Tree};

use crate::Repair;
use crate::tables::TargetFamily;

impl Repair<'_> {
    /// Gives runs, newest first.
    pub(crate) fn arrange(
        &self,
        target_family: &TargetFamily,
        mut tables: Vec<NewTable>,
    ) -> Result<Vec<Vec<NewTable>>> {
        let record = &target_family.origin.record;
        // These families drop whole runs by age, so a single merged run would go all at once.
        let keeps_generations = record.ttl.ttl().is_some() || matches!(record.settings.style, Some(Style::Fifo { .. }));
        tables.sort_by_key(|table| table.virtual_table.entry().seqs);
        let mut generations: Vec<Vec<NewTable>> = Vec::new();
        let mut reach = Default::default();
        for table in tables {
            let (first, last) = table.virtual_table.entry().seqs;
            match generations.last_mut() {
                Some(generation) if first <= reach || !keeps_generations => generation.push(table),
                _ => generations.push(vec![table]),
            }
            reach = last.max(reach);
        }
        generations.into_iter().rev().map(|generation| self.make_run(target_family, generation)).collect()
    }

    /// Merges the tables that overlap. Each group's inputs are removed before the next is written.
    fn make_run(&self, target_family: &TargetFamily, mut tables: Vec<NewTable>) -> Result<Vec<NewTable>> {
        let order = &target_family.order;
        tables.sort_by(|left, right| {
            order.compare_edges(left.virtual_table.span().start.borrowed(), right.virtual_table.span().start.borrowed())
        });
        let mut groups: Vec<(Span, Vec<NewTable>)> = Vec::new();
        for table in tables {
            match groups.last_mut() {
                Some((hull, group)) if hull.overlaps(table.virtual_table.span(), order) => {
                    *hull = hull.hull(table.virtual_table.span(), order);
                    group.push(table);
                }
                _ => groups.push((table.virtual_table.span().clone(), vec![table])),
            }
        }
        let mut run = Vec::new();
        for (_, group) in groups {
            run.extend(if group.len() == 1 { group } else { self.merge(target_family, &group)? });
        }
        Ok(run)
    }

    /// `tables` are in the order of their starts.
    fn merge(&self, target_family: &TargetFamily, tables: &[NewTable]) -> Result<Vec<NewTable>> {
        let order = &target_family.order;
        let record = Arc::new(FamilyRecord { runs: chains(tables, order), ..FamilyRecord::default() });
        let open: HashMap<_, _> =
            tables.iter().map(|new| (new.virtual_table.table().id(), new.virtual_table.table())).collect();
        let tree =
            Tree::new(target_family.origin.family, record, order.clone(), None, |file| Ok(open[&file.id].clone()))?;
        let ages = || tree.virtual_tables().map(|virtual_table| virtual_table.properties().age);
        let age = Age {
            unmerged_since: ages().map(|age| age.unmerged_since).min().unwrap_or(self.wall),
            newest: ages().map(|age| age.newest).max().unwrap_or(self.wall),
        };
        let deletes = tree
            .virtual_tables()
            .flat_map(|virtual_table| virtual_table.range_deletes_in(virtual_table.span(), order))
            .collect();
        let table_bytes = self.sizes.target(&tree, 0);
        let mut output =
            RunWriter::new(self.dir.clone(), order.clone(), table_bytes, age, target_family.origin.clone(), deletes);

        let cursors = tree.runs.iter().map(|run| RunCursor::new(run.clone(), ReadPattern::Streaming));
        let mut input = Merge::new(cursors.collect(), order.clone());
        let (mut versions, mut values) = (Vec::new(), Vec::new());
        let mut has_key = input.seek(Edge::Min, Direction::Forward)?;
        while has_key {
            input.load()?;
            let mut has_version = true;
            while has_version {
                let InternalEntry { seq, kind, stamp, value } = input.version();
                versions.push((seq, kind, stamp, values.len()..values.len() + value.len()));
                values.extend_from_slice(value);
                has_version = input.older()?;
            }
            versions.sort_by_key(|&(seq, ..)| Reverse(seq));
            for (at, (seq, kind, stamp, value)) in versions.drain(..).enumerate() {
                let version = InternalEntry { seq, kind, stamp, value: &values[value] };
                if at == 0 {
                    output.add(input.key(), &version)?
                } else {
                    output.add_older(&version)?
                }
                if kind != Kind::Merge {
                    break;
                }
            }
            values.clear();
            has_key = input.step(Direction::Forward)?;
        }
        output.finish(Edge::Max)
    }
}

/// Strings the tables together, so that a merge needs only as many cursors as there are tables over one key.
fn chains(tables: &[NewTable], order: &KeyOrder) -> Vec<Arc<RunRecord>> {
    let mut chains: Vec<RunRecord> = Vec::new();
    for entry in tables.iter().map(|table| table.virtual_table.entry().clone()) {
        let has_room =
            |chain: &&mut RunRecord| chain.tables.last().is_some_and(|last| !last.span.overlaps(&entry.span, order));
        match chains.iter_mut().find(has_room) {
            Some(chain) => chain.tables.push(entry),
            None => chains.push(RunRecord { id: RunId(chains.len() as u64), tier: Tier::L0, tables: vec![entry] }),
        }
    }
    chains.into_iter().map(Arc::new).collect()
}
