//! Values to offer a type while it is traced. One that checks its input is offered each in turn, until it takes one.

pub(super) const NUMBERS: [u16; 8] = [1, 0, 2, 10, 100, 200, 1024, 2000];

/// The lengths of byte strings: those of UUIDs, digests, addresses and signatures.
pub(super) const LENGTHS: [usize; 9] = [16, 32, 0, 4, 8, 12, 20, 33, 64];

pub(super) const TEXTS: [&str; 16] = [
    "1",
    "a",
    "2000-01-01T00:00:00Z",
    "2000-01-01T00:00:00",
    "2000-01-01",
    "00:00:00",
    "2000-01-01T00:00:00+00:00[UTC]",
    "UTC",
    "PT1S",
    "00000000-0000-4000-8000-000000000000",
    "https://example.com/",
    "a@example.com",
    "192.0.2.1",
    "1.0.0",
    "USD",
    "",
];

/// The sample for an attempt, which counts from 0.
pub(super) fn pick<T: Copy>(samples: &[T], attempt: usize) -> T {
    samples[attempt % samples.len()]
}
