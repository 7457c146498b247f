//! Learns a type's shape from its values. This is for namespaces, which need not implement `Deserialize`.

use std::any::type_name;
use std::fmt::Error;

use serde::de::IntoDeserializer;
use serde::de::value::StrDeserializer;
use serde::{Deserialize, Serialize, Serializer, ser};

use super::{Member, Node, NodeId, ROOT, Scalar, Shape};

impl Shape {
    /// What the name of a type tells before there is any value: numbers, strings and tuples.
    pub(crate) fn by_name<T>() -> Self {
        let mut shape = Self::unknown();
        shape.0[ROOT] = shape.node_named(type_name::<T>());
        shape
    }

    fn node_named(&mut self, name: &str) -> Node {
        let name = name.trim().trim_start_matches('&');
        if let Some(elements) = name.strip_prefix('(').and_then(|name| name.strip_suffix(')')) {
            let mut depth = 0;
            let is_separator = |letter| {
                depth += i32::from("(<[".contains(letter)) - i32::from(")>]".contains(letter));
                letter == ',' && depth == 0
            };
            let names = elements.split(is_separator).filter(|name| !name.is_empty());
            let nodes: Vec<_> = names.map(|name| self.node_named(name)).collect();
            let elements: Vec<_> = nodes.into_iter().map(|node| self.add(node)).collect();
            return if elements.is_empty() { Node::Scalar(Scalar::Unit) } else { Node::Tuple(elements) };
        }
        let name = if name == type_name::<String>() { "str" } else { name };
        let name: StrDeserializer<'_, serde::de::value::Error> = name.into_deserializer();
        Scalar::deserialize(name).map_or(Node::Unknown, Node::Scalar)
    }

    /// Adds the parts that `value` is the first to show, and says whether there were any.
    pub(crate) fn observe<T: Serialize>(&mut self, value: &T) -> bool {
        let mut has_grown = false;
        // A type whose values differ in their shapes ends the walk early, and is known by the first of them.
        _ = value.serialize(Observer { shape: self, node: ROOT, has_grown: &mut has_grown, next: 0 });
        has_grown
    }

    /// Whether no value can show more of it.
    pub(crate) fn is_complete(&self) -> bool {
        !self.0.iter().any(|node| matches!(node, Node::Unknown | Node::Enum(_)))
    }
}

struct Observer<'a> {
    shape: &'a mut Shape,
    node: NodeId,
    has_grown: &'a mut bool,
    /// The position of the next field or element.
    next: usize,
}

impl Observer<'_> {
    /// Gives the node a kind if it has none. `make` gets a source of unknown children.
    fn learn(self, make: impl FnOnce(&mut dyn FnMut() -> NodeId) -> Node) -> Self {
        if matches!(self.shape.0[self.node], Node::Unknown) {
            self.shape.0[self.node] = make(&mut || self.shape.add(Node::Unknown));
            *self.has_grown = true;
        }
        self
    }

    fn child(&mut self, node: NodeId) -> Observer<'_> {
        Observer { shape: self.shape, node, has_grown: self.has_grown, next: 0 }
    }

    /// The node of a field or a variant, which is added if it is new.
    fn member(&mut self, name: &str, index: u32) -> Result<NodeId, Error> {
        let fresh = self.shape.0.len();
        let (Node::Struct(members) | Node::Enum(members)) = &mut self.shape.0[self.node] else { return Err(Error) };
        if let Some(member) = members.iter().find(|member| member.index == index) {
            return Ok(member.node);
        }
        members.push(Member::new(name, index, fresh));
        *self.has_grown = true;
        Ok(self.shape.add(Node::Unknown))
    }

    fn variant(self, name: &str, index: u32) -> Result<Self, Error> {
        let mut this = self.learn(|_| Node::Enum(Vec::new()));
        Ok(Self { node: this.member(name, index)?, ..this })
    }

    fn element<T: ?Sized + Serialize>(&mut self, value: &T) -> Result<(), Error> {
        let node = match &self.shape.0[self.node] {
            Node::Option(element) | Node::Seq(element) => *element,
            Node::Map(key, value) => [*key, *value][self.next % 2],
            Node::Tuple(elements) => *elements.get(self.next).ok_or(Error)?,
            _ => return Err(Error),
        };
        self.next += 1;
        value.serialize(self.child(node))
    }

    fn field<T: ?Sized + Serialize>(&mut self, name: &str, value: &T) -> Result<(), Error> {
        let node = self.member(name, self.next as u32)?;
        self.next += 1;
        value.serialize(self.child(node))
    }
}

