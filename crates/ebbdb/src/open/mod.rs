//! Opening: finding or creating the database, recovering it, and putting the engine together.

mod catch_up;
mod directory;
mod recovery;
mod registry;

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use ebbdb_base::{Access, Env, Error, Result};
use ebbdb_manifest::{ManifestWriter, TimeSource};
use ebbdb_ratelimit::Priority;
use ebbdb_sst::TableDir;
use parking_lot::{Mutex, RwLock};

pub(crate) use self::directory::{CURRENT, Directory, log_number_in, log_path};
pub use self::recovery::Recovery;
use self::recovery::recover;
pub(crate) use self::registry::Registry;
use crate::background::Warmer;
use crate::changes::{Keeping, KeptLog, KeptLogs};
use crate::commit::Committer;
use crate::engine::{Engine, Reserve, SharedResources, Status, Store, Tuning};
use crate::monitor::{Event, Listener, Monitor, Sampler};
use crate::transaction::Transactions;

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
    pub(crate) wants_event_time: bool,
    pub(crate) registry: Registry,
    pub(crate) listener: Option<Listener>,
    pub(crate) lock_timeout: Duration,
    pub(crate) keeping: Option<Keeping>,
}

pub(crate) fn open(path: &Path, mode: Mode, config: Config) -> Result<Arc<Engine>> {
    let Config {
        env,
        tuning,
        resources,
        access,
        may_map_logs,
        wants_event_time,
        registry,
        listener,
        lock_timeout,
        keeping,
    } = config;
    let directory = Directory::new(&env, path)?;
    let time_source = if wants_event_time { TimeSource::Event } else { TimeSource::System };
    let lock = match mode {
        Mode::ReadOnly => None,
        Mode::Existing => Some(directory.lock(None)?),
        Mode::CreateIfMissing => Some(directory.lock(Some(time_source))?),
    };
    let pool = (lock.is_some() && tuning.has_threads).then(|| resources.pool()).transpose()?;
    let dir = Arc::new(TableDir {
        env: env.clone(),
        path: directory.path().to_owned(),
        access,
        cache: resources.memory.cache.clone(),
        index_memory: resources.memory.tables.clone(),
    });
    let recovered = recover(&directory, &dir, &registry, &resources, &tuning, lock.is_none().then_some(&[]))?;
    let catalog = recovered.catalog;
    if wants_event_time && catalog.time_source != TimeSource::Event {
        let message = "the database runs on the system's time, and cannot be changed to event time";
        return Err(Error::invalid(message).in_file(path));
    }

    let (mut manifest, mut has_kept_logs) = (None, false);
    if lock.is_some() {
        let mut writer = ManifestWriter::new(env.clone(), &dir.path, tuning.manifest_edit_bytes);
        let mut reserve = Reserve::new(&env, &dir.path);
        // What was read may not be on the disk yet. Nothing is removed on its word until it is.
        if recovered.was_closed {
            writer.adopt()?;
        } else {
            reserve.rescue(writer.rewrite(&catalog), &mut writer, &catalog)?;
        }
        has_kept_logs = directory.remove_orphans(&catalog)?.iter().any(|name| KeptLog::named(name).is_some());
        manifest = Some((writer, reserve));
    }
    let status = Status::new(lock.is_none());
    let engine = Arc::new_cyclic(|this| Engine {
        flush_dir: resources.limited(&dir, Priority::Flush, &status.is_closed),
        compaction_dir: resources.limited(&dir, Priority::Compaction, &status.is_closed),
        status,
        log_access: if may_map_logs { access } else { Access::Sequential },
        warmer: Warmer::new(&recovered.families, if pool.is_some() { resources.memory.bytes() as u64 } else { 0 }),
        pool: RwLock::new(pool),
        committer: Committer::new(&catalog, recovered.timeline.visible(), recovered.last_logged, recovered.buffers),
        timeline: recovered.timeline,
        flusher: Default::default(),
        compactor: Default::default(),
        store: Store::new(catalog, manifest, &recovered.families),
        snapshots: Default::default(),
        transactions: Transactions::new(lock_timeout),
        kept_logs: KeptLogs::new(keeping, has_kept_logs),
        signal: Default::default(),
        sampler: Sampler::new(env.clock.monotonic()),
        monitor: Monitor::new(dir.path.clone(), env.clock.clone(), listener),
        tuning,
        resources,
        dir,
        registry,
        recovery: recovered.report,
        lock: Mutex::new(lock),
        this: this.clone(),
    });
    engine.resources.join(&engine);
    engine.recovery.torn_tails.iter().for_each(|tail| engine.monitor.emit(Event::TornTail(tail.clone())));
    if mode != Mode::ReadOnly {
        // Reads and unlogged writes need not wait for this flush.
        engine.committer.lock(&engine)?.seal(&engine);
        recovered.families.iter().for_each(|family| engine.compactor.look_at(&engine, family));
    }
    Ok(engine)
}
