//! Range tombstones, indexed to say which one covers a key for a given reader.

use std::borrow::Borrow;
use std::cmp::Ordering;
use std::collections::BTreeMap;
use std::ops::Bound::{Excluded, Included, Unbounded};

use crate::{Edge, EdgeRef, KeyOrder, SeqNo, Span};

/// Deletes every version in `span` that is older than `seq`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RangeDelete {
    /// The keys deleted.
    pub span: Span,
    /// When they were.
    pub seq: SeqNo,
}

impl RangeDelete {
    /// The part of it in `span`.
    pub fn clipped(self, span: &Span, order: &KeyOrder) -> Option<Self> {
        if span.covers(&self.span, order) {
            return (!self.span.is_empty(order)).then_some(self);
        }
        Some(Self { span: self.span.intersection(span, order)?, ..self })
    }
}

/// The newest tombstone that a reader sees over a key.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Cover {
    /// Versions below this number are deleted. Zero deletes nothing.
    pub seq: SeqNo,
    /// Keys around the one asked about for which the answer is the same.
    pub span: Span,
}

impl Cover {
    /// No tombstone anywhere.
    pub const NONE: Self = Self { seq: SeqNo(0), span: Span::ALL };
}

/// A set of range tombstones, in space linear in their number however they nest.
///
/// The surface holds the newest tombstone over each stretch of keys. A new tombstone takes the stretches that it
/// buries with it, and an older reader digs down through those.
#[derive(Debug)]
pub struct RangeDeletes {
    order: KeyOrder,
    layers: Vec<Layer>,
    /// From the edge at which a stretch starts to the layer on top there.
    surface: BTreeMap<SortedEdge, Option<usize>>,
}

#[derive(Debug)]
struct Layer {
    delete: RangeDelete,
    /// The surface across this tombstone's span, as it was before.
    buried: Vec<(Edge, Option<usize>)>,
}

impl RangeDeletes {
    /// An empty set.
    pub fn new(order: KeyOrder) -> Self {
        Self { order, layers: Vec::new(), surface: BTreeMap::new() }
    }

    /// Every tombstone, oldest first.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = &RangeDelete> {
        self.layers.iter().map(|layer| &layer.delete)
    }

    /// Adds a tombstone that is at least as new as all the others.
    pub fn push(&mut self, delete: RangeDelete) {
        if delete.span.is_empty(&self.order) {
            return;
        }
        let Span { start, end } = &delete.span;
        let mut buried = vec![(start.clone(), self.stretch_at(start.borrowed()).1)];
        let after_end = self.stretch_at(end.borrowed()).1;
        let sorted = |edge: &Edge| SortedEdge(edge.clone(), self.order.clone());
        let inside = self.surface.extract_if((Excluded(sorted(start)), Excluded(sorted(end))), |_, _| true);
        buried.extend(inside.map(|(edge, layer)| (edge.0, layer)));
        self.surface.insert(sorted(start), Some(self.layers.len()));
        self.surface.insert(sorted(end), after_end);
        self.layers.push(Layer { delete, buried });
    }

    /// The number of the newest tombstone over `key` that is visible at `reader`, or zero.
    pub fn covering_seq(&self, key: &[u8], reader: SeqNo) -> SeqNo {
        self.dig(self.stretch_at(Edge::Before(key)).1, key, reader, |_, _| {})
    }

    /// As [`covering_seq`](Self::covering_seq), with the span over which the answer holds.
    pub fn cover(&self, key: &[u8], reader: SeqNo) -> Cover {
        let (mut start, top) = self.stretch_at(Edge::Before(key));
        let probe = (Edge::Before(key), &self.order);
        let next = self.surface.range::<dyn Probe, _>((Excluded(&probe as &dyn Probe), Unbounded)).next();
        let mut end = next.map_or(&Edge::Max, |(edge, _)| &edge.0);
        let seq = self.dig(top, key, reader, |from, to| {
            start = self.order.later(start, from);
            end = self.order.earlier(end, to);
        });
        Cover { seq, span: Span { start: start.clone(), end: end.clone() } }
    }

    fn stretch_at(&self, edge: EdgeRef<'_>) -> (&Edge, Option<usize>) {
        let probe = (edge, &self.order);
        let found = self.surface.range::<dyn Probe, _>((Unbounded, Included(&probe as &dyn Probe))).next_back();
        found.map_or((&Edge::Min, None), |(start, layer)| (&start.0, *layer))
    }

    fn dig<'s>(
        &'s self,
        mut top: Option<usize>,
        key: &[u8],
        reader: SeqNo,
        mut narrow: impl FnMut(&'s Edge, &'s Edge),
    ) -> SeqNo {
        while let Some(Layer { delete, buried }) = top.map(|at| &self.layers[at]) {
            if delete.seq <= reader {
                return delete.seq;
            }
            let next = buried.partition_point(|(start, _)| self.order.is_after(key, start.borrowed())).max(1);
            narrow(&buried[next - 1].0, buried.get(next).map_or(&delete.span.end, |(start, _)| start));
            top = buried[next - 1].1;
        }
        SeqNo(0)
    }
}

