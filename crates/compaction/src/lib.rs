//! Compaction.
//!
//! [`Rewrite`] writes new tables with only what some reader can still see. [`pick`] decides what to rewrite, as a pure
//! function of a tree and a [`PickInput`], and a [`Job`] carries that out in bounded steps. Nothing here changes shared
//! state.
//!
//! This crate is a part of `ebbdb`, which is the one to depend on.

mod accounting;
mod filter;
mod job;
mod output;
mod pick;
mod plan;
mod retain;
mod rewrite;
mod subcompactions;

pub use accounting::{Usage, expired_bytes, usage};
pub use filter::{CompactionFilter, Decision, FilterContext, FilterFactory};
pub use job::{Job, StepOutcome};
pub use output::{NewTable, RunWriter, TableSizes};
pub use pick::{
    Backlog, NextCheck, PickInput, Policy, backlog, effective_style, is_expiring, manual, manual_groups, next_check,
    pick, rescue, room_to_rescue,
};
pub use plan::{Method, Plan, Trigger};
pub use rewrite::{JobContext, Parallelism, Rewrite, Rewritten};
