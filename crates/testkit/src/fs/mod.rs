//! The simulated file system, and the controls that tests have over it.

mod calls;
mod crash;
mod damage;
mod dir;
mod fault;
mod file;
mod op;
mod tree;

use std::collections::BTreeSet;
use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;

use crate::{Rng, SimClock};
pub use crash::{Crash, Survival};
pub use fault::{Failure, Fault};
use op::OpFilter;
pub use op::{Op, OpKind, SyncSite};
use tree::Tree;

/// A file system in memory that keeps the page cache apart from the disk. Clones are the same file system.
///
/// It starts with only `/`, which is also the working directory. It assumes three things of a real disk: synced bytes
/// survive a power cut even if later ones share their sector, a rename within one directory is atomic, and a failed
/// directory sync can be retried. Directories cannot be renamed.
///
/// Only calls through [`Fs`](ebbdb_base::Fs) and its files are operations. The methods here are not: they are never
/// counted, hooked or failed.
#[derive(Clone)]
pub struct SimFs(Arc<Shared>);

struct Shared {
    /// Only ever branched, so that no choice depends on which others were made before it.
    rng: Rng,
    tree: Mutex<Tree>,
    controls: Mutex<Controls>,
    sync_sites: Arc<Mutex<BTreeSet<SyncSite>>>,
}

type Hook = Arc<dyn Fn(&SimFs, &Op<'_>) + Send + Sync>;

#[derive(Default)]
struct Controls {
    op_count: u64,
    mutation_count: u64,
    hook: Option<Hook>,
    faults: Vec<Fault>,
    faults_fired: u64,
    omitted_syncs: Option<OpFilter>,
    refuses_mappings: bool,
    sync_time: Option<(SimClock, Duration)>,
}

impl SimFs {
    /// An empty file system of unlimited capacity.
    pub fn new(seed: u64) -> Self {
        let (tree, controls, sync_sites) = Default::default();
        Self(Arc::new(Shared { rng: Rng::new(seed), tree, controls, sync_sites }))
    }

    /// The file system that `crash` would leave now. This one runs on, undisturbed.
    ///
    /// The image has no handles, locks, faults or hook, and counts its operations from zero. It keeps the capacity,
    /// the mapping switch and the omitted syncs, and adds to the same list of sync sites.
    #[must_use]
    pub fn fork(&self, crash: Crash) -> Self {
        let (op_count, controls) = {
            let Controls { op_count, ref omitted_syncs, refuses_mappings, .. } = *self.0.controls.lock();
            (op_count, Controls { omitted_syncs: omitted_syncs.clone(), refuses_mappings, ..Controls::default() })
        };
        let rng = self.0.rng.branch(op_count);
        let mut tree = self.0.tree.lock().clone();
        tree.crash(crash, &rng);
        let sync_sites = self.0.sync_sites.clone();
        Self(Arc::new(Shared { rng, tree: Mutex::new(tree), controls: Mutex::new(controls), sync_sites }))
    }

    /// How many operations have begun, which is also the number of the next.
    pub fn op_count(&self) -> u64 {
        self.0.controls.lock().op_count
    }

    /// How many of those [mutate](OpKind::mutates).
    pub fn mutation_count(&self) -> u64 {
        self.0.controls.lock().mutation_count
    }

    /// Calls `hook`, in place of any earlier one, before each operation and on its thread. No lock is held, so it may
    /// fork, inject a fault into this very operation, or block to make the device slow.
    pub fn before_each_op(&self, hook: impl Fn(&SimFs, &Op<'_>) + Send + Sync + 'static) {
        self.replace_hook(Some(Arc::new(hook)));
    }

    /// Stops calling the hook.
    pub fn clear_hook(&self) {
        self.replace_hook(None);
    }

    fn replace_hook(&self, hook: Option<Hook>) {
        // Dropped after the lock is released: it may own a database, which does I/O as it closes.
        let _earlier = std::mem::replace(&mut self.0.controls.lock().hook, hook);
    }

    /// Arms a fault. If several match an operation, the earliest armed fires.
    pub fn inject(&self, fault: Fault) {
        self.0.controls.lock().faults.push(fault);
    }

    /// Disarms every fault. What a failed sync lost stays lost.
    pub fn heal(&self) {
        self.0.controls.lock().faults.clear();
    }

    /// Holds the armed faults back while `work` runs.
    pub fn without_faults<T>(&self, work: impl FnOnce() -> T) -> T {
        let armed = std::mem::take(&mut self.0.controls.lock().faults);
        let result = work();
        self.0.controls.lock().faults.splice(..0, armed);
        result
    }

    /// Whether a fault is armed or the capacity is limited.
    pub fn may_fail(&self) -> bool {
        self.capacity().is_some() || !self.0.controls.lock().faults.is_empty()
    }

    /// How many operations an injected fault or the capacity has failed.
    pub fn faults_fired(&self) -> u64 {
        self.0.controls.lock().faults_fired
    }

    /// Makes the file and directory syncs that `omits` selects report success and do nothing. Replaces any earlier
    /// filter.
    pub fn omit_syncs(&self, omits: impl Fn(&Op<'_>) -> bool + Send + Sync + 'static) {
        self.0.controls.lock().omitted_syncs = Some(Arc::new(omits));
    }

    /// Every place that has asked for a sync, here or in any file system related by forks, in source order.
    pub fn sync_sites(&self) -> Vec<SyncSite> {
        self.0.sync_sites.lock().iter().copied().collect()
    }

    /// Chooses whether `Access::Mapped` yields a mapping, as it does at first. Reads from a mapping are not
    /// operations and cannot fail, so turn this off to inject faults into them.
    pub fn set_mappings(&self, granted: bool) {
        self.0.controls.lock().refuses_mappings = !granted;
    }

    /// Has each sync of a file advance a clock by so much, or with `None` take no time. Forks do not keep this.
    pub fn set_sync_time(&self, time: Option<(SimClock, Duration)>) {
        self.0.controls.lock().sync_time = time;
    }

    /// Limits [`used_bytes`](Self::used_bytes). An append past the limit writes what fits and fails with
    /// `StorageFull`. Names and empty files take no space.
    pub fn set_capacity(&self, bytes: Option<u64>) {
        self.0.tree.lock().capacity_bytes = bytes;
    }

    /// The limit on [`used_bytes`](Self::used_bytes).
    pub fn capacity(&self) -> Option<u64> {
        self.0.tree.lock().capacity_bytes
    }

    /// The total length of the files that have a name or are open.
    pub fn used_bytes(&self) -> u64 {
        self.0.tree.lock().used_bytes()
    }

    /// How many readers, writers and locks are open. A mapping keeps its reader open.
    pub fn open_handles(&self) -> usize {
        self.0.tree.lock().open_handles()
    }

    /// The absolute path of every file, in a fixed order.
    pub fn files(&self) -> Vec<PathBuf> {
        self.0.tree.lock().file_paths()
    }

    /// Drops the clean pages from the cache, so that reads show what failed syncs lost.
    pub fn evict_cache(&self) {
        self.0.tree.lock().evict_cache();
    }
}

impl fmt::Debug for SimFs {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SimFs").field("op_count", &self.op_count()).field("files", &self.files()).finish()
    }
}
