//! What each key means.

use ebbdb_base::{Error, Result};
use ebbdb_executor::ThreadPriority;
use ebbdb_manifest::Style;
use ebbdb_ratelimit::IoLimit;

use super::table::{Entry, Table};
use super::{Options, nearest};
use crate::api::Resources;
use crate::options::{Durability, FamilyOptions, TableReads};
use crate::units::parse_size;

const DATABASE_KEYS: [&str; 9] = [
    "memory",
    "write_buffer_share",
    "io_limit",
    "threads",
    "thread_priority",
    "durability",
    "table_reads",
    "event_time",
    "families",
];
const FAMILY_KEYS: [&str; 6] = ["ttl", "jitter", "style", "max_size", "max_age", "compaction_period"];

const DURABILITIES: [(&str, Durability); 3] =
    [("synced", Durability::Synced), ("logged", Durability::Logged), ("unlogged", Durability::Unlogged)];
const TABLE_READS: [(&str, TableReads); 2] = [("mapped", TableReads::Mapped), ("pread", TableReads::Pread)];
const PRIORITIES: [(&str, ThreadPriority); 2] = [("normal", ThreadPriority::Normal), ("low", ThreadPriority::Low)];
const STYLES: [(&str, Option<Style>); 4] = [
    ("auto", None),
    ("leveled", Some(Style::Leveled)),
    ("universal", Some(Style::Universal)),
    ("fifo", Some(Style::Fifo { max_bytes: None, max_age: None })),
];

pub(super) fn database(table: Table<'_>) -> Result<Options> {
    let mut options = Options::default();
    // The limits of each budget are those of its setter.
    let trial = Resources::new(1 << 20)?;
    for entry in &table.entries {
        match entry.key.as_str() {
            "memory" => {
                options.memory_bytes = Some(entry.size()?.try_into().map_err(|_| entry.error("this is too large"))?);
            }
            "write_buffer_share" => options.write_buffer_share = Some(share(entry)?),
            "io_limit" => options.io_limit = Some(io_limit(entry)?),
            "threads" => options.threads = Some(threads(entry)?),
            "thread_priority" => options.thread_priority = Some(entry.choice(&PRIORITIES)?),
            "durability" => options.durability = Some(entry.choice(&DURABILITIES)?),
            "table_reads" => options.table_reads = Some(entry.choice(&TABLE_READS)?),
            "event_time" => options.has_event_time = Some(entry.choice(&[("true", true), ("false", false)])?),
            "families" => {
                for named in entry.table("[families.NAME]")?.entries {
                    let family = family(&named.table("[families.NAME]")?)?;
                    options.families.insert(named.key, family);
                }
            }
            _ => return Err(unknown(entry, &DATABASE_KEYS, &FAMILY_KEYS, "under [families.NAME]")),
        }
        entry.checked(options.apply_to(&trial))?;
    }
    Ok(options)
}

fn family(table: &Table<'_>) -> Result<FamilyOptions> {
    let mut options = FamilyOptions::default();
    let (mut style, mut max_bytes, mut max_age, mut fifo_limit) = (None, None, None, None);
    for entry in &table.entries {
        match entry.key.as_str() {
            "ttl" => options = options.ttl(entry.duration_or("none")?),
            "jitter" => options = options.jitter(entry.duration_or("none")?.unwrap_or_default()),
            "style" => style = Some(entry.choice(&STYLES)?),
            "max_size" => {
                max_bytes = (!entry.is("none")).then(|| entry.size()).transpose()?;
                if max_bytes == Some(0) {
                    return Err(entry.error("this cannot be zero: give a size, or \"none\""));
                }
                fifo_limit = Some(entry);
            }
            "max_age" => (max_age, fifo_limit) = (entry.duration_or("none")?, Some(entry)),
            "compaction_period" => options = options.compaction_period(entry.duration_or("auto")?),
            key @ ("comparator" | "merge_operator" | "compaction_filter") => {
                return Err(entry.error(format_args!("this is code: give it with `FamilyOptions::{key}`")));
            }
            _ => return Err(unknown(entry, &FAMILY_KEYS, &DATABASE_KEYS, "above the first table")),
        }
        entry.checked(options.check())?;
    }
    match (style, fifo_limit) {
        (Some(Some(Style::Fifo { .. })), _) => Ok(options.style(Style::Fifo { max_bytes, max_age })),
        (_, Some(limit)) => {
            Err(limit.error("this drops live data, and needs style = \"fifo\"; to expire it, use `ttl`"))
        }
        (Some(style), None) => Ok(options.style(style)),
        (None, None) => Ok(options),
    }
}

fn unknown(entry: &Entry<'_>, here: &[&str], elsewhere: &[&str], other_place: &str) -> Error {
    let key = entry.key.as_str();
    if elsewhere.contains(&key) {
        return entry.error(format_args!("this key belongs {other_place}"));
    }
    let nearest = nearest(key, here.iter().copied()).unwrap_or_default();
    entry.error(format_args!("unknown key; the nearest is `{nearest}`"))
}

fn share(entry: &Entry<'_>) -> Result<f64> {
    let text = entry.text()?.trim();
    let (number, whole) = text.strip_suffix('%').map_or((text, 1.0), |percent| (percent.trim_end(), 100.0));
    match number.parse::<f64>().map(|number| number / whole) {
        Ok(share) if share <= 1.0 => Ok(share),
        _ => Err(entry.error(format_args!("{text:?} is not a share such as 0.5 or \"50%\""))),
    }
}

fn threads(entry: &Entry<'_>) -> Result<Option<usize>> {
    let text = entry.text()?.trim();
    let not_a_count = |_| entry.error(format_args!("{text:?} is not a number of threads, or \"auto\""));
    (!entry.is("auto")).then(|| text.parse().map_err(not_a_count)).transpose()
}

/// `none`, `100MB/s` or `auto 100MB/s`.
fn io_limit(entry: &Entry<'_>) -> Result<IoLimit> {
    if entry.is("none") {
        return Ok(IoLimit::None);
    }
    let text = entry.text()?.trim();
    let tuned = text.get(..4).filter(|word| word.eq_ignore_ascii_case("auto")).map(|word| &text[word.len()..]);
    let rate = tuned.unwrap_or(text).rsplit_once('/');
    let Some((size, _)) = rate.filter(|(_, time)| ["s", "sec", "second"].contains(&&*time.trim().to_lowercase()))
    else {
        return Err(
            entry.error(format_args!("{text:?} is not a rate such as \"100MB/s\", \"auto 100MB/s\" or \"none\""))
        );
    };
    if size.trim_end().ends_with('b') && size.contains(char::is_uppercase) {
        return Err(entry.error(format_args!("{text:?} could be in bits: write bytes, with a capital B")));
    }
    let bytes = entry.checked(parse_size(size))?;
    Ok(if tuned.is_some() { IoLimit::Auto { max_bytes_per_second: bytes } } else { IoLimit::BytesPerSecond(bytes) })
}
