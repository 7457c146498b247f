//! Runs a writer and readers under `shuttle`, which switches threads at each publication and observation.
//!
//! That checks the order of publication. The memory ordering of each is fixed, in [`crate::sync`].

use std::cell::Cell;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use ebbdb_base::{
    Cursor, Direction, Edge, InternalEntry, KeyHash, KeyOrder, Kind, MemoryAccount, RangeDelete, SeqNo, Span, Stamp,
};
use shuttle::scheduler::{PctScheduler, RandomScheduler};
use shuttle::sync::{Mutex, MutexGuard};
use shuttle::{Config, Runner, thread};

use crate::order::Start;
use crate::sync::Published;
use crate::words::Words;
use crate::{Memtable, MemtableCursor, MemtableWriter};

const SCHEDULES: usize = 1000;

thread_local! {
    /// A reader observes once for each node that it visits, so this counts its work.
    static SWITCHES: Cell<u64> = const { Cell::new(0) };
}

pub(crate) fn switch() {
    SWITCHES.set(SWITCHES.get() + 1);
    thread::sleep(Duration::ZERO);
}

/// A lock that the checker can see.
#[derive(Debug, Default)]
pub(crate) struct RwLock<T>(Mutex<T>);

impl<T> RwLock<T> {
    pub(crate) fn new(value: T) -> Self {
        Self(Mutex::new(value))
    }

    pub(crate) fn read(&self) -> MutexGuard<'_, T> {
        self.write()
    }

    pub(crate) fn write(&self) -> MutexGuard<'_, T> {
        self.0.lock().unwrap()
    }
}

/// One scheduler switches often. The other switches seldom, and so fits a whole call into a narrow gap.
fn explore(race: impl Fn() + Clone + Send + Sync + 'static) {
    Runner::new(RandomScheduler::new_from_seed(1, SCHEDULES), Config::new()).run(race.clone());
    Runner::new(PctScheduler::new_from_seed(1, 3, SCHEDULES), Config::new()).run(race);
}

/// Write `seq`, from 1 on, goes to the key `keys[seq - 1]`, and has `value_bytes` that follow from `seq`.
#[derive(Clone)]
struct Script {
    keys: Vec<u8>,
    value_bytes: usize,
    /// How many writes there are before the readers start.
    prepared: usize,
}

impl Script {
    /// `read` runs on two threads, and is told how many writes had returned before it was called.
    fn race(self, read: fn(&Self, &Arc<Memtable>, usize)) {
        let script = Arc::new(self);
        explore(move || {
            let mut writer = MemtableWriter::new(KeyOrder::default(), &MemoryAccount::default(), 0);
            (1..=script.prepared).for_each(|seq| script.write(&mut writer, seq));
            let written = Arc::new(AtomicU64::new(script.prepared as u64));
            let readers = [(); 2].map(|()| {
                let (script, table, written) = (script.clone(), writer.table().clone(), written.clone());
                thread::spawn(move || (0..2).for_each(|_| read(&script, &table, written.observe() as usize)))
            });
            for seq in script.prepared + 1..=script.keys.len() {
                script.write(&mut writer, seq);
                written.publish(seq as u64);
            }
            readers.into_iter().for_each(|reader| reader.join().unwrap());
            read(&script, writer.table(), script.keys.len());
        });
    }

    fn write(&self, writer: &mut MemtableWriter, seq: usize) {
        let (key, value) = ([self.keys[seq - 1]], vec![seq as u8; self.value_bytes]);
        let version = InternalEntry { seq: SeqNo(seq as u64), kind: Kind::Put, stamp: Stamp::Timeless, value: &value };
        writer.insert(&key, KeyHash::of(&key), &version);
    }

    /// Checks that a version is whole and is this key's, and gives its number.
    fn seq_of(&self, key: &[u8], version: &InternalEntry<'_>) -> usize {
        let seq = version.seq.0 as usize;
        assert_eq!((key, version.value), (&self.keys[seq - 1..seq], &*vec![seq as u8; self.value_bytes]));
        seq
    }

