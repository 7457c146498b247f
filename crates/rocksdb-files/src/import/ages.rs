//! Keeps a FIFO family's entries in the order of their age.
//!
//! FIFO drops whole runs, the oldest first. If the import made one run, the first write beyond the limit would drop it
//! all. So each entry goes to a run by the sequence number of its last write.

use crate::edit::TableRecord;

/// Well under the number at which the engine starts to merge a FIFO family's runs.
const RUNS_MAX: u64 = 32;

/// The highest sequence number of each run but the newest, which takes what was only in the logs. Oldest first.
#[derive(Clone, Default)]
pub(super) struct Ages(Vec<u64>);

impl Ages {
    /// Gives each table a run, unless there are so many that neighbours must share one.
    pub(super) fn of<'a>(tables: impl Iterator<Item = &'a TableRecord>) -> Self {
        let mut tables: Vec<_> = tables.map(|table| (table.largest_seq.unwrap_or(0), table.bytes)).collect();
        tables.sort_unstable();
        let share = tables.iter().map(|(_, bytes)| bytes).sum::<u64>().div_ceil(RUNS_MAX);
        let (mut ends, mut gathered) = (Vec::new(), 0);
        for (at, &(seq, bytes)) in tables.iter().enumerate() {
            gathered += bytes;
            if gathered >= share || at + 1 == tables.len() {
                ends.push(seq);
                gathered = 0;
            }
        }
        Self(ends)
    }

    pub(super) fn runs(&self) -> usize {
        self.0.len() + 1
    }

    #[inline]
    pub(super) fn run_of(&self, seq: u64) -> usize {
        self.0.partition_point(|&end| end < seq)
    }
}
