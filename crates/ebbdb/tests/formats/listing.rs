//! What a database holds, as text. Nothing here uses `Debug`, whose output may change.

use std::ops::Bound;
use std::time::Duration;

use ebbdb::{Db, DbBuilder, Family, Result, Stamp, Style, Write};

/// Longer keys and values are listed by their length and hash.
const SHOWN_BYTES_MAX: usize = 40;

fn shown(bytes: &[u8]) -> String {
    if bytes.len() <= SHOWN_BYTES_MAX {
        return format!("\"{}\"", bytes.escape_ascii());
    }
    let fnv1a = |hash: u64, &byte: &u8| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3);
    format!("({} bytes, {:016x})", bytes.len(), bytes.iter().fold(0xcbf2_9ce4_8422_2325, fnv1a))
}

fn entry(key: &[u8], value: &[u8], stamp: Stamp) -> String {
    let time = match stamp {
        Stamp::Timeless => String::new(),
        Stamp::Written(time) => format!(" written {}", time.as_millis()),
        Stamp::Deadline(time) => format!(" until {}", time.as_millis()),
    };
    format!("{} = {}{time}", shown(key), shown(value))
}

fn or_none(shown: Option<impl ToString>) -> String {
    shown.map_or("none".to_owned(), |shown| shown.to_string())
}

fn millis(duration: Option<Duration>) -> String {
    or_none(duration.map(|duration| duration.as_millis()))
}

fn write(write: Write<'_>) -> String {
    let bound = |bound| match bound {
        Bound::Included(key) => format!("including {}", shown(key)),
        Bound::Excluded(key) => format!("excluding {}", shown(key)),
        Bound::Unbounded => "the end".to_owned(),
    };
    match write {
        Write::Put { family, key, value, stamp } => format!("  put in {}: {}", family.0, entry(key, value, stamp)),
        Write::Delete { family, key } => format!("  delete in {}: {}", family.0, shown(key)),
        Write::Merge { family, key, operand } => {
            format!("  merge in {}: {} + {}", family.0, shown(key), shown(operand))
        }
        Write::DeleteRange { family, start, end } => {
            format!("  delete in {}: from {} to {}", family.0, bound(start), bound(end))
        }
        Write::LogData(data) => format!("  data: {}", shown(data)),
        _ => panic!("format 1 has no {write:?}"),
    }
}

/// The entries of a family. It checks that gets, which go through the filters, and a backward scan agree.
pub fn entries(family: &Family) -> Result<Vec<String>> {
    let (mut lines, mut cursor, mut backwards) = (Vec::new(), family.cursor(..), Vec::from_iter(family.iter().rev()));
    while cursor.next()?.is_some() {
        let ((key, value), stamp) = cursor.entry().zip(cursor.stamp()).unwrap();
        assert_eq!(family.get(key)?.as_deref(), Some(value));
        assert_eq!(backwards.pop().unwrap()?.1, value);
        lines.push(format!("  {}", entry(key, value, stamp)));
    }
    assert!(backwards.is_empty());
    Ok(lines)
}

/// Each family, with its options and its entries.
pub fn families(builder: &DbBuilder, db: &Db) -> Result<Vec<String>> {
    let mut lines = Vec::new();
    for stored in ebbdb::compat::stored_families(builder, db.path())? {
        let family = db.existing_family(&stored.name)?;
        let style = stored.style.map(|style| match style {
            Style::Fifo { max_bytes, max_age } => format!("fifo {} {}", or_none(max_bytes), millis(max_age)),
            style => style.name().to_owned(),
        });
        lines.push(format!(
            "family {} {}: order {}, operator {}, ttl {}, style {}",
            family.id().0,
            stored.name,
            or_none(stored.comparator),
            or_none(stored.merge_operator),
            millis(stored.ttl),
            or_none(style)
        ));
        lines.extend(entries(&family)?);
    }
    Ok(lines)
}

/// The time, the prepared transactions and the logged commits, of a database that is open for writing.
pub fn history(db: &Db) -> Result<Vec<String>> {
    let source = if db.has_event_time() { "event" } else { "system" };
    let mut lines = vec![format!("{source} time {}", db.now().as_millis())];
    for prepared in db.prepared_transactions() {
        lines.push(format!("prepared {}", shown(prepared.name().unwrap())));
        lines.extend(prepared.writes().map(write));
    }
    let mut changes = db.changes_since(db.changes_kept_since()?)?;
    while let Some(commit) = changes.next()? {
        lines.push(format!("commit {} to {}", commit.first_sequence(), commit.last_sequence()));
        lines.extend(commit.writes().map(write));
    }
    Ok(lines)
}
