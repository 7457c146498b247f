//! A program's order of keys, as the engine's comparator.

use std::cmp::Ordering;

use crate::foreign::Unchecked;

/// The name that RocksDB stores for its default order.
pub(crate) const BYTEWISE: &str = "leveldb.BytewiseComparator";
pub(crate) const REVERSE_BYTEWISE: &str = "rocksdb.ReverseBytewiseComparator";

pub type CompareFn = dyn Fn(&[u8], &[u8]) -> Ordering;
pub type CompareWithoutTsFn = dyn Fn(&[u8], bool, &[u8], bool) -> Ordering;

pub(crate) struct Comparator {
    pub(crate) name: String,
    pub(crate) compare: Unchecked<Box<CompareFn>>,
    pub(crate) timestamps: Option<TimestampOrder>,
}

/// What an order adds if each key ends in a timestamp.
pub(crate) struct TimestampOrder {
    pub(crate) size: usize,
    pub(crate) compare: Unchecked<Box<CompareFn>>,
    pub(crate) compare_keys: Unchecked<Box<CompareWithoutTsFn>>,
}

impl Comparator {
    /// Compares keys as programs give them, with no timestamp.
    pub(crate) fn compare_user_keys(&self, left: &[u8], right: &[u8]) -> Ordering {
        match &self.timestamps {
            None => self.compare.get()(left, right),
            Some(order) => order.compare_keys.get()(left, false, right, false),
        }
    }
}

impl ebbdb::Comparator for Comparator {
    fn name(&self) -> &str {
        &self.name
    }

    #[inline]
    fn compare(&self, left: &[u8], right: &[u8]) -> Ordering {
        match &self.timestamps {
            _ if left == right => Ordering::Equal,
            // The program's function never sees a key that is too short for a timestamp. Those come first.
            Some(order) if left.len().min(right.len()) < order.size => (left.len(), left).cmp(&(right.len(), right)),
            _ => self.compare.get()(left, right),
        }
    }
}

/// Stands in for a program's function that had the default order's name, and that the program no longer gives.
pub(crate) struct Bytewise;

impl ebbdb::Comparator for Bytewise {
    fn name(&self) -> &str {
        BYTEWISE
    }

    fn compare(&self, left: &[u8], right: &[u8]) -> Ordering {
        left.cmp(right)
    }
}
