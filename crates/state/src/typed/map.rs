//! A map for each key.

use std::sync::Arc;

use ebbdb::{Error, Result};
use serde::de::DeserializeOwned;

use super::declaration::{Coder, Handle};
use super::keys::in_layout;
use crate::shape::Layout;
use crate::{Backend, Codec, Compact, Declaration, Keys, Kind, Scope, raw};

/// A map from `E` to `V` for each key and namespace. Each entry is a row of its own, so a map may be larger than
/// memory, and under a TTL each entry expires by itself.
#[derive(Debug)]
pub struct MapState<E: ?Sized + ToOwned, V: ?Sized + ToOwned, N = ()> {
    keys: Coder<E>,
    values: Handle<V, N>,
}

impl<K: ?Sized + ToOwned> Backend<K> {
    /// Declares a map state. The declaration's codec is that of the entries' values.
    pub fn map<E: ?Sized + ToOwned + 'static, V: ?Sized + ToOwned + 'static, N>(
        &mut self,
        declaration: impl Into<Declaration<V>>,
    ) -> Result<MapState<E, V, N>>
    where
        Compact: Codec<E>,
    {
        self.map_with(declaration, Compact::default())
    }

    /// As [`map`](Self::map), with a codec for the entries' keys.
    pub fn map_with<E: ?Sized + ToOwned + 'static, V: ?Sized + ToOwned + 'static, N>(
        &mut self,
        declaration: impl Into<Declaration<V>>,
        key_codec: impl Codec<E>,
    ) -> Result<MapState<E, V, N>> {
        let declaration = declaration.into();
        let codecs = format!("{} => {}", key_codec.name(), declaration.coder.codec.name());
        let name = declaration.coder.state_name.clone();
        let mut schema = self.schema(&name, Kind::Map, &codecs)?;
        let shape = key_codec.reflect().map(|reflection| reflection.shape);
        let mut key_codec: Arc<dyn Codec<E>> = Arc::new(key_codec);
        if let Some(shape) = &shape {
            let layout = Layout::of(shape, schema.shapes.map_key.as_ref())
                .map_err(|why| Error::invalid(format!("the type of the map keys of {name:?} has changed: {why}")))?;
            schema.shapes.map_key = Some(layout.stored.clone());
            key_codec = in_layout(key_codec, layout);
        }
        Ok(MapState { keys: Coder::new(name, key_codec), values: declaration.declare_under(self, schema, shape)? })
    }
}

impl<E: ?Sized + ToOwned + 'static, V: ?Sized + ToOwned + 'static, N> MapState<E, V, N> {
    /// The value of `key`.
    #[inline]
    pub fn get(&self, scope: &mut Scope<'_, N>, key: &E) -> Result<Option<V::Owned>> {
        let key = self.keys.encode(key, &mut scope.buffers.key)?;
        let group = scope.raw.group();
        scope.raw.entry(self.values.state, key, |bytes| self.values.coder.decode(group, bytes))?.transpose()
    }

    /// Whether `key` has a value. For a TTL this is a read.
    pub fn contains(&self, scope: &mut Scope<'_, N>, key: &E) -> Result<bool> {
        let key = self.keys.encode(key, &mut scope.buffers.key)?;
        Ok(scope.raw.entry(self.values.state, key, |_| ())?.is_some())
    }

    /// Sets the value of `key`.
    #[inline]
    pub fn insert(&self, scope: &mut Scope<'_, N>, key: &E, value: &V) -> Result<()> {
        let key = self.keys.encode(key, &mut scope.buffers.key)?;
        scope.raw.insert_entry(self.values.state, key, self.values.coder.encode(value, &mut scope.buffers.value)?)
    }

    /// Removes `key`, if it is there.
    pub fn remove(&self, scope: &mut Scope<'_, N>, key: &E) -> Result<()> {
        scope.raw.remove_entry(self.values.state, self.keys.encode(key, &mut scope.buffers.key)?)
    }

    /// The entries, in the order of their encoded keys. For a TTL, each one that is returned has been read.
    pub fn iter<'a>(&'a self, scope: &'a mut Scope<'_, N>) -> Result<Entries<'a, E, V>> {
        let group = scope.raw.group();
        let raw = scope.raw.entries(self.values.state)?;
        Ok(Entries { raw, group, keys: &self.keys, values: &self.values.coder, has_failed: false })
    }

    /// Reads every entry, and removes those that `keep` refuses.
    pub fn retain(&self, scope: &mut Scope<'_, N>, mut keep: impl FnMut(E::Owned, V::Owned) -> bool) -> Result<()> {
        let mut entries = self.iter(scope)?;
        while let Some((key, value)) = entries.try_next()? {
            if !keep(key, value) {
                entries.raw.remove()?;
            }
        }
        Ok(())
    }

    /// Whether there is no entry. This refreshes no TTL.
    pub fn is_empty(&self, scope: &mut Scope<'_, N>) -> Result<bool> {
        scope.raw.is_map_empty(self.values.state)
    }

    /// Each key and namespace that has an entry.
    pub fn keys<K: ?Sized + ToOwned + 'static>(&self, backend: &mut Backend<K>) -> Result<Keys<K, N>>
    where
        N: DeserializeOwned,
    {
        Keys::new(backend, self.values.state)
    }

    /// Removes every entry, in a time that does not grow with their number.
    pub fn clear(&self, scope: &mut Scope<'_, N>) -> Result<()> {
        scope.raw.clear(self.values.state)
    }
}

/// The entries of a [`MapState`]. After an error it ends.
#[derive(Debug)]
pub struct Entries<'a, E: ?Sized + ToOwned, V: ?Sized + ToOwned> {
    raw: raw::Entries<'a>,
    group: u16,
    keys: &'a Coder<E>,
    values: &'a Coder<V>,
    has_failed: bool,
}

impl<E: ?Sized + ToOwned + 'static, V: ?Sized + ToOwned + 'static> Entries<'_, E, V> {
    #[inline]
    fn try_next(&mut self) -> Result<Option<(E::Owned, V::Owned)>> {
        self.raw
            .next()?
            .map(|(key, value)| Ok((self.keys.decode(self.group, key)?, self.values.decode(self.group, value)?)))
            .transpose()
    }
}

impl<E: ?Sized + ToOwned + 'static, V: ?Sized + ToOwned + 'static> Iterator for Entries<'_, E, V> {
    type Item = Result<(E::Owned, V::Owned)>;

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        if self.has_failed { None } else { self.try_next().inspect_err(|_| self.has_failed = true).transpose() }
    }
}
