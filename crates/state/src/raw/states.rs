//! The states that have been declared since the backend was opened.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use ebbdb::{Append, Error, Family, FamilyOptions, Result};

use super::refills::Refills;
use super::timers::TimerQueue;
use crate::shape::Shape;
use crate::{Kind, Ttl};

/// Names a state or a set of timers to the backend that declared it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct State {
    backend: u64,
    index: usize,
}

pub(super) struct Declared {
    pub(super) family: Family,
    pub(super) kind: Kind,
    pub(super) ttl: Option<Ttl>,
    /// Set for timers.
    pub(super) queue: Option<TimerQueue>,
    pub(super) types: Types,
    /// Used by maps.
    pub(super) refills: Refills,
}

/// The shapes of the types that a state is declared with, where its codecs have any.
#[derive(Default)]
pub(crate) struct Types {
    pub(crate) value: Option<Shape>,
    pub(crate) map_key: Option<Shape>,
}

impl Types {
    pub(super) fn is_same(&self, other: &Self) -> bool {
        let pairs = [(&self.value, &other.value), (&self.map_key, &other.map_key)];
        pairs.iter().all(|(ours, theirs)| ours.as_ref().zip(theirs.as_ref()).is_none_or(|(a, b)| a.is_same(b)))
    }
}

impl Declared {
    /// Every option is set, so that one which the job no longer asks for is removed.
    pub(super) fn options(kind: Kind, ttl: Option<Ttl>) -> FamilyOptions {
        let jitter = ttl.map_or(Duration::ZERO, |ttl| ttl.jitter);
        let options = FamilyOptions::default().ttl(ttl.map(|ttl| ttl.lifetime)).jitter(jitter);
        if kind == Kind::List { options.merge_operator(Append) } else { options }
    }

    #[inline]
    pub(super) fn is_refreshed_by_reads(&self) -> bool {
        self.ttl.is_some_and(|ttl| ttl.is_refreshed_by_reads)
    }
}

pub(super) struct States {
    backend: u64,
    all: Vec<Declared>,
    /// Set under event time until the first watermark. What was written then would count as written in 1970.
    pub(super) lacks_time: bool,
}

impl States {
    pub(super) fn new(lacks_time: bool) -> Self {
        static NEXT_BACKEND: AtomicU64 = AtomicU64::new(0);
        Self { backend: NEXT_BACKEND.fetch_add(1, Relaxed), all: Vec::new(), lacks_time }
    }

    pub(super) fn add(&mut self, declared: Declared) -> State {
        self.all.push(declared);
        State { backend: self.backend, index: self.all.len() - 1 }
    }

    pub(super) fn find(&self, name: &str) -> Option<(State, &Declared)> {
        let (index, declared) = self.all.iter().enumerate().find(|(_, declared)| declared.family.name() == name)?;
        Some((State { backend: self.backend, index }, declared))
    }

    pub(super) fn any(&self, state: State) -> Result<&Declared> {
        let declared = self.all.get(state.index).filter(|_| state.backend == self.backend);
        declared.ok_or_else(|| Error::invalid("the state was declared by another backend: declare it in this one"))
    }

    #[inline]
    pub(super) fn get(&self, state: State, shape: Kind) -> Result<&Declared> {
        let declared = self.any(state)?;
        if declared.kind.shape() != shape {
            let name = declared.family.name();
            return Err(Error::invalid(format!("{name:?} is {}, and the call is for another kind", declared.kind)));
        }
        Ok(declared)
    }

    /// The family, for a write that starts a TTL.
    #[inline]
    pub(super) fn writable(&self, state: State, shape: Kind) -> Result<&Family> {
        let Declared { family, ttl, refills, .. } = self.get(state, shape)?;
        if shape == Kind::Map {
            refills.note_insert();
        }
        if self.lacks_time && ttl.is_some() {
            let name = family.name();
            return Err(Error::invalid(format!(
                "{name:?} has a TTL in event time, so the watermark must reach 0 or later before it is written"
            )));
        }
        Ok(family)
    }

    pub(super) fn map_mut(&mut self, map: State) -> Result<&mut Declared> {
        self.get(map, Kind::Map)?;
        Ok(&mut self.all[map.index])
    }

    #[inline]
    pub(super) fn queue(&mut self, timers: State) -> Result<(Kind, &mut TimerQueue)> {
        let kind = self.get(timers, Kind::EventTimers)?.kind;
        Ok((kind, self.all[timers.index].queue.as_mut().expect("timers are declared with a queue")))
    }

    pub(super) fn queues(&mut self) -> impl Iterator<Item = (Kind, &mut TimerQueue)> {
        self.all.iter_mut().filter_map(|declared| Some((declared.kind, declared.queue.as_mut()?)))
    }
}
