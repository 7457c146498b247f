//! The handle of a database.

use std::fmt;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use ebbdb_base::{Error, Result, Timestamp};
use ebbdb_executor::Lane;
use ebbdb_manifest::{PREPARED_FAMILY, TimeSource};

use super::{Batch, Family, Resources, Snapshot};
use crate::admin::check_unreserved;
use crate::engine::Engine;
use crate::family::FamilyState;
use crate::options::{Durability, FamilyOptions};
use crate::recovery::Recovery;

/// An open database. Clones share it.
///
/// It closes with [`close`](Self::close), or when the last `Db`, [`Family`], [`Batch`] and [`Snapshot`] of it is
/// dropped.
#[derive(Clone)]
pub struct Db(Arc<Owner>);

/// Background threads hold the engine too, so it is this that counts the users' handles.
struct Owner {
    engine: Arc<Engine>,
    durability: Durability,
}

impl Drop for Owner {
    fn drop(&mut self) {
        if let Err(error) = self.engine.close() {
            tracing::error!(%error, "the database did not close cleanly");
        }
    }
}

impl Db {
    pub(crate) fn new(engine: Arc<Engine>, durability: Durability) -> Self {
        Self(Arc::new(Owner { engine, durability }))
    }

    #[inline]
    pub(crate) fn engine(&self) -> &Engine {
        &self.0.engine
    }