    /// A get must find all the key's versions up to `written` or some later write, with no gap.
    fn check_get(&self, table: &Memtable, key: u8, written: usize) {
        let key = &[key];
        let found: Vec<_> = table.versions(key, KeyHash::of(key)).map(|version| self.seq_of(key, &version)).collect();
        let last = found.first().map_or(written, |&newest| newest.max(written));
        assert_eq!(found, (1..=last).rev().filter(|seq| self.keys[seq - 1] == key[0]).collect::<Vec<_>>());
    }
}

#[test]
fn a_grown_array_of_words_is_filled_before_it_is_seen() {
    explore(|| {
        let words = Arc::new(Words::default());
        let shared = words.clone();
        let reader = thread::spawn(move || {
            let mut least = 0;
            for _ in 0..3 {
                let seen: Vec<_> = shared.current().iter().map(Published::observe).collect();
                assert!(seen.len() >= least && seen.iter().all(|&word| word == seen.len() as u64), "{seen:?}");
                least = seen.len();
            }
        });
        for len in 1..=3 {
            words.replace(8 * (len + 1), &MemoryAccount::default().charge(0), |new| {
                new.iter().for_each(|word| word.store(len as u64, Relaxed))
            });
        }
        reader.join().unwrap();
    });
}

#[test]
fn the_hash_index_loses_no_key_while_it_grows() {
    Script { keys: (0..23).collect(), value_bytes: 1, prepared: 19 }.race(|script, table, written| {
        [0, 19, 20, 21, 22].into_iter().for_each(|key| script.check_get(table, key, written));
    });
}

/// The values are so large that each takes a new chunk, and the list of chunks grows too.
#[test]
fn a_chain_of_versions_is_whole_and_has_no_gap() {
    Script { keys: vec![0, 0, 0, 0, 0, 1, 0, 1, 0], value_bytes: 1000, prepared: 4 }.race(|script, table, written| {
        [0, 1].into_iter().for_each(|key| script.check_get(table, key, written));
    });
}

#[test]
fn the_list_of_writes_has_no_gap_and_gets_find_all_that_it_has() {
    Script { keys: vec![0, 1, 0, 2], value_bytes: 1, prepared: 0 }.race(|script, table, written| {
        let listed: Vec<_> = table.writes().map(|(key, version)| script.seq_of(key, &version)).collect();
        assert!(listed.len() >= written && listed.iter().copied().eq((1..=listed.len()).rev()), "{listed:?}");
        script.keys[..listed.len()].iter().rev().for_each(|&key| script.check_get(table, key, listed.len()));
    });
}

/// Each reader's seek splits chunks under the other's cursor, into two parts or into several.
#[test]
fn a_cursor_sees_each_earlier_key_once_while_others_catch_up() {
    let keys = vec![10, 20, 30, 40, 50, 60, 35, 5, 20, 65, 45, 36, 37, 38];
    Script { keys, value_bytes: 1, prepared: 6 }.race(|script, table, written| {
        let direction = if written.is_multiple_of(2) { Direction::Forward } else { Direction::Backward };
        let mut cursor = MemtableCursor::new(table.clone());
        let mut seen = Vec::new();
        let start = if direction == Direction::Forward { Edge::Min } else { Edge::Max };
        let mut has_key = cursor.seek(start, direction).unwrap();
        while has_key {
            seen.push(script.keys[script.seq_of(cursor.key(), &cursor.version()) - 1]);
            has_key = cursor.step(direction).unwrap();
        }
        assert!(seen.is_sorted_by(|left, right| left != right && (left < right) == (direction == Direction::Forward)));
        assert!(script.keys[..written].iter().all(|key| seen.contains(key)), "{seen:?} after {written} writes");
    });
}

fn put(writer: &mut MemtableWriter, key: u8, seq: u64) {
    let version = InternalEntry { seq: SeqNo(seq), kind: Kind::Put, stamp: Stamp::Timeless, value: &[] };
    writer.insert(&[key], KeyHash::of(&[key]), &version);
}

