//! A simulated outside world for testing ebbdb: files that crash and fail, a clock that tests move, and seeded
//! identifiers. The same seed and the same calls in the same order give the same results.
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

mod clock;
mod entropy;
mod fs;
#[allow(dead_code, reason = "the simulation is yet to come")]
mod history;
mod model;
mod rng;
#[allow(dead_code, unused_imports, reason = "the simulation is yet to come")]
mod runner;
mod watchdog;
pub mod workload;
mod world;

pub use clock::SimClock;
pub use entropy::SimEntropy;
pub use fs::{Crash, Failure, Fault, Op, OpKind, SimFs, Survival, SyncSite};
pub use rng::Rng;
pub use runner::{Outcome, Runner, Violation, check};
pub use watchdog::guarded;
pub use world::World;
