//! An engine that takes incremental checkpoints.

use std::path::Path;

use anyhow::Result;
use ebbdb::Db;
use ebbdb::checkpoint::{CheckpointStore, Checkpointer, CheckpointerOptions, Restore};
use ebbdb_bench::engine::{Ebb, Engine, Settings};

use crate::workload::Player;

/// The sizes of one checkpoint.
pub struct Upload {
    pub new_bytes: u64,
    pub full_bytes: u64,
}

pub trait Job: Sized {
    /// All its files go under `dir`.
    fn create(dir: &Path, settings: &Settings) -> Result<Self>;

    fn engine(&self) -> &impl Engine;

    fn checkpoint(&mut self) -> Result<Upload>;

    /// Restores the last checkpoint into the empty `scratch`, and compares that with what `player` wrote.
    fn check_restore(&self, scratch: &Path, settings: &Settings, player: &Player<'_>) -> Result<()>;
}

pub struct EbbJob {
    pub store: CheckpointStore,
    checkpointer: Checkpointer,
    pub engine: Ebb,
}

impl Job for EbbJob {
    fn create(dir: &Path, settings: &Settings) -> Result<Self> {
        let (engine, store) = (Ebb::create(&dir.join("db"), settings)?, CheckpointStore::open(dir.join("store"))?);
        Ok(Self { checkpointer: engine.db().checkpointer(&store, CheckpointerOptions::default())?, store, engine })
    }

    fn engine(&self) -> &impl Engine {
        &self.engine
    }

    fn checkpoint(&mut self) -> Result<Upload> {
        let manifest = self.checkpointer.begin("")?.wait()?;
        let (figures, manifest_bytes) = (manifest.figures(), manifest.to_json().len() as u64);
        Ok(Upload { new_bytes: figures.new_bytes + manifest_bytes, full_bytes: figures.full_bytes + manifest_bytes })
    }

    fn check_restore(&self, scratch: &Path, settings: &Settings, player: &Player<'_>) -> Result<()> {
        Db::builder().restore(scratch, &Restore::latest(&self.store), |_| {})?;
        let restored = Ebb::create(scratch, settings)?;
        player.check_all(&restored)?;
        player.check_sample(&restored)?;
        restored.close()
    }
}

#[cfg(feature = "peers")]
pub use rocks::RocksJob;

#[cfg(feature = "peers")]
mod rocks {
    use std::collections::HashSet;
    use std::ffi::OsString;
    use std::fs;
    use std::path::{Path, PathBuf};

    use anyhow::Result;
    use ebbdb_bench::engine::{Engine, Rocks, Settings};
    use rocksdb::checkpoint::Checkpoint;

    use super::{Job, Upload};
    use crate::workload::Player;

    /// Counts what Flink would upload: the tables of each local checkpoint that no earlier one had.
    pub struct RocksJob {
        engine: Rocks,
        last_checkpoint: PathBuf,
        uploaded: HashSet<OsString>,
    }

    impl Job for RocksJob {
        fn create(dir: &Path, settings: &Settings) -> Result<Self> {
            let engine = Rocks::create(&dir.join("db"), settings)?;
            Ok(Self { engine, last_checkpoint: dir.join("checkpoint"), uploaded: HashSet::new() })
        }

        fn engine(&self) -> &impl Engine {
            &self.engine
        }

        fn checkpoint(&mut self) -> Result<Upload> {
            if self.last_checkpoint.exists() {
                fs::remove_dir_all(&self.last_checkpoint)?;
            }
            Checkpoint::new(self.engine.db())?.create_checkpoint(&self.last_checkpoint)?;
            let mut upload = Upload { new_bytes: 0, full_bytes: 0 };
            for file in fs::read_dir(&self.last_checkpoint)? {
                let file = file?;
                if file.path().extension().is_some_and(|extension| extension == "sst") {
                    let bytes = file.metadata()?.len();
                    upload.full_bytes += bytes;
                    upload.new_bytes += if self.uploaded.insert(file.file_name()) { bytes } else { 0 };
                }
            }
            Ok(upload)
        }

        fn check_restore(&self, scratch: &Path, settings: &Settings, player: &Player<'_>) -> Result<()> {
            fs::rename(&self.last_checkpoint, scratch)?;
            player.check_sample(&Rocks::create(scratch, settings)?)
        }
    }
}
