use std::path::Path;

use anyhow::Result;
use ebbdb::{Counter, Db, Durability, Family, FamilyOptions, IoLimit, TableReads, Timestamp, TransactionOptions};

use super::{Cursor, Engine, Settings, Store, Style, Transactional, Tree};

pub struct Ebb {
    family: Family,
    db: Db,
    durability: Durability,
}

impl Ebb {
    pub fn db(&self) -> &Db {
        &self.db
    }

    /// The size of the tables that it reads from.
    pub fn disk_bytes(&self) -> Result<u64> {
        Ok(self.family.stats()?.disk_bytes)
    }

    /// Compacts everything, and waits for the inputs to go.
    pub fn compact(&self) -> Result<()> {
        self.family.compact()?;
        self.settle()
    }
}

impl Engine for Ebb {
    fn create(dir: &Path, settings: &Settings) -> Result<Self> {
        let durability = match (settings.synced, settings.logged) {
            (true, _) => Durability::Synced,
            (false, true) => Durability::Logged,
            (false, false) => Durability::Unlogged,
        };
        let mut builder = Db::builder().memory(settings.memory_bytes).durability(durability);
        if settings.unmapped {
            builder = builder.table_reads(TableReads::Pread);
        }
        let mut options = FamilyOptions::default();
        if let Some(ttl) = settings.ttl {
            builder = builder.event_time();
            options = options.ttl(ttl);
        }
        if settings.has_counters {
            options = options.merge_operator(Counter);
        }
        if let Some(style) = settings.style {
            options = options.style(match style {
                Style::Leveled => ebbdb::Style::Leveled,
                Style::Universal => ebbdb::Style::Universal,
                Style::Fifo => ebbdb::Style::Fifo { max_bytes: None, max_age: None },
            });
        }
        let db = builder.open_or_create(dir)?;
        db.resources().set_io_limit(settings.io_bytes_per_second.map_or(IoLimit::None, IoLimit::BytesPerSecond))?;
        Ok(Self { family: db.family("bench", options)?, db, durability })
    }

    fn put(&self, key: &[u8], value: &[u8]) -> Result<()> {
        self.family.put(key, value)?;
        Ok(())
    }

    fn delete(&self, key: &[u8]) -> Result<()> {
        self.family.delete(key)?;
        Ok(())
    }

    fn get<T>(&self, key: &[u8], read: impl FnOnce(&[u8]) -> T) -> Result<Option<T>> {
        Ok(self.family.get_with(key, read)?)
    }

    fn cursor(&self) -> impl Cursor {
        EbbCursor::new(&self.family)
    }

    fn advance_time(&self, now_millis: u64) -> Result<()> {
        self.db.advance_time(Timestamp::from_millis(now_millis))?;
        Ok(())
    }

    fn flush(&self) -> Result<()> {
        Ok(self.db.flush()?)
    }

    fn settle(&self) -> Result<()> {
        Ok(self.db.settle()?)
    }

    fn tree(&self) -> Result<Tree> {
        let stats = self.family.stats()?;
        Ok(Tree {
            runs: Some(stats.runs.len()),
            flushed_bytes: Some(stats.flushed_bytes),
            live_bytes: Some(stats.live_bytes),
            expired_share: Some(stats.expired_bytes as f64 / stats.disk_bytes.max(1) as f64),
        })
    }

    fn close(self) -> Result<()> {
        drop(self.family);
        Ok(self.db.close()?)
    }
}

impl Store for Ebb {
    type Optimistic = Transacting<false>;
    type Pessimistic = Transacting<true>;

    fn put_all<'a>(&self, entries: impl Iterator<Item = (&'a [u8], &'a [u8])>) -> Result<()> {
        let mut batch = self.db.batch();
        entries.for_each(|(key, value)| _ = batch.put(&self.family, key, value));
        Ok(batch.commit(self.durability)?)
    }

    fn add(&self, key: &[u8], amount: i64) -> Result<()> {
        Ok(self.family.merge(key, amount.to_le_bytes())?)
    }

    fn delete_range(&self, start: &[u8], end: &[u8]) -> Result<()> {
        Ok(self.family.delete_range(start..end)?)
    }

    fn get_all(&self, keys: &[&[u8]], mut visit: impl FnMut(Option<&[u8]>)) -> Result<()> {
        self.family.multi_get(keys)?.iter().for_each(|value| visit(value.as_deref()));
        Ok(())
    }

    fn read_prefix(&self, prefix: &[u8], limit: usize, visit: impl FnMut(&[u8], &[u8])) -> Result<()> {
        EbbCursor { family: &self.family, cursor: self.family.prefix_cursor(prefix) }.read(prefix, limit, visit)
    }
}

pub struct Transacting<const TAKES_LOCKS: bool>(Ebb);

impl<const TAKES_LOCKS: bool> Transactional for Transacting<TAKES_LOCKS> {
    fn create(dir: &Path, settings: &Settings) -> Result<Self> {
        Ebb::create(dir, settings).map(Self)
    }

    fn put(&self, key: &[u8], value: &[u8]) -> Result<()> {
        self.0.put(key, value)
    }

    fn update(&self, keys: &[&[u8]], mut change: impl FnMut(&mut [u8])) -> Result<()> {
        let options = if TAKES_LOCKS { TransactionOptions::pessimistic() } else { TransactionOptions::optimistic() };
        Ok(self.0.db.transact(options, |transaction| {
            keys.iter().try_for_each(|key| {
                let mut value = Vec::from(transaction.get_for_update(&self.0.family, key)?.unwrap_or_default());
                change(&mut value);
                transaction.put(&self.0.family, key, value)
            })
        })?)
    }

    fn flush_and_settle(&self) -> Result<()> {
        self.0.flush_and_settle()
    }
}

pub(super) struct EbbCursor<'a> {
    family: &'a Family,
    cursor: ebbdb::Cursor,
}

impl<'a> EbbCursor<'a> {
    pub(super) fn new(family: &'a Family) -> Self {
        Self { family, cursor: family.cursor(..) }
    }
}

impl Cursor for EbbCursor<'_> {
    fn refresh(&mut self) -> Result<()> {
        Ok(self.cursor.refresh(self.family)?)
    }

    fn read(&mut self, start: &[u8], limit: usize, mut visit: impl FnMut(&[u8], &[u8])) -> Result<()> {
        for index in 0..limit {
            let entry = if index == 0 { self.cursor.seek(start)? } else { self.cursor.next()? };
            let Some((key, value)) = entry else { break };
            visit(key, value);
        }
        Ok(())
    }

    fn read_back(&mut self, start: Option<&[u8]>, limit: usize, mut visit: impl FnMut(&[u8], &[u8])) -> Result<()> {
        for index in 0..limit {
            let entry = match start {
                _ if index > 0 => self.cursor.previous()?,
                Some(start) => self.cursor.seek_for_previous(start)?,
                None => self.cursor.seek_last()?,
            };
            let Some((key, value)) = entry else { break };
            visit(key, value);
        }
        Ok(())
    }
}
