//! The version set: the durable shape of the database. Every change to it is installed here.

mod families;
#[cfg(test)]
pub(crate) mod tests;
mod tracker;

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use ebbdb_base::{DbId, Error, ErrorKind, FamilyId, Result, SeqNo, TableId};
use ebbdb_compaction::NewTable;
use ebbdb_directory::{Purpose, log_path};
use ebbdb_manifest::{Catalog, Change, Edit, ManifestWriter, TimeSource};
use ebbdb_memtable::Memtable;
use ebbdb_sst::Table;
use ebbdb_tree::Tree;
use parking_lot::Mutex;

pub(crate) use self::families::Families;
pub(crate) use self::tracker::{BarrierSlot, CheckpointTracker};
use crate::context::Context;
use crate::family::{FamilyFactory, FamilyState, SuperVersion};
use crate::files::LiveFiles;
use crate::options::Registry;

pub(crate) struct VersionSet {
    context: Arc<Context>,
    registry: Arc<Registry>,
    factory: FamilyFactory,
    files: Arc<LiveFiles>,
    pub(crate) id: DbId,
    /// The families have a lock of their own, so that finding one never waits for a sync of the manifest.
    pub(crate) families: Arc<Families>,
    pub(crate) checkpoints: CheckpointTracker,
    state: Mutex<VersionSetState>,
}

struct VersionSetState {
    catalog: Catalog,
    /// `None` if the database is read-only or closed.
    manifest: Option<ManifestWriter>,
    /// The size of all families' tables.
    table_bytes: u64,
    /// How many edits have been installed.
    edits: u64,
    /// Whether the last edit failed, so that the disk may hold it though the catalog does not.
    is_in_doubt: bool,
}

/// What goes with an edit.
#[derive(Default)]
pub(crate) struct Install {
    /// The tables that it adds.
    pub(crate) tables: Vec<NewTable>,
    /// The memtables that the new tables replace.
    pub(crate) flushed: BTreeMap<FamilyId, Vec<Arc<Memtable>>>,
    /// For a flush or a bulk load: the sequence number of the last write that it brings into the tables.
    pub(crate) seq: Option<SeqNo>,
    /// Whether a compaction has removed or changed live entries, which no flush describes.
    pub(crate) changes_answers: bool,
    /// Whether the edit's purpose is to free disk, for which it may use the reserve.
    pub(crate) frees_space: bool,
}

/// The new tree of each family that an edit touches, or `None` for one that it drops.
type NewTrees = BTreeMap<FamilyId, Option<Arc<Tree>>>;

fn table_bytes(catalog: &Catalog) -> u64 {
    catalog.entries().map(|entry| entry.visible_bytes).fold(0, u64::saturating_add)
}

impl VersionSet {
    pub(crate) fn new(
        context: Arc<Context>,
        registry: Arc<Registry>,
        files: Arc<LiveFiles>,
        catalog: Catalog,
        manifest: Option<ManifestWriter>,
        families: &[Arc<FamilyState>],
    ) -> Self {
        Self {
            factory: FamilyFactory::new(&context.timeline, &context.tuning, &context.resources),
            context,
            registry,
            files,
            id: catalog.id,
            families: Arc::new(Families::new(families)),
            checkpoints: CheckpointTracker::new(families),
            state: Mutex::new(VersionSetState {
                table_bytes: table_bytes(&catalog),
                catalog,
                manifest,
                edits: 0,
                is_in_doubt: false,
            }),
        }
    }

    /// Reads the catalog as of the last edit, which may mean waiting for that edit's sync.
    pub(crate) fn with_catalog<T>(&self, read: impl FnOnce(&Catalog) -> T) -> T {
        read(&self.state.lock().catalog)
    }

