//! One limit on background I/O, shared by any number of databases.
//!
//! Flushes come first, then checkpoint uploads and restores, then compaction. None is starved outright.
//!
//! This crate is a part of `ebbdb`, which is the one to depend on.

mod bucket;
mod fs;
mod limiter;

pub use bucket::{IoLimit, Priority};
pub use fs::ThrottledFs;
pub use limiter::{Condition, Notice, RateLimiter, Throttle};
