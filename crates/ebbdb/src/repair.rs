//! The report of [`DbBuilder::repair`](crate::DbBuilder::repair), which salvages a damaged database.

pub use ebbdb_repair::{Damage, Guess, KeyBounds, Loss, Repaired};
