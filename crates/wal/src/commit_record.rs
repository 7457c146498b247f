//! A commit's record, which its writer prepares before it takes the commit lock.

use crate::batch::{Header, Ops};
use crate::frame::FRAME_BYTES;

/// Room at the front of the buffer for the frame and the header, which are known only under the commit lock.
const HEADROOM_BYTES: usize = FRAME_BYTES + Header::BYTES_MAX;
/// For fewer bytes than this, joining two checksums takes longer than computing one over the whole record.
const CHECKSUMMED_AHEAD_BYTES_MIN: usize = 2 << 10;

/// The encoded operations of one commit, with their checksum. It can be used again for another commit.
#[derive(Default)]
pub struct CommitRecord {
    bytes: Vec<u8>,
    ops_checksum: Option<crc32fast::Hasher>,
}

/// A record that lacks only its frame.
pub(crate) struct Unframed<'a> {
    /// The room for the frame, and then the payload.
    pub(crate) bytes: &'a mut [u8],
    pub(crate) payload_checksum: u32,
}

impl CommitRecord {
    /// Replaces its operations with those that `encode` appends.
    #[inline]
    pub fn fill(&mut self, encode: impl FnOnce(&mut Vec<u8>)) {
        self.bytes.resize(HEADROOM_BYTES, 0);
        encode(&mut self.bytes);
        let ops = &self.bytes[HEADROOM_BYTES..];
        self.ops_checksum = (ops.len() >= CHECKSUMMED_AHEAD_BYTES_MIN).then(|| {
            let mut checksum = crc32fast::Hasher::new();
            checksum.update(ops);
            checksum
        });
    }

    /// Its operations.
    pub fn ops(&self) -> Ops<'_> {
        Ops::of_encoded(self.bytes.get(HEADROOM_BYTES..).unwrap_or_default())
    }

    /// The memory that it holds.
    pub fn capacity(&self) -> usize {
        self.bytes.capacity()
    }

    /// Puts the encoded `header` in front of the operations.
    #[inline]
    pub(crate) fn with_header(&mut self, header: &[u8]) -> Unframed<'_> {
        let start = HEADROOM_BYTES - header.len();
        self.bytes[start..HEADROOM_BYTES].copy_from_slice(header);
        let payload_checksum = match &self.ops_checksum {
            None => crc32fast::hash(&self.bytes[start..]),
            Some(ops_checksum) => {
                let mut checksum = crc32fast::Hasher::new();
                checksum.update(header);
                checksum.combine(ops_checksum);
                checksum.finalize()
            }
        };
        Unframed { bytes: &mut self.bytes[start - FRAME_BYTES..], payload_checksum }
    }
}
