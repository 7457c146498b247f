//! One value for each key.

use ebbdb::Result;
use serde::de::DeserializeOwned;

use super::declaration::Handle;
use crate::{Backend, Declaration, Keys, Kind, Scope};

/// One `V` for each key and namespace.
#[derive(Debug)]
pub struct ValueState<V: ?Sized + ToOwned, N = ()>(pub(super) Handle<V, N>);

impl<K: ?Sized + ToOwned> Backend<K> {
    /// Declares a value state. As for every kind, it is an error if the name has another kind or codec.
    pub fn value<V: ?Sized + ToOwned + 'static, N>(
        &mut self,
        declaration: impl Into<Declaration<V>>,
    ) -> Result<ValueState<V, N>> {
        declaration.into().declare(self, Kind::Value).map(ValueState)
    }
}

impl<V: ?Sized + ToOwned + 'static, N> ValueState<V, N> {
    /// The value.
    #[inline]
    pub fn get(&self, scope: &mut Scope<'_, N>) -> Result<Option<V::Owned>> {
        let group = scope.raw.group();
        scope.raw.value(self.0.state, |bytes| self.0.coder.decode(group, bytes))?.transpose()
    }

    /// Sets the value.
    #[inline]
    pub fn set(&self, scope: &mut Scope<'_, N>, value: &V) -> Result<()> {
        scope.raw.set_value(self.0.state, self.0.coder.encode(value, &mut scope.buffers.value)?)
    }

    /// Each key and namespace that has a value.
    pub fn keys<K: ?Sized + ToOwned + 'static>(&self, backend: &mut Backend<K>) -> Result<Keys<K, N>>
    where
        N: DeserializeOwned,
    {
        Keys::new(backend, self.0.state)
    }

    /// Removes the value.
    #[inline]
    pub fn clear(&self, scope: &mut Scope<'_, N>) -> Result<()> {
        scope.raw.clear(self.0.state)
    }
}
