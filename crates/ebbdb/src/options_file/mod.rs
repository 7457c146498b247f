//! Options in TOML.

mod keys;
mod table;

use std::collections::BTreeMap;
use std::path::Path;

use ebbdb_base::{Access, Env, Error, IoContext, Result};

pub(crate) use self::table::nearest;
use crate::{Durability, FamilyOptions, IoLimit, Resources, TableReads};

const FILE_BYTES_MAX: u64 = 16 << 20;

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
    pub(crate) durability: Option<Durability>,
    pub(crate) table_reads: Option<TableReads>,
    pub(crate) has_event_time: Option<bool>,
    pub(crate) families: BTreeMap<String, FamilyOptions>,
}

impl Options {
    /// Reads options. An error names the line, and for an unknown key the nearest known one.
    pub fn from_toml(text: &str) -> Result<Self> {
        keys::database(table::Table::parse(text)?)
    }

    /// Reads a file of options.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let refuse = |why: &str| Error::invalid(why).in_file(path);
        let file = Env::default().fs.open(path, Access::Sequential).trying("open", path)?;
        if file.size() > FILE_BYTES_MAX {
            return Err(refuse("the file is too large to be options"));
        }
        let mut bytes = vec![0; file.size() as usize];
        file.read_exact_at(&mut bytes, 0).trying("read", path)?;
        // A pipe has no size, and must not pass for an empty file.
        if !file.read_exact_at(&mut [0], file.size()).is_err_and(|end| end.kind() == std::io::ErrorKind::UnexpectedEof)
        {
            return Err(refuse("options must be in a regular file"));
        }
        let text = str::from_utf8(&bytes).map_err(|_| refuse("the file is not UTF-8, as TOML must be"))?;
        Self::from_toml(text).map_err(|error| error.in_file(path))
    }

    /// The options for the family of this name, if there are any.
    pub fn family(&self, name: &str) -> Option<&FamilyOptions> {
        self.families.get(name)
    }

    /// Sets those budgets of `resources` that are given here. This works while databases run.
    pub fn apply_to(&self, resources: &Resources) -> Result<()> {
        self.memory_bytes.map_or(Ok(()), |bytes| resources.set_memory(bytes))?;
        self.write_buffer_share.map_or(Ok(()), |share| resources.set_write_buffer_share(share))?;
        self.io_limit.map_or(Ok(()), |limit| resources.set_io_limit(limit))
    }
}
