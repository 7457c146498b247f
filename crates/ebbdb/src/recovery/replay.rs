//! Replays logs into memtables. A replica goes on later from where it stopped.

use std::path::Path;

use ebbdb_base::{Error, ErrorKind, MemoryAccount, Result, SeqNo, Timestamp};
use ebbdb_directory::log_path;
use ebbdb_manifest::Catalog;
use ebbdb_wal::LogReader;
use ebbdb_wal::batch::{Header, Ops};

use super::Recovery;
use crate::commit::OpenMemtables;

/// A place between two records of a log.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct LogPosition {
    pub(crate) log: u64,
    pub(crate) offset: u64,
}

pub(crate) struct Replay {
    pub(crate) memtables: OpenMemtables,
    /// The last write in the tables or the memtables.
    pub(crate) seq: SeqNo,
    pub(crate) last_logged: SeqNo,
    /// The latest time of any commit.
    pub(crate) time: Timestamp,
    /// The end of the last commit that was replayed.
    pub(super) position: Option<LogPosition>,
    /// The logs that lie after a gap, which a power cut has left.
    pub(crate) given_up: Vec<u64>,
    pub(crate) report: Recovery,
}

/// What became of one record.
enum Replayed {
    Applied,
    /// It follows a commit that was lost.
    AfterGap,
    /// It is from after the manifest that was read.
    TooNew,
}

impl Replay {
    pub(super) fn new(catalog: &Catalog, memtables: OpenMemtables) -> Self {
        let Catalog { seq, last_logged, time, .. } = *catalog;
        Self { memtables, seq, last_logged, time, position: None, given_up: Vec::new(), report: Recovery::default() }
    }

    /// Replays what `logs` hold after its position. `next_family` is the lowest id that the manifest has not given.
    ///
    /// A live writer may create a family after the manifest was read, so `current_next_family` reads that id again.
    pub(super) fn run(
        &mut self,
        dir: &Path,
        logs: Vec<LogReader>,
        next_family: u32,
        current_next_family: &dyn Fn() -> Option<u32>,
        memory: &MemoryAccount,
    ) -> Result<()> {
        let mut previous_log = self.position;
        for mut log in logs {
            let number = log.identity().number;
            match self.position {
                Some(position) if position.log > number => continue,
                Some(position) if position.log == number => log.resume_at(position.offset),
                _ => {}
            }
            let mut outcome = Replayed::Applied;
            while let Replayed::Applied = outcome
                && let Some(bytes) = log.next_record()?
            {
                let is_first = self.position.is_none_or(|position| position.log != number);
                let replayed = Header::decode(bytes).and_then(|(header, ops)| {
                    if header.follows > self.seq && is_first {
                        return Ok(Replayed::AfterGap);
                    }
                    let knows = |next_family| knows_families(next_family, ops.clone());
                    match knows(next_family) {
                        true => self.apply(&header, ops, memory).map(|()| Replayed::Applied),
                        false if current_next_family().is_some_and(knows) => Ok(Replayed::TooNew),
                        false => Err(Error::corruption("a record names a family that the manifest never had")),
                    }
                });
                outcome = replayed.map_err(|error| log.locate(error))?;
                if let Replayed::Applied = outcome {
                    self.position = Some(LogPosition { log: number, offset: log.offset() });
                }
            }
            match outcome {
                Replayed::TooNew => break,
                Replayed::Applied => {
                    self.report.torn_tails.extend(log.finish(0)?);
                    previous_log = Some(LogPosition { log: number, offset: log.offset() });
                }
                Replayed::AfterGap => {
                    let earlier = previous_log.unwrap_or(LogPosition { log: number, offset: 0 });
                    self.report
                        .torn_tails
                        .extend(log.finish_before_last().map_err(|error| blame_gap(error, dir, earlier))?);
                    self.given_up.push(number);
                }
            }
        }
        Ok(())
    }

    fn apply(&mut self, header: &Header, ops: Ops<'_>, memory: &MemoryAccount) -> Result<()> {
        if header.seq <= self.seq || header.follows > self.seq {
            return Err(Error::corruption("a record's sequence number does not follow the one before"));
        }
        self.memtables.apply(header, ops, true, memory);
        (self.seq, self.last_logged, self.time) = (header.last_seq(), header.last_seq(), self.time.max(header.time));
        self.report.replayed_commits += 1;
        Ok(())
    }
}

fn knows_families(next_family: u32, ops: Ops<'_>) -> bool {
    ops.filter_map(|op| op.family()).all(|family| family.0 < next_family)
}

/// A log is synced only after those before it, so a gap under synced commits is damage to the earlier log.
fn blame_gap(error: Error, dir: &Path, earlier: LogPosition) -> Error {
    if error.kind() != ErrorKind::Corruption {
        return error;
    }
    Error::corruption("the file is damaged or cut short, in a part that had been synced")
        .at(&log_path(dir, earlier.log), earlier.offset)
}