fn keys_seen(table: &Arc<Memtable>, reader: u64, direction: Direction) -> Vec<u8> {
    let mut cursor = MemtableCursor::new(table.clone());
    cursor.set_reader(SeqNo(reader));
    let start = if direction == Direction::Forward { Edge::Min } else { Edge::Max };
    let (mut seen, mut has_key) = (Vec::new(), cursor.seek(start, direction).unwrap());
    while has_key {
        let deleted_below = cursor.cover(cursor.key(), SeqNo(reader)).seq;
        if cursor.skip_newer(SeqNo(reader)).unwrap() && cursor.version().seq > deleted_below {
            seen.push(cursor.key()[0]);
        }
        has_key = cursor.step(direction).unwrap();
    }
    seen.sort_unstable();
    seen
}

#[test]
fn a_cursor_finds_the_keys_that_a_split_moves_under_it() {
    for direction in [Direction::Forward, Direction::Backward] {
        explore(move || {
            let mut writer = MemtableWriter::new(KeyOrder::default(), &MemoryAccount::default(), 0);
            (1..=4).for_each(|key| put(&mut writer, key, key.into()));
            let table = writer.table().clone();
            table.order_all_keys();
            let reader = thread::spawn(move || {
                let start = Start { edge: Edge::Before(&[4]), passed: None };
                table.all_keys.index(&table).read(start, direction, &table.arena, |keys| {
                    let nearest = if direction == Direction::Forward { keys.first() } else { keys.last() };
                    nearest.map(|&node| table.arena.node(node).key()[0])
                })
            });
            put(&mut writer, 0, 5);
            writer.table().order_all_keys();
            assert_eq!(reader.join().unwrap(), Some(if direction == Direction::Forward { 4 } else { 3 }));
        });
    }
}

#[test]
fn an_old_cursor_keeps_its_keys_while_a_new_one_removes_the_covered() {
    explore(|| {
        let mut writer = MemtableWriter::new(KeyOrder::default(), &MemoryAccount::default(), 0);
        let clear =
            |writer: &mut MemtableWriter, seq| writer.delete_range(RangeDelete { span: Span::ALL, seq: SeqNo(seq) });
        clear(&mut writer, 1);
        writer.table().note_covered_keys(100);
        (2..12).for_each(|key| put(&mut writer, key, key.into()));
        let readers = [Direction::Forward, Direction::Backward].map(|direction| {
            let table = writer.table().clone();
            thread::spawn(move || assert_eq!(keys_seen(&table, 11, direction), (2..12).collect::<Vec<_>>()))
        });
        clear(&mut writer, 12);
        put(&mut writer, 7, 13);
        assert_eq!(keys_seen(writer.table(), 13, Direction::Forward), [7]);
        readers.into_iter().for_each(|reader| reader.join().unwrap());
    });
}

#[test]
fn an_old_reader_visits_few_versions_of_a_hot_key() {
    const WRITES: u64 = 20_000;
    let mut config = Config::new();
    config.max_steps = shuttle::MaxSteps::None;
    Runner::new(RandomScheduler::new_from_seed(1, 1), config).run(|| {
        let mut writer = MemtableWriter::new(KeyOrder::default(), &MemoryAccount::default(), 0);
        (1..=WRITES).for_each(|write| put(&mut writer, 0, 3 * write));
        for reader in (0..3 * WRITES).step_by(211) {
            let before = SWITCHES.get();
            let mut versions = writer.table().versions(&[0], KeyHash::of(&[0]));
            versions.skip_newer(SeqNo(reader));
            assert_eq!(versions.next().map(|version| version.seq.0), (reader >= 3).then_some(reader / 3 * 3));
            assert_eq!(keys_seen(writer.table(), reader, Direction::Backward).len(), usize::from(reader >= 3));
            assert!(SWITCHES.get() - before < 500, "{} steps for the reader at {reader}", SWITCHES.get() - before);
        }
    });
}
