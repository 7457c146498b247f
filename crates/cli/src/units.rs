//! Durations and counts, as people write them.

use std::time::Duration;

use anyhow::{Result, ensure};
use indicatif::HumanCount;

/// Reads a duration such as `90s` or `1d 12h`, in the whole milliseconds that the engine keeps.
pub fn parse_duration(text: &str) -> Result<Duration> {
    let duration = ebbdb::units::parse_duration(text)?;
    ensure!(!duration.is_zero(), "it must be at least 1ms");
    Ok(duration)
}

/// Writes a duration in the largest unit that keeps it exact.
pub fn duration(duration: Duration) -> String {
    const UNITS: [(u128, &str); 4] = [(86_400_000, "d"), (3_600_000, "h"), (60_000, "m"), (1000, "s")];
    let millis = duration.as_millis();
    let (size, unit) = UNITS.into_iter().find(|&(size, _)| millis.is_multiple_of(size)).unwrap_or((1, "ms"));
    format!("{}{unit}", millis / size)
}

/// Writes a measured time, rounded for reading.
pub fn elapsed(time: Duration) -> String {
    if time < Duration::from_millis(1) { format!("{time:.0?}") } else { format!("{time:.1?}") }
}

/// "a TTL of 1h", or "no TTL".
pub fn ttl(ttl: Option<Duration>) -> String {
    ttl.map_or("no TTL".to_owned(), |ttl| format!("a TTL of {}", duration(ttl)))
}

/// "1 table", or "1,200 tables".
pub fn count(count: u64, one: &str, many: &str) -> String {
    format!("{} {}", HumanCount(count), if count == 1 { one } else { many })
}

pub fn entries(entries: u64) -> String {
    count(entries, "entry", "entries")
}
