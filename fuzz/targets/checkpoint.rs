#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| ebbdb_fuzz::checkpoint::run(input));
libfuzzer_sys::fuzz_mutator!(|buffer: &mut [u8], len: usize, len_max: usize, seed: u32| {
    ebbdb_fuzz::checkpoint::mutate(buffer, len, len_max, seed)
});
