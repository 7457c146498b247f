use std::collections::BTreeMap;
use std::fmt;

use ebbdb_bench::table::{Table, figure};
use ebbdb_bench::{flag_name, median};

use crate::contender::Contender;
use crate::row::Row;
use crate::sample::Sample;

/// The samples of one dataset. It prints their medians.
pub struct Report {
    contenders: Vec<Contender>,
    samples: BTreeMap<Row, Vec<(Contender, Sample)>>,
}

/// Picks one figure of a sample, if it has that.
trait Cost: Fn(&Sample) -> Option<f64> + Copy {}
impl<F: Fn(&Sample) -> Option<f64> + Copy> Cost for F {}

impl Report {
    pub fn new(contenders: Vec<Contender>) -> Self {
        Self { contenders, samples: BTreeMap::new() }
    }

    pub fn contenders(&self) -> &[Contender] {
        &self.contenders
    }

    pub fn add(&mut self, contender: Contender, samples: Vec<(Row, Sample)>) {
        for (row, sample) in samples {
            self.samples.entry(row).or_default().push((contender, sample));
        }
    }

    /// For each row that is timed, the best peer's time over ebbdb's.
    pub fn ratios(&self) -> Vec<(&'static str, f64)> {
        let ratio =
            |row: Row| Some((row.title(), self.ratio(row, Contender::Ebbdb, |sample: &Sample| Some(sample.cost()))?));
        self.samples.keys().copied().filter(|&row| row != Row::Disk).filter_map(ratio).collect()
    }

    fn median(&self, row: Row, contender: Contender, cost: impl Cost) -> Option<f64> {
        median(self.samples[&row].iter().filter(|(by, _)| *by == contender).filter_map(|(_, sample)| cost(sample)))
    }

    fn ratio(&self, row: Row, ours: Contender, cost: impl Cost) -> Option<f64> {
        let peers = self.contenders.iter().filter(|by| by.is_peer()).filter_map(|&peer| self.median(row, peer, cost));
        Some(peers.reduce(f64::min)? / self.median(row, ours, cost)?)
    }

    fn push_line(&self, table: &mut Table, title: &str, row: Row, cost: impl Cost) {
        let costs: Vec<_> = self.contenders.iter().map(|&contender| self.median(row, contender, cost)).collect();
        if costs.iter().any(Option::is_some) {
            table.push(title, costs.into_iter().chain(self.ours().map(|ours| self.ratio(row, ours, cost))).map(figure));
        }
    }

    fn ours(&self) -> impl Iterator<Item = Contender> {
        self.contenders.iter().copied().filter(|contender| contender.is_ours())
    }

    fn table(&self, heading: &str) -> Table {
        let names = self.contenders.iter().map(flag_name);
        Table::new(
            [heading.to_owned()]
                .into_iter()
                .chain(names)
                .chain(self.ours().map(|ours| format!("best peer / {}", flag_name(&ours)))),
        )
    }
}

impl fmt::Display for Report {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut times = self.table("ns an operation");
        let mut others = self.table("Other costs");
        for (&row, samples) in &self.samples {
            let title = row.title();
            self.push_line(&mut times, title, row, |sample: &Sample| Some(sample.cost()));
            for (at, (unit, _)) in samples[0].1.other_costs().into_iter().enumerate() {
                self.push_line(&mut others, &format!("{title}: {unit}"), row, |sample: &Sample| {
                    Some(sample.other_costs().get(at)?.1)
                });
            }
        }
        [times, others].iter().filter(|table| !table.is_empty()).try_for_each(|table| writeln!(out, "{table}"))
    }
}
