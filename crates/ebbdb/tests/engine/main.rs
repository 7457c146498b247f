//! The engine through its public API: under threads, kills, damage and failing disks, and in ordinary use.
#![allow(clippy::disallowed_methods, reason = "these tests use real files, threads and time beside simulated ones")]

mod closing;
mod invariants;
mod kills;
mod panics;
mod repair;
mod sharing;
mod support;
