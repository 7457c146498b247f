//! What the engine keeps for each family, and the super version of it that readers take without a lock.

mod dead_spans;
mod exclusive_edit;
mod seqlock;

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::{Arc, OnceLock};

use arc_swap::{ArcSwapOption, Guard};
use ebbdb_base::{Error, FamilyId, KeyOrder, MemoryAccount, Result, SeqNo, Timestamp};
use ebbdb_compaction::FilterFactory;
use ebbdb_locks::LockKey;
use ebbdb_manifest::{Style, TimeSource};
use ebbdb_memtable::Memtable;
use ebbdb_tree::Tree;
use ebbdb_tree::{MergeCache, MergeContext, MergeOperator, ReadPoint};
use parking_lot::Mutex;
use smallvec::SmallVec;

use self::dead_spans::DeadSpans;
pub(crate) use self::exclusive_edit::ExclusiveEdit;
use self::seqlock::{Guarded, SeqLock};
use crate::events::FamilyCounts;
use crate::options::Tuning;
use crate::resources::SharedResources;
use crate::time::Timeline;

/// A point in the database's history that a snapshot reads at.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Moment {
    pub(crate) seq: SeqNo,
    pub(crate) time: Timestamp,
}

/// Everything that a read of one family needs: its memtables, its tree and its code.
#[derive(Clone)]
pub(crate) struct SuperVersion {
    /// Newest first.
    pub(crate) memtables: SmallVec<[Arc<Memtable>; 2]>,
    pub(crate) tree: Arc<Tree>,
    /// The family's writes after this are all in the memtables.
    pub(crate) tables_seq: SeqNo,
    pub(crate) operator: Option<Arc<dyn MergeOperator>>,
    pub(crate) filter: Option<Arc<FilterFactory>>,
    pub(crate) is_compaction_paused: bool,
    /// What earlier reads have found out. When an edit makes either untrue, later readers get a new one, and those
    /// that are under way keep theirs.
    pub(crate) dead_spans: Arc<DeadSpans>,
    pub(crate) merge_cache: Arc<MergeCache>,
}

impl SuperVersion {
    pub(crate) fn merge_context(&self) -> Result<MergeContext<'_>> {
        Ok(MergeContext { tree: &self.tree, operator: self.require_operator()?, cache: &self.merge_cache })
    }

    pub(crate) fn require_operator(&self) -> Result<&dyn MergeOperator> {
        let family = &self.tree.record.name;
        self.operator.as_deref().ok_or_else(|| match &self.tree.settings().merge_operator {
            Some(name) => Error::unsupported(format!("the family {family:?} needs its merge operator, {name:?}")),
            None => Error::invalid(format!("the family {family:?} has no merge operator")),
        })
    }
}

/// Makes the state with which a family starts.
pub(crate) struct FamilyFactory {
    timeline: Arc<Timeline>,
    dead_keys_remembered: usize,
    cache_memory: MemoryAccount,
}

impl FamilyFactory {
    pub(crate) fn new(timeline: &Arc<Timeline>, tuning: &Tuning, resources: &SharedResources) -> Self {
        let cache_memory = resources.memory.merge_caches.clone();
        Self { timeline: timeline.clone(), dead_keys_remembered: tuning.dead_keys_remembered, cache_memory }
    }

    pub(crate) fn family(
        &self,
        tree: Arc<Tree>,
        tables_seq: SeqNo,
        operator: Option<Arc<dyn MergeOperator>>,
    ) -> Arc<FamilyState> {
        let family = FamilyState {
            current: ArcSwapOption::empty(),
            is_timed: AtomicBool::new(false),
            seqlock: SeqLock::default(),
            id: tree.id,
            name: tree.record.name.clone(),
            order: tree.order.clone(),
            timeline: self.timeline.clone(),
            counts: FamilyCounts::default(),
            updating: Mutex::new(()),
            gone: OnceLock::new(),
        };
        family.publish(SuperVersion {
            memtables: SmallVec::new(),
            tree,
            tables_seq,
            operator,
            filter: None,
            is_compaction_paused: false,
            dead_spans: Arc::new(DeadSpans::new(self.dead_keys_remembered)),
            merge_cache: Arc::new(MergeCache::new(self.cache_memory.clone())),
        });
        Arc::new(family)
    }
}

/// A super version, borrowed for the length of a call.
pub(crate) struct SuperVersionGuard(Guard<Option<Arc<SuperVersion>>>);

impl std::ops::Deref for SuperVersionGuard {
    type Target = Arc<SuperVersion>;

    #[inline]
    fn deref(&self) -> &Arc<SuperVersion> {
        self.0.as_ref().expect("checked when loaded")
    }
}

