//! `ebb reclaim`

use std::time::Duration;

use anyhow::{Result, bail, ensure};
use clap::Args;
use ebbdb::{Db, DbBuilder, ErrorKind, Family};
use indicatif::HumanBytes;

use crate::arguments::{Families, OptionsFile};
use crate::database::{disk_bytes, write_and_close};
use crate::output::Output;
use crate::progress;
use crate::units::{self, parse_duration};

/// Remove what has expired, even from a disk that is nearly full
#[derive(Args)]
pub struct Reclaim {
    #[command(flatten)]
    target: Families,
    /// First change the family's TTL to this, such as 1d. A shorter one destroys data, and needs --yes
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    ttl: Option<Duration>,
    /// Shorten the TTL, rather than only show what would go
    #[arg(long)]
    yes: bool,
    #[command(flatten)]
    options: OptionsFile,
}

impl Reclaim {
    pub fn run(self, out: &mut Output) -> Result<()> {
        self.options.change(&self.target.db, |builder| self.run_with(builder, out))
    }

    fn run_with(&self, builder: DbBuilder, out: &mut Output) -> Result<()> {
        // Read-only at first: a preview changes nothing, and background work cannot free space before it is measured.
        let db = builder.clone().open_read_only(&self.target.db)?;
        let families = self.target.chosen(&db)?;
        let (before, room) = (disk_bytes(&families)?, mebibytes_to_work_in(&db)?);
        if let Some(ttl) = self.ttl {
            self.confirm(&families, ttl, out)?;
        }
        // A table that is open keeps its space.
        drop((families, db));

        let after =
            self.open_and_reclaim(builder).map_err(|error| match error.downcast_ref().map(ebbdb::Error::kind) {
                Some(ErrorKind::NoSpace) => error.context(format!(
                    "too little room even to reclaim; free {room} MiB on this disk, and run this again"
                )),
                _ => error,
            })?;
        let freed = HumanBytes(before.saturating_sub(after));
        out.report(format_args!("freed {freed}: {} before, {} now", HumanBytes(before), HumanBytes(after)));
        Ok(())
    }

    /// Says how much disk the families take afterwards.
    fn open_and_reclaim(&self, builder: DbBuilder) -> Result<u64> {
        write_and_close(builder.open(&self.target.db)?, |db| {
            let families = self.target.chosen(db)?;
            self.reclaim(&families)?;
            disk_bytes(&families)
        })
    }

    /// Shows what the new TTL does, and refuses one that destroys data without `--yes`.
    fn confirm(&self, families: &[Family], ttl: Duration, out: &mut Output) -> Result<()> {
        let [family] = families else {
            let names: Vec<_> = families.iter().map(|family| family.name()).collect();
            bail!("--ttl changes one family; choose one of {names:?} with --family");
        };
        let (stats, new) = (family.stats()?, units::duration(ttl));
        out.report(format_args!("family {:?} has {}", family.name(), units::ttl(stats.ttl)));
        if stats.ttl.is_some_and(|old| old <= ttl) {
            return Ok(());
        }
        let going = family.expired_bytes_under(ttl)?;
        out.report(format_args!(
            "a TTL of {new} removes about {} of its {} at once, of which {} is still live",
            HumanBytes(going),
            HumanBytes(stats.disk_bytes),
            HumanBytes(going.saturating_sub(stats.expired_bytes)),
        ));
        if stats.ttl.is_none() {
            out.report(format_args!("entries written without a TTL count as written now, and all go in {new}"));
        }
        if stats.memtable_bytes > 0 {
            out.report("it also applies to writes that are still in the log, which these figures leave out");
        }
        ensure!(self.yes, "nothing was changed: a shorter TTL destroys data for good; add --yes to go ahead");
        Ok(())
    }

    /// A family that runs out of room gets another turn after the others have freed theirs.
    fn reclaim(&self, families: &[Family]) -> Result<()> {
        let reclaim = |family: &Family| family.reclaim(self.ttl, progress::reporter("reclaiming"));
        let mut short_of_room = Vec::new();
        for family in families {
            match reclaim(family) {
                Err(error) if error.kind() == ErrorKind::NoSpace => short_of_room.push(family),
                outcome => outcome?,
            }
        }
        Ok(short_of_room.into_iter().try_for_each(reclaim)?)
    }
}

/// Room to flush the log and to rewrite any one table, and a mebibyte for the manifest.
fn mebibytes_to_work_in(db: &Db) -> Result<u64> {
    let mut largest_table = 0;
    for family in db.families() {
        largest_table = family.tables()?.iter().map(|table| table.file_bytes).fold(largest_table, u64::max);
    }
    Ok((db.stats()?.total.memtable_bytes + largest_table).div_ceil(1 << 20) + 1)
}

#[cfg(test)]
mod tests {
    use std::io;

    use ebbdb::{FamilyOptions, Stamp};
    use ebbdb_testkit::{Crash, Rng, World};

    use super::*;

    const HOUR: Duration = Duration::from_hours(1);
    const ENTRIES: u32 = 20_000;

    fn builder(world: &World) -> DbBuilder {
        Db::builder().env(world.env()).memory(1 << 20)
    }

