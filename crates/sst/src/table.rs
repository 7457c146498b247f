//! An open table.

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use ebbdb_base::{
    Access, Charge, Edge, Env, Error, IoContext, KeyOrder, MemoryAccount, RangeDeletes, ReadFile, Result, Span, TableId,
};

use crate::lookup::Lookup;
use crate::properties::{self, FOOTER_BYTES, Sections, TABLE};
use crate::source::prefetch_bytes;
use crate::writer::{KEYS_MAX, RANGE_DELETES_MAX, SEPARATOR_BYTES_MAX};
use crate::{BlockCache, StoredRangeDeletes, TableProperties, frame};

/// Blocks that are stored in fewer bytes decompress about as fast as they can be copied out of the block cache.
const LARGE_BLOCK_BYTES: u64 = 1536;

/// A directory of tables, and the means to read them.
#[derive(Clone)]
pub struct TableDir {
    /// The outside world.
    pub env: Env,
    /// The directory.
    pub path: PathBuf,
    /// `Mapped` or `Random`.
    pub access: Access,
    /// Where popular blocks are kept.
    pub cache: Arc<BlockCache>,
    /// Counts the tables' properties blocks, filters, indexes and range tombstones.
    pub index_memory: MemoryAccount,
}

impl TableDir {
    /// Where the table with this id is.
    pub fn path_of(&self, id: TableId) -> PathBuf {
        self.path.join(Self::name_of(id))
    }

    /// Another directory, read in the same way.
    pub fn elsewhere(&self, path: &Path) -> Arc<Self> {
        Arc::new(Self { path: path.to_owned(), ..self.clone() })
    }

    /// The name of the table's file.
    pub fn name_of(id: TableId) -> String {
        format!("{id}.sst")
    }

    /// The id in a file's name, if it is the name of a table.
    pub fn id_in(name: &str) -> Option<TableId> {
        let digits = name.strip_suffix(".sst")?;
        u128::from_str_radix(digits, 16).ok().map(TableId).filter(|id| id.to_string() == digits)
    }
}

/// What identifies a table's file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TableFile {
    /// The id, which the file holds too.
    pub id: TableId,
    /// Its length in bytes.
    pub size: u64,
    /// The XXH3 of all of it.
    pub checksum: u64,
}

/// Ties a checksum to a table and an offset.
#[inline]
pub(crate) fn place(id: TableId, offset: u64) -> u64 {
    (id.0 as u64 ^ (id.0 >> 64) as u64).wrapping_add(offset)
}

/// An open table, shared by all its readers.
pub struct Table {
    pub(crate) lookup: OnceLock<Lookup>,
    pub(crate) mapped_address: Option<usize>,
    pub(crate) sections: Sections,
    pub(crate) order: KeyOrder,
    pub(crate) id: TableId,
    /// Unique in this process, which an id is not if a directory was copied.
    pub(crate) serial: u64,
    pub(crate) number_in_cache: u64,
    range_deletes: Option<Box<RangeDeletes<StoredRangeDeletes>>>,
    pub(crate) dir: Arc<TableDir>,
    pub(crate) file: Box<dyn ReadFile>,
    pub(crate) path: PathBuf,
    properties: TableProperties,
    _charge: Charge,
    /// The memory that indexes must leave for its filter, until that is on the heap.
    pub(crate) filter_claim: Charge,
    /// The memory that all its blocks would take in the cache. It is set only if they are large enough to keep.
    pub(crate) demand: Option<Charge>,
    /// This comes last, so that the file is closed before it is removed.
    removal: OnceLock<Removal>,
}

impl Table {
    /// Opens a table, checking that it is the one meant. Only its properties block is read.
    pub fn open(dir: &Arc<TableDir>, expected: &TableFile, order: KeyOrder) -> Result<Self> {
        let table = Self::open_by_id(dir, expected.id, order)?;
        if table.size() != expected.size {
            let message = format!("the table has {} bytes, and should have {}", table.size(), expected.size);
            return Err(Error::corruption(message).at(&table.path, table.size().min(expected.size)));
        }
        Ok(table)
    }

    /// Opens a table of which only the id is known.
    pub fn open_by_id(dir: &Arc<TableDir>, expected: TableId, order: KeyOrder) -> Result<Self> {
        static SERIAL: AtomicU64 = AtomicU64::new(0);
        let path = dir.path_of(expected);
        let file = dir.env.fs.open(&path, dir.access).trying("open", &path).map_err(Error::required)?;
        let (id, sections, properties) = read_summary(&*file, &path)?;
        if id != expected {
            let message = format!("the file holds another table, {id}");
            return Err(Error::corruption(message).at(&path, sections.data_len + sections.lookup_len()));
        }
        let range_deletes = (!properties.range_deletes.is_empty())
            .then(|| Box::new(RangeDeletes::new(properties.range_deletes.clone(), order.clone(), &dir.index_memory)));
        let has_large_blocks = sections.data_len > sections.blocks as u64 * LARGE_BLOCK_BYTES;
        Ok(Self {
            demand: has_large_blocks.then(|| dir.cache.demand.charge(properties.bytes.min(u32::MAX.into()) as usize)),
            _charge: dir.index_memory.charge(properties.footprint()),
            filter_claim: dir.cache.filter_claims.charge(sections.index_start - sections.filter_start),
            lookup: OnceLock::new(),
            mapped_address: file.mapped_address(),
            sections,
            order,
            id,
            serial: SERIAL.fetch_add(1, Relaxed),
            number_in_cache: dir.cache.next_table(),
            range_deletes,
            dir: dir.clone(),
            file,
            path,
            properties,
            removal: OnceLock::new(),
        })
    }

