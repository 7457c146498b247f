//! A memtable against an ordered map.

use std::cmp::Ordering;
use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicIsize, Ordering::Relaxed};

use ebbdb_base::{
    Comparator, Cursor, Direction, Edge, EdgeRef, InternalEntry, KeyHash, KeyOrder, Kind, MemoryAccount, SeqNo, Stamp,
    Timestamp,
};
use ebbdb_memtable::{MemtableCursor, MemtableWriter};
use proptest::collection::vec;
use proptest::prelude::*;

/// The order of bytes, with none of the shortcuts that knowing so allows.
struct Opaque {
    is_hashable: bool,
}

impl Comparator for Opaque {
    fn name(&self) -> &str {
        "opaque"
    }

    fn compare(&self, left: &[u8], right: &[u8]) -> Ordering {
        left.cmp(right)
    }

    fn equal_means_same_bytes(&self) -> bool {
        self.is_hashable
    }
}

fn orders() -> [KeyOrder; 3] {
    let opaque = |is_hashable| KeyOrder::custom(Arc::new(Opaque { is_hashable }));
    [KeyOrder::default(), opaque(true), opaque(false)]
}

fn version(seq: u64, value: &[u8]) -> InternalEntry<'_> {
    let time = Timestamp::from_millis(seq << 20);
    let stamp = [Stamp::Timeless, Stamp::Written(time), Stamp::Deadline(time)][seq as usize % 3];
    InternalEntry { seq: SeqNo(seq), kind: [Kind::Put, Kind::Merge][seq as usize % 2], stamp, value }
}

struct Pair {
    writer: MemtableWriter,
    /// Each key's numbers and values, oldest first.
    model: BTreeMap<Vec<u8>, Vec<(u64, Vec<u8>)>>,
    written: Vec<Vec<u8>>,
}

impl Pair {
    fn new(order: KeyOrder, memory: &MemoryAccount) -> Self {
        Self { writer: MemtableWriter::new(order, memory, 0), model: BTreeMap::new(), written: Vec::new() }
    }

    fn insert(&mut self, key: &[u8], value: &[u8]) {
        self.written.push(key.to_vec());
        let seq = self.written.len() as u64;
        self.writer.insert(key, KeyHash::of(key), &version(seq, value));
        self.model.entry(key.to_vec()).or_default().push((seq, value.to_vec()));
    }

    fn expected(&self, key: &[u8]) -> impl Iterator<Item = InternalEntry<'_>> + use<'_> {
        self.model.get(key).into_iter().flatten().rev().map(|(seq, value)| version(*seq, value))
    }

    fn check_walks_from(&self, edge: EdgeRef<'_>, count: usize) {
        let is_after = |key: &&Vec<u8>| KeyOrder::default().is_after(key, edge);
        let forwards: Vec<_> = self.model.keys().filter(is_after).take(count).collect();
        let backwards: Vec<_> = self.model.keys().rev().filter(|key| !is_after(key)).take(count).collect();
        let mut cursor = MemtableCursor::new(self.writer.table().clone());
        for (direction, keys) in [(Direction::Forward, forwards), (Direction::Backward, backwards)] {
            let mut has_key = cursor.seek(edge, direction).unwrap();
            for key in &keys {
                assert_eq!(has_key.then(|| cursor.key()), Some(&key[..]), "{direction:?} from {edge:?}");
                for (at, version) in self.expected(key).enumerate() {
                    assert!((at == 0 || cursor.older().unwrap()) && cursor.version() == version);
                }
                assert!(!cursor.older().unwrap());
                has_key = cursor.step(direction).unwrap();
            }
            assert!(keys.len() == count || !has_key, "{direction:?} from {edge:?} goes on beyond the end");
        }
    }

    fn check_all(&self) {
        let table = self.writer.table();
        for key in self.model.keys().flat_map(|key| [key.clone(), [key, &[0][..]].concat()]) {
            assert!(table.versions(&key, KeyHash::of(&key)).eq(self.expected(&key)), "{key:?}");
        }
        assert!(table.writes().map(|(key, _)| key).eq(self.written.iter().rev()));
        assert_eq!(self.writer.key_count(), self.model.len());
        [Edge::Min, Edge::Max].into_iter().for_each(|edge| self.check_walks_from(edge, usize::MAX));
    }
}

