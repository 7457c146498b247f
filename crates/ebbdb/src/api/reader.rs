//! The ways to read a family.

use std::fmt;
use std::sync::Arc;

use ebbdb_base::{Bytes, Error, FamilyId, KeyHash, Result, Span};
use ebbdb_tree::ReadPoint;

use super::{Db, Snapshot};
use crate::events::Reads;
use crate::family::{FamilyState, SuperVersionGuard};
use crate::key_range::{KeyRange, span};
use crate::read::{self, BatchView, Cursor, Get, Iter, PrefetchHint, Scope};

/// How many keys of a multi-get have their cache misses under way at once.
const PREFETCHED_KEYS: usize = 8;

/// Reads one family: as it is now, through a [`Family`](crate::Family), or as it was, through [`Snapshot::read`].
///
/// No read returns an entry that has expired.
#[derive(Clone)]
pub struct Reader {
    pub(super) db: Db,
    pub(super) state: Arc<FamilyState>,
    pub(super) snapshot: Option<Snapshot>,
    pub(super) batch_view: Option<BatchView>,
}

impl Reader {
    /// The family's name.
    pub fn name(&self) -> &str {
        &self.state.name
    }

    /// The family's id in its database, by which a [`Write`](crate::Write) names it.
    #[inline]
    pub fn id(&self) -> FamilyId {
        self.state.id
    }

    /// The value of `key`.
    #[inline]
    pub fn get(&self, key: impl AsRef<[u8]>) -> Result<Option<Bytes>> {
        self.get_with(key, Bytes::copy_from_slice)
    }

    /// Lends the value of `key` to `read`, with no copy, and returns what that makes of it.
    ///
    /// ```
    /// # let dir = tempfile::tempdir().unwrap();
    /// # let db = ebbdb::Db::builder().open_or_create(dir.path())?;
    /// # let users = db.family("users", Default::default())?;
    /// users.put("u/17", "Ines")?;
    /// assert_eq!(users.get_with("u/17", |name| name.len())?, Some(4));
    /// # Ok::<(), ebbdb::Error>(())
    /// ```
    #[inline]
    pub fn get_with<T>(&self, key: impl AsRef<[u8]>, read: impl FnOnce(&[u8]) -> T) -> Result<Option<T>> {
        let key = key.as_ref();
        self.get_through(self.snapshot(), self.batch_view.as_ref(), key, KeyHash::of(key), read)
    }

    /// Whether `key` has a value.
    pub fn contains(&self, key: impl AsRef<[u8]>) -> Result<bool> {
        Ok(self.get_with(key, |_| ())?.is_some())
    }

    /// The values of `keys`, in their order and all as of one moment.
    ///
    /// ```
    /// # let dir = tempfile::tempdir().unwrap();
    /// # let db = ebbdb::Db::builder().open_or_create(dir.path())?;
    /// # let users = db.family("users", Default::default())?;
    /// users.put("u/17", "Ines")?;
    /// assert_eq!(users.multi_get(["u/17", "u/99"])?, [Some("Ines".into()), None]);
    /// # Ok::<(), ebbdb::Error>(())
    /// ```
    pub fn multi_get<K: AsRef<[u8]>>(&self, keys: impl IntoIterator<Item = K>) -> Result<Vec<Option<Bytes>>> {
        self.multi_get_with(keys, Bytes::copy_from_slice)
    }

    /// As [`multi_get`](Self::multi_get), but lends each value to `read`, as [`get_with`](Self::get_with) does.
    pub fn multi_get_with<K: AsRef<[u8]>, T>(
        &self,
        keys: impl IntoIterator<Item = K>,
        mut read: impl FnMut(&[u8]) -> T,
    ) -> Result<Vec<Option<T>>> {
        let keys: Vec<_> = keys.into_iter().map(|key| (KeyHash::of(key.as_ref()), key)).collect();
        let (view, read_point) = self.read_point()?;
        let mut values = Vec::with_capacity(keys.len());
        for chunk in keys.chunks(PREFETCHED_KEYS) {
            chunk.iter().for_each(|(hash, key)| read::prefetch(&view, key.as_ref(), *hash));
            let hints: [_; PREFETCHED_KEYS] = std::array::from_fn(|at| {
                chunk.get(at).and_then(|(hash, key)| PrefetchHint::to(&view, key.as_ref(), *hash))
            });
            for ((hash, key), hint) in chunk.iter().zip(hints) {
                let mut get = Get::new(&self.state, &view, &read_point, key.as_ref());
                get.hint = hint;
                values.push(self.finish(get, self.batch_view.as_ref(), *hash, &mut read)?);
            }
        }
        Ok(values)
    }

    /// Every entry, in order.
    pub fn iter(&self) -> Iter {
        self.range(..)
    }

