//! Everything that the manifest knows, as plain data.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use ebbdb_base::{DbId, FamilyId, SeqNo, Span, Timestamp, TtlHistory};
use ebbdb_sst::TableFile;

use crate::Settings;

/// The family in which the engine keeps prepared transactions.
pub const PREPARED_FAMILY: &str = "ebbdb.prepared";

/// Where a database's time comes from.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum TimeSource {
    /// The system's clock.
    #[default]
    System,
    /// The application, which advances it.
    Event,
}

/// The durable state of a database. Cloning it shares the families.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Catalog {
    /// Which database this is.
    pub id: DbId,
    /// Where its time comes from.
    pub time_source: TimeSource,
    /// Every write up to this number is in the tables.
    pub seq: SeqNo,
    /// The database's time as of `seq`. Space is reclaimed by no later one.
    pub time: Timestamp,
    /// The system's time then, by which tables age.
    pub wall: Timestamp,
    /// The lowest family id never used.
    pub next_family: u32,
    /// The lowest run id never used.
    pub next_run: u64,
    /// The lowest log number that never held a record.
    pub next_log: u64,
    /// The numbers of the logs that may hold writes after `seq`.
    pub logs: BTreeSet<u64>,
    /// The end of the last commit in the logs that were retired.
    pub last_logged: SeqNo,
    /// The families.
    pub families: BTreeMap<FamilyId, Arc<FamilyRecord>>,
}

impl Catalog {
    /// Every entry of every family.
    pub fn entries(&self) -> impl Iterator<Item = &TableEntry> {
        self.families.values().flat_map(|family| family.entries())
    }

    /// A copy that has only the given families. An edit can be tried on it at a cost that does not depend on the rest.
    #[must_use]
    pub fn part(&self, families: &BTreeSet<FamilyId>) -> Self {
        let records = families.iter().filter_map(|id| Some((*id, self.families.get(id)?.clone())));
        Self { logs: self.logs.clone(), families: records.collect(), ..*self }
    }

    /// Takes `part`, a changed [part](Self::part) with the given families, in place of its own, and returns that.
    pub fn replace_part(&mut self, families: &BTreeSet<FamilyId>, mut part: Self) -> Self {
        let replaced = self.part(families);
        families.iter().for_each(|id| _ = self.families.remove(id));
        self.families.extend(std::mem::take(&mut part.families));
        *self = Self { families: std::mem::take(&mut self.families), ..part };
        replaced
    }
}

/// A family.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct FamilyRecord {
    /// Its name.
    pub name: String,
    /// The name of its key order.
    pub comparator: String,
    /// Its other options.
    pub settings: Settings,
    /// Its TTLs, and so its horizon.
    pub ttl: TtlHistory,
    /// Its runs. Of two versions of a key, the one in the earlier run is the newer.
    pub runs: Vec<Arc<RunRecord>>,
}

impl FamilyRecord {
    /// Every entry of every run.
    pub fn entries(&self) -> impl Iterator<Item = &TableEntry> {
        self.runs.iter().flat_map(|run| &run.tables)
    }
}

/// Identifies a run while runs come and go around it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct RunId(pub u64);

/// What the leveled style makes of a run. The other styles ignore it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tier {
    /// It waits to be merged into a level.
    L0,
    /// It is a level, kept in proportion to the next.
    Level,
    /// It is fresh, and came with a restore. Writers do not wait for it to be merged, in any style.
    Restored,
}

/// Tables in key order, whose spans do not overlap.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RunRecord {
    /// Its id.
    pub id: RunId,
    /// Its role.
    pub tier: Tier,
    /// Never empty.
    pub tables: Vec<TableEntry>,
}

/// A table, or a part of one, in a run. Several entries may share a file.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TableEntry {
    /// The file.
    pub file: TableFile,
    /// The keys that count. The rest of the table, range tombstones included, is as if absent.
    pub span: Span,
    /// About how much of the file `span` takes.
    pub visible_bytes: u64,
    /// The lowest and highest sequence numbers, as readers see them.
    pub seqs: (SeqNo, SeqNo),
    /// The number of every entry, for a table that was written before it had one.
    pub seq_override: Option<SeqNo>,
    /// When its timeless entries count as written: each time holds for those up to its number that no earlier one has.
    /// With `None` they had expired in a database that the table came from.
    pub time_overrides: Vec<(SeqNo, Option<Timestamp>)>,
    /// Which of the times in the table had expired in a database that it came from.
    pub expiry_floor: ExpiryFloor,
}

/// What has expired in a table, whatever its family's horizon and time.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ExpiryFloor {
    /// Entries written before this.
    pub horizon: Timestamp,
    /// Deadlines up to and including this.
    pub now: Timestamp,
}
