//! The rows that use the database which unlogged puts have filled, as the engine's own compaction left it.

use ebbdb_bench::data::{Dataset, Digest, Popularity};
use fastrand::Rng;

use super::model::{Model, digest};
use crate::row::Row;
use crate::script::{Call, Script, modify};
use crate::task::Task;

const ENTRIES_PER_SEEK: usize = 10;
const KEYS_PER_MULTI_GET: usize = 32;
const ENTRIES_PER_PREFIX_MAX: usize = 50;
const ENTRIES_PER_YCSB_SCAN_MAX: usize = 100;
const COLD_GETS: usize = 2000;

pub struct Planner<'a> {
    dataset: &'a Dataset,
    pub model: Model<'a>,
    rng: Rng,
    script: Script,
}

impl<'a> Planner<'a> {
    pub fn new(dataset: &'a Dataset) -> Self {
        Self { dataset, model: Model::new(&dataset.entries), rng: Rng::with_seed(2), script: Script::default() }
    }

    /// Rows must be planned in the order in which they run.
    pub fn task(&mut self, row: Row, operations: usize) -> Option<Task<'a>> {
        use Popularity::{Skewed, Uniform};
        // A seed for each row, so that its requests do not depend on which others were chosen.
        self.rng = Rng::with_seed(100 + row as u64);
        let (len, tenth) = (self.dataset.entries.len(), operations.div_ceil(10));
        let script = match row {
            Row::Disk => return Some(Task::MeasureDisk),
            Row::Scan => {
                return Some(Task::Scan {
                    is_backward: false,
                    entries: len,
                    expected: digest(self.model.ranked(0..len)),
                });
            }
            Row::ScanBack => {
                return Some(Task::Scan {
                    is_backward: true,
                    entries: len,
                    expected: digest(self.model.ranked(0..len).rev()),
                });
            }
            Row::GetThreads2 | Row::GetThreads8 => {
                let threads = if row == Row::GetThreads2 { 2 } else { 8 };
                return Some(Task::Scripts((0..threads).map(|_| self.gets(operations.div_ceil(threads))).collect()));
            }
            Row::Open => return Some(Task::Reopen(self.gets(1))),
            Row::GetCold | Row::OpenCold => {
                let script = self.gets(COLD_GETS.min(len / 1000 + 1));
                return Some(Task::Cold { script, times_open: row == Row::OpenCold });
            }
            Row::GetDuringWrites => {
                let writes = self.repeat(operations, |plan| plan.rewrite());
                return Some(Task::BesideWrites { reads: self.gets(operations), writes });
            }
            Row::GetUniform => self.gets(operations),
            Row::GetSkewed => self.repeat(operations, |plan| plan.get(Skewed)),
            Row::GetMissing => self.repeat(operations, Self::get_missing),
            Row::MultiGet => self.repeat(operations.div_ceil(KEYS_PER_MULTI_GET), Self::get_all),
            Row::Seek => self.repeat(tenth, |plan| plan.seek(false)),
            Row::SeekBack => self.repeat(tenth, |plan| plan.seek(true)),
            Row::Prefix => self.repeat(tenth, Self::prefix),
            Row::ReadModifyWrite => self.repeat(operations, Self::read_modify_write),
            Row::YcsbA => self.mix(operations, 50, |plan| plan.update(Skewed), |plan| plan.get(Skewed)),
            Row::YcsbB => self.mix(operations, 5, |plan| plan.update(Skewed), |plan| plan.get(Skewed)),
            Row::YcsbD => self.latest(operations),
            Row::YcsbE => self.mix(tenth, 5, |plan| drop(plan.insert()), Self::short_scan),
            Row::YcsbF => self.mix(operations, 50, Self::read_modify_write, |plan| plan.get(Skewed)),
            Row::Overwrite => self.repeat(len.min(5 * operations), |plan| plan.update(Uniform)),
            Row::Delete => self.repeat(len.min(5 * operations) / 2, Self::delete),
            Row::DeleteRange => self.repeat(tenth.min(len / 40), Self::delete_range),
            _ => return None,
        };
        Some(Task::Scripts(vec![script]))
    }

    pub fn gets(&mut self, count: usize) -> Script {
        self.repeat(count, |plan| plan.get(Popularity::Uniform))
    }

    fn repeat(&mut self, count: usize, mut add: impl FnMut(&mut Self)) -> Script {
        (0..count).for_each(|_| add(self));
        std::mem::take(&mut self.script)
    }

    fn mix(&mut self, count: usize, percent: u8, some: impl Fn(&mut Self), others: impl Fn(&mut Self)) -> Script {
        self.repeat(count, |plan| if plan.rng.u8(..100) < percent { some(plan) } else { others(plan) })
    }

    fn pick(&mut self, popularity: Popularity) -> usize {
        popularity.pick(&mut self.rng, self.dataset.entries.len())
    }

    fn get(&mut self, popularity: Popularity) {
        let index = self.pick(popularity);
        let (key, value) = self.model.entry(index);
        self.script.push(Call::Get, key, &[], value.map(Digest::of));
    }

    fn get_missing(&mut self) {
        self.script.push(Call::Get, &self.dataset.missing_key(&mut self.rng), &[], None);
    }

    fn get_all(&mut self) {
        let indexes: Vec<_> = (0..KEYS_PER_MULTI_GET).map(|_| self.pick(Popularity::Uniform)).collect();
        let entries = || indexes.iter().map(|&index| self.model.entry(index));
        let answer = digest(entries().map(|(_, value)| (&[][..], value.unwrap_or_default())));
        self.script.push(Call::GetAll(KEYS_PER_MULTI_GET as u8), self.model.entry(indexes[0]).0, &[], Some(answer));
        entries().skip(1).for_each(|(key, _)| self.script.push_key(key));
    }

    fn seek(&mut self, is_backward: bool) {
        let (first, limit) = (self.pick(Popularity::Uniform), ENTRIES_PER_SEEK as u8);
        let mut found: Vec<_> = self.model.ranked(first..first + ENTRIES_PER_SEEK).collect();
        if is_backward {
            found = self.model.ranked((first + 1).saturating_sub(ENTRIES_PER_SEEK)..first + 1).rev().collect();
        }
        let call = if is_backward { Call::ReadBack(limit) } else { Call::Read(limit) };
        self.script.push(call, found[0].0, &[], Some(digest(found.iter().copied())));
    }

    /// What a key shares with the third after it.
    fn prefix(&mut self) {
        let rank = self.pick(Popularity::Uniform);
        let keys: Vec<_> = self.model.ranked(rank..rank + 4).map(|(key, _)| key).collect();
        let shared = keys[0].iter().zip(keys[keys.len() - 1]).take_while(|(left, right)| left == right).count();
        let prefix = &keys[0][..shared];
        let (mut low, mut high) = (0, rank);
        while low < high {
            let middle = (low + high) / 2;
            let is_before = self.model.ranked(middle..middle + 1).all(|(key, _)| key < prefix);
            (low, high) = if is_before { (middle + 1, high) } else { (low, middle) };
        }
        let found = self.model.ranked(low..low + ENTRIES_PER_PREFIX_MAX).take_while(|(key, _)| key.starts_with(prefix));
        self.script.push(Call::ReadPrefix(ENTRIES_PER_PREFIX_MAX as u8), prefix, &[], Some(digest(found)));
    }

    fn short_scan(&mut self) {
        let (rank, count) = (self.pick(Popularity::Skewed), self.rng.usize(1..=ENTRIES_PER_YCSB_SCAN_MAX));
        let key = self.model.ranked(rank..rank + 1).next().map(|(key, _)| key).unwrap_or_default();
        self.script.push(Call::ReadAfresh(count as u8), key, &[], Some(self.model.digest_from(rank, count)));
    }

    fn read_modify_write(&mut self) {
        let index = self.pick(Popularity::Skewed);
        let (key, value) = self.model.entry(index);
        let mut value = value.unwrap_or_default().to_vec();
        self.script.push(Call::Modify, key, &[], Some(Digest::of(&value)));
        modify(&mut value);
        self.model.set(key, Some(value));
    }

    /// Gives a key the value that another was loaded with.
    fn put(&mut self, key: &[u8]) -> Digest {
        let (_, value) = self.dataset.entries.get(self.pick(Popularity::Uniform));
        self.script.push(Call::Put, key, value, None);
        self.model.set(key, Some(value.to_vec()));
        Digest::of(value)
    }

    fn update(&mut self, popularity: Popularity) {
        let (key, _) = self.dataset.entries.get(self.pick(popularity));
        self.put(key);
    }

    /// Writes a key's value again, so that readers beside it know their answers.
    fn rewrite(&mut self) {
        let index = self.pick(Popularity::Uniform);
        let (key, value) = self.model.entry(index);
        self.script.push(Call::Put, key, value.unwrap_or_default(), None);
    }

    fn insert(&mut self) -> (Vec<u8>, Digest) {
        let key = [self.dataset.missing_key(&mut self.rng), self.rng.u32(..).to_be_bytes().to_vec()].concat();
        let digest = self.put(&key);
        (key, digest)
    }

    /// Reads by Zipf's law in the order of age, from the newest.
    fn latest(&mut self, count: usize) -> Script {
        let (mut inserted, loaded) = (Vec::new(), self.dataset.entries.len());
        self.repeat(count, |plan| {
            if plan.rng.u8(..100) < 5 {
                return inserted.push(plan.insert());
            }
            let all = loaded + inserted.len();
            let index = all - 1 - Popularity::rank(&mut plan.rng, all);
            let (key, answer) = match index.checked_sub(loaded) {
                Some(at) => (&inserted[at].0[..], Some(inserted[at].1)),
                None => (plan.model.entry(index).0, plan.model.entry(index).1.map(Digest::of)),
            };
            plan.script.push(Call::Get, key, &[], answer);
        })
    }

    fn delete(&mut self) {
        let (key, _) = self.dataset.entries.get(self.pick(Popularity::Uniform));
        self.script.push(Call::Delete, key, &[], None);
        self.model.set(key, None);
    }

    fn delete_range(&mut self) {
        let first = self.pick(Popularity::Uniform);
        let keys: Vec<_> = self.model.ranked(first..first + ENTRIES_PER_SEEK + 1).map(|(key, _)| key).collect();
        let Some((end, deleted @ [start, ..])) = keys.split_last() else { return };
        self.script.push(Call::DeleteRange, start, end, None);
        deleted.iter().for_each(|key| self.model.set(key, None));
    }
}
