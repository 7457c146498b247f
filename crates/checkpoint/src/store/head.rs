//! The one record in a store that changes, and the names of the objects that do not.

use std::fmt;

use ebbdb_base::{Entropy, Error, Result};
use serde::{Deserialize, Serialize};

use crate::document::{self, DOCUMENT_BYTES_MAX};

const KIND: &str = "ebbdb checkpoint store";

/// Says who may write, and which checkpoints the store keeps.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Head {
    /// Rises with each takeover.
    pub(crate) epoch: u64,
    /// Tells apart two writers who tried for the same epoch.
    pub(crate) writer: String,
    /// Rises with each swap, so that no two heads have the same bytes.
    pub(crate) revision: u64,
    /// Above every id that was ever listed.
    pub(crate) next_id: u64,
    /// By rising id.
    pub(crate) checkpoints: Vec<Listed>,
}

/// A checkpoint that a store keeps.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Listed {
    /// Its number.
    pub id: u64,
    /// If not, it is whole and can be restored by its id, but its host has not said that it counts.
    pub is_complete: bool,
    pub(crate) manifest: String,
    pub(crate) manifest_bytes: u64,
}

impl Head {
    pub(crate) fn encode(&self) -> Vec<u8> {
        document::write(KIND, self)
    }

    pub(crate) fn decode(bytes: &[u8]) -> Result<Self> {
        let head: Self = document::read(KIND, bytes)?;
        let is_sound = |listed: &Listed| {
            ObjectName::parse(&listed.manifest).is_some()
                && listed.manifest_bytes <= DOCUMENT_BYTES_MAX
                && listed.id < head.next_id
        };
        let can_count_on = head.epoch.max(head.revision) < u64::MAX / 2;
        if can_count_on
            && head.checkpoints.iter().all(is_sound)
            && head.checkpoints.is_sorted_by(|left, right| left.id < right.id)
        {
            return Ok(head);
        }
        Err(Error::corruption("the store's head contradicts itself"))
    }
}

/// `EPOCH-RANDOM.EXTENSION`. The epoch is that of the writer, and says who may remove the object as an orphan.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct ObjectName {
    pub(crate) epoch: u64,
    unique: u128,
    extension: &'static str,
}

impl ObjectName {
    pub(crate) const TABLE: &str = "sst";
    pub(crate) const PACK: &str = "pack";
    pub(crate) const MANIFEST: &str = "json";

    pub(crate) fn new(epoch: u64, entropy: &dyn Entropy, extension: &'static str) -> Self {
        Self { epoch, unique: entropy.unique(), extension }
    }

    /// The same kind of object, under a new name.
    pub(crate) fn renewed(self, epoch: u64, entropy: &dyn Entropy) -> Self {
        Self::new(epoch, entropy, self.extension)
    }

    pub(crate) fn parse(name: &str) -> Option<Self> {
        let (epoch, rest) = name.split_once('-')?;
        let (unique, extension) = rest.split_once('.')?;
        let extension = [Self::TABLE, Self::PACK, Self::MANIFEST].into_iter().find(|known| *known == extension)?;
        let parsed = Self { epoch: epoch.parse().ok()?, unique: u128::from_str_radix(unique, 16).ok()?, extension };
        (parsed.to_string() == name).then_some(parsed)
    }
}

impl fmt::Display for ObjectName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:06}-{:032x}.{}", self.epoch, self.unique, self.extension)
    }
}
