//! A database's directory: the names in it, its lock, its small files of notes, and its reserve of disk.
//!
//! This crate is a part of `ebbdb`, which is the one to depend on.

mod directory;
mod names;
mod notes;
mod reserve;

pub use directory::Directory;
pub use names::{ArchivedLog, CURRENT, log_number_in, log_path};
pub use notes::{ClockNotes, HISTORY, Notes, read_clock_notes, write_clock_notes};
pub use reserve::{Loan, Purpose, Reserve};
