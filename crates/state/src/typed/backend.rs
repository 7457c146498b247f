//! A backend with a type for its keys.

use std::fmt;
use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};
use std::sync::Arc;

use ebbdb::{Error, Result};
use serde::Serialize;

use super::keys::in_layout;
use super::namespaces::Namespaces;
use crate::shape::Shape;
use crate::{Codec, raw};

/// The state and the timers of one task, by keys of the type `K`. [`BackendBuilder`](crate::BackendBuilder) opens one.
///
/// `K` may be a borrowed form such as `str`. The calls that need no type, for checkpoints, the watermark and sizes,
/// are those of [`raw::Backend`].
pub struct Backend<K: ?Sized + ToOwned> {
    pub(super) raw: raw::Backend,
    pub(super) key_codec: Arc<dyn Codec<K>>,
    pub(super) namespaces: Namespaces,
    buffers: Buffers,
}

/// Kept between calls, so that encoding allocates nothing.
#[derive(Debug, Default)]
pub(super) struct Buffers {
    pub(super) key: Vec<u8>,
    pub(super) value: Vec<u8>,
}

/// One key in one namespace of the type `N`, in which states are read and written.
pub struct Scope<'a, N = ()> {
    pub(super) raw: raw::Scope<'a>,
    pub(super) buffers: &'a mut Buffers,
    namespace: PhantomData<fn(N)>,
}

impl<K: ?Sized + ToOwned + 'static> Backend<K> {
    pub(crate) fn new(mut raw: raw::Backend, mut key_codec: Arc<dyn Codec<K>>, shape: Option<Shape>) -> Result<Self> {
        if let Some(shape) = shape {
            let layout = raw.metadata.key_layout(&shape)?;
            raw.metadata.key_shape = Some(layout.stored.clone());
            key_codec = in_layout(key_codec, layout);
        }
        Ok(Self { raw, key_codec, namespaces: Namespaces::default(), buffers: Buffers::default() })
    }

    /// The scope of `key`, for states that have no namespace. It is an error if the backend does not own its group.
    #[inline]
    pub fn key(&mut self, key: &K) -> Result<Scope<'_>> {
        let group = self.group_of(key)?;
        Ok(Scope {
            raw: self.raw.scope(group, &self.buffers.key, &[])?,
            buffers: &mut self.buffers,
            namespace: PhantomData,
        })
    }

    /// The scope of `key` in `namespace`, such as a window. Namespaces are encoded by [`Compact`](crate::Compact).
    ///
    /// It is an error if the namespace's type has changed so that a declared state's rows would not be found.
    #[inline]
    pub fn key_in<N: Serialize>(&mut self, key: &K, namespace: &N) -> Result<Scope<'_, N>> {
        let group = self.group_of(key)?;
        let buffers = &mut self.buffers;
        buffers.value.clear();
        self.namespaces.encode(namespace, &mut self.raw.metadata, &mut buffers.value)?;
        Ok(Scope { raw: self.raw.scope(group, &buffers.key, &buffers.value)?, buffers, namespace: PhantomData })
    }

    /// The key group of `key`, whether or not this backend owns it. [`KeyGroups::task_of`](crate::KeyGroups::task_of)
    /// says who does.
    #[inline]
    pub fn group_of(&mut self, key: &K) -> Result<u16> {
        let encoded = &mut self.buffers.key;
        encoded.clear();
        self.key_codec.encode(key, encoded).map_err(|why| Error::invalid(format!("cannot encode the key: {why}")))?;
        Ok(self.raw.key_groups().group_of(encoded))
    }

    /// As [`raw::Backend::close`].
    pub fn close(self) -> Result<()> {
        self.raw.close()
    }
}

impl<K: ?Sized + ToOwned> Deref for Backend<K> {
    type Target = raw::Backend;

    fn deref(&self) -> &raw::Backend {
        &self.raw
    }
}

impl<K: ?Sized + ToOwned> DerefMut for Backend<K> {
    fn deref_mut(&mut self) -> &mut raw::Backend {
        &mut self.raw
    }
}

impl<K: ?Sized + ToOwned> fmt::Debug for Backend<K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.raw.fmt(f)
    }
}

impl<N> fmt::Debug for Scope<'_, N> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.raw.fmt(f)
    }
}
