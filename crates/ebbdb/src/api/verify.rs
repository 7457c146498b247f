//! Checks a whole database.

use ebbdb_base::{Error, Progress, Result, in_parallel};
use ebbdb_compaction::Width;
use ebbdb_tree::{Slice, Tree};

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
        let Width { pieces, threads } = self.engine().context.full_width();
        let mut verified = Verified::default();
        for tree in &trees {
            tree.slices().try_for_each(|slice| check_entry(tree, slice, last_seq))?;
            for slices in tree.distinct_tables().collect::<Vec<_>>().chunks(pieces) {
                // Each has its own outcome, so that the same damage is named every time.
                let check = |slice: &&Slice| Ok(slice.table().verify(slice.entry().file.checksum));
                for (slice, outcome) in slices.iter().zip(in_parallel(threads, slices, check)?) {
                    outcome?;
                    verified.tables += 1;
                    verified.bytes += slice.entry().file.size;
                    verified.entries += slice.summary().entries;
                    report(Progress { done_bytes: verified.bytes, total_bytes });
                }
            }
        }
        Ok(verified)
    }
}

/// That a run's tables are in order and disjoint is checked whenever a tree is built.
fn check_entry(tree: &Tree, slice: &Slice, last_seq: ebbdb_base::SeqNo) -> Result<()> {
    let (entry, summary) = (slice.entry(), slice.summary());
    let fault = if !summary.span.covers(&entry.span, &tree.order) {
        "the manifest gives the table keys that it does not have"
    } else if entry.seqs != entry.seq_override.map_or(summary.seqs, |seq| (seq, seq)) {
        "the manifest and the table disagree on its sequence numbers"
    } else if entry.seqs.1 > last_seq {
        "the table holds writes from after the manifest's last"
    } else {
        return Ok(());
    };
    Err(Error::corruption(fault).in_file(slice.table().path()))
}
