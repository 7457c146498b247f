//! States that fold what is added into one value. They read and write it, so under a TTL it expires whole.

use std::fmt;

use ebbdb::Result;
use serde::de::DeserializeOwned;

use super::value::ValueState;
use crate::{Backend, Declaration, Keys, Kind, Scope};

/// For each key and namespace, all the values added so far, reduced to one.
pub struct ReducingState<V: Clone, N = ()> {
    reduced: ValueState<V, N>,
    reduce: Box<dyn Fn(V, V) -> V + Send + Sync>,
}

/// Folds inputs into an accumulator, from which a result is made.
pub trait Aggregate {
    /// What is added.
    type Input;
    /// What is stored.
    type Accumulator: Clone + 'static;
    /// What is read.
    type Output;

    /// The accumulator of no inputs.
    fn empty(&self) -> Self::Accumulator;
    /// Folds one input in.
    fn add(&self, accumulator: &mut Self::Accumulator, input: Self::Input);
    /// Makes the result.
    fn output(&self, accumulator: Self::Accumulator) -> Self::Output;
}

/// For each key and namespace, an [`Aggregate`] of all the inputs added so far.
pub struct AggregatingState<A: Aggregate, N = ()> {
    accumulator: ValueState<A::Accumulator, N>,
    aggregate: A,
}

impl<K: ?Sized + ToOwned> Backend<K> {
    /// Declares a reducing state. `reduce` gets the value so far, and then the new one.
    pub fn reducing<V: Clone + 'static, N>(
        &mut self,
        declaration: impl Into<Declaration<V>>,
        reduce: impl Fn(V, V) -> V + Send + Sync + 'static,
    ) -> Result<ReducingState<V, N>> {
        let reduced = ValueState(declaration.into().declare(self, Kind::Reducing)?);
        Ok(ReducingState { reduced, reduce: Box::new(reduce) })
    }

    /// Declares an aggregating state. The declaration's codec is the accumulator's.
    pub fn aggregating<A: Aggregate, N>(
        &mut self,
        declaration: impl Into<Declaration<A::Accumulator>>,
        aggregate: A,
    ) -> Result<AggregatingState<A, N>> {
        let accumulator = ValueState(declaration.into().declare(self, Kind::Aggregating)?);
        Ok(AggregatingState { accumulator, aggregate })
    }
}

impl<V: Clone + 'static, N> ValueState<V, N> {
    /// Sets the value to what `change` makes of it. Says whether there was none.
    #[inline]
    fn fold(&self, scope: &mut Scope<'_, N>, change: impl FnOnce(Option<V>) -> V) -> Result<bool> {
        let group = scope.raw.group();
        let old = scope.raw.value_to_replace(self.0.state, |bytes| self.0.coder.decode(group, bytes))?.transpose()?;
        let is_first = old.is_none();
        self.set(scope, &change(old)).map(|()| is_first)
    }
}

impl<V: Clone + 'static, N> ReducingState<V, N> {
    /// Folds `value` in. Says whether it is the first, which is when a window needs its timer.
    #[inline]
    pub fn add(&self, scope: &mut Scope<'_, N>, value: V) -> Result<bool> {
        self.reduced.fold(scope, |old| match old {
            Some(old) => (self.reduce)(old, value),
            None => value,
        })
    }

    /// The reduced value, unless nothing has been added.
    pub fn get(&self, scope: &mut Scope<'_, N>) -> Result<Option<V>> {
        self.reduced.get(scope)
    }

    /// Each key and namespace that has a reduced value.
    pub fn keys<K: ?Sized + ToOwned + 'static>(&self, backend: &mut Backend<K>) -> Result<Keys<K, N>>
    where
        N: DeserializeOwned,
    {
        self.reduced.keys(backend)
    }

    /// Forgets what has been added.
    pub fn clear(&self, scope: &mut Scope<'_, N>) -> Result<()> {
        self.reduced.clear(scope)
    }
}

impl<A: Aggregate, N> AggregatingState<A, N> {
    /// Folds `input` in. Says whether it is the first, which is when a window needs its timer.
    #[inline]
    pub fn add(&self, scope: &mut Scope<'_, N>, input: A::Input) -> Result<bool> {
        self.accumulator.fold(scope, |old| {
            let mut accumulator = old.unwrap_or_else(|| self.aggregate.empty());
            self.aggregate.add(&mut accumulator, input);
            accumulator
        })
    }

    /// The result, unless nothing has been added.
    pub fn get(&self, scope: &mut Scope<'_, N>) -> Result<Option<A::Output>> {
        Ok(self.accumulator.get(scope)?.map(|accumulator| self.aggregate.output(accumulator)))
    }

    /// Each key and namespace that has an accumulator.
    pub fn keys<K: ?Sized + ToOwned + 'static>(&self, backend: &mut Backend<K>) -> Result<Keys<K, N>>
    where
        N: DeserializeOwned,
    {
        self.accumulator.keys(backend)
    }

    /// Forgets what has been added.
    pub fn clear(&self, scope: &mut Scope<'_, N>) -> Result<()> {
        self.accumulator.clear(scope)
    }
}

impl<V: Clone, N> fmt::Debug for ReducingState<V, N> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("ReducingState").field(&self.reduced.0).finish()
    }
}

impl<A: Aggregate, N> fmt::Debug for AggregatingState<A, N> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("AggregatingState").field(&self.accumulator.0).finish()
    }
}
