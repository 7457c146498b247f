//! One module for each command: its arguments, and their `run`.

mod checkpoint;
mod compact;
mod delete;
mod doctor;
mod drop_family;
mod dump;
mod export;
mod get;
mod import;
mod load;
mod put;
mod reclaim;
mod repair;
mod scan;
mod stats;
mod verify;

use anyhow::Result;
use clap::Subcommand;

pub use self::doctor::Unhealthy;
pub use self::get::NoSuchKey;
pub use self::repair::Lossy;
use crate::output::Output;

#[derive(Subcommand)]
pub enum Command {
    Put(put::Put),
    Get(get::Get),
    Delete(delete::Delete),
    DropFamily(drop_family::DropFamily),
    Scan(scan::Scan),
    Load(load::Load),
    Dump(dump::Dump),
    Import(import::Import),
    Export(export::Export),
    Stats(stats::Stats),
    Doctor(doctor::Doctor),
    Verify(verify::Verify),
    Compact(compact::Compact),
    Reclaim(reclaim::Reclaim),
    Repair(repair::Repair),
    #[command(subcommand)]
    Checkpoint(checkpoint::Checkpoint),
}

impl Command {
    pub fn run(self, out: &mut Output) -> Result<()> {
        match self {
            Self::Put(put) => put.run(),
            Self::Get(get) => get.run(out),
            Self::Delete(delete) => delete.run(),
            Self::DropFamily(drop) => drop.run(),
            Self::Scan(scan) => scan.run(out),
            Self::Load(load) => load.run(out),
            Self::Dump(dump) => dump.run(out),
            Self::Import(import) => import.run(out),
            Self::Export(export) => export.run(out),
            Self::Stats(stats) => stats.run(out),
            Self::Doctor(doctor) => doctor.run(out),
            Self::Verify(verify) => verify.run(out),
            Self::Compact(compact) => compact.run(out),
            Self::Reclaim(reclaim) => reclaim.run(out),
            Self::Repair(repair) => repair.run(out),
            Self::Checkpoint(checkpoint) => checkpoint.run(out),
        }
    }
}
