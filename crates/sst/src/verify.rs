//! Checks a whole table.

use ebbdb_base::{Access, Direction, Edge, Error, IoContext, KeyHash, Kind, Result};
use xxhash_rust::xxh3::Xxh3Default;

use crate::{ReadPattern, Table, TableReader};

const READ_BYTES: u64 = 1 << 20;

impl Table {
    /// Checks every checksum, the order of the entries, and that the index, filter and properties block agree with them.
    pub fn verify(&self, file_checksum: u64) -> Result<()> {
        // The blocks come first, because their errors say where the damage is.
        self.load_lookup()?;
        self.verify_entries()?;
        if self.file_checksum()? != file_checksum {
            let summary_start = self.sections.data_len + self.sections.lookup_len();
            return Err(Error::corruption("the checksum of the whole file differs").at(&self.path, summary_start));
        }
        Ok(())
    }

    /// Reads the file, and gives its checksum.
    pub fn file_checksum(&self) -> Result<u64> {
        // A reader beside a live writer may hold a table whose name is gone.
        let reopened = self.dir.env.fs.open(&self.path, Access::Sequential).ok();
        let file = reopened.as_ref().unwrap_or(&self.file);
        let mut checksum = Xxh3Default::new();
        let mut buffer = vec![0; READ_BYTES.min(file.size()) as usize];
        for offset in (0..file.size()).step_by(READ_BYTES as usize) {
            let piece = &mut buffer[..READ_BYTES.min(file.size() - offset) as usize];
            file.read_exact_at(piece, offset)
                .trying("read", &self.path)
                .map_err(|error| error.at(&self.path, offset))?;
            checksum.update(piece);
        }
        Ok(checksum.digest())
    }

    fn verify_entries(&self) -> Result<()> {
        let properties = self.properties();
        let mut reader = TableReader::new(ReadPattern::Streaming);
        let (mut keys, mut entries, mut tombstones) = (0, 0, 0);
        let (mut previous_key, mut previous_block) = (Vec::new(), None);
        let mut has_key = reader.start(self, Direction::Forward)?;
        while has_key {
            reader.load(self)?;
            let key = reader.key();
            let fault = |what: &str| Err(reader.locate(self, Error::corruption(what)));
            if keys > 0 && self.order.compare(&previous_key, key).is_ge() {
                return fault("keys are out of order");
            }
            if !self.probe(KeyHash::of(key))?.may_contain() {
                return fault("the filter lacks a key");
            }
            // Keys are in order, so if those on each side of a block's edge are found, then all are.
            if previous_block != Some(reader.block()) {
                let is_found = |key, block| self.find_block(Edge::Before(key)).is_ok_and(|found| found == block);
                if !is_found(key, reader.block()) || previous_block.is_some_and(|block| !is_found(&previous_key, block))
                {
                    return fault("the index does not lead to a key");
                }
            }
            if keys == 0 && !properties.span.contains(key, &self.order) {
                return fault("a key is outside the table's range");
            }
            previous_key.clear();
            previous_key.extend_from_slice(key);
            previous_block = Some(reader.block());
            keys += 1;

            let mut newer = properties.seqs.1;
            loop {
                let version = reader.version();
                if version.seq > newer || version.seq < properties.seqs.0 {
                    return Err(reader.locate(self, Error::corruption("sequence numbers are out of order")));
                }
                newer = version.seq;
                entries += 1;
                tombstones += u64::from(version.kind == Kind::Delete);
                if !reader.older(self)? {
                    break;
                }
            }
            has_key = reader.step(self, Direction::Forward)?;
        }
        let is_last_found = |block| {
            properties.span.contains(&previous_key, &self.order)
                && self.find_block(Edge::Before(&previous_key)).is_ok_and(|found| found == block)
        };
        if (keys, entries, tombstones) != (properties.keys, properties.entries, properties.tombstones)
            || !previous_block.is_none_or(is_last_found)
        {
            return Err(Error::corruption("the properties block does not match the entries")
                .at(&self.path, self.sections.data_len));
        }
        Ok(())
    }
}
