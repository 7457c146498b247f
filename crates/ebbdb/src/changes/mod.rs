//! Reads commits back from the logs.

mod logs;

use std::fmt;

use ebbdb_base::{Error, ErrorKind, FamilyId, Result, SeqNo};
use ebbdb_manifest::PREPARED_FAMILY;
use ebbdb_wal::LogReader;
use ebbdb_wal::batch::{Header, Ops};

use self::logs::AvailableLogs;
use crate::api::{Db, Write};
use crate::recovery::LogPosition;
use crate::time::Timeline;

/// The database remembers where this many followers have been, so that none rereads a log from its start.
const BOOKMARKS_MAX: usize = 64;

/// The logged commits of a database, in order. After the last it gives `None`, until there are more.
///
/// Unlogged commits, bulk loads, restores and changes to families are not among them. A log goes with its flush, unless
/// it is [kept](crate::DbBuilder::keep_logs). If one that is needed has gone, a call fails with
/// [`ErrorKind::NotFound`]: no commit is ever skipped.
///
/// ```
/// use ebbdb::Write;
///
/// # let dir = tempfile::tempdir().unwrap();
/// # let db = ebbdb::Db::builder().open_or_create(dir.path())?;
/// let users = db.family("users", Default::default())?;
/// let mut changes = db.changes_since(db.sequence())?;
/// users.delete("u/17")?;
///
/// let commit = changes.next()?.unwrap();
/// assert!(commit.writes().eq([Write::Delete { family: users.id(), key: b"u/17" }]));
/// assert_eq!(commit.last_sequence(), db.sequence());
/// assert!(changes.next()?.is_none());
/// # Ok::<(), ebbdb::Error>(())
/// ```
pub struct Changes {
    db: Db,
    /// Every commit that ends at or before this has been passed.
    passed: SeqNo,
    place: Option<LogPosition>,
    /// The log of that place, as far as it went when it was opened.
    log: Option<LogReader>,
    record: Vec<u8>,
}

/// One commit, lent by [`Changes`].
#[derive(Clone)]
pub struct Commit<'a> {
    header: Header,
    ops: Ops<'a>,
    prepared_family: Option<FamilyId>,
    timeline: &'a Timeline,
}

impl<'a> Commit<'a> {
    /// The sequence number of its first write.
    pub fn first_sequence(&self) -> u64 {
        self.header.seq.0
    }

    /// The database's [sequence number](Db::sequence) once it was made.
    pub fn last_sequence(&self) -> u64 {
        self.header.last_seq().0
    }

    /// Its writes, in order. There are none in one that only advances time, or prepares a transaction.
    pub fn writes(&self) -> impl Iterator<Item = Write<'a>> + Clone + use<'a> {
        let (hidden, timeline) = (self.prepared_family, self.timeline);
        self.ops
            .clone()
            .filter(move |op| hidden.is_none() || op.family() != hidden)
            .map(move |op| Write::of(op, timeline))
    }
}

impl Db {
    /// The number of the last write that readers see. Each write takes one, and so do some other changes.
    pub fn sequence(&self) -> u64 {
        self.engine().context.timeline.visible().0
    }

    /// The logged commits that have a write after `sequence`.
    pub fn changes_since(&self, sequence: u64) -> Result<Changes> {
        let passed = SeqNo(sequence);
        let (place, floor) = self.logs()?.rewind(passed)?;
        if floor > passed {
            return Err(not_kept(passed));
        }
        let bookmark = self.engine().bookmarks.lock().range(..=passed).next_back().map(|(_, &position)| position);
        let place = place.map(|start| bookmark.filter(|bookmark| bookmark.log == start.log).unwrap_or(start));
        Ok(Changes { db: self.clone(), passed, place, log: None, record: Vec::new() })
    }

    /// The lowest sequence number that [`changes_since`](Self::changes_since) takes now.
    pub fn changes_kept_since(&self) -> Result<u64> {
        self.logs()?.rewind(SeqNo(0)).map(|(_, floor)| floor.0)
    }

    fn logs(&self) -> Result<AvailableLogs<'_>> {
        AvailableLogs::of(&self.engine().context, &self.engine().versions)
    }
}

impl Changes {
    /// The next commit, if there is one yet.
    #[allow(clippy::should_implement_trait, reason = "`Iterator` cannot lend")]
    pub fn next(&mut self) -> Result<Option<Commit<'_>>> {
        self.db.engine().context.status.check_open()?;
        if !self.advance()? {
            return Ok(None);
        }
        let (header, ops) = Header::decode(&self.record)?;
        let prepared_family = self.db.engine().versions.families.named(PREPARED_FAMILY).map(|family| family.id);
        Ok(Some(Commit { header, ops, prepared_family, timeline: &self.db.engine().context.timeline }))
    }

    fn advance(&mut self) -> Result<bool> {
        let db = self.db.clone();
        let visible = db.engine().context.timeline.visible();
        if self.passed >= visible {
            return Ok(false);
        }
        if let Some(is_visible) = self.read_on(visible)? {
            return Ok(is_visible);
        }
        let logs = db.logs()?;
        loop {
            // Asked first: a log whose successor has begun is whole when it is opened.
            let next = logs.first_after(self.place.map_or(0, |place| place.log))?;
            if let Some(LogPosition { log: number, offset }) = self.place {
                self.log = logs.open(number)?;
                self.log.iter_mut().for_each(|log| log.resume_at(offset));
            }
            if let Some(is_visible) = self.read_on(visible)? {
                return Ok(is_visible);
            }
            self.log.take().map(|mut log| log.finish(0)).transpose()?;
            let needed = next.map_or(logs.last_logged, |(_, first)| first.follows);
            match next {
                _ if needed > self.passed => return Err(not_kept(self.passed)),
                Some((place, _)) => self.place = Some(place),
                None => return Ok(false),
            }
        }
    }

    /// Looks for the next commit in the open log, and takes it if it is visible.
    fn read_on(&mut self, visible: SeqNo) -> Result<Option<bool>> {
        let Some(mut log) = self.log.take() else { return Ok(None) };
        while let Some(record) = log.next_record()? {
            record.clone_into(&mut self.record);
            let last = Header::decode(&self.record).map_err(|error| log.locate(error))?.0.last_seq();
            if last > visible {
                return Ok(Some(false));
            }
            self.place = Some(LogPosition { log: log.identity().number, offset: log.offset() });
            if last > self.passed {
                (self.passed, self.log) = (last, Some(log));
                return Ok(Some(true));
            }
        }
        self.log = Some(log);
        Ok(None)
    }
}

fn not_kept(since: SeqNo) -> Error {
    let message = format!("the log after sequence number {} is gone: see `DbBuilder::keep_logs`", since.0);
    Error::new(ErrorKind::NotFound, message)
}

impl Drop for Changes {
    fn drop(&mut self) {
        let mut bookmarks = self.db.engine().bookmarks.lock();
        bookmarks.extend(self.place.map(|place| (self.passed, place)));
        if bookmarks.len() > BOOKMARKS_MAX {
            bookmarks.pop_first();
        }
    }
}

impl fmt::Debug for Commit<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Commit").field("header", &self.header).finish_non_exhaustive()
    }
}

impl fmt::Debug for Changes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Changes").field("since", &self.passed.0).finish_non_exhaustive()
    }
}
