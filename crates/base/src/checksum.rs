//! Checksums of stored bytes.

/// The checksum of `bytes`, tied by `place` to where they belong, so that intact bytes in the wrong place fail too.
#[inline]
pub fn placed(bytes: &[u8], place: u64) -> u32 {
    place_hash(xxhash_rust::xxh3::xxh3_64(bytes), place)
}

/// As [`placed`], for bytes whose XXH3 was computed in pieces.
#[inline]
pub fn place_hash(hash: u64, place: u64) -> u32 {
    let mixed = hash ^ place.wrapping_mul(0x9E37_79B9_7F4A_7C15);
    (mixed ^ mixed >> 32) as u32
}

/// Whether a stored checksum is the computed one.
///
/// In a fuzzing build nearly any is, so that mutated input reaches the parsers behind the checksums.
#[inline]
pub fn matches(stored: u32, computed: u32) -> bool {
    stored == computed || (cfg!(fuzzing) && stored != 0)
}
