//! Tests ebbdb against a model, on a simulated machine that crashes and fails.
//!
//! - A [`workload`] is a list of operations, made from a seed or from any bytes.
//! - [`check`] applies one to a database and to a model, and compares every answer.
//! - A [`Simulation`] also crashes it at every file operation and injects faults, and judges each recovery by what the
//!   database had promised.
//! - A [`CheckpointSimulation`] runs it as a job that checkpoints, fails over and is rescaled.
//!
//! To add an operation, give it a variant of [`workload::Op`], a row in `workload/draw.rs` and an arm in the
//! [`Runner`]. The arm makes its call through `call`, or through `conclude` if it changes an answer, and says what the
//! call promises. Crashes and faults then cover it.
//!
//! Under all this is a [`World`]: files that crash and fail, a clock that tests move, and seeded identifiers. The same
//! seed and the same calls in the same order give the same results.
//!
//! ```
//! use std::path::Path;
//! use ebbdb_testkit::{Crash, Survival, World};
//!
//! let world = World::new(7);
//! let log = world.env().fs.create_new(Path::new("/log"))?;
//! log.append(b"synced")?;
//! log.sync()?;
//! world.env().fs.sync_dir(Path::new("/"))?;
//! log.append(b", and not")?;
//!
//! assert_eq!(world.fork(Crash::Process).fs.read("/log")?, b"synced, and not");
//! assert_eq!(world.fork(Crash::PowerCut(Survival::Nothing)).fs.read("/log")?, b"synced");
//! # std::io::Result::Ok(())
//! ```

mod checkpoints;
mod clock;
mod entropy;
mod fixtures;
mod fs;
mod history;
mod model;
mod rng;
mod runner;
mod simulation;
mod watchdog;
pub mod workload;
mod world;

pub use checkpoints::{CheckpointSimulation, CheckpointTally};
pub use clock::SimClock;
pub use entropy::SimEntropy;
pub use fixtures::copy_dir;
pub use fs::{Crash, Failure, Fault, Op, OpKind, SimFs, Survival, SyncSite};
pub use rng::Rng;
pub use runner::{Outcome, Runner, Violation, check};
pub use simulation::{Simulation, Tally};
pub use watchdog::guarded;
pub use world::World;
