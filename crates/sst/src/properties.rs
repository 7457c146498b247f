//! What a table says about itself. It is all that opening the table reads.

use ebbdb_base::codec::{Decoder, Encode};
use ebbdb_base::format::FileKind;
use ebbdb_base::{Error, Result, SeqNo, Span, TableId, Timestamp};

use crate::{KeySample, StoredRangeDeletes, TimeSpread};

pub(crate) const TABLE: FileKind = FileKind { magic: *b"ebbdbSST", name: "table" };
/// The sealed properties block's length, then the magic number.
pub(crate) const FOOTER_BYTES: u64 = 16;
/// Block offsets have 40 bits.
pub(crate) const OFFSET_BYTES: usize = 5;

/// When a table's data left the memtable, by the system's clock. Compaction carries this over.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Age {
    /// Since when the oldest part has waited to be merged with everything under it.
    pub unmerged_since: Timestamp,
    /// When the newest part was flushed.
    pub newest: Timestamp,
}

/// Figures about a table's contents. All are exact but the inside of the spreads.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TableProperties {
    /// The keys that its entries and range tombstones touch. An edge beside a long key may lie a little further out.
    pub span: Span,
    /// The lowest and highest sequence numbers.
    pub seqs: (SeqNo, SeqNo),
    /// Versions of every kind.
    pub entries: u64,
    /// Distinct keys.
    pub keys: u64,
    /// Point tombstones.
    pub tombstones: u64,
    /// Versions under a newer put or delete, which only snapshots can need.
    pub shadowed: u64,
    /// Values and operands with no time.
    pub timeless: u64,
    /// The uncompressed size of all entries.
    pub bytes: u64,
    /// The part of that in timeless values and operands.
    pub timeless_bytes: u64,
    /// The entries that carry the time when they were written.
    pub written: TimeSpread,
    /// The entries that carry their own deadline.
    pub deadlines: TimeSpread,
    /// How old the data is.
    pub age: Age,
    /// Some of its keys.
    pub sample: KeySample,
    /// Its range tombstones, oldest first.
    pub range_deletes: StoredRangeDeletes,
    /// Where it belongs, in its writer's own encoding.
    pub origin: Vec<u8>,
}

impl TableProperties {
    /// About how much memory an open table takes, with its entries in the catalog and the tree.
    pub(crate) fn footprint(&self) -> usize {
        const FIXED_BYTES: usize = 2048;
        let key_bytes = |span: &Span| {
            [&span.start, &span.end].iter().filter_map(|edge| edge.borrowed().key()).map(<[u8]>::len).sum::<usize>()
        };
        let deletes = self.range_deletes.memory_bytes();
        FIXED_BYTES + key_bytes(&self.span) + size_of_val(self.sample.below(u32::MAX)) + self.origin.len() + deletes
    }
}

/// Where the parts of the lookup section are. It follows the blocks, and runs up to the properties block.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Sections {
    pub(crate) blocks: usize,
    pub(crate) data_len: u64,
    /// These three are offsets into the lookup section. The block offsets run to its end.
    pub(crate) filter_start: usize,
    pub(crate) index_start: usize,
    pub(crate) offsets_start: usize,
    pub(crate) lookup_checksum: u32,
}

impl Sections {
    pub(crate) fn lookup_len(&self) -> u64 {
        self.offsets_start as u64 + (self.blocks as u64 + 1) * OFFSET_BYTES as u64
    }
}

pub(crate) fn encode(id: TableId, sections: &Sections, properties: &TableProperties) -> Vec<u8> {
    let mut out = Vec::new();
    TABLE.write_label(&mut out);
    out.extend_from_slice(&id.0.to_le_bytes());
    let Sections { blocks, data_len, filter_start, index_start, offsets_start, lookup_checksum } = *sections;
    let places = [blocks as u64, data_len, filter_start as u64, index_start as u64, offsets_start as u64];
    places.into_iter().for_each(|number| out.put_varint(number));
    out.extend_from_slice(&lookup_checksum.to_le_bytes());

    out.put_span(&properties.span);
    let TableProperties { seqs, entries, keys, tombstones, shadowed, timeless, bytes, timeless_bytes, age, .. } =
        *properties;
    let counts = [seqs.0.0, seqs.1.0, entries, keys, tombstones, shadowed, timeless, bytes, timeless_bytes];
    counts.into_iter().for_each(|number| out.put_varint(number));
    properties.written.encode(&mut out);
    properties.deadlines.encode(&mut out);
    out.put_varint(age.unmerged_since.as_millis());
    out.put_varint(age.newest.as_millis());
    properties.sample.encode(&mut out);
    properties.range_deletes.encode(&mut out);
    out.put_bytes(&properties.origin);
    out
}

/// `stored_len` is what `bytes` take in the file.
pub(crate) fn decode(bytes: &[u8], stored_len: usize) -> Result<(TableId, Sections, TableProperties)> {
    let input = &mut Decoder::new(bytes);
    TABLE.read_label(input)?;
    let id = TableId(u128::from_le_bytes(input.array()?));
    let sections = Sections {
        blocks: input.number::<u32>()? as usize,
        data_len: input.amount()?,
        filter_start: input.number::<u32>()? as usize,
        index_start: input.number::<u32>()? as usize,
        offsets_start: input.number::<u32>()? as usize,
        lookup_checksum: u32::from_le_bytes(input.array()?),
    };
    let properties = TableProperties {
        span: input.span()?,
        seqs: (input.seq()?, input.seq()?),
        entries: input.amount()?,
        keys: input.amount()?,
        tombstones: input.amount()?,
        shadowed: input.amount()?,
        timeless: input.amount()?,
        bytes: input.amount()?,
        timeless_bytes: input.amount()?,
        written: TimeSpread::decode(input)?,
        deadlines: TimeSpread::decode(input)?,
        age: Age { unmerged_since: input.time()?, newest: input.time()? },
        sample: KeySample::decode(input)?,
        range_deletes: StoredRangeDeletes::decode(input, stored_len)?,
        origin: input.bytes()?.to_vec(),
    };
    input.finish()?;
    if ![sections.filter_start, sections.index_start, sections.offsets_start].is_sorted() {
        return Err(Error::corruption("the table's properties block contradicts itself"));
    }
    Ok((id, sections, properties))
}
