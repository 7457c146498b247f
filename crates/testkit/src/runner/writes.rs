//! Operations that change what a family holds.

use std::collections::BTreeMap;
use std::time::Duration;

use bytes::Bytes;
use ebbdb::{Durability, Family, Loader, Stamp, Timestamp};

use super::calls::Start;
use super::{Runner, Step};
use crate::history::{Promise, Route};
use crate::model::{Change, FamilyModel, Item, Mutation, Phase, Writes};
use crate::workload::{End, FamilyNo, Life, Millis, Move, Operator, Read, Scope, Value, Write};

pub(super) fn route_and_promise(durability: Durability) -> (Route, Promise) {
    match durability {
        Durability::Synced => (Route::Log, Promise::Logged),
        Durability::Logged => (Route::Log, Promise::Nothing),
        Durability::Unlogged => (Route::Flush, Promise::Nothing),
        _ => unreachable!("the model does not know what {durability:?} promises"),
    }
}

/// Makes a write through a family's handle, a batch or a transaction, whose methods have the same names.
macro_rules! submit {
    ($target:expr, $write:expr, $mutation:expr, $bounds:pat => $delete_range:expr $(, $family:expr)?) => {
        match ($write, &$mutation) {
            (Write::Put(_, _, Life::For(lifetime)), Mutation::Put(key, item)) => {
                $target.put_for($($family,)? key, &item.bytes, Duration::from_millis(*lifetime))
            }
            (_, Mutation::Put(key, Item { bytes, stamp: Stamp::Timeless })) => $target.put($($family,)? key, bytes),
            (_, Mutation::Put(key, item)) => $target.put_stamped($($family,)? key, &item.bytes, item.stamp),
            (_, Mutation::Merge(key, item)) => $target.merge($($family,)? key, &item.bytes),
            (_, Mutation::Delete(key)) => $target.delete($($family,)? key),
            (_, Mutation::DeleteRange($bounds)) => $delete_range,
        }
    };
}
pub(super) use submit;

impl Runner {
    pub(super) fn write(&mut self, number: FamilyNo, write: &Write, durability: Option<Durability>) -> Step {
        let family = self.family(number)?;
        let family = durability.map_or(family.clone(), |durability| family.with_durability(durability));
        let mutation = self.mutation(number, write, self.model.times.now);
        let start = self.start();
        let result = submit!(family, write, self.as_given(&mutation), bounds => family.delete_range(bounds.clone()));
        let durability = durability.unwrap_or(self.setup.opening.durability);
        self.conclude_commit(start, result, vec![(number, mutation)], None, route_and_promise(durability))
    }

    pub(super) fn batch(&mut self, writes: &[(FamilyNo, Write)], by: Option<Millis>, durability: Durability) -> Step {
        let families = writes.iter().map(|&(number, _)| self.family(number)).collect::<Step<Vec<_>>>()?;
        let advance = by.filter(|_| self.setup.has_event_time).map(|by| self.model.times.now + by);
        let mut batch = self.db().batch();
        if let Some(to) = advance {
            batch.advance_time(Timestamp::from_millis(to));
        }
        let mut mutations = Vec::new();
        for ((number, write), family) in writes.iter().zip(&families) {
            let mutation = self.mutation(*number, write, advance.unwrap_or(self.model.times.now));
            submit!(batch, write, self.as_given(&mutation), bounds => batch.delete_range(family, bounds.clone()), family);
            mutations.push((*number, mutation));
        }
        let start = self.start();
        let result = batch.commit(durability);
        self.conclude_commit(start, result, mutations, advance, route_and_promise(durability))
    }

    pub(super) fn advance_time(&mut self, by: Millis) -> Step {
        if !self.setup.has_event_time {
            return Ok(());
        }
        let (start, to) = (self.start(), self.model.times.now + by);
        let result = self.db().advance_time(Timestamp::from_millis(to));
        self.conclude_commit(start, result, Vec::new(), Some(to), route_and_promise(self.setup.opening.durability))
    }

