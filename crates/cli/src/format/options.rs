//! A family's options, as a dump records them.

use std::num::NonZeroU64;
use std::time::Duration;

use ebbdb::{Append, Comparator, Counter, FamilyOptions, FamilyStats};
use ebbdb_rocksdb_files::ReverseBytewise;
use serde::de::IntoDeserializer;
use serde::{Deserialize, Serialize};

/// The options that decide what a family's entries mean.
#[derive(Clone, Copy, Default, PartialEq, Eq, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct Options {
    #[serde(skip_serializing_if = "Option::is_none")]
    ttl_ms: Option<NonZeroU64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    merge_operator: Option<BuiltInOperator>,
    #[serde(skip_serializing_if = "Option::is_none")]
    comparator: Option<KnownComparator>,
}

#[derive(Clone, Copy, PartialEq, Eq, Deserialize, Serialize)]
enum KnownComparator {
    #[serde(rename = "rocksdb.ReverseBytewiseComparator")]
    ReverseBytewise,
}

#[derive(Clone, Copy, PartialEq, Eq, Deserialize, Serialize)]
enum BuiltInOperator {
    #[serde(rename = "ebbdb.append")]
    Append,
    #[serde(rename = "ebbdb.counter")]
    Counter,
}

impl Options {
    /// An application's own merge operator is left out: it gives that again whenever it opens the family.
    pub fn of(stats: &FamilyStats) -> Self {
        let built_in = |name: &str| {
            BuiltInOperator::deserialize(IntoDeserializer::<serde_json::Error>::into_deserializer(name)).ok()
        };
        Self {
            ttl_ms: stats.ttl.and_then(|ttl| NonZeroU64::new(ttl.as_millis() as u64)),
            merge_operator: stats.merge_operator.as_deref().and_then(built_in),
            comparator: (stats.comparator == ReverseBytewise.name()).then_some(KnownComparator::ReverseBytewise),
        }
    }

    pub fn ttl(self) -> Option<Duration> {
        self.ttl_ms.map(|millis| Duration::from_millis(millis.get()))
    }

    pub fn is_reversed(self) -> bool {
        self.comparator == Some(KnownComparator::ReverseBytewise)
    }

    pub fn for_engine(self) -> FamilyOptions {
        let mut options = FamilyOptions::default().ttl(self.ttl());
        if self.is_reversed() {
            options = options.comparator(ReverseBytewise.name());
        }
        match self.merge_operator {
            Some(BuiltInOperator::Append) => options.merge_operator(Append),
            Some(BuiltInOperator::Counter) => options.merge_operator(Counter),
            None => options,
        }
    }
}
