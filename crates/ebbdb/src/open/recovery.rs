//! Rebuilds the state of a database from its manifest, tables and logs. It changes no file.

use std::collections::HashMap;
use std::io;
use std::sync::Arc;

use ebbdb_base::{Error, ErrorKind, Result, SeqNo, TableId};
use ebbdb_manifest::{Catalog, MANIFEST_NAME, ManifestEnd, Tree};
use ebbdb_sst::{Table, TableDir};
use ebbdb_wal::batch::{Header, Ops};
use ebbdb_wal::{LogIdentity, LogReader, TornTail, WRITE_AHEAD_LOG};

use super::directory::{Directory, log_number_in};
use super::{Registry, log_path};
use crate::commit::Buffers;
use crate::engine::{FamilyState, SharedResources, Timeline, Tuning, View};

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

pub(super) struct Recovered {
    pub(super) catalog: Catalog,
    pub(super) timeline: Arc<Timeline>,
    pub(super) families: Vec<Arc<FamilyState>>,
    pub(super) buffers: Buffers,
    pub(super) last_logged: SeqNo,
    /// Whether the manifest is a snapshot of just this state.
    pub(super) was_closed: bool,
    pub(super) report: Recovery,
}

/// Every file that one state of the manifest names, open.
struct Files {
    catalog: Catalog,
    manifest_end: ManifestEnd,
    trees: Vec<Tree>,
    logs: Vec<LogReader>,
}

/// `read_only` is set if a writer may be at work, to the families whose tables are open already.
pub(super) fn recover(
    directory: &Directory<'_>,
    dir: &Arc<TableDir>,
    registry: &Registry,
    resources: &SharedResources,
    tuning: &Tuning,
    read_only: Option<&[Arc<FamilyState>]>,
) -> Result<Recovered> {
    let Files { mut catalog, manifest_end, trees, logs } = open_files(directory, dir, registry, read_only)?;
    let was_closed = manifest_end == ManifestEnd::Snapshot && logs.is_empty();
    let last_change = catalog.families.values().map(|family| family.ttl.last_change()).max().unwrap_or_default();
    let timeline =
        Arc::new(Timeline::new(dir.env.clock.clone(), catalog.time_source, catalog.seq, catalog.time, catalog.wall));
    let mut buffers = Buffers::default();
    let mut families = Vec::new();
    for tree in trees {
        let operator = registry.operator(&tree.record);
        let view = View::new(Arc::new(tree), catalog.seq, operator);
        let family = Arc::new(FamilyState::new(view, timeline.clone(), tuning.dead_keys_remembered));
        buffers.add_family(&family)?;
        families.push(family);
    }

    let mut report = Recovery { replayed_commits: 0, torn_tails: manifest_end.torn().into_iter().collect() };
    let (mut last_logged, mut previous_log) = (catalog.last_logged, None);
    // A live writer may create a family and write to it after its manifest was read. The reader's moment is before that.
    let is_later = |ops: Ops<'_>| {
        let knows = |catalog: &Catalog| knows_families(catalog, ops.clone());
        read_only.is_some() && !knows(&catalog) && directory.read_catalog().is_ok_and(|(now, _)| knows(&now))
    };
    let mut given_up = Vec::new();
    'logs: for mut log in logs {
        let number = log.identity().number;
        let (mut is_after_gap, replayed_before) = (false, report.replayed_commits);
        while let Some(bytes) = log.next_record()? {
            let replayed = Header::decode(bytes).and_then(|(header, ops)| {
                is_after_gap = header.follows > timeline.visible();
                if (is_after_gap && report.replayed_commits == replayed_before) || is_later(ops.clone()) {
                    return Ok(false);
                }
                check_replayable(&header, ops.clone(), timeline.visible(), &catalog)?;
                buffers.apply(&header, ops, &resources.memory.memtables);
                last_logged = header.last_seq();
                timeline.publish(last_logged);
                timeline.advance(header.time);
                Ok(true)
            });
            match replayed.map_err(|error| log.blame(error))? {
                true => report.replayed_commits += 1,
                false if is_after_gap => break,
                false => break 'logs,
            }
        }
        if is_after_gap {
            let earlier = previous_log.unwrap_or((number, 0));
            report.torn_tails.extend(log.finish_before_last().map_err(|error| blame_gap(error, dir, earlier))?);
            // Its sequence numbers will be given out again, so it must not be kept for those who follow the changes.
            given_up.push(number);
        } else {
            report.torn_tails.extend(log.finish(0)?);
            previous_log = Some((number, log.offset()));
        }
    }
    catalog.logs.retain(|number| !given_up.contains(number));
    timeline.publish(timeline.visible().max(last_change));
    Ok(Recovered { catalog, timeline, families, buffers, last_logged, was_closed, report })
}

fn knows_families(catalog: &Catalog, ops: Ops<'_>) -> bool {
    ops.filter_map(|op| op.family()).all(|family| family.0 < catalog.next_family)
}

