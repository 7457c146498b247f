//! Writes a script, keeping a model of the database from which it takes the answers.

use std::collections::BTreeMap;
use std::mem;
use std::time::Duration;

use ebbdb_bench::data::{Digest, Entries, Lookups, Shape};
use fastrand::Rng;

use crate::script::{Action, Script, Step};

const TTL_MILLIS: u64 = 3_600_000;
/// Time moves all through a step, as a watermark does, so that a table's entries do not expire together.
const WRITES_PER_TICK: usize = 10;
const PROBED_STEPS: usize = 20;
const MISSING_GETS_PER_PROBE: usize = 5_000;
const AUDITED_KEYS: usize = 10_000;

pub struct Recorder {
    writes_per_ttl: Option<usize>,
    has_ascending_keys: bool,
    steps: Vec<Step>,
    step: Step,
    writes: usize,
    announced_millis: Option<u64>,
    /// For each key's number, the write that it last had. A write's number is also the seed of its value.
    last_write: Vec<Option<usize>>,
    /// The live writes, each with its key's number.
    live: BTreeMap<usize, usize>,
}

impl Recorder {
    pub fn new(writes_per_ttl: Option<usize>, has_ascending_keys: bool) -> Self {
        Self {
            writes_per_ttl,
            has_ascending_keys,
            steps: Vec::new(),
            step: Step::default(),
            writes: 0,
            announced_millis: None,
            last_write: Vec::new(),
            live: BTreeMap::new(),
        }
    }

    pub fn put(&mut self, number: usize) {
        self.record(Action::Put, &self.key(number), &value(self.writes));
        self.last_write.resize(self.last_write.len().max(number + 1), None);
        self.forget(number);
        self.last_write[number] = Some(self.writes);
        self.live.insert(self.writes, number);
        self.writes += 1;
    }

    pub fn get(&mut self, number: usize) {
        self.record(Action::Get(self.answer(number)), &self.key(number), &[]);
    }

    /// Takes the head of the queue, which must be `number`, seeking from the key taken before it.
    pub fn pop(&mut self, number: usize) {
        let mut head = Digest::default();
        head.add(&self.key(number), &value(self.last_write[number].expect("the head of the queue is live")));
        self.record(Action::Pop(head), &self.key(number.saturating_sub(1)), &[]);
        self.forget(number);
    }

    pub fn flush(&mut self) {
        while let Some((&write, &number)) = self.live.first_key_value()
            && self.millis_at(write) + TTL_MILLIS <= self.now_millis()
        {
            self.forget(number);
        }
        self.step.live_entries_after = self.live.len();
        self.steps.push(mem::take(&mut self.step));
    }

    pub fn finish(mut self, warm_up_steps: usize) -> Script {
        let mut rng = Rng::with_seed(2);
        // At random steps: a fixed stride could fall in with a style's cycle, and always see it at its best.
        for _ in 0..PROBED_STEPS {
            let step = rng.usize(warm_up_steps..self.steps.len());
            for _ in 0..MISSING_GETS_PER_PROBE {
                let key = self.key_of_id(2 * rng.u64(..self.last_write.len() as u64) + 1);
                self.steps[step].missing_gets.push(&key, None);
            }
        }
        let mut audit = Lookups::default();
        for number in (0..AUDITED_KEYS).map(|_| rng.usize(..self.last_write.len())) {
            audit.push(&self.key(number), self.answer(number));
        }
        let mut survivors = Entries::default();
        self.live.iter().for_each(|(&write, &number)| survivors.push(&self.key(number), &value(write)));
        Script {
            ttl: self.writes_per_ttl.map(|_| Duration::from_millis(TTL_MILLIS)),
            warm_up_steps,
            end_millis: self.now_millis(),
            audit,
            survivors,
            survivor_millis: self.live.keys().map(|&write| self.millis_at(write)).collect(),
            steps: self.steps,
        }
    }

    fn record(&mut self, action: Action, key: &[u8], value: &[u8]) {
        let now = self.writes_per_ttl.map(|_| self.millis_at(self.writes));
        let advance = if mem::replace(&mut self.announced_millis, now) == now { None } else { now };
        self.step.actions.push((advance, action));
        self.step.operands.push(key, value);
    }

    fn forget(&mut self, number: usize) {
        if let Some(write) = self.last_write[number].take() {
            self.live.remove(&write);
        }
    }

    /// Expiry reaches the model at each flush, so with a TTL this is right only just after one.
    fn answer(&self, number: usize) -> Option<Digest> {
        self.last_write[number].map(|write| Digest::of(&value(write)))
    }

    fn now_millis(&self) -> u64 {
        self.announced_millis.unwrap_or(0)
    }

    fn millis_at(&self, write: usize) -> u64 {
        let end_of_tick = (write / WRITES_PER_TICK + 1) * WRITES_PER_TICK;
        self.writes_per_ttl.map_or(0, |writes| end_of_tick as u64 * TTL_MILLIS / writes as u64)
    }

    /// Written keys have even ids, which leaves the odd ones missing among them.
    fn key(&self, number: usize) -> Vec<u8> {
        self.key_of_id(2 * number as u64)
    }

    fn key_of_id(&self, id: u64) -> Vec<u8> {
        if self.has_ascending_keys { Shape::Decimal.key(id) } else { Shape::Random.key(id) }
    }
}

fn value(write: usize) -> Vec<u8> {
    Shape::Random.value(write as u64)
}
