//! An entry of a run, with its table open.

use std::sync::Arc;

use ebbdb_base::{
    Direction, Expiry, InternalEntry, KeyOrder, Kind, RangeDelete, RangeDeleteList, Result, SeqNo, Span, Stamp,
    Timestamp,
};
use ebbdb_manifest::{ExpiryFloor, TableEntry};
use ebbdb_sst::{Table, TableFile, TableProperties, TableReader};

const EXPIRED: Stamp = Stamp::Deadline(Timestamp::ZERO);

fn overridden(time: Option<Timestamp>) -> Stamp {
    time.map_or(EXPIRED, Stamp::Written)
}

/// The visible part of a table.
#[derive(Clone)]
pub struct VirtualTable {
    table: Arc<Table>,
    is_clipped: bool,
    has_overrides: bool,
    entry: TableEntry,
}

impl VirtualTable {
    /// Joins an entry to its table.
    pub fn new(mut entry: TableEntry, table: Arc<Table>) -> Self {
        // Pickers add and multiply these, which is safe only for sizes that files can have.
        entry.visible_bytes = entry.visible_bytes.min(table.size());
        let has_overrides = entry.seq_override.is_some()
            || !entry.time_overrides.is_empty()
            || entry.expiry_floor != ExpiryFloor::default();
        Self { is_clipped: entry.span != table.properties().span, has_overrides, table, entry }
    }

    /// All of a table, as it was written.
    pub fn whole(file: TableFile, table: Arc<Table>) -> Self {
        let entry = TableEntry {
            file,
            span: table.properties().span.clone(),
            visible_bytes: file.size,
            seqs: table.properties().seqs,
            seq_override: None,
            time_overrides: Vec::new(),
            expiry_floor: ExpiryFloor::default(),
        };
        Self::new(entry, table)
    }

    /// What the manifest says of it.
    #[inline]
    pub fn entry(&self) -> &TableEntry {
        &self.entry
    }

    /// The whole table.
    #[inline]
    pub fn table(&self) -> &Arc<Table> {
        &self.table
    }

    /// What the whole table holds.
    #[inline]
    pub fn properties(&self) -> &TableProperties {
        self.table.properties()
    }

    /// The keys that count.
    #[inline]
    pub fn span(&self) -> &Span {
        &self.entry.span
    }

    /// About how much disk those keys take.
    #[inline]
    pub fn bytes(&self) -> u64 {
        self.entry.visible_bytes
    }

    /// About what share of the table is visible.
    pub fn share(&self) -> f64 {
        (self.entry.visible_bytes as f64 / self.entry.file.size as f64).min(1.0)
    }

    /// Whether the table has keys outside the span.
    #[inline]
    pub fn is_clipped(&self) -> bool {
        self.is_clipped
    }

    #[inline]
    pub(crate) fn is_plain(&self) -> bool {
        !self.is_clipped && !self.has_overrides
    }

    /// Whether the table was ended for its number of keys or their length, so that a merge would not enlarge it.
    pub fn is_full(&self) -> bool {
        !self.is_clipped && self.table.has_reached_a_limit()
    }

    /// About how much disk its keys in `span` take. A damaged index counts as none, and is left for a read to report.
    pub fn bytes_in(&self, span: &Span, order: &KeyOrder) -> u64 {
        self.span().intersection(span, order).and_then(|part| self.table.bytes_in(&part).ok()).unwrap_or(0)
    }

    /// As [`bytes_in`](Self::bytes_in), but right on average where that rounds up to whole blocks.
    pub fn mean_bytes_in(&self, span: &Span, order: &KeyOrder) -> u64 {
        let bytes = self.bytes_in(span, order);
        let block_bytes = self.table.bytes_per_block();
        // Of a few blocks, an average says too little.
        if span.covers(self.span(), order) || self.bytes() < 8 * block_bytes {
            bytes
        } else {
            bytes.saturating_sub(block_bytes)
        }
    }

    /// The entry for a part of this virtual table.
    pub fn narrowed(&self, span: Span) -> Result<TableEntry> {
        Ok(TableEntry { visible_bytes: self.table.bytes_in(&span)?, span, ..self.entry.clone() })
    }

