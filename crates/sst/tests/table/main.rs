//! Tables through the crate's public interface, on a simulated disk.

mod forged;
mod round_trip;

use std::cmp::Ordering;
use std::sync::Arc;

use ebbdb_base::{Access, Comparator, InternalEntry, KeyOrder, Kind, SeqNo, Stamp};
use ebbdb_sst::{Age, BlockCache, Table, TableDir, TableFile, TableWriter};
use ebbdb_testkit::World;

#[derive(Clone, Debug, PartialEq)]
struct OwnedVersion {
    seq: SeqNo,
    kind: Kind,
    stamp: Stamp,
    value: Vec<u8>,
}

impl OwnedVersion {
    fn borrowed(&self) -> InternalEntry<'_> {
        InternalEntry { seq: self.seq, kind: self.kind, stamp: self.stamp, value: &self.value }
    }
}

/// A key, and its versions from newest to oldest.
type Entry = (Vec<u8>, Vec<OwnedVersion>);

#[derive(Clone, Copy, Debug)]
enum Custom {
    Descending,
    /// Unequal bytes may be equal keys, so tables have no filter.
    IgnoringCase,
}

impl Comparator for Custom {
    fn name(&self) -> &str {
        "custom"
    }

    fn compare(&self, left: &[u8], right: &[u8]) -> Ordering {
        match self {
            Self::Descending => right.cmp(left),
            Self::IgnoringCase => left.iter().map(u8::to_ascii_lowercase).cmp(right.iter().map(u8::to_ascii_lowercase)),
        }
    }

    fn equal_means_same_bytes(&self) -> bool {
        matches!(self, Self::Descending)
    }
}

struct Bench {
    world: World,
    dir: Arc<TableDir>,
    order: KeyOrder,
}

impl Bench {
    fn new(custom: Option<Custom>, access: Access) -> Self {
        let world = World::new(1);
        let cache = Arc::new(BlockCache::new(1 << 20));
        let dir = TableDir { env: world.env(), path: "/".into(), access, cache, index_memory: Default::default() };
        let order = custom.map_or_else(KeyOrder::default, |custom| KeyOrder::custom(Arc::new(custom)));
        Self { world, dir: Arc::new(dir), order }
    }

    fn writer(&self, entries: &[Entry]) -> TableWriter {
        let mut writer = TableWriter::create(&self.dir, self.order.clone()).unwrap();
        for (key, versions) in entries {
            writer.add(key, &versions[0].borrowed()).unwrap();
            versions[1..].iter().for_each(|version| writer.add_older(&version.borrowed()).unwrap());
        }
        writer
    }

    fn finish(&self, writer: TableWriter) -> (TableFile, Table) {
        let synced = writer.finish(Age::default()).unwrap();
        let file = synced.file();
        synced.keep();
        (file, Table::open(&self.dir, &file, self.order.clone()).unwrap())
    }
}
