//! How keys and values become bytes.

use std::borrow::Cow;

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::shape::Reflection;

/// Turns a `T` into bytes and back. `T` may be a borrowed form, such as `str`, which is read back as its owned one.
///
/// For keys, of a backend or of a map, equal values must always give equal bytes.
pub trait Codec<T: ?Sized + ToOwned>: Send + Sync + 'static {
    /// The name of the format. It is stored with the state, which cannot be opened under another.
    fn name(&self) -> &str;

    /// Appends `value` to `out`.
    fn encode(&self, value: &T, out: &mut Vec<u8>) -> Result<(), String>;

    /// Reads all that one call of [`encode`](Self::encode) appended.
    fn decode(&self, bytes: &[u8]) -> Result<T::Owned, String>;

    /// The shape of the type, for the codec whose bytes do not tell it.
    #[doc(hidden)]
    fn reflect(&self) -> Option<Reflection<T::Owned>> {
        None
    }
}

/// The default codec: serde, in [postcard's format](https://postcard.jamesmunns.com/wire-format).
///
/// A state records the shapes of the types that it writes with this. Fields may later be added with a default, removed
/// or reordered, and variants added. Any other change is refused, unless it has an
/// [upgrade](crate::Declaration::upgrade).
#[derive(Clone, Debug)]
pub struct Compact(Cow<'static, str>);

impl Compact {
    pub(crate) const PLAIN: Self = Self(Cow::Borrowed("postcard"));

    /// The same format, under the name `postcard:LAYOUT`.
    pub fn named(layout: &str) -> Self {
        Self(format!("{}:{layout}", Self::PLAIN.0).into())
    }

    #[inline]
    pub(crate) fn write<T: ?Sized + Serialize>(value: &T, out: &mut Vec<u8>) -> Result<(), String> {
        postcard::to_io(value, out).map(drop).map_err(|why| why.to_string())
    }

    #[inline]
    pub(crate) fn read<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, String> {
        match postcard::take_from_bytes(bytes) {
            Ok((value, [])) => Ok(value),
            Ok((_, rest)) => Err(format!("{} of its {} bytes are left over", rest.len(), bytes.len())),
            Err(postcard::Error::WontImplement) => {
                Err("the type needs a format that describes itself, as untagged enums and JSON values do".to_owned())
            }
            Err(why) => Err(why.to_string()),
        }
    }
}

impl Default for Compact {
    fn default() -> Self {
        Self::PLAIN
    }
}

impl<T: ?Sized + Serialize + ToOwned<Owned: DeserializeOwned>> Codec<T> for Compact {
    fn name(&self) -> &str {
        &self.0
    }

    fn encode(&self, value: &T, out: &mut Vec<u8>) -> Result<(), String> {
        Self::write(value, out)
    }

    fn decode(&self, bytes: &[u8]) -> Result<T::Owned, String> {
        Self::read(bytes)
    }

    fn reflect(&self) -> Option<Reflection<T::Owned>> {
        Some(Reflection::new())
    }
}

/// Stores `[u8]` or `str` as it is. As map keys, these then come in their natural order.
#[derive(Clone, Copy, Debug, Default)]
pub struct Verbatim;

impl Codec<[u8]> for Verbatim {
    fn name(&self) -> &str {
        "bytes"
    }

    fn encode(&self, value: &[u8], out: &mut Vec<u8>) -> Result<(), String> {
        out.extend_from_slice(value);
        Ok(())
    }

    fn decode(&self, bytes: &[u8]) -> Result<Vec<u8>, String> {
        Ok(bytes.to_vec())
    }
}

impl Codec<str> for Verbatim {
    fn name(&self) -> &str {
        "utf-8"
    }

    fn encode(&self, value: &str, out: &mut Vec<u8>) -> Result<(), String> {
        self.encode(value.as_bytes(), out)
    }

    fn decode(&self, bytes: &[u8]) -> Result<String, String> {
        str::from_utf8(bytes).map(str::to_owned).map_err(|why| why.to_string())
    }
}