    /// A disk that is 99% full, on which a process has crashed with more in the log of "first" than is free.
    /// "seen" has a TTL of 4 hours, and each entry is `age_of` its number old.
    fn full_disk(age_of: fn(u32) -> Duration) -> World {
        let (world, mut rng) = (World::new(1), Rng::new(1));
        let db = builder(&world).open_or_create("/db").unwrap();
        let first = db.family("first", FamilyOptions::default()).unwrap();
        let seen = db.family("seen", FamilyOptions::default().ttl(4 * HOUR)).unwrap();
        let mut noise = || (0..64).flat_map(|_| rng.next_u64().to_le_bytes()).collect::<Vec<_>>();
        let mut loader = seen.loader().unwrap();
        for number in 0..ENTRIES {
            loader.put_stamped(number.to_be_bytes(), noise(), Stamp::Written(db.now().minus(age_of(number)))).unwrap();
        }
        loader.finish().unwrap();
        db.settle().unwrap();
        (0..300u32).for_each(|number| first.put(number.to_be_bytes(), noise()).unwrap());
        let crashed = world.fork(Crash::Process);
        crashed.fs.set_capacity(Some(crashed.fs.used_bytes() * 100 / 99));
        crashed
    }

    /// Reclaims, and checks that the space is back and the entries left are those under two hours old.
    fn check_rescue(world: &World, age_of: fn(u32) -> Duration, family: Option<&str>, ttl: Option<Duration>) {
        let before = world.fs.used_bytes();
        let target = Families { db: "/db".into(), family: family.map(str::to_owned) };
        Reclaim { target, ttl, yes: true, options: OptionsFile::default() }
            .run_with(builder(world), &mut Output::new(io::sink()))
            .unwrap();
        assert!(world.fs.used_bytes() < before * 6 / 10, "{} of {before} bytes are left", world.fs.used_bytes());

        let db = builder(world).open_read_only("/db").unwrap();
        db.verify(|_| {}).unwrap();
        let keys = |name| db.existing_family(name).unwrap().iter().map(|entry| entry.unwrap().0.to_vec());
        assert!(keys("seen").eq((0..ENTRIES).filter(|&number| age_of(number) < 2 * HOUR).map(u32::to_be_bytes)));
        assert_eq!(keys("first").count(), 300);
    }

    #[test]
    fn a_full_disk_is_rescued_whether_old_entries_are_together_or_in_every_table() {
        let together: fn(u32) -> Duration = |number| 3 * HOUR * u32::from(number < ENTRIES / 2);
        let in_every_table: fn(u32) -> Duration = |number| 3 * HOUR * (number % 2);
        for age_of in [together, in_every_table] {
            check_rescue(&full_disk(age_of), age_of, Some("seen"), Some(2 * HOUR));
            let later = full_disk(age_of);
            later.clock.advance(2 * HOUR);
            check_rescue(&later, age_of, None, None);
        }
    }

    /// A database that was closed or has crashed, in which every other entry has expired.
    fn half_expired(entries: u32, has_crashed: bool) -> World {
        let (world, mut rng) = (World::new(1), Rng::new(1));
        let db = builder(&world).open_or_create("/db").unwrap();
        let seen = db.family("seen", FamilyOptions::default().ttl(HOUR)).unwrap();
        for number in 0..entries {
            let noise: Vec<_> = (0..64).flat_map(|_| rng.next_u64().to_le_bytes()).collect();
            seen.put_for(rng.next_u64().to_be_bytes(), noise, HOUR * (1 + 9 * (number % 2))).unwrap();
        }
        if !has_crashed {
            db.close().unwrap();
        }
        let later = world.fork(Crash::Process);
        later.clock.advance(2 * HOUR);
        later
    }

    fn has_reserve(world: &World) -> bool {
        world.fs.files().iter().any(|path| path.ends_with("RESERVE.table"))
    }

    fn reclaim_within(world: &World, capacity: u64) -> Result<()> {
        world.fs.set_capacity(Some(capacity));
        let target = Families { db: "/db".into(), family: None };
        Reclaim { target, ttl: None, yes: false, options: OptionsFile::default() }
            .run_with(builder(world), &mut Output::new(io::sink()))
    }

    fn check_reclaimed(world: &World, entries: u32, before: u64) {
        assert!(world.fs.used_bytes() < before * 7 / 10, "{} of {before} bytes are left", world.fs.used_bytes());
        let db = builder(world).open_read_only("/db").unwrap();
        assert_eq!(db.existing_family("seen").unwrap().iter().map(Result::unwrap).count(), entries as usize / 2);
    }

    /// Checks that a reclaim with no free room fails, and succeeds with the room that it has asked for.
    fn check_asks_for_room(world: &World, entries: u32) {
        let before = world.fs.used_bytes();
        let message = reclaim_within(world, before).unwrap_err().to_string();
        let asked = message.split_once("free ").and_then(|(_, rest)| rest.split_once(" MiB on"));
        reclaim_within(world, before + (asked.expect(&message).0.parse::<u64>().unwrap() << 20)).unwrap();
        check_reclaimed(world, entries, before);
    }

    #[test]
    fn a_database_too_small_for_a_reserve_says_how_much_room_it_needs() {
        for (entries, has_crashed) in [(10, false), (10, true), (1500, false), (1500, true)] {
            let world = half_expired(entries, has_crashed);
            assert!(!has_reserve(&world));
            check_asks_for_room(&world, entries);
        }
    }

    /// The reserve has 64 KiB for a table here. Only the live half of the last, short table fits in that, and after a
    /// crash those entries are still in the log.
    #[test]
    fn a_small_reserve_is_enough_only_if_the_live_part_of_some_table_fits_in_it() {
        let closed = half_expired(3000, false);
        assert!(has_reserve(&closed));
        let before = closed.fs.used_bytes();
        reclaim_within(&closed, before).unwrap();
        check_reclaimed(&closed, 3000, before);

        check_asks_for_room(&half_expired(3000, true), 3000);
    }
}
