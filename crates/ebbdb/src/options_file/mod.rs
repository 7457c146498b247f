//! Options in TOML.

#[cfg(feature = "toml")]
mod file;
#[cfg(feature = "toml")]
mod keys;
#[cfg(feature = "toml")]
mod table;

use std::collections::BTreeMap;

use ebbdb_base::Result;
use ebbdb_executor::ThreadPriority;
use ebbdb_ratelimit::IoLimit;

use crate::api::Resources;
use crate::options::{Durability, FamilyOptions, TableReads};

/// The options of a database and of its families, read from TOML, for [`DbBuilder::options`](crate::DbBuilder::options).
///
/// ```
/// use std::time::Duration;
/// use ebbdb::{Db, Options};
///
/// # let dir = tempfile::tempdir().unwrap();
/// let options = Options::from_toml(r#"
///     memory = "512 MiB"
///
///     [families.sessions]
///     ttl = "1h 30m"
/// "#)?;
/// let db = Db::builder().options(&options).open_or_create(dir.path())?;
/// let sessions = db.family("sessions", Default::default())?;
/// assert_eq!(sessions.stats()?.ttl, Some(Duration::from_mins(90)));
/// # Ok::<(), ebbdb::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
pub struct Options {
    pub(crate) memory_bytes: Option<usize>,
    pub(crate) write_buffer_share: Option<f64>,
    pub(crate) io_limit: Option<IoLimit>,
    /// The inner `None` asks for the default.
    pub(crate) threads: Option<Option<usize>>,
    pub(crate) thread_priority: Option<ThreadPriority>,
    pub(crate) durability: Option<Durability>,
    pub(crate) table_reads: Option<TableReads>,
    pub(crate) has_event_time: Option<bool>,
    pub(crate) families: BTreeMap<String, FamilyOptions>,
}

impl Options {
    /// The options for the family of this name, if there are any.
    pub fn family(&self, name: &str) -> Option<&FamilyOptions> {
        self.families.get(name)
    }

    /// Sets those budgets of `resources` that are given here. This works while databases run.
    pub fn apply_to(&self, resources: &Resources) -> Result<()> {
        self.memory_bytes.map_or(Ok(()), |bytes| resources.set_memory(bytes))?;
        self.write_buffer_share.map_or(Ok(()), |share| resources.set_write_buffer_share(share))?;
        self.threads.map_or(Ok(()), |threads| resources.set_threads(threads))?;
        self.thread_priority.into_iter().for_each(|priority| resources.set_thread_priority(priority));
        self.io_limit.map_or(Ok(()), |limit| resources.set_io_limit(limit))
    }
}

/// The one of `known` that `given` is most likely a slip for.
pub(crate) fn nearest<'a>(given: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let given = given.to_lowercase();
    let likeness = |known: &str| {
        let known = known.to_lowercase();
        let is_part = given.contains(&known) || known.contains(&given);
        strsim::normalized_damerau_levenshtein(&given, &known) + if is_part { 0.5 } else { 0.0 }
    };
    known.into_iter().max_by(|left, right| likeness(left).total_cmp(&likeness(right)))
}
