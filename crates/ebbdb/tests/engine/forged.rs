//! Manifests whose checksums are right and whose numbers are absurd.

use std::path::Path;

use ebbdb::Result;
use ebbdb_base::{Edge, FamilyId, Span};
use ebbdb_manifest::{Change, Edit, ManifestWriter, RunId, TableEntry, Tier, read_manifest};
use ebbdb_testkit::World;

use crate::support::{DIR, assert_holds, create, entries, fill, key, plain, reopen, stepped};

#[test]
fn sizes_beyond_those_of_the_files_do_not_overflow_a_picker() -> Result<()> {
    let world = World::new(1);
    let (db, data) = create(stepped(&world), plain())?;
    fill(&data, 0..20)?;
    db.close()?;
    let (mut catalog, _) = read_manifest(&world.fs, Path::new(DIR))?;
    let whole = catalog.entries().next().unwrap().clone();
    let piece = |number| TableEntry {
        span: Span { start: Edge::Before(key(number).into()), end: Edge::After(key(number).into()) },
        visible_bytes: (1 << 56) - 1,
        ..whole.clone()
    };
    let (family, run, mut edit) = (FamilyId(0), RunId(catalog.next_run), Edit::default());
    edit.add_run(family, run, (0..300).map(piece).collect());
    edit.push(Change::SetTier { family, run, tier: Tier::Level });
    catalog.apply(&edit)?;
    ManifestWriter::new(world.env(), Path::new(DIR), 0).rewrite(&catalog)?;

    let (db, data) = reopen(stepped(&world))?;
    db.settle()?;
    assert_holds(&data, &entries(0..20));
    Ok(())
}
