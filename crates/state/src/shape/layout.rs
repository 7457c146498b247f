//! Keeps the bytes of keys, namespaces and map keys as they were first stored, since rows are found by them.
//!
//! A type whose fields or variants have moved is translated to the stored order. A new variant gets a free number.

use std::collections::HashMap;

use super::split::Part;
use super::{Member, Node, NodeId, ROOT, Shape};
use crate::Compact;

/// The shape in which a kind of key is stored, beside that of today's type.
#[derive(Clone, Debug)]
pub(crate) struct Layout {
    /// It includes all that `current` has.
    pub(crate) stored: Shape,
    current: Shape,
    /// The path of a member that the two give different places.
    moved: Option<String>,
}

impl Layout {
    /// The layout for a type whose whole shape is `current`.
    pub(crate) fn of(current: &Shape, stored: Option<&Shape>) -> Result<Self, String> {
        let layout = Self::of_observed(current, stored)?;
        current.fit(&layout.stored).map(|_| layout)
    }

    /// As [`of`](Self::of), where `current` has only the parts that values have shown so far.
    pub(crate) fn of_observed(current: &Shape, stored: Option<&Shape>) -> Result<Self, String> {
        let stored = stored.unwrap_or(current);
        let mut union = Union { stored, current, shape: Shape(Vec::new()), made: HashMap::new(), moved: None };
        union.join(Some(ROOT), Some(ROOT), "")?;
        Ok(Self { stored: union.shape, current: current.clone(), moved: union.moved })
    }

    /// Adds to `stored` the shape of other rows that are to be found by the same bytes.
    pub(crate) fn absorb(stored: &mut Option<Shape>, other: Option<&Shape>) -> Result<(), String> {
        let Some(other) = other else { return Ok(()) };
        let layout = Self::of_observed(other, stored.as_ref())?;
        layout.moved.map_or(Ok(()), |path| Err(format!("`{path}` is stored in two different places")))?;
        *stored = Some(layout.stored);
        Ok(())
    }

    /// Whether the type's own bytes differ from the stored ones.
    pub(crate) fn needs_translation(&self) -> bool {
        self.moved.is_some()
    }

    /// Appends the stored form of the type's own `bytes`.
    pub(crate) fn to_stored(&self, bytes: &[u8], out: &mut Vec<u8>) -> Result<(), String> {
        translate(&self.current, Part { node: ROOT, bytes }, &self.stored, ROOT, out)
    }

    /// The type's own form of stored `bytes`.
    pub(crate) fn to_current(&self, bytes: &[u8]) -> Result<Vec<u8>, String> {
        let mut out = Vec::with_capacity(bytes.len());
        translate(&self.stored, Part { node: ROOT, bytes }, &self.current, ROOT, &mut out).map(|()| out)
    }
}

fn translate(from: &Shape, part: Part<'_>, to: &Shape, node: NodeId, out: &mut Vec<u8>) -> Result<(), String> {
    let split = from.split(part)?;
    let lost = || "it has a field or a variant that the other shape lacks".to_owned();
    match (&from.0[part.node], &to.0[node]) {
        (Node::Struct(sources), Node::Struct(targets)) => targets.iter().try_for_each(|target| {
            let child = target.among(sources).and_then(|source| split.children.get(source.index as usize));
            translate(from, *child.ok_or_else(lost)?, to, target.node, out)
        }),
        (_, Node::Enum(targets)) => {
            let target = split.variant.and_then(|source| source.among(targets)).ok_or_else(lost)?;
            Compact::write(&target.index, out)?;
            translate(from, split.children[0], to, target.node, out)
        }
        (_, target) => {
            out.extend_from_slice(split.head);
            let mut pairs = split.children.iter().zip(target.children().into_iter().cycle());
            pairs.try_for_each(|(child, node)| translate(from, *child, to, node, out))
        }
    }
}

/// Builds the shape that has every part of two others, in the order of the stored one.
struct Union<'a> {
    stored: &'a Shape,
    current: &'a Shape,
    shape: Shape,
    made: HashMap<(Option<NodeId>, Option<NodeId>), NodeId>,
    moved: Option<String>,
}

impl Union<'_> {
    fn join(&mut self, old: Option<NodeId>, new: Option<NodeId>, path: &str) -> Result<NodeId, String> {
        let old = old.filter(|&old| self.stored.0[old] != Node::Unknown);
        let new = new.filter(|&new| self.current.0[new] != Node::Unknown);
        if let Some(&id) = self.made.get(&(old, new)) {
            return Ok(id);
        }
        let id = self.shape.add(Node::Unknown);
        self.made.insert((old, new), id);
        self.shape.0[id] = match (old.map(|old| &self.stored.0[old]), new.map(|new| &self.current.0[new])) {
            (None, None) => Node::Unknown,
            (Some(only), None) => only.with_children(only.children(), |child| self.join(Some(child), None, path))?,
            (None, Some(only)) => only.with_children(only.children(), |child| self.join(None, Some(child), path))?,
            (Some(Node::Struct(olds)), Some(Node::Struct(news))) => {
                for (ours, theirs, verb) in [(olds, news, "gone"), (news, olds, "new")] {
                    if let Some(field) = ours.iter().find(|field| field.among(theirs).is_none()) {
                        let path = field.path_from(path);
                        return Err(format!("the field `{path}` is {verb}, so stored rows would not be found"));
                    }
                }
                Node::Struct(self.join_members(olds, news, path)?)
            }
            (Some(Node::Enum(olds)), Some(Node::Enum(news))) => Node::Enum(self.join_members(olds, news, path)?),
            (Some(old), Some(new)) => old.with_children(old.paired_children(new, path)?, |(old, new, path)| {
                self.join(Some(old), Some(new), &path)
            })?,
        };
        Ok(id)
    }

    fn join_members(&mut self, olds: &[Member], news: &[Member], path: &str) -> Result<Vec<Member>, String> {
        let mut joined = Vec::new();
        for old in olds {
            let (new, mut names) = (old.among(news), old.names.clone());
            names.extend(new.iter().flat_map(|new| &new.names).filter(|name| !old.names.contains(name)).cloned());
            let node = self.join(Some(old.node), new.map(|new| new.node), &old.path_from(path))?;
            joined.push(Member { names, node, ..*old });
        }
        for new in news.iter().filter(|new| new.among(olds).is_none()) {
            let is_free = |index: &u32| joined.iter().all(|taken| taken.index != *index);
            let index = (new.index..=u32::MAX).find(is_free).ok_or("no number is free for a variant")?;
            let node = self.join(None, Some(new.node), &new.path_from(path))?;
            joined.push(Member { index, node, ..new.clone() });
        }
        if let Some(new) = news.iter().find(|new| new.among(&joined).is_some_and(|kept| kept.index != new.index)) {
            self.moved = Some(new.path_from(path));
        }
        Ok(joined)
    }
}

impl Node {
    /// A copy whose children are made of `sources`, one each.
    fn with_children<T>(
        &self,
        sources: Vec<T>,
        mut make: impl FnMut(T) -> Result<NodeId, String>,
    ) -> Result<Self, String> {
        let mut node = self.clone();
        for (at, source) in sources.into_iter().enumerate() {
            *node.child_mut(at) = make(source)?;
        }
        Ok(node)
    }
}
