//! Rebuilds the state of a database from its manifest, tables and logs. It changes no file.

mod replay;
mod replica;

use std::collections::HashMap;
use std::io;
use std::sync::Arc;

use ebbdb_base::{Error, Result, SeqNo, TableId};
use ebbdb_directory::{Directory, log_number_in, log_path};
use ebbdb_manifest::{Catalog, FamilyRecord, MANIFEST, MANIFEST_NAME, ManifestEnd};
use ebbdb_sst::{Table, TableDir};
use ebbdb_tree::Tree;
use ebbdb_wal::{LogIdentity, LogReader, TornTail, WRITE_AHEAD_LOG};

pub(crate) use self::replay::{LogPosition, Replay};
pub(crate) use self::replica::Replica;
use crate::commit::OpenMemtables;
use crate::family::{FamilyFactory, FamilyState};
use crate::options::{Registry, Tuning};
use crate::resources::SharedResources;
use crate::time::Timeline;

/// Each try opens only the files that are new since the last, so a reader catches up with any writer in a few.
const TRIES_BESIDE_A_WRITER: usize = 1000;

/// What opening a database found after a crash.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Recovery {
    /// How many commits were replayed from the logs.
    pub replayed_commits: u64,
    /// The ends of logs that were never synced and were not whole, and so were dropped.
    pub torn_tails: Vec<TornTail>,
}

pub(crate) struct Recoverer<'a> {
    pub(crate) directory: &'a Directory<'a>,
    pub(crate) dir: &'a Arc<TableDir>,
    pub(crate) registry: &'a Registry,
    pub(crate) tuning: &'a Tuning,
    pub(crate) resources: &'a SharedResources,
    /// Beside a read-only database, a writer may be at work in the directory.
    pub(crate) is_read_only: bool,
}

/// Every file that one state of the manifest names, open.
pub(crate) struct OpenFiles {
    pub(crate) catalog: Catalog,
    pub(crate) manifest_end: ManifestEnd,
    trees: Vec<Tree>,
    pub(crate) logs: Vec<LogReader>,
}

pub(crate) struct Recovered {
    pub(crate) catalog: Catalog,
    pub(crate) families: Vec<Arc<FamilyState>>,
    pub(crate) replay: Replay,
    /// The last write, or change of a TTL, that readers are to see.
    pub(crate) visible: SeqNo,
}

/// Changes whenever the manifest does, which is either replaced by a file of another identity or appended to.
#[derive(Clone, Copy, PartialEq, Eq)]
struct ManifestStamp {
    identity: LogIdentity,
    size: u64,
}

