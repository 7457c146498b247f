//! The fuzz targets. Each module has `run`, which takes any bytes, and `seeds`, which the engine's own writers make
//! or, for RocksDB's formats, RocksDB did.
//!
//! Under `cfg(fuzzing)` nearly every checksum passes, so mutations reach the parsers behind them. A target may meet any
//! error; a panic, a hang or a large allocation is a fault.

pub mod batch;
pub mod checkpoint;
mod database;
pub mod extremes;
pub mod log;
pub mod manifest;
pub mod model;
pub mod rocksdb;
pub mod table;

use std::path::Path;

use ebbdb_base::Fs;
use ebbdb_testkit::World;

/// Creates or replaces a file.
fn write_file(world: &World, path: &Path, bytes: &[u8]) {
    let _ = world.fs.remove(path);
    world.fs.create_new(path).and_then(|file| file.append(bytes)).expect("the simulated disk has no faults");
}
