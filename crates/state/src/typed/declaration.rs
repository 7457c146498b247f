//! A state's name, TTL and codec.

use std::fmt;
use std::marker::PhantomData;
use std::ops::ControlFlow;
use std::sync::Arc;

use ebbdb::{Error, Result};
use serde::de::DeserializeOwned;

use super::versions::{Upgrade, Versions};
use crate::metadata::Schema;
use crate::raw::Types;
use crate::shape::Shape;
use crate::{Backend, Codec, Compact, Kind, Ttl, raw};

/// How many stored values a declaration looks at when the type has changed.
const VALUES_TRIED: usize = 256;

/// Describes a state whose values are of the type `V`. Where the defaults will do, a name serves as one.
///
/// ```
/// use std::time::Duration;
/// use ebbdb_state::{Backend, BackendBuilder, Declaration, ListState, Ttl, Verbatim};
///
/// # let dir = tempfile::tempdir().unwrap();
/// # let mut backend: Backend<u64> = BackendBuilder::new().open(dir.path())?;
/// let hour = Ttl::after_write(Duration::from_secs(3600));
/// let prices: ListState<f64> = backend.list("prices")?;
/// let pages: ListState<str> = backend.list(Declaration::with_codec("pages", Verbatim).ttl(hour))?;
/// # Ok::<(), ebbdb_state::Error>(())
/// ```
#[must_use]
pub struct Declaration<V: ?Sized + ToOwned> {
    pub(super) coder: Coder<V>,
    ttl: Option<Ttl>,
    upgrades: Vec<Upgrade<V::Owned>>,
}

impl<V: ?Sized + ToOwned + 'static> Declaration<V> {
    /// A state with the [`Compact`] codec and no TTL.
    pub fn new(name: &str) -> Self
    where
        Compact: Codec<V>,
    {
        Self::with_codec(name, Compact::default())
    }

    /// A state with another codec.
    pub fn with_codec(name: &str, codec: impl Codec<V>) -> Self {
        Self { coder: Coder::new(name.into(), Arc::new(codec)), ttl: None, upgrades: Vec::new() }
    }

    /// Gives it a TTL. One that differs from the last run's applies to what is stored too, but brings back nothing
    /// that has expired.
    pub fn ttl(self, ttl: impl Into<Option<Ttl>>) -> Self {
        Self { ttl: ttl.into(), ..self }
    }

    /// Reads the values that were written as an `Old` through `upgrade`, each time that one is read. Give one for each
    /// earlier type that today's cannot read by itself. `Old` is known by its shape, whatever it was called then.
    ///
    /// ```
    /// use ebbdb_state::{Backend, BackendBuilder, Declaration, ValueState};
    ///
    /// # let dir = tempfile::tempdir().unwrap();
    /// # let mut backend: Backend<str> = BackendBuilder::new().open(dir.path())?;
    /// let balance: ValueState<i64> = backend.value(Declaration::new("balance").upgrade(|old: u32| old.into()))?;
    /// # Ok::<(), ebbdb_state::Error>(())
    /// ```
    pub fn upgrade<Old: DeserializeOwned + 'static>(
        mut self,
        upgrade: impl Fn(Old) -> V::Owned + Send + Sync + 'static,
    ) -> Self {
        self.upgrades.push(Upgrade::new(upgrade));
        self
    }

    pub(super) fn declare<K: ?Sized + ToOwned, N>(self, backend: &mut Backend<K>, kind: Kind) -> Result<Handle<V, N>> {
        let schema = backend.schema(&self.coder.state_name, kind, self.coder.codec.name())?;
        self.declare_under(backend, schema, None)
    }

    pub(super) fn declare_under<K: ?Sized + ToOwned, N>(
        self,
        backend: &mut Backend<K>,
        mut schema: Schema,
        map_key: Option<Shape>,
    ) -> Result<Handle<V, N>> {
        let Self { mut coder, ttl, upgrades } = self;
        let (name, reflection) = (coder.state_name.clone(), coder.codec.reflect());
        if let Some(current) = &reflection {
            let history = &mut schema.shapes.values;
            let tag = history.record(&current.shape, backend.key_groups().range());
            if history.has_tags() {
                let versions = Versions::new(history, tag, current, &upgrades).map_err(|why| coder.refusal(&why))?;
                coder.try_stored_values(&versions, backend)?;
                coder.versions = Some(versions);
            }
        } else if !upgrades.is_empty() {
            return Err(Error::invalid(format!("{name:?} has an upgrade, which only the codec `Compact` can use")));
        }
        let types = Types { value: reflection.map(|reflection| reflection.shape), map_key };
        Ok(Handle { state: backend.declare_in::<N>(&name, schema, types, ttl)?, coder, namespace: PhantomData })
    }
}

