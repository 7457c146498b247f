//! What every kind of database has: the engine, its families by their numbers, and its stored options.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use arc_swap::ArcSwap;
use ebbdb::compat::{self, FileHold, StoredFamily};
use ebbdb::{Db, DbBuilder, Family, FamilyOptions};
use parking_lot::Mutex;

use super::commit::Numbering;
use super::directory::OpenHere;
use super::{Access, Opening};
use crate::budget::Budget;
use crate::comparator::{Bytewise, Comparator};
use crate::error::Result;
use crate::handle::Handle;
use crate::options::{DatabaseSettings, StoredOptions};
use crate::statistics::{Attachment, Timed};
use crate::timestamps::History;
use crate::{Error, FlushOptions, Options};

/// The comparator of each family that has one, for the engine to look up.
#[derive(Clone, Default)]
pub(crate) struct Comparators(Arc<Mutex<HashMap<String, Arc<Comparator>>>>);

impl Comparators {
    pub(crate) fn set(&self, family: &str, options: &Options) {
        self.0.lock().extend(options.family.comparator.clone().map(|comparator| (family.to_owned(), comparator)));
    }

    pub(crate) fn given_to(&self, builder: DbBuilder) -> DbBuilder {
        let known = self.0.clone();
        compat::with_comparators_by_family(builder.comparator(Bytewise), move |family| {
            Some(known.lock().get(family)?.clone())
        })
    }
}

/// Refuses what would not give RocksDB's answers.
pub(super) fn check_family(name: &str, options: &Options, ttl: Option<Duration>, access: Access) -> Result<()> {
    let family = &options.family;
    if access.is_writable() {
        family.check_style()?;
    }
    let has_timestamps = family.comparator.as_ref().is_some_and(|comparator| comparator.timestamps.is_some());
    let has_more = family.operator.is_some() || family.filters().is_some() || ttl.is_some();
    let refusal = if family.operator.is_some() && ttl.is_some() {
        "set_merge_operator with a TTL: in ebbdb each operand expires by itself, and a merge does not renew the value"
    } else if has_timestamps && (has_more || matches!(access, Access::Optimistic | Access::Locking { .. })) {
        "set_comparator_with_ts with a merge operator, a compaction filter, a TTL or transactions"
    } else {
        return Ok(());
    };
    Err(Error::unsupported(format_args!("{refusal} (column family {name})")))
}

/// The engine's handles outlive the database's owner in places, so dropping this closes it.
pub struct Core {
    pub(crate) db: Db,
    pub(crate) default: Arc<Handle>,
    pub(crate) path: PathBuf,
    pub(crate) access: Access,
    pub(crate) settings: DatabaseSettings,
    pub(crate) budget: Budget,
    pub(crate) stored: Mutex<StoredOptions>,
    pub(crate) file_holds: Mutex<Vec<FileHold>>,
    /// In the order of their numbers.
    pub(crate) handles: ArcSwap<Vec<Arc<Handle>>>,
    comparators: Comparators,
    statistics: Option<Attachment>,
    _open_here: Option<OpenHere>,
}

struct Wanted<'a> {
    name: &'a str,
    options: &'a Options,
    ttl: Option<Duration>,
    stored: Option<&'a StoredFamily>,
}

impl Wanted<'_> {
    /// `default` is `None` for the default family itself.
    fn open(self, db: &Db, access: Access, default: Option<&Family>) -> Result<Arc<Handle>> {
        let settings = &self.options.family;
        let mut native = FamilyOptions::default();
        let history = settings.comparator.as_ref().and_then(History::of);
        let stored_name = self.stored.and_then(|stored| stored.merge_operator.clone());
        // A reader cannot store an operator's name, so it must wait until a writer has.
        let awaits_operator = !access.is_writable() && stored_name.is_none();
        if let Some(operator) = settings.operator.clone().filter(|_| !awaits_operator) {
            native = native.merge_operator(operator.under(stored_name));
        }
        if access.is_writable() {
            native = settings.compaction(native).ttl(self.ttl);
            // A family that is stored in the order of bytes keeps that, and the function has been checked against it.
            let is_bytewise = self.stored.is_some_and(|stored| stored.comparator.is_none());
            if let Some(comparator) = settings.comparator.as_ref().filter(|_| !is_bytewise) {
                native = native.comparator(&comparator.name);
            }
            if let Some(filters) = settings.filters().cloned() {
                native = native.compaction_filter(move |context| filters(context));
            } else if let Some(history) = history.clone() {
                native = native.compaction_filter(move |_| history.clone().filter());
            }
        }
        let family = db.family(self.name, native)?;
        history.iter().try_for_each(|history| history.load_floor(&family))?;
        let id = default.map_or(0, |default| Numbering { default: default.id() }.number_of(family.id()));
        let handle = Handle::new(family, id, self.options, history);
        *handle.unused_operator.lock() = settings.operator.clone().filter(|_| awaits_operator);
        Ok(Arc::new(handle))
    }
}

