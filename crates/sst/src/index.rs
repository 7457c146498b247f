//! Finds the block for a key: a static tree over one separator for each block, searched in place.
//!
//! A node strips the prefix that its separators share and keeps the next four bytes of each in an array, so a step
//! down reads two cache lines and compares whole separators only on a tie. The tree is full from the left, so a
//! child's number follows from its parent's.

use std::cmp::Ordering;

use ebbdb_base::platform::prefetch;
use ebbdb_base::{Edge, EdgeRef, KeyOrder, common_prefix_len, compare_bytes, head_of};

pub(crate) const FANOUT: usize = 32;
const HEADS_BYTES: usize = FANOUT * 4;
/// A search reads these one after another, each after learning where from the one before.
const NODE_LINES_PREFETCHED: usize = 7;

/// Separators, each at or after its block's last key and before the next block's first, unless those are the same.
#[derive(Default)]
pub(crate) struct IndexBuilder {
    bytes: Vec<u8>,
    ends: Vec<usize>,
    large_blocks: Vec<u32>,
}

impl IndexBuilder {
    /// Adds the separator of a block. `next` is the first key of the following block.
    pub(crate) fn add(&mut self, last: &[u8], next: Option<&[u8]>, order: &KeyOrder) {
        let shortened = next.filter(|_| order.is_bytewise()).and_then(|next| {
            let common = common_prefix_len(last, next);
            let (low, high) = (*last.get(common)?, *next.get(common)?);
            // Raise the first byte that can be raised without reaching `next`.
            let skip = common + usize::from(low + 1 == high);
            Some(skip + last[skip..].iter().position(|&byte| byte != 0xFF)?)
        });
        match shortened {
            Some(raised) => {
                self.bytes.extend_from_slice(&last[..raised]);
                self.bytes.push(last[raised] + 1);
            }
            None => self.bytes.extend_from_slice(last),
        }
        self.ends.push(self.bytes.len());
    }

    /// Adds the separator of a block that has only `key`, with a large value.
    pub(crate) fn add_large(&mut self, key: &[u8]) {
        self.large_blocks.push(self.ends.len() as u32);
        self.bytes.extend_from_slice(key);
        self.ends.push(self.bytes.len());
    }

    pub(crate) fn size(&self) -> usize {
        self.bytes.len()
    }

    /// Appends the offset of each node, root first, then the large blocks, and then the nodes.
    pub(crate) fn write(&self, order: &KeyOrder, out: &mut Vec<u8>) {
        let separator = |at: usize| &self.bytes[at.checked_sub(1).map_or(0, |before| self.ends[before])..self.ends[at]];
        let blocks = self.ends.len();
        let start = out.len();
        out.resize(start + node_count(blocks) * 4, 0);
        out.extend(self.large_blocks.iter().flat_map(|block| block.to_le_bytes()));
        let mut slot = start;
        for stride in strides(blocks) {
            let level: Vec<_> =
                (1..=blocks.div_ceil(stride)).map(|at| separator((at * stride).min(blocks) - 1)).collect();
            for node in level.chunks(FANOUT) {
                let offset = (out.len() - start) as u32;
                out[slot..slot + 4].copy_from_slice(&offset.to_le_bytes());
                slot += 4;
                write_node(node, order, out);
            }
        }
    }
}

pub(crate) fn node_count(blocks: usize) -> usize {
    strides(blocks).map(|stride| blocks.div_ceil(stride * FANOUT)).sum()
}

/// The number of the node that has the separator of `block`.
pub(crate) fn leaf_of(block: usize, blocks: usize) -> usize {
    node_count(blocks) - blocks.div_ceil(FANOUT) + block / FANOUT
}

/// The separator of `block`, from its leaf. `None` means that the leaf is malformed.
pub(crate) fn separator(leaf: &[u8], block: usize, blocks: usize) -> Option<Vec<u8>> {
    let (prefix, rest) = split_prefix(leaf.get(HEADS_BYTES..)?)?;
    let count = (blocks - block / FANOUT * FANOUT).min(FANOUT);
    Some([prefix, tail_at(rest, count, block % FANOUT)?].concat())
}

/// Splits what follows a node's heads into the prefix and the rest.
#[inline]
fn split_prefix(bytes: &[u8]) -> Option<(&[u8], &[u8])> {
    bytes.get(4..)?.split_at_checked(u32_at(bytes, 0)?)
}

/// One of a node's `count` separators without the prefix, from the bytes that follow the prefix.
#[inline]
fn tail_at(rest: &[u8], count: usize, at: usize) -> Option<&[u8]> {
    let start = at.checked_sub(1).map_or(Some(0), |before| u32_at(rest, before))?;
    rest.get(count * 4..)?.get(start..u32_at(rest, at)?)
}

