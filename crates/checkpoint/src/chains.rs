//! Keeps compaction from spoiling the reuse of uploaded tables.
//!
//! A checkpoint need only be some tree with the right contents. The tree that was last uploaded, with every flush and
//! bulk load since on top of it, is one, and of that only the flushes are new. So each family has such a chain beside
//! its real tree, and goes back to the real one, whole, only when the chain has grown too costly to restore.

use std::collections::{BTreeMap, HashSet};
use std::sync::{Arc, Weak};

use ebbdb_base::{Expiry, FamilyId, SeqNo, Stamp, TableId};
use ebbdb_compaction::usage;
use ebbdb_manifest::{Catalog, FamilyRecord, RunId, RunRecord, TableEntry, Tier};
use ebbdb_sst::Table;
use ebbdb_tree::{Run, Tree, VirtualTable};

/// A restore fetches at most this much for each live byte, unless the real tree is larger still. It leaves room under
/// two for the error in the estimate of what is live.
const RESTORED_PER_LIVE_BYTE_MAX: f64 = 1.85;
/// Reads in a restored family pass this many runs until compaction has caught up.
const RUNS_MAX: usize = 160;
/// With nothing pinned, a chain is of use only until compaction takes one of its flushes.
const UNPINNED_FLUSHES_MAX: usize = 8;

/// The database as of a barrier.
pub struct CheckpointVersion {
    /// How many edits had been installed.
    pub edit: u64,
    /// With the barrier's sequence number, times and families.
    pub catalog: Catalog,
    /// The tree of each of those families.
    pub trees: Vec<Arc<Tree>>,
}

/// The tables chosen for a checkpoint.
pub struct Selection {
    /// The version's catalog, with the chosen runs.
    pub catalog: Catalog,
    /// Those of the tables that are not stored yet. Their files stay while these are held.
    pub pinned: BTreeMap<TableId, Arc<Table>>,
}

impl Selection {
    /// The real trees, with nothing reused.
    pub fn whole(version: &CheckpointVersion) -> Self {
        let tables = version
            .trees
            .iter()
            .flat_map(|tree| tree.virtual_tables())
            .map(|virtual_table| (virtual_table.table().id(), virtual_table.table().clone()));
        Self { catalog: version.catalog.clone(), pinned: tables.collect() }
    }
}

/// The chains of a database's families.
#[derive(Default)]
pub struct Chains {
    chains: BTreeMap<FamilyId, Chain>,
    checkpointers: usize,
}

struct Chain {
    /// The edit as of which its base is.
    since: u64,
    /// Newest first: the additions, and then the base.
    chain_runs: Vec<ChainRun>,
    /// Whether flushed tables stay on the disk for the next checkpoint, even if compaction replaces them.
    is_pinning: bool,
}

#[derive(Clone)]
struct ChainRun {
    edit: u64,
    tier: Tier,
    tables: Vec<ChainTable>,
}

/// A table that may be gone from the local disk, once it is stored.
#[derive(Clone)]
struct ChainTable {
    entry: TableEntry,
    last_stamps: Vec<Stamp>,
    table: Weak<Table>,
    pin: Option<Arc<Table>>,
}

impl ChainTable {
    fn has_nothing_live(&self, expiry: &Expiry) -> bool {
        self.last_stamps.iter().all(|&stamp| expiry.has_expired(stamp, self.entry.seqs.1))
    }
}

impl ChainRun {
    fn new(edit: u64, run: &Run, is_pinned: bool) -> Self {
        let held = |virtual_table: &VirtualTable| ChainTable {
            entry: virtual_table.entry().clone(),
            last_stamps: virtual_table.last_stamps().collect(),
            table: Arc::downgrade(virtual_table.table()),
            pin: is_pinned.then(|| virtual_table.table().clone()),
        };
        Self { edit, tier: run.tier(), tables: run.virtual_tables().iter().map(held).collect() }
    }

    fn all_of(edit: u64, tree: &Tree) -> Vec<Self> {
        tree.runs.iter().map(|run| Self::new(edit, run, false)).collect()
    }
}

fn tables(chain_runs: &[ChainRun]) -> impl Iterator<Item = &ChainTable> {
    chain_runs.iter().flat_map(|chain_run| &chain_run.tables)
}

fn unpin(chain_runs: &mut [ChainRun], is_free: impl Fn(&ChainTable) -> bool) {
    chain_runs
        .iter_mut()
        .flat_map(|chain_run| &mut chain_run.tables)
        .filter(|held| is_free(held))
        .for_each(|held| held.pin = None);
}

/// The size of the distinct files that `counts`.
fn file_bytes(chain_runs: &[ChainRun], counts: impl Fn(TableId) -> bool) -> u64 {
    let mut seen = HashSet::new();
    tables(chain_runs)
        .map(|held| held.entry.file)
        .filter(|file| counts(file.id) && seen.insert(file.id))
        .map(|file| file.size)
        .sum()
}

/// Leaves out the expired tables at the old end, which have nothing to hide.
fn trim_expired(chain_runs: &mut Vec<ChainRun>, expiry: &Expiry) {
    while let Some(oldest) = chain_runs.last_mut() {
        oldest.tables.retain(|held| !held.has_nothing_live(expiry));
        if !oldest.tables.is_empty() {
            return;
        }
        chain_runs.pop();
    }
}

impl Chains {
    /// Starts a family's chain over from its real tree: at open, and after a change that no flush describes.
    pub fn reset(&mut self, edit: u64, tree: &Tree) {
        self.chains.insert(tree.id, Chain { since: edit, chain_runs: ChainRun::all_of(edit, tree), is_pinning: false });
    }

    /// Forgets a dropped family.
    pub fn remove(&mut self, family: FamilyId) {
        self.chains.remove(&family);
    }

