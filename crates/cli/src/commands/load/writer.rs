//! Stores entries by the fastest way that their order allows.

use anyhow::Result;
use ebbdb::{Batch, Db, Durability, Error, ErrorKind, Family, Loader, Stamp};

use crate::units;

/// Small enough to stay in the processor's cache until it is committed.
const BATCH_BYTES: usize = 128 << 10;

/// Writes a family's entries straight to tables while they ascend, as those of a dump do, and then in unlogged batches.
pub struct Writer {
    db: Db,
    bulk: Option<Loader>,
    batch: Batch,
    taken: u64,
    /// This many of the first entries are known to be on the disk.
    durable: u64,
    /// Once a write has failed, some of the entries taken may be gone.
    failure: Option<Error>,
}

impl Writer {
    pub fn new(db: &Db) -> Self {
        Self { db: db.clone(), bulk: None, batch: db.batch(), taken: 0, durable: 0, failure: None }
    }

    /// Expects entries of `family` until [`end_bulk`](Self::end_bulk). It must not have had any from this writer.
    pub fn begin_bulk(&mut self, family: &Family) -> Result<()> {
        self.end_bulk()?;
        self.bulk = Some(family.loader()?);
        Ok(())
    }

    pub fn end_bulk(&mut self) -> Result<()> {
        if self.bulk.is_some() { self.save() } else { Ok(()) }
    }

    #[inline]
    pub fn put(&mut self, family: &Family, key: &[u8], value: &[u8], stamp: Stamp) -> Result<()> {
        match self.bulk.as_mut().map(|loader| loader.put_stamped(key, value, stamp)) {
            Some(Ok(())) => {}
            Some(Err(error)) if error.kind() != ErrorKind::InvalidInput => return Err(self.fail(error)),
            // The key is out of order.
            Some(Err(_)) | None => {
                self.end_bulk()?;
                if self.batch.put_stamped(family, key, value, stamp).bytes() >= BATCH_BYTES {
                    self.batch.commit(Durability::Unlogged).map_err(|error| self.fail(error))?;
                }
            }
        }
        self.taken += 1;
        Ok(())
    }

    /// Makes every entry so far durable, and says how many there were.
    pub fn finish(&mut self) -> Result<u64> {
        match self.failure.take() {
            Some(error) => Err(self.fail(error)),
            None => self.save().map(|()| self.taken),
        }
    }

    fn save(&mut self) -> Result<()> {
        let saved = (self.batch.commit(Durability::Unlogged))
            .and_then(|()| self.bulk.take().map_or(Ok(()), Loader::finish))
            .and_then(|()| self.db.flush());
        saved.map_err(|error| self.fail(error))?;
        self.durable = self.taken;
        Ok(())
    }

    #[cold]
    fn fail(&mut self, error: Error) -> anyhow::Error {
        self.failure = Some(error.clone());
        let stored = match self.durable {
            0 => "some entries may be stored".to_owned(),
            durable => format!("at least the first {} stored", units::count(durable, "entry is", "entries are")),
        };
        anyhow::Error::new(error).context(format!("the load is incomplete ({stored}), and can be run again"))
    }
}