    pub(crate) fn is_same(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    pub(crate) fn durability(&self) -> Durability {
        self.0.durability
    }

    pub(crate) fn handle_of(&self, family: Arc<FamilyState>) -> Family {
        Family::new(self.clone(), family, self.0.durability)
    }

    /// The directory.
    pub fn path(&self) -> &Path {
        &self.engine().context.dir.path
    }

    /// The budgets that it runs under, through which they can be changed.
    pub fn resources(&self) -> Resources {
        Resources(self.engine().context.resources.clone())
    }

    /// The family of this name, which is created if there is none. Options that are set change the stored ones.
    pub fn family(&self, name: &str, options: FamilyOptions) -> Result<Family> {
        check_unreserved(name)?;
        Ok(self.handle_of(self.engine().admin.open_family(name, &options)?))
    }

    /// The family of this name, as it is stored, or [`ErrorKind::NotFound`](crate::ErrorKind::NotFound).
    pub fn existing_family(&self, name: &str) -> Result<Family> {
        self.engine().context.status.check_open()?;
        check_unreserved(name)?;
        let state =
            self.engine().versions.families.named(name).ok_or_else(|| self.engine().admin.no_such_family(name))?;
        Ok(self.handle_of(state))
    }

    /// Every family, in the order of their creation.
    pub fn families(&self) -> Vec<Family> {
        let families = self.engine().versions.families.all().into_iter();
        families.filter(|state| state.name != PREPARED_FAMILY).map(|state| self.handle_of(state)).collect()
    }

    /// Removes a family and all that it holds, durably. Its handles give errors from now on, though open cursors read
    /// on.
    pub fn drop_family(&self, name: &str) -> Result<()> {
        self.engine().admin.drop_family(name)
    }

    /// Starts a batch of writes that are committed as one.
    pub fn batch(&self) -> Batch {
        Batch::new(self.clone())
    }

    /// Fixes the present, in every family, for later reads.
    pub fn snapshot(&self) -> Snapshot {
        Snapshot::new(self.clone())
    }

    /// The time by which entries expire. It runs backwards only with a system clock that is set back by over a minute,
    /// and that lengthens no entry's life.
    pub fn now(&self) -> Timestamp {
        let timeline = &self.engine().context.timeline;
        timeline.for_user(timeline.now())
    }

    /// Whether the database runs on [event time](crate::DbBuilder::event_time).
    pub fn has_event_time(&self) -> bool {
        self.engine().context.timeline.source() == TimeSource::Event
    }

    /// Advances [event time](crate::DbBuilder::event_time), as a commit. An earlier time changes nothing.
    ///
    /// ```
    /// use std::time::Duration;
    /// use ebbdb::{Db, FamilyOptions, Timestamp};
    ///
    /// # let dir = tempfile::tempdir().unwrap();
    /// # let path = dir.path();
    /// let db = Db::builder().event_time().open_or_create(path)?;
    /// let seen = db.family("seen", FamilyOptions::default().ttl(Duration::from_secs(60)))?;
    /// db.advance_time(Timestamp::from_millis(1_000))?;
    /// seen.put("event-1", "")?;
    ///
    /// db.advance_time(Timestamp::from_millis(60_999))?;
    /// assert!(seen.contains("event-1")?);
    /// db.advance_time(Timestamp::from_millis(61_000))?;
    /// assert!(!seen.contains("event-1")?);
    /// # Ok::<(), ebbdb::Error>(())
    /// ```
    pub fn advance_time(&self, to: Timestamp) -> Result<()> {
        self.batch().advance_time(to).commit(self.0.durability)
    }

    /// How far the system's clock has stepped forward, while the database waits to see whether the step lasts.
    #[doc(hidden)]
    pub fn doubted_clock_step(&self) -> Option<Duration> {
        self.engine().context.timeline.wall.doubted_step()
    }

    /// The time that may be stored, by the database's own count, and how far that count is ahead of [`now`](Self::now).
    #[doc(hidden)]
    pub fn trusted_time_and_lead(&self) -> (Timestamp, Duration) {
        let timeline = &self.engine().context.timeline;
        (timeline.trusted(), if self.has_event_time() { Duration::ZERO } else { timeline.wall.lead() })
    }

    /// Makes every [logged](Durability::Logged) commit so far survive a power cut.
    pub fn sync(&self) -> Result<()> {
        self.engine().pipeline.sync()
    }

    /// Writes every commit so far to tables, after which even [unlogged](Durability::Unlogged) ones survive a power
    /// cut.
    pub fn flush(&self) -> Result<()> {
        self.engine().pipeline.flush()
    }

    /// Waits until no flush or compaction is running or due. While others write, that may be never.
    pub fn settle(&self) -> Result<()> {
        self.engine().settle()
    }

    /// Has a [read-only](crate::DbBuilder::open_read_only) database see its writer's flushed and logged commits so far,
    /// and its families as they are now. Open cursors read on as before.
    ///
    /// It reads only the commits that are new, unless the writer has flushed or changed a family since the last call.
    /// It fails with [`ErrorKind::Busy`](crate::ErrorKind::Busy) while a snapshot is open, since the writer does not
    /// keep what that sees.
    ///
    /// ```
    /// # let dir = tempfile::tempdir().unwrap();
    /// let users = ebbdb::Db::builder().open_or_create(dir.path())?.family("users", Default::default())?;
    /// let replica = ebbdb::Db::builder().open_read_only(dir.path())?;
    /// users.put("u/17", "Ines")?;
    ///
    /// replica.catch_up()?;
    /// assert!(replica.existing_family("users")?.contains("u/17")?);
    /// # Ok::<(), ebbdb::Error>(())
    /// ```
    pub fn catch_up(&self) -> Result<()> {
        self.engine().context.status.check_open()?;
        self.engine().replica.as_ref().ok_or_else(|| Error::invalid("only a read-only database catches up"))?.catch_up()
    }

    /// What was found in the logs when the database was opened.
    pub fn recovery(&self) -> &Recovery {
        &self.engine().recovery
    }

    /// Flushes what is in memory, and releases the directory. Other handles give errors from now on.
    ///
    /// An error says what could not be saved, or what had stopped the database earlier. It is closed all the same, and
    /// logged commits are still in the log.
    pub fn close(self) -> Result<()> {
        self.engine().close()
    }

    /// Does one piece of background work on this thread, if there is any.
    #[doc(hidden)]
    pub fn step(&self) -> bool {
        self.engine().context.background.step()
    }

    /// As [`step`](Self::step), but leaves flushes waiting.
    #[doc(hidden)]
    pub fn step_compaction(&self) -> bool {
        [Lane::Upkeep, Lane::Compaction].into_iter().any(|lane| self.engine().context.background.work_here(lane))
    }
}

impl fmt::Debug for Db {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Db").field(&self.path()).finish()
    }
}
