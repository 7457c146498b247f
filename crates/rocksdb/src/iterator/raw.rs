//! The iterator that lends its entries.

use std::borrow::Cow;
use std::ops::Bound::{Excluded, Included, Unbounded};
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::sync::Arc;

use super::Direction::{self, Forward, Reverse};
use super::Walk;
use crate::error::Result;
use crate::handle::Handle;
use crate::slice_transform::Prefixes;
use crate::{DB, DBAccess, Error, ReadOptions};

/// A [`DBRawIteratorWithThreadMode`] of a [`DB`].
pub type DBRawIterator<'a> = DBRawIteratorWithThreadMode<'a, DB>;

/// Moves over a family in either direction, and copies nothing. It sees the family as it was when it was made.
///
/// It starts nowhere: seek first. Once it is no longer [valid](Self::valid), [`status`](Self::status) tells an end from a
/// failure.
///
/// ```
/// # use ebbdb_rocksdb as rocksdb;
/// # let dir = tempfile::tempdir().unwrap();
/// let db = rocksdb::DB::open_default(dir.path())?;
/// db.put("cherry", "ripe")?;
///
/// let mut iterator = db.raw_iterator();
/// iterator.seek("b");
/// while let Some((key, value)) = iterator.item() {
///     println!("{key:?} = {value:?}");
///     iterator.next();
/// }
/// iterator.status()?;
/// # Ok::<(), rocksdb::Error>(())
/// ```
pub struct DBRawIteratorWithThreadMode<'a, D: DBAccess> {
    walk: Walk,
    is_valid: bool,
    /// Whether a step has more to do than move the cursor.
    is_watchful: bool,
    error: Option<Error>,
    /// Set if it keeps to the prefix of each seek.
    prefixes: Option<Prefixes>,
    prefix: Option<Vec<u8>>,
    /// Whether the keys with that prefix are a range that the cursor can be held to.
    is_prefix_a_range: bool,
    /// For a tailing iterator, the last write that `walk` is sure to see.
    seen: Option<u64>,
    options: ReadOptions,
    handle: Arc<Handle>,
    db: &'a D,
}

impl<D: DBAccess> UnwindSafe for DBRawIteratorWithThreadMode<'_, D> {}
impl<D: DBAccess> RefUnwindSafe for DBRawIteratorWithThreadMode<'_, D> {}

impl<'a, D: DBAccess> DBRawIteratorWithThreadMode<'a, D> {
    #[inline]
    pub(crate) fn new(db: &'a D, handle: &Arc<Handle>, mut options: ReadOptions) -> Self {
        let seen = options.is_tailing.then(|| {
            options.snapshot = None;
            db.core().db.sequence()
        });
        let prefixes = if options.keeps_to_prefix { handle.options.lock().family.prefixes } else { None };
        let walk = db.walk(handle, &options);
        let error = if let Walk::Refused(error) = &walk { Some(error.clone()) } else { None };
        let is_watchful = prefixes.is_some() || seen.is_some();
        Self {
            walk,
            is_valid: false,
            is_watchful,
            error,
            prefixes,
            prefix: None,
            is_prefix_a_range: false,
            seen,
            options,
            handle: handle.clone(),
            db,
        }
    }

    /// Whether it is at an entry.
    #[inline]
    pub fn valid(&self) -> bool {
        self.is_valid
    }

    /// The failure of its last move, if there was one.
    pub fn status(&self) -> Result<(), Error> {
        self.error.clone().map_or(Ok(()), Err)
    }

    /// Lets it see the family as it is now, even if it was made with a snapshot. Seek again after this.
    pub fn refresh(&mut self) -> Result<(), Error> {
        self.options.snapshot = None;
        if !self.is_watchful && self.db.renew(&mut self.walk, &self.handle, &self.options) {
            (self.is_valid, self.error) = (false, None);
        } else {
            *self = Self::new(self.db, &self.handle, std::mem::take(&mut self.options));
        }
        self.status()
    }

    /// Goes to the first key.
    pub fn seek_to_first(&mut self) {
        self.go(None, Forward);
    }

    /// Goes to the last key.
    pub fn seek_to_last(&mut self) {
        self.go(None, Reverse);
    }

    /// Goes to the first key at or after `key`.
    #[inline]
    pub fn seek<K: AsRef<[u8]>>(&mut self, key: K) {
        self.go(Some(key.as_ref()), Forward);
    }

    /// Goes to the last key at or before `key`.
    #[inline]
    pub fn seek_for_prev<K: AsRef<[u8]>>(&mut self, key: K) {
        self.go(Some(key.as_ref()), Reverse);
    }

    /// Goes to the next key, if it is at one.
    #[inline(always)]
    #[allow(clippy::should_implement_trait, reason = "the name is the `rocksdb` crate's")]
    pub fn next(&mut self) {
        self.step(Forward);
    }

    /// Goes to the previous key, if it is at one.
    #[inline(always)]
    pub fn prev(&mut self) {
        self.step(Reverse);
    }

