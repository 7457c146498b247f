//! Narrows a search among sorted keys without touching the keys.

use std::cmp::Ordering;
use std::ops::Range;

use crate::{KeyOrder, common_prefix_len, compare_bytes, head_of};

/// The first of `positions` for which `is_before` is false, or their end. It must be false for all later ones too.
#[inline]
pub fn partition_point(positions: Range<usize>, mut is_before: impl FnMut(usize) -> bool) -> usize {
    let Range { mut start, mut end } = positions;
    while start < end {
        let middle = start + (end - start) / 2;
        if is_before(middle) {
            start = middle + 1;
        } else {
            end = middle;
        }
    }
    start
}

/// For each of some sorted keys, the eight bytes after the prefix that all of them share.
///
/// Under a custom comparator bytes say nothing of order, and every key is a candidate.
#[derive(Clone, Debug, Default)]
pub struct AbbreviatedKeys {
    prefix: Vec<u8>,
    heads: Vec<u64>,
    bytewise: bool,
}

impl AbbreviatedKeys {
    /// The heads of `count` sorted keys.
    pub fn new<'k>(order: &KeyOrder, count: usize, key_at: impl Fn(usize) -> &'k [u8]) -> Self {
        if !order.is_bytewise() || count == 0 {
            return Self { prefix: Vec::new(), heads: vec![0; count], bytewise: false };
        }
        let first = key_at(0);
        let prefix = first[..common_prefix_len(first, key_at(count - 1))].to_vec();
        let heads = (0..count).map(|at| head_of(key_at(at).get(prefix.len()..).unwrap_or_default())).collect();
        Self { prefix, heads, bytewise: true }
    }

    /// The keys that may equal `key`. Those before the range are smaller, and those after it are larger.
    #[inline]
    pub fn candidates(&self, key: &[u8]) -> Range<usize> {
        let count = self.heads.len();
        if !self.bytewise {
            return 0..count;
        }
        let (front, rest) = key.split_at(self.prefix.len().min(key.len()));
        match compare_bytes(front, &self.prefix) {
            Ordering::Less => return 0..0,
            Ordering::Greater => return count..count,
            Ordering::Equal => {}
        }
        let head = head_of(rest);
        let start = self.heads.partition_point(|&other| other < head);
        if self.heads.get(start) != Some(&head) {
            return start..start;
        }
        start..start + self.heads[start..].partition_point(|&other| other == head)
    }

    /// The first position for which `is_before` is false. It is asked only about keys that may equal `key`.
    #[inline]
    pub fn partition_point(&self, key: &[u8], is_before: impl Fn(usize) -> bool) -> usize {
        partition_point(self.candidates(key), is_before)
    }

    /// Takes in `key` at `position`. Returns `false`, and changes nothing, if it lacks the prefix that the others share.
    #[must_use]
    pub fn insert(&mut self, position: usize, key: &[u8]) -> bool {
        let rest = key.strip_prefix(&self.prefix[..]).filter(|_| self.bytewise);
        rest.map(|rest| self.heads.insert(position, head_of(rest))).is_some()
    }
}
