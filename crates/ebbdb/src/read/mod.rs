//! Reads. They take no lock that a writer holds, and allocate little beyond what they return.

mod cursor;
mod dead_spans;
mod get;
mod iter;
mod layer;
mod source;
mod toll;

pub use self::cursor::Cursor;
pub(crate) use self::cursor::Scope;
pub(crate) use self::dead_spans::DeadSpans;
pub(crate) use self::get::{Get, Lead, has_changed, prefetch};
pub use self::iter::Iter;
pub(crate) use self::layer::Layer;
