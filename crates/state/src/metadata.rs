//! What a checkpoint says beside its rows. None of it is in a family, where a rescale would clip it away.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::Range;

use ebbdb::{Error, Result};
use serde::{Deserialize, Serialize};

use crate::shape::{History, Layout, Shape};
use crate::{KeyGroups, Millis};

/// Version 1 had no shapes. A release that knows only that would take tags for parts of values.
const VERSION: u32 = 2;

/// How far a job has read each of its sources, by a name that is unique in the job, such as a topic and a partition.
pub type Offsets = BTreeMap<String, u64>;

/// What a name was declared as.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Kind {
    /// One value.
    Value,
    /// Elements in the order of their adding.
    List,
    /// Entries, each in a row of its own.
    Map,
    /// One value, into which others are folded.
    Reducing,
    /// One accumulator.
    Aggregating,
    /// Timers that the watermark fires.
    EventTimers,
    /// Timers that the system's clock fires.
    ProcessingTimers,
}

impl Kind {
    /// The kind whose calls this one takes.
    #[inline]
    pub(crate) fn shape(self) -> Self {
        match self {
            Self::Reducing | Self::Aggregating => Self::Value,
            Self::ProcessingTimers => Self::EventTimers,
            other => other,
        }
    }

    pub(crate) fn is_timers(self) -> bool {
        self.shape() == Self::EventTimers
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Value => "value state",
            Self::List => "list state",
            Self::Map => "map state",
            Self::Reducing => "reducing state",
            Self::Aggregating => "aggregating state",
            Self::EventTimers => "event-time timers",
            Self::ProcessingTimers => "processing-time timers",
        })
    }
}

/// How to read a state's rows.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Schema {
    pub(crate) kind: Kind,
    pub(crate) codec: String,
    #[serde(default)]
    pub(crate) shapes: Shapes,
}

/// The shapes of those parts of a state that the default codec has written.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Shapes {
    #[serde(skip_serializing_if = "History::is_empty")]
    pub(crate) values: History,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) namespace: Option<Shape>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) map_key: Option<Shape>,
}

impl Shapes {
    /// Adds the shapes of another task's rows in `groups`.
    fn absorb(&mut self, other: &Self, groups: &Range<u16>) -> Result<(), String> {
        self.values.absorb(&other.values, groups);
        Layout::absorb(&mut self.namespace, other.namespace.as_ref())?;
        Layout::absorb(&mut self.map_key, other.map_key.as_ref())
    }
}

impl Schema {
    pub(crate) fn new(kind: Kind, codec: &str) -> Self {
        Self { kind, codec: codec.to_owned(), shapes: Shapes::default() }
    }

    pub(crate) fn check_same(&self, other: &Self, name: &str) -> Result<()> {
        if self.kind != other.kind {
            return Err(Error::invalid(format!("{name:?} is {}, and cannot be opened as {}", self.kind, other.kind)));
        }
        if self.codec != other.codec {
            let (stored, given) = (&self.codec, &other.codec);
            return Err(Error::invalid(format!("{name:?} was written by the codec {stored:?}, not {given:?}")));
        }
        Ok(())
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Metadata {
    #[serde(rename = "ebbdb_state")]
    pub(crate) version: u32,
    pub(crate) key_groups: KeyGroups,
    pub(crate) key_codec: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) key_shape: Option<Shape>,
    pub(crate) has_event_time: bool,
    pub(crate) watermark: Millis,
    pub(crate) offsets: Offsets,
    pub(crate) states: BTreeMap<String, Schema>,
    /// The places of the stores that this line of checkpoints began from, in order.
    pub(crate) rescaled_from: Vec<String>,
}

/// The version of a checkpoint's metadata, if a backend wrote it.
pub(crate) fn version_of(bytes: &[u8]) -> Option<u32> {
    #[derive(Deserialize)]
    struct Header {
        ebbdb_state: u32,
    }

    serde_json::from_slice(bytes).ok().map(|Header { ebbdb_state }| ebbdb_state)
}

impl Metadata {
    pub(crate) fn empty(
        key_groups: KeyGroups,
        key_codec: &str,
        key_shape: Option<Shape>,
        has_event_time: bool,
    ) -> Self {
        Self {
            version: VERSION,
            key_groups,
            key_codec: key_codec.to_owned(),
            key_shape,
            has_event_time,
            watermark: Millis::MIN,
            offsets: Offsets::new(),
            states: BTreeMap::new(),
            rescaled_from: Vec::new(),
        }
    }