impl Core {
    pub(super) fn new(
        db: Db,
        opening: &Opening<'_>,
        budget: Budget,
        comparators: Comparators,
        stored: &[StoredFamily],
    ) -> Result<(Self, Vec<Arc<Handle>>)> {
        let (access, settings) = (opening.access, opening.options.database.clone());
        let mut handles: Vec<Arc<Handle>> = Vec::new();
        for family in &opening.families {
            let stored = stored.iter().find(|stored| stored.name == family.name);
            let wanted = Wanted { name: &family.name, options: &family.options, ttl: opening.ttl_of(family), stored };
            handles.push(wanted.open(&db, access, handles.first().map(|default| &default.family))?);
        }
        handles.sort_by_key(|handle| handle.id);
        let env = settings.native_env();
        let stored_options = StoredOptions::read(&env, db.path()).unwrap_or_else(|error| {
            settings.logger.warn(format_args!("the stored options and the identity are lost: {error}"));
            None
        });
        let core = Self {
            default: handles[0].clone(),
            path: opening.path.to_owned(),
            access,
            budget,
            stored: Mutex::new(stored_options.unwrap_or_default()),
            file_holds: Mutex::default(),
            handles: ArcSwap::from_pointee(handles.clone()),
            comparators,
            statistics: settings.statistics.as_ref().map(|statistics| statistics.attach(&db, env.clock.clone())),
            _open_here: access.is_writable().then(|| OpenHere::new(db.path())),
            settings,
            db,
        };
        if access.is_writable() {
            core.store_options(Some(opening.options));
            // Tests often remove the directory and then write, which an open log allows. A failure recurs at the first write.
            _ = compat::start_log(&core.db);
        }
        Ok((core, handles))
    }

    /// No data depends on the file, so a full disk must not keep the database from opening.
    pub(super) fn store_options(&self, database: Option<&Options>) {
        let (mut stored, env) = (self.stored.lock(), self.settings.native_env());
        let text_of = |handle: &Arc<Handle>| (handle.family.name().to_owned(), handle.options.lock().family_text());
        let is_new = stored.identity.is_empty();
        let current = StoredOptions {
            identity: if is_new { format!("{:032x}", env.entropy.unique()) } else { stored.identity.clone() },
            database: database.map_or_else(|| stored.database.clone(), Options::database_text),
            families: self.handles.load().iter().map(text_of).collect(),
        };
        if current != *stored {
            _ = current.write(&env, self.db.path()).inspect_err(|error| self.settings.logger.warn(error));
            *stored = current;
        }
    }

    #[inline]
    pub(crate) fn check_writable(&self) -> Result<()> {
        match self.access {
            Access::ReadOnly { .. } => Err(Error::unsupported("Not supported operation in read only mode.")),
            Access::Secondary => Err(Error::unsupported("Not supported operation in secondary mode.")),
            _ => Ok(()),
        }
    }

    /// Callers take turns, through their map of handles.
    pub(super) fn create_family(&self, name: &str, options: &Options) -> Result<Arc<Handle>> {
        self.check_writable()?;
        check_family(name, options, None, self.access)?;
        if self.handles.load().iter().any(|handle| handle.family.name() == name) {
            return Err(Error::invalid("Column family already exists"));
        }
        self.comparators.set(name, options);
        let wanted = Wanted { name, options, ttl: None, stored: None };
        let handle = wanted.open(&self.db, self.access, Some(&self.default.family))?;
        self.change_handles(|handles| handles.push(handle.clone()));
        Ok(handle)
    }

    pub(super) fn drop_family(&self, handle: &Handle) -> Result<()> {
        self.check_writable()?;
        if handle.id == 0 {
            return Err(Error::invalid("Can't drop default column family"));
        }
        self.db.drop_family(handle.family.name())?;
        self.comparators.0.lock().remove(handle.family.name());
        self.change_handles(|handles| handles.retain(|other| other.id != handle.id));
        Ok(())
    }

    fn change_handles(&self, change: impl FnOnce(&mut Vec<Arc<Handle>>)) {
        let mut handles = Vec::clone(&self.handles.load());
        change(&mut handles);
        self.handles.store(Arc::new(handles));
        self.store_options(None);
    }

    #[inline]
    pub(crate) fn timed<T>(&self, what: Timed, work: impl FnOnce() -> T) -> T {
        let timer = self.statistics.as_ref().and_then(Attachment::start);
        let outcome = work();
        timer.inspect(|timer| timer.stop(what));
        outcome
    }

    pub(crate) fn flush_log(&self, syncs: bool) -> Result<()> {
        if syncs { self.check_writable().and_then(|()| Ok(self.db.sync()?)) } else { Ok(()) }
    }

    pub(crate) fn flush(&self, options: &FlushOptions) -> Result<()> {
        self.check_writable()?;
        // A barrier starts a flush, which goes on when the barrier is dropped.
        Ok(if options.returns_at_once { self.db.barrier([]).map(drop) } else { self.db.flush() }?)
    }
}

impl Drop for Core {
    fn drop(&mut self) {
        self.statistics = None;
        self.file_holds.get_mut().clear();
        if let Err(error) = self.db.clone().close() {
            self.settings.logger.warn(format_args!("the database did not close cleanly: {error}"));
        }
    }
}