    /// Takes note that a flush or a bulk load has put the newest `count` runs on `tree`.
    pub fn add_runs(&mut self, edit: u64, tree: &Tree, count: usize) {
        let Some(chain) = self.chains.get_mut(&tree.id) else { return };
        chain.chain_runs.splice(..0, tree.runs[..count].iter().map(|run| ChainRun::new(edit, run, chain.is_pinning)));
        let additions = chain.chain_runs.iter().take_while(|chain_run| chain_run.edit > chain.since).count();
        let pinned: u64 =
            tables(&chain.chain_runs).filter(|held| held.pin.is_some()).map(|held| held.entry.file.size).sum();
        // Past these, uploading the real tree is cheaper than the disk that the chain holds.
        if additions > if chain.is_pinning { RUNS_MAX } else { UNPINNED_FLUSHES_MAX } || pinned > tree.file_bytes() {
            self.reset(edit, tree);
        }
    }

    /// Lets go of a family's pinned tables in which everything has expired, so that they leave the disk.
    pub fn release_expired(&mut self, family: FamilyId, expiry: &Expiry) {
        if let Some(chain) = self.chains.get_mut(&family) {
            unpin(&mut chain.chain_runs, |held| !held.last_stamps.is_empty() && held.has_nothing_live(expiry));
        }
    }

    /// Takes note of a checkpointer, for whose checkpoints flushed tables should stay.
    pub fn add_checkpointer(&mut self) {
        self.checkpointers += 1;
        self.chains.values_mut().for_each(|chain| chain.is_pinning = true);
    }

    /// With the last checkpointer, lets go of the flushed tables.
    pub fn remove_checkpointer(&mut self) {
        // A database that has closed has forgotten its checkpointers.
        self.checkpointers = self.checkpointers.saturating_sub(1);
        if self.checkpointers > 0 {
            return;
        }
        for chain in self.chains.values_mut() {
            chain.is_pinning = false;
            unpin(&mut chain.chain_runs, |_| true);
        }
    }

    /// Every table that the next checkpoint could use.
    pub fn table_ids(&self) -> HashSet<TableId> {
        self.chains.values().flat_map(|chain| tables(&chain.chain_runs)).map(|held| held.entry.file.id).collect()
    }

    /// Chooses, for each family, between its chain and its real tree. Later chains build on the choice.
    pub fn select(&mut self, version: &CheckpointVersion, is_stored: &dyn Fn(TableId) -> bool) -> Selection {
        let mut selection =
            Selection { catalog: Catalog { next_run: 0, ..version.catalog.clone() }, pinned: BTreeMap::new() };
        for tree in &version.trees {
            let record = &version.catalog.families[&tree.id];
            let expiry = record.ttl.expiry(SeqNo::MAX, version.catalog.time);
            let chain = self.chains.get_mut(&tree.id).filter(|chain| chain.since <= version.edit);
            let later = chain.as_ref().map_or(0, |chain| {
                chain.chain_runs.iter().take_while(|chain_run| chain_run.edit > version.edit).count()
            });

            let mut real = ChainRun::all_of(version.edit, tree);
            trim_expired(&mut real, &expiry);
            let chained = chain.as_ref().and_then(|chain| {
                let mut chain_runs = chain.chain_runs[later..].to_vec();
                trim_expired(&mut chain_runs, &expiry);
                let live_bytes = usage(tree, &expiry).live_bytes;
                is_better(&chain_runs, &real, live_bytes, is_stored).then_some(chain_runs)
            });
            let (mut chain_runs, pinned) = (chained.into_iter().chain([real]))
                .find_map(|chain_runs| pin_unstored(&chain_runs, is_stored).map(|pinned| (chain_runs, pinned)))
                .expect("the cut holds the real tree's tables");

            selection.pinned.extend(pinned);
            let runs = chain_runs.iter().zip(selection.catalog.next_run..).map(|(chain_run, id)| {
                let tables = chain_run.tables.iter().map(|held| held.entry.clone()).collect();
                Arc::new(RunRecord {
                    id: RunId(id),
                    tier: if chain_run.tier == Tier::Level { Tier::Level } else { Tier::L0 },
                    tables,
                })
            });
            let record = FamilyRecord { runs: runs.collect(), ..FamilyRecord::clone(record) };
            selection.catalog.next_run += chain_runs.len() as u64;
            selection.catalog.families.insert(tree.id, Arc::new(record));
            if let Some(chain) = chain {
                // The selection holds them now.
                unpin(&mut chain_runs, |_| true);
                (chain.since, chain.is_pinning) = (version.edit, true);
                chain.chain_runs.splice(later.., chain_runs);
            } else if let Some(chain) = self.chains.get_mut(&tree.id) {
                chain.is_pinning = true;
            }
        }
        selection
    }
}

fn is_better(chain: &[ChainRun], real: &[ChainRun], live_bytes: u64, is_stored: &dyn Fn(TableId) -> bool) -> bool {
    let restored_max = (live_bytes as f64 * RESTORED_PER_LIVE_BYTE_MAX) as u64;
    chain.len() <= RUNS_MAX
        && file_bytes(chain, |_| true) <= restored_max.max(file_bytes(real, |_| true))
        && file_bytes(chain, |id| !is_stored(id)) < file_bytes(real, |id| !is_stored(id))
}

/// `None` if a table is neither stored nor still on the disk.
fn pin_unstored(chain_runs: &[ChainRun], is_stored: &dyn Fn(TableId) -> bool) -> Option<Vec<(TableId, Arc<Table>)>> {
    let unstored = tables(chain_runs).filter(|held| !is_stored(held.entry.file.id));
    unstored.map(|held| Some((held.entry.file.id, held.table.upgrade()?))).collect()
}
