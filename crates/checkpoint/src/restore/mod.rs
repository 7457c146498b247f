//! Turns checkpoints into the files and the catalog of a database.

mod fetch;
mod rescale;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use ebbdb_base::{DbId, Error, KeyOrder, Result, Span};
use ebbdb_manifest::{Catalog, FamilyRecord, Tier};
use ebbdb_sst::{Table, TableDir};
use ebbdb_tree::Tree;

pub use self::fetch::is_partial_table;
use self::fetch::{Fetch, LocalDir};
use crate::{CheckpointManifest, CheckpointStore, Transfer};

/// One checkpoint to restore from.
#[derive(Clone)]
pub struct RestoreSource {
    /// What it holds.
    pub manifest: CheckpointManifest,
    /// Where its files are, unless they are all on the local disk.
    pub store: Option<CheckpointStore>,
    /// It gives the keys that are in all of these.
    pub spans: Vec<Span>,
}

/// What a restore did.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct RestoreReport {
    /// How many files the database has.
    pub files: usize,
    /// The size of those that came from a store.
    pub fetched_bytes: u64,
    /// The size of those that were on the local disk already.
    pub reused_bytes: u64,
}

/// Gives the order of a family's keys.
pub type Orders<'a> = dyn Fn(&FamilyRecord) -> Result<KeyOrder> + 'a;

/// A restore that has been planned, and has touched nothing yet.
pub struct Restorer<'a> {
    sources: &'a [RestoreSource],
    orders: &'a Orders<'a>,
    catalog: Catalog,
}

impl<'a> Restorer<'a> {
    /// Works out the database that `sources` make. One source that is taken whole needs no comparator.
    pub fn plan(sources: &'a [RestoreSource], orders: &'a Orders<'a>) -> Result<Self> {
        let catalog = match sources {
            [] => return Err(Error::invalid("a restore needs a checkpoint")),
            [only] if only.spans.iter().all(|span| *span == Span::ALL) => only.manifest.catalog.clone(),
            _ => rescale::combine(sources, orders)?,
        };
        Ok(Self { sources, orders, catalog })
    }

    /// Puts every table in `dir`, synced, and returns the catalog of the new database.
    ///
    /// Tables are taken from `dir` itself or from `local_dirs` if they are there and intact. Those in `trusted`, the
    /// directory of the open database that pins them, are linked unread.
    pub fn fetch(
        self,
        dir: &Arc<TableDir>,
        local_dirs: &[PathBuf],
        trusted: Option<PathBuf>,
        transfer: &Transfer<'_>,
    ) -> Result<(Catalog, RestoreReport)> {
        let Self { sources, orders, mut catalog } = self;
        let untrusted = local_dirs.iter().map(|path| LocalDir::survey(&dir.env, path.clone(), false));
        let locals = trusted
            .map(|path| LocalDir::survey(&dir.env, path, true))
            .into_iter()
            .chain(untrusted)
            .collect::<Result<_>>()?;
        let files: BTreeMap<_, _> = catalog.entries().map(|entry| (entry.file.id, entry.file)).collect();
        let report = Fetch::new(dir, locals, sources, transfer)?.all(files.into_values().collect())?;

        (catalog.id, catalog.next_log) = (DbId(dir.env.entropy.unique()), 1);
        for (&id, record) in &mut catalog.families {
            // Without its comparator a family cannot be checked, but then it was not clipped either.
            let order = orders(record).ok();
            let tree = order.map(|order| {
                Tree::new(id, record.clone(), order.clone(), None, |file| {
                    Table::open(dir, file, order.clone()).map(Arc::new)
                })
            });
            let tree = tree.transpose()?;
            for (at, run) in Arc::make_mut(record).runs.iter_mut().enumerate() {
                let run = Arc::make_mut(run);
                run.tier = if run.tier == Tier::Level { Tier::Level } else { Tier::Restored };
                let virtual_tables = tree.iter().flat_map(|tree| tree.runs[at].virtual_tables());
                for (entry, virtual_table) in
                    run.tables.iter_mut().zip(virtual_tables).filter(|(_, virtual_table)| virtual_table.is_clipped())
                {
                    *entry = virtual_table.narrowed(entry.span.clone())?;
                }
            }
        }
        Ok((catalog, report))
    }
}
