//! Any flipped bit, truncation, missing or swapped file gives an error that names the file, never a wrong answer.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use ebbdb::{Db, Durability, Error, ErrorKind, Family, Result, TableReads};
use ebbdb_testkit::{Crash, OpKind, World};

use crate::support::*;

const KEYS: usize = 60;

/// A stopped database, and what it may rightly hold.
struct Subject {
    world: World,
    /// The contents after each commit that may be the last to survive. Only the final one needs no report.
    states: Vec<Contents>,
    /// The lengths that files had between two appends. Cut to one of those, a log is just as an earlier crash leaves it.
    record_ends: BTreeSet<(PathBuf, usize)>,
    has_crashed: bool,
}

/// Three runs in one family and one in another. After a crash, a sealed log and an open one too.
fn subject(seed: u64, has_crashed: bool) -> Result<Subject> {
    let world = World::new(seed);
    let record_ends = Arc::new(Mutex::new(BTreeSet::new()));
    let seen = record_ends.clone();
    world.fs.before_each_op(move |fs, op| {
        if op.kind == OpKind::Append {
            // The manifest is written under another name at first.
            let path = if has_extension(op.path, "new") && fs.read(op.path).is_err() {
                op.path.with_extension("")
            } else {
                op.path.into()
            };
            seen.lock().unwrap().insert((path.clone(), fs.read(path).map_or(0, |bytes| bytes.len())));
        }
    });
    let (db, data) = create(stepped(&world), plain().ttl(DAY))?;
    db.family("other", plain())?.put("key", "value")?;
    for run in 0..3 {
        (run..KEYS).step_by(run + 1).try_for_each(|number| data.put(key(number), noise(number + run, 20)))?;
        data.delete_range(key(run * 10)..key(run * 10 + 3))?;
        db.flush()?;
    }
    let mut states = Vec::new();
    if has_crashed {
        fill(&data, 0..3)?;
        // Dropping a family that has unflushed writes seals the log, and with no threads nothing flushes it.
        db.family("passing", plain())?.put("", "")?;
        db.drop_family("passing")?;
        states.push(scan(&data)?);
        for (number, durability) in [Durability::Logged, Durability::Synced, Durability::Logged].into_iter().enumerate()
        {
            data.with_durability(durability).put(key(number), "late")?;
            states.push(scan(&data)?);
        }
        assert_eq!(files_of_kind(&world, "wal").len(), 2);
    } else {
        states.push(scan(&data)?);
        db.close()?;
    }
    let record_ends = record_ends.lock().unwrap().clone();
    Ok(Subject { world: world.fork(Crash::Process), states, record_ends, has_crashed })
}

fn subjects() -> [Subject; 2] {
    [false, true].map(|has_crashed| subject(1, has_crashed).unwrap())
}

/// The damage that a case does.
struct Damage<'a> {
    files: &'a [&'a Path],
    what: String,
    /// Whether it leaves a log that is whole, only shorter.
    leaves_no_trace: bool,
}

impl Damage<'_> {
    fn assert_named_by(&self, error: &Error) {
        let is_named = self.files.iter().any(|file| error.to_string().contains(&*file.to_string_lossy()));
        let what = format!("{} in {:?}", self.what, self.files);
        assert!(error.kind() == ErrorKind::Corruption && (is_named || self.leaves_no_trace), "{what} gives {error:?}");
    }
}

impl Subject {
    fn files(&self) -> Vec<(PathBuf, usize)> {
        let files = disk_image(&self.world).into_iter().map(|(path, bytes)| (path, bytes.len()));
        files.filter(|(path, _)| !path.ends_with("LOCK")).collect()
    }

    /// Spoils a copy, and opens that. Says how many commits were dropped, or `None` if there was an error.
    fn judge(&self, damage: &Damage<'_>, spoil: impl Fn(&World) -> std::io::Result<()>) -> Option<usize> {
        let world = self.world.fork(Crash::Process);
        spoil(&world).unwrap();
        let image = disk_image(&world);
        let table_reads = if damage.what.ends_with(['1', '4', '7']) { TableReads::Pread } else { TableReads::Mapped };
        match reopen(stepped(&world).table_reads(table_reads)) {
            Ok((db, data)) => self.judge_answers(&db, &data, damage),
            Err(error) => {
                damage.assert_named_by(&error);
                assert!(disk_image(&world) == image, "a refused open changed files, after {}", damage.what);
                None
            }
        }
    }

