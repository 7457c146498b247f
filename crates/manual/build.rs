//! Writes each Rust block of the manual to `PAGE-NUMBER.rs`, as an expression, and lists them all in `examples.txt`.
#![allow(clippy::disallowed_methods, reason = "it reads the manual")]

use std::path::{Path, PathBuf};
use std::{env, fs, io};

fn main() -> io::Result<()> {
    let (readme, docs) = ("README.md", "docs");
    println!("cargo::rerun-if-changed={readme}\ncargo::rerun-if-changed={docs}");
    let out = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets it"));
    let mut pages = vec![PathBuf::from(readme)];
    for entry in fs::read_dir(docs)? {
        pages.push(entry?.path());
    }
    let mut names = String::new();
    for page in pages.iter().filter(|path| path.extension().is_some_and(|extension| extension == "md")) {
        for (name, expression) in examples_of(page)? {
            fs::write(out.join(format!("{name}.rs")), expression)?;
            names += &format!("{name}\n");
        }
    }
    fs::write(out.join("examples.txt"), names)
}

/// A block that defines a function has that function as its value.
fn examples_of(page: &Path) -> io::Result<Vec<(String, String)>> {
    let (text, stem) = (fs::read_to_string(page)?, page.file_stem().unwrap_or_default().display());
    let blocks = text.split("```rust").skip(1).filter_map(|rest| Some(rest.split_once("```")?.0));
    let example = |(number, code): (u32, &str)| {
        let function = code.lines().find_map(|line| Some(line.strip_prefix("fn ")?.split_once('(')?.0));
        (format!("{stem}-{number}"), format!("{{{code}{}}}", function.unwrap_or_default()))
    };
    Ok((1..).zip(blocks).map(example).collect())
}
