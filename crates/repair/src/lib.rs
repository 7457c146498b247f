//! Salvages a damaged database into a new directory.
//!
//! The files of the source say what they are, and the manifest says what it can. From those comes a plan, by which
//! tables and then logs are copied entry by entry. The target gets its manifest and `CURRENT` last.
//!
//! This crate is a part of `ebbdb`, which is the one to depend on.

mod arrange;
mod logs;
mod manifest;
mod plan;
mod report;
mod source;
mod tables;

use std::collections::BTreeSet;
use std::path::{Component, Path};
use std::sync::Arc;

use ebbdb_base::{Access, DbId, Env, Error, ErrorKind, FamilyId, KeyOrder, Progress, Result, Span, TableId, Timestamp};
use ebbdb_compaction::{NewTable, TableSizes};
use ebbdb_manifest::{Catalog, Change, Edit, FamilyRecord, RunId, Tier, TimeSource};
use ebbdb_sst::{BlockCache, SyncedTable, TableDir};
use ebbdb_tree::TableOrigin;

use self::manifest::SalvagedManifest;
use self::plan::{Contents, Plan, made_up_family};
pub use self::report::{Damage, Guess, KeyBounds, Loss, Repaired};
use self::source::Source;
use self::tables::{TablePart, TargetFamily};
use ebbdb_directory::Directory;

/// Finds the order of a family's keys, or says which comparator is missing.
pub type OrderOf<'a> = &'a dyn Fn(&FamilyRecord) -> Result<KeyOrder>;

/// What a repair needs beside its two directories.
pub struct Config<'a> {
    /// The file system and the clock.
    pub env: Env,
    /// How the new tables are read.
    pub access: Access,
    /// How large they may be.
    pub sizes: TableSizes,
    /// Where time comes from, if no file says.
    pub time_source: TimeSource,
    /// The comparators.
    pub order_of: OrderOf<'a>,
}

/// A repair under way.
struct Repair<'a> {
    source: &'a Source<'a>,
    salvaged_manifest: &'a SalvagedManifest,
    order_of: OrderOf<'a>,
    /// The target.
    dir: Arc<TableDir>,
    sizes: TableSizes,
    wall: Timestamp,
    written: Vec<SyncedTable>,
    report: Repaired,
    progress: Progress,
    listener: &'a mut dyn FnMut(Progress),
}

/// Copies all that can be read in `source` to a new database in `target`.
pub fn repair(
    source: &Path,
    target: &Path,
    config: Config<'_>,
    listener: &mut dyn FnMut(Progress),
) -> Result<Repaired> {
    let Config { env, access, sizes, time_source, order_of } = config;
    let (source, target) = (Directory::new(&env, source)?, Directory::new(&env, target)?);
    let relative = target.path().strip_prefix(source.path());
    if relative.is_ok_and(|relative| relative.components().all(|part| part != Component::ParentDir)) {
        return Err(Error::invalid("a repair must write outside the directory that it reads").in_file(target.path()));
    }
    target.check_empty()?;

    let mut report = Repaired::default();
    let source = Source::survey(&env, &source, &mut report)?;
    let salvaged_manifest = SalvagedManifest::gather(&source, &mut report)?;
    let plan = if salvaged_manifest.is_complete {
        Plan::from_manifest(&salvaged_manifest)
    } else {
        Plan::from_tables(&source, &salvaged_manifest, order_of, time_source, &mut report)?
    };
    plan.catalog.families.values().try_for_each(|record| order_of(record).map(drop))?;

    let path = target.path().to_owned();
    let cache = Arc::new(BlockCache::new(0));
    let repair = Repair {
        source: &source,
        salvaged_manifest: &salvaged_manifest,
        order_of,
        dir: Arc::new(TableDir { env: env.clone(), path, access, cache, index_memory: Default::default() }),
        sizes,
        wall: Timestamp::ZERO.plus(env.clock.wall()),
        written: Vec::new(),
        report,
        progress: Progress { done_bytes: 0, total_bytes: 0 },
        listener,
    };
    target.fill(|| repair.run(plan))
}

