//! What a table records of where it belongs, so that a repair can do without the manifest.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use ebbdb_base::codec::{Decoder, Encode};
use ebbdb_base::{Error, FamilyId, Result, SeqNo, Span, TableId, Timestamp};
use ebbdb_manifest::{Catalog, Edit, FamilyRecord, TimeSource};

use crate::Tree;

/// A table's family and neighbours, as they were when it was written. Only a repair reads it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct TableOrigin {
    /// Where the database's time comes from.
    pub time_source: TimeSource,
    /// That time.
    pub time: Timestamp,
    /// The family.
    pub family: FamilyId,
    /// Its name, comparator, options and TTLs, with no runs.
    pub record: Arc<FamilyRecord>,
    /// For a bulk load, whose entries have no numbers: the last write before it began.
    pub loaded_after: Option<SeqNo>,
    /// All that still counts of the tables that compaction has cut into around this one. The rest of them is stale.
    pub remnants: BTreeMap<TableId, Vec<Span>>,
}

impl TableOrigin {
    /// For a new table of `tree`.
    pub fn new(tree: &Tree, time_source: TimeSource, time: Timestamp) -> Self {
        let record = Arc::new(FamilyRecord { runs: Vec::new(), ..FamilyRecord::clone(&tree.record) });
        Self { time_source, time, family: tree.id, record, ..Self::default() }
    }

    /// Notes that the table takes the place of `span` in the runs `inputs`.
    ///
    /// Earlier cuts there are noted again, because the tables that knew of them may be among those replaced.
    pub fn note_compaction(&mut self, tree: &Tree, inputs: Range<usize>, span: &Span) {
        self.remnants.clear();
        for (at, run) in tree.runs.iter().enumerate() {
            let is_input = inputs.contains(&at);
            let cut = run.virtual_tables().iter().filter(|virtual_table| is_input || virtual_table.is_clipped());
            for virtual_table in cut.filter(|virtual_table| virtual_table.properties().span.overlaps(span, &tree.order))
            {
                let left = if is_input {
                    virtual_table.span().without(span, &tree.order)
                } else {
                    [Some(virtual_table.span().clone()), None]
                };
                self.remnants.entry(virtual_table.table().id()).or_default().extend(left.into_iter().flatten());
            }
        }
    }

    /// The bytes for [`TableProperties::origin`](ebbdb_sst::TableProperties::origin).
    pub fn encode(&self) -> Vec<u8> {
        let families = BTreeMap::from([(self.family, self.record.clone())]);
        let catalog = Catalog { time_source: self.time_source, time: self.time, families, ..Catalog::default() };
        let (mut snapshot, mut out) = (Vec::new(), Vec::new());
        catalog.snapshot().encode(&mut snapshot);
        out.put_bytes(&snapshot);
        out.put_optional(self.loaded_after.map(|seq| seq.0));
        out.put_varint(self.remnants.len() as u64);
        for (id, spans) in &self.remnants {
            out.extend_from_slice(&id.0.to_le_bytes());
            out.put_varint(spans.len() as u64);
            spans.iter().for_each(|span| out.put_span(span));
        }
        out
    }

    /// Reads what [`encode`](Self::encode) wrote.
    pub fn decode(bytes: &[u8]) -> Result<Self> {
        let mut input = Decoder::new(bytes);
        let mut catalog = Catalog::default();
        catalog.apply(&Edit::decode(input.bytes()?)?)?;
        let (family, record) = catalog.families.pop_first().ok_or_else(|| Error::corruption("it names no family"))?;
        let loaded_after = input.optional()?.map(|seq| SeqNo(seq).min(SeqNo::MAX));
        let remnants =
            input.list(|input| Ok((TableId(u128::from_le_bytes(input.array()?)), input.list(Decoder::span)?)))?;
        input.finish()?;
        let Catalog { time_source, time, .. } = catalog;
        Ok(Self { time_source, time, family, record, loaded_after, remnants: remnants.into_iter().collect() })
    }
}
