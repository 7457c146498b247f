//! Opening: finding or creating the database, recovering it, and putting its parts together.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};
use std::time::Duration;

use ebbdb_base::{Access, Env, Error, Result, Timestamp};
use ebbdb_directory::ClockNotes;
use ebbdb_directory::{ArchivedLog, Directory, Reserve, log_number_in, log_path, read_clock_notes};
use ebbdb_executor::{Background, Lane, Pool};
use ebbdb_manifest::{Catalog, MANIFEST_NAME, ManifestEnd, ManifestWriter, PREPARED_FAMILY, TimeSource};
use parking_lot::Mutex;

use super::Engine;
use crate::admin::Admin;
use crate::commit::{CommitPipeline, LogMaker, RecoveredLogs};
use crate::compaction::Compactor;
use crate::context::{Context, Status};
use crate::events::{Event, Listener, Recorder};
use crate::family::FamilyState;
use crate::files::{LiveFiles, LogArchive, LogRetention};
use crate::flush::Flusher;
use crate::history::Sampler;
use crate::options::{Registry, Tuning};
use crate::recovery::{Recovered, Recoverer, Replica};
use crate::resources::SharedResources;
use crate::sealed::{SealPolicy, SealedQueue};
use crate::snapshots::Snapshots;
use crate::time::{Timeline, WallClock};
use crate::upkeep::Upkeep;
use crate::versions::VersionSet;
use crate::warmer::Warmer;
use crate::write::WriteController;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Mode {
    ReadOnly,
    Existing,
    CreateIfMissing,
}

/// All that a builder has gathered.
pub(crate) struct Config {
    pub(crate) env: Env,
    pub(crate) tuning: Tuning,
    pub(crate) resources: Arc<SharedResources>,
    pub(crate) access: Access,
    pub(crate) may_map_logs: bool,
    /// Whether the stored families start with their compaction paused.
    pub(crate) opens_paused: bool,
    pub(crate) wants_event_time: bool,
    pub(crate) registry: Arc<Registry>,
    pub(crate) listener: Option<Listener>,
    pub(crate) lock_timeout: Duration,
    pub(crate) log_retention: Option<LogRetention>,
}

/// The directory, as a writer has made it its own.
#[derive(Default)]
struct Tidied {
    manifest: Option<ManifestWriter>,
    /// The files that are neither tables nor logs.
    other_names: Vec<String>,
    /// The files that the manifest does not name, if they could not be removed yet.
    orphans: Vec<PathBuf>,
}