impl Recoverer<'_> {
    /// Makes the families of `files`, and replays the logs into them. It publishes nothing on `timeline`.
    pub(crate) fn recover(&self, files: OpenFiles, timeline: &Arc<Timeline>) -> Result<Recovered> {
        let OpenFiles { mut catalog, manifest_end, trees, logs } = files;
        let (factory, mut memtables) =
            (FamilyFactory::new(timeline, self.tuning, self.resources), OpenMemtables::default());
        let mut families = Vec::new();
        for tree in trees {
            let operator = self.registry.operator(&tree.record);
            let family = factory.family(Arc::new(tree), catalog.seq, operator);
            memtables.add_family(&family)?;
            families.push(family);
        }
        let mut replay = Replay::new(&catalog, memtables);
        replay.report.torn_tails.extend(manifest_end.torn());
        self.replay(&mut replay, logs, catalog.next_family)?;
        if !self.is_read_only {
            // The numbers in logs after a gap will be given out again, so those logs must not be kept for `Changes`.
            catalog.logs.retain(|number| !replay.given_up.contains(number));
        }
        let visible = catalog.families.values().map(|family| family.ttl.last_change()).fold(replay.seq, Ord::max);
        Ok(Recovered { catalog, families, replay, visible })
    }

    fn replay(&self, replay: &mut Replay, logs: Vec<LogReader>, next_family: u32) -> Result<()> {
        let current_next_family =
            || Some(self.is_read_only.then(|| self.directory.read_catalog())?.ok()?.0.next_family);
        replay.run(&self.dir.path, logs, next_family, &current_next_family, &self.resources.memory.memtables)
    }

    /// The tables of the `known` families are not opened again.
    pub(crate) fn open_files(&self, known: &[Arc<FamilyState>]) -> Result<OpenFiles> {
        let mut tables = HashMap::new();
        for view in known.iter().filter_map(|family| family.view().ok()) {
            tables.extend(
                view.tree
                    .virtual_tables()
                    .map(|virtual_table| (virtual_table.table().id(), virtual_table.table().clone())),
            );
        }
        let (mut catalog, mut manifest_end) = self.directory.read_catalog()?;
        let mut tries = 0;
        loop {
            let opened = self.open_logs(&catalog).and_then(|logs| Ok((logs, self.open_trees(&catalog, &mut tables)?)));
            let error = match opened.and_then(|opened| self.check_no_later_log(&catalog).map(|()| opened)) {
                Ok((logs, trees)) => return Ok(OpenFiles { catalog, manifest_end, trees, logs }),
                Err(error) => error,
            };
            // A live writer removes files once its manifest no longer names them, and starts logs once it does.
            let may_be_stale = error.io_kind() == Some(io::ErrorKind::NotFound)
                || error.path() == Some(&self.dir.path.join(MANIFEST_NAME));
            tries += 1;
            if !self.is_read_only || !may_be_stale || tries == TRIES_BESIDE_A_WRITER {
                return Err(explain_by_torn_manifest(error, manifest_end.torn()));
            }
            let stale = catalog;
            (catalog, manifest_end) = self.directory.read_catalog()?;
            if catalog == stale {
                return Err(explain_by_torn_manifest(error, manifest_end.torn()));
            }
        }
    }

    fn open_logs(&self, catalog: &Catalog) -> Result<Vec<LogReader>> {
        let open = |&number: &u64| {
            let path = log_path(&self.dir.path, number);
            let log = LogReader::open(&*self.dir.env.fs, &path, WRITE_AHEAD_LOG).map_err(Error::required)?;
            if log.identity() != (LogIdentity { db: catalog.id, number }) {
                let LogIdentity { db, number } = log.identity();
                return Err(Error::corruption(format!("the file holds another log: number {number} of database {db}"))
                    .at(&path, 0));
            }
            Ok(log)
        };
        // Newest first, so that beside a live writer each is whole if a later one has begun.
        let mut logs: Vec<_> = catalog.logs.iter().rev().map(open).collect::<Result<_>>()?;
        logs.reverse();
        Ok(logs)
    }

    fn open_trees(&self, catalog: &Catalog, tables: &mut HashMap<TableId, Arc<Table>>) -> Result<Vec<Tree>> {
        let open = |(&id, record): (_, &Arc<FamilyRecord>)| {
            let order = self.registry.order(record)?;
            Tree::new(id, record.clone(), order.clone(), None, |file| {
                if let Some(table) = tables.get(&file.id) {
                    return Ok(table.clone());
                }
                let table = Arc::new(Table::open(self.dir, file, order.clone())?);
                tables.insert(file.id, table.clone());
                Ok(table)
            })
        };
        catalog.families.iter().map(open).collect()
    }

    /// A log takes records only after the manifest names it. So records in an unknown one show that the manifest has
    /// lost its end, and opening would drop them.
    fn check_no_later_log(&self, catalog: &Catalog) -> Result<()> {
        let names = self.directory.names()?;
        for number in names.iter().filter_map(|name| log_number_in(name)).filter(|&number| number >= catalog.next_log) {
            let path = log_path(&self.dir.path, number);
            let Ok(mut log) = LogReader::open(&*self.dir.env.fs, &path, WRITE_AHEAD_LOG) else { continue };
            // After a power cut, a file that was never synced may hold what an older log did.
            if log.identity() == (LogIdentity { db: catalog.id, number }) && log.next_record()?.is_some() {
                let message = format!("the manifest is cut short or out of date: it does not know {}", path.display());
                return Err(Error::corruption(message).in_file(&self.dir.path.join(MANIFEST_NAME)));
            }
        }
        Ok(())
    }

    fn manifest_stamp(&self) -> Option<ManifestStamp> {
        let manifest = LogReader::open(&*self.dir.env.fs, &self.dir.path.join(MANIFEST_NAME), MANIFEST).ok()?;
        Some(ManifestStamp { identity: manifest.identity(), size: manifest.size() })
    }
}

/// A file that is missing after a torn manifest was most likely removed by the edit that is lost.
fn explain_by_torn_manifest(error: Error, torn: Option<TornTail>) -> Error {
    match torn.filter(|_| error.io_kind() == Some(io::ErrorKind::NotFound)) {
        Some(torn) => {
            Error::corruption(format!("the manifest's end is damaged, and {error}")).at(&torn.path, torn.offset)
        }
        None => error,
    }
}
