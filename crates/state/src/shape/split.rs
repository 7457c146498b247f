//! Finds the parts of a value in its bytes.

use serde::Deserialize;

use super::{Member, Node, NodeId, Scalar, Shape};

/// The bytes of one value, and its node.
#[derive(Clone, Copy)]
pub(super) struct Part<'a> {
    pub(super) node: NodeId,
    pub(super) bytes: &'a [u8],
}

/// A value that has been taken apart.
pub(super) struct Split<'a> {
    /// What comes before the children: a length, a variant's number or an option's flag. For a scalar, all of it.
    pub(super) head: &'a [u8],
    pub(super) variant: Option<&'a Member>,
    pub(super) children: Vec<Part<'a>>,
}

impl Shape {
    pub(super) fn split<'a>(&'a self, Part { node, bytes }: Part<'a>) -> Result<Split<'a>, String> {
        let (mut rest, mut children) = (bytes, Vec::new());
        let variant = self.walk(node, &mut rest, &mut |child| children.push(child))?;
        if !rest.is_empty() {
            return Err(format!("{} of its {} bytes are left over", rest.len(), bytes.len()));
        }
        let head_bytes = bytes.len() - children.iter().map(|child| child.bytes.len()).sum::<usize>();
        Ok(Split { head: &bytes[..head_bytes], variant, children })
    }

    /// Takes one value off the front of `rest`, and shows each of its children to `visit`.
    fn walk<'a>(
        &'a self,
        node: NodeId,
        rest: &mut &'a [u8],
        visit: &mut dyn FnMut(Part<'a>),
    ) -> Result<Option<&'a Member>, String> {
        let mut child = |node: NodeId, rest: &mut &'a [u8]| {
            let start = *rest;
            self.walk(node, rest, &mut |_| {}).map(|_| visit(Part { node, bytes: &start[..start.len() - rest.len()] }))
        };
        match &self.0[node] {
            Node::Unknown | Node::Opaque(_) => return Err("a part of it has no known shape".to_owned()),
            Node::Scalar(scalar) => skip(*scalar, rest)?,
            Node::Option(some) => (0..take::<u8>(rest)?).try_for_each(|_| child(*some, rest))?,
            Node::Seq(element) => (0..take::<usize>(rest)?).try_for_each(|_| child(*element, rest))?,
            Node::Map(key, value) => {
                (0..take::<usize>(rest)?).try_for_each(|_| child(*key, rest).and_then(|()| child(*value, rest)))?;
            }
            Node::Tuple(elements) => elements.iter().try_for_each(|element| child(*element, rest))?,
            Node::Struct(fields) => fields.iter().try_for_each(|field| child(field.node, rest))?,
            Node::Enum(variants) => {
                let index = take::<u32>(rest)?;
                let variant = variants.iter().find(|variant| variant.index == index);
                let variant = variant.ok_or_else(|| format!("no variant has the number {index}"))?;
                return child(variant.node, rest).map(|()| Some(variant));
            }
        }
        Ok(None)
    }
}

fn skip(scalar: Scalar, rest: &mut &[u8]) -> Result<(), String> {
    use Scalar::*;
    match scalar {
        Unit => Ok(()),
        Bool | U8 | I8 => take::<u8>(rest).map(drop),
        U16 | U32 | U64 | U128 | I16 | I32 | I64 | I128 => take::<u128>(rest).map(drop),
        F32 => take::<f32>(rest).map(drop),
        F64 => take::<f64>(rest).map(drop),
        Char | Str | Bytes => take::<&[u8]>(rest).map(drop),
    }
}

fn take<'a, T: Deserialize<'a>>(rest: &mut &'a [u8]) -> Result<T, String> {
    let (value, after) = postcard::take_from_bytes(rest).map_err(|why| why.to_string())?;
    *rest = after;
    Ok(value)
}
