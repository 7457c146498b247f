//! From a document to a manifest, refusing what no database could have written.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use ebbdb_base::{DbId, Edge, Error, FamilyId, Result, SeqNo, Span, TableId, Timestamp, TtlChange, TtlHistory};
use ebbdb_manifest::{
    Catalog, ExpiryFloor, FamilyRecord, RunId, RunRecord, Settings, Style, TableEntry, Tier, TimeSource,
};

use super::{Body, Bound, Family, File, KIND, Place, Run, StyleName, Table, Ttl};
use crate::store::ObjectName;
use crate::{CheckpointFile, CheckpointManifest, Location, document};

fn bad(what: &str) -> Error {
    Error::corruption(format!("the checkpoint's manifest {what}"))
}

/// A number that the database's own manifest can hold, with room to count on from it.
fn amount(number: u64) -> Result<u64> {
    if number < SeqNo::MAX.0 / 2 { Ok(number) } else { Err(bad("has a number that is out of range")) }
}

fn seq(number: u64) -> Result<SeqNo> {
    amount(number).map(SeqNo)
}

fn duration(millis: Option<u64>) -> Option<Duration> {
    millis.map(|millis| Timestamp::from_millis(millis).since(Timestamp::ZERO))
}

fn hex_bytes(text: &str) -> Result<Vec<u8>> {
    const_hex::decode(text).map_err(|_| bad("has text where hexadecimal belongs"))
}

fn hex_number<const N: usize>(text: &str) -> Result<[u8; N]> {
    hex_bytes(text)?.try_into().map_err(|_| bad("has an id or a checksum of the wrong length"))
}

pub(crate) fn read(bytes: &[u8]) -> Result<CheckpointManifest> {
    let body: Body = document::read(KIND, bytes)?;
    let mut manifest = CheckpointManifest {
        id: body.id,
        metadata: hex_bytes(&body.metadata_hex)?,
        files: body.files.into_iter().map(read_file).collect::<Result<_>>()?,
        pause: Duration::from_micros(body.pause_us),
        upload_time: Duration::from_micros(body.upload_us),
        catalog: Catalog::default(),
    };
    if !manifest.files.is_sorted_by(|left, right| left.id < right.id) {
        return Err(bad("lists its files out of order, or one of them twice"));
    }
    if !body.families.is_sorted_by(|left, right| left.id < right.id) {
        return Err(bad("lists its families out of order, or one of them twice"));
    }
    let mut catalog = Catalog {
        id: DbId(u128::from_be_bytes(hex_number(&body.database)?)),
        time_source: if body.has_event_time { TimeSource::Event } else { TimeSource::System },
        seq: seq(body.sequence)?,
        time: Timestamp::from_millis(body.time_ms),
        wall: Timestamp::from_millis(body.taken_at_ms),
        next_family: body.next_family,
        ..Catalog::default()
    };
    let (mut names, mut tables) = (HashSet::new(), HashSet::new());
    for family in body.families {
        let id = FamilyId(family.id);
        let record = read_family(family, &manifest, &mut catalog.next_run)?;
        let own: HashSet<_> = record.entries().map(|entry| entry.file.id).collect();
        let is_distinct = names.insert(record.name.clone()) && own.into_iter().all(|table| tables.insert(table));
        let is_past =
            record.entries().map(|entry| entry.seqs.1).chain([record.ttl.last_change()]).all(|seq| seq <= catalog.seq);
        if !is_distinct || !is_past || id.0 >= catalog.next_family {
            return Err(bad("has a family that contradicts the rest"));
        }
        catalog.families.insert(id, Arc::new(record));
    }
    manifest.catalog = catalog;
    Ok(manifest)
}

fn read_file(file: File) -> Result<CheckpointFile> {
    let size = amount(file.size)?;
    let location = file.location.map(|Place { object, offset, length }| {
        // Only a name of our own form is ever joined to a path.
        ObjectName::parse(&object)
            .filter(|_| length == size)
            .ok_or_else(|| bad("has a location that no store gives"))?;
        Ok::<_, Error>(Location { object, offset: amount(offset)? })
    });
    Ok(CheckpointFile {
        id: TableId(u128::from_be_bytes(hex_number(&file.id)?)),
        size,
        checksum: u64::from_be_bytes(hex_number(&file.xxh3)?),
        is_new: file.is_new,
        location: location.transpose()?,
    })
}

fn read_family(family: Family, manifest: &CheckpointManifest, next_run: &mut u64) -> Result<FamilyRecord> {
    let ttl = |change: Ttl| {
        let (time, horizon) = (Timestamp::from_millis(change.time_ms), Timestamp::from_millis(change.horizon_ms));
        Ok(TtlChange { seq: seq(change.sequence)?, time, ttl: duration(change.ttl_ms), horizon })
    };
    let run = |run: Run| {
        let tables: Vec<_> = run.tables.into_iter().map(|table| read_table(table, manifest)).collect::<Result<_>>()?;
        if tables.is_empty() {
            return Err(bad("has a run with no tables"));
        }
        *next_run += 1;
        Ok(Arc::new(RunRecord {
            id: RunId(*next_run - 1),
            tier: if run.is_level { Tier::Level } else { Tier::L0 },
            tables,
        }))
    };
    let settings = Settings {
        merge_operator: family.merge_operator,
        style: family.style.map(|style| match style {
            StyleName::Leveled => Style::Leveled,
            StyleName::Universal => Style::Universal,
            StyleName::Fifo { max_bytes, max_age_ms } => Style::Fifo { max_bytes, max_age: duration(max_age_ms) },
        }),
        jitter: duration(family.jitter_ms),
        compaction_period: duration(family.compaction_period_ms),
    };
    Ok(FamilyRecord {
        name: family.name,
        comparator: family.comparator,
        settings,
        ttl: TtlHistory { changes: family.ttl_changes.into_iter().map(ttl).collect::<Result<_>>()? },
        runs: family.runs.into_iter().map(run).collect::<Result<_>>()?,
    })
}

fn read_table(table: Table, manifest: &CheckpointManifest) -> Result<TableEntry> {
    let edge = |bound: Bound| match bound {
        Bound::Min => Ok(Edge::Min),
        Bound::Before(key) => hex_bytes(&key).map(|key| Edge::Before(key.into())),
        Bound::After(key) => hex_bytes(&key).map(|key| Edge::After(key.into())),
        Bound::Max => Ok(Edge::Max),
    };
    let time_override =
        |(through, time): (u64, Option<u64>)| (SeqNo(through).min(SeqNo::MAX), time.map(Timestamp::from_millis));
    let (horizon, now) = table.expiry_floor_ms.unwrap_or_default();
    Ok(TableEntry {
        file: manifest.file(TableId(u128::from_be_bytes(hex_number(&table.file)?)))?.table(),
        span: Span { start: edge(table.start)?, end: edge(table.end)? },
        visible_bytes: amount(table.visible_bytes)?,
        seqs: (seq(table.sequences.0)?, seq(table.sequences.1)?),
        seq_override: table.sequence_override.map(seq).transpose()?,
        time_overrides: table.time_overrides_ms.into_iter().map(time_override).collect(),
        expiry_floor: ExpiryFloor { horizon: Timestamp::from_millis(horizon), now: Timestamp::from_millis(now) },
    })
}