    pub(crate) fn to_bytes(&self) -> Vec<u8> {
        serde_json::to_vec(self).expect("its maps have strings for keys")
    }

    pub(crate) fn from_bytes(bytes: &[u8]) -> Result<Self> {
        match version_of(bytes) {
            None => Err(Error::invalid("the checkpoint was not taken by a state backend")),
            Some(1..=VERSION) => serde_json::from_slice(bytes)
                .map(|metadata| Self { version: VERSION, ..metadata })
                .map_err(|why| Error::corruption(format!("the checkpoint's metadata is damaged: {why}"))),
            Some(version) => Err(Error::unsupported(format!(
                "the state is of version {version}, and this release reads up to {VERSION}"
            ))),
        }
    }

    /// Refuses a checkpoint in which keys would be looked for in the wrong place, or expire by the wrong time.
    pub(crate) fn check_fits(&self, wanted: &Self) -> Result<()> {
        let refuse = |what: &str, stored: &dyn fmt::Debug, given: &dyn fmt::Debug| {
            Err(Error::invalid(format!("{what} cannot change: the checkpoint has {stored:?}, not {given:?}")))
        };
        let time = |of: &Self| if of.has_event_time { "event time" } else { "processing time" };
        let (stored_max, given_max) = (self.key_groups.max_parallelism(), wanted.key_groups.max_parallelism());
        if stored_max != given_max {
            refuse("the maximum parallelism", &stored_max, &given_max)
        } else if self.key_codec != wanted.key_codec {
            refuse("the codec of the keys", &self.key_codec, &wanted.key_codec)
        } else if self.has_event_time != wanted.has_event_time {
            refuse("the time by which state expires", &time(self), &time(wanted))
        } else {
            wanted.key_shape.as_ref().map_or(Ok(()), |shape| self.key_layout(shape).map(drop))
        }
    }

    /// How keys of the shape `current` are stored.
    pub(crate) fn key_layout(&self, current: &Shape) -> Result<Layout> {
        Layout::of(current, self.key_shape.as_ref())
            .map_err(|why| Error::invalid(format!("the type of the keys has changed: {why}")))
    }

    /// Adds the states and the offsets of another task's checkpoint, of which the key groups `taken` are restored.
    pub(crate) fn absorb(&mut self, other: &Self, taken: &Range<u16>) -> Result<()> {
        let disagree = |on: &str, why| Error::invalid(format!("the checkpoints disagree on the type of {on}: {why}"));
        Layout::absorb(&mut self.key_shape, other.key_shape.as_ref()).map_err(|why| disagree("the keys", why))?;
        for (name, schema) in &other.states {
            let own = self.states.entry(name.clone()).or_insert_with(|| Schema::new(schema.kind, &schema.codec));
            own.check_same(schema, name)?;
            own.shapes.absorb(&schema.shapes, taken).map_err(|why| disagree(&format!("a key in {name:?}"), why))?;
        }
        for (source, &offset) in &other.offsets {
            let known = *self.offsets.entry(source.clone()).or_insert(offset);
            if known != offset {
                return Err(Error::invalid(format!(
                    "the checkpoints are not of one moment: they have read {source:?} to {known} and to {offset}"
                )));
            }
        }
        Ok(())
    }
}
