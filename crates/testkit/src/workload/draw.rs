//! Turns choices into operations.

use std::ops::Bound;
use std::time::Duration;

use bytes::Bytes;
use ebbdb::testing::Tuning;
use ebbdb::{Durability, Lock, Style, TableReads};

use super::dice::Dice;
use super::op::*;
use super::shapes::Mix;

const MINUTE: Millis = 60_000;
const DAY: Millis = 24 * 60 * MINUTE;
const SLOTS: usize = 3;

type Kind = (usize, fn(&mut Draw<'_>) -> Op);

/// Each kind of operation, with its usual weight.
pub(super) const KINDS: &[Kind] = &[
    (60, |draw| draw.single(Draw::put)),
    (30, |draw| draw.single(Draw::merge)),
    (20, |draw| draw.single(|_, key| Write::Delete(key))),
    (8, |draw| draw.single(Draw::delete_range)),
    (20, |draw| draw.batch()),
    (8, |draw| draw.sweep()),
    (2, |draw| draw.pile()),
    (4, |draw| Op::Queue(draw.family(), draw.dice.pick(&[End::Front, End::Back]), draw.dice.pick(&[1, 3, 12]))),
    (3, |draw| draw.load()),
    (15, |draw| Op::Read(draw.family(), draw.maybe(2, Draw::slot), Read::Get(draw.key()))),
    (5, |draw| Op::Read(draw.family(), draw.maybe(2, Draw::slot), Read::MultiGet(draw.several(12, Draw::key)))),
    (15, |draw| Op::Read(draw.family(), draw.maybe(2, Draw::slot), draw.iterate())),
    (10, |draw| Op::Read(draw.family(), draw.maybe(2, Draw::slot), Read::Walk(draw.scope(), draw.moves()))),
    (4, |draw| Op::OpenCursor(draw.slot(), draw.family(), draw.maybe(3, Draw::slot), draw.scope())),
    (10, |draw| Op::MoveCursor(draw.slot(), draw.moves())),
    (2, |draw| Op::DropCursor(draw.slot())),
    (8, |draw| Op::Snapshot(draw.slot())),
    (6, |draw| Op::DropSnapshot(draw.slot())),
    (5, |_| Op::ReadAll),
    (2, |draw| Op::CreateFamily(draw.family(), draw.family_spec())),
    (4, |draw| Op::Configure(draw.family(), Options { ttl: Some(draw.ttl()), ..Options::default() })),
    (3, |draw| Op::Configure(draw.family(), draw.options())),
    (2, |draw| Op::DropFamily(draw.family())),
    (4, |_| Op::Sync),
    (10, |_| Op::Flush),
    (4, |draw| Op::Compact(draw.family(), draw.bounds())),
    (2, |draw| Op::Reclaim(draw.family(), draw.maybe(3, Draw::lifetime))),
    (25, |draw| Op::Step(draw.dice.pick(&[1, 1, 2, 6]))),
    (10, |draw| Op::StepCompaction(draw.dice.pick(&[1, 1, 2, 6]))),
    (4, |_| Op::Settle),
    (1, |_| Op::Verify),
    (20, |draw| if draw.mix.has_event_time { Op::AdvanceTime(draw.pause()) } else { Op::Wait(draw.pause()) }),
    (2, |draw| Op::Wait(draw.dice.pick(&[300, 1000, 10_000, 6 * MINUTE, 6 * MINUTE, 31 * DAY]))),
    (3, |draw| Op::StepClock(draw.clock_step())),
    (3, |draw| Op::Reopen(draw.opening())),
    (2, |_| Op::OpenReadOnly),
    (1, |_| Op::Repair),
    (2, |draw| draw.load_all()),
    (25, |draw| draw.transact()),
    (8, |_| Op::CatchUp),
    (2, |draw| {
        Op::WrongClock(
            draw.dice.pick(&[400 * DAY.cast_signed(), 2 * MINUTE.cast_signed(), -400 * DAY.cast_signed()]),
            draw.dice.one_in(2),
        )
    }),
    (1, |draw| Op::Flood(draw.family(), draw.dice.pick(&[6, 16, 28]))),
    (2, |_| Op::Upload),
    (2, |draw| draw.damage()),
];

pub(super) struct Draw<'a> {
    pub dice: Dice<'a>,
    pub mix: &'a Mix,
}

impl Draw<'_> {
    pub fn setup(&mut self) -> Setup {
        let (has_event_time, opening) = (self.mix.has_event_time, self.opening());
        let has_slow_disk = self.dice.one_in(2);
        let families = (0..self.mix.families).map(|_| self.family_spec()).collect();
        Setup { has_event_time, has_slow_disk, opening, families }
    }

    pub fn op(&mut self) -> Op {
        if self.mix.is_growing && self.dice.one_in(4) {
            return if self.dice.one_in(3) { Op::Step(6) } else { Op::Flush };
        }
        match KINDS[self.dice.weighted(&self.mix.weights)].1(self) {
            Op::Compact(..) | Op::DropFamily(_) if self.mix.is_growing => Op::Settle,
            op => op,
        }
    }

    fn maybe<T>(&mut self, one_in: usize, draw: impl FnOnce(&mut Self) -> T) -> Option<T> {
        self.dice.one_in(one_in).then(|| draw(self))
    }

    fn several<T>(&mut self, most: usize, mut draw: impl FnMut(&mut Self) -> T) -> Vec<T> {
        (0..self.dice.below(most + 1)).map(|_| draw(self)).collect()
    }

    fn family(&mut self) -> FamilyNo {
        self.dice.below(self.mix.families) as FamilyNo
    }

    fn slot(&mut self) -> Slot {
        self.dice.below(SLOTS) as Slot
    }

    fn durability(&mut self) -> Durability {
        self.dice.pick(&[Durability::Logged, Durability::Logged, Durability::Unlogged, Durability::Synced])
    }

    fn key(&mut self) -> Bytes {
        self.mix.key(self.dice.below(self.mix.keys))
    }

    /// A key, or something just beside one.
    fn near_key(&mut self) -> Bytes {
        let key = self.key();
        match self.dice.below(8) {
            5 => key.slice(..key.len().saturating_sub(1)),
            6 => [&key[..], &[0]].concat().into(),
            7 => [&key[..], &[0xFF]].concat().into(),
            _ => key,
        }
    }

    fn bound(&mut self) -> Bound<Bytes> {
        match self.dice.below(5) {
            0 => Bound::Unbounded,
            1 | 2 => Bound::Included(self.near_key()),
            _ => Bound::Excluded(self.near_key()),
        }
    }

    fn bounds(&mut self) -> Bounds {
        if self.dice.one_in(4) { (Bound::Unbounded, Bound::Unbounded) } else { (self.bound(), self.bound()) }
    }

    fn value(&mut self) -> Value {
        let number = self.dice.byte();
        let most = self.mix.value_bytes_max;
        Value(self.dice.pick(&[3, 1, 0, 8, most / 40, most / 10, most / 3, most]), number)
    }

    fn life(&mut self) -> Life {
        if !self.mix.has_stamps {
            return Life::Usual;
        }
        let offset = |draw: &mut Self| draw.lifetime() as i64 - 6 * draw.mix.tick as i64;
        match self.dice.below(6) {
            0..3 => Life::Usual,
            3 => Life::For(self.lifetime()),
            4 => Life::Written(offset(self)),
            _ => Life::Deadline(offset(self)),
        }
    }

    fn lifetime(&mut self) -> Millis {
        self.mix.tick * self.dice.pick(&[10, 1, 2, 3, 5, 20, 60])
    }

    fn ttl(&mut self) -> Option<Millis> {
        (self.dice.one_in(4) == self.mix.is_growing).then(|| self.lifetime())
    }

    fn pause(&mut self) -> Millis {
        self.mix.tick * self.dice.pick(&[1, 1, 1, 1, 0, 2, 3, 10])
    }

    fn clock_step(&mut self) -> i64 {
        let size = self.dice.pick(&[self.mix.tick, 5 * self.mix.tick, 30_000, 2 * MINUTE, DAY]) as i64;
        self.dice.pick(&[size, -size])
    }

    fn put(&mut self, key: Bytes) -> Write {
        Write::Put(key, self.value(), self.life())
    }

    fn merge(&mut self, key: Bytes) -> Write {
        Write::Merge(key, self.value())
    }

    /// Half of them take only the keys that begin with `key`, so that the family is not always nearly empty.
    fn delete_range(&mut self, key: Bytes) -> Write {
        let end = [&key[..], b"b"].concat().into();
        let is_wide = !self.mix.is_growing && self.dice.one_in(2);
        Write::DeleteRange(if is_wide {
            (self.bound(), self.bound())
        } else {
            (Bound::Included(key), Bound::Excluded(end))
        })
    }

    fn write(&mut self, key: Bytes) -> Write {
        match self.dice.below(10) {
            0..4 => self.put(key),
            4..7 => self.merge(key),
            7..9 => Write::Delete(key),
            _ => self.delete_range(key),
        }
    }

    fn single(&mut self, write: fn(&mut Self, Bytes) -> Write) -> Op {
        let key = self.key();
        Op::Write(self.family(), write(self, key), self.maybe(3, Self::durability))
    }

    fn batch(&mut self) -> Op {
        let (durability, advance) = (self.durability(), self.maybe(5, Self::pause));
        Op::Batch(self.several(4, |draw| (draw.family(), draw.any_write())), advance, durability)
    }

    /// Many keys, each with a value that is like `value` and small enough for there to be many.
    fn entries(&mut self) -> Vec<(Bytes, Value, Life)> {
        let (first, stride) = (self.dice.below(self.mix.keys), self.dice.pick(&[1, 1, 3, 7]));
        let (count, Value(len, number)) = (self.dice.pick(&[2, 0, 6, 20, 150]).min(self.mix.keys), self.value());
        let (len, lives) = (len.min(20_000 / count.max(1)), [self.life(), self.life()]);
        let entry = |at| (self.mix.key(first + at * stride), Value(len, number.wrapping_add(at as u8)), lives[at % 2]);
        (0..count).map(entry).collect()
    }

    /// A batch that does the same to many keys.
    fn sweep(&mut self) -> Op {
        let (family, kind) = (self.family(), self.dice.below(4));
        let write = |(key, value, life)| match kind {
            0 | 1 => (family, Write::Put(key, value, life)),
            2 => (family, Write::Merge(key, value)),
            _ => (family, Write::Delete(key)),
        };
        Op::Batch(self.entries().into_iter().map(write).collect(), None, self.durability())
    }

    /// A batch of many operands for one key.
    fn pile(&mut self) -> Op {
        let (family, key) = (self.family(), self.key());
        let writes = (0..self.dice.pick(&[10, 80])).map(|number| (family, Write::Merge(key.clone(), Value(1, number))));
        Op::Batch(writes.collect(), None, self.durability())
    }

    fn load(&mut self) -> Op {
        Op::Load(self.family(), self.entries(), !self.dice.one_in(6))
    }

    fn load_all(&mut self) -> Op {
        Op::LoadAll(self.several(3, |draw| (draw.family(), draw.several(3, Self::any_write))))
    }

    fn damage(&mut self) -> Op {
        let harm = self.dice.pick(&[Harm::FlippedBit, Harm::ZeroedSector, Harm::Cut, Harm::Swapped]);
        Op::Damage(harm, self.dice.below(1 << 16) as u16)
    }

    fn any_write(&mut self) -> Write {
        let key = self.key();
        self.write(key)
    }

    fn transact(&mut self) -> Op {
        let isolation = Isolation { takes_locks: self.dice.one_in(2), has_snapshot: self.dice.one_in(2) };
        let step = |draw: &mut Self| match draw.dice.below(24) {
            0..8 => TransactionStep::Write(draw.family(), draw.any_write()),
            8..10 => {
                TransactionStep::Claim(draw.family(), draw.key(), draw.dice.pick(&[Lock::Exclusive, Lock::Shared]))
            }
            10..12 => TransactionStep::Read(draw.family(), Read::Get(draw.key())),
            12..14 => TransactionStep::Read(draw.family(), draw.iterate()),
            14 => TransactionStep::Read(draw.family(), Read::Walk(draw.scope(), draw.moves())),
            15 => TransactionStep::SetSavepoint,
            16 => TransactionStep::RollbackToSavepoint,
            17..19 => TransactionStep::Prepare(draw.durability()),
            19..22 => TransactionStep::Commit(draw.durability()),
            22 => TransactionStep::Rollback,
            _ => TransactionStep::Drop,
        };
        Op::Transact(self.slot(), isolation, self.several(5, step))
    }

    /// For a workload that is to grow: a load that dwarfs the flushes after it.
    pub fn foundation(&mut self) -> Option<Op> {
        let len = self.dice.pick(&[60, 200, 1000]);
        let entry = |at: usize| (self.mix.key(3 * at), Value(len, at as u8 | 1), Life::Usual);
        self.mix.is_growing.then(|| Op::Load(0, (0..250).map(entry).collect(), true))
    }

    fn scope(&mut self) -> Scope {
        if self.dice.one_in(3) { Scope::Prefix(self.near_key()) } else { Scope::Range(self.bounds()) }
    }

    fn iterate(&mut self) -> Read {
        let assorted = self.dice.byte();
        Read::Iterate(self.scope(), self.dice.pick(&[0, u8::MAX, assorted]))
    }

    fn moves(&mut self) -> Vec<Move> {
        self.several(12, |draw| match draw.dice.below(12) {
            0..3 => Move::Next,
            3..6 => Move::Previous,
            6 => Move::First,
            7 => Move::Last,
            8..10 => Move::Seek(draw.near_key()),
            _ => Move::SeekForPrevious(draw.near_key()),
        })
    }

    fn family_spec(&mut self) -> FamilySpec {
        let operators = [None, None, Some(Operator::Append), Some(Operator::Counter), Some(Operator::Brackets)];
        FamilySpec {
            order: self.dice.pick(&[Order::Bytewise, Order::Bytewise, Order::Reversed, Order::Caseless]),
            operator: self.dice.pick(&operators),
            options: self.options(),
        }
    }

    fn options(&mut self) -> Options {
        if self.mix.is_growing && !self.dice.one_in(4) {
            return Options::default();
        }
        Options {
            ttl: self.maybe(2, Self::ttl),
            style: (!self.dice.one_in(4)).then(|| self.style()),
            jitter: self.maybe(6, |draw| draw.pause()),
            period: self.maybe(4, |draw| draw.ttl().map(|period| period.max(1000))),
            has_filter: self.dice.one_in(8),
        }
    }

    fn style(&mut self) -> Option<Style> {
        let fifo = |max_bytes, max_age| Some(Style::Fifo { max_bytes, max_age });
        match self.dice.below(12) {
            0 => None,
            1..5 => Some(Style::Leveled),
            5..8 => Some(Style::Universal),
            8..10 => fifo(None, None),
            10 => fifo(Some(self.dice.pick(&[2000, 50_000])), None),
            _ => fifo(None, Some(Duration::from_millis(self.lifetime()))),
        }
    }

    fn opening(&mut self) -> Opening {
        let normal = Tuning::for_memory(self.dice.pick(&[1 << 20, 256 << 20])).expect("the budget is enough");
        let table_bytes_least = self.dice.pick(&[300, 1, 100, 1000, 8000]);
        let tiny = Tuning {
            memtable_bytes: self.dice.pick(&[4000, 300, 1500, 16_000, 60_000]),
            cache_bytes: self.dice.pick(&[64_000, 0, 2000]),
            table_bytes_least,
            table_bytes_most: table_bytes_least * self.dice.pick(&[1, 8]),
            manifest_edit_bytes: self.dice.pick(&[64_000, 0, 1000]),
            large_log_bytes: self.dice.pick(&[1 << 20, 400, 100]),
            cores: self.dice.pick(&[1, 2]),
            dead_keys_remembered: self.dice.pick(&[1, 1, 2, 4, 32]),
            ..normal
        };
        Opening {
            tuning: if self.dice.one_in(6) { Tuning { cores: 2, ..normal } } else { tiny },
            table_reads: self.dice.pick(&[TableReads::Mapped, TableReads::Pread]),
            durability: self.durability(),
        }
    }
}
