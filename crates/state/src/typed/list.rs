//! A list for each key.

use ebbdb::Result;
use serde::de::DeserializeOwned;

use super::declaration::Handle;
use crate::{Backend, Declaration, Keys, Kind, Scope};

/// A list of `V` for each key and namespace. Under a TTL each element expires by itself.
///
/// A list is read whole, and can take up to 1 GiB. What outgrows memory belongs in a [map](crate::MapState).
#[derive(Debug)]
pub struct ListState<V: ?Sized + ToOwned, N = ()>(Handle<V, N>);

impl<K: ?Sized + ToOwned> Backend<K> {
    /// Declares a list state.
    pub fn list<V: ?Sized + ToOwned + 'static, N>(
        &mut self,
        declaration: impl Into<Declaration<V>>,
    ) -> Result<ListState<V, N>> {
        declaration.into().declare(self, Kind::List).map(ListState)
    }
}

impl<V: ?Sized + ToOwned + 'static, N> ListState<V, N> {
    /// The elements, oldest first. If reads refresh the TTL, this refreshes them all.
    #[inline]
    pub fn get(&self, scope: &mut Scope<'_, N>) -> Result<Vec<V::Owned>> {
        let group = scope.raw.group();
        let decoded =
            scope.raw.list(self.0.state, |list| list.map(|element| self.0.coder.decode(group, element?)).collect());
        decoded?.unwrap_or(Ok(Vec::new()))
    }

    /// Adds an element to the end, without reading the list.
    #[inline]
    pub fn push(&self, scope: &mut Scope<'_, N>, element: &V) -> Result<()> {
        scope.raw.append(self.0.state, [self.0.coder.encode(element, &mut scope.buffers.value)?])
    }

    /// Adds elements to the end, without reading the list.
    pub fn extend<'a>(&self, scope: &mut Scope<'_, N>, elements: impl IntoIterator<Item = &'a V>) -> Result<()> {
        scope.raw.append(self.0.state, self.encode_all(elements, &mut scope.buffers.value)?)
    }

    /// Replaces the list. Each element's TTL starts now.
    pub fn set<'a>(&self, scope: &mut Scope<'_, N>, elements: impl IntoIterator<Item = &'a V>) -> Result<()> {
        scope.raw.set_list(self.0.state, self.encode_all(elements, &mut scope.buffers.value)?)
    }

    /// Each key and namespace that has an element.
    pub fn keys<K: ?Sized + ToOwned + 'static>(&self, backend: &mut Backend<K>) -> Result<Keys<K, N>>
    where
        N: DeserializeOwned,
    {
        Keys::new(backend, self.0.state)
    }

    /// Removes every element.
    pub fn clear(&self, scope: &mut Scope<'_, N>) -> Result<()> {
        scope.raw.clear(self.0.state)
    }

    fn encode_all<'a, 'b>(
        &self,
        elements: impl IntoIterator<Item = &'a V>,
        buffer: &'b mut Vec<u8>,
    ) -> Result<impl Iterator<Item = &'b [u8]>> {
        buffer.clear();
        let ranges = elements.into_iter().map(|element| {
            let start = buffer.len();
            self.0.coder.append(element, buffer).map(|()| start..buffer.len())
        });
        Ok(ranges.collect::<Result<Vec<_>>>()?.into_iter().map(|range| &buffer[range]))
    }
}