/// For each level from the root down, how many blocks one separator stands for.
#[inline]
fn strides(blocks: usize) -> impl Iterator<Item = usize> {
    let bits = FANOUT.ilog2();
    let levels = if blocks == 0 { 0 } else { (blocks - 1).max(1).ilog2() / bits + 1 };
    (0..levels).rev().map(move |level| 1 << (level * bits))
}

/// The first four bytes, shifted so that signed comparison, which every vector unit has, orders them.
#[inline]
fn short_head(rest: &[u8]) -> i32 {
    (head_of(rest) >> 32) as i32 ^ i32::MIN
}

fn write_node(separators: &[&[u8]], order: &KeyOrder, out: &mut Vec<u8>) {
    let (first, last) = (separators[0], separators[separators.len() - 1]);
    let prefix_len = if order.is_bytewise() { common_prefix_len(first, last) } else { 0 };
    let tails = || separators.iter().map(|separator| &separator[prefix_len..]);
    out.extend(tails().map(short_head).chain(std::iter::repeat(i32::MAX)).take(FANOUT).flat_map(i32::to_le_bytes));
    out.extend_from_slice(&(prefix_len as u32).to_le_bytes());
    out.extend_from_slice(&first[..prefix_len]);
    let mut end = 0;
    for tail in tails() {
        end += tail.len() as u32;
        out.extend_from_slice(&end.to_le_bytes());
    }
    tails().for_each(|tail| out.extend_from_slice(tail));
}

#[inline]
pub(crate) fn u32_at(bytes: &[u8], at: usize) -> Option<usize> {
    Some(u32::from_le_bytes(*bytes.get(at * 4..)?.first_chunk()?) as usize)
}

/// Asks a node of `count` separators for the first that is after `edge`, whose key is `key`.
#[derive(Clone, Copy)]
pub(crate) struct NodeQuery<'a> {
    count: usize,
    key: &'a [u8],
    edge: EdgeRef<'a>,
    order: &'a KeyOrder,
}

impl NodeQuery<'_> {
    /// `None` means that the node is malformed.
    #[inline]
    pub(crate) fn search(self, node: &[u8]) -> Option<usize> {
        (0..NODE_LINES_PREFETCHED).for_each(|line| prefetch(node.as_ptr().wrapping_add(64 * line)));
        search_node(node, self.count, self.key, self.edge, self.order)
    }
}

/// The first block whose separator is after `edge`, or `blocks` if none is. `None` means that the index is malformed.
///
/// `search` puts a query to the node with a given number. `approaching` is told the first block of the leaf that is
/// about to be searched.
#[inline]
pub(crate) fn find(
    search: impl Fn(usize, NodeQuery<'_>) -> Option<usize>,
    blocks: usize,
    edge: EdgeRef<'_>,
    order: &KeyOrder,
    approaching: impl Fn(usize),
) -> Option<usize> {
    let Some(key) = edge.key() else { return Some(if edge == Edge::Min { 0 } else { blocks }) };
    let (mut node, mut level_start) = (0, 0);
    for stride in strides(blocks) {
        if stride == 1 {
            approaching(node * FANOUT);
        }
        let separators = (blocks + stride - 1) >> stride.ilog2();
        let count = (separators - node * FANOUT).min(FANOUT);
        let child = search(level_start + node, NodeQuery { count, key, edge, order })?;
        if child == count {
            return Some(blocks);
        }
        node = node * FANOUT + child;
        level_start += separators.div_ceil(FANOUT);
    }
    Some(node)
}

#[inline]
fn search_node(node: &[u8], count: usize, key: &[u8], edge: EdgeRef<'_>, order: &KeyOrder) -> Option<usize> {
    let (heads, rest) = node.split_first_chunk::<HEADS_BYTES>()?;
    let (prefix, rest) = split_prefix(rest)?;
    let (front, key) = key.split_at(prefix.len().min(key.len()));
    match compare_bytes(front, prefix) {
        Ordering::Less => return Some(0),
        Ordering::Greater => return Some(count),
        Ordering::Equal => {}
    }
    let (mut low, mut high) = (0, count);
    if order.is_bytewise() {
        let head = short_head(key);
        let (mut below, mut above) = (0i32, 0i32);
        for other in heads.as_chunks().0.iter().map(|other| i32::from_le_bytes(*other)) {
            below += i32::from(other < head);
            above += i32::from(other > head);
        }
        (low, high) = (count.min(below as usize), count.min(FANOUT - above as usize));
    }
    let edge = edge.map(|_| key);
    while low < high {
        let middle = (low + high) / 2;
        if order.is_after(tail_at(rest, count, middle)?, edge) {
            high = middle;
        } else {
            low = middle + 1;
        }
    }
    Some(low)
}