/// An edge that carries its order, as a `BTreeMap` needs.
#[derive(Debug)]
struct SortedEdge(Edge, KeyOrder);

/// Lets the map be searched with a borrowed key.
trait Probe {
    fn parts(&self) -> (EdgeRef<'_>, &KeyOrder);
}

impl Probe for SortedEdge {
    fn parts(&self) -> (EdgeRef<'_>, &KeyOrder) {
        (self.0.borrowed(), &self.1)
    }
}

impl Probe for (EdgeRef<'_>, &KeyOrder) {
    fn parts(&self) -> (EdgeRef<'_>, &KeyOrder) {
        *self
    }
}

impl<'a> Borrow<dyn Probe + 'a> for SortedEdge {
    fn borrow(&self) -> &(dyn Probe + 'a) {
        self
    }
}

macro_rules! order_by_parts {
    ($type:ty) => {
        impl Ord for $type {
            fn cmp(&self, other: &Self) -> Ordering {
                let (edge, order) = self.parts();
                order.compare_edges(edge, other.parts().0)
            }
        }

        impl PartialOrd for $type {
            fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
                Some(self.cmp(other))
            }
        }

        impl PartialEq for $type {
            fn eq(&self, other: &Self) -> bool {
                self.cmp(other).is_eq()
            }
        }

        impl Eq for $type {}
    };
}

order_by_parts!(SortedEdge);
order_by_parts!(dyn Probe + '_);

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;

    fn edge() -> impl Strategy<Value = Edge> {
        (0..10u8, 0..12u8).prop_map(|(side, key)| match side {
            0 => Edge::Min,
            1 => Edge::Max,
            2..6 => Edge::Before(vec![key].into()),
            _ => Edge::After(vec![key].into()),
        })
    }

    proptest! {
        #[test]
        fn every_reader_sees_the_newest_tombstone_up_to_its_number(spans in vec((edge(), edge()), 0..12)) {
            let order = KeyOrder::default();
            let mut set = RangeDeletes::new(order.clone());
            let spans: Vec<_> = spans.into_iter().map(|(start, end)| Span { start, end }).collect();
            for (seq, span) in (1..).zip(&spans) {
                set.push(RangeDelete { span: span.clone(), seq: SeqNo(seq) });
            }
            for reader in 0..=spans.len() {
                let expected = |key| spans[..reader].iter().rposition(|span| span.contains(&[key], &order));
                for key in 0..12u8 {
                    let cover = set.cover(&[key], SeqNo(reader as u64));
                    prop_assert_eq!(cover.seq.0, expected(key).map_or(0, |at| at as u64 + 1));
                    prop_assert_eq!(cover.seq, set.covering_seq(&[key], SeqNo(reader as u64)));
                    prop_assert!(cover.span.contains(&[key], &order));
                    for other in (0..12u8).filter(|other| cover.span.contains(&[*other], &order)) {
                        prop_assert_eq!(expected(other), expected(key));
                    }
                }
            }
        }
    }
}
