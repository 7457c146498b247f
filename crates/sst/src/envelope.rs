//! What surrounds a block in the file: its length, whether it is compressed, and a checksum.

use ebbdb_base::codec::{Decoder, Encode};
use ebbdb_base::{Error, Result, checksum};
use lz4_flex::block::{CompressTable, compress_into_with_table, decompress_into, get_maximum_output_size};

use crate::block::PADDING;

const CHECKSUM_BYTES: usize = 4;
/// LZ4 cannot expand by more than this, so a larger claim is refused before anything is allocated.
const EXPANSION_MAX: usize = 255;
/// After this many blocks in a row that do not compress, only one in this many is tried.
const FAILURES_TOLERATED: usize = 8;

#[derive(Default)]
pub(crate) struct Sealer {
    table: CompressTable,
    failures: usize,
}

impl Sealer {
    /// Appends `block` in its envelope. `place` says which table and offset it is for.
    pub(crate) fn seal(&mut self, block: &[u8], place: u64, out: &mut Vec<u8>) {
        let start = out.len();
        let is_worth_trying = self.failures < FAILURES_TOLERATED || self.failures.is_multiple_of(FAILURES_TOLERATED);
        if is_worth_trying && self.compress(block, out) {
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

    /// Says whether it saved enough to pay for decompressing.
    fn compress(&mut self, block: &[u8], out: &mut Vec<u8>) -> bool {
        out.put_varint((block.len() as u64) << 1 | 1);
        let start = out.len();
        out.resize(start + get_maximum_output_size(block.len()), 0);
        let len = compress_into_with_table(block, &mut out[start..], &mut self.table).unwrap_or(block.len());
        out.truncate(start + len);
        if matches!(self.table, CompressTable::Large(_)) {
            self.table = CompressTable::default();
        }
        len < block.len() - block.len() / 16
    }
}

/// The block's length, whether it is compressed, and what follows those.
#[inline]
pub(crate) fn split(sealed: &[u8]) -> Result<(usize, bool, &[u8])> {
    let mut input = Decoder::new(sealed);
    let head: usize = input.number()?;
    Ok((head >> 1, head & 1 == 1, input.rest()))
}

/// Verifies an envelope and puts its block at the front of `out`, with at least `PADDING` bytes after it. Returns the
/// block's length.
#[inline]
pub(crate) fn unseal(sealed: &[u8], place: u64, out: &mut Vec<u8>) -> Result<usize> {
    let (body, stored) = sealed.split_last_chunk().ok_or_else(|| Error::corruption("a block is too short"))?;
    if !checksum::matches(u32::from_le_bytes(*stored), checksum::placed(body, place)) {
        return Err(Error::corruption("a block's checksum differs"));
    }
    let (len, is_compressed, payload) = split(body)?;
    let is_possible = if is_compressed { len / EXPANSION_MAX <= payload.len() } else { len == payload.len() };
    if !is_possible {
        return Err(Error::corruption("a block claims an impossible length"));
    }
    // The decompressor is faster with room to overrun.
    let room = len + 4 * PADDING;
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

/// The envelope at the front of `bytes`, going by its own lengths, for a salvage that has no index. It is not verified.
pub(crate) fn delimit(bytes: &[u8]) -> Option<&[u8]> {
    let (len, is_compressed, rest) = split(bytes).ok().filter(|&(len, ..)| len > 0)?;
    let payload_len = if is_compressed { compressed_len(rest, len)? } else { len };
    bytes.get(..(bytes.len() - rest.len() + CHECKSUM_BYTES).checked_add(payload_len)?)
}

/// How much of `input` the LZ4 sequences take that make `len` bytes.
fn compressed_len(input: &[u8], len: usize) -> Option<usize> {
    const MATCH_BYTES_MIN: usize = 4;
    let extended = |nibble: u8, at: &mut usize| {
        let (mut length, mut goes_on) = (usize::from(nibble), nibble == 15);
        while goes_on {
            let byte = *input.get(*at)?;
            (*at, length, goes_on) = (*at + 1, length + usize::from(byte), byte == 255);
        }
        Some(length)
    };
    let (mut at, mut made) = (0, 0);
    while made < len {
        let token = *input.get(at)?;
        at += 1;
        let literals = extended(token >> 4, &mut at)?;
        (at, made) = (at + literals, made + literals);
        if made == len {
            return Some(at);
        }
        let distance = u16::from_le_bytes(*input.get(at..)?.first_chunk()?);
        if !(1..=made).contains(&distance.into()) {
            return None;
        }
        at += 2;
        made += MATCH_BYTES_MIN + extended(token & 15, &mut at)?;
    }
    None
}
