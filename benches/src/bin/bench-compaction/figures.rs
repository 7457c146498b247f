//! Turns outcomes into the table of a workload.

use ebbdb_bench::table::{Table, figure};
use ebbdb_bench::usage::nanos_each;
use ebbdb_bench::{MIB, flag_name, median};

use crate::contender::Contender;
use crate::replay::{Checkpoint, Outcome};
use crate::script::Script;

const MISSING_GET: &str = "Missing get, ns";

type Column = (&'static str, fn(&Figures<'_>) -> Option<f64>);

const COLUMNS: [Column; 11] = [
    ("Thousand ops/s", |run| Some(run.outcome.steady.latency_nanos.len() as f64 / run.busy_millis())),
    ("p99, ns", |run| Some(run.outcome.steady.latency_nanos.value_at_quantile(0.99) as f64)),
    ("Written, MiB", |run| Some(run.written_bytes() / MIB as f64)),
    ("Written / flushed", |run| Some(run.written_bytes() / run.flushed_bytes()?)),
    ("Runs", |run| run.steady_mean(|checkpoint| Some(checkpoint.tree.runs? as f64))),
    (MISSING_GET, |run| Some(run.missing_get_nanos())),
    ("Disk / live, mean", |run| Some(run.mean_disk_bytes()? / run.mean_live_bytes())),
    ("Disk / live, peak", |run| Some(run.peak_disk_bytes() / run.mean_live_bytes())),
    ("Expired, peak %", |run| run.peak_expired_percent()),
    ("Idle disk, %", |run| Some(100.0 * run.outcome.idle_bytes? as f64 / run.mean_disk_bytes()?)),
    ("Accounted / scanned live", |run| run.accounted_to_scanned()),
];

/// A row for each contender, with the median of its outcomes. Columns that apply to nobody are left out.
pub fn table(script: &Script, entry_bytes: f64, results: &[(Contender, Vec<Outcome>)]) -> Table {
    let cell = |&(heading, measure): &Column, (contender, outcomes): &(Contender, Vec<Outcome>)| {
        if contender.is_only_for_missing_gets() && heading != MISSING_GET {
            return None;
        }
        median(outcomes.iter().filter_map(|outcome| measure(&Figures { script, entry_bytes, outcome })))
    };
    let applies = |column: &Column| results.iter().any(|result| cell(column, result).is_some());
    let columns: Vec<Column> = COLUMNS.into_iter().filter(applies).collect();
    let mut table = Table::new(["Contender"].into_iter().chain(columns.iter().map(|&(heading, _)| heading)));
    for result in results {
        table.push(flag_name(&result.0), columns.iter().map(|column| figure(cell(column, result))));
    }
    table
}

struct Figures<'a> {
    script: &'a Script,
    entry_bytes: f64,
    outcome: &'a Outcome,
}

impl Figures<'_> {
    fn steady_checkpoints(&self) -> &[Checkpoint] {
        &self.outcome.checkpoints[self.script.warm_up_steps..]
    }

    fn steady_mean(&self, measure: impl Fn(&Checkpoint) -> Option<f64>) -> Option<f64> {
        let checkpoints = self.steady_checkpoints();
        Some(checkpoints.iter().map(measure).sum::<Option<f64>>()? / checkpoints.len() as f64)
    }

    fn busy_millis(&self) -> f64 {
        self.outcome.steady.busy.as_secs_f64() * 1e3
    }

    fn written_bytes(&self) -> f64 {
        self.outcome.steady.written_bytes as f64
    }

    fn flushed_bytes(&self) -> Option<f64> {
        let in_warm_up = self.outcome.checkpoints[self.script.warm_up_steps - 1].tree.flushed_bytes?;
        Some((self.outcome.checkpoints.last()?.tree.flushed_bytes? - in_warm_up) as f64)
    }

    fn missing_get_nanos(&self) -> f64 {
        let gets = self.script.steady_steps().iter().map(|step| step.missing_gets.len()).sum();
        nanos_each(self.outcome.steady.missing_gets, gets)
    }

    fn mean_live_bytes(&self) -> f64 {
        let steps = self.script.steady_steps();
        self.entry_bytes * steps.iter().map(|step| step.live_entries_after as f64).sum::<f64>() / steps.len() as f64
    }

    fn mean_disk_bytes(&self) -> Option<f64> {
        self.steady_mean(|checkpoint| Some(checkpoint.disk_bytes as f64))
    }

    fn peak_disk_bytes(&self) -> f64 {
        let at_checkpoints = self.steady_checkpoints().iter().map(|checkpoint| checkpoint.disk_bytes);
        at_checkpoints.fold(self.outcome.steady_peak_bytes, u64::max) as f64
    }

    fn peak_expired_percent(&self) -> Option<f64> {
        self.script.ttl?;
        let shares = self.steady_checkpoints().iter().filter_map(|checkpoint| checkpoint.tree.expired_share);
        Some(100.0 * shares.reduce(f64::max)?)
    }

    fn accounted_to_scanned(&self) -> Option<f64> {
        let (accounted_bytes, scanned_entries) = self.outcome.accounting?;
        Some(accounted_bytes as f64 / (scanned_entries as f64 * self.entry_bytes))
    }
}
