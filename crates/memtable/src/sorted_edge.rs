//! An edge that carries its order, as the key of a sorted map must.

use std::cmp::Ordering;

use ebbdb_base::{Edge, EdgeRef, KeyOrder};
use smallvec::SmallVec;

/// One is made for each search, so most keys fit without an allocation.
#[derive(Clone, Debug)]
#[repr(C)]
pub(crate) struct SortedEdge {
    edge: Edge<SmallVec<[u8; 32]>>,
    order: KeyOrder,
    /// This decides most comparisons. It comes last, which in a skiplist is next to the links that a search follows.
    rank: u128,
}

impl SortedEdge {
    #[inline]
    pub(crate) fn new(edge: EdgeRef<'_>, order: &KeyOrder) -> Self {
        Self { rank: order.rank(edge), edge: edge.map(|key| SmallVec::from_slice(key)), order: order.clone() }
    }

    #[inline]
    pub(crate) fn edge(&self) -> EdgeRef<'_> {
        self.edge.borrowed()
    }
}

impl Ord for SortedEdge {
    #[inline]
    fn cmp(&self, other: &Self) -> Ordering {
        self.rank.cmp(&other.rank).then_with(|| self.order.compare_edges(self.edge(), other.edge()))
    }
}

impl PartialOrd for SortedEdge {
    #[inline]
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for SortedEdge {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for SortedEdge {}
