//! A checkpoint's manifest as JSON. Numbers that may not fit a double, and keys, are written in hexadecimal.

mod read;
mod write;

use serde::{Deserialize, Serialize};

pub(crate) use self::read::read;
pub(crate) use self::write::write;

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
