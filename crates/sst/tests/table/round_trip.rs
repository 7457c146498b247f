//! Whatever is written reads back the same, by every way of reading.

use ebbdb_base::{
    Access, Direction, Edge, EdgeRef, Fs, KeyHash, KeyOrder, Kind, RangeDelete, SeqNo, Span, Stamp, Timestamp,
};
use ebbdb_sst::{Find, ReadPattern, Salvage, Table, TableReader};
use ebbdb_testkit::Rng;
use proptest::prelude::*;

use crate::{Bench, Custom, Entry, OwnedVersion};

const DIRECTIONS: [Direction; 2] = [Direction::Forward, Direction::Backward];

#[derive(Clone, Copy, Debug)]
struct Shape {
    keys: usize,
    prefix_len: usize,
    key_len_max: usize,
    versions_max: usize,
    value_len_max: usize,
    is_noise: bool,
}

/// From few letters, so that keys share prefixes, extend one another, and hit the separators' special cases.
fn random_key(shape: &Shape, rng: &mut Rng) -> Vec<u8> {
    let mut key = vec![b'p'; shape.prefix_len];
    key.extend((0..rng.below(shape.key_len_max + 1)).map(|_| *rng.pick(b"\0\x01aAb\xFE\xFF")));
    key
}

fn random_entries(shape: &Shape, order: &KeyOrder, rng: &mut Rng) -> Vec<Entry> {
    let mut keys: Vec<_> = (0..shape.keys).map(|_| random_key(shape, rng)).collect();
    keys.sort_by(|left, right| order.compare(left, right));
    keys.dedup_by(|left, right| order.compare(left, right).is_eq());
    // Columns of every width, from none to the full 56 bits.
    let (seq_shift, time_shift) = (8 + rng.below(56), 8 + rng.below(56));
    let mut versions = || {
        let count = if rng.one_in(4) { 1 + rng.below(shape.versions_max) } else { 1 };
        let mut seqs: Vec<_> = (0..count).map(|_| SeqNo(rng.next_u64() >> seq_shift)).collect();
        seqs.sort_by(|left, right| right.cmp(left));
        let version = |seq| {
            let kind = *rng.pick(&[Kind::Put, Kind::Delete, Kind::Merge]);
            let time = Timestamp::from_millis(rng.next_u64() >> time_shift);
            let mut value = vec![b'v'; if kind == Kind::Delete { 0 } else { rng.below(shape.value_len_max + 1) }];
            if shape.is_noise {
                rng.fill(&mut value);
            }
            let stamp = *rng.pick(&[Stamp::Timeless, Stamp::Written(time), Stamp::Deadline(time)]);
            OwnedVersion { seq, kind, stamp, value }
        };
        seqs.into_iter().map(version).collect()
    };
    keys.into_iter().map(|key| (key, versions())).collect()
}

/// Reads up to `depth` versions, since a step must work from any of them.
#[track_caller]
fn assert_at(reader: &mut TableReader, table: &Table, has_key: bool, expected: Option<&Entry>, depth: usize) {
    assert_eq!(has_key, expected.is_some());
    let Some((key, versions)) = expected else { return };
    reader.load(table).unwrap();
    for (at, version) in versions.iter().enumerate().take(depth) {
        assert_eq!((reader.key(), reader.version()), (&key[..], version.borrowed()));
        assert_eq!(reader.older(table).unwrap(), at + 1 < versions.len());
    }
}

fn assert_scans(reader: &mut TableReader, table: &Table, entries: &[Entry], rng: &mut Rng) {
    for direction in DIRECTIONS {
        let mut has_key = reader.start(table, direction).unwrap();
        for at in 0..entries.len() {
            let entry = &entries[if direction == Direction::Forward { at } else { entries.len() - 1 - at }];
            assert_at(reader, table, has_key, Some(entry), *rng.pick(&[1, 2, usize::MAX]));
            has_key = reader.step(table, direction).unwrap();
        }
        assert!(!has_key);
    }
}

fn assert_seeks(reader: &mut TableReader, table: &Table, entries: &[Entry], edge: EdgeRef<'_>, order: &KeyOrder) {
    let split = entries.partition_point(|(key, _)| !order.is_after(key, edge));
    for (direction, first) in DIRECTIONS.into_iter().zip([split, split.wrapping_sub(1)]) {
        let has_key = reader.seek(table, edge, direction).unwrap();
        assert_at(reader, table, has_key, entries.get(first), 1);
        if has_key {
            let second = if direction == Direction::Forward { first + 1 } else { first.wrapping_sub(1) };
            let has_key = reader.step(table, direction).unwrap();
            assert_at(reader, table, has_key, entries.get(second), 1);
        }
    }
}

fn assert_salvages(bench: &Bench, table: &Table, entries: &[Entry]) {
    let file = bench.world.fs.open(table.path(), Access::Sequential).unwrap();
    let mut expected = entries.iter().flat_map(|(key, all)| all.iter().map(move |one| (&key[..], one.borrowed())));
    let salvage = Salvage::read(&*file, table.path(), table.id()).unwrap();
    let check = |find: Find<'_>| {
        let Find::Entry { key, version, .. } = find else { panic!("{find:?} in a sound table") };
        assert_eq!(Some((key, version)), expected.next());
        Ok(())
    };
    salvage.walk(check).unwrap();
    assert_eq!(expected.next(), None);
}

