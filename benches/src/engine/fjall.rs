use std::path::Path;
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use anyhow::Result;
use fjall::compaction::Leveled;
use fjall::compaction::filter::{CompactionFilter, CompactionFilterResult, Context, Factory, ItemAccessor, Verdict};
use fjall::config::CompressionPolicy;
use fjall::{CompressionType, Database, Keyspace, KeyspaceCreateOptions};

use super::stamps::Stamps;
use super::{Cursor, Engine, Settings, Tree};

const POLL_INTERVAL: Duration = Duration::from_millis(1);
const QUIET_POLLS: usize = 3;

pub struct Fjall {
    keyspace: Keyspace,
    db: Database,
    stamps: Stamps,
}

impl Engine for Fjall {
    fn create(dir: &Path, settings: &Settings) -> Result<Self> {
        let stamps = Stamps::new(settings);
        let filter = settings.ttl.map(|_| Arc::new(stamps.clone()) as Arc<dyn Factory>);
        let db = Database::builder(dir)
            .cache_size(settings.memory_bytes as u64)
            // As many as RocksDB's default.
            .worker_threads(2)
            .with_compaction_filter_factories(Arc::new(move |_keyspace| filter.clone()))
            .open()?;
        let options = KeyspaceCreateOptions::default()
            .max_memtable_size(settings.memtable_bytes() as u64)
            .compaction_strategy(Arc::new(Leveled::default().with_table_target_size(settings.table_bytes() as u64)))
            .data_block_compression_policy(CompressionPolicy::all(CompressionType::Lz4))
            // fjall always keeps a log. Its nearest to unlogged is to buffer the log in the process.
            .manual_journal_persist(!settings.logged);
        Ok(Self { keyspace: db.keyspace("bench", || options)?, db, stamps })
    }

    fn put(&self, key: &[u8], value: &[u8]) -> Result<()> {
        Ok(self.stamps.stamp(value, |stored| self.keyspace.insert(key, stored))?)
    }

    fn delete(&self, key: &[u8]) -> Result<()> {
        Ok(self.keyspace.remove(key)?)
    }

    fn get<T>(&self, key: &[u8], read: impl FnOnce(&[u8]) -> T) -> Result<Option<T>> {
        Ok(self.keyspace.get(key)?.and_then(|stored| self.stamps.live_value(&stored).map(read)))
    }

    fn cursor(&self) -> impl Cursor {
        &self.keyspace
    }

    fn advance_time(&self, now_millis: u64) -> Result<()> {
        self.stamps.advance(now_millis);
        Ok(())
    }

    fn flush(&self) -> Result<()> {
        self.keyspace.rotate_memtable()?;
        while self.keyspace.sealed_memtable_count() > 0 {
            thread::sleep(POLL_INTERVAL);
        }
        Ok(())
    }

    /// fjall has nothing to wait on, and looks idle between two jobs, so it must look idle several times running.
    fn settle(&self) -> Result<()> {
        let mut quiet_polls = 0;
        while quiet_polls < QUIET_POLLS {
            thread::sleep(POLL_INTERVAL);
            let is_busy = self.keyspace.sealed_memtable_count() > 0 || self.db.active_compactions() > 0;
            quiet_polls = if is_busy { 0 } else { quiet_polls + 1 };
        }
        Ok(())
    }

    fn tree(&self) -> Result<Tree> {
        Ok(Tree::default())
    }

    fn close(self) -> Result<()> {
        Ok(())
    }
}

/// fjall's iterators cannot seek, so each read makes a new one, which sees every write.
impl Cursor for &Keyspace {
    fn refresh(&mut self) -> Result<()> {
        Ok(())
    }

    fn read(&mut self, start: &[u8], limit: usize, mut visit: impl FnMut(&[u8], &[u8])) -> Result<()> {
        let entries = if start.is_empty() { self.iter() } else { self.range(start..) };
        for entry in entries.take(limit) {
            let (key, value) = entry.into_inner()?;
            visit(&key, &value);
        }
        Ok(())
    }
}

impl Factory for Stamps {
    fn name(&self) -> &str {
        "ttl"
    }

    fn make_filter(&self, _: &Context) -> Box<dyn CompactionFilter> {
        Box::new(self.clone())
    }
}

impl CompactionFilter for Stamps {
    fn filter_item(&mut self, item: ItemAccessor<'_>, _: &Context) -> CompactionFilterResult {
        Ok(if self.live_value(&item.value()?).is_some() { Verdict::Keep } else { Verdict::Remove })
    }
}
