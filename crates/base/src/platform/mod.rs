//! Everything that is particular to an operating system or a processor.
#![allow(unsafe_code, clippy::disallowed_methods, reason = "this module is the real outside world")]

#[cfg(unix)]
mod bus_errors;
mod files;
#[cfg(target_os = "linux")]
mod log_file;
#[cfg(unix)]
mod mapped_file;
#[cfg(unix)]
mod mapping;
#[cfg(unix)]
mod mapping_limits;
mod pages;
mod sync;
mod threads;
mod time;

pub use pages::{HUGE_PAGE_BYTES, Pages, prefetch};
pub use threads::lower_thread_priority;

/// The real file system, clock and source of identifiers.
#[derive(Clone, Copy, Debug)]
pub struct System;

impl crate::Entropy for System {
    fn unique(&self) -> u128 {
        uuid::Uuid::new_v4().as_u128()
    }
}
