//! What a database takes from its process: memory and threads.

use std::sync::Arc;

use ebbdb_base::{MemoryAccount, Result};
use ebbdb_sst::BlockCache;

use super::Tuning;
use crate::background::Pool;

pub(crate) struct Resources {
    pub(crate) cache: Arc<BlockCache>,
    pub(crate) memtables: MemoryAccount,
    pub(crate) indexes: MemoryAccount,
    pub(crate) pool: Option<Pool>,
}

impl Resources {
    pub(crate) fn new(tuning: &Tuning, needs_threads: bool) -> Result<Self> {
        Ok(Self {
            cache: Arc::new(BlockCache::new(tuning.cache_bytes)),
            memtables: MemoryAccount::default(),
            indexes: MemoryAccount::default(),
            pool: (needs_threads && tuning.has_threads).then(Pool::start).transpose()?,
        })
    }
}