    pub(super) fn queue_round(&mut self, family: FamilyNo, end: End) -> Step {
        let seek = if end == End::Front { Move::First } else { Move::Last };
        self.read(family, None, &Read::Walk(Scope::ALL, vec![seek]))?;
        let head = {
            let mut entries = self.model.families[&family].entries(self.model.times.now);
            if end == End::Front { entries.next() } else { entries.next_back() }
        };
        self.queued_keys += 1;
        let place = if end == End::Front { self.queued_keys } else { !self.queued_keys };
        let key = [&b"a"[..], &place.to_be_bytes()].concat().into();
        self.write(family, &Write::Put(key, Value(4, place as u8), Life::Usual), None)?;
        head.map_or(Ok(()), |head| self.write(family, &Write::Delete(head.rank.key), None))
    }

    pub(super) fn load(&mut self, number: FamilyNo, entries: &[(Bytes, Value, Life)], is_finished: bool) -> Step {
        let family = self.family(number)?;
        let order = self.model.families[&number].order;
        let item = |value, life| self.item(number, value, life, self.model.times.now);
        let sorted: BTreeMap<_, _> =
            entries.iter().map(|(key, value, life)| (order.rank(key.clone()), (key, item(*value, *life)))).collect();
        let writes = sorted.values().map(|(key, item)| (number, Mutation::Put((*key).clone(), item.clone())));
        let writes = self.stamped_by_loader(writes.collect())?;
        let start = self.start();
        let result = family.loader().and_then(|mut loader| {
            sorted
                .values()
                .try_for_each(|(key, item)| loader.put_stamped(key, &item.bytes, self.stamp_as_given(item.stamp)))?;
            if is_finished { loader.finish() } else { Ok(()) }
        });
        if !is_finished || sorted.is_empty() {
            return self.judge_write(start, result);
        }
        self.conclude_phase(start, result, writes, None, Phase::Only, (Route::Flush, Promise::Everything))
    }

    pub(super) fn load_all(&mut self, loads: &[(FamilyNo, Vec<Write>)]) -> Step {
        let (mut runs, mut all) = (Vec::new(), Vec::new());
        for (number, writes) in loads {
            let (family, order) = (self.family(*number)?, self.model.families[number].order);
            let mutations = writes.iter().map(|write| self.mutation(*number, write, self.model.times.now));
            let (points, ranges): (Vec<_>, Vec<_>) = mutations.partition(|mutation| mutation.key().is_some());
            let sorted: BTreeMap<_, _> =
                points.into_iter().map(|point| (point.key().cloned().map(|key| order.rank(key)), point)).collect();
            let run: Vec<_> = ranges.into_iter().chain(sorted.into_values()).collect();
            all.extend(run.iter().map(|mutation| (*number, mutation.clone())));
            runs.push((family, run));
        }
        let all = self.stamped_by_loader(all)?;
        let fill = |(family, run): &(Family, Vec<Mutation>)| {
            let mut loader = family.loader()?;
            run.iter().try_for_each(|mutation| match mutation {
                Mutation::Put(key, item) => loader.put_stamped(key, &item.bytes, self.stamp_as_given(item.stamp)),
                Mutation::Merge(key, item) => loader.merge(key, &item.bytes),
                Mutation::Delete(key) => loader.delete(key),
                Mutation::DeleteRange(bounds) => loader.delete_range(bounds.clone()),
            })?;
            Ok(loader)
        };
        let (start, sequence) = (self.start(), self.db().sequence());
        let result = runs.iter().map(fill).collect::<ebbdb::Result<Vec<_>>>().and_then(Loader::finish_all);
        // Loads of nothing but empty ranges commit nothing, and so flush nothing.
        if all.is_empty()
            || result.is_ok() && self.db().sequence() == sequence && all.iter().all(|(_, write)| write.key().is_none())
        {
            return self.judge_write(start, result);
        }
        self.conclude_phase(start, result, all, None, Phase::Only, (Route::Flush, Promise::Everything))
    }

