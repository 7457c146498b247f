//! What surrounds a block in the file: its length, whether it is compressed, and a checksum.

use ebbdb_base::codec::{Decoder, Encode};
use ebbdb_base::{Error, Result, checksum};
use lz4_flex::block::{CompressTable, compress_into_with_table, decompress_into, get_maximum_output_size};
use xxhash_rust::xxh3::Xxh3Default;

use crate::block::{BlockBytes, PADDING};
use crate::lz4;

const CHECKSUM_BYTES: usize = 4;
/// LZ4 cannot expand by more than this, so a larger claim is refused before anything is allocated.
const EXPANSION_MAX: usize = 255;
/// After this many blocks in a row that do not compress, only one in this many is tried.
const FAILURES_TOLERATED: usize = 8;
/// A large value is compressed in pieces of this size, which bounds the memory that it takes.
const PIECE_BYTES: usize = 1 << 20;
/// The decompressor is faster with room to overrun.
pub(crate) const SLACK_BYTES: usize = 4 * PADDING;

#[derive(Default)]
pub(crate) struct BlockEncoder {
    table: CompressTable,
    failures: usize,
}

impl BlockEncoder {
    /// Appends `block` in its frame. `place` says which table and offset it is for.
    pub(crate) fn encode(&mut self, block: &[u8], place: u64, out: &mut Vec<u8>) {
        let start = out.len();
        let is_worth_trying = self.failures < FAILURES_TOLERATED || self.failures.is_multiple_of(FAILURES_TOLERATED);
        out.put_varint((block.len() as u64) << 1 | 1);
        if is_worth_trying && saves_enough(self.compress(block, out), block.len()) {
            self.failures = 0;
        } else {
            self.failures += 1;
            out.truncate(start);
            out.put_varint((block.len() as u64) << 1);
            out.extend_from_slice(block);
        }
        let checksum = checksum::placed(&out[start..], place);
        out.extend_from_slice(&checksum.to_le_bytes());
    }

    /// Writes the front of a frame whose block is `value` and then `rest_len` more bytes, with no copy of the value.
    /// The caller writes those bytes as they are, and then the checksum.
    pub(crate) fn encode_front(
        &mut self,
        value: &[u8],
        rest_len: usize,
        mut write: impl FnMut(&[u8]) -> Result<()>,
    ) -> Result<Xxh3Default> {
        const SAMPLES: usize = 8;
        let mut hasher = Xxh3Default::new();
        let mut write = |bytes: &[u8]| {
            hasher.update(bytes);
            write(bytes)
        };
        let (mut head, mut piece) = (Vec::new(), Vec::new());
        let is_one_piece = value.len() <= PIECE_BYTES;
        let is_compressed = if is_one_piece {
            saves_enough(self.compress(value, &mut piece), value.len())
        } else {
            let sample_bytes = PIECE_BYTES / SAMPLES / 4;
            let samples = value.chunks_exact(value.len() / SAMPLES).map(|part| &part[..sample_bytes]);
            saves_enough(samples.map(|sample| self.compress(sample, &mut piece)).sum(), SAMPLES * sample_bytes)
        };
        head.put_varint(((value.len() + rest_len) as u64) << 1 | u64::from(is_compressed));
        write(&head)?;
        if is_compressed {
            let mut joiner = lz4::Joiner::new(value, write);
            for plain in value.chunks(PIECE_BYTES) {
                if !is_one_piece {
                    piece.clear();
                    self.compress(plain, &mut piece);
                }
                joiner.add(&piece, plain.len())?;
            }
            joiner.finish(rest_len)?;
        } else {
            write(value)?;
        }
        Ok(hasher)
    }

    /// Appends an LZ4 block, and gives its length. On a failure it appends nothing, and gives that of `plain`.
    fn compress(&mut self, plain: &[u8], out: &mut Vec<u8>) -> usize {
        let start = out.len();
        out.resize(start + get_maximum_output_size(plain.len()), 0);
        let len = compress_into_with_table(plain, &mut out[start..], &mut self.table).ok();
        out.truncate(start + len.unwrap_or(0));
        if matches!(self.table, CompressTable::Large(_)) {
            self.table = CompressTable::default();
        }
        len.unwrap_or(plain.len())
    }
}

/// Whether compression pays for decompressing.
fn saves_enough(compressed_len: usize, plain_len: usize) -> bool {
    compressed_len < plain_len - plain_len / 16
}

/// The block's length, whether it is compressed, and what follows those.
#[inline]
pub(crate) fn split(stored: &[u8]) -> Result<(usize, bool, &[u8])> {
    let mut input = Decoder::new(stored);
    let head: usize = input.number()?;
    Ok((head >> 1, head & 1 == 1, input.rest()))
}

/// As [`split`], once the checksum and the lengths are verified.
#[inline]
fn verify(stored: &[u8], place: u64) -> Result<(usize, bool, &[u8])> {
    let (body, sum) = stored.split_last_chunk().ok_or_else(|| Error::corruption("a block is too short"))?;
    if !checksum::matches(u32::from_le_bytes(*sum), checksum::placed(body, place)) {
        return Err(Error::corruption("a block's checksum differs"));
    }
    let (len, is_compressed, payload) = split(body)?;
    let is_possible = if is_compressed { len / EXPANSION_MAX <= payload.len() } else { len == payload.len() };
    if !is_possible {
        return Err(Error::corruption("a block claims an impossible length"));
    }
    Ok((len, is_compressed, payload))
}

/// Verifies a frame and puts its block at the front of `out`, with at least `PADDING` bytes after it. Returns the
/// block's length.
#[inline]
pub(crate) fn open(stored: &[u8], place: u64, out: &mut Vec<u8>) -> Result<usize> {
    let (len, is_compressed, payload) = verify(stored, place)?;
    let room = len + SLACK_BYTES;
    if out.len() < room {
        *out = vec![0; room + room.min(4096) / 2];
    }
    if !is_compressed {
        out[..len].copy_from_slice(payload);
    } else if decompress_into(payload, &mut out[..room]).ok() != Some(len) {
        return Err(Error::corruption("a block does not decompress"));
    }
    Ok(len)
}

/// As [`open`], for a frame that is followed by `SLACK_BYTES`. An uncompressed block stays in the same buffer.
pub(crate) fn open_owned(mut buffer: Vec<u8>, place: u64) -> Result<BlockBytes> {
    let stored = &buffer[..buffer.len() - SLACK_BYTES];
    if split(stored).is_ok_and(|(_, is_compressed, _)| is_compressed) {
        let mut padded = Vec::new();
        return open(stored, place, &mut padded).map(|len| BlockBytes { padded, len });
    }
    let (len, end) = (verify(stored, place)?.0, stored.len() - CHECKSUM_BYTES);
    buffer.copy_within(end - len..end, 0);
    Ok(BlockBytes { padded: buffer, len })
}

/// The frame at the front of `bytes`, going by its own lengths, for a salvage that has no index. It is not verified.
pub(crate) fn delimit(bytes: &[u8]) -> Option<&[u8]> {
    let (len, is_compressed, rest) = split(bytes).ok().filter(|&(len, ..)| len > 0)?;
    let payload_len = if is_compressed { lz4::compressed_len(rest, len)? } else { len };
    bytes.get(..(bytes.len() - rest.len() + CHECKSUM_BYTES).checked_add(payload_len)?)
}