impl Repair<'_> {
    fn run(mut self, plan: Plan) -> Result<(Catalog, Repaired)> {
        self.take_stock(&plan);
        let Plan { mut catalog, contents, strays } = plan;
        catalog.id = DbId(self.dir.env.entropy.unique());
        for (family, contents) in contents {
            let target_family = self.target_family(&catalog, family, catalog.families[&family].clone())?;
            let runs = self.salvage_family(&target_family, contents)?;
            self.install(&mut catalog, family, runs)?;
        }
        if !self.salvaged_manifest.is_complete {
            let ttl_changes = catalog.families.values().map(|family| family.ttl.last_change());
            catalog.seq = ttl_changes.fold(catalog.seq, Ord::max);
        }
        self.salvage_logs(&mut catalog)?;
        // Last, because the logs may bring family ids of their own.
        strays.into_iter().try_for_each(|id| self.salvage_stray(id, &mut catalog))?;
        self.report.families = catalog.families.values().map(|family| family.name.clone()).collect();
        self.written.into_iter().for_each(SyncedTable::keep);
        Ok((catalog, self.report))
    }

    /// Sizes the work, and reports the files that have no part in it.
    fn take_stock(&mut self, plan: &Plan) {
        let (tables, logs) = (plan.tables(), self.live_logs());
        let table_sizes = tables.iter().filter_map(|id| Some(self.source.tables.get(id)?.size));
        let log_sizes = logs.iter().filter_map(|number| Some(self.source.logs.get(number)?.size));
        self.progress.total_bytes = table_sizes.chain(log_sizes).sum();

        let tables = BTreeSet::from_iter(tables);
        let unused_tables = self.source.tables.iter().filter(|(id, _)| !tables.contains(id));
        let unused_logs = self.source.logs.iter().filter(|(number, _)| !logs.contains(number));
        self.report.unused_files.extend(unused_tables.map(|(_, table)| table.path.clone()));
        self.report.unused_files.extend(unused_logs.map(|(_, log)| log.path.clone()));
    }

    fn advance(&mut self, bytes: u64) {
        self.progress.done_bytes += bytes;
        (self.listener)(self.progress);
    }

    fn target_family(&self, catalog: &Catalog, family: FamilyId, record: Arc<FamilyRecord>) -> Result<TargetFamily> {
        let order = (self.order_of)(&record)?;
        let Catalog { time_source, time, .. } = *catalog;
        Ok(TargetFamily { origin: TableOrigin { time_source, time, family, record, ..TableOrigin::default() }, order })
    }

    /// Gives the family's runs, newest first.
    fn salvage_family(
        &mut self,
        target_family: &TargetFamily,
        contents: Contents,
    ) -> Result<Vec<(Tier, Vec<NewTable>)>> {
        match contents {
            Contents::Runs(runs) => {
                let mut salvaged = Vec::new();
                for (at, (tier, parts)) in runs.iter().enumerate() {
                    let older = || runs[at + 1..].iter().flat_map(|(_, parts)| parts);
                    let lies_over = |span: &Span| older().any(|part| part.span.overlaps(span, &target_family.order));
                    salvaged.push((*tier, self.salvage_parts(target_family, parts, lies_over)?));
                }
                Ok(salvaged)
            }
            Contents::Heap(parts) => {
                let tables = self.salvage_parts(target_family, &parts, |_| parts.len() > 1)?;
                Ok(self.arrange(target_family, tables)?.into_iter().map(|run| (Tier::L0, run)).collect())
            }
        }
    }

    fn salvage_parts(
        &mut self,
        target_family: &TargetFamily,
        parts: &[TablePart],
        lies_over: impl Fn(&Span) -> bool,
    ) -> Result<Vec<NewTable>> {
        let mut tables = Vec::new();
        for part in parts {
            tables.extend(self.salvage_part(target_family, part, &lies_over)?);
        }
        Ok(tables)
    }

    /// Gives a table a family of its own, in which it can hide nothing.
    fn salvage_stray(&mut self, id: TableId, catalog: &mut Catalog) -> Result<()> {
        let (family, record) = (FamilyId(catalog.next_family), made_up_family(catalog, format!("stray-{id}")));
        let target_family = self.target_family(catalog, family, record.clone())?;
        let found = &self.source.tables[&id];
        // A number that the catalog has passed, since the logs have been numbered by it.
        let part = TablePart { seq_override: Some(catalog.seq), ..TablePart::plain(id, Span::ALL) };
        let tables = match self.salvage_part(&target_family, &part, |_| false) {
            // Its keys are in the order of some comparator.
            Err(error) if error.kind() == ErrorKind::InvalidInput => {
                let loss = Loss::Keys { family: record.name.clone(), range: Span::ALL.into(), may_uncover_older: true };
                self.report.damage.push(Damage { path: found.path.clone(), bytes: Some(0..found.size), loss });
                self.advance(found.size);
                return Ok(());
            }
            tables => tables?,
        };
        if tables.is_empty() {
            return Ok(());
        }
        let FamilyRecord { name, comparator, .. } = FamilyRecord::clone(&record);
        self.report.guesses.push(Guess::Stray { path: found.path.clone(), family: name.clone() });
        catalog.apply(&Change::CreateFamily { family, name, comparator }.into())?;
        self.install(catalog, family, vec![(Tier::L0, tables)])
    }

    fn install(&mut self, catalog: &mut Catalog, family: FamilyId, runs: Vec<(Tier, Vec<NewTable>)>) -> Result<()> {
        let mut edit = Edit::default();
        for (run, (tier, tables)) in (catalog.next_run..).map(RunId).zip(runs.into_iter().rev()) {
            let entries: Vec<_> = tables.iter().map(|table| table.virtual_table.entry().clone()).collect();
            catalog.seq = entries.iter().map(|entry| entry.seqs.1).fold(catalog.seq, Ord::max);
            edit.add_run(family, run, entries);
            edit.push(Change::SetTier { family, run, tier });
            self.written.extend(tables.into_iter().map(|table| table.file));
        }
        catalog.apply(&edit)
    }
}
