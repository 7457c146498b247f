//! Exports and single SST files. That RocksDB takes them is checked by `make test-import`.

use std::time::Duration;

use ebbdb::{Append, FamilyOptions, Stamp};
use ebbdb_rocksdb_files::{
    Change, Compression, EXPORT_INDEX, Export, ExportedFamily, SstReader, SstWriter, split_ttl_suffix,
};
use ebbdb_testkit::{Failure, Fault};

use super::*;

const OUT: &str = "/out";
const MINUTE: Duration = Duration::from_secs(60);

fn read_back(world: &World, family: &ExportedFamily) -> Vec<(Vec<u8>, Vec<u8>)> {
    let mut entries = Vec::new();
    for name in &family.files {
        let mut reader = SstReader::open_in(&world.env(), &Path::new(OUT).join(name), None).unwrap();
        while let Some((key, change)) = reader.next().unwrap() {
            let Change::Put(value) = change else { panic!("an export holds {change:?}") };
            entries.push((key.to_vec(), value.to_vec()));
        }
    }
    entries
}

fn filled(world: &World) -> Db {
    let db = builder(world).open_or_create(DB).unwrap();
    let family = db.family("../../etc/\"x\"", FamilyOptions::default().merge_operator(Append)).unwrap();
    (0..3000).for_each(|number| family.merge(format!("key-{:04}", number % 2000), number.to_string()).unwrap());
    family.delete_range("key-0100".."key-0200").unwrap();
    db.family("empty", FamilyOptions::default()).unwrap();
    db
}

#[test]
fn an_export_holds_the_live_entries_in_files_named_by_number() {
    for compression in [Compression::None, Compression::Snappy, Compression::Lz4] {
        let world = World::new(1);
        let db = filled(&world);
        let export = Export::new(&db).env(world.env()).compression(compression).file_bytes(5000);
        let exported = export.write(OUT, |_| {}).unwrap();
        let live = db.families()[0].iter().map(Result::unwrap).map(|(key, value)| (key.to_vec(), value.to_vec()));
        assert_eq!(read_back(&world, &exported[0]), Vec::from_iter(live));
        assert_eq!((exported[0].entries, exported[1].files.len()), (1900, 0));
        assert_eq!(exported[0].files[..2], ["000-000001.sst", "000-000002.sst"]);
        assert!(files(&world, OUT).keys().eq(exported[0].files.iter().chain([&EXPORT_INDEX.to_owned()])));
        let index = String::from_utf8(world.fs.read("/out/export.json").unwrap()).unwrap();
        assert!(
            index.contains(r#"{"name":"../../etc/\"x\"","comparator":"leveldb.BytewiseComparator","ttl_ms":null,"#)
        );
        assert_refused(export.write(OUT, |_| {}), ErrorKind::InvalidInput, "not empty");
    }
}

#[test]
fn a_failed_export_leaves_no_file() {
    let world = World::new(1);
    let export = Export::new(&filled(&world)).env(world.env()).file_bytes(5000);
    for failing in ["000-000002.sst", "export.json.draft"] {
        world.fs.inject(Fault::when(move |op| op.path.ends_with(failing), Failure::NoSpace));
        assert_refused(export.write(OUT, |_| {}), ErrorKind::NoSpace, failing);
        assert!(files(&world, OUT).is_empty());
    }
}

#[test]
fn times_become_suffixes_or_are_counted_as_lost() {
    let world = World::new(1);
    set_time(&world, 1_800_000_000);
    let db = builder(&world).open_or_create(DB).unwrap();
    let (expiring, now) = (db.family("expiring", FamilyOptions::default().ttl(10 * MINUTE)).unwrap(), db.now());
    expiring.put_for("deadline", "", 4 * MINUTE).unwrap();
    expiring.put_stamped("expired", "", Stamp::Written(now.minus(10 * MINUTE))).unwrap();
    expiring.put_stamped("written", "", Stamp::Written(now.minus(MINUTE))).unwrap();
    let lasting = db.family("lasting", FamilyOptions::default()).unwrap();
    lasting.put_for("deadline", "", MINUTE).and_then(|()| lasting.put("plain", "")).unwrap();
    let lost = |exported: &[ExportedFamily]| Vec::from_iter(exported.iter().map(|family| family.no_longer_expiring));

    let export = Export::new(&db).env(world.env());
    assert_eq!(lost(&export.write("/bare", |_| {}).unwrap()), [2, 1]);
    let exported = export.ttl_suffix(true).write(OUT, |_| {}).unwrap();
    assert_eq!(lost(&exported), [0, 1]);
    let times = read_back(&world, &exported[0]).into_iter().map(|(_, value)| split_ttl_suffix(&value).unwrap().1);
    assert_eq!(Vec::from_iter(times), [now.minus(6 * MINUTE), now.minus(MINUTE)]);

    let on_event_time = builder(&world).event_time().open_or_create("/events").unwrap();
    on_event_time.family("default", FamilyOptions::default()).unwrap().put("key", "").unwrap();
    let outcome = Export::new(&on_event_time).env(world.env()).ttl_suffix(true).write("/never", |_| {});
    assert_refused(outcome, ErrorKind::InvalidInput, "2013 to 2038");
}

#[test]
fn single_files_check_their_order_and_their_kind() {
    let (world, path) = (world_with("7.8-bzip2"), Path::new("/one.sst"));
    let (env, reversed) = (world.env(), || Some(std::sync::Arc::new(ReverseBytewise) as _));
    let mut writer = SstWriter::create_in(&env, path, reversed(), Compression::Lz4).unwrap();
    writer.add(b"b", Change::Merge(b"1")).unwrap();
    for key in [b"b", b"c"] {
        assert_refused(writer.add(key, Change::Delete), ErrorKind::InvalidInput, "ascending");
    }
    assert_refused(writer.delete_range(b"a", b"z"), ErrorKind::InvalidInput, "comes before");
    writer.delete_range(b"z", b"a").and_then(|()| writer.add(b"", Change::Delete)).unwrap();
    assert_eq!(writer.finish().unwrap(), world.fs.read(path).unwrap().len() as u64);

    assert_refused(SstReader::open_in(&env, path, None), ErrorKind::InvalidInput, "ReverseBytewiseComparator");
    let mut reader = SstReader::open_in(&env, path, reversed()).unwrap();
    assert!(reader.range_deletes().eq([(&b"z"[..], &b"a"[..])]));
    for expected in [Some((&b"b"[..], Change::Merge(b"1"))), Some((b"", Change::Delete)), None, None] {
        assert_eq!(reader.next().unwrap(), expected);
    }
    assert_refused(
        SstReader::open_in(&env, Path::new("/rocks/000008.sst"), None),
        ErrorKind::Corruption,
        "database's own",
    );
    let empty = SstWriter::create_in(&env, Path::new("/empty.sst"), None, Compression::None).unwrap();
    assert_refused(empty.finish(), ErrorKind::InvalidInput, "at least one entry");
}
