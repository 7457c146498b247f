//! A set of timers, in the order of their times.
//!
//! Rows are ordered by key group first, so that they can be rescaled. Each group keeps its earliest timers in memory,
//! and the queue merges the groups.

mod group;

use std::collections::BTreeSet;
use std::ops::Range;

use ebbdb::{Family, Reservation, Result};

use self::group::{CACHED_TIMER_BYTES, Group, Store};
use super::row::{self, TimerRow};
use crate::Millis;

/// One set takes at most this share of the memory budget.
const BUDGET_DIVISOR: usize = 16;

pub(super) struct TimerQueue {
    store: Store,
    first_group: u16,
    groups: Vec<Group>,
    /// The bound of each group that has one, and the group's position.
    bounds: BTreeSet<(Millis, usize)>,
    _memory: Reservation,
}

impl TimerQueue {
    pub(super) fn new(family: Family, groups: Range<u16>, cached_each: usize, may_have_rows: bool) -> Self {
        let resources = family.db().resources();
        let wanted = cached_each.saturating_mul(CACHED_TIMER_BYTES).saturating_add(size_of::<Group>());
        let share = resources.memory().budget_bytes as usize / BUDGET_DIVISOR;
        let memory = resources.reserve(wanted.saturating_mul(groups.len()).min(share));
        let store = Store { family, cache_bytes: (memory.bytes() / groups.len()).saturating_sub(size_of::<Group>()) };
        let first_group = groups.start;
        let groups: Vec<_> = groups.map(|group| Group::new(group, may_have_rows)).collect();
        let bounds = groups.iter().enumerate().filter_map(|(at, group)| Some((group.bound()?, at))).collect();
        Self { store, first_group, groups, bounds, _memory: memory }
    }

    #[inline]
    pub(super) fn insert(&mut self, row: &[u8]) -> Result<()> {
        self.change(self.position_of(row), |group, store| group.insert(row, store))
    }

    pub(super) fn remove(&mut self, row: &[u8]) -> Result<()> {
        self.change(self.position_of(row), |group, store| group.remove(row, store))
    }

    /// The time of the first timer, unless that is after `limit`.
    #[inline]
    pub(super) fn earliest_until(&mut self, limit: Millis) -> Result<Option<Millis>> {
        Ok(self.first_until(limit)?.map(|(time, _)| time))
    }

    /// Takes the first timer, unless it is after `limit`.
    #[inline]
    pub(super) fn pop_until(&mut self, limit: Millis) -> Result<Option<TimerRow>> {
        Ok(self.first_until(limit)?.and_then(|(_, at)| self.change(at, |group, _| group.pop())))
    }

    /// Makes the rows say what the caches do, for a checkpoint.
    pub(super) fn write_back(&mut self) -> Result<()> {
        self.groups.iter_mut().try_for_each(|group| group.write_back(&self.store))
    }

    /// Removes the rows of the timers that have fired, which otherwise wait for a checkpoint.
    pub(super) fn delete_fired(&mut self) -> Result<()> {
        self.groups.iter_mut().try_for_each(|group| group.delete_fired(&self.store))
    }

    /// How many timers have no row yet.
    pub(super) fn unstored(&self) -> u64 {
        self.groups.iter().map(Group::unstored).sum::<usize>() as u64
    }

    /// Loads groups until the least bound is the time of a cached timer, or is after `limit`.
    #[inline]
    fn first_until(&mut self, limit: Millis) -> Result<Option<(Millis, usize)>> {
        while let Some(&(time, at)) = self.bounds.first().filter(|(time, _)| *time <= limit) {
            if self.groups[at].has_cached() {
                return Ok(Some((time, at)));
            }
            self.change(at, Group::load)?;
        }
        Ok(None)
    }

    #[inline]
    fn change<T>(&mut self, at: usize, change: impl FnOnce(&mut Group, &Store) -> T) -> T {
        let group = &mut self.groups[at];
        let before = group.bound();
        let outcome = change(group, &self.store);
        if group.bound() != before {
            before.inspect(|&time| _ = self.bounds.remove(&(time, at)));
            self.bounds.extend(group.bound().map(|time| (time, at)));
        }
        outcome
    }

    #[inline]
    fn position_of(&self, row: &[u8]) -> usize {
        usize::from(row::group_of(row) - self.first_group)
    }
}