pub(crate) fn open(path: &Path, mode: Mode, config: Config) -> Result<Arc<Engine>> {
    let Config { env, tuning, resources, registry, .. } = &config;
    let directory = Directory::new(env, path)?;
    let time_source = if config.wants_event_time { TimeSource::Event } else { TimeSource::System };
    let lock = match mode {
        Mode::ReadOnly => None,
        Mode::Existing => Some(directory.lock(None)?),
        Mode::CreateIfMissing => Some(directory.lock(Some(time_source))?),
    };
    let is_read_only = lock.is_none();
    let pool = (!is_read_only && tuning.has_threads).then(Pool::shared).transpose()?;
    let dir = resources.memory.table_dir(env.clone(), directory.path().to_owned(), config.access);

    let recoverer = Recoverer { directory: &directory, dir: &dir, registry, tuning, resources, is_read_only };
    let files = recoverer.open_files(&[])?;
    if config.wants_event_time && files.catalog.time_source != TimeSource::Event {
        let message = "the database runs on the system's time, and cannot be changed to event time";
        return Err(Error::invalid(message).in_file(path));
    }
    let was_closed = files.manifest_end == ManifestEnd::Snapshot && files.logs.is_empty();
    let notes = read_clock_notes(env, &dir.path, files.catalog.id);
    let timeline = Arc::new(start_timeline(env, &files.catalog, notes));
    let Recovered { mut catalog, families, mut replay, visible } = recoverer.recover(files, &timeline)?;
    timeline.publish(visible);
    timeline.advance_event_time(replay.time);
    let tidied = if is_read_only {
        Tidied::default()
    } else {
        tidy(&directory, &config, &catalog, was_closed, &replay.given_up)?
    };
    // A log that could not be removed keeps its number, since its file is in the way of a new one.
    let kept_logs = tidied.orphans.iter().filter_map(|path| log_number_in(path.file_name()?.to_str()?));
    catalog.next_log = kept_logs.map(|number| number.saturating_add(1)).fold(catalog.next_log, Ord::max);
    let has_archived_logs = tidied.other_names.iter().any(|name| ArchivedLog::named(name).is_some());
    if !has_archived_logs && !families.iter().any(|family| family.has_perishable_data()) {
        timeline.wall.trust_the_clock();
    }

    let engine = Arc::new_cyclic(|this: &Weak<Engine>| {
        let warmed_bytes = if pool.is_some() { resources.memory.bytes() as u64 } else { 0 };
        let context = Arc::new(Context {
            recorder: Recorder::new(dir.path.clone(), env.clock.clone(), config.listener.clone()),
            background: Background::new(this.clone(), resources.threads.clone(), pool),
            status: Status::new(is_read_only),
            tuning: *tuning,
            resources: resources.clone(),
            timeline,
            dir: dir.clone(),
        });
        let reserve = Reserve::new(env, &dir.path, tuning.table_sizes(), &tidied.other_names);
        reserve.note_log_bytes(if catalog.logs.is_empty() { 0 } else { tuning.large_log_bytes });
        let archive = LogArchive::new(context.clone(), config.log_retention, has_archived_logs);
        let files = Arc::new(LiveFiles::new(context.clone(), reserve, archive));
        files.doubt(tidied.orphans);
        let logs = RecoveredLogs {
            numbers: catalog.logs.iter().copied().collect(),
            used_below: catalog.next_log,
            last_logged: replay.last_logged,
        };

        let snapshots = Arc::new(Snapshots::new(context.timeline.clone(), env.clock.clone()));
        let versions =
            VersionSet::new(context.clone(), registry.clone(), files.clone(), catalog, tidied.manifest, &families);
        let (versions, sealed) = (Arc::new(versions), Arc::new(SealedQueue::new(context.clone())));
        let seal_policy = Arc::new(SealPolicy::new(context.clone()));
        let log_access = if config.may_map_logs { config.access } else { Access::Sequential };
        let pipeline = Arc::new(CommitPipeline::new(
            context.clone(),
            versions.families.clone(),
            sealed.clone(),
            seal_policy.clone(),
            LogMaker::new(context.clone(), versions.clone(), files.clone(), log_access),
            if is_read_only { Default::default() } else { std::mem::take(&mut replay.memtables) },
            logs,
        ));
        let compactor =
            Compactor::new(context.clone(), versions.clone(), files.clone(), snapshots.clone(), seal_policy.clone());
        let compactor = Arc::new(compactor);
        let sampler = Sampler::new(context.clone(), versions.clone(), snapshots.clone());
        Engine {
            flusher: Flusher::new(
                context.clone(),
                versions.clone(),
                files.clone(),
                snapshots.clone(),
                sealed.clone(),
                compactor.clone(),
            ),
            writer: WriteController::new(
                context.clone(),
                pipeline.clone(),
                sealed.clone(),
                seal_policy.clone(),
                compactor.clone(),
                files.clone(),
                config.lock_timeout,
            ),
            admin: Admin {
                context: context.clone(),
                registry: registry.clone(),
                versions: versions.clone(),
                files: files.clone(),
                sealed: sealed.clone(),
                pipeline: pipeline.clone(),
                compactor: compactor.clone(),
            },
            upkeep: Upkeep::new(context.clone(), versions.clone(), files.clone(), sampler, notes),
            recovery: std::mem::take(&mut replay.report),
            replica: is_read_only
                .then(|| Replica::new(context.clone(), registry.clone(), versions.clone(), snapshots.clone(), replay)),
            warmer: Warmer::new(&families, warmed_bytes),
            registry: registry.clone(),
            prepared: Mutex::default(),
            bookmarks: Mutex::default(),
            lock: Mutex::new(lock),
            context,
            files,
            snapshots,
            versions,
            sealed,
            pipeline,
            compactor,
            seal_policy,
        }
    });
    for family in families.iter().filter(|family| config.opens_paused && family.name != PREPARED_FAMILY) {
        family.update(|view| view.is_compaction_paused = true);
    }
    engine.start(&families)?;
    Ok(engine)
}

