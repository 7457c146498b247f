//! Imports the directories in `tests/fixtures`, which `test-import --write-fixtures` had RocksDB write.

#![allow(clippy::disallowed_methods, reason = "the fixtures are real files")]

mod damage;
mod export;
mod forged;
mod interruption;
mod reading;
mod refusals;
mod volumes;

use std::collections::BTreeMap;
use std::fmt::Write;
use std::fs;
use std::path::{Path, PathBuf};

use ebbdb::env::Fs;
use ebbdb::{Db, DbBuilder, Error, ErrorKind, Result};
use ebbdb_rocksdb_files::testing::Limits;
use ebbdb_rocksdb_files::{Import, ReverseBytewise, Source};
use ebbdb_testkit::World;

const ROCKS: &str = "/rocks";
const DB: &str = "/db";
/// Small enough that the fixtures go through scratch tables.
const TIGHT: Limits = Limits { sorted_bytes: 1000, merged_runs: 2, operand_bytes: 50 };

fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures").join(name)
}

/// What RocksDB read from the fixture: family, key and value.
fn expected(name: &str) -> String {
    fs::read_to_string(fixture(name).join("expected.tsv")).unwrap()
}

fn write_file(world: &World, path: impl AsRef<Path>, bytes: &[u8]) {
    let (env, path) = (world.env(), path.as_ref());
    env.create_dirs(path.parent().unwrap()).unwrap();
    env.remove_if_present(path).unwrap();
    let file = world.fs.create_new(path).unwrap();
    file.append(bytes).and_then(|()| file.sync()).unwrap();
    env.sync_dir(path.parent().unwrap()).unwrap();
}

/// A machine that has the fixture in [`ROCKS`].
fn world_with(name: &str) -> World {
    let world = World::new(1);
    for file in fs::read_dir(fixture(name).join("db")).unwrap().map(Result::unwrap) {
        write_file(&world, Path::new(ROCKS).join(file.file_name()), &fs::read(file.path()).unwrap());
    }
    world
}

/// The name and bytes of each file in `dir` but the lock.
fn files(world: &World, dir: impl AsRef<Path>) -> BTreeMap<String, Vec<u8>> {
    let names = world.env().names_in(dir.as_ref()).unwrap().into_iter().filter(|name| name != "LOCK");
    names.filter_map(|name| world.fs.read(dir.as_ref().join(&name)).ok().map(|bytes| (name, bytes))).collect()
}

fn source(world: &World) -> Source {
    Source::new(ROCKS).env(world.env())
}

fn import(world: &World) -> Import {
    Import::new(source(world))
}

fn set_time(world: &World, seconds: u32) {
    let now = world.env().clock.wall();
    world.clock.step_wall(i64::from(seconds) * 1000 - now.as_millis() as i64);
}

fn builder(world: &World) -> DbBuilder {
    Db::builder().env(world.env()).comparator(ReverseBytewise)
}

/// As in `expected.tsv`, with the families in the order given.
fn listing(families: impl IntoIterator<Item = ebbdb::Family>) -> String {
    let hex = |bytes: &[u8]| bytes.iter().map(|byte| format!("{byte:02X}")).collect::<String>();
    let mut lines = String::new();
    for family in families {
        for (key, value) in family.iter().map(Result::unwrap) {
            writeln!(lines, "{}\t{}\t{}", family.name(), hex(&key), hex(&value)).unwrap();
        }
    }
    lines
}

/// What the database in `dir` holds, by the families' names.
fn contents(world: &World, dir: &str) -> Result<String> {
    let mut families = builder(world).open_read_only(dir)?.families();
    families.sort_by_key(|family| family.name().to_owned());
    Ok(listing(families))
}

/// The entries of the default family in [`DB`], such as `a=1 b=2`.
fn pairs(builder: DbBuilder) -> String {
    let family = builder.open_read_only(DB).unwrap().existing_family("default").unwrap();
    let pairs = family
        .iter()
        .map(Result::unwrap)
        .map(|(key, value)| format!("{}={}", key.escape_ascii(), value.escape_ascii()));
    pairs.collect::<Vec<_>>().join(" ")
}

#[track_caller]
fn assert_refused<T>(outcome: Result<T>, kind: ErrorKind, words: &str) -> Error {
    let error = outcome.err().expect("it should have been refused");
    assert!(error.kind() == kind && error.to_string().contains(words), "{error:?}");
    error
}
