use std::path::Path;

use anyhow::Result;
use ebbdb_bench::engine::{self, Settings};

use crate::row::Row;
use crate::task::Sample;
use crate::trial::Trial;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Contender {
    Ebbdb,
    #[cfg(feature = "peers")]
    RocksdbPread,
    #[cfg(feature = "peers")]
    RocksdbMapped,
    #[cfg(feature = "peers")]
    Fjall,
}

impl Contender {
    pub fn run(self, trial: &Trial<'_>, settings: &Settings, parent: &Path) -> Result<Vec<(Row, Sample)>> {
        let settings = settings.clone();
        match self {
            Self::Ebbdb => trial.run::<engine::Ebb>(settings, parent),
            #[cfg(feature = "peers")]
            Self::RocksdbPread => trial.run::<engine::Rocks>(settings, parent),
            #[cfg(feature = "peers")]
            Self::RocksdbMapped => trial.run::<engine::Rocks>(Settings { mapped_reads: true, ..settings }, parent),
            #[cfg(feature = "peers")]
            Self::Fjall => trial.run::<engine::Fjall>(settings, parent),
        }
    }
}
