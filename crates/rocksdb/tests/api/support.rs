//! What the tests share.

use std::fmt::Display;
use std::path::{Path, PathBuf};

use ebbdb_rocksdb::{DB, Error, ErrorKind, IteratorMode, MergeOperands, Options};
use tempfile::TempDir;

pub const ALL: Option<&[u8]> = None;

/// A path that does not exist yet, and what removes it.
pub fn scratch() -> (TempDir, PathBuf) {
    let dir = tempfile::tempdir().unwrap();
    let path = dir.path().join("db");
    (dir, path)
}

pub fn creating(set: impl FnOnce(&mut Options)) -> Options {
    let mut options = Options::default();
    options.create_if_missing(true);
    options.create_missing_column_families(true);
    set(&mut options);
    options
}

pub fn append(_: &[u8], value: Option<&[u8]>, operands: &MergeOperands) -> Option<Vec<u8>> {
    Some(value.into_iter().chain(operands).flatten().copied().collect())
}

/// As `key=value key=value`.
pub fn listing(entries: impl Iterator<Item = Result<(Box<[u8]>, Box<[u8]>), Error>>) -> String {
    let show = |(key, value): (Box<[u8]>, Box<[u8]>)| format!("{}={}", key.escape_ascii(), value.escape_ascii());
    entries.map(|entry| show(entry.unwrap())).collect::<Vec<_>>().join(" ")
}

pub fn contents(db: &DB) -> String {
    listing(db.iterator(IteratorMode::Start))
}

pub fn files_ending(dir: &Path, end: &str) -> Vec<PathBuf> {
    let paths = std::fs::read_dir(dir).unwrap().map(|entry| entry.unwrap().path());
    paths.filter(|path| path.to_string_lossy().ends_with(end)).collect()
}

/// What a crash of the process would leave of an idle database.
pub fn copy_files(from: &Path, to: &Path) {
    std::fs::create_dir(to).unwrap();
    for path in files_ending(from, "") {
        let copy = to.join(path.file_name().unwrap());
        if path.is_dir() { copy_files(&path, &copy) } else { _ = std::fs::copy(&path, copy).unwrap() }
    }
}

#[track_caller]
pub fn assert_fails<T>(outcome: Result<T, Error>, kind: ErrorKind, words: impl Display) {
    let Err(error) = outcome else { panic!("it succeeded, and should have said {words}") };
    assert!(error.kind() == kind && error.as_ref().contains(&words.to_string()), "{error}");
}
