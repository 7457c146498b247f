//! A Bloom filter that reads one cache line a probe: a key sets one bit in each of a line's eight words.

use ebbdb_base::KeyHash;

pub(crate) const LINE_BYTES: usize = 64;
/// About one false positive in a hundred.
pub(crate) const BITS_PER_KEY: usize = 10;
/// About one in six hundred, for tables in runs of which a read passes several.
pub(crate) const BITS_PER_KEY_STRICT: usize = 14;

pub(crate) type Line = [u8; LINE_BYTES];

#[inline]
pub(crate) fn line_of(hash: KeyHash, lines: usize) -> usize {
    (((hash.0 >> 32) * lines as u64) >> 32) as usize
}

/// For each word, the bit that the key sets.
#[inline]
fn bits_of(hash: KeyHash) -> [u32; 8] {
    let mixed = hash.0.wrapping_mul(0x9E37_79B9_7F4A_7C15);
    std::array::from_fn(|word| (mixed >> (16 + 6 * word)) as u32 & 63)
}

pub(crate) fn write(hashes: &[KeyHash], bits_per_key: usize, out: &mut Vec<u8>) {
    let mut lines = vec![[0u64; 8]; (hashes.len() * bits_per_key).div_ceil(LINE_BYTES * 8)];
    let count = lines.len();
    for &hash in hashes {
        lines[line_of(hash, count)].iter_mut().zip(bits_of(hash)).for_each(|(word, bit)| *word |= 1 << bit);
    }
    out.extend(lines.iter().flatten().flat_map(|word| word.to_le_bytes()));
}

/// The line to ask about `hash`, or `None` if there is no filter.
#[inline]
pub(crate) fn line(filter: &[u8], hash: KeyHash) -> Option<&Line> {
    let (lines, _) = filter.as_chunks();
    lines.get(line_of(hash, lines.len()))
}

#[inline]
pub(crate) fn may_contain(line: &Line, hash: KeyHash) -> bool {
    let (words, _) = line.as_chunks();
    words.iter().zip(bits_of(hash)).fold(1, |all, (word, bit)| all & u64::from_le_bytes(*word) >> bit) != 0
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_holds_every_key_and_about_one_stranger_in_a_hundred() {
        let hashes: Vec<_> = (0..200_000u32).map(|key| KeyHash::of(&key.to_be_bytes())).collect();
        let (members, strangers) = hashes.split_at(100_000);
        let mut filter = Vec::new();
        write(members, BITS_PER_KEY, &mut filter);
        let passed =
            |hashes: &[KeyHash]| hashes.iter().filter(|&&hash| may_contain(line(&filter, hash).unwrap(), hash)).count();
        assert_eq!(passed(members), members.len());
        assert!(passed(strangers) < 1300, "{} false positives", passed(strangers));
    }
}