impl Engine {
    fn start(&self, families: &[Arc<FamilyState>]) -> Result<()> {
        let Context { resources, recorder, timeline, background, .. } = &*self.context;
        resources.join(Arc::<CommitPipeline>::downgrade(&self.pipeline));
        self.recovery.torn_tails.iter().for_each(|tail| recorder.emit(Event::TornTail(tail.clone())));
        // Every restart looks like a step of the clock, so one is reported only if it is longer than some family's TTL.
        let ttls = families.iter().filter_map(|family| family.view().ok()?.tree.ttl().ttl());
        if let Some((step, ttl)) = timeline.wall.doubted_step().zip(ttls.min())
            && step > ttl
            && timeline.source() == TimeSource::System
        {
            recorder.emit(Event::ClockStep { step, is_believed: false });
        }
        if self.replica.is_none() {
            // Reads and unlogged writes need not wait for the flush of what was recovered.
            self.pipeline.lock()?.seal();
            families.iter().for_each(|family| self.compactor.check(family));
            background.wake(Lane::Upkeep);
        }
        Ok(())
    }
}

fn start_timeline(env: &Env, catalog: &Catalog, notes: ClockNotes) -> Timeline {
    let wall = match catalog.time_source {
        TimeSource::System => WallClock::new(env.clock.clone(), catalog.time, notes),
        // The system's time then only ages tables, so it may go back with a corrected clock.
        TimeSource::Event => {
            let stored = catalog.wall.min(Timestamp::ZERO.plus(env.clock.wall()));
            WallClock::new(env.clock.clone(), stored, ClockNotes { lead: Duration::ZERO, ..notes })
        }
    };
    Timeline::new(catalog, wall)
}

/// Makes the manifest that was read durable, and only then removes the files that it does not name.
fn tidy(
    directory: &Directory<'_>,
    config: &Config,
    catalog: &Catalog,
    was_closed: bool,
    given_up: &[u64],
) -> Result<Tidied> {
    let (env, dir) = (&config.env, directory.path());
    let mut manifest = ManifestWriter::new(env.clone(), dir, config.tuning.manifest_edit_bytes);
    let written = if was_closed { manifest.adopt() } else { manifest.rewrite(catalog) };
    let (orphans, other_names) = directory.sort_out(catalog)?;
    let orphans = orphans.into_iter().map(|name| dir.join(name));
    // An open must not spend the reserve of a full disk. The old manifest then stands until the first edit replaces it.
    let (kept, removed): (Vec<_>, Vec<_>) = match written {
        Err(error) if error.kind() == ebbdb_base::ErrorKind::NoSpace => {
            let is_durable = env.fs.sync_again(&dir.join(MANIFEST_NAME)).is_ok() && env.sync_dir(dir).is_ok();
            if !is_durable && catalog.next_family == 0 {
                // A power cut could undo the creation of this database, and it holds nothing that could be deleted.
                return Err(error);
            }
            orphans.partition(|path| !is_durable || given_up.iter().any(|&number| log_path(dir, number) == *path))
        }
        written => written.map(|()| (Vec::new(), orphans.collect()))?,
    };
    removed.iter().try_for_each(|path| env.remove_if_present(path))?;
    Ok(Tidied { manifest: Some(manifest), other_names, orphans: kept })
}
