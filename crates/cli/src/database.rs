//! What the commands that open a database have in common.

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use ebbdb::compat::{StoredFamily, stored_families};
use ebbdb::{Comparator, Db, DbBuilder, ErrorKind, Family, FamilyOptions, KEY_BYTES_MAX, TornTail, VALUE_BYTES_MAX};
use ebbdb_rocksdb_files::ReverseBytewise;

use crate::output::note;
use crate::units;

/// A builder that can open whatever `ebb import` makes.
pub fn builder() -> DbBuilder {
    Db::builder().comparator(ReverseBytewise)
}

/// Does `work` on a database that was just opened for writing, and closes it, hiding the failure of neither.
pub fn write_and_close<T>(db: Db, work: impl FnOnce(&Db) -> Result<T>) -> Result<T> {
    note_torn_tails(&db);
    let outcome = work(&db);
    let closed = db.close().context("the database did not close cleanly");
    if let (Err(_), Err(error)) = (&outcome, &closed) {
        note(format_args!("{error:#}"));
    }
    outcome.and_then(|outcome| closed.map(|()| outcome))
}

/// Runs `command`, and if it fails, gives the families in the database at `path` the TTLs that they had before.
///
/// A file of options takes effect as the database opens, since a load must not lose entries to the TTL that it replaces.
pub fn restoring_ttls<T>(path: &Path, command: impl FnOnce() -> Result<T>) -> Result<T> {
    // If the database cannot be read, the command will say why.
    let stored = || stored_families(&builder(), path).unwrap_or_default();
    let before = stored();
    command().inspect_err(|_| {
        let after = stored();
        let has_changed = |old: &&StoredFamily| after.iter().any(|new| new.name == old.name && new.ttl != old.ttl);
        for family in before.iter().filter(has_changed) {
            if let Err(error) = restore_ttl(path, family) {
                note(format_args!(
                    "the family {:?} could not get {} back: {error:#}",
                    family.name,
                    units::ttl(family.ttl)
                ));
            }
        }
    })
}

fn restore_ttl(path: &Path, stored: &StoredFamily) -> Result<()> {
    write_and_close(builder().open(path)?, |db| {
        let family = db.existing_family(&stored.name)?;
        match family.configure(FamilyOptions::default().ttl(stored.ttl)) {
            // Reclaiming is the way to change a TTL when there is no room to flush.
            Err(error) if error.kind() == ErrorKind::NoSpace && stored.ttl.is_some() => {
                Ok(family.reclaim(stored.ttl, |_| {})?)
            }
            configured => Ok(configured?),
        }
    })
}

pub fn note_torn_tails(db: &Db) {
    for TornTail { path, offset, bytes } in &db.recovery().torn_tails {
        note(format_args!("{} at offset {offset}: left out {bytes} bytes of an unfinished write", path.display()));
    }
}

/// Opens a family, or creates it with `options` and `ttl`. A stored TTL is never changed here: that can destroy data.
pub fn family_to_write(db: &Db, name: &str, options: FamilyOptions, ttl: Option<Duration>) -> Result<Family> {
    let family = match db.existing_family(name) {
        Err(error) if error.kind() == ErrorKind::NotFound && ttl.is_some() => {
            let family = db.family(name, options.ttl(ttl))?;
            let given = family.stats()?.ttl;
            ensure!(given == ttl, "the options give the family {name:?} {}; leave out --ttl", units::ttl(given));
            note(format_args!("created the family {name:?} with {}, for all its entries", units::ttl(ttl)));
            family
        }
        Err(error) if error.kind() == ErrorKind::NotFound => db.family(name, options)?,
        family => family?,
    };
    let stored = family.stats()?.ttl;
    ensure!(
        ttl.is_none() || ttl == stored,
        "the family {name:?} exists with {}; use --lifetime for the new entries alone, or `ebb reclaim --ttl` to change \
         the TTL of them all",
        units::ttl(stored)
    );
    Ok(family)
}

/// Refuses what the engine would, before a database is created for it.
#[inline]
pub fn check_fits(key: &[u8], value: &[u8]) -> Result<()> {
    ensure!(key.len() <= KEY_BYTES_MAX, "the key is over the limit of {} MiB", KEY_BYTES_MAX >> 20);
    ensure!(value.len() <= VALUE_BYTES_MAX, "the value is over the limit of {} GiB", VALUE_BYTES_MAX >> 30);
    Ok(())
}

/// The only other order that opens here is that of bytes.
pub fn is_reversed(family: &Family) -> Result<bool> {
    Ok(family.stats()?.comparator == ReverseBytewise.name())
}

/// The least key that follows all those that begin with `prefix` in the order of bytes, if there is one.
pub fn first_key_after(prefix: &[u8]) -> Option<Vec<u8>> {
    let last = prefix.iter().rposition(|&byte| byte != u8::MAX)?;
    Some([&prefix[..last], &[prefix[last] + 1]].concat())
}

/// The size of the tables of `families`.
pub fn disk_bytes(families: &[Family]) -> Result<u64> {
    families.iter().map(|family| Ok(family.stats()?.disk_bytes)).sum()
}

#[cfg(test)]
mod tests {
    use ebbdb::Durability;
    use ebbdb_testkit::World;

    use super::*;

    #[test]
    fn a_failed_close_fails_the_command() {
        let world = World::new(1);
        let db = Db::builder().env(world.env()).durability(Durability::Unlogged).open_or_create("/db").unwrap();
        let outcome = write_and_close(db, |db| {
            db.family("default", FamilyOptions::default())?.put("key", "value")?;
            world.fs.set_capacity(Some(0));
            Ok(())
        });
        assert_eq!(outcome.unwrap_err().to_string(), "the database did not close cleanly");
    }
}
