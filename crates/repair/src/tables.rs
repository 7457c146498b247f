//! Copies what can be read of a table into a new one, and works out which keys the damage cost.

use std::ops::Range;
use std::path::PathBuf;

use ebbdb_base::{Edge, InternalEntry, KeyOrder, Kind, RangeDelete, Result, SeqNo, Span, TableId, Timestamp};
use ebbdb_compaction::{NewTable, RunWriter};
use ebbdb_manifest::{ExpiryFloor, TableEntry};
use ebbdb_sst::{Age, Find, Salvage};
use ebbdb_tree::{TableOrigin, VirtualTable};

use crate::{Damage, Loss, Repair};

/// The part of a table that counts, and how it is to be read.
#[derive(Clone)]
pub(crate) struct TablePart {
    pub(crate) id: TableId,
    pub(crate) span: Span,
    pub(crate) seq_override: Option<SeqNo>,
    pub(crate) time_overrides: Vec<(SeqNo, Option<Timestamp>)>,
    pub(crate) expiry_floor: ExpiryFloor,
}

impl TablePart {
    pub(crate) fn plain(id: TableId, span: Span) -> Self {
        Self { id, span, seq_override: None, time_overrides: Vec::new(), expiry_floor: ExpiryFloor::default() }
    }

    pub(crate) fn of(entry: &TableEntry) -> Self {
        let TableEntry { file, seq_override, ref time_overrides, expiry_floor, .. } = *entry;
        Self {
            id: file.id,
            span: entry.span.clone(),
            seq_override,
            time_overrides: time_overrides.clone(),
            expiry_floor,
        }
    }

    fn impose_on(&self, table: NewTable) -> NewTable {
        let Self { seq_override, ref time_overrides, expiry_floor, .. } = *self;
        let entry = table.virtual_table.entry().clone();
        let seqs = seq_override.map_or(entry.seqs, |seq| (seq, seq));
        let entry = TableEntry { seqs, seq_override, time_overrides: time_overrides.clone(), expiry_floor, ..entry };
        NewTable { virtual_table: VirtualTable::new(entry, table.virtual_table.table().clone()), ..table }
    }
}

/// The family that tables are written for.
pub(crate) struct TargetFamily {
    pub(crate) origin: TableOrigin,
    pub(crate) order: KeyOrder,
}

impl Repair<'_> {
    /// `lies_over` says whether the family may hold older data in a span.
    pub(crate) fn salvage_part(
        &mut self,
        target_family: &TargetFamily,
        part: &TablePart,
        lies_over: impl Fn(&Span) -> bool,
    ) -> Result<Vec<NewTable>> {
        let (family, order) = (&target_family.origin.record.name, &target_family.order);
        let keys_lost = |span: Span, is_cut: bool| {
            let may_uncover_older = is_cut || lies_over(&span);
            Loss::Keys { family: family.clone(), range: span.into(), may_uncover_older }
        };
        let Some(found) = self.source.tables.get(&part.id) else {
            let path = self.source.path.join(self.dir.path_of(part.id).file_name().unwrap_or_default());
            self.report.damage.push(Damage { path, bytes: None, loss: keys_lost(part.span.clone(), false) });
            return Ok(Vec::new());
        };
        let properties = found.properties.as_ref();
        let clip = |delete: RangeDelete| {
            Some(RangeDelete { span: delete.span.intersection(&part.span, order)?, seq: delete.seq })
        };
        let deletes =
            properties.iter().flat_map(|properties| properties.range_deletes.iter()).filter_map(clip).collect();
        let age = properties.map_or(Age { unmerged_since: self.wall, newest: self.wall }, |properties| properties.age);
        let origin = TableOrigin {
            loaded_after: part.seq_override.map(|seq| SeqNo(seq.0.saturating_sub(1))),
            ..target_family.origin.clone()
        };
        let output = RunWriter::new(self.dir.clone(), order.clone(), u64::MAX, age, origin, deletes);

        let mut copy = Copier::new(output, &part.span, order);
        let file = self.source.open(&found.path)?;
        Salvage::read(&*file, &found.path, part.id)?.walk(|find| copy.take(find))?;
        copy.close_gap(Edge::Max, false);

        let tail = copy.holes.last().map(|hole| hole.bytes.clone());
        for Hole { bytes, keys, cuts_versions } in copy.holes {
            let loss = keys.map_or(Loss::Nothing, |keys| keys_lost(keys, cuts_versions));
            if loss != Loss::Nothing || properties.is_some() {
                self.report_damage(found.path.clone(), bytes, loss);
            }
        }
        if let Some(tail) = tail.filter(|_| properties.is_none()) {
            let loss = Loss::RangeDeletes { family: family.clone(), range: part.span.clone().into() };
            self.report_damage(found.path.clone(), tail, loss);
        }
        self.report.entries += copy.entries;
        let tables = copy.output.finish(Edge::Max)?;
        self.advance(found.size);
        Ok(tables.into_iter().map(|table| part.impose_on(table)).collect())
    }

    fn report_damage(&mut self, path: PathBuf, bytes: Range<u64>, loss: Loss) {
        let damage = Damage { path, bytes: Some(bytes), loss };
        // Each part of a table comes upon the same damage.
        if !self.report.damage.iter().rev().take_while(|known| known.path == damage.path).any(|known| *known == damage)
        {
            self.report.damage.push(damage);
        }
    }
}

