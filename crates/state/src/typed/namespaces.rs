//! Holds each type of namespace against the shapes that its states have stored.
//!
//! A declaration puts no bound on the type, so at that point only its name is known. The rest of its shape comes from
//! each value before that is used, or from `Deserialize` once a namespace is read back. One scope serves all the
//! states of a type, so they share a layout.

use std::any::TypeId;

use ebbdb::{Error, Result};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::Compact;
use crate::metadata::Metadata;
use crate::shape::{Layout, Shape};

#[derive(Default)]
pub(super) struct Namespaces(Vec<NamespaceType>);

#[derive(Clone)]
pub(super) struct NamespaceType {
    id: TypeId,
    states: Vec<String>,
    /// As much of it as is known.
    shape: Shape,
    /// Whether `Deserialize` has been asked for the shape.
    is_traced: bool,
    /// Whether no value can add to the shape.
    is_complete: bool,
    /// Set if the type's own bytes are not the stored ones.
    translation: Option<Layout>,
    /// Why the type cannot be used, if it turned out to have changed.
    refusal: Option<Error>,
}

impl Namespaces {
    /// Checks what is known of `N` against the state `name`, and changes nothing until [`join`](Self::join).
    pub(super) fn admit<N>(&self, name: &str, metadata: &Metadata) -> Result<NamespaceType> {
        let known = self.0.iter().find(|known| known.id == typeid::of::<N>());
        let mut admitted = known.cloned().unwrap_or_else(|| {
            let shape = Shape::by_name::<N>();
            let (id, is_complete) = (typeid::of::<N>(), shape.is_complete());
            let states = Vec::new();
            NamespaceType { id, states, shape, is_traced: false, is_complete, translation: None, refusal: None }
        });
        if !admitted.states.iter().any(|state| state == name) {
            admitted.states.push(name.to_owned());
        }
        admitted.layout(metadata).map(|_| admitted)
    }

    pub(super) fn join(&mut self, mut admitted: NamespaceType, metadata: &mut Metadata) {
        admitted.record(metadata);
        self.0.retain(|known| known.id != admitted.id);
        self.0.push(admitted);
    }

    /// Appends the stored form of `namespace`.
    #[inline]
    pub(super) fn encode<N: Serialize>(
        &mut self,
        namespace: &N,
        metadata: &mut Metadata,
        out: &mut Vec<u8>,
    ) -> Result<()> {
        let mut translation = None;
        if let Some(known) = self.find::<N>() {
            if !known.is_complete && known.shape.observe(namespace) {
                known.is_complete = known.shape.is_complete();
                known.record(metadata);
            }
            translation = known.translation()?;
        }
        let written = match translation {
            None => Compact::write(namespace, out),
            Some(layout) => {
                let mut own = Vec::new();
                Compact::write(namespace, &mut own).and_then(|()| layout.to_stored(&own, out))
            }
        };
        written.map_err(|why| Error::invalid(format!("cannot encode the namespace: {why}")))
    }

    /// Checks the whole shape of `N`, and returns what [`decode_namespace`] needs.
    #[inline]
    pub(super) fn for_reading<N: DeserializeOwned>(&mut self, metadata: &mut Metadata) -> Result<Option<&Layout>> {
        let Some(known) = self.find::<N>() else { return Ok(None) };
        if !known.is_traced {
            known.adopt(Shape::of::<N>(), metadata);
        }
        known.translation()
    }

    #[inline]
    fn find<N>(&mut self) -> Option<&mut NamespaceType> {
        self.0.iter_mut().find(|known| known.id == typeid::of::<N>())
    }
}

#[inline]
pub(super) fn decode_namespace<N: DeserializeOwned>(translation: Option<&Layout>, stored: &[u8]) -> Result<N, String> {
    match translation {
        None => Compact::read(stored),
        Some(layout) => Compact::read(&layout.to_current(stored)?),
    }
}

impl NamespaceType {
    #[inline]
    fn translation(&self) -> Result<Option<&Layout>> {
        self.refusal.clone().map_or(Ok(self.translation.as_ref()), Err)
    }

    #[cold]
    fn adopt(&mut self, traced: Shape, metadata: &mut Metadata) {
        self.is_traced = true;
        (self.is_complete, self.shape) = (traced.opaque_type().is_none(), traced.without_opaque_parts());
        self.record(metadata);
    }

    fn layout(&self, metadata: &Metadata) -> Result<Layout> {
        let lay_out = if self.is_traced && self.is_complete { Layout::of } else { Layout::of_observed };
        let mut shared = None;
        for name in &self.states {
            let stored = metadata.states.get(name).and_then(|schema| schema.shapes.namespace.as_ref());
            let refusal = |why| Error::invalid(format!("the type of the namespaces of {name:?} has changed: {why}"));
            lay_out(&self.shape, stored).and_then(|_| Layout::absorb(&mut shared, stored)).map_err(refusal)?;
        }
        lay_out(&self.shape, shared.as_ref()).map_err(Error::invalid)
    }

    #[cold]
    fn record(&mut self, metadata: &mut Metadata) {
        match self.layout(metadata) {
            Ok(layout) => {
                for (_, schema) in metadata.states.iter_mut().filter(|(name, _)| self.states.contains(name)) {
                    schema.shapes.namespace = Some(layout.stored.clone());
                }
                self.translation = layout.needs_translation().then_some(layout);
            }
            Err(refusal) => self.refusal = Some(refusal),
        }
    }
}
