//! What each record of a load means for the database.

use std::collections::HashMap;
use std::time::Duration;

use anyhow::{Result, ensure};
use ebbdb::{Db, Family, Stamp, Timestamp};

use super::writer::Writer;
use crate::arguments::{DEFAULT_FAMILY, Expiry};
use crate::database::family_to_write;
use crate::format::{Entry, Options, Record};
use crate::output::note;
use crate::units;

pub struct Sink<'a> {
    db: &'a Db,
    writer: Writer,
    /// Where the entries go that name no family.
    unnamed: &'a str,
    expiry: Expiry,
    /// The database's time when the load began.
    now: Timestamp,
    targets: Vec<Target>,
    places: HashMap<String, usize>,
    /// Which target took the last entry, and most likely takes the next.
    latest: usize,
    /// Entries that had expired on arrival.
    expired: u64,
    /// Entries that had a time of writing, and whose family has no TTL to count from it.
    unexpiring: u64,
}

struct Target {
    family: Family,
    ttl: Option<Duration>,
}

impl<'a> Sink<'a> {
    pub fn new(db: &'a Db, family: Option<&'a str>, expiry: Expiry) -> Self {
        Self {
            db,
            writer: Writer::new(db),
            unnamed: family.unwrap_or(DEFAULT_FAMILY),
            expiry,
            now: db.now(),
            targets: Vec::new(),
            places: HashMap::new(),
            latest: 0,
            expired: 0,
            unexpiring: 0,
        }
    }

    #[inline]
    pub fn take(&mut self, record: Record<'_>) -> Result<()> {
        match record {
            Record::Entry(entry) => self.put(&entry),
            Record::Family { name, options } => self.declare(name.as_deref().unwrap_or(self.unnamed), options),
            Record::EventTime(time) => self.start_at(time),
        }
    }

    /// Makes every entry so far durable, and says how many there were.
    pub fn finish(mut self) -> Result<u64> {
        let entries = self.writer.finish()?;
        if self.db.families().is_empty() {
            self.select(self.unnamed, Options::default())?;
        }
        if self.expired > 0 {
            note(format_args!("{} had already expired, and cannot be read", units::entries(self.expired)));
        }
        if self.unexpiring > 0 {
            note(format_args!("{} with `written_ms` will not expire: no TTL is set", units::entries(self.unexpiring)));
        }
        Ok(entries)
    }

    #[inline]
    fn put(&mut self, entry: &Entry<'_>) -> Result<()> {
        self.select(entry.family.as_deref().unwrap_or(self.unnamed), Options::default())?;
        let Target { family, ttl } = &self.targets[self.latest];
        match (entry.stamp, *ttl) {
            (Stamp::Timeless, _) => {}
            (Stamp::Deadline(deadline), _) => self.expired += u64::from(deadline <= self.now),
            (Stamp::Written(time), Some(ttl)) => self.expired += u64::from(time.plus(ttl) <= self.now),
            (Stamp::Written(_), None) => self.unexpiring += 1,
        }
        let stamp = match (entry.stamp, self.expiry.lifetime) {
            (Stamp::Timeless, Some(lifetime)) => Stamp::Deadline(self.db.now().plus(lifetime)),
            (stamp, _) => stamp,
        };
        self.writer.put(family, &entry.key, &entry.value, stamp)
    }

    /// Makes `name` the latest target. A new family is created with `options`.
    #[inline]
    fn select(&mut self, name: &str, options: Options) -> Result<()> {
        if self.targets.get(self.latest).is_some_and(|target| target.family.name() == name) {
            return Ok(());
        }
        if let Some(&place) = self.places.get(name) {
            self.latest = place;
            return self.writer.end_bulk();
        }
        let family = family_to_write(self.db, name, options.for_engine(), self.expiry.ttl)?;
        self.writer.begin_bulk(&family)?;
        self.latest = self.targets.len();
        self.places.insert(name.to_owned(), self.latest);
        self.targets.push(Target { ttl: family.stats()?.ttl, family });
        Ok(())
    }

    fn declare(&mut self, name: &str, options: Options) -> Result<()> {
        self.select(name, options)?;
        let (kept, in_file) = (self.targets[self.latest].ttl, options.ttl());
        if self.expiry.ttl.is_none() && kept != in_file {
            note(format_args!("the family {name:?} keeps {}; the file has {}", units::ttl(kept), units::ttl(in_file)));
        }
        if Options::of(&self.targets[self.latest].family.stats()?).is_reversed() != options.is_reversed() {
            note(format_args!("the family {name:?} keeps its order, which is the reverse of the file's"));
        }
        Ok(())
    }

    /// Only an empty database takes the file's time, because advancing another's would expire what it holds.
    fn start_at(&mut self, time: Timestamp) -> Result<()> {
        ensure!(
            self.db.has_event_time(),
            "the file is on event time, and the database on the system's; to load it into a new database, begin it \
             with this line"
        );
        if self.db.families().is_empty() {
            self.db.advance_time(time)?;
            self.now = self.db.now();
        }
        if self.now != time {
            let (kept, in_file) = (self.now.as_millis(), time.as_millis());
            note(format_args!("the database keeps its event time of {kept} ms; the file has {in_file} ms"));
        }
        Ok(())
    }
}