    /// A version from the table, as readers must see it.
    #[inline(always)]
    pub fn adjust<'a>(&self, version: InternalEntry<'a>) -> InternalEntry<'a> {
        if !self.has_overrides {
            return version;
        }
        let seq = self.entry.seq_override.unwrap_or(version.seq);
        let stamp = if version.kind == Kind::Delete { version.stamp } else { self.adjust_stamp(version.stamp, seq) };
        InternalEntry { seq, stamp, ..version }
    }

    /// A stamp from the table, as readers must see it.
    #[inline]
    pub fn adjust_stamp(&self, stamp: Stamp, seq: SeqNo) -> Stamp {
        let TableEntry { time_overrides, expiry_floor, .. } = &self.entry;
        // The floor does not judge an override, which may be from a later database whose time is earlier.
        match stamp {
            Stamp::Timeless => {
                time_overrides.iter().find(|(through, _)| seq <= *through).map_or(stamp, |&(_, time)| overridden(time))
            }
            Stamp::Written(time) if time < expiry_floor.horizon => EXPIRED,
            Stamp::Deadline(time) if time <= expiry_floor.now => EXPIRED,
            _ => stamp,
        }
    }

    /// For each kind of time that the table's values and operands have, the stamps that may expire last.
    pub fn last_stamps(&self) -> impl Iterator<Item = Stamp> + use<'_> {
        let properties = self.properties();
        let timeless = (properties.timeless > 0).then_some(Stamp::Timeless);
        let stamps = [
            timeless,
            properties.written.latest().map(Stamp::Written),
            properties.deadlines.latest().map(Stamp::Deadline),
        ];
        // After a rescale, older timeless entries may count from a source's time that is ahead of the database's.
        let given = self.entry.time_overrides.iter().filter(move |_| timeless.is_some());
        let stamps = stamps.into_iter().flatten().map(|stamp| self.adjust_stamp(stamp, self.entry.seqs.1));
        stamps.chain(given.map(|&(_, time)| overridden(time)))
    }

    /// Whether it holds nothing but tombstones and expired entries, by its exact figures.
    pub fn has_nothing_live(&self, expiry: &Expiry) -> bool {
        self.last_stamps().all(|stamp| expiry.has_expired(stamp, self.entry.seqs.1))
    }

    /// The visible parts in `span` of its range tombstones.
    pub fn range_deletes_in<'a>(
        &'a self,
        span: &Span,
        order: &'a KeyOrder,
    ) -> impl Iterator<Item = RangeDelete> + use<'a> {
        let within = self.span().intersection(span, order);
        let deletes = &self.properties().range_deletes;
        (0..deletes.len()).filter_map(move |position| {
            let (within, [start, end]) = (within.as_ref()?, deletes.edges(position));
            let start = Direction::Forward.further(start, within.start.borrowed(), order);
            let end = Direction::Backward.further(end, within.end.borrowed(), order);
            order.compare_edges(start, end).is_lt().then(|| RangeDelete {
                span: Span { start: start.owned(), end: end.owned() },
                seq: self.tombstone_seq(deletes.seq(position)),
            })
        })
    }

    /// Has `reader`, which is in this table, pass the versions of its key that are newer than `seq`.
    pub fn skip_newer(&self, reader: &mut TableReader, seq: SeqNo) -> Result<bool> {
        self.stored_reader(seq).map_or(Ok(false), |seq| reader.skip_newer(&self.table, seq))
    }

    /// The number of the newest range tombstone over `key`, which is in the span, that `reader` sees; or zero.
    #[inline]
    pub fn covering_seq(&self, key: &[u8], reader: SeqNo) -> SeqNo {
        let Some(deletes) = self.table.range_deletes() else { return SeqNo(0) };
        self.stored_reader(reader).map_or(SeqNo(0), |reader| self.tombstone_seq(deletes.covering_seq(key, reader)))
    }

    /// `reader` in the numbers that the table stores, or `None` if it sees nothing of the table.
    pub(crate) fn stored_reader(&self, reader: SeqNo) -> Option<SeqNo> {
        self.entry.seq_override.map_or(Some(reader), |seq| (seq <= reader).then_some(SeqNo::MAX))
    }

    pub(crate) fn tombstone_seq(&self, stored: SeqNo) -> SeqNo {
        self.entry.seq_override.filter(|_| stored != SeqNo(0)).unwrap_or(stored)
    }
}