    /// Its id.
    pub fn id(&self) -> TableId {
        self.id
    }

    /// Its file.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The file's length.
    pub fn size(&self) -> u64 {
        self.file.size()
    }

    /// Whether it is read through a memory mapping.
    pub fn is_mapped(&self) -> bool {
        self.mapped_address.is_some()
    }

    /// Whether its writer would have taken no more keys, whatever the size asked for.
    pub fn has_reached_a_limit(&self) -> bool {
        self.properties.keys >= KEYS_MAX
            || self.sections.lookup_len() >= SEPARATOR_BYTES_MAX as u64
            || self.properties.range_deletes.len() >= RANGE_DELETES_MAX / 2
    }

    /// What it holds.
    #[inline]
    pub fn properties(&self) -> &TableProperties {
        &self.properties
    }

    /// Its range tombstones, if it has any.
    #[inline]
    pub fn range_deletes(&self) -> Option<&RangeDeletes<StoredRangeDeletes>> {
        self.range_deletes.as_deref()
    }

    /// Whether any range tombstone, however new, covers the keys just after `edge`.
    pub fn has_range_delete_after(&self, edge: &Edge) -> bool {
        self.range_deletes().is_some_and(|deletes| deletes.covers_keys_after(edge.borrowed()))
    }

    /// Has the file removed when the last reader lets go of it.
    pub fn mark_obsolete(&self) {
        self.removal.get_or_init(|| Removal::new(&self.dir, &self.path));
    }

    /// Undoes [`mark_obsolete`](Self::mark_obsolete), so that the file stays.
    pub fn keep_file(&self) {
        self.removal.get().inspect(|removal| removal.cancel());
    }

    /// About how much of the file holds the keys in `span`.
    pub fn bytes_in(&self, span: &Span) -> Result<u64> {
        if self.sections.blocks == 0 || span.covers(&self.properties.span, &self.order) {
            return Ok(self.size());
        }
        let last = self.sections.blocks - 1;
        let start = self.block_range(self.find_block(span.start.borrowed())?.min(last))?.start;
        let end = self.block_range(self.find_block(span.end.borrowed())?.min(last))?.end;
        let share = end.saturating_sub(start) as f64 / self.sections.data_len as f64;
        Ok((self.size() as f64 * share) as u64)
    }

    /// The file's size for each block that it has.
    pub fn bytes_per_block(&self) -> u64 {
        self.size() / self.sections.blocks.max(1) as u64
    }

    /// Starts bringing a mapped block from memory.
    #[inline]
    pub(crate) fn prefetch_block(&self, block: usize) {
        if let Some(address) = self.mapped_address.filter(|_| block < self.sections.blocks)
            && let Ok(range) = self.block_range(block)
        {
            prefetch_bytes(address + range.start as usize, (range.end - range.start) as usize);
        }
    }

    /// Fills `buffer` from the file. The caller must check the bytes.
    #[inline]
    pub(crate) fn read_into(&self, buffer: &mut [u8], offset: u64) -> Result<()> {
        read_into(&*self.file, &self.path, buffer, offset)
    }
}

/// Removes a table's file when it is dropped.
pub(crate) struct Removal {
    dir: Arc<TableDir>,
    path: PathBuf,
    is_cancelled: AtomicBool,
}

impl Removal {
    pub(crate) fn new(dir: &Arc<TableDir>, path: &Path) -> Self {
        Self { dir: dir.clone(), path: path.to_owned(), is_cancelled: AtomicBool::new(false) }
    }

    pub(crate) fn cancel(&self) {
        self.is_cancelled.store(true, Relaxed);
    }
}

impl Drop for Removal {
    fn drop(&mut self) {
        if !*self.is_cancelled.get_mut() {
            // If this fails, the next open removes the file as an orphan.
            _ = self.dir.env.fs.remove_file(&self.path);
        }
    }
}

#[inline]
pub(crate) fn read_into(file: &dyn ReadFile, path: &Path, buffer: &mut [u8], offset: u64) -> Result<()> {
    file.read_exact_at(buffer, offset).trying("read", path).map_err(|error| error.at(path, offset))
}

fn read(file: &dyn ReadFile, path: &Path, offset: u64, len: u64) -> Result<Vec<u8>> {
    let mut bytes = vec![0; len as usize];
    read_into(file, path, &mut bytes, offset).map(|()| bytes)
}

pub(crate) fn read_summary(file: &dyn ReadFile, path: &Path) -> Result<(TableId, Sections, TableProperties)> {
    let footer_start = file.size().saturating_sub(FOOTER_BYTES);
    let footer = read(file, path, footer_start, file.size() - footer_start)?;
    let (len, magic) = footer.split_first_chunk().unwrap_or((&[0; 8], &[]));
    TABLE.check_magic(magic).map_err(|error| error.at(path, footer_start))?;
    let len = u64::from_le_bytes(*len);
    let start = footer_start
        .checked_sub(len)
        .ok_or_else(|| Error::corruption("the footer is damaged").at(path, footer_start))?;

    let mut bytes = Vec::new();
    let opened = frame::open(&read(file, path, start, len)?, start, &mut bytes);
    let (id, sections, properties) = opened
        .and_then(|plain_len| properties::decode(&bytes[..plain_len], len as usize))
        .map_err(|error| error.at(path, start))?;
    if sections.data_len + sections.lookup_len() != start {
        return Err(Error::corruption("the table's sections do not add up to its length").at(path, start));
    }
    Ok((id, sections, properties))
}
