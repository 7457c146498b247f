//! Options for opening a database.

use std::fmt;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use ebbdb_base::{Access, Comparator, Env, Progress, Result};
use ebbdb_directory::Directory;
use ebbdb_manifest::{FamilyRecord, TimeSource};
use ebbdb_tree::MergeOperator;

use crate::api::{Db, Resources};
use crate::engine::{Config, Mode, open};
use crate::events::{Event, Listener};
use crate::files::LogRetention;
use crate::options::{Durability, Registry, TableReads, Tuning};
use crate::options_file::Options;
use crate::repair::Repaired;
use crate::resources::{MemoryBudget, SharedResources};

/// Gathers options, and opens a [`Db`].
///
/// ```
/// use ebbdb::{Db, Durability};
///
/// # let dir = tempfile::tempdir().unwrap();
/// # let path = dir.path();
/// let db = Db::builder().memory(512 << 20).durability(Durability::Unlogged).open_or_create(path)?;
/// # Ok::<(), ebbdb::Error>(())
/// ```
#[derive(Clone)]
#[must_use]
pub struct DbBuilder {
    memory_bytes: usize,
    resources: Option<Resources>,
    /// For the budgets that it sets.
    options: Options,
    durability: Durability,
    table_reads: TableReads,
    pub(crate) may_map_logs: bool,
    pub(crate) opens_paused: bool,
    wants_event_time: bool,
    pub(crate) registry: Registry,
    listener: Option<Listener>,
    lock_timeout: Duration,
    log_retention: Option<LogRetention>,
    pub(crate) env: Env,
    tuning: Option<Tuning>,
}

impl Db {
    /// Starts opening a database.
    pub fn builder() -> DbBuilder {
        DbBuilder::default()
    }
}

impl Default for DbBuilder {
    fn default() -> Self {
        Self {
            memory_bytes: 256 << 20,
            resources: None,
            options: Options::default(),
            durability: Durability::default(),
            table_reads: TableReads::default(),
            may_map_logs: true,
            opens_paused: false,
            wants_event_time: false,
            registry: Registry::default(),
            listener: None,
            lock_timeout: Duration::from_secs(1),
            log_retention: None,
            env: Env::default(),
            tuning: None,
        }
    }
}

impl DbBuilder {
    /// Gives the database a memory budget of its own: 256 MiB by default, and at least 1 MiB. It is taken only as
    /// needed. Mapped tables are in the kernel's cache, and do not count.
    pub fn memory(self, bytes: usize) -> Self {
        Self { memory_bytes: bytes, resources: None, options: Options { memory_bytes: None, ..self.options }, ..self }
    }

    /// Has the database share memory and I/O with others, in place of a [budget of its own](Self::memory).
    pub fn resources(self, resources: &Resources) -> Self {
        Self { resources: Some(resources.clone()), ..self }
    }

    /// Takes what `options` sets, in place of what was set before. Its budgets go to [shared](Self::resources) ones too.
    ///
    /// Its families' options apply to the stored families as the database opens for writing, and to others when they
    /// are created. They win over those given to [`Db::family`]. **A shorter TTL destroys data.**
    pub fn options(mut self, options: &Options) -> Self {
        self.registry.family_options.extend(options.families.clone());
        Self {
            memory_bytes: options.memory_bytes.unwrap_or(self.memory_bytes),
            options: Options {
                memory_bytes: options.memory_bytes.or(self.options.memory_bytes),
                write_buffer_share: options.write_buffer_share.or(self.options.write_buffer_share),
                io_limit: options.io_limit.or(self.options.io_limit),
                threads: options.threads.or(self.options.threads),
                thread_priority: options.thread_priority.or(self.options.thread_priority),
                ..Options::default()
            },
            durability: options.durability.unwrap_or(self.durability),
            table_reads: options.table_reads.unwrap_or(self.table_reads),
            wants_event_time: options.has_event_time.unwrap_or(self.wants_event_time),
            ..self
        }
    }

    /// The durability of writes that name none. [`Durability::Logged`] by default.
    pub fn durability(self, durability: Durability) -> Self {
        Self { durability, ..self }
    }

