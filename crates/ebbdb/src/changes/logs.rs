//! The logs that a database has, live or kept.

use std::collections::BTreeSet;
use std::io;
use std::path::Path;

use ebbdb_base::{DbId, Result, SeqNo};
use ebbdb_directory::{ArchivedLog, log_path};
use ebbdb_wal::batch::Header;
use ebbdb_wal::{LogIdentity, LogReader, WRITE_AHEAD_LOG};

use crate::context::Context;
use crate::recovery::LogPosition;
use crate::versions::VersionSet;

pub(super) struct AvailableLogs<'a> {
    context: &'a Context,
    db: DbId,
    numbers: BTreeSet<u64>,
    kept: Vec<ArchivedLog>,
    /// The end of the last commit that is in no live log.
    pub(super) last_logged: SeqNo,
}

impl<'a> AvailableLogs<'a> {
    pub(super) fn of(context: &'a Context, versions: &VersionSet) -> Result<Self> {
        context.status.check_open()?;
        // In this order, because a log is archived before it is retired.
        let (live, last_logged) = versions.with_catalog(|catalog| (catalog.logs.clone(), catalog.last_logged));
        let kept = ArchivedLog::all_in(context.env(), &context.dir.path)?;
        let numbers = kept.iter().map(|log| log.number).chain(live).collect();
        Ok(Self { context, db: versions.id, numbers, kept, last_logged })
    }

    /// `None` if it has gone.
    pub(super) fn open(&self, number: u64) -> Result<Option<LogReader>> {
        let (env, dir) = (self.context.env(), &self.context.dir.path);
        let open = |path: &Path| match LogReader::open(&*env.fs, path, WRITE_AHEAD_LOG) {
            Err(error) if error.io_kind() == Some(io::ErrorKind::NotFound) => Ok(None),
            opened => opened.map(|log| Some(log).filter(|log| log.identity() == LogIdentity { db: self.db, number })),
        };
        if let Some(live) = open(&log_path(dir, number))? {
            return Ok(Some(live));
        }
        let find = |kept: &[ArchivedLog]| kept.iter().find(|log| log.number == number).copied();
        let kept = find(&self.kept)
            .map_or_else(|| ArchivedLog::all_in(env, dir).map(|now| find(&now)), |log| Ok(Some(log)))?;
        kept.map_or(Ok(None), |kept| open(&kept.path_in(dir)))
    }

    fn first_in(&self, number: u64) -> Result<Option<(LogPosition, Header)>> {
        let Some(mut log) = self.open(number)? else { return Ok(None) };
        let place = LogPosition { log: number, offset: log.offset() };
        let header = log.next_record()?.map(|record| Header::decode(record).map(|(header, _)| header));
        Ok(header.transpose().map_err(|error| log.locate(error))?.map(|header| (place, header)))
    }

    /// The first commit of the logs after that of `number`.
    pub(super) fn first_after(&self, number: u64) -> Result<Option<(LogPosition, Header)>> {
        self.numbers.range(number + 1..).find_map(|&later| self.first_in(later).transpose()).transpose()
    }

    /// Goes back through the logs to the commit after `wanted`, or as far as it can. Gives the place to start from, and
    /// the end of the commit before that.
    pub(super) fn rewind(&self, wanted: SeqNo) -> Result<(Option<LogPosition>, SeqNo)> {
        let mut reached = (None, self.last_logged);
        for &number in self.numbers.iter().rev() {
            if let Some((place, first)) = self.first_in(number)? {
                reached = (Some(place), first.follows);
                if first.follows <= wanted {
                    break;
                }
            }
        }
        Ok(reached)
    }
}
