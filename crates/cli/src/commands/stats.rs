//! `ebb stats`

use std::time::Duration;

use anyhow::Result;
use clap::Args;
use ebbdb::{Family, FamilyStats, Style};
use indicatif::{HumanBytes, HumanCount};

use crate::arguments::Families;
use crate::database;
use crate::output::Output;
use crate::units::{count, duration};

/// How far ahead the forecast looks, besides the quarters of the TTL.
const FORECAST_MINUTES: [u64; 6] = [1, 60, 24 * 60, 7 * 24 * 60, 30 * 24 * 60, 365 * 24 * 60];

/// Show what each family holds, what has expired and what expires when, without reading its data
#[derive(Args)]
pub struct Stats {
    #[command(flatten)]
    source: Families,
    /// Print every figure as one line of JSON
    #[arg(long)]
    json: bool,
    /// Print every figure in Prometheus's text format
    #[arg(long, conflicts_with = "json")]
    prometheus: bool,
}

impl Stats {
    pub fn run(self, out: &mut Output) -> Result<()> {
        let db = database::builder().open_read_only(&self.source.db)?;
        let families = self.source.chosen(&db)?;
        if self.json || self.prometheus {
            let mut stats = db.stats()?;
            stats.families.retain(|family| self.source.family.as_ref().is_none_or(|name| *name == family.name));
            let text = if self.json { stats.to_json() + "\n" } else { stats.to_prometheus() };
            out.bytes(text.as_bytes());
            return Ok(());
        }
        let time = if db.has_event_time() {
            format!("event time, now {} ms", db.now().as_millis())
        } else {
            "the system's time".to_owned()
        };
        out.report(format_args!("{}, on {time}", count(db.families().len() as u64, "family", "families")));
        for family in families {
            out.report(format_args!("\nfamily {:?}", family.name()));
            for (label, value) in rows(&family)? {
                out.report(format_args!("  {label:<20} {value}"));
            }
        }
        Ok(())
    }
}

fn rows(family: &Family) -> Result<Vec<(String, String)>> {
    let stats = family.stats()?;
    let share =
        |bytes| format!("{} ({:.0}%)", HumanBytes(bytes), 100.0 * bytes as f64 / stats.disk_bytes.max(1) as f64);
    let tables = count(stats.tables, "table", "tables");
    let runs = count(stats.sorted_runs, "run", "runs");
    let mut rows = Vec::new();
    let mut row = |label: &str, value: String| rows.push((label.to_owned(), value));
    row("style", style(stats.style));
    row("ttl", stats.ttl.map_or("none".to_owned(), duration));
    if let Some(operator) = &stats.merge_operator {
        row("merge operator", format!("{operator:?}"));
    }
    row("disk", format!("{} in {tables}, {runs}", HumanBytes(stats.disk_bytes)));
    if stats.memtable_bytes > 0 {
        row("unflushed", format!("{} in memory, not counted below", HumanBytes(stats.memtable_bytes)));
    }
    row("keys", format!("about {}", HumanCount(stats.keys)));
    row("live", share(stats.live_bytes));
    row("expired", share(stats.expired_bytes));
    for (ahead, bytes) in forecast(family, &stats)? {
        row(&format!("expired in {}", duration(ahead)), share(bytes));
    }
    Ok(rows)
}

/// How many bytes will have expired at each time ahead, leaving out the times that add nothing.
fn forecast(family: &Family, stats: &FamilyStats) -> Result<Vec<(Duration, u64)>> {
    let quarters = stats.ttl.into_iter().flat_map(|ttl| (1..=4).map(move |quarters| ttl * quarters / 4));
    let mut times: Vec<_> = quarters.chain(FORECAST_MINUTES.map(Duration::from_mins)).collect();
    times.sort_unstable();
    let mut forecast: Vec<(Duration, u64)> = Vec::new();
    for ahead in times {
        let bytes = family.expired_bytes_in(ahead)?;
        if bytes > forecast.last().map_or(stats.expired_bytes, |&(_, earlier)| earlier) {
            forecast.push((ahead, bytes));
        }
    }
    Ok(forecast)
}

fn style(style: Style) -> String {
    match style {
        Style::Fifo { max_bytes, max_age } => {
            let size = max_bytes.map(|bytes| format!(", up to {}", HumanBytes(bytes))).unwrap_or_default();
            let age = max_age.map(|age| format!(", for {}", duration(age))).unwrap_or_default();
            format!("FIFO{size}{age}")
        }
        _ => style.name().to_owned(),
    }
}
