//! Reads the bytes of an earlier shape as today's type, by the names of fields and variants.

use serde::de::value::{Error, MapDeserializer, SeqDeserializer};
use serde::de::{
    DeserializeOwned, DeserializeSeed, Deserializer, EnumAccess, Error as _, IntoDeserializer, VariantAccess, Visitor,
};

use super::split::{Part, Split};
use super::{Member, Node, ROOT, Shape};

impl Shape {
    /// Reads `bytes`, which have this shape, as a type that [fits](Self::fit) it.
    pub(super) fn read<T: DeserializeOwned>(&self, bytes: &[u8]) -> Result<T, String> {
        T::deserialize(Stored { shape: self, part: Part { node: ROOT, bytes } }).map_err(|why| why.to_string())
    }
}

#[derive(Clone, Copy)]
struct Stored<'a> {
    shape: &'a Shape,
    part: Part<'a>,
}

impl<'a> Stored<'a> {
    fn split(self) -> Result<Split<'a>, Error> {
        self.shape.split(self.part).map_err(Error::custom)
    }

    fn children(self) -> Result<impl Iterator<Item = Self>, Error> {
        Ok(self.split()?.children.into_iter().map(move |part| Self { part, ..self }))
    }
}

/// The name by which today's type knows a stored member.
fn name_among(member: &Member, names: &[&'static str]) -> Option<&'static str> {
    names.iter().copied().find(|name| member.names.iter().any(|own| own == name))
}

macro_rules! scalars {
    ($($method:ident)*) => {$(
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
            postcard::Deserializer::from_bytes(self.part.bytes).$method(visitor).map_err(Error::custom)
        }
    )*};
}

impl<'de> Deserializer<'de> for Stored<'de> {
    type Error = Error;

    scalars! {
        deserialize_any deserialize_identifier deserialize_ignored_any deserialize_unit deserialize_bool
        deserialize_u8 deserialize_u16 deserialize_u32 deserialize_u64 deserialize_u128
        deserialize_i8 deserialize_i16 deserialize_i32 deserialize_i64 deserialize_i128 deserialize_f32 deserialize_f64
        deserialize_char deserialize_str deserialize_string deserialize_bytes deserialize_byte_buf
    }

    fn is_human_readable(&self) -> bool {
        false
    }

    fn deserialize_unit_struct<V: Visitor<'de>>(self, _: &str, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_unit()
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(self, _: &str, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        match self.children()?.next() {
            Some(value) => visitor.visit_some(value),
            None => visitor.visit_none(),
        }
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        SeqDeserializer::new(self.children()?).deserialize_any(visitor)
    }

    fn deserialize_tuple<V: Visitor<'de>>(self, _: usize, visitor: V) -> Result<V::Value, Error> {
        self.deserialize_seq(visitor)
    }

    fn deserialize_tuple_struct<V: Visitor<'de>>(self, _: &str, _: usize, visitor: V) -> Result<V::Value, Error> {
        self.deserialize_seq(visitor)
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        let mut parts = self.children()?;
        visitor.visit_map(MapDeserializer::new(std::iter::from_fn(|| parts.next().zip(parts.next()))))
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &str,
        names: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        let Node::Struct(fields) = &self.shape.0[self.part.node] else { return Err(Error::custom("it is no struct")) };
        // An unchanged struct comes in order, which is all that a visitor written by hand may take.
        if fields.iter().flat_map(|field| &field.names).eq(names) {
            return self.deserialize_seq(visitor);
        }
        let kept =
            fields.iter().zip(self.children()?).filter_map(|(field, part)| Some((name_among(field, names)?, part)));
        visitor.visit_map(MapDeserializer::new(kept))
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &str,
        names: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        let Split { variant, children, .. } = self.split()?;
        let name = variant.and_then(|variant| name_among(variant, names));
        let name = name.ok_or_else(|| Error::custom("the type lacks the stored variant"))?;
        visitor.visit_enum(Variant { name, fields: Self { part: children[0], ..self } })
    }
}

impl<'de> IntoDeserializer<'de, Error> for Stored<'de> {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}

struct Variant<'a> {
    name: &'static str,
    fields: Stored<'a>,
}

impl<'de> EnumAccess<'de> for Variant<'de> {
    type Error = Error;
    type Variant = Stored<'de>;

    fn variant_seed<S: DeserializeSeed<'de>>(self, seed: S) -> Result<(S::Value, Stored<'de>), Error> {
        Ok((seed.deserialize(self.name.into_deserializer())?, self.fields))
    }
}

impl<'de> VariantAccess<'de> for Stored<'de> {
    type Error = Error;

    fn unit_variant(self) -> Result<(), Error> {
        Ok(())
    }

    fn newtype_variant_seed<S: DeserializeSeed<'de>>(self, seed: S) -> Result<S::Value, Error> {
        seed.deserialize(self)
    }

    fn tuple_variant<V: Visitor<'de>>(self, _: usize, visitor: V) -> Result<V::Value, Error> {
        self.deserialize_seq(visitor)
    }

    fn struct_variant<V: Visitor<'de>>(self, names: &'static [&'static str], visitor: V) -> Result<V::Value, Error> {
        self.deserialize_struct("", names, visitor)
    }
}
