//! A fixed moment.

use std::fmt;
use std::sync::Arc;

use ebbdb_base::Timestamp;

use super::{Db, Family, Reader};
use crate::family::Moment;
use crate::snapshots::Holder;

/// Every family as it was at one moment, time included: what was alive then does not expire in it.
///
/// While it or a clone lives, compaction keeps all that it can see.
///
/// ```
/// # let dir = tempfile::tempdir().unwrap();
/// # let db = ebbdb::Db::builder().open_or_create(dir.path())?;
/// # let users = db.family("users", Default::default())?;
/// users.put("u/17", "Ines")?;
/// let then = db.snapshot();
/// users.delete("u/17")?;
///
/// assert_eq!(users.get("u/17")?, None);
/// assert_eq!(then.read(&users).get("u/17")?.unwrap(), "Ines");
/// # Ok::<(), ebbdb::Error>(())
/// ```
#[derive(Clone)]
pub struct Snapshot(Arc<Pin>);

struct Pin {
    db: Db,
    moment: Moment,
}

impl Drop for Pin {
    fn drop(&mut self) {
        self.db.engine().snapshots.release(Holder::Snapshot, self.moment);
    }
}

impl Snapshot {
    pub(crate) fn new(db: Db) -> Self {
        Self(Arc::new(Pin { moment: db.engine().snapshots.pin(Holder::Snapshot), db }))
    }

    /// Reads `family` as it was.
    pub fn read(&self, family: &Family) -> Reader {
        Reader { db: family.db.clone(), state: family.state.clone(), snapshot: Some(self.clone()), batch_view: None }
    }

    /// The database's [sequence number](Db::sequence) at that moment.
    pub fn sequence(&self) -> u64 {
        self.0.moment.seq.0
    }

    /// The database's time at that moment.
    pub fn time(&self) -> Timestamp {
        self.0.db.engine().context.timeline.for_user(self.0.moment.time)
    }

    pub(crate) fn db(&self) -> &Db {
        &self.0.db
    }

    pub(crate) fn moment(&self) -> Moment {
        self.0.moment
    }
}

impl fmt::Debug for Snapshot {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Snapshot").field("seq", &self.0.moment.seq.0).field("time", &self.time()).finish()
    }
}
