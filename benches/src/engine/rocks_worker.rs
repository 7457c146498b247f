use std::path::Path;

use anyhow::{Context, Result};
use rocksdb::{ColumnFamily, ColumnFamilyDescriptor, DB, ReadOptions, WaitForCompactOptions, WriteOptions, properties};

use super::{Cursor, Layout, Worker, rocks_options};

pub struct RocksWorker {
    pub databases: Vec<DB>,
    /// Of the families in each database.
    names: Vec<String>,
    read_options: ReadOptions,
    write_options: WriteOptions,
}

impl RocksWorker {
    fn family(&self, family: usize) -> Result<(&DB, &ColumnFamily)> {
        let db = &self.databases[family / self.names.len()];
        Ok((db, db.cf_handle(&self.names[family % self.names.len()]).context("a family is missing")?))
    }
}

impl Worker for RocksWorker {
    fn create(dir: &Path, layout: Layout) -> Result<Self> {
        let options = rocks_options::sharing_a_budget(layout)?;
        let names: Vec<_> = (0..layout.families).map(|family| family.to_string()).collect();
        let open = |database: usize| {
            let families = names.iter().map(|name| ColumnFamilyDescriptor::new(name, options.clone()));
            DB::open_cf_descriptors(&options, dir.join(database.to_string()), families)
        };
        let databases = (0..layout.databases).map(open).collect::<Result<_, _>>()?;
        let mut write_options = WriteOptions::default();
        write_options.disable_wal(true);
        Ok(Self { databases, names, read_options: ReadOptions::default(), write_options })
    }

    fn put(&self, family: usize, key: &[u8], value: &[u8]) -> Result<()> {
        let (db, family) = self.family(family)?;
        Ok(db.put_cf_opt(family, key, value, &self.write_options)?)
    }

    fn get<T>(&self, family: usize, key: &[u8], read: impl FnOnce(&[u8]) -> T) -> Result<Option<T>> {
        let (db, family) = self.family(family)?;
        Ok(db.get_pinned_cf_opt(family, key, &self.read_options)?.map(|value| read(&value)))
    }

    fn scan(&self, family: usize, start: &[u8], limit: usize, visit: impl FnMut(&[u8], &[u8])) -> Result<()> {
        let (db, family) = self.family(family)?;
        db.raw_iterator_cf(family).read(start, limit, visit)
    }

    fn memtable_bytes(&self) -> Result<u64> {
        let bytes = |family| {
            let (db, family) = self.family(family)?;
            Ok(db.property_int_value_cf(family, properties::CUR_SIZE_ALL_MEM_TABLES)?.unwrap_or(0))
        };
        (0..self.databases.len() * self.names.len()).map(bytes).sum()
    }

    fn settle(&self) -> Result<()> {
        Ok(self.databases.iter().try_for_each(|db| db.wait_for_compact(&WaitForCompactOptions::default()))?)
    }
}
