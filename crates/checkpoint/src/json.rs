//! A checkpoint's manifest as JSON. Numbers that may not fit a double, and keys, are written in hexadecimal.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use ebbdb_base::{DbId, Edge, Error, FamilyId, Result, SeqNo, Span, TableId, Timestamp, TtlChange, TtlHistory};
use ebbdb_manifest::{
    Catalog, ExpiryFloor, FamilyRecord, RunId, RunRecord, Settings, Style, TableEntry, Tier, TimeSource,
};
use serde::{Deserialize, Serialize};

use crate::store::ObjectName;
use crate::{CheckpointFile, CheckpointManifest, Location, document};

const KIND: &str = "ebbdb checkpoint";

#[derive(Serialize, Deserialize)]
struct Body {
    id: u64,
    database: String,
    sequence: u64,
    has_event_time: bool,
    time_ms: u64,
    taken_at_ms: u64,
    pause_us: u64,
    upload_us: u64,
    metadata_hex: String,
    files: Vec<File>,
    next_family: u32,
    families: Vec<Family>,
}

#[derive(Serialize, Deserialize)]
struct File {
    id: String,
    size: u64,
    xxh3: String,
    is_new: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    location: Option<Place>,
}

#[derive(Serialize, Deserialize)]
struct Place {
    object: String,
    offset: u64,
    length: u64,
}

#[derive(Serialize, Deserialize)]
struct Family {
    id: u32,
    name: String,
    comparator: String,
    merge_operator: Option<String>,
    style: Option<StyleName>,
    jitter_ms: Option<u64>,
    compaction_period_ms: Option<u64>,
    ttl_changes: Vec<Ttl>,
    runs: Vec<Run>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum StyleName {
    Leveled,
    Universal,
    Fifo { max_bytes: Option<u64>, max_age_ms: Option<u64> },
}

#[derive(Serialize, Deserialize)]
struct Ttl {
    sequence: u64,
    time_ms: u64,
    ttl_ms: Option<u64>,
    horizon_ms: u64,
}

#[derive(Serialize, Deserialize)]
struct Run {
    is_level: bool,
    tables: Vec<Table>,
}

#[derive(Serialize, Deserialize)]
struct Table {
    file: String,
    start: Bound,
    end: Bound,
    visible_bytes: u64,
    sequences: (u64, u64),
    #[serde(skip_serializing_if = "Option::is_none")]
    sequence_override: Option<u64>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    time_overrides_ms: Vec<(u64, Option<u64>)>,
    #[serde(skip_serializing_if = "Option::is_none")]
    expiry_floor_ms: Option<(u64, u64)>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Bound {
    Min,
    Before(String),
    After(String),
    Max,
}

fn millis(duration: Duration) -> u64 {
    Timestamp::ZERO.plus(duration).as_millis()
}

pub(crate) fn write(manifest: &CheckpointManifest) -> Vec<u8> {
    let catalog = &manifest.catalog;
    let file = |file: &CheckpointFile| File {
        id: file.id.to_string(),
        size: file.size,
        xxh3: format!("{:016x}", file.checksum),
        is_new: file.is_new,
        location: file.location.clone().map(|Location { object, offset }| Place { object, offset, length: file.size }),
    };
    let body = Body {
        id: manifest.id,
        database: catalog.id.to_string(),
        sequence: catalog.seq.0,
        has_event_time: catalog.time_source == TimeSource::Event,
        time_ms: catalog.time.as_millis(),
        taken_at_ms: catalog.wall.as_millis(),
        pause_us: manifest.pause.as_micros() as u64,
        upload_us: manifest.upload_time.as_micros() as u64,
        metadata_hex: const_hex::encode(&manifest.metadata),
        files: manifest.files.iter().map(file).collect(),
        next_family: catalog.next_family,
        families: catalog.families.iter().map(|(id, family)| write_family(*id, family)).collect(),
    };
    document::write(KIND, &body)
}

fn write_family(id: FamilyId, family: &FamilyRecord) -> Family {
    let Settings { merge_operator, style, jitter, compaction_period } = family.settings.clone();
    let ttl = |change: &TtlChange| Ttl {
        sequence: change.seq.0,
        time_ms: change.time.as_millis(),
        ttl_ms: change.ttl.map(millis),
        horizon_ms: change.horizon.as_millis(),
    };
    let run = |run: &Arc<RunRecord>| Run {
        is_level: run.tier == Tier::Level,
        tables: run.tables.iter().map(write_table).collect(),
    };
    Family {
        id: id.0,
        name: family.name.clone(),
        comparator: family.comparator.clone(),
        merge_operator,
        style: style.map(|style| match style {
            Style::Leveled => StyleName::Leveled,
            Style::Universal => StyleName::Universal,
            Style::Fifo { max_bytes, max_age } => StyleName::Fifo { max_bytes, max_age_ms: max_age.map(millis) },
            style => unreachable!("{style:?} has no name in a checkpoint"),
        }),
        jitter_ms: jitter.map(millis),
        compaction_period_ms: compaction_period.map(millis),
        ttl_changes: family.ttl.changes.iter().map(ttl).collect(),
        runs: family.runs.iter().map(run).collect(),
    }
}

fn write_table(entry: &TableEntry) -> Table {
    let bound = |edge: &Edge| match edge {
        Edge::Min => Bound::Min,
        Edge::Before(key) => Bound::Before(const_hex::encode(key)),
        Edge::After(key) => Bound::After(const_hex::encode(key)),
        Edge::Max => Bound::Max,
    };
    let floor = Some(entry.expiry_floor).filter(|floor| *floor != ExpiryFloor::default());
    Table {
        file: entry.file.id.to_string(),
        start: bound(&entry.span.start),
        end: bound(&entry.span.end),
        visible_bytes: entry.visible_bytes,
        sequences: (entry.seqs.0.0, entry.seqs.1.0),
        sequence_override: entry.seq_override.map(|seq| seq.0),
        time_overrides_ms: entry
            .time_overrides
            .iter()
            .map(|(through, time)| (through.0, time.map(Timestamp::as_millis)))
            .collect(),
        expiry_floor_ms: floor.map(|floor| (floor.horizon.as_millis(), floor.now.as_millis())),
    }
}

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
            tier: if run.is_level { Tier::Level } else { Tier::Fresh },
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
