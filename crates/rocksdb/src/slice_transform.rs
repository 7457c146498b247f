//! Prefix extractors.

use crate::{CStrLike, IterateBounds, PrefixRange};

/// Says what a key's prefix is, for iterators that [keep to one](crate::ReadOptions::set_prefix_same_as_start).
pub struct SliceTransform(pub(crate) Prefixes);

#[derive(Clone, Copy)]
pub(crate) enum Prefixes {
    Fixed(usize),
    Capped(usize),
    WholeKey,
    Custom(fn(&[u8]) -> &[u8], Option<fn(&[u8]) -> bool>),
}

impl SliceTransform {
    /// `transform_fn` gives the prefix of any key that `in_domain_fn` accepts. Other keys have none.
    pub fn create(
        _name: impl CStrLike,
        transform_fn: fn(&[u8]) -> &[u8],
        in_domain_fn: Option<fn(&[u8]) -> bool>,
    ) -> Self {
        Self(Prefixes::Custom(transform_fn, in_domain_fn))
    }

    /// The first `len` bytes. Shorter keys have no prefix.
    pub fn create_fixed_prefix(len: usize) -> Self {
        Self(Prefixes::Fixed(len))
    }

    /// The whole key.
    pub fn create_noop() -> Self {
        Self(Prefixes::WholeKey)
    }
}

impl Prefixes {
    #[inline]
    pub(crate) fn of(self, key: &[u8]) -> Option<&[u8]> {
        match self {
            Self::Fixed(len) => key.get(..len),
            Self::Capped(len) => Some(&key[..len.min(key.len())]),
            Self::WholeKey => Some(key),
            Self::Custom(transform, has_prefix) => has_prefix.is_none_or(|has| has(key)).then(|| transform(key)),
        }
    }

    /// The first key beyond those that have `prefix`, in the order of bytes, if there is one.
    pub(crate) fn end_of(self, prefix: &[u8]) -> Option<Vec<u8>> {
        let is_whole_key = matches!(self, Self::WholeKey) || matches!(self, Self::Capped(len) if prefix.len() < len);
        if is_whole_key { Some([prefix, &[0]].concat()) } else { PrefixRange(prefix).into_bounds().1 }
    }

    /// Its name in an option string, if it has one.
    pub(crate) fn name(self) -> Option<String> {
        match self {
            Self::Fixed(len) => Some(format!("rocksdb.FixedPrefix.{len}")),
            Self::Capped(len) => Some(format!("rocksdb.CappedPrefix.{len}")),
            Self::WholeKey => Some("rocksdb.Noop".to_owned()),
            Self::Custom(..) => None,
        }
    }

    pub(crate) fn named(name: &str) -> Option<Self> {
        if matches!(name, "rocksdb.Noop" | "noop") {
            return Some(Self::WholeKey);
        }
        let (kind, len) = name.rsplit_once([':', '.'])?;
        let len = len.trim().parse().ok()?;
        match kind {
            "fixed" | "rocksdb.FixedPrefix" => Some(Self::Fixed(len)),
            "capped" | "rocksdb.CappedPrefix" => Some(Self::Capped(len)),
            _ => None,
        }
    }
}
