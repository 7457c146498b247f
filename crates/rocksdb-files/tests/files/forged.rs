//! Records that the `rocksdb` crate cannot make RocksDB write.

use ebbdb::{FamilyOptions, Style};
use ebbdb_rocksdb_files::{Change, Compression, Note, SstWriter};
use ebbdb_testkit::Rng;

use super::*;

/// A log of short records.
fn log(records: &[&[u8]]) -> Vec<u8> {
    let frame = |record: &&[u8]| {
        let summed = [&[1], *record].concat();
        let sum = crc32c::crc32c(&summed).rotate_right(15).wrapping_add(0xa282_ead8);
        [&sum.to_le_bytes()[..], &(record.len() as u16).to_le_bytes(), &summed].concat()
    };
    records.iter().flat_map(frame).collect()
}

/// A database with no tables, whose MANIFEST goes on with `edits`, and whose log has one batch of `count` writes.
fn forge(edits: &[&[u8]], count: u32, writes: &[u8]) -> World {
    let world = World::new(1);
    write_file(&world, "/rocks/CURRENT", b"MANIFEST-000001\n");
    write_file(&world, "/rocks/MANIFEST-000001", &log(&[&[&b"\x02\x00\x03\x09\x04\x00"[..]], edits].concat()));
    write_file(&world, "/rocks/000002.log", &log(&[&[&1u64.to_le_bytes()[..], &count.to_le_bytes(), writes].concat()]));
    world
}

#[test]
fn a_name_that_is_not_utf8_is_escaped() {
    let family = &b"\xc8\x01\x01\xc9\x01\x02a\xff"[..];
    let world = forge(&[family], 1, b"\x05\x01\x01k\x01v");
    assert_eq!(import(&world).into_new(DB, |_| {}).unwrap().notes, [Note::Renamed("a\\xff".into())]);
    assert_eq!(contents(&world, DB).unwrap(), "a\\xff\t6B\t76\n");

    let twins = forge(&[family, b"\xc8\x01\x02\xc9\x01\x05a\\xff"], 0, b"");
    assert_refused(import(&twins).into_new(DB, |_| {}), ErrorKind::Unsupported, "two families");
}

#[test]
fn an_unfinished_atomic_group_and_an_ignorable_tag_count_for_nothing() {
    let world = forge(&[b"\xff\x7f\x02hi", b"\xc8\x01\x01\xc9\x01\x01a\xac\x02\x01"], 1, b"\x18\x01k\x09v12345678");
    assert_eq!(import(&world).into_new(DB, |_| {}).unwrap().families.len(), 1);
    assert_eq!(pairs(builder(&world)), "k=v");
}

#[test]
fn what_cannot_be_imported_is_named() {
    let (unsupported, damaged) = (ErrorKind::Unsupported, ErrorKind::Corruption);
    for (world, kind, words) in [
        (forge(&[], 1, b"\x16\x01k\x02\x01\x00"), unsupported, "wide-column"),
        (forge(&[], 0, b"\x12"), unsupported, "WritePrepared"),
        (forge(&[], 1, b"\x11\x01k\x03\x00\x05v"), unsupported, "stacked BlobDB"),
        (forge(&[], 1, b"\x02\x01k\x01v"), unsupported, "no file names their merge operator"),
        (forge(&[b"\x01\x20leveldb.BytewiseComparator.u64ts"], 0, b""), unsupported, "timestamps"),
        (forge(&[b"\xf4\x03"], 0, b""), unsupported, "unknown tag 500"),
        (forge(&[], 2, b"\x01\x01k\x01v"), damaged, "as many writes"),
        (forge(&[b"\x87\x40\x04\x02\x02\x7f\x01"], 0, b""), damaged, "127 bytes of it were synced"),
    ] {
        assert_refused(import(&world).into_new(DB, |_| {}), kind, words);
    }
}

#[test]
fn a_later_log_may_follow_a_tear_only_if_no_write_is_lost() {
    let put = |seq: u64, key: u8| log(&[&[&seq.to_le_bytes()[..], b"\x01\0\0\0\x01\x01", &[key], b"\0"].concat()]);
    for next_seq in [2, 3] {
        let world = forge(&[], 0, b"");
        write_file(&world, "/rocks/000002.log", &[&put(1, b'a'), &put(2, b'b')[..10]].concat());
        write_file(&world, "/rocks/000003.log", &put(next_seq, b'c'));
        let outcome = import(&world).into_new(DB, |_| {});
        if next_seq == 2 {
            assert!(matches!(outcome.unwrap().notes[..], [Note::TornTail(_)]));
            assert_eq!(pairs(builder(&world)), "a= c=");
        } else {
            assert_refused(outcome, ErrorKind::Corruption, "a later one goes on");
        }
    }
}

/// A FIFO database of `tables` flushes, whose keys interleave. Each table has 100 keys, and their values name it.
fn fifo_database(tables: u64) -> World {
    let (scratch, mut rng, mut edits) = (World::new(1), Rng::new(1), Vec::new());
    let varint = |number: u64| [number as u8 | 0x80, (number >> 7) as u8 | 0x80, (number >> 14) as u8];
    scratch.env().create_dirs(ROCKS.as_ref()).unwrap();
    for table in 1..=tables {
        let path = format!("/rocks/{:06}.sst", 100 + table);
        let mut writer = SstWriter::create_in(&scratch.env(), path.as_ref(), None, Compression::None).unwrap();
        for key in 0..100 {
            let value: Vec<_> =
                [table].into_iter().chain((0..40).map(|_| rng.next_u64())).flat_map(u64::to_le_bytes).collect();
            writer.add(&[key, table as u8], Change::Put(&value)).unwrap();
        }
        let bound = |key: u8| [&[10, key, table as u8][..], &(table << 8 | 1).to_le_bytes()].concat();
        let (number, bytes, seq) = (varint(100 + table), varint(writer.finish().unwrap()), varint(table));
        edits.push([&[100, 0][..], &number, &bytes, &bound(0), &bound(99), &seq, &seq].concat());
    }
    let world = forge(&edits.iter().map(Vec::as_slice).collect::<Vec<_>>(), 0, b"");
    files(&scratch, ROCKS).iter().for_each(|(name, bytes)| write_file(&world, Path::new(ROCKS).join(name), bytes));
    write_file(&world, "/rocks/OPTIONS-000003", b"[CFOptions \"default\"]\ncompaction_style=kCompactionStyleFIFO\n");
    world
}

#[test]
fn a_fifo_family_at_its_limit_goes_on_to_drop_only_its_oldest_entries() {
    for (tables, dropped_most) in [(20, 1), (200, 10)] {
        let world = fifo_database(tables);
        import(&world).into_new(DB, |_| {}).unwrap();
        let db = builder(&world).open(DB).unwrap();
        db.settle().unwrap();
        let family = db.existing_family("default").unwrap();
        assert_eq!(family.iter().count() as u64, tables * 100);

        let limit = Style::Fifo { max_bytes: Some(family.stats().unwrap().disk_bytes), max_age: None };
        family.configure(FamilyOptions::default().style(limit)).unwrap();
        family.put([0, 0], [u8::MAX]).and_then(|()| db.flush()).and_then(|()| db.settle()).unwrap();
        let oldest = u64::from(family.iter().map(|entry| entry.unwrap().1[0]).min().unwrap());
        assert!((2..=1 + dropped_most).contains(&oldest), "the oldest table left is {oldest} of {tables}");
        assert_eq!(family.iter().count() as u64, (tables + 1 - oldest) * 100 + 1);
    }
}
