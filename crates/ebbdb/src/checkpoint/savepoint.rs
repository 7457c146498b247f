//! Writes a compacted copy of a database.

use std::path::Path;
use std::sync::Arc;

use ebbdb_base::{DbId, Edge, Progress, Result, Span};
use ebbdb_checkpoint::CheckpointVersion;
use ebbdb_compaction::{NewTable, Parallelism, Rewrite};
use ebbdb_directory::Directory;
use ebbdb_manifest::{Catalog, Change, Edit, RunId, Tier};
use ebbdb_tree::Readers;

use crate::api::Db;

pub(super) fn write_savepoint(
    db: &Db,
    cut: &CheckpointVersion,
    path: &Path,
    report: &mut dyn FnMut(Progress),
) -> Result<()> {
    let (engine, context) = (db.engine(), &db.engine().context);
    let target = Directory::new(context.env(), path)?;
    let dir = engine.compactor.dir.elsewhere(target.path());
    let readers = Readers { snapshots: Vec::new(), durable_time: cut.catalog.time };
    let mut progress = Progress { done_bytes: 0, total_bytes: cut.trees.iter().map(|tree| tree.bytes()).sum() };
    target.restore(false, || {
        let mut catalog =
            Catalog { id: DbId(context.env().entropy.unique()), next_run: 0, next_log: 1, ..cut.catalog.clone() };
        catalog.families.values_mut().for_each(|family| Arc::make_mut(family).runs.clear());
        let mut written = Vec::new();
        for tree in &cut.trees {
            let operator =
                engine.versions.families.get(tree.id).and_then(|family| family.view().ok()?.operator.clone());
            let (mut tables, mut rest): (Vec<NewTable>, _) = (Vec::new(), Span::ALL);
            let bytes_before = progress.done_bytes;
            while rest.start != Edge::Max {
                let step =
                    context.rewriting(tree, operator.as_deref(), &readers, &dir, Parallelism::SERIAL, |rewriting| {
                        Rewrite::of_runs(&tree.runs, &[], rest.clone(), rewriting, context.timeline.wall.now())
                            .run(rewriting)
                    })?;
                tables.extend(step.tables);
                rest.start = step.end;
                let left: u64 = tree
                    .runs
                    .iter()
                    .flat_map(|run| run.virtual_tables_in(&rest))
                    .map(|virtual_table| virtual_table.bytes())
                    .sum();
                progress.done_bytes = bytes_before + tree.bytes().saturating_sub(left);
                report(progress);
            }
            let (mut edit, run) = (Edit::default(), RunId(catalog.next_run));
            edit.add_run(tree.id, run, tables.iter().map(|table| table.virtual_table.entry().clone()).collect());
            edit.push(Change::SetTier { family: tree.id, run, tier: Tier::Level });
            catalog.apply(&edit)?;
            written.extend(tables.into_iter().map(|table| table.file));
        }
        written.into_iter().for_each(|table| table.keep());
        Ok((catalog, ()))
    })
}
