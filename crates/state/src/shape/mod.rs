//! The shapes of serde types, which say how to read the bytes that [`Compact`](crate::Compact) wrote for them.
//!
//! Postcard stores no names and no types, so bytes that are read as another type give a wrong value and no error. A
//! state therefore records its shapes, and each declaration is held against them.

mod compare;
mod history;
mod layout;
mod observe;
mod probe;
mod read;
mod samples;
mod split;
mod trace;

use std::fmt;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

pub(crate) use self::compare::Fit;
pub(crate) use self::history::{History, Tag};
pub(crate) use self::layout::Layout;

/// A position among a shape's nodes.
type NodeId = usize;

const ROOT: NodeId = 0;

/// A graph whose first node is the type itself. A recursive type has a cycle.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "Vec<Node>")]
pub(crate) struct Shape(Vec<Node>);

/// A newtype has no node, because it has the bytes of what it wraps.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Node {
    /// Nothing has shown yet what is here.
    Unknown,
    /// A part that could not be traced, of the Rust type with this name.
    Opaque(String),
    Option(NodeId),
    Seq(NodeId),
    Map(NodeId, NodeId),
    Tuple(Vec<NodeId>),
    Struct(Vec<Member>),
    Enum(Vec<Member>),
    Scalar(Scalar),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Scalar {
    Unit,
    Bool,
    U8,
    U16,
    U32,
    U64,
    U128,
    I8,
    I16,
    I32,
    I64,
    I128,
    F32,
    F64,
    Char,
    Str,
    Bytes,
}

/// A field of a struct, or a variant of an enum.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct Member {
    /// Its name and its aliases.
    names: Vec<String>,
    /// A field's position, or the number that stands for a variant in the bytes.
    index: u32,
    node: NodeId,
    /// Whether a field has no default. Only the running program's answer matters, so it is not stored.
    #[serde(skip)]
    is_required: bool,
}

impl Member {
    fn new(name: &str, index: u32, node: NodeId) -> Self {
        Self { names: vec![name.to_owned()], index, node, is_required: false }
    }

    /// The one among `others` that shares a name with this.
    fn among<'a>(&self, others: &'a [Self]) -> Option<&'a Self> {
        others.iter().find(|other| other.names.iter().any(|name| self.names.contains(name)))
    }

    /// Its path, for a message, given that of its struct or enum.
    fn path_from(&self, parent: &str) -> String {
        let name = self.names.first().map_or("", String::as_str);
        if parent.is_empty() { name.to_owned() } else { format!("{parent}.{name}") }
    }
}

impl Node {
    fn children(&self) -> Vec<NodeId> {
        match self {
            Self::Unknown | Self::Opaque(_) | Self::Scalar(_) => Vec::new(),
            Self::Option(child) | Self::Seq(child) => vec![*child],
            Self::Map(key, value) => vec![*key, *value],
            Self::Tuple(elements) => elements.clone(),
            Self::Struct(members) | Self::Enum(members) => members.iter().map(|member| member.node).collect(),
        }
    }

    /// One of its [`children`](Self::children).
    fn child_mut(&mut self, at: usize) -> &mut NodeId {
        match self {
            Self::Map(_, value) if at == 1 => value,
            Self::Option(child) | Self::Seq(child) | Self::Map(child, _) => child,
            Self::Tuple(elements) => &mut elements[at],
            Self::Struct(members) | Self::Enum(members) => &mut members[at].node,
            Self::Unknown | Self::Opaque(_) | Self::Scalar(_) => unreachable!("these have no children"),
        }
    }

    /// Says that what is at `path` was this, and is now `new`.
    fn changed_to(&self, new: &Self, path: &str) -> String {
        let place = if path.is_empty() { "it".to_owned() } else { format!("`{path}`") };
        format!("{place} was {self}, and is now {new}")
    }
}

impl fmt::Display for Node {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Unknown => f.write_str("unknown"),
            Self::Opaque(name) => write!(f, "a part of {name}"),
            Self::Option(_) => f.write_str("an option"),
            Self::Seq(_) => f.write_str("a sequence"),
            Self::Map(..) => f.write_str("a map"),
            Self::Tuple(elements) => write!(f, "a tuple of {}", elements.len()),
            Self::Struct(_) => f.write_str("a struct"),
            Self::Enum(_) => f.write_str("an enum"),
            Self::Scalar(scalar) => f.write_str(&format!("{scalar:?}").to_lowercase()),
        }
    }
}

impl Shape {
    fn unknown() -> Self {
        Self(vec![Node::Unknown])
    }

    fn add(&mut self, node: Node) -> NodeId {
        self.0.push(node);
        self.0.len() - 1
    }

    /// The same, with its opaque parts left for values to show.
    pub(crate) fn without_opaque_parts(self) -> Self {
        Self(
            self.0.into_iter().map(|node| if matches!(node, Node::Opaque(_)) { Node::Unknown } else { node }).collect(),
        )
    }

    /// The name of a type that hides a part of the shape. The end of that part's bytes cannot be found.
    pub(crate) fn opaque_type(&self) -> Option<&str> {
        self.0.iter().find_map(|node| if let Node::Opaque(name) = node { Some(name.as_str()) } else { None })
    }
}

impl TryFrom<Vec<Node>> for Shape {
    type Error = &'static str;

    fn try_from(nodes: Vec<Node>) -> Result<Self, Self::Error> {
        let is_whole = !nodes.is_empty() && nodes.iter().flat_map(Node::children).all(|child| child < nodes.len());
        if is_whole { Ok(Self(nodes)) } else { Err("a shape lacks one of its nodes") }
    }
}

/// The shape of a `T`, and the way to read a `T` from the bytes of an earlier shape.
#[doc(hidden)]
#[derive(Debug)]
pub struct Reflection<T> {
    pub(crate) shape: Shape,
    pub(crate) read: fn(&Shape, &[u8]) -> Result<T, String>,
}

impl<T: DeserializeOwned> Reflection<T> {
    pub(crate) fn new() -> Self {
        Self { shape: Shape::of::<T>(), read: Shape::read::<T> }
    }
}
