//! Reads what is left of a damaged table. It needs neither the index nor the properties block: each block says how long
//! it is, and its checksum passes only at its own offset in its own table.

use std::ops::Range;
use std::path::Path;

use ebbdb_base::{Error, ErrorKind, InternalEntry, IoContext, ReadFile, Result, TableId, checksum};

use crate::block::BlockCursor;
use crate::properties::{self, FOOTER_BYTES, Sections, TABLE};
use crate::table::{place, read_summary};
use crate::{TableProperties, frame};

/// How far into its frame the properties block's magic number can be, after the length and the start of an LZ4 sequence.
const MAGIC_OFFSET_MAX: usize = 64;

/// A table's file, in memory.
pub struct Salvage {
    bytes: Vec<u8>,
    id: TableId,
    properties: Option<(Sections, TableProperties)>,
    /// Where the properties block ends, if it was found.
    summary_end: usize,
}

/// What a [`Salvage`] comes upon, in the order of the file.
#[derive(Debug)]
pub enum Find<'a> {
    /// A version from an intact block.
    Entry {
        /// Its key.
        key: &'a [u8],
        /// The version.
        version: InternalEntry<'a>,
        /// Whether it was written after a newer version of the key.
        has_newer: bool,
        /// Whether it was written before an older one.
        has_older: bool,
    },
    /// Bytes that may have held entries. If the properties block is lost, the last such range runs to the end of the file.
    Gap(Range<u64>),
    /// Damaged bytes that held no entries.
    Blemish(Range<u64>),
}

impl Salvage {
    /// Which table the file holds and its properties block, if that is intact. Only a damaged file is read whole.
    pub fn identify(file: &dyn ReadFile, path: &Path) -> Result<Option<(TableId, TableProperties)>> {
        match read_summary(file, path) {
            Ok((id, _, properties)) => Ok(Some((id, properties))),
            Err(error) if error.kind() != ErrorKind::Corruption => Err(error),
            Err(_) => {
                let Self { id, properties, .. } = Self::read(file, path, TableId(0))?;
                Ok(properties.map(|(_, properties)| (id, properties)))
            }
        }
    }

    /// Reads the file, which is taken to hold the table `id` unless its properties block says otherwise.
    pub fn read(file: &dyn ReadFile, path: &Path, id: TableId) -> Result<Self> {
        let mut bytes = Vec::new();
        let len = usize::try_from(file.size()).ok().filter(|&len| bytes.try_reserve_exact(len).is_ok());
        bytes.resize(len.ok_or_else(|| Error::unsupported("the file does not fit in memory").in_file(path))?, 0);
        file.read_exact_at(&mut bytes, 0).trying("read", path)?;
        Ok(match find_summary(&bytes) {
            Some((summary_end, (id, sections, properties))) => {
                Self { bytes, id, properties: Some((sections, properties)), summary_end }
            }
            None => Self { bytes, id, properties: None, summary_end: 0 },
        })
    }

    /// Shows `visit` every entry that can be read, and the damage between them.
    pub fn walk(&self, mut visit: impl FnMut(Find<'_>) -> Result<()>) -> Result<()> {
        let data_len = self.properties.as_ref().map_or(self.bytes.len(), |(sections, _)| sections.data_len as usize);
        let mut cursor = BlockCursor::default();
        let (mut good_end, mut at) = (0, 0);
        while at < data_len {
            let Some(len) = self.load_block(&self.bytes[at..data_len], at, &mut cursor) else {
                at += 1;
                continue;
            };
            if good_end < at {
                visit(Find::Gap(good_end as u64..at as u64))?;
            }
            let mut step = cursor.first().map(|()| true);
            while let Ok(true) = step {
                let (has_newer, has_older) = (cursor.has_newer(), cursor.has_older());
                visit(Find::Entry { key: cursor.key(), version: cursor.version(), has_newer, has_older })?;
                step = cursor.next();
            }
            good_end = if step.is_ok() { at + len } else { at };
            at += len;
        }
        if good_end < data_len || self.properties.is_none() {
            visit(Find::Gap(good_end as u64..data_len as u64))?;
        }
        self.blemishes().try_for_each(|bytes| visit(Find::Blemish(bytes)))
    }

    /// Puts the block at the front of `rest` in `cursor`, if one is there, and gives the length of its frame.
    fn load_block(&self, rest: &[u8], offset: usize, cursor: &mut BlockCursor) -> Option<usize> {
        let stored = frame::delimit(rest)?;
        // Any bytes can claim to be a long uncompressed block, so its layout is looked at before it is hashed.
        if let (len, false, payload) = frame::split(stored).ok()?
            && !BlockCursor::has_layout(&payload[..len])
        {
            return None;
        }
        cursor.bytes.len = frame::open(stored, place(self.id, offset as u64), &mut cursor.bytes.padded).ok()?;
        cursor.open().ok().map(|()| stored.len())
    }

    /// The lookup section and the footer, if they are damaged.
    fn blemishes(&self) -> impl Iterator<Item = Range<u64>> {
        self.properties.iter().flat_map(|(sections, _)| {
            let lookup = sections.data_len..sections.data_len + sections.lookup_len();
            let bytes = &self.bytes[lookup.start as usize..lookup.end as usize];
            let is_lookup_intact = sections.lookup_checksum == checksum::placed(bytes, place(self.id, lookup.start));
            let footer_start = self.summary_end as u64;
            let is_footer_intact =
                self.bytes[self.summary_end..] == [(footer_start - lookup.end).to_le_bytes(), TABLE.magic].concat();
            let footer = footer_start..(footer_start + FOOTER_BYTES).max(self.bytes.len() as u64);
            [(!is_lookup_intact).then_some(lookup), (!is_footer_intact).then_some(footer)].into_iter().flatten()
        })
    }
}

/// Finds the properties block without the footer, by the magic number at its start, which compression leaves as it is.
/// Gives its end too.
fn find_summary(bytes: &[u8]) -> Option<(usize, (TableId, Sections, TableProperties))> {
    let magics = bytes.windows(TABLE.magic.len()).enumerate().rev().filter(|(_, window)| *window == TABLE.magic);
    let mut plain = Vec::new();
    magics.flat_map(|(at, _)| (at.saturating_sub(MAGIC_OFFSET_MAX)..at).rev()).find_map(|start| {
        let stored = frame::delimit(&bytes[start..])?;
        let len = frame::open(stored, start as u64, &mut plain).ok()?;
        let (id, sections, properties) = properties::decode(&plain[..len], stored.len()).ok()?;
        let is_in_place = sections.data_len + sections.lookup_len() == start as u64;
        is_in_place.then_some((start + stored.len(), (id, sections, properties)))
    })
}
