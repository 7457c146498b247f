//! How keys compare and hash.

use std::cmp::Ordering;
use std::fmt;
use std::sync::Arc;

use crate::{Edge, EdgeRef};

/// A custom order for the keys of a family.
///
/// It must be a total order that never changes: its name is stored, and the family opens only with a comparator of
/// that name.
pub trait Comparator: Send + Sync + 'static {
    /// The name under which the order is stored.
    fn name(&self) -> &str;

    /// Compares two keys.
    fn compare(&self, left: &[u8], right: &[u8]) -> Ordering;

    /// Whether keys are equal only if their bytes are. Saying so allows hashing and Bloom filters, which make point
    /// reads and writes several times faster.
    fn equal_means_same_bytes(&self) -> bool {
        false
    }
}

/// The order of a family's keys: by their bytes, or by a [`Comparator`].
#[derive(Clone, Default)]
pub struct KeyOrder(Option<Arc<dyn Comparator>>);

impl KeyOrder {
    /// The stored name of the default order.
    pub const BYTEWISE_NAME: &str = "ebbdb.bytewise";

    /// The order of `comparator`.
    pub fn custom(comparator: Arc<dyn Comparator>) -> Self {
        Self(Some(comparator))
    }

    /// The name under which the order is stored.
    pub fn name(&self) -> &str {
        self.0.as_ref().map_or(Self::BYTEWISE_NAME, |comparator| comparator.name())
    }

    /// Whether keys sort by their bytes, so that prefixes and heads say something about order.
    #[inline]
    pub fn is_bytewise(&self) -> bool {
        self.0.is_none()
    }

    /// Whether equal keys have equal hashes.
    #[inline]
    pub fn is_hashable(&self) -> bool {
        self.0.as_ref().is_none_or(|comparator| comparator.equal_means_same_bytes())
    }

    /// Compares two keys.
    #[inline]
    pub fn compare(&self, left: &[u8], right: &[u8]) -> Ordering {
        match &self.0 {
            None => compare_bytes(left, right),
            Some(comparator) => comparator.compare(left, right),
        }
    }

    /// Whether `key` lies after `edge`. Otherwise it lies before: no key is on an edge.
    #[inline(always)]
    pub fn is_after(&self, key: &[u8], edge: EdgeRef<'_>) -> bool {
        match edge {
            Edge::Min => true,
            Edge::Before(bound) => self.compare(key, bound).is_ge(),
            Edge::After(bound) => self.compare(key, bound).is_gt(),
            Edge::Max => false,
        }
    }

    /// Compares two edges.
    #[inline]
    pub fn compare_edges(&self, left: EdgeRef<'_>, right: EdgeRef<'_>) -> Ordering {
        let rank = |edge: EdgeRef<'_>| match edge {
            Edge::Min => 0,
            Edge::Before(_) => 1,
            Edge::After(_) => 2,
            Edge::Max => 3,
        };
        let by_key = left.key().zip(right.key()).map_or(Ordering::Equal, |(left, right)| self.compare(left, right));
        by_key.then_with(|| rank(left).cmp(&rank(right)))
    }

    /// A number that is never larger for an earlier edge, by which many can be sorted with few comparisons.
    #[inline]
    pub fn rank(&self, edge: EdgeRef<'_>) -> u128 {
        match edge.key() {
            _ if !self.is_bytewise() => 0,
            Some(key) => wide_head_of(key),
            None if edge == Edge::Min => 0,
            None => u128::MAX,
        }
    }

    /// Whether `left` lies strictly before `right`.
    #[inline]
    pub fn precedes(&self, left: &Edge, right: &Edge) -> bool {
        self.compare_edges(left.borrowed(), right.borrowed()).is_lt()
    }

    /// The earlier of two edges.
    pub fn earlier<'a>(&self, left: &'a Edge, right: &'a Edge) -> &'a Edge {
        if self.precedes(right, left) { right } else { left }
    }

    /// The later of two edges.
    pub fn later<'a>(&self, left: &'a Edge, right: &'a Edge) -> &'a Edge {
        if self.precedes(left, right) { right } else { left }
    }
}

impl fmt::Debug for KeyOrder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

/// The hash of a key, computed once for every memtable and filter that a read visits. Tables store its bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct KeyHash(pub u64);

impl KeyHash {
    /// Hashes `key`.
    #[inline]
    pub fn of(key: &[u8]) -> Self {
        Self(xxhash_rust::xxh3::xxh3_64(key))
    }
}

/// The first eight bytes of `key`, padded with zeros, as a number that sorts as they do.
#[inline]
pub fn head_of(key: &[u8]) -> u64 {
    if let Some(word) = key.first_chunk() {
        return u64::from_be_bytes(*word);
    }
    // Overlapping loads, because a copy of variable length is a call.
    let len = key.len();
    if let (Some(first), Some(last)) = (key.first_chunk(), key.last_chunk()) {
        return u64::from(u32::from_be_bytes(*first)) << 32 | u64::from(u32::from_be_bytes(*last)) << (64 - 8 * len);
    }
    if len == 0 {
        return 0;
    }
    let byte = |at: usize| u64::from(key[at]) << (56 - 8 * at);
    byte(0) | byte(len / 2) | byte(len - 1)
}

/// As [`head_of`], for the first sixteen bytes.
#[inline]
pub fn wide_head_of(key: &[u8]) -> u128 {
    u128::from(head_of(key)) << 64 | u128::from(head_of(key.get(8..).unwrap_or_default()))
}

/// How many leading bytes the two share.
#[inline]
pub fn common_prefix_len(left: &[u8], right: &[u8]) -> usize {
    let len = left.len().min(right.len());
    let (left, right) = (&left[..len], &right[..len]);
    let mut at = 0;
    while let (Some(a), Some(b)) = (left[at..].first_chunk(), right[at..].first_chunk()) {
        let differing = u64::from_le_bytes(*a) ^ u64::from_le_bytes(*b);
        if differing != 0 {
            return at + differing.trailing_zeros() as usize / 8;
        }
        at += 8;
    }
    let differing = head_of(&left[at..]) ^ head_of(&right[at..]);
    len.min(at + differing.leading_zeros() as usize / 8)
}

/// Compares byte strings eight bytes at a time, which for keys is faster than a call to `memcmp`.
#[inline]
pub fn compare_bytes(mut left: &[u8], mut right: &[u8]) -> Ordering {
    while let (Some((a, left_rest)), Some((b, right_rest))) = (left.split_first_chunk(), right.split_first_chunk()) {
        let (a, b) = (u64::from_be_bytes(*a), u64::from_be_bytes(*b));
        if a != b {
            return a.cmp(&b);
        }
        (left, right) = (left_rest, right_rest);
    }
    head_of(left).cmp(&head_of(right)).then(left.len().cmp(&right.len()))
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn word_wise_helpers_agree_with_byte_wise_ones(
            shared in vec(0..2u8, 0..20), left in vec(0..3u8, 0..10), right in vec(0..3u8, 0..10),
        ) {
            let (left, right) = ([&shared[..], &left].concat(), [&shared[..], &right].concat());
            prop_assert_eq!(compare_bytes(&left, &right), left.cmp(&right));
            let common = left.iter().zip(&right).take_while(|(a, b)| a == b).count();
            prop_assert_eq!(common_prefix_len(&left, &right), common);
            let padded = [&left[..], &[0; 8]].concat();
            prop_assert_eq!(head_of(&left).to_be_bytes(), &padded[..8]);
        }
    }
}