struct Hole {
    bytes: Range<u64>,
    /// The keys of the part that it may have held.
    keys: Option<Span>,
    /// Whether it held newer versions of a key whose older ones were saved.
    cuts_versions: bool,
}

struct Copier<'a> {
    output: RunWriter,
    span: &'a Span,
    order: &'a KeyOrder,
    last_key: Option<Vec<u8>>,
    /// Whether a put or delete of the last key has been seen, which hides the rest of it.
    is_settled: bool,
    expects_older: bool,
    /// Damage whose far side has not been reached.
    gap: Option<Range<u64>>,
    holes: Vec<Hole>,
    entries: u64,
}

impl<'a> Copier<'a> {
    fn new(output: RunWriter, span: &'a Span, order: &'a KeyOrder) -> Self {
        let (last_key, gap, holes) = Default::default();
        Self { output, span, order, last_key, is_settled: false, expects_older: false, gap, holes, entries: 0 }
    }

    fn take(&mut self, find: Find<'_>) -> Result<()> {
        match find {
            Find::Gap(bytes) => self.gap = Some(self.gap.take().map_or(bytes.start, |gap| gap.start)..bytes.end),
            Find::Blemish(bytes) => {
                self.close_gap(Edge::Max, false);
                self.holes.push(Hole { bytes, keys: None, cuts_versions: false });
            }
            Find::Entry { key, version, has_newer, has_older } => {
                let is_older =
                    has_newer && self.last_key.as_ref().is_some_and(|last| self.order.compare(last, key).is_eq());
                if self.gap.is_some() {
                    let end = if has_newer { Edge::After(key) } else { Edge::Before(key) };
                    self.close_gap(end.owned(), has_newer);
                }
                self.add(key, &version, is_older)?;
                self.expects_older = has_older;
            }
        }
        Ok(())
    }

    fn add(&mut self, key: &[u8], version: &InternalEntry<'_>, is_older: bool) -> Result<()> {
        if !is_older {
            key.clone_into(self.last_key.get_or_insert_default());
            self.is_settled = false;
        }
        if !self.is_settled && self.span.contains(key, self.order) {
            self.entries += 1;
            if is_older { self.output.add_older(version)? } else { self.output.add(key, version)? }
        }
        self.is_settled |= version.kind != Kind::Merge;
        Ok(())
    }

    fn close_gap(&mut self, end: Edge, cuts_versions: bool) {
        let Some(bytes) = self.gap.take() else { return };
        let start = match self.last_key.as_deref() {
            None => Edge::Min,
            Some(last) if self.expects_older && !self.is_settled => Edge::Before(last).owned(),
            Some(last) => Edge::After(last).owned(),
        };
        self.holes.push(Hole { bytes, keys: Span { start, end }.intersection(self.span, self.order), cuts_versions });
    }
}
