//! Shows that the simulation bites, and that the engine has no sync that it can do without.

#![allow(clippy::disallowed_methods, reason = "it reads the engine's source")]

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use ebbdb_testkit::{CheckpointSimulation, Simulation, SyncSite, Violation};

const SEEDS_MAX: u64 = 300;
const CALLS: [&str; 4] = [".sync()", ".sync_again(", ".sync_dir(", ".sync_through("];
/// The others reach a database's files only through the engine's API, or are the simulation itself.
const ENGINE_CRATES: [&str; 12] = [
    "base",
    "ratelimit",
    "memtable",
    "wal",
    "sst",
    "manifest",
    "tree",
    "compaction",
    "checkpoint",
    "directory",
    "repair",
    "ebbdb",
];

/// A file, from the workspace's root, and a line.
type Place = (PathBuf, u32);

fn place(site: &SyncSite) -> Place {
    (site.location.file().into(), site.location.line())
}

fn workspace() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..")
}

fn sites_in_source() -> BTreeSet<Place> {
    let mut sites = BTreeSet::new();
    for name in ENGINE_CRATES {
        scan_module(&Path::new("crates").join(name).join("src/lib.rs"), &mut sites);
    }
    sites
}

/// Finds the syncs in a module and its children, but not in tests, nor those that are charged to their callers.
fn scan_module(file: &Path, sites: &mut BTreeSet<Place>) {
    let source = fs::read_to_string(workspace().join(file)).unwrap();
    let is_root = file.ends_with("lib.rs") || file.ends_with("mod.rs");
    let children = if is_root { file.with_file_name("") } else { file.with_extension("") };
    let (mut attributes, mut tracks_caller) = (String::new(), false);
    for (number, line) in (1..).zip(source.lines().map(str::trim)).filter(|(_, line)| !line.starts_with("//")) {
        if line.starts_with("#[") {
            attributes += line;
            continue;
        }
        let attributes = std::mem::take(&mut attributes);
        let is_test = attributes.contains("cfg(test") || attributes.contains("cfg(all(test");
        let after = |keyword| line.split_whitespace().skip_while(|word| *word != keyword).nth(1);
        match after("mod").map(|name| name.strip_suffix(';')) {
            Some(None) if is_test => break,
            Some(Some(name)) if !is_test => {
                let child = [children.join(format!("{name}.rs")), children.join(name).join("mod.rs")];
                scan_module(child.iter().find(|child| workspace().join(child).exists()).unwrap(), sites);
            }
            _ => {}
        }
        if after("fn").is_some() {
            tracks_caller = attributes.contains("track_caller");
        }
        // The commit pipeline has a method of the same name, which is no call to a file.
        let line = line.replace("pipeline.sync()", "");
        if !tracks_caller && CALLS.iter().any(|call| line.contains(call)) {
            sites.insert((file.to_owned(), number));
        }
    }
}

/// Runs a seed, perhaps without one sync, and gives the syncs that it reaches.
type Run = fn(u64, Option<SyncSite>) -> Result<BTreeSet<SyncSite>, Violation>;

const ENGINE: Run = |seed, omitted_sync| Ok(Simulation { omitted_sync, ..Simulation::new(seed) }.run()?.sync_sites);
const CHECKPOINTS: Run =
    |seed, omitted_sync| Ok(CheckpointSimulation { omitted_sync, ..CheckpointSimulation::new(seed) }.run()?.sync_sites);

#[test]
fn leaving_out_any_sync_fails_the_simulation() {
    let in_source = sites_in_source();
    let (mut reached, mut needed) = (BTreeSet::new(), BTreeSet::new());
    // Those are left to the engine's own simulation, which is harder on them.
    let mut reached_by_engine = BTreeSet::new();
    for seed in 0..SEEDS_MAX {
        for (run, is_engine) in [(ENGINE, true), (CHECKPOINTS, false)] {
            if in_source.difference(&needed).all(|place| !is_engine && reached_by_engine.contains(place)) {
                continue;
            }
            for site in run(seed, None).unwrap() {
                reached.insert(place(&site));
                if is_engine {
                    reached_by_engine.insert(place(&site));
                } else if reached_by_engine.contains(&place(&site)) {
                    continue;
                }
                if !needed.contains(&place(&site)) && run(seed, Some(site)).is_err() {
                    println!("seed {seed} needs the {site}");
                    needed.insert(place(&site));
                }
            }
        }
    }
    assert!(!reached.is_empty(), "the simulation saw no sync");
    assert_eq!(reached, in_source, "the syncs that workloads reach are not those in the source");
    assert_eq!(needed, reached, "the simulation passes without some sync");
}
