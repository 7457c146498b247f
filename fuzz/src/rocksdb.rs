//! The readers of RocksDB's files, with the fixtures of `ebbdb-rocksdb-files` as seeds.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use ebbdb::{Db, MergeOperator};
use ebbdb_base::{Access, Fs};
use ebbdb_rocksdb_files::testing::{Limits, count_entries};
use ebbdb_rocksdb_files::{Import, OptionsFile, ReverseBytewise, Source, SstReader, StockOperator};
use ebbdb_testkit::World;

use crate::write_file;

const ROCKS: &str = "/rocks";

/// The names and bytes of a directory's files.
type Files = Vec<(String, Vec<u8>)>;

static FIXTURES: LazyLock<Vec<Files>> = LazyLock::new(|| {
    let sorted = |dir: &Path| {
        let entries = fs::read_dir(dir).into_iter().flatten();
        let mut paths: Vec<PathBuf> = entries.map(|entry| entry.expect("the fixtures are readable").path()).collect();
        paths.sort();
        paths
    };
    let read = |path: &PathBuf| Some((path.file_name()?.to_str()?.to_owned(), fs::read(path).ok()?));
    let fixtures = sorted(&Path::new(env!("CARGO_MANIFEST_DIR")).join("../crates/rocksdb-files/tests/fixtures"));
    let files = fixtures.iter().map(|fixture| Files::from_iter(sorted(&fixture.join("db")).iter().filter_map(read)));
    files.filter(|files| !files.is_empty()).collect()
});

fn files_named(part: &str) -> impl Iterator<Item = Vec<u8>> {
    FIXTURES.iter().flatten().filter(move |(name, _)| name.contains(part)).map(|(_, bytes)| bytes.clone())
}

fn world_with<'a>(files: impl IntoIterator<Item = (&'a str, &'a [u8])>) -> World {
    let world = World::new(0);
    world.fs.create_dir(ROCKS.as_ref()).expect("the simulated disk has no faults");
    files.into_iter().for_each(|(name, bytes)| write_file(&world, &Path::new(ROCKS).join(name), bytes));
    world
}

/// An input is the whole file of a table.
pub fn run_table(input: &[u8]) {
    let (world, path) = (world_with([("table", input)]), Path::new("/rocks/table"));
    _ = count_entries(world.fs.open(path, Access::Sequential).expect("it was just written"));
    if let Ok(mut reader) = SstReader::open_in(&world.env(), path, None) {
        while let Ok(Some(_)) = reader.next() {}
    }
}

pub fn table_seeds() -> Vec<Vec<u8>> {
    files_named(".sst").collect()
}

/// An input is taken both as a MANIFEST and as an OPTIONS file.
pub fn run_metadata(input: &[u8]) {
    let world = world_with([("CURRENT", &b"MANIFEST-1\n"[..]), ("MANIFEST-1", input)]);
    _ = Source::new(ROCKS).env(world.env()).families();
    for family in OptionsFile::parse(input).families {
        if let Some(Ok(operator)) = family.code("merge_operator").map(StockOperator::parse) {
            _ = operator.merge(b"", None, &[family.name.as_bytes(), b"1,2"], &mut Vec::new());
        }
    }
}

pub fn metadata_seeds() -> Vec<Vec<u8>> {
    let matters = |line: &&[u8]| line.starts_with(b"[") || line.starts_with(b"  merge_operator");
    let shortened =
        |file: Vec<u8>| file.split_inclusive(|&byte| byte == b'\n').filter(matters).flatten().copied().collect();
    files_named("MANIFEST").chain(files_named("OPTIONS").map(shortened)).collect()
}

/// An input is a byte that chooses a fixture, one that chooses a file of it, one of settings, and that file's new bytes.
/// An import that succeeds must open, with as many entries as it reported.
pub fn run_import(input: &[u8]) {
    let Some((&[fixture, file, settings], bytes)) = input.split_first_chunk() else { return };
    let files = &FIXTURES[usize::from(fixture) % FIXTURES.len()];
    let replaced = (files[usize::from(file) % files.len()].0.as_str(), bytes);
    let world = world_with(files.iter().map(|(name, bytes)| (name.as_str(), bytes.as_slice())).chain([replaced]));
    let mut import = Import::new(Source::new(ROCKS).env(world.env()));
    if settings & 1 != 0 {
        import = import.limits(Limits { sorted_bytes: 2000, merged_runs: 3, operand_bytes: 50 });
    }
    if settings & 2 != 0 {
        import = import.ttl(None);
    }
    let Ok(imported) = import.into_new("/db", |_| {}) else { return };
    let db = Db::builder().env(world.env()).comparator(ReverseBytewise).open_read_only("/db").expect("it was imported");
    for family in imported.families {
        let entries = db.existing_family(&family.name).expect("it was imported").iter();
        assert_eq!(entries.map(|entry| entry.expect("it was imported")).fold(0, |count, _| count + 1), family.entries);
    }
}

pub fn import_seeds() -> Vec<Vec<u8>> {
    let seeds = (0..).zip(&*FIXTURES).flat_map(|(fixture, files)| {
        let data = (0..).zip(files).filter(|(_, (name, _))| name.contains('.') || name.starts_with("MANIFEST"));
        data.map(move |(file, (_, bytes))| [&[fixture, file, file % 2], bytes.as_slice()].concat())
    });
    seeds.collect()
}
