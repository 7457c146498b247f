//! Keys in their stored layout, and the listing of a state's keys.

use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;

use ebbdb::{Error, Result};
use serde::de::DeserializeOwned;

use super::namespaces::decode_namespace;
use crate::shape::Layout;
use crate::{Backend, Codec, raw};

/// Makes `codec` write and read keys as `layout` stores them.
pub(super) fn in_layout<K: ?Sized + ToOwned + 'static>(codec: Arc<dyn Codec<K>>, layout: Layout) -> Arc<dyn Codec<K>> {
    if layout.needs_translation() { Arc::new(Translating { codec, layout }) } else { codec }
}

struct Translating<K: ?Sized + ToOwned> {
    codec: Arc<dyn Codec<K>>,
    layout: Layout,
}

impl<K: ?Sized + ToOwned + 'static> Codec<K> for Translating<K> {
    fn name(&self) -> &str {
        self.codec.name()
    }

    fn encode(&self, key: &K, out: &mut Vec<u8>) -> Result<(), String> {
        let mut own = Vec::new();
        self.codec.encode(key, &mut own)?;
        self.layout.to_stored(&own, out)
    }

    fn decode(&self, bytes: &[u8]) -> Result<K::Owned, String> {
        self.codec.decode(&self.layout.to_current(bytes)?)
    }
}

/// Each key and namespace in which a state held anything when the listing began. After an error it ends.
///
/// It does not borrow the backend, so the state can be read, changed and checkpointed meanwhile.
pub struct Keys<K: ?Sized + ToOwned, N = ()> {
    /// `None` after an error.
    raw: Option<raw::Keys>,
    key_codec: Arc<dyn Codec<K>>,
    namespaces: Option<Layout>,
    namespace: PhantomData<fn() -> N>,
}

impl<K: ?Sized + ToOwned + 'static, N: DeserializeOwned> Keys<K, N> {
    pub(super) fn new(backend: &mut Backend<K>, state: raw::State) -> Result<Self> {
        let raw = Some(backend.raw.keys(state)?);
        let namespaces = backend.namespaces.for_reading::<N>(&mut backend.raw.metadata)?.cloned();
        Ok(Self { raw, key_codec: backend.key_codec.clone(), namespaces, namespace: PhantomData })
    }

    fn try_next(&mut self) -> Result<Option<(K::Owned, N)>> {
        let Some(found) = self.raw.as_mut().map_or(Ok(None), raw::Keys::next)? else { return Ok(None) };
        let failure = |part: &str, why| Error::invalid(format!("cannot decode a stored {part}: {why}"));
        Ok(Some((
            self.key_codec.decode(found.key).map_err(|why| failure("key", why))?,
            decode_namespace(self.namespaces.as_ref(), found.namespace).map_err(|why| failure("namespace", why))?,
        )))
    }
}

impl<K: ?Sized + ToOwned + 'static, N: DeserializeOwned> Iterator for Keys<K, N> {
    type Item = Result<(K::Owned, N)>;

    fn next(&mut self) -> Option<Self::Item> {
        self.try_next().inspect_err(|_| self.raw = None).transpose()
    }
}

impl<K: ?Sized + ToOwned, N> fmt::Debug for Keys<K, N> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Keys").field(&self.raw).finish()
    }
}
