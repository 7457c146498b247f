//! The figures by name, and as Prometheus text.

use std::fmt::Write;

use ebbdb_base::Stall;

use super::Stats;
use crate::events::MetricKind::{self, Counter, Gauge};
use crate::events::{AMOUNTS, Field, RATIOS};

type Reading = fn(&Stats) -> Option<f64>;

const fn field(name: &'static str, kind: MetricKind, help: &'static str, read: Reading) -> Field<Stats, Option<f64>> {
    Field { name, kind, help, read }
}

/// The figures that only a whole database has.
#[rustfmt::skip]
pub(super) const WHOLE: &[Field<Stats, Option<f64>>] = &[
    field("time_seconds", Gauge, "The time by which entries expire.",
        |stats| Some(stats.time.as_millis() as f64 / 1000.0)),
    field("stopped", Gauge, "1 if a failure has stopped writes.",
        |stats| Some(stats.is_stopped.into())),
    field("memory_budget_bytes", Gauge, "The memory budget.",
        |stats| Some(stats.memory.budget_bytes as f64)),
    field("write_buffer_budget_bytes", Gauge, "The write buffers' share of the memory budget.",
        |stats| Some(stats.memory.write_buffer_budget_bytes as f64)),
    field("mapped_bytes", Gauge, "Mapped tables, which are outside the memory budget.",
        |stats| Some(stats.memory.mapped_bytes as f64)),
    field("io_bytes", Counter, "What flushes, compactions, uploads and restores have written.",
        |stats| Some(stats.io_bytes as f64)),
    field("io_limit_bytes_per_second", Gauge, "The I/O limit.",
        |stats| Some(stats.io_limit_bytes_per_second? as f64)),
    field("disk_available_bytes", Gauge, "The room left on the file system.",
        |stats| Some(stats.disk?.available_bytes as f64)),
    field("disk_capacity_bytes", Gauge, "The size of the file system.",
        |stats| Some(stats.disk?.capacity_bytes as f64)),
    field("held_bytes", Gauge, "Replaced tables that a cursor or a checkpoint keeps on the disk.",
        |stats| Some(stats.held_bytes as f64)),
    field("snapshots", Gauge, "Open snapshots.",
        |stats| Some(stats.snapshots as f64)),
    field("oldest_snapshot_age_seconds", Gauge, "How long the oldest snapshot has been open.",
        |stats| Some(stats.oldest_snapshot_age.unwrap_or_default().as_secs_f64())),
    field("checkpoints", Counter, "Checkpoints stored.",
        |stats| Some(stats.checkpoints.stored as f64)),
    field("checkpoint_failures", Counter, "Checkpoints that failed.",
        |stats| Some(stats.checkpoints.failed as f64)),
    field("checkpoint_uploaded_bytes", Counter, "The files that checkpoints brought to the store.",
        |stats| Some(stats.checkpoints.uploaded_bytes as f64)),
    field("checkpoint_reused_bytes", Counter, "The files that checkpoints found in the store.",
        |stats| Some(stats.checkpoints.reused_bytes as f64)),
    field("checkpoint_upload_seconds", Counter, "The times of checkpoints from the barrier to the store.",
        |stats| Some(stats.checkpoints.upload_time.as_secs_f64())),
    field("last_checkpoint_pause_seconds", Gauge, "How long the last checkpoint's barrier held the job.",
        |stats| Some(stats.checkpoints.last?.pause.as_secs_f64())),
    field("last_checkpoint_upload_seconds", Gauge, "The last checkpoint's time from the barrier to the store.",
        |stats| Some(stats.checkpoints.last?.upload_time.as_secs_f64())),
    field("last_checkpoint_bytes", Gauge, "What a restore of the last checkpoint fetches.",
        |stats| Some(stats.checkpoints.last?.full_bytes as f64)),
    field("last_checkpoint_reuse_ratio", Gauge, "The share of the last checkpoint that was in the store already.",
        |stats| stats.checkpoints.reuse_ratio()),
];

