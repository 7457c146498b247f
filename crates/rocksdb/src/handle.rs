//! An open family: the engine's handle, and what RocksDB's API adds to it.

use std::sync::{Arc, OnceLock};

use ebbdb::{Cursor, Family, FamilyOptions, KeyRange, Reader};
use parking_lot::Mutex;

use crate::batch::Write;
use crate::comparator::Comparator;
use crate::error::Result;
use crate::merge_operator::Operator;
use crate::timestamps::{History, TimestampedCursor};
use crate::{Error, Options, ReadOptions};

/// What a column family's handle stands for.
pub struct Handle {
    pub(crate) family: Family,
    /// Its number in batches, where the default family is 0.
    pub(crate) id: u32,
    pub(crate) history: Option<Arc<History>>,
    pub(crate) options: Mutex<Options>,
    comparator: Option<Arc<Comparator>>,
    pub(crate) has_operator: bool,
    /// A reader's merge operator, for as long as no writer has given the family one.
    pub(crate) unused_operator: Mutex<Option<Operator>>,
    /// The family as it was when it was dropped, for those who still hold it.
    remains: OnceLock<Cursor>,
    dropping: Mutex<()>,
}

impl Handle {
    pub(crate) fn new(family: Family, id: u32, options: &Options, history: Option<Arc<History>>) -> Self {
        Self {
            family,
            id,
            history,
            comparator: options.family.comparator.clone(),
            has_operator: options.family.operator.is_some(),
            options: Mutex::new(options.clone()),
            unused_operator: Mutex::default(),
            remains: OnceLock::new(),
            dropping: Mutex::new(()),
        }
    }

    /// Takes in what a secondary's writer has stored about the family since the last catch-up.
    pub(crate) fn follow_writer(&self) -> Result<()> {
        let mut unused = self.unused_operator.lock();
        // A family that the writer has dropped has no figures, and needs no operator.
        let stored_name = unused.as_ref().and_then(|_| self.family.stats().ok()?.merge_operator);
        if let Some(operator) = unused.take_if(|_| stored_name.is_some()) {
            self.family.configure(FamilyOptions::default().merge_operator(operator.under(stored_name)))?;
        }
        self.history.iter().try_for_each(|history| history.load_floor(&self.family))
    }

    #[inline]
    pub(crate) fn with_reader<T>(&self, options: &ReadOptions, read: impl FnOnce(&Reader) -> T) -> T {
        match &options.snapshot {
            None => read(&self.family),
            Some(snapshot) => read(&snapshot.read(&self.family)),
        }
    }

    /// Whether its keys are sure to be in the order of their bytes.
    pub(crate) fn is_bytewise(&self) -> bool {
        self.comparator.is_none()
    }

    /// Whether a read with these options is the engine's own.
    #[inline]
    pub(crate) fn is_plain(&self, options: &ReadOptions) -> bool {
        options.is_plain() && self.history.is_none() && !self.is_dropped()
    }

    #[inline]
    pub(crate) fn get(&self, key: &[u8], options: &ReadOptions) -> Result<Option<Vec<u8>>> {
        if self.is_plain(options) {
            // A failure may mean that the family is being dropped, so it is tried again.
            if let Ok(value) = self.with_reader(options, |reader| reader.get_with(key, <[u8]>::to_vec)) {
                return Ok(value);
            }
        }
        self.get_slowly(key, options)
    }

    #[cold]
    fn get_slowly(&self, key: &[u8], options: &ReadOptions) -> Result<Option<Vec<u8>>> {
        drop(self.dropping.lock());
        if let Some(mut versions) = self.timestamped_cursor(options, false)? {
            return Ok(versions.get(key)?);
        }
        match self.remains(options) {
            Some(remains) => {
                Ok(ebbdb::compat::cursor_beside(remains, key..=key).seek_first()?.map(|(_, value)| value.to_vec()))
            }
            None => Ok(self.with_reader(options, |reader| reader.get_with(key, <[u8]>::to_vec))?),
        }
    }

    #[inline]
    pub(crate) fn cursor(&self, options: &ReadOptions, range: impl KeyRange) -> Cursor {
        match self.remains(options) {
            Some(remains) => ebbdb::compat::cursor_beside(remains, range),
            None => self.with_reader(options, |reader| reader.cursor(range)),
        }
    }

    /// Checks the options, and gives `None` if the family has no timestamps.
    pub(crate) fn timestamped_cursor(
        &self,
        options: &ReadOptions,
        is_bounded: bool,
    ) -> Result<Option<TimestampedCursor>> {
        options.check()?;
        match (&self.history, &options.timestamp) {
            (None, None) => Ok(None),
            (Some(history), Some(timestamp)) => {
                let range = history.range(is_bounded.then_some(options));
                history.cursor(self.cursor(options, range), timestamp).map(Some)
            }
            _ => Err(self.wrong_use_of_timestamps()),
        }
    }

    /// For a read that can give only the engine's own answer.
    #[inline]
    pub(crate) fn check_plain(&self, options: &ReadOptions) -> Result<()> {
        if options.is_plain() { Ok(()) } else { options.check().and_then(|()| Err(self.wrong_use_of_timestamps())) }
    }

    #[cold]
    pub(crate) fn wrong_use_of_timestamps(&self) -> Error {
        let state = if self.history.is_some() { "enables" } else { "does not enable" };
        Error::invalid(format_args!(
            "cannot call this method on column family {} that {state} timestamp",
            self.family.name()
        ))
    }

    /// Refuses what RocksDB refuses, and the engine would take.
    #[inline]
    pub(crate) fn check(&self, write: Write<'_>) -> Result<()> {
        match write {
            Write::Merge(..) if !self.has_operator => {
                Err(Error::invalid("Merge requires `ColumnFamilyOptions::merge_operator != nullptr`"))
            }
            Write::DeleteRange(from, to) => self.check_range(from, to),
            _ => Ok(()),
        }
    }

    fn check_range(&self, from: &[u8], to: &[u8]) -> Result<()> {
        if self.history.is_some() {
            return Err(Error::unsupported("a range delete in a family with timestamps"));
        }
        let order = self.comparator.as_ref().map_or_else(|| from.cmp(to), |order| order.compare_user_keys(from, to));
        if order.is_gt() { Err(Error::invalid("end key comes before start key")) } else { Ok(()) }
    }

    /// Runs `drop_family`, after which the family reads as it did just before.
    pub(crate) fn readable_through(&self, drop_family: impl FnOnce() -> Result<()>) -> Result<()> {
        let _dropping = self.dropping.lock();
        let remains = self.family.cursor(..);
        drop_family().map(|()| _ = self.remains.set(remains))
    }

    #[inline]
    pub(crate) fn is_dropped(&self) -> bool {
        self.remains.get().is_some()
    }

    /// They are of one moment, so a snapshot cannot use them, and gets the engine's error.
    #[inline]
    fn remains(&self, options: &ReadOptions) -> Option<&Cursor> {
        self.remains.get().filter(|_| options.snapshot.is_none())
    }
}