    /// Makes the edit that `build` gives durable, and then shows it to readers. An error changes nothing in memory.
    pub(crate) fn install(&self, install: Install, build: impl FnOnce(&Catalog) -> Edit) -> Result<()> {
        let Context { dir, timeline, status, recorder, .. } = &*self.context;
        if !install.tables.is_empty() {
            dir.env.sync_dir(&dir.path)?;
        }
        let mut state = self.state.lock();
        let VersionSetState { catalog, manifest, table_bytes: all_bytes, edits, is_in_doubt } = &mut *state;
        let manifest = manifest.as_mut().ok_or_else(|| status.closed_error())?;
        let mut edit = build(catalog);
        // Work on a family that was dropped meanwhile is thrown away.
        let is_known = |id: FamilyId| id.0 >= catalog.next_family || catalog.families.contains_key(&id);
        edit.changes.retain(|change| change.family().is_none_or(is_known));
        let wall = timeline.wall.trusted();
        let time = if timeline.source() == TimeSource::System { wall } else { catalog.time };
        edit.push(Change::Advance { seq: SeqNo(0), time, wall });

        let touched: BTreeSet<FamilyId> = edit.changes.iter().filter_map(Change::family).collect();
        let mut part = catalog.part(&touched);
        part.apply(&edit)?;
        let (trees, new_bytes) = (self.build_trees(&part, &touched, &install.tables)?, table_bytes(&part));
        let previous = catalog.replace_part(&touched, part);
        let mut written = manifest.write(&edit, catalog);
        let is_full = written.as_ref().is_err_and(|error| error.kind() == ErrorKind::NoSpace);
        if is_full && install.frees_space && self.files.reserve.release(Purpose::Manifest) {
            written = manifest.rewrite(catalog);
        }
        *is_in_doubt = written.is_err();
        if let Err(error) = written {
            // The disk may hold the edit all the same, so the files that it names stay until a later one succeeds.
            let refused = catalog.replace_part(&touched, previous);
            // A replica may have read the edit, so the id of a family that it created is not given out again.
            catalog.next_family = refused.next_family;
            self.files.doubt(refused.logs.range(catalog.next_log..).map(|&number| log_path(&dir.path, number)));
            for table in install.tables {
                self.files.doubt([table.virtual_table.table().path().to_owned()]);
                table.file.keep();
            }
            return Err(error);
        }

        // A crash from here on leaves files that the manifest does not name, which the next open removes.
        let mut unneeded = self.files.settle_doubts();
        unneeded.extend(previous.logs.difference(&catalog.logs).map(|&number| log_path(&dir.path, number)));
        timeline.stored(catalog.time);
        *all_bytes = all_bytes.saturating_sub(table_bytes(&previous)).saturating_add(new_bytes);
        *edits += 1;
        self.checkpoints.note_edit(*edits, &previous, &trees, &install);
        if !install.tables.is_empty() {
            recorder.wrote_tables();
        }
        if !install.flushed.is_empty() {
            self.files.reserve.note_flush();
        }
        let (table_bytes, manifest_bytes) = (*all_bytes, manifest.size());
        let replaced = self.publish(trees, install);
        drop(state);

        drop(replaced);
        self.files.remove(unneeded);
        self.files.reserve.adjust(table_bytes, manifest_bytes);
        Ok(())
    }

    /// Takes an edit that has failed off the disk, if it may be there.
    pub(crate) fn settle_failed_edit(&self) -> Result<()> {
        let is_in_doubt = self.state.lock().is_in_doubt;
        if is_in_doubt { self.install(Install::default(), |_| Edit::default()) } else { Ok(()) }
    }

