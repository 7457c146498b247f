//! Brings a read-only database up to what its writer has done since, at a cost that depends on what is new.

use std::sync::Arc;

use ebbdb_base::{Error, ErrorKind, Result};
use ebbdb_directory::Directory;
use ebbdb_manifest::Catalog;
use ebbdb_tree::Tree;
use ebbdb_wal::LogReader;
use parking_lot::Mutex;

use super::{ManifestStamp, OpenFiles, Recovered, Recoverer, Replay};
use crate::context::Context;
use crate::family::{ExclusiveEdit, FamilyState, Moment, SuperVersion};
use crate::options::Registry;
use crate::snapshots::Snapshots;
use crate::versions::VersionSet;

pub(crate) struct Replica {
    context: Arc<Context>,
    registry: Arc<Registry>,
    versions: Arc<VersionSet>,
    snapshots: Arc<Snapshots>,
    /// `None` once the database is closed.
    state: Mutex<Option<ReplicaState>>,
}

struct ReplicaState {
    replay: Replay,
    /// The manifest that the version set holds.
    manifest: Option<ManifestStamp>,
}

impl Replica {
    pub(crate) fn new(
        context: Arc<Context>,
        registry: Arc<Registry>,
        versions: Arc<VersionSet>,
        snapshots: Arc<Snapshots>,
        replay: Replay,
    ) -> Self {
        Self {
            context,
            registry,
            versions,
            snapshots,
            state: Mutex::new(Some(ReplicaState { replay, manifest: None })),
        }
    }

    pub(crate) fn catch_up(&self) -> Result<()> {
        let mut state = self.state.lock();
        let state = state.as_mut().ok_or_else(|| self.context.status.closed_error())?;
        self.check_no_snapshot()?;
        self.context.timeline.wall.follow().into_iter().for_each(|step| self.context.recorder.emit(step));
        let Context { dir, tuning, resources, .. } = &*self.context;
        let directory = Directory::new(&dir.env, &dir.path)?;
        let recoverer =
            Recoverer { directory: &directory, dir, registry: &self.registry, tuning, resources, is_read_only: true };

        let stamp = recoverer.manifest_stamp();
        if stamp.is_some() && stamp == state.manifest {
            // A log that the writer has retired meanwhile fails to open, and then the manifest is read after all.
            let logs = self.versions.with_catalog(|catalog| recoverer.open_logs(catalog));
            if let Some(logs) = logs.ok().filter(|logs| reaches_position(&state.replay, logs)) {
                return self.replay_on(&recoverer, &mut state.replay, logs);
            }
        }
        state.manifest = None;
        let files = recoverer.open_files(&self.versions.families.all())?;
        let has_same_data = self.versions.with_catalog(|known| has_same_data(known, &files.catalog));
        if has_same_data && reaches_position(&state.replay, &files.logs) {
            let OpenFiles { catalog, trees, logs, .. } = files;
            let unchanged = Moment { seq: self.context.timeline.visible(), time: state.replay.time };
            self.replace(catalog, unchanged, || {
                let adopt = |tree: Tree| {
                    let family = self.versions.families.get(tree.id)?;
                    family.update(|view| (view.tree, view.merge_cache) = (Arc::new(tree), view.merge_cache.emptied()));
                    Some(family)
                };
                Ok(trees.into_iter().filter_map(adopt).collect())
            })?;
            self.replay_on(&recoverer, &mut state.replay, logs)?;
        } else {
            state.replay = self.rebuild(&recoverer, files, &state.replay)?;
        }
        state.manifest = stamp;
        Ok(())
    }

    pub(crate) fn close(&self) {
        *self.state.lock() = None;
    }

    fn check_no_snapshot(&self) -> Result<()> {
        let busy = || Error::new(ErrorKind::Busy, "the database cannot catch up while a snapshot of it is open");
        self.snapshots.oldest().map_or(Ok(()), |_| Err(busy()))
    }

    /// Adds the commits that have been logged since the last call to the memtables that readers have.
    fn replay_on(&self, recoverer: &Recoverer<'_>, replay: &mut Replay, logs: Vec<LogReader>) -> Result<()> {
        let timeline = &self.context.timeline;
        let replayed = recoverer.replay(replay, logs, self.versions.with_catalog(|catalog| catalog.next_family));
        (replay.report, replay.given_up) = Default::default();
        ExclusiveEdit::begin(timeline).publish(replay.seq.max(timeline.visible()), replay.time);
        replayed
    }

    /// Starts over from the tables, which is needed once for each flush and for each change to a family.
    fn rebuild(&self, recoverer: &Recoverer<'_>, files: OpenFiles, earlier: &Replay) -> Result<Replay> {
        let timeline = &self.context.timeline;
        let Recovered { catalog, families, mut replay, visible } = recoverer.recover(files, timeline)?;
        if catalog.id != self.versions.id || replay.seq < earlier.seq {
            let message = "the database has been replaced, or has lost commits in a power cut: open it again";
            return Err(Error::new(ErrorKind::Stopped, message).in_file(&self.context.dir.path));
        }
        // The last number that readers have seen may be that of a change to a family which has since been dropped.
        let reached = Moment { seq: visible.max(timeline.visible()), time: replay.time };
        let adopt = |fresh: &Arc<FamilyState>| {
            let Some(family) = self.versions.families.get(fresh.id) else { return Ok(fresh.clone()) };
            let new = SuperVersion::clone(&*fresh.shared_view()?);
            if fresh.is_timed() {
                family.mark_timed();
            }
            // The flush may have brought unlogged writes from before what readers have seen, so all that they have
            // found out goes with the old super version.
            family
                .update(|view| *view = SuperVersion { operator: view.operator.take().or(new.operator.clone()), ..new });
            replay.memtables.add_family(&family).map(|()| family)
        };
        self.replace(catalog, reached, || {
            timeline.take_back_event_time(reached.time);
            families.iter().map(adopt).collect()
        })?;
        Ok(replay)
    }

    /// Takes up `catalog` and the families that `adopt` gives, with the writes up to `reached`, as one edit.
    fn replace(
        &self,
        catalog: Catalog,
        reached: Moment,
        adopt: impl FnOnce() -> Result<Vec<Arc<FamilyState>>>,
    ) -> Result<()> {
        let known = self.versions.families.all();
        let mut exclusive = ExclusiveEdit::begin(&self.context.timeline);
        self.check_no_snapshot()?;
        known.iter().for_each(|family| exclusive.hold_readers_of(family));
        let families = adopt()?;
        self.versions.replace(catalog, &families);
        exclusive.publish(reached.seq, reached.time);
        Ok(())
    }
}

/// Whether the two differ only by compactions and new logs, so that the same memtables belong on top of both.
fn has_same_data(old: &Catalog, new: &Catalog) -> bool {
    let mut families = old.families.iter().zip(&new.families);
    (old.id, old.seq, old.families.len()) == (new.id, new.seq, new.families.len())
        && old.logs.is_subset(&new.logs)
        && families.all(|(old, new)| old.0 == new.0 && old.1.ttl == new.1.ttl && old.1.settings == new.1.settings)
}

fn reaches_position(replay: &Replay, logs: &[LogReader]) -> bool {
    replay.position.is_none_or(|position| {
        logs.iter().any(|log| log.identity().number == position.log && log.size() >= position.offset)
    })
}
