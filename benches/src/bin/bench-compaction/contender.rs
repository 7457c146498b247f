use std::path::Path;

use anyhow::Result;
use ebbdb_bench::engine::{self, Settings, Style};

use crate::replay::{Outcome, replay};
use crate::script::Script;
use crate::workload::Workload;

/// A quarter of a TTL, and so it sets the pace of a run. RocksDB counts whole seconds: one would be too coarse.
#[cfg(feature = "peers")]
const ROCKSDB_PERIOD: std::time::Duration = std::time::Duration::from_secs(2);

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Contender {
    /// With no style chosen
    Ebbdb,
    EbbdbLeveled,
    EbbdbUniversal,
    EbbdbFifo,
    #[cfg(feature = "peers")]
    RocksdbLeveled,
    /// With periodic compaction at a quarter of the TTL
    #[cfg(feature = "peers")]
    RocksdbLeveledPeriodic,
    #[cfg(feature = "peers")]
    RocksdbUniversal,
    /// With periodic compaction at a quarter of the TTL
    #[cfg(feature = "peers")]
    RocksdbUniversalPeriodic,
    #[cfg(feature = "peers")]
    RocksdbFifo,
    /// Only for gets of missing keys among keys written once
    #[cfg(feature = "peers")]
    Fjall,
}

impl Contender {
    pub fn is_ebbdb(self) -> bool {
        matches!(self, Self::Ebbdb | Self::EbbdbLeveled | Self::EbbdbUniversal | Self::EbbdbFifo)
    }

    /// fjall cannot turn its log off and must be polled, so its other figures would not be comparable.
    pub fn is_only_for_missing_gets(self) -> bool {
        match self {
            #[cfg(feature = "peers")]
            Self::Fjall => true,
            _ => false,
        }
    }

    pub fn enters(self, workload: Workload) -> bool {
        if self.is_only_for_missing_gets() {
            return matches!(workload, Workload::WriteOnce20 | Workload::WriteOnce500);
        }
        workload.has_ttl() || self.settings(&Settings::default()).compaction_period.is_none()
    }

    pub fn settings(self, common: &Settings) -> Settings {
        let (style, compaction_period) = match self {
            Self::Ebbdb => (None, None),
            Self::EbbdbLeveled => (Some(Style::Leveled), None),
            Self::EbbdbUniversal => (Some(Style::Universal), None),
            Self::EbbdbFifo => (Some(Style::Fifo), None),
            #[cfg(feature = "peers")]
            Self::RocksdbLeveled | Self::Fjall => (Some(Style::Leveled), None),
            #[cfg(feature = "peers")]
            Self::RocksdbLeveledPeriodic => (Some(Style::Leveled), Some(ROCKSDB_PERIOD)),
            #[cfg(feature = "peers")]
            Self::RocksdbUniversal => (Some(Style::Universal), None),
            #[cfg(feature = "peers")]
            Self::RocksdbUniversalPeriodic => (Some(Style::Universal), Some(ROCKSDB_PERIOD)),
            #[cfg(feature = "peers")]
            Self::RocksdbFifo => (Some(Style::Fifo), None),
        };
        Settings { style, compaction_period, ..common.clone() }
    }

    pub fn replay(self, script: &Script, common: &Settings, parent: &Path) -> Result<Outcome> {
        let replay = match self {
            #[cfg(feature = "peers")]
            Self::Fjall => replay::<engine::Fjall>,
            #[cfg(feature = "peers")]
            _ if !self.is_ebbdb() => replay::<engine::Rocks>,
            _ => replay::<engine::Ebb>,
        };
        replay(script, &self.settings(common), parent)
    }
}