    fn judge_answers(&self, db: &Db, data: &Family, damage: &Damage<'_>) -> Option<usize> {
        let what = format!("{} in {:?}", damage.what, damage.files);
        let Err(error) = db.verify(|_| {}) else {
            let found = scan(data).unwrap();
            let dropped = self.states.iter().rev().position(|state| *state == found);
            let is_reported = db.recovery().torn_tails.iter().any(|tail| damage.files.contains(&&*tail.path));
            assert!(self.has_crashed && (is_reported || damage.leaves_no_trace), "{what} goes unnoticed");
            return Some(dropped.unwrap_or_else(|| panic!("{what} gives wrong answers")));
        };
        damage.assert_named_by(&error);
        let expected = self.states.last().unwrap();
        let check = |is_right: Result<bool>| match is_right {
            Ok(is_right) => assert!(is_right, "{what} gives a wrong answer"),
            Err(error) => damage.assert_named_by(&error),
        };
        for key in (0..KEYS).map(key) {
            check(data.get(&key).map(|found| found.as_deref() == expected.get(&key).map(Vec::as_slice)));
        }
        check(
            data.iter().rev().try_fold(0, |count, entry| entry.map(|_| count + 1)).map(|count| count == expected.len()),
        );
        check(scan(data).map(|found| found == *expected));
        // A compaction must not give damaged data a new checksum.
        _ = data.compact();
        check(scan(data).map(|found| found == *expected));
        None
    }
}

#[test]
fn a_flipped_bit_in_any_byte() {
    for subject in subjects() {
        let mut drops = BTreeSet::new();
        for (path, len) in subject.files() {
            for bit in (0..len).map(|byte| byte * 8 + byte % 8) {
                let damage = Damage { files: &[&path], what: format!("a flip of bit {bit}"), leaves_no_trace: false };
                drops.extend(subject.judge(&damage, |world| world.fs.flip_bit(&path, bit)));
            }
        }
        // The last commit vouches for all that was synced before it. Nothing vouches for it, or for the empty record
        // at the manifest's end.
        assert_eq!(drops, if subject.has_crashed { [0, 1].into() } else { [].into() });
    }
}

#[test]
fn a_file_cut_to_any_length() {
    for subject in subjects() {
        for (path, full_len) in subject.files() {
            for len in 0..full_len {
                let is_log = path.ends_with("MANIFEST") || has_extension(&path, "wal");
                let leaves_no_trace =
                    subject.has_crashed && is_log && subject.record_ends.contains(&(path.clone(), len));
                let damage = Damage { files: &[&path], what: format!("a cut to {len} bytes"), leaves_no_trace };
                subject.judge(&damage, |world| world.fs.truncate(&path, len));
            }
        }
    }
}

#[test]
fn any_file_missing() {
    for subject in subjects() {
        for (path, _) in subject.files() {
            let damage = Damage { files: &[&path], what: "a removal".to_owned(), leaves_no_trace: false };
            assert_eq!(subject.judge(&damage, |world| world.fs.remove(&path)), None);

            let world = subject.world.fork(Crash::Process);
            world.fs.remove(&path).unwrap();
            damage.assert_named_by(&stepped(&world).open_or_create(DIR).unwrap_err());
            damage.assert_named_by(&stepped(&world).open_read_only(DIR).unwrap_err());
        }
    }
}

#[test]
fn any_two_files_swapped() {
    for subject in subjects() {
        let files = subject.files();
        for (at, (first, _)) in files.iter().enumerate() {
            for (second, _) in &files[..at] {
                let damage = Damage { files: &[first, second], what: "a swap".to_owned(), leaves_no_trace: false };
                assert_eq!(subject.judge(&damage, |world| world.fs.swap(first, second)), None);
            }
        }
    }
}

#[test]
fn any_file_replaced_by_one_of_a_database_with_the_same_history() -> Result<()> {
    for subject in subjects() {
        let twin = disk_image(&self::subject(2, subject.has_crashed)?.world);
        for (path, _) in subject.files() {
            let is_alike =
                |other: &&PathBuf| **other == path || has_extension(other, "sst") && has_extension(&path, "sst");
            for other in twin.keys().filter(is_alike) {
                // Of the two files that name the database, either may be the stranger.
                let files = [&*path, "CURRENT".as_ref()];
                let files = if path.ends_with("CURRENT") { &files[..] } else { &files[..1] };
                let replace = |world: &World| {
                    world.fs.remove(&path)?;
                    world.env().fs.create_new(&path)?.append(&twin[other])
                };
                let damage = Damage { files, what: "a replacement".to_owned(), leaves_no_trace: false };
                assert_eq!(subject.judge(&damage, replace), None);
            }
        }
    }
    Ok(())
}
