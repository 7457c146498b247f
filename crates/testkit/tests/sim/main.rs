//! Shows that each fault of the crash model can happen in the simulation, and that nothing else can.

mod controls;
mod faults;
mod names;
mod pages;
mod world;

use std::collections::BTreeSet;
use std::path::Path;

use ebbdb_base::{Fs, WriteFile};
use ebbdb_testkit::{Crash, SimFs, Survival};

const LOSE_ALL: Crash = Crash::PowerCut(Survival::Nothing);
const KEEP_ALL: Crash = Crash::PowerCut(Survival::Everything);

fn at(path: &str) -> &Path {
    Path::new(path)
}

/// Creates a file whose name and bytes are both synced.
fn durable(fs: &SimFs, path: &str, bytes: &[u8]) -> Box<dyn WriteFile> {
    let file = fs.create_new(at(path)).unwrap();
    file.append(bytes).unwrap();
    file.sync().unwrap();
    fs.sync_dir(at(path).parent().unwrap()).unwrap();
    file
}

/// Everything that `observe` sees over many power cuts.
fn outcomes<T: Ord>(fs: &SimFs, observe: impl Fn(&SimFs) -> T) -> BTreeSet<T> {
    (0..1000).map(|seed| observe(&fs.fork(Crash::PowerCut(Survival::Seeded(seed))))).collect()
}

/// Every file as `path=contents`.
fn describe(fs: &SimFs) -> String {
    let describe_file = |path: &Path| format!("{}={}", path.display(), fs.read(path).unwrap().escape_ascii());
    fs.files()
        .iter()
        .map(|path| describe_file(path).replace(std::path::MAIN_SEPARATOR, "/"))
        .collect::<Vec<_>>()
        .join(" ")
}

#[track_caller]
fn assert_power_cuts_leave(fs: &SimFs, expected: &[&str]) {
    assert_eq!(outcomes(fs, describe), expected.iter().map(|&image| image.to_owned()).collect());
}
