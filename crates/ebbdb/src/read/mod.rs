//! Reads. They never commit or schedule anything, and allocate little beyond what they return.

mod batch_view;
mod cursor;
mod get;
mod iter;
mod source;

pub(crate) use self::batch_view::BatchView;
pub use self::cursor::Cursor;
pub(crate) use self::cursor::Scope;
pub(crate) use self::get::{Get, PrefetchHint, has_changed, prefetch};
pub use self::iter::Iter;
