//! The state backend, on a simulated machine, and its examples, as real processes.

#![allow(clippy::disallowed_methods, reason = "the examples are run on real files, and killed in real time")]

mod declaring;
mod examples;
mod expiry;
mod formats;
mod opening;
mod properties;
mod shapes;
mod sizes;
mod support;
mod timers;
mod upgrades;