    /// What `write` asks for at `now`, before its family's TTL gives it a time.
    pub(super) fn mutation(&self, family: FamilyNo, write: &Write, now: Millis) -> Mutation {
        match write.clone() {
            Write::Put(key, value, life) => Mutation::Put(key, self.item(family, value, life, now)),
            Write::Merge(key, value) => {
                let make =
                    if self.model.families[&family].operator.is_some() { Mutation::Merge } else { Mutation::Put };
                make(key, self.item(family, value, Life::Usual, now))
            }
            Write::Delete(key) => Mutation::Delete(key),
            Write::DeleteRange(bounds) => Mutation::DeleteRange(bounds),
        }
    }

    /// `mutation`, with its time as a user gives it.
    pub(super) fn as_given(&self, mutation: &Mutation) -> Mutation {
        match mutation.clone() {
            Mutation::Put(key, item) => Mutation::Put(key, Item { stamp: self.stamp_as_given(item.stamp), ..item }),
            other => other,
        }
    }

    fn stamp_as_given(&self, stamp: Stamp) -> Stamp {
        stamp.map_time(|time| time.minus(Duration::from_millis(self.model.times.lead)))
    }

    fn item(&self, family: FamilyNo, Value(len, number): Value, life: Life, now: Millis) -> Item {
        let is_counter = self.model.families[&family].operator == Some(Operator::Counter);
        let at = |offset: i64| Timestamp::from_millis(now.saturating_add_signed(offset));
        let stamp = match life {
            Life::Usual => Stamp::Timeless,
            Life::For(lifetime) => Stamp::Deadline(at(lifetime as i64)),
            Life::Written(offset) => Stamp::Written(at(offset)),
            Life::Deadline(offset) => Stamp::Deadline(at(offset)),
        };
        Item { bytes: Value(if is_counter { 8 } else { len }, number).bytes(), stamp }
    }

    fn conclude_commit(
        &mut self,
        start: Start,
        result: ebbdb::Result<()>,
        writes: Writes,
        advance: Option<Millis>,
        route: (Route, Promise),
    ) -> Step {
        if self.meets_a_lock(&writes) {
            return self.expect_lock_timeout(start, result);
        }
        self.conclude_phase(start, result, writes, advance, Phase::Only, route)
    }

    pub(super) fn conclude_phase(
        &mut self,
        start: Start,
        result: ebbdb::Result<()>,
        mut writes: Writes,
        advance: Option<Millis>,
        phase: Phase,
        (route, promise): (Route, Promise),
    ) -> Step {
        self.note_foreign(Some(&writes).filter(|_| result.is_ok()));
        self.follow_system_time()?;
        self.stamp(&mut writes, advance.unwrap_or(self.model.times.now), |_| true)?;
        self.conclude(start, result, Change::Commit { writes, advance, phase }, route, promise)?;
        self.serve_pause()
    }

    /// Under jitter each key has a time of its own, so a loader stamps an entry as it is added, not at the commit.
    fn stamped_by_loader(&mut self, mut writes: Writes) -> Step<Writes> {
        self.stamp(&mut writes, self.model.times.now, |family| family.jitter() > 0).map(|()| writes)
    }

    /// Gives a time to the writes that have none, in those families with a TTL that `selects` accepts.
    fn stamp(&mut self, writes: &mut Writes, now: Millis, selects: fn(&FamilyModel) -> bool) -> Step {
        for (family, mutation) in writes {
            let family = &self.model.families[family];
            if let Mutation::Put(key, item) | Mutation::Merge(key, item) = mutation
                && item.stamp == Stamp::Timeless
                && family.ttl().is_some()
                && selects(family)
            {
                item.stamp = Stamp::Written(Timestamp::from_millis(now + self.jitter.delay(key, family.jitter())?));
            }
        }
        Ok(())
    }
}
