//! How large each state is, and how fast it grows.

use std::cmp::Reverse;
use std::collections::{BTreeMap, VecDeque};
use std::fmt;
use std::time::Duration;

use bytesize::ByteSize;
use ebbdb::{Db, Family, Result};

use crate::Kind;
use crate::metadata::Schema;

const SAMPLE_INTERVAL: Duration = Duration::from_secs(60);
const SAMPLES_KEPT: usize = 60;

// These bound what it costs to count a state's rows.
const COUNTED_ROWS_MAX: u64 = 8192;
const COUNTED_BYTES_MAX: u64 = 8 << 20;
const PASSED_DELETES_MAX: u64 = 1 << 16;

type Schemas = BTreeMap<String, Schema>;

/// The size of one state or set of timers. Its figures come from the tables' summaries, so they are estimates, and
/// follow the writes by a checkpoint or a flush. Only the rows of a small map state or set of timers are counted.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct StateSize {
    /// Its name.
    pub name: String,
    /// What it was declared as.
    pub kind: Kind,
    /// How many values, lists, map entries or timers it has.
    pub rows: u64,
    /// The disk that it would take with nothing dead or expired in it.
    pub live_bytes: u64,
    /// The disk that it takes.
    pub disk_bytes: u64,
    /// The memory that its unflushed writes take, which are not in the other figures of bytes yet.
    pub unflushed_bytes: u64,
    /// By how much `live_bytes` has changed in `growth_period`.
    pub grown_bytes: i64,
    /// About the last hour, or the time since the backend was opened if that is shorter.
    pub growth_period: Duration,
}

impl StateSize {
    /// The present size of each state, with no growth.
    fn of_all(db: &Db, schemas: &Schemas) -> Result<Vec<Self>> {
        let families = db.families().into_iter();
        families.filter_map(|family| Some(Self::of(&family, schemas.get(family.name())?.kind))).collect()
    }

    fn of(family: &Family, kind: Kind) -> Result<Self> {
        let stats = family.stats()?;
        let (mut rows, mut live_bytes) = (stats.keys, stats.live_bytes);
        // Maps and timers go by range deletes, which the estimates follow only to the nearest block. Where little is
        // left, that error would be most of the figure.
        if (kind == Kind::Map || kind.is_timers())
            && live_bytes <= COUNTED_BYTES_MAX
            && let Some(counted) = count_if_few(family, stats.memtable_deletes)?
        {
            (rows, live_bytes) = (counted, live_bytes * counted.min(rows) / rows.max(1));
        }
        Ok(Self {
            kind,
            rows,
            live_bytes,
            disk_bytes: stats.disk_bytes,
            unflushed_bytes: stats.memtable_bytes,
            grown_bytes: 0,
            growth_period: Duration::ZERO,
            name: stats.name,
        })
    }
}

fn count_if_few(family: &Family, unflushed_deletes: u64) -> Result<Option<u64>> {
    if unflushed_deletes + family.tables()?.iter().map(|table| table.deletes).sum::<u64>() > PASSED_DELETES_MAX {
        return Ok(None);
    }
    let mut cursor = family.cursor(..);
    for count in 0..=COUNTED_ROWS_MAX {
        if cursor.next()?.is_none() {
            return Ok(Some(count));
        }
    }
    Ok(None)
}

impl fmt::Display for StateSize {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { name, kind, rows, .. } = self;
        let [live, disk, grown] = [self.live_bytes, self.disk_bytes, self.grown_bytes.unsigned_abs()].map(ByteSize);
        let (sign, seconds) = (if self.grown_bytes < 0 { '-' } else { '+' }, self.growth_period.as_secs());
        write!(f, "{name} ({kind}): {rows} rows, {live} live, {disk} on disk, {sign}{grown} in {seconds} s")
    }
}

/// Earlier sizes, oldest first. There is always one.
pub(crate) struct SizeHistory(VecDeque<Sample>);

struct Sample {
    /// By the monotonic clock.
    taken_at: Duration,
    live_bytes: BTreeMap<String, u64>,
}

impl Sample {
    fn of(db: &Db, schemas: &Schemas, now: Duration) -> Result<Self> {
        let live_bytes = StateSize::of_all(db, schemas)?.into_iter().map(|size| (size.name, size.live_bytes));
        Ok(Self { taken_at: now, live_bytes: live_bytes.collect() })
    }
}

impl SizeHistory {
    pub(crate) fn new(db: &Db, schemas: &Schemas, now: Duration) -> Result<Self> {
        Ok(Self([Sample::of(db, schemas, now)?].into()))
    }

    pub(crate) fn sample_if_due(&mut self, db: &Db, schemas: &Schemas, now: Duration) -> Result<()> {
        if self.0.back().is_some_and(|last| now >= last.taken_at + SAMPLE_INTERVAL) {
            self.0.push_back(Sample::of(db, schemas, now)?);
            while self.0.len() > 2 && now > self.0[1].taken_at + SAMPLE_INTERVAL * SAMPLES_KEPT as u32 {
                self.0.pop_front();
            }
        }
        Ok(())
    }

    pub(crate) fn forget(&mut self, name: &str) {
        self.0.iter_mut().for_each(|sample| _ = sample.live_bytes.remove(name));
    }

    pub(crate) fn sizes(&self, db: &Db, schemas: &Schemas, now: Duration) -> Result<Vec<StateSize>> {
        let oldest = &self.0[0];
        let mut sizes = StateSize::of_all(db, schemas)?;
        for size in &mut sizes {
            let was = oldest.live_bytes.get(&size.name).copied().unwrap_or(0);
            size.grown_bytes = size.live_bytes as i64 - was as i64;
            size.growth_period = now.saturating_sub(oldest.taken_at);
        }
        sizes.sort_by_key(|size| Reverse((size.grown_bytes, size.live_bytes)));
        Ok(sizes)
    }
}
