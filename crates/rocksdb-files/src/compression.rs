//! The codecs of blocks and blobs.

use std::fmt::Display;
use std::io::Read;

use ebbdb::{Error, Result};
use ebbdb_base::codec::{Decoder, Encode};

use crate::zstd::Zstd;

/// The most that a block, a blob or a log's record may hold: the largest value, with room for its key and neighbours.
pub(crate) const PLAIN_BYTES_MAX: usize = if cfg!(fuzzing) { 4 << 20 } else { ebbdb::VALUE_BYTES_MAX + (64 << 20) };

pub(crate) const STORED: u8 = 0;
const SNAPPY: u8 = 1;
const ZLIB: u8 = 2;
const BZIP2: u8 = 3;
const LZ4: u8 = 4;
const LZ4_HC: u8 = 5;
const XPRESS: u8 = 6;
pub(crate) const ZSTD: u8 = 7;
/// What zstd was called before its format was final.
const EARLY_ZSTD: u8 = 0x40;

/// Refuses a size before anything is allocated for it.
pub(crate) fn capped(bytes: u64, what: &str) -> Result<usize> {
    usize::try_from(bytes).ok().filter(|&bytes| bytes <= PLAIN_BYTES_MAX).ok_or_else(|| {
        Error::corruption(format!("{what} claims {bytes} bytes, over the limit of {} MiB", PLAIN_BYTES_MAX >> 20))
    })
}

pub(crate) fn undecodable(codec: &str, cause: impl Display) -> Error {
    Error::corruption(format!("cannot decompress {codec}: {cause}"))
}

/// Decompresses with one dictionary, or none.
#[derive(Default)]
pub(crate) struct Decompressor {
    dictionary: Vec<u8>,
    zstd: Option<Box<Zstd>>,
}

impl Decompressor {
    pub(crate) fn with_dictionary(dictionary: Vec<u8>) -> Self {
        Self { dictionary, zstd: None }
    }

    /// Replaces the contents of `plain`.
    pub(crate) fn decompress(&mut self, codec: u8, stored: &[u8], plain: &mut Vec<u8>) -> Result<()> {
        match codec {
            STORED => {
                plain.clear();
                plain.extend_from_slice(stored);
                Ok(())
            }
            SNAPPY | ZLIB | BZIP2 | LZ4 | LZ4_HC | ZSTD | EARLY_ZSTD => self.expand(codec, stored, plain),
            XPRESS => Err(Error::unsupported("Xpress compression is not supported")),
            _ => Err(Error::unsupported(format!("the custom compression type {codec:#04x} is not supported"))),
        }
    }

    fn expand(&mut self, codec: u8, stored: &[u8], plain: &mut Vec<u8>) -> Result<()> {
        let mut input = Decoder::new(stored);
        let declared = capped(input.varint()?, "compressed data")?;
        let body = input.rest();
        // Codecs that need their whole buffer get it only if their format could fill it. The others grow theirs.
        let mut make_room = |ratio_max: usize| {
            if declared / ratio_max > stored.len() {
                return Err(Error::corruption(format!("{} compressed bytes cannot hold {declared}", stored.len())));
            }
            plain.resize(declared, 0);
            Ok(())
        };
        let produced = match codec {
            SNAPPY => {
                make_room(32)?;
                snap::raw::Decoder::new().decompress(stored, plain).map_err(|cause| undecodable("Snappy", cause))?
            }
            LZ4 | LZ4_HC => {
                make_room(256)?;
                match self.dictionary.as_slice() {
                    [] => lz4_flex::block::decompress_into(body, plain),
                    dictionary => lz4_flex::block::decompress_into_with_dict(body, plain, dictionary),
                }
                .map_err(|cause| undecodable("LZ4", cause))?
            }
            ZLIB => {
                make_room(1032)?;
                inflate(body, &self.dictionary, plain).map_err(|cause| undecodable("zlib", cause.as_str()))?
            }
            BZIP2 => {
                plain.clear();
                let mut decoder = bzip2::bufread::BzDecoder::new(body).take(declared as u64 + 1);
                decoder.read_to_end(plain).map_err(|cause| undecodable("bzip2", cause))?
            }
            _ => {
                let zstd = match &mut self.zstd {
                    Some(zstd) => zstd,
                    none => none.insert(Box::new(Zstd::new(&self.dictionary)?)),
                };
                zstd.decompress(body, declared, plain)?;
                plain.len()
            }
        };
        if produced != declared {
            return Err(Error::corruption(format!("compressed data holds {produced} bytes, and claims {declared}")));
        }
        Ok(())
    }
}

fn inflate(body: &[u8], dictionary: &[u8], plain: &mut [u8]) -> Result<usize, zlib_rs::InflateError> {
    let mut inflater = zlib_rs::Inflate::new(false, 15);
    if !dictionary.is_empty() {
        inflater.set_dictionary(dictionary)?;
    }
    inflater.decompress(body, plain, zlib_rs::InflateFlush::Finish)?;
    Ok(inflater.total_out() as usize)
}

/// How written SST files are compressed. The RocksDB that reads them must have been built with the codec.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Compression {
    /// Not at all, which every build reads.
    None,
    /// Snappy, RocksDB's own default until 11.4.
    #[default]
    Snappy,
    /// LZ4, its default since.
    Lz4,
}

impl Compression {
    /// As a table's properties spell it.
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::None => "NoCompression",
            Self::Snappy => "Snappy",
            Self::Lz4 => "LZ4",
        }
    }

    /// Appends `plain` to `out`, compressed if that saves an eighth, and returns the codec's byte.
    pub(crate) fn append(self, plain: &[u8], out: &mut Vec<u8>) -> u8 {
        let start = out.len();
        let compressed = match self {
            Self::None => None,
            Self::Snappy => {
                out.resize(start + snap::raw::max_compress_len(plain.len()), 0);
                snap::raw::Encoder::new().compress(plain, &mut out[start..]).ok().map(|len| (SNAPPY, start + len))
            }
            Self::Lz4 => {
                out.put_varint(plain.len() as u64);
                let body = out.len();
                out.resize(body + lz4_flex::block::get_maximum_output_size(plain.len()), 0);
                lz4_flex::block::compress_into(plain, &mut out[body..]).ok().map(|len| (LZ4, body + len))
            }
        };
        match compressed.filter(|&(_, end)| end - start < plain.len() - plain.len() / 8) {
            Some((codec, end)) => {
                out.truncate(end);
                codec
            }
            None => {
                out.truncate(start);
                out.extend_from_slice(plain);
                STORED
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use ebbdb::ErrorKind;

    use super::*;

    #[test]
    fn a_declared_size_is_not_taken_on_trust() {
        for codec in [SNAPPY, ZLIB, BZIP2, LZ4, ZSTD] {
            for declared in [1 << 30, u64::MAX] {
                let (mut stored, mut plain) = (Vec::new(), Vec::new());
                stored.put_varint(declared);
                stored.extend([7; 100]);
                let error = Decompressor::default().decompress(codec, &stored, &mut plain).unwrap_err();
                assert_eq!(error.kind(), ErrorKind::Corruption);
                assert!(plain.capacity() < 1 << 20, "codec {codec}");
            }
        }
    }

    #[test]
    fn missing_codecs_are_named() {
        let refusal = |codec| Decompressor::default().decompress(codec, &[0], &mut Vec::new()).unwrap_err().to_string();
        assert_eq!(refusal(XPRESS), "Xpress compression is not supported");
        assert_eq!(refusal(0x80), "the custom compression type 0x80 is not supported");
    }
}