/// A figure that comes in parts, which `label` tells apart.
pub(super) struct Split {
    label: &'static str,
    pub(super) field: Field<Stats, Vec<(&'static str, f64)>>,
}

pub(super) const SPLITS: &[Split] = &[
    Split {
        label: "owner",
        field: Field {
            name: "memory_bytes",
            kind: Gauge,
            help: "The memory that counts against the budget.",
            read: |Stats { memory, .. }| {
                let owners = [
                    ("write_buffers", memory.write_buffer_bytes),
                    ("tables", memory.table_bytes),
                    ("working", memory.working_bytes),
                    ("cache", memory.cache_bytes),
                ];
                owners.map(|(owner, bytes)| (owner, bytes as f64)).into()
            },
        },
    },
    Split {
        label: "cause",
        field: Field {
            name: "stalls",
            kind: Counter,
            help: "How often a writer was slowed, stopped or refused.",
            read: |stats| stats.stalls.iter().map(|stall| (cause(stall.cause), stall.count as f64)).collect(),
        },
    },
    Split {
        label: "cause",
        field: Field {
            name: "stall_seconds",
            kind: Counter,
            help: "How long writers were held.",
            read: |stats| stats.stalls.iter().map(|stall| (cause(stall.cause), stall.duration.as_secs_f64())).collect(),
        },
    },
];

fn cause(stall: Stall) -> &'static str {
    const NAMES: [&str; Stall::ALL.len()] = ["write_buffers", "compaction", "recovery", "maintenance"];
    NAMES[stall as usize]
}

/// The figures of several databases in Prometheus's text format, version 0.0.4, each with its path in the label `db`.
///
/// The format wants all the samples of a metric together, so the texts of single databases cannot be joined.
pub fn prometheus_text(databases: &[Stats]) -> String {
    let mut text = Exposition::default();
    let databases: Vec<_> = databases.iter().map(|stats| (label("db", &stats.path.to_string_lossy()), stats)).collect();
    let families: Vec<_> = (databases.iter())
        .flat_map(|(db, stats)| stats.families.iter().map(move |family| (db, family)))
        .map(|(db, family)| (format!("{db},{}", label("family", &family.name)), family))
        .collect();

    WHOLE.iter().for_each(|field| text.field("", field, &databases, |stats| (field.read)(stats)));
    for Split { label: name, field } in SPLITS {
        let parts = databases.iter().flat_map(|(db, stats)| {
            (field.read)(stats).into_iter().map(move |(part, value)| (format!("{db},{}", label(name, part)), value))
        });
        text.metric(field.name, field.kind, field.help, parts);
    }
    for field in AMOUNTS {
        text.field("", field, &databases, |stats| Some((field.read)(&stats.total) as f64));
        text.field("family_", field, &families, |family| Some((field.read)(family) as f64));
    }
    for field in RATIOS {
        text.field("", field, &databases, |stats| (field.read)(&stats.total));
        text.field("family_", field, &families, |family| (field.read)(family));
    }
    let backlogs = families.iter().map(|(labels, family)| (labels, family.backlog));
    text.metric(
        "family_backlog",
        Gauge,
        "How far compaction is behind: writers slow above 0, and wait at 1.",
        backlogs,
    );
    let levels = || {
        families.iter().flat_map(|(labels, family)| {
            (0..).zip(family.levels()).map(move |(number, level)| (format!("{labels},level=\"{number}\""), level))
        })
    };
    let tables = levels().map(|(labels, (tables, _))| (labels, tables as f64));
    text.metric("family_level_tables", Gauge, "The tables in a level.", tables);
    let bytes = levels().map(|(labels, (_, bytes))| (labels, bytes as f64));
    text.metric("family_level_bytes", Gauge, "The size of a level.", bytes);
    text.0
}

#[derive(Default)]
struct Exposition(String);

impl Exposition {
    fn field<T, F, V>(
        &mut self,
        scope: &str,
        field: &Field<F, V>,
        subjects: &[(String, &T)],
        read: impl Fn(&T) -> Option<f64>,
    ) {
        let samples = subjects.iter().filter_map(|(labels, subject)| Some((labels, read(subject)?)));
        self.metric(&format!("{scope}{}", field.name), field.kind, field.help.trim(), samples);
    }

    fn metric(
        &mut self,
        name: &str,
        kind: MetricKind,
        help: &str,
        samples: impl Iterator<Item = (impl AsRef<str>, f64)>,
    ) {
        let (suffix, kind) = if kind == Counter { ("_total", "counter") } else { ("", "gauge") };
        let name = format!("ebbdb_{name}{suffix}");
        _ = write!(self.0, "# HELP {name} {help}\n# TYPE {name} {kind}\n");
        samples.for_each(|(labels, value)| _ = writeln!(self.0, "{name}{{{}}} {value}", labels.as_ref()));
    }
}

/// These three are the only escapes that the format has.
fn label(name: &str, value: &str) -> String {
    format!("{name}=\"{}\"", value.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n"))
}

impl Stats {
    /// The figures in Prometheus's text format. For several databases, use [`prometheus_text`].
    pub fn to_prometheus(&self) -> String {
        prometheus_text(std::slice::from_ref(self))
    }
}
