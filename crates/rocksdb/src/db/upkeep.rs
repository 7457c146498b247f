//! Compacting, and changing an open database.

use std::ops::Bound;
use std::sync::mpsc;

use ebbdb::FamilyOptions;

use super::prelude::*;
use super::{Access, DBInner};
use crate::{CompactOptions, DBCommon, ErrorKind, ThreadMode, WaitForCompactOptions};

impl Core {
    fn compact(&self, handle: &Handle, ends: [Option<&[u8]>; 2], options: &CompactOptions) {
        let compact = || {
            self.check_writable()?;
            options.history_floor.iter().try_for_each(|floor| handle.raise_floor(floor))?;
            let [start, end] = ends.map(|key| key.map_or(Bound::Unbounded, Bound::Included));
            Ok::<_, Error>(match &handle.history {
                None => handle.family.compact_range((start, end), |_| {}),
                Some(history) => handle.family.compact_range(history.span(start, end), |_| {}),
            }?)
        };
        // The call has no way to return it.
        _ = compact().inspect_err(|error| self.settings.logger.warn(format_args!("compact_range failed: {error}")));
    }

    fn set_options(&self, handle: &Handle, settings: &[(&str, &str)]) -> Result<(), Error> {
        self.check_writable()?;
        let mut current = handle.options.lock();
        let mut options = current.clone();
        options.set_while_open(settings)?;
        options.family.check_style()?;
        handle.family.configure(options.family.compaction(FamilyOptions::default()))?;
        *current = options;
        drop(current);
        self.store_options(None);
        Ok(())
    }
}

impl<T: ThreadMode, D: DBInner> DBCommon<T, D> {
    /// Flushes, and merges the default family's tables from `start` through `end`. A failure is only logged.
    pub fn compact_range<S: AsRef<[u8]>, E: AsRef<[u8]>>(&self, start: Option<S>, end: Option<E>) {
        self.compact_range_opt(start, end, &CompactOptions::default());
    }

    /// As [`compact_range`](Self::compact_range), with options.
    pub fn compact_range_opt<S: AsRef<[u8]>, E: AsRef<[u8]>>(
        &self,
        start: Option<S>,
        end: Option<E>,
        opts: &CompactOptions,
    ) {
        self.core.compact(&self.core.default, [start.as_ref().map(S::as_ref), end.as_ref().map(E::as_ref)], opts);
    }

    /// As [`compact_range`](Self::compact_range), in `cf`.
    pub fn compact_range_cf<S: AsRef<[u8]>, E: AsRef<[u8]>>(
        &self,
        cf: &impl AsColumnFamilyRef,
        start: Option<S>,
        end: Option<E>,
    ) {
        self.compact_range_cf_opt(cf, start, end, &CompactOptions::default());
    }

    /// As [`compact_range_cf`](Self::compact_range_cf), with options.
    pub fn compact_range_cf_opt<S: AsRef<[u8]>, E: AsRef<[u8]>>(
        &self,
        cf: &impl AsColumnFamilyRef,
        start: Option<S>,
        end: Option<E>,
        opts: &CompactOptions,
    ) {
        self.core.compact(cf.inner(), [start.as_ref().map(S::as_ref), end.as_ref().map(E::as_ref)], opts);
    }

    /// Waits until no flush or compaction is running or due.
    pub fn wait_for_compact(&self, opts: &WaitForCompactOptions) -> Result<(), Error> {
        if !self.core.access.is_writable() {
            return Ok(());
        }
        let (db, flushes) = (self.core.db.clone(), opts.flushes);
        let settle = move || if flushes { db.flush() } else { Ok(()) }.and_then(|()| db.settle());
        let Some(timeout) = opts.timeout else { return Ok(settle()?) };
        // After a timeout the thread waits on, until the work is done or the database closes.
        let (sender, outcome) = mpsc::channel();
        let spawned = std::thread::Builder::new().name("ebbdb-settle".to_owned()).spawn(move || sender.send(settle()));
        spawned.map_err(|error| Error::io("starting a thread", self.path(), &error))?;
        Ok(outcome.recv_timeout(timeout).map_err(|_| Error::new(ErrorKind::TimedOut, "waiting for compaction"))??)
    }

    /// Stops automatic compactions, and flushes, waiting for that if `wait` is set. Writes still work afterwards.
    pub fn cancel_all_background_work(&self, wait: bool) {
        if !self.core.access.is_writable() {
            return;
        }
        let paused = || FamilyOptions::default().pause_compaction(true);
        let cancel = || {
            self.core.handles.load().iter().try_for_each(|handle| handle.family.configure(paused()))?;
            self.core.flush(&FlushOptions { returns_at_once: !wait })
        };
        _ = cancel().inspect_err(|error| self.core.settings.logger.warn(error));
    }

    /// Changes options of the default family, by their names in option strings. Sizes of memory are taken only at an open.
    pub fn set_options(&self, opts: &[(&str, &str)]) -> Result<(), Error> {
        self.core.set_options(&self.core.default, opts)
    }

    /// As [`set_options`](Self::set_options), for `cf`.
    pub fn set_options_cf(&self, cf: &impl AsColumnFamilyRef, opts: &[(&str, &str)]) -> Result<(), Error> {
        self.core.set_options(cf.inner(), opts)
    }

    /// **Removes nothing**, which RocksDB's contract allows: it may leave any key. A range delete frees its space by itself.
    pub fn delete_file_in_range<K: AsRef<[u8]>>(&self, _from: K, _to: K) -> Result<(), Error> {
        self.core.check_writable()
    }

    /// The same as [`delete_file_in_range`](Self::delete_file_in_range).
    pub fn delete_file_in_range_cf<K: AsRef<[u8]>>(
        &self,
        _cf: &impl AsColumnFamilyRef,
        from: K,
        to: K,
    ) -> Result<(), Error> {
        self.delete_file_in_range(from, to)
    }

    /// Brings a [secondary](crate::DBWithThreadMode::open_as_secondary) up to its writer's last logged commit.
    pub fn try_catch_up_with_primary(&self) -> Result<(), Error> {
        if self.core.access != Access::Secondary {
            return Err(Error::unsupported("Supported only by secondary instance"));
        }
        self.core.db.catch_up()?;
        self.core.handles.load().iter().try_for_each(|handle| handle.follow_writer())
    }
}
