//! The one record in a store that changes, and the names of the objects that do not.

use std::fmt;

use ebbdb_base::{Entropy, Error, Result};
use serde::{Deserialize, Serialize};

use crate::document::{self, DOCUMENT_BYTES_MAX};

const KIND: &str = "ebbdb checkpoint store";
const COUNT_LIMIT: u64 = u64::MAX / 2;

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
    /// Refuses a head that could not be read back.
    pub(crate) fn encode(&self) -> Result<Vec<u8>> {
        self.check().map(|()| document::write(KIND, self))
    }

    pub(crate) fn decode(bytes: &[u8]) -> Result<Self> {
        let head: Self = document::read(KIND, bytes)?;
        head.check().map(|()| head)
    }

    fn check(&self) -> Result<()> {
        let is_sound = |listed: &Listed| {
            ObjectName::parse(&listed.manifest).is_some()
                && listed.manifest_bytes <= DOCUMENT_BYTES_MAX
                && listed.id < self.next_id
        };
        if self.epoch.max(self.revision) >= COUNT_LIMIT {
            return Err(Error::corruption("the store's head counts more changes than there can have been"));
        }
        if self.checkpoints.iter().all(is_sound) && self.checkpoints.is_sorted_by(|left, right| left.id < right.id) {
            return Ok(());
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_head_is_written_that_would_be_refused() {
        for count in [COUNT_LIMIT - 1, COUNT_LIMIT] {
            for head in [Head { epoch: count, ..Head::default() }, Head { revision: count, ..Head::default() }] {
                let read_back = head.encode().ok().map(|bytes| Head::decode(&bytes).unwrap());
                assert_eq!(read_back, (count < COUNT_LIMIT).then_some(head));
            }
        }
    }
}
