//! Ranges of keys, as Rust writes them.

use std::ops::{Bound, Range, RangeBounds, RangeFrom, RangeFull, RangeInclusive, RangeTo, RangeToInclusive};

use ebbdb_base::{Edge, EdgeRef, Span};

/// A range of keys: `..`, `"a".."n"`, `key..`, `..=key` or a pair of [`Bound`]s, of anything that is bytes.
///
/// Its bounds are in the family's order. One that ends before it starts is empty.
pub trait KeyRange {
    /// The lower and the upper bound.
    fn bounds(&self) -> (Bound<&[u8]>, Bound<&[u8]>);
}

impl KeyRange for RangeFull {
    fn bounds(&self) -> (Bound<&[u8]>, Bound<&[u8]>) {
        (Bound::Unbounded, Bound::Unbounded)
    }
}

macro_rules! key_range {
    ($($range:ty),*) => {$(
        impl<K: AsRef<[u8]>> KeyRange for $range {
            fn bounds(&self) -> (Bound<&[u8]>, Bound<&[u8]>) {
                (RangeBounds::<K>::start_bound(self).map(K::as_ref), RangeBounds::<K>::end_bound(self).map(K::as_ref))
            }
        }
    )*};
}

key_range!(Range<K>, RangeInclusive<K>, RangeFrom<K>, RangeTo<K>, RangeToInclusive<K>, (Bound<K>, Bound<K>));

pub(crate) type Bounds<'a> = (Bound<&'a [u8]>, Bound<&'a [u8]>);

pub(crate) fn edges((start, end): Bounds<'_>) -> (EdgeRef<'_>, EdgeRef<'_>) {
    let start = match start {
        Bound::Included(key) => Edge::Before(key),
        Bound::Excluded(key) => Edge::After(key),
        Bound::Unbounded => Edge::Min,
    };
    let end = match end {
        Bound::Included(key) => Edge::After(key),
        Bound::Excluded(key) => Edge::Before(key),
        Bound::Unbounded => Edge::Max,
    };
    (start, end)
}

/// The inverse of [`edges`].
pub(crate) fn bounds<'a>(start: EdgeRef<'a>, end: EdgeRef<'a>) -> Bounds<'a> {
    let bound = |edge: EdgeRef<'a>, is_included| match edge.key() {
        Some(key) if is_included => Bound::Included(key),
        Some(key) => Bound::Excluded(key),
        None => Bound::Unbounded,
    };
    (bound(start, matches!(start, Edge::Before(_))), bound(end, matches!(end, Edge::After(_))))
}

pub(crate) fn span(range: &impl KeyRange) -> Span {
    let (start, end) = edges(range.bounds());
    Span { start: start.owned(), end: end.owned() }
}
