//! Decides whether the bytes of one shape can be read as another.

use std::collections::HashSet;

use super::{Node, NodeId, ROOT, Shape};

/// How a type reads the bytes of an earlier shape.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Fit {
    /// As its own. It may have further variants at the end of an enum.
    Exact,
    /// By the names of fields and variants.
    ByName,
}

impl Shape {
    /// How the type of this shape reads what was written as `stored`, or else which part has changed.
    pub(crate) fn fit(&self, stored: &Self) -> Result<Fit, String> {
        let mut comparison = Comparison { stored, current: self, met: HashSet::new(), moved: None };
        comparison.compare(ROOT, ROOT, "")?;
        match (comparison.moved, stored.opaque_type()) {
            (None, _) => Ok(Fit::Exact),
            (Some(_), None) => Ok(Fit::ByName),
            (Some(path), Some(name)) => Err(format!("`{path}` has changed, and the shape of {name} is not known")),
        }
    }

    /// Whether each reads the other's bytes as its own.
    pub(crate) fn is_same(&self, other: &Self) -> bool {
        self.fit(other) == Ok(Fit::Exact) && other.fit(self) == Ok(Fit::Exact)
    }
}

struct Comparison<'a> {
    stored: &'a Shape,
    current: &'a Shape,
    /// The pairs that have been compared, or are being, so that a cycle ends.
    met: HashSet<(NodeId, NodeId)>,
    /// The path of a member that has come, gone or changed its place.
    moved: Option<String>,
}

impl Comparison<'_> {
    fn compare(&mut self, old: NodeId, new: NodeId, path: &str) -> Result<(), String> {
        if !self.met.insert((old, new)) {
            return Ok(());
        }
        let (old, new) = (&self.stored.0[old], &self.current.0[new]);
        match (old, new) {
            (Node::Struct(olds), Node::Struct(news)) | (Node::Enum(olds), Node::Enum(news)) => {
                let is_struct = matches!(old, Node::Struct(_));
                for old in olds {
                    let (path, new) = (old.path_from(path), old.among(news));
                    match new {
                        Some(new) => self.compare(old.node, new.node, &path)?,
                        None if is_struct => {}
                        None => return Err(format!("the variant `{path}` is gone")),
                    }
                    if new.is_none_or(|new| new.index != old.index) {
                        self.moved = Some(path);
                    }
                }
                for added in news.iter().filter(|new| is_struct && new.among(olds).is_none()) {
                    if added.is_required {
                        return Err(format!("the field `{}` is new, and has no default", added.path_from(path)));
                    }
                    self.moved = Some(added.path_from(path));
                }
                Ok(())
            }
            _ => old.paired_children(new, path)?.iter().try_for_each(|(old, new, path)| self.compare(*old, *new, path)),
        }
    }
}

impl Node {
    /// The children that correspond in two nodes without named members, with their paths, if the two are of one kind.
    pub(super) fn paired_children(&self, new: &Self, path: &str) -> Result<Vec<(NodeId, NodeId, String)>, String> {
        let pairs = self.children().into_iter().zip(new.children()).enumerate();
        let child_path = |at: usize| match self {
            Self::Seq(_) => format!("{path}[]"),
            Self::Map(..) => format!("{path}[{}]", ["key", "value"][at]),
            Self::Tuple(_) if path.is_empty() => at.to_string(),
            Self::Tuple(_) => format!("{path}.{at}"),
            _ => path.to_owned(),
        };
        let is_alike = match (self, new) {
            (Self::Option(_), Self::Option(_)) | (Self::Seq(_), Self::Seq(_)) | (Self::Map(..), Self::Map(..)) => true,
            (Self::Tuple(olds), Self::Tuple(news)) => olds.len() == news.len(),
            _ => self == new,
        };
        if !is_alike {
            return Err(self.changed_to(new, path));
        }
        Ok(pairs.map(|(at, (old, new))| (old, new, child_path(at))).collect())
    }
}
