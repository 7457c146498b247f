//! Real files that are damaged or cut while they are open, and the limits of a process on mappings.
//!
//! Whatever could end in a signal, or changes the whole process, runs in a child.
#![cfg(target_os = "linux")]

use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use ebbdb::testing::Tuning;
use ebbdb::{Db, DbBuilder, Durability, ErrorKind, Family, Result, TableReads};

use crate::support::*;

/// Runs `test` in a process of its own, with an empty directory.
pub fn in_child(test: impl FnOnce(&Path) -> Result<()>) -> Result<()> {
    if let Some(dir) = child_dir() {
        return test(&dir);
    }
    let dir = tempfile::tempdir().unwrap();
    let output = child_in(dir.path()).output().unwrap();
    assert!(output.status.success(), "{}: {}", output.status, String::from_utf8_lossy(&output.stderr));
    Ok(())
}

fn builder(memory: usize) -> DbBuilder {
    let tuning = Tuning { has_threads: false, table_bytes_least: 64 << 20, ..Tuning::for_memory(256 << 20).unwrap() };
    Db::builder().memory(memory).tuning(Tuning { cache_bytes: 0, ..tuning })
}

/// Makes the family "data" with one table of `count` keys, each of which is its own value.
fn load(dir: &Path, count: usize) -> Result<()> {
    let db = builder(256 << 20).open_or_create(dir)?;
    let mut loader = db.family("data", plain())?.loader()?;
    (0..count).try_for_each(|number| loader.put(key(number), key(number)))?;
    loader.finish()?;
    db.close()
}

fn open(builder: DbBuilder, dir: &Path) -> Result<(Db, Family)> {
    let db = builder.open(dir)?;
    let data = db.existing_family("data")?;
    Ok((db, data))
}

fn last_file(dir: &Path, extension: &str) -> (PathBuf, File) {
    let paths = fs::read_dir(dir).unwrap().map(|entry| entry.unwrap().path());
    let path = paths.filter(|path| has_extension(path, extension)).max().unwrap();
    let file = File::options().write(true).open(&path).unwrap();
    (path, file)
}

/// How many of the gets fail. The others must be right.
fn failed_gets(data: &Family, numbers: impl Iterator<Item = usize>) -> usize {
    let fails = |&number: &usize| match data.get(key(number)) {
        Ok(value) => {
            assert_eq!(value.as_deref(), Some(&key(number)[..]), "key {number}");
            false
        }
        Err(error) => {
            assert!(error.kind() == ErrorKind::Corruption && error.path().is_some(), "{error:?}");
            true
        }
    };
    numbers.filter(fails).count()
}

#[test]
fn sectors_that_go_bad_in_an_open_table_give_no_wrong_answer() -> Result<()> {
    const KEYS: usize = 400_000;
    let dir = tempfile::tempdir().unwrap();
    load(dir.path(), KEYS)?;
    let (path, file) = last_file(dir.path(), "sst");
    let intact = fs::read(path).unwrap();
    // The small budget has no room for the filter, so that is read from the file again and again.
    for memory in [256 << 20, 1 << 20] {
        for reads in [TableReads::Mapped, TableReads::Pread] {
            let (db, data) = open(builder(memory).table_reads(reads), dir.path())?;
            assert_eq!(failed_gets(&data, 0..1), 0);
            for offset in (0..intact.len() - 512).step_by(16 << 10) {
                file.write_all_at(&[0; 512], offset as u64).unwrap();
            }
            assert!(failed_gets(&data, (0..KEYS).step_by(41)) > 0);
            assert_fails(db.verify(|_| {}), ErrorKind::Corruption, "checksum");
            file.write_all_at(&intact, 0).unwrap();
            assert_eq!(failed_gets(&data, (0..KEYS).step_by(41)), 0);
            assert!(db.resources().memory().table_bytes < memory as u64 / 3);
            db.close()?;
        }
    }
    Ok(())
}

#[test]
fn a_table_that_is_cut_while_open_gives_errors_until_it_is_whole_again() -> Result<()> {
    const KEYS: usize = 20_000;
    in_child(|dir| {
        load(dir, KEYS)?;
        let (path, file) = last_file(dir, "sst");
        let intact = fs::read(path).unwrap();
        for has_been_read in [false, true] {
            let (db, data) = open(builder(256 << 20), dir)?;
            assert!(db.resources().memory().mapped_bytes > 0);
            assert_eq!(failed_gets(&data, 0..has_been_read.into()), 0);
            file.set_len(10_000).unwrap();
            assert!(failed_gets(&data, (0..KEYS).step_by(7)) > KEYS / 14);
            assert_fails(scan(&data), ErrorKind::Corruption, ".sst");
            file.write_all_at(&intact, 0).unwrap();
            assert_eq!(failed_gets(&data, (0..KEYS).step_by(7)), 0);
            assert_eq!(scan(&data)?.len(), KEYS);
            db.close()?;
        }
        Ok(())
    })
}

#[test]
fn a_commit_to_a_mapped_log_that_has_lost_its_pages_fails() -> Result<()> {
    in_child(|_| {
        // Logs are mapped on tmpfs, whatever the directory for temporary files is on.
        let dir = tempfile::tempdir_in("/dev/shm").unwrap();
        let db = builder(256 << 20).durability(Durability::Logged).open_or_create(&dir)?;
        let data = db.family("data", plain())?;
        // A log is mapped only in a burst of commits, and a busy machine may break one up.
        eventually("a commit meets the cut", || {
            fill(&data, 0..2000).unwrap();
            last_file(dir.path(), "wal").1.set_len(0).unwrap();
            let Err(error) = data.put("refused", "") else { return data.delete("refused").is_err() };
            assert!(error.path().is_some_and(|path| has_extension(path, "wal")), "{error:?}");
            true
        });
        assert_eq!(data.get("refused")?, None);
        assert_fails(data.put("later", ""), ErrorKind::Stopped, "mapping");
        Ok(())
    })
}

#[test]
fn under_a_limit_on_address_space_nothing_is_mapped() -> Result<()> {
    if let Some(dir) = child_dir() {
        load(&dir, 1000)?;
        let (db, data) = open(builder(256 << 20), &dir)?;
        assert_eq!((failed_gets(&data, 0..1000), db.resources().memory().mapped_bytes), (0, 0));
        return Ok(());
    }
    let dir = tempfile::tempdir().unwrap();
    let child = child_in(dir.path());
    let mut limited = Command::new("sh");
    limited.args(["-c", "ulimit -v 2000000 && exec \"$@\"", "sh"]).arg(child.get_program()).args(child.get_args());
    let output = limited.envs(child.get_envs().filter_map(|(name, value)| Some((name, value?)))).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    Ok(())
}
