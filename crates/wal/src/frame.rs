//! The bytes around each record, and at the head of a log.

use ebbdb_base::codec::Decoder;
use ebbdb_base::format::FileKind;
use ebbdb_base::{DbId, Error, Result, checksum};

pub(crate) const FRAME_BYTES: usize = 16;
/// The magic number comes first, so that tools can tell the file. A record with the label and the identity follows.
pub(crate) const MAGIC_BYTES: usize = 8;

/// Which log a file is. Every checksum in it depends on this, so records from another never pass.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct LogIdentity {
    /// The database that wrote it.
    pub db: DbId,
    /// Its number, which that database never gives to another log that holds records.
    pub number: u64,
}

impl LogIdentity {
    /// What it takes after the label.
    pub(crate) const BYTES: usize = 24;

    pub(crate) fn encode(&self, kind: FileKind, out: &mut Vec<u8>) {
        kind.write_label(out);
        out.extend_from_slice(&self.db.0.to_le_bytes());
        out.extend_from_slice(&self.number.to_le_bytes());
    }

    pub(crate) fn decode(kind: FileKind, payload: &[u8]) -> Result<Self> {
        let mut input = Decoder::new(payload);
        kind.read_label(&mut input)?;
        let identity = Self::decode_bare(&mut input)?;
        input.finish()?;
        Ok(identity)
    }

    pub(crate) fn decode_bare(input: &mut Decoder<'_>) -> Result<Self> {
        Ok(Self { db: DbId(u128::from_le_bytes(input.array()?)), number: u64::from_le_bytes(input.array()?) })
    }

    pub(crate) fn salt(&self) -> u64 {
        xxhash_rust::xxh3::xxh3_64_with_seed(&self.db.0.to_le_bytes(), self.number)
    }
}

/// What precedes a record. It has its own checksum, so a search past damage can try every offset cheaply.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Frame {
    pub(crate) len: u32,
    /// How many bytes before this record were not yet synced when it was written. It vouches for the rest.
    unsynced: u32,
    payload_checksum: u32,
}

impl Frame {
    #[inline]
    pub(crate) fn new(payload: &[u8], payload_checksum: u32, unsynced: u64) -> Result<Self> {
        let len =
            u32::try_from(payload.len()).map_err(|_| Error::invalid("a log record is over the limit of 4 GiB"))?;
        Ok(Self { len, unsynced: unsynced.try_into().unwrap_or(u32::MAX), payload_checksum })
    }

    #[inline]
    pub(crate) fn encode(&self, salt: u64, offset: u64) -> [u8; FRAME_BYTES] {
        let mut bytes = [0; FRAME_BYTES];
        bytes[4..8].copy_from_slice(&self.len.to_le_bytes());
        bytes[8..12].copy_from_slice(&self.unsynced.to_le_bytes());
        bytes[12..].copy_from_slice(&self.payload_checksum.to_le_bytes());
        let checksum = frame_checksum(&bytes, salt, offset);
        bytes[..4].copy_from_slice(&checksum.to_le_bytes());
        bytes
    }

    #[inline]
    pub(crate) fn decode(bytes: &[u8; FRAME_BYTES], salt: u64, offset: u64) -> Option<Self> {
        let (words, _) = bytes.as_chunks();
        let [stored, len, unsynced, payload_checksum] = [0, 1, 2, 3].map(|at| u32::from_le_bytes(words[at]));
        checksum::matches(stored, frame_checksum(bytes, salt, offset)).then_some(Self {
            len,
            unsynced,
            payload_checksum,
        })
    }

    pub(crate) fn fits(&self, payload: &[u8]) -> bool {
        checksum::matches(self.payload_checksum, crc32fast::hash(payload))
    }

    /// How much of the log had been synced when the record at `offset` was written.
    pub(crate) fn vouches_for(&self, offset: u64) -> u64 {
        if self.unsynced == u32::MAX { 0 } else { offset.saturating_sub(self.unsynced.into()) }
    }
}

/// Never zero, so that zeros are not a record.
#[inline]
fn frame_checksum(bytes: &[u8; FRAME_BYTES], salt: u64, offset: u64) -> u32 {
    checksum::placed(&bytes[4..], salt.wrapping_add(offset)).max(1)
}
