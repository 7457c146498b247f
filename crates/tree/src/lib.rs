//! A family's tables, open, and what a reader sees in them.
//!
//! A [`Tree`] is one family's sorted runs at one moment, and never changes. [`Merge`] interleaves sorted sources, and a
//! [`Lens`] says what each version of a key means to a reader. Reads and compactions both go by those.
//!
//! This crate is a part of `ebbdb`, which is the one to depend on.

mod lens;
mod merge;
mod operator;
mod origin;
mod run;
mod run_cursor;
mod slice;
mod tree;

pub use lens::{Lens, Operands, Readers, Verdict};
pub use merge::Merge;
pub use operator::{Append, Counter, MergeOperator};
pub use origin::Origin;
pub use run::Run;
pub use run_cursor::RunCursor;
pub use slice::Slice;
pub use tree::Tree;