impl<K: ?Sized + ToOwned> Backend<K> {
    /// Declares a state or a set of timers in namespaces of the type `N`. A refusal records nothing.
    pub(super) fn declare_in<N>(
        &mut self,
        name: &str,
        schema: Schema,
        types: Types,
        ttl: Option<Ttl>,
    ) -> Result<raw::State> {
        let namespace = self.namespaces.admit::<N>(name, &self.raw.metadata)?;
        let state = self.raw.declare_typed(name, schema, types, ttl)?;
        self.namespaces.join(namespace, &mut self.raw.metadata);
        Ok(state)
    }
}

impl<V: ?Sized + ToOwned + 'static> From<&str> for Declaration<V>
where
    Compact: Codec<V>,
{
    fn from(name: &str) -> Self {
        Self::new(name)
    }
}

/// What every kind of typed state is made of.
pub(super) struct Handle<V: ?Sized + ToOwned, N> {
    pub(super) state: raw::State,
    pub(super) coder: Coder<V>,
    namespace: PhantomData<fn(N)>,
}

/// A codec whose errors name the state.
pub(super) struct Coder<V: ?Sized + ToOwned> {
    pub(super) state_name: Arc<str>,
    pub(super) codec: Arc<dyn Codec<V>>,
    /// Set once the type has changed.
    versions: Option<Versions<V::Owned>>,
}

impl<V: ?Sized + ToOwned + 'static> Coder<V> {
    pub(super) fn new(state_name: Arc<str>, codec: Arc<dyn Codec<V>>) -> Self {
        Self { state_name, codec, versions: None }
    }

    /// Replaces what is in `buffer`.
    #[inline]
    pub(super) fn encode<'a>(&self, value: &V, buffer: &'a mut Vec<u8>) -> Result<&'a [u8]> {
        buffer.clear();
        self.append(value, buffer).map(|()| &buffer[..])
    }

    #[inline]
    pub(super) fn append(&self, value: &V, buffer: &mut Vec<u8>) -> Result<()> {
        if let Some(Versions { tag: Some(tag), .. }) = &self.versions {
            buffer.extend_from_slice(tag);
        }
        self.codec.encode(value, buffer).map_err(|why| self.failure("encode", &why))
    }

    /// Reads what is stored in the key group `group`.
    #[inline]
    pub(super) fn decode(&self, group: u16, bytes: &[u8]) -> Result<V::Owned> {
        let decoded = match &self.versions {
            None => self.codec.decode(bytes),
            Some(versions) => versions.read(group, bytes, |bytes| self.codec.decode(bytes)),
        };
        decoded.map_err(|why| self.failure("decode", &why))
    }

    /// Reads the first stored values, since a type that checks its input can hide from tracing that a new field has
    /// no default.
    fn try_stored_values(&self, versions: &Versions<V::Owned>, backend: &raw::Backend) -> Result<()> {
        let mut tried = 0;
        backend.visit_values(&self.state_name, |group, stored| {
            if versions.is_read_by_name(group, stored) {
                versions.read(group, stored, |bytes| self.codec.decode(bytes)).map_err(|why| self.refusal(&why))?;
            }
            tried += 1;
            Ok(if tried < VALUES_TRIED { ControlFlow::Continue(()) } else { ControlFlow::Break(()) })
        })
    }

    fn refusal(&self, change: &str) -> Error {
        let name = &self.state_name;
        Error::invalid(format!(
            "the type of the values of {name:?} has changed: {change}; declare it with an upgrade from the earlier type"
        ))
    }

    #[cold]
    fn failure(&self, verb: &str, why: &str) -> Error {
        let (codec, state, of) = (self.codec.name(), &self.state_name, std::any::type_name::<V>());
        Error::invalid(format!("the codec {codec:?} cannot {verb} a {of} of the state {state:?}: {why}"))
    }
}

impl<V: ?Sized + ToOwned> fmt::Debug for Declaration<V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Declaration").field("name", &self.coder).field("ttl", &self.ttl).finish_non_exhaustive()
    }
}

impl<V: ?Sized + ToOwned> fmt::Debug for Coder<V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.state_name.fmt(f)
    }
}

impl<V: ?Sized + ToOwned, N> fmt::Debug for Handle<V, N> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.coder.fmt(f)
    }
}
