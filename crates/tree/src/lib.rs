//! A family's tables, open, and what a reader sees in them.
//!
//! A [`Tree`] is one family's sorted runs at one moment, and never changes. [`Merge`] interleaves sorted sources, and a
//! [`ReadPoint`] says what each version of a key means to a reader. Reads and compactions both go by those.
//!
//! This crate is a part of `ebbdb`, which is the one to depend on.

mod merge;
mod merge_cache;
mod operator;
mod origin;
mod read_point;
mod run;
mod run_cursor;
mod tree;
mod virtual_table;

pub use merge::Merge;
pub use merge_cache::{Base, MergeCache, MergeContext, OperandChain};
pub use operator::{Append, Counter, MergeOperator};
pub use origin::TableOrigin;
pub use read_point::{Operands, ReadPoint, Readers, Visibility};
pub use run::Run;
pub use run_cursor::RunCursor;
pub use tree::Tree;
pub use virtual_table::VirtualTable;