    /// Building the trees also checks the edit.
    fn build_trees(&self, part: &Catalog, touched: &BTreeSet<FamilyId>, new: &[NewTable]) -> Result<NewTrees> {
        let new: HashMap<TableId, &Arc<Table>> =
            new.iter().map(|new| (new.virtual_table.table().id(), new.virtual_table.table())).collect();
        let build = |&id: &FamilyId| {
            let Some(record) = part.families.get(&id) else { return Ok((id, None)) };
            let old = self.families.get(id).map(|family| family.view().map(|view| view.tree.clone())).transpose()?;
            let virtual_tables = old.iter().flat_map(|tree| tree.virtual_tables());
            let known: HashMap<_, _> =
                virtual_tables.map(|virtual_table| (virtual_table.table().id(), virtual_table.table())).collect();
            let tree = Tree::new(id, record.clone(), self.registry.order(record)?, old.as_deref(), |file| {
                let table = known.get(&file.id).or(new.get(&file.id)).map(|&table| table.clone());
                table.ok_or_else(|| Error::corruption(format!("an edit names the unknown table {}", file.id)))
            })?;
            Ok((id, Some(Arc::new(tree))))
        };
        touched.iter().map(build).collect()
    }

    /// Returns the super versions that were replaced, for the caller to drop with no lock held.
    fn publish(&self, trees: NewTrees, install: Install) -> Vec<Arc<SuperVersion>> {
        let in_use: HashSet<TableId> = trees
            .values()
            .flatten()
            .flat_map(|tree| tree.virtual_tables())
            .map(|virtual_table| virtual_table.table().id())
            .collect();
        for table in install.tables.into_iter().filter(|table| in_use.contains(&table.virtual_table.table().id())) {
            table.file.keep();
        }
        let mut replaced = Vec::new();
        for &id in trees.keys().chain(install.flushed.keys()).collect::<BTreeSet<_>>() {
            let tree = trees.get(&id).cloned();
            let Some(family) = self.families.get(id) else {
                let created =
                    tree.flatten().map(|tree| self.factory.family(tree, self.context.timeline.visible(), None));
                created.into_iter().for_each(|family| self.families.insert(family));
                continue;
            };
            replaced.extend(family.shared_view());
            if matches!(tree, Some(None)) {
                self.families.remove(&family);
                continue;
            }
            family.update(|view| {
                view.tree = tree.flatten().unwrap_or_else(|| view.tree.clone());
                let flushed = install.flushed.get(&id).map_or(&[][..], Vec::as_slice);
                view.memtables.retain(|memtable| !flushed.iter().any(|flushed| Arc::ptr_eq(memtable, flushed)));
                view.tables_seq = install.seq.unwrap_or(view.tables_seq);
                if install.seq.is_some() || install.changes_answers {
                    view.merge_cache = view.merge_cache.emptied();
                }
            });
        }
        let old_tables =
            replaced.iter().filter(|old| trees.contains_key(&old.tree.id)).flat_map(|old| old.tree.virtual_tables());
        self.files.retire_tables(
            old_tables.map(|virtual_table| virtual_table.table()).filter(|table| !in_use.contains(&table.id())),
        );
        replaced
    }

    /// For `close`: leaves a manifest that is one snapshot, in which any damage can be told from a torn tail.
    pub(crate) fn write_snapshot(&self) -> Result<()> {
        let VersionSetState { catalog, manifest, is_in_doubt, .. } = &mut *self.state.lock();
        let Some(manifest) = manifest else { return Ok(()) };
        let timeline = &self.context.timeline;
        if timeline.source() == TimeSource::System && self.families.all().iter().any(|family| family.is_timed()) {
            // What has expired must not come back if the clock is behind at the next open.
            catalog.time = timeline.trusted();
        } else if !manifest.has_edits() {
            return Ok(());
        }
        match manifest.rewrite(catalog) {
            // Everything is durable without it, if no edit is in doubt.
            Err(error) if error.is_passing() && !*is_in_doubt => Ok(()),
            rewritten => rewritten.map(|()| self.files.remove(self.files.settle_doubts())),
        }
    }

    /// Gives a replica the catalog and the families that its writer now has.
    pub(crate) fn replace(&self, catalog: Catalog, families: &[Arc<FamilyState>]) {
        self.families.replace(families);
        self.context.timeline.stored(catalog.time);
        self.state.lock().catalog = catalog;
    }

    pub(crate) fn close(&self) {
        self.state.lock().manifest = None;
        self.checkpoints.close();
        self.families.close(&self.context.status.closed_error());
    }
}
