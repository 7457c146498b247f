//! What can be said of a database without opening it.

use std::time::Duration;

use ebbdb_base::KeyOrder;
use ebbdb_manifest::{FamilyRecord, Style};

/// What the manifest says of a family. See [`DbBuilder::stored_families`](crate::DbBuilder::stored_families).
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct StoredFamily {
    /// Its name.
    pub name: String,
    /// The name of its comparator, unless its keys sort by their bytes.
    pub comparator: Option<String>,
    /// The name of its merge operator.
    pub merge_operator: Option<String>,
    /// Its TTL.
    pub ttl: Option<Duration>,
    /// Its style, if one was chosen.
    pub style: Option<Style>,
}

impl StoredFamily {
    pub(super) fn of(record: &FamilyRecord) -> Self {
        Self {
            name: record.name.clone(),
            comparator: Some(record.comparator.clone()).filter(|name| name != KeyOrder::BYTEWISE_NAME),
            merge_operator: record.settings.merge_operator.clone(),
            ttl: record.ttl.ttl(),
            style: record.settings.style,
        }
    }
}
