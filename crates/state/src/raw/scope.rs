//! Values, lists and timers of one key and namespace.

use std::fmt;

use ebbdb::Result;

use super::states::States;
use super::{Elements, State, row};
use crate::{Kind, Millis};

/// The state of one key in one namespace. Each call names a state, which must be of the kind that the call is for.
pub struct Scope<'a> {
    pub(super) states: &'a mut States,
    /// The key of the scope's rows, and after `prefix_bytes` that of the last map entry used.
    pub(super) row: &'a mut Vec<u8>,
    pub(super) prefix_bytes: usize,
    scratch: &'a mut Vec<u8>,
}

impl<'a> Scope<'a> {
    #[inline]
    pub(super) fn new(states: &'a mut States, row: &'a mut Vec<u8>, scratch: &'a mut Vec<u8>) -> Self {
        Self { states, prefix_bytes: row.len(), row, scratch }
    }

    /// Lends the value of a value, reducing or aggregating state to `read`.
    #[inline]
    pub fn value<T>(&mut self, state: State, read: impl FnOnce(&[u8]) -> T) -> Result<Option<T>> {
        self.read_row(state, Kind::Value, self.prefix(), read)
    }

    /// Sets that value.
    #[inline]
    pub fn set_value(&mut self, state: State, value: &[u8]) -> Result<()> {
        self.states.writable(state, Kind::Value)?.put(self.prefix(), value)
    }

    /// As [`value`](Self::value), for a caller who is about to set it, so that no TTL needs refreshing.
    #[inline]
    pub(crate) fn value_to_replace<T>(&self, state: State, read: impl FnOnce(&[u8]) -> T) -> Result<Option<T>> {
        self.states.get(state, Kind::Value)?.family.get_with(self.prefix(), read)
    }

    /// Lends a list's elements to `read`, unless it has none.
    #[inline]
    pub fn list<T>(&mut self, state: State, read: impl FnOnce(Elements<'_>) -> T) -> Result<Option<T>> {
        self.read_row(state, Kind::List, self.prefix(), |bytes| read(Elements(bytes)))
    }

    /// Adds elements to the end of a list, without reading it.
    #[inline]
    pub fn append(&mut self, state: State, elements: impl IntoIterator<Item: AsRef<[u8]>>) -> Result<()> {
        self.frame_all(elements);
        let family = self.states.writable(state, Kind::List)?;
        if self.scratch.is_empty() { Ok(()) } else { family.merge(self.prefix(), &self.scratch) }
    }

    /// Replaces a list.
    pub fn set_list(&mut self, state: State, elements: impl IntoIterator<Item: AsRef<[u8]>>) -> Result<()> {
        self.frame_all(elements);
        let family = self.states.writable(state, Kind::List)?;
        if self.scratch.is_empty() { family.delete(self.prefix()) } else { family.put(self.prefix(), &self.scratch) }
    }

    /// Removes a value, a list or a whole map, in a time that does not grow with its size.
    #[inline]
    pub fn clear(&mut self, state: State) -> Result<()> {
        match self.states.any(state)?.kind {
            Kind::Map => self.clear_map(state),
            Kind::List => self.states.get(state, Kind::List)?.family.delete(self.prefix()),
            _ => self.states.get(state, Kind::Value)?.family.delete(self.prefix()),
        }
    }

    /// Adds a timer, unless the set has it already. One whose time has passed is due at once.
    #[inline]
    pub fn register_timer(&mut self, timers: State, time: Millis) -> Result<()> {
        row::write_timer(&self.row[..self.prefix_bytes], time, self.scratch);
        self.states.queue(timers)?.1.insert(self.scratch)
    }

    /// Removes a timer, if the set has it.
    pub fn delete_timer(&mut self, timers: State, time: Millis) -> Result<()> {
        row::write_timer(&self.row[..self.prefix_bytes], time, self.scratch);
        self.states.queue(timers)?.1.remove(self.scratch)
    }

    #[inline]
    pub(crate) fn group(&self) -> u16 {
        row::group_of(self.row)
    }

    #[inline]
    pub(super) fn prefix(&self) -> &[u8] {
        &self.row[..self.prefix_bytes]
    }

    /// Reads a row, and writes it again if reads refresh its TTL.
    #[inline]
    pub(super) fn read_row<T>(
        &self,
        state: State,
        shape: Kind,
        row: &[u8],
        read: impl FnOnce(&[u8]) -> T,
    ) -> Result<Option<T>> {
        let declared = self.states.get(state, shape)?;
        if !declared.is_refreshed_by_reads() {
            return declared.family.get_with(row, read);
        }
        // A copy, since a write may wait for a flush, and should not hold a read open meanwhile.
        let Some(value) = declared.family.get(row)? else { return Ok(None) };
        self.states.writable(state, shape)?.put(row, &value)?;
        Ok(Some(read(&value)))
    }

    #[inline]
    fn frame_all(&mut self, elements: impl IntoIterator<Item: AsRef<[u8]>>) {
        self.scratch.clear();
        elements.into_iter().for_each(|element| row::frame(element.as_ref(), self.scratch));
    }
}

impl fmt::Debug for Scope<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Scope").field(&self.prefix().escape_ascii().to_string()).finish()
    }
}
