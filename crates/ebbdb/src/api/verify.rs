//! Checks a whole database.

use ebbdb_base::{Error, Progress, Result, in_parallel};
use ebbdb_compaction::Parallelism;
use ebbdb_tree::{Tree, VirtualTable};

use super::Db;

/// What [`Db::verify`] went through.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Verified {
    /// How many tables.
    pub tables: u64,
    /// Their size.
    pub bytes: u64,
    /// The versions in them, live or not.
    pub entries: u64,
}

impl Db {
    /// Reads every table, checking every checksum and the rules that reads depend on, and reports after each.
    ///
    /// It fails at the first damage, naming the file and the offset. The manifest and the logs were checked when the
    /// database was opened.
    pub fn verify(&self, mut report: impl FnMut(Progress)) -> Result<Verified> {
        let families = self.engine().versions.families.all();
        let trees: Vec<_> = families.iter().filter_map(|family| Some(family.view().ok()?.tree.clone())).collect();
        // Only now, or a close meanwhile would pass for a database with nothing to check.
        self.engine().context.status.check_open()?;
        let total_bytes = trees.iter().map(|tree| tree.file_bytes()).sum();
        let last_seq = self.engine().versions.with_catalog(|catalog| catalog.seq);
        let Parallelism { subcompactions, threads } = self.engine().context.full_parallelism();
        let mut verified = Verified::default();
        for tree in &trees {
            tree.virtual_tables().try_for_each(|virtual_table| check_entry(tree, virtual_table, last_seq))?;
            for virtual_tables in tree.distinct_tables().collect::<Vec<_>>().chunks(subcompactions) {
                // Each has its own outcome, so that the same damage is named every time.
                let check = |virtual_table: &&VirtualTable| {
                    Ok(virtual_table.table().verify(virtual_table.entry().file.checksum))
                };
                for (virtual_table, outcome) in virtual_tables.iter().zip(in_parallel(threads, virtual_tables, check)?)
                {
                    outcome?;
                    verified.tables += 1;
                    verified.bytes += virtual_table.entry().file.size;
                    verified.entries += virtual_table.properties().entries;
                    report(Progress { done_bytes: verified.bytes, total_bytes });
                }
            }
        }
        Ok(verified)
    }
}

/// That a run's tables are in order and disjoint is checked whenever a tree is built.
fn check_entry(tree: &Tree, virtual_table: &VirtualTable, last_seq: ebbdb_base::SeqNo) -> Result<()> {
    let (entry, properties) = (virtual_table.entry(), virtual_table.properties());
    let fault = if !properties.span.covers(&entry.span, &tree.order) {
        "the manifest gives the table keys that it does not have"
    } else if entry.seqs != entry.seq_override.map_or(properties.seqs, |seq| (seq, seq)) {
        "the manifest and the table disagree on its sequence numbers"
    } else if entry.seqs.1 > last_seq {
        "the table holds writes from after the manifest's last"
    } else {
        return Ok(());
    };
    Err(Error::corruption(fault).in_file(virtual_table.table().path()))
}