fn check_replayable(header: &Header, ops: Ops<'_>, last: SeqNo, catalog: &Catalog) -> Result<()> {
    if header.seq <= last || header.follows > last {
        return Err(Error::corruption("a record's sequence number does not follow the one before"));
    }
    if !knows_families(catalog, ops) {
        return Err(Error::corruption("a record names a family that the manifest never had"));
    }
    Ok(())
}

/// A log is synced only after those before it, so a gap under synced commits is damage to the earlier one.
fn blame_gap(error: Error, dir: &TableDir, (number, end): (u64, u64)) -> Error {
    if error.kind() != ErrorKind::Corruption {
        return error;
    }
    Error::corruption("the file is damaged or cut short, in a part that had been synced")
        .at(&log_path(&dir.path, number), end)
}

fn open_files(
    directory: &Directory<'_>,
    dir: &Arc<TableDir>,
    registry: &Registry,
    read_only: Option<&[Arc<FamilyState>]>,
) -> Result<Files> {
    let mut tables = HashMap::new();
    for view in read_only.unwrap_or_default().iter().filter_map(|family| family.view().ok()) {
        tables.extend(view.tree.slices().map(|slice| (slice.table().id(), slice.table().clone())));
    }
    let (mut catalog, mut manifest_end) = directory.read_catalog()?;
    for tries in 1.. {
        let error = match open_named(&catalog, dir, registry, &mut tables) {
            Ok((trees, logs)) => match check_no_later_log(directory, dir, &catalog) {
                Ok(()) => return Ok(Files { catalog, manifest_end, trees, logs }),
                Err(error) => error,
            },
            Err(error) => error,
        };
        // A live writer removes files once its manifest no longer names them, and starts logs once it does.
        let may_be_stale =
            error.io_kind() == Some(io::ErrorKind::NotFound) || error.path() == Some(&dir.path.join(MANIFEST_NAME));
        if read_only.is_none() || !may_be_stale || tries == TRIES_BESIDE_A_WRITER {
            return Err(blame_torn_manifest(error, manifest_end.torn()));
        }
        let stale = catalog;
        (catalog, manifest_end) = directory.read_catalog()?;
        if catalog == stale {
            return Err(blame_torn_manifest(error, manifest_end.torn()));
        }
    }
    unreachable!("the tries are bounded")
}

/// A file that is missing after a torn manifest was most likely removed by the edit that is lost.
fn blame_torn_manifest(error: Error, torn: Option<TornTail>) -> Error {
    match torn.filter(|_| error.io_kind() == Some(io::ErrorKind::NotFound)) {
        Some(torn) => {
            Error::corruption(format!("the manifest's end is damaged, and {error}")).at(&torn.path, torn.offset)
        }
        None => error,
    }
}

fn open_named(
    catalog: &Catalog,
    dir: &Arc<TableDir>,
    registry: &Registry,
    tables: &mut HashMap<TableId, Arc<Table>>,
) -> Result<(Vec<Tree>, Vec<LogReader>)> {
    let open_log = |&number: &u64| {
        let path = log_path(&dir.path, number);
        let log = LogReader::open(&*dir.env.fs, &path, WRITE_AHEAD_LOG).map_err(Error::required)?;
        if log.identity() != (LogIdentity { db: catalog.id, number }) {
            let LogIdentity { db, number } = log.identity();
            return Err(
                Error::corruption(format!("the file holds another log: number {number} of database {db}")).at(&path, 0)
            );
        }
        Ok(log)
    };
    // Newest first, so that beside a live writer each is whole if a later one has begun.
    let mut logs: Vec<_> = catalog.logs.iter().rev().map(open_log).collect::<Result<_>>()?;
    logs.reverse();
    let mut trees = Vec::new();
    for (&id, record) in &catalog.families {
        let order = registry.order(record)?;
        trees.push(Tree::new(id, record.clone(), order.clone(), None, |file| {
            if let Some(table) = tables.get(&file.id) {
                return Ok(table.clone());
            }
            let table = Arc::new(Table::open(dir, file, order.clone())?);
            tables.insert(file.id, table.clone());
            Ok(table)
        })?);
    }
    Ok((trees, logs))
}

/// A log takes records only after the manifest names it. So records in an unknown one show that the manifest has lost
/// its end, and opening would drop them.
fn check_no_later_log(directory: &Directory<'_>, dir: &TableDir, catalog: &Catalog) -> Result<()> {
    for number in
        directory.names()?.iter().filter_map(|name| log_number_in(name)).filter(|&number| number >= catalog.next_log)
    {
        let path = log_path(&dir.path, number);
        let Ok(mut log) = LogReader::open(&*dir.env.fs, &path, WRITE_AHEAD_LOG) else { continue };
        // After a power cut, a file that was never synced may hold what an older log did.
        if log.identity() == (LogIdentity { db: catalog.id, number }) && log.next_record()?.is_some() {
            let message = format!("the manifest is cut short or out of date: it does not know {}", path.display());
            return Err(Error::corruption(message).in_file(&dir.path.join(MANIFEST_NAME)));
        }
    }
    Ok(())
}
