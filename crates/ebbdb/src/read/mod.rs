//! Reads. They never commit or schedule anything, and allocate little beyond what they return.

mod cursor;
mod get;
mod iter;
mod layer;
mod source;

pub use self::cursor::Cursor;
pub(crate) use self::cursor::Scope;
pub(crate) use self::get::{Get, Lead, has_changed, prefetch};
pub use self::iter::Iter;
pub(crate) use self::layer::Layer;
