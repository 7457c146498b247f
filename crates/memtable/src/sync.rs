//! Every access that orders one thread after another goes through here, where a model checker can take it over.
//!
//! It does so in this crate's unit tests, so those must all run under it. Others belong in `tests/`.

use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::atomic::{AtomicPtr, AtomicU32, AtomicU64};

#[cfg(not(test))]
pub(crate) use parking_lot::RwLock;

#[cfg(test)]
pub(crate) use crate::interleavings::{RwLock, switch};

/// Where the model checker may run another thread.
#[cfg(not(test))]
#[inline(always)]
pub(crate) fn switch() {}

/// An atomic that one thread publishes to, after writing what the value leads to.
pub(crate) trait Published {
    type Value;
    fn observe(&self) -> Self::Value;
    fn publish(&self, value: Self::Value);
}

macro_rules! published {
    ($atomic:ty, $value:ty) => {
        impl Published for $atomic {
            type Value = $value;

            #[inline]
            fn observe(&self) -> $value {
                switch();
                self.load(Acquire)
            }

            #[inline]
            fn publish(&self, value: $value) {
                switch();
                self.store(value, Release);
                switch();
            }
        }
    };
}

published!(AtomicU32, u32);
published!(AtomicU64, u64);
published!(AtomicPtr<AtomicU64>, *mut AtomicU64);
