use std::path::Path;

use anyhow::Result;
use ebbdb::{Db, Durability, Family, FamilyOptions, IoLimit, Timestamp};

use super::{Cursor, Engine, Settings, Style, Tree};

pub struct Ebb {
    family: Family,
    db: Db,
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
        let durability = if settings.logged { Durability::Logged } else { Durability::Unlogged };
        let mut builder = Db::builder().memory(settings.memory_bytes).durability(durability);
        let mut options = FamilyOptions::default();
        if let Some(ttl) = settings.ttl {
            builder = builder.event_time();
            options = options.ttl(ttl);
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
        Ok(Self { family: db.family("bench", options)?, db })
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
        self.cursor = self.family.cursor(..);
        Ok(())
    }

    fn read(&mut self, start: &[u8], limit: usize, mut visit: impl FnMut(&[u8], &[u8])) -> Result<()> {
        for index in 0..limit {
            let entry = if index == 0 { self.cursor.seek(start)? } else { self.cursor.next()? };
            let Some((key, value)) = entry else { break };
            visit(key, value);
        }
        Ok(())
    }
}
