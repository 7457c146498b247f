//! The shapes in which a state's values have been written, and how to tell which of them a value has.
//!
//! Values of a state's first shape are stored bare, so a type that never changes costs nothing. Those of each later
//! shape follow its tag. A tag is a hash of the shape, so tasks agree on it without asking one another, and it is long
//! enough that no bare value starts with it by chance.

use std::ops::Range;

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use super::{Fit, Shape};

pub(crate) type Tag = [u8; 8];

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct History(Vec<Version>);

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Version {
    pub(crate) shape: Shape,
    #[serde(flatten)]
    mark: Mark,
}

/// Which values have a version.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Mark {
    /// The bare ones in these key groups. Tasks may have begun with different shapes, and been rescaled into one.
    Bare(Range<u16>),
    Tag(Tag),
}

impl History {
    pub(crate) fn versions(&self) -> &[Version] {
        &self.0
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn has_tags(&self) -> bool {
        self.0.iter().any(|version| matches!(version.mark, Mark::Tag(_)))
    }

    /// Takes note that values in `groups` will be written as `current`, and returns the tag that they need.
    pub(crate) fn record(&mut self, current: &Shape, groups: Range<u16>) -> Option<Tag> {
        for version in self.0.iter_mut().filter(|version| current.fit(&version.shape) == Ok(Fit::Exact)) {
            // Today's shape reads the same bytes, and may know more variants and names.
            version.shape = current.clone();
        }
        let unclaimed: Vec<_> = groups.filter(|&group| self.bare_in(group).is_none()).collect();
        for run in unclaimed.chunk_by(|left, right| left + 1 == *right) {
            self.add(Version { shape: current.clone(), mark: Mark::Bare(run[0]..run[run.len() - 1] + 1) });
        }
        if self.0.iter().all(|version| version.shape == *current || matches!(version.mark, Mark::Tag(_))) {
            return None;
        }
        let known = self.0.iter().find_map(|version| match version.mark {
            Mark::Tag(tag) if version.shape == *current => Some(tag),
            _ => None,
        });
        known.or_else(|| {
            let mut tag = xxh3_64(&serde_json::to_vec(current).expect("a shape has no maps")).to_le_bytes();
            // A version keeps its tag when it gains variants, so that of a shape which comes back may be taken.
            while self.0.iter().any(|version| version.mark == Mark::Tag(tag)) {
                tag = xxh3_64(&tag).to_le_bytes();
            }
            self.add(Version { shape: current.clone(), mark: Mark::Tag(tag) });
            Some(tag)
        })
    }

    /// Adds the history of another task's values in `groups`.
    pub(crate) fn absorb(&mut self, other: &Self, groups: &Range<u16>) {
        for Version { shape, mark } in &other.0 {
            let mark = match mark {
                Mark::Bare(theirs) => Mark::Bare(theirs.start.max(groups.start)..theirs.end.min(groups.end)),
                Mark::Tag(tag) => Mark::Tag(*tag),
            };
            if !groups.is_empty() && !matches!(&mark, Mark::Bare(taken) if taken.is_empty()) {
                self.add(Version { shape: shape.clone(), mark });
            }
        }
    }

    fn add(&mut self, new: Version) {
        for known in &mut self.0 {
            match (&mut known.mark, &new.mark) {
                (Mark::Bare(ours), Mark::Bare(theirs))
                    if ours.end == theirs.start && known.shape.is_same(&new.shape) =>
                {
                    ours.end = theirs.end;
                    return;
                }
                (Mark::Tag(ours), Mark::Tag(theirs)) if ours == theirs => {
                    // One of the two tasks may have added variants since they both took the tag.
                    if new.shape.fit(&known.shape) == Ok(Fit::Exact) {
                        known.shape = new.shape;
                    }
                    return;
                }
                _ => {}
            }
        }
        self.0.push(new);
    }

    /// The position of the version that a stored value has, and the value without its tag.
    #[inline]
    pub(crate) fn version_of<'a>(&self, group: u16, stored: &'a [u8]) -> Option<(usize, &'a [u8])> {
        let tagged = self.0.iter().enumerate().rev().find_map(|(at, version)| match &version.mark {
            Mark::Tag(tag) => Some((at, stored.strip_prefix(tag)?)),
            Mark::Bare(_) => None,
        });
        tagged.or_else(|| Some((self.bare_in(group)?, stored)))
    }

    fn bare_in(&self, group: u16) -> Option<usize> {
        self.0.iter().position(|version| matches!(&version.mark, Mark::Bare(groups) if groups.contains(&group)))
    }

    /// Keeps the versions that `keep` takes. It gets the position and the shape of each.
    pub(crate) fn retain(&mut self, keep: impl Fn(usize, &Shape) -> bool) {
        let all = std::mem::take(&mut self.0).into_iter().enumerate();
        self.0 = all.filter(|(at, version)| keep(*at, &version.shape)).map(|(_, version)| version).collect();
    }
}