/// Returns the number of the last block.
fn round_trip(shape: Shape, custom: Option<Custom>, seed: u64) -> usize {
    let rng = &mut Rng::new(seed);
    let bench = Bench::new(custom, *rng.pick(&[Access::Mapped, Access::Random]));
    let (order, entries) = (&bench.order, random_entries(&shape, &bench.order, rng));
    let (file, table) = bench.finish(bench.writer(&entries));
    table.verify(file.checksum).unwrap();
    assert_salvages(&bench, &table, &entries);
    let reader = &mut TableReader::new(*rng.pick(&[ReadPattern::Lookups, ReadPattern::Streaming]));
    assert_scans(reader, &table, &entries, rng);

    let strangers: Vec<_> = (0..50).map(|_| random_key(&shape, rng)).chain([vec![], vec![0xFF; 20]]).collect();
    for key in entries.iter().map(|(key, _)| key).step_by(1 + entries.len() / 2000).chain(&strangers) {
        let expected = entries.binary_search_by(|(other, _)| order.compare(other, key)).ok().map(|at| &entries[at]);
        assert!(expected.is_none() || table.probe(KeyHash::of(key)).unwrap().may_contain());
        let is_found = reader.find(&table, key).unwrap();
        assert_at(reader, &table, is_found, expected, usize::MAX);
        assert_seeks(reader, &table, &entries, Edge::Before(key), order);
        assert_seeks(reader, &table, &entries, Edge::After(key), order);
    }
    assert_seeks(reader, &table, &entries, Edge::Min, order);
    assert_seeks(reader, &table, &entries, Edge::Max, order);
    reader.start(&table, Direction::Backward).unwrap();
    reader.block()
}

fn any_order() -> impl Strategy<Value = Option<Custom>> {
    prop::sample::select(&[None, None, Some(Custom::Descending), Some(Custom::IgnoringCase)][..])
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(48))]

    #[test]
    fn short_keys_in_many_blocks(
        keys in 0..1500usize, prefix_len in 0..20usize, key_len_max in 0..24usize, value_len_max in 0..200usize,
        is_noise: bool, custom in any_order(), seed: u64,
    ) {
        round_trip(Shape { keys, prefix_len, key_len_max, versions_max: 3, value_len_max, is_noise }, custom, seed);
    }

    #[test]
    fn versions_that_span_blocks(
        keys in 1..24usize, value_len_max in prop::sample::select(&[0, 30, 300][..]),
        is_noise: bool, custom in any_order(), seed: u64,
    ) {
        let shape = Shape { keys, prefix_len: 0, key_len_max: 3, versions_max: 700, value_len_max, is_noise };
        round_trip(shape, custom, seed);
    }

    #[test]
    fn keys_and_values_longer_than_a_block(
        keys in 1..40usize, prefix_len in prop::sample::select(&[0, 600, 9000][..]), key_len_max in 0..6000usize,
        value_len_max in 0..10_000usize, is_noise: bool, custom in any_order(), seed: u64,
    ) {
        round_trip(Shape { keys, prefix_len, key_len_max, versions_max: 6, value_len_max, is_noise }, custom, seed);
    }

    #[test]
    fn range_deletes_and_the_origin(ranges in prop::collection::vec((0..9u8, 1..9u8, 1..99u64), 1..20), origin: Vec<u8>) {
        let bench = Bench::new(None, Access::Mapped);
        let mut writer = bench.writer(&[]);
        for &(start, len, seq) in &ranges {
            let span = Span { start: Edge::Before(vec![start].into()), end: Edge::Before(vec![start + len].into()) };
            writer.add_range_delete(RangeDelete { span, seq: SeqNo(seq) });
        }
        writer.set_origin(origin.clone());
        let (_, table) = bench.finish(writer);
        prop_assert_eq!(&table.properties().origin, &origin);
        for key in 0..18 {
            let covering = ranges.iter().filter(|&&(start, len, seq)| (start..start + len).contains(&key) && seq <= 70);
            let newest = covering.map(|&(.., seq)| seq).max().unwrap_or(0);
            prop_assert_eq!(table.range_deletes().unwrap().covering_seq(&[key], SeqNo(70)), SeqNo(newest));
        }
    }
}

#[test]
fn an_index_of_three_levels() {
    for custom in [None, Some(Custom::Descending)] {
        let shape =
            Shape { keys: 8000, prefix_len: 3, key_len_max: 14, versions_max: 2, value_len_max: 900, is_noise: true };
        let last_block = round_trip(shape, custom, 7);
        assert!(last_block > 32 * 32, "the table has only {last_block} blocks");
    }
}

#[test]
fn every_count_of_blocks_around_a_full_index_node() {
    let bench = Bench::new(None, Access::Mapped);
    // A value this large has a block to itself.
    let version = OwnedVersion { seq: SeqNo(1), kind: Kind::Put, stamp: Stamp::Timeless, value: vec![0; 4096] };
    let all: Vec<Entry> = (0..1025u16).map(|key| ((2 * key).to_be_bytes().into(), vec![version.clone()])).collect();
    for blocks in [1, 2, 31, 32, 33, 1023, 1024, 1025] {
        let (_, table) = bench.finish(bench.writer(&all[..blocks]));
        let reader = &mut TableReader::new(ReadPattern::Lookups);
        for key in 0..=2 * blocks as u16 {
            assert_seeks(reader, &table, &all[..blocks], Edge::Before(&key.to_be_bytes()), &bench.order);
        }
        assert_eq!((reader.start(&table, Direction::Backward).unwrap(), reader.block()), (true, blocks - 1));
    }
}
