//! A checkpoint in words and in JSON. Its metadata and its families' names are users' text.

use std::time::{Duration, UNIX_EPOCH};

use ebbdb::Timestamp;
use ebbdb::checkpoint::{CheckpointManifest, Location};
use indicatif::HumanBytes;
use serde_json::{Value, json};

use crate::format::text;
use crate::output::Output;
use crate::units::{count, elapsed};

const PREVIEW_BYTES: usize = 60;
/// The start of the year 10000, from which on a date cannot be written.
const DATE_MILLIS_END: u64 = 253_402_300_800_000;

pub fn state(is_complete: bool) -> &'static str {
    if is_complete { "complete" } else { "pending" }
}

pub fn time(time: Timestamp) -> String {
    match time.as_millis() {
        millis @ ..DATE_MILLIS_END => {
            humantime::format_rfc3339_seconds(UNIX_EPOCH + Duration::from_millis(millis)).to_string()
        }
        millis => format!("{millis} ms"),
    }
}

/// As much of the metadata as suits one line.
pub fn metadata_preview(metadata: &[u8]) -> String {
    if metadata.len() <= PREVIEW_BYTES {
        return text::escaped(metadata);
    }
    let end = str::from_utf8(metadata).map_or(PREVIEW_BYTES, |text| text.floor_char_boundary(PREVIEW_BYTES));
    format!("{}... ({})", text::escaped(&metadata[..end]), HumanBytes(metadata.len() as u64))
}

pub fn in_full(manifest: &CheckpointManifest, is_complete: bool, out: &mut Output) {
    let figures = manifest.figures();
    let size = |bytes, files: usize| format!("{} in {}", HumanBytes(bytes), count(files as u64, "file", "files"));
    let families: Vec<_> = manifest.families().map(|name| format!("{name:?}")).collect();
    out.report(format_args!("checkpoint {}, {}", manifest.id, state(is_complete)));
    for (label, value) in [
        ("taken", time(manifest.taken_at())),
        ("pause", elapsed(figures.pause)),
        ("upload", elapsed(figures.upload_time)),
        ("new", size(figures.new_bytes, figures.new_files)),
        ("full", size(figures.full_bytes, figures.files)),
        ("families", families.join(", ")),
        ("metadata", metadata_preview(&manifest.metadata)),
    ] {
        out.report(format_args!("  {label:<9} {}", if value.is_empty() { "none" } else { &value }));
    }
    for file in &manifest.files {
        let place = file.location.as_ref().map(|Location { object, offset, .. }| format!("in {object} at {offset}"));
        out.report(format_args!(
            "  {:<9} {} {:>11}  {}",
            if file.is_new { "new file" } else { "reused" },
            file.name(),
            HumanBytes(file.size).to_string(),
            place.unwrap_or_default(),
        ));
    }
}

pub fn json(manifest: &CheckpointManifest, is_complete: bool) -> Value {
    let figures = manifest.figures();
    let mut json = json!({
        "id": manifest.id,
        "is_complete": is_complete,
        "taken_at_ms": manifest.taken_at().as_millis(),
        "time_ms": manifest.time().as_millis(),
        "pause_us": figures.pause.as_micros(),
        "upload_us": figures.upload_time.as_micros(),
        "new_bytes": figures.new_bytes,
        "full_bytes": figures.full_bytes,
        "new_files": figures.new_files,
        "files": figures.files,
        "families": manifest.families().collect::<Vec<_>>(),
    });
    match str::from_utf8(&manifest.metadata) {
        Ok(text) => json["metadata"] = text.into(),
        Err(_) => json["metadata_hex"] = const_hex::encode(&manifest.metadata).into(),
    }
    json
}
