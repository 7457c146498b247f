//! All that can be learned, and refused, before anything is written.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use ebbdb::{Comparator, Error, MergeOperator, Result};
use ebbdb_base::KeyOrder;

use super::ages::Ages;
use super::{Import, Note};
use crate::entry::timestamps_refusal;
use crate::manifest::{FamilyRecord, Manifest};
use crate::options::OptionsFile;
use crate::scan::{Meaning, Run};
use crate::source::LogFile;
use crate::stock::{BYTEWISE_NAME, StockOperator};
use crate::table::Table;

pub(super) struct Plan<'a> {
    pub(super) import: &'a Import,
    /// Its tables have moved to `families`.
    pub(super) manifest: Manifest,
    pub(super) logs: Vec<LogFile>,
    pub(super) families: BTreeMap<u32, FamilyPlan>,
    pub(super) notes: Vec<Note>,
    pub(super) refuses_undecided: bool,
    source_bytes: u64,
}

pub(super) struct FamilyPlan {
    pub(super) name: String,
    pub(super) comparator: Option<Arc<dyn Comparator>>,
    pub(super) order: KeyOrder,
    pub(super) meaning: Meaning,
    pub(super) ttl: Option<Duration>,
    /// Set under the FIFO style.
    pub(super) ages: Option<Ages>,
    /// Newest first.
    pub(super) runs: Vec<Run>,
}

impl<'a> Plan<'a> {
    pub(super) fn new(import: &'a Import) -> Result<Self> {
        let source = &import.source;
        let (mut manifest, options) = (source.manifest()?, source.options()?);
        check_names(import, &manifest).map_err(|error| error.in_file(&source.dir))?;
        let logs = source.logs(&manifest, options.as_ref())?;
        let mut source_bytes = logs.iter().map(|log| log.bytes).sum();
        for &number in manifest.blob_files.keys() {
            source_bytes += source.find_numbered(number, "blob")?.map_or(0, |(file, _)| file.size());
        }
        let sections = options.iter().flat_map(|options| &options.families);
        let sections: BTreeMap<_, _> = sections.map(|section| (section.name.as_str(), section)).collect();
        let mut notes: Vec<_> = manifest.torn_tail.take().map(Note::TornTail).into_iter().collect();
        if import.ttls.all.is_none() && sections.values().any(|section| section.has_ttl_wrapper()) {
            notes.push(Note::TtlSuffixKept);
        }
        let mut families = BTreeMap::new();
        for (&id, record) in &mut manifest.families {
            notes.extend(record.is_renamed.then(|| Note::Renamed(record.name.clone())));
            let operator = sections.get(record.name.as_str()).and_then(|section| section.code("merge_operator"));
            // Releases before 6.24, which Flink 1 has, record no delimiter, and offer this operator only with a comma.
            let is_early = options.as_ref().and_then(OptionsFile::release).is_some_and(|release| release < (6, 24));
            let is_flinks = is_early && operator == Some("StringAppendTESTOperator");
            let operator = if is_flinks { Some("stringappendtest") } else { operator };
            let style = sections.get(record.name.as_str()).and_then(|section| section.code("compaction_style"));
            let is_fifo = style == Some("kCompactionStyleFIFO") || import.fifo_families.contains(&record.name);
            let ages = is_fifo.then(|| Ages::of(record.tables.values()));
            families.insert(id, FamilyPlan { ages, ..plan_family(import, record, operator, &mut source_bytes)? });
        }
        Ok(Self { import, manifest, logs, families, notes, refuses_undecided: false, source_bytes })
    }

    pub(super) fn for_conversion(self) -> Result<Self> {
        if self.notes.contains(&Note::TtlSuffixKept) {
            let message = "RocksDB opened this database with a TTL, so the open that converts it must have one too";
            return Err(Error::invalid(message).in_file(&self.import.source.dir));
        }
        Ok(Self { refuses_undecided: true, ..self })
    }

    /// The size of the files that will be read.
    pub(super) fn source_bytes(&self) -> u64 {
        self.source_bytes
    }
}

fn check_names(import: &Import, manifest: &Manifest) -> Result<()> {
    let mut names = BTreeSet::new();
    if let Some(twin) = manifest.families.values().find(|family| !names.insert(&family.name)) {
        return Err(Error::unsupported(format!("two families would have the name {:?}", twin.name)));
    }
    match import
        .operators
        .named
        .keys()
        .chain(import.ttls.named.keys())
        .chain(&import.fifo_families)
        .find(|name| !names.contains(name))
    {
        Some(name) => Err(Error::invalid(format!("there is no family {name:?}"))),
        None => Ok(()),
    }
}

fn plan_family(
    import: &Import,
    record: &mut FamilyRecord,
    operator_name: Option<&str>,
    source_bytes: &mut u64,
) -> Result<FamilyPlan> {
    let (name, source) = (&record.name, &import.source);
    let comparator = comparator_of(import, record).map_err(|error| error.in_file(&source.dir))?;
    let order = comparator.clone().map(KeyOrder::custom).unwrap_or_default();
    let mut operator_name = operator_name.map(str::to_owned);
    let mut tables = Vec::new();
    for table_record in std::mem::take(&mut record.tables).into_values() {
        let (file, path) = source.open_numbered(table_record.number, "sst")?;
        if file.size() != table_record.bytes {
            let message = format!("the file has {} bytes, and the MANIFEST says {}", file.size(), table_record.bytes);
            return Err(Error::corruption(message).in_file(&path));
        }
        let table = Table::open(file, &path)?;
        table.check_comparator(&record.comparator)?;
        if table.properties.has_timestamps {
            return Err(timestamps_refusal().in_file(&path));
        }
        operator_name = operator_name.or(table.properties.merge_operator);
        *source_bytes += table_record.bytes;
        tables.push((path, table_record));
    }
    let operator = import.operators.get(name).cloned().map_or_else(|| stock_operator(name, operator_name), Ok);
    Ok(FamilyPlan {
        name: name.clone(),
        meaning: Meaning { operator, has_ttl_suffix: import.ttls.all.is_some() },
        ttl: import.ttls.get(name).copied().flatten(),
        ages: None,
        runs: Run::of_levels(tables, &order),
        comparator,
        order,
    })
}

/// `None` is the order of bytes.
fn comparator_of(
    import: &Import,
    FamilyRecord { name, comparator, .. }: &FamilyRecord,
) -> Result<Option<Arc<dyn Comparator>>> {
    match import.comparators.iter().chain(import.family_comparators.get(name)).rfind(|known| known.name() == comparator)
    {
        _ if comparator.ends_with(".u64ts") => Err(timestamps_refusal()),
        Some(known) => Ok(Some(known.clone())),
        None if comparator == BYTEWISE_NAME => Ok(None),
        None => Err(Error::unsupported(format!(
            "the family {name:?} needs the comparator {comparator:?}, which only the program that wrote it has"
        ))),
    }
}

fn stock_operator(family: &str, description: Option<String>) -> Result<Arc<dyn MergeOperator>> {
    let parsed = description.ok_or_else(|| Error::unsupported("no file names their merge operator"));
    match parsed.and_then(|description| StockOperator::parse(&description)) {
        Ok(operator) => Ok(Arc::new(operator)),
        Err(cause) => Err(Error::unsupported(format!(
            "the family {family:?} holds merge operands, and {cause}: the operator must be supplied"
        ))),
    }
}