    /// How tables are read. [`TableReads::Mapped`] by default.
    pub fn table_reads(self, table_reads: TableReads) -> Self {
        Self { table_reads, ..self }
    }

    /// Makes a new database expire entries by a time that the application advances, with [`Db::advance_time`], in
    /// place of the system's. That time starts at zero. The choice is stored, and cannot be changed.
    pub fn event_time(self) -> Self {
        Self { wants_event_time: true, ..self }
    }

    /// Makes a comparator available to families, under its name. A database does not open without the comparators of
    /// its families.
    ///
    /// ```
    /// use std::cmp::Ordering;
    /// use ebbdb::{Comparator, Db, FamilyOptions};
    ///
    /// struct Descending;
    ///
    /// impl Comparator for Descending {
    ///     fn name(&self) -> &str { "descending" }
    ///     fn compare(&self, left: &[u8], right: &[u8]) -> Ordering { right.cmp(left) }
    ///     fn equal_means_same_bytes(&self) -> bool { true }
    /// }
    ///
    /// # let dir = tempfile::tempdir().unwrap();
    /// # let path = dir.path();
    /// let db = Db::builder().comparator(Descending).open_or_create(path)?;
    /// let latest = db.family("latest", FamilyOptions::default().comparator("descending"))?;
    /// latest.put("2026", "")?;
    /// latest.put("2027", "")?;
    /// assert_eq!(latest.iter().next().unwrap()?.0, "2027");
    /// # Ok::<(), ebbdb::Error>(())
    /// ```
    pub fn comparator(mut self, comparator: impl Comparator) -> Self {
        self.registry.comparators.push(Arc::new(comparator));
        self
    }

    /// Gives a merge operator to the stored families that name it, from the moment the database opens.
    pub fn merge_operator(mut self, operator: impl MergeOperator) -> Self {
        self.registry.operators.push(Arc::new(operator));
        self
    }

    /// Has `listener` called with the database's path and each [`Event`], in order.
    ///
    /// It runs on a thread of its own with no lock held, so it may call the database. If it is slow or panics, only
    /// events are lost. Databases opened from clones of this builder share the thread. [`Db::close`] gives it up to five
    /// seconds to catch up.
    ///
    /// ```
    /// # let dir = tempfile::tempdir().unwrap();
    /// let builder = ebbdb::Db::builder().listener(|db, event| eprintln!("{}: {event}", db.display()));
    /// let db = builder.open_or_create(dir.path())?;
    /// # Ok::<(), ebbdb::Error>(())
    /// ```
    pub fn listener(self, listener: impl Fn(&Path, &Event) + Send + Sync + 'static) -> Self {
        Self { listener: Some(Listener::new(listener)), ..self }
    }

    /// How long a write waits for a key that a [transaction](crate::Transaction) has locked: a second by default.
    /// [`Duration::MAX`] is for ever.
    pub fn lock_timeout(self, lock_timeout: Duration) -> Self {
        Self { lock_timeout, ..self }
    }

    /// Keeps logs after their flush, for [`Db::changes_since`]: each for `age`, and the newest `bytes` of them at most.
    /// The file system must have hard links.
    pub fn keep_logs(self, age: Duration, bytes: u64) -> Self {
        Self { log_retention: Some(LogRetention { age, bytes }), ..self }
    }

    /// Replaces the file system, the clock or the source of identifiers.
    pub fn env(self, env: Env) -> Self {
        Self { env, ..self }
    }

    #[doc(hidden)]
    pub fn tuning(self, tuning: Tuning) -> Self {
        Self { tuning: Some(tuning), ..self }
    }

    /// Opens the database in the directory `path`, which must hold one. Only one writer can have it open.
    pub fn open(self, path: impl AsRef<Path>) -> Result<Db> {
        self.open_as(path.as_ref(), Mode::Existing)
    }

    /// As [`open`](Self::open), but creates the database, and the directory, if there is none.
    pub fn open_or_create(self, path: impl AsRef<Path>) -> Result<Db> {
        self.open_as(path.as_ref(), Mode::CreateIfMissing)
    }