/// Keys that tie on their heads: shared prefixes of every length around a head's, and tails that are mostly zeros.
fn awkward_key() -> impl Strategy<Value = Vec<u8>> {
    let prefix = (prop::sample::select(&[0, 0, 3, 4, 5, 7, 8, 9, 16, 17, 300][..]), prop_oneof![Just(0), Just(b'p')]);
    let tail = vec(prop_oneof![6 => Just(0), 1 => Just(1), 1 => Just(0xff)], 0..20);
    (prefix, tail).prop_map(|((len, byte), tail)| [vec![byte; len], tail].concat())
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 64, failure_persistence: None, ..ProptestConfig::default() })]

    /// A seek after few writes inserts them into the order, and one after many sorts anew.
    #[test]
    fn awkward_keys_keep_their_order_however_often_it_is_asked_for(
        steps in vec((awkward_key(), awkward_key()), 0..700),
        writes_per_seek in prop::sample::select(&[1, 3, 20, 150, 1000][..]),
        prefix in vec(any::<u8>(), 0..12),
    ) {
        for order in orders() {
            let mut pair = Pair::new(order, &MemoryAccount::default());
            for (at, (key, target)) in steps.iter().enumerate() {
                pair.insert(&[&prefix[..], key].concat(), target);
                if (at + 1) % writes_per_seek == 0 {
                    let target = [&prefix[..], target].concat();
                    pair.check_walks_from(if at % 3 == 0 { Edge::After(&target) } else { Edge::Before(&target) }, 6);
                }
            }
            pair.check_all();
        }
    }
}

#[test]
fn keys_that_differ_only_in_their_count_of_zeros_sort_by_length() {
    for prefix in [&b""[..], b"key", b"a prefix of several heads"] {
        let mut pair = Pair::new(KeyOrder::default(), &MemoryAccount::default());
        (0..101).for_each(|at| pair.insert(&[prefix, &vec![0; at * 37 % 101]].concat(), b""));
        pair.check_all();
    }
}

#[test]
fn an_order_that_is_kept_up_key_by_key_splits_its_leaves_at_either_end_and_between() {
    for order in orders() {
        let mut pair = Pair::new(order, &MemoryAccount::default());
        for at in 0..400u32 {
            for key in [100_000 + at, 50_000 - at, 60_000 + at * 7919 % 30_000].map(|number| format!("{number:012}")) {
                pair.insert(key.as_bytes(), b"");
                pair.check_walks_from(Edge::Before(key.as_bytes()), 2);
            }
        }
        pair.check_all();
    }
}

/// The order of bytes, which panics once after a given number of comparisons.
#[derive(Default)]
struct Failing {
    comparisons_left: AtomicIsize,
}

impl Comparator for Failing {
    fn name(&self) -> &str {
        "failing"
    }

    fn compare(&self, left: &[u8], right: &[u8]) -> Ordering {
        if self.comparisons_left.fetch_sub(1, Relaxed) == 1 {
            resume_unwind(Box::new("the comparator fails"));
        }
        left.cmp(right)
    }

    fn equal_means_same_bytes(&self) -> bool {
        true
    }
}

#[test]
fn a_comparator_that_panics_at_any_point_of_a_split_loses_no_key() {
    for comparisons in 1.. {
        let comparator = Arc::new(Failing::default());
        let mut pair = Pair::new(KeyOrder::custom(comparator.clone()), &MemoryAccount::default());
        (0..128u16).for_each(|at| pair.insert(&(at * 4).to_be_bytes(), b""));
        pair.check_walks_from(Edge::Min, 1);
        (0..70u16).for_each(|at| pair.insert(&(at * 4 + 1).to_be_bytes(), b""));
        comparator.comparisons_left.store(comparisons, Relaxed);
        if catch_unwind(AssertUnwindSafe(|| pair.check_walks_from(Edge::Min, 1))).is_ok() {
            return assert!(comparisons > 70);
        }
        pair.insert(&499u16.to_be_bytes(), b"");
        pair.check_all();
    }
}

#[test]
fn large_keys_and_values_come_back_whole_and_their_memory_is_counted_until_dropped() {
    let memory = MemoryAccount::default();
    let mut pair = Pair::new(KeyOrder::default(), &memory);
    // Around the first chunk, the largest node that shares one, and the largest shared chunk.
    let lens = [1 << 10, 512 << 10, 2 << 20].into_iter().flat_map(|len| [len - 40, len - 25, len - 24, len, len + 1]);
    let mut total = 0;
    for (at, len) in lens.enumerate() {
        let bytes: Vec<_> = (0..len).map(|offset: usize| (offset % 251 + at) as u8).collect();
        pair.insert(&[at as u8 % 4], &bytes);
        pair.insert(&bytes, b"small");
        total += 2 * len;
    }
    pair.check_all();
    assert!((total..total * 3 / 2).contains(&memory.used()), "{} bytes for {total}", memory.used());
    drop(pair);
    assert_eq!(memory.used(), 0);
}