macro_rules! scalars {
    ($($method:ident($($type:ty)?) $scalar:ident,)*) => {$(
        fn $method(self $(, _: $type)?) -> Result<(), Error> {
            self.learn(|_| Node::Scalar(Scalar::$scalar));
            Ok(())
        }
    )*};
}

impl Serializer for Observer<'_> {
    type Ok = ();
    type Error = Error;
    type SerializeSeq = Self;
    type SerializeTuple = Self;
    type SerializeTupleStruct = Self;
    type SerializeTupleVariant = Self;
    type SerializeMap = Self;
    type SerializeStruct = Self;
    type SerializeStructVariant = Self;

    scalars! {
        serialize_unit() Unit, serialize_unit_struct(&str) Unit, serialize_bool(bool) Bool, serialize_char(char) Char,
        serialize_u8(u8) U8, serialize_u16(u16) U16, serialize_u32(u32) U32, serialize_u64(u64) U64,
        serialize_i8(i8) I8, serialize_i16(i16) I16, serialize_i32(i32) I32, serialize_i64(i64) I64,
        serialize_u128(u128) U128, serialize_i128(i128) I128, serialize_f32(f32) F32, serialize_f64(f64) F64,
        serialize_str(&str) Str, serialize_bytes(&[u8]) Bytes,
    }

    fn is_human_readable(&self) -> bool {
        false
    }

    fn serialize_none(self) -> Result<(), Error> {
        self.learn(|unknown| Node::Option(unknown()));
        Ok(())
    }

    fn serialize_some<T: ?Sized + Serialize>(self, value: &T) -> Result<(), Error> {
        self.learn(|unknown| Node::Option(unknown())).element(value)
    }

    fn serialize_newtype_struct<T: ?Sized + Serialize>(self, _: &str, value: &T) -> Result<(), Error> {
        value.serialize(self)
    }

    fn serialize_seq(self, _: Option<usize>) -> Result<Self, Error> {
        Ok(self.learn(|unknown| Node::Seq(unknown())))
    }

    fn serialize_map(self, _: Option<usize>) -> Result<Self, Error> {
        Ok(self.learn(|unknown| Node::Map(unknown(), unknown())))
    }

    fn serialize_tuple(self, length: usize) -> Result<Self, Error> {
        Ok(self.learn(|unknown| Node::Tuple((0..length).map(|_| unknown()).collect())))
    }

    fn serialize_tuple_struct(self, _: &str, length: usize) -> Result<Self, Error> {
        self.serialize_tuple(length)
    }

    fn serialize_struct(self, _: &str, _: usize) -> Result<Self, Error> {
        Ok(self.learn(|_| Node::Struct(Vec::new())))
    }

    fn serialize_unit_variant(self, _: &str, index: u32, name: &str) -> Result<(), Error> {
        self.variant(name, index)?.serialize_unit()
    }

    fn serialize_newtype_variant<T>(self, _: &str, index: u32, name: &str, value: &T) -> Result<(), Error>
    where
        T: ?Sized + Serialize,
    {
        value.serialize(self.variant(name, index)?)
    }

    fn serialize_tuple_variant(self, _: &str, index: u32, name: &str, length: usize) -> Result<Self, Error> {
        self.variant(name, index)?.serialize_tuple(length)
    }

    fn serialize_struct_variant(self, _: &str, index: u32, name: &str, length: usize) -> Result<Self, Error> {
        self.variant(name, index)?.serialize_struct("", length)
    }
}

macro_rules! compounds {
    ($($compound:ident { $($method:ident($($name:ident)?) $target:ident),* })*) => {$(
        impl ser::$compound for Observer<'_> {
            type Ok = ();
            type Error = Error;

            $(fn $method<T: ?Sized + Serialize>(&mut self, $($name: &str,)? value: &T) -> Result<(), Error> {
                self.$target($($name,)? value)
            })*

            fn end(self) -> Result<(), Error> {
                Ok(())
            }
        }
    )*};
}

compounds! {
    SerializeSeq { serialize_element() element }
    SerializeTuple { serialize_element() element }
    SerializeTupleStruct { serialize_field() element }
    SerializeTupleVariant { serialize_field() element }
    SerializeMap { serialize_key() element, serialize_value() element }
    SerializeStruct { serialize_field(name) field }
    SerializeStructVariant { serialize_field(name) field }
}
