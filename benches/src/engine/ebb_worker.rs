use std::path::Path;

use anyhow::Result;
use ebbdb::{Db, Durability, Family, FamilyOptions, Resources};

use super::ebb::EbbCursor;
use super::{Cursor, Layout, Worker};

pub struct EbbWorker {
    pub families: Vec<Family>,
    pub databases: Vec<Db>,
}

impl Worker for EbbWorker {
    fn create(dir: &Path, layout: Layout) -> Result<Self> {
        let builder = Db::builder().resources(&Resources::new(layout.memory_bytes)?).durability(Durability::Unlogged);
        let mut worker = Self { families: Vec::new(), databases: Vec::new() };
        for database in 0..layout.databases {
            let db = builder.clone().open_or_create(dir.join(database.to_string()))?;
            for family in 0..layout.families {
                worker.families.push(db.family(&family.to_string(), FamilyOptions::default())?);
            }
            worker.databases.push(db);
        }
        Ok(worker)
    }

    fn put(&self, family: usize, key: &[u8], value: &[u8]) -> Result<()> {
        Ok(self.families[family].put(key, value)?)
    }

    fn get<T>(&self, family: usize, key: &[u8], read: impl FnOnce(&[u8]) -> T) -> Result<Option<T>> {
        Ok(self.families[family].get_with(key, read)?)
    }

    fn scan(&self, family: usize, start: &[u8], limit: usize, visit: impl FnMut(&[u8], &[u8])) -> Result<()> {
        EbbCursor::new(&self.families[family]).read(start, limit, visit)
    }

    fn memtable_bytes(&self) -> Result<u64> {
        self.families.iter().map(|family| Ok(family.stats()?.memtable_bytes)).sum()
    }

    fn settle(&self) -> Result<()> {
        Ok(self.databases.iter().try_for_each(Db::settle)?)
    }
}
