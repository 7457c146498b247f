use std::collections::BTreeMap;
use std::fmt;

use ebbdb_bench::table::{Table, figure};
use ebbdb_bench::{flag_name, median};

use crate::contender::Contender;
use crate::row::Row;
use crate::task::Sample;

/// The samples of one dataset. It prints their medians.
pub struct Report {
    contenders: Vec<Contender>,
    samples: BTreeMap<Row, Vec<(Contender, Sample)>>,
}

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

    fn push_line(&self, table: &mut Table, title: &str, row: Row, cost: impl Fn(&Sample) -> Option<f64>) {
        let cost_of = |contender: Contender| {
            median(self.samples[&row].iter().filter(|(by, _)| *by == contender).filter_map(|(_, sample)| cost(sample)))
        };
        let costs: Vec<_> = self.contenders.iter().copied().map(cost_of).collect();
        if costs.iter().all(Option::is_none) {
            return;
        }
        let peers = self.contenders.iter().copied().filter(|&contender| contender != Contender::Ebbdb);
        let best_peer = peers.filter_map(cost_of).reduce(f64::min);
        let ratio = best_peer.zip(cost_of(Contender::Ebbdb)).map(|(peer, ebbdb)| peer / ebbdb);
        table.push(title, costs.into_iter().chain([ratio]).map(figure));
    }

    fn table(&self, heading: &str) -> Table {
        let names = self.contenders.iter().map(flag_name);
        Table::new([heading.to_owned()].into_iter().chain(names).chain(["best peer / ebbdb".to_owned()]))
    }
}

impl fmt::Display for Report {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut times = self.table("ns an operation");
        let mut writes = self.table("Cost of writing");
        for &row in self.samples.keys() {
            let title = row.title();
            self.push_line(&mut times, title, row, |sample| Some(sample.cost()));
            self.push_line(&mut writes, &format!("{title}: CPU ns"), row, |sample| Some(sample.write_costs()?.0));
            self.push_line(&mut writes, &format!("{title}: MiB written"), row, |sample| Some(sample.write_costs()?.1));
        }
        [times, writes].iter().filter(|table| !table.is_empty()).try_for_each(|table| writeln!(out, "{table}"))
    }
}
