//! Maps, with a row for each entry.

use std::marker::PhantomData;

use ebbdb::{Cursor, Durability, Family, Result};

use super::states::Declared;
use super::{Scope, State, row};
use crate::Kind;

/// A map of up to this many entries is cleared one by one. A range tombstone costs every later read a little, which
/// only a large map repays.
const ENTRIES_DELETED_SINGLY: usize = 64;

impl Scope<'_> {
    /// Lends the value of a map's entry to `read`.
    #[inline]
    pub fn entry<T>(&mut self, state: State, key: &[u8], read: impl FnOnce(&[u8]) -> T) -> Result<Option<T>> {
        self.select_entry(key);
        self.read_row(state, Kind::Map, self.row, read)
    }

    /// Sets a map's entry.
    #[inline]
    pub fn insert_entry(&mut self, state: State, key: &[u8], value: &[u8]) -> Result<()> {
        self.select_entry(key);
        self.states.writable(state, Kind::Map)?.put(&self.row, value)
    }

    /// Removes a map's entry, if it is there.
    pub fn remove_entry(&mut self, state: State, key: &[u8]) -> Result<()> {
        self.select_entry(key);
        self.states.get(state, Kind::Map)?.family.delete(&self.row)
    }

    /// A map's entries, in the order of their keys' bytes.
    pub fn entries(&mut self, state: State) -> Result<Entries<'_>> {
        let declared = self.states.get(state, Kind::Map)?;
        Ok(Entries {
            cursor: declared.family.prefix_cursor(self.prefix()),
            family: &declared.family,
            is_refreshed_by_reads: declared.is_refreshed_by_reads(),
            prefix_bytes: self.prefix_bytes,
            scope: PhantomData,
        })
    }

    /// Whether a map has no entry. This refreshes no TTL.
    pub fn is_map_empty(&self, state: State) -> Result<bool> {
        Ok(self.states.get(state, Kind::Map)?.family.prefix_cursor(self.prefix()).next()?.is_none())
    }

    pub(super) fn clear_map(&mut self, state: State) -> Result<()> {
        let (Declared { family, refills, .. }, prefix) = (self.states.map_mut(state)?, &self.row[..self.prefix_bytes]);
        let entries = match refills.entries_of(prefix) {
            Some(entries) => delete_all(family, prefix).map(|()| entries),
            None => delete_found(family, prefix),
        }?;
        refills.note_clear(prefix, entries);
        Ok(())
    }

    #[inline]
    fn select_entry(&mut self, key: &[u8]) {
        self.row.truncate(self.prefix_bytes);
        self.row.extend_from_slice(key);
    }
}

fn delete_all(family: &Family, prefix: &[u8]) -> Result<()> {
    family.delete_range(prefix..&row::after_prefix(prefix))
}

/// Clears a map in the way that suits its size, and says how many entries it saw.
fn delete_found(family: &Family, prefix: &[u8]) -> Result<usize> {
    let (mut cursor, mut deletes) = (family.prefix_cursor(prefix), family.db().batch());
    while let Some((row, _)) = cursor.next()? {
        if deletes.len() == ENTRIES_DELETED_SINGLY {
            return delete_all(family, prefix).map(|()| ENTRIES_DELETED_SINGLY);
        }
        deletes.delete(family, row);
    }
    let entries = deletes.len();
    if entries == 0 { Ok(0) } else { deletes.commit(Durability::Unlogged).map(|()| entries) }
}

/// Walks a map, lending each entry until the next.
#[derive(Debug)]
pub struct Entries<'a> {
    cursor: Cursor,
    family: &'a Family,
    is_refreshed_by_reads: bool,
    prefix_bytes: usize,
    /// The map must not change meanwhile, or a refresh would write an old value back.
    scope: PhantomData<&'a mut ()>,
}

impl Entries<'_> {
    /// The next key and its value.
    #[inline]
    #[allow(clippy::should_implement_trait, reason = "`Iterator` cannot lend")]
    pub fn next(&mut self) -> Result<Option<(&[u8], &[u8])>> {
        let Some((row, value)) = self.cursor.next()? else { return Ok(None) };
        if self.is_refreshed_by_reads {
            self.family.put(row, value)?;
        }
        Ok(Some((&row[self.prefix_bytes..], value)))
    }

    /// Removes the entry that [`next`](Self::next) last returned.
    pub fn remove(&mut self) -> Result<()> {
        self.cursor.entry().map_or(Ok(()), |(row, _)| self.family.delete(row))
    }
}
