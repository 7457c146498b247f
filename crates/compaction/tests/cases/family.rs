//! Builds a family's tree from real tables, in memory.

use std::collections::HashMap;
use std::sync::Arc;

use ebbdb_base::{
    Access, Edge, Env, FamilyId, InternalEntry, KeyOrder, Kind, MemoryAccount, RangeDelete, SeqNo, Stamp, Timestamp,
};
use ebbdb_compaction::{NewTable, RunWriter};
use ebbdb_manifest::{FamilyRecord, RunId, RunRecord, Settings, Style, Tier};
use ebbdb_sst::{Age, BlockCache, TableDir};
use ebbdb_tree::{Readers, TableOrigin, Tree};

use crate::script::{Arguments, parse, time};

pub struct Version {
    pub key: Vec<u8>,
    pub seq: SeqNo,
    pub kind: Kind,
    pub stamp: Stamp,
    pub value: Vec<u8>,
}

/// What to write to one table.
#[derive(Default)]
pub struct Contents {
    /// In key order, and newest first within a key.
    pub versions: Vec<Version>,
    pub range_deletes: Vec<RangeDelete>,
    pub flushed: Timestamp,
}

/// A family's options and readers, as the header of a case gives them:
///
/// - `style=leveled`, `universal` or `fifo`, the last with `max_bytes=` and `max_age=`
/// - `ttl=` and `period=`
/// - `now=`, which is 0 if left out
/// - `snapshots=5,8:20`: sequence numbers, oldest first, each with its time if that is not `now`
pub struct Family {
    pub dir: Arc<TableDir>,
    pub readers: Readers,
    record: FamilyRecord,
}

impl Family {
    pub fn new(arguments: &mut Arguments<'_>) -> Self {
        let style = arguments.text("style").map(|name| match name {
            "leveled" => Style::Leveled,
            "universal" => Style::Universal,
            "fifo" => Style::Fifo { max_bytes: arguments.number("max_bytes"), max_age: arguments.duration("max_age") },
            _ => panic!("unknown style {name:?}"),
        });
        let settings = Settings { style, compaction_period: arguments.duration("period"), ..Settings::default() };
        let comparator = KeyOrder::BYTEWISE_NAME.to_owned();
        let mut record = FamilyRecord { name: "cases".to_owned(), comparator, settings, ..FamilyRecord::default() };
        if let ttl @ Some(_) = arguments.duration("ttl") {
            record.ttl.changes.push(record.ttl.next_change(SeqNo(0), Timestamp::ZERO, ttl));
        }

        let now = time(arguments.number("now").unwrap_or(0));
        let snapshot = |text: &str| match text.split_once(':') {
            Some((seq, seconds)) => (SeqNo(parse(seq)), time(parse(seconds))),
            None => (SeqNo(parse(text)), now),
        };
        let readers = Readers { snapshots: arguments.list("snapshots").map(snapshot).collect(), durable_time: now };
        let dir = TableDir {
            env: Env::in_memory(),
            path: "/".into(),
            access: Access::Random,
            cache: Arc::new(BlockCache::new(1 << 20)),
            index_memory: MemoryAccount::default(),
        };
        Self { dir: Arc::new(dir), readers, record }
    }

    pub fn write_table(&self, Contents { versions, range_deletes, flushed }: Contents) -> NewTable {
        let (age, origin) = (Age { unmerged_since: flushed, newest: flushed }, TableOrigin::default());
        let mut writer = RunWriter::new(self.dir.clone(), KeyOrder::default(), 1 << 30, age, origin, range_deletes);
        for versions in versions.chunk_by(|left, right| left.key == right.key) {
            for (at, &Version { ref key, seq, kind, stamp, ref value }) in versions.iter().enumerate() {
                let version = InternalEntry { seq, kind, stamp, value };
                if at == 0 { writer.add(key, &version) } else { writer.add_older(&version) }.unwrap();
            }
        }
        let mut tables = writer.finish(Edge::Max).unwrap();
        assert_eq!(tables.len(), 1);
        tables.remove(0)
    }

    /// `runs` come newest first, and get the ids 1, 2 and so on.
    pub fn tree(&self, runs: Vec<(Tier, Vec<NewTable>)>) -> Tree {
        let (mut record, mut open) = (self.record.clone(), HashMap::new());
        for (id, (tier, new_tables)) in (1..).map(RunId).zip(runs) {
            let mut tables = Vec::new();
            for NewTable { virtual_table, file } in new_tables {
                file.keep();
                tables.push(virtual_table.entry().clone());
                open.insert(virtual_table.table().id(), virtual_table.table().clone());
            }
            record.runs.push(Arc::new(RunRecord { id, tier, tables }));
        }
        Tree::new(FamilyId(0), Arc::new(record), KeyOrder::default(), None, |file| Ok(open[&file.id].clone())).unwrap()
    }
}
