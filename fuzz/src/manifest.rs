//! The manifest, through opening a database on it. An input is a byte that chooses the database, and then edits.
//!
//! The edits are framed here and only separated in the input, so that a mutation may change their lengths.

use std::path::Path;

use ebbdb_base::Result;
use ebbdb_manifest::{MANIFEST, MANIFEST_NAME, read_manifest};

use crate::database::{DIR, IMAGE_COUNT, exercise, image, records, replace_records};

const SEPARATOR: &[u8] = b"\xFE|\xFE";

pub fn run(input: &[u8]) {
    let Some((&choice, mut rest)) = input.split_first() else { return };
    let mut edits = Vec::new();
    while let Some(at) = rest.windows(SEPARATOR.len()).position(|window| window == SEPARATOR) {
        edits.push(&rest[..at]);
        rest = &rest[at + SEPARATOR.len()..];
    }
    edits.push(rest);
    let world = image(choice);
    replace_records(&world, &Path::new(DIR).join(MANIFEST_NAME), MANIFEST, edits);
    exercise(&world);
}

/// Each manifest as it is, and as one snapshot.
pub fn seeds() -> Result<Vec<Vec<u8>>> {
    let mut seeds = Vec::new();
    for choice in 0..IMAGE_COUNT {
        let world = image(choice);
        let edits = records(&world, &Path::new(DIR).join(MANIFEST_NAME), MANIFEST)?;
        seeds.push([vec![choice], edits.join(SEPARATOR)].concat());
        let mut snapshot = vec![choice];
        read_manifest(&world.fs, Path::new(DIR))?.0.snapshot().encode(&mut snapshot);
        seeds.push(snapshot);
    }
    Ok(seeds)
}
