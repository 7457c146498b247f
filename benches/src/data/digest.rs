use std::hash::{BuildHasher, Hasher};

use foldhash::fast::FixedState;

/// A hash of every byte of an answer. Checking one takes a few nanoseconds and, unlike a comparison with the stored
/// value, no cache miss.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Digest(u64);

impl Digest {
    #[inline]
    pub fn of(value: &[u8]) -> Self {
        let mut hasher = FixedState::default().build_hasher();
        hasher.write(value);
        Self(hasher.finish())
    }

    /// Adds the next entry of a sequence. Order matters.
    #[inline]
    pub fn add(&mut self, key: &[u8], value: &[u8]) {
        let entry = Self::of(key).0.rotate_left(32) ^ Self::of(value).0;
        self.0 = self.0.wrapping_mul(0x9e37_79b9_7f4a_7c15).wrapping_add(entry);
    }
}
