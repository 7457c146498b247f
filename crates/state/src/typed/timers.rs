//! Sets of timers.

use std::marker::PhantomData;

use ebbdb::{Error, Result};
use serde::de::DeserializeOwned;

use super::namespaces::decode_namespace;
use crate::raw::Types;
use crate::{Backend, Codec, Compact, Kind, Millis, Scope, raw};

/// A set of timers: at most one for each key, namespace and time. Checkpoints hold them.
///
/// The job takes those that are due, between its records:
///
/// ```
/// use ebbdb_state::{Backend, BackendBuilder, Timers};
///
/// # let dir = tempfile::tempdir().unwrap();
/// # let mut backend: Backend<str> = BackendBuilder::new().open(dir.path())?;
/// let reminders: Timers = backend.event_timers("reminders")?;
/// reminders.register(&mut backend.key("ines")?, 2000)?;
/// reminders.register(&mut backend.key("omar")?, 1000)?;
///
/// backend.advance_watermark(1500)?;
/// while let Some(timer) = reminders.next_due(&mut backend)? {
///     assert_eq!((timer.key.as_str(), timer.time), ("omar", 1000));
/// }
/// assert_eq!(reminders.earliest(&mut backend)?, Some(2000));
/// # Ok::<(), ebbdb_state::Error>(())
/// ```
#[derive(Debug)]
pub struct Timers<N = ()> {
    state: raw::State,
    name: Box<str>,
    namespace: PhantomData<fn(N) -> N>,
}

/// A timer that has fired.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Timer<K, N = ()> {
    /// The time for which it was registered.
    pub time: Millis,
    /// Its key.
    pub key: K,
    /// Its namespace.
    pub namespace: N,
}

impl<K: ?Sized + ToOwned> Backend<K> {
    /// Declares a set of timers that are due once the [watermark](raw::Backend::advance_watermark) reaches them.
    pub fn event_timers<N>(&mut self, name: &str) -> Result<Timers<N>> {
        self.timers(name, Kind::EventTimers)
    }

    /// Declares a set of timers that are due once the [system's time](raw::Backend::processing_time) is past them.
    pub fn processing_timers<N>(&mut self, name: &str) -> Result<Timers<N>> {
        self.timers(name, Kind::ProcessingTimers)
    }

    fn timers<N>(&mut self, name: &str, kind: Kind) -> Result<Timers<N>> {
        let schema = self.schema(name, kind, Codec::<()>::name(&Compact::PLAIN))?;
        let state = self.declare_in::<N>(name, schema, Types::default(), None)?;
        Ok(Timers { state, name: name.into(), namespace: PhantomData })
    }
}

impl<N> Timers<N> {
    /// Adds a timer, unless the set has it already. One whose time has passed is due at once.
    #[inline]
    pub fn register(&self, scope: &mut Scope<'_, N>, time: Millis) -> Result<()> {
        scope.raw.register_timer(self.state, time)
    }

    /// Removes a timer, if the set has it.
    pub fn delete(&self, scope: &mut Scope<'_, N>, time: Millis) -> Result<()> {
        scope.raw.delete_timer(self.state, time)
    }

    /// Removes and returns the earliest timer, if its time has come. Ties come in an order that every replay repeats.
    #[inline]
    pub fn next_due<K: ?Sized + ToOwned + 'static>(
        &self,
        backend: &mut Backend<K>,
    ) -> Result<Option<Timer<K::Owned, N>>>
    where
        N: DeserializeOwned,
    {
        // First, so that a refusal loses no timer.
        let translation = backend.namespaces.for_reading::<N>(&mut backend.raw.metadata)?;
        let Some(timer) = backend.raw.next_due_timer(self.state)? else { return Ok(None) };
        let failure = |part: &str, why| Error::invalid(format!("cannot decode a {part} of {:?}: {why}", self.name));
        Ok(Some(Timer {
            time: timer.time,
            key: backend.key_codec.decode(timer.key).map_err(|why| failure("key", why))?,
            namespace: decode_namespace(translation, timer.namespace).map_err(|why| failure("namespace", why))?,
        }))
    }

    /// The time of the earliest timer, due or not: until that has passed, a job with no input can sleep.
    pub fn earliest<K: ?Sized + ToOwned>(&self, backend: &mut Backend<K>) -> Result<Option<Millis>> {
        backend.earliest_timer(self.state)
    }
}
