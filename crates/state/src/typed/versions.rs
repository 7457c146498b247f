//! Reads the values that a state has from earlier types.

use std::sync::Arc;

use serde::de::DeserializeOwned;

use crate::Compact;
use crate::shape::{Fit, History, Reflection, Shape, Tag};

type Read<T> = Arc<dyn Fn(&Shape, Fit, &[u8]) -> Result<T, String> + Send + Sync>;

/// A way to make a `T` of the values that fit a shape.
pub(super) struct Upgrade<T> {
    shape: Shape,
    read: Read<T>,
}

impl<T> Upgrade<T> {
    pub(super) fn new<Old: DeserializeOwned + 'static>(upgrade: impl Fn(Old) -> T + Send + Sync + 'static) -> Self {
        let Reflection { shape, read } = Reflection::<Old>::new();
        let read = move |stored: &Shape, fit, bytes: &[u8]| {
            if fit == Fit::Exact { Compact::read(bytes) } else { read(stored, bytes) }.map(&upgrade)
        };
        Self { shape, read: Arc::new(read) }
    }
}

/// What it takes to read and write a state that has had more than one shape.
pub(super) struct Versions<T> {
    /// What comes before each new value.
    pub(super) tag: Option<Tag>,
    history: History,
    /// One for each version. Those that today's type reads as its own need none.
    readers: Vec<Option<(Read<T>, Fit)>>,
}

impl<T: 'static> Versions<T> {
    /// Finds a reader for each version in `history`, or says which change has none.
    pub(super) fn new(
        history: &History,
        tag: Option<Tag>,
        current: &Reflection<T>,
        upgrades: &[Upgrade<T>],
    ) -> Result<Self, String> {
        let read = current.read;
        let by_name: Read<T> = Arc::new(move |stored, _, bytes| read(stored, bytes));
        let reader = |stored: &Shape| {
            let upgrade = |fit| {
                let upgrade = upgrades.iter().find(|upgrade| upgrade.shape.fit(stored) == Ok(fit))?;
                Some((upgrade.read.clone(), fit))
            };
            match (current.shape.fit(stored), upgrade(Fit::Exact)) {
                (Ok(Fit::Exact), _) => Ok(None),
                (_, Some(upgrade)) => Ok(Some(upgrade)),
                (Ok(Fit::ByName), None) => Ok(Some((by_name.clone(), Fit::ByName))),
                (Err(change), None) => upgrade(Fit::ByName).map(Some).ok_or(change),
            }
        };
        let readers = history.versions().iter().map(|version| reader(&version.shape)).collect::<Result<_, _>>()?;
        Ok(Self { tag, history: history.clone(), readers })
    }

    /// Reads a value that is stored in the key group `group`. `decode` reads today's shape.
    #[inline]
    pub(super) fn read(
        &self,
        group: u16,
        stored: &[u8],
        decode: impl FnOnce(&[u8]) -> Result<T, String>,
    ) -> Result<T, String> {
        let (at, bytes) = self.history.version_of(group, stored).ok_or("its shape is not recorded")?;
        match &self.readers[at] {
            None => decode(bytes),
            Some((read, fit)) => read(&self.history.versions()[at].shape, *fit, bytes),
        }
    }

    /// Whether a stored value is read by the names of its fields.
    pub(super) fn is_read_by_name(&self, group: u16, stored: &[u8]) -> bool {
        let version = self.history.version_of(group, stored);
        version.is_some_and(|(at, _)| matches!(self.readers[at], Some((_, Fit::ByName))))
    }
}