    /// The key and the value that it is at.
    #[inline(always)]
    pub fn item(&self) -> Option<(&[u8], &[u8])> {
        if self.is_valid { self.walk.entry() } else { None }
    }

    /// The key that it is at.
    #[inline]
    pub fn key(&self) -> Option<&[u8]> {
        self.item().map(|(key, _)| key)
    }

    /// The value that it is at.
    #[inline]
    pub fn value(&self) -> Option<&[u8]> {
        self.item().map(|(_, value)| value)
    }

    /// The timestamp of the entry that it is at, which is empty in a family without them.
    pub fn timestamp(&self) -> Option<&[u8]> {
        self.is_valid.then(|| self.walk.timestamp())
    }

    #[inline]
    pub(super) fn go(&mut self, key: Option<&[u8]>, direction: Direction) {
        self.error = None;
        self.follow_writes();
        if let Some(prefixes) = self.prefixes {
            return self.go_to_prefix(prefixes, key, direction);
        }
        let moved = self.walk.seek(key, direction);
        self.arrive(moved);
    }

    fn go_to_prefix(&mut self, prefixes: Prefixes, key: Option<&[u8]>, direction: Direction) {
        // As in RocksDB, a seek to an end takes its prefix from the bound there, or else from the key that it finds.
        let bound = if matches!(direction, Forward) { &self.options.lower_bound } else { &self.options.upper_bound };
        let Some(start) = key.map(Cow::Borrowed).or_else(|| bound.clone().map(Cow::Owned)) else {
            self.set_prefix(None);
            let moved = self.walk.seek(None, direction);
            self.arrive(moved);
            if let Some(found) = self.key().map(<[u8]>::to_vec) {
                self.go_to_prefix(prefixes, Some(&found), direction);
            }
            return;
        };
        self.set_prefix(prefixes.of(&start).map(|prefix| (prefix, start.starts_with(prefix))));
        let moved = self.walk.seek(key, direction);
        self.arrive(moved);
        self.keep_to_prefix();
    }

    /// Takes a prefix, and whether its keys start with it. A program's own extractor may take it from elsewhere.
    fn set_prefix(&mut self, prefix: Option<(&[u8], bool)>) {
        if self.prefix.as_deref() != prefix.map(|(prefix, _)| prefix) {
            let is_range = prefix.is_some_and(|(_, is_leading)| is_leading) && self.handle.is_bytewise();
            self.prefix = prefix.map(|(prefix, _)| prefix.to_vec());
            if std::mem::replace(&mut self.is_prefix_a_range, is_range) || is_range {
                self.bound_cursor();
            }
        }
    }

    /// Gives the cursor the bounds of the prefix too, or it would pass every deleted key beyond to find a live one.
    fn bound_cursor(&mut self) {
        let Walk::Plain(cursor) = &mut self.walk else { return };
        let prefix = self.prefix.as_deref().filter(|_| self.is_prefix_a_range);
        let after = self.prefixes.zip(prefix).and_then(|(prefixes, prefix)| prefixes.end_of(prefix));
        let start = self.options.lower_bound.as_deref().max(prefix);
        let end = self.options.upper_bound.as_deref().into_iter().chain(after.as_deref()).min();
        *cursor =
            ebbdb::compat::cursor_beside(cursor, (start.map_or(Unbounded, Included), end.map_or(Unbounded, Excluded)));
    }

    #[inline(always)]
    pub(super) fn step(&mut self, direction: Direction) {
        if !self.is_valid {
            return;
        }
        if self.is_watchful {
            return self.step_watchfully(direction);
        }
        let moved = self.walk.step(direction);
        self.arrive(moved);
    }

    #[inline(never)]
    fn step_watchfully(&mut self, direction: Direction) {
        let moved = match self.follow_writes().as_deref().and_then(Walk::entry) {
            None => self.walk.step(direction),
            // The key may be gone, so the new cursor first goes to it or just short of it.
            Some((key, _)) => self.walk.seek(Some(key), direction.reversed()).and_then(|is_at_key| {
                if is_at_key { self.walk.step(direction) } else { self.walk.seek(None, direction) }
            }),
        };
        self.arrive(moved);
        self.keep_to_prefix();
    }

    /// Gives a tailing iterator a new cursor if there have been writes, and returns the old one.
    #[inline]
    fn follow_writes(&mut self) -> Option<Box<Walk>> {
        let seen = self.seen.as_mut()?;
        let latest = self.db.core().db.sequence();
        if std::mem::replace(seen, latest) == latest {
            return None;
        }
        let old = std::mem::replace(&mut self.walk, self.db.walk(&self.handle, &self.options));
        if self.is_prefix_a_range {
            self.bound_cursor();
        }
        Some(Box::new(old))
    }

    #[inline(always)]
    fn arrive(&mut self, moved: Result<bool>) {
        self.is_valid = moved.unwrap_or_else(|error| {
            self.error = Some(error);
            false
        });
    }

    fn keep_to_prefix(&mut self) {
        if let (Some(prefixes), Some(prefix), Some(key)) = (self.prefixes, &self.prefix, self.key()) {
            self.is_valid = prefixes.of(key) == Some(prefix);
        }
    }
}
