//! Every access that orders one thread after another goes through here, where a model checker can take it over.

use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::atomic::{AtomicPtr, AtomicU32, AtomicU64};

pub(crate) use parking_lot::RwLock;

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
                self.load(Acquire)
            }

            #[inline]
            fn publish(&self, value: $value) {
                self.store(value, Release);
            }
        }
    };
}

published!(AtomicU32, u32);
published!(AtomicU64, u64);
published!(AtomicPtr<AtomicU64>, *mut AtomicU64);