    /// Opens the database as it is now, changing no file and taking no lock.
    ///
    /// This works beside a live writer. It sees that writer's flushed and logged commits so far, and later ones only after
    /// [`Db::catch_up`]. A torn tail in its [`recovery`](Db::recovery) may then be a commit that was being written.
    pub fn open_read_only(self, path: impl AsRef<Path>) -> Result<Db> {
        self.open_as(path.as_ref(), Mode::ReadOnly)
    }

    /// Saves what can be read of the database in `source` as a new one in `target`, which must be empty or absent.
    ///
    /// The source is never changed, and is refused while a writer has it open. An interrupted repair leaves nothing that
    /// opens. It holds one table in memory at a time, and needs the families' comparators. Without the manifest it may
    /// need room for two copies of the largest family.
    ///
    /// **The result may be a state that the database never had**: read the report before relying on it.
    ///
    /// ```
    /// use ebbdb::Db;
    ///
    /// # let dir = tempfile::tempdir().unwrap();
    /// # let (damaged, saved) = (dir.path().join("damaged"), dir.path().join("saved"));
    /// # Db::builder().open_or_create(&damaged)?.family("users", Default::default())?.put("u/17", "Ines")?;
    /// let report = Db::builder().repair(&damaged, &saved, |_| {})?;
    /// report.damage.iter().for_each(|damage| println!("{damage}"));
    /// report.guesses.iter().for_each(|guess| println!("guess: {guess}"));
    /// let db = Db::builder().open(&saved)?;
    /// # assert_eq!(db.existing_family("users")?.get("u/17")?.unwrap(), "Ines");
    /// # Ok::<(), ebbdb::Error>(())
    /// ```
    pub fn repair(
        self,
        source: impl AsRef<Path>,
        target: impl AsRef<Path>,
        mut progress: impl FnMut(Progress),
    ) -> Result<Repaired> {
        let Config { env, tuning, access, wants_event_time, registry, .. } = self.config()?;
        let time_source = if wants_event_time { TimeSource::Event } else { TimeSource::System };
        let order_of = &|family: &FamilyRecord| registry.order(family);
        let config = ebbdb_repair::Config { env, access, sizes: tuning.table_sizes(), time_source, order_of };
        ebbdb_repair::repair(source.as_ref(), target.as_ref(), config, &mut progress)
    }

    /// Removes the database in `path`, if there is one. It is refused while a writer has it open.
    ///
    /// The directory stays, and so does any file that is not the database's. If this is interrupted, run it again.
    pub fn destroy(self, path: impl AsRef<Path>) -> Result<()> {
        Directory::new(&self.env, path.as_ref())?.destroy()
    }

    fn open_as(self, path: &Path, mode: Mode) -> Result<Db> {
        let durability = self.durability;
        let db = Db::new(open(path, mode, self.config()?)?, durability);
        if mode != Mode::ReadOnly {
            db.engine().admin.configure_from_file()?;
            db.recover_prepared()?;
        }
        Ok(db)
    }

    pub(crate) fn config(self) -> Result<Config> {
        self.resources.iter().try_for_each(|shared| self.options.apply_to(shared))?;
        let memory_bytes = self.resources.as_ref().map_or(self.memory_bytes, |shared| shared.0.memory.bytes());
        let tuning = self.tuning.map_or_else(|| Tuning::under_budget(memory_bytes), Ok)?;
        let private = || {
            let memory = MemoryBudget::new(memory_bytes, tuning.cache_bytes)?;
            let own = Resources(Arc::new(SharedResources::new(memory, self.env.clock.clone())));
            self.options.apply_to(&own).map(|()| own.0)
        };
        Ok(Config {
            resources: self.resources.map_or_else(private, |shared| Ok(shared.0))?,
            env: self.env,
            tuning,
            access: if self.table_reads == TableReads::Mapped { Access::Mapped } else { Access::Random },
            may_map_logs: self.may_map_logs,
            opens_paused: self.opens_paused,
            wants_event_time: self.wants_event_time,
            registry: Arc::new(self.registry),
            listener: self.listener,
            lock_timeout: self.lock_timeout,
            log_retention: self.log_retention,
        })
    }
}

impl fmt::Debug for DbBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("DbBuilder")
            .field("memory", &self.memory_bytes)
            .field("durability", &self.durability)
            .finish_non_exhaustive()
    }
}
