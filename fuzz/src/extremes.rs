//! A mutation that libFuzzer lacks: it seldom builds the long varints at which arithmetic overflows.

use ebbdb_base::codec::Encode;
use ebbdb_testkit::Rng;

const WIDTHS: [u32; 6] = [0, 31, 32, 55, 56, 64];

/// A third of the time, replaces the varint at some offset with one at the edge of a width. Gives the new length.
pub fn mutate(buffer: &mut [u8], len: usize, len_max: usize, seed: u32) -> usize {
    let mut rng = Rng::new(seed.into());
    let start = rng.below(len);
    let end = buffer[start..len].iter().position(|&byte| byte < 0x80).map_or(len, |last| start + last + 1);
    let most = u64::MAX.checked_shr(64 - rng.pick(&WIDTHS)).unwrap_or(0);
    let mut mutated = buffer[..start].to_vec();
    mutated.put_varint(most.saturating_sub(*rng.pick(&[0, 0, 1, 2, 20])));
    mutated.extend_from_slice(&buffer[end..len]);
    if !rng.one_in(3) || mutated.len() > len_max {
        return libfuzzer_sys::fuzzer_mutate(buffer, len, len_max);
    }
    buffer[..mutated.len()].copy_from_slice(&mutated);
    mutated.len()
}
