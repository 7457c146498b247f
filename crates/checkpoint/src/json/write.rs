//! From a manifest to its document.

use std::sync::Arc;
use std::time::Duration;

use ebbdb_base::{Edge, FamilyId, Timestamp, TtlChange};
use ebbdb_manifest::{ExpiryFloor, FamilyRecord, RunRecord, Settings, Style, TableEntry, Tier, TimeSource};

use super::{Body, Bound, Family, File, KIND, Place, Run, StyleName, Table, Ttl};
use crate::{CheckpointFile, CheckpointManifest, Location, document};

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