    /// The entries in `range`, in order.
    ///
    /// ```
    /// # let dir = tempfile::tempdir().unwrap();
    /// # let db = ebbdb::Db::builder().open_or_create(dir.path())?;
    /// # let letters = db.family("letters", Default::default())?;
    /// for key in ["a", "b", "c", "d"] {
    ///     letters.put(key, "")?;
    /// }
    /// let keys: Vec<_> = letters.range("b"..="c").rev().map(|entry| Ok(entry?.0)).collect::<ebbdb::Result<_>>()?;
    /// assert_eq!(keys, ["c", "b"]);
    /// # Ok::<(), ebbdb::Error>(())
    /// ```
    pub fn range(&self, range: impl KeyRange) -> Iter {
        Iter::new(self.cursor(range))
    }

    /// The entries whose keys begin with `prefix`, in order. Under a custom comparator this looks at every key.
    pub fn prefix(&self, prefix: impl AsRef<[u8]>) -> Iter {
        Iter::new(self.prefix_cursor(prefix))
    }

    /// A cursor that keeps within `range`.
    pub fn cursor(&self, range: impl KeyRange) -> Cursor {
        Cursor::new(self.scope(span(&range)))
    }

    /// A cursor that keeps to the keys that begin with `prefix`.
    pub fn prefix_cursor(&self, prefix: impl AsRef<[u8]>) -> Cursor {
        Cursor::new(self.scope(Span::ALL).map(|scope| {
            if scope.view.tree.order.is_bytewise() {
                Scope { span: Span::with_prefix(prefix.as_ref()), ..scope }
            } else {
                Scope { prefix: Some(Bytes::copy_from_slice(prefix.as_ref())), ..scope }
            }
        }))
    }

    pub(crate) fn state(&self) -> &Arc<FamilyState> {
        &self.state
    }

    pub(crate) fn snapshot(&self) -> Option<&Snapshot> {
        self.snapshot.as_ref()
    }

    /// The same moment, with `batch_view` in place of any uncommitted writes.
    pub(crate) fn under(&self, batch_view: Option<BatchView>) -> Self {
        Self { batch_view, ..self.clone() }
    }

    #[inline]
    pub(crate) fn check_in(&self, db: &Db) -> Result<()> {
        if self.db.is_same(db) {
            return Ok(());
        }
        Err(Error::invalid(format!("the family {:?} is of another database", self.name())))
    }

    #[inline]
    pub(crate) fn get_through<T>(
        &self,
        snapshot: Option<&Snapshot>,
        batch_view: Option<&BatchView>,
        key: &[u8],
        hash: KeyHash,
        read: impl FnOnce(&[u8]) -> T,
    ) -> Result<Option<T>> {
        let (view, read_point) = self.read_point_of(snapshot)?;
        self.finish(Get::new(&self.state, &view, &read_point, key), batch_view, hash, read)
    }

    #[inline]
    fn finish<T>(
        &self,
        mut get: Get<'_>,
        batch_view: Option<&BatchView>,
        hash: KeyHash,
        read: impl FnOnce(&[u8]) -> T,
    ) -> Result<Option<T>> {
        get.tally.add(Reads::Gets, 1);
        if let Some(batch_view) = batch_view {
            return get.run_under(batch_view, hash, read);
        }
        get.run(hash, read)
    }

    fn scope(&self, span: Span) -> Result<Scope> {
        let (view, read_point) = self.read_point()?;
        Ok(Scope {
            family: self.state.clone(),
            view: Arc::clone(&view),
            read_point,
            span,
            prefix: None,
            batch_view: self.batch_view.clone(),
        })
    }

    #[inline]
    fn read_point(&self) -> Result<(SuperVersionGuard, ReadPoint)> {
        self.read_point_of(self.snapshot())
    }

    #[inline]
    fn read_point_of(&self, snapshot: Option<&Snapshot>) -> Result<(SuperVersionGuard, ReadPoint)> {
        let Some(snapshot) = snapshot else { return self.state.present() };
        self.check_in(snapshot.db())?;
        self.state.at(snapshot.moment())
    }
}

impl Cursor {
    /// Has it see what a new cursor of `reader` would, within the same bounds, and leaves it nowhere. That is cheaper
    /// than making one, for a loop that reads its own writes.
    ///
    /// ```
    /// # let dir = tempfile::tempdir().unwrap();
    /// # let db = ebbdb::Db::builder().open_or_create(dir.path())?;
    /// # let jobs = db.family("jobs", Default::default())?;
    /// let mut cursor = jobs.prefix_cursor("due/");
    /// jobs.put("due/1", "wash up")?;
    /// assert_eq!(cursor.seek_first()?, None);
    /// cursor.refresh(&jobs)?;
    /// assert_eq!(cursor.next()?.unwrap().1, b"wash up");
    /// # Ok::<(), ebbdb::Error>(())
    /// ```
    pub fn refresh(&mut self, reader: &Reader) -> Result<()> {
        if !Arc::ptr_eq(&self.scope()?.family, &reader.state) {
            return Err(Error::invalid(format!("the cursor is not of the family {:?}", reader.name())));
        }
        let (view, read_point) = reader.read_point()?;
        self.move_to(&view, read_point, reader.batch_view.as_ref())
    }
}

impl fmt::Debug for Reader {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Reader").field("family", &self.name()).field("snapshot", &self.snapshot).finish()
    }
}
