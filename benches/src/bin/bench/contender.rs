use std::path::Path;

use anyhow::Result;
use ebbdb_bench::engine;

use crate::floor;
use crate::row::Row;
use crate::sample::Sample;
use crate::trial::Trial;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Contender {
    Ebbdb,
    /// ebbdb through the API of the `rocksdb` crate, with RocksDB's settings
    DropIn,
    #[cfg(feature = "peers")]
    RocksdbPread,
    #[cfg(feature = "peers")]
    RocksdbMapped,
    #[cfg(feature = "peers")]
    Fjall,
    /// No engine: what the kernel and the device take, for the rows that they may bound
    BareFile,
}

impl Contender {
    pub fn is_ours(self) -> bool {
        matches!(self, Self::Ebbdb | Self::DropIn)
    }

    pub fn is_peer(self) -> bool {
        !self.is_ours() && self != Self::BareFile
    }

    pub fn run(self, trial: &Trial<'_>, parent: &Path) -> Result<Vec<(Row, Sample)>> {
        match self {
            Self::Ebbdb => trial.run::<engine::Ebb>(true, parent),
            Self::DropIn => trial.run::<engine::DropIn>(!trial.settings.unmapped, parent),
            #[cfg(feature = "peers")]
            Self::RocksdbPread => trial.run::<engine::Rocks>(false, parent),
            #[cfg(feature = "peers")]
            Self::RocksdbMapped if trial.has_timed_reads() => trial.run::<engine::Rocks>(true, parent),
            #[cfg(feature = "peers")]
            Self::RocksdbMapped => Ok(Vec::new()),
            #[cfg(feature = "peers")]
            Self::Fjall => trial.run::<engine::Fjall>(false, parent),
            Self::BareFile => floor::run(trial, parent),
        }
    }
}