pub(crate) struct FamilyState {
    /// `None` once the family is dropped or the database closed.
    current: ArcSwapOption<SuperVersion>,
    /// Whether any entry can expire. Until then reads leave the clock alone.
    is_timed: AtomicBool,
    seqlock: SeqLock,
    pub(crate) id: FamilyId,
    pub(crate) name: String,
    pub(crate) order: KeyOrder,
    pub(crate) timeline: Arc<Timeline>,
    pub(crate) counts: FamilyCounts,
    updating: Mutex<()>,
    gone: OnceLock<Error>,
}

impl FamilyState {
    pub(crate) fn lock_key(&self, key: &[u8]) -> LockKey {
        LockKey::new(self.id, &self.order, key)
    }

    /// The current super version.
    #[inline]
    pub(crate) fn view(&self) -> Result<SuperVersionGuard> {
        let view = self.current.load();
        if view.is_some() { Ok(SuperVersionGuard(view)) } else { Err(self.gone.wait().clone()) }
    }

    /// The same, for work that may take long.
    pub(crate) fn shared_view(&self) -> Result<Arc<SuperVersion>> {
        self.view().map(|view| Arc::clone(&view))
    }

    /// The same without its memtables, so that long work on the tables does not keep them after their flush.
    pub(crate) fn view_of_tables(&self) -> Result<SuperVersion> {
        self.view().map(|view| SuperVersion { memtables: SmallVec::new(), ..SuperVersion::clone(&view) })
    }

    /// The super version and the read point of the present.
    #[inline]
    pub(crate) fn present(&self) -> Result<(SuperVersionGuard, ReadPoint)> {
        let (view, seq, now) = self.seqlock.read(self);
        let view = view?;
        let read_point = match now {
            Some(now) => ReadPoint::new(view.tree.ttl(), seq, now),
            None => ReadPoint { seq, expiry: Default::default() },
        };
        Ok((view, read_point))
    }

    /// The super version and the read point of a moment that a snapshot pins.
    #[inline]
    pub(crate) fn at(&self, Moment { seq, time }: Moment) -> Result<(SuperVersionGuard, ReadPoint)> {
        let view = self.view()?;
        let read_point = ReadPoint::new(view.tree.ttl(), seq, time);
        Ok((view, read_point))
    }

    #[inline]
    pub(crate) fn is_timed(&self) -> bool {
        self.is_timed.load(Acquire)
    }

    /// Call this before an entry with a time becomes visible.
    #[inline]
    pub(crate) fn mark_timed(&self) {
        if !self.is_timed.load(Relaxed) {
            self.is_timed.store(true, Release);
        }
    }

    /// Whether it holds anything that the passing of time removes.
    pub(crate) fn has_perishable_data(&self) -> bool {
        self.view().is_ok_and(|view| {
            let ages = matches!(view.tree.settings().style, Some(Style::Fifo { max_age: Some(_), .. }));
            (self.is_timed() || ages) && !(view.tree.runs.is_empty() && view.memtables.is_empty())
        })
    }

    /// Replaces the super version with a changed copy, unless the family is gone.
    pub(crate) fn update(&self, change: impl FnOnce(&mut SuperVersion)) {
        let updating = self.updating.lock();
        let Some(old) = self.current.load_full() else { return };
        let mut view = SuperVersion::clone(&old);
        change(&mut view);
        self.publish(view);
        // Dropping the old super version may free a memtable or remove files, for which no writer should wait.
        drop(updating);
    }

    fn publish(&self, view: SuperVersion) {
        let is_timed = || {
            !view.tree.ttl().changes.is_empty()
                || view
                    .tree
                    .virtual_tables()
                    .any(|virtual_table| virtual_table.last_stamps().any(|stamp| stamp.time().is_some()))
        };
        let has_same_tree = self.current.load().as_ref().is_some_and(|old| Arc::ptr_eq(&old.tree, &view.tree));
        if !has_same_tree && is_timed() {
            self.mark_timed();
        }
        self.current.store(Some(Arc::new(view)));
        self.seqlock.view_changed();
    }

    /// Lets go of the family's memory and files. Its handles give `reason` from now on.
    pub(crate) fn retire(&self, reason: Error) {
        let _updating = self.updating.lock();
        self.gone.get_or_init(|| reason);
        self.current.store(None);
    }
}

impl Guarded for FamilyState {
    type View = Result<SuperVersionGuard>;

    #[inline]
    fn view(&self) -> Self::View {
        FamilyState::view(self)
    }

    #[inline]
    fn visible(&self) -> SeqNo {
        self.timeline.visible()
    }

    #[inline]
    fn time_source(&self) -> Option<TimeSource> {
        self.is_timed().then(|| self.timeline.source())
    }

    #[inline]
    fn now(&self) -> Timestamp {
        self.timeline.now()
    }

    #[cold]
    fn wait_for_change(&self) {
        drop(self.timeline.between_edits());
    }
}
