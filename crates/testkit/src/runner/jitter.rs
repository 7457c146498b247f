//! Finds out how much longer a key lives under jitter, which the engine is free to choose.

use std::collections::btree_map::{BTreeMap, Entry};
use std::time::Duration;

use bytes::Bytes;
use ebbdb::testing::Tuning;
use ebbdb::{Db, Durability, Family, FamilyOptions, Stamp};

use super::Halt;
use crate::World;
use crate::workload::Millis;

/// Asks a database of its own, at time zero. So the one under test is held to an amount that the key alone decides.
#[derive(Default)]
pub(super) struct JitterProbe {
    families: BTreeMap<Millis, Family>,
}

impl JitterProbe {
    pub fn delay(&mut self, key: &Bytes, jitter: Millis) -> Result<Millis, Halt> {
        if jitter == 0 {
            return Ok(0);
        }
        match self.stamp(key, jitter) {
            Ok(Some(Stamp::Written(time))) if time.as_millis() <= jitter => Ok(time.as_millis()),
            stamp => Err(Halt::Wrong(format!("under a jitter of {jitter} ms, {key:?} got {stamp:?} at time zero"))),
        }
    }

    fn stamp(&mut self, key: &Bytes, jitter: Millis) -> ebbdb::Result<Option<Stamp>> {
        if let Entry::Vacant(vacancy) = self.families.entry(jitter) {
            let tuning = Tuning { has_threads: false, ..Tuning::for_memory(1 << 20)? };
            let builder = Db::builder().env(World::new(0).env()).tuning(tuning).durability(Durability::Unlogged);
            let options = FamilyOptions::default().ttl(Duration::from_secs(1)).jitter(Duration::from_millis(jitter));
            vacancy.insert(builder.event_time().open_or_create("/probe")?.family("probe", options)?);
        }
        let family = &self.families[&jitter];
        family.put(key, "")?;
        let mut cursor = family.cursor(..);
        cursor.seek(key)?;
        Ok(cursor.stamp())
    }
}
