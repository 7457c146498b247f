//! The modules of the engine import one way, in the order in which `lib.rs` lists them.
#![allow(clippy::disallowed_methods, reason = "the sources are real files")]

use std::path::{Path, PathBuf};

fn source_dir() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("src")
}

/// The modules, lowest first.
fn layers() -> Vec<String> {
    let root = std::fs::read_to_string(source_dir().join("lib.rs")).unwrap();
    let declared = root.lines().filter_map(|line| line.trim_start_matches("pub ").strip_prefix("mod "));
    declared.filter_map(|name| name.strip_suffix(';')).map(str::to_owned).collect()
}

/// Each file under `path`, with its text less its comments.
fn code_under(path: &Path) -> Vec<(PathBuf, String)> {
    if path.is_dir() {
        return std::fs::read_dir(path).unwrap().flat_map(|entry| code_under(&entry.unwrap().path())).collect();
    }
    let path = path.with_extension("rs");
    let text = std::fs::read_to_string(&path).unwrap();
    vec![(path, text.lines().filter(|line| !line.trim_start().starts_with("//")).collect::<Vec<_>>().join("\n"))]
}

fn is_in_word(letter: char) -> bool {
    letter.is_alphanumeric() || letter == '_'
}

/// The word after each way up to the crate's root, in a file that is `depth` modules below it.
fn imports(code: &str, depth: usize) -> Vec<&str> {
    let ways_up = ["crate::".to_owned(), "super::".repeat(depth)];
    let starts = ways_up.iter().flat_map(|way| code.match_indices(way.as_str()).map(|(at, way)| at + way.len()));
    starts.map(|start| code[start..].split(|letter| !is_in_word(letter)).next().unwrap()).collect()
}

#[test]
fn a_module_imports_only_from_the_layers_below_it() {
    let layers = layers();
    assert!(layers.len() > 20, "{layers:?}");
    let mut faults = Vec::new();
    for (height, layer) in layers.iter().enumerate() {
        for (path, code) in code_under(&source_dir().join(layer)) {
            let depth = path.strip_prefix(source_dir()).unwrap().iter().count() - usize::from(path.ends_with("mod.rs"));
            // A name that is no module's is a re-export of the root, which would hide where it comes from.
            let is_allowed = |name: &&str| layers[..=height].iter().any(|lower| lower == name);
            let refused =
                imports(code.split("mod tests {").next().unwrap(), depth).into_iter().filter(|name| !is_allowed(name));
            faults.extend(refused.map(|name| format!("{} imports `crate::{name}`", path.display())));
        }
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

#[test]
fn no_part_is_given_the_whole_engine() {
    let layers = layers();
    let engine = layers.iter().position(|layer| layer == "engine").unwrap();
    for (height, layer) in layers.iter().enumerate() {
        for (path, code) in code_under(&source_dir().join(layer)) {
            let names_it = code.split(|letter| !is_in_word(letter)).any(|word| word == "Engine");
            assert!(height >= engine || !names_it, "{} names the engine", path.display());
            assert!(!code.contains(": &Engine"), "{} takes the engine", path.display());
        }
    }
}
