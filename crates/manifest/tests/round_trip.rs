//! Edits, manifests and origins read back as they were written.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use ebbdb_base::{DbId, Edge, FamilyId, SeqNo, Span, TableId, Timestamp, TtlChange};
use ebbdb_manifest::{
    Catalog, Change, Edit, FamilyRecord, ManifestWriter, Retirement, RunId, Settings, Style, TableEntry, Tier,
    TimeSource, read_manifest,
};
use ebbdb_sst::TableFile;
use ebbdb_testkit::{Crash, Rng, Survival, World};
use ebbdb_tree::TableOrigin;
use proptest::prelude::*;

/// Makes up values of every size that the format allows.
struct Maker(Rng);

impl Maker {
    fn number(&mut self) -> u64 {
        self.0.next_u64() >> (9 + self.0.below(55))
    }

    fn maybe<T>(&mut self, make: impl FnOnce(&mut Self) -> T) -> Option<T> {
        self.0.one_in(2).then(|| make(self))
    }

    fn time(&mut self) -> Timestamp {
        Timestamp::from_millis(self.number())
    }

    fn duration(&mut self) -> Option<Duration> {
        self.maybe(|maker| Duration::from_millis(1000 + maker.number()))
    }

    fn edge(&mut self) -> Edge {
        let mut key = vec![0; self.0.below(200)];
        self.0.fill(&mut key);
        self.0.pick(&[Edge::Min, Edge::Before(&key[..]), Edge::After(&key[..]), Edge::Max]).owned()
    }

    fn span(&mut self) -> Span {
        Span { start: self.edge(), end: self.edge() }
    }

    fn entry(&mut self) -> TableEntry {
        let id = TableId(u128::from(self.0.next_u64()) << 64 | u128::from(self.0.next_u64()));
        TableEntry {
            file: TableFile { id, size: self.number(), checksum: self.0.next_u64() },
            span: self.span(),
            visible_bytes: self.number(),
            seqs: (SeqNo(self.number()), SeqNo(self.number())),
            seq_override: self.maybe(Self::number).map(SeqNo),
            time_overrides: self.maybe(|draw| (SeqNo::MAX, draw.maybe(Self::time))).into_iter().collect(),
            expiry_floor: ebbdb_manifest::ExpiryFloor { horizon: self.time(), now: self.time() },
        }
    }

    fn entries(&mut self) -> Vec<TableEntry> {
        (0..self.0.below(4)).map(|_| self.entry()).collect()
    }

    fn settings(&mut self) -> Settings {
        let fifo = Style::Fifo { max_bytes: self.maybe(Self::number), max_age: self.duration() };
        Settings {
            merge_operator: self.maybe(|maker| format!("operator {}", maker.number())),
            style: *self.0.pick(&[None, Some(Style::Leveled), Some(Style::Universal), Some(fifo)]),
            jitter: self.duration(),
            compaction_period: self.duration(),
        }
    }

    /// An edit that `catalog` can take.
    fn edit(&mut self, catalog: &Catalog) -> Edit {
        let Some((&family, record)) = catalog.families.iter().nth(self.0.below(catalog.families.len() + 1)) else {
            let (family, name) = (FamilyId(catalog.next_family), format!("família {}", catalog.next_family));
            return Change::CreateFamily { family, name, comparator: self.number().to_string() }.into();
        };
        let run = record.runs.get(self.0.below(record.runs.len()));
        Edit::from(match (self.0.below(12), run) {
            (0, _) => Change::Advance { seq: SeqNo(self.number()), time: self.time(), wall: self.time() },
            (1, _) => Change::AddLog(self.0.below(8) as u64),
            (2, _) => Change::RetireLogs(Retirement {
                below: self.0.below(8) as u64,
                last_logged: SeqNo(self.0.below(99) as u64),
            }),
            (3, _) => Change::DropFamily { family },
            (4, _) => Change::Configure { family, settings: self.settings() },
            (5, _) => {
                let last = record.ttl.changes.last().map_or(Timestamp::ZERO, |last| last.time);
                let (seq, time) = (record.ttl.last_change().plus(1), last.max(self.time()));
                Change::ChangeTtl {
                    family,
                    change: TtlChange { seq, time, ttl: self.duration(), horizon: self.time() },
                }
            }
            (6, Some(run)) => {
                Change::SetTier { family, run: run.id, tier: *self.0.pick(&[Tier::L0, Tier::Level, Tier::Restored]) }
            }
            (7..10, Some(run)) => {
                let at = self.0.below(run.tables.len() + 1);
                let remove = self.0.below(run.tables.len() - at + 1);
                Change::Splice { family, run: run.id, at, remove, insert: self.entries() }
            }
            _ => {
                let mut edit = Edit::default();
                edit.add_run(family, RunId(catalog.next_run), self.entries());
                return edit;
            }
        })
    }
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(64))]

    #[test]
    fn each_edit_survives_a_power_cut(seed: u64, is_event: bool, edit_bytes_min in 0..8000u64) {
        let (world, dir, mut maker) = (World::new(seed), Path::new("/"), Maker(Rng::new(seed)));
        let time_source = if is_event { TimeSource::Event } else { TimeSource::System };
        let mut catalog = Catalog { id: DbId(seed.into()), time_source, ..Catalog::default() };
        let mut writer = ManifestWriter::new(world.env(), dir, edit_bytes_min);
        for _ in 0..60 {
            let edit = maker.edit(&catalog);
            let mut bytes = Vec::new();
            edit.encode(&mut bytes);
            prop_assert_eq!(&Edit::decode(&bytes).unwrap(), &edit);
            prop_assert!(Edit::decode(&bytes[..bytes.len() - 1]).is_err());

            catalog.apply(&edit).unwrap();
            writer.write(&edit, &catalog).unwrap();
            let disk = world.fs.fork(Crash::PowerCut(Survival::Seeded(seed)));
            prop_assert_eq!(&read_manifest(&disk, dir).unwrap().0, &catalog);
        }
    }

    #[test]
    fn an_origin_reads_back(seed: u64, family in 0..u32::MAX, name: String) {
        let mut maker = Maker(Rng::new(seed));
        let mut record = FamilyRecord { name, settings: maker.settings(), ..FamilyRecord::default() };
        record.ttl.changes.push(record.ttl.next_change(SeqNo(maker.number()), maker.time(), maker.duration()));
        let origin = TableOrigin {
            time_source: *maker.0.pick(&[TimeSource::System, TimeSource::Event]),
            time: maker.time(),
            family: FamilyId(family),
            record: Arc::new(record),
            loaded_after: maker.maybe(Maker::number).map(SeqNo),
            remnants: maker.entries().into_iter().map(|entry| (entry.file.id, vec![entry.span; maker.0.below(3)])).collect(),
        };
        prop_assert_eq!(TableOrigin::decode(&origin.encode()).unwrap(), origin);
    }
}
