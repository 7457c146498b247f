//! Loads a few million entries, reads and scans them, reopens, checks every one, and prints the speed of each step.

use std::time::Instant;

use ebbdb::{Db, Durability, Family, FamilyOptions};

use crate::{Result, scramble};

const BATCH_ENTRIES: usize = 1000;
const KEY_BYTES: usize = 16;
const VALUE_BYTES: usize = 100;

pub fn show(entries: u64) -> Result {
    let lookups = entries.min(1_000_000);
    let dir = tempfile::tempdir()?;
    println!("{entries} entries in random order, with keys of {KEY_BYTES} bytes and values of {VALUE_BYTES}\n");

    let db = Db::builder().open_or_create(dir.path())?;
    let events = db.family("events", FamilyOptions::default())?;
    timed("load, in logged batches", entries, || load(&events, entries))?;
    timed("flush and settle", entries, || Ok(db.flush().and_then(|()| db.settle())?))?;
    timed("get", lookups, || (0..lookups).try_for_each(|draw| check_get(&events, scramble(draw) % entries)))?;
    timed("get a missing key", lookups, || (entries..entries + lookups).try_for_each(|id| check_absent(&events, id)))?;
    timed("scan", entries, || check_scan(&events, entries))?;
    db.close()?;

    let start = Instant::now();
    let db = Db::builder().open(dir.path())?;
    let events = db.existing_family("events")?;
    println!("{:<26}{:>7.3} s", "reopen", start.elapsed().as_secs_f64());
    timed("get and check every entry", entries, || (0..entries).try_for_each(|id| check_get(&events, id)))?;
    timed("verify every checksum", entries, || Ok(db.verify(|_| {}).map(drop)?))?;

    println!("\nAll {entries} entries are right, in {:.0} MB of tables.", events.stats()?.disk_bytes as f64 / 1e6);
    Ok(db.close()?)
}

fn timed(step: &str, entries: u64, work: impl FnOnce() -> Result) -> Result {
    let start = Instant::now();
    work()?;
    let seconds = start.elapsed().as_secs_f64();
    println!("{step:<26}{seconds:>7.3} s {:>7.2} million entries a second", entries as f64 / seconds / 1e6);
    Ok(())
}

fn load(events: &Family, entries: u64) -> Result {
    let mut batch = events.db().batch();
    for id in 0..entries {
        if batch.put(events, key(id), value(id)).len() == BATCH_ENTRIES {
            batch.commit(Durability::Logged)?;
        }
    }
    Ok(batch.commit(Durability::Logged)?)
}

fn check_get(events: &Family, id: u64) -> Result {
    match events.get_with(key(id), |found| found == value(id))? {
        Some(true) => Ok(()),
        Some(false) => Err(format!("entry {id} has the wrong value").into()),
        None => Err(format!("entry {id} is missing").into()),
    }
}

fn check_absent(events: &Family, id: u64) -> Result {
    if events.contains(key(id))? { Err(format!("entry {id} was never written, but is there").into()) } else { Ok(()) }
}

/// Keys that ascend are distinct, so if there are `entries` of them and each is right, none is missing.
fn check_scan(events: &Family, entries: u64) -> Result {
    let mut cursor = events.cursor(..);
    let (mut count, mut last) = (0, None);
    while let Some((found_key, found_value)) = cursor.next()? {
        let number = u128::from_be_bytes(found_key.try_into()?);
        let id = number as u64;
        if last >= Some(number) || id >= entries || found_key != key(id) || found_value != value(id) {
            return Err(format!("the scan's entry {count} is wrong or out of order").into());
        }
        (count, last) = (count + 1, Some(number));
    }
    if count == entries { Ok(()) } else { Err(format!("the scan found {count} of {entries} entries").into()) }
}

/// The id's hash, which scatters the keys, and then the id.
fn key(id: u64) -> [u8; KEY_BYTES] {
    (u128::from(scramble(id)) << 64 | u128::from(id)).to_be_bytes()
}

/// Half noise and half padding, so that it compresses about as real values do.
fn value(id: u64) -> [u8; VALUE_BYTES] {
    let (mut value, mut noise) = ([b'.'; VALUE_BYTES], !id);
    for word in value[..VALUE_BYTES / 2].as_chunks_mut().0 {
        noise = scramble(noise);
        *word = noise.to_le_bytes();
    }
    value
}
