//! Sorts keys while touching them as little as possible: each is a cache miss.

use ebbdb_base::{KeyOrder, common_prefix_len, compare_bytes, head_of};

use crate::arena::{Arena, Handle};

/// Up to this many keys with equal heads are compared whole.
const COMPARED_WHOLE_MAX: usize = 8;
const PREFETCH_DISTANCE: usize = 16;

/// Sorts first nodes of distinct keys.
pub(crate) fn sort_keys(nodes: &mut [Handle], arena: &Arena, order: &KeyOrder) {
    let key = |node: Handle| arena.node(node).key();
    if !order.is_bytewise() || nodes.len() <= COMPARED_WHOLE_MAX {
        nodes.sort_unstable_by(|&left, &right| order.compare(key(left), key(right)));
        return;
    }
    // Sort by eight bytes; then sort each group that ties by the eight after the prefix which that group shares.
    let mut items: Vec<(u64, Handle)> = nodes.iter().map(|&node| (0, node)).collect();
    let mut groups = vec![(0..items.len(), 0)];
    while let Some((range, mut depth)) = groups.pop() {
        let group = &mut items[range.clone()];
        let rest = |node: Handle, depth: usize| key(node).get(depth..).unwrap_or_default();
        if group.len() <= COMPARED_WHOLE_MAX {
            group.sort_unstable_by(|left, right| compare_bytes(key(left.1), key(right.1)));
            continue;
        }
        let sample = rest(group[0].1, depth);
        let mut shared = sample.len();
        let mut longest = 0;
        for at in 0..group.len() {
            if let Some(ahead) = group.get(at + PREFETCH_DISTANCE) {
                arena.node(ahead.1).prefetch(1);
            }
            let rest = rest(group[at].1, depth);
            shared = common_prefix_len(&sample[..shared], rest);
            longest = longest.max(rest.len());
            group[at].0 = head_of(rest);
        }
        if longest == 0 {
            // They differ only in how many zeros they end with.
            group.sort_unstable_by_key(|item| key(item.1).len());
            continue;
        }
        // A short shared prefix leaves enough of each head to be worth sorting by.
        if shared > 4 {
            groups.push((range, depth + shared));
            continue;
        }
        group.sort_unstable_by_key(|item| item.0);
        depth += 8;
        let mut start = range.start;
        for tied in group.chunk_by(|left, right| left.0 == right.0) {
            if tied.len() > 1 {
                groups.push((start..start + tied.len(), depth));
            }
            start += tied.len();
        }
    }
    nodes.iter_mut().zip(items).for_each(|(node, item)| *node = item.1);
}
